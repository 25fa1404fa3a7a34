"""Which arrays are in C order on every path, so that branches and loops need carry no strides."""

from __future__ import annotations

import enum
from collections import defaultdict

from vitrify import ops
from vitrify.analysis.kinds import ELEMENTWISE, is_array, merges
from vitrify.ir import Graph, Node, Undefined, Value
from vitrify.ops.rules import array


class Contiguity(enum.IntEnum):
    UNKNOWN = 0
    ORDERED = 1  # strides fall from the first axis to the last
    DENSE = 2  # C-contiguous


_ALWAYS_DENSE = frozenset(
    [ops.EMPTY, ops.FULL, ops.IOTA, ops.LITERAL, ops.PACK, ops.CONTIGUOUS, ops.ARG_REDUCE]
)
_FOLLOW_THEIR_OPERANDS = ELEMENTWISE | {
    *(ops.EMPTY_AS, ops.EMPTY_LIKE, ops.FULL_LIKE, ops.COPY, ops.CONCATENATE),
    *(ops.REDUCE, ops.ACCUMULATE, ops.MATMUL, ops.GATHER, ops.COMPRESS),
}


def find_contiguity(graph: Graph) -> dict[Value, Contiguity]:
    """Starts from the best for every array, and lowers it until nothing changes."""
    found: defaultdict[Value, Contiguity] = defaultdict(lambda: Contiguity.DENSE)
    users: defaultdict[Value, list[Node]] = defaultdict(list)
    pending = list(graph.body.walk())[::-1]
    for node in pending:
        yielded = [value for region in node.regions for value in region.results or ()]
        for value in filter(is_array, node.operands + yielded):
            users[value].append(node)

    def lower(value: Value, level: Contiguity) -> None:
        if len(array(value).shape) < 2:
            level = max(level, Contiguity.ORDERED)
        if level < found[value]:
            found[value] = level
            pending.extend(users[value])

    for parameter in filter(is_array, graph.body.parameters):
        lower(parameter, Contiguity.DENSE if array(parameter).contiguous else Contiguity.UNKNOWN)
    while pending:
        node = pending.pop()
        if node.regions:
            for merged, sources in merges(node):
                levels = [found[value] for value in sources if not isinstance(value, Undefined)]
                if is_array(merged) and levels:
                    lower(merged, min(levels))
        else:
            operands = min(map(found.__getitem__, filter(is_array, node.operands)), default=None)
            for result in filter(is_array, node.results):
                lower(result, _of_result(node, operands or Contiguity.UNKNOWN))
    return found


def _of_result(node: Node, operands: Contiguity) -> Contiguity:
    if node.op in _ALWAYS_DENSE or node.attributes.get("order") == "C":
        return Contiguity.DENSE
    if node.op in _FOLLOW_THEIR_OPERANDS:
        rank = len(array(node.result).shape)
        has_no_choice = rank < (3 if node.op is ops.MATMUL else 2)
        return Contiguity.DENSE if has_no_choice or operands else Contiguity.UNKNOWN
    if node.op is ops.RESHAPE and operands is Contiguity.DENSE:
        return operands
    if node.op is ops.INDEX:
        keeps_rows = _takes_whole_rows(node) and operands is Contiguity.DENSE
        return operands if keeps_rows else min(operands, Contiguity.ORDERED)
    return Contiguity.UNKNOWN


def _takes_whole_rows(node: Node) -> bool:
    """Whether an index is like `x[i, a:b, :, :]`."""
    entries = [entry for entry in node.attributes["pattern"] if entry != "new"]
    while entries and entries[0] == "int":
        del entries[0]
    return not entries or (not entries[0].step and all(e == ops.Slice() for e in entries[1:]))
