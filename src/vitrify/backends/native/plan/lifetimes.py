"""When the memory and objects that a node or a loop's parameter holds can be let go.

A view or a deferred node holds nothing of its own, but keeps its operands alive. What is last used
in a branch expires inside its arms too, and what a loop only starts from expires as it starts. So
one holder may be listed in several places, and letting go twice must do no harm.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import TypeAlias

from vitrify import ops
from vitrify.analysis.aliasing import shared_operand
from vitrify.ir import Graph, Node, Region, ScalarType, Value

Holder: TypeAlias = Node | Value

# Ordered, so that the same program always gives the same code.
_Holders: TypeAlias = dict[Holder, None]


class Lifetimes:
    """What is not needed `after` a node, or `before` the first pass through a loop's body.

    What a region's own results depend on is not listed in it.
    """

    def __init__(
        self, graph: Graph, deferred: Collection[Node], watched: Mapping[Node, list[Value]]
    ) -> None:
        self.after: dict[Node, list[Holder]] = {}
        self.before: dict[Region, list[Holder]] = {}
        self._deferred, self._watched = deferred, watched
        self._keeps: dict[Value, _Holders] = {}
        self._uses: dict[Node | Region, _Holders] = {}
        self._find_uses(graph.body)
        self._find_ends(graph.body, ())

    def _kept_by(self, values: Iterable[Value]) -> _Holders:
        return {holder: None for value in values for holder in self._keeps.get(value, ())}

    def _note(self, value: Value, holders: _Holders) -> None:
        if not isinstance(value.type, ScalarType):
            self._keeps[value] = holders

    def _find_uses(self, region: Region) -> _Holders:
        """Gives what the region uses of those around it."""
        used: _Holders = {}
        for parameter in region.parameters:
            self._note(parameter, {parameter: None})
        for node in region.nodes:
            operands = self._kept_by(node.operands)
            self._uses[node] = operands | self._kept_by(self._watched.get(node, ()))
            for inner in node.regions:
                self._uses[node] |= self._find_uses(inner)
            for result in node.results:
                borrows = node in self._deferred or shared_operand(result) is not None
                self._note(result, {node: None} | (operands if borrows else {}))
            used |= self._uses[node]
        used |= self._kept_by(region.results or ())
        own = {*region.parameters, *region.nodes}
        self._uses[region] = {holder: None for holder in used if holder not in own}
        return self._uses[region]

    def _find_ends(self, region: Region, inherited: Iterable[Holder]) -> None:
        unseen = {*inherited, *region.parameters, *region.nodes}
        unseen -= self._kept_by(region.results or ()).keys()
        for node in reversed(region.nodes):
            ending = [holder for holder in self._uses[node] if holder in unseen]
            self.after[node] = [*ending, node] if node in unseen else ending
            unseen.difference_update(ending)
            for inner in node.regions:
                self._find_ends(inner, ending if node.op is ops.IF else ())
                if node.op in (ops.FOR, ops.WHILE):
                    self.before[inner] = [x for x in ending if x not in self._uses[inner]]
