"""One row for each elementwise op."""

from __future__ import annotations

from collections.abc import Sequence

from vitrify.backends.native.elements.values import DType, Element
from vitrify.backends.native.llvm import Function, Value, binary

_SYMBOLS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}


def emit_element(
    f: Function, name: str, dtype: DType, operands: Sequence[Element], *, vectorised: bool = True
) -> Element:
    """One element of the op `name`, whose loop takes `dtype`.

    Pass `vectorised=False` in code that no vector loop will hold.
    """
    left, right = operands
    assert isinstance(left, Value) and isinstance(right, Value)
    return binary(_SYMBOLS[name], left, right)


def element_cost(name: str, dtype: DType) -> int:
    """Roughly how many additions one element costs, in a vector loop where there can be one."""
    return 4 if name == "divide" else 1
