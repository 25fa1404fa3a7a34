"""Which gathers and scatters need no pass of their own to check their indices.

An index may be in bounds by its interval, as in `table[image]` for bytes, `table[i % 256]` or
`table[clip(i, 0, 255)]`. A histogram checks its indices on the way.
"""

from __future__ import annotations

from typing import TypeAlias

from vitrify import ops
from vitrify.analysis.aliasing import Memory
from vitrify.analysis.intervals import Interval, Intervals
from vitrify.backends.native.kernels.histograms import FEWEST_VALUES
from vitrify.ir import Graph, Node
from vitrify.ops.rules import array, numeric

# A gather or scatter, and an axis of what it indexes.
Lookup: TypeAlias = tuple[Node, int]


def first_index(node: Node) -> int | None:
    """The position of the first operand that is an index, if the node has arrays as indices."""
    return {ops.GATHER: 1, ops.SCATTER: 2}.get(node.op)


def find_safe_lookups(graph: Graph, memory: Memory) -> set[Lookup]:
    intervals = Intervals(memory.may_change)
    return {
        (node, axis)
        for node in graph.body.walk()
        if (first := first_index(node))
        for axis, index in enumerate(node.operands[first:])
        if (size := array(node.operands[0]).shape[axis])
        and Interval(-size, size - 1).holds(intervals.of(index))
    }


def is_histogram(node: Node) -> bool:
    """Whether it combines what may be many real numbers into a vector, in any grouping."""
    if node.op is not ops.SCATTER:
        return False
    bins, places = array(node.operands[0]), numeric(node.operands[-1]).shape
    regroups = node.attributes["combine"] in ("add", "maximum", "minimum")
    if not regroups or bins.dtype.kind not in "iuf" or len(bins.shape) != 1 or len(places) != 1:
        return False
    return places[0] is None or places[0] >= FEWEST_VALUES
