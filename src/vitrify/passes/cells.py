"""Leaves out cells, for formats in which an error ends the run.

Only handlers read them. Each read gets an empty cell instead, so a handler keeps its shape.
"""

from __future__ import annotations

from collections.abc import Sequence

from vitrify import ops
from vitrify.ir import Graph, Node, Undefined, Value
from vitrify.passes.rewriter import Rewriter


def without_cells(graph: Graph) -> Graph:
    has_cells = any(node.op is ops.CELL_NEW for node in graph.body.walk())
    return _Dropper().run(graph) if has_cells else graph


class _Dropper(Rewriter):
    def rewrite(self, node: Node) -> Sequence[Value]:
        if node.op is ops.CELL_GET:
            empty = self.builder.value(ops.CELL_NEW, item=node.result.type)
            return [self.builder.value(ops.CELL_GET, empty)]
        if node.op in (ops.CELL_NEW, ops.CELL_SET):
            return [Undefined(result.type) for result in node.results]
        return super().rewrite(node)
