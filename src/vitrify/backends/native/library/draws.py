"""Draws from NumPy's generators. They advance the generator's own state, so streams are the same.

A form gives up if the generator is of a subclass, if another thread has its lock, if a parameter
is not an ordinary one, or if there are so many numbers to draw that NumPy would let the GIL go.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from vitrify import ir
from vitrify.backends.native.elements import load_element, store_element
from vitrify.backends.native.library.forms import (
    Call,
    Emit,
    dtype_of,
    form,
    is_array,
    is_number,
    need,
    rank,
)
from vitrify.backends.native.llvm import (
    F64,
    I32,
    I64,
    PTR,
    TRUE,
    U32,
    U64,
    VOID,
    Function,
    Operand,
    Value,
    coerce,
    const,
)
from vitrify.backends.native.runtime import cpython, generators
from vitrify.backends.native.runtime.helpers import helper
from vitrify.backends.native.values.arrays import ONE, ZERO, Array, product
from vitrify.backends.native.values.boxing import Native
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.library_calls import ROWS

_MOST_DRAWN = 1 << 14
_WORK_IN_A_DRAW = 20
_LARGEST_RATE = 1e9
_MODERN, _LEGACY = np.random.Generator, np.random.RandomState


@lazy_dataclass(frozen=True)
class _Stream:
    """A generator that is ready to be drawn from, while code is emitted."""

    call: Call
    kind: type
    bitgen: Value
    legacy: Value

    def numpy(self, name: str, *parameters: Value) -> Value:
        result = I64 if name in _COUNTING else F64
        return self.call.f.call_external(f"random_{name}", result, self.bitgen, *parameters)

    def double(self) -> Value:
        return _next_double(self.call.f, self.bitgen)

    def fill_below(self, data: Value, count: Value, low: Value, span: Value) -> None:
        """With integers from `low` to `low + span`."""
        _fill_bounded(self.call.f, self.bitgen, data, count, low, span, self.kind is _LEGACY)

    def shuffle(self, vector: Array) -> None:
        f = self.call.f
        with f.loop(0, start=vector.shape[0] - 1, step=-1) as last:
            other = f.call_external("random_interval", I64, self.bitgen, last)
            places = [vector.data(f) + at * vector.strides[0] for at in (last, other)]
            elements = [load_element(f, place, vector.dtype) for place in places]
            for place, element in zip(places, elements[::-1], strict=True):
                store_element(f, element, place)


def _opener(kind: type, generator: Any) -> Callable[[Call, Value], _Stream]:
    """What it gives is the last check before so many numbers are drawn."""
    places = generators.places_in(kind)
    need(places and isinstance(generator, ir.Value) and generator.type == ir.OBJECT)
    need(kind is _MODERN or (places and places.legacy is not None))
    assert places is not None

    def open_stream(call: Call, count: Value) -> _Stream:
        f, thing = call.f, call.natives[generator]
        assert isinstance(thing, Value)
        f.require_gil()  # Now no thread can start to use a generator whose lock is free.
        call.give_up_unless(cpython.is_of(call.frame.f, thing, call.frame.constant(kind)))
        lock = cpython.field(f, PTR, thing, places.lock)
        call.give_up_unless(cpython.is_of(f, lock, call.frame.constant(places.lock_class)))
        call.give_up_unless(cpython.field(f, I64, lock, places.held) == 0)
        call.frame.charge(count * _WORK_IN_A_DRAW)
        return _Stream(call, kind, thing + places.bitgen, thing + (places.legacy or 0))

    return open_stream


def _sizes(size: Any) -> tuple[Any, ...] | None:
    sizes = size if type(size) is tuple or size is None else (size,)
    need(sizes is None or (sizes and all(is_number(each, "i") for each in sizes)))
    return sizes


def _new_result(call: Call, sizes: Sequence[Any]) -> Array:
    shape = [call.integer(each) for each in sizes]
    for size in shape:
        call.give_up_unless(size.unsigned() <= _MOST_DRAWN)
    call.give_up_unless(
        math.prod((call.f.cast(n, F64) for n in shape), start=const(F64, 1)) <= _MOST_DRAWN
    )
    return call.result(0, shape)


def _next_double(f: Function, bitgen: Value) -> Value:
    step = cpython.field(f, PTR, bitgen, generators.NEXT_DOUBLE)
    return f.call_pointer(step, F64, f.load(PTR, bitgen))


def _log(f: Function, x: Value) -> Value:
    """The C library's, as in NumPy, so that the last bit is the same."""
    return f.call_external("log", F64, x)


@helper(F64, PTR)
def _polar_normal(f: Function, state: Value) -> Value:
    """Marsaglia's method, in the order that NumPy's legacy streams are frozen to."""
    has_spare, spare = state + generators.HAS_SPARE_NORMAL, state + generators.SPARE_NORMAL
    with f.if_(f.load(I32, has_spare) != 0):
        kept = f.load(F64, spare)
        f.store(const(I32, 0), has_spare)
        f.store(const(F64, 0), spare)
        f.ret(kept)
    result = f.variable(F64)
    with f.while_():
        x, y = (_next_double(f, f.load(PTR, state)) * 2.0 - 1.0 for _ in range(2))
        square = x * x + y * y
        with f.if_((square < 1) & (square > 0)):
            factor = f.intrinsic("sqrt", _log(f, square) * -2.0 / square)
            f.store(const(I32, 1), has_spare)
            f.store(factor * x, spare)
            result.set(factor * y)
            f.break_()
    return result.get()


def _fill_bounded(
    f: Function, bitgen: Value, data: Value, count: Value, low: Value, span: Value, masked: bool
) -> None:
    """A `RandomState` rejects up to half of its draws, which is quicker with no branch."""
    own, numpys = f.if_else((span > 0) & (span < (1 << 32) - 1) & masked)
    with own:
        mask = const(U64, -1) >> f.intrinsic("ctlz", span.unsigned(), TRUE)
        step, filled = cpython.field(f, PTR, bitgen, generators.NEXT_UINT32), f.variable(I64, 0)
        with f.while_(lambda: filled.get() < count):
            drawn = (f.cast(f.call_pointer(step, U32, f.load(PTR, bitgen)), U64) & mask).signed()
            f.store(low + drawn, f.element(I64, data, filled.get()))
            filled.set(filled.get() + f.cast(drawn <= span, I64))
    with numpys:
        details = low, span, count, const(I32, masked), data
        f.call_external("random_bounded_uint64_fill", VOID, bitgen, *details)


def _legacy_normal(stream: _Stream, loc: Operand = 0.0, scale: Operand = 1.0) -> Value:
    return coerce(loc, F64) + coerce(scale, F64) * _polar_normal(stream.call.f, stream.legacy)


def _legacy_exponential(stream: _Stream, scale: Operand = 1.0) -> Value:
    return coerce(scale, F64) * -_log(stream.call.f, 1.0 - stream.double())


def _positive(*positions: int) -> Callable[..., Value]:
    def is_usual(*parameters: Value) -> Value:
        holds = TRUE
        for position in positions:
            holds &= (parameters[position] > 0) & (parameters[position] < math.inf)
        return holds

    return is_usual


_COUNTING = ("poisson", "geometric")
# By name: the parameters with their defaults, and whether such values are ordinary.
_DISTRIBUTIONS: dict[str, tuple[dict[str, Any], Callable[..., Value]]] = {
    **dict.fromkeys(("random", "standard_normal", "standard_exponential"), ({}, _positive())),
    **dict.fromkeys(
        ("normal", "laplace", "gumbel", "logistic"), ({"loc": 0, "scale": 1}, _positive(1))
    ),
    **dict.fromkeys(("exponential", "rayleigh"), ({"scale": 1}, _positive(0))),
    **dict.fromkeys(("chisquare", "standard_t"), ({"df": None}, _positive(0))),
    "lognormal": ({"mean": 0, "sigma": 1}, _positive(1)),
    "gamma": ({"shape": None, "scale": 1}, _positive(0, 1)),
    "beta": ({"a": None, "b": None}, _positive(0, 1)),
    "uniform": ({"low": 0, "high": 1}, lambda low, high: _positive(0)(high - low)),
    "poisson": ({"lam": 1}, lambda lam: (lam > 0) & (lam < _LARGEST_RATE)),
    "geometric": ({"p": None}, lambda p: (p > 1e-9) & (p <= 1)),
}
_OF_BOTH: dict[str, Callable[..., Value]] = {
    "random": _Stream.double,
    "uniform": lambda stream, low, high: stream.numpy("uniform", low, high - low),
}
# The rest of a `RandomState`'s methods have algorithms of their own, which NumPy does not export.
_OF_LEGACY: dict[str, Callable[..., Value] | None] = {
    **dict.fromkeys(("random", "uniform", "poisson", "laplace", "gumbel", "logistic")),
    "standard_normal": lambda stream: _polar_normal(stream.call.f, stream.legacy),
    "normal": _legacy_normal,
    **dict.fromkeys(("exponential", "standard_exponential"), _legacy_exponential),
}


def _distribution(kind: type, name: str, generator: Any, /, *args: Any, **kwargs: Any) -> Emit:
    defaults, is_usual = _DISTRIBUTIONS[name]
    names = [*defaults, "size"]
    need(len(args) <= len(names) and kwargs.keys() <= set(names[len(args) :]))
    *given, size = (
        {**defaults, "size": None} | dict(zip(names, args, strict=False)) | kwargs
    ).values()
    need(all(is_number(each, "if") for each in given))
    sizes, open_stream = _sizes(size), _opener(kind, generator)
    own = (_OF_LEGACY[name] if kind is _LEGACY else None) or _OF_BOTH.get(name)

    def emit(call: Call) -> list[Native]:
        f, parameters = call.f, list(map(call.real, given))
        call.give_up_unless(is_usual(*parameters))
        result = None if sizes is None else _new_result(call, sizes)
        stream = open_stream(call, count := ONE if result is None else product(result.shape))

        def draw() -> Value:
            return own(stream, *parameters) if own else stream.numpy(name, *parameters)

        if result is None:
            return [draw()]
        with f.loop(count, hints=f.module.as_written()) as position:
            f.store(draw(), result.data(f) + 8 * position)
        return [result]

    return emit


def _by_sizes(name: str, generator: Any, *sizes: Any) -> Emit:
    return _distribution(_LEGACY, name, generator, sizes or None)


def _integers(kind: type, generator: Any, low: Any, high: Any = None, size: Any = None) -> Emit:
    low, high = (0, low) if high is None else (low, high)
    need(is_number(low, "i") and is_number(high, "i"))
    sizes, open_stream = _sizes(size), _opener(kind, generator)

    def emit(call: Call) -> list[Native]:
        f, first, end = call.f, call.integer(low), call.integer(high)
        call.give_up_unless(first < end)
        result = None if sizes is None else _new_result(call, sizes)
        data, count = (
            (f.alloca(I64), ONE) if result is None else (result.data(f), product(result.shape))
        )
        open_stream(call, count).fill_below(data, count, first, end - 1 - first)
        return [result or f.load(I64, data)]

    return emit


def _choice(kind: type, generator: Any, a: Any, size: Any = None) -> Emit:
    """With replacement and equal chances, it draws indices as `_integers` does."""
    if not is_array(a):
        return _integers(kind, generator, a, None, size)
    need(rank(a) == 1)
    sizes, open_stream = _sizes(size), _opener(kind, generator)

    def emit(call: Call) -> list[Native]:
        f, source = call.f, call.array(a)
        call.give_up_unless(source.shape[0] > 0)
        result = None if sizes is None else _new_result(call, sizes)
        count = ONE if result is None else product(result.shape)
        indices = call.scratch(np.dtype(np.int64), [count]).data(f)
        open_stream(call, count).fill_below(indices, count, ZERO, source.shape[0] - 1)

        def chosen(position: Value) -> Any:
            distance = f.load(I64, indices + 8 * position) * source.strides[0]
            return load_element(f, source.data(f) + distance, source.dtype)

        if result is None:
            return [chosen(ZERO)]
        with f.loop(count, hints=f.module.as_written()) as position:
            store_element(f, chosen(position), result.data(f) + position * source.dtype.itemsize)
        return [result]

    return emit


def _permutation(kind: type, generator: Any, x: Any) -> Emit:
    need(rank(x) == 1 or (is_number(x, "i") and dtype_of(x) == np.int64))
    open_stream = _opener(kind, generator)

    def emit(call: Call) -> list[Native]:
        if is_array(x):
            call.give_up_unless(call.array(x).shape[0] <= _MOST_DRAWN)
            result = call.fill(call.result(0, call.array(x).shape), call.array(x))
        else:
            result = _new_result(call, [x])
            with call.f.loop(result.shape[0]) as position:
                call.f.store(position, result.data(call.f) + 8 * position)
        open_stream(call, result.shape[0]).shuffle(result)
        return [result]

    return emit


def _shuffle(kind: type, generator: Any, x: Any) -> Emit:
    need(rank(x) == 1)
    open_stream = _opener(kind, generator)

    def emit(call: Call) -> list[Native]:
        call.give_up_unless((length := call.array(x).shape[0]) <= _MOST_DRAWN)
        open_stream(call, length).shuffle(call.array(x))
        return []

    return emit


def _add(kind: type, member: str, function: Callable[..., Emit], *first: Any) -> None:
    form(ROWS[f"numpy.random.{kind.__name__}.{member}"].name)(partial(function, *first))


for _kind, _names in ((_MODERN, _DISTRIBUTIONS), (_LEGACY, _OF_LEGACY)):
    for _name in _names:
        _add(_kind, _name, _distribution, _kind, _name)
    _add(_kind, "integers" if _kind is _MODERN else "randint", _integers, _kind)
    for _name, _form in (("choice", _choice), ("permutation", _permutation), ("shuffle", _shuffle)):
        _add(_kind, _name, _form, _kind)
_add(_LEGACY, "random_sample", _distribution, _LEGACY, "random")
_add(_LEGACY, "rand", _by_sizes, "random")
_add(_LEGACY, "randn", _by_sizes, "standard_normal")
