"""Appends typed nodes to regions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from vitrify.ir.nodes import Node, Op, Origin, Region, Value
from vitrify.ir.types import Type


def make_node(
    op: Op,
    operands: Sequence[Value],
    origin: Origin,
    regions: Sequence[Region] = (),
    **attributes: Any,
) -> Node:
    node = Node(op, list(operands), attributes, list(regions), origin)
    node.results = [Value(result_type, node) for result_type in node.infer()]
    return node


class Builder:
    def __init__(self, region: Region | None = None) -> None:
        self.region = region or Region()
        self.origin = Origin(None)

    def parameter(self, type: Type, name: str = "") -> Value:
        self.region.parameters.append(Value(type, name=name))
        return self.region.parameters[-1]

    def node(
        self, op: Op, *operands: Value, regions: Sequence[Region] = (), **attributes: Any
    ) -> Node:
        self.region.nodes.append(make_node(op, operands, self.origin, regions, **attributes))
        return self.region.nodes[-1]

    def value(self, op: Op, *operands: Value, **attributes: Any) -> Value:
        return self.node(op, *operands, **attributes).result

    @contextmanager
    def nested(self) -> Iterator[Region]:
        """Build into a new region, to be given to a node of the current one."""
        outer, self.region = self.region, Region()
        try:
            yield self.region
        finally:
            self.region = outer
