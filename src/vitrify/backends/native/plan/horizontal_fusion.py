"""Stores neighbouring elementwise results of one shape in one loop nest.

    t = exp(x); a = t + y; b = t * y      ->      for i: t = exp(x[i]); a[i] = ...; b[i] = ...

What they share is loaded and computed once, and stored only if something else needs it. Nothing
between them writes, makes an array, or reads one of them other than element for element.
"""

from __future__ import annotations

from vitrify import ops
from vitrify.analysis.kinds import ELEMENTWISE, STRIDED_VIEWS, is_array, is_plain_elementwise
from vitrify.analysis.uses import Uses, regions_in
from vitrify.backends.native.plan.fusion import Obstacle, Plan
from vitrify.ir import Graph, Node, Region, Value
from vitrify.ops.rules import array

# More would not fit the registers, or the prefetcher's streams.
_MOST_NODES, _MOST_RESULTS = 128, 4
_VIEWS = STRIDED_VIEWS | {ops.RESHAPE}


def join_siblings(graph: Graph, uses: Uses, plan: Plan) -> None:
    """Adds to a plan whose rows are already fused."""
    by_rows = set(plan.merged.values())
    for region in regions_in(graph.body):
        for group in _groups(region, plan, by_rows):
            group.commit(uses)


def _groups(region: Region, plan: Plan, by_rows: set[Node]) -> list[_Group]:
    groups = [_Group(plan)]
    for node in region.nodes:
        is_sink = is_plain_elementwise(node) and node not in plan.sinks and node not in by_rows
        if is_sink and None not in array(node.result).shape:
            if not groups[-1].takes(node):
                groups.append(_Group(plan))
                groups[-1].takes(node)
        elif groups[-1].members and not groups[-1].waits_for(node):
            groups.append(_Group(plan))
    return [group for group in groups if len(group.members) > 1]


class _Group:
    """`late` are the values that do not exist until the last member has run."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.members: list[Node] = []
        self.computed: set[Value] = set()
        self.late: set[Value] = set()

    def upstream(self, sink: Node) -> set[Value]:
        """The sink's result, and all the arrays that its loop would compute or read."""
        found, pending = {sink.result}, [sink]
        while pending:
            for operand in filter(is_array, pending.pop().operands):
                earlier = operand.producer
                is_lazy = earlier and (earlier in self.plan.sinks or earlier.op in _VIEWS)
                if operand not in found and earlier and is_lazy:
                    pending.append(earlier)
                found.add(operand)
        return found

    def takes(self, sink: Node) -> bool:
        used = self.upstream(sink)
        if any(v.producer in self.plan.sinks and v.producer.op is ops.CONCATENATE for v in used):
            return False
        if self.members:
            results = sum(self.plan.obstacles[m] is not Obstacle.REPEATED for m in self.members)
            has_room = results < _MOST_RESULTS and len(used | self.computed) <= _MOST_NODES
            if not (has_room and self.has_our_shape(sink) and used & self.computed):
                return False
        self.members.append(sink)
        self.computed |= used
        self.late.add(sink.result)
        return True

    def has_our_shape(self, node: Node) -> bool:
        return array(node.result).shape == array(self.members[0].result).shape

    def waits_for(self, node: Node) -> bool:
        """Whether the members can be stored after this node instead of before it."""
        if node.op in (ops.SIZE, ops.CHECK):
            return True
        if self.late.isdisjoint(node.operands):
            is_scalar = node.op in ELEMENTWISE and not is_array(node.result)
            return is_scalar or node in self.plan.sinks or node.op in (*STRIDED_VIEWS, ops.LOAD)
        if node in self.plan.sinks and is_plain_elementwise(node) and self.has_our_shape(node):
            self.late.add(node.result)
            return True
        return False

    def commit(self, uses: Uses) -> None:
        plan, last = self.plan, self.members[-1]
        for member in self.members[:-1]:
            plan.merged[member] = last
        for member in self.members[-2::-1]:
            readers = (user for user in uses.users(member.result) if user.op is not ops.SIZE)
            is_private = all(plan.kernels_of(reader) == {last} for reader in readers)
            if is_private and plan.obstacles[member] is Obstacle.REPEATED:
                del plan.obstacles[member]
                plan.sinks[member] = {last}
        plan.siblings.update((node, last) for node in self.members if node not in plan.sinks)
