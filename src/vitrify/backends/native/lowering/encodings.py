"""Strings and their code points, and numbers in the bytes of records."""

from __future__ import annotations

from vitrify import ops
from vitrify.backends.native.elements import Element, load_element, store_element
from vitrify.backends.native.kernels import stores
from vitrify.backends.native.llvm import I32, I64, NULL, PTR, Value, const
from vitrify.backends.native.lowering import checks
from vitrify.backends.native.lowering.walker import Lowering, lowers
from vitrify.backends.native.values import layouts
from vitrify.backends.native.values.arrays import Array
from vitrify.ir import DType, Node
from vitrify.ops.encodings import CODE, NO_ROOM
from vitrify.ops.rules import scalar

_LAST_CODE = 0x10FFFF


@lowers(ops.TEXT_CODES)
def text_codes(lowering: Lowering, node: Node, text: Value) -> Array:
    frame, f = lowering.frame, lowering.f
    # An option of a choice is read ahead of its branch, where it may be undefined.
    text = f.select(text == NULL, frame.constant(""), text)
    frame.propagate_if((length := f.call_external("PyUnicode_GetLength", I64, text)) < 0)
    shape = (frame.ranges.note(length, 0, 2**60),)
    codes = lowering.allocate(node.result, shape, layouts.dense(shape, CODE.itemsize))
    frame.charge(length)
    arguments = text, codes.data(f), length, const(I32, 0)
    frame.propagate_if(f.call_external("PyUnicode_AsUCS4", PTR, *arguments) == NULL)
    return codes


@lowers(ops.TEXT_OF)
def text_of(lowering: Lowering, node: Node, codes: Array | Value) -> Value:
    frame, f = lowering.frame, lowering.f
    if isinstance(codes, Value):
        return frame.own(f.call_external("PyUnicode_FromOrdinal", PTR, codes.signed()))
    dense = codes if codes.is_c_contiguous else stores.c_copy(frame, codes)
    with f.loop(dense.shape[0]) as position:  # CPython takes its caller's word for it.
        code = f.load(I32, dense.data(f) + position * CODE.itemsize).unsigned()
        frame.require(code <= _LAST_CODE, checks.with_message(ValueError, "no such character"))
    frame.charge(dense.shape[0])
    arguments = const(I32, CODE.itemsize), dense.data(f), dense.shape[0]
    return frame.own(f.call_external("PyUnicode_FromKindAndData", PTR, *arguments))


def _address(lowering: Lowering, node: Node, raw: Array, dtype: DType) -> Value:
    (length,), (stride,), offset = raw.shape, raw.strides, node.attributes["offset"]
    has_room = ((stride == 1) | (length < 2)) & (length >= offset + dtype.itemsize)
    lowering.frame.require(has_room, checks.with_message(ValueError, NO_ROOM))
    return lowering.f.offset(raw.data(lowering.f), offset)


@lowers(ops.DECODE)
def decode(lowering: Lowering, node: Node, raw: Array) -> Element:
    f, dtype = lowering.f, node.attributes["dtype"]
    family = f.module.family_metadata(raw.memory)
    return load_element(f, _address(lowering, node, raw, dtype), dtype, align=1, metadata=family)


@lowers(ops.ENCODE)
def encode(lowering: Lowering, node: Node, raw: Array, value: Element) -> None:
    checks.require_writable(lowering.frame, raw)
    f, address = lowering.f, _address(lowering, node, raw, scalar(node.operands[1]).dtype)
    store_element(f, value, address, align=1, metadata=f.module.family_metadata(raw.memory))
