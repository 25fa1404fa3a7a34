"""What a named tuple or a dataclass is, to a file or an export that cannot hold the class."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

NAMED_TUPLE, DATACLASS = "named_tuple", "dataclass"


class Layout(NamedTuple):
    kind: str
    name: str
    fields: tuple[str, ...]


def layout_of(cls: object) -> Layout | None:
    if not isinstance(cls, type):
        return None
    if issubclass(cls, tuple) and hasattr(cls, "_make"):
        return Layout(NAMED_TUPLE, cls.__name__, tuple(getattr(cls, "_fields", ())))
    if dataclasses.is_dataclass(cls):
        names = tuple(field.name for field in dataclasses.fields(cls))
        return Layout(DATACLASS, cls.__name__, names)
    return None
