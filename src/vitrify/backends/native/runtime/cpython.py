"""The parts of CPython's and NumPy's C interfaces that native code uses.

Code names these by symbol and never by address, so one object file suits every process.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from vitrify.backends.native.llvm import I32, I64, PTR, VOID, Function, Type, Value

# Byte offsets in Python's and NumPy's objects. `assumptions` checks each of them.
OBJECT_TYPE = 8
LIST_LENGTH, LIST_ITEMS = 16, 24
TUPLE_ITEMS, CELL_CONTENTS = tuple.__basicsize__, 16
BYTES_LENGTH, BYTES_DATA = 16, bytes.__basicsize__ - 1
SCALAR_VALUE = 16
ARRAY_DATA, ARRAY_RANK, ARRAY_SHAPE, ARRAY_STRIDES, ARRAY_DTYPE, ARRAY_FLAGS = (
    16,
    24,
    32,
    40,
    56,
    64,
)
DTYPE_BYTE_ORDER, DTYPE_NUMBER, DTYPE_ITEM_SIZE, DTYPE_METADATA = 26, 28, 40, 56

C_CONTIGUOUS, ALIGNED = 0x1, 0x100
_METH_FASTCALL, _METH_KEYWORDS = 0x80, 0x2

# Positions in the table of NumPy's C API, which hold for one version of its binary interface.
NUMPY_ABI = 0x02000000
_NUMPY_API = {
    "PyArray_Type": 2,
    "PyArray_Scalar": 60,
    "PyArray_NewCopy": 85,
    "PyArray_NewFromDescr": 94,
    "PyArray_MultiplyList": 158,
    "PyArray_Concatenate": 168,
    "PyArray_SetBaseObject": 282,
    "PyDataMem_SetHandler": 304,
    "PyDataMem_DefaultHandler": 306,
    "_PyDataType_GetArrFuncs": 365,
}


def capsule_pointer(capsule: object, name: bytes | None) -> int:
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return int(signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name))


def new_capsule(address: int, name: bytes) -> object:
    """The capsule borrows the name."""
    parameters = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, *parameters)
    return signature(("PyCapsule_New", ctypes.pythonapi))(address, name, None)


def keep_forever(item: object) -> None:
    """For what native code may need even while the interpreter shuts down."""
    ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))(item)


def _numpy_table() -> Any:
    capsule = np._core._multiarray_umath._ARRAY_API  # type: ignore[attr-defined]
    return ctypes.cast(capsule_pointer(capsule, None), ctypes.POINTER(ctypes.c_void_p))


def numpy_abi() -> int:
    return int(ctypes.PYFUNCTYPE(ctypes.c_uint)(_numpy_table()[0])())


@cache
def numpy_symbols() -> dict[str, int]:
    table = _numpy_table()
    return {name: table[position] for name, position in _NUMPY_API.items()}


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


# A builtin reads its definition even while the collector tears it down, so these are never freed.
_definition = functools.cache(_MethodDefinition)


def make_builtin(
    name: str, address: int, state: object, takes_keywords: bool = False
) -> Callable[..., Any]:
    """A builtin that calls `address(state, arguments, count)`, and keeps `state` alive.

    If it takes keywords, the tuple of their names is a fourth argument.
    """
    flags = _METH_FASTCALL | _METH_KEYWORDS * takes_keywords
    definition = _definition(name.encode(errors="replace"), address, flags, None)
    signature = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    create = signature(("PyCFunction_NewEx", ctypes.pythonapi))
    builtin: Callable[..., Any] = create(ctypes.addressof(definition), state, None)
    return builtin


def field(f: Function, type: Type, pointer: Value, offset: int) -> Value:
    return f.load(type, f.offset(pointer, offset))


def is_of(f: Function, thing: Value, cls: Value) -> Value:
    """Exactly, and not of a subclass."""
    return field(f, PTR, thing, OBJECT_TYPE) == cls


def singleton(f: Function, name: str) -> Value:
    """`None`, `True`, `False` or `NotImplemented`, borrowed."""
    return f.own(f.module.external(f"_Py_{name}Struct"))


def retain(f: Function, reference: Value) -> Value:
    """Adds a reference to an object, unless the pointer is null."""
    if reference.constant is None:
        f.call_external("Py_IncRef", VOID, reference)
    return reference


def drop(f: Function, reference: Value) -> None:
    f.call_external("Py_DecRef", VOID, reference)


def list_length(f: Function, items: Value) -> Value:
    return field(f, I64, items, LIST_LENGTH)


def list_item(f: Function, items: Value, index: Value) -> Value:
    """Borrowed, with no check of the index."""
    return f.load(PTR, f.element(PTR, field(f, PTR, items, LIST_ITEMS), index))


def array_flags(f: Function, array: Value) -> Value:
    return field(f, I32, array, ARRAY_FLAGS)
