"""The least and the greatest that an integer, or any element of an array of them, can be.

`RULES` is the one table of interval arithmetic. `Intervals` applies it to a program's values, and
the native back end to the sizes and addresses that only its own code has.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from vitrify import ops
from vitrify.analysis.kinds import STRIDED_VIEWS, is_array
from vitrify.ir import INT_MAX, ArrayType, Constant, Node, ScalarType, Value
from vitrify.ops.rules import array, numeric


class Interval(NamedTuple):
    """Both ends are included."""

    low: int
    high: int

    def holds(self, other: Interval) -> bool:
        return self.low <= other.low and other.high <= self.high

    def hull(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), max(self.high, other.high))


def _product(a: Interval, b: Interval) -> Interval:
    corners = [x * y for x in a for y in b]
    return Interval(min(corners), max(corners))


def _quotient(a: Interval, b: Interval) -> Interval | None:
    if b.low > 0:
        return Interval(min(a.low // each for each in b), max(a.high // each for each in b))
    return Interval(-_absolute(a).high, _absolute(a).high)


def _remainder(a: Interval, b: Interval) -> Interval:
    return Interval(min(b.low + 1, 0), max(b.high - 1, 0))


def _absolute(a: Interval) -> Interval:
    return Interval(max(a.low, -a.high, 0), max(-a.low, a.high))


def _shifted(shift: Callable[[int, int], int], a: Interval, count: Interval) -> Interval | None:
    corners = [shift(x, min(n, 64)) for x in a for n in count if n >= 0]
    return Interval(min(corners), max(corners)) if count.low >= 0 else None


def _with_bits_of(a: Interval, b: Interval) -> Interval:
    bound = 1 << max((~each if each < 0 else each).bit_length() for each in (*a, *b))
    return Interval(0 if min(a.low, b.low) >= 0 else -bound, bound - 1)


def _power(a: Interval, b: Interval) -> Interval:
    bound = max(_absolute(a).high, 1) ** min(max(b.high, 0), 64)
    return Interval(0 if a.low >= 0 else -bound, bound)


def _larger(a: Interval, b: Interval) -> Interval:
    return Interval(max(a.low, b.low), max(a.high, b.high))


def _smaller(a: Interval, b: Interval) -> Interval:
    return Interval(min(a.low, b.low), min(a.high, b.high))


def _masked(*operands: Interval) -> Interval | None:
    highs = [operand.high for operand in operands if operand.low >= 0]
    return Interval(0, min(highs)) if highs else None


# By elementwise op: where its result would lie if it never wrapped, or None if that is not known.
RULES: dict[str, Callable[..., Interval | None]] = {
    "add": lambda a, b: Interval(a.low + b.low, a.high + b.high),
    "subtract": lambda a, b: Interval(a.low - b.high, a.high - b.low),
    "multiply": _product,
    "floor_divide": _quotient,
    "remainder": _remainder,
    "maximum": _larger,
    "minimum": _smaller,
    "clip": lambda x, low, high: _smaller(_larger(x, low), high),
    "where": lambda _, a, b: a.hull(b),
    "negative": lambda a: Interval(-a.high, -a.low),
    "absolute": _absolute,
    "power": _power,
    "left_shift": partial(_shifted, operator.lshift),
    "right_shift": partial(_shifted, operator.rshift),
    "bitwise_and": _masked,
    "bitwise_or": _with_bits_of,
    "bitwise_xor": _with_bits_of,
    "multiply_modulo": lambda a, b, _: _product(a, b),
}
_KEEP_ELEMENTS = STRIDED_VIEWS | {ops.CAST, ops.COPY, ops.RESHAPE, ops.FULL}


class Intervals:
    """An array that `may_change` has only the interval of its dtype. No size exceeds `longest`."""

    def __init__(
        self, may_change: Callable[[Value], bool] = is_array, longest: int = INT_MAX
    ) -> None:
        self._may_change, self._longest = may_change, longest
        self._known: dict[Value, Interval] = {}

    def of(self, value: Value) -> Interval:
        pending = [value]  # Chains of arithmetic can be too long to recurse over.
        while pending:
            last = pending[-1]
            node = last.producer if self._follows_its_op(last) else None
            if node and (missing := [v for v in _inputs(node) if v not in self._known]):
                pending += missing
                continue
            whole, exact = of_type(last), node and self._unwrapped(node)
            self._known[pending.pop()] = exact if exact and whole.holds(exact) else whole
        return self._known[value]

    def may_wrap(self, node: Node) -> bool:
        """Whether the exact result of an integer op may not fit its dtype."""
        exact = self._unwrapped(node)
        return not (exact and of_type(node.result).holds(exact))

    def _follows_its_op(self, value: Value) -> bool:
        return numeric(value).dtype.kind != "b" and not self._may_change(value)

    def _unwrapped(self, node: Node) -> Interval | None:
        if node.op in (ops.SIZE, ops.LIST_LENGTH):
            return Interval(0, self._longest)
        if node.op in (ops.IOTA, ops.ARG_REDUCE):
            counted = node.result if node.op is ops.IOTA else node.operands[0]
            size = array(counted).shape[node.attributes.get("axis", 0)]
            return Interval(0, size - 1) if size else None
        inputs = [self._known.get(value) or self.of(value) for value in _inputs(node)]
        if node.op.name in RULES:
            return RULES[node.op.name](*inputs)
        return inputs[0] if inputs else None


def _inputs(node: Node) -> list[Value]:
    """The operands from whose intervals that of the result follows."""
    if node.op in _KEEP_ELEMENTS:
        kind = node.operands[0].type
        is_whole = isinstance(kind, ArrayType | ScalarType) and kind.dtype.kind in "biu"
        return node.operands[:1] if is_whole else []
    return node.operands if node.op.name in RULES else []


def of_type(value: Value) -> Interval:
    if isinstance(value, Constant):
        return Interval(int(value.value), int(value.value))
    dtype = numeric(value).dtype
    if dtype.kind == "b":
        return Interval(0, 1)
    return Interval(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
