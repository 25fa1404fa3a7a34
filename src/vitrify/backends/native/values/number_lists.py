"""A list of scalars, which lie side by side as an array's elements do.

It is a block, whose memory holds the items and room to grow. Dropping the first item only moves
the start, and the next growth takes that room back. A list of such lists holds their addresses.
"""

from __future__ import annotations

import numpy as np

from vitrify.backends.native.elements import Element, load_element, parts, store_element
from vitrify.backends.native.llvm import BOOL, I64, NULL, PTR, Function, Type, Value
from vitrify.backends.native.runtime import blocks
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.runtime.helpers import helper
from vitrify.ir import DType, ListType, ScalarType
from vitrify.ir import Type as ValueType
from vitrify.lazy_dataclasses import lazy_dataclass

_FIRST_ITEMS = 8

# Byte offsets in the block. `_ROOM` counts the items that fit from `_DATA` on. `BOXED` is
# the Python list that has been made of it, while the list that holds it is being boxed.
_LENGTH, _ROOM, _DATA, BOXED, _END = range(blocks.FIELDS, blocks.FIELDS + 40, 8)
ADDRESS = np.dtype(np.int64)


def number_type(type: ValueType) -> ScalarType | None:
    """The type of the items, if this is that of a list of scalars."""
    return type.item if isinstance(type, ListType) and isinstance(type.item, ScalarType) else None


def holds_lists(type: ValueType) -> bool:
    return isinstance(type, ListType) and isinstance(type.item, ListType)


def new_numbers(frame: Frame) -> Value:
    return frame.own(blocks.new(frame.f, frame.run, _END, _END))


@helper(BOOL, PTR, PTR, I64, attributes="noinline optsize")
def _grow(f: Function, run: Value, owner: Value, itemsize: Value) -> Value:
    """Says whether it failed. Sizes are those of memory that exists, so they cannot overflow."""
    count, old = f.load(I64, owner + _LENGTH), f.load(PTR, owner + blocks.MEMORY)
    with f.if_((data := f.load(PTR, owner + _DATA)) != old):
        f.memmove(old, data, count * itemsize)
        f.store(old, owner + _DATA)
    room = 2 * count + _FIRST_ITEMS
    with f.if_((new := blocks.resized(f, run, old, room * itemsize)) == NULL):
        f.ret(1)
    for offset, word in ((blocks.MEMORY, new), (_DATA, new), (_ROOM, room)):
        f.store(word, owner + offset)
    return new == NULL


@lazy_dataclass(frozen=True, slots=True)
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
        return self._field(I64, _LENGTH)

    def address(self, place: Value) -> Value:
        """Good until the list grows."""
        return self._field(PTR, _DATA) + place * self.dtype.itemsize

    def get(self, place: Value) -> Element:
        return load_element(self.f, self.address(place), self.dtype, metadata=self._family())

    def set(self, place: Value, item: Element) -> None:
        store_element(self.f, item, self.address(place), metadata=self._family())

    def append(self, frame: Frame, item: Element) -> None:
        place = self.length()
        with self.f.if_(place == self._field(I64, _ROOM), likely=False):
            frame.propagate_if(_grow(self.f, frame.run, self.owner, self.dtype.itemsize))
        self.set(place, item)
        self._set_field(_LENGTH, place + 1)

    def remove(self, frame: Frame, place: Value) -> None:
        shorter, itemsize = self.length() - 1, self.dtype.itemsize
        with self.f.if_(place < shorter):
            gap, later = self.address(place), shorter - place
            first, other = self.f.if_else(place == 0)
            with first:
                self._set_field(_DATA, gap + itemsize)
                self._set_field(_ROOM, self._field(I64, _ROOM) - 1)
            with other:
                self.f.memmove(gap, gap + itemsize, later * itemsize)
                frame.charge(later)
        self._set_field(_LENGTH, shorter)

    def _set_field(self, offset: int, value: Value) -> None:
        self.f.store(value, self.f.offset(self.owner, offset), metadata=self._family(offset))


class Rows(Numbers):
    """A list of lists, which it owns. Its start never moves."""

    __slots__ = ()

    def row(self, place: Value) -> Value:
        """Borrowed."""
        return self.f.cast(parts(self.get(place))[0], PTR)

    def append_row(self, frame: Frame, row: Value) -> None:
        self.append(frame, self.f.cast(row, I64))
        frame.retain(row)
        self.f.store(self.length(), self.owner + blocks.CHILDREN)

    def exchange(self, frame: Frame, place: Value, row: Value) -> None:
        """The old row lasts until the scope ends."""
        frame.keep(self.row(place))
        self.set(place, self.f.cast(frame.retain(row), I64))

    def take_out(self, frame: Frame, place: Value) -> Value:
        """It lasts until the scope ends."""
        row, shorter = frame.keep(self.row(place)), self.length() - 1
        self.f.memmove(self.address(place), self.address(place + 1), (shorter - place) * 8)
        frame.charge(shorter - place)
        self._set_field(_LENGTH, shorter)
        self.f.store(shorter, self.owner + blocks.CHILDREN)
        return row
