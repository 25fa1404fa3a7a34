"""The methods of ufuncs, and the functions that are one such method: `sum` is `add.reduce`."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from vitrify import ops, staging
from vitrify.analysis.aliasing import is_new_memory, viewed_array
from vitrify.frontends.numpy.arithmetic.ufuncs import KERNELS, call_ufunc, mask_argument, resolve
from vitrify.frontends.numpy.arrays.shapes import along, flat_unless_axis, stretched, with_rank
from vitrify.frontends.numpy.core import indexing
from vitrify.frontends.numpy.core.arguments import (
    ABSENT,
    axis_index,
    axis_indices,
    deliver,
    dtype_argument,
    flag,
)
from vitrify.frontends.numpy.core.conversion import (
    FLOAT64,
    array,
    assigned,
    attempt,
    cast,
    element,
    is_array,
    is_python_number,
    is_scalar,
    operand,
    result_dtype,
    stored,
    strong,
    supported,
)
from vitrify.frontends.numpy.core.memory_order import runs_as_c
from vitrify.frontends.numpy.core.operand import (
    branch,
    check_or_refuse,
    elementwise,
    emit,
    known,
    product,
)
from vitrify.frontends.numpy.core.registry import RULES, need, rule, spellings, xp
from vitrify.ir import DType
from vitrify.ops.releases import numpy_since
from vitrify.staging.core.trace import current

_FEW_TRIPS = 64


def _working_dtype(ufunc: Any, own: DType, dtype: Any) -> DType:
    need(isinstance(ufunc, np.ufunc) and ufunc.__name__ in ops.REDUCERS and ufunc in KERNELS)
    return supported(attempt(ufunc.reduce, np.zeros(1, own), dtype=dtype_argument(dtype)).dtype)


def inexact(a: Any) -> Any:
    return a if a.kind in "fc" else cast(a, FLOAT64)


def squared_magnitude(x: Any) -> Any:
    return xp.square(xp.real(x)) + xp.square(xp.imag(x)) if x.kind == "c" else x * x


def reduced_count(a: Any, axes: tuple[int, ...]) -> Any:
    return product(a.length(axis) for axis in axes)


def _reduced_sizes(a: Any, axes: tuple[int, ...], keepdims: bool) -> list[Any]:
    return [1 if n in axes else size for n, size in enumerate(a.shape) if keepdims or n not in axes]


@rule(np.ufunc.reduce)
def reduce(
    ufunc: Any,
    array: Any,
    /,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = ABSENT,
    where: Any = True,
) -> Any:
    a = operand(array)
    axes, keepdims = tuple(sorted(axis_indices(axis, a.ndim, lists=False))), flag(keepdims)
    working, name = _working_dtype(ufunc, a.dtype, dtype), ufunc.__name__
    need(working.kind != "c" or name not in ("fmax", "fmin"))  # Of NaNs, NumPy keeps the first.
    has_order = a.ndim - len(axes) > 1
    values = strong(cast(element(a), working, implicit=has_order))
    start = None
    if initial is not ABSENT:
        need(is_scalar(initial))
        start = strong(assigned(initial, working))
    if (mask := mask_argument(where)) is not None:
        need(a.ndim and (start is not None or ufunc.identity is not None))
        blank = start if ufunc.identity is None else np.array(ufunc.identity).astype(working)[()]
        values = emit(ops.WHERE, stretched(mask, a.shape), values, blank)

    def combined() -> Any:
        if axes:
            result = emit(ops.REDUCE, values, ufunc=name, axes=axes, keepdims=keepdims)
        elif ufunc is np.add:
            result = elementwise(name, working.type(0), values)
        else:
            result = emit(ops.WHERE, True, values, values)  # A copy, laid out as by a ufunc.
        return result if start is None else elementwise(name, start, result)

    if start is None or ufunc.identity is not None:
        return deliver(combined(), out)

    def only_start() -> Any:
        return element(emit(ops.FULL, start, *_reduced_sizes(a, axes, keepdims)))

    return deliver(branch(reduced_count(a, axes) > 0, combined, only_start), out)


def _total(
    ufunc: Any,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = ABSENT,
    where: Any = True,
) -> Any:
    return reduce(ufunc, a, axis, dtype, out, keepdims, initial, where)


def _extreme(
    ufunc: Any,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = ABSENT,
    where: Any = True,
) -> Any:
    return reduce(ufunc, a, axis, None, out, keepdims, initial, where)


def _quantifier(
    ufunc: Any,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Any:
    return reduce(ufunc, a, axis, bool, out, keepdims, where=where)


def _position(
    kind: str, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False
) -> Any:
    source, index = flat_unless_axis(a, axis)
    result = emit(ops.ARG_REDUCE, source, kind=kind, axis=index)
    if flag(keepdims):
        rank = operand(a).ndim
        result = with_rank(result, rank) if axis is None else xp.expand_dims(result, index)
    return deliver(result, out)


@rule(np.ufunc.accumulate)
def accumulate(ufunc: Any, array: Any, /, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    a = operand(array)
    index, working = axis_index(axis, a.ndim), _working_dtype(ufunc, a.dtype, dtype)
    values = cast(a, working, implicit=True)
    return deliver(emit(ops.ACCUMULATE, values, ufunc=ufunc.__name__, axis=index), out)


def _running(ufunc: Any, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return accumulate(ufunc, *flat_unless_axis(a, axis), dtype, out)


def _cumulative(
    ufunc: Any,
    x: Any,
    /,
    *,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: Any = False,
) -> Any:
    x = with_rank(array(x), 1)
    need(axis is not None or x.ndim == 1)
    index = axis_index(0 if axis is None else axis, x.ndim)
    result = accumulate(ufunc, x, index, dtype)
    if not flag(include_initial):
        return deliver(result, out)

    def only_initial() -> Any:
        return xp.full(_reduced_sizes(x, (index,), True), ufunc.identity, result.dtype)

    def initial_like_result() -> Any:
        return xp.full_like(result[along(index, slice(1))], ufunc.identity)

    is_ordered_otherwise = not runs_as_c(x) and x.length(index) > 0
    first = branch(is_ordered_otherwise, initial_like_result, only_initial)
    return deliver(xp.concatenate([first, result], index), out)


for _functions, _rule in (
    (spellings("sum"), partial(_total, np.add)),
    (spellings("prod"), partial(_total, np.multiply)),
    ([*spellings("max"), np.amax], partial(_extreme, np.maximum)),
    ([*spellings("min"), np.amin], partial(_extreme, np.minimum)),
    ([np.nanmax], partial(_extreme, np.fmax)),
    ([np.nanmin], partial(_extreme, np.fmin)),
    (spellings("any"), partial(_quantifier, np.logical_or)),
    (spellings("all"), partial(_quantifier, np.logical_and)),
    (spellings("argmax"), partial(_position, "argmax")),
    (spellings("argmin"), partial(_position, "argmin")),
    (spellings("cumsum"), partial(_running, np.add)),
    (spellings("cumprod"), partial(_running, np.multiply)),
    ([np.cumulative_sum], partial(_cumulative, np.add)),
    ([np.cumulative_prod], partial(_cumulative, np.multiply)),
):
    RULES.update(dict.fromkeys(_functions, _rule))


@rule(np.ufunc.outer)
def outer(ufunc: Any, A: Any, B: Any, /, **options: Any) -> Any:
    need(isinstance(ufunc, np.ufunc) and ufunc in KERNELS and ufunc.nin == 2)
    need(options.keys() <= {"out", "where", "dtype", "casting"})
    left, right = map(element if numpy_since("2.6") else strong, (A, B))
    left = left[(..., *(None,) * right.ndim)] if left.ndim and right.ndim else left
    return call_ufunc(ufunc, left, right, **options)


@rule(np.ufunc.at)
def at(ufunc: Any, a: Any, indices: Any, b: Any, /) -> None:
    need(isinstance(ufunc, np.ufunc) and ufunc in KERNELS and ufunc.__name__ in ops.COMBINERS)
    need(is_array(a))
    is_weak = is_python_number(b) and numpy_since("2.6")
    value = strong(stored(b, result_dtype(a, element(b))) if is_weak else b)
    loop = resolve(ufunc, [a.dtype, value.dtype], [None])
    # A wider integer loop wraps to the same sums and products.
    is_alike = {loop[0].kind, a.kind} in ({"i"}, {"u"}, {"i", "u"}, {"f"})
    need(loop[0] == a.dtype or (is_alike and ufunc.__name__ not in ("maximum", "minimum")))
    if not is_new_memory(viewed_array(a.value)):
        check_or_refuse(
            emit(ops.HAS_FLAG, a, flag="writeable"),
            "This array is read-only, which ufunc.at does not heed in every version of NumPy.",
            "Update a copy of it.",
        )
    key = indexing.parse(indices, a.ndim)
    view = indexing.indexed_axes_first(a, key)
    is_wider = a.kind == "f" and loop[0] != a.dtype and not _is_exact_in(b, a.dtype)
    value = cast(value, loop[0] if is_wider else a.dtype)
    if not key.arrays:
        call_ufunc(ufunc, view, value, out=view)
        return
    positions = indexing.integer_indices(view, key)
    need(value.ndim <= len(indexing.result_order(view, key)))
    value = indexing.in_gathered_order(value, view, key)
    if is_wider:
        _combine_one_by_one(ufunc, view, value, positions)
    else:
        staging.emit_all(ops.SCATTER, view, value, *positions, combine=ufunc.__name__)


def _is_exact_in(value: Any, dtype: DType) -> bool:
    """One operation on two such numbers gives the same in any wider dtype, once rounded back."""
    number = known(value)
    return number is not None and np.longdouble(dtype.type(number)) == np.longdouble(number)


def _combine_one_by_one(ufunc: Any, view: Any, value: Any, positions: list[Any]) -> None:
    """`scatter` would round each value to the dtype of the view before it combines it."""
    targets = emit(ops.GATHER, view, *positions)  # It checks all indices before any write.
    rank = targets.ndim - view.ndim + len(positions)
    indices = [xp.ravel(xp.copy(xp.broadcast_to(x, targets.shape[:rank]))) for x in positions]
    count = indices[0].size
    if current().guards.history.is_snapshot and (known(count) or math.inf) > _FEW_TRIPS:
        # An exported loop is slow. This rounds once and not each time, which is more accurate.
        wide = xp.copy(cast(view, value.dtype))
        staging.emit_all(ops.SCATTER, wide, value, *positions, combine=ufunc.__name__)
        xp.copyto(view, wide)
        return
    values = xp.copy(xp.broadcast_to(value, targets.shape))
    values = xp.reshape(values, (count, *targets.shape[rank:]))

    def combine(n: Any, _: None) -> None:
        target = view[(*(each[n] for each in indices), ...)]
        call_ufunc(ufunc, target, values[n], out=target)

    staging.fold(0, count, combine, None)


@rule(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return xp.sum(cast(a, np.dtype(bool)), axis, keepdims=keepdims)


@rule(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    a = operand(a)
    return deliver(xp.max(a, axis, keepdims=keepdims) - xp.min(a, axis, keepdims=keepdims), out)


@rule(*spellings("trace"))
def trace(
    a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None
) -> Any:
    return xp.sum(xp.diagonal(a, offset, axis1, axis2), -1, dtype, out)


@rule(np.linalg.trace)
def stacked_trace(x: Any, /, *, offset: Any = 0, dtype: Any = None) -> Any:
    return trace(x, offset, -2, -1, dtype)
