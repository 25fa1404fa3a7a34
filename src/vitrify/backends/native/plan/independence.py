"""Which `for` loops may run their trips in any order, on several threads.

A trip may read anything, and write what it has made itself. Of an older array that the loop writes
it touches only `array[..., i + offset, ...]`, for one axis and one offset. It carries nothing to
the next trip, and needs no Python unless it fails.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import field
from typing import NamedTuple

from vitrify import ops
from vitrify.analysis.aliasing import (
    Memory,
    handed_out,
    shared_operand,
    written_operands,
)
from vitrify.analysis.kinds import REPEATING, is_array
from vitrify.analysis.uses import Uses, used_by
from vitrify.ir import OBJECT, Constant, HolderType, ListType, Node, Region, ScalarType, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.library_calls import Does
from vitrify.ops.rules import array
from vitrify.ops.views import index_key
from vitrify.signature.host_kinds import Library, kind_of

# Work is counted in simple operations.
_LEAST_WORK, _LEAST_IN_A_NESTED_TRIP, _OF_A_LIBRARY_CALL, _USUAL_COUNT = 20_000, 200, 200, 1000
_LARGEST_OWN_PRODUCT = 1 << 15
_PASS_ON = (ops.RECURSE, ops.LIST_GET, ops.LIST_POP, ops.CELL_GET)
_PICK = (ops.INDEX, ops.LOAD, ops.STORE)
_SHARED = "a trip may touch an element that another writes"
_SIGNS = {"add": 1, "subtract": -1}


class Lane(NamedTuple):
    """A trip has the elements whose index on this axis is its counter plus `sign * offset`."""

    axis: int
    sign: int = 0
    offset: Value | None = None


@lazy_dataclass
class Independent:
    """`apart` are the pairs of arrays that each run must find not to overlap."""

    lanes: dict[Value, Lane] = field(default_factory=dict)
    read: set[Value] = field(default_factory=set)  # those of `lanes` that trips may read
    apart: list[tuple[Value, Value]] = field(default_factory=list)


class Dependent(Exception):
    """Its text says what stops the loop."""


def is_worthwhile(loop: Node, is_nested: bool) -> bool:
    trip = _work_in(loop.regions[0])
    return _trips(loop) * trip >= _LEAST_WORK and (not is_nested or trip >= _LEAST_IN_A_NESTED_TRIP)


def _trips(loop: Node) -> int:
    bounds = [each.value for each in loop.operands[:3] if isinstance(each, Constant)]
    is_known = loop.op is ops.FOR and len(bounds) == 3
    return len(range(*bounds)[:_LEAST_WORK]) if is_known else _USUAL_COUNT


def _work_in(region: Region) -> int:
    total = 0
    for node in region.nodes:
        inner = max(
            (_work_in(each) for each in node.regions if each.results is not None), default=0
        )
        arrays = () if node.op is ops.INDEX else filter(is_array, node.results or node.operands[1:])
        elements = sum(math.prod(n or _USUAL_COUNT for n in array(x).shape) for x in arrays)
        total += 1 + elements + inner * (_trips(node) if node.op in REPEATING else 1)
        total += _OF_A_LIBRARY_CALL * isinstance(kind_of(node), Library)
    return total


def _usual_nodes(region: Region) -> Iterator[Node]:
    for node in region.nodes:
        yield node
        for inner in (each for each in node.regions if each.results is not None):
            yield from _usual_nodes(inner)


def find_independence(loop: Node, memory: Memory) -> Independent:
    (body,) = loop.regions
    if body.parameters[1:]:
        raise Dependent("each trip uses a value that the one before left")
    if not body.results or getattr(body.results[0], "value", None) is not True:
        raise Dependent("a trip may end it")
    for node in _usual_nodes(body):
        _require_no_python(node)
    _require_no_boxing(body)
    inside = {body.parameters[0]} | {
        value
        for node in body.walk()
        for value in (*node.results, *(p for region in node.regions for p in region.parameters))
    }
    older = [
        x for x in dict.fromkeys(used_by(loop)) if x not in inside and not isinstance(x, Constant)
    ]
    uses, found = Uses(body), Independent()
    written = [
        _older_source(x, inside)
        for node in body.walk()
        if node.op is not ops.HOST
        for x in written_operands(node)
    ]
    # What a branch or a loop gives may be any array of its class.
    unsure = {
        memory.of(x)
        for x in written
        if x in inside and (not x.producer or x.producer.op in _PASS_ON or x.producer.regions)
    }
    for value in older:
        is_written = value in written or memory.of(value) in unsure
        if isinstance(value.type, HolderType):
            _require_only_read(value, uses, is_written)
        elif is_array(value) and is_written:
            found.lanes[value] = _lane_of(value, body.parameters[0], inside, uses, found)
    for value in found.lanes:
        others = (x for x in older if x is not value and is_array(x))
        found.apart += [(value, x) for x in others if memory.of(x) is memory.of(value)]
    return found


def _older_source(value: Value, inside: set[Value]) -> Value:
    """What this is a view of, as far back as the loop's start."""
    while value in inside and value.producer and value.producer.op not in _PASS_ON:
        if (source := shared_operand(value)) is None:
            break
        value = source
    return value


def _require_no_python(node: Node) -> None:
    if isinstance(kind := kind_of(node), Library) and Does.DRAW in kind.row.does:
        raise Dependent("it draws random numbers, whose order is kept")
    kinds = [value.type for value in (*node.operands, *node.results)]
    items = [kind.item for kind in kinds if isinstance(kind, ListType)]
    keys = [word for kind in kinds for word in getattr(kind, "key", ())]
    if node.op is ops.HOST or OBJECT in (*kinds, *keys):
        raise Dependent("it calls Python, or works on its objects")
    if not all(isinstance(item, ScalarType) for item in items):
        raise Dependent("it uses a list of arrays, objects or lists")
    if node.op is ops.MATMUL and all(len(array(x).shape) > 1 for x in node.operands):
        sizes = (*array(node.operands[0]).shape, array(node.result).shape[-1])
        if None not in sizes and math.prod(filter(None, sizes)) > _LARGEST_OWN_PRODUCT:
            raise Dependent("its matrix products have threads of their own")


def _require_no_boxing(body: Region) -> None:
    """Even on the way to an error: its function has no owner for an older array."""
    for node in body.walk():
        if any(map(is_array, handed_out(node))):
            raise Dependent("it may hand an array to Python")


def _require_only_read(holder: Value, uses: Uses, is_written: bool) -> None:
    is_passed_on = uses.is_yielded(holder) or any(
        user.regions or user.op in (ops.RECURSE, ops.CELL_GET) for user in uses.users(holder)
    )
    if is_written or is_passed_on:
        raise Dependent("its trips share a list, dict, set or variable that may change")


def _lane_of(
    target: Value, counter: Value, inside: set[Value], uses: Uses, found: Independent
) -> Lane:
    lanes, pending = set(), [(target, list(range(len(array(target).shape))))]
    while pending:
        view, axes = pending.pop()  # For each of its axes, the target's that it has whole, or -1.
        if uses.is_yielded(view):
            raise Dependent(_SHARED)
        for user in uses.users(view):
            if user.op is ops.SIZE:
                continue
            if (
                user.operands.count(view) > 1
                or user.operands[0] is not view
                or user.op not in _PICK
            ):
                raise Dependent(_SHARED)
            own, left = _picked(user, axes, counter, inside)
            if user.op is not ops.STORE and _may_be_read(user, uses):
                found.read.add(target)
            if own or user.op is not ops.INDEX:
                lanes.add(frozenset(own))
            else:
                pending.append((user.result, left))
    common = frozenset.intersection(*lanes) if lanes else frozenset()
    if not common:
        raise Dependent(_SHARED)
    axis, sign, offset = min(common, key=lambda lane: lane[0])
    return Lane(axis, sign, Constant(offset) if isinstance(offset, int) else offset)


def _may_be_read(picker: Node, uses: Uses) -> bool:
    if picker.op is ops.LOAD or uses.is_yielded(view := picker.result):
        return True
    return any(
        user.op not in (ops.STORE, ops.ASSIGN, ops.SIZE, ops.INDEX)
        or view in user.operands[1:]
        or (user.op is ops.INDEX and _may_be_read(user, uses))
        for user in uses.users(view)
    )


def _picked(
    node: Node, axes: list[int], counter: Value, inside: set[Value]
) -> tuple[list[tuple[int, int, Value | int | None]], list[int]]:
    """The lanes that an access keeps to, and the axes that it leaves."""
    if node.op is ops.INDEX:
        key = index_key(node.attributes["pattern"], node.operands[1:])
    else:
        key = node.operands[-len(axes) :] if axes else []
    lanes, left, remaining = [], [], iter(axes)
    for entry in key:
        axis = -1 if entry is None else next(remaining)
        if isinstance(entry, Value):
            if axis >= 0 and (shift := _shift_of(entry, counter, inside)):
                lanes.append((axis, *shift))
        else:
            left.append(axis if entry == slice(None) else -1)
    return lanes, [*left, *remaining]


def _shift_of(
    index: Value, counter: Value, inside: set[Value]
) -> tuple[int, Value | int | None] | None:
    if index is counter:
        return 0, None
    node = index.producer
    if (
        index not in inside
        or node is None
        or node.op.name not in _SIGNS
        or index.type != counter.type
    ):
        return None
    first, second = node.operands[
        :: -1 if node.op.name == "add" and node.operands[1] is counter else 1
    ]
    if first is not counter or second in inside:
        return None
    return _SIGNS[node.op.name], int(second.value) if isinstance(second, Constant) else second
