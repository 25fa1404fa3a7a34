"""Intervals that integers are known to lie in, so that checks which cannot fail are not emitted."""

from __future__ import annotations

from typing import TypeAlias

from vitrify.backends.native.llvm import FALSE, I64, TRUE, Function, Operand, Value, coerce
from vitrify.ir import INT_MAX, INT_MIN

Interval: TypeAlias = tuple[int, int]


class Ranges:
    """Facts about int64 values of one function. A fact holds wherever its value is visible."""

    def __init__(self, f: Function) -> None:
        self._f = f
        self._known: dict[str, Interval] = {}

    def of(self, operand: Operand) -> Interval:
        value = coerce(operand, I64)
        if value.constant is not None:
            return int(value.constant), int(value.constant)
        return self._known.get(value.ref, (INT_MIN, INT_MAX))

    def note(self, value: Value, low: int, high: int) -> Value:
        if value.constant is None:
            old_low, old_high = self.of(value)
            self._known[value.ref] = max(low, old_low), min(high, old_high)
        return value

    def exact(self, operation: str, left: Value, right: Value) -> Interval:
        """Where the result of "add", "sub" or "mul" would lie if it never wrapped."""
        (a, b), (c, d) = self.of(left), self.of(right)
        if operation == "mul":
            return min(a * c, a * d, b * c, b * d), max(a * c, a * d, b * c, b * d)
        return (a + c, b + d) if operation == "add" else (a - d, b - c)

    def less(self, left: Operand, right: Operand) -> Value:
        (a, b), (c, d) = self.of(left), self.of(right)
        return TRUE if b < c else FALSE if a >= d else coerce(left, I64) < right

    def minimum(self, left: Operand, right: Operand) -> Value:
        (a, b), (c, d) = self.of(left), self.of(right)
        if b <= c or d <= a:
            return coerce(left if b <= c else right, I64)
        return self.note(self._f.minimum(left, right), min(a, c), min(b, d))

    def maximum(self, left: Operand, right: Operand) -> Value:
        (a, b), (c, d) = self.of(left), self.of(right)
        if b <= c or d <= a:
            return coerce(right if b <= c else left, I64)
        return self.note(self._f.maximum(left, right), max(a, c), max(b, d))

    def difference(self, left: Value, right: Value) -> Value:
        """For operands whose difference is known not to wrap."""
        return self.note(left - right, *self.exact("sub", left, right))
