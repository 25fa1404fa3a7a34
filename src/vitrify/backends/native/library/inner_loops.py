"""Calls the C loop of a ufunc, as NumPy's own machinery would after all its checks."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from functools import cache

import numpy as np

from vitrify.backends.native.elements import load_element, parts
from vitrify.backends.native.library.forms import Call, need
from vitrify.backends.native.llvm import I64, PTR, TRUE, VOID, Value
from vitrify.backends.native.runtime import cpython
from vitrify.backends.native.values.arrays import Array


class _Ufunc(ctypes.Structure):
    """The start of `PyUFuncObject` (numpy/ufuncobject.h)."""

    _fields_ = (
        ("head", ctypes.c_char * object.__basicsize__),
        *((name, ctypes.c_int) for name in ("nin", "nout", "nargs", "identity")),
        *((name, ctypes.POINTER(ctypes.c_void_p)) for name in ("functions", "data")),
        ("ntypes", ctypes.c_int),
    )


@cache
def find_loop(ufunc: np.ufunc | None, types: str) -> bytes:
    """The addresses of the loop for types such as "dd->d", and of its data."""
    need(ufunc is not None and types in ufunc.types)
    assert ufunc is not None
    fields, position = _Ufunc.from_address(id(ufunc)), ufunc.types.index(types)
    need((fields.nargs, fields.ntypes) == (ufunc.nargs, len(ufunc.types)))
    need(fields.functions and fields.functions[position])
    data = fields.data[position] if fields.data else None
    return struct.pack("PP", fields.functions[position], data or 0)


def address_in(call: Call, addresses: bytes, position: int = 0) -> Value:
    """Machine code is cached, so it holds no address of this process."""
    offset = cpython.BYTES_DATA + 8 * position
    return cpython.field(call.f, PTR, call.frame.constant(addresses), offset)


def run_loop(
    call: Call, loop: bytes, data: Sequence[Value], sizes: Sequence[Value], steps: Sequence[Value]
) -> None:
    """`sizes` and `steps` begin with those of the outer loop, and go on with the core axes'."""
    f, words = call.f, [*data, *sizes, *steps]
    table = f.alloca(I64, len(words))
    for position, word in enumerate(words):
        f.store(word, table + 8 * position)
    lists = table, table + 8 * len(data), table + 8 * (len(data) + len(sizes))
    f.call_pointer(address_in(call, loop), VOID, *lists, address_in(call, loop, 1))


def starts_with_number(call: Call, array: Array) -> Value:
    """Whether the first element is no NaN."""
    holds = TRUE
    for part in parts(load_element(call.f, array.data(call.f), array.dtype)):
        holds &= part == part
    return holds
