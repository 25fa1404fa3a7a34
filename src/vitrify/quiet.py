"""Silences or catches what one thread warns and logs, and leaves all other threads as they are.

`warnings.catch_warnings` and `logging.disable` act on the whole process.
"""

from __future__ import annotations

import contextlib
import logging
import threading
import warnings
from collections.abc import Iterator
from typing import Any, Literal


class OneThread:
    """A filter of log records, and in a warnings filter a pattern that only this thread matches."""

    def __init__(self) -> None:
        self.thread: int | None = threading.get_ident()

    def match(self, text: str) -> bool:
        return threading.get_ident() == self.thread

    def filter(self, record: logging.LogRecord) -> bool:
        return record.thread != self.thread


def warning_filters() -> Any:
    """Python 3.14 can keep them for each context."""
    return getattr(warnings, "_get_filters", lambda: warnings.filters)()


@contextlib.contextmanager
def own_warnings(action: Literal["ignore", "error"]) -> Iterator[None]:
    """Neither action leaves a mark in a module's registry of warnings."""
    filters, here = warning_filters(), OneThread()
    entry = action, here, Warning, None, 0
    try:
        filters.insert(0, entry)
        yield
    finally:
        here.thread = None  # Another thread may have copied the list.
        with contextlib.suppress(ValueError):
            filters.remove(entry)


@contextlib.contextmanager
def no_own_logs(*names: str) -> Iterator[None]:
    """For the loggers of these names."""
    here, loggers = OneThread(), list(map(logging.getLogger, names))
    try:
        for logger in loggers:
            logger.addFilter(here)
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(here)
