"""What is kept of each link in a function's chain, so that a call can be explained."""

from __future__ import annotations

import reprlib
import types
from collections.abc import Sequence
from typing import NamedTuple

from vitrify.api.calls.entries import Entry
from vitrify.errors import StagingError
from vitrify.ir import Graph, ScalarType, ShapedType, Value, type_of
from vitrify.staging import Capture


class Route(NamedTuple):
    """What becomes of the calls that fit an entry. It holds none of their arguments."""

    entry: Entry
    graph: Graph | None = None  # None if Python runs the function, or it is refused
    constants: Sequence[str] = ()
    captured: Sequence[Value] = ()  # the arrays and tensors that are no arguments
    reasons: Sequence[StagingError] = ()  # each at a line that Python runs
    is_split: bool = False
    is_refused: bool = False

    @classmethod
    def of(cls, captured: Capture, reasons: Sequence[StagingError] = ()) -> Route:
        outside = (each.value for each in captured.guards.inputs if not each.source.from_arguments)
        return cls(
            Entry.of(captured.guards, captured.graph, captured.result),
            captured.graph,
            constants_of(captured),
            [value for value in outside if isinstance(value.type, ShapedType)],
            reasons,
        )


def constants_of(captured: Capture) -> tuple[str, ...]:
    """The numbers and strings from outside that the program has built in."""
    inputs = {given.source for given in captured.guards.inputs}
    fixed = (s for s in captured.guards.sources if s not in inputs and not s.stable)
    shown = (
        f"{source.label} = {reprlib.repr(source.value)}"
        for source in fixed
        if type(source.value) in (str, types.NoneType)
        or isinstance(type_of(source.value), ScalarType)
    )
    return tuple(dict.fromkeys(shown))
