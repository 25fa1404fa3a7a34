"""The table of constants, and the array data that goes with it.

An entry refers only to earlier ones, so there are no cycles. An object that can change is one
entry however often it is used, and so is one object again after loading.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from vitrify import ir
from vitrify.backends.saved import limits, names, records
from vitrify.backends.saved.container import Bytes
from vitrify.backends.saved.fields import (
    Unsavable,
    entry_of,
    exactly,
    expect,
    flag,
    items,
    natural,
    one_of,
    unexpected,
)
from vitrify.backends.saved.types import DTYPE_NAMES, check_size, read_dtype
from vitrify.signature import record_layouts

ALIGNMENT = 64

_COLLECTIONS = {"tuple": tuple, "list": list, "set": set, "frozenset": frozenset}
_HAVE_IDENTITY = ("array", "list", "set", "dict", "exception", "record_class")
_BYTES: Bytes = np.zeros(ALIGNMENT, np.uint8)


class Extents:
    """The depth of each entry of a table, and its size with every reference written out."""

    def __init__(self) -> None:
        self.table: list[tuple[int, int]] = []
        self.depth = self.size = 1

    def include(self, index: object) -> None:
        depth, size = entry_of(self.table, index)
        self.depth, self.size = max(self.depth, depth + 1), self.size + size
        expect(self.depth <= limits.TERM_DEPTH, f"a value is nested over {limits.TERM_DEPTH} deep")
        expect(self.size <= limits.TERM_SIZE, f"a value has over {limits.TERM_SIZE} parts")

    def end_entry(self) -> None:
        self.table.append((self.depth, self.size))
        self.depth = self.size = 1


def _little_endian(value: Any) -> Bytes:
    array = np.asarray(value)
    if array.dtype.kind == "b":
        array = array.view(np.uint8) != 0
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8)


def _hex(number: Any) -> str:
    return _little_endian(number).tobytes().hex()


def _elements(data: Bytes, dtype: ir.DType) -> Any:
    expect(dtype.kind != "b" or data.max(initial=0) <= 1, "a bool is neither 0 nor 1")
    return data.view(dtype.newbyteorder("<")).astype(dtype, copy=False).view(dtype)


def _number(text: object, dtype: ir.DType) -> Any:
    data = np.frombuffer(bytes.fromhex(exactly(str, text)), np.uint8)
    expect(len(data) == dtype.itemsize, f"a {dtype} has {len(data)} bytes")
    return _elements(data, dtype)[0]


def unsavable(thing: Any) -> Unsavable:
    cls = thing if isinstance(thing, type) else type(thing)
    if issubclass(cls, BaseException):
        return Unsavable(
            f"A saved program cannot hold the exception class {cls.__name__}.",
            "Use a builtin class, such as ValueError or RuntimeError.",
        )
    if isinstance(thing, np.ndarray):
        what = f"an array of {thing.dtype} that is a {cls.__name__}"
    elif callable(thing) and hasattr(thing, "__name__"):
        what = f"`{thing.__name__}`"
    else:
        what = f"an object of class {cls.__name__}"
    return Unsavable(
        f"A saved program cannot hold {what}.",
        "Use arrays, numbers, strings, tuples, lists, dicts, named tuples and dataclasses.",
    )


class ConstantWriter:
    def __init__(self) -> None:
        self.entries: list[Any] = []
        self.data: list[Bytes] = []
        self.data_bytes = 0
        self.by_identity: dict[int, tuple[int, Any]] = {}  # It holds the object, to keep its id.
        self.by_text: dict[str, int] = {}
        self.depth = 0

    def add(self, value: Any) -> int:
        if id(value) in self.by_identity:
            return self.by_identity[id(value)][0]
        if self.depth == limits.TERM_DEPTH:
            raise Unsavable("A value is nested too deeply to save, or holds itself.", "Flatten it.")
        self.depth += 1
        entry = self.entry(value)
        self.depth -= 1
        index = len(self.entries)
        if entry[0] not in _HAVE_IDENTITY:
            index = self.by_text.setdefault(json.dumps(entry), index)
        if index == len(self.entries):
            self.entries.append(entry)
        self.by_identity[id(value)] = index, value
        return index

    def each(self, values: Iterable[Any]) -> list[int]:
        return list(map(self.add, values))

    def entry(self, value: Any) -> list[Any]:
        kind, staged_as = type(value), ir.type_of(value)
        if value is None or value is ...:
            return ["none" if value is None else "ellipsis"]
        if kind is bool or kind is str:
            return [kind.__name__, value]
        if kind is int:
            return ["int", f"{value:x}"]
        if kind is float or kind is complex:
            return [kind.__name__, _hex(value)]
        if kind is bytes:
            return ["bytes", value.hex()]
        if isinstance(staged_as, ir.ScalarType):
            return ["scalar", value.dtype.name, _hex(value)]
        if isinstance(staged_as, ir.ArrayType):
            return self.array(value)
        if isinstance(value, np.dtype) and ir.is_supported(value) and value.name in DTYPE_NAMES:
            return ["dtype", value.name]
        if kind in _COLLECTIONS.values():
            return [kind.__name__, self.each(value)]
        if kind is dict:
            return ["dict", self.each(value), self.each(value.values())]
        if kind is slice or kind is range:
            return [kind.__name__, *self.each((value.start, value.stop, value.step))]
        if name := names.name_of(value):
            return ["name", name]
        if (layout := record_layouts.layout_of(value)) and not issubclass(value, BaseException):
            return ["record_class", *layout]
        if isinstance(value, tuple) and record_layouts.layout_of(kind):
            return ["named_tuple", self.add(kind), self.each(value)]
        if isinstance(value, BaseException) and names.name_of(kind) and not vars(value):
            arguments = self.each(value.__reduce__()[1])
            links = self.each((value.__cause__, value.__context__))
            return ["exception", self.add(kind), arguments, *links, value.__suppress_context__]
        raise unsavable(value)

    def array(self, value: Any) -> list[Any]:
        is_fortran = value.flags.f_contiguous and not value.flags.c_contiguous
        padding = _BYTES[: -self.data_bytes % ALIGNMENT]
        self.data_bytes += len(padding) + value.nbytes
        if self.data_bytes > limits.DATA_BYTES:
            raise Unsavable(
                f"The program's arrays take more than {limits.DATA_BYTES // 2**30} GiB.",
                "Pass the largest ones as arguments.",
            )
        self.data += [padding, _little_endian(value.T if is_fortran else value)]
        order = "F" if is_fortran else "C"
        return ["array", value.dtype.name, list(value.shape), order, value.flags.writeable]


class ConstantReader:
    def __init__(self, entries: object, data: Bytes) -> None:
        self.table: list[Any] = []
        self.data, self.offset = data, 0
        self.extents = Extents()
        for entry in items(entries):
            self.table.append(self.value(entry))
            self.extents.end_entry()
        expect(self.offset == len(data), "it has more data than its arrays take")

    def get(self, index: object) -> Any:
        return entry_of(self.table, index)

    def parts(self, indices: object) -> list[Any]:
        for index in items(indices):
            self.extents.include(index)
        return list(map(self.get, items(indices)))

    def value(self, entry: object) -> Any:
        match entry:
            case ["none"]:
                return None
            case ["ellipsis"]:
                return ...
            case ["bool", bool(value)] | ["str", str(value)]:
                return value
            case ["int", str(digits)]:
                return int(digits, 16)
            case ["float", text]:
                return float(_number(text, ir.FLOAT.dtype))
            case ["complex", text]:
                return complex(_number(text, ir.COMPLEX.dtype))
            case ["bytes", str(text)]:
                return bytes.fromhex(text)
            case ["scalar", dtype, text]:
                return _number(text, read_dtype(dtype))
            case ["array", dtype, shape, order, is_writable]:
                return self.array(read_dtype(dtype), items(shape), order, flag(is_writable))
            case ["dtype", name]:
                return read_dtype(name)
            case [str(kind), parts] if kind in _COLLECTIONS:
                return _COLLECTIONS[kind](self.parts(parts))
            case ["dict", keys, values]:
                return dict(zip(self.parts(keys), self.parts(values), strict=True))
            case ["slice" | "range" as kind, *bounds] if len(bounds) == 3:
                return (slice if kind == "slice" else range)(*self.parts(bounds))
            case ["name", name]:
                return names.resolve(name)
            case ["record_class", kind, name, fields]:
                return records.stand_in(records.read_layout(kind, name, fields))
            case ["named_tuple", cls, parts]:
                return tuple_class(self.get(cls), len(items(parts)))._make(self.parts(parts))
            case ["exception", cls, arguments, cause, context, is_suppressed]:
                error = error_class(self.get(cls))(*self.parts(arguments))
                error.__cause__, error.__context__ = self.parts([cause, context])
                error.__suppress_context__ = flag(is_suppressed)
                return error
        raise unexpected(entry, "a constant")

    def array(self, dtype: ir.DType, sizes: list[Any], order: object, is_writable: bool) -> Any:
        shape = tuple(map(natural, sizes))
        check_size(ir.ArrayType(dtype, shape))
        start = self.offset + -self.offset % ALIGNMENT
        self.offset = start + math.prod(shape) * dtype.itemsize
        expect(self.offset <= len(self.data), "its arrays take more data than it has")
        elements = _elements(self.data[start : self.offset], dtype)
        array = elements.reshape(shape, order=one_of(order, ("C", "F"), "an array's order"))
        array.flags.writeable = is_writable
        return array


def error_class(thing: object) -> type[BaseException]:
    if not (isinstance(thing, type) and issubclass(thing, BaseException)):
        raise unexpected(thing, "an exception class")
    return thing


def tuple_class(thing: object, count: int) -> Any:
    layout = record_layouts.layout_of(thing)
    if layout is None or layout.kind != record_layouts.NAMED_TUPLE or len(layout.fields) != count:
        raise unexpected(thing, f"a named tuple's class with {count} fields")
    return thing
