"""Arrays computed from positions: ranges, grids, and triangular and diagonal matrices."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from vitrify import ops, staging
from vitrify.frontends.numpy.arithmetic.scalars import float_, scalar
from vitrify.frontends.numpy.arrays.shapes import ALL, flat, stretched
from vitrify.frontends.numpy.core.arguments import (
    check_same_size,
    dtype_argument,
    flag,
    integer,
    integers,
    larger,
    option,
    select,
)
from vitrify.frontends.numpy.core.conversion import (
    FLOAT64,
    INT64,
    array,
    cast,
    element,
    fits,
    is_array,
    is_scalar,
    loop_operand,
    operand,
    result_dtype,
    stored,
    strong,
    supported,
    to_int,
)
from vitrify.frontends.numpy.core.indexing import SUBSCRIPTED
from vitrify.frontends.numpy.core.memory_order import as_if_in_place
from vitrify.frontends.numpy.core.operand import (
    check,
    check_or_refuse,
    elementwise,
    emit,
    equal,
    known,
    unequal,
)
from vitrify.frontends.numpy.core.registry import RULES, need, rule, xp
from vitrify.ir import INT
from vitrify.ops.releases import numpy_since


def iota(count: Any) -> Any:
    return emit(ops.IOTA, count)


def on_axis(vector: Any, axis: int, rank: int) -> Any:
    """A vector laid along one axis of an array whose other sizes are one."""
    return vector if rank == 1 else vector[tuple(ALL if n == axis else None for n in range(rank))]


def _offset(steps: Any, start: Any) -> Any:
    """`steps + start`, where `steps` is a product that should be rounded before it is added.

    Grid points get compared and truncated, so the last bit matters. Both choices below give the
    same sum, but a product that has a second use is not fused into a multiply-add.
    """
    total = steps + start
    if total.kind != "f" or steps.kind != "f" or known(start) == 0:
        return total
    start = strong(stored(start, total.dtype))
    is_tie = equal(abs(steps), abs(start))
    return xp.where(is_tie, xp.copysign(start, xp.where(is_tie, steps, 0)) + start, total)


def _count(start: Any, stop: Any, step: Any) -> Any:
    """The length of a range, worked out with the bounds' own arithmetic as NumPy does."""
    if known(step) == 1 and step.kind == "i" and start.kind == stop.kind == "i":
        return larger(to_int(stop if known(start) == 0 else stop - start), 0)
    span = stop - start
    ratio = float_(span / step)
    check(abs(ratio) < 2.0**63, ValueError, "arange: cannot compute the length")
    has_underflowed = equal(ratio, 0.0) & unequal(float_(span), 0.0) & ~xp.signbit(ratio)
    return larger(to_int(select(has_underflowed, 1.0, elementwise("ceil", ratio))), 0)


@rule(np.arange, creates=True)
def arange(
    start: Any, /, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None
) -> Any:
    option(device, None, "cpu")
    start, stop = (0, start) if stop is None else (start, stop)
    bounds = (start, stop, 1 if step is None else step)
    start, stop, step = map(scalar, bounds)
    natural = supported(np.result_type(INT64, start.dtype, stop.dtype, step.dtype))
    dtype = dtype_argument(dtype, natural)
    need(natural.kind != "c" and "b" not in (start.kind, stop.kind, step.kind))
    need(dtype.kind == "f" or (dtype.kind in "iu" and natural.kind == "i"))
    count = _count(start, stop, step)
    positions = cast(iota(count), dtype)
    if known(start) == 0 and known(step) == 1:
        return positions
    second = start + step
    if dtype.kind != "f":
        for needed, value in enumerate((start, second), start=1):
            check((count < needed) | fits(value, dtype), OverflowError, f"out of range for {dtype}")
    first, second = strong(cast(start, dtype)), strong(cast(second, dtype))
    if dtype.kind == "f":
        return xp.where(equal(positions, 0), first, _offset(positions * (second - first), first))
    return (positions if known(step) == 1 else positions * (second - first)) + first


def evenly_spaced(positions: Any, step: Any, start: Any) -> Any:
    """The samples of a `linspace` whose step is not 0, at these positions."""
    return _offset(cast(positions, step.dtype) * step, start)


def _span(start: Any, stop: Any) -> Any:
    """Newer NumPy has it in C order, and 0 between equal infinities."""
    span = stop - start
    if not numpy_since("2.6"):
        return span
    span = element(xp.where(equal(start, stop), span.dtype.type(0), span))
    return emit(ops.CONTIGUOUS, span) if span.ndim > 1 else span


@rule(np.linspace, creates=True)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
    axis: Any = 0,
    *,
    device: Any = None,
) -> Any:
    option(device, None, "cpu")
    start, stop, num, has_end = element(start), element(stop), integer(num), flag(endpoint)
    working = result_dtype(start, stop, operand(0.0))
    dtype = dtype_argument(dtype, working)
    check(num >= 0, ValueError, "Number of samples, {}, must be non-negative.", num)
    start, stop = strong(loop_operand(start, working)), strong(loop_operand(stop, working))
    gaps = num - 1 if has_end else num
    span = _span(start, stop)
    step = span / larger(gaps, 1)
    positions = on_axis(iota(num), 0, step.ndim + 1)
    steps = first_product = cast(positions, working) * step
    if working.kind == "f" and not known(step):  # A step may underflow where its multiples do not.
        fractions = cast(positions, working) / larger(gaps, 1)
        steps = xp.where(equal(step, 0), fractions * span, steps)
    values = _offset(steps, start)
    if has_end:
        values = xp.where(equal(positions, larger(gaps, 1)), stop, values)
    if step.ndim > 1:
        values = as_if_in_place(values, first_product)
    values = cast(xp.floor(values) if dtype.kind in "iu" else values, dtype)
    if known(axis) != 0:
        values = xp.moveaxis(values, 0, axis)
    if not flag(retstep):
        return values
    need(known(gaps > 0) or known(gaps) is None)
    reason = "With no gap between its samples, the step of np.linspace is Python's NaN."
    check_or_refuse(gaps > 0, reason, "Ask for more samples, or leave out `retstep`.")
    return values, step


@rule(np.logspace, creates=True)
def logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, base: Any = 10.0, dtype: Any = None
) -> Any:
    values = xp.power(scalar(base), linspace(scalar(start), scalar(stop), num, endpoint))
    need(dtype is None or dtype_argument(dtype).kind in "fc")
    return cast(values, dtype_argument(dtype, values.dtype))


def _diagonal_offsets(rows: Any, columns: Any) -> Any:
    """For each element of a matrix, which diagonal it is on."""
    return iota(columns) - iota(rows)[:, None]


@rule(np.eye, creates=True)
def eye(
    N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: Any = "C", *, device: Any = None
) -> Any:
    option(device, None, "cpu")
    option(order, "C")
    offsets = _diagonal_offsets(integer(N), integer(N if M is None else M))
    return cast(equal(offsets, integer(k)), dtype_argument(dtype, FLOAT64))


@rule(np.identity, creates=True)
def identity(n: Any, dtype: Any = None) -> Any:
    return eye(n, dtype=dtype)


@rule(np.tri, creates=True)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    rows, columns = integer(N), integer(N if M is None else M)
    offsets = _diagonal_offsets(larger(rows, 0), larger(columns, 0))
    return cast(offsets <= integer(k), dtype_argument(dtype, FLOAT64))


def _offsets_within(m: Any) -> Any:
    need(m.ndim)
    return _diagonal_offsets(m.length(-min(m.ndim, 2)), m.length(-1))


@rule(np.tril)
def tril(m: Any, k: Any = 0) -> Any:
    m = array(m)
    return xp.where(_offsets_within(m) <= integer(k), m, m.dtype.type(0))


@rule(np.triu)
def triu(m: Any, k: Any = 0) -> Any:
    m = array(m)
    return xp.where(_offsets_within(m) >= integer(k), m, m.dtype.type(0))


def true_positions(a: Any) -> tuple[Any, ...]:
    """A vector of indices for each axis. Their strides are the back end's choice."""
    a = operand(a)
    need(a.ndim)
    return tuple(staging.emit_all(ops.NONZERO, cast(a, np.dtype(bool))))


def _separate(vectors: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(emit(ops.CONTIGUOUS, vector) for vector in vectors)


@rule(np.tril_indices, creates=True)
def tril_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return _separate(true_positions(tri(n, m, k, bool)))


@rule(np.triu_indices, creates=True)
def triu_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return _separate(true_positions(~tri(n, m, integer(k) - 1, bool)))


@rule(np.diag_indices, creates=True)
def diag_indices(n: Any) -> Any:
    return (arange(integer(n)),) * 2


def _indices_from(indices: Any, arr: Any, k: Any = 0) -> Any:
    need(is_array(arr) and arr.ndim == 2)
    return indices(arr.length(0), k, arr.length(1))


RULES[np.tril_indices_from] = partial(_indices_from, tril_indices)
RULES[np.triu_indices_from] = partial(_indices_from, triu_indices)


@rule(np.diag_indices_from)
def diag_indices_from(arr: Any) -> Any:
    need(is_array(arr) and arr.ndim == 2)
    check_same_size(arr.length(0), arr.length(1), "the array is not square")
    return diag_indices(arr.length(0))


@rule(np.diag)
def diag(v: Any, k: Any = 0) -> Any:
    v, k = array(v), integer(k)
    if v.ndim != 1:
        need(v.ndim == 2)
        return xp.diagonal(v, k)
    size, positions = v.length(0) + abs(k), iota(v.length(0))
    matrix = xp.zeros((size, size), v.dtype)
    matrix[positions + larger(-k, 0), positions + larger(k, 0)] = v
    return matrix


@rule(np.diagflat)
def diagflat(v: Any, k: Any = 0) -> Any:
    return diag(flat(v), k)


def _dense(sparse: list[Any]) -> list[Any]:
    sizes = [vector.length(axis) for axis, vector in enumerate(sparse)]
    return [stretched(vector, sizes) for vector in sparse]


def _spread(vectors: list[Any]) -> list[Any]:
    return [on_axis(vector, axis, len(vectors)) for axis, vector in enumerate(vectors)]


def _stacked_grid(vectors: list[Any]) -> Any:
    sizes = [vector.length(0) for vector in vectors]
    grid = emit(ops.EMPTY, len(vectors), *sizes, dtype=vectors[0].dtype)
    for axis, vector in enumerate(_spread(vectors)):
        grid[axis] = vector
    return grid


@rule(np.indices, creates=True)
def indices(dimensions: Any, dtype: Any = int, sparse: Any = False) -> Any:
    need(isinstance(dimensions, tuple | list) and dimensions and dtype is not None)
    is_sparse = flag(sparse)
    sizes = [larger(size, 0) if is_sparse else size for size in integers(dimensions)]
    vectors = [cast(iota(size), dtype_argument(dtype)) for size in sizes]
    return tuple(_spread(vectors)) if is_sparse else _stacked_grid(vectors)


@rule(np.meshgrid)
def meshgrid(*xi: Any, copy: Any = True, sparse: Any = False, indexing: Any = "xy") -> Any:
    need(flag(copy))
    order = list(range(len(xi)))
    if option(indexing, "xy", "ij") == "xy":
        order[:2] = order[:2][::-1]
    grids = _spread([flat(xi[n]) for n in order])
    grids = grids if flag(sparse) else _dense(grids)
    return tuple(emit(ops.COPY, grids[n], order="C") for n in order)


@rule(np.ix_)
def ix_(*args: Any) -> Any:
    need(all(known(operand(v).size) or not isinstance(v, list | tuple) for v in args))
    vectors = [operand(vector) for vector in args]
    need(all(vector.ndim == 1 for vector in vectors))
    return tuple(_spread([xp.nonzero(v)[0] if v.kind == "b" else v[...] for v in vectors]))


def _grid_vector(item: Any, dtype: Any, is_sparse: bool = True) -> Any:
    start, stop, step = item
    if step.kind == "c":
        count = to_int(abs(step))
        step = (stop - start) / select(equal(count, 1), 1.0, float_(count - 1))
    else:
        count = to_int(elementwise("ceil", float_((stop - start) / step)))
    positions = cast(iota(larger(count, 0) if is_sparse else count), dtype)
    positions = positions if known(step) == 1 else positions * step
    return positions if known(start) == 0 else _offset(positions, start)


def _bounds(item: Any) -> tuple[Any, ...]:
    need(isinstance(item, slice))
    parts = (
        0 if item.start is None else item.start,
        item.stop,
        1 if item.step is None else item.step,
    )
    need(all(map(is_scalar, parts)))
    bounds = tuple(map(operand, parts))
    need(bounds[0].kind in "if" and bounds[1].kind in "if" and bounds[2].kind in "ifc")
    need(all(bound.is_python or bound.dtype in (INT.dtype, FLOAT64) for bound in bounds))
    return bounds


def slice_as_range(item: Any) -> Any:
    """What one slice means to `mgrid` and `r_`: with an imaginary step, that many points."""
    start, stop, step = _bounds(item)
    if step.kind != "c":
        return arange(start, stop, step)
    return _grid_vector((start, stop, step), FLOAT64)


def _grid(key: Any, is_sparse: bool) -> Any:
    if isinstance(key, slice):
        return slice_as_range(key)
    need(isinstance(key, tuple) and key)
    items = [_bounds(item) for item in key]
    dtype = INT64 if all(bound.kind == "i" for item in items for bound in item) else FLOAT64
    vectors = [_grid_vector(item, dtype, is_sparse) for item in items]
    return tuple(_spread(vectors)) if is_sparse else _stacked_grid(vectors)


SUBSCRIPTED[id(np.mgrid)] = lambda key: _grid(key, is_sparse=False)
SUBSCRIPTED[id(np.ogrid)] = lambda key: _grid(key, is_sparse=True)
SUBSCRIPTED[id(np.s_)] = lambda key: key
SUBSCRIPTED[id(np.index_exp)] = lambda key: key if isinstance(key, tuple) else (key,)
