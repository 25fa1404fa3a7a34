"""Which arrays to look at around a host call that may do anything.

A program keeps an array's sizes, and native code its address, which `resize` and the like would
outdate. The call need not be given the array: it may reach it through an object or a global.
"""

from __future__ import annotations

from collections.abc import Sequence

from vitrify import ops
from vitrify.analysis.aliasing import Memory
from vitrify.analysis.kinds import REPEATING, is_array
from vitrify.analysis.uses import regions_in, used_by
from vitrify.ir import Graph, Node, Region, Value
from vitrify.signature.host_kinds import may_do_anything


def find_watched(graph: Graph, memory: Memory) -> dict[Node, list[Value]]:
    """By call, the arrays that Python may have and that are used later."""
    watched: dict[Node, list[Value]] = {}

    def is_shared(value: Value) -> bool:
        return is_array(value) and memory.is_exposed(value)

    def visit(region: Region, around: Sequence[Value]) -> None:
        """What is `around` is needed after the region, or in its next pass."""
        last_uses = {x: place for place, node in enumerate(region.nodes) for x in used_by(node)}
        last_uses |= dict.fromkeys(region.results or (), len(region.nodes))
        later = {x for node in region.walk() for x in node.results}
        later |= {x for inner in regions_in(Region(nodes=region.nodes)) for x in inner.parameters}
        held = [x for x in last_uses if is_shared(x) and x not in later]
        for place, node in enumerate(region.nodes):
            goes_back = node.op in REPEATING or node.op is ops.TRY  # or on to a handler
            held = [x for x in held if last_uses.get(x, -1) >= place]
            needed = [x for x in held if goes_back or last_uses[x] > place]
            for inner in node.regions:
                visit(inner, [*around, *needed])
            if may_do_anything(node):
                watched[node] = [*around, *needed]
            held += filter(is_shared, node.results)

    if any(map(may_do_anything, graph.body.walk())):
        visit(graph.body, [])
    return watched
