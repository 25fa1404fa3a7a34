"""Finds routines in the BLAS and LAPACK that NumPy itself calls."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vitrify.backends.native.llvm import I32, I64, Type


def integer() -> Type:
    """A routine's name does not tell: one library may have both widths."""
    return I64 if vars(np.linalg._umath_linalg)["_ilp64"] else I32


def find(
    extension: Any, prefix: str, names: Sequence[str], spellings: Mapping[int, Sequence[str]]
) -> dict[str, int]:
    """Addresses by prefixed name, from an extension module and all that it links to.

    Empty unless one of the spellings for the integer's bits gives every routine.
    """
    library = ctypes.CDLL(extension.__file__)
    for spelling in spellings[integer().bits]:
        if all(hasattr(library, spelling.format(name)) for name in names):
            found = {prefix + name: library[spelling.format(name)] for name in names}
            return {name: ctypes.cast(at, ctypes.c_void_p).value or 0 for name, at in found.items()}
    return {}
