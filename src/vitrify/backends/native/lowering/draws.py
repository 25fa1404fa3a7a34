"""Host calls that draw one random number in a loop, which native code can usually make by itself.

It advances the generator's own state as NumPy would. If the generator is of a subclass, another
thread has its lock, or a parameter is unusual, the call is made after all, so errors are NumPy's.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from inspect import signature
from typing import Any

from vitrify.backends.native.llvm import F64, I32, I64, PTR, TRUE, VOID, Function, Value, const
from vitrify.backends.native.runtime import cpython, generators
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.runtime.helpers import helper
from vitrify.backends.native.values.boxing import Native, box
from vitrify.ir import OBJECT, Node, ScalarType
from vitrify.library_calls import ROWS
from vitrify.signature.host_kinds import Library, kind_of
from vitrify.signature.templates import Fixed, Hole, Template

_LARGEST_CONSTANT = 2**53
_LARGEST_RATE = 1e9

# Whether the parameters are usual, and what emits the draw.
Draw = tuple[Value, Callable[[], Value]]


class _Unusual(Exception):
    """This call is left to Python."""


class _Source:
    """A generator, while code is emitted. Its methods take the parameters of NumPy's."""

    def __init__(self, f: Function, generator: Value, places: generators.Places) -> None:
        self.f, self.generator, self.places = f, generator, places
        self.bitgen = f.offset(generator, places.bitgen)

    def real(self, number: Value | float) -> Value:
        return self.f.cast(number, F64) if isinstance(number, Value) else const(F64, number)

    def numpy(self, name: str, *parameters: Value) -> Callable[[], Value]:
        result = I64 if name == "poisson" else F64
        return partial(self.f.call_external, f"random_{name}", result, self.bitgen, *parameters)

    def random(self) -> Draw:
        return TRUE, partial(_next_double, self.f, self.bitgen)

    def uniform(self, low: Value | float = 0.0, high: Value | float = 1.0) -> Draw:
        width = self.real(high) - self.real(low)
        return (width > 0) & (width < math.inf), self.numpy("uniform", self.real(low), width)

    def poisson(self, lam: Value | float = 1.0) -> Draw:
        rate = self.real(lam)
        return (rate > 0) & (rate < _LARGEST_RATE), self.numpy("poisson", rate)

    def bounded(self, low: Value, high: Value | None, *, masked: bool) -> Draw:
        if high is None:
            low, high = const(I64, 0), low
        if low.type.is_float or high.type.is_float:
            raise _Unusual
        f, first, end = self.f, self.f.cast(low, I64), self.f.cast(high, I64)

        def draw() -> Value:
            drawn = f.variable(I64)
            details = first, end - 1 - first, const(I64, 1), const(I32, int(masked)), drawn.address
            f.call_external("random_bounded_uint64_fill", VOID, self.bitgen, *details)
            return drawn.get()

        return first < end, draw


class _Generator(_Source):
    def integers(self, low: Value, high: Value | None = None) -> Draw:
        return self.bounded(low, high, masked=False)

    def standard_normal(self) -> Draw:
        return TRUE, self.numpy("standard_normal")

    def normal(self, loc: Value | float = 0.0, scale: Value | float = 1.0) -> Draw:
        return self.real(scale) > 0, self.numpy("normal", self.real(loc), self.real(scale))

    def lognormal(self, mean: Value | float = 0.0, sigma: Value | float = 1.0) -> Draw:
        return self.real(sigma) > 0, self.numpy("lognormal", self.real(mean), self.real(sigma))

    def exponential(self, scale: Value | float = 1.0) -> Draw:
        return self.real(scale) > 0, self.numpy("exponential", self.real(scale))


class _RandomState(_Source):
    random_sample = rand = _Source.random

    def randint(self, low: Value, high: Value | None = None) -> Draw:
        return self.bounded(low, high, masked=True)

    def standard_normal(self) -> Draw:
        if self.places.legacy is None:
            raise _Unusual
        return TRUE, partial(
            _polar_normal, self.f, self.f.offset(self.generator, self.places.legacy)
        )

    randn = standard_normal

    def normal(self, loc: Value | float = 0.0, scale: Value | float = 1.0) -> Draw:
        _, standard = self.standard_normal()
        return self.real(scale) > 0, lambda: self.real(loc) + self.real(scale) * standard()

    def exponential(self, scale: Value | float = 1.0) -> Draw:
        def draw() -> Value:
            return self.real(scale) * -_log(self.f, 1.0 - _next_double(self.f, self.bitgen))

        return self.real(scale) > 0, draw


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


FORMS = {
    ROWS[f"numpy.random.{stream}.{name}"]: source
    for stream, source, names in (
        ("Generator", _Generator, "integers lognormal"),
        ("RandomState", _RandomState, "rand randint randn random_sample"),
    )
    for name in f"{names} exponential normal poisson random standard_normal uniform".split()
}


def _number(node: Node, operands: Sequence[Native], argument: Template) -> Value:
    if isinstance(argument, Fixed) and type(number := argument.value) in (int, float):
        if abs(number) < _LARGEST_CONSTANT:
            return const(I64 if type(number) is int else F64, number)
    elif isinstance(argument, Hole):
        kind, operand = node.operands[argument.index].type, operands[argument.index]
        if isinstance(kind, ScalarType) and kind.dtype.kind in "if" and isinstance(operand, Value):
            return operand
    raise _Unusual


def try_draw(
    frame: Frame, node: Node, operands: Sequence[Native], call: Callable[[], list[Native]]
) -> Value | None:
    asked = kind_of(node)
    if not (frame.is_in_loop and isinstance(asked, Library) and asked.row in FORMS and asked.args):
        return None
    row, kind, receiver = asked.row, asked.row.owner, getattr(asked.args[0], "index", None)
    places, types = generators.places_in(kind), node.attributes["types"]
    is_scalar = [type(each) for each in types] == [ScalarType]
    if places is None or receiver is None:
        return None
    if not is_scalar or node.operands[receiver].type != OBJECT:
        return None
    f, generator = frame.f, box(frame, operands[receiver], OBJECT)
    describe = getattr(FORMS[row](f, generator, places), row.member)
    try:
        args = [_number(node, operands, argument) for argument in asked.args[1:]]
        kwargs = {key: _number(node, operands, value) for key, value in asked.kwargs.items()}
        _require_fit(describe, args, kwargs)
        is_usual, draw = describe(*args, **kwargs)
    except _Unusual:
        return None
    result, done = f.variable(F64 if types[0].dtype.kind == "f" else I64), f.new_block("drawn")
    with f.if_(is_usual & _is_of(frame, generator, kind), likely=True):
        # We hold the GIL, so no thread can start to use a generator whose lock is free.
        lock = cpython.field(f, PTR, generator, places.lock)
        with (
            f.if_(_is_of(frame, lock, places.lock_class), likely=True),
            f.if_(cpython.field(f, I64, lock, places.held) == 0, likely=True),
        ):
            result.set(draw())
            f.jump(done)
    with frame.scope():
        (made,) = call()
        assert isinstance(made, Value)
        result.set(made)
    f.jump(done)
    f.block = done
    return result.get()


def _require_fit(describe: Callable[..., Draw], args: list[Value], kwargs: dict[str, Any]) -> None:
    try:
        signature(describe).bind(*args, **kwargs)
    except TypeError:
        raise _Unusual from None


def _is_of(frame: Frame, thing: Value, kind: type) -> Value:
    return cpython.field(frame.f, PTR, thing, cpython.OBJECT_TYPE) == frame.constant(kind)
