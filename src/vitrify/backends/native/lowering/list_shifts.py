"""A loop that only moves the items of lists along, as `insert` and slices do, is one `memmove`.

    for i in range(last, first, -1):    ->    items[first + 1 : last + 1] = items[first:last]
        items[i] = items[i - 1]

The loop itself still runs where an index is negative or too large, or where it would read what it
has written.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

from vitrify import ops
from vitrify.backends.native.llvm import I32, I64, NULL, PTR, Value, const
from vitrify.backends.native.lowering.walker import Lowering
from vitrify.backends.native.runtime import cpython
from vitrify.backends.native.values.number_lists import Numbers, holds_lists, number_type
from vitrify.ir import INT, Constant, Node
from vitrify.ir import Value as Named

_SIGNS = {ops.ELEMENTWISE["add"]: 1, ops.ELEMENTWISE["subtract"]: -1}
_FEW = 16  # Fewer items are moved as quickly one by one.


class Shift(NamedTuple):
    lists: list[Named]
    source: Named  # the counter, or that plus or minus what the loop does not change
    target: Named


def shift_in(loop: Node) -> Shift | None:
    (body,), step = loop.regions, loop.operands[2]
    counter, *carried = body.parameters
    if carried or not (isinstance(step, Constant) and step.value in (1, -1)):
        return None
    if not body.results or getattr(body.results[0], "value", None) is not True:
        return None
    gets, sets = ([n for n in body.nodes if n.op is op] for op in (ops.LIST_GET, ops.LIST_SET))
    sums = [node for node in body.nodes if node not in gets and node not in sets]
    inside = {counter, *(result for node in body.nodes for result in node.results)}
    if not gets or len(gets) != len(sets) or any(holds_lists(n.operands[0].type) for n in gets):
        return None
    for node in sums:
        if node.op not in _SIGNS or node.operands[0] is not counter:
            return None
        if node.operands[1] in inside or node.result.type != INT:
            return None
    shift = Shift([get.operands[0] for get in gets], gets[0].operands[1], sets[0].operands[1])
    indices = {counter, *(node.result for node in sums)}
    moves = [(*get.operands, *put.operands) for get, put in zip(gets, sets, strict=True)]
    wanted = [
        (items, shift.source, items, shift.target, get.result)
        for items, get in zip(shift.lists, gets, strict=True)
    ]
    is_plain = indices == {counter, shift.source, shift.target} and inside.isdisjoint(shift.lists)
    return shift if is_plain and moves == wanted else None


def trips_left(lowering: Lowering, loop: Node, start: Value, step: Value, count: Value) -> Value:
    """Does all of the loop's work at once, if it is a shift that allows it."""
    if (shift := shift_in(loop)) is None:
        return count
    frame, f = lowering.frame, lowering.f
    lowest = start if step.constant == 1 else start - count + 1

    def word(value: Named) -> Value:
        native = lowering.native_of(value)
        assert isinstance(native, Value)
        return native

    def first_place(index: Named) -> Value:
        node = index.producer
        if node not in loop.regions[0].nodes or node is None:
            return lowest
        return lowest + f.cast(word(node.operands[1]), I64) * _SIGNS[node.op]

    source, target = first_place(shift.source), first_place(shift.target)
    distance = (source - target) * step
    is_safe = (count > _FEW) & (lowest >= 0) & (f.minimum(source, target) >= 0)
    is_safe &= (distance > 0) & (distance <= count)
    for first, second in itertools.combinations(shift.lists, 2):
        is_safe &= word(first) != word(second)
    left = f.variable(I64, count)
    with f.if_(is_safe):
        holders = [_holder(lowering, items, word(items)) for items in shift.lists]
        furthest = f.maximum(source, target)
        for holder in holders:
            length = (
                holder.length() if isinstance(holder, Numbers) else cpython.list_length(f, holder)
            )
            is_safe &= furthest <= length - count
        with f.if_(is_safe):
            for holder in holders:
                _move(lowering, holder, source, target, count)
            frame.charge(count)
            left.set(const(I64, 0))
    return frame.ranges.note(left.get(), 0, frame.ranges.of(count)[1])


def _holder(lowering: Lowering, items: Named, native: Value) -> Numbers | Value:
    item = number_type(items.type)
    return Numbers(lowering.f, native, item.dtype, lowering.memory.of(items)) if item else native


def _move(
    lowering: Lowering, items: Numbers | Value, source: Value, target: Value, count: Value
) -> None:
    f = lowering.f
    if isinstance(items, Numbers):
        f.memmove(items.address(target), items.address(source), count * items.dtype.itemsize)
        return
    # The items at one end are overwritten, and those at the other are there twice.
    goes_up, distance = source < target, f.maximum(source - target, target - source)
    lost = f.select(goes_up, source + count, target)
    doubled = f.select(goes_up, source, target + count)
    with f.loop(distance) as offset:
        cpython.retain(f, cpython.list_item(f, items, doubled + offset))
        f.call_external("PyList_SetItem", I32, items, lost + offset, NULL)
    start = cpython.field(f, PTR, items, cpython.LIST_ITEMS)
    f.memmove(start + 8 * target, start + 8 * source, 8 * count)
