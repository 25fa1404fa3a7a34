"""Leaves to PyTorch each write that could be seen outside its stretch, or that PyTorch may refuse.

It refuses one whose operands overlap in part and, in the backward pass, one to what autograd saved.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from vitrify import ops
from vitrify.analysis.aliasing import Memory, is_new_memory, viewed_array
from vitrify.analysis.uses import regions_in
from vitrify.ir import Builder, Graph, Node, Region, Value
from vitrify.ops.views import index_key
from vitrify.passes.rewriter import value_key
from vitrify.transforms.fusion.tensors import Tensor, Unfused


class _Write(NamedTuple):
    at: Node
    call: Node
    target: Value
    operands: list[Value]


class Accesses:
    """Each is noted at the latest primitive."""

    def __init__(self) -> None:
        self.writes: list[_Write] = []
        self.saved: list[tuple[Node, Value]] = []

    def write(self, build: Builder, call: Node, target: Tensor, operands: Sequence[Tensor]) -> None:
        values = [each.value for each in operands]
        self.writes.append(_Write(build.region.nodes[-1], call, target.value, values))

    def save(self, build: Builder, tensors: Sequence[Tensor]) -> None:
        self.saved += [(at, each.value) for at in build.region.nodes[-1:] for each in tensors]

    def check(self, graph: Graph) -> None:
        if not self.writes:
            return
        judge = _Judge(graph, self.saved)
        for write in self.writes:
            if write.at in judge.numbers and not judge.allows(write):
                raise Unfused(write.call)


class _Judge:
    def __init__(self, graph: Graph, saved: list[tuple[Node, Value]]) -> None:
        self.memory = Memory(graph)
        self.numbers = {node: number for number, node in enumerate(graph.body.walk())}
        self.regions = {node: region for region in regions_in(graph.body) for node in region.nodes}
        self.saved = [(self.numbers[at], value) for at, value in saved if at in self.numbers]
        self.ends: dict[Node, int] = {}  # the last number within the outermost node around it
        for outermost in graph.body.nodes:
            inside = list(Region(nodes=[outermost]).walk())
            self.ends |= dict.fromkeys(inside, self.numbers[inside[-1]])

    def allows(self, write: _Write) -> bool:
        root = viewed_array(write.target)
        if not is_new_memory(root) and self.memory.is_exposed(root):
            return False
        if any(self._may_overlap_in_part(write.target, other) for other in write.operands):
            return False
        first, last = 0, self.ends[write.at]
        if (
            root.producer
            and is_new_memory(root)
            and self.regions[root.producer] is self.regions[write.at]
        ):
            first, last = self.numbers[root.producer], self.numbers[write.at]
        own = self.memory.of(root)
        return not any(first <= at <= last and self.memory.of(x) is own for at, x in self.saved)

    def _is_made_after(self, root: Value, other: Value) -> bool:
        if root.producer is None or not is_new_memory(root):
            return False
        if other.producer is None:  # a parameter of a region around both, or of one within
            return other in self.regions[root.producer].parameters or is_new_memory(other)
        return is_new_memory(other) or self.numbers[root.producer] > self.numbers[other.producer]

    def _may_overlap_in_part(self, target: Value, other: Value) -> bool:
        roots = viewed_array(target), viewed_array(other)
        if roots[0] is roots[1]:
            return not _are_same_or_apart(target, other)
        if self._is_made_after(*roots) or self._is_made_after(*roots[::-1]):
            return False
        return self.memory.of(target) is self.memory.of(other)


def _are_same_or_apart(left: Value, right: Value) -> bool:
    """As `x[i]` and `x[j]` are."""
    if left is right:
        return True
    one, other = left.producer, right.producer
    if not (one and other and one.op is other.op is ops.INDEX):
        return False
    return _cuts(one) == _cuts(other) and _are_same_or_apart(one.operands[0], other.operands[0])


def _cuts(node: Node) -> list[object]:
    key = index_key(node.attributes["pattern"], map(value_key, node.operands[1:]))
    return [entry if entry is None or isinstance(entry, slice) else "int" for entry in key]
