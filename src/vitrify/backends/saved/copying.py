"""Copies a graph with its declared types, so that a subclass can change some of it on the way."""

from __future__ import annotations

from vitrify.ir import Graph, Node, Region, Value


class GraphCopy:
    def __init__(self) -> None:
        self.values: dict[Value, Value] = {}

    def graph(self, graph: Graph) -> Graph:
        return Graph(graph.name, self.region(graph.body))

    def region(self, region: Region) -> Region:
        parameters = self.define(region.parameters, None)
        nodes = [new for node in region.nodes for new in self.node(node)]
        results = None if region.results is None else list(map(self.use, region.results))
        return Region(parameters, nodes, results)

    def node(self, node: Node) -> list[Node]:
        operands, regions = list(map(self.use, node.operands)), list(map(self.region, node.regions))
        new = Node(node.op, operands, node.attributes, regions, node.origin)
        new.results = self.define(node.results, new)
        return [new]

    def define(self, values: list[Value], producer: Node | None) -> list[Value]:
        self.values.update((value, Value(value.type, producer, value.name)) for value in values)
        return [self.values[value] for value in values]

    def use(self, value: Value) -> Value:
        return self.values.get(value, value)
