"""Draws from Python's `random`, on the generator's own Mersenne Twister, with the GIL held."""

from __future__ import annotations

import ctypes
import math
import random
from collections.abc import Callable
from functools import cache
from typing import Any

from vitrify import ir
from vitrify.backends.native.library.forms import Call, Emit, form, is_number, need
from vitrify.backends.native.llvm import F64, I32, I64, PTR, TRUE, U32, Function, Value, const
from vitrify.backends.native.runtime import cpython
from vitrify.backends.native.runtime.helpers import helper

_POSITION, _WORDS = object.__basicsize__, object.__basicsize__ + 4  # byte offsets in a generator
# The parameters of MT19937.
_LENGTH, _MIDDLE, _TWIST, _TOP_BIT = 624, 397, 0x9908B0DF, 1 << 31
_EXACT = 1 << 53
_RATIO_SCALE = 4 * math.exp(-0.5) / math.sqrt(2.0)


@cache
def _has_known_layout() -> bool:
    sample = random.Random(0)
    sample.random()
    *words, position = sample.getstate()[1]
    if random.Random.__base__.__basicsize__ < _WORDS + 4 * _LENGTH:  # type: ignore[union-attr]
        return False
    found = (ctypes.c_uint32 * (_LENGTH + 1)).from_address(id(sample) + _POSITION)
    return list(found) == [position, *words]


@helper(U32, PTR)
def _next_word(f: Function, generator: Value) -> Value:
    def word(position: Value) -> Value:
        wrapped = f.select(position < _LENGTH, position, position - _LENGTH)
        return f.element(U32, generator + _WORDS, wrapped)

    with f.if_(f.load(I32, generator + _POSITION) >= _LENGTH, likely=False):
        with f.loop(_LENGTH, hints=f.module.as_written()) as at:
            joined = f.load(U32, word(at)) & _TOP_BIT | f.load(U32, word(at + 1)) & _TOP_BIT - 1
            f.store(
                f.load(U32, word(at + _MIDDLE)) ^ joined >> 1 ^ -(joined & 1) & _TWIST, word(at)
            )
        f.store(const(I32, 0), generator + _POSITION)
    position = f.load(I32, generator + _POSITION)
    f.store(position + 1, generator + _POSITION)
    x = f.load(U32, f.element(U32, generator + _WORDS, f.cast(position, I64)))
    x ^= x >> 11
    x ^= x << 7 & 0x9D2C5680
    x ^= x << 15 & 0xEFC60000
    return x ^ x >> 18


def _opener(generator: Any, *numbers: Any, kinds: str = "if") -> Callable[[Call], Value]:
    is_object = isinstance(generator, ir.Value) and generator.type == ir.OBJECT
    need(_has_known_layout() and (is_object or type(generator) is random.Random))
    need(all(is_number(each, kinds) for each in numbers))

    def open_stream(call: Call) -> Value:
        thing = call.natives[generator] if is_object else call.frame.constant(generator)
        assert isinstance(thing, Value)
        call.f.require_gil()
        call.give_up_unless(cpython.is_of(call.f, thing, call.frame.constant(random.Random)))
        return thing

    return open_stream


def _unit(f: Function, generator: Value) -> Value:
    high, low = (f.cast(_next_word(f, generator) >> dropped, I64) for dropped in (5, 6))
    return f.cast(high << 26 | low, F64) * (1 / _EXACT)


@form("random.Random.random")
def unit(generator: Any) -> Emit:
    open_stream = _opener(generator)
    return lambda call: [_unit(call.f, open_stream(call))]


@form("random.Random.uniform")
def uniform(generator: Any, a: Any, b: Any) -> Emit:
    open_stream = _opener(generator, a, b)

    def emit(call: Call) -> list[Value]:
        low, high = call.real(a), call.real(b)
        for bound in (low, high):  # Ints are subtracted exactly.
            call.give_up_unless((bound > -_EXACT / 2) & (bound < _EXACT / 2))
        return [low + (high - low) * _unit(call.f, open_stream(call))]

    return emit


@form("random.Random.expovariate")
def expovariate(generator: Any, lambd: Any = None) -> Emit:
    open_stream = _opener(generator, lambd)

    def emit(call: Call) -> list[Value]:
        call.give_up_unless((rate := call.real(lambd)) != 0)
        return [-call.f.call_external("log", F64, 1.0 - _unit(call.f, open_stream(call))) / rate]

    return emit


@form("random.Random.gauss")
def gauss(generator: Any, mu: Any = 0.0, sigma: Any = 1.0) -> Emit:
    """Box and Muller's method makes two numbers. The generator keeps one in an attribute."""
    open_stream = _opener(generator, mu, sigma)

    def emit(call: Call) -> list[Value]:
        f, frame, thing = call.f, call.frame, open_stream(call)
        name, none, drawn = (
            frame.constant("gauss_next"),
            cpython.singleton(f, "None"),
            f.variable(F64),
        )

        def keep(item: Value) -> None:
            frame.propagate_if(f.call_external("PyObject_SetAttr", I32, thing, name, item) < 0)

        def make_two() -> None:
            angle = _unit(f, thing) * math.tau
            radius = f.intrinsic("sqrt", -2.0 * f.call_external("log", F64, 1.0 - _unit(f, thing)))
            first, second = (f.call_external(wave, F64, angle) * radius for wave in ("cos", "sin"))
            drawn.set(first)
            keep(frame.own(f.call_external("PyFloat_FromDouble", PTR, second)))

        def take_kept() -> None:
            call.give_up_unless(cpython.is_of(f, kept, frame.constant(float)))
            drawn.set(cpython.field(f, F64, kept, cpython.SCALAR_VALUE))
            keep(none)

        with frame.scope():
            kept = frame.own(f.call_external("PyObject_GetAttr", PTR, thing, name))
            frame.choose(kept == none, make_two, take_kept)
        return [call.real(mu) + drawn.get() * call.real(sigma)]

    return emit


@form("random.Random.normalvariate")
def normalvariate(generator: Any, mu: Any = 0.0, sigma: Any = 1.0) -> Emit:
    """Kinderman and Monahan's ratio of uniforms."""
    open_stream = _opener(generator, mu, sigma)

    def emit(call: Call) -> list[Value]:
        f, thing, drawn = call.f, open_stream(call), call.f.variable(F64)
        with f.while_():
            above, below = _unit(f, thing) - 0.5, 1.0 - _unit(f, thing)
            drawn.set(ratio := _RATIO_SCALE * above / below)
            with f.if_(ratio * ratio / 4.0 <= -f.call_external("log", F64, below)):
                f.break_()
        return [call.real(mu) + drawn.get() * call.real(sigma)]

    return emit


def _between(generator: Any, start: Any, stop: Any, beyond: int) -> Emit:
    open_stream = _opener(generator, start, stop, kinds="i")

    def emit(call: Call) -> list[Value]:
        f, low, high = call.f, call.integer(start), call.integer(stop)
        count = high - low + beyond
        call.give_up_unless((low <= high) & (count > 0) & (count < 1 << 32))
        thing, width, drawn = open_stream(call), f.cast(count, U32), f.variable(U32)
        with f.while_():
            drawn.set(_next_word(f, thing) >> f.intrinsic("ctlz", width, TRUE))
            with f.if_(drawn.get() < width):
                f.break_()
        return [low + f.cast(drawn.get(), I64)]

    return emit


@form("random.Random.randrange")
def randrange(generator: Any, start: Any, stop: Any = None) -> Emit:
    start, stop = (0, start) if stop is None else (start, stop)
    return _between(generator, start, stop, beyond=0)


@form("random.Random.randint")
def randint(generator: Any, a: Any, b: Any) -> Emit:
    return _between(generator, a, b, beyond=1)
