"""The part of the prelude that sorts numbers, and tuples of them.

Without NaN these have a total order, so every stable sort gives what CPython's does.
"""

from __future__ import annotations

from typing import Any

_SHORT_RUN = 8


def has_nan(keys: list[Any]) -> bool:
    found = False
    for key in keys:
        for part in key if isinstance(key, tuple) else (key,):
            found |= bool(part != part)
    return found


def stable_order(keys: list[Any], reverse: bool) -> list[int]:
    """The indices that sort the keys."""
    count = len(keys)
    order = list(range(count))
    for index in range(count):
        place = index
        while place % _SHORT_RUN and _goes_before(keys, index, order[place - 1], reverse):
            order[place] = order[place - 1]
            place -= 1
        order[place] = index
    width = _SHORT_RUN
    while width < count:
        for start in range(0, count - width, 2 * width):
            _merge(keys, order, start, start + width, min(start + 2 * width, count), reverse)
        width *= 2
    return order


def _goes_before(keys: list[Any], first: int, second: int, reverse: bool) -> Any:
    return keys[second] < keys[first] if reverse else keys[first] < keys[second]


def _merge(
    keys: list[Any], order: list[int], start: int, right: int, stop: int, reverse: bool
) -> None:
    waiting, place = [order[index] for index in range(start, right)], start
    for left in waiting:
        while right < stop and _goes_before(keys, order[right], left, reverse):
            order[place] = order[right]
            place, right = place + 1, right + 1
        order[place] = left
        place += 1
