"""One rule for each op: the code that a node becomes."""

from vitrify.backends.native.lowering import (  # noqa: F401
    access,
    cells,
    control,
    creation,
    elementwise,
    host_calls,
    lists,
    products,
    reductions,
    views,
)
from vitrify.backends.native.lowering.walker import RULES, Lowering

__all__ = ["RULES", "Lowering"]
