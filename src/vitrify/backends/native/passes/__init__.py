"""Rewrites of loops, for programs whose written inputs are writable and overlap no other."""

from __future__ import annotations

from collections.abc import Callable

from vitrify.analysis.aliasing import Memory
from vitrify.backends.native.passes.column_copies import copy_columns
from vitrify.backends.native.passes.loop_tiling import tile_loops
from vitrify.backends.native.passes.loop_vectorization import vectorize_loops
from vitrify.backends.native.passes.product_batches import batch_products
from vitrify.backends.native.passes.product_pairs import pair_products
from vitrify.ir import Graph
from vitrify.passes.dead_code import remove_dead_code
from vitrify.passes.simplify import simplify

LOOP_PASSES: tuple[Callable[[Graph, Memory], Graph], ...] = (
    vectorize_loops,
    copy_columns,
    batch_products,
    pair_products,
    tile_loops,
)


def restructure_loops(graph: Graph) -> Graph:
    for run in LOOP_PASSES:
        changed = run(graph, Memory(graph, separate_inputs=True))
        if changed is not graph:
            graph = remove_dead_code(simplify(changed))
    return graph
