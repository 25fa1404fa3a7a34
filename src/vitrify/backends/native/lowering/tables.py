"""Hash tables. One with objects in its keys is a Python dict. Any other is a block.

The block's memory is a power of two of slots, at most half of them used, searched in order from
where the hash points. A slot is a mark and the key's words. A removed key keeps its slot until the
table grows.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from vitrify import ops
from vitrify.backends.native.llvm import (
    BOOL,
    I32,
    I64,
    NULL,
    PTR,
    TRUE,
    U64,
    Function,
    Value,
    const,
    define_helper,
)
from vitrify.backends.native.lowering.walker import Lowering, lowers
from vitrify.backends.native.runtime import blocks
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values.boxing import box, box_tuple
from vitrify.ir import OBJECT, Node
from vitrify.ops.tables import table_type

# Byte offsets in the block. A hash is shifted right by `_SHIFT` to number a slot.
_SHIFT, _USED, _LENGTH, _END = range(blocks.FIELDS, blocks.FIELDS + 32, 8)
_FREE, _REMOVED, _FIRST = range(3)  # Marks. From `_FIRST` on they count positions.
_FIRST_BITS = 3
_GOLDEN = 0x9E3779B97F4A7C15


def _is_dict(node: Node) -> bool:
    return OBJECT in table_type((node.operands or node.results)[0]).key


def _words(f: Function, key: Sequence[Value]) -> list[Value]:
    """Adding zero makes one word of both zeros."""
    return [f.bitcast(word + 0.0, I64) if word.type.is_float else word.signed() for word in key]


def _slot_of(f: Function, table: Value, words: Sequence[Value]) -> Value:
    """The slot that has this key, or else the free one that would."""
    kinds, attributes = [PTR] + [I64] * len(words), "memory(read) willreturn noinline"
    callee = define_helper(
        f.module, f"slot.{len(words)}", PTR, kinds, _search, attributes=attributes
    )
    return f.call(callee, table, *words)


def _search(f: Function) -> None:
    table, *words = f.arguments
    mixed = const(U64, 0)
    for word in words:
        mixed = (mixed ^ mixed >> 29 ^ word.unsigned()) * _GOLDEN
    shift, slots = f.load(U64, table + _SHIFT), f.load(PTR, table + blocks.MEMORY)
    number = f.variable(U64, (mixed ^ mixed >> 32) * _GOLDEN >> shift)
    with f.while_():
        slot, is_same = slots + number.get().signed() * (8 + 8 * len(words)), TRUE
        for position, word in enumerate(words, 1):
            is_same &= f.load(I64, slot + 8 * position) == word
        with f.if_(is_same | (f.load(I64, slot) == _FREE), likely=True):
            f.ret(slot)
        number.set(number.get() + 1 & const(U64, -1) >> shift)
    f.unreachable()


def _rebuild(frame: Frame, table: Value, count: int) -> None:
    """Gives a table room for as many keys again as it has."""
    f, define = frame.f, partial(_define_rebuild, count)
    callee = define_helper(
        f.module, f"rehash.{count}", BOOL, [PTR, PTR], define, attributes="noinline optsize"
    )
    frame.propagate_if(f.call(callee, frame.run, table))


def _define_rebuild(count: int, f: Function) -> None:
    (run, table), size = f.arguments, 8 + 8 * count
    old, length = f.load(PTR, table + blocks.MEMORY), f.load(I64, table + _LENGTH)
    old_slots = f.select(old == NULL, 0, const(I64, 1) << 64 - f.load(I64, table + _SHIFT))
    shift = f.intrinsic("ctlz", 3 * length | (1 << _FIRST_BITS) - 1, TRUE)
    with f.if_((new := blocks.resized(f, run, NULL, const(I64, size) << 64 - shift)) == NULL):
        f.ret(1)
    f.memset(new, 0, const(I64, size) << 64 - shift)
    for offset, word in ((blocks.MEMORY, new), (_SHIFT, shift), (_USED, length)):
        f.store(word, table + offset)
    with f.loop(old_slots) as number, f.if_(f.load(I64, slot := old + number * size) > _REMOVED):
        words = [f.load(I64, slot + offset) for offset in range(8, size, 8)]
        f.memmove(_slot_of(f, table, words), slot, size)
    blocks.free(f, old)
    f.ret(0)


@lowers(ops.TABLE_NEW)
def table_new(lowering: Lowering, node: Node) -> Value:
    frame, f = lowering.frame, lowering.f
    if _is_dict(node):
        return frame.own(f.call_external("PyDict_New", PTR))
    table = frame.own(blocks.new(f, frame.run, _END, _END))
    _rebuild(frame, table, len(node.attributes["key"]))
    return table


@lowers(ops.TABLE_LENGTH)
def table_length(lowering: Lowering, node: Node, table: Value) -> Value:
    f = lowering.f
    length = f.call_external("PyDict_Size", I64, table) if _is_dict(node) else None
    return lowering.frame.ranges.note(
        f.load(I64, table + _LENGTH) if length is None else length, 0, 2**60
    )


@lowers(ops.TABLE_FIND)
def table_find(lowering: Lowering, node: Node, table: Value, *key: Value) -> Value:
    frame, f = lowering.frame, lowering.f
    if not _is_dict(node):
        return f.maximum(f.load(I64, _slot_of(f, table, _words(f, key))) - _FIRST, -1)
    position = f.variable(I64, -1)
    with frame.scope():
        found = _look_up(frame, table, _boxed_key(frame, node, key))
        with f.if_(found != NULL):
            position.set(f.call_external("PyLong_AsLongLong", I64, found))
    return position.get()


@lowers(ops.TABLE_PUT)
def table_put(lowering: Lowering, node: Node, table: Value, position: Value, *key: Value) -> None:
    frame, f = lowering.frame, lowering.f
    if _is_dict(node):
        return _put_in_dict(frame, node, table, position, key)
    slot = _slot_of(f, table, words := _words(f, key))
    before, mark = f.load(I64, slot), f.select(position < 0, _REMOVED, position + _FIRST)
    for offset, word in enumerate([mark, *words]):
        f.store(word, slot + 8 * offset)
    change = f.cast(mark > _REMOVED, I64) - f.cast(before > _REMOVED, I64)
    f.store(f.load(I64, table + _LENGTH) + change, table + _LENGTH)
    f.store(used := f.load(I64, table + _USED) + f.cast(before == _FREE, I64), table + _USED)
    with f.if_(used > const(I64, 1) << 63 - f.load(I64, table + _SHIFT), likely=False):
        _rebuild(frame, table, len(words))
    return None


def _boxed_key(frame: Frame, node: Node, key: Sequence[Value]) -> Value:
    return key[0] if len(key) == 1 else box_tuple(frame, node.operands[-len(key) :], key)


def _look_up(frame: Frame, table: Value, key: Value) -> Value:
    """Borrowed, or null."""
    f = frame.f
    with f.if_((found := f.call_external("PyDict_GetItemWithError", PTR, table, key)) == NULL):
        frame.propagate_if(f.call_external("PyErr_Occurred", PTR) != NULL)
    return found


def _put_in_dict(
    frame: Frame, node: Node, table: Value, position: Value, key: Sequence[Value]
) -> None:
    f = frame.f

    def put() -> None:
        boxed = box(frame, position, node.operands[1].type)
        frame.propagate_if(f.call_external("PyDict_SetItem", I32, table, whole, boxed) < 0)

    def remove() -> None:
        with f.if_(_look_up(frame, table, whole) != NULL):
            frame.propagate_if(f.call_external("PyDict_DelItem", I32, table, whole) < 0)

    with frame.scope():
        whole = _boxed_key(frame, node, key)
        frame.choose(position < 0, remove, put)
