"""Which elements a counted loop touches, and the conditions under which its trips cannot meet.

Conditions are scalar nodes that cannot raise. The back end folds most of them away.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce

from vitrify import ops
from vitrify.analysis.aliasing import Memory, is_new_memory, viewed_array
from vitrify.ir import Builder, Constant, Graph, Region, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.rules import INDEX, array
from vitrify.passes.peephole import with_type
from vitrify.passes.rewriter import value_key


class Unfit(Exception):
    """The loop is not of the kind that a pass can rewrite."""


def need(condition: object) -> None:
    if not condition:
        raise Unfit


@lazy_dataclass(frozen=True, slots=True)
class Extent:
    """The indices from `low` up to `high` on one axis, if neither is negative. None is open.

    Trip number n of a `moving` extent touches only `low + n`.
    """

    low: Value | None = None
    high: Value | None = None
    moving: bool = False

    def starts_with(self, other: Extent) -> bool:
        if self.low is None or other.low is None:
            return self.low is other.low
        return value_key(self.low) == value_key(other.low)


@lazy_dataclass(frozen=True, slots=True)
class Footprint:
    base: Value
    extents: Sequence[Extent]
    written: bool = False


@lazy_dataclass(frozen=True, slots=True)
class IndexRange:
    """An index that is `first` in the first trip, and in all lies from `low` up to `high`.

    One that `varies` grows by 1 with each trip. `first` may depend on counters of inner loops.
    """

    first: Value
    low: Value
    high: Value
    varies: bool = False


class Guard:
    """Collects conditions in a region of its own."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.region = Region()
        self.conditions: list[Value] = []
        self._computed: dict[object, Value] = {}

    @contextmanager
    def building(self) -> Iterator[Builder]:
        outer, self.builder.region = self.builder.region, self.region
        try:
            yield self.builder
        finally:
            self.builder.region = outer

    def compute(self, name: str, *operands: Value | int) -> Value:
        values = [v if isinstance(v, Value) else Constant(v) for v in operands]
        key = name, *map(value_key, values)
        if key not in self._computed:
            with self.building() as builder:
                self._computed[key] = builder.value(ops.ELEMENTWISE[name], *values)
        return self._computed[key]

    def require(self, relation: str, left: Value | int, right: Value | int) -> None:
        self.conditions.append(self.compute(relation, left, right))

    def size(self, source: Value, axis: int) -> Value:
        with self.building() as builder:
            return builder.value(ops.SIZE, source, axis=axis)

    def exact(self, name: str, left: Value, right: Value) -> Value:
        """A sum, difference or product of int64s, with the condition that it does not overflow."""
        limit = 2**31 if name == "multiply" else 2**62 - 1
        for operand in (left, right):
            self.require("less_equal", operand, limit)
            self.require("less_equal", -limit, operand)
        key = "exact", name, value_key(left), value_key(right)
        if key not in self._computed:
            with self.building() as builder:
                wrapping = builder.value(ops.CAST, left, dtype=INDEX, python=False)
                result = builder.value(ops.ELEMENTWISE[name], wrapping, right)
                self._computed[key] = with_type(builder, result, Constant(0))
        return self._computed[key]

    def combine(self, name: str, left: IndexRange, right: IndexRange) -> IndexRange:
        """A sum or a difference. Its `first` is computed where the builder stands."""
        need(not right.varies or (name == "add" and not left.varies))
        last = self.exact("subtract", right.high, Constant(1))
        least, most = (right.low, last) if name == "add" else (last, right.low)
        first = self.builder.value(ops.ELEMENTWISE[name], left.first, right.first)
        ends = self.exact(name, left.low, least), self.exact(name, left.high, most)
        return IndexRange(first, *ends, varies=left.varies or right.varies)

    def all(self, conditions: Iterable[Value]) -> Value:
        result: Value = Constant(True)
        for condition in dict.fromkeys(conditions):
            result = self.compute("logical_and", result, condition)
        return result

    def finish(self) -> Value:
        """Puts its nodes where the builder stands, and gives whether all conditions hold."""
        holds = self.all(self.conditions)
        self.builder.region.nodes += self.region.nodes
        return holds

    def require_apart(self, one: Footprint, other: Footprint) -> None:
        """No trip touches through one footprint what another trip touches through the other."""
        need(one.base is other.base)
        ways = []
        for a, b in zip(one.extents, other.extents, strict=True):
            if a.moving and b.moving and a.starts_with(b):
                return
            if not (a.moving and b.moving) and not a.starts_with(b):
                ways += [*self._ends_before(a, b), *self._ends_before(b, a)]
        need(ways)
        self.conditions.append(reduce(lambda a, b: self.compute("logical_or", a, b), ways))

    def _ends_before(self, first: Extent, second: Extent) -> Iterator[Value]:
        if first.high is not None and second.low is not None:
            pairs = ((Constant(0), first.high), (first.high, second.low))
            yield self.all([self.compute("less_equal", *pair) for pair in pairs])

    def require_independent(self, footprints: Sequence[tuple[Value, Footprint]]) -> None:
        """Each footprint comes with its class of memory."""
        for position, (memory, one) in enumerate(footprints):
            for other_memory, other in footprints[:position]:
                if memory is other_memory and (one.written or other.written):
                    self.require_apart(one, other)


def is_plainly_writable(value: Value, graph: Graph, memory: Memory) -> bool:
    """Whether the array can be written, and no two of its elements share an address.

    The caller of the program must see to it that the inputs it writes are writable.
    """
    value = viewed_array(value)
    if value.producer:
        return is_new_memory(value)
    is_input = value in graph.body.parameters
    return is_input and array(value).contiguous and memory.is_stored_to(value)
