"""Removes nodes, region results and carried values that nothing observable depends on.

    total, last = for(..., 0, 0):               total = for(..., 0):
      yield True, total + x, x           ->       yield True, total + x
    return total                                return total

A node that may raise, writes, calls the host or may never end is observable.
"""

from __future__ import annotations

import math
from collections.abc import Container, Sequence

from vitrify import ops
from vitrify.analysis.kinds import LOOPS, carried, merges
from vitrify.ir import ArrayType, Effect, Graph, Node, Undefined, Value
from vitrify.ops.derivatives import CUSTOM
from vitrify.passes.rewriter import Rewriter

# Making an array of more elements than this may well fail, which is observable too.
_SURELY_ALLOCATED = 2**27
_KEPT_WHOLE = (ops.RECURSION, CUSTOM)


def remove_dead_code(graph: Graph, harmless: Container[Node] = ()) -> Graph:
    """`harmless` nodes are known not to fail."""
    return _Sweeper(_find_live(graph, harmless)).run(graph)


def _is_observable(node: Node, is_harmless: bool) -> bool:
    if is_harmless and node.results and node.op is not ops.RECURSE and not node.regions:
        return Effect.WRITES in node.op.effects or not node.attributes.get("pure", True)
    if node.op is ops.WHILE or node.op.effects & (Effect.WRITES | Effect.HOST):
        return True
    shapes = [value.type.shape for value in node.results if isinstance(value.type, ArrayType)]
    if any(math.prod(size or 1 for size in shape) > _SURELY_ALLOCATED for shape in shapes):
        return True
    return node.op.raises(node)


def _own_inputs(node: Node) -> list[Value]:
    """What a node needs in order to run, apart from the values it merely passes on."""
    if node.op in _KEPT_WHOLE:
        return node.operands + (node.regions[0].results or [])
    if node.op not in LOOPS:
        return node.operands
    bounds = node.operands[:3] if node.op is ops.FOR else []
    return bounds + (node.regions[0].results or [])[:1]


def _find_live(graph: Graph, harmless: Container[Node]) -> set[Node | Value]:
    needs: dict[Node | Value, list[Node | Value]] = {}
    pending: list[Node | Value] = list(graph.body.results or ())
    for node in graph.body.walk():
        needs.setdefault(node, []).extend(_own_inputs(node))
        for result in node.results:
            needs[result] = [node]
        for region in node.regions:
            needs.update((inner, [node]) for inner in region.nodes)
        for merged, sources in merges(node) if node.regions else ():
            needs.setdefault(merged, []).extend(sources)
        if _is_observable(node, node in harmless):
            pending.append(node)
    live: set[Node | Value] = set()
    while pending:
        item = pending.pop()
        if item not in live:
            live.add(item)
            pending += needs.get(item, ())
    return live


class _Sweeper(Rewriter):
    def __init__(self, live: set[Node | Value]) -> None:
        super().__init__()
        self.live = live

    def rewrite(self, node: Node) -> Sequence[Value]:
        results: list[Value] = [Undefined(result.type) for result in node.results]
        if node not in self.live:
            return results
        if not node.regions or node.op in _KEPT_WHOLE:
            return super().rewrite(node)
        if node.op in LOOPS:
            rows = carried(node)
            (body,) = node.regions
            kept = [i for i, (_, parameter, _) in enumerate(rows) if parameter in self.live]
            operands = node.operands[: len(node.operands) - len(rows)] + [rows[i][0] for i in kept]
            counter = body.parameters[: len(body.parameters) - len(rows)]
            updates = body.results and [body.results[0], *(body.results[i + 1] for i in kept)]
            regions = [self.region(body, counter + [rows[i][1] for i in kept], updates)]
        else:
            kept = [i for i, result in enumerate(node.results) if result in self.live]
            operands = node.operands
            regions = [
                self.region(arm, results=arm.results and [arm.results[i] for i in kept])
                for arm in node.regions
            ]
        new = self.copy(node, self.lookup_all(operands), regions)
        for position, result in zip(kept, new.results, strict=True):
            results[position] = result
        return results
