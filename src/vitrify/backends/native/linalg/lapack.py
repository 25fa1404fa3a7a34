"""Factorisations in the LAPACK that NumPy itself calls, without its strided copies.

The routine gets the very matrix that NumPy would give it, so the factors and the failures agree.
"""

from __future__ import annotations

from functools import cache, partial

import numpy as np

from vitrify.backends.native.elements import constant, load_element, store_element
from vitrify.backends.native.linalg import blas, routines
from vitrify.backends.native.llvm import (
    BOOL,
    I64,
    PTR,
    VOID,
    Function,
    Value,
    const,
    define_helper,
    target_cpu,
)
from vitrify.ir import DType

_LETTERS = {"d": "d", "D": "z"}
_SPELLINGS = {
    64: ("scipy_{}_64_", "{}$NEWLAPACK$ILP64", "{}_64_", "{}_64"),
    32: ("scipy_{}_", "{}$NEWLAPACK", "{}_"),
}


@cache
def symbols() -> dict[str, int]:
    names = [letter + name for letter in _LETTERS.values() for name in ("potrf", "getrf")]
    return routines.find(np.linalg._umath_linalg, "lapack_", names, _SPELLINGS)


def is_available(dtype: DType) -> bool:
    """NumPy computes in double precision whatever it is given."""
    return dtype.char in _LETTERS and not target_cpu().is_standalone and bool(symbols())


def _call(f: Function, dtype: DType, name: str, *arguments: Value, lengths: int = 0) -> Value:
    """Says whether the routine succeeded. `lengths` counts the arguments that are letters."""
    integer = routines.integer()
    status = f.variable(integer, 0)
    addresses = [
        a if a.type is PTR else f.variable(integer, f.cast(a, integer)).address for a in arguments
    ]
    hidden = [const(I64, 1)] * lengths
    f.call_external(
        f"lapack_{_LETTERS[dtype.char]}{name}", VOID, *addresses, status.address, *hidden
    )
    return status.get() == 0


def factor_lu(f: Function, dtype: DType, matrix: Value, side: Value, pivots: Value) -> Value:
    """In place, for a matrix in column order. `pivots` has room for `side` words."""
    return _call(f, dtype, "getrf", side, side, matrix, side, pivots)


def pivot_row(f: Function, pivots: Value, row: Value) -> Value:
    """The row, from 0, with which `factor_lu` has swapped this one."""
    integer = routines.integer()
    return f.cast(f.load(integer, f.element(integer, pivots, row)), I64) - 1


def cholesky(f: Function, dtype: DType, target: Value, source: Value, *sizes: Value) -> Value:
    """`sizes` are the side and the source's strides. The target is in C order."""
    name, define = f"cholesky.{dtype.name}", partial(_define_cholesky, dtype)
    callee = define_helper(
        f.module, name, BOOL, [PTR, PTR, I64, I64, I64], define, attributes="noinline"
    )
    return f.call(callee, target, source, *sizes)


def _define_cholesky(dtype: DType, f: Function) -> None:
    target, source, side, row_stride, column_stride = f.arguments

    def place(row: Value, column: Value) -> Value:
        return target + (row * side + column) * dtype.itemsize

    with blas.over_triangle(f, side) as (low, high):
        element = load_element(f, source + (high * row_stride + low * column_stride), dtype)
        store_element(f, element, place(low, high))
    succeeded = _call(f, dtype, "potrf", f.module.string("L"), side, target, side, lengths=1)
    with blas.over_triangle(f, side) as (low, high):
        element = load_element(f, place(low, high), dtype)
        store_element(f, constant(0, dtype), place(low, high))
        store_element(f, element, place(high, low))
    f.ret(succeeded)
