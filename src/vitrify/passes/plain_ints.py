"""For formats that lack the wider forms of arithmetic on ints.

quotient(a, b)              ->    divide(float(a), float(b))
multiply_modulo(a, b, m)    ->    multiply(a, b), which fails the run if it does not fit
"""

from __future__ import annotations

from collections.abc import Sequence

from vitrify import ops
from vitrify.ir import FLOAT, Graph, Node, Value
from vitrify.passes.rewriter import Rewriter


def with_plain_ints(graph: Graph) -> Graph:
    has_wider = any(node.op in (ops.QUOTIENT, ops.MULTIPLY_MODULO) for node in graph.body.walk())
    return _Plain().run(graph) if has_wider else graph


class _Plain(Rewriter):
    def rewrite(self, node: Node) -> Sequence[Value]:
        if node.op not in (ops.QUOTIENT, ops.MULTIPLY_MODULO):
            return super().rewrite(node)
        build, pair = (
            self.builder.value,
            list(map(self.defined, self.lookup_all(node.operands[:2]))),
        )
        if node.op is ops.MULTIPLY_MODULO:
            return [build(ops.ELEMENTWISE["multiply"], *pair)]
        floats = [build(ops.CAST, each, dtype=FLOAT.dtype, python=True) for each in pair]
        return [build(ops.ELEMENTWISE["divide"], *floats)]
