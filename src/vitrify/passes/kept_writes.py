"""Drops the writes to outside objects that an export keeps as its state, or does not need."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from vitrify.ir import Graph, Node, Value
from vitrify.passes.rewriter import Rewriter
from vitrify.signature.host_kinds import Write, kind_of


def without_writes(graph: Graph, labels: Collection[str]) -> Graph:
    return _Dropper(labels).run(graph) if labels else graph


class _Dropper(Rewriter):
    def __init__(self, labels: Collection[str]) -> None:
        super().__init__()
        self.labels = labels

    def rewrite(self, node: Node) -> Sequence[Value]:
        is_dropped = isinstance(kind := kind_of(node), Write) and kind.label in self.labels
        return [] if is_dropped else super().rewrite(node)
