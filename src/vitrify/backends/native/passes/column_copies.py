"""Gives a loop that adds up a matrix's columns on each trip a copy in which those lie in a row.

    for i in range(n):                          B = A.copy(order="F")
        for k in range(m):              ->      for i in range(n):
            y[i] += c[k] * A[:, k]                  y[i] = sum_in_order(y[i], c[:, None] * B.T)

Each element keeps the order of its terms, so vectors must run down the columns.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from vitrify import ops
from vitrify.analysis.aliasing import Memory
from vitrify.analysis.kinds import ELEMENTWISE, is_array
from vitrify.analysis.uses import regions_in
from vitrify.backends.native.kernels.ordered_sums import SUM_IN_ORDER
from vitrify.backends.native.passes.dependences import Guard
from vitrify.backends.native.passes.loop_vectorization import is_counted
from vitrify.ir import Graph, Node, Value
from vitrify.ops.rules import array
from vitrify.passes.rewriter import Rewriter

_FEWEST_TRIPS = 4
_ELEMENTS_FOR_A_TRIP = 4096  # Copying these takes about as long as eager code needs for one.


def copy_columns(graph: Graph, memory: Memory) -> Graph:
    plans: dict[Node, list[Node]] = {}
    served: set[Node] = set()
    has_sums = any(node.op is SUM_IN_ORDER for node in graph.body.walk())
    for loop in filter(is_counted, graph.body.walk() if has_sums else ()):
        (body,), written = loop.regions, memory.written_by(loop)
        inside = {each for node in body.walk() for each in node.results}
        inside.update(each for region in regions_in(body) for each in region.parameters)
        sums = (node for node in body.walk() if node.op is SUM_IN_ORDER)
        for view in (each for node in sums for each in _turned_views(node.operands[1])):
            source = view.operands[0]
            if view not in served and source not in inside and memory.of(source) not in written:
                plans.setdefault(loop, []).append(view)
                served.add(view)
    return _Copier(plans).run(graph) if plans else graph


def _turned_views(terms: Value) -> Iterator[Node]:
    """The slices of matrices that the terms read transposed."""
    node = terms.producer
    if node and node.op in ELEMENTWISE:
        yield from (each for one in filter(is_array, node.operands) for each in _turned_views(one))
    elif node and node.op is ops.TRANSPOSE and (view := node.operands[0].producer):
        ranks = {len(array(each).shape) for each in (terms, view.operands[0]) if is_array(each)}
        yield from [view] * (view.op is ops.INDEX and ranks == {2})


class _Copier(Rewriter):
    def __init__(self, plans: dict[Node, list[Node]]) -> None:
        super().__init__()
        self.plans = plans
        self.copies: dict[Node, Value] = {}

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node in self.copies:
            return self.copy(node, [self.copies[node], *self.lookup_all(node.operands[1:])]).results
        made: dict[Value, Value] = {}
        for view in self.plans.get(node, ()):
            source = self.lookup(view.operands[0])
            made[source] = self.copies[view] = made.get(source) or self.by_columns(source, node)
        return super().rewrite(node)

    def by_columns(self, source: Value, loop: Node) -> Value:
        guard, build = Guard(self.builder), self.builder.value
        start, stop = self.lookup_all(loop.operands[:2])
        trips = guard.exact("subtract", stop, start)
        size = guard.exact("multiply", guard.size(source, 0), guard.size(source, 1))
        guard.require("less_equal", _FEWEST_TRIPS, trips)
        guard.require(
            "less_equal", guard.compute("floor_divide", size, _ELEMENTS_FOR_A_TRIP), trips
        )

        def copied() -> list[Value]:
            turned = build(ops.COPY, build(ops.TRANSPOSE, source, axes=(1, 0)), order="C")
            return [build(ops.TRANSPOSE, turned, axes=(1, 0))]

        return self.choose(guard.finish(), copied, lambda: [source])[0]
