"""What a call of one of Python's own functions does, given its row and what it is called on.

A function with no row in the library table may do anything, unless it is a builtin class's method.
"""

from __future__ import annotations

import dataclasses
import operator
import types
from collections import ChainMap, Counter, deque
from typing import Any

from vitrify.ir import BOOL, FLOAT, INT, OBJECT
from vitrify.library_calls import Always, Does, find, module_of, unbound
from vitrify.signature import objects
from vitrify.signature.invocation import ByName
from vitrify.signature.objects import contents_of, is_tuple
from vitrify.staging.core import heap, kinds
from vitrify.staging.core.library import Forecast
from vitrify.staging.core.protocols import StagedContainer, Use
from vitrify.staging.core.trace import current
from vitrify.staging.core.values import is_numeric, is_opaque, options_in

UNKNOWN = object()  # as a result: the array library may know it

_COLLECTIONS = (list, tuple, dict, set, frozenset, deque, Counter)
_IMMUTABLE = (str, bytes, int, float, complex, tuple, frozenset, range, slice)
_MUTABLE = (list, dict, set, deque, types.MappingProxyType)
_C_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)

_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_NUMBERS = {bool: BOOL, int: INT, float: FLOAT}
MESSAGE = Forecast(None, pure=False, is_message=True)


def _owner(function: Any) -> Any:
    return function.__objclass__ if isinstance(function, _C_METHODS) else None


def is_container_method(function: Any) -> bool:
    return _owner(function) in (tuple, *objects.CONTAINERS, *kinds.MAPPINGS)


def does(function: Any, effect: Does) -> bool:
    row = find(unbound(function.unbound if type(function) is ByName else function, ())[0])
    return row is not None and effect in row.does


def _is_updating_operator(function: Any) -> bool:
    row = find(function)
    return row is not None and row.module == "operator" and Does.WRITE in row.does


def is_pure(function: Any) -> bool:
    """Whether this builtin does nothing but compute, or what its operands' operators do."""
    if _owner(function) in _IMMUTABLE:
        return True
    if is_container_method(function):
        return not changes_container(function.__objclass__, function.__name__)
    if (row := find(function)) is not None:
        return row.can_be_folded or _is_updating_operator(function)
    return isinstance(function, types.BuiltinFunctionType) and function.__self__ in _IMMUTABLE[:5]


def may_see_exception(function: Any, kwargs: dict[str, Any]) -> bool:
    """Whether this call may ask which exception is being handled."""
    logs_it = "exc_info" in kwargs or does(function, Does.SEE_ERROR)
    return logs_it or module_of(function) in ("sys", "traceback")


def is_vague(forecast: Forecast) -> bool:
    return forecast.result is OBJECT and forecast.result_class is None


def as_opaque(forecast: Forecast | None) -> Forecast | None:
    return forecast and dataclasses.replace(forecast, result=OBJECT)


def describe(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Forecast | None, Use | None]:
    """A forecast, if the call is harmless, and what it does with objects in its arguments."""
    leaves = options_in(kinds.leaves((args, kwargs)))
    if any(map(_is_callback, leaves)) or current().library.owns(function):
        return None, None
    only_numbers = all(is_numeric(leaf) or kinds.is_constant(leaf) for leaf in leaves)
    receiver = kinds.class_of(args[0]) if args else None
    if function in (operator.add, operator.iadd) and set(map(kinds.class_of, args)) == {str}:
        return Forecast(result_class=str), None
    if _is_update(function):
        if is_opaque(args[0]) and not _is_known_harmless(receiver):
            return None, None
        return Forecast(UNKNOWN, pure=False), Use.STORED if is_opaque(args[0]) else None
    if any(map(kinds.has_own_protocols, leaves)):
        return None, None
    forecast = _from_table(*unbound(function, args), kwargs)
    if forecast is None and receiver is str and function is operator.mod:
        forecast = Forecast(result_class=str)
    if forecast is None and (is_pure(function) or does(function, Does.USE_IDENTITY)):
        forecast = Forecast(UNKNOWN)
    if forecast is None:
        return None, None
    may_alias = forecast.result is UNKNOWN or forecast.result_class in _COLLECTIONS
    use = Use.CHANGED if may_alias and _holds_nested_object(function, args) else None
    return dataclasses.replace(forecast, pure=forecast.pure and only_numbers), use


def _is_callback(leaf: Any) -> bool:
    return type(leaf) is types.FunctionType and kinds.is_rewritable(leaf)


def _is_update(function: Any) -> bool:
    if _owner(function) in _MUTABLE or _owner(function) in kinds.MAPPINGS:
        return changes_container(_owner(function), function.__name__) or _owner(function) is deque
    return function is setattr or _is_updating_operator(function)


def _is_known_harmless(cls: type | None) -> bool:
    """Whether updating an object of this class changes nothing that staging looks into."""
    if cls is None or cls is ChainMap:  # That one writes to the dicts it was given.
        return False
    if cls is bytearray:  # Native code may have a view of it, under which it cannot grow.
        return False
    return cls.__module__ in ("builtins", "collections") or cls.__module__.startswith("numpy")


def _from_table(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Forecast | None:
    """Where the classes of the arguments are enough. The array library applies the other rules."""
    row = find(function)
    if row is None or Does.ANYTHING in row.does:
        return None
    if Does.LOG in row.does:
        return MESSAGE
    if Does.DRAW in row.does and row.is_method:
        if not args or kinds.class_of(args[0]) is not row.owner:
            return None
    elif not isinstance(row.rule, Always):
        return None
    named = {name: _described(value) for name, value in kwargs.items()}
    result = row.result_type(list(map(_described, args)), named)
    return None if result is OBJECT else Forecast.of(result, row.is_pure)


def _described(value: Any) -> Any:
    if type(value) in _NUMBERS:
        return value
    cls: Any = kinds.class_of(value)
    return range if cls is range else _NUMBERS.get(cls, OBJECT)


def _holds_nested_object(function: Any, args: tuple[Any, ...]) -> bool:
    """Whether an opaque result could be, or hold, a mutable object that staging has made."""
    if function in (iter, super, getattr):
        return True
    if function in _COMPARISONS:
        return False
    if any(isinstance(arg, StagedContainer) and arg.holds_mutable_items for arg in args):
        return True
    held = [
        contents_of(a).values
        for a in args
        if heap.allocation_of(a) and type(a) in objects.CONTAINERS
    ]
    held += filter(is_tuple, args)
    return any(heap.allocation_of(item) for group in held for item in group)


CHANGING_METHODS = {
    list: {"append", "extend", "insert", "pop", "remove", "clear", "reverse", "sort"},
    dict: {"pop", "popitem", "clear", "update", "setdefault", "move_to_end"},
    set: {"add", "discard", "remove", "pop", "clear", "update"}
    | {f"{name}_update" for name in ("difference", "intersection", "symmetric_difference")},
}


def changes_container(cls: type, name: str) -> bool:
    is_in_place = name.startswith("__i") and name != "__iter__"
    is_update = is_in_place or name in ("__setitem__", "__delitem__")
    return is_update or any(
        issubclass(cls, kind) and name in CHANGING_METHODS[kind] for kind in CHANGING_METHODS
    )
