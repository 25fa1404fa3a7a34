"""What is known of Python's own functions: which only compute, and what the harmless ones return.

A function that is in none of these tables is taken to do anything at all.
"""

from __future__ import annotations

import cmath
import dataclasses
import logging
import operator
import random
import time
import types
import warnings
from collections import ChainMap, Counter, deque
from typing import Any

from vitrify.ir import BOOL, FLOAT, INT, OBJECT, type_of
from vitrify.signature import objects
from vitrify.signature.objects import contents_of, is_tuple
from vitrify.staging.core import heap, kinds
from vitrify.staging.core.library import Forecast
from vitrify.staging.core.protocols import StagedContainer, Use
from vitrify.staging.core.trace import current
from vitrify.staging.core.values import is_numeric, is_opaque, options_in

UNKNOWN = object()  # as a result: the array library may know it

_CONVERSIONS = (bool, bytes, complex, float, frozenset, int, range, slice, str, tuple, type)
_TEXT_MAKERS = (ascii, bin, chr, format, hex, oct, repr)
_COMPUTATIONS = (abs, divmod, hash, len, max, min, ord, pow, reversed, round, sorted, sum)
_QUESTIONS: tuple[Any, ...] = (callable, hasattr, isinstance, issubclass)
_PURE_BUILTINS = frozenset(map(id, (*_CONVERSIONS, *_TEXT_MAKERS, *_COMPUTATIONS, *_QUESTIONS)))
_COLLECTIONS = (list, tuple, dict, set, frozenset, deque, Counter)
_PURE_MODULES = ("math", "cmath", "_operator")
_IMMUTABLE = (str, bytes, int, float, complex, tuple, frozenset, range, slice)
_MUTABLE = (list, dict, set, deque, types.MappingProxyType)
_C_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)

_COMPLEX = type_of(0j)
_TEXT = Forecast(result_class=str)
_MESSAGE = Forecast(None, pure=False, is_message=True)
_RESULTS: dict[Any, Forecast] = {
    **dict.fromkeys([str, *_TEXT_MAKERS, str.join, str.format], _TEXT),
    **dict.fromkeys([str.upper, str.lower, str.strip, str.rjust, str.ljust, str.center], _TEXT),
    **dict.fromkeys([len, hash, ord, int, operator.index, list.index, list.count], Forecast(INT)),
    **dict.fromkeys([tuple.index, tuple.count], Forecast(INT)),
    **dict.fromkeys([bool, *_QUESTIONS], Forecast(BOOL)),
    **dict.fromkeys([operator.truth, operator.is_, operator.contains], Forecast(BOOL)),
    **dict.fromkeys([float, cmath.phase], Forecast(FLOAT)),
    **dict.fromkeys([cmath.exp, cmath.log, cmath.sqrt, cmath.rect], Forecast(_COMPLEX)),
    **dict.fromkeys([cmath.sin, cmath.cos, cmath.sinh, cmath.cosh], Forecast(_COMPLEX)),
    **{cls: Forecast(result_class=cls) for cls in _COLLECTIONS},
    sorted: Forecast(result_class=list),
    **dict.fromkeys([print, time.sleep], Forecast(None, pure=False)),
    random.Random: Forecast(pure=False, result_class=random.Random),
    warnings.warn: _MESSAGE,
    **dict.fromkeys(
        [time.time, time.perf_counter, time.monotonic, time.process_time, time.thread_time],
        Forecast(FLOAT, pure=False),
    ),
    **dict.fromkeys(
        [time.time_ns, time.perf_counter_ns, time.monotonic_ns, time.process_time_ns],
        Forecast(INT, pure=False),
    ),
}
_UPDATING_OPERATORS = {
    "setitem",
    "delitem",
    "iadd",
    "isub",
    "imul",
    "imatmul",
    "itruediv",
    "iconcat",
}
_UPDATING_OPERATORS |= {"ifloordiv", "imod", "ipow", "ilshift", "irshift", "ior", "ixor", "iand"}
_LOGGING = {"debug", "info", "warning", "error", "exception", "critical", "log"}
_RANDOM_FLOATS = {"random", "uniform", "gauss", "normalvariate", "expovariate", "triangular"}
_RANDOM_FLOATS |= {"betavariate", "gammavariate", "lognormvariate", "paretovariate"}
_RANDOM_FLOATS |= {"vonmisesvariate", "weibullvariate"}
_REORDERING = {"shuffle", "insort_left", "insort_right", "heapify", "heappush", "heappop"}
_REORDERING |= {"heappushpop", "heapreplace"}
_MOST_SAMPLED = 8
_RANDOM_INTS = {"randint", "randrange"}
_READ_WHOLE = {"join", "sorted", "set", "frozenset", "dict", "fromiter", "fsum", "Counter", "bytes"}
_READ_WHOLE |= {"update", "extend", "deque", "mean", "fmean", "median", "list", "tuple"}
_READ_WHOLE |= {"nlargest", "nsmallest", "stdev", "pstdev", "variance", "pvariance", "mode"}
_READ_WHOLE |= {"geometric_mean", "harmonic_mean", "quantiles", "writelines", "bytearray"}


def _owner(function: Any) -> Any:
    return function.__objclass__ if isinstance(function, _C_METHODS) else None


def is_container_method(function: Any) -> bool:
    return _owner(function) in (tuple, *objects.CONTAINERS, *kinds.MAPPINGS)


def is_pure(function: Any) -> bool:
    """Whether this builtin does nothing but compute, or what its operands' operators do."""
    if id(function) in _PURE_BUILTINS or _owner(function) in _IMMUTABLE:
        return True
    if is_container_method(function):
        return not changes_container(function.__objclass__, function.__name__)
    if not isinstance(function, types.BuiltinFunctionType):
        return False
    return function.__module__ in _PURE_MODULES or function.__self__ in _IMMUTABLE[:5]


def reads_iterables(function: Any) -> bool:
    """Whether it takes all the items of an iterable argument, so a list of them does as well."""
    name = getattr(function, "__name__", "")
    return name in _READ_WHOLE and (name == "fromiter" or not current().library.owns(function))


def may_change_arguments(function: Any) -> bool:
    return getattr(function, "__name__", "") in _REORDERING


def may_see_exception(function: Any, kwargs: dict[str, Any]) -> bool:
    """Whether this call may ask which exception is being handled."""
    logs_it = "exc_info" in kwargs or getattr(function, "__name__", "") == "exception"
    return logs_it or getattr(function, "__module__", None) in ("sys", "traceback")


def is_vague(forecast: Forecast) -> bool:
    return forecast.result is OBJECT and forecast.result_class is None


def as_opaque(forecast: Forecast | None) -> Forecast | None:
    return forecast and dataclasses.replace(forecast, result=OBJECT)


def describe(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Forecast | None, Use | None]:
    """A forecast, if the call is harmless, and what it does with objects in its arguments."""
    leaves = options_in(kinds.leaves((args, kwargs)))
    if any(map(_is_callback, leaves)):
        return None, None
    only_numbers = all(is_numeric(leaf) or kinds.is_constant(leaf) for leaf in leaves)
    receiver = kinds.class_of(args[0]) if args else None
    name = getattr(function, "__name__", "")
    if _is_update(function):
        if is_opaque(args[0]) and not _is_known_harmless(receiver):
            return None, None
        return Forecast(UNKNOWN, pure=False), Use.STORED if is_opaque(args[0]) else None
    if any(map(kinds.has_own_protocols, leaves)):
        return None, None
    forecast = _by_identity(function) or _by_name(function, name, args, receiver)
    if forecast is None and receiver is str and function is operator.mod:
        forecast = _TEXT
    if forecast is None and (is_pure(function) or function in (getattr, iter, super)):
        forecast = Forecast(UNKNOWN)
    if forecast is None:
        return None, None
    may_alias = forecast.result is UNKNOWN or forecast.result_class in _COLLECTIONS
    use = Use.CHANGED if may_alias and _holds_nested_object(function, args) else None
    return dataclasses.replace(forecast, pure=forecast.pure and only_numbers), use


def _is_callback(leaf: Any) -> bool:
    return type(leaf) is types.FunctionType and kinds.is_rewritable(leaf)


def _is_update(function: Any) -> bool:
    name = getattr(function, "__name__", "")
    if _owner(function) in _MUTABLE or _owner(function) in kinds.MAPPINGS:
        return changes_container(_owner(function), name) or _owner(function) is deque
    is_operator = getattr(function, "__module__", None) == "_operator"
    return function is setattr or (is_operator and name in _UPDATING_OPERATORS)


def _is_known_harmless(cls: type | None) -> bool:
    """Whether updating an object of this class changes nothing that staging looks into."""
    if cls is None or cls is ChainMap:  # That one writes to the dicts it was given.
        return False
    return cls.__module__ in ("builtins", "collections") or cls.__module__.startswith("numpy")


def _by_identity(function: Any) -> Forecast | None:
    is_hashable = isinstance(function, (type, types.BuiltinFunctionType, *_C_METHODS))
    return _RESULTS.get(function) if is_hashable else None


def is_logging(function: Any, receiver: Any) -> bool:
    """Libraries add methods such as `warning_once` to `Logger` itself."""
    name = getattr(function, "__name__", "")
    is_added = receiver is not None and getattr(logging.Logger, name, None) is function
    is_standard = getattr(function, "__module__", None) == "logging"
    return name.partition("_")[0] in _LOGGING and (is_added or is_standard)


def _by_name(function: Any, name: str, args: tuple[Any, ...], receiver: Any) -> Forecast | None:
    if is_logging(function, receiver):
        return _MESSAGE
    is_bound = type(getattr(function, "__self__", None)) is random.Random
    if not (is_bound or receiver is random.Random):
        return None
    classes = {kinds.class_of(arg) for arg in args[not is_bound :]}
    if name in _RANDOM_FLOATS and classes <= {int, float}:
        return Forecast(FLOAT, pure=False)
    if name in _RANDOM_INTS and classes <= {int}:
        return Forecast(INT, pure=False)
    if name == "sample" and len(args) == 2 + (not is_bound) and kinds.class_of(args[-2]) is range:
        count = args[-1]
        is_short = type(count) is int and 0 <= count <= _MOST_SAMPLED
        return Forecast([INT] * count, pure=False) if is_short else None
    return Forecast(None, pure=False) if name == "seed" else None


def _holds_nested_object(function: Any, args: tuple[Any, ...]) -> bool:
    """Whether an opaque result could be, or hold, a mutable object that staging has made."""
    if function in (iter, super, getattr):
        return True
    if getattr(function, "__name__", "") in ("eq", "ne", "lt", "le", "gt", "ge"):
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
