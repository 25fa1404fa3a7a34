"""Arguments that are described and not given."""

from __future__ import annotations

from vitrify import ir
from vitrify.ir import ShapedType


class Abstract:
    """An array argument of which only the type is given. Sizes with one name are equal."""

    shape: tuple[int | str | None, ...]

    def type_with(self, shape: ir.Shape) -> ShapedType:
        raise NotImplementedError
