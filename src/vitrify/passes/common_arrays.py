"""Computes an array expression once where a region repeats it.

    a = exp(x); b = exp(x); y = a / b    ->    a = exp(x); y = a / a

Both results must stay unwritten and out of sight, and nothing may write their operands in between.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence

from vitrify import ops
from vitrify.analysis.aliasing import Memory
from vitrify.analysis.kinds import ELEMENTWISE
from vitrify.ir import Graph, Node, Value
from vitrify.passes.rewriter import Rewriter, node_key

_SHARED = ELEMENTWISE | {ops.REDUCE, ops.ARG_REDUCE, ops.MATMUL, ops.GATHER, ops.COMPRESS, ops.LOAD}


def share_common_arrays(graph: Graph) -> Graph:
    return _Sharer(Memory(graph)).run(graph)


class _Sharer(Rewriter):
    def __init__(self, memory: Memory) -> None:
        super().__init__()
        self.memory = memory
        self.versions: Counter[Value] = Counter()
        self.computed: dict[Hashable, Sequence[Value]] = {}

    def rewrite(self, node: Node) -> Sequence[Value]:
        self.versions.update(self.memory.written_by(node))
        if node.op not in _SHARED or self.memory.may_change(node.result):
            return super().rewrite(node)
        versions = [self.versions[self.memory.of(operand)] for operand in node.operands]
        key = self.builder.region, node_key(node, self.lookup_all(node.operands)), *versions
        if key not in self.computed:
            self.computed[key] = super().rewrite(node)
        return self.computed[key]
