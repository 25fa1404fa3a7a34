"""Tells the exceptions that eager code would raise from the compiler's own faults."""

from __future__ import annotations

import inspect
import os
import traceback
import types
from collections.abc import Callable
from dataclasses import field
from typing import Any, NoReturn

from vitrify import errors
from vitrify.ir import Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.location import Location
from vitrify.signature import builders
from vitrify.staging.core.signals import Diverged, Signal
from vitrify.staging.core.trace import current, state
from vitrify.syntax.rewrite import is_rewritten


def eagerly(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Do what the user's code does. An exception from here is the user's, not the compiler's."""
    return function(*args, **kwargs)


def throw(error: BaseException) -> NoReturn:
    """Raise what the eager function would raise here."""
    handled = state(Exceptions).handling[-1:]
    if handled and isinstance(handled[0], BaseException) and handled[0] is not error:
        error.__context__ = handled[0]
    raise error


_PACKAGE = os.path.dirname(errors.__file__) + os.sep


def is_users(error: BaseException) -> bool:
    """Whether eager code raises this too. The compiler's own faults are never staged."""
    if isinstance(error, Signal):
        return False
    is_ordinary = isinstance(error, Exception) and not isinstance(
        error, RecursionError | MemoryError
    )
    users, entry = False, error.__traceback__
    while entry is not None:
        code = entry.tb_frame.f_code
        if code is throw.__code__:
            return True
        if code is eagerly.__code__ or is_rewritten(code):
            users = is_ordinary
        elif code.co_filename.startswith(_PACKAGE) and code.co_filename != builders.__file__:
            users = False
        entry = entry.tb_next
    return users


def running_generators() -> list[types.CodeType]:
    """Those of staged code that are on the stack, innermost first. `map` and its kin are such."""
    codes = (frame.f_code for frame, _ in traceback.walk_stack(None))
    return [code for code in codes if code.co_flags & inspect.CO_GENERATOR and is_rewritten(code)]


def would_leave_generator() -> types.CodeType | None:
    """The generator that an exception from here passes out of before it meets a `try`."""
    tried = [scope.generators for scope in current().scopes if scope.on_raising_node]
    return running[0] if len(running := running_generators()) > max(tried, default=0) else None


def ends_region(error: BaseException | None) -> bool:
    """Whether this is a way for a region to end, rather than the end of the whole attempt."""
    return error is None or isinstance(error, Diverged) or is_users(error)


@lazy_dataclass
class Exceptions:
    caught: set[Value] = field(default_factory=set)  # what handlers receive at run time
    handling: list[Any] = field(default_factory=list)  # the exceptions of the open handlers
    may_stop: bool = False  # whether one that is caught may be a `StopIteration`
    raised_at: dict[BaseException, Location | None] = field(default_factory=dict)
