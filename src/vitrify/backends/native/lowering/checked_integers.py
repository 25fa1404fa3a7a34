"""Arithmetic on int64 scalars. It tracks ranges, and on Python's ints it raises and never wraps."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from vitrify.backends.native.elements import emit_element, parts
from vitrify.backends.native.llvm import BOOL, I64, PTR, TRUE, Function, Value, binary, const
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.runtime.helpers import helper
from vitrify.backends.native.values.arrays import ZERO
from vitrify.errors import IntOverflow
from vitrify.ir import INT_MAX, INT_MIN

_RING = {"add": ("add", "+"), "subtract": ("sub", "-"), "multiply": ("mul", "*")}


def compute(frame: Frame, name: str, operands: Sequence[Value], *, checked: bool) -> Value | None:
    """None for an op about which there is nothing to know or check."""
    if name == "negative":
        return _ring(frame, "subtract", ZERO, operands[0], checked)
    if name == "multiply_modulo":
        low, high = frame.ranges.exact("multiply", operands[0], operands[1])
        name = "multiply" if low >= INT_MIN and high <= INT_MAX else name
    if name in _RING:
        return _ring(frame, name, operands[0], operands[1], checked)
    if name in ("minimum", "maximum"):
        extreme = frame.ranges.minimum if name == "minimum" else frame.ranges.maximum
        return extreme(*operands)
    if name in ("floor_divide", "remainder", "bitwise_and"):
        found = _on_naturals(frame, name, *operands)
        if found is not None:
            return found
    return _checked(frame, name, operands) if checked else None


def compare(frame: Frame, name: str, left: Value, right: Value) -> Value | None:
    """The outcome of a comparison, if the ranges decide it."""
    if name.startswith("greater"):
        left, right = right, left
    if name in ("less", "greater"):
        outcome = frame.ranges.less(left, right)
    elif name in ("less_equal", "greater_equal"):
        outcome = ~frame.ranges.less(right, left)
    else:
        return None
    return None if outcome.constant is None else outcome


def shifted(frame: Frame, base: Value, plus: int) -> Value:
    """For a sum that is known not to wrap."""
    return _ring(frame, "add", base, const(I64, plus), checked=False)


def difference(frame: Frame, left: Value, right: Value) -> Value:
    """For one that is known not to wrap."""
    return _ring(frame, "subtract", left, right, checked=False)


def _ring(frame: Frame, name: str, left: Value, right: Value, checked: bool) -> Value:
    """Equal sums of a value and a constant are one value, so that equal sizes are seen to be."""
    if name == "add" and left.constant is not None:
        left, right = right, left
    low, high = frame.ranges.exact(name, left, right)
    is_exact = checked or (low >= INT_MIN and high <= INT_MAX)
    if name == "multiply" or not is_exact or left.constant is not None:
        return _emit_ring(frame, name, left, right, checked)
    if right.constant is None:
        gap = frame.ranges.gap(left, right) if name == "subtract" else None
        return _emit_ring(frame, name, left, right, checked) if gap is None else const(I64, gap)
    root, plus = frame.ranges.as_sum(left, int(right.constant) * (1 if name == "add" else -1))
    if plus == 0:
        return frame.ranges.note(Value(I64, root, frame.f), low, high)
    result = frame.remember(
        ("sum", root, plus), lambda: _emit_ring(frame, name, left, right, checked)
    )
    return frame.ranges.note(result, low, high)


def _emit_ring(frame: Frame, name: str, left: Value, right: Value, checked: bool) -> Value:
    operation, symbol = _RING[name]
    low, high = frame.ranges.exact(name, left, right)
    if low >= INT_MIN and high <= INT_MAX:
        result = binary(symbol, left, right, "nsw")
    elif checked:
        result, overflowed = frame.f.checked(operation, left, right)
        frame.require(~overflowed, IntOverflow)
    else:
        return binary(symbol, left, right)
    if name != "multiply" and right.constant is not None:
        frame.ranges.note_sum(result, left, int(right.constant) * (1 if name == "add" else -1))
    return frame.ranges.note(result, low, high)


def _on_naturals(frame: Frame, name: str, left: Value, right: Value) -> Value | None:
    ranges = frame.ranges
    if name == "bitwise_and":
        result = left & right
    elif ranges.of(right).low < 1 or (name == "floor_divide" and ranges.of(left).low < 0):
        return None
    elif name == "floor_divide":
        result = left // right
    else:
        rest = left % right
        result = frame.f.select(ranges.less(rest, 0), rest + right, rest)
    return ranges.note(result, *ranges.exact(name, left, right))


def _checked(frame: Frame, name: str, operands: Sequence[Value]) -> Value:
    f, a, b = frame.f, operands[0], operands[-1]
    if name == "power":
        power = f.variable(I64)
        frame.require(_exact_power(f, a, b, power.address), IntOverflow)
        return power.get()
    (result,) = parts(emit_element(f, name, np.dtype(np.int64), operands, vectorised=False))
    if name == "left_shift":
        fits = (b < 0) | (a == 0) | ((b < 64) & (result >> (b & 63) == a))
    else:
        fits = a != INT_MIN if name == "absolute" else (a != INT_MIN) | (b != -1)
    frame.require(fits, IntOverflow)
    return result


@helper(BOOL, I64, I64, PTR, attributes="")
def _exact_power(f: Function, base: Value, exponent: Value, out: Value) -> Value:
    """Says whether the power fits."""
    result, square, left = f.variable(I64, 1), f.variable(I64, base), f.variable(I64, exponent)

    def scale(factor: Value) -> Value:
        value, overflowed = f.checked("mul", factor, square.get())
        with f.if_(overflowed):
            f.ret(0)
        return value

    with f.while_():
        with f.if_(left.get() & 1 != 0):
            result.set(scale(result.get()))
        left.set(left.get() >> 1)
        with f.if_(left.get() <= 0):
            f.break_()
        square.set(scale(square.get()))
    f.store(result.get(), out)
    return TRUE
