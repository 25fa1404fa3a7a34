"""Defers reductions over the last axis into the sink that uses them, to run a row at a time.

    e = exp(x - x.max(-1, keepdims))         for each row:
    y = e / e.sum(-1, keepdims)        ->        m = max(x);  y = exp(x - m);  y /= sum(y)

A row stays in the cache from one pass to the next, and nothing of the full size is stored but the
result. All uses of what is deferred lie within the group, and nothing is written in between.
"""

from __future__ import annotations

import heapq

from vitrify import ops
from vitrify.analysis.aliasing import Memory
from vitrify.analysis.kinds import ELEMENTWISE, is_array, is_plain_elementwise
from vitrify.analysis.uses import Uses, regions_in
from vitrify.backends.native.plan.fusion import Obstacle, Plan
from vitrify.ir import Graph, Node, Region, Shape, Value
from vitrify.ops.rules import array

_MOST_NODES = 64
_MOST_REDUCTIONS = 4


def fuse_rows(graph: Graph, memory: Memory, uses: Uses, plan: Plan) -> None:
    """Adds to a plan that has deferred no reduction yet."""
    if any(map(_reduces_rows, graph.body.walk())):
        for region in regions_in(graph.body):
            for stretch in _between_writes(region, memory):
                _fuse_stretch(stretch, uses, plan)


def _between_writes(region: Region, memory: Memory) -> list[dict[Node, int]]:
    """Runs of nodes in which only the last may write, each node with its position."""
    stretches: list[dict[Node, int]] = [{}]
    for position, node in enumerate(region.nodes):
        stretches[-1][node] = position
        if memory.written_by(node):
            stretches.append({})
    return stretches


def _reduces_rows(node: Node) -> bool:
    if node.op is not ops.REDUCE:
        return False
    *leading, width = array(node.operands[0]).shape
    has_rows = any(size != 1 for size in leading)
    return has_rows and width != 1 and node.attributes["axes"] == (len(leading),)


def _adds_last_axis(node: Node) -> bool:
    if node.op is not ops.INDEX:
        return False
    pattern = node.attributes["pattern"]
    return pattern[-1:] == ("new",) and all(entry == ops.Slice() for entry in pattern[:-1])


def _fuse_stretch(positions: dict[Node, int], uses: Uses, plan: Plan) -> None:
    for sink in reversed(positions):
        if sink in plan.sinks:
            continue
        for leading, least in _ways_to_end(sink):
            group = _Group(sink, leading, plan)
            group.grow(positions, uses)
            if sum(node.op is ops.REDUCE for node in group.members) >= least:
                group.commit()
                break


def _ways_to_end(sink: Node) -> list[tuple[Shape, int]]:
    """The leading axes that a group with this sink may have, and the fewest reductions to pay."""
    if sink.op is ops.ASSIGN:
        shape = array(sink.operands[0]).shape
        return [(shape[:-1], 1)] if len(shape) > 1 and shape[-1] != 1 else []
    if _reduces_rows(sink):
        return [(array(sink.operands[0]).shape[:-1], 2)]
    if not is_plain_elementwise(sink):
        return []
    shape = array(sink.result).shape
    return [(shape[:-1], 2 if shape[-1] == 1 else 1), (shape, 2)]


class _Group:
    """Every member's result has the `leading` axes, and at most one more."""

    def __init__(self, sink: Node, leading: Shape, plan: Plan) -> None:
        self.sink, self.leading, self.plan = sink, leading, plan
        self.members = {sink}
        self.made = array(sink.operands[0] if sink.op is ops.ASSIGN else sink.result)
        self.widths = set(self.made.shape[len(leading) :]) - {1}
        # A row of the result can hold one costly value until it is filled.
        self.has_spare_row = bool(self.widths)

    def grow(self, positions: dict[Node, int], uses: Uses) -> None:
        pending, seen = [(0, self.sink)], {self.sink}
        while pending and len(self.members) < _MOST_NODES:
            _, node = heapq.heappop(pending)
            if node is not self.sink and not self.admits(node, uses):
                continue
            self.members.add(node)
            for operand in filter(is_array, node.operands):
                earlier = operand.producer
                if earlier in positions and earlier not in seen and len(earlier.results) == 1:
                    seen.add(earlier)
                    heapq.heappush(pending, (-positions[earlier], earlier))

    def admits(self, node: Node, uses: Uses) -> bool:
        users = {user for user in uses.users(node.result) if user.op is not ops.SIZE}
        if uses.is_yielded(node.result) or not users <= self.members:
            return False
        result, rank = array(node.result), len(self.leading)
        if result.shape[:rank] != self.leading:
            return False
        if not all(self.lines_up(node.result, user) for user in users):
            return False
        if _reduces_rows(node):
            count = sum(member.op is ops.REDUCE for member in self.members)
            return count < _MOST_REDUCTIONS and self.fits(array(node.operands[0]).shape)
        if _adds_last_axis(node):
            return len(result.shape) == rank + 1
        if not is_plain_elementwise(node):
            return False
        obstacle = self.plan.obstacles.get(node)
        if result.shape[rank:] in ((), (1,)):
            return obstacle in (None, Obstacle.BROADCAST, Obstacle.REPEATED)
        if obstacle is Obstacle.REPEATED and self.has_spare_row and result.dtype == self.made.dtype:
            self.has_spare_row = False
            return self.fits(result.shape)
        return obstacle is None and self.fits(result.shape)

    def lines_up(self, value: Value, user: Node) -> bool:
        """Whether the user takes the value's leading axes as its own, and only reads it."""
        if user.op is ops.ASSIGN:
            rank = len(self.made.shape)
            return value is not user.operands[0] and len(array(value).shape) == rank
        is_elementwise = user.op in ELEMENTWISE
        return not is_elementwise or len(array(value).shape) == len(array(user.result).shape)

    def fits(self, shape: Shape) -> bool:
        if shape[:-1] != self.leading or self.widths - {shape[-1]}:
            return False
        self.widths.add(shape[-1])
        return True

    def commit(self) -> None:
        plan, inner = self.plan, self.members - {self.sink}
        plan.by_rows |= {node for node in self.members if node.op is ops.REDUCE}
        plan.merged.update(dict.fromkeys(inner, self.sink))
        for node in inner:
            plan.obstacles.pop(node, None)
            if node.op is not ops.INDEX:
                plan.sinks[node] = {self.sink}
