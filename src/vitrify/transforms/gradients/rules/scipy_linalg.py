"""What `scipy.linalg` has beyond `np.linalg`, or spells otherwise."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from vitrify.transforms.gradients.rules.library_table import need, rule
from vitrify.transforms.gradients.rules.linear_algebra import (
    adjoint,
    of_cholesky,
    of_eigenpairs,
    of_system,
)
from vitrify.transforms.gradients.rules.rearranging import by_numbering


def _triangle(matrix: Any, is_lower: bool, is_strict: bool = False) -> Any:
    return np.tril(matrix, -int(is_strict)) if is_lower else np.triu(matrix, int(is_strict))


@rule("scipy.linalg.solve_triangular")
def solve_triangular(
    a: Any,
    b: Any,
    *,
    trans: Any = 0,
    lower: Any = False,
    unit_diagonal: Any = False,
    g: Any = None,
    y: Any = None,
) -> Any:
    is_plain = trans in (0, "N")
    need(is_plain or a.dtype.kind == "f")
    solved = scipy.linalg.solve_triangular(
        a, g, "C" if is_plain else "N", lower, unit_diagonal, check_finite=False
    )
    full = of_system(solved, y, b.ndim == 1)
    return {"a": _triangle(full if is_plain else full.T, lower, unit_diagonal), "b": solved}


@rule("scipy.linalg.cholesky")
def cholesky(a: Any, *, lower: Any = False, g: Any = None, y: Any = None) -> Any:
    return {"a": of_cholesky(g, y, lower)}


@rule("scipy.linalg.cho_factor")
def cho_factor(a: Any, *, lower: Any = False, g: Any = None, y: Any = None) -> Any:
    g, y = (g[0], y[0]) if isinstance(g, tuple) else (g, y)
    return {"a": of_cholesky(g, _triangle(y, lower), lower)}


@rule("scipy.linalg.cho_solve")
def cho_solve(c_and_lower: Any, b: Any, *, g: Any = None, y: Any = None) -> Any:
    (c, lower), solved = c_and_lower, scipy.linalg.cho_solve(c_and_lower, g, check_finite=False)
    full = of_system(solved, y, b.ndim == 1)
    both = full + adjoint(full)
    of_c = np.tril(both @ np.tril(c)) if lower else np.triu(np.triu(c) @ both)
    return {"c_and_lower": (of_c,), "b": solved}


@rule("scipy.linalg.eigh")
def eigh(a: Any, *, lower: Any = True, g: Any = None, y: Any = None) -> Any:
    return {"a": of_eigenpairs(g[0], g[1], y[0], y[1], lower)}


@rule("scipy.linalg.eigvalsh")
def eigvalsh(a: Any, *, lower: Any = True, g: Any = None, y: Any = None) -> Any:
    return {"a": of_eigenpairs(g, None, y, np.linalg.eigh(a, "L" if lower else "U")[1], lower)}


@rule("scipy.linalg.expm")
def expm(A: Any, *, g: Any = None, y: Any = None) -> Any:
    """A corner of the exponential of a block matrix is the derivative in the direction `g`."""
    need(A.ndim == 2)
    count, scale = len(A), np.abs(g).max() + np.finfo(g.dtype).tiny
    blocks = np.zeros((2 * count, 2 * count), g.dtype)
    blocks[:count, :count] = blocks[count:, count:] = adjoint(A)
    blocks[:count, count:] = g / scale
    return {"A": scipy.linalg.expm(blocks)[:count, count:] * scale}


@rule("scipy.linalg.toeplitz")
def toeplitz(c: Any, *, r: Any = None, g: Any = None, y: Any = None) -> Any:
    need(c.dtype.kind == "f")
    given = (c,) if r is None else (c, r)
    return dict(zip(("c", "r"), by_numbering(scipy.linalg.toeplitz, g, *given)))  # noqa: B905


@rule("scipy.linalg.circulant")
def circulant(c: Any, *, g: Any = None, y: Any = None) -> Any:
    return {"c": by_numbering(scipy.linalg.circulant, g, c)[0]}


@rule("scipy.linalg.block_diag")
def block_diag(*arrs: Any, g: Any = None, y: Any = None) -> Any:
    return {"arrs": by_numbering(scipy.linalg.block_diag, g, *arrs)}
