"""The part of the prelude for dicts and sets whose keys the program decides."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NoReturn


def raise_key_error(key: Any) -> NoReturn:
    raise KeyError(key)


def add_all(members: Any, iterable: Any) -> None:
    for item in iterable:
        members.add(item)


def set_all(entries: Any, source: Any) -> None:
    for key, value in source.items() if isinstance(source, dict) else source:
        entries[key] = value


def count_all(counter: Any, iterable: Any) -> Any:
    for item in iterable:
        counter[item] = counter.get(item, 0) + 1
    return counter


def update_counts(counter: Any, source: Any = None, /, **others: Any) -> None:
    for counts in (source, others):
        if isinstance(counts, Mapping):
            is_empty = not counter
            for key, count in counts.items():
                counter[key] = count if is_empty else count + counter.get(key, 0)
        elif counts is not None:
            count_all(counter, counts)


def require_size(table: Any, size: int) -> None:
    if len(table) != size:
        raise RuntimeError("dictionary changed size during iteration")


def entries(count: int, numbers: Any, entry: Any, check: Any) -> Iterator[Any]:
    check()
    for position in range(count):
        if numbers is None or numbers[position] > 0:
            yield entry(position)
            check()


def latest(numbers: list[int]) -> int:
    return abs(numbers[-1]) if numbers else 0


def mark_gone(numbers: list[int], position: int) -> None:
    numbers[position] = -numbers[position]


def close_gaps(numbers: list[int], columns: tuple[list[Any], ...], note_move: Any) -> None:
    kept = 0
    for position in range(len(numbers)):
        if numbers[position] > 0:
            for column in columns:
                column[kept] = column[position]
            note_move(kept)
            kept += 1
    _shorten(columns, len(numbers) - kept)


def _shorten(columns: tuple[list[Any], ...], count: int) -> None:
    for _ in range(count):
        for column in columns:
            column.pop()


def pop_last(numbers: list[int], columns: tuple[list[Any], ...], take: Any) -> Any:
    position = len(numbers) - 1
    while position >= 0 and numbers[position] < 0:
        position -= 1
    if position < 0:
        raise KeyError("popitem(): dictionary is empty")
    entry = take(position)
    _shorten(columns, len(numbers) - position)
    return entry
