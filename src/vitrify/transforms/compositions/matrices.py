"""Factorisations of one real matrix, with the pivots that LAPACK would choose."""

from __future__ import annotations

from typing import Any

import numpy as np

from vitrify.transforms.compositions.finite import finite


def _square(a: Any) -> Any:
    if a.ndim != 2 or a.dtype.kind == "c":
        raise NotImplementedError
    if a.shape[0] != a.shape[1]:
        raise np.linalg.LinAlgError("the matrix is not square")
    return finite(a.astype(np.float64))


def _eliminate(rows: Any) -> Any:
    """Makes the left square triangular, but for what is below its diagonal. Gives the sign."""
    sign = 1.0
    for at in range(len(rows)):
        best = at + np.argmax(np.abs(rows[at:, at]))
        pivot = rows[best].copy()
        rows[best] = rows[at]
        rows[at] = pivot
        sign = sign if best == at else -sign
        factors = rows[at + 1 :, at] / (1.0 if pivot[at] == 0 else pivot[at])
        rows[at + 1 :, at + 1 :] -= factors[:, None] * pivot[at + 1 :]
    return sign


def solve(a: Any, b: Any) -> Any:
    if b.ndim > 2 or b.dtype.kind == "c":
        raise NotImplementedError
    rows, side = np.column_stack([_square(a), b]), len(a)
    _eliminate(rows)
    x = rows[:, side:].copy()
    for at in range(side - 1, -1, -1):
        if rows[at, at] == 0:
            raise np.linalg.LinAlgError("Singular matrix")
        x[at] /= rows[at, at]
        x[:at] -= rows[:at, at, None] * x[at]
    return finite(x[:, 0].copy() if b.ndim == 1 else x)


def inv(a: Any) -> Any:
    return solve(a, np.eye(len(a)))


def det(a: Any) -> Any:
    rows = _square(a)
    sign = _eliminate(rows)
    return sign * np.diagonal(finite(rows)).prod() + 0.0


def cholesky(a: Any) -> Any:
    rest = _square(a)
    lower = np.zeros(rest.shape)
    for at in range(len(rest)):
        if rest[at, at] <= 0:
            raise np.linalg.LinAlgError("Matrix is not positive definite")
        lower[at:, at] = column = rest[at:, at] / np.sqrt(rest[at, at])
        rest[at:, at:] -= column[:, None] * column
    return finite(lower)
