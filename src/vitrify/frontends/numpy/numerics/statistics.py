"""Means, spreads and counts, composed from reductions. Variances take two passes, as NumPy's do."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from vitrify import ops, staging
from vitrify.frontends.numpy.arithmetic.scalars import scalar
from vitrify.frontends.numpy.arrays.ranges import evenly_spaced
from vitrify.frontends.numpy.arrays.shapes import flat, stretched, with_rank
from vitrify.frontends.numpy.core.arguments import (
    ABSENT,
    axis_indices,
    check_same_size,
    deliver,
    dtype_argument,
    flag,
    integer,
    larger,
    select,
)
from vitrify.frontends.numpy.core.conversion import (
    FLOAT64,
    INT64,
    array,
    cast,
    is_scalar,
    operand,
    strong,
    supported,
    to_int,
)
from vitrify.frontends.numpy.core.memory_order import as_if_in_place, without_repeats
from vitrify.frontends.numpy.core.operand import (
    branch,
    check,
    check_or_refuse,
    equal,
    known,
    unequal,
)
from vitrify.frontends.numpy.core.provenance import exceeds_one
from vitrify.frontends.numpy.core.registry import RULES, need, rule, spellings, xp
from vitrify.frontends.numpy.numerics.reductions import inexact, reduced_count, squared_magnitude
from vitrify.frontends.numpy.numerics.searching import search
from vitrify.ir import DType


def _averaging_dtype(a: Any, dtype: Any) -> DType:
    working: DType = dtype_argument(dtype, a.dtype if a.kind in "fc" else FLOAT64)
    need(working.kind in "fc")
    return working


def _count(a: Any, axis: Any, keepdims: Any, where: Any) -> Any:
    if where is True:
        return reduced_count(a, axis_indices(axis, a.ndim, lists=False))
    return xp.sum(stretched(where, a.shape), axis, keepdims=keepdims)


def _divided(total: Any, count: Any) -> Any:
    count = cast(count, total.dtype)
    return as_if_in_place(total / count, total) if count.ndim > 1 else total / count


@rule(*spellings("mean"))
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Any:
    a = operand(a)
    total = xp.sum(a, axis, _averaging_dtype(a, dtype), keepdims=keepdims, where=where)
    return deliver(_divided(total, _count(a, axis, keepdims, where)), out)


@rule(*spellings("var"))
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    correction: Any = ABSENT,
) -> Any:
    a = strong(a)
    need(correction is ABSENT or known(ddof) == 0)
    need(dtype is None or (a.kind != "c" and _averaging_dtype(a, dtype).kind == "f"))
    ddof = scalar(ddof if correction is ABSENT else correction)
    need(ddof.kind in "if")
    squares = squared_magnitude(a - mean(a, axis, dtype, keepdims=True, where=where))
    total = xp.sum(squares, axis, dtype, keepdims=keepdims, where=where)
    count = _count(a, axis, keepdims, where)
    freedom = count if known(ddof) == 0 else xp.maximum(count - ddof, 0)
    return deliver(_divided(total, freedom), out)


@rule(*spellings("std"))
def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    correction: Any = ABSENT,
) -> Any:
    variance = var(a, axis, dtype, None, ddof, keepdims, where=where, correction=correction)
    return deliver(xp.sqrt(variance), out)


def _scratch(a: Any) -> Any:
    """NumPy's functions that skip NaN work on a copy of an array that may have any."""
    return without_repeats(a) if a.kind in "fc" else a


def _without_nan(a: Any, replacement: float) -> Any:
    a = _scratch(array(a))
    return xp.where(xp.isnan(a), a.dtype.type(replacement), a) if a.kind in "fc" else a


def _skipping_nan(function: Any, neutral: int, a: Any, *args: Any, **kwargs: Any) -> Any:
    return RULES[function](_without_nan(a, neutral), *args, **kwargs)


RULES[np.nansum] = partial(_skipping_nan, np.sum, 0)
RULES[np.nanprod] = partial(_skipping_nan, np.prod, 1)
RULES[np.nancumsum] = partial(_skipping_nan, np.cumsum, 0)
RULES[np.nancumprod] = partial(_skipping_nan, np.cumprod, 1)


@rule(np.nanmean)
def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> Any:
    a = _scratch(operand(a))
    return mean(a, axis, dtype, out, keepdims, where=~xp.isnan(a))


@rule(np.nanvar)
def nanvar(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    a = _scratch(operand(a))
    if a.kind not in "fc":
        return var(a, axis, ddof=ddof, keepdims=keepdims)
    present = ~xp.isnan(a)
    variance = var(a, axis, ddof=ddof, keepdims=keepdims, where=present)
    has_freedom = _count(a, axis, keepdims, present) > ddof
    return strong(xp.where(has_freedom, variance, np.nan))


@rule(np.nanstd)
def nanstd(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return xp.sqrt(nanvar(a, axis, ddof=ddof, keepdims=keepdims))


def _nan_position(
    function: Any, worst: float, a: Any, axis: Any = None, *, keepdims: Any = False
) -> Any:
    a = array(a)
    if a.kind in "fc":
        check(~xp.any(xp.all(xp.isnan(a), axis)), ValueError, "All-NaN slice encountered")
    return RULES[function](_without_nan(a, worst), axis, keepdims=keepdims)


RULES[np.nanargmax] = partial(_nan_position, np.argmax, -np.inf)
RULES[np.nanargmin] = partial(_nan_position, np.argmin, np.inf)


@rule(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> Any:
    a = operand(a)
    axes = axis_indices(axis, a.ndim)
    if weights is None:
        means = mean(a, axes, keepdims=keepdims)
        # NumPy divides by this size to find the sum of the weights, wanted or not.
        check(means.size > 0, ZeroDivisionError, "division by zero")
        return means
    weights = operand(weights)
    dtype = supported(np.result_type(inexact(a).dtype, weights.dtype))
    if weights.ndim == a.ndim:
        need(axis is None or a.ndim == 1 or len(axes) < a.ndim)
        error = TypeError if axis is None else ValueError
        for own, given in zip(a.shape, weights.shape, strict=True):
            check_same_size(own, given, "the weights do not match the array", error)
    else:
        need(axis is not None and weights.ndim == len(axes) == 1)
        check_same_size(a.length(axes[0]), weights.length(0), "the weights do not match the axis")
        weights = xp.expand_dims(weights, tuple(n for n in range(a.ndim) if n not in axes))
    scale = xp.sum(weights, axes, dtype, keepdims=keepdims)
    check(xp.all(unequal(scale, 0)), ZeroDivisionError, "Weights sum to zero, can't be normalized")
    return xp.sum(xp.multiply(a, weights, dtype=dtype), axes, keepdims=keepdims) / scale


def _variables_in_rows(m: Any, rowvar: bool, dtype: DType) -> Any:
    need(m.ndim in (1, 2))
    return cast(with_rank(m, 2) if rowvar or m.ndim == 1 else m.T, dtype)


@rule(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    parts = [operand(part) for part in (m, y) if part is not None]
    need(parts and m is not None)
    dtype = dtype_argument(dtype, supported(np.result_type(FLOAT64, *(p.dtype for p in parts))))
    need(dtype.kind in "fc" and (flag(rowvar) or y is None or parts[1].ndim == 1))
    rows = [_variables_in_rows(part, flag(rowvar), dtype) for part in parts]
    # NumPy squeezes the result, and treats no variables at all in its own way.
    least = 2 if y is None else 1
    if known(rows[0].length(0)) is None and not exceeds_one(rows[0], 0):
        check_or_refuse(
            rows[0].length(0) >= least,
            "The covariance of fewer than two variables has another rank than was compiled for.",
            "Use np.var for a single variable.",
        )
    need(known(rows[0].length(0)) != 0)
    samples = rows[0] if y is None else xp.concatenate(rows)
    centred = samples - mean(samples, 1, keepdims=True)
    freedom = samples.length(1) - (int(not flag(bias)) if ddof is None else integer(ddof))
    result = centred @ (xp.conjugate(centred) if dtype.kind == "c" else centred).T
    result = result * cast(xp.divide(1, larger(freedom, 0)), dtype)
    return result[0, 0, ...] if result.known_shape[0] == 1 else result


@rule(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    covariance = cov(x, y, rowvar, dtype=dtype)
    need(covariance.kind == "f")
    if not covariance.ndim:
        return covariance / covariance
    spread = xp.sqrt(xp.diagonal(covariance))
    return xp.clip(covariance / spread[:, None] / spread, -1, 1)


def _tally(bins: Any, weights: Any, count: Any) -> Any:
    totals = xp.zeros(count, operand(weights).dtype)
    staging.emit_all(ops.SCATTER, totals, weights, bins, combine="add")
    return totals


@rule(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    x, least = operand(x), integer(minlength)
    need(x.ndim == 1 and x.kind in "biu" and x.dtype != np.uint64)
    x = cast(x, INT64)
    check(least >= 0, ValueError, "'minlength' must not be negative")
    check(xp.all(x >= 0), ValueError, "'list' argument must have no negative elements")
    count = larger(to_int(xp.max(x, initial=-1)) + 1, least)
    if weights is None:
        return _tally(x, np.int64(1), count)
    weights = operand(weights)
    need(weights.ndim == 1 and weights.kind != "c")
    check_same_size(x.length(0), weights.length(0), "the weights do not match the list")
    return branch(  # For an empty list NumPy gives integers, even with weights.
        x.length(0) > 0,
        lambda: _tally(x, cast(weights, FLOAT64), count),
        lambda: xp.zeros(count, INT64),
    )


def _outer_edges(a: Any, limits: Any) -> tuple[Any, Any]:
    if limits is None:
        wide = inexact(a)
        is_empty = equal(a.length(0), 0)
        first = select(is_empty, wide.dtype.type(0), xp.min(wide, initial=np.inf))
        last = select(is_empty, wide.dtype.type(1), xp.max(wide, initial=-np.inf))
    else:
        need(isinstance(limits, tuple | list) and len(limits) == 2 and all(map(is_scalar, limits)))
        first, last = (operand(limit) for limit in limits)
        need(all(n.kind in "iuf" and (n.is_python or n.dtype == FLOAT64) for n in (first, last)))
        first, last = first * 1.0, last * 1.0
        check(xp.logical_not(first > last), ValueError, "max must be larger than min in range")
    message = "the range of [{}, {}] is not finite"
    check(xp.isfinite(first) & xp.isfinite(last), ValueError, message, first, last)
    is_point = equal(first, last)
    half = select(is_point, 0.5, 0.0)
    if operand(first).is_python and operand(last).is_python:
        return first - half, last + half
    return first - cast(half, first.dtype), last + cast(half, last.dtype)


def _even_bins(a: Any, count: Any, limits: Any) -> tuple[Any, Any, Any]:
    """The edges, the bin of each value, and whether it is inside them at all."""
    check(count >= 1, ValueError, "`bins` must be positive, when an integer")
    first, last = _outer_edges(a, limits)
    given, a = a, inexact(a)
    need(a.dtype == FLOAT64 or (first.is_python and last.is_python) or limits is None)
    edges, step = xp.linspace(first, last, count + 1, retstep=True, dtype=a.dtype)
    check(xp.all(edges[:-1] < edges[1:]), ValueError, "Too many bins for the range of the data")
    inside = (a >= first) & (a <= last)
    if limits is not None and given.kind in "iu" and given.dtype.itemsize == 8:
        low, high = map(operand, limits)  # Integers are compared before they are rounded.
        inside &= ((given >= low) & (given <= high)) | equal(low, high)

    def edge(position: Any) -> Any:
        """Computed again, which vectorises as looking it up does not."""
        return cast(evenly_spaced(position, step, first), a.dtype)

    # Rounding can put the guess one bin off, so the edges have the last word.
    scaled = xp.where(inside, (a - first) / (last - first) * count, 0)
    guess = xp.minimum(cast(xp.floor(scaled), FLOAT64), count - 1)
    guess = xp.where(inside & (a < edge(guess)), guess - 1, guess)
    guess = xp.where((a >= edge(guess + 1)) & (guess < count - 1), guess + 1, guess)
    return edges, cast(guess, INT64), inside


def _given_bins(a: Any, edges: Any) -> tuple[Any, Any, Any]:
    need(edges.ndim == 1 and edges.kind in "iuf")
    check(~xp.any(edges[:-1] > edges[1:]), ValueError, "`bins` must increase monotonically")
    need(known(edges.length(0)) not in (0, 1))
    check_or_refuse(
        (edges.length(0) > 1) & ~xp.any(xp.isnan(edges)),
        "This histogram has no bin, or an edge that is NaN.",
        "Give np.histogram two edges or more, all of them numbers.",
    )
    bins = xp.clip(search(edges, a, "right") - 1, 0, edges.length(0) - 2)
    return edges, bins, (a >= edges[0]) & (a <= edges[-1])


@rule(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    a = array(a)
    need(a.kind in "iuf")
    if weights is not None:
        weights = array(weights)
        need(weights.ndim == a.ndim and weights.kind == "f" and not operand(bins).ndim)
        for own, given in zip(a.shape, weights.shape, strict=True):
            check_same_size(own, given, "weights should have the same shape as a")
    if operand(bins).ndim:
        edges, positions, inside = _given_bins(flat(a), operand(bins))
    else:
        edges, positions, inside = _even_bins(flat(a), integer(bins), range)
    amounts = cast(inside, INT64) if weights is None else xp.where(inside, flat(weights), 0)
    totals = _tally(
        positions, cast(amounts, FLOAT64 if weights is not None else INT64), edges.size - 1
    )
    totals = cast(totals, amounts.dtype)
    if density is not None and flag(density):
        return totals / cast(xp.diff(edges), FLOAT64) / xp.sum(totals), edges
    return totals, edges
