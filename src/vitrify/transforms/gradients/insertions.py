"""Nodes for the forward sweep, held back until it is certain that they are wanted."""

from __future__ import annotations

from collections import defaultdict

from vitrify.ir import Node, Origin, Region, Value
from vitrify.transforms.emitter import Emitter
from vitrify.transforms.gradients.survey import Survey


class Insertions:
    def __init__(self, survey: Survey, made: set[Node]) -> None:
        self.survey, self.made = survey, made
        self._lists: defaultdict[tuple[Node | Region, str], list[Node]] = defaultdict(list)
        self._places: dict[Node, Emitter] = {}

    def _at(self, anchor: Node | Region, side: str) -> Emitter:
        node = anchor if isinstance(anchor, Node) else self.survey.owner.get(anchor)
        return Emitter(
            self._lists[anchor, side], self.made, Origin(node.location if node else None)
        )

    def before(self, node: Node) -> Emitter:
        return self._at(node, "before")

    def after(self, node: Node) -> Emitter:
        return self._at(node, "after")

    def at_start(self, region: Region | None = None) -> Emitter:
        return self._at(region or self.survey.body, "before")

    def at_end(self, region: Region) -> Emitter:
        return self._at(region, "after")

    def adopt(self, value: Value, build: Emitter, region: Region) -> Value:
        """A new value of the forward sweep, which this emitter has made."""
        if value.producer:
            self._places[value.producer] = build
            self.survey.adopt(value, region)
        return value

    def after_definition(self, value: Value) -> Emitter:
        node = value.producer
        if node in self._places:
            return self._places[node]
        return (
            self.after(node)
            if node in self.survey.parent
            else self.at_start(self.survey.home(value))
        )

    def apply(self) -> None:
        def at(anchor: Node | Region, side: str) -> list[Node]:
            return self._lists.get((anchor, side), [])

        for region in (self.survey.body, *self.survey.owner):
            old = (
                x for node in region.nodes for x in (*at(node, "before"), node, *at(node, "after"))
            )
            region.nodes = [*at(region, "before"), *old, *at(region, "after")]
