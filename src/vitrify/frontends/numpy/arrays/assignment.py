"""Writes through a subscript, with NumPy's order of checks and of writes.

A list that has the shape of its destination is written item by item, so a later item sees the
earlier writes, and an item that does not fit leaves them in place.

    x[:] = [a, b]    ->    x[0] = a; x[1] = b
"""

from __future__ import annotations

import operator
from typing import Any

from vitrify import ops, staging
from vitrify.analysis.aliasing import viewed_array
from vitrify.frontends.numpy.core.arguments import broadcast_sizes
from vitrify.frontends.numpy.core.conversion import (
    assigned,
    element,
    is_array,
    is_scalar,
    is_sequence,
    item_type,
    leaves,
    operand,
    stored,
)
from vitrify.frontends.numpy.core.indexing import (
    Key,
    basic_view,
    check_masks,
    in_gathered_order,
    indexed_axes_first,
    integer_indices,
    parse,
    within_rank,
)
from vitrify.frontends.numpy.core.operand import Operand, all_equal, branch, check, emit, equal
from vitrify.frontends.numpy.core.registry import need, rule
from vitrify.ir import Constant, DType, Value
from vitrify.ops.views import Pattern
from vitrify.staging.containers.lists import StagedList


def _are_same(left: Value, right: Value) -> bool:
    """Whether two indices are equal, each perhaps converted on its own from one scalar."""
    if isinstance(left, Constant) and isinstance(right, Constant):
        return bool(left.value == right.value)
    a, b = left.producer, right.producer
    if a and b and a.op is b.op is ops.CAST and a.attributes == b.attributes:
        return a.operands[0] is b.operands[0]
    return left is right


def _is_updated_view(value: Any, target: Any, pattern: Pattern, operands: list[Any]) -> bool:
    """Whether this is the last step of `target[key] += y`, which has nothing left to do."""
    node = value.value.producer if is_array(value) and value.was_updated else None
    if node is None or node.op is not ops.INDEX or node.attributes["pattern"] != pattern:
        return False
    expected = [target.value, *(operand(index).value for index in operands)]
    return all(map(_are_same, node.operands, expected))


def _may_not_fit(value: Any, dtype: DType) -> bool:
    """Whether storing this, or an item of it, converts a scalar in a way that can raise."""
    scalars = [leaf for leaf in leaves(value) if isinstance(leaf, Operand) and is_scalar(leaf)]
    return dtype.kind in "iu" and not all(scalar.dtype <= dtype for scalar in scalars)


def _holds_arrays(value: Any) -> bool:
    if isinstance(value, StagedList):
        return any(item_type(column).shape for column in value.columns)
    if isinstance(value, tuple | list):
        return any(is_array(item) or _holds_arrays(item) for item in value)
    return False


@rule(operator.setitem)
def setitem(target: Any, subscript: Any, value: Any, /) -> None:
    need(is_array(target))
    key = parse(subscript, target.ndim)
    if key.is_element:
        need(is_scalar(value) or (is_array(value) and not value.ndim))
        if _may_not_fit(value, target.dtype):
            emit(ops.LOAD, target, *key.operands)  # A bad index is the first complaint.
        staging.emit_all(ops.STORE, target, element(assigned(value, target.dtype)), *key.operands)
    elif key.arrays:
        _set_selected(target, key, value)
    elif not _is_updated_view(value, target, tuple(key.pattern), key.operands):
        view = basic_view(target, key)
        if is_sequence(value) and (_holds_arrays(value) or _may_not_fit(value, view.dtype)):
            _set_from_sequence(view, value)
        else:
            _set_whole(view, value)


def _set_whole(view: Any, value: Any) -> None:
    converted = assigned(value, view.dtype)
    need(not is_sequence(value) or converted.ndim <= view.ndim)
    staging.emit_all(ops.ASSIGN, view, within_rank(converted, view.ndim))


def _nested_shape(value: Any) -> tuple[Any, ...]:
    if not isinstance(value, tuple | list):
        return tuple(operand(value).shape)
    shapes = [_nested_shape(item) for item in value] or [()]
    for shape in shapes[1:]:
        need(len(shape) == len(shapes[0]))
        check(all_equal(shape, shapes[0]), ValueError, "the sequence has an inhomogeneous shape")
    return (len(value), *shapes[0])


def _set_from_sequence(view: Any, items: Any) -> None:
    shape = _nested_shape(items)
    fills_it = len(shape) == view.ndim and all_equal(shape, view.shape)
    branch(fills_it, lambda: _set_each(view, items), lambda: _set_whole(view, items))


def _set_each(view: Any, items: Any) -> None:
    def set_item(position: Any, item: Any) -> None:
        if is_sequence(item) and not isinstance(item, range):
            _set_each(view[position], item)
        else:
            view[position] = item

    if isinstance(items, StagedList):
        need(not items.has_fields)
        (column,) = items.columns
        count = view.length(0)
        staging.fold(0, count, lambda n, _: set_item(n, emit(ops.LIST_GET, column, n)), None)
    else:
        for position, item in enumerate(items):
            set_item(position, item)


def _set_selected(target: Any, key: Key, given: Any) -> None:
    view = indexed_axes_first(target, key)
    if is_sequence(given) or _may_not_fit(given, target.dtype):
        check_masks(view, key)
    value = stored(given, target.dtype)
    if key.mask is not None:
        need(value.ndim <= 1 or key.mask.ndim < view.ndim)
        # NumPy reads the mask while it writes.
        mask, written = key.mask.value, view.value
        need(mask is written or viewed_array(mask) is not viewed_array(written))
        staging.emit_all(ops.ASSIGN_MASKED, view, in_gathered_order(value, view, key), key.mask)
        return
    indices = integer_indices(view, key)
    value = in_gathered_order(value, view, key)
    if value.ndim:  # The value's shape is checked before the indices' bounds.
        selected = broadcast_sizes([index.shape for index in indices], IndexError)
        selected += view.shape[len(indices) :]
        for own, wanted in zip(value.shape, selected[-value.ndim :], strict=True):
            message = "a value of size {} cannot be broadcast to the {} places that are indexed"
            check(equal(own, wanted) | equal(own, 1), ValueError, message, own, wanted)
    staging.emit_all(ops.SCATTER, view, value, *indices, combine=None)
