"""The kinds of op that passes tell apart."""

from __future__ import annotations

from vitrify import ops
from vitrify.ir import ArrayType, ListType, Node, Op, Region, ScalarType, TableType, Value
from vitrify.ops.derivatives import CUSTOM
from vitrify.ops.elementwise import may_see_negative_power
from vitrify.ops.recursion import calls_in

ELEMENTWISE: frozenset[Op] = frozenset([*ops.ELEMENTWISE.values(), ops.CAST])

# Each axis of the source follows at most one axis of the view, and no element is read.
STRIDED_VIEWS = frozenset([ops.INDEX, ops.TRANSPOSE, ops.BROADCAST_TO, ops.DIAGONAL])

LOOPS = frozenset([ops.FOR, ops.WHILE])
REPEATING = LOOPS | {ops.RECURSION}


def is_array(value: Value) -> bool:
    return isinstance(value.type, ArrayType)


def is_plain_elementwise(node: Node) -> bool:
    """Whether it makes an array, and has no need to look at an element beforehand."""
    return node.op in ELEMENTWISE and is_array(node.result) and not may_see_negative_power(node)


def why_no_export(node: Node) -> tuple[str, str] | None:
    """What this node does that no exported format has, and a way out."""
    kinds = [value.type for value in (*node.operands, *node.results)]
    if any(isinstance(kind, TableType) for kind in kinds):
        return "a dict or set whose keys data decides", "Keep the entries in arrays."
    if any(isinstance(getattr(kind, "item", None), ListType) for kind in kinds):
        return "a list of lists that grow", "Keep the rows in an array, with their lengths."
    if node.op in (ops.TEXT_CODES, ops.TEXT_OF, ops.DECODE, ops.ENCODE):
        return "strings or records", "Pass their numbers as arrays."
    if node.op is ops.RECURSION:
        return "a recursion that array values end", "Write it as a loop."
    return None


def carried(loop: Node) -> list[tuple[Value, Value, Value | None]]:
    """For each value a loop carries: the initial one, the parameter, and the next if any."""
    (body,) = loop.regions
    initial = loop.operands[3:] if loop.op is ops.FOR else loop.operands
    parameters = body.parameters[len(body.parameters) - len(initial) :]
    updates = [None] * len(initial) if body.results is None else body.results[1:]
    return list(zip(initial, parameters, updates, strict=True))


def merges(node: Node) -> list[tuple[Value, list[Value]]]:
    """Each value that a node with regions defines, and the values that it can be a copy of."""
    if node.op is ops.RECURSION:
        (body,), calls = node.regions, list(calls_in(node.regions[0]))
        given = zip(*(each.operands for each in (node, *calls)), strict=True)
        found = list(zip(body.parameters, map(list, given), strict=True))
        results = (zip(each.results, body.results or (), strict=False) for each in (node, *calls))
        return found + [(result, [source]) for pairs in results for result, source in pairs]
    if node.op is CUSTOM:
        return [(result, [x]) for result, x in zip(node.results, node.operands, strict=False)]
    if node.op not in LOOPS:
        yielded = [region.results for region in node.regions if region.results is not None]
        return [(result, [row[i] for row in yielded]) for i, result in enumerate(node.results)]
    found = [
        (parameter, [initial] if update is None else [initial, update])
        for initial, parameter, update in carried(node)
    ]
    return found + [(result, [pair[0]]) for result, pair in zip(node.results, found, strict=False)]


def fails_only_by_checks(region: Region) -> bool:
    """Whether it only computes with numbers and sizes, and nothing but a check can raise."""
    return all(map(_only_computes, region.nodes))


def _only_computes(node: Node) -> bool:
    if node.op is ops.IF:
        return all(map(fails_only_by_checks, node.regions))
    is_arithmetic = node.op in (ops.CAST, ops.WHERE, ops.SIZE) or node.op.name in ops.ELEMENTWISE
    are_scalars = all(isinstance(result.type, ScalarType) for result in node.results)
    return node.op is ops.CHECK or (is_arithmetic and are_scalars and not node.op.raises(node))
