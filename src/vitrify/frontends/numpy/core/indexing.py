"""Subscripts, taken apart and read.

The basic part of a key makes a view. Axes that arrays index are then moved to the front, where
the primitives expect them, and the axes that they give are moved to where NumPy puts them.

    x[1:, i]    ->    transpose(gather(transpose(index(x, 1:, :)), i))
"""

from __future__ import annotations

import operator
from dataclasses import field
from typing import Any

import numpy as np

from vitrify import ops, staging
from vitrify.frontends.numpy.core.arguments import MAX_RANK, index_scalar
from vitrify.frontends.numpy.core.conversion import (
    INT64,
    array,
    cast,
    element,
    is_big_int,
    is_sequence,
    leaves,
    operand,
)
from vitrify.frontends.numpy.core.operand import Operand, check, emit, equal
from vitrify.frontends.numpy.core.registry import Rule, need, rule
from vitrify.ir import BOOL, INT_MAX, INT_MIN
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.loading import Registry
from vitrify.staging.containers.lists import StagedList
from vitrify.staging.core.exceptions import throw

# Rules for objects that are there to be subscripted, such as np.mgrid, by their identity.
SUBSCRIPTED: Registry[int, Rule] = Registry(
    "vitrify.frontends.numpy.arrays",
    later="ranges joining",
    may_be_later={*map(id, (np.mgrid, np.ogrid, np.s_, np.index_exp, np.r_, np.c_))}.__contains__,
)

_WHOLE = ops.Slice()


@lazy_dataclass
class Key:
    """A subscript, taken apart."""

    pattern: list[Any] = field(default_factory=list)
    operands: list[Any] = field(default_factory=list)
    # The integer arrays and masks, each with the first axis of the view that it indexes.
    arrays: list[tuple[int, Any]] = field(default_factory=list)
    # Where the axes that those give go in the result.
    place: int = 0
    is_element: bool = False
    copies: bool = False

    @property
    def view_rank(self) -> int:
        return sum(entry != "int" for entry in self.pattern)

    @property
    def indexed_axes(self) -> list[int]:
        return [axis + k for axis, index in self.arrays for k in range(_axes_taken(index))]

    @property
    def mask(self) -> Any:
        """The mask, if that is the only array and is not known to be empty."""
        is_lone = len(self.arrays) == 1 and self.arrays[0][1].kind == "b"
        return self.arrays[0][1] if is_lone and 0 not in self.arrays[0][1].known_shape else None


def _entry(item: Any) -> Any:
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    if isinstance(item, tuple | list | range) and not any(True for _ in leaves(item)):
        return operand(item, INT64)
    if isinstance(item, StagedList) and not item.has_fields:
        kind: Any = item.columns[0].type
        if getattr(kind.item, "dtype", np.dtype(object)).kind == "i":
            return operand(item, INT64)
    index = operand(item)
    if index.kind in "fc" and not is_sequence(item):  # as on a path where it is still infinity
        throw(IndexError("only integers, slices, and integer or boolean arrays are valid indices"))
    need(index.kind in "iu" or (index.kind == "b" and index.ndim))
    return index


def _axes_taken(entry: Any) -> int:
    if isinstance(entry, Operand):
        return entry.ndim if entry.kind == "b" else 1
    return int(isinstance(entry, slice))


def _bound(part: Any) -> Any:
    if is_big_int(part):
        return min(max(part, INT_MIN), INT_MAX)
    need(not is_sequence(part))
    part = element(part)
    need(not part.ndim and (part.kind in "iu" or part.type == BOOL))
    return index_scalar(part)


def parse(subscript: Any, rank: int) -> Key:
    entries = [
        _entry(item) for item in (subscript if isinstance(subscript, tuple) else [subscript])
    ]
    spare = rank - sum(map(_axes_taken, entries))
    ellipses = sum(entry is Ellipsis for entry in entries)
    need(spare >= 0 and ellipses <= 1)
    advanced = [n for n, entry in enumerate(entries) if isinstance(entry, Operand)]
    are_adjacent = bool(advanced) and advanced[-1] - advanced[0] == len(advanced) - 1

    key = Key()
    for position, entry in enumerate(entries if ellipses else [*entries, Ellipsis]):
        if are_adjacent and position == advanced[0]:
            key.place = key.view_rank
        if entry is None:
            key.pattern.append("new")
        elif entry is Ellipsis:
            key.pattern += [_WHOLE] * spare
        elif isinstance(entry, slice):
            parts = (entry.start, entry.stop, entry.step)
            key.pattern.append(ops.Slice(*(part is not None for part in parts)))
            key.operands += [_bound(part) for part in parts if part is not None]
        elif entry.ndim:
            key.arrays.append((key.view_rank, entry))
            key.pattern += [_WHOLE] * _axes_taken(entry)
        else:
            key.pattern.append("int")
            key.operands.append(index_scalar(element(entry)))
            key.copies |= entry.is_array
    need(key.view_rank <= MAX_RANK)
    key.is_element = not ellipses and not key.view_rank
    return key


def permuted(source: Any, axes: Any) -> Any:
    """A transposed view, or the array itself where that is the same."""
    axes = tuple(axes)
    return source if axes == tuple(range(len(axes))) else emit(ops.TRANSPOSE, source, axes=axes)


def basic_view(source: Any, key: Key) -> Any:
    if all(entry == _WHOLE for entry in key.pattern):
        return source
    return emit(ops.INDEX, source, *key.operands, pattern=tuple(key.pattern))


def indexed_axes_first(source: Any, key: Key) -> Any:
    view, leading = basic_view(source, key), key.indexed_axes
    return permuted(view, leading + [axis for axis in range(view.ndim) if axis not in leading])


def check_masks(view: Any, key: Key) -> None:
    """Each size of a mask must be zero, or that of its axis of `indexed_axes_first`."""
    axes = [(index, axis) for _, index in key.arrays for axis in range(_axes_taken(index))]
    for position, (index, axis) in enumerate(axes):
        if index.kind == "b":
            wanted, own = view.length(position), index.length(axis)
            message = "boolean index of size {} did not match indexed axis of size {}"
            check(equal(own, wanted) | equal(own, 0), IndexError, message, own, wanted)


def integer_indices(view: Any, key: Key) -> list[Any]:
    """An int64 array for each of the leading axes of `indexed_axes_first`."""
    check_masks(view, key)
    indices: list[Any] = []
    for _, index in key.arrays:
        if index.kind == "b":
            indices += staging.emit_all(ops.NONZERO, index)
        else:
            indices.append(cast(index, INT64, implicit=True))
    return indices


def result_order(view: Any, key: Key) -> list[int]:
    """The axes of what `gather` gives, in the order that NumPy's result has them."""
    given = max(1 if index.kind == "b" else index.ndim for _, index in key.arrays)
    others = range(given, given + view.ndim - len(key.indexed_axes))
    return [*others[: key.place], *range(given), *others[key.place :]]


@rule(operator.getitem)
def getitem(source: Any, subscript: Any, /) -> Any:
    if id(source) in SUBSCRIPTED:
        return SUBSCRIPTED[id(source)](subscript)
    need(isinstance(source, Operand) and not source.is_python)
    source = array(source)
    key = parse(subscript, source.ndim)
    if key.is_element:
        return emit(ops.LOAD, source, *key.operands)
    if not key.arrays:
        view = emit(ops.INDEX, source, *key.operands, pattern=tuple(key.pattern))
        return emit(ops.COPY, view, order="K") if key.copies else view
    view = indexed_axes_first(source, key)
    if key.mask is None:
        selected = emit(ops.GATHER, view, *integer_indices(view, key))
    else:
        selected = emit(ops.COMPRESS, view, key.mask)
    return permuted(selected, result_order(view, key))


def within_rank(value: Any, rank: int) -> Any:
    """Drop the leading axes that an assigned array may have in excess, if their sizes are one."""
    excess = value.ndim - rank
    for axis in range(excess):
        check(equal(value.length(axis), 1), ValueError, "could not broadcast the assigned array")
    return element(value[(0,) * excess] if excess > 0 else value)


def in_gathered_order(value: Any, view: Any, key: Key) -> Any:
    """A value for `x[key]`, with its axes as `scatter` takes them."""
    order = result_order(view, key)
    value = within_rank(value, len(order))
    if not value.ndim or not key.place:
        return value
    if value.ndim < len(order):
        value = value[(None,) * (len(order) - value.ndim)]
    return permuted(value, np.argsort(order).tolist())
