"""`np.linalg`. A function that reads one triangle of a matrix has its gradient there alone."""

from __future__ import annotations

from typing import Any

import numpy as np

from vitrify.transforms.gradients.rules.library_table import need, rule


def adjoint(matrices: Any) -> Any:
    return matrices.mT.conj()


def as_matrices(values: Any, a: Any) -> Any:
    """One number for each matrix, to multiply those by."""
    return values if a.ndim == 2 else values[..., None, None]


def in_triangle(full: Any, is_lower: bool) -> Any:
    """The gradient in a triangle, from that in the Hermitian matrix which it stands for."""
    both = full + adjoint(full)
    part = np.tril(both) if is_lower else np.triu(both)
    return part * (1 - np.eye(full.shape[-1], dtype=part.real.dtype) / 2)


def of_system(solved: Any, x: Any, is_vector: bool) -> Any:
    """That of the matrix, where `solved` is that of the right side."""
    return -solved[..., :, None] * x[..., None, :].conj() if is_vector else -solved @ adjoint(x)


@rule("numpy.linalg.solve", "scipy.linalg.solve")
def solve(a: Any, b: Any, *, g: Any = None, y: Any = None) -> Any:
    if b.ndim == 1 and a.ndim > 2:
        solved = np.linalg.solve(adjoint(a), g[..., None])[..., 0]
    else:
        solved = np.linalg.solve(adjoint(a), g)
    return {"a": of_system(solved, y, b.ndim == 1), "b": solved}


@rule("numpy.linalg.inv", "scipy.linalg.inv")
def inv(a: Any, *, g: Any = None, y: Any = None) -> Any:
    return {"a": -adjoint(y) @ g @ adjoint(y)}


@rule("numpy.linalg.det", "scipy.linalg.det")
def det(a: Any, *, g: Any = None, y: Any = None) -> Any:
    if np.all(y != 0):
        return {"a": as_matrices(g * np.conj(y), a) * adjoint(np.linalg.inv(a))}
    left, values, right = np.linalg.svd(a)
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, values[..., None, :]).prod(axis=-1)
    phase = np.conj(np.linalg.det(left) * np.linalg.det(right))
    return {"a": as_matrices(g * phase, a) * ((left * others[..., None, :]) @ right)}


@rule("numpy.linalg.slogdet")
def slogdet(a: Any, *, g: Any = None, y: Any = None) -> Any:
    factor = 0 if g[1] is None else g[1]
    if g[0] is not None and a.dtype.kind == "c":
        factor = factor + 1j * (g[0] * np.conj(y[0])).imag
    return {"a": as_matrices(factor + 0 * y[0], a) * adjoint(np.linalg.inv(a))}


def of_cholesky(g: Any, factor: Any, is_lower: bool) -> Any:
    g, lower = (g, factor) if is_lower else (adjoint(g), adjoint(factor))
    inverse = np.linalg.inv(lower)
    middle = np.tril(adjoint(lower) @ np.tril(g)) * (
        1 - np.eye(g.shape[-1], dtype=g.real.dtype) / 2
    )
    return in_triangle(adjoint(inverse) @ middle @ inverse, is_lower)


@rule("numpy.linalg.cholesky")
def cholesky(a: Any, *, upper: Any = False, g: Any = None, y: Any = None) -> Any:
    return {"a": of_cholesky(g, y, not upper)}


def _over_gaps(matrix: Any, values: Any) -> Any:
    """Element `i, j` over `values[j] - values[i]`, and 0 on the diagonal."""
    gaps = values[..., None, :] - values[..., :, None]
    is_void = np.eye(values.shape[-1], dtype=bool) | ((gaps == 0) & (matrix == 0))
    return np.where(is_void, 0, matrix / np.where(is_void, 1, gaps))


def of_eigenpairs(
    of_values: Any, of_vectors: Any, values: Any, vectors: Any, is_lower: bool
) -> Any:
    left = 0 if of_values is None else vectors * of_values[..., None, :]
    if of_vectors is not None:
        turned = adjoint(vectors) @ of_vectors
        left = left + vectors @ _over_gaps((turned - adjoint(turned)) / 2, values)
    return in_triangle(left @ adjoint(vectors), is_lower)


@rule("numpy.linalg.eigh")
def eigh(a: Any, *, UPLO: Any = "L", g: Any = None, y: Any = None) -> Any:
    return {"a": of_eigenpairs(g[0], g[1], y[0], y[1], UPLO in "Ll")}


@rule("numpy.linalg.eigvalsh")
def eigvalsh(a: Any, *, UPLO: Any = "L", g: Any = None, y: Any = None) -> Any:
    return {"a": of_eigenpairs(g, None, y, np.linalg.eigh(a, UPLO)[1], UPLO in "Ll")}


@rule("numpy.linalg.svdvals", "scipy.linalg.svdvals")
def svdvals(a: Any, *, g: Any = None, y: Any = None) -> Any:
    left, _, right = np.linalg.svd(a, full_matrices=False)
    return {"a": (left * g[..., None, :]) @ right}


@rule("numpy.linalg.svd", "scipy.linalg.svd")
def svd(
    a: Any, *, full_matrices: Any = True, compute_uv: Any = True, g: Any = None, y: Any = None
) -> Any:
    if not compute_uv or (g[0] is None and g[2] is None):
        return svdvals(a, g=g[1] if compute_uv else g)
    need(a.dtype.kind == "f")
    values, count = y[1], y[1].shape[-1]
    left, right = y[0][..., :count], y[2][..., :count, :].mT
    of_left = 0 * left if g[0] is None else g[0][..., :count]
    of_right = 0 * right if g[2] is None else g[2][..., :count, :].mT
    for spare in (
        None if g[0] is None else g[0][..., count:],
        None if g[2] is None else g[2][..., count:, :],
    ):
        if spare is not None and np.any(spare != 0):
            raise ValueError("the spare singular vectors of a full SVD have no gradient")
    row, u, v = values[..., None, :], left.mT @ of_left, right.mT @ of_right
    middle = _over_gaps(u - u.mT, values**2) * row + row.mT * _over_gaps(v - v.mT, values**2)
    total = (left @ middle + (0 if g[1] is None else left * g[1][..., None, :])) @ right.mT
    if a.shape[-2] > count:
        total = total + (of_left - left @ u) / row @ right.mT
    if a.shape[-1] > count:
        total = total + left @ ((of_right - right @ v) / row).mT
    return {"a": total}


@rule("numpy.linalg.qr")
def qr(a: Any, *, g: Any = None, y: Any = None) -> Any:
    need(a.dtype.kind == "f")
    q, count = y[0], y[0].shape[-1]
    of_q, of_r = 0 * q if g[0] is None else g[0], 0 * y[1] if g[1] is None else np.triu(g[1])
    of_q, r = of_q + a[..., count:] @ of_r[..., count:].mT, y[1][..., :count]
    middle = r @ of_r[..., :count].mT - of_q.mT @ q
    square = np.linalg.solve(r, (of_q + q @ (np.tril(middle) + np.tril(middle, -1).mT)).mT).mT
    return {"a": np.concatenate([square, q @ of_r[..., count:]], axis=-1)}


@rule("numpy.linalg.pinv", "scipy.linalg.pinv")
def pinv(a: Any, *, g: Any = None, y: Any = None) -> Any:
    back, across = adjoint(y), adjoint(g)
    outer, inner = across @ y @ back, back @ y @ across
    return {"a": -back @ g @ back + outer - a @ (y @ outer) + inner - inner @ y @ a}


@rule("numpy.linalg.lstsq")
def lstsq(a: Any, b: Any, *, rcond: Any = None, g: Any = None, y: Any = None) -> Any:
    need(g[3] is None)
    inverse = np.linalg.pinv(a) if rcond is None else np.linalg.pinv(a, rcond)
    x, sides = y[0].reshape(len(y[0]), -1), b.reshape(len(b), -1)
    of_x = 0 * x if g[0] is None else g[0].reshape(x.shape)
    of_a, of_b = pinv(a, g=of_x @ adjoint(sides), y=inverse)["a"], adjoint(inverse) @ of_x
    if g[1] is not None and len(g[1]):
        misfit = 2 * g[1] * (sides - a @ x)
        of_a, of_b = of_a - misfit @ adjoint(x), of_b + misfit
    return {"a": of_a, "b": of_b.reshape(b.shape)}
