"""Makes the `Program` that a static function has for some arguments."""

from __future__ import annotations

from typing import Any

from vitrify.api import dispatch
from vitrify.api.calls.entries import Entry
from vitrify.api.calls.routes import constants_of
from vitrify.api.executable import Arguments
from vitrify.api.program import Program
from vitrify.ir import OBJECT, ScalarType, ShapedType, TensorType, with_usual_dtype
from vitrify.location import Location
from vitrify.signature.history import History
from vitrify.signature.markers import Abstract
from vitrify.signature.patterns import describe
from vitrify.signature.ports import Port, Ports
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
    entry, backend = (
        Entry.of(captured.guards, captured.graph, captured.result, snapshot=True),
        dispatcher.backend,
    )
    ports = _ports(captured, definition_of(function))
    constants, patterns = constants_of(captured), describe(captured.guards)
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


def _ports(captured: Capture, defined_at: Location | None) -> Ports:
    inputs: dict[str, Port] = {}
    for each in captured.guards.inputs:
        source, kind = each.source, each.value.type
        is_tensor = isinstance(kind, TensorType)  # Those are named as in a `state_dict`.
        name = source.label.removeprefix("self.") if is_tensor else source.label
        while name in inputs:
            name += "'"
        shape = kind.shape if isinstance(kind, ShapedType) else ()
        named = source.value.shape if isinstance(source.value, Abstract) else shape
        given = source.value if kind == OBJECT else with_usual_dtype(source.value)
        value = None if source.from_arguments else given
        number = given if isinstance(kind, ScalarType) else None
        inputs[name] = Port(name, source.from_arguments, named, value, number)
    returned_at = captured.returned_at or defined_at
    states, scratch = tuple(captured.states), tuple(captured.scratch)
    return Ports(tuple(inputs.values()), captured.result, defined_at, returned_at, states, scratch)
