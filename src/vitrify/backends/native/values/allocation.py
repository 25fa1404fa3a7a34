"""New memory. It is an ndarray of NumPy's own if Python may see it, or if it is large.

Any other is on the stack or in a block. A loop's later passes use a temporary's block again.
"""

from __future__ import annotations

import enum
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
from vitrify.backends.native.runtime import blocks, cpython, gil, recycling
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.runtime.helpers import helper, new_ndarray
from vitrify.backends.native.values.arrays import (
    IS_OWNER,
    MAY_BE_BLOCK,
    Array,
    Layout,
    Sizes,
    constants,
    product,
)
from vitrify.ir import DType
from vitrify.ops.access import WRITEABLE

_LARGEST_ON_STACK = 1024
_LARGEST_BLOCK = 1 << 16
_ALIGNMENT = 32
_SURELY_AVAILABLE = 1 << 30
ABSURD = 1 << 46

# Byte offsets in the block of an array. Its elements follow. `COPY` is the ndarray made of it.
_ROOM, COPY, _HEADER = range(blocks.FIELDS, blocks.FIELDS + 24, 8)


class Reach(enum.Enum):
    REGION = enum.auto()  # It ends with the region that made it.
    PROGRAM = enum.auto()  # Python sees at most a copy of all of it, when the run is over.
    PYTHON = enum.auto()
    RESULT = enum.auto()  # Python sees it, as a result of the program.


def allocate(
    frame: Frame, dtype: DType, shape: Sizes, layout: Layout, reach: Reach = Reach.REGION
) -> Array:
    """An uninitialised array with a dense layout."""
    return _allocate(frame, dtype, shape, layout, reach, FALSE)


def allocate_zeros(frame: Frame, dtype: DType, shape: Sizes, layout: Layout, reach: Reach) -> Array:
    f, array = frame.f, _allocate(frame, dtype, shape, layout, reach, TRUE)
    size = product(shape) * dtype.itemsize
    f.memset(array.data(f), 0, f.select(size < recycling.SMALLEST_BLOCK, size, 0))
    return array


def _allocate(
    frame: Frame, dtype: DType, shape: Sizes, layout: Layout, reach: Reach, zeroed: Value
) -> Array:
    """Only a large array is `zeroed` here."""
    f, known = frame.f, constants(shape)
    size = None if known is None or min(known, default=0) < 0 else math.prod(known) * dtype.itemsize
    if reach is Reach.REGION and size and size <= min(_LARGEST_ON_STACK, frame.stack_bytes_left):
        frame.stack_bytes_left -= size
        return Array(dtype, shape, layout, f.alloca(I8, size, align=16))

    def describe() -> tuple[Value, Value, Value]:
        sizes = frame.spill([*shape, *layout.strides])
        return frame.constant(dtype), const(I32, len(shape)), sizes

    if reach is Reach.RESULT and frame.place_result:
        most = _most_bytes(f, *describe())
        frame.propagate_if(most == ABSURD)
        return Array(dtype, shape, layout, frame.place_result(most, zeroed))

    is_small = size is not None and 0 < size <= _LARGEST_BLOCK
    if reach in (Reach.REGION, Reach.PROGRAM) and (is_small or not size or frame.may_be_worker):
        own = frame.new_slot()
        slot = frame.slot_address(own)
        spare = frame.slot_address(frame.new_lasting_slot(own)) if reach is Reach.REGION else slot
        if is_small:
            data = _reserve(f, frame.run, spare, size)
        else:
            data = _new_memory(f, frame.run, *describe(), zeroed, slot, spare)
        frame.propagate_if(data == NULL)
        if reach is Reach.REGION:
            return Array(dtype, shape, layout, data)
        flags = const(I64, WRITEABLE | IS_OWNER | MAY_BE_BLOCK)
        return Array(dtype, shape, layout, data, owner=f.load(PTR, slot), flags=flags)

    if reach is Reach.RESULT and frame.make_result:
        make = frame.constant(frame.make_result(dtype, len(shape)))
        owner = frame.own(_made_by(f, make, *describe()[1:], zeroed))
    elif size is None:
        owner = frame.own(_new_owner(f, *describe(), zeroed))
    elif size >= recycling.SMALLEST_BLOCK:
        owner = frame.own(recycling.new_large(f, *describe(), zeroed))
    else:
        owner = frame.own(new_ndarray(f, *describe(), NULL, 0))
    data = cpython.field(f, PTR, owner, cpython.ARRAY_DATA)
    flags = const(I64, WRITEABLE | IS_OWNER)
    return Array(dtype, shape, layout, data, owner=owner, flags=flags)


@helper(PTR, PTR, I32, PTR, BOOL, attributes="noinline optsize")
def _made_by(f: Function, make: Value, rank: Value, sizes: Value, zeroed: Value) -> Value:
    """`make(packed sizes and strides, zeroed)`."""
    length = 16 * f.cast(rank, I64)
    with f.if_(
        (packed := f.call_external("PyBytes_FromStringAndSize", PTR, sizes, length)) == NULL
    ):
        f.ret(NULL)
    flag = f.select(zeroed, *(cpython.singleton(f, name) for name in ("True", "False")))
    arguments = f.alloca(PTR, 2)
    f.store(packed, arguments)
    f.store(flag, arguments + 8)
    made = f.call_external("PyObject_Vectorcall", PTR, make, arguments, const(I64, 2), NULL)
    cpython.drop(f, packed)
    return made


def _most_bytes(f: Function, dtype: Value, rank: Value, sizes: Value) -> Value:
    """At least the bytes in an array, unless it is absurd, as one with a negative size is."""
    size = f.variable(F64, f.cast(cpython.field(f, I64, dtype, cpython.DTYPE_ITEM_SIZE), F64))
    with f.loop(f.cast(rank, I64)) as axis:
        length = f.maximum(f.load(I64, sizes + 8 * axis).unsigned(), 1)
        size.set(f.minimum(size.get() * f.cast(length, F64), float(ABSURD)))
    return f.cast(size.get(), I64)


@helper(PTR, PTR, I32, PTR, BOOL, attributes="noinline optsize")
def _new_owner(f: Function, dtype: Value, rank: Value, sizes: Value, zeroed: Value) -> Value:
    with f.if_(_most_bytes(f, dtype, rank, sizes) < recycling.SMALLEST_BLOCK):
        f.ret(new_ndarray(f, dtype, rank, sizes, NULL, 0))
    return recycling.new_large(f, dtype, rank, sizes, zeroed)


@helper(PTR, PTR, PTR, I32, PTR, BOOL, PTR, PTR, attributes="noinline optsize")
def _new_memory(
    f: Function,
    run: Value,
    dtype: Value,
    rank: Value,
    sizes: Value,
    zeroed: Value,
    slot: Value,
    spare: Value,
) -> Value:
    """Memory that `spare` owns if it is a block, and otherwise `slot`. Null if that fails."""
    gil.take_when_needed(f, run)
    size = _most_bytes(f, dtype, rank, sizes)
    with f.if_((size <= _LARGEST_BLOCK) | gil.is_worker(f, run)):
        with f.if_(size == ABSURD):
            f.ret(NULL)
        data = _reserve(f, run, spare, size)
        with f.if_(zeroed & (size >= recycling.SMALLEST_BLOCK) & (data != NULL)):
            f.memset(data, 0, size)
        f.ret(data)
    owner = recycling.new_large(f, dtype, rank, sizes, zeroed)
    f.store(owner, slot)
    with f.if_(owner == NULL):
        f.ret(NULL)
    return cpython.field(f, PTR, owner, cpython.ARRAY_DATA)


@helper(PTR, PTR, PTR, I64)
def _reserve(f: Function, run: Value, slot: Value, size: Value) -> Value:
    """Aligned memory in the block that a slot alone holds, which is replaced if too short."""
    held, room = f.variable(PTR, f.load(PTR, slot)), f.variable(I64, 0)
    with f.if_(held.get() != NULL, likely=True):
        room.set(room_in(f, held.get()))
    with f.if_(room.get() < size, likely=False):
        blocks.free(f, held.get())
        wanted = f.maximum(size, room.get() + (room.get() >> 1))
        held.set(blocks.new(f, run, _HEADER + _ALIGNMENT + wanted, _HEADER))
        f.store(held.get(), slot)
        with f.if_(held.get() == NULL):
            f.ret(NULL)
        f.store(wanted, held.get() + _ROOM)
    start = held.get() + _HEADER
    return start + (-f.cast(start, I64) & _ALIGNMENT - 1)


def room_in(f: Function, block: Value) -> Value:
    return cpython.field(f, I64, block, _ROOM)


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
