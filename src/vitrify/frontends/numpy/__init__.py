"""What NumPy's calls mean, and Python's arithmetic on numbers.

Each module of rules registers itself when it is imported: here, or when `registry.RULES` misses
a function. `LIBRARY` is all that staging sees.
"""

# ruff: noqa: F401
from vitrify.frontends.numpy.arithmetic import operators, scalars
from vitrify.frontends.numpy.arrays import assignment, attributes, iterators
from vitrify.frontends.numpy.core import indexing
from vitrify.frontends.numpy.numpy_library import NumpyLibrary
from vitrify.staging.core.library import Library

LIBRARY: Library = NumpyLibrary()

__all__ = ["LIBRARY"]
