"""Moves writes to outside objects out of loops in which no Python code could see them.

    for ...:                        try:
        self.w = host(w)    ->          for ...: latest, kept = 0, w
                                    finally:
                                        if latest == 0: self.w = host(kept)

Only writes that replace an existing entry move, so their order among each other has no effect.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

from vitrify import ops
from vitrify.analysis.aliasing import takes_outside_object
from vitrify.analysis.kinds import LOOPS
from vitrify.ir import (
    INT,
    OBJECT,
    ArrayType,
    Constant,
    Graph,
    Node,
    Origin,
    Region,
    Type,
    Value,
    make_node,
)
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.passes.rewriter import Rewriter
from vitrify.signature.host_kinds import Write, kind_of

_NO_WRITE = Constant(-1)


def write_back_after_loops(graph: Graph) -> Graph:
    has_writes = any(_target(node) is not None for node in graph.body.walk())
    return _Mover(frozenset(graph.body.parameters)).run(graph) if has_writes else graph


def _target(node: Node) -> Hashable:
    return kind.overwrites if isinstance(kind := kind_of(node), Write) else None


@lazy_dataclass
class _Deferred:
    latest: Value  # a cell, shared by the writes to one target, with the number of the last one
    number: Constant
    cells: list[Value]  # for all operands but the object


class _Mover(Rewriter):
    def __init__(self, inputs: frozenset[Value]) -> None:
        super().__init__()
        self.inputs = inputs
        self.deferred: dict[Node, _Deferred] = {}

    def rewrite(self, node: Node) -> Sequence[Value]:
        if deferred := self.deferred.get(node):
            values = [deferred.number, *self.lookup_all(node.operands[1:])]
            for cell, value in zip([deferred.latest, *deferred.cells], values, strict=True):
                self.builder.node(ops.CELL_SET, cell, value)
            return []
        if node.op in LOOPS and not self.deferred and (writes := self.movable_writes(node)):
            return self.loop(node, writes)
        return super().rewrite(node)

    def movable_writes(self, loop: Node) -> list[Node]:
        """All of the loop's, if it runs no other Python code that could read one."""
        writes = []
        for node in loop.regions[0].walk() if loop.regions[0].results is not None else ():
            if _target(node) is not None and node.operands[0] in self.inputs:
                writes.append(node)
            elif node.op is ops.HOST and (
                not node.attributes["pure"] or takes_outside_object(node)
            ):
                return []
        return writes

    def loop(self, node: Node, writes: list[Node]) -> Sequence[Value]:
        builder = self.builder
        latest = {_target(write): self.cell(INT) for write in writes}
        for cell in latest.values():
            builder.node(ops.CELL_SET, cell, _NO_WRITE)
        for number, write in enumerate(writes):
            cells = [self.cell(value.type) for value in write.operands[1:]]
            self.deferred[write] = _Deferred(latest[_target(write)], Constant(number), cells)
        with builder.nested() as body:
            body.results = list(super().rewrite(node))
        with builder.nested() as handler:
            error = builder.parameter(OBJECT, "error")
            self.write_back()
            builder.node(ops.RAISE, error)
        results = builder.node(ops.TRY, regions=(body, handler)).results
        self.write_back()
        self.deferred = {}
        return results

    def cell(self, kind: Type) -> Value:
        loose = replace(kind, contiguous=False) if isinstance(kind, ArrayType) else kind
        return self.builder.value(ops.CELL_NEW, item=loose)

    def write_back(self) -> None:
        builder = self.builder
        for write, deferred in self.deferred.items():
            builder.origin = Origin(write.location)
            latest = builder.value(ops.CELL_GET, deferred.latest)
            is_latest = builder.value(ops.ELEMENTWISE["equal"], latest, deferred.number)
            with builder.nested() as then:
                values = [builder.value(ops.CELL_GET, cell) for cell in deferred.cells]
                owner = self.lookup(write.operands[0])
                then.nodes.append(
                    make_node(ops.HOST, [owner, *values], write.origin, **write.attributes)
                )
                then.results = []
            builder.node(ops.IF, is_latest, regions=(then, Region(results=[])))
