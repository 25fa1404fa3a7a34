"""A list of scalars, which lie side by side as an array's elements do.

A `bytearray` that Python code never sees owns the memory, so the list is one counted reference like
any other. Its size field counts items, not bytes, and the rest of its allocation is room to grow.
Dropping the first item moves the start, and takes that much off the allocation's recorded size.
"""

from __future__ import annotations

from dataclasses import dataclass

from vitrify.backends.native.elements import Element, load_element, store_element
from vitrify.backends.native.llvm import BOOL, I32, I64, NULL, PTR, Function, Type, Value, const
from vitrify.backends.native.runtime import cpython
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.runtime.helpers import helper
from vitrify.ir import DType, ListType, ScalarType
from vitrify.ir import Type as ValueType

_FIRST_BYTES = 127


def number_type(type: ValueType) -> ScalarType | None:
    """The type of the items, if this is that of a list of scalars."""
    return type.item if isinstance(type, ListType) and isinstance(type.item, ScalarType) else None


def new_numbers(frame: Frame) -> Value:
    size = const(I64, 0)
    return frame.own(frame.f.call_external("PyByteArray_FromStringAndSize", PTR, NULL, size))


@helper(BOOL, PTR, I64, attributes="noinline optsize")
def _grow(f: Function, owner: Value, itemsize: Value) -> Value:
    """Says whether it raised. Sizes are those of memory that exists, so they cannot overflow."""
    size_field = owner + cpython.BYTEARRAY_SIZE
    count = f.load(I64, size_field)
    used = count * itemsize
    f.store(used, size_field)
    status = f.call_external("PyByteArray_Resize", I32, owner, used + (used >> 1) + _FIRST_BYTES)
    f.store(count, size_field)
    return status < 0


@dataclass(frozen=True, slots=True)
class Numbers:
    """A list that is not null. Those with different classes of `memory` are never the same one."""

    f: Function
    owner: Value
    dtype: DType
    memory: object

    def _family(self, offset: int | None = None) -> str:
        return self.f.module.family_metadata((self.memory, offset))

    def _field(self, type: Type, offset: int) -> Value:
        return self.f.load(type, self.f.offset(self.owner, offset), metadata=self._family(offset))

    def length(self) -> Value:
        return self._field(I64, cpython.BYTEARRAY_SIZE)

    def _set_length(self, length: Value) -> None:
        self._set_field(cpython.BYTEARRAY_SIZE, length)

    def address(self, place: Value) -> Value:
        """Good until the list grows."""
        return self._field(PTR, cpython.BYTEARRAY_DATA) + place * self.dtype.itemsize

    def get(self, place: Value) -> Element:
        return load_element(self.f, self.address(place), self.dtype, metadata=self._family())

    def set(self, place: Value, item: Element) -> None:
        store_element(self.f, item, self.address(place), metadata=self._family())

    def append(self, frame: Frame, item: Element) -> None:
        place, itemsize = self.length(), self.dtype.itemsize
        longer = place + 1
        # The last byte of the allocation is Python's own.
        is_full = longer * itemsize >= self._field(I64, cpython.BYTEARRAY_ALLOCATED)
        with self.f.if_(is_full, likely=False):
            frame.propagate_if(_grow(self.f, self.owner, itemsize))
        self.set(place, item)
        self._set_length(longer)

    def remove(self, frame: Frame, place: Value) -> None:
        shorter, itemsize = self.length() - 1, self.dtype.itemsize
        with self.f.if_(place < shorter):
            gap, later = self.address(place), shorter - place
            first, other = self.f.if_else(place == 0)
            with first:
                room = self._field(I64, cpython.BYTEARRAY_ALLOCATED)
                self._set_field(cpython.BYTEARRAY_DATA, gap + itemsize)
                self._set_field(cpython.BYTEARRAY_ALLOCATED, room - itemsize)
            with other:
                self.f.memmove(gap, gap + itemsize, later * itemsize)
                frame.charge(later)
        self._set_length(shorter)

    def _set_field(self, offset: int, value: Value) -> None:
        self.f.store(value, self.f.offset(self.owner, offset), metadata=self._family(offset))
