"""Finds the integer-array indices that cannot be out of bounds, and so need no pass to check them.

    table: f64[256];  table[image: u8[...]],  table[i % 256],  table[clip(i, 0, 255)]

Each integer value gets an interval. An array that may be written has only that of its dtype.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from vitrify import ops
from vitrify.analysis.aliasing import Memory
from vitrify.analysis.kinds import STRIDED_VIEWS, is_array
from vitrify.ir import ArrayType, Constant, Graph, Node, ScalarType, Value
from vitrify.ops.rules import array, numeric

# A gather or scatter, and an axis of what it indexes.
Lookup: TypeAlias = tuple[Node, int]


class _Interval(NamedTuple):
    low: int
    high: int

    def holds(self, other: _Interval) -> bool:
        return self.low <= other.low and other.high <= self.high


def _larger(a: _Interval, b: _Interval) -> _Interval:
    return _Interval(max(a.low, b.low), max(a.high, b.high))


def _smaller(a: _Interval, b: _Interval) -> _Interval:
    return _Interval(min(a.low, b.low), min(a.high, b.high))


def _masked(*operands: _Interval) -> _Interval | None:
    highs = [operand.high for operand in operands if operand.low >= 0]
    return _Interval(0, min(highs)) if highs else None


_RULES: dict[str, Callable[..., _Interval | None]] = {
    "add": lambda a, b: _Interval(a.low + b.low, a.high + b.high),
    "subtract": lambda a, b: _Interval(a.low - b.high, a.high - b.low),
    "maximum": _larger,
    "minimum": _smaller,
    "clip": lambda x, low, high: _smaller(_larger(x, low), high),
    "where": lambda _, a, b: _Interval(min(a.low, b.low), max(a.high, b.high)),
    "remainder": lambda _, b: _Interval(0, b.high - 1) if b.low > 0 else None,
    "bitwise_and": _masked,
}
_KEEP_ELEMENTS = STRIDED_VIEWS | {ops.CAST, ops.COPY, ops.RESHAPE, ops.FULL}


def first_index(node: Node) -> int | None:
    """The position of the first operand that is an index, if the node has arrays as indices."""
    return {ops.GATHER: 1, ops.SCATTER: 2}.get(node.op)


def find_safe_lookups(graph: Graph, memory: Memory) -> set[Lookup]:
    nodes = list(graph.body.walk())
    lookups = {node: first for node in nodes if (first := first_index(node))}
    known: dict[Value, _Interval] = {}
    for node in nodes if lookups else ():
        if len(node.results) == 1 and _is_fixed_integer(node.result, memory):
            found = _of_result(node, known)
            if found and _of_dtype(node.result).holds(found):  # Otherwise it may wrap.
                known[node.result] = found
    return {
        (node, axis)
        for node, first in lookups.items()
        for axis, index in enumerate(node.operands[first:])
        if (size := array(node.operands[0]).shape[axis])
        and _Interval(-size, size - 1).holds(_of(index, known))
    }


def _is_whole(value: Value) -> bool:
    return isinstance(value.type, ArrayType | ScalarType) and value.type.dtype.kind in "biu"


def _is_fixed_integer(value: Value, memory: Memory) -> bool:
    may_change = is_array(value) and (memory.is_stored_to(value) or memory.escapes(value))
    return _is_whole(value) and numeric(value).dtype.kind != "b" and not may_change


def _of_dtype(value: Value) -> _Interval:
    dtype = numeric(value).dtype
    return (
        _Interval(0, 1)
        if dtype.kind == "b"
        else _Interval(np.iinfo(dtype).min, np.iinfo(dtype).max)
    )


def _of(value: Value, known: dict[Value, _Interval]) -> _Interval:
    if isinstance(value, Constant):
        return _Interval(int(value.value), int(value.value))
    return known.get(value) or _of_dtype(value)


def _of_result(node: Node, known: dict[Value, _Interval]) -> _Interval | None:
    if node.op in (ops.IOTA, ops.ARG_REDUCE):
        counted = node.result if node.op is ops.IOTA else node.operands[0]
        size = array(counted).shape[node.attributes.get("axis", 0)]
        return _Interval(0, size - 1) if size else None
    if node.op in _KEEP_ELEMENTS and _is_whole(node.operands[0]):
        return _of(node.operands[0], known)
    if node.op.name in _RULES:
        return _RULES[node.op.name](*(_of(operand, known) for operand in node.operands))
    return None
