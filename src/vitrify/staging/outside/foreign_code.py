"""Whether an operator, property or builtin may run unknown code when it is given opaque objects.

An array of objects calls its items' operators, and a library's object may call the user back. What
is computed from numbers and text alone can do neither.
"""

from __future__ import annotations

import operator
import sys
from collections import deque
from types import FunctionType
from typing import Any

import numpy as np

from vitrify.signature.access import APPLIED
from vitrify.signature.guards import Source
from vitrify.staging.core import kinds
from vitrify.staging.core.trace import current
from vitrify.staging.core.values import is_opaque, options_in

_INERT = (str, bytes, bytearray, memoryview, int, bool, float, complex, range, type(None))
_INERT_MODULES = ("array", "datetime", "decimal", "fractions", "pathlib", "random", "re", "time")
_INERT_PREFIXES = ("numpy.dtypes", "numpy.random", "pathlib.", "scipy.sparse._")
_CONTAINERS = (list, tuple, dict, set, frozenset, deque)
# These leave alone the items of their first argument, if it is one of those containers.
_ACCESSORS = (len, bool, iter, reversed, operator.getitem, operator.delitem, operator.truth)
_ACCESSING = frozenset({"pop", "popleft", "clear", "copy", "get", "keys", "values", "items"})
# These only keep their last argument.
_KEEPING = frozenset({"append", "appendleft", "insert", "setdefault", "setitem"})
_LOOKING_AT_NOTHING = (operator.is_, operator.is_not, type, id, callable)


def _is_inert(cls: type) -> bool:
    """Whether its instances hold no other objects that they call."""
    if cls in _INERT or cls.__module__ in _INERT_MODULES:
        return True
    if issubclass(cls, np.generic):
        return cls.__module__ == "numpy" and cls is not np.void
    library = current().library
    is_tensors = library.owns(cls) and library.hides(cls.__module__)
    return is_tensors or cls.__module__.startswith(_INERT_PREFIXES)


def _is_users(definition: type | FunctionType) -> bool:
    module = definition.__module__ or ""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return not (kinds.is_library_module(module) or kinds.is_installed(file))


def _holds_objects(array: np.ndarray[Any, Any]) -> bool:
    return bool(array.dtype.hasobject)


def note_input(source: Source) -> None:
    """For an outside object that staging does not look into."""
    trace, value = current(), source.value
    if isinstance(value, np.ndarray) and not _holds_objects(value):
        trace.guards.require_is(source.part(APPLIED, _holds_objects), False)
    elif not _is_inert(type(value)):
        trace.effects.has_objects = True


def note_given(operands: Any) -> None:
    """For what a host call gets, and may put in its result or in a container."""
    for leaf in options_in(kinds.leaves(operands)):
        cls = leaf if isinstance(leaf, type | FunctionType) else kinds.class_of(leaf)
        if kinds.is_outside(leaf) or (cls is not None and _is_users(cls)):
            current().effects.has_objects = True


def may_run(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if any(function is each for each in _LOOKING_AT_NOTHING):
        return False
    if args and kinds.class_of(args[0]) in _CONTAINERS:
        name = getattr(function, "__name__", None)
        if name in _KEEPING:
            args = args[1:-1]
        elif name in _ACCESSING or any(function is each for each in _ACCESSORS):
            args = args[1:]
    return any(map(_may_call, options_in(kinds.leaves((args, kwargs)))))


def _may_call(operand: Any) -> bool:
    if not is_opaque(operand):
        return False
    cls, effects = kinds.class_of(operand), current().effects
    if cls is not None and _is_users(cls):
        return True
    return (effects.has_objects or effects.has_disturbed) and (cls is None or not _is_inert(cls))
