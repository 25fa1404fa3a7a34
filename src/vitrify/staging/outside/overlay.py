"""What the program has written to outside objects so far.

A write is never made while staging. It is a host call, and a cell here shows its value to later
reads. The journal undoes and joins those cells like any other.
"""

from __future__ import annotations

import types
from collections.abc import Hashable
from dataclasses import field
from typing import Any

from vitrify.ir import OBJECT, Type
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.signature.markers import UNREAD
from vitrify.staging.core import heap


@lazy_dataclass
class Written:
    """One part of an outside object."""

    cell: types.CellType  # UNREAD where the object itself knows best
    type: Type  # of all the values, or object if they differ
    values: list[Any] = field(default_factory=list)


class Overlay(dict[Hashable, Written]):
    def record(self, key: Hashable, value: Any, kind: Type) -> None:
        if key not in self:
            self[key] = Written(heap.lasting_cell(UNREAD), kind)
        written = self[key]
        heap.write_cell(written.cell, value)
        written.values.append(value)
        written.type = kind if written.type == kind else OBJECT

    def values_of(self, key: Hashable) -> list[Any]:
        return self[key].values if key in self else []

    def forget(self) -> None:
        """Host code has run, so the objects themselves now know better."""
        for written in self.values():
            heap.write_cell(written.cell, UNREAD)
