"""Guards in a form simple enough for native code: each reads a slot, and keeps or tests an object.

Probes are stricter than the guards they stand for. If all hold, so do the guards; if one does not,
the guards themselves decide.
"""

from __future__ import annotations

import enum
from typing import Any, NamedTuple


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


class Probe(NamedTuple):
    """The owner and what is expected are constants, or `Source`s, which stand for their variables.

    A source that has no value yet gets what is found.
    """

    slot: Slot
    owner: Any
    key: Any
    expected: Any


Read = tuple[Slot, Any, Any] | None  # A probe without what is expected.
Probes = tuple[Probe, ...] | None  # None: no probes can say this
