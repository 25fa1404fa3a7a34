"""What stands where there is no value."""

from __future__ import annotations

import enum
from typing import Any

from vitrify.ir import Shape, ShapedType


class Marker(enum.Enum):
    UNBOUND = "a variable or key that has no value"
    DEAD = "a value that nothing will read"
    UNREAD = "whatever an outside object holds"


UNBOUND, DEAD, UNREAD = Marker.UNBOUND, Marker.DEAD, Marker.UNREAD


END: Any = object()  # what an iterator gives in place of an item, once it has none


class Abstract:
    """An array argument of which only the type is given. Sizes with one name are equal."""

    shape: tuple[int | str | None, ...]

    def type_with(self, shape: Shape) -> ShapedType:
        raise NotImplementedError
