"""Code of the user's that the standard library calls unasked: streams, handlers, time zones.

Whether there is any is a guard, so that a `print` or a log call elsewhere stays harmless.
"""

from __future__ import annotations

import datetime
import functools
import inspect
import logging
import sys
import types
import warnings
from typing import Any

from vitrify.library_calls import Does, find, module_of, unbound
from vitrify.signature.access import ITEM
from vitrify.signature.guards import constant
from vitrify.staging.core import kinds
from vitrify.staging.core.trace import current
from vitrify.staging.outside import admission, foreign_code

_TIMES = (datetime.datetime, datetime.time)
_is_users_module = functools.cache(foreign_code.is_users_module)  # Guards ask on every call.


def _is_users(thing: Any) -> bool:
    """A function, a class or an instance."""
    return _is_users_module(getattr(thing, "__module__", None) or "sys")


def _is_hooked(module: types.ModuleType, name: str) -> bool:
    """If the answer is no, a guard keeps it so, and runs no Python while the object is the same."""
    guards, value = current().guards, getattr(module, name)
    if _is_hook(value):
        return True
    if (module, name) not in guards.reads:
        source = constant(vars(module), module.__name__).part(ITEM, name, value)
        guards.require_alike(source, value, lambda now, before: not _is_hook(now))
        guards.reads[module, name] = source, value
    return False


def _is_hook(thing: Any) -> bool:
    return _is_users(thing) or _is_loggings(thing)


def _is_loggings(hook: Any) -> bool:
    """As after `logging.captureWarnings`."""
    return getattr(hook, "__module__", None) == "logging"


def own_log_handler(logger: Any = logging.root) -> bool:
    while isinstance(logger, logging.LoggerAdapter):
        logger = logger.logger
    parts = [sys.stderr, *logger.filters]
    while logger:
        for handler in logger.handlers:
            parts += handler, handler.formatter, vars(handler).get("stream"), *handler.filters
        logger = logger.parent
    return any(map(_is_users, parts))


def own_warning_handler() -> bool:
    logger = logging.root.manager.loggerDict.get("py.warnings")
    is_made = isinstance(logger, logging.Logger)
    return _is_users(warnings.showwarning) or own_log_handler(logger if is_made else logging.root)


def own_time_zone() -> bool:
    return any(map(_is_users, datetime.tzinfo.__subclasses__()))


def may_hear(function: Any, args: tuple[Any, ...]) -> bool:
    """A `Program` keeps what it has read."""
    if current().guards.history.is_snapshot:
        return False
    has_time = any(kinds.class_of(each) in _TIMES for each in kinds.leaves(args))
    if has_time and admission.answer(own_time_zone, ()):
        return True
    if function is print:
        return _is_hooked(sys, "stdout") or _is_hooked(sys, "stderr")
    function, args = unbound(function, args)
    if function is warnings.warn or _may_warn(function):
        if _is_loggings(warnings.showwarning):
            return bool(admission.answer(own_warning_handler, ()))
        return _is_hooked(warnings, "showwarning") or _is_hooked(sys, "stderr")
    row = find(function)
    if row is not None and Does.LOG in row.does and not row.is_method:
        return bool(admission.answer(own_log_handler, ()))
    if not (is_added_to_logger(function) or (row is not None and Does.LOG in row.does)):
        return False
    source = admission.source_of_opaque(args[0])
    return source is None or not foreign_code.is_ruled_out(own_log_handler, source)


def _may_warn(function: Any) -> bool:
    """Of more than floating-point errors, which is left to a library's Python code."""
    return current().library.owns(function) and inspect.isfunction(inspect.unwrap(function))


def is_added_to_logger(function: Any) -> bool:
    is_method = any(function is method for method in vars(logging.Logger).values())
    return is_method and module_of(function) != "logging"
