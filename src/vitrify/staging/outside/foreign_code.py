"""Whether an operator, property or builtin may run unknown code when it is given opaque objects.

An array of objects calls its items' operators, and a library's object may call the user back. What
is computed from numbers and text alone can do neither.
"""

from __future__ import annotations

import operator
import sys
from collections import Counter, deque
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from vitrify.library_calls import module_of
from vitrify.signature.access import APPLIED
from vitrify.signature.guards import Source
from vitrify.staging.core import kinds
from vitrify.staging.core.trace import current
from vitrify.staging.core.values import is_numeric, is_opaque, options_in
from vitrify.staging.outside.sources import source_of

_INERT = (str, bytes, bytearray, memoryview, int, bool, float, complex, range, type(None))
_INERT_MODULES = ("array", "datetime", "decimal", "fractions", "pathlib", "random", "re", "time")
_SERVICES = ("_io", "_thread", "logging", "pathlib")
_INERT_PREFIXES = (*_SERVICES, "numpy.dtypes", "numpy.random", "scipy.sparse._")
_TABLES = (("pandas", "DataFrame"), ("pandas", "Series"))
_CONTAINERS = (list, tuple, dict, set, frozenset, deque, Counter)
_MOST_ITEMS_SEEN = 200
# These leave alone the items of their first argument, if it is one of those containers.
_ACCESSORS = (len, bool, iter, reversed, operator.getitem, operator.delitem, operator.truth)
_ACCESSING = frozenset({"pop", "popleft", "clear", "copy", "get", "keys", "values", "items"})
# These only keep their last argument.
_KEEPING = frozenset({"append", "appendleft", "insert", "setdefault", "setitem"})
_LOOKING_AT_NOTHING = (operator.is_, operator.is_not, type, id, callable)


def _is_plain(cls: type) -> bool:
    if issubclass(cls, np.generic):
        return cls.__module__ == "numpy" and cls is not np.void
    return cls in _INERT or cls.__module__ in _INERT_MODULES


def _is_inert(cls: type) -> bool:
    """Whether its instances hold no other objects that they call."""
    library = current().library
    is_tensors = library.owns(cls) and library.hides(cls.__module__)
    return _is_plain(cls) or is_tensors or cls.__module__.startswith(_INERT_PREFIXES)


def is_users_module(name: str) -> bool:
    """It needs no trace, so a guard may ask it."""
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return not (kinds.is_standard_module(name) or kinds.is_installed(file))


def _is_users(definition: type | FunctionType) -> bool:
    module = definition.__module__ or ""
    return is_users_module(module) and not kinds.is_library_module(module)


def _has_object_dtype(data: Any) -> bool:
    """For an array, or a series or frame of pandas."""
    dtypes = [data.dtype] if hasattr(type(data), "dtype") else data.dtypes
    return any(isinstance(each, np.dtype) and each.hasobject for each in dtypes)


def _may_hold_objects(container: Any) -> bool:
    """Anything but numbers, text and arrays of those. A guard has no time for a large one."""
    pending, budget = [container], _MOST_ITEMS_SEEN
    for each in pending:
        if (budget := budget - len(each)) < 0:
            return True
        items = [*each, *each.values()] if isinstance(each, dict) else each
        others = {cls for cls in set(map(type, items)) if not _is_plain(cls)}
        for item in (item for item in items if type(item) in others) if others else ():
            if type(item) in _CONTAINERS:
                pending.append(item)
            elif not isinstance(item, np.ndarray) or item.dtype.hasobject:
                return True
    return False


def is_ruled_out(question: Callable[[Any], bool], source: Source) -> bool:
    """If the answer is no, a guard keeps it so."""
    if question(source.value):
        return False
    current().guards.require_is(source.part(APPLIED, question), False)
    return True


def note_input(source: Source) -> None:
    """For an outside object that staging does not look into."""
    cls = type(source.value)
    if issubclass(cls, np.ndarray) or (cls.__module__.partition(".")[0], cls.__name__) in _TABLES:
        is_inert = is_ruled_out(_has_object_dtype, source)
    elif cls is Counter:
        is_inert = is_ruled_out(_may_hold_objects, source)
    else:
        is_inert = _is_inert(cls)
    current().effects.has_objects |= not is_inert


def note_given(operands: Any) -> None:
    """For what a host call gets, and may put in its result or in a container."""
    if current().effects.has_objects:
        return
    for leaf in options_in(kinds.leaves(operands)):
        cls = leaf if isinstance(leaf, type | FunctionType) else kinds.class_of(leaf)
        if kinds.is_outside(leaf) or (cls is not None and _is_users(cls)):
            current().effects.has_objects = True


def may_run(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if any(function is each for each in _LOOKING_AT_NOTHING):
        return False
    if args and (cls := kinds.class_of(args[0])) in (*_CONTAINERS, np.ndarray):
        name = getattr(function, "__name__", None)
        if name in _KEEPING and not is_numeric(args[0]):
            args = args[1:-1]
        elif (
            name in _ACCESSING
            or any(function is each for each in _ACCESSORS)
            or (name in ("contains", "__contains__") and cls in (dict, set, frozenset))
        ):
            args = args[1:]
    if any(map(kinds.is_instance, kwargs.values())):  # such as the file of a `print`
        return True
    operands = options_in(kinds.leaves((args, kwargs)))
    if any(map(_may_call, operands)):
        return True
    if current().library.owns(function) or module_of(function) == "random":
        return False  # The first has been looked into, and the second only picks items.
    outside = (x for x in operands if type(x) in _CONTAINERS and kinds.is_outside(x))
    return not all(is_ruled_out(_may_hold_objects, source_of(each)) for each in outside)


def _may_call(operand: Any) -> bool:
    if not is_opaque(operand):
        return kinds.has_own_special_methods(operand)
    cls = kinds.class_of(operand)
    if cls is not None and _is_users(cls):
        return True
    return current().effects.may_meet_objects and (cls is None or not _is_inert(cls))
