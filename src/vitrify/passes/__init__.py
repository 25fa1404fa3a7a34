"""Program to program, and the analyses that tell a back end how to run the outcome.

A pass leaves its argument as it was, and gives a program that does the same: values, writes, host
calls and errors, in the same order.
"""

from __future__ import annotations

from collections.abc import Callable

from vitrify.ir import Graph
from vitrify.ops.tensors import uses_tensors
from vitrify.passes.common_arrays import share_common_arrays
from vitrify.passes.dead_code import remove_dead_code
from vitrify.passes.masks import spread_masked_work
from vitrify.passes.memory import Memory
from vitrify.passes.product_batches import batch_products
from vitrify.passes.product_pairs import pair_products
from vitrify.passes.simplify import simplify
from vitrify.passes.slabs import run_by_slabs
from vitrify.passes.widening import widen_loops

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
    for run in TENSOR_PASSES if uses_tensors(graph) else PASSES:
        graph = run(graph)
    return graph


# These hold only where the inputs that are written are writable and overlap no other input.
LOOP_PASSES: tuple[Callable[[Graph, Memory], Graph], ...] = (
    widen_loops,
    batch_products,
    pair_products,
    run_by_slabs,
)


def restructure_loops(graph: Graph) -> Graph:
    for run in LOOP_PASSES:
        changed = run(graph, Memory(graph, separate_inputs=True))
        if changed is not graph:
            graph = remove_dead_code(simplify(changed))
    return graph
