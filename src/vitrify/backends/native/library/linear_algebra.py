"""`np.linalg` on one matrix. NumPy computes in double precision whatever it is given, as these do.

Its C loops fill their results with NaN where LAPACK fails, and then the form gives up.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from vitrify.backends.native.elements import (
    Element,
    constant,
    emit_cast,
    load_element,
    parts,
    store_element,
)
from vitrify.backends.native.library import small_matrices
from vitrify.backends.native.library.forms import (
    DOUBLE,
    Call,
    Emit,
    dtype_of,
    form,
    is_array,
    is_c_ordered,
    is_number,
    need,
    rank,
)
from vitrify.backends.native.library.inner_loops import find_loop, run_loop, starts_with_number
from vitrify.backends.native.linalg import lapack, substitution
from vitrify.backends.native.llvm import BOOL, F64, I64, NULL, Value
from vitrify.backends.native.values.arrays import ONE, ZERO, Array, array_view, placed, product
from vitrify.backends.native.values.boxing import Native
from vitrify.ir import DType


def _computed_in(*matrices: Any) -> DType:
    need(rank(matrices[0]) == 2 and all(rank(each) in (1, 2) for each in matrices))
    return np.dtype("D" if any(dtype_of(each).kind == "c" for each in matrices) else "d")


def _loop(name: str, dtype: DType, types: str) -> bytes:
    """In the types, X is that of the elements."""
    return find_loop(getattr(np.linalg._umath_linalg, name, None), types.replace("X", dtype.char))


def _matrix(call: Call, argument: Any, dtype: DType, *, is_square: bool = False) -> Array:
    """A vector becomes a column."""
    matrix = call.array(argument)
    call.give_up_unless(product(matrix.shape) > 0)
    if is_square:
        call.give_up_unless(matrix.shape[0] == matrix.shape[1])
    return _as_column(call, call.as_dtype(matrix, dtype))


def _as_column(call: Call, x: Array) -> Array:
    return x if x.rank == 2 else array_view(call.f, x, (x.shape[0], ONE), placed([0]))


class _Results:
    """Each is computed in double precision, and converted at the end if NumPy's has less."""

    def __init__(self, call: Call, *shapes: Sequence[Value]) -> None:
        self.call = call
        self.final = [
            call.result(at, shape) if is_array(value) else call.scratch(dtype_of(value), ())
            for at, (value, shape) in enumerate(zip(call.node.results, shapes, strict=True))
        ]
        wide = [np.dtype({"f": "d", "F": "D"}.get(x.dtype.char, x.dtype)) for x in self.final]
        self.wide = [
            x if x.dtype == dtype else call.scratch(dtype, x.shape)
            for x, dtype in zip(self.final, wide, strict=True)
        ]

    def __getitem__(self, position: int) -> Array:
        return self.wide[position]

    def finish(self) -> list[Native]:
        return [self._narrowed(*pair) for pair in zip(self.wide, self.final, strict=True)]

    def _narrowed(self, wide: Array, final: Array) -> Array | Element:
        f = self.call.f
        if not wide.rank:
            return emit_cast(f, load_element(f, wide.data(f), wide.dtype), wide.dtype, final.dtype)
        return final if wide is final else self.call.fill(final, wide)


def _need_finite(call: Call, *matrices: Array) -> None:
    """LAPACK prints a complaint about any other, and would do so again in the host call."""
    f, total = call.f, call.f.variable(F64, 0.0)
    for each in matrices:
        with f.loop(each.shape[0]) as i, f.loop(each.shape[1], hints=f.module.as_written()) as j:
            address = each.data(f) + i * each.strides[0] + j * each.strides[1]
            for part in parts(load_element(f, address, each.dtype)):
                total.set(total.get() + (part - part))
    call.give_up_unless(total.get() == 0)


def _run(
    call: Call, loop: bytes, sizes: Sequence[Value], *arrays: Array, checked: int = -1
) -> None:
    """`sizes` are the distinct ones in the loop's signature. Inputs come before outputs."""
    call.frame.before_work(product(arrays[0].shape) * sizes[0] * 4 + 1000)
    steps = [ZERO] * len(arrays) + [stride for each in arrays for stride in each.strides]
    run_loop(call, loop, [each.data(call.f) for each in arrays], [ONE, *sizes], steps)
    if arrays[checked].dtype.kind in "fc":
        call.give_up_unless(starts_with_number(call, arrays[checked]))


@contextmanager
def _unless_inline(
    call: Call, matrix: Array, longest: int, inline: Callable[[Array], Value]
) -> Iterator[None]:
    """The block runs unless the matrix is small, and `inline` succeeds on a copy of it."""
    f, is_done = call.f, call.f.variable(BOOL, 0)
    if matrix.dtype == DOUBLE:
        is_small = matrix.shape[0] <= longest
        call.frame.choose(is_small, lambda: is_done.set(inline(call.copy(matrix))), lambda: None)
    with f.if_(~is_done.get()), call.frame.scope():
        yield


def _eliminated(call: Call, solution: Array, copy: Array) -> Value:
    f, columns = call.f, solution.shape[1]
    return small_matrices.eliminate(f, copy.data(f), copy.shape[0], solution.data(f), columns) != 0


@form("numpy.linalg.inv")
def inv(a: Any) -> Emit:
    loop = _loop("inv", dtype := _computed_in(a), "X->X")

    def emit(call: Call) -> list[Native]:
        f, matrix = call.f, _matrix(call, a, dtype, is_square=True)
        results, side = _Results(call, matrix.shape), matrix.shape[0]

        def inline(copy: Array) -> Value:
            f.memset(results[0].data(f), 0, side * side * 8)
            with f.loop(side, hints=f.module.as_written()) as i:
                store_element(f, constant(1, DOUBLE), results[0].data(f) + i * (side + 1) * 8)
            return _eliminated(call, results[0], copy)

        with _unless_inline(call, matrix, small_matrices.LONGEST_SIDE, inline):
            _run(call, loop, [side], matrix, results[0])
        return results.finish()

    return emit


@form("numpy.linalg.solve")
def solve(a: Any, b: Any) -> Emit:
    loop = _loop("solve", dtype := _computed_in(a, b), "XX->X")

    def emit(call: Call) -> list[Native]:
        matrix, given = _matrix(call, a, dtype, is_square=True), _matrix(call, b, dtype)
        call.give_up_unless(given.shape[0] == (side := matrix.shape[0]))
        results = _Results(call, call.array(b).shape)
        solution = _as_column(call, results[0])

        def inline(copy: Array) -> Value:
            return _eliminated(call, call.fill(solution, given), copy)

        def substitute() -> None:
            factors = call.scratch(dtype, matrix.shape)
            call.give_up_unless(substitution.solve(call.f, factors, matrix, given, solution))

        # Strips of columns in vector registers pay only where there are enough of them.
        suits = (side <= substitution.LONGEST_SIDE) & (given.shape[1] > 1)
        suits &= (side > small_matrices.LONGEST_SIDE) & lapack.is_available(dtype)
        with _unless_inline(call, matrix, small_matrices.LONGEST_SIDE, inline):
            whole = partial(_run, call, loop, given.shape, matrix, given, solution)
            call.frame.choose(suits, substitute, whole)
        return results.finish()

    return emit


@form("numpy.linalg.det")
def det(a: Any) -> Emit:
    loop = _loop("det", dtype := _computed_in(a), "X->X")

    def emit(call: Call) -> list[Native]:
        f, matrix, results = call.f, _matrix(call, a, dtype, is_square=True), _Results(call, ())

        def inline(copy: Array) -> Value:
            found = small_matrices.eliminate(f, copy.data(f), copy.shape[0], NULL, ZERO)
            f.store(found, results[0].data(f))
            return found != 0

        with _unless_inline(call, matrix, small_matrices.LONGEST_SIDE, inline):
            _run(call, loop, matrix.shape[:1], matrix, results[0])
        return results.finish()

    return emit


@form("numpy.linalg.slogdet")
def slogdet(a: Any) -> Emit:
    loop = _loop("slogdet", dtype := _computed_in(a), "X->Xd")

    def emit(call: Call) -> list[Native]:
        matrix, results = _matrix(call, a, dtype, is_square=True), _Results(call, (), ())
        _run(call, loop, matrix.shape[:1], matrix, *results.wide)
        return results.finish()

    return emit


@form("numpy.linalg.cholesky")
def cholesky(a: Any) -> Emit:
    need(lapack.is_available(dtype := _computed_in(a)))

    def emit(call: Call) -> list[Native]:
        f, matrix = call.f, _matrix(call, a, dtype, is_square=True)
        results, side = _Results(call, matrix.shape), matrix.shape[0]
        call.frame.before_work(side * side * side)
        addresses = results[0].data(f), matrix.data(f)
        call.give_up_unless(lapack.cholesky(f, dtype, *addresses, side, *matrix.strides))
        return results.finish()

    return emit


def _symmetric(name: str, a: Any, *, UPLO: Any = "L") -> Emit:
    need(UPLO in ("L", "U"))
    dtype, has_vectors = _computed_in(a), name == "eigh"
    loop = _loop(f"{name}_{'lo' if UPLO == 'L' else 'up'}", dtype, "X->d" + "X" * has_vectors)
    # Only LAPACK gives eigenvectors the signs that LAPACK gives.
    longest = 0 if has_vectors or UPLO == "U" else small_matrices.LONGEST_SYMMETRIC_SIDE

    def emit(call: Call) -> list[Native]:
        f, matrix = call.f, _matrix(call, a, dtype, is_square=True)
        side = matrix.shape[0]
        results = _Results(call, [side], *[matrix.shape] * has_vectors)

        def inline(copy: Array) -> Value:
            return small_matrices.symmetric_eigenvalues(f, copy.data(f), side, results[0].data(f))

        with _unless_inline(call, matrix, longest, inline):
            _run(call, loop, [side], matrix, *results.wide)
        return results.finish()

    return emit


form("numpy.linalg.eigh")(partial(_symmetric, "eigh"))
form("numpy.linalg.eigvalsh")(partial(_symmetric, "eigvalsh"))


@form("numpy.linalg.svd")
def svd(a: Any, *, full_matrices: Any = True, compute_uv: Any = True) -> Emit:
    need(type(full_matrices) is type(compute_uv) is bool)
    dtype, name = _computed_in(a), "svd_f" if full_matrices else "svd_s"
    loop = _loop(name, dtype, "X->XdX") if compute_uv else _loop("svd", dtype, "X->d")

    def emit(call: Call) -> list[Native]:
        matrix = _matrix(call, a, dtype)
        (rows, columns), least = matrix.shape, call.f.minimum(*matrix.shape)
        left, right = (rows, columns) if full_matrices else (least, least)
        shapes = [(rows, left), (least,), (right, columns)] if compute_uv else [(least,)]
        _need_finite(call, matrix)
        results = _Results(call, *shapes)
        _run(call, loop, [rows, columns, least], matrix, *results.wide, checked=1 + compute_uv)
        return results.finish()

    return emit


@form("numpy.linalg.svdvals")
def svdvals(x: Any) -> Emit:
    return svd(x, compute_uv=False)


@form("numpy.linalg.qr")
def qr(a: Any, *, mode: Any = "reduced") -> Emit:
    need(mode == "reduced" and is_c_ordered(a))
    dtype = _computed_in(a)
    reflect, expand = _loop("qr_r_raw", dtype, "X->X"), _loop("qr_reduced", dtype, "XX->X")

    def emit(call: Call) -> list[Native]:
        f, work = call.f, call.copy(_matrix(call, a, dtype))
        (rows, columns), least = work.shape, f.minimum(*work.shape)
        results, scales = (
            _Results(call, (rows, least), (least, columns)),
            call.scratch(dtype, [least]),
        )
        _run(call, reflect, [rows, columns, least], work, scales)
        _run(call, expand, [rows, columns, least], work, scales, results[0])
        f.memmove(results[1].data(f), work.data(f), least * work.strides[0])
        with f.loop(least) as i:
            f.memset(results[1].data(f) + i * work.strides[0], 0, i * dtype.itemsize)
        return results.finish()

    return emit


@form("numpy.linalg.lstsq")
def lstsq(a: Any, b: Any, *, rcond: Any = None) -> Emit:
    """Unless a fit has full rank and equations to spare, NumPy gives no residuals."""
    loop = _loop("lstsq", dtype := _computed_in(a, b), "XXd->Xdid")
    need(rcond is None or is_number(rcond, "if"))

    def emit(call: Call) -> list[Native]:
        f, matrix, given = call.f, _matrix(call, a, dtype), _matrix(call, b, dtype)
        (rows, columns), sides = matrix.shape, given.shape[1]
        call.give_up_unless((given.shape[0] == rows) & (rows > columns))
        _need_finite(call, matrix, given)
        residuals = f.variable(I64, sides).get()  # No constant, since NumPy's may be 0.
        results = _Results(call, (columns, *call.array(b).shape[1:]), [residuals], (), [columns])
        cutoff, usual = call.scratch(DOUBLE, ()), f.cast(rows, F64) * float(np.finfo(DOUBLE).eps)
        f.store(usual if rcond is None else call.real(rcond), cutoff.data(f))
        arrays = matrix, given, cutoff, _as_column(call, results[0]), *results.wide[1:]
        _run(call, loop, [rows, columns, sides, columns], *arrays)
        found = parts(load_element(f, results[2].data(f), results[2].dtype))[0]
        call.give_up_unless(f.cast(found, columns.type) == columns)
        return results.finish()

    return emit
