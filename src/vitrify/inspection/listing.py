"""A program's text, with the node that each line shows and the name that each value has."""

from __future__ import annotations

from collections.abc import Iterator

from vitrify.ir import Graph, Node
from vitrify.ir.printer import Printer, format_attribute

__all__ = ["Listing", "format_attribute"]


class Listing(Printer):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.lines: list[tuple[str, Node | None]] = [(text, None) for text in self.header(graph)]
        self._starting: Node | None = None
        for text in self.region(graph.body, "  ", "return"):
            self.lines.append((text, self._starting))
            self._starting = None

    def node(self, node: Node, indent: str) -> Iterator[str]:
        self._starting = node
        yield from super().node(node, indent)
