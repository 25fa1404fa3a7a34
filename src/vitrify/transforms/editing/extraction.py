"""The part of a program that some of its values need."""

from __future__ import annotations

from collections.abc import Sequence

from vitrify import ops
from vitrify.analysis.aliasing import Memory, is_reference, written_operands
from vitrify.analysis.uses import used_by
from vitrify.ir import Graph, Node, Region, Value
from vitrify.passes.rewriter import Rewriter
from vitrify.transforms.editing.matching import may_change


def at_top_level(graph: Graph, versions: Sequence[Value]) -> Value | None:
    """The value that is, on every path, one of these versions of an operation's result."""
    found = set(versions)
    for node in reversed(list(graph.body.walk())):
        arms = [arm.results for arm in node.regions if arm.results is not None]
        for result, *given in zip(node.results, *arms, strict=False) if node.op is ops.IF else ():
            found |= {result} if found.issuperset(given) else set()
    return next((x for node in graph.body.nodes for x in node.results if x in found), None)


def is_overwritten(graph: Graph, value: Value) -> bool:
    nodes, memory = graph.body.nodes, Memory(graph)
    later = Region(nodes=nodes[nodes.index(value.producer) + 1 :]) if value.producer else Region()
    return is_reference(value) and any(_writes(node, [value], memory) for node in later.walk())


def _writes(node: Node, values: Sequence[Value], memory: Memory) -> bool:
    return bool(written_operands(node)) and may_change(node, values, memory)


def needed_for(graph: Graph, results: Sequence[Value]) -> Graph:
    """Earlier checks stay, since later nodes may rely on them."""
    needed, memory = dict.fromkeys(results), Memory(graph)
    kept: list[Node] = []
    for node in reversed(graph.body.nodes):
        inside = list(Region(nodes=[node]).walk())
        if any(each in needed for each in node.results) or (
            kept and (_only_checks(node) or any(_writes(x, list(needed), memory) for x in inside))
        ):
            kept.append(node)
            needed |= dict.fromkeys(used_by(node))
    return Rewriter().run(
        Graph(graph.name, Region(graph.body.parameters, kept[::-1], list(results)))
    )


def _only_checks(node: Node) -> bool:
    return node.op is ops.CHECK or (
        node.op is ops.IF and any(x.results is None for x in node.regions)
    )
