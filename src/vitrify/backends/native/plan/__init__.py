"""What lowering decides before it emits anything: what is stored, and for how long."""

from __future__ import annotations

from collections.abc import Callable

from vitrify.analysis.aliasing import Memory
from vitrify.analysis.uses import Uses
from vitrify.backends.native.plan.fusion import Plan, plan_fusion
from vitrify.backends.native.plan.horizontal_fusion import join_siblings
from vitrify.backends.native.plan.row_fusion import fuse_rows
from vitrify.ir import Graph, Node


def plan_kernels(graph: Graph, memory: Memory, cost: Callable[[Node], int]) -> Plan:
    uses = Uses(graph.body)
    plan = plan_fusion(graph, memory, uses, cost)
    fuse_rows(graph, memory, uses, plan)
    join_siblings(graph, uses, plan)
    return plan
