"""Compiles a program to machine code for this CPU. docs/native.md says how."""

from vitrify.backends.native.entry.borrowing import borrower
from vitrify.backends.native.entry.compilation import (
    Landlord,
    assembly,
    compile_graph,
    optimised_ir,
)
from vitrify.backends.native.runtime.assumptions import first_unmet

__all__ = ["Landlord", "assembly", "borrower", "compile_graph", "first_unmet", "optimised_ir"]
