"""Which arrays to look at around a host call that may do anything.

Native code keeps an array's sizes and address, which `resize` and the like would outdate. The call
need not be given the array: it may reach it through an object or a global.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from vitrify import ops
from vitrify.analysis.aliasing import Memory
from vitrify.analysis.kinds import is_array
from vitrify.analysis.uses import used_by
from vitrify.ir import Graph, Node, Region, Value
from vitrify.signature.host_kinds import Write, inputs_in_reach, kind_of


def find_watched(graph: Graph, memory: Memory) -> dict[Node, list[Value]]:
    """By call: the inputs read before it, and the shared arrays that are stored or used later."""
    watched: dict[Node, list[Value]] = {}
    inputs = graph.body.parameters

    def is_shared(value: Value) -> bool:
        return is_array(value) and memory.is_exposed(value)

    def visit(region: Region, around: Sequence[Value]) -> None:
        last_uses = _last_uses(region)
        held = [] if region is graph.body else list(filter(is_shared, region.parameters))
        for place, node in enumerate(region.nodes):
            held = [value for value in held if last_uses.get(value, -1) >= place]
            for inner in node.regions:
                visit(inner, [*around, *held])
            if (count := inputs_in_reach(node)) is not None:
                watched[node] = [*filter(is_array, inputs[:count]), *around, *held]
            held += filter(is_shared, node.results)

    if any(inputs_in_reach(node) is not None for node in graph.body.walk()):
        visit(graph.body, [])
    return watched


def _last_uses(region: Region) -> dict[Value, float]:
    """An outside object keeps what it was given, and staging may have taken sizes from that."""
    places: dict[Value, float] = {
        value: place for place, node in enumerate(region.nodes) for value in used_by(node)
    }
    writes = (x for x in region.walk() if x.op is ops.HOST and isinstance(kind_of(x), Write))
    kept = [*(region.results or ()), *(value for node in writes for value in node.operands)]
    return places | dict.fromkeys(kept, math.inf)
