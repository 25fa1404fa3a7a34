"""Runs a loop that steps along the last axis on one tile of the first axis at a time.

    for k:                                       for i:
        y[:, :, k] = f(y[:, :, k - 1])    ->         for k:
                                                         y[i, :, k] = f(y[i, :, k - 1])

Each trip takes one element from every cache line, and the next trip needs the same lines. Those of
one tile stay in the cache. The guard says that no trip raises, and no tile reads what another
writes. A tile is one index of the first axis, or a stretch of it if the loop works on vectors.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from functools import partial

from vitrify import ops
from vitrify.analysis.aliasing import Memory
from vitrify.analysis.kinds import (
    ELEMENTWISE,
    STRIDED_VIEWS,
    carried,
    is_array,
    is_plain_elementwise,
)
from vitrify.analysis.layout import Contiguity, find_contiguity
from vitrify.backends.native.passes.dependences import Guard, Unfit, is_plainly_writable, need
from vitrify.ir import INT, ArrayType, Constant, Graph, Node, Undefined, Value
from vitrify.ops.elementwise import is_checked
from vitrify.ops.rules import array, known_integer
from vitrify.ops.views import index_key
from vitrify.passes.rewriter import Rewriter, value_key

_FEWEST_TRIPS = 4
_FEWEST_ELEMENTS, _FEWEST_IN_A_TILE = 1024, 16
_STRETCH = 64
_WHOLE = ops.Slice()


def tile_loops(graph: Graph, memory: Memory) -> Graph:
    candidates = {node: view for node in graph.body.walk() if (view := _view_across(node))}
    if not candidates:
        return graph
    tiler = _Tiler(graph, memory, candidates)
    tiled = tiler.run(graph)
    return tiled if tiler.changed else graph


def _view_across(loop: Node) -> Node | None:
    """The first view that takes what may be many elements at the counter's place in each row."""
    if loop.op is not ops.FOR or not (results := loop.regions[0].results):
        return None
    if not (known_integer(loop.operands[2]) and getattr(results[0], "value", False)):
        return None
    for node in loop.regions[0].nodes:
        if node.op is ops.INDEX and node.operands[-1] is loop.regions[0].parameters[0]:
            shapes = array(node.result).shape, array(node.operands[0]).shape[:-1]
            most = min(math.prod(size or math.inf for size in shape) for shape in shapes)
            if node.attributes["pattern"][-1] == "int" and most >= _FEWEST_ELEMENTS:
                return node
    return None


class _Tiler(Rewriter):
    def __init__(self, graph: Graph, memory: Memory, candidates: dict[Node, Node]) -> None:
        super().__init__()
        self.graph, self.memory, self.candidates = graph, memory, candidates
        self.contiguity = find_contiguity(graph)
        self.changed = False

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node not in self.candidates:
            return super().rewrite(node)
        try:
            loop = _TiledLoop(self, node, self.candidates[node])
        except Unfit:
            return super().rewrite(node)
        self.changed = True
        return self.choose(loop.guard.finish(), loop.build, partial(Rewriter.rewrite, self, node))


class _TiledLoop:
    """Making one collects its guard. Every array in it broadcasts to `shape`, that of `model`."""

    def __init__(self, tiler: _Tiler, loop: Node, model: Node) -> None:
        self.tiler, self.loop, (self.body,) = tiler, loop, loop.regions
        self.guard = guard = Guard(tiler.builder)
        self.inside = {*self.body.parameters, *(v for n in self.body.nodes for v in n.results)}
        self.hoisted: dict[Value, Value] = {}  # What the guard computes.
        self.windows: dict[Value, Value] = {}  # For each view, all that it covers in any trip.
        self.shapes: dict[Value, list[Value]] = {}
        self.full: set[Value] = set(self.body.parameters[1:])  # Arrays that have the whole shape.
        self.origins: dict[Value, Hashable] = {}  # Where the first tile of an array lies.
        start, stop, step = map(self.fixed, loop.operands[:3])
        pace = known_integer(step) or 0
        last = guard.exact("subtract", stop, Constant(1 if pace > 0 else -1))
        low, high = (start, last) if pace > 0 else (last, start)
        guard.require(
            "less_equal", (_FEWEST_TRIPS - 1) * abs(pace), guard.exact("subtract", high, low)
        )
        self.bounds = {self.body.parameters[0]: (low, high)}
        need(tiler.contiguity[model.operands[0]])
        for node in self.body.nodes:
            self.visit(node)
        need(model.result in self.windows)
        self.shape = self.shapes[model.result]
        self.require_shapes()
        self.require_independent()

    def is_fixed(self, value: Value) -> bool:
        return value in self.hoisted or value not in self.inside

    def fixed(self, value: Value) -> Value:
        found = self.hoisted.get(value) or self.tiler.lookup(value)
        need(self.is_fixed(value) and not isinstance(found, Undefined))
        return found

    def bounds_of(self, index: Value) -> tuple[Value, Value]:
        return self.bounds.get(index) or (self.fixed(index),) * 2

    def visit(self, node: Node) -> None:
        pattern = node.attributes.get("pattern", ())
        is_view = node.op is ops.INDEX and "new" not in pattern and "int" not in pattern[:1]
        if is_view:
            self.view(node)
        elif node.op is ops.LOAD:
            self.require_inside(node.operands[0], node.operands[1:])
        elif is_checked(node):
            self.index_arithmetic(node)
        elif node.op in ELEMENTWISE:
            need(is_plain_elementwise(node) or not node.op.raises(node))
        elif node.op is not ops.ASSIGN:
            need((node.op is ops.SIZE or node.op in STRIDED_VIEWS) and not node.op.raises(node))
            operands = list(map(self.fixed, node.operands))
            with self.guard.building() as builder:
                self.hoisted[node.result] = builder.value(node.op, *operands, **node.attributes)

    def index_arithmetic(self, node: Node) -> None:
        need(node.op.name in ("add", "subtract"))
        left, right = map(self.bounds_of, node.operands)
        pairs = zip(left, right if node.op.name == "add" else right[::-1], strict=True)
        low, high = (self.guard.exact(node.op.name, *pair) for pair in pairs)
        self.bounds[node.result] = low, high
        if all(map(self.is_fixed, node.operands)):
            self.hoisted[node.result] = low

    def require_inside(self, source: Value, key: Sequence[Value | slice | None]) -> None:
        for axis, entry in enumerate(key):
            if isinstance(entry, Value):
                (low, high), size = self.bounds_of(entry), self.guard.size(self.fixed(source), axis)
                self.guard.require("less_equal", self.guard.compute("subtract", 0, size), low)
                self.guard.require("less", high, size)

    def view(self, node: Node) -> None:
        source, old = node.operands[0], node.attributes["pattern"]
        key = index_key(old, node.operands[1:])
        self.require_inside(source, key)
        slices = [entry for entry in key if isinstance(entry, slice)]
        need(slices and all(entry.step is None for entry in slices))
        ends = [self.fixed(end) for entry in slices for end in (entry.start, entry.stop) if end]
        pattern, whole = tuple(_WHOLE if e == "int" else e for e in old), self.fixed(source)
        with self.guard.building() as builder:
            window = builder.value(ops.INDEX, whole, *ends, pattern=pattern)
        self.windows[node.result] = window
        self.shapes[node.result] = [
            self.guard.size(window, a) for a, e in enumerate(old) if e != "int"
        ]
        self.origins[node.result] = source, value_key(slices[0].start or Constant(0))

    def require_shapes(self) -> None:
        guard, rank = self.guard, len(self.shape)
        operands = [v for n in self.body.nodes if self.computes(n) for v in n.operands]
        for value in filter(is_array, [*operands, *self.loop.operands[3:]]):
            if self.is_fixed(value):
                axes = range(len(array(value).shape))
                self.shapes[value] = [guard.size(self.fixed(value), axis) for axis in axes]
                self.origins[value] = value, value_key(Constant(0))
        for value, sizes in self.shapes.items():
            known = array(value).shape
            need(len(known) <= rank)
            for size, wanted, number in zip(
                sizes[::-1], self.shape[::-1], known[::-1], strict=False
            ):
                if number != 1:
                    guard.require("equal", size, wanted)
            if len(known) == rank and 1 not in known:
                self.full.add(value)
        for node in filter(self.computes, self.body.nodes):
            if not self.full.isdisjoint(node.operands):
                self.full.update(node.results)
        inner: Value = Constant(1)
        for size in self.shape[1:]:
            inner = guard.exact("multiply", inner, size)
        guard.require("less_equal", _FEWEST_IN_A_TILE if rank > 1 else 0, inner)
        guard.require("less_equal", _FEWEST_ELEMENTS, guard.exact("multiply", inner, self.shape[0]))

    def computes(self, node: Node) -> bool:
        return node.op is ops.ASSIGN or node.op in ELEMENTWISE

    def require_independent(self) -> None:
        graph, memory = self.tiler.graph, self.tiler.memory
        loaded = [node.operands[0] for node in self.body.nodes if node.op is ops.LOAD]
        for node in self.body.nodes:
            if node.op is ops.ASSIGN:
                target = node.operands[0]
                need(target in self.full and is_plainly_writable(target, graph, memory))
                shared = [v for v in [*self.origins, *loaded] if memory.of(v) is memory.of(target)]
                need(all(v in self.full and v not in loaded for v in shared))
                need(len({self.origins[v] for v in shared}) < 2)
        updates = [update for _, _, update in carried(self.loop)]
        need(len(set(updates)) == len(updates))
        for initial, parameter, update in carried(self.loop):
            # Each trip makes it anew, so the last is a new array in C order.
            need(update and update.producer in self.body.nodes and self.computes(update.producer))
            need(initial in self.full and update in self.full)
            need(update and self.tiler.contiguity[update] is Contiguity.DENSE)
            need(memory.of(parameter) not in memory.written_by(self.loop))

    def build(self) -> list[Value]:
        builder, rows = self.tiler.builder, carried(self.loop)
        kinds = [array(parameter) for _, parameter, _ in rows]
        results = list(map(self.room_for, kinds))
        with builder.nested() as outer:
            self.tile = builder.parameter(INT)
            firsts = [self.cut(self.fixed(initial)) for initial, _, _ in rows]
            with builder.nested() as inner:
                tiles = [ArrayType(k.dtype, k.shape[1:] or (None,)) for k in kinds]
                parameters = [builder.parameter(INT), *map(builder.parameter, tiles)]
                self.values = dict(zip(self.body.parameters, parameters, strict=True))
                for node in self.body.nodes:
                    builder.origin = node.origin
                    self.values.update(zip(node.results, self.within_tile(node), strict=True))
                inner.results = list(map(self.read, self.body.results or ()))
            builder.origin = self.loop.origin
            bounds = map(self.fixed, self.loop.operands[:3])
            lasts = builder.node(ops.FOR, *bounds, *firsts, regions=[inner]).results
            for result, last in zip(results, lasts, strict=True):
                builder.node(ops.ASSIGN, self.cut(result), last)
            outer.results = [Constant(True)]
        step = Constant(1 if len(self.shape) > 1 else _STRETCH)
        builder.node(ops.FOR, Constant(0), self.shape[0], step, regions=[outer])
        return results

    def room_for(self, kind: ArrayType) -> Value:
        pairs = zip(kind.shape, self.shape, strict=True)
        sizes = (size if known is None else Constant(known) for known, size in pairs)
        return self.tiler.builder.value(ops.EMPTY, *sizes, dtype=kind.dtype)

    def within_tile(self, node: Node) -> list[Value]:
        if node.results and node.result in self.hoisted:
            return [self.hoisted[node.result]]
        if node.op is ops.INDEX:
            key = index_key(node.attributes["pattern"], node.operands[1:])
            picks = [self.read(entry) if isinstance(entry, Value) else None for entry in key]
            return [self.cut(self.windows[node.result], picks, node.result)]
        operands = [self.read(value, is_cut=self.computes(node)) for value in node.operands]
        return self.tiler.builder.node(node.op, *operands, **node.attributes).results

    def read(self, value: Value, is_cut: bool = True) -> Value:
        if not self.is_fixed(value):
            return self.values[value]
        found = self.tiler.defined(self.hoisted.get(value) or self.tiler.lookup(value))
        return self.cut(found, (), value) if is_cut and is_array(value) else found

    def cut(
        self, source: Value, picks: Sequence[Value | None] = (), old: Value | None = None
    ) -> Value:
        """This tile's part of an array, at the `picks` on its other axes. It stands for `old`."""
        builder, known = self.tiler.builder, array(old).shape if old else None
        picks = list(picks) or [None] * len(array(source).shape)
        pattern = [_WHOLE if pick is None else "int" for pick in picks]
        operands = [pick for pick in picks if pick is not None]
        if known is None or (len(known) == len(self.shape) and known[0] != 1):
            if len(self.shape) > 1:
                pattern[0], operands = "int", [self.tile, *operands]
            else:
                end = builder.value(ops.ELEMENTWISE["add"], self.tile, Constant(_STRETCH))
                pattern[0], operands = ops.Slice(True, True), [self.tile, end, *operands]
        elif len(known) == len(self.shape) > 1:
            pattern[0], operands = "int", [Constant(0), *operands]
        return builder.value(ops.INDEX, source, *operands, pattern=tuple(pattern))
