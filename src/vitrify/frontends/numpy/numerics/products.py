"""Matrix, tensor and vector products, and norms. A contraction becomes one `matmul`."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from vitrify import ops, staging
from vitrify.analysis.layout import is_dense
from vitrify.frontends.numpy.arrays.shapes import flat, moved, with_rank
from vitrify.frontends.numpy.core.arguments import (
    axis_index,
    axis_indices,
    check_same_size,
    deliver,
    dtype_argument,
    fixed_integer,
    flag,
    option,
)
from vitrify.frontends.numpy.core.conversion import (
    array,
    cast,
    is_array,
    is_plain,
    operand,
    promoted,
    result_dtype,
    strong,
)
from vitrify.frontends.numpy.core.indexing import permuted
from vitrify.frontends.numpy.core.memory_order import following, in_c_order, runs_as_c
from vitrify.frontends.numpy.core.operand import emit, equal, product
from vitrify.frontends.numpy.core.registry import need, rule, spellings, xp
from vitrify.frontends.numpy.numerics.reductions import inexact, squared_magnitude
from vitrify.ops.creation import MOST_ORDERED_AXES


def conjugated(x: Any) -> Any:
    return xp.conjugate(x) if x.kind == "c" else x


@rule(np.matmul, np.linalg.matmul)
def matmul(x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None) -> Any:
    factors = strong(x1), strong(x2)
    working = result_dtype(*factors)
    left, right = (cast(x, working, implicit=x.ndim > 3) for x in factors)  # Stacks have an order.
    need(left.ndim and right.ndim and dtype_argument(dtype, left.dtype) == left.dtype)
    stacked = max(left.ndim, right.ndim, 2) - 2
    return deliver(emit(ops.MATMUL, left, right), out, stacked)


def _scaled(a: Any, b: Any) -> Any:
    """A product with a scalar. Floats go to BLAS, where zero times infinity may give zero."""
    need(a.kind not in "fc" or a.ndim == b.ndim)
    return a * b


def _factors(a: Any, b: Any) -> list[Any]:
    """Unlike a ufunc, `np.dot` and its kin take no dtype from a sequence without numbers."""
    need(all(operand(factor).size for factor in (a, b) if is_plain(factor)))
    return promoted(a, b)


@rule(*spellings("dot"))
def dot(a: Any, b: Any, out: Any = None) -> Any:
    need(out is None or (is_array(out) and out.ndim and is_dense(out.value)))
    a, b = _factors(a, b)
    if not (a.ndim and b.ndim):
        need(out is None)
        return _scaled(a, b)
    result = matmul(a, b) if b.ndim <= 2 or a.ndim == 1 else _contract(a, b, [-1], [-2])
    return deliver(in_c_order(result) if a.ndim > 3 or b.ndim > 3 else result, out)


@rule(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    a, b = _factors(a, b)
    return matmul(conjugated(flat(a)), flat(b))


@rule(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    a, b = _factors(a, b)
    return _contract(a, b, [-1], [-1]) if a.ndim and b.ndim else _scaled(a, b)


@rule(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    return xp.multiply(flat(a)[:, None], flat(b)[None], out=out)


@rule(np.linalg.outer)
def outer_of_vectors(x1: Any, x2: Any, /) -> Any:
    x1, x2 = operand(x1), operand(x2)
    need(x1.ndim == x2.ndim == 1)
    return outer(x1, x2)


@rule(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    left, right = (moved(x, axis_index(axis, x.ndim), -1) for x in map(strong, (x1, x2)))
    check_same_size(left.length(-1), right.length(-1), "vecdot")
    terms, dtype = conjugated(left) * right, result_dtype(left, right)
    if terms.ndim < 2 or (runs_as_c(left) and runs_as_c(right)):
        return xp.sum(terms, -1, dtype)
    # This sum may go row by row, where BLAS may add up each strided dot in double precision.
    wider = np.promote_types(dtype, float) if dtype.kind in "fc" else dtype
    result = cast(xp.sum(terms, -1, wider), dtype)
    if result.ndim < 2:
        return result
    need(result.ndim < MOST_ORDERED_AXES)
    return following(result, [with_rank(x[..., :1], result.ndim + 1) for x in (left, right)], "K")


@rule(np.matvec)
def matvec(x1: Any, x2: Any, /) -> Any:
    matrix, vector = strong(x1), strong(x2)
    need(matrix.ndim >= 2 and vector.ndim)
    return matmul(matrix, vector[..., None])[..., 0]


@rule(np.vecmat)
def vecmat(x1: Any, x2: Any, /) -> Any:
    vector, matrix = strong(x1), strong(x2)
    need(matrix.ndim >= 2 and vector.ndim)
    return matmul(conjugated(vector)[..., None, :], matrix)[..., 0, :]


def grouped(a: Any, groups: list[list[int]]) -> Any:
    """The array with each group of its axes merged into one."""
    ordered = permuted(a, [axis for group in groups for axis in group])
    if all(len(group) == 1 for group in groups):
        return ordered
    return emit(ops.RESHAPE, ordered, *(product(map(a.length, group)) for group in groups))


def _contract(a: Any, b: Any, a_axes: Any, b_axes: Any) -> Any:
    summed_a, summed_b = list(axis_indices(a_axes, a.ndim)), list(axis_indices(b_axes, b.ndim))
    need(len(summed_a) == len(summed_b))
    for left, right in zip(summed_a, summed_b, strict=True):
        check_same_size(a.length(left), b.length(right), "shape-mismatch for sum")
    kept_a = [axis for axis in range(a.ndim) if axis not in summed_a]
    kept_b = [axis for axis in range(b.ndim) if axis not in summed_b]
    result = matmul(
        grouped(a, [kept_a, summed_a] if kept_a else [summed_a]),
        grouped(b, [summed_b, kept_b] if kept_b else [summed_b]),
    )
    sizes = [*map(a.length, kept_a), *map(b.length, kept_b)]
    return result if result.ndim == len(sizes) else emit(ops.RESHAPE, result, *sizes)


@rule(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = map(array, promoted(a, b))
    if isinstance(axes, tuple | list):
        need(len(axes) == 2 and axes[0] is not None and axes[1] is not None)
        return array(_contract(a, b, *axes))
    count = fixed_integer(axes)
    need(0 <= count <= min(a.ndim, b.ndim))
    return array(_contract(a, b, range(-count, 0), range(count)))


@rule(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Any:
    need(isinstance(arrays, tuple | list) and len(arrays) == 2)  # More need a plan by their sizes.
    return dot(*arrays)


@rule(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    a, count = operand(a), fixed_integer(n)
    need(a.ndim >= 2 and count >= 1)
    check_same_size(a.length(-1), a.length(-2), "the matrix is not square", np.linalg.LinAlgError)
    squares = [a]
    for _ in range(count.bit_length() - 1):
        squares.append(squares[-1] @ squares[-1])
    return reduce(matmul, [square for bit, square in enumerate(squares) if count >> bit & 1])


@rule(np.kron)
def kron(a: Any, b: Any) -> Any:
    a, b = strong(a), strong(b)
    if not (a.ndim and b.ndim):
        return a * b
    rank = max(a.ndim, b.ndim)
    a, b = with_rank(a, rank), with_rank(b, rank)
    coarse = xp.expand_dims(a, tuple(range(1, 2 * rank, 2)))
    fine = xp.expand_dims(b, tuple(range(0, 2 * rank, 2)))
    sizes = [m * n for m, n in zip(a.shape, b.shape, strict=True)]
    return emit(ops.RESHAPE, coarse * fine, *sizes)


@rule(np.cross, np.linalg.cross)
def cross(a: Any, b: Any, *, axis: Any = -1) -> Any:
    axis = -1 if axis is None else axis
    a, b = (moved(x, axis_index(axis, x.ndim), -1) for x in promoted(a, b))
    for x in (a, b):
        need(staging.concrete(equal(x.length(-1), 3)))
    parts = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    if not parts[0].ndim:
        return operand(parts)
    stacked = xp.stack(parts, -1)
    if not all(map(runs_as_c, parts)):
        stacked = emit(ops.CONTIGUOUS, stacked)
    return moved(stacked, -1, fixed_integer(axis))


def _vector_norm(x: Any, order: Any, axes: tuple[int, ...], keepdims: Any) -> Any:
    if order is None or order == 2:
        return xp.sqrt(xp.sum(squared_magnitude(x), axes, keepdims=keepdims))
    need(type(order) in (int, float))
    size = xp.absolute(x)
    if order == np.inf:
        return xp.max(size, axes, keepdims=keepdims, initial=0)
    if order == -np.inf:
        return xp.min(size, axes, keepdims=keepdims)
    if order in (0, 1):
        return xp.sum(size if order else xp.not_equal(x, 0), axes, size.dtype, keepdims=keepdims)
    return xp.sum(size**order, axes, keepdims=keepdims) ** (1 / order)


@rule(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x, order = inexact(operand(x)), staging.concrete(ord)
    axes = axis_indices(axis, x.ndim, lists=False)
    if len(axes) == 1 or (order is None and axis is None):
        return _vector_norm(x, order, axes, keepdims)
    need(len(axes) == 2)
    if order is None or isinstance(order, str):
        option(order, None, "fro", "f")
        return _vector_norm(x, 2, axes, keepdims)
    need(type(order) in (int, float) and abs(order) in (1, np.inf))
    summed = axes[0] if abs(order) == 1 else axes[1]
    sums = xp.sum(xp.absolute(x), summed, keepdims=True)
    return _vector_norm(sums, np.inf if order > 0 else -np.inf, axes, keepdims)


@rule(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    x = inexact(operand(x))
    axes = axis_indices(axis, x.ndim, lists=False)
    return _vector_norm(x, staging.concrete(ord), axes, flag(keepdims))


@rule(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)
