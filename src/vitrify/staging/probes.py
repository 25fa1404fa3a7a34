"""Guards in a form simple enough for native code: each says that a slot still holds one object.

Probes are stricter than the guards they stand for. If all hold, so do the guards; if one does not,
the guards themselves decide.
"""

from __future__ import annotations

import enum
from typing import Any, NamedTuple


class Slot(enum.IntEnum):
    ENTRY = 0  # owner[key], of a dict
    NO_ENTRY = 1  # the dict has no such key
    CELL = 2  # owner.cell_contents
    CODE = 3  # owner.__code__
    CALL = 4  # owner()
    ITEM = 5  # owner[key], of a list that never shrinks
    ARGUMENT = 6  # args[key]


class Probe(NamedTuple):
    slot: Slot
    owner: Any
    key: Any
    expected: Any


Probes = tuple[Probe, ...] | None  # None: no probes can say this
