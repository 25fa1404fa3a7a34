"""Joining arrays, splitting them into views, and copies that repeat, shift or pad them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from vitrify import ops, staging
from vitrify.frontends.numpy.arrays.ranges import iota, slice_as_range
from vitrify.frontends.numpy.arrays.shapes import (
    along,
    at_least,
    flat,
    flat_unless_axis,
    moved,
    stretched,
    with_rank,
)
from vitrify.frontends.numpy.core.arguments import (
    ABSENT,
    MAX_RANK,
    axis_index,
    deliver,
    dtype_argument,
    fixed_integer,
    integer,
    integers,
    items_of,
    larger,
    option,
    select,
    smaller,
)
from vitrify.frontends.numpy.core.conversion import (
    INT64,
    array,
    assigned,
    cast,
    element,
    is_array,
    is_scalar,
    item_type,
    leaves,
    operand,
    result_dtype,
    stored,
    supported,
    to_int,
)
from vitrify.frontends.numpy.core.indexing import SUBSCRIPTED
from vitrify.frontends.numpy.core.memory_order import empty_by_flags, ordered_by_flags, runs_as_c
from vitrify.frontends.numpy.core.operand import branch, check, emit, equal, known
from vitrify.frontends.numpy.core.registry import RULES, need, rule, spellings, xp
from vitrify.ops.releases import numpy_since
from vitrify.staging.containers.lists import StagedList

_MOST_PIECES = 256


def _parts(arrays: Any) -> list[Any]:
    parts = [array(part) for part in items_of(arrays)]
    need(parts)
    return parts


def _join(parts: list[Any], axis: Any, dtype: Any = None, casting: Any = "same_kind") -> Any:
    need(len({part.ndim for part in parts}) == 1)
    index = axis_index(axis, parts[0].ndim)
    dtype = dtype_argument(dtype, supported(np.result_type(*{part.dtype for part in parts})))
    option(casting, "no", "equiv", "safe", "same_kind", "unsafe")
    need(all(np.can_cast(part.dtype, dtype, casting) for part in parts))
    return emit(ops.CONCATENATE, *(cast(part, dtype) for part in parts), axis=index)


def _item_rank(items: StagedList) -> int:
    need(not items.has_fields and items.columns)
    return len(item_type(items.columns[0]).shape)


def _join_list(items: StagedList, axis: Any, stack: bool, dtype: Any = None) -> Any:
    need(dtype is None)
    index = axis_index(axis, _item_rank(items) + stack)
    return emit(ops.LIST_JOIN, items.columns[0], axis=index, stack=stack)


@rule(np.concatenate)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    need(out is None or dtype is None)
    if isinstance(arrays, StagedList):
        return deliver(_join_list(arrays, axis, False, dtype), out)
    if axis is None:
        need(not any(operand(part).is_python for part in items_of(arrays)))
        return deliver(_join([flat(part) for part in _parts(arrays)], 0, dtype, casting), out)
    return deliver(_join(_parts(arrays), axis, dtype, casting), out)


@rule(np.stack)
def stack(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    need(out is None or dtype is None)
    if isinstance(arrays, StagedList):
        return deliver(_join_list(arrays, axis, True, dtype), out)
    parts = _parts(arrays)
    index = axis_index(axis, parts[0].ndim + 1)
    return deliver(_join([xp.expand_dims(p, index) for p in parts], index, dtype, casting), out)


@rule(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    if not isinstance(tup, StagedList):
        return _join([at_least(2, part) for part in _parts(tup)], 0, dtype, casting)
    joined = _join_list(tup, 0, _item_rank(tup) < 2, dtype)
    return joined[:, None] if joined.ndim == 1 else joined


@rule(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    if isinstance(tup, StagedList):
        return _join_list(tup, int(_item_rank(tup) > 1), not _item_rank(tup), dtype)
    parts = [at_least(1, part) for part in _parts(tup)]
    return _join(parts, int(parts[0].ndim > 1), dtype, casting)


@rule(np.dstack)
def dstack(tup: Any) -> Any:
    return _join([at_least(3, part) for part in _parts(tup)], 2)


def _as_columns(a: Any) -> Any:
    return a if a.ndim > 1 else with_rank(a, 1)[:, None]


@rule(np.column_stack)
def column_stack(tup: Any) -> Any:
    if isinstance(tup, StagedList):
        return _join_list(tup, 1, _item_rank(tup) == 1)
    return _join([_as_columns(part) for part in _parts(tup)], 1)


@rule(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate([array(arr), array(values)], axis)


def _join_subscript(as_columns: bool, key: Any) -> Any:
    items = key if isinstance(key, tuple) else (key,)
    need(items and not any(isinstance(i, slice) and np.iscomplexobj(known(i.step)) for i in items))
    parts = [slice_as_range(item) if isinstance(item, slice) else operand(item) for item in items]
    dtype = result_dtype(*parts)
    parts = [with_rank(array(stored(part, dtype)), 1) for part in parts]
    return _join([_as_columns(part) for part in parts], -1) if as_columns else _join(parts, 0)


SUBSCRIPTED[id(np.r_)] = partial(_join_subscript, False)
SUBSCRIPTED[id(np.c_)] = partial(_join_subscript, True)


def _split(is_even: bool, ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    need(is_array(ary))
    index = axis_index(axis, ary.ndim)
    if is_scalar(indices_or_sections):
        count, size = fixed_integer(indices_or_sections), ary.length(index)
        need(0 < count <= _MOST_PIECES)
        each, extra = size // count, size % count
        if is_even:
            check(equal(extra, 0), ValueError, "array split does not result in an equal division")
        cuts = [each * n if is_even else each * n + smaller(extra, n) for n in range(1, count)]
    else:
        cuts = [integer(cut) for cut in items_of(indices_or_sections)]
    return [ary[along(index, slice(*bounds))] for bounds in pairwise([None, *cuts, None])]


RULES[np.split] = partial(_split, True)
RULES[np.array_split] = partial(_split, False)


@rule(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    return _split(True, ary, indices_or_sections, int(operand(ary).ndim > 1))


@rule(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    need(operand(ary).ndim > 1)
    return _split(True, ary, indices_or_sections, 0)


@rule(np.dsplit)
def dsplit(ary: Any, indices_or_sections: Any) -> Any:
    return _split(True, ary, indices_or_sections, 2)


def _copies(count: Any, size: Any) -> Any:
    """How often to repeat an axis. NumPy lets a negative count pass if the axis is empty."""
    return count if known(count >= 0) else select(equal(size, 0), 0, count)


@rule(np.tile)
def tile(A: Any, reps: Any) -> Any:
    counts = integers(reps)
    a = with_rank(array(A), len(counts))
    need(2 * a.ndim <= MAX_RANK)
    counts = [1] * (a.ndim - len(counts)) + counts
    if all(known(count) == 1 for count in counts):
        return emit(ops.COPY, a, order="K")
    pairs = [(_copies(count, size), size) for count, size in zip(counts, a.shape, strict=True)]
    spread = xp.expand_dims(a, tuple(range(0, 2 * a.ndim, 2)))
    copies = emit(ops.COPY, stretched(spread, [n for pair in pairs for n in pair]), order="C")
    return emit(ops.RESHAPE, copies, *(count * size for count, size in pairs))


@rule(*spellings("repeat"))
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    a, index = flat_unless_axis(a, axis)
    before, size, after = a.shape[:index], a.length(index), a.shape[index + 1 :]
    if not operand(repeats).ndim:
        count = integer(repeats) if numpy_since("2.6") else _copies(integer(repeats), size)
        spread = stretched(xp.expand_dims(a, index + 1), (*before, size, count, *after))
        return emit(ops.RESHAPE, emit(ops.COPY, spread, order="C"), *before, size * count, *after)
    counts = operand(repeats)
    need(counts.ndim == 1 and np.can_cast(counts.dtype, INT64))
    counts = stretched(cast(counts, INT64), [size])
    check(xp.all(counts >= 0), ValueError, "repeats may not contain negative values.")
    total = to_int(xp.sum(counts))
    check(xp.all(xp.cumsum(counts) >= 0), ValueError, "the repeated array is too big")
    # Each run that ends at a position moves the source on by one.
    steps = xp.zeros(total + 1, INT64)
    staging.emit_all(ops.SCATTER, steps, np.int64(1), xp.cumsum(counts), combine="add")
    return xp.take(a, xp.cumsum(steps[:-1]), index)


@rule(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = array(a)
    if axis is None:
        rolled = roll(flat(a), shift, 0)
        return rolled if a.ndim == 1 else emit(ops.RESHAPE, rolled, *a.shape)
    shifts = integers(shift)
    axes = [axis_index(n, a.ndim) for n in (axis if isinstance(axis, tuple | list) else [axis])]
    count = max(len(shifts), len(axes))
    need(len(shifts) in (1, count) and len(axes) in (1, count) and shifts and axes)
    for n in range(count):
        index = axes[n % len(axes)]
        size = a.length(index)
        cut = size - shifts[n % len(shifts)] % larger(size, 1)
        pieces = [a[along(index, slice(cut, None))], a[along(index, slice(cut))]]
        if known(size) in (2, None) and not runs_as_c(a):
            # Pieces one element thick say nothing of where this axis goes. An empty one does.
            pieces.append(a[along(index, slice(0))])
        a = emit(ops.CONCATENATE, *pieces, axis=index)
    return a


def _pairs(values: Any, rank: int) -> list[list[Any]]:
    """For each axis, what applies before it and after it."""
    if is_scalar(values):
        return [[values, values]] * rank
    need(isinstance(values, tuple | list))
    rows = [values] if all(map(is_scalar, values)) else list(values)
    need(len(rows) in (1, rank) and all(isinstance(row, tuple | list) for row in rows))
    need({len(row) for row in rows} in ({1}, {2}))
    return [[row[0], row[-1]] for row in rows] * (rank if len(rows) == 1 else 1)


def _source_positions(mode: str, positions: Any, size: Any) -> Any:
    if mode == "edge":
        return xp.clip(positions, 0, size - 1)
    if mode == "wrap":
        return positions % size
    turn = 2 * size - 1 if mode == "symmetric" else 2 * size - 2
    within = positions % larger(2 * size if mode == "symmetric" else turn, 1)
    return xp.minimum(within, turn - within)


def _padded(a: Any, widths: list[list[Any]], filler: Callable[[Any, int, int], Any]) -> Any:
    """`filler` takes what is filled so far, an axis, and 0 or 1 for the side of it."""
    sizes = [before + size + after for (before, after), size in zip(widths, a.shape, strict=True)]
    padded = empty_by_flags(sizes, a)
    inner = [slice(w[0], w[0] + size) for w, size in zip(widths, a.shape, strict=True)]
    padded[tuple(inner)] = a
    for axis, pair in enumerate(widths):
        whole = (slice(None),) * axis
        for side, margin in enumerate((slice(inner[axis].start), slice(inner[axis].stop, None))):
            if known(pair[side]) != 0:
                filled = padded[(*whole, *inner[axis:])]
                padded[(*whole, margin, *inner[axis + 1 :])] = filler(filled, axis, side)
    return padded


def _pad_constant(a: Any, widths: list[list[Any]], constant_values: Any) -> Any:
    pairs = _pairs(constant_values, a.ndim)
    dtype = operand([value for pair in pairs for value in pair]).dtype
    # A constant that does not fit raises even on a side of width 0.
    constants = [
        [assigned(element(xp.asarray(value, dtype)), a.dtype) for value in pair] for pair in pairs
    ]
    return _padded(a, widths, lambda _, axis, side: constants[axis][side])


@rule(np.pad)
def pad(
    array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = ABSENT
) -> Any:
    a = operand(array)
    need(a.ndim and all(operand(width).kind == "i" for width in leaves(pad_width)))
    widths = [[integer(width) for width in pair] for pair in _pairs(pad_width, a.ndim)]
    for before, after in widths:
        check((before >= 0) & (after >= 0), ValueError, "index can't contain negative values")
    if option(mode, "constant", "edge", "wrap", "reflect", "symmetric") == "constant":
        return _pad_constant(a, widths, 0 if constant_values is ABSENT else constant_values)
    need(constant_values is ABSENT)
    for size, (before, after) in zip(a.shape, widths, strict=True):
        check((size > 0) | equal(before + after, 0), ValueError, "can't extend an empty axis")

    def repeated(filled: Any, axis: int, side: int) -> Any:
        size, width = a.length(axis), widths[axis][side]
        positions = _source_positions(mode, iota(width) + (size if side else -width), size)
        return moved(emit(ops.GATHER, moved(filled, axis, 0), positions), 0, axis)

    return _padded(a, widths, repeated)


@rule(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    arr, index = flat_unless_axis(arr, axis)
    need(isinstance(obj, slice) or operand(obj).kind in "iu")
    kept = xp.ones(arr.length(index), bool)
    kept[obj] = False
    result = arr[along(index, kept)]
    if arr.ndim == 1:
        return result
    is_one_run = isinstance(obj, slice) or equal(operand(obj).size, 1)
    return branch(is_one_run, lambda: ordered_by_flags(result, arr), lambda: result)


@rule(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    arr, _ = flat_unless_axis(arr, axis)
    position, size = integer(obj), arr.length(0)
    added = with_rank(array(stored(values, arr.dtype)), 1)
    need(arr.ndim == added.ndim == 1)
    message = "index {} is out of bounds for axis 0 with size {}"
    check((position >= -size) & (position <= size), IndexError, message, position, size)
    return emit(ops.CONCATENATE, arr[:position], added, arr[position:], axis=0)
