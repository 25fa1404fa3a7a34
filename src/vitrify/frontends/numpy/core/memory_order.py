"""Gives a result the memory order that NumPy gives it, which decides whether a reshape is a view.

Where an array is sure to be in C order, that takes no work. Otherwise the run decides.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from vitrify import ops, staging
from vitrify.analysis.layout import Contiguity, contiguity_of
from vitrify.frontends.numpy.core.indexing import permuted
from vitrify.frontends.numpy.core.operand import Operand, emit
from vitrify.frontends.numpy.core.provenance import may_repeat
from vitrify.ops.creation import MOST_ORDERED_AXES
from vitrify.ops.elementwise import before_implicit_casts


def runs_as_c(a: Any) -> bool:
    """Whether what is computed from the array is sure to be in C order."""
    return contiguity_of(a.value) >= Contiguity.ORDERED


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


def as_one_ufunc(computed: Any, operands: Sequence[Any]) -> Any:
    """A result that took several ops, laid out as by one ufunc of these operands.

    What is computed from a broadcast view alone has a say in the order, where the view has none.
    """
    models = [Operand(before_implicit_casts(a.value)) for a in operands if a.ndim > 1]
    if len(models) < 2 or computed.ndim > MOST_ORDERED_AXES or all(map(runs_as_c, models)):
        return computed
    if not any(may_repeat(a.value) for a in models):
        return computed
    return following(computed, [a[(None,) * (computed.ndim - a.ndim)] for a in models], "K")


def without_repeats(a: Any) -> Any:
    """For code that NumPy runs on a copy of the array, to lay out its results as NumPy does."""
    return emit(ops.COPY, a, order="K") if may_repeat(a.value) else a


def as_if_in_place(computed: Any, target: Any) -> Any:
    """A result that NumPy writes over a new array of the same shape."""
    if runs_as_c(target):
        return computed
    result = emit(ops.EMPTY_LIKE, target, dtype=computed.dtype)
    staging.emit_all(ops.ASSIGN, result, computed)
    return result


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
