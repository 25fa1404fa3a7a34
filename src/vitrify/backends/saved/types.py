"""Types as JSON. The format cannot promise a layout, so no loaded type is `contiguous`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from vitrify import ir
from vitrify.backends.saved import limits
from vitrify.backends.saved.fields import expect, items, natural, one_of, unexpected
from vitrify.ir import ArrayType, CellType, DType, ListType, ScalarType, Type

DTYPE_NAMES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float32", "float64", "complex64", "complex128"),
)
_PLAIN: dict[str, Type] = {
    "object": ir.OBJECT,
    "bool": ir.BOOL,
    "int": ir.INT,
    "float": ir.FLOAT,
    "complex": ir.COMPLEX,
}
_PLAIN_NAMES = {kind: name for name, kind in _PLAIN.items()}


def write_type(kind: Type) -> Any:
    match kind:
        case ArrayType(dtype, shape):
            return ["array", dtype.name, list(shape)]
        case ScalarType(dtype, python=False):
            return ["scalar", dtype.name]
        case ListType(item):
            return ["list", write_type(item)]
        case CellType(item):
            return ["cell", write_type(item)]
        case ir.TableType(key):
            return ["table", list(map(write_type, key))]
    return _PLAIN_NAMES[kind]


def read_type(entry: object) -> Type:
    match entry:
        case ["list", item]:
            return ListType(read_list_item(item))
        case ["cell", item]:
            return CellType(read_item_type(item))
        case ["table", key]:
            return ir.TableType(read_key(key))
    return read_item_type(entry)


def read_list_item(entry: object) -> ir.ItemType | ListType:
    match entry:
        case ["list", item] if isinstance(number := read_item_type(item), ScalarType):
            return ListType(number)
    return read_item_type(entry)


def read_key(entry: object) -> tuple[ir.ItemType, ...]:
    expect(len(items(entry)) <= limits.AXES, f"a key has more than {limits.AXES} words")
    return tuple(map(read_item_type, items(entry)))


def read_item_type(entry: object) -> ScalarType | ArrayType | ir.ObjectType:
    match entry:
        case ["array", dtype, shape]:
            sizes = tuple(None if size is None else natural(size) for size in items(shape))
            return check_size(ArrayType(read_dtype(dtype), sizes))
        case ["scalar", dtype]:
            return ScalarType(read_dtype(dtype))
        case str() if isinstance(kind := _PLAIN.get(entry), ScalarType | ir.ObjectType):
            return kind
    raise unexpected(entry, "the type of a scalar, an array or an object")


def read_dtype(name: object) -> DType:
    return np.dtype(one_of(name, DTYPE_NAMES, "the name of a dtype"))


def check_size(kind: ArrayType) -> ArrayType:
    """Generated code works out strides and offsets from known sizes, and trusts them to fit."""
    expect(len(kind.shape) <= limits.AXES, f"an array has more than {limits.AXES} axes")
    size = math.prod(length or 1 for length in kind.shape) * kind.dtype.itemsize
    expect(size <= limits.ARRAY_TYPE_BYTES, f"an array of type {kind} is too large")
    return kind
