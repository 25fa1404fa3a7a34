"""When the memory and objects that a node holds can be let go.

A view or a deferred node holds nothing of its own, but keeps its operands alive.
"""

from __future__ import annotations

from collections import defaultdict

from vitrify.ir import Effect, Graph, Node, Region, ScalarType, Value


def find_last_uses(graph: Graph, deferred: set[Node]) -> dict[Node, list[Node]]:
    """For each node, the nodes of its region whose results are not needed after it.

    Nodes that the region's own results depend on are not listed.
    """
    expiring: defaultdict[Node, list[Node]] = defaultdict(list)

    def scan(region: Region) -> list[Value]:
        """Gives the values that the region takes from those around it."""
        end = len(region.nodes)
        last_use = dict.fromkeys(region.results or (), end)
        for position in reversed(range(end)):
            node = region.nodes[position]
            death = max([position, *(last_use.pop(result, 0) for result in node.results)])
            if death < end:
                expiring[region.nodes[death]].append(node)
            borrows = node in deferred or Effect.ALIASES in node.op.effects
            used = list(node.operands)
            for inner in node.regions:
                used += scan(inner)
            for value in used:
                if not isinstance(value.type, ScalarType):
                    last_use[value] = max(last_use.get(value, 0), death if borrows else position)
        return list(last_use.keys() - region.parameters)

    scan(graph.body)
    return expiring
