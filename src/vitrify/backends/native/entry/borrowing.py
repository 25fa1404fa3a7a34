"""An ndarray on the memory of another library's array, through DLPack's table of C functions.

It takes a tenth of the time of `np.from_dlpack`. `Tensor.numpy` would also forbid resizing the
tensor for ever after.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

from vitrify.backends.native import llvm
from vitrify.backends.native.llvm import I8, I32, I64, NULL, PTR, Module, define_function
from vitrify.backends.native.runtime import cpython
from vitrify.backends.native.runtime.helpers import new_ndarray
from vitrify.ops.access import WRITEABLE

_NAME = "borrow"
# Byte offsets in a `DLPackExchangeAPI` and a `DLTensor` of this major version.
_VERSION, _DESCRIBE = 1, 40
_DATA, _RANK, _SHAPE, _STRIDES, _OFFSET, _TENSOR_BYTES = 0, 16, 24, 32, 40, 48
_MOST_AXES = 64


@functools.cache
def borrower(cls: Any) -> Callable[[Any, Any], Any] | None:
    """`borrow(array, dtype)`, for instances on the CPU. The ndarray's base is that instance.

    It gives None where there is no memory to see.
    """
    table = cpython.capsule_pointer(cls.__dlpack_c_exchange_api__, b"dlpack_exchange_api")
    describe = ctypes.c_void_p.from_address(table + _DESCRIBE).value
    if ctypes.c_uint32.from_address(table).value != _VERSION or not describe:
        return None
    library = llvm.compile_module(_module(), cpython.numpy_symbols() | {"describe": describe})
    return cpython.make_builtin(_NAME, library[_NAME], library)


def _module() -> Module:
    f = define_function(module := Module(), _NAME, PTR, [PTR, PTR, I64])
    given, dtype = (f.load(PTR, f.arguments[1] + offset) for offset in (0, 8))
    tensor, sizes = f.alloca(I8, _TENSOR_BYTES, align=8), f.alloca(I64, 2 * _MOST_AXES)
    with f.if_(f.call_external("describe", I32, given, tensor) != 0):
        f.ret(NULL)
    data, rank = f.load(PTR, tensor + _DATA), f.load(I32, tensor + _RANK)
    none, count = cpython.singleton(f, "None"), f.variable(I64, 1)
    with f.if_(rank > _MOST_AXES):
        f.ret(cpython.retain(f, none))
    itemsize = cpython.field(f, I64, dtype, cpython.DTYPE_ITEM_SIZE)
    with f.loop(axes := f.cast(rank, I64)) as axis:
        size, stride = (
            f.load(I64, f.load(PTR, tensor + at) + 8 * axis) for at in (_SHAPE, _STRIDES)
        )
        f.store(size, sizes + 8 * axis)
        f.store(stride * itemsize, sizes + 8 * (axes + axis))
        count.set(count.get() * size)
    with f.if_((data == NULL) & (count.get() != 0)):
        f.ret(cpython.retain(f, none))
    start = f.select(data == NULL, given, data + f.load(I64, tensor + _OFFSET))
    with f.if_((view := new_ndarray(f, dtype, rank, sizes, start, WRITEABLE)) == NULL):
        f.ret(NULL)
    with f.if_(f.call_external("PyArray_SetBaseObject", I32, view, cpython.retain(f, given)) < 0):
        cpython.drop(f, view)
        f.ret(NULL)
    f.ret(view)
    return module
