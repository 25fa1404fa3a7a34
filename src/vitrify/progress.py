"""One line on a terminal that says what a long compilation is at. It needs no thread."""

from __future__ import annotations

import contextlib
import shutil
import sys
import time
from collections.abc import Iterator
from contextvars import ContextVar

_SECONDS_UNSEEN, _SECONDS_BETWEEN = 2.0, 0.1


class _Task:
    def __init__(self, title: str) -> None:
        self.title, self.started = title, time.monotonic()
        self.due, self.width = self.started + _SECONDS_UNSEEN, 0

    def show(self, text: str) -> None:
        text = "".join(filter(str.isprintable, text))[: shutil.get_terminal_size().columns - 1]
        print(f"\r{text:{self.width}}\r", end="", file=sys.stderr, flush=True)
        self.width = len(text)


_current: ContextVar[_Task | None] = ContextVar("task", default=None)


@contextlib.contextmanager
def task(title: str) -> Iterator[None]:
    """The line is wiped at the end. A task within another shows as that one."""
    if _current.get() or not _is_terminal():
        yield
        return
    token = _current.set(own := _Task(title))
    try:
        yield
    finally:
        _current.reset(token)
        if own.width:
            own.show("")


def _is_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # It is missing or closed.
        return False


def reach(place: object) -> None:
    if (own := _current.get()) and (now := time.monotonic()) >= own.due:
        own.due = now + _SECONDS_BETWEEN
        own.show(f"vitrify: {own.title}, {now - own.started:.0f} s: {place}")
