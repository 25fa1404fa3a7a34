"""New memory. It is an ndarray of NumPy's own, unless it is small and never leaves its region."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from vitrify.backends.native import cpython
from vitrify.backends.native.frame import Frame
from vitrify.backends.native.llvm import F64, I8, I32, I64, NULL, PTR, Function, Value, const
from vitrify.backends.native.runtime import helper
from vitrify.backends.native.tensors import IS_OWNER, Array, Layout, Sizes, constants
from vitrify.ir import DType

_LARGEST_ON_STACK = 1024
_SURELY_AVAILABLE = 1 << 30


@helper(PTR, PTR, I32, PTR, PTR, I32)
def new_ndarray(
    f: Function, dtype: Value, rank: Value, sizes: Value, data: Value, flags: Value
) -> Value:
    """Strides follow the sizes. With no data, NumPy checks the sizes and allocates."""
    strides = sizes + 8 * f.cast(rank, I64)
    kind = f.module.external("PyArray_Type")
    arguments = (kind, cpython.retain(f, dtype), rank, sizes, strides, data, flags, NULL)
    return f.call_external("PyArray_NewFromDescr", PTR, *arguments)


def allocate(frame: Frame, dtype: DType, shape: Sizes, layout: Layout, *, escapes: bool) -> Array:
    """An uninitialised array with a dense layout."""
    f, known = frame.f, constants(shape)
    if not escapes and known is not None and all(size > 0 for size in known):
        size = math.prod(known) * dtype.itemsize
        if size <= min(_LARGEST_ON_STACK, frame.stack_bytes_left):
            frame.stack_bytes_left -= size
            return Array(dtype, shape, layout, f.alloca(I8, size, align=16))
    sizes = frame.spill([*shape, *layout.strides])
    owner = frame.own(new_ndarray(f, frame.constant(dtype), len(shape), sizes, NULL, 0))
    data = cpython.field(f, PTR, owner, cpython.ARRAY_DATA)
    flags = const(I64, cpython.WRITEABLE | IS_OWNER)
    return Array(dtype, shape, layout, data, owner=owner, flags=flags)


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
