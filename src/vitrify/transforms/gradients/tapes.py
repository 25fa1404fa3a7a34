"""Where the forward sweep leaves the values of its regions.

Under loops whose lengths are known beforehand, a small value's tape is one array with an axis for
each. Any other tape is a list, which gets an item whenever its region ends. The backward sweep
meets those regions in the opposite order, so a cursor finds the item, and nothing is used up.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Hashable, Mapping

from vitrify import ops
from vitrify.analysis.kinds import LOOPS, REPEATING, is_array
from vitrify.ir import INT, ArrayType, Constant, Node, Region, ScalarType, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.rules import INDEX, numeric
from vitrify.transforms.emitter import Emitter, number
from vitrify.transforms.gradients.insertions import Insertions
from vitrify.transforms.gradients.preparation import may_stop_early

_MOST_ELEMENTS_COPIED = 4096
# What is assumed of sizes that only a run knows.
_OUTER_TRIPS, _INNER_TRIPS, _ELEMENTS = 1000, 100, 10_000
_READS_WHAT_IS_WRITTEN = {
    ops.STORE: ops.LOAD,
    ops.SCATTER: ops.GATHER,
    ops.ASSIGN_MASKED: ops.COMPRESS,
}


@lazy_dataclass(eq=False)
class Reader:
    """Which run of a region the backward sweep is at."""

    region: Region
    build: Emitter
    trip: Value | None = None
    cursor: Value | None = None  # among all the runs of the region


def trip_of(build: Emitter, counter: Value, start: Value, step: Value) -> Value:
    gone = build.compute("subtract", counter, build.conform(start, INT))
    is_unit = getattr(step, "value", None) == 1
    return gone if is_unit else build.compute("floor_divide", gone, build.conform(step, INT))


def known_trips(loop: Node) -> int | None:
    bounds = [each.value for each in loop.operands[:3] if isinstance(each, Constant)]
    return len(range(*bounds)) if loop.op is ops.FOR and len(bounds) == 3 else None


class Tapes:
    def __init__(self, added: Insertions, shadows: Collection[Value]) -> None:
        self.added, self.survey, self.shadows = added, added.survey, shadows
        self.bytes: Counter[Node] = Counter()  # a guess, for each outermost loop
        self._made: dict[Hashable, Value] = {}

    def size(self, value: Value, axis: int) -> Value:
        if (key := (value, axis)) not in self._made:
            build = self.added.after_definition(value)
            self._made[key] = self.added.adopt(
                build.size(value, axis), build, self.survey.home(value)
            )
        return self._made[key]

    def snapshot(self, value: Value, node: Node, time: int) -> Value:
        survey, region = self.survey, self.survey.parent[node]
        key = value, region, sum(at < time for at, _ in survey.writes.get(survey.group(value), ()))
        if key not in self._made:
            build = (self.added.after if value.producer is node else self.added.before)(node)
            self._made[key] = self.added.adopt(
                build.value(ops.COPY, value, order="K"), build, region
            )
        return self._made[key]

    def overwritten(self, write: Node) -> Value:
        if write not in self._made:
            build, (target, _, *places) = self.added.before(write), write.operands
            if write.op is ops.ASSIGN:
                old = build.contents(target)
            else:
                old = build.value(_READS_WHAT_IS_WRITTEN[write.op], target, *places)
            self._made[write] = self.added.adopt(old, build, self.survey.parent[write])
        return self._made[write]

    def read(self, value: Value, readers: Mapping[Region, Reader]) -> Value:
        region = self.survey.home(value)
        around, reader = list(self.survey.around(region))[::-1], readers[region]
        if (key := (value, "tape")) not in self._made:
            make = self._array_for if self._fits_an_array(value, around) else self._list_for
            self._made[key] = make(value, around)
            self._count_bytes(value, around)
        tape, build = self._made[key], reader.build
        if not is_array(tape):
            return build.value(
                ops.LIST_GET, tape, self._cursor(tape, reader, readers[self.survey.body])
            )
        trips = [readers[loop.regions[0]].trip for loop in around]
        return (
            build.index(tape, *trips)
            if is_array(value)
            else build.conform(build.item(tape, *trips), value.type)
        )

    def _fits_an_array(self, value: Value, around: list[Node]) -> bool:
        def is_known_beforehand(node: Node) -> bool:
            is_counted = node.op is ops.FOR and not may_stop_early(node)
            return is_counted and all(
                self.survey.home(x) is self.survey.body for x in node.operands[:3]
            )

        if not isinstance(value.type, ScalarType | ArrayType) or value in self.shadows:
            return False
        is_small = math.prod(size or math.inf for size in value.type.shape) <= _MOST_ELEMENTS_COPIED
        return is_small and all(map(is_known_beforehand, around))

    def _array_for(self, value: Value, loops: list[Node]) -> Value:
        build, kind = self.added.before(loops[0]), numeric(value)
        counts = [build.trip_count(*loop.operands[:3]) for loop in loops]
        tape = build.value(ops.EMPTY, *counts, *kind.shape, dtype=kind.dtype)
        is_final = not (is_array(value) and self.survey.is_written(value))
        build = (
            self.added.after_definition(value)
            if is_final
            else self.added.at_end(loops[-1].regions[0])
        )
        trips = [trip_of(build, x.regions[0].parameters[0], *x.operands[:3:2]) for x in loops]
        build.put(tape, value, *trips)
        return tape

    def _list_for(self, value: Value, around: list[Node]) -> Value:
        kind = (
            ArrayType(value.type.dtype, value.type.shape)
            if isinstance(value.type, ArrayType)
            else value.type
        )
        tape = self.added.at_start().value(ops.LIST_NEW, item=kind)
        self.added.at_end(self.survey.home(value)).node(ops.LIST_APPEND, tape, value)
        return tape

    def _cursor(self, tape: Value, reader: Reader, top: Reader) -> Value:
        if reader.cursor is None:
            count = top.build.conform(top.build.value(ops.LIST_LENGTH, tape), ScalarType(INDEX))
            place = top.build.value(ops.FULL, count, 1)
            reader.build.add_to(place, number(-1, INDEX), 0)
            reader.cursor = reader.build.item(place, 0)
        return reader.cursor

    def _count_bytes(self, value: Value, around: list[Node]) -> None:
        loops = [node for node in around if node.op in REPEATING]
        if loops and loops[0].op in LOOPS and isinstance(value.type, ScalarType | ArrayType):
            guesses = [_OUTER_TRIPS, *[_INNER_TRIPS] * (len(loops) - 1)]
            runs = math.prod(known_trips(x) or n for x, n in zip(loops, guesses, strict=True))
            self.bytes[loops[0]] += runs * self.likely_bytes(value)

    def likely_bytes(self, value: Value) -> int:
        """A slice of open size is no longer than what it is cut from."""
        kind, node = numeric(value), value.producer
        source = node.operands[0] if node and node.op is ops.COPY else value
        whole = [size or 0 for size in numeric(self.survey.root(source)).shape]
        if None in kind.shape and not all(whole):
            return _ELEMENTS * kind.dtype.itemsize
        return math.prod(max(whole) if n is None else n for n in kind.shape) * kind.dtype.itemsize
