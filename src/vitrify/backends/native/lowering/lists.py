"""Lists. One of scalars is `Numbers`, and one of such lists `Rows`. Any other is Python's."""

from __future__ import annotations

from vitrify import ops
from vitrify.analysis.kinds import is_array
from vitrify.backends.native.llvm import I32, NULL, PTR, Value, const
from vitrify.backends.native.lowering import checks
from vitrify.backends.native.lowering.walker import Lowering, lowers
from vitrify.backends.native.runtime import cpython
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values import layouts
from vitrify.backends.native.values.arrays import (
    ONE,
    ZERO,
    Array,
    Tensor,
    array_view,
    placed,
    product,
)
from vitrify.backends.native.values.boxing import Native, box, fits, unbox, unbox_array
from vitrify.backends.native.values.number_lists import (
    ADDRESS,
    Numbers,
    Rows,
    holds_lists,
    new_numbers,
    number_type,
)
from vitrify.errors import StagingError
from vitrify.ir import ArrayType, ListType, Node
from vitrify.ops.rules import array

_WORK_IN_AN_ITEM = 100


def _numbers(lowering: Lowering, node: Node, items: Value) -> Numbers | None:
    """The list that a node works on, unless it is a Python list."""
    listed = node.operands[0]
    if holds_lists(listed.type):
        return Rows(lowering.f, items, ADDRESS, lowering.memory.of(listed))
    if (type := number_type(listed.type)) is None:
        return None
    return Numbers(lowering.f, items, type.dtype, lowering.memory.of(listed))


@lowers(ops.LIST_NEW)
def list_new(lowering: Lowering, node: Node) -> Value:
    if number_type(node.result.type) or holds_lists(node.result.type):
        return new_numbers(lowering.frame)
    return lowering.frame.own(lowering.f.call_external("PyList_New", PTR, ZERO))


def _append(frame: Frame, items: Value, item: Value) -> None:
    frame.propagate_if(frame.f.call_external("PyList_Append", I32, items, item) < 0)


@lowers(ops.LIST_APPEND)
def list_append(lowering: Lowering, node: Node, items: Value, item: Native) -> None:
    if isinstance(numbers := _numbers(lowering, node, items), Rows):
        assert isinstance(item, Value)
        numbers.append_row(lowering.frame, item)
    elif numbers:
        assert not isinstance(item, Tensor)
        numbers.append(lowering.frame, item)
    else:
        _append(lowering.frame, items, box(lowering.frame, item, node.operands[1].type))


@lowers(ops.LIST_LENGTH)
def list_length(lowering: Lowering, node: Node, items: Value) -> Value:
    numbers = _numbers(lowering, node, items)
    length = numbers.length() if numbers else cpython.list_length(lowering.f, items)
    return lowering.frame.ranges.note(length, 0, 2**60)


def _position(lowering: Lowering, node: Node, items: Value, index: Value, subject: str) -> Value:
    error = checks.with_message(IndexError, f"{subject} index out of range")
    return checks.position(lowering.frame, index, list_length(lowering, node, items), error)


@lowers(ops.LIST_GET, ops.LIST_POP)
def list_get(lowering: Lowering, node: Node, items: Value, index: Value) -> Native:
    frame, f, pops = lowering.frame, lowering.f, node.op is ops.LIST_POP
    place = _position(lowering, node, items, index, "pop" if pops else "list")
    if isinstance(numbers := _numbers(lowering, node, items), Rows):
        return (
            numbers.take_out(frame, place) if pops else frame.keep(frame.retain(numbers.row(place)))
        )
    if numbers:
        number = numbers.get(place)
        if pops:
            numbers.remove(frame, place)
        return number
    item = frame.keep(cpython.retain(f, cpython.list_item(f, items, place)))
    if pops:
        status = f.call_external("PyList_SetSlice", I32, items, place, place + 1, NULL)
        frame.propagate_if(status < 0)
    if lowering.watched and is_array(node.result) and lowering.memory.is_exposed(node.result):
        frame.require(fits(frame, item, node.result.type), _changed_item)
    return unbox(frame, item, node.result.type)


def _changed_item() -> StagingError:
    reason = "A host call changed the shape or dtype of an array in this list."
    return StagingError(reason, "Have it make a new array, as np.resize, reshape and view do.")


@lowers(ops.LIST_SET)
def list_set(lowering: Lowering, node: Node, items: Value, index: Value, item: Native) -> None:
    frame, f = lowering.frame, lowering.f
    place = _position(lowering, node, items, index, "list assignment")
    if isinstance(numbers := _numbers(lowering, node, items), Rows):
        assert isinstance(item, Value)
        numbers.exchange(frame, place, item)
    elif numbers:
        assert not isinstance(item, Tensor)
        numbers.set(place, item)
    else:
        boxed = box(frame, item, node.operands[2].type)
        f.call_external("PyList_SetItem", I32, items, place, cpython.retain(f, boxed))


@lowers(ops.LIST_JOIN)
def list_join(lowering: Lowering, node: Node, items: Value) -> Array:
    frame, f, axis = lowering.frame, lowering.f, node.attributes["axis"]
    assert isinstance(node.operands[0].type, ListType)
    item_type, count = node.operands[0].type.item, list_length(lowering, node, items)
    verb = "stack" if node.attributes["stack"] else "concatenate"
    frame.require(count > 0, checks.with_message(ValueError, f"need at least one array to {verb}"))
    if numbers := _numbers(lowering, node, items):
        return _copy_numbers(lowering, node, numbers, count)
    frame.charge(count * _WORK_IN_AN_ITEM)
    assert isinstance(item_type, ArrayType)
    if node.attributes["stack"]:
        pieces = frame.own(f.call_external("PyList_New", PTR, ZERO))
        with f.loop(count) as position, frame.scope():
            item = unbox_array(frame, cpython.list_item(f, items, position), item_type)
            shape = (*item.shape[:axis], ONE, *item.shape[axis:])
            axes = placed([old + (old >= axis) for old in range(item.rank)])
            _append(frame, pieces, box(frame, array_view(f, item, shape, axes), node.result.type))
        items = pieces
    joined = frame.own(f.call_external("PyArray_Concatenate", PTR, items, const(I32, axis)))
    result = unbox_array(frame, joined, array(node.result))
    frame.charge(product(result.shape))
    return result


def _copy_numbers(lowering: Lowering, node: Node, numbers: Numbers, count: Value) -> Array:
    f, itemsize = lowering.f, numbers.dtype.itemsize
    result = lowering.allocate(node.result, (count,), layouts.dense((count,), itemsize))
    f.memmove(result.data(f), numbers.address(ZERO), count * itemsize)
    lowering.frame.charge(count)
    return result
