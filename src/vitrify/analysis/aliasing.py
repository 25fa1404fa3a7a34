"""Which arrays may share memory, which are written, and which outlive the region that made them.

Values fall into classes. Arrays of different classes never overlap; arrays of one class may.
"""

from __future__ import annotations

from vitrify import ops
from vitrify.analysis.kinds import is_array, merges, writes_array
from vitrify.ir import OBJECT, ArrayType, Effect, Graph, ListType, Node, Value


def _holds_memory(value: Value) -> bool:
    return isinstance(value.type, ArrayType | ListType)


class Memory:
    """With `separate_inputs`, the caller sees to it that no written input overlaps another."""

    def __init__(self, graph: Graph, *, separate_inputs: bool = False) -> None:
        self._parents: dict[Value, Value] = {}
        self._outside = Value(OBJECT, name="outside")
        self._inputs = list(filter(is_array, graph.body.parameters))
        self._passed_on = list(graph.body.results or ())
        self._writes: dict[Node, frozenset[Value]] = {}
        if not separate_inputs:
            self._unite(self._outside, self._inputs)
        nodes = list(graph.body.walk())
        for node in nodes:
            self._follow(node)
        self._escaping = {self.of(value) for value in self._passed_on}
        self._exposed = frozenset(map(self.of, [self._outside, *self._inputs]))
        self._stored_to = {self.of(node.operands[0]) for node in nodes if writes_array(node)}

    def of(self, value: Value) -> Value:
        """The value that stands for the class of this one."""
        root = value
        while root in self._parents:
            root = self._parents[root]
        while value is not root:
            self._parents[value], value = root, self._parents[value]
        return root

    def is_stored_to(self, value: Value) -> bool:
        """Whether the program itself, host calls aside, may write this array."""
        return self.of(value) in self._stored_to

    def escapes(self, value: Value) -> bool:
        """Whether the array, or a view of it, may go to Python, a list or another region."""
        return self.of(value) in self._escaping

    def written_by(self, node: Node) -> frozenset[Value]:
        """The classes that a node may write, in its regions too."""
        if node.op is ops.HOST and not node.attributes["pure"]:
            return self._exposed
        if not node.regions:
            return frozenset([self.of(node.operands[0])] if writes_array(node) else [])
        if node not in self._writes:
            inside = (self.written_by(inner) for region in node.regions for inner in region.nodes)
            self._writes[node] = frozenset().union(*inside)
        return self._writes[node]

    def _unite(self, first: Value, others: list[Value]) -> None:
        root = self.of(first)
        for other in filter(_holds_memory, others):
            if self.of(other) is not root:
                self._parents[self.of(other)] = root

    def _follow(self, node: Node) -> None:
        if node.regions:
            for merged, sources in merges(node):
                self._unite(merged, sources)
                self._passed_on.append(merged)
        elif node.op in (ops.HOST, ops.BOX):
            self._passed_on += node.operands
            gives_arrays = any(map(is_array, node.results))
            if gives_arrays:
                self._unite(self._outside, node.results + self._inputs)
            # An object may be a view that our types do not show, such as a record array.
            gives_objects = any(result.type == OBJECT for result in node.results)
            if gives_arrays or gives_objects or not node.attributes.get("pure"):
                self._unite(self._outside, node.operands)
        elif node.op in (ops.LIST_APPEND, ops.LIST_SET):
            self._unite(node.operands[0], node.operands[-1:])
            self._passed_on.append(node.operands[-1])
        elif Effect.ALIASES in node.op.effects:
            self._unite(node.operands[0], node.results)
