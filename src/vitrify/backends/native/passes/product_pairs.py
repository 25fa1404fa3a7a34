"""Reads a large matrix once where it is multiplied by a vector from each side.

    t = A @ x; y = f(t, b); u = y @ A      ->      t, u = both_ways(A, x, b; f); y = f(t, b)

`f` is any elementwise work, as in the gradient of a linear model. It need not use `t`. Where sizes
are open and turn out small or ill-fitting, each product is made where it stood, so errors keep
their order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from vitrify import ops
from vitrify.analysis.aliasing import Memory
from vitrify.analysis.kinds import ELEMENTWISE, is_array, is_plain_elementwise
from vitrify.analysis.layout import find_contiguity
from vitrify.analysis.uses import regions_in
from vitrify.backends.native.passes.dependences import Guard, Unfit, need
from vitrify.ir import ArrayType, Effect, Graph, Node, Op, Region, Undefined, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.rules import array
from vitrify.passes.rewriter import Rewriter

T = TypeVar("T")

# A smaller matrix is still in the cache for the second product. On shorter rows `f`, which is not
# vectorised here, costs more than is saved.
_FEWEST_ROWS, _FEWEST_COLUMNS, _FEWEST_ELEMENTS = 256, 128, 1 << 16


@lazy_dataclass(frozen=True, eq=False)
class Formula:
    """How `result` follows, element by element, from `inputs`. The first of them is `A @ x`."""

    inputs: Sequence[Value]
    steps: Sequence[Node]
    result: Value

    def evaluate(self, apply: Callable[[Node, list[T]], T], inputs: Sequence[T]) -> T:
        known = dict(zip(self.inputs, inputs, strict=True))
        for node in self.steps:
            known[node.result] = apply(node, [known[operand] for operand in node.operands])
        return known[self.result]

    def __repr__(self) -> str:
        return f"({', '.join(node.op.name for node in self.steps)})"


def _infer(matrix: Value, *others: Value, left: Formula) -> tuple[ArrayType, ...]:
    return tuple(ArrayType(array(matrix).dtype, (size,)) for size in array(matrix).shape)


def _reference(matrix: Any, right: Any, *inputs: Any, left: Formula) -> tuple[Any, Any]:
    first = matrix @ right
    weights = left.evaluate(lambda node, given: ops.evaluate(node, given)[0], [first, *inputs])
    return first, weights @ matrix


# Sizes must fit. This is no primitive: only native code ever sees it.
BOTH_WAYS = Op("both_ways", _infer, _reference, Effect.READS)


class _Product(NamedTuple):
    """The vector runs along this axis of the matrix."""

    node: Node
    matrix: Value
    vector: Value
    axis: int


class _Pair(NamedTuple):
    first: _Product
    second: _Product
    right: Value
    left: Formula


def pair_products(graph: Graph, memory: Memory) -> Graph:
    pairs = [pair for region in regions_in(graph.body) for pair in _find_pairs(region, memory)]
    if not pairs:
        return graph
    contiguity = find_contiguity(graph)
    return _Pairer([pair for pair in pairs if contiguity[pair.first.matrix]]).run(graph)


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
    rows, columns = (_FEWEST_ELEMENTS if size is None else size for size in array(matrix).shape)
    is_small = rows < _FEWEST_ROWS or columns < _FEWEST_COLUMNS or rows * columns < _FEWEST_ELEMENTS
    return None if is_small else _Product(node, matrix, vector, axis)


def _find_pairs(region: Region, memory: Memory) -> list[_Pair]:
    pairs, waiting = [], dict[Value, tuple[int, _Product]]()
    for position, node in enumerate(region.nodes):
        if (second := _as_product(node)) is None:
            continue
        start, first = waiting.pop(second.matrix, (0, second))
        try:
            need(first.axis != second.axis)
            pairs.append(_pair(first, second, region.nodes[start:position], memory))
        except Unfit:
            waiting[second.matrix] = position, second
    return pairs


def _pair(first: _Product, second: _Product, between: list[Node], memory: Memory) -> _Pair:
    """`between` runs from the first product up to the second."""
    by_rows, by_columns = (first, second) if first.axis == 1 else (second, first)
    needed, steps = {second.vector: None}, []
    for node in reversed(between):
        if node is not by_rows.node and not needed.keys().isdisjoint(node.results):
            need(first is by_rows and node.op in ELEMENTWISE)
            need(is_plain_elementwise(node) or not node.op.raises(node))
            needed.update(dict.fromkeys(node.operands))
            steps.append(node)
    read = {memory.of(value) for value in [second.matrix, *needed]}
    need(all(read.isdisjoint(memory.written_by(node)) for node in between))
    given = [v for v in (needed if steps else [by_columns.vector]) if v.producer not in between]
    need(all(len(array(value).shape) == 1 for value in filter(is_array, given)))
    left = Formula([by_rows.node.result, *given], steps[::-1], by_columns.vector)
    return _Pair(first, second, by_rows.vector, left)


class _Pairer(Rewriter):
    def __init__(self, pairs: list[_Pair]) -> None:
        super().__init__()
        self.pairs = {pair.first.node: pair for pair in pairs}
        self.made: dict[Node, tuple[Value, Value]] = {}

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node in self.made:
            was_made, result = self.made[node]
            return self.choose(was_made, lambda: [result], lambda: Rewriter.rewrite(self, node))
        if node not in self.pairs:
            return super().rewrite(node)
        first, second, right, left = self.pairs[node]
        operands = self.lookup_all([first.matrix, right, *left.inputs[1:]])
        matrix, right, *inputs = map(self.defined, operands)
        guard = Guard(self.builder)
        rows, columns = guard.size(matrix, 0), guard.size(matrix, 1)
        guard.require("less_equal", _FEWEST_ROWS, rows)
        guard.require("less_equal", _FEWEST_COLUMNS, columns)
        guard.require("less_equal", _FEWEST_ELEMENTS, guard.exact("multiply", rows, columns))
        guard.require("equal", guard.size(right, 0), columns)
        for vector in filter(is_array, inputs):
            guard.require("equal", guard.size(vector, 0), rows)
        fits = guard.finish()

        def together() -> Sequence[Value]:
            results = self.builder.node(BOTH_WAYS, matrix, right, *inputs, left=left).results
            return [results[1 - first.axis], results[first.axis]]

        def apart() -> Sequence[Value]:
            return [*Rewriter.rewrite(self, node), Undefined(second.node.result.type)]

        own, other = self.choose(fits, together, apart)
        self.made[second.node] = fits, other
        return [own]
