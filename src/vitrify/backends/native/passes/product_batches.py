"""Makes the matrix-vector products of many trips of a loop as one product of matrices.

    for i in range(n):                    for first in range(0, n, 64):
        y = X[i] @ W[:, i:]       ->          P = X[first : first + 64] @ W[:, first:]
        ...                                   for i in range(first, min(first + 64, n)):
                                                  y = P[i - first, i - first :].copy()

The loop must write neither operand. Its own views stay, and raise as before. Where sizes are open
and turn out small or ill-fitting, each trip makes its own product.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from vitrify import ops
from vitrify.analysis.aliasing import Memory
from vitrify.backends.native.passes.dependences import Guard, Unfit, need
from vitrify.backends.native.passes.loop_vectorization import is_counted
from vitrify.ir import INT, ArrayType, Constant, Graph, Node, Undefined, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.rules import array, known_integer
from vitrify.ops.views import index_key
from vitrify.passes.rewriter import Rewriter

_BATCH = 64
_LEAST_SIDE, _LONGEST_RESULT = 64, 1 << 13
_WHOLE = ops.Slice()


@lazy_dataclass(frozen=True, slots=True)
class _Product:
    """Trip i takes line i of `vectors`, on the axis `picked`, and sums over `summed` of `matrix`.

    Of the matrix's other axis it takes `[low + i : high]`, or with no `low` all of `[:high]`.
    """

    vectors: Value
    picked: int
    matrix: Value
    summed: int
    low: int | None = None
    high: Value | None = None


def batch_products(graph: Graph, memory: Memory) -> Graph:
    plans = {}
    for loop in filter(is_counted, graph.body.walk()):
        for node in loop.regions[0].nodes:
            if node.op is ops.MATMUL:
                try:
                    plans[node] = _recognise(node, loop, memory)
                except Unfit:
                    continue
    return _Batcher(plans).run(graph) if plans else graph


def _recognise(node: Node, loop: Node, memory: Memory) -> _Product:
    (body,) = loop.regions
    counter, inside = body.parameters[0], {*body.parameters}
    inside.update(result for other in body.nodes for result in other.results)
    ranks = [len(array(operand).shape) for operand in node.operands]
    need(sorted(ranks) == [1, 2] and array(node.result).dtype.kind in "fc")
    need(memory.written_by(loop).isdisjoint(map(memory.of, node.operands)))
    summed = ranks.index(1)
    vector, matrix = node.operands[summed], node.operands[1 - summed]
    vectors, key = _source_and_key(vector)
    need(vectors not in inside and key in ([counter, slice(None)], [slice(None), counter]))
    picked, low, high = key.index(counter), None, None
    if matrix in inside and matrix.producer and matrix.producer.op is ops.TRANSPOSE:
        need(matrix.producer.attributes["axes"] == (1, 0))
        matrix, summed = matrix.producer.operands[0], 1 - summed
    if matrix in inside:
        matrix, key = _source_and_key(matrix)
        part = key[1 - summed]
        need(matrix not in inside and key[summed] == slice(None))
        assert isinstance(part, slice)
        need(part.step is None and part.stop not in inside)
        low, high = part.start and _lead(part.start, counter), part.stop
    return _Product(vectors, picked, matrix, summed, low, high)


def _source_and_key(view: Value) -> tuple[Value, list[Value | slice]]:
    node = view.producer
    if not node or node.op is not ops.INDEX or "new" in node.attributes["pattern"]:
        raise Unfit
    need(len(node.attributes["pattern"]) == 2)
    return node.operands[0], index_key(node.attributes["pattern"], node.operands[1:])


def _lead(index: Value, counter: Value) -> int:
    """How far an index is ahead of the counter."""
    if index is counter:
        return 0
    node = index.producer
    if not node or node.op.name != "add" or node.operands[0] is not counter:
        raise Unfit
    lead = known_integer(node.operands[1])
    if lead is None or not 0 <= lead <= _LONGEST_RESULT:
        raise Unfit
    return lead


class _Batcher(Rewriter):
    def __init__(self, plans: dict[Node, _Product]) -> None:
        super().__init__()
        self.plans = plans
        self.takers: dict[Node, Callable[[], Sequence[Value]]] = {}

    def compute(self, name: str, left: Value, right: Value | int) -> Value:
        other = right if isinstance(right, Value) else Constant(right)
        return self.builder.value(ops.ELEMENTWISE[name], left, other)

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node in self.takers:
            return self.takers[node]()
        if node.op is not ops.FOR:
            return super().rewrite(node)
        (body,), builder = node.regions, self.builder
        start, stop, step, *initial = self.lookup_all(node.operands)
        fitting = {n: self.fits(self.plans[n], start, stop) for n in body.nodes if n in self.plans}
        if not fitting:
            return super().rewrite(node)
        with builder.nested() as outer:
            first = builder.parameter(INT)
            carried = [builder.parameter(parameter.type) for parameter in body.parameters[1:]]
            # The end is found in a way that cannot overflow.
            room = self.compute("minimum", first, 2**63 - 1 - _BATCH)
            beyond = self.compute("less", room, first)
            end = self.compute("minimum", self.compute("add", room, _BATCH), stop)
            end = builder.value(ops.WHERE, beyond, stop, end)
            for product, fits in fitting.items():
                kind = ArrayType(array(product.result).dtype, (None, None))
                make = partial(self.batch, self.plans[product], first, end)
                (batch,) = self.choose(fits, make, partial(_undefined, kind))
                take = partial(self.take, product, batch, body.parameters[0], first)
                alone = partial(Rewriter.rewrite, self, product)
                self.takers[product] = partial(self.choose, fits, take, alone)
            inner = self.copy(node, [first, end, step, *carried], [self.region(body)])
            outer.results = [Constant(True), *inner.results]
        return self.copy(node, [start, stop, Constant(_BATCH), *initial], [outer]).results

    def fits(self, product: _Product, start: Value, stop: Value) -> Value:
        guard = Guard(self.builder)
        vectors, matrix = self.lookup_all([product.vectors, product.matrix])
        depth, length = (guard.size(matrix, a) for a in (product.summed, 1 - product.summed))
        guard.require("less_equal", 0, start)
        guard.require("less_equal", stop, guard.size(vectors, product.picked))
        guard.require("equal", depth, guard.size(vectors, 1 - product.picked))
        guard.require("less_equal", _LEAST_SIDE, depth)
        guard.require("less_equal", length, _LONGEST_RESULT)
        return guard.finish()

    def lines(
        self, source: Value, axis: int, first: int, low: Value | None, high: Value | None
    ) -> Value:
        """A slice along `axis` of a matrix, which has the axis `first` first."""
        pattern = [_WHOLE, _WHOLE]
        pattern[axis] = ops.Slice(low is not None, high is not None)
        ends = filter(None, (low, high))
        part = self.builder.value(ops.INDEX, self.lookup(source), *ends, pattern=tuple(pattern))
        return self.builder.value(ops.TRANSPOSE, part, axes=(1, 0)) if first else part

    def batch(self, product: _Product, first: Value, end: Value) -> list[Value]:
        left = self.lines(product.vectors, product.picked, product.picked, first, end)
        low = None if product.low is None else self.compute("add", first, product.low)
        high = product.high and self.lookup(product.high)
        right = self.lines(product.matrix, 1 - product.summed, product.summed, low, high)
        return [self.builder.value(ops.MATMUL, left, right)]

    def take(self, node: Node, batch: Value, counter: Value, first: Value) -> list[Value]:
        row, moves = self.compute("subtract", self.lookup(counter), first), self.plans[node].low
        operands = [row] if moves is None else [row, row]
        pattern = ("int", ops.Slice(start=moves is not None))
        line = self.builder.value(ops.INDEX, batch, *operands, pattern=pattern)
        if (length := array(node.result).shape[0]) is not None:
            line = self.builder.value(ops.RESHAPE, line, Constant(length))
        return [self.builder.value(ops.COPY, line, order="C")]


def _undefined(kind: ArrayType) -> list[Value]:
    return [Undefined(kind)]
