"""Which arrays may become Python objects, so that `is` could tell one of them from another.

Each of these must be one object of its own, however often it is handed out:

    a = x.T; b = x.T; return a, b             two objects, so the views are not merged
    a = x.T; return (a if c else x), a        one object if `c`, so it is made at `x.T`
"""

from __future__ import annotations

from vitrify import ops
from vitrify.analysis.aliasing import handed_out
from vitrify.analysis.kinds import is_array, merges
from vitrify.ir import Graph, Value


def find_visible_arrays(graph: Graph) -> set[Value]:
    pending = list(graph.body.results or ())
    may_be: dict[Value, list[Value]] = {}
    for node in graph.body.walk():
        if node.regions:
            may_be.update(merges(node))
        elif node.op is ops.CONTIGUOUS:
            may_be[node.result] = node.operands
        else:
            pending += handed_out(node)
    visible: set[Value] = set()
    while pending:
        value = pending.pop()
        if is_array(value) and value not in visible:
            visible.add(value)
            pending += may_be.get(value, ())
    return visible
