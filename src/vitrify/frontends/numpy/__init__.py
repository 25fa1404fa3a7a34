"""What NumPy's calls mean, and Python's arithmetic on numbers.

Each module of rules registers itself when it is imported. `LIBRARY` is all that staging sees.
"""

from vitrify.frontends.numpy import (  # noqa: F401
    assignment,
    attributes,
    creation,
    einsum,
    elementwise,
    indexing,
    iterators,
    joining,
    math_module,
    operators,
    products,
    ranges,
    reductions,
    scalars,
    searching,
    selection,
    shapes,
    signals,
    statistics,
)
from vitrify.frontends.numpy.library import NumpyLibrary
from vitrify.staging.core.library import Library

LIBRARY: Library = NumpyLibrary()

__all__ = ["LIBRARY"]
