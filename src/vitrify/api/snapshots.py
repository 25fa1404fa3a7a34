"""Makes the `Program` that a static function has for some arguments."""

from __future__ import annotations

import reprlib
import types
from typing import Any

from vitrify.api import dispatch
from vitrify.api.entries import Entry
from vitrify.api.program import Arguments, Program
from vitrify.backends.saved.patterns import describe
from vitrify.ir import ScalarType, type_of
from vitrify.signature.guards import History
from vitrify.signature.ports import Ports
from vitrify.staging.capture import Capture, definition_of, front_of


def take_snapshot(
    dispatcher: dispatch.Dispatcher, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Program:
    arguments = Arguments.of(front_of(function))
    keywords = tuple(kwargs)
    args, kwargs = arguments.arrange(args, kwargs)
    captured = dispatch.stage(function, args, kwargs, History(is_snapshot=True))
    if captured.refusal:
        raise captured.refusal
    dispatcher.warn_of(captured)
    entry, backend = Entry.of(captured, snapshot=True), dispatcher.backend
    ports = Ports.of(captured, definition_of(function))
    constants, patterns = _constants(captured), describe(captured.guards, args, kwargs)
    return Program(
        captured.graph,
        entry,
        arguments,
        ports,
        backend,
        constants,
        _patterns=patterns,
        _keywords=keywords,
        _staged=function,
    )


def _constants(captured: Capture) -> tuple[str, ...]:
    """The numbers and strings from outside that the program has built in, for `explain`."""
    inputs = {given.source for given in captured.guards.inputs}
    fixed = (s for s in captured.guards.sources if s not in inputs and not s.stable)
    shown = (
        f"{source.label} = {reprlib.repr(source.value)}"
        for source in fixed
        if type(source.value) in (str, types.NoneType)
        or isinstance(type_of(source.value), ScalarType)
    )
    return tuple(dict.fromkeys(shown))
