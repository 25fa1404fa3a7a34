"""The part of the prelude that goes through several iterators, or through one many times.

Each function takes items in the order in which its original does, since that may have effects.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from vitrify.signature.markers import END


def zipped_around(before: tuple[Any, ...], leader: Any, after: tuple[Any, ...]) -> Iterator[Any]:
    """`zip(*before, leader, *after)`, as a loop over the leader."""
    if (heads := next_of_each(before)) is END:
        return
    for item in leader:
        if (tails := next_of_each(after)) is END:
            return
        yield (*heads, item, *tails)
        if (heads := next_of_each(before)) is END:
            return


def next_of_each(iterators: tuple[Any, ...]) -> Any:
    row: tuple[Any, ...] = ()
    for iterator in iterators:
        if (item := next(iterator, END)) is END:
            return END
        row = (*row, item)
    return row


def zip_longest(iterators: tuple[Any, ...], filler: Any) -> Iterator[Any]:
    while True:
        row: tuple[Any, ...] = ()
        is_over = True
        for iterator in iterators:
            if (item := next(iterator, END)) is END:
                row = (*row, filler)
            else:
                row, is_over = (*row, item), False
        if is_over:
            return
        yield row


def padded_rows(columns: tuple[Any, ...], filler: Any) -> Iterator[Any]:
    for index in range(max([len(column) for column in columns], default=0)):
        yield tuple([column[index] if index < len(column) else filler for column in columns])


def cycle(iterator: Any) -> Iterator[Any]:
    saved = []
    for item in iterator:
        saved.append(item)
        yield item
    while saved:
        yield from saved


def compress(data: Any, selectors: Any) -> Iterator[Any]:
    for item, is_selected in zip(data, selectors):  # noqa: B905
        if is_selected:
            yield item


def filter_false(predicate: Any, iterable: Any, /) -> Iterator[Any]:
    for item in iterable:
        if not (item if predicate is None else predicate(item)):
            yield item


def rows_after(row: tuple[Any, ...], pools: tuple[Any, ...]) -> Iterator[Any]:
    if not pools:
        yield row
        return
    for item in pools[0]:
        yield from rows_after((*row, item), pools[1:])


def combinations(pool: Any, length: int) -> Iterator[Any]:
    return rising_rows((), pool, 0, length, 1)


def combinations_with_replacement(pool: Any, length: int) -> Iterator[Any]:
    return rising_rows((), pool, 0, length, 0)


def rising_rows(row: tuple[Any, ...], pool: Any, start: int, left: int, gap: int) -> Iterator[Any]:
    if not left:
        yield row
        return
    for index in range(start, len(pool)):
        yield from rising_rows((*row, pool[index]), pool, index + gap, left - 1, gap)


def permutations(pool: Any, length: int) -> Iterator[Any]:
    return distinct_rows((), pool, (), length)


def distinct_rows(
    row: tuple[Any, ...], pool: Any, used: tuple[int, ...], left: int
) -> Iterator[Any]:
    if not left:
        yield row
        return
    for index in range(len(pool)):
        if index not in used:
            yield from distinct_rows((*row, pool[index]), pool, (*used, index), left - 1)
