"""Installed packages. Staging their code pays only where it computes on the program's arrays.

A progress bar is a special case: it hands on the items that it was given, so a loop over it is a
loop over those, with one host call for each to move the bar.
"""

from __future__ import annotations

import itertools
import sys
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from vitrify.ir import ShapedType, Value
from vitrify.signature.host_kinds import Progress
from vitrify.staging.core import kinds
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.seams import Rule, apply
from vitrify.staging.core.trace import current, state
from vitrify.staging.core.values import (
    Span,
    Staged,
    is_numeric,
    is_opaque,
    is_scalar,
    is_tensor,
    options_in,
)
from vitrify.staging.outside import host_calls
from vitrify.staging.prelude import builtin_loops

Args = tuple[Any, ...]
Kwargs = dict[str, Any]


class _Bar(NamedTuple):
    items: Any
    is_harmless: bool  # showing it runs no code of the user's
    is_disabled: bool
    loops: Staged  # a real list, with the generator of the latest loop over it


class _Bars(dict[Value, _Bar]):
    pass


def stays_python(function: types.FunctionType, args: Args, kwargs: Kwargs) -> bool:
    """A `Program` must be one graph, so it enters all it can."""
    trace = current()
    if not kinds.is_installed(function.__code__.co_filename) or trace.guards.history.is_snapshot:
        return False
    module = function.__globals__.get("__name__", "")
    if not trace.place.depth or trace.library.hides(module):
        return False
    if kinds.is_prelude(function.__globals__) or _is_range_with_bar(function):
        return False
    wrapped = getattr(getattr(function, "__wrapped__", None), "__code__", None)
    if wrapped is not None and not kinds.is_installed(wrapped.co_filename):
        return False
    if kinds.fronts_compiled_code(module):
        return not any(map(is_tensor, kinds.leaves((args, kwargs))))
    if kinds.has_tensor_inputs():
        return False  # A model's helpers decide which of its code is there to be staged.
    return not (trace.place.is_in_library or _may_hold_arrays((args, kwargs)))


def _may_hold_arrays(value: Any) -> bool:
    leaves = options_in(kinds.leaves(value))
    return not all(is_scalar(x) or is_opaque(x) or _is_plain(x) for x in leaves)


def _is_plain(thing: Any) -> bool:
    if kinds.is_outside(thing) and type(thing) in (list, set, dict):
        return all(map(kinds.is_value, thing.values() if type(thing) is dict else thing))
    return kinds.is_constant(thing) or type(thing) is Span


def _is_range_with_bar(function: types.FunctionType) -> bool:
    module = function.__globals__.get("__name__", "")
    return module.partition(".")[0] == "tqdm" and function is function.__globals__.get("trange")


def progress_bar(cls: Any, args: Args, kwargs: Kwargs) -> Any:
    """Raises `Unsupported` unless this makes one of tqdm's own bars over a fixed sequence."""
    base = getattr(sys.modules.get("tqdm.std"), "tqdm", None)
    if not (base and isinstance(cls, type) and issubclass(cls, base) and args):
        raise Unsupported
    items = args[0]
    is_array = is_numeric(items) and isinstance(items.type, ShapedType) and bool(items.type.shape)
    is_fixed = is_array or type(items) in (range, Span)
    if cls.__module__.partition(".")[0] != "tqdm" or not is_fixed:
        raise Unsupported
    options = options_in([*args[1:], *kwargs.values()])
    is_harmless = all(kinds.is_constant(each) or is_scalar(each) for each in options)
    forecast = Forecast(pure=False, result_class=cls) if is_harmless else None
    bar = host_calls.call(cls, args, kwargs, forecast)
    loops = host_calls.call(list, (), {}, Forecast(pure=False), "tqdm")
    state(_Bars)[bar.value] = _Bar(items, is_harmless, kwargs.get("disable") is True, loops)
    return bar


def is_bar(thing: Any) -> bool:
    return isinstance(thing, Staged) and thing.value in state(_Bars)


def items_under_bar(bar: Any) -> Any:
    """An iterator, or None if this is no such bar."""
    if not is_bar(bar):
        return None
    items, is_harmless, is_disabled, loops = state(_Bars)[bar.value]
    if is_disabled:
        return apply(iter, items)
    steps = host_calls.call(_steps_of, (bar, loops), {}, Forecast(pure=False), "tqdm")
    return apply(builtin_loops.iterate_with_bar, items, Rule(move_bar), steps, is_harmless)


def _steps_of(bar: Any, loops: list[Any]) -> Iterator[Any]:
    """One for each item, and one that finishes the bar."""
    loops[:] = [iter(bar)]
    return itertools.chain(loops[0], [None])


def move_bar(steps: Staged, is_harmless: bool) -> None:
    forecast = Forecast(None, pure=False) if is_harmless else None
    host_calls.call(itertools.chain.__next__, (steps,), {}, forecast, "tqdm", kind=Progress())


def leave_bar(bar: Staged) -> None:
    """The end of `with bar`, which swallows no error."""
    _, is_harmless, _, loops = state(_Bars)[bar.value]
    forecast = Forecast(None, pure=False) if is_harmless else None
    host_calls.call(_finish, (bar, loops), {}, forecast, "tqdm")


def _finish(bar: Any, loops: list[Any]) -> None:
    for generator in loops:  # Closing it tells the bar its count.
        generator.close()
    bar.__exit__(None, None, None)
