"""Binary search. NumPy does not check that a table is sorted, and then its own steps decide.

A few keys take those very steps: NumPy narrows two bounds, or from 2.5 on halves a length. Many
keys always halve a length together, which is allowed only where every binary search would end in
the same place. Checking that reads the whole table.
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
_ENTRIES_FOR_A_KEY = 64
_NEAR = 8  # how far from its guess `np.interp` looks next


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
    return _narrowed(0, table.length(0), table, _comparison(key, side))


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


def _narrowed(low: Any, high: Any, table: Any, precedes: Callable[[Any], Any]) -> Any:
    size = table.length(0)

    def halve(_: Any, bounds: Any) -> Any:
        low, high = bounds
        middle = low + (high - low) // 2
        goes_up = (low < high) & precedes(table[smaller(middle, size - 1)])
        return select(goes_up, middle + 1, low), select(goes_up, high, middle)

    steps = select(equal(size, 0), 0, _steps(size))
    return staging.fold(0, steps, halve, (strong(low), strong(high)))[0]


def are_few(keys: Any, table: Any) -> Any:
    """Whether checking the order of the table would cost far more than the searches."""
    return not keys.ndim or table.length(0) > keys.size * _ENTRIES_FOR_A_KEY + _LONGEST_UNROLLED


def _one_by_one(keys: Any, place_of: Callable[[Any, Any, Any], Any], start: int) -> Any:
    """`place_of(key, previous key, its place)` for each key, in NumPy's order."""
    if not keys.ndim:
        return place_of(keys, keys, strong(start))
    flat, places = xp.ravel(keys), xp.empty(keys.size, INT64)

    def find(index: Any, last: Any) -> Any:
        places[index] = place = place_of(flat[index], flat[larger(index - 1, 0)], last)
        return place

    staging.fold(0, keys.size, find, strong(start))
    return xp.reshape(places, keys.shape)


def _search_in_turn(table: Any, keys: Any, side: str) -> Any:
    """Each search keeps one bound from the place of the key before."""
    size = table.length(0)

    def place_of(key: Any, previous: Any, last: Any) -> Any:
        precedes = _comparison(key, side)
        rises = precedes(previous) | (last < 0)
        low, high = select(rises, larger(last, 0), 0), select(rises, size, smaller(last + 1, size))
        return _narrowed(low, high, table, precedes)

    return _one_by_one(keys, place_of, -1)


def search_from_guesses(table: Any, keys: Any) -> Any:
    """As `np.interp` does, with side "right". It first looks around the place of the key before."""
    size = table.length(0)

    def place_of(key: Any, _: Any, last: Any) -> Any:
        def reaches(index: Any) -> Any:
            return (index < size) & (key >= table[larger(smaller(index, size - 1), 0)])

        guess = select(size > 4, larger(smaller(last - 1, size - 3), 1), 1)
        is_near_below = (guess > _NEAR) & reaches(guess - _NEAR)
        is_near_above = (guess < size - _NEAR - 1) & ~reaches(guess + _NEAR)
        low, high = guess + 2, select(is_near_above, guess + _NEAR, size)
        for place in (guess + 2, guess + 1):
            is_there = ~reaches(place)
            low, high = select(is_there, place, low), select(is_there, place, high)
        is_below, is_far_below = ~reaches(guess), ~reaches(guess - 1)
        far_low = select(is_near_below, guess - _NEAR, 0)
        low = select(is_below, select(is_far_below, far_low, guess), low)
        high = select(is_below, select(is_far_below, guess - 1, guess), high)
        place = _narrowed(low, high, table, lambda entry: key >= entry)
        place = select(key > table[-1], size + 1, select(key < table[0], 0, place))
        return select(xp.isnan(key), last, place)

    return xp.minimum(_one_by_one(keys, place_of, 1), size)


@rule(*spellings("searchsorted"))
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    need(sorter is None)
    table, keys = promoted(a, v)
    side = option(side, "left", "right")
    need(table.ndim == 1 and table.kind != "c")
    if not keys.ndim:
        return search(table, keys, side)

    def together() -> Any:
        places = search(table, keys, side)
        check_or_refuse(
            is_settled(table, keys, side, places),
            "The array that is searched is not sorted, so the result is unspecified.",
            "Sort it first.",
        )
        return places

    in_turn = search if _HALVES_A_LENGTH else _search_in_turn
    return branch(are_few(keys, table), lambda: in_turn(table, keys, side), together)
