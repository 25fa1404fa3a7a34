"""Moves writes to outside objects out of loops in which no Python code could see them.

    for ...:                        try:
        self.w = host(w)    ->          for ...: latest = [w]
                                    finally:
                                        if latest: self.w = host(latest[0])

Only writes that replace an existing entry move, so their order among each other has no effect.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

from vitrify import ops
from vitrify.ir import OBJECT, Constant, Node, Op, Origin, Region, Value, make_node
from vitrify.staging.regions.unions import without_layout


def write_back_after_loops(body: Region) -> None:
    _rewrite(body, frozenset(body.parameters))


def _rewrite(region: Region, inputs: frozenset[Value]) -> None:
    nodes = []
    for node in region.nodes:
        if node.op in (ops.FOR, ops.WHILE) and (writes := _movable_writes(node, inputs)):
            nodes += _Mover(node, writes).nodes()
            continue
        for inner in node.regions:
            _rewrite(inner, inputs)
        nodes.append(node)
    region.nodes = nodes


def _movable_writes(loop: Node, inputs: frozenset[Value]) -> list[list[Node]]:
    """The loop's writes by target, if it runs no other Python code that could read one."""
    by_target: dict[Hashable, list[Node]] = {}
    if loop.regions[0].results is None:
        return []
    for node in loop.regions[0].walk():
        if node.op is not ops.HOST:
            continue
        target = getattr(node.attributes["function"], "overwrites", None)
        if target is not None and node.operands[0] in inputs and len(node.operands) == 2:
            by_target.setdefault(target, []).append(node)
        elif not node.attributes["pure"] or _takes_outside_object(node):
            return []
    return list(by_target.values()) if all(map(_are_alike, by_target.values())) else []


def _takes_outside_object(node: Node) -> bool:
    """An object that a pure call has made holds nothing that the call was not given."""
    objects = (value for value in node.operands if value.type == OBJECT)
    return any(not (v.producer and v.producer.attributes.get("pure")) for v in objects)


def _are_alike(writes: list[Node]) -> bool:
    return len({without_layout(node.operands[1].type) for node in writes}) == 1


class _Mover:
    def __init__(self, loop: Node, writes: list[list[Node]]) -> None:
        self.loop, self.writes = loop, writes
        self.origin = Origin(loop.location)
        kinds = (without_layout(group[0].operands[1].type) for group in writes)
        self.holders = [self.node(ops.LIST_NEW, item=kind) for kind in kinds]

    def node(self, op: Op, *operands: Value, regions: Any = (), **attributes: Any) -> Node:
        return make_node(op, list(operands), self.origin, regions, **attributes)

    def if_filled(self, holder: Value, *then: Node) -> list[Node]:
        length = self.node(ops.LIST_LENGTH, holder)
        is_filled = self.node(ops.ELEMENTWISE["less"], Constant(0), length.result)
        arms = Region(nodes=list(then), results=[]), Region(results=[])
        return [length, is_filled, self.node(ops.IF, is_filled.result, regions=arms)]

    def keeping(self, write: Node, holder: Value) -> list[Node]:
        emptied = self.if_filled(holder, self.node(ops.LIST_POP, holder, Constant(-1)))
        return [*emptied, self.node(ops.LIST_APPEND, holder, write.operands[1])]

    def writing_back(self) -> Iterator[Node]:
        for (write, *_), holder in zip(self.writes, self.holders, strict=True):
            latest = self.node(ops.LIST_GET, holder.result, Constant(0))
            operands = [write.operands[0], latest.result]
            moved = make_node(ops.HOST, operands, write.origin, (), **write.attributes)
            yield from self.if_filled(holder.result, latest, moved)

    def nodes(self) -> list[Node]:
        loop = self.loop
        pairs = zip(self.writes, self.holders, strict=True)
        kept = {write: self.keeping(write, new.result) for group, new in pairs for write in group}
        inner = [region for node in loop.regions[0].walk() for region in node.regions]
        for region in (*loop.regions, *inner):
            region.nodes = [new for node in region.nodes for new in kept.get(node, [node])]
        again = make_node(loop.op, loop.operands, loop.origin, loop.regions, **loop.attributes)
        error = Value(OBJECT, name="error")
        handler = Region([error], [*self.writing_back(), self.node(ops.RAISE, error)])
        attempt = self.node(ops.TRY, regions=(Region([], [again], again.results), handler))
        attempt.results = loop.results  # What follows goes on using these.
        for result in attempt.results:
            result.producer = attempt
        return [*self.holders, attempt, *self.writing_back()]
