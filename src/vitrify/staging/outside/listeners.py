"""Code of the user's that the standard library calls unasked: streams, log handlers, time zones.

Whether there is any is a guard, so that a `print` or a log call elsewhere stays harmless.
"""

from __future__ import annotations

import datetime
import functools
import logging
import sys
import warnings
from typing import Any

from vitrify.library_calls import Does, find, unbound
from vitrify.staging.core import kinds
from vitrify.staging.core.trace import current
from vitrify.staging.outside import admission, foreign_code

_TIMES = (datetime.datetime, datetime.time)
_is_users_module = functools.cache(foreign_code.is_users_module)  # Guards ask on every call.


def _is_users(thing: Any) -> bool:
    """A function, a class or an instance."""
    return _is_users_module(getattr(thing, "__module__", None) or "sys")


def own_stream() -> bool:
    return _is_users(sys.stdout) or _is_users(sys.stderr)


def own_warning_hook() -> bool:
    return _is_users(warnings.showwarning) or _is_users(sys.stderr)


def own_log_handler(logger: Any = logging.root) -> bool:
    while isinstance(logger, logging.LoggerAdapter):
        logger = logger.logger
    parts = [sys.stderr, *logger.filters]
    while logger:
        for handler in logger.handlers:
            parts += handler, handler.formatter, vars(handler).get("stream"), *handler.filters
        logger = logger.parent
    return any(map(_is_users, parts))


def own_time_zone() -> bool:
    return any(map(_is_users, datetime.tzinfo.__subclasses__()))


def may_hear(function: Any, args: tuple[Any, ...]) -> bool:
    """A `Program` keeps what it has read, and a package's own messages are left out of this."""
    trace = current()
    if trace.guards.history.is_snapshot or trace.place.is_in_library:
        return False
    has_time = any(kinds.class_of(each) in _TIMES for each in kinds.leaves(args))
    if has_time and admission.answer(own_time_zone, ()):
        return True
    if function is print or function is warnings.warn:
        return bool(admission.answer(own_stream if function is print else own_warning_hook, ()))
    function, args = unbound(function, args)
    if (row := find(function)) is None or Does.LOG not in row.does:
        return False
    if not row.is_method:
        return bool(admission.answer(own_log_handler, ()))
    source = admission.source_of_opaque(args[0])
    return source is None or not foreign_code.is_ruled_out(own_log_handler, source)
