"""One table of the functions of NumPy, SciPy and the standard library that can be host calls.

A row says what a call does, the type of its result, and whether a saved program may make it. A back
end that has its own form of a call keys that by the row. A function with no row may do anything.
"""

# ruff: noqa: F401
from vitrify.library_calls import python_calls
from vitrify.library_calls.rows import Does, LibraryCall, Mismatch, signature_of
from vitrify.library_calls.table import ROWS, find, module_of, unbound
from vitrify.library_calls.type_rules import Always, Doomed

__all__ = [
    "ROWS",
    "Always",
    "Does",
    "Doomed",
    "LibraryCall",
    "Mismatch",
    "find",
    "module_of",
    "signature_of",
    "unbound",
]
