"""Functions of sampled signals: convolution, interpolation and binning."""

from __future__ import annotations

from typing import Any

import numpy as np

from vitrify import staging
from vitrify.frontends.numpy.arithmetic.scalars import float_
from vitrify.frontends.numpy.arrays.shapes import with_rank
from vitrify.frontends.numpy.core.arguments import (
    check_same_size,
    flag,
    larger,
    option,
    select,
    smaller,
)
from vitrify.frontends.numpy.core.conversion import FLOAT64, array, cast, element, operand, promoted
from vitrify.frontends.numpy.core.operand import branch, check, check_or_refuse, equal, known
from vitrify.frontends.numpy.core.registry import need, rule, xp
from vitrify.frontends.numpy.numerics.products import conjugated
from vitrify.frontends.numpy.numerics.searching import (
    are_few,
    is_settled,
    search,
    search_from_guesses,
)

_LONGEST_WRITTEN_OUT = 64
_MOST_ADDED_IN_A_ROW = 8


def _added_up(terms: list[Any], zero: Any) -> Any:
    """By halves, so that a long filter is as accurate as the dot product that NumPy takes."""
    if len(terms) <= _MOST_ADDED_IN_A_ROW:
        return sum(terms, zero)
    half = len(terms) // 2
    return _added_up(terms[:half], zero) + _added_up(terms[half:], zero)


def _sliding_products(a: Any, v: Any, mode: Any, leans_right: Any = False) -> Any:
    """The dot product of `v` with `a` at each shift. `mode` keeps a middle part of them."""
    need(a.ndim == v.ndim == 1)
    n, m = a.length(0), v.length(0)
    check((n > 0) & (m > 0), ValueError, "the arrays cannot be empty")
    skipped, count = 0, n + m - 1
    if option(mode, "full", "same", "valid") == "same":
        skipped, count = (smaller(n, m) - 1 + leans_right) // 2, larger(n, m)
    elif mode == "valid":
        skipped, count = smaller(n, m) - 1, abs(n - m) + 1
    result = xp.empty(count, a.dtype)
    start, overlaps = smaller(m - 1 - skipped, count), 0
    if (length := known(m)) and length <= _LONGEST_WRITTEN_OUT:
        overlaps = larger(n - m + 1, 0)  # Where all of `v` is used, it is a stencil.
        terms = [a[tap : tap + overlaps] * v[tap] for tap in range(length)]
        result[start : start + overlaps] = _added_up(terms, a.dtype.type(0))
    else:
        v = xp.ascontiguousarray(v)  # Reversed, it would be shuffled anew at each shift.

    def one_shift(trip: Any, nothing: None) -> None:
        position = trip if known(overlaps) == 0 else select(trip < start, trip, trip + overlaps)
        shift = position + skipped - (m - 1)
        first, last = larger(shift, 0), smaller(shift + m, n)
        result[position] = a[first:last] @ v[first - shift : last - shift]

    staging.fold(0, count - overlaps, one_shift, None)
    return result


@rule(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = (with_rank(array(x), 1) for x in promoted(a, v))
    return _sliding_products(a, v[::-1], mode)


@rule(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = promoted(a, v)
    need(a.ndim and v.ndim)
    return _sliding_products(a, conjugated(v), mode, leans_right=a.length(0) < v.length(0))


@rule(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    points, knots, values = (element(cast(part, FLOAT64)) for part in (x, xp, fp))
    return _interpolate(points, knots, values, left, right)


def _interpolate(x: Any, knots: Any, values: Any, left: Any, right: Any) -> Any:
    need(knots.ndim == values.ndim == 1)
    count = knots.length(0)
    check(count > 0, ValueError, "array of sample points is empty")
    check_same_size(count, values.length(0), "fp and xp are not of the same length")

    def together() -> Any:
        places = search(knots, x, "right")
        # Falling ends leave no point between them, so then nothing is searched.
        check_or_refuse(
            (knots[0] > knots[-1]) | is_settled(knots, x, "right", places),
            "The sample points of np.interp are not in rising order, so its result is unspecified.",
            "Sort them first.",
        )
        return places

    places = branch(are_few(x, knots), lambda: search_from_guesses(knots, x), together)
    below = xp.maximum(places - 1, 0)
    above = xp.minimum(below + 1, count - 1)
    x0, x1, y0, y1 = knots[below], knots[above], values[below], values[above]
    slope = (y1 - y0) / (x1 - x0)
    # An infinite value at one end can make a NaN that the other end avoids.
    result = slope * (x - x0) + y0
    result = xp.where(xp.isnan(result), slope * (x - x1) + y1, result)
    result = xp.where((xp.isnan(result) & equal(y0, y1)) | equal(x, x0), y0, result)
    result = xp.where(xp.isnan(x) & (count > 1), x, result)
    result = xp.where(x < knots[0], values[0] if left is None else float_(left), result)
    return element(xp.where(x > knots[-1], values[-1] if right is None else float_(right), result))


@rule(np.digitize)
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    x, bins = operand(x), operand(bins)
    need(x.kind != "c" and bins.kind != "c" and bins.ndim == 1)
    side = "left" if flag(right) else "right"
    edges = cast(bins, FLOAT64)
    check_or_refuse(~xp.any(xp.isnan(edges)), "A bin of np.digitize is NaN.", "Drop it first.")
    rises, falls = xp.any(edges[:-1] < edges[1:]), xp.any(edges[:-1] > edges[1:])
    check(~(rises & falls), ValueError, "bins must be monotonically increasing or decreasing")
    return branch(
        falls,
        lambda: bins.length(0) - search(bins[::-1], x, side),
        lambda: search(bins, x, side),
    )
