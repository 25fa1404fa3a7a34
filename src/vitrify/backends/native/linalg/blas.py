"""Matrix products in the BLAS that NumPy itself calls."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial

import numpy as np

from vitrify.backends.native.elements import constant, load_element, parts, store_element
from vitrify.backends.native.kernels.stores import c_copy
from vitrify.backends.native.linalg import routines
from vitrify.backends.native.llvm import I32, VOID, Function, Type, Value, const, target_cpu
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values.arrays import (
    ZERO,
    Array,
    Sizes,
    array_view,
    placed,
    product,
    same,
)
from vitrify.backends.native.values.merging import either
from vitrify.ir import DType
from vitrify.lazy_dataclasses import lazy_dataclass

_ROW_MAJOR, _AS_IS, _TRANSPOSED = (const(I32, code) for code in (101, 111, 112))
_UPPER = const(I32, 121)
_BAND = 16
PREFIX = "blas_"
_LETTERS = {"f": "s", "d": "d", "F": "c", "D": "z"}
_ROUTINES = [letter + name for letter in _LETTERS.values() for name in ("gemm", "gemv", "syrk")]

# How NumPy's wheels, Apple's Accelerate and system libraries spell a routine, by integer width.
_SPELLINGS = {
    64: ("scipy_cblas_{}64_", "cblas_{}$NEWLAPACK$ILP64", "cblas_{}64_", "cblas_{}_64"),
    32: ("scipy_cblas_{}", "cblas_{}$NEWLAPACK", "cblas_{}"),
}


@lazy_dataclass(frozen=True, slots=True)
class Blas:
    integer: Type
    symbols: dict[str, int]

    @property
    def largest(self) -> int:
        return (1 << (self.integer.bits - 1)) - 1


@cache
def find() -> Blas | None:
    extension = np._core._multiarray_umath  # type: ignore[attr-defined]
    symbols = routines.find(extension, PREFIX, _ROUTINES, _SPELLINGS)
    return Blas(routines.integer(), symbols) if symbols else None


def for_dtype(dtype: DType) -> Blas | None:
    if dtype.char not in _LETTERS:
        return None
    return Blas(I32, {}) if target_cpu().is_standalone else find()


@lazy_dataclass(frozen=True, slots=True)
class _Matrices:
    """A stack of matrices as BLAS wants them."""

    array: Array
    by_rows: Value
    leading: Value


def _describe(frame: Frame, blas: Blas, array: Array) -> tuple[_Matrices, Value]:
    """Also says whether the description is right: not all strides suit BLAS."""
    f, itemsize = frame.f, array.dtype.itemsize

    def lines(count: Value, length: Value, apart: Value, within: Value) -> tuple[Value, Value]:
        leading = f.select(count == 1, length, apart // itemsize)
        regular = (count == 1) | (apart % itemsize == 0)
        packed = (length == 1) | (within == itemsize)
        return regular & packed & (leading >= length) & (leading <= blas.largest), leading

    shape, strides = array.shape[-2:], array.strides[-2:]
    by_rows, row_length = lines(*shape, *strides)
    by_columns, column_length = lines(*shape[::-1], *strides[::-1])
    return _Matrices(
        array, by_rows, f.select(by_rows, row_length, column_length)
    ), by_rows | by_columns


def _prepare(frame: Frame, blas: Blas, array: Array) -> _Matrices:
    _, suits = _describe(frame, blas, array)
    usable = either(frame, suits, lambda: array, lambda: c_copy(frame, array))
    return _describe(frame, blas, usable)[0]


def _swapped(frame: Frame, array: Array) -> Array:
    axes = [*range(array.rank - 2), array.rank - 1, array.rank - 2]
    return array_view(frame.f, array, [array.shape[axis] for axis in axes], placed(axes))


def multiply(frame: Frame, blas: Blas, left: Array, right: Array, target: Array) -> None:
    """Operands have two axes or more, none empty. The target's matrices are C-contiguous."""
    f, dtype, batch = frame.f, target.dtype, target.shape[:-2]
    is_symmetric = _are_transposes(left, right)
    if left.shape[-2].constant == 1:
        left, right = _swapped(frame, right), _swapped(frame, left)
    a, b = _prepare(frame, blas, left), _prepare(frame, blas, right)
    m, k, n = (f.cast(size, blas.integer) for size in (*left.shape[-2:], right.shape[-1]))
    lda, ldb = (f.cast(matrices.leading, blas.integer) for matrices in (a, b))
    form_a, form_b = (f.select(matrices.by_rows, _AS_IS, _TRANSPOSED) for matrices in (a, b))
    alpha, beta = (_number(frame, number, dtype) for number in (1, 0))
    frame.before_work(product([*target.shape, left.shape[-1]]))
    with ExitStack() as loops:
        index = [loops.enter_context(f.loop(size)) for size in batch]
        x, y, z = (_matrix_at(frame, array, tuple(index)) for array in (a.array, b.array, target))
        one = const(blas.integer, 1)

        def call(name: str, *arguments: Value) -> None:
            f.call_external(f"{PREFIX}{_LETTERS[dtype.char]}{name}", VOID, _ROW_MAJOR, *arguments)

        def times_column() -> None:
            rows, columns = f.select(a.by_rows, m, k), f.select(a.by_rows, k, m)
            step = f.select(b.by_rows, ldb, one)
            call("gemv", form_a, rows, columns, alpha, x, lda, y, step, beta, z, one)

        def row_times() -> None:
            rows, columns = f.select(b.by_rows, k, n), f.select(b.by_rows, n, k)
            form, step = f.select(b.by_rows, _TRANSPOSED, _AS_IS), f.select(a.by_rows, one, lda)
            call("gemv", form, rows, columns, alpha, y, ldb, x, step, beta, z, one)

        def matrices() -> None:
            if is_symmetric:
                call("syrk", _UPPER, form_a, n, k, alpha, x, lda, beta, z, n)
                _mirror(f, dtype, z, target.shape[-1])
            else:
                call("gemm", form_a, form_b, m, n, k, alpha, x, lda, y, ldb, beta, z, n)

        # As in NumPy, a side that turns out to be 1 makes a vector, which is summed in more lanes.
        frame.choose(n == 1, times_column, partial(frame.choose, m == 1, row_times, matrices))


def _are_transposes(left: Array, right: Array) -> bool:
    def describe(array: Array, step: int) -> Sizes:
        sizes = (*array.shape[:-2], *array.shape[-2:][::step])
        return array.base, *sizes, *array.strides[:-2], *array.strides[-2:][::step]

    return left.offset == right.offset and same(describe(left, 1), describe(right, -1))


@contextmanager
def over_triangle(f: Function, side: Value) -> Iterator[tuple[Value, Value]]:
    """Each pair `low <= high` of indices, in bands that suit both a matrix and its transpose."""
    loop = partial(f.loop, hints=f.module.as_written())
    with (
        loop(side, step=_BAND) as top,
        loop(side, start=top) as high,
        loop(f.minimum(top + _BAND, high + 1), start=top) as low,
    ):
        yield low, high


def _mirror(f: Function, dtype: DType, matrix: Value, side: Value) -> None:
    """Copies the upper triangle to the lower."""
    with over_triangle(f, side) as (row, column):
        element = load_element(f, matrix + (row * side + column) * dtype.itemsize, dtype)
        store_element(f, element, matrix + (column * side + row) * dtype.itemsize)


def _number(frame: Frame, number: int, dtype: DType) -> Value:
    """Complex numbers go by address."""
    if dtype.kind == "c":
        return frame.f.module.data(np.array(number, dtype).tobytes())
    return parts(constant(number, dtype))[0]


def _matrix_at(frame: Frame, array: Array, index: Sizes) -> Value:
    address = array.data(frame.f)
    axes = zip(index[::-1], array.shape[-3::-1], array.strides[-3::-1], strict=False)
    for position, size, stride in axes:
        address += position * frame.f.select(size == 1, ZERO, stride)
    return address
