"""The rows of `numpy.linalg` and `scipy.linalg`. The values decide if eigenvalues are real."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from vitrify.ir import BOOL, FLOAT, OBJECT, ArrayType
from vitrify.library_calls.array_calls import result_class
from vitrify.library_calls.rows import Does
from vitrify.library_calls.table import Namespace
from vitrify.library_calls.type_rules import (
    INDEX,
    DTypeRule,
    array,
    axes_left,
    complex_,
    double,
    fewer_axes,
    fixed,
    gives,
    has_elements,
    inexact,
    known,
    matrix,
    may_have_elements,
    need,
    only,
    product_shape,
    promoted,
    rank,
    real,
    reduction,
    resized,
    same,
    typed,
    vector,
)
from vitrify.ops.releases import scipy_since

_RESULTS = "numpy.linalg._linalg"
_named = partial(result_class, _RESULTS)
_PIVOTS = np.dtype(np.int32)
_values = gives(real, fewer_axes(1))


def _svd(a: Any, *, compute_uv: Any = True) -> Any:
    vectors = gives(inexact, resized)(a)
    return _named("SVDResult")(vectors, _values(a), vectors) if known(compute_uv) else _values(a)


def _qr(a: Any, *, mode: Any = "reduced") -> Any:
    factor = gives(inexact, resized)(a)
    need(mode in ("reduced", "complete", "r"))
    return factor if mode == "r" else _named("QRResult")(factor, factor)


def _solve(a: Any, b: Any) -> Any:
    return gives(inexact, product_shape, 2)(a, b)


def _lstsq(a: Any, b: Any) -> Any:
    squares = gives(real, vector, 2)(a, b)
    return _solve(a, b), squares, typed(_PIVOTS, 0), squares


def _norm(x: Any, *, axis: Any = None, keepdims: Any = False) -> Any:
    need(rank(x))
    return typed(real(array(x).dtype), axes_left(x, axis, keepdims))


def _matrix_power(a: Any, n: Any) -> Any:
    need(array(a).dtype.kind in "fc" or (type(n) is int and n >= 0))
    return gives(promoted, same)(a)


def _multi_dot(arrays: Any) -> Any:
    need(isinstance(arrays, tuple | list) and arrays and all(rank(a) in (1, 2) for a in arrays))
    need(len({array(a).dtype for a in arrays}) == 1)
    return gives(promoted, product_shape, 2)(arrays[0], arrays[-1])


def _condition(x: Any, *, p: Any = None) -> Any:
    need(p is None or array(x).dtype.kind != "c")  # NumPy 2.3 leaves some of these complex.
    return gives(real, fewer_axes(2))(x)


def _slogdet(a: Any) -> Any:
    return _named("SlogdetResult")(*(gives(rule, fewer_axes(2))(a) for rule in (inexact, real)))


def _pinv(a: Any, *, rtol: Any = None) -> Any:
    need(array(a).dtype.kind in "fc" or has_elements(a))
    need(rtol is None or not rank(rtol))
    return gives(inexact, resized)(a)


def _matrix_rank(a: Any, *, tol: Any = None, rtol: Any = None) -> Any:
    need(all(each is None or not rank(each) for each in (tol, rtol)))
    return gives(fixed(INDEX), fewer_axes(2))(a)


Namespace(_RESULTS, public="numpy.linalg").add(
    "EigResult EighResult QRResult SVDResult SlogdetResult"
)
numpy = Namespace(
    "numpy.linalg", neutral="UPLO full_matrices hermitian ord rcond upper", pure_except="test"
)
numpy.add("LinAlgError", None, Does.ANYTHING)
numpy.add("cholesky inv", gives(inexact, same))
numpy.add("pinv", _pinv)
numpy.add("solve", _solve)
numpy.add("lstsq", _lstsq)
numpy.add("det", gives(inexact, fewer_axes(2)))
numpy.add("slogdet", _slogdet)
numpy.add("eig", lambda a: _named("EigResult")(OBJECT, OBJECT))
numpy.add("eigh", lambda a: _named("EighResult")(_values(a), gives(inexact, same)(a)))
numpy.add("eigvalsh svdvals", _values)
numpy.add("svd", _svd)
numpy.add("qr", _qr)
numpy.add("norm", _norm)
numpy.add("vector_norm", reduction(real))
numpy.add("matrix_norm", lambda x, keepdims=False: _norm(x, axis=(-2, -1), keepdims=keepdims))
numpy.add("cond", _condition)
numpy.add("matrix_power", _matrix_power)
numpy.add("matrix_rank", _matrix_rank)
numpy.add("multi_dot", _multi_dot)
numpy.add("cross", lambda a, b, axis=-1: gives(promoted, resized, 2)(a, b))
numpy.add("tensorinv", lambda a, ind=2: gives(inexact, resized)(a))
numpy.add(
    "tensorsolve",
    lambda a, b: typed(inexact(array(a).dtype, array(b).dtype), rank(a) - rank(b) or -1),
)
numpy.add("| matmul", gives(promoted, product_shape, 2))
numpy.add("| outer", gives(promoted, matrix, 2))
numpy.add(
    "| vecdot",
    lambda a, b: typed(promoted(array(a).dtype, array(b).dtype), max(rank(a), rank(b)) - 1),
)
numpy.add("| matrix_transpose", gives(promoted, resized))
numpy.add("| diagonal", gives(promoted, fewer_axes(1)))
numpy.add("eigvals")


# SciPy's releases differ over small integers, so those stay opaque.


def _lapack(a: Any, *others: Any, rule: DTypeRule = inexact, axes: int = 2) -> Any:
    given = [array(each) for each in (a, *others) if each is not None]
    need(rank(a) == 2 and all(len(each.shape) in (1, 2) for each in given))
    need(array(a).dtype.kind in "fc" or has_elements(a))
    return typed(only("lfdFD", rule)(*(each.dtype for each in given)), axes)


def _stackable(a: Any, *, rule: DTypeRule = inexact, axes: int = 2) -> Any:
    """Few functions treat a stack of matrices alike in all releases."""
    if rank(a) <= 2:
        return _lapack(a, rule=rule, axes=axes)
    need(may_have_elements(a))
    return typed(only("lfdFD", rule)(array(a).dtype), rank(a) - 2 + axes)


def _solution(a: Any, b: Any) -> Any:
    return _lapack(a, b, axes=rank(b))


def _scipy_solve(a: Any, b: Any) -> Any:
    if rank(a) == 2:
        return _solution(a, b)
    need(rank(a) > 2 and rank(b) in (1, rank(a)) and may_have_elements(a, b))
    return gives(only("lfdFD"), product_shape, 2)(a, b)


def _factored_solution(factors: Any, b: Any) -> Any:
    need(isinstance(factors, tuple) and factors)
    return _solution(factors[0], b)


def _banded_solution(widths: Any, ab: Any, b: Any) -> Any:
    need(inexact(array(ab).dtype, array(b).dtype) == array(b).dtype)  # One equation keeps `b`'s.
    return _solution(ab, b)


def _scipy_eigh(a: Any, *, b: Any = None, eigvals_only: Any = False) -> Any:
    values = _lapack(a, b, rule=real, axes=1)
    return values if known(eigvals_only) else (values, _lapack(a, b))


def _scipy_svd(a: Any, *, compute_uv: Any = True) -> Any:
    values = _lapack(a, rule=real, axes=1)
    return (_lapack(a), values, _lapack(a)) if known(compute_uv) else values


def _scipy_qr(a: Any, *, mode: Any = "full", pivoting: Any = False) -> Any:
    need(mode in ("full", "economic", "r"))
    return (_lapack(a),) * (1 + (mode != "r")) + (typed(_PIVOTS, 1),) * bool(known(pivoting))


def _lu(a: Any, *, permute_l: Any = False) -> Any:
    need(array(a).dtype.kind == "f" or all(size not in (None, 0, 1) for size in array(a).shape))
    factors = _stackable(a), _stackable(a)
    return factors if known(permute_l) else (_stackable(a, rule=real), *factors)


def _cho_factor(a: Any, *, lower: Any = False) -> Any:
    flag = ArrayType(BOOL.dtype, ()) if scipy_since("1.18") else BOOL
    return _lapack(a), flag if type(lower) is bool else OBJECT


def _scipy_norm(a: Any, *, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    """BLAS and LAPACK give it a Python float for some whole arrays, and NumPy does the rest."""
    if axis is None and not known(keepdims) and array(a).dtype.kind in "fc":
        if rank(a) == 1 and known(ord) in (None, 2):
            need(may_have_elements(a))
            return FLOAT
        need(rank(a) != 2 or known(ord) not in (1, np.inf))  # There the layout decides.
    return _norm(a, axis=axis, keepdims=keepdims)


def _structured_product(c: Any, b: Any) -> Any:
    """A matrix that is given by its first column, or by that and its first row, applied to `b`."""
    parts = c if isinstance(c, tuple) else (c,)
    need(all(rank(each) == 1 for each in parts) and rank(b) in (1, 2) and may_have_elements(b))
    return typed(only("ldD")(*(array(each).dtype for each in (*parts, b))), rank(b))


def _from_vector(rule: DTypeRule) -> Any:
    return lambda a, *n: gives(only("ld", rule), matrix)(a) if rank(a) == 1 else OBJECT


def _structured(c: Any, *, r: Any = None) -> Any:
    given = [each for each in (c, r) if each is not None]
    need(all(rank(each) == 1 for each in given))
    return gives(only("bBhHiIlLfdFD", promoted), matrix, None)(*given)


scipy = Namespace(
    "scipy.linalg",
    neutral="""
        assume_a check_finite cond driver full_matrices lapack_driver lower mode ord overwrite_a
        overwrite_ab overwrite_b rcond side subset_by_index subset_by_value trans transposed type
        unit_diagonal
    """,
    pure_except="get_blas_funcs get_lapack_funcs test",
)
scipy.add("inv expm", lambda a: _stackable(a))
scipy.add("cholesky pinv pinvh null_space orth", lambda a: _lapack(a))
scipy.add("solve", _scipy_solve)
scipy.add("solve_triangular", _solution)
scipy.add("cho_solve | lu_solve", _factored_solution)
scipy.add("solve_banded", _banded_solution)
scipy.add("| solveh_banded", _solution)
scipy.add("lstsq", lambda a, b: (_solution(a, b), OBJECT, OBJECT, OBJECT))
scipy.add("det", lambda a: _stackable(a, rule=double, axes=0))
scipy.add("cho_factor", _cho_factor)
scipy.add("| lu_factor", lambda a: (_lapack(a), typed(_PIVOTS, 1)))
scipy.add("lu", _lu)
scipy.add("qr", _scipy_qr)
scipy.add("polar", lambda a: (_lapack(a), _lapack(a)))
scipy.add("eigh", _scipy_eigh)
scipy.add("eigvalsh", lambda a, b=None: _scipy_eigh(a, b=b, eigvals_only=True))
scipy.add("eigvals", lambda a: _lapack(a, rule=complex_, axes=1))
scipy.add("eig", lambda a: (_lapack(a, rule=complex_, axes=1), OBJECT))
scipy.add("svd", _scipy_svd)
scipy.add("svdvals", lambda a: _scipy_svd(a, compute_uv=False))
scipy.add("norm", _scipy_norm)
scipy.add("circulant hankel toeplitz", _structured)
scipy.add("| solve_toeplitz solve_circulant matmul_toeplitz", _structured_product)
scipy.add("| companion", _from_vector(inexact))
scipy.add("| convolution_matrix", _from_vector(promoted))
scipy.add("| hilbert", gives(fixed(np.float64), matrix, 0))
scipy.add(
    "block_diag",
    lambda *blocks: gives(promoted, lambda *shapes: resized((1, 1), *shapes), None)(*blocks),
)
scipy.add(
    """| solve_sylvester solve_continuous_lyapunov solve_discrete_lyapunov solve_continuous_are
    solve_discrete_are""",
    gives(only("d"), matrix, None),
)
scipy.add("logm sqrtm")
