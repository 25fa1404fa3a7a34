"""New memory. It is an ndarray of NumPy's own, unless it is small and never leaves its region.

A small temporary is on the stack, or else in a buffer that a loop's later passes use again.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from vitrify.backends.native.llvm import (
    BOOL,
    F64,
    FALSE,
    I8,
    I32,
    I64,
    NULL,
    PTR,
    TRUE,
    Function,
    Value,
    const,
)
from vitrify.backends.native.runtime import cpython, recycling
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.runtime.helpers import helper, new_ndarray
from vitrify.backends.native.values.arrays import IS_OWNER, Array, Layout, Sizes, constants, product
from vitrify.ir import DType
from vitrify.ops.access import WRITEABLE

_LARGEST_ON_STACK = 1024
_LARGEST_SPARE = 1 << 16
_ALIGNMENT = 32
_SURELY_AVAILABLE = 1 << 30


def allocate(frame: Frame, dtype: DType, shape: Sizes, layout: Layout, *, escapes: bool) -> Array:
    """An uninitialised array with a dense layout."""
    return _allocate(frame, dtype, shape, layout, escapes, FALSE)


def allocate_zeros(
    frame: Frame, dtype: DType, shape: Sizes, layout: Layout, *, escapes: bool
) -> Array:
    f, array = frame.f, _allocate(frame, dtype, shape, layout, escapes, TRUE)
    size = product(shape) * dtype.itemsize
    f.memset(array.data(f), 0, f.select(size < recycling.SMALLEST_BLOCK, size, 0))
    return array


def _allocate(
    frame: Frame, dtype: DType, shape: Sizes, layout: Layout, escapes: bool, zeroed: Value
) -> Array:
    """Only a large array is `zeroed` here."""
    f, known = frame.f, constants(shape)
    size = None if known is None else math.prod(max(n, 0) for n in known) * dtype.itemsize
    if not escapes and size and size <= min(_LARGEST_ON_STACK, frame.stack_bytes_left):
        frame.stack_bytes_left -= size
        return Array(dtype, shape, layout, f.alloca(I8, size, align=16))

    def describe() -> tuple[Value, Value, Value]:
        sizes = frame.spill([*shape, *layout.strides])
        return frame.constant(dtype), const(I32, len(shape)), sizes

    if not escapes and (size is None or 0 < size <= _LARGEST_SPARE):
        slot = frame.new_slot()
        spare = frame.slot_address(frame.new_lasting_slot(otherwise=slot))
        if size is None:
            data = _new_temporary(f, *describe(), zeroed, frame.slot_address(slot), spare)
        else:
            data = _reserve(f, spare, size)
        frame.propagate_if(data == NULL)
        return Array(dtype, shape, layout, data)
    if size is None:
        owner = frame.own(_new_owner(f, *describe(), zeroed))
    elif size >= recycling.SMALLEST_BLOCK:
        owner = frame.own(recycling.new_large(f, *describe(), zeroed))
    else:
        owner = frame.own(new_ndarray(f, *describe(), NULL, 0))
    data = cpython.field(f, PTR, owner, cpython.ARRAY_DATA)
    flags = const(I64, WRITEABLE | IS_OWNER)
    return Array(dtype, shape, layout, data, owner=owner, flags=flags)


def _small_size(f: Function, dtype: Value, rank: Value, sizes: Value) -> Value:
    """At least the bytes in an array, counted only as far as they are few. Negative is many."""
    limit = recycling.SMALLEST_BLOCK
    size = f.variable(I64, cpython.field(f, I64, dtype, cpython.DTYPE_ITEM_SIZE))
    with f.loop(f.cast(rank, I64)) as axis:
        length = f.minimum(f.load(I64, sizes + 8 * axis).unsigned(), limit).signed()
        size.set(f.minimum(size.get() * f.maximum(length, 1), limit))
    return size.get()


@helper(PTR, PTR, I32, PTR, BOOL, attributes="noinline optsize")
def _new_owner(f: Function, dtype: Value, rank: Value, sizes: Value, zeroed: Value) -> Value:
    with f.if_(_small_size(f, dtype, rank, sizes) < recycling.SMALLEST_BLOCK):
        f.ret(new_ndarray(f, dtype, rank, sizes, NULL, 0))
    return recycling.new_large(f, dtype, rank, sizes, zeroed)


@helper(PTR, PTR, I32, PTR, BOOL, PTR, PTR, attributes="noinline optsize")
def _new_temporary(
    f: Function, dtype: Value, rank: Value, sizes: Value, zeroed: Value, slot: Value, spare: Value
) -> Value:
    """Memory that `spare` owns if it is small, and otherwise `slot`. Null if there is an error."""
    size = _small_size(f, dtype, rank, sizes)
    with f.if_(size <= _LARGEST_SPARE):
        f.ret(_reserve(f, spare, size))
    owner = recycling.new_large(f, dtype, rank, sizes, zeroed)
    f.store(owner, slot)
    with f.if_(owner == NULL):
        f.ret(NULL)
    return cpython.field(f, PTR, owner, cpython.ARRAY_DATA)


@helper(PTR, PTR, I64)
def _reserve(f: Function, slot: Value, size: Value) -> Value:
    """Aligned memory in the `bytes` object that a slot holds, which is replaced if too short."""
    held = f.variable(PTR, f.load(PTR, slot))
    length = f.variable(I64, 0)
    with f.if_(held.get() != NULL, likely=True):
        length.set(cpython.field(f, I64, held.get(), cpython.BYTES_LENGTH))
    with f.if_(length.get() < size + _ALIGNMENT, likely=False):
        cpython.drop(f, held.get())
        room = f.maximum(size + _ALIGNMENT, length.get() + (length.get() >> 1))
        held.set(f.call_external("PyBytes_FromStringAndSize", PTR, NULL, room))
        f.store(held.get(), slot)
        with f.if_(held.get() == NULL):
            f.ret(NULL)
    start = held.get() + cpython.BYTES_DATA
    return start + (-f.cast(start, I64) & _ALIGNMENT - 1)


def _try_shape(dtype: DType, is_view: bool, *shape: int) -> Exception | None:
    try:
        np.broadcast_to(np.empty((), dtype), shape) if is_view else np.empty(shape, dtype)
    except (ValueError, MemoryError) as error:
        return error.with_traceback(None)
    return None


def require_possible(frame: Frame, dtype: DType, shape: Sizes, *, is_view: bool = False) -> None:
    """Raises what making this array would, for one that is never allocated.

    So sizes and strides cannot overflow, and no loop runs over an absurd number of elements.
    """
    f = frame.f
    size = const(F64, dtype.itemsize)
    for length in shape:
        size *= f.cast(f.maximum(length.unsigned(), 1), F64)
    doubtful = size > _SURELY_AVAILABLE
    if doubtful.constant != 0:
        with f.if_(doubtful, likely=False):
            frame.consult(partial(_try_shape, dtype, is_view), *shape)
