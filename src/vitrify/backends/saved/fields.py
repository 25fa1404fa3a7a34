"""Takes parsed JSON apart. Nothing from a file is used before one of these has checked it."""

from __future__ import annotations

import reprlib
from collections.abc import Collection, Sequence
from typing import Any, TypeVar

from vitrify.ir import INT_MAX

_T = TypeVar("_T")


class Unreadable(Exception):
    """A file cannot be loaded. The message follows the file's name."""


class Unsavable(Exception):
    """The format cannot hold something. Whoever knows the user's line makes this a refusal."""

    def __init__(self, reason: str, way_out: str) -> None:
        super().__init__(reason)
        self.reason, self.way_out = reason, way_out


def malformed(problem: str) -> Unreadable:
    return Unreadable(f"it holds no valid program: {problem}")


def expect(condition: object, problem: str) -> None:
    if not condition:
        raise malformed(problem)


def unexpected(found: object, wanted: str) -> Unreadable:
    return malformed(f"expected {wanted}, found {reprlib.repr(found)}")


def exactly(kind: type[_T], found: object) -> _T:
    if type(found) is not kind:
        raise unexpected(found, f"a value of type {kind.__name__}")
    return found


def items(found: object) -> list[Any]:
    return exactly(list, found)


def flag(found: object) -> bool:
    return exactly(bool, found)


def natural(found: object, most: int = INT_MAX) -> int:
    if type(found) is not int or not 0 <= found <= most:
        raise unexpected(found, f"a whole number from 0 to {most}")
    return found


def label(found: object) -> str:
    """Text that will be shown, and so has no control characters."""
    if type(found) is not str or not found.isprintable():
        raise unexpected(found, "printable text")
    return found


def printable(text: str) -> str:
    """Any text as a label."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def one_of(found: object, known: Collection[str], what: str) -> str:
    if type(found) is not str or found not in known:
        raise unexpected(found, what)
    return found


def entry_of(table: Sequence[_T], index: object) -> _T:
    if type(index) is not int or not 0 <= index < len(table):
        raise unexpected(index, "the number of an earlier entry")
    return table[index]


def members(found: object, *keys: str) -> list[Any]:
    """The values of an object that has these keys and no others."""
    if type(found) is not dict or found.keys() != set(keys):
        raise unexpected(found, f"an object with the keys {list(keys)}")
    return [found[key] for key in keys]
