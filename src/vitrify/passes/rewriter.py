"""Copies a program node by node, so that a pass states only what it changes.

Result types are inferred afresh, so what a pass learns about sizes flows onwards. Whatever follows
a node that always raises is dropped.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress

import numpy as np

from vitrify import ops
from vitrify.ir import (
    Builder,
    Constant,
    Graph,
    Node,
    Origin,
    Region,
    ScalarType,
    Undefined,
    Value,
    always_raises,
    covers,
)


class _RegionEnded(Exception):
    """Control cannot get past the last node of the region being built."""


class Rewriter:
    def __init__(
        self, builder: Builder | None = None, moved: Callable[[Origin], Origin] = lambda own: own
    ) -> None:
        """To splice into another program, give its builder, and the origin for each of a node's."""
        self.builder, self.moved = builder or Builder(), moved
        self.replacements: dict[Value, Value] = {}

    def run(self, graph: Graph) -> Graph:
        return Graph(graph.name, self.region(graph.body))

    def rewrite(self, node: Node) -> Sequence[Value]:
        """Build what stands for `node`, and give what stands for its results."""
        regions = [self.region(region) for region in node.regions]
        return self.copy(node, self.lookup_all(node.operands), regions).results

    def lookup(self, value: Value) -> Value:
        return self.replacements.get(value, value)

    def lookup_all(self, values: Iterable[Value]) -> list[Value]:
        return [self.lookup(value) for value in values]

    def region(
        self,
        old: Region,
        parameters: Sequence[Value] | None = None,
        results: Sequence[Value] | None = None,
    ) -> Region:
        """A copy of `old`, with only the given parameters and results if there are any."""
        origin = self.builder.origin
        with self.builder.nested() as new:
            for parameter in old.parameters if parameters is None else parameters:
                self.replacements[parameter] = self.builder.parameter(
                    parameter.type, parameter.name
                )
            try:
                self.inline(old)
                new.results = self.lookup_all((old.results or ()) if results is None else results)
            except _RegionEnded:
                pass
        self.builder.origin = origin
        return new

    def inline(self, old: Region) -> None:
        for node in old.nodes:
            self.builder.origin = self.moved(node.origin)
            self.replacements.update(zip(node.results, self.rewrite(node), strict=True))

    def copy(self, node: Node, operands: Sequence[Value], regions: Sequence[Region] = ()) -> Node:
        if not regions:
            is_call = node.op is ops.RECURSE  # It only passes its operands on.
            operands = operands if is_call else [self.defined(operand) for operand in operands]
            if _keeps_its_types(node, operands):
                new = Node(node.op, list(operands), dict(node.attributes), [], self.builder.origin)
                new.results = [Value(old.type, new, old.name) for old in node.results]
                self.builder.region.nodes.append(new)
                return new
        new = self.builder.node(node.op, *operands, regions=regions, **node.attributes)
        if always_raises(new):
            raise _RegionEnded
        if not regions:
            for before, after in zip(node.results, new.results, strict=True):
                after.name = before.name
                if not covers(before.type, after.type):
                    self.unreachable()  # Sizes that are now known cannot fit, so the node raises.
        return new

    def choose(self, condition: Value, *arms: Callable[[], Sequence[Value]]) -> list[Value]:
        """Build a branch whose two arms are what these functions build and give."""
        regions = []
        for arm in arms:
            with self.builder.nested() as region, suppress(_RegionEnded):
                region.results = list(arm())
            regions.append(region)
        return self.builder.node(ops.IF, condition, regions=regions).results

    def defined(self, value: Value) -> Value:
        """Only a path that never runs can compute on an undefined value."""
        if not isinstance(value, Undefined):
            return value
        if not isinstance(value.type, ScalarType):
            self.unreachable()
        assert isinstance(value.type, ScalarType)
        return Constant(value.type.python_class(0), value.type)

    def unreachable(self) -> None:
        self.builder.node(ops.RAISE, Constant.object(AssertionError("unreachable code has run")))
        raise _RegionEnded


def _keeps_its_types(node: Node, operands: Sequence[Value]) -> bool:
    """Whether inferring again, which is most of a pass's time, could learn nothing."""
    if not node.results or node.results[0].producer is not node or node.regions:
        return False
    return len(operands) == len(node.operands) and all(
        new is old or (type(new) is type(old) is Value and new.type is old.type)
        for old, new in zip(node.operands, operands, strict=True)
    )


def value_key(value: Value) -> Hashable:
    """Equal for values that are surely the same, telling 0.0 from -0.0."""
    if not isinstance(value, Constant):
        return value
    if isinstance(value.type, ScalarType):
        return value.type, np.asarray(value.value).tobytes()
    return id(value.value)


def node_key(node: Node, operands: Iterable[Value]) -> Hashable:
    return node.op, *map(value_key, operands), *sorted(node.attributes.items())


def graph_key(graph: Graph) -> Hashable:
    """Equal for programs of primitives that differ at most in their names and origins."""
    numbers: dict[Value, int] = {}

    def name(value: Value) -> Hashable:
        if isinstance(value, Constant):
            return value_key(value)
        return value.type, numbers.setdefault(value, len(numbers))

    def attribute(item: object) -> object:
        return item.tobytes() if isinstance(item, np.ndarray) else item

    def key(region: Region) -> Hashable:
        parts: list[object] = [*map(name, region.parameters)]
        for node in region.nodes:
            parts += [node.op, *map(name, node.operands), *map(key, node.regions)]
            parts += [*map(attribute, node.attributes.values()), *map(name, node.results)]
        return *parts, tuple(map(name, region.results or ()))

    return key(graph.body)
