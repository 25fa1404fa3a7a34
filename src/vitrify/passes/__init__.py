"""Program to program.

A pass leaves its argument as it was, and gives a program that does the same: values, writes, host
calls and errors, in the same order.
"""

from __future__ import annotations

from collections.abc import Callable

from vitrify.ir import Graph
from vitrify.ops.tensors import uses_tensors
from vitrify.passes.common_arrays import share_common_arrays
from vitrify.passes.dead_code import remove_dead_code
from vitrify.passes.predication import spread_masked_work
from vitrify.passes.simplify import simplify
from vitrify.passes.write_back import write_back_after_loops

PASSES: tuple[Callable[[Graph], Graph], ...] = (
    simplify,
    remove_dead_code,
    share_common_arrays,
    spread_masked_work,
    simplify,
    remove_dead_code,
)
# The others reason about memory, and do not know what tensors share. These keep each tensor op.
TENSOR_PASSES: tuple[Callable[[Graph], Graph], ...] = (simplify, remove_dead_code) * 2


def optimize(graph: Graph) -> Graph:
    for run in (write_back_after_loops, *(TENSOR_PASSES if uses_tensors(graph) else PASSES)):
        graph = run(graph)
    return graph
