"""Stages a function for values of a program, so that its body can take a place there."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from vitrify.errors import StagingError
from vitrify.ir import (
    Constant,
    Region,
    ScalarType,
    Shape,
    ShapedType,
    Value,
    type_of,
    with_open_sizes,
)
from vitrify.signature import templates
from vitrify.signature.access import INDEX
from vitrify.signature.guards import ARGS
from vitrify.signature.markers import Abstract
from vitrify.staging.capture import Capture, definition_of

Stage = Callable[[Any, tuple[Any, ...]], Capture]


class _Like(Abstract):
    def __init__(self, kind: ShapedType) -> None:
        self.kind, self.shape, self.dtype = with_open_sizes(kind), kind.shape, kind.dtype

    def type_with(self, shape: Shape) -> ShapedType:
        return dataclasses.replace(self.kind, shape=shape)


class StagedFunction(NamedTuple):
    captured: Capture
    body: Region  # gives the numbers and arrays of the result
    arguments: list[int | None]  # for each parameter, its place among the arguments


def _sample(given: Any) -> Any:
    if type(given) is tuple:
        return tuple(map(_sample, given))
    kind = given.type if isinstance(given, Value) else given
    if isinstance(kind, ScalarType):
        return kind.dtype.type(1) if kind.dtype.kind == "b" else kind.python_class(1)
    if isinstance(given, Value) and not isinstance(kind, ShapedType):
        raise StagingError(f"An edit cannot be given a value of {kind}.", "Choose another op.")
    return _Like(kind) if isinstance(kind, ShapedType) else given


def stage_for(stage: Stage, function: Any, arguments: Sequence[Any]) -> StagedFunction:
    """The arguments are values, types or constants."""
    captured = stage(function, tuple(map(_sample, arguments)))
    body, where = captured.graph.body, definition_of(function)
    if captured.refusal:
        raise captured.refusal
    parts = (
        captured.result.items
        if isinstance(captured.result, templates.Sequence)
        else [captured.result]
    )
    results = [_result(part, body) for part in parts]
    if body.results is None or None in results or captured.states:
        raise StagingError(
            "This function always raises, replaces an attribute that it reads, or gives what is "
            "no number or array.",
            "Return numbers and arrays for the shapes at hand, and update state in place.",
            where,
        )
    sources = (each.source for each in captured.guards.inputs)
    places = [x.key if x.parent is ARGS and x.access is INDEX else None for x in sources]
    return StagedFunction(
        captured, Region(body.parameters, body.nodes, [x for x in results if x]), places
    )


def _result(part: templates.Template, body: Region) -> Value | None:
    if isinstance(part, templates.Fixed) and isinstance(type_of(part.value), ScalarType):
        return Constant(part.value)
    return (body.results or [])[part.index] if isinstance(part, templates.Hole) else None
