"""Which arrays are in C order on every path."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Callable
from functools import cache

from vitrify import ops
from vitrify.analysis.kinds import ELEMENTWISE, REPEATING, is_array, merges
from vitrify.ir import Graph, Node, Region, Value
from vitrify.ops.rules import array


class Contiguity(enum.IntEnum):
    UNKNOWN = 0
    ORDERED = 1  # strides fall from axis to axis, so what is computed from it is dense
    DENSE = 2  # C-contiguous


_FARTHEST_LOOK = 12
_ALWAYS_DENSE = frozenset(
    [ops.EMPTY, ops.FULL, ops.IOTA, ops.LITERAL, ops.PACK, ops.CONTIGUOUS, ops.ARG_REDUCE]
)
_FOLLOW_THEIR_OPERANDS = ELEMENTWISE | {
    *(ops.EMPTY_AS, ops.EMPTY_LIKE, ops.FULL_LIKE, ops.COPY, ops.CONCATENATE),
    *(ops.REDUCE, ops.ACCUMULATE, ops.MATMUL, ops.GATHER, ops.COMPRESS),
}


def find_contiguity(graph: Graph) -> dict[Value, Contiguity]:
    """For a whole program. Each array starts from the best, and is lowered until none changes."""
    found: defaultdict[Value, Contiguity] = defaultdict(lambda: Contiguity.DENSE)

    def visit(region: Region) -> None:
        for node in region.nodes:
            if not node.regions:
                found.update(describe(node.results))
                continue
            merge(node)
            while True:
                for inner in node.regions:
                    visit(inner)
                if not merge(node) or node.op not in REPEATING:
                    break

    def describe(values: list[Value]) -> dict[Value, Contiguity]:
        return {value: _of(value, found.__getitem__) for value in filter(is_array, values)}

    def merge(node: Node) -> bool:
        """Says whether anything was lowered."""
        changed = False
        for merged, sources in merges(node):
            least = min(map(found.__getitem__, sources), default=Contiguity.DENSE)
            if is_array(merged) and least < found[merged]:
                found[merged], changed = least, True
        return changed

    found.update(describe(graph.body.parameters))
    visit(graph.body)
    return found


def contiguity_of(value: Value) -> Contiguity:
    """For a program that is still being built: what the last few ops that made an array show."""

    @cache
    def look(value: Value, depth: int) -> Contiguity:
        return _of(value, lambda source: look(source, depth - 1) if depth else Contiguity.UNKNOWN)

    return look(value, _FARTHEST_LOOK) if is_array(value) else Contiguity.DENSE


def _of(value: Value, of_operand: Callable[[Value], Contiguity]) -> Contiguity:
    if value.producer:
        level = _of_result(value.producer, of_operand)
    else:
        level = Contiguity.DENSE if array(value).contiguous else Contiguity.UNKNOWN
    has_one_axis = sum(size != 1 for size in array(value).shape) < 2
    return max(level, Contiguity.ORDERED) if has_one_axis else level


def _of_result(node: Node, of_operand: Callable[[Value], Contiguity]) -> Contiguity:
    if node.op in _ALWAYS_DENSE or node.attributes.get("order") == "C":
        return Contiguity.DENSE
    if node.op in _FOLLOW_THEIR_OPERANDS:
        has_no_choice = len(array(node.result).shape) < (3 if node.op is ops.MATMUL else 2)
        if has_no_choice or all(map(of_operand, filter(is_array, node.operands))):
            return Contiguity.DENSE
    elif node.op is ops.RESHAPE and of_operand(node.operands[0]) is Contiguity.DENSE:
        return Contiguity.DENSE
    elif node.op is ops.INDEX:
        source = of_operand(node.operands[0])
        return source if _takes_whole_rows(node) else min(source, Contiguity.ORDERED)
    return Contiguity.UNKNOWN


def _takes_whole_rows(node: Node) -> bool:
    """Whether an index is like `x[i, a:b, :, :]`."""
    entries = [entry for entry in node.attributes["pattern"] if entry != "new"]
    while entries and entries[0] == "int":
        del entries[0]
    return not entries or (not entries[0].step and all(e == ops.Slice() for e in entries[1:]))


def is_dense(value: Value) -> bool:
    return contiguity_of(value) is Contiguity.DENSE
