"""What one element of each elementwise op computes. The results are NumPy's.

    x = load_element(f, pointer, dtype)
    y = emit_element(f, "multiply", dtype, [x, constant(2, dtype)])
    store_element(f, emit_cast(f, y, dtype, other), pointer)

An op is named as its ufunc is, and its operands already have the dtypes of the ufunc's own loop.
Emitting an op never starts a new block, so it can be done anywhere.

Elementary functions are long chains of dependent steps, and LLVM does not interleave long loops by
itself. A loop that holds several runs faster with the hint `interleave.count` set to 2.
"""

from vitrify.backends.native.elements.casts import emit_cast
from vitrify.backends.native.elements.registers import (
    Complex,
    Element,
    constant,
    from_parts,
    load_element,
    part_type,
    parts,
    store_element,
)
from vitrify.backends.native.elements.table import element_cost, emit_element

__all__ = [
    "Complex",
    "Element",
    "constant",
    "element_cost",
    "emit_cast",
    "emit_element",
    "from_parts",
    "load_element",
    "part_type",
    "parts",
    "store_element",
]
