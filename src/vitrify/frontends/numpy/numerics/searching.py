"""Binary search. NumPy does not check that a table is sorted, and then its own steps decide.

One key takes those very steps: NumPy narrows two bounds, or from 2.5 on halves a length. Many keys
always halve a length together, which is allowed only where every binary search would end in the
same place.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from vitrify import staging
from vitrify.frontends.numpy.arithmetic.scalars import float_
from vitrify.frontends.numpy.core.arguments import larger, option, select, smaller
from vitrify.frontends.numpy.core.conversion import (
    INT64,
    element,
    operand,
    promoted,
    strong,
    to_int,
)
from vitrify.frontends.numpy.core.operand import branch, check_or_refuse, elementwise, equal
from vitrify.frontends.numpy.core.registry import need, rule, spellings, xp
from vitrify.ops.releases import numpy_since

_HALVES_A_LENGTH = numpy_since("2.5")
# The few steps through such a table are written out, so that they fuse into one pass over the keys.
_LONGEST_UNROLLED = 256


def _sorts_before(left: Any, right: Any) -> Any:
    """NumPy's order for sorting, in which NaN comes last."""
    if left.kind != "f":
        return left < right
    return (left < right) | (xp.isnan(right) & ~xp.isnan(left))


def _comparison(keys: Any, side: str) -> Callable[[Any], Any]:
    """Tells which entries of a table come before the places of these keys."""
    if side == "left":
        return lambda entries: _sorts_before(entries, keys)
    return lambda entries: ~_sorts_before(keys, entries)


def _steps(size: Any) -> Any:
    return to_int(elementwise("log2", float_(larger(size, 1)))) + 1


def _search_for_one(table: Any, key: Any, side: str) -> Any:
    size, precedes = table.length(0), _comparison(key, side)

    def halve(_: Any, bounds: Any) -> Any:
        low, high = bounds
        middle = low + (high - low) // 2
        goes_up = (low < high) & precedes(table[smaller(middle, size - 1)])
        return select(goes_up, middle + 1, low), select(goes_up, high, middle)

    steps = select(equal(size, 0), 0, _steps(size))
    low, _ = staging.fold(0, steps, halve, (strong(0), strong(size)))
    return low


def search(table: Any, keys: Any, side: str) -> Any:
    """The places of keys in a sorted table."""
    table, keys = promoted(table, keys)
    need(table.ndim == 1 and table.kind != "c")
    if not keys.ndim and not _HALVES_A_LENGTH:
        return _search_for_one(table, keys, side)
    size, precedes = table.length(0), _comparison(keys, side)
    start = xp.zeros(keys.shape, INT64) if keys.ndim else operand(np.int64(0))

    def halve(_: Any, carried: Any) -> Any:
        # Every key has a range of the same length, so one loop serves them all.
        low, length = carried
        half = length // 2
        return select(precedes(table[low + half]), low + half, low), length - half

    def narrow_down() -> Any:
        low, length = start, table.known_shape[0]
        if not keys.ndim or length is None or length > _LONGEST_UNROLLED:
            low, _ = staging.fold(0, _steps(size), halve, (start, operand(size)))
        else:
            while length > 1:
                low, length = halve(None, (low, length))
        return low + precedes(table[low])

    return branch(equal(size, 0), lambda: start, narrow_down)


def is_settled(table: Any, keys: Any, side: str, places: Any) -> Any:
    """Whether each place has just the entries that precede its key before it."""
    size, precedes = table.length(0), _comparison(keys, side)

    def splits_at_each_place() -> Any:
        highest, lowest = xp.copy(table), xp.copy(table)

        def extend(n: Any, nothing: None) -> None:
            highest[n] = xp.maximum(highest[n - 1], highest[n])
            lowest[-1 - n] = xp.fmin(lowest[-n], lowest[-1 - n])

        staging.fold(1, size, extend, None)
        before = equal(places, 0) | precedes(highest[places - 1])
        after = equal(places, size) | ~precedes(lowest[xp.minimum(places, size - 1)])
        return element(xp.all(before & after))

    is_sorted = ~xp.any(_sorts_before(table[1:], table[:-1]))
    return branch(is_sorted, lambda: is_sorted, splits_at_each_place)


@rule(*spellings("searchsorted"))
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    need(sorter is None)
    table, keys = promoted(a, v)
    places = search(table, keys, option(side, "left", "right"))
    if keys.ndim:
        check_or_refuse(
            is_settled(table, keys, side, places),
            "The array that is searched is not sorted, so the result is unspecified.",
            "Sort it first.",
        )
    return places
