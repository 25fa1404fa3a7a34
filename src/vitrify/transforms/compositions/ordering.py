"""Sorts, and the statistics that need them. Ties keep their order, and a NaN comes last."""

from __future__ import annotations

from typing import Any

import numpy as np


def _last(a: Any, axis: Any) -> Any:
    """With the axis at the end."""
    if a.dtype.kind == "c" or isinstance(axis, tuple):
        raise NotImplementedError
    return np.ravel(a) if axis is None else np.moveaxis(a, axis, -1)


def _order(keys: Any) -> Any:
    """By merging runs of doubling length."""
    count, width = len(keys), 1
    order, merged = np.arange(count), np.empty(count, np.intp)
    while width < count:
        for start in range(0, count, 2 * width):
            middle, end = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            for at in range(start, end):
                if left == middle or (
                    right < end and _before(keys[order[right]], keys[order[left]])
                ):
                    merged[at], right = order[right], right + 1
                else:
                    merged[at], left = order[left], left + 1
        order, merged, width = merged, order, 2 * width
    return order


def _before(first: Any, second: Any) -> Any:
    return (first < second) | ((second != second) & (first == first))


def argsort(a: Any, axis: Any = -1, kind: Any = None, stable: Any = None) -> Any:
    if kind not in (None, "quicksort", "mergesort", "heapsort", "stable"):
        raise NotImplementedError
    x = _last(np.asarray(a), axis)
    rows = x.reshape(x.size // max(x.shape[-1], 1), x.shape[-1])
    orders = np.empty(rows.shape, np.intp)
    for at in range(len(rows)):
        orders[at] = _order(rows[at])
    return np.moveaxis(orders.reshape(x.shape), -1, -1 if axis is None else axis)


def sort(a: Any, axis: Any = -1, kind: Any = None, stable: Any = None) -> Any:
    return np.take_along_axis(np.asarray(a), argsort(a, axis, kind), axis)


def sort_in_place(a: Any, axis: Any = -1, kind: Any = None, stable: Any = None) -> tuple[()]:
    a[...] = sort(a, axis, kind)
    return ()


def median(a: Any, axis: Any = None) -> Any:
    ordered = sort(_last(np.asarray(a), axis))
    count = ordered.shape[-1]
    middle = ordered[..., (count - 1) // 2 : count // 2 + 1].mean(-1)
    return np.where(np.isnan(ordered[..., -1:]).any(-1), np.nan, middle)


def quantile(a: Any, q: Any, axis: Any = None) -> Any:
    a, q = np.asarray(a), np.asarray(q, np.float64)
    if a.dtype not in (np.float32, np.float64, np.int64):
        raise NotImplementedError
    if not ((q >= 0) & (q <= 1)).all():
        raise ValueError("a quantile is not between 0 and 1")
    ordered = np.moveaxis(np.sort(_last(a, axis)), -1, 0)
    place = (len(ordered) - 1) * q
    below = place.astype(np.intp)
    low, high = ordered[below], ordered[np.minimum(below + 1, len(ordered) - 1)]
    part = np.asarray(place - below)[(..., *(None,) * (ordered.ndim - 1))]
    between = np.where(part < 0.5, low + (high - low) * part, high - (high - low) * (1 - part))
    return np.where(np.isnan(ordered[-1]), np.nan, between)


def percentile(a: Any, q: Any, axis: Any = None) -> Any:
    return quantile(a, np.asarray(q) / 100, axis)
