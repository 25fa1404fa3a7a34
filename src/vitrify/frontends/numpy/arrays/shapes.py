"""Functions that rearrange axes. Each gives a view exactly where NumPy does."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from vitrify import ops, staging
from vitrify.frontends.numpy.core.arguments import (
    axis_index,
    axis_indices,
    broadcast_sizes,
    fixed_integer,
    flag,
    integer,
    integers,
    items_of,
    larger,
    option,
)
from vitrify.frontends.numpy.core.conversion import array, is_array, is_scalar, operand
from vitrify.frontends.numpy.core.indexing import permuted
from vitrify.frontends.numpy.core.operand import all_equal, branch, check, emit, equal, known
from vitrify.frontends.numpy.core.provenance import exceeds_one
from vitrify.frontends.numpy.core.registry import RULES, methods, need, rule, spellings
from vitrify.frontends.numpy.core.reviews import StretchedViews

ALL = slice(None)


def along(axis: int, item: Any) -> tuple[Any, ...]:
    """The subscript that applies an item to one axis."""
    return (*(ALL,) * axis, item, ...)


def flat(a: Any) -> Any:
    """The elements as a vector to read, whether that takes a copy or not."""
    a = array(a)
    return a if a.ndim == 1 else emit(ops.RESHAPE, a, -1)


def flat_unless_axis(a: Any, axis: Any) -> tuple[Any, int]:
    a = flat(a) if axis is None else array(a)
    return a, axis_index(0 if axis is None else axis, a.ndim)


def moved(a: Any, source: int, destination: int) -> Any:
    """The array with one axis moved, which may be the array itself."""
    order = [axis for axis in range(a.ndim) if axis != source % a.ndim]
    order.insert(destination % a.ndim, source % a.ndim)
    return permuted(a, order)


def with_rank(a: Any, rank: int) -> Any:
    """The array with leading axes of size one, up to this rank."""
    return a if a.ndim >= rank else a[(*(None,) * (rank - a.ndim), ...)]


def _viewed(a: Any) -> Any:
    need(not is_scalar(a))  # Methods of scalars give scalars back.
    return array(a)


def _reversed_axes(a: Any) -> Any:
    return permuted(a, reversed(range(a.ndim)))


@rule(np.reshape)
def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: Any = None) -> Any:
    sizes = integers(shape)
    need(sizes or not is_scalar(a))
    a = array(a)
    if option(order, "C", "F") == "F":
        return _reversed_axes(reshape(_reversed_axes(a), sizes[::-1], copy=copy))
    if copy is not None:
        need(flag(copy))
        a = emit(ops.COPY, a, order="C")
    return emit(ops.RESHAPE, a, *sizes)


@rule(*methods("reshape"))
def reshape_method(a: Any, /, *shape: Any, order: Any = "C", copy: Any = None) -> Any:
    need(shape)
    return reshape(a, shape[0] if len(shape) == 1 else shape, order, copy=copy)


@rule(*spellings("ravel"))
def ravel(a: Any, order: Any = "C") -> Any:
    a = _reversed_axes(array(a)) if option(order, "C", "F") == "F" else array(a)
    return emit(ops.RESHAPE, emit(ops.CONTIGUOUS, a), -1)


@rule(*methods("flatten"))
def flatten(a: Any, /, order: Any = "C") -> Any:
    a = _reversed_axes(array(a)) if option(order, "C", "F") == "F" else array(a)
    return flat(emit(ops.COPY, a, order="C"))


@rule(np.transpose)
def transpose(a: Any, axes: Any = None) -> Any:
    a = _viewed(a)
    order = axis_indices(axes, a.ndim)
    need(len(order) == a.ndim)
    return emit(ops.TRANSPOSE, a, axes=order[::-1] if axes is None else order)


@rule(*methods("transpose"))
def transpose_method(a: Any, /, *axes: Any) -> Any:
    return transpose(a, axes[0] if len(axes) == 1 else axes or None)


@rule(*spellings("swapaxes"))
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Any:
    a = _viewed(a)
    first, second = axis_index(axis1, a.ndim), axis_index(axis2, a.ndim)
    return transpose(a, [{first: second, second: first}.get(n, n) for n in range(a.ndim)])


@rule(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Any, /) -> Any:
    return swapaxes(x, -1, -2)


@rule(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    a = _viewed(a)
    need(source is not None and destination is not None)
    sources, destinations = axis_indices(source, a.ndim), axis_indices(destination, a.ndim)
    need(len(sources) == len(destinations))
    placed = dict(zip(destinations, sources, strict=True))
    others = (axis for axis in range(a.ndim) if axis not in sources)
    return transpose(a, [placed[n] if n in placed else next(others) for n in range(a.ndim)])


@rule(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Any:
    a = array(a)
    need(axis is not None)
    rank = a.ndim + (len(axis) if isinstance(axis, tuple | list) else 1)
    new = axis_indices(axis, rank)
    return a[(*(None if n in new else ALL for n in range(rank)), ...)]


@rule(*spellings("squeeze"))
def squeeze(a: Any, axis: Any = None) -> Any:
    a = _viewed(a)
    if axis is None:
        doubtful = [n for n in range(a.ndim) if not exceeds_one(a, n)]
        axis = tuple(n for n in doubtful if staging.concrete(equal(a.length(n), 1)))
    dropped = axis_indices(axis, a.ndim, lists=False)
    for n in dropped:
        check(equal(a.length(n), 1), ValueError, "cannot squeeze an axis whose size is not one")
    return a[(*(0 if n in dropped else ALL for n in range(a.ndim)), ...)] if dropped else a


def at_least(rank: int, a: Any) -> Any:
    a = array(a)
    return with_rank(a, 2)[..., None] if rank == 3 and a.ndim < 3 else with_rank(a, rank)


def _at_least_each(rank: int, *arys: Any) -> Any:
    results = tuple(at_least(rank, a) for a in arys)
    return results[0] if len(results) == 1 else results


for _rank, _function in enumerate((np.atleast_1d, np.atleast_2d, np.atleast_3d), start=1):
    RULES[_function] = partial(_at_least_each, _rank)


def stretched(a: Any, sizes: Any) -> Any:
    """A read-only view with these sizes."""
    a = array(a)
    need(len(sizes) >= a.ndim)
    return emit(ops.BROADCAST_TO, a, *sizes)


@rule(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: Any = False) -> Any:
    flag(subok)
    return stretched(array, integers(shape))


@rule(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: Any = False) -> Any:
    flag(subok)
    need(not StretchedViews.wants_other_form())
    arrays = [array(a) for a in args]
    sizes = broadcast_sizes([a.shape for a in arrays])

    def fitted(a: Any) -> Any:
        fits = a.ndim == len(sizes) and all_equal(a.shape, sizes)
        return branch(fits, lambda: a, lambda: StretchedViews.note(stretched(a, sizes)))

    return tuple(map(fitted, arrays))


@rule(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    m = array(m)
    axes = axis_indices(axis, m.ndim)
    return m[tuple(slice(None, None, -1) if n in axes else ALL for n in range(m.ndim))]


@rule(np.flipud)
def flipud(m: Any) -> Any:
    return flip(m, 0)


@rule(np.fliplr)
def fliplr(m: Any) -> Any:
    return flip(m, 1)


@rule(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    m, turns = array(m), fixed_integer(k) % 4
    need(axes is not None and len(axis_indices(axes, m.ndim)) == 2)
    first, second = axis_indices(axes, m.ndim)
    flipped = flip(m, [(), second, (first, second), first][turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


@rule(*spellings("diagonal"))
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    a, offset = array(a), integer(offset)
    pair = axis_indices((axis1, axis2), a.ndim)
    a = permuted(a, [*(n for n in range(a.ndim) if n not in pair), *pair])
    if known(offset) != 0:
        a = a[..., larger(-offset, 0) :, larger(offset, 0) :]
    return emit(ops.DIAGONAL, a)


@rule(np.linalg.diagonal)
def stacked_diagonal(x: Any, /, *, offset: Any = 0) -> Any:
    return diagonal(x, offset, -2, -1)


@rule(np.unstack)
def unstack(x: Any, /, *, axis: Any = 0) -> Any:
    need(is_array(x))
    return tuple(items_of(moved(x, axis_index(axis, x.ndim), 0)))


@rule(np.ndarray.view)
def view(a: Any, /) -> Any:
    return operand(a)[...]
