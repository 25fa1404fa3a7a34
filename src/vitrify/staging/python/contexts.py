"""Context managers: ignored, staged, or run on the host around the compiled body."""

from __future__ import annotations

import inspect
import itertools
import linecache
import types
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from vitrify.location import Location
from vitrify.signature import access
from vitrify.signature.builders import enter_context, exit_context, not_a_manager
from vitrify.signature.guards import Source
from vitrify.staging.containers import plain
from vitrify.staging.core import heap, kinds
from vitrify.staging.core.choices import negate
from vitrify.staging.core.emission import check_or_refuse
from vitrify.staging.core.exceptions import throw
from vitrify.staging.core.ladders import MANAGER, STORAGE
from vitrify.staging.core.seams import apply
from vitrify.staging.core.signals import Refusal
from vitrify.staging.core.trace import current
from vitrify.staging.core.values import Staged, is_opaque
from vitrify.staging.outside import admission, host_calls, sources
from vitrify.staging.prelude.builtin_loops import GeneratedManager
from vitrify.staging.python import attributes, classes, functions, operators, packages
from vitrify.staging.regions.branches import per_option
from vitrify.syntax.managers import CannotSplit


def _is_transparent(manager: Any) -> bool:
    trace = current()
    is_transparent = not isinstance(manager, Staged) and trace.library.is_transparent(manager)
    trace.effects.are_warnings_silenced |= is_transparent
    return is_transparent


def staged_manager(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """What this call gives, if that is a manager made from a generator that can be staged."""
    unbound = getattr(function, "unbound", function)
    name = getattr(getattr(unbound, "__code__", None), "co_qualname", "")
    if name == "contextmanager.<locals>.helper":
        generator = attributes.field(function, "__wrapped__")
    elif name == "_GeneratorContextManagerBase._recreate_cm" and (
        source := admission.source_of_opaque(args[0])
    ):
        generator, args, given = (_admitted(source, part) for part in ("func", "args", "kwds"))
        kwargs = plain.entries_of(given)
    else:
        return None
    if type(generator) is not types.FunctionType or not kinds.is_rewritable(generator):
        return None
    code = generator.__code__
    if STORAGE.is_on_host(current().place.site):
        return None
    if kinds.is_installed(code.co_filename) or MANAGER.is_on_host(code):
        return None
    return classes.instantiate(GeneratedManager, generator, args, tuple(kwargs.items()))


def _admitted(source: Source, name: str) -> Any:
    known, key = current().guards.reads, (id(source.value), "manager", name)
    if key not in known:
        part = sources.follow(source, access.FIELD, name)
        known[key] = part, admission.admit(part)
    return known[key][1]


@contextmanager
def _on_host_if_refused(manager: GeneratedManager) -> Iterator[None]:
    try:
        yield
    except (CannotSplit, Refusal):
        heap.run_on_host(manager)


def _enter_generated(manager: GeneratedManager) -> Any:
    if manager.leave is not None:  # A second use is an error, which Python reports.
        heap.run_on_host(manager)
    with _on_host_if_refused(manager):
        keywords = dict(manager.keywords)
        value, leave = functions.invoke(manager.func, manager.args, keywords, as_manager=True)
    attributes.set_attribute(manager, "leave", leave)
    return value


@per_option
def enter(manager: Any) -> Any:
    if _is_transparent(manager):
        return None
    if type(manager) is GeneratedManager:
        return _enter_generated(manager)
    if packages.is_bar(manager):
        return manager
    if is_opaque(manager):
        return host_calls.call(enter_context, (manager,), {}, None, "__enter__")
    names = ("__enter__", "__exit__") if kinds.is_instance(manager) else ()
    methods = [attributes.special_method(manager, name) for name in names]
    if not methods or None in methods:
        throw(TypeError(not_a_manager(kinds.class_of(manager))))
    return apply(methods[0])


@per_option
def leave(manager: Any, error: Any) -> Any:
    """Call `__exit__`, and say whether it swallows the error."""
    if _is_transparent(manager):
        return False
    if type(manager) is GeneratedManager:
        with _on_host_if_refused(manager):
            apply(manager.leave, error is not None, error)
        return error is not None  # It did not raise the error again.
    if packages.is_bar(manager):
        packages.leave_bar(manager)
        return False
    if is_opaque(manager):
        swallowed = host_calls.call(exit_context, (manager, error), {}, None, "__exit__")
        if error is not None:
            check_or_refuse(
                negate(operators.truth(swallowed)),
                "This context manager swallowed an error of compiled code.",
                "Use try/except, or contextlib.suppress.",
            )
        return False
    method = attributes.special_method(manager, "__exit__")
    if error is None or current().library.rule_for(getattr(method, "__func__", None)):
        apply(method, None, None, None)
        return False
    trace = attributes.get_attribute(error, "__traceback__") if is_opaque(error) else None
    return operators.truth(apply(method, apply(type, error), error, trace))


def warn_of_decorator(manager: Any, decorated: Any) -> None:
    """A context manager that decorates a function has just made host calls."""
    trace = current()
    source = admission.source_of_opaque(manager)
    real = source.value if source else manager
    generator = (
        getattr(real, "func", None) if hasattr(real, "gen") or hasattr(real, "leave") else None
    )
    name = getattr(generator, "__name__", (kinds.class_of(manager) or object).__name__)
    where = _decorator_line(inspect.unwrap(decorated), name) or trace.place.location
    if where is not None:
        message = (
            f"A context manager decorator is used: `{name}` at {where}. Its set-up and tear-down "
            "stay in Python, as host calls on every run. The function it decorates is still "
            "compiled, but each host call costs microseconds and stops fusion across it, and the "
            "program cannot be saved or exported to ONNX."
        )
        trace.remarks.warnings[message] = where


def _decorator_line(function: Any, name: str) -> Location | None:
    if (code := getattr(function, "__code__", None)) is None:
        return None
    lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :]
    decorators = itertools.takewhile(lambda line: not line.lstrip().startswith("def "), lines)
    offset = next((index for index, line in enumerate(decorators) if name in line), 0)
    return Location(code.co_filename, code.co_firstlineno + offset, code.co_name)
