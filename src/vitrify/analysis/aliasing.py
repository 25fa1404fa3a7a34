"""Which values may share memory, which are written, and which outlive the region that made them.

The functions here say what one node does to memory, and nothing else reads that from an op's
effects. `Memory` sums them up for a whole program, and `sharing.py` follows them step by step.
"""

from __future__ import annotations

from vitrify import ops
from vitrify.analysis.kinds import is_array, merges
from vitrify.ir import (
    OBJECT,
    ArrayType,
    Effect,
    Graph,
    HolderType,
    Node,
    ShapedType,
    Undefined,
    Value,
)
from vitrify.ops.recursion import calls_in

_STORE_AN_ITEM = (ops.LIST_APPEND, ops.LIST_SET, ops.CELL_SET)
_REARRANGE = (ops.INDEX, ops.TRANSPOSE, ops.RESHAPE)


def is_reference(value: Value) -> bool:
    return isinstance(value.type, ShapedType | HolderType) and not isinstance(value, Undefined)


def shared_operand(result: Value) -> Value | None:
    """The operand that this result may be, be a view of, or be an item of."""
    node = result.producer
    if node is None or Effect.ALIASES not in node.op.effects:
        return None
    if node.op is not ops.ATEN:
        return node.operands[0]
    index = shared_position(result)
    return None if index is None else node.operands[index]


def shared_position(result: Value) -> int | None:
    """For a result of PyTorch's, the operand whose memory it has if all of them are contiguous."""
    assert result.producer is not None
    described = [each for each in result.producer.attributes["call"].outcome.results if each.type]
    index: int | None = described[result.producer.results.index(result)].shares
    return index


def stored_item(node: Node) -> Value | None:
    """The operand that the node puts into its first, a container."""
    return node.operands[-1] if node.op in _STORE_AN_ITEM else None


def handed_out(node: Node) -> list[Value]:
    """The operands that become Python objects, for a host call or a container."""
    if (item := stored_item(node)) is not None:
        return [item]
    return node.operands if node.op in (ops.HOST, ops.BOX) else []


def written_operands(node: Node) -> list[Value]:
    """A host call with effects counts as writing its first. It may reach more: see `Memory`."""
    if node.op is ops.ATEN:
        return [node.operands[index] for index in node.attributes["call"].outcome.writes]
    is_impure = node.op is ops.HOST and not node.attributes["pure"]
    return node.operands[:1] if Effect.WRITES in node.op.effects or is_impure else []


def viewed_array(value: Value) -> Value:
    """The array that this is a part or a rearrangement of, as far back as that can be followed."""
    while value.producer and value.producer.op in _REARRANGE:
        value = value.producer.operands[0]
    return value


def is_new_memory(value: Value) -> bool:
    """Whether the op that gives this array allocates it."""
    node = value.producer
    is_plain = node and not node.regions and node.op is not ops.RECURSE
    return bool(node and is_plain and not node.op.effects & (Effect.ALIASES | Effect.HOST))


def _written_arrays(node: Node) -> list[Value]:
    return [] if node.op is ops.HOST else list(filter(is_array, written_operands(node)))


class Memory:
    """Values fall into classes. Arrays of different classes never overlap; arrays of one may.

    With `separate_inputs`, the caller sees to it that no written input overlaps another.
    """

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
        for node in (node for node in nodes if node.op is ops.RECURSION):
            self._note_calls(node)
        self._stored_to = {self.of(value) for node in nodes for value in _written_arrays(node)}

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

    def is_exposed(self, value: Value) -> bool:
        """Whether code outside the program may hold this array or list."""
        return self.of(value) in self._exposed

    def may_change(self, value: Value) -> bool:
        """Whether it is an array whose elements may ever differ from those it was made with."""
        return is_array(value) and (self.is_stored_to(value) or self.escapes(value))

    def written_by(self, node: Node) -> frozenset[Value]:
        """The classes that a node may write, in its regions too."""
        if node.op is ops.HOST and not node.attributes["pure"]:
            return self._exposed
        if not node.regions and node not in self._writes:
            return frozenset(map(self.of, _written_arrays(node)))
        if node not in self._writes:
            inside = (self.written_by(inner) for region in node.regions for inner in region.nodes)
            self._writes[node] = frozenset().union(*inside)
        return self._writes[node]

    def _note_calls(self, recursion: Node) -> None:
        """A call writes what its region does. Outer recursions come first."""
        inside = (node for node in recursion.regions[0].walk() if not node.regions)
        written = frozenset[Value]().union(*map(self.written_by, inside))
        self._writes.update(dict.fromkeys(calls_in(recursion.regions[0]), written))

    def _unite(self, first: Value, others: list[Value]) -> None:
        root = self.of(first)
        for other in others:
            if isinstance(other.type, ArrayType | HolderType) and self.of(other) is not root:
                self._parents[self.of(other)] = root

    def _follow(self, node: Node) -> None:
        self._passed_on += handed_out(node)
        if node.regions:
            for merged, sources in merges(node):
                self._unite(merged, sources)
                self._passed_on.append(merged)
        elif node.op in (ops.HOST, ops.BOX):
            gives_arrays = any(map(is_array, node.results))
            if gives_arrays:
                self._unite(self._outside, node.results + self._inputs)
            # An object may be a view that our types do not show, such as a record array.
            gives_objects = any(result.type == OBJECT for result in node.results)
            if gives_arrays or gives_objects or not node.attributes.get("pure"):
                self._unite(self._outside, node.operands)
        elif (item := stored_item(node)) is not None:
            self._unite(node.operands[0], [item])
        else:
            for result in node.results:
                if (source := shared_operand(result)) is not None:
                    self._unite(source, [result])


def takes_outside_object(node: Node) -> bool:
    """An object that a pure call has made holds nothing that the call was not given."""
    objects = (value for value in node.operands if value.type == OBJECT)
    return any(not (v.producer and v.producer.attributes.get("pure")) for v in objects)
