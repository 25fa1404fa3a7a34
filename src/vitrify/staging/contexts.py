"""Context managers: ignored, staged, or run on the host around the compiled body."""

from __future__ import annotations

import inspect
import itertools
import linecache
from typing import Any

from vitrify.location import Location
from vitrify.staging import attributes, branches, calls, host, kinds, operators
from vitrify.staging.choices import narrow, negate
from vitrify.staging.trace import check_or_refuse, current, throw
from vitrify.staging.values import Choice, Staged, is_opaque


def _is_transparent(manager: Any) -> bool:
    return not isinstance(manager, Staged) and current().library.is_transparent(manager)


def _enter_on_host(manager: Any) -> Any:
    if not (hasattr(type(manager), "__enter__") and hasattr(type(manager), "__exit__")):
        raise TypeError(_not_a_manager(type(manager)))
    return type(manager).__enter__(manager)


def _exit_on_host(manager: Any, error: BaseException | None) -> bool:
    details = (None, None, None) if error is None else (type(error), error, error.__traceback__)
    return bool(type(manager).__exit__(manager, *details)) and error is not None


def _not_a_manager(cls: type) -> str:
    return f"'{cls.__name__}' object does not support the context manager protocol"


def enter(manager: Any) -> Any:
    manager = narrow(manager)
    if type(manager) is Choice:
        return branches.for_each_option(manager, enter)
    if _is_transparent(manager):
        return None
    if is_opaque(manager):
        return host.call(_enter_on_host, (manager,), {}, None, "__enter__")
    names = ("__enter__", "__exit__") if kinds.is_instance(manager) else ()
    methods = [attributes.special_method(manager, name) for name in names]
    if not methods or None in methods:
        throw(TypeError(_not_a_manager(kinds.class_of(manager))))
    return calls.apply(methods[0])


def leave(manager: Any, error: Any) -> Any:
    """Call `__exit__`, and say whether it swallows the error."""
    manager = narrow(manager)
    if type(manager) is Choice:
        return branches.for_each_option(manager, lambda option: leave(option, error))
    if _is_transparent(manager):
        return False
    if is_opaque(manager):
        swallowed = host.call(_exit_on_host, (manager, error), {}, None, "__exit__")
        if error is not None:
            check_or_refuse(
                negate(operators.truth(swallowed)),
                "This context manager swallowed an error of compiled code.",
                "Use try/except, or contextlib.suppress.",
            )
        return False
    method = attributes.special_method(manager, "__exit__")
    if error is None:
        calls.apply(method, None, None, None)
        return False
    trace = attributes.get_attribute(error, "__traceback__") if is_opaque(error) else None
    return operators.truth(calls.apply(method, calls.apply(type, error), error, trace))


def warn_of_decorator(manager: Any, decorated: Any) -> None:
    """A context manager that decorates a function has just made host calls."""
    trace = current()
    is_generated = hasattr(manager, "gen") and hasattr(manager, "func")
    cls = kinds.class_of(manager) or object
    name = manager.func.__name__ if is_generated else cls.__name__
    where = _decorator_line(inspect.unwrap(decorated), name) or trace.place.location
    if where is not None:
        message = (
            f"A context manager decorator is used: `{name}` at {where}. Its set-up and tear-down "
            "stay in Python, as host calls on every run. The function it decorates is still "
            "compiled, but each host call costs microseconds and stops fusion across it, and the "
            "program cannot be saved or exported to ONNX."
        )
        trace.warnings[message] = where


def _decorator_line(function: Any, name: str) -> Location | None:
    if (code := getattr(function, "__code__", None)) is None:
        return None
    lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :]
    decorators = itertools.takewhile(lambda line: not line.lstrip().startswith("def "), lines)
    offset = next((index for index, line in enumerate(decorators) if name in line), 0)
    return Location(code.co_filename, code.co_firstlineno + offset, code.co_name)
