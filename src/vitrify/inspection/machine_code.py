"""What the tools need to know of a back end's work. The API hands it to them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Protocol

from vitrify.inspection.dataflow import Dataflow, Edge
from vitrify.ir import Graph, Node, Origin
from vitrify.lazy_dataclasses import lazy_dataclass


class MachineCode(Protocol):
    @property
    def graph(self) -> Graph:
        """The program as it was compiled. Its nodes keep the origins of the staged ones."""

    @property
    def kernels(self) -> Mapping[Node, Sequence[Node]]:
        """By the node at which each runs, the nodes that it computes."""

    def traits(self, sink: Node) -> list[str]: ...

    def obstacle(self, node: Node) -> str | None: ...

    def threads_of(self, loop: Node) -> str: ...


@lazy_dataclass(frozen=True)
class OpByOp:
    """A program that holds tensors has no kernels of ours."""

    graph: Graph
    kernels: Mapping[Node, Sequence[Node]] = field(default_factory=dict)

    def traits(self, sink: Node) -> list[str]:
        return []

    def obstacle(self, node: Node) -> str | None:
        return None

    def threads_of(self, loop: Node) -> str:
        return ""


def kernels_by_origin(code: MachineCode) -> defaultdict[Origin, set[int]]:
    """The numbers, from 1, of the kernels that each operation went into."""
    numbers: defaultdict[Origin, set[int]] = defaultdict(set)
    for number, nodes in enumerate(code.kernels.values(), 1):
        for node in nodes:
            numbers[node.origin].add(number)
    return numbers


def fused_edges(flow: Dataflow, code: MachineCode) -> list[Edge]:
    """Those along which data passes inside one kernel, without being stored."""
    inside = set()
    for nodes in code.kernels.values():
        members = set(nodes)
        upstream: dict[Node, set[Origin]] = {}
        for node in nodes:
            producers = [value.producer for value in node.operands if value.producer in members]
            upstream[node] = {node.origin}.union(*(upstream[other] for other in producers if other))
            inside |= {(origin, node.origin) for origin in upstream[node]}
    return [
        edge
        for edge in flow.edges
        if edge.producer is not edge.consumer
        and edge.producer.nodes
        and (edge.producer.nodes[0].origin, edge.consumer.nodes[0].origin) in inside
    ]
