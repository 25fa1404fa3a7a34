"""Turns a loop whose trips are independent into operations on whole slices.

    for j in range(a, b):                       if a < b:
        y[j] += dot(x, m[:, j])       ->            if 0 <= a and b <= len(y) and ...:
                                                        y[a:b] += x @ m[:, a:b]
                                                    else: (the loop as it was)

The guard says that no trip raises and no two trips meet, so the order of trips cannot be noticed.
Each value that depends on the counter gains a first axis. What trips add to one place is summed,
in their order if it is floats. Loops inside the body stay loops, and work on all trips at once.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vitrify import ops
from vitrify.analysis.aliasing import Memory
from vitrify.analysis.kinds import ELEMENTWISE, carried, is_array
from vitrify.analysis.uses import Uses, regions_in
from vitrify.backends.native.kernels.ordered_sums import SUM_IN_ORDER
from vitrify.backends.native.passes.dependences import (
    Extent,
    Footprint,
    Guard,
    IndexRange,
    Unfit,
    is_plainly_writable,
    need,
)
from vitrify.ir import INT, Constant, Graph, Node, Region, ScalarType, Undefined, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.elementwise import is_checked, may_see_negative_power
from vitrify.ops.rules import numeric
from vitrify.ops.views import index_key
from vitrify.passes.peephole import with_type
from vitrify.passes.rewriter import Rewriter, value_key

_FEWEST_TRIPS = 9
# For each side of an outer product, which is never stored but must be an array NumPy could make.
_LONGEST_SIDE = 1 << 14
_EXACT_FOLDS = ("maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor")
_WHOLE, _BETWEEN = ops.Slice(), ops.Slice(start=True, stop=True)


def vectorize_loops(graph: Graph, memory: Memory) -> Graph:
    """Gives the same graph if no loop is fit. Inputs that are written must be writable."""
    if not any(map(_is_candidate, graph.body.walk())):
        return graph
    vectorizer = _Vectorizer(graph, memory)
    vectorized = vectorizer.run(graph)
    return vectorized if vectorizer.changed else graph


def is_counted(node: Node) -> bool:
    """Whether this is a loop that counts up in ones, and that nothing but an error ends early."""
    if node.op is not ops.FOR or not (results := node.regions[0].results):
        return False
    return all(isinstance(v, Constant) and v.value == 1 for v in (node.operands[2], results[0]))


def _is_candidate(node: Node) -> bool:
    if not is_counted(node) or any(n.regions and not is_counted(n) for n in node.regions[0].walk()):
        return False
    start, stop = node.operands[:2]
    is_known = isinstance(start, Constant) and isinstance(stop, Constant)
    return not is_known or int(stop.value) - int(start.value) >= _FEWEST_TRIPS  # type: ignore[attr-defined]


class _Vectorizer(Rewriter):
    def __init__(self, graph: Graph, memory: Memory) -> None:
        super().__init__()
        self.graph, self.memory = graph, memory
        self.changed = self.is_in_fallback = False

    def rewrite(self, node: Node) -> Sequence[Value]:
        if self.is_in_fallback or not _is_candidate(node):
            return super().rewrite(node)
        builder, region = self.builder, self.builder.region
        body = _VectorBody(self, node)
        try:
            on_slices = body.build()
        except Unfit:
            builder.region, builder.origin = region, node.origin
            return super().rewrite(node)
        self.changed, builder.origin = True, node.origin
        with builder.nested() as original:
            self.is_in_fallback = True
            original.results = list(super().rewrite(node))
            self.is_in_fallback = False
        builder.origin = node.origin
        safe = body.guard.all(body.guard.conditions)
        with body.guard.building():
            body.guard.region.results = builder.node(
                ops.IF, safe, regions=[on_slices, original]
            ).results
        start, stop, _, *initial = self.lookup_all(node.operands)
        runs = builder.value(ops.ELEMENTWISE["less"], start, stop)
        return builder.node(
            ops.IF, runs, regions=[body.guard.region, Region([], [], initial)]
        ).results


@lazy_dataclass(frozen=True, slots=True)
class _Batched:
    """What stands for a value of the body. `shape` is that of one trip, as the guard sees it."""

    value: Value
    shape: Sequence[Value] = ()
    varies: bool = False
    footprint: Footprint | None = None
    memory: Value | None = None


class _VectorBody:
    def __init__(self, vectorizer: _Vectorizer, loop: Node) -> None:
        self.outer, self.builder, self.loop = vectorizer, vectorizer.builder, loop
        (self.body,) = loop.regions
        self.guard = Guard(self.builder)
        start, stop = vectorizer.lookup_all(loop.operands[:2])
        # The counter, and the counter plus something fixed.
        self.counters = {self.body.parameters[0]: Extent(start, stop, moving=True)}
        self.fixed: dict[Value, Value] = {}  # Scalars that the guard computes.
        self.values: dict[Value, _Batched] = {}
        self.footprints: list[tuple[Value, Footprint]] = []
        self.inside = {value for node in self.body.walk() for value in node.results}
        self.uses = Uses(self.body)
        for region in regions_in(self.body):
            self.inside.update(region.parameters)
        self.ranges: dict[
            Value, IndexRange
        ] = {}  # Indices that follow the counter of an inner loop.
        self.region = self.body
        self.sums: dict[Value, Value] = {}  # Each running sum, and what it was before the trip.
        self.sinks = 0
        self.is_nest = any(node.regions for node in self.body.nodes)
        self.walks_memory = self.walks_across = self.has_arrays = False

    def build(self) -> Region:
        for _, parameter, update in carried(self.loop):
            assert update is not None
            need(isinstance(parameter.type, ScalarType) and self.uses.count(parameter) == 1)
            need(self.note_sum(update, [parameter]))
        for node in self.body.nodes:
            if node.op in (ops.ASSIGN, ops.STORE):
                self.note_sum_in_memory(node)
        with self.builder.nested() as on_slices:
            for initial, parameter, _ in carried(self.loop):
                need(not isinstance(initial, Undefined))
                self.values[parameter] = _Batched(self.outer.lookup(initial))
            for node in self.body.nodes:
                self.builder.origin = node.origin
                self.vectorize(node)
            on_slices.results = [
                self.read(update).value for update in (self.body.results or ())[1:]
            ]
        # Slices along rows already make good loops, and several sinks would need temporaries.
        self.sinks += len(on_slices.results)
        if self.is_nest:
            need(self.walks_memory and not self.has_arrays)
            self.guard.require("less_equal", self.trips(), _LONGEST_SIDE)
        else:
            need(self.walks_across if self.has_arrays else self.walks_memory and self.sinks == 1)
        if not self.has_arrays:
            self.guard.require("less_equal", _FEWEST_TRIPS, self.trips())
        self.guard.require_independent(self.footprints)
        return on_slices

    def note_sum(self, total: Value, earlier: Sequence[Value]) -> bool:
        """Whether `total` adds something to one of `earlier`, and is used for nothing else."""
        node = total.producer
        if total not in self.inside or not node:
            return False
        is_exact = numeric(total).dtype.kind in "biu" and node.op.name in _EXACT_FOLDS
        if not is_exact and node.op.name not in ("add", "subtract"):
            return False
        left, right = node.operands
        before = left if left in earlier or node.op.name == "subtract" else right
        if before not in earlier or left is right or self.uses.count(total) > 1 or is_checked(node):
            return False
        self.sums[total] = before
        return True

    def note_sum_in_memory(self, write: Node) -> None:
        target, value, *indices = write.operands
        if self.follows_counter([target, *indices]):
            return
        earlier = [target]
        if write.op is ops.STORE:
            place = list(map(value_key, [target, *indices]))
            loads = (node for node in self.body.nodes if node.op is ops.LOAD)
            earlier = [n.result for n in loads if list(map(value_key, n.operands)) == place]
            need(len(earlier) == 1 and self.uses.count(earlier[0]) == 1)
        need(self.note_sum(value, earlier))

    def follows_counter(self, values: Sequence[Value]) -> bool:
        reached = {self.body.parameters[0]}
        for node in self.body.nodes:
            if reached.intersection(node.operands):
                reached.update(node.results)
        return not reached.isdisjoint(values)

    def vectorize(self, node: Node) -> None:
        if node.op in ELEMENTWISE:
            if not self.compute_in_guard(node):
                self.values[node.result] = self.elementwise(node)
        elif node.op is ops.INDEX:
            key = index_key(node.attributes["pattern"], node.operands[1:])
            self.values[node.result] = self.view(node.operands[0], key)
        elif node.op is ops.LOAD:
            self.values[node.result] = self.load(node)
        elif node.op in (ops.ASSIGN, ops.STORE):
            self.write(node)
        elif node.op is ops.FOR:
            self.inner_loop(node)
        elif node.op is ops.MATMUL:
            self.values[node.result] = self.dot(node)
        else:
            need(node.op is ops.REDUCE)
            self.values[node.result] = self.reduce(node)

    def inner_loop(self, loop: Node) -> None:
        """It stays a loop. Each scalar that it carries becomes a vector, updated in place."""
        (body,), builder, around = loop.regions, self.builder, self.region
        start, stop = map(self.scalar, loop.operands[:2])
        for (initial, parameter, _), result in zip(carried(loop), loop.results, strict=True):
            need(isinstance(parameter.type, ScalarType) and not isinstance(initial, Undefined))
            held = self.read(initial)
            is_handed_on = around is not self.body and initial in around.parameters[1:]
            if not (is_handed_on and self.uses.count(initial) == loop.operands.count(initial) == 1):
                buffer = builder.value(ops.EMPTY, self.trips(), dtype=numeric(parameter).dtype)
                builder.node(ops.ASSIGN, buffer, held.value)
                held = _Batched(buffer, varies=True)
            self.values[parameter] = self.values[result] = held
        with builder.nested() as region:
            self.ranges[body.parameters[0]] = IndexRange(builder.parameter(INT), start, stop)
            self.region = body
            for node in body.nodes:
                builder.origin = node.origin
                self.vectorize(node)
            for _, parameter, update in carried(loop):
                assert update is not None
                buffer, new = self.values[parameter].value, self.read(update).value
                if new is not buffer:
                    need(new.producer and new.producer.op in ELEMENTWISE)  # Not another's memory.
                    builder.node(ops.ASSIGN, buffer, new)
            region.results = [Constant(True)]
        self.region, builder.origin = around, loop.origin
        builder.node(ops.FOR, start, stop, Constant(1), regions=[region])

    def range_of(self, index: Value) -> IndexRange:
        if index in self.ranges:
            return self.ranges[index]
        if (counter := self.counters.get(index)) and counter.low and counter.high:
            return IndexRange(counter.low, counter.low, counter.high, varies=True)
        fixed = self.scalar(index)
        return IndexRange(fixed, fixed, self.guard.exact("add", fixed, Constant(1)))

    def is_fixed(self, value: Value) -> bool:
        return not is_array(value) and (value in self.fixed or value not in self.inside)

    def scalar(self, value: Value) -> Value:
        need(self.is_fixed(value))
        return self.fixed.get(value) or self.outer.lookup(value)

    def compute_in_guard(self, node: Node) -> bool:
        """Takes the arithmetic that indices may depend on."""
        name, operands, guard = node.op.name, node.operands, self.guard
        if all(map(self.is_fixed, operands)):
            values = list(map(self.scalar, operands))
            if is_checked(node):
                need(name in ("add", "subtract", "multiply"))
                self.fixed[node.result] = guard.exact(name, *values)
                return True
            need(not node.op.raises(node))
            with guard.building() as builder:
                self.fixed[node.result] = builder.value(node.op, *values, **node.attributes)
            return True
        if name not in ("add", "subtract") or not is_checked(node):
            return False
        if not self.ranges.keys().isdisjoint(operands):
            self.ranges[node.result] = guard.combine(name, *map(self.range_of, operands))
            return True
        counter, shift = operands if name == "subtract" else sorted(operands, key=self.is_fixed)
        need(counter in self.counters)
        low, high, by = self.counters[counter].low, self.counters[counter].high, self.scalar(shift)
        assert low is not None and high is not None
        ends = guard.exact(name, low, by), guard.exact(name, high, by)
        self.counters[node.result] = Extent(*ends, moving=True)
        return True

    def find(self, value: Value) -> _Batched:
        if value in self.values:
            return self.values[value]
        if value in self.counters:
            return self.count(self.counters[value])
        if value in self.ranges:
            need(not self.ranges[value].varies)
            return _Batched(self.ranges[value].first)
        if not is_array(value):
            return _Batched(self.scalar(value))
        return self.view(value, [slice(None)] * len(numeric(value).shape))

    def read(self, value: Value) -> _Batched:
        found = self.find(value)
        self.touch(found)
        return found

    def touch(self, view: _Batched, *, written: bool = False) -> None:
        if view.footprint and view.memory:
            self.footprints.append((view.memory, replace(view.footprint, written=written)))

    def count(self, counter: Extent) -> _Batched:
        assert counter.low is not None and counter.high is not None
        steps = self.builder.value(
            ops.IOTA, self.guard.exact("subtract", counter.high, counter.low)
        )
        return _Batched(self.builder.value(ops.ELEMENTWISE["add"], steps, counter.low), varies=True)

    def view(self, source: Value, key: Sequence[Value | slice | None]) -> _Batched:
        need(source not in self.inside)
        base, guard = self.outer.lookup(source), self.guard
        pattern: list[str | ops.Slice] = []
        operands: list[Value] = []
        extents: list[Extent] = []
        shape: list[Value] = []
        moving_axis = None
        for entry in key:
            if entry is None:
                pattern.append("new")
                shape.append(Constant(1))
                continue
            if isinstance(entry, slice):
                need(entry.step is None)
                ends = [end and self.scalar(end) for end in (entry.start, entry.stop)]
                extent = Extent(ends[0], ends[1])
                pattern.append(ops.Slice(*(end is not None for end in ends)))
                operands += filter(None, ends)
                shape.append(self.length(base, len(extents), extent))
            else:
                index = self.range_of(entry)
                extent = Extent(index.low, index.high, moving=entry in self.counters)
                guard.require("less_equal", 0, index.low)
                guard.require("less_equal", index.high, guard.size(base, len(extents)))
                pattern.append(_BETWEEN if index.varies else "int")
                operands.append(index.first)
                if index.varies:
                    need(moving_axis is None)
                    # Inner loops are worth repeating only along rows.
                    need(self.region is self.body or len(extents) == len(numeric(base).shape) - 1)
                    moving_axis = len(shape)
                    operands.append(index.high if extent.moving else self.end_of(index))
            extents.append(extent)
        value = self.builder.value(ops.INDEX, base, *operands, pattern=tuple(pattern))
        if moving_axis:
            axes = (moving_axis, *(a for a in range(len(shape) + 1) if a != moving_axis))
            value = self.builder.value(ops.TRANSPOSE, value, axes=axes)
        self.has_arrays |= bool(shape)
        self.walks_memory |= moving_axis is not None and self.is_nest == (
            self.region is not self.body
        )
        self.walks_across |= bool(shape) and extents[-1:] != [] and extents[-1].moving
        footprint = Footprint(base, extents)
        return _Batched(
            value, shape, moving_axis is not None, footprint, self.outer.memory.of(source)
        )

    def end_of(self, index: IndexRange) -> Value:
        return self.builder.value(ops.ELEMENTWISE["add"], index.first, self.trips())

    def length(self, base: Value, axis: int, extent: Extent) -> Value:
        """Of a slice, found with a view that cannot raise."""
        pattern = [_WHOLE] * len(numeric(base).shape)
        pattern[axis] = ops.Slice(extent.low is not None, extent.high is not None)
        with self.guard.building() as builder:
            ends = filter(None, (extent.low, extent.high))
            probe = builder.value(ops.INDEX, base, *ends, pattern=tuple(pattern))
        return self.guard.size(probe, axis)

    def load(self, node: Node) -> _Batched:
        place = self.view(node.operands[0], node.operands[1:])
        if node.result not in self.sums.values():
            self.touch(place)
        if not place.varies:
            return _Batched(self.builder.value(ops.LOAD, place.value))
        nodes = self.region.nodes
        later = nodes[nodes.index(node) : None if nodes[-1].regions else -1]
        if not any(place.memory in self.outer.memory.written_by(other) for other in later):
            return _Batched(place.value, varies=True)
        # A load takes its value now, whatever is written before it is used.
        return _Batched(self.builder.value(ops.COPY, place.value, order="K"), varies=True)

    def write(self, node: Node) -> None:
        target, source, *indices = node.operands
        place = self.view(target, indices) if node.op is ops.STORE else self.find(target)
        value = self.read(source)
        need(place.footprint and is_plainly_writable(target, self.outer.graph, self.outer.memory))
        is_own = place.footprint and any(extent.moving for extent in place.footprint.extents)
        need(len(value.shape) <= len(place.shape) and (is_own or source in self.sums))
        for size, wanted in zip(value.shape[::-1], place.shape[::-1], strict=False):
            if not _is_one(size):
                self.guard.require("equal", size, wanted)
        self.touch(place, written=True)
        self.sinks += 1
        op = ops.ASSIGN if place.varies else node.op
        self.builder.node(op, place.value, self.aligned(value, len(place.shape)))

    def aligned(self, operand: _Batched, rank: int) -> Value:
        """So that its axes broadcast as those of one trip did."""
        missing = rank - len(operand.shape)
        if not operand.varies or not missing:
            return operand.value
        pattern = (_WHOLE, *["new"] * missing, *[_WHOLE] * len(operand.shape))
        return self.builder.value(ops.INDEX, operand.value, pattern=pattern)

    def common_shape(self, operands: Sequence[_Batched]) -> list[Value]:
        shape: list[Value] = [Constant(1)] * max(len(operand.shape) for operand in operands)
        for operand in operands:
            for axis in range(-len(operand.shape), 0):
                if _is_one(shape[axis]):
                    shape[axis] = operand.shape[axis]
                elif not _is_one(operand.shape[axis]):
                    self.guard.require("equal", shape[axis], operand.shape[axis])
        return shape

    def elementwise(self, node: Node) -> _Batched:
        need(not is_checked(node) and not may_see_negative_power(node))
        before = self.sums.get(node.result)
        operands = [self.find(v) if v is before else self.read(v) for v in node.operands]
        if before is not None:
            position = 1 - node.operands.index(before)
            if numeric(node.result).dtype.kind in "fc":
                return self.sum_in_order(node, operands[1 - position], operands[position])
            operands[position] = self.total(operands[position], node.op.name)
        shape, varies = self.common_shape(operands), any(o.varies for o in operands)
        attributes = dict(node.attributes)
        if varies and node.op is ops.CAST:
            attributes["python"] = False
        if varies and shape:
            need(self.uses.count(node.result) == 1)
            if not any(o.varies and len(o.shape) == len(shape) for o in operands):
                self.require_modest(shape)
        values = [self.aligned(operand, len(shape)) for operand in operands]
        value = self.builder.value(node.op, *values, **attributes)
        if not is_array(value):
            value = with_type(self.builder, value, node.result)
        return _Batched(value, shape, varies)

    def require_modest(self, shape: Sequence[Value]) -> None:
        need(len(shape) == 1)
        for size in (self.trips(), *shape):
            self.guard.require("less_equal", size, _LONGEST_SIDE)

    def trips(self) -> Value:
        start, stop = self.outer.lookup_all(self.loop.operands[:2])
        return self.guard.exact("subtract", stop, start)

    def total(self, terms: _Batched, name: str) -> _Batched:
        need(terms.varies)
        ufunc = "add" if name == "subtract" else name
        value = self.builder.value(ops.REDUCE, terms.value, ufunc=ufunc, axes=(0,), keepdims=False)
        return _Batched(value, terms.shape)

    def sum_in_order(self, node: Node, start: _Batched, terms: _Batched) -> _Batched:
        need(terms.varies and not start.varies and len(start.shape) == len(terms.shape))
        need(is_array(start.value) == bool(terms.shape))
        for size, other in zip(start.shape, terms.shape, strict=True):
            self.guard.require("equal", size, other)
        build, added = self.builder.value, terms.value
        if node.op.name == "subtract":
            added = build(ops.ELEMENTWISE["negative"], added)
        value = build(SUM_IN_ORDER, start.value, added)
        return _Batched(
            value if terms.shape else with_type(self.builder, value, node.result), terms.shape
        )

    def dot(self, node: Node) -> _Batched:
        left, right = sorted(map(self.read, node.operands), key=lambda o: not o.varies)
        need(len(left.shape) == len(right.shape) == 1)
        self.guard.require("equal", left.shape[0], right.shape[0])
        build, dtype = self.builder.value, numeric(node.result).dtype
        # BLAS may add up a strided dot in double precision, which sums by rows must match.
        wider = np.promote_types(dtype, float) if dtype.kind in "fc" and left.varies else dtype
        if not right.varies and wider == dtype:
            return _Batched(build(ops.MATMUL, left.value, right.value), (), left.varies)
        terms = build(ops.ELEMENTWISE["multiply"], left.value, right.value)
        terms = terms if wider == dtype else build(ops.CAST, terms, dtype=wider)
        sums = build(ops.REDUCE, terms, ufunc="add", axes=(1,), keepdims=False)
        return _Batched(sums if wider == dtype else build(ops.CAST, sums, dtype=dtype), varies=True)

    def reduce(self, node: Node) -> _Batched:
        source, ufunc = self.read(node.operands[0]), node.attributes["ufunc"]
        # NumPy sums a single column pairwise, but many columns row by row, which is less accurate.
        is_rounded = ufunc in ("add", "multiply") and numeric(node.result).dtype.kind in "fc"
        need(source.varies and not is_array(node.result) and not is_rounded)
        if ops.UFUNCS[ufunc].identity is None:
            for size in source.shape:
                self.guard.require("less", 0, size)
        axes = tuple(range(1, len(source.shape) + 1))
        value = self.builder.value(ops.REDUCE, source.value, ufunc=ufunc, axes=axes, keepdims=False)
        return _Batched(value, varies=True)


def _is_one(size: Value) -> bool:
    return isinstance(size, Constant) and size.value == 1
