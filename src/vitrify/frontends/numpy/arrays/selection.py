"""Functions that find elements or pick them by position."""

from __future__ import annotations

from typing import Any

import numpy as np

from vitrify import ops
from vitrify.frontends.numpy.arrays.ranges import iota, on_axis, true_positions
from vitrify.frontends.numpy.arrays.shapes import ALL, flat, flat_unless_axis
from vitrify.frontends.numpy.core.arguments import deliver, flag, integers, larger, option, smaller
from vitrify.frontends.numpy.core.conversion import (
    BOOLEAN,
    INT64,
    array,
    cast,
    element,
    is_array,
    is_scalar,
    operand,
    result_dtype,
    strong,
)
from vitrify.frontends.numpy.core.memory_order import columns_of_one_array
from vitrify.frontends.numpy.core.operand import branch, check, emit, equal, known, product
from vitrify.frontends.numpy.core.registry import need, rule, spellings, xp
from vitrify.ops.creation import MOST_ORDERED_AXES


@rule(*spellings("nonzero"))
def nonzero(a: Any) -> Any:
    return columns_of_one_array(true_positions(a))


@rule(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    return nonzero(flat(a))[0]


@rule(np.argwhere)
def argwhere(a: Any) -> Any:
    return xp.stack(true_positions(a)).T


@rule(*spellings("take"))
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    a, index = flat_unless_axis(a, axis)
    positions = element(operand(indices))
    need(positions.kind in "biu")
    positions, size = cast(positions, INT64), a.length(index)
    rows = product(a.shape[:index])
    if option(mode, "raise", "wrap", "clip") != "raise":
        limit, rows = larger(size, 1), product((*a.shape[:index], *a.shape[index + 1 :]))
        positions = positions % limit if mode == "wrap" else xp.clip(positions, 0, limit - 1)
    if not known(rows):  # With nothing to take, no index is checked.
        positions = element(xp.where(equal(rows, 0), 0, positions))
        if not known(size):  # Even index 0 is out of bounds then.
            roomy = (*a.shape[:index], 1, *a.shape[index + 1 :])
            a = branch(equal(rows + size, 0), lambda: xp.zeros(roomy, a.dtype), lambda: a)
    taken = a[(*(ALL,) * index, positions)]
    if taken.ndim and not positions.ndim:
        taken = emit(ops.COPY, taken, order="C")
    elif taken.ndim > 1:
        taken = emit(ops.CONTIGUOUS, taken)
    return deliver(taken, out)


def _key_along(a: Any, indices: Any, axis: int) -> tuple[Any, ...]:
    need(is_array(indices) and indices.kind in "iu" and indices.ndim == a.ndim)
    return tuple(
        indices if n == axis else on_axis(iota(a.length(n)), n, a.ndim) for n in range(a.ndim)
    )


@rule(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    need(is_array(arr))
    arr, index = flat_unless_axis(arr, axis)
    return arr[_key_along(arr, indices, index)]


@rule(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    need(is_array(arr) and axis is not None)
    arr, index = flat_unless_axis(arr, axis)
    arr[_key_along(arr, indices, index)] = values


@rule(np.compress)
def compress(condition: Any, a: Any, axis: Any = None) -> Any:
    condition = operand(condition)
    need(condition.ndim == 1)
    return take(a, flatnonzero(condition), axis)


@rule(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    return take(arr, flatnonzero(condition))


@rule(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: Any = False) -> None:
    need(is_array(a) and a.ndim == 2 and not flag(wrap) and not operand(val).ndim)
    positions = iota(smaller(*a.shape))
    a[positions, positions] = val


@rule(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    need(is_array(a) and a.ndim and is_scalar(values))
    need(result_dtype(a, operand(values)) == a.dtype)
    mask = emit(ops.RESHAPE, array(cast(mask, BOOLEAN)), *a.shape)
    a[mask] = values


@rule(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: Any = "C") -> Any:
    option(order, "C")
    rest, sizes = strong(indices), integers(shape)
    need(rest.kind == "i" and sizes and rest.ndim < MOST_ORDERED_AXES)
    rest = cast(rest, INT64)
    for size in sizes:
        check(size >= 0, ValueError, "dimensions must not be negative")
    message = "an index is out of bounds for an array with size {}"
    check(xp.all((rest >= 0) & (rest < product(sizes))), ValueError, message, product(sizes))
    positions = []
    for size in sizes[::-1]:
        positions.append(rest % size)
        rest = rest // size
    return columns_of_one_array(positions[::-1]) if rest.ndim else tuple(positions[::-1])
