"""What is known about integers, so that checks which cannot fail are not emitted.

Each value has an interval. It may also be another value plus a constant, or at most that: in
`for i in range(1, n + 1)`, `i - 1` is below `n`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeAlias

from vitrify.analysis.intervals import RULES, Interval
from vitrify.backends.native.llvm import FALSE, I64, TRUE, Function, Operand, Value, coerce
from vitrify.ir import INT_MAX, INT_MIN

# A value's name, and a constant to add to it.
_Sum: TypeAlias = tuple[str, int]

_LONGEST_ARGUMENT = 6


class Ranges:
    """Facts about int64 values of one function. A fact holds from where it is noted onwards."""

    def __init__(self, f: Function) -> None:
        self._f = f
        self._known: dict[str, Interval] = {}
        self._sums: dict[str, _Sum] = {}
        self._ceilings: dict[str, _Sum] = {}
        self._replaced: list[tuple[str, Interval]] = []

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What a check inside proves, such as that a size is not negative, holds only there."""
        count = len(self._replaced)
        yield
        while len(self._replaced) > count:
            name, interval = self._replaced.pop()
            self._known[name] = interval

    def of(self, operand: Operand) -> Interval:
        value = coerce(operand, I64)
        if value.constant is not None:
            return Interval(int(value.constant), int(value.constant))
        return self._known.get(value.ref, Interval(INT_MIN, INT_MAX))

    def note(self, value: Value, low: int, high: int) -> Value:
        if value.constant is None:
            old = self.of(value)
            self._replaced.append((value.ref, old))
            self._known[value.ref] = Interval(max(low, old.low), min(high, old.high))
        return value

    def as_sum(self, value: Value, plus: int = 0) -> _Sum:
        name, constant = self._sums.get(value.ref, (value.ref, 0))
        return name, constant + plus

    def gap(self, left: Value, right: Value) -> int | None:
        """`left - right`, if that is a constant."""
        (name, constant), (other, less) = self.as_sum(left), self.as_sum(right)
        return constant - less if name == other and INT_MIN <= constant - less <= INT_MAX else None

    def note_sum(self, value: Value, base: Value, plus: int) -> None:
        """`value` is exactly `base + plus`."""
        if value.constant is None and not value.same(base):
            self._sums[value.ref] = self.as_sum(base, plus)

    def note_ceiling(self, value: Value, base: Value, plus: int) -> None:
        """`value` is at most `base + plus`."""
        self._ceilings[value.ref] = self.as_sum(base, plus)

    def surely_at_most(self, left: Operand, right: Operand, plus: int = 0) -> bool:
        """Whether `left <= right + plus` is certain."""
        if self.of(left)[1] <= self.of(right)[0] + plus:
            return True
        name, constant = self.as_sum(coerce(left, I64))
        goal, allowed = self.as_sum(coerce(right, I64), plus)
        for _ in range(_LONGEST_ARGUMENT):
            if name == goal or name not in self._ceilings:
                break
            name, more = self._ceilings[name]
            constant += more
        return name == goal and constant <= allowed

    def exact(self, name: str, left: Operand, right: Operand) -> Interval:
        """Where the result of an elementwise op would lie if it never wrapped."""
        return RULES[name](self.of(left), self.of(right)) or Interval(INT_MIN, INT_MAX)

    def less(self, left: Operand, right: Operand) -> Value:
        if self.surely_at_most(left, right, -1):
            return TRUE
        return FALSE if self.surely_at_most(right, left) else coerce(left, I64) < right

    def minimum(self, left: Operand, right: Operand) -> Value:
        for one, other in ((left, right), (right, left)):
            if self.surely_at_most(one, other):
                return coerce(one, I64)
        return self.note(self._f.minimum(left, right), *self.exact("minimum", left, right))

    def maximum(self, left: Operand, right: Operand) -> Value:
        for one, other in ((left, right), (right, left)):
            if self.surely_at_most(one, other):
                return coerce(other, I64)
        return self.note(self._f.maximum(left, right), *self.exact("maximum", left, right))
