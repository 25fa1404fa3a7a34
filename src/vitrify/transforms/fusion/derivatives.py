"""The programs that run: a stretch's own, and for each result one that gives its gradients.

The backward program computes the forward values again, so that only the inputs are kept.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vitrify import ops
from vitrify.ir import Constant, Graph, Node, Origin, Value
from vitrify.ops.derivatives import ACTIVE, BEGIN, END, PULL, Span
from vitrify.ops.rules import array
from vitrify.passes.dead_code import remove_dead_code
from vitrify.passes.rewriter import Rewriter
from vitrify.transforms.emitter import Emitter, rank
from vitrify.transforms.fusion.lowering import Lowered
from vitrify.transforms.gradients import Tools, expand
from vitrify.transforms.gradients.staged_rules import Inliner

_LONGEST_PLAIN_SUM = 4096


def forward(lowered: Lowered, tools: Tools) -> Graph:
    return _LongSums().run(expand(lowered.graph, tools))


def backward(lowered: Lowered, output: int, tools: Tools) -> Graph:
    """From the inputs and a cotangent to the active inputs' gradients, and whether one has NaN.

    Raises a `StagingError` where our gradients have no rule.
    """
    body, span = lowered.graph.body, Span(keeps_zeros=False)
    build = Emitter([], set(), Origin(None))
    inliner, result = Inliner(build, keeps_origins=True), (body.results or [])[output]
    inputs = [build.parameter(each.type) for each in body.parameters]
    cotangent = build.item(build.parameter(replace(array(result), contiguous=True)))
    build.node(BEGIN, span=span)
    for position in lowered.active:
        inputs[position] = build.value(ACTIVE, inputs[position], span=span)
    inliner.replacements |= zip(body.parameters, inputs, strict=True)
    build.node(END, inliner.splice(body)[output], span=span)
    kinds = tuple(replace(array(inputs[at]), contiguous=False) for at in lowered.active)
    found = build.node(PULL, cotangent, span=span, seeded=(0,), types=kinds).results
    totals = (
        build.compute("isnan", build.item(build.sum(each, range(rank(each))))) for each in found
    )
    has_nan = build.fold("logical_or", totals, Constant(False))
    build.region.results = [*found, has_nan]
    graph = expand(Graph("fused_backward", build.region), tools)
    return _LongSums().run(remove_dead_code(graph, harmless=set(graph.body.walk())))


class _LongSums(Rewriter):
    """Down the columns of a matrix, NumPy adds one row after another, and PyTorch adds in pairs."""

    def rewrite(self, node: Node) -> Sequence[Value]:
        if node.op is not ops.REDUCE or node.attributes["ufunc"] != "add":
            return super().rewrite(node)
        source, axes = self.lookup(node.operands[0]), node.attributes["axes"]
        kind, build = array(source), self.builder
        count = math.prod(kind.shape[axis] or math.inf for axis in axes)
        if (
            kind.dtype != np.float32
            or count <= _LONGEST_PLAIN_SUM
            or axes[0] + len(axes) == rank(source)
        ):
            return super().rewrite(node)
        wide = build.value(ops.CAST, source, dtype=np.dtype(np.float64))
        return [
            build.value(
                ops.CAST, build.value(ops.REDUCE, wide, **node.attributes), dtype=kind.dtype
            )
        ]
