"""Gives a result the memory order that NumPy gives it, which decides whether a reshape is a view.

Where an array is sure to be in C order, that takes no work. Otherwise the run decides.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from vitrify import ops, staging
from vitrify.frontends.numpy.indexing import permuted
from vitrify.frontends.numpy.operand import Operand, emit
from vitrify.frontends.numpy.provenance import (
    is_in_c_order,
    is_known_to_repeat,
    is_new_memory,
    viewed_array,
)
from vitrify.frontends.numpy.reviews import CastOperands
from vitrify.ir import Value
from vitrify.ops.creation import MOST_ORDERED_AXES
from vitrify.ops.rules import numeric

_KEEP_ORDER = (
    *(ops.INDEX, ops.CAST, ops.COPY, ops.EMPTY_LIKE, ops.FULL_LIKE),
    *(ops.REDUCE, ops.ACCUMULATE, ops.MATMUL),
)
_DEPTH = 4


def _has_falling_strides(value: Value, depth: int) -> bool:
    node, shape = value.producer, numeric(value).shape
    if sum(size != 1 for size in shape) < 2 or is_in_c_order(value):
        return True
    if node is None or not depth:
        return False
    if node.op is ops.MATMUL and len(shape) == 2 == max(
        len(numeric(v).shape) for v in node.operands
    ):
        return True
    keeps_order = node.op in _KEEP_ORDER or node.op.name in ops.ELEMENTWISE
    return keeps_order and all(_has_falling_strides(source, depth - 1) for source in node.operands)


def runs_as_c(a: Any) -> bool:
    """Whether what is computed from the array is sure to be in C order."""
    return _has_falling_strides(a.value, _DEPTH)


def in_c_order(computed: Any) -> Any:
    return computed if runs_as_c(computed) else emit(ops.COPY, computed, order="C")


def in_order(a: Any, axes: Sequence[int]) -> Any:
    """The array, copied unless it is dense with its axes in this order."""
    dense = emit(ops.CONTIGUOUS, permuted(a, axes))
    return permuted(dense, map(axes.index, range(a.ndim)))


def following(computed: Any, models: Sequence[Any], order: str) -> Any:
    """A copy that is laid out as `empty_as` says."""
    result = emit(ops.EMPTY_AS, *models, *computed.shape, dtype=computed.dtype, order=order)
    staging.emit_all(ops.ASSIGN, result, computed)
    return result


def as_without_casts(computed: Any, operands: Sequence[Any], dtypes: Sequence[Any]) -> Any:
    """The result of a ufunc, whose operands were cast to these dtypes beforehand.

    A cast keeps the order of an array's axes, unless it is a broadcast view.
    """
    if not 2 <= computed.ndim <= MOST_ORDERED_AXES:
        return computed
    pairs = [pair for pair in zip(operands, dtypes, strict=False) if _has_axes(pair[0])]
    if not any(a.dtype != dtype and _may_repeat(a) for a, dtype in pairs):
        return computed
    return following(computed, [a[(None,) * (computed.ndim - a.ndim)] for a, _ in pairs], "K")


def reduced_without_cast(computed: Any, source: Any, axes: Sequence[int]) -> Any:
    """The same for a reduction over these axes, whose source was cast to the result's dtype."""
    if computed.ndim < 2 or source.ndim > MOST_ORDERED_AXES or computed.dtype == source.dtype:
        return computed
    if not _may_repeat(source):
        return computed
    if computed.ndim == source.ndim:
        return following(computed, [source], "K")
    spread = computed[tuple(None if n in axes else slice(None) for n in range(source.ndim))]
    kept = tuple(0 if n in axes else slice(None) for n in range(source.ndim))
    return emit(ops.COPY, following(spread, [source], "K")[kept], order="K")


def _may_repeat(a: Any) -> bool:
    if is_in_c_order(a.value) or is_new_memory(viewed_array(a.value)):
        return False
    if CastOperands.wants_other_form() or is_known_to_repeat(a.value, {}):
        return True
    CastOperands.note(a)
    return False


def _has_axes(value: Any) -> bool:
    return isinstance(value, Operand) and value.ndim > 1


def empty_by_flags(sizes: Sequence[Any], model: Any) -> Any:
    """In Fortran order if the model is F-contiguous and not C-contiguous, and else in C order."""
    if runs_as_c(model):
        return emit(ops.EMPTY, *sizes, dtype=model.dtype)
    return emit(ops.EMPTY_AS, model, *sizes, dtype=model.dtype, order="A")


def ordered_by_flags(computed: Any, model: Any) -> Any:
    """A new array, laid out as `empty_by_flags` does."""
    return in_c_order(computed) if runs_as_c(model) else following(computed, [model], "A")


def columns_of_one_array(parts: Sequence[Any]) -> tuple[Any, ...]:
    """Copies of new arrays of one shape and layout, as views whose elements alternate in memory."""
    first, count = parts[0], len(parts)
    if count == 1:
        return (first,)
    if runs_as_c(first):
        table = emit(ops.EMPTY, *first.shape, count, dtype=first.dtype)
    else:  # The last axis has no say in the order, so it stays innermost.
        sizes = (*first.shape, count)
        table = emit(ops.EMPTY_AS, first[..., None], *sizes, dtype=first.dtype, order="K")
    columns = tuple(table[..., n] for n in range(count))
    for column, part in zip(columns, parts, strict=True):
        staging.emit_all(ops.ASSIGN, column, part)
    return columns
