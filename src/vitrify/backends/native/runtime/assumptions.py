"""Checks what native code takes for granted about the interpreter, NumPy and the system.

Layouts are read from sample objects, and never past an object's end. A pointer is followed only
once the fields before it have been found in their places.
"""

from __future__ import annotations

import ctypes
import os
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from vitrify.backends.native.llvm import jit
from vitrify.backends.native.runtime import cpython

_SYMBOLS = ("Py_IncRef", "PyLong_Type", "pthread_create", "clock_gettime", "usleep")


def first_unmet() -> str | None:
    """What is amiss, as a clause, or None if native code can run in this process."""
    return next((problem for holds, problem in _CHECKS if not holds()), None)


def _field(thing: object, offset: int, kind: Any = ctypes.c_int64) -> Any:
    is_inside = offset + ctypes.sizeof(kind) <= object.__sizeof__(thing)
    return kind.from_address(id(thing) + offset).value if is_inside else -1


def _words_at(thing: object, offset: int, count: int) -> list[int]:
    address = _field(thing, offset)
    return list((ctypes.c_int64 * count).from_address(address)) if address > 0 else []


def _is_usual_machine() -> bool:
    return os.name == "posix" and sys.maxsize == 2**63 - 1 and sys.byteorder == "little"


def _has_symbols() -> bool:
    return all(hasattr(ctypes.pythonapi, name) for name in _SYMBOLS)


def _has_python_layouts() -> bool:
    items, text = [None, True, False], b"abcde"
    return (
        _field(items, cpython.OBJECT_TYPE) == id(list)
        and _field(items, cpython.LIST_LENGTH) == len(items)
        and _words_at(items, cpython.LIST_ITEMS, len(items)) == list(map(id, items))
        and _field((items,), cpython.TUPLE_ITEMS) == id(items)
        and _field(types.CellType(items), cpython.CELL_CONTENTS) == id(items)
        and _field(text, cpython.BYTES_LENGTH) == len(text)
        and _field(text, cpython.BYTES_DATA, ctypes.c_char * len(text)) == text
        and _field(2.5, cpython.SCALAR_VALUE, ctypes.c_double) == 2.5
    )


def _has_numpy_layouts() -> bool:
    dtype = np.dtype(">f4", metadata={"a": 1})
    array = np.empty((2, 3, 5), dtype)
    return (
        cpython.numpy_abi() == cpython.NUMPY_ABI
        and _field(np.int64(12345), cpython.SCALAR_VALUE) == 12345
        and _field(array, cpython.ARRAY_DATA) == array.__array_interface__["data"][0]
        and _field(array, cpython.ARRAY_RANK, ctypes.c_int32) == array.ndim
        and _field(array, cpython.ARRAY_DTYPE) == id(array.dtype)
        and _field(array, cpython.ARRAY_FLAGS, ctypes.c_int32) == array.flags.num
        and _words_at(array, cpython.ARRAY_SHAPE, array.ndim) == list(array.shape)
        and _words_at(array, cpython.ARRAY_STRIDES, array.ndim) == list(array.strides)
        and _field(dtype, cpython.DTYPE_BYTE_ORDER, ctypes.c_char) == b">"
        and _field(dtype, cpython.DTYPE_NUMBER, ctypes.c_int32) == dtype.num
        and _field(dtype, cpython.DTYPE_ITEM_SIZE) == dtype.itemsize
        and _field(dtype, cpython.DTYPE_METADATA) != 0
        and _field(np.dtype(">f4"), cpython.DTYPE_METADATA) == 0
    )


_CHECKS: list[tuple[Callable[[], bool], str]] = [
    (lambda: sys.implementation.name == "cpython", "this Python is not CPython"),
    (_is_usual_machine, "this is not a 64-bit little-endian system with POSIX threads"),
    (lambda: "t" not in sys.abiflags, "this Python is free-threaded"),
    (_has_symbols, "this process hides Python's or the C library's functions"),
    (_has_python_layouts, "this Python lays out its objects in another way"),
    (_has_numpy_layouts, "this NumPy lays out its objects in another way"),
    (jit.can_link, "llvmlite has no JITLink on this system"),
]
