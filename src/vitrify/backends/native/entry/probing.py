"""Turns a program's guards into *probes*, as numbers for the one native function that runs them.

A probe reads a slot of an object, and keeps what it finds or tests that for identity. So probes are
stricter than guards: if all hold, so do the guards, and if one does not, the guards decide.

An operand is a position in a table: first the call's arguments and the objects that probes keep,
and from `REGISTERS` on the constants. What must be a constant is one from then on:

    v = globals["np"]; v is numpy; v.__dict__    ->    globals["np"] is numpy; numpy.__dict__
"""

from __future__ import annotations

import enum
import gc
import types
from typing import Any

from vitrify.signature import access
from vitrify.signature.guards import ARGS, KWARGS, Alike, Compare, Guard, Signature, Source
from vitrify.signature.markers import UNBOUND

REGISTERS = 64
KEEP = -1
_HAVE_PLAIN_FIELDS = (types.MethodType, types.FunctionType, staticmethod, classmethod, property)


class Slot(enum.IntEnum):
    """Those before CALL only look, and the others make a call."""

    ENTRY = 0  # owner[key], of a dict
    NO_ENTRY = 1  # UNBOUND, if the dict has no such key
    ITSELF = 2  # owner
    CLASS = 3  # type(owner)
    CELL = 4  # owner.cell_contents
    CODE = 5  # owner.__code__
    CALL = 6  # owner()
    APPLY = 7  # key(owner)
    ITEM = 8  # owner[key]
    ATTRIBUTE = 9  # object.__getattribute__(owner, key)


class NoProbe(Exception):
    """Only Python can test this guard."""


class Probing:
    """Each of `steps` is a slot, an owner, a key, and what is expected or else `KEEP`."""

    def __init__(self, signature: Signature) -> None:
        self.constants: list[Any] = []
        self.steps: list[tuple[int, int, int, int]] = []
        self.arguments = self.registers = 0
        self._places: dict[Source, int] = {}
        for guard in signature.guards:
            self._test(guard)
        self.inputs = [self._place(each.source) for each in signature.inputs]
        if max(self.registers, len(self.inputs)) > REGISTERS:
            raise NoProbe

    def _test(self, guard: Guard) -> None:
        match guard:
            case Compare(Source(parent=parent, access=access.LENGTH), "==", count) if (
                parent is ARGS
            ):
                self.arguments = self.registers = count.value
            case Compare(Source(parent=parent, access=access.LENGTH), "==", _) if parent is KWARGS:
                pass  # It says that there are none, and a call that has any is declined.
            case Compare(source, "is", other):
                self._expect(source, self._place(other))
            case Compare(source, "==", other) if other.is_constant and type(other.value) in (
                int,
                bool,
            ):
                self._expect(source, self._place(other))
            case Alike(source, value):
                self._expect(source, self._constant(value))
            case _:
                raise NoProbe

    def _expect(self, source: Source, expected: int) -> None:
        place = self._known_place(source)
        if place is None:
            self.steps.append((*self._read(source), expected))
            self._places[source] = expected
        elif not self._are_one_constant(place, expected):
            self.steps.append((Slot.ITSELF, place, place, expected))

    def _are_one_constant(self, *places: int) -> bool:
        return (
            min(places) >= REGISTERS
            and len({id(self.constants[p - REGISTERS]) for p in places}) == 1
        )

    def _constant(self, value: Any) -> int:
        self.constants.append(value)
        return REGISTERS + len(self.constants) - 1

    def _known_place(self, source: Source) -> int | None:
        if source.parent is ARGS:
            return int(source.key)
        if source not in self._places and (source.is_constant or self._never_changes(source)):
            self._places[source] = self._constant(source.value)
        return self._places.get(source)

    def _never_changes(self, source: Source) -> bool:
        """Whether it is a read-only part of what has become a constant."""
        parent = source.parent
        if parent is None or parent.from_arguments:
            return False
        is_fixed = type(parent.value) is tuple and source.access is access.INDEX
        is_fixed |= type(parent.value) is types.FunctionType and source.key in (
            "__closure__",
            "__globals__",
        )
        return is_fixed and self._place(parent) >= REGISTERS

    def _place(self, source: Source) -> int:
        if (place := self._known_place(source)) is not None:
            return place
        # Expecting the same function saves the probes of its parts. No argument is kept alive.
        if type(source.value) is types.FunctionType and not source.from_arguments:
            self._expect(source, self._constant(source.value))
        else:
            self.steps.append((*self._read(source), KEEP))
            self._places[source], self.registers = self.registers, self.registers + 1
        if self.registers > REGISTERS:
            raise NoProbe
        return self._places[source]

    def _read(self, source: Source) -> tuple[Slot, int, int]:
        parent = source.parent
        if parent is None:  # the arguments as a whole
            raise NoProbe
        slot, key = _slot_for(source, type(parent.value))
        if type(parent.value) is types.MappingProxyType and parent.is_constant:
            owner = self._constant(gc.get_referents(parent.value)[0])  # the dict of a class
        else:
            owner = self._place(parent)
        return slot, owner, self._constant(key)


def _slot_for(source: Source, owner: type) -> tuple[Slot, Any]:
    how, key, is_missing = source.access, source.key, source.value is UNBOUND
    if how in (access.ITEM, access.NAME) and owner in (dict, types.MappingProxyType):
        return Slot.NO_ENTRY if is_missing else Slot.ENTRY, key
    match None if is_missing else how:
        case access.CLASS:
            return Slot.CLASS, None
        case access.CELL:
            return Slot.CELL, None
        case access.LENGTH:
            return Slot.APPLY, len
        case access.APPLIED:
            return Slot.APPLY, key
        case access.SLOT:
            return Slot.APPLY, key.__get__
        case access.NAMESPACE:
            return Slot.ATTRIBUTE, "__dict__"
        case access.CALLED if not key:
            return Slot.CALL, None
        case access.INDEX if owner in (list, tuple):
            return Slot.ITEM, key
        case access.FIELD if owner in _HAVE_PLAIN_FIELDS:
            return Slot.CODE if (owner, key) == (
                types.FunctionType,
                "__code__",
            ) else Slot.ATTRIBUTE, key
    raise NoProbe
