"""Reads a large matrix once where it is multiplied by a vector from each side.

    t = A @ x; ...; u = y @ A      ->      t, u = both_ways(A, x, y); ...

`y` may be `t`. Where sizes are open and turn out small or ill-fitting, each product is made where
it stood, so errors keep their order.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from vitrify import ops
from vitrify.analysis.aliasing import Memory
from vitrify.analysis.layout import Contiguity, find_contiguity
from vitrify.analysis.uses import regions_in
from vitrify.backends.native.passes.dependences import Guard
from vitrify.ir import ArrayType, Effect, Graph, Node, Op, Region, Undefined, Value
from vitrify.ops.rules import array
from vitrify.passes.rewriter import Rewriter

# A smaller matrix is still in the cache for the second product.
_LEAST_SIDE = 256


def _infer(matrix: Value, *vectors: Value) -> tuple[ArrayType, ...]:
    return tuple(ArrayType(array(matrix).dtype, (size,)) for size in array(matrix).shape)


def _reference(matrix: Any, right: Any, left: Any = None) -> tuple[Any, Any]:
    first = matrix @ right
    return first, (first if left is None else left) @ matrix


# Sizes must fit. This is no primitive: only native code ever sees it.
BOTH_WAYS = Op("both_ways", _infer, _reference, Effect.READS)


class _Product(NamedTuple):
    """The vector runs along this axis of the matrix."""

    node: Node
    matrix: Value
    vector: Value
    axis: int


def pair_products(graph: Graph, memory: Memory) -> Graph:
    pairs = [pair for region in regions_in(graph.body) for pair in _find_pairs(region, memory)]
    if not pairs:
        return graph
    contiguity = find_contiguity(graph)
    pairs = [pair for pair in pairs if contiguity[pair[0].matrix] is not Contiguity.UNKNOWN]
    return _Pairer(pairs).run(graph)


def _as_product(node: Node) -> _Product | None:
    if node.op is not ops.MATMUL or array(node.operands[0]).dtype.kind != "f":
        return None
    ranks = [len(array(operand).shape) for operand in node.operands]
    if sorted(ranks) != [1, 2]:
        return None
    axis = ranks.index(1)
    matrix, vector = node.operands[1 - axis], node.operands[axis]
    view = matrix.producer
    if view and view.op is ops.TRANSPOSE and view.attributes["axes"] == (1, 0):
        matrix, axis = view.operands[0], 1 - axis
    is_small = any(size is not None and size < _LEAST_SIDE for size in array(matrix).shape)
    return None if is_small else _Product(node, matrix, vector, axis)


def _find_pairs(region: Region, memory: Memory) -> list[tuple[_Product, _Product]]:
    pairs, waiting = [], dict[Value, tuple[int, _Product]]()
    for position, node in enumerate(region.nodes):
        if (second := _as_product(node)) is None:
            continue
        start, first = waiting.pop(second.matrix, (0, None))
        if first and _can_join(first, second, region.nodes[start:position], memory):
            pairs.append((first, second))
        else:
            waiting[second.matrix] = position, second
    return pairs


def _can_join(first: _Product, second: _Product, between: list[Node], memory: Memory) -> bool:
    is_chained = second.vector is first.node.result and first.axis == 1
    if first.axis == second.axis or (second.vector.producer in between and not is_chained):
        return False
    read = {memory.of(second.matrix), memory.of(second.vector)}
    return all(read.isdisjoint(memory.written_by(node)) for node in between)


class _Pairer(Rewriter):
    def __init__(self, pairs: list[tuple[_Product, _Product]]) -> None:
        super().__init__()
        self.pairs = {first.node: (first, second) for first, second in pairs}
        self.made: dict[Node, tuple[Value, Value]] = {}

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node in self.made:
            was_made, result = self.made[node]
            return self.choose(was_made, lambda: [result], lambda: Rewriter.rewrite(self, node))
        if node not in self.pairs:
            return super().rewrite(node)
        first, second = self.pairs[node]
        matrix, guard = self.lookup(first.matrix), Guard(self.builder)
        vectors = {
            p.axis: self.lookup(p.vector) for p in (first, second) if p.vector is not node.result
        }
        for axis in (0, 1):
            guard.require("less_equal", _LEAST_SIDE, guard.size(matrix, axis))
            if axis in vectors:
                guard.require("equal", guard.size(vectors[axis], 0), guard.size(matrix, axis))
        fits = guard.all(guard.conditions)
        self.builder.region.nodes += guard.region.nodes

        def together() -> Sequence[Value]:
            operands = [vectors[axis] for axis in (1, 0) if axis in vectors]
            results = self.builder.node(BOTH_WAYS, matrix, *operands).results
            return [results[1 - first.axis], results[first.axis]]

        def apart() -> Sequence[Value]:
            return [*Rewriter.rewrite(self, node), Undefined(second.node.result.type)]

        own, other = self.choose(fits, together, apart)
        self.made[second.node] = fits, other
        return [own]
