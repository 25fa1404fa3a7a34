"""One rule for each op: the code that a node becomes."""

from vitrify.backends.native.lowering import access, control, elementwise, views  # noqa: F401
from vitrify.backends.native.lowering.walker import RULES, Lowering

__all__ = ["RULES", "Lowering"]
