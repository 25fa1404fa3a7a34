"""Which arrays from before a branch or loop decide the shape of one that it passes on.

If those all have one shape, it has that shape too, on every path and in every trip.
"""

from __future__ import annotations

from vitrify import ops
from vitrify.analysis.kinds import ELEMENTWISE, LOOPS, is_array, merges
from vitrify.ir import Node, Region, Undefined, Value
from vitrify.ops.rules import array


class ShapeOrigins:
    def __init__(self, control: Node) -> None:
        # For each array inside, those that it takes its shape from. None is any other shape.
        self._sources: dict[Value, list[Value | None]] = {}
        for node in Region(nodes=[control]).walk():
            inside = [*node.results, *(each for r in node.regions for each in r.parameters)]
            self._sources |= {value: [None] for value in inside}
            self._note(node)

    def _note(self, node: Node) -> None:
        if node.op in LOOPS or node.op is ops.IF:
            self._sources |= {value: [*sources] for value, sources in merges(node)}
        elif node.op in ELEMENTWISE or node.op is ops.COPY:
            self._sources[node.result] = [
                x for x in node.operands if is_array(x) and array(x).shape
            ]

    def of(self, value: Value) -> list[Value]:
        """Empty if that is not known."""
        found, pending = {value: None}, [value]
        while pending:
            for source in self._sources.get(pending.pop(), ()):
                if source is None or isinstance(source, Undefined):
                    return []
                if source not in found:
                    found[source] = None
                    pending.append(source)
        return [each for each in found if each not in self._sources]
