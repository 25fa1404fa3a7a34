"""Learns what a function with a custom gradient returns, where only Python can run it.

A program stops at the first such call, and the whole is compiled and run again. The calls that were
made by then are not repeated: their results come from a log.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any

import numpy as np

from vitrify import ir
from vitrify.errors import StagingError


class Lesson(StagingError):
    """As a refusal, it passes the function's own handlers."""


class _Log:
    def __init__(self) -> None:
        self.results: list[Any] = []
        self.position = 0


_LOG: ContextVar[_Log | None] = ContextVar("vitrify_lessons", default=None)


def _types_of(result: Any) -> Any:
    if type(result) in (tuple, list):
        return type(result)(map(_types_of, result))
    return ir.with_open_sizes(ir.type_of(result))


def call_logged(function: Callable[..., Any], /, *args: Any) -> Any:
    if (log := _LOG.get()) is None:
        return function(*args)
    if log.position == len(log.results):
        token = _LOG.set(None)
        try:
            result = function(*args)
        finally:
            _LOG.reset(token)
        log.results.append(result.copy() if type(result) is np.ndarray else result)
    log.position += 1
    return log.results[log.position - 1]


def learn(known: dict[Hashable, Any], key: Hashable, function: Any, /, *args: Any) -> None:
    known[key] = _types_of(call_logged(function, *args))
    raise Lesson("The type of this result has to be learned.", "Call the function again.")


def until_learned(call: Callable[[], Any], forget: Callable[[], Callable[[], Any]]) -> Any:
    """`forget` drops the program that has learned something, and gives the next call to make."""
    if _LOG.get() is not None:
        return call()
    token = _LOG.set(log := _Log())
    try:
        while True:
            try:
                return call()
            except Lesson:
                log.position, call = 0, forget()
    finally:
        _LOG.reset(token)
