"""Functional expressions, and `draw` to see one as a tree."""

from vitrify.inspection.drawing import draw
from vitrify.inspection.expressions import (
    Block,
    Call,
    Compiled,
    Data,
    Intrinsic,
    Lambda,
    Placement,
    Reference,
    Selection,
    Struct,
)

__all__ = [
    "Block",
    "Call",
    "Compiled",
    "Data",
    "Intrinsic",
    "Lambda",
    "Placement",
    "Reference",
    "Selection",
    "Struct",
    "draw",
]
