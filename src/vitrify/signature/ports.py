"""A program's edges, as those who export it need them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from vitrify.ir import OBJECT, ScalarType, ShapedType, TensorType, with_usual_dtype
from vitrify.location import Location
from vitrify.signature.templates import Template
from vitrify.staging.capture import Capture
from vitrify.staging.outside.admission import Abstract


@dataclass(frozen=True)
class Port:
    """One input of a program: part of an argument, or something that was captured."""

    name: str
    is_argument: bool
    shape: tuple[int | str | None, ...]  # with the names that an InputSpec gave its sizes
    captured: Any = None
    number: Any = None  # what a scalar was while staging


@dataclass(frozen=True)
class Ports:
    inputs: tuple[Port, ...]  # one for each parameter of the graph, with distinct names
    result: Template  # its holes are the graph's results
    defined_at: Location | None
    returned_at: Location | None

    def usually_in_c_order(self) -> list[bool]:
        """For each input, whether it is an argument or a captured array in C order."""
        flags = (getattr(port.captured, "flags", None) for port in self.inputs)
        return [found is None or bool(found.c_contiguous) for found in flags]

    @classmethod
    def of(cls, captured: Capture, defined_at: Location | None) -> Ports:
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
        return cls(
            tuple(inputs.values()), captured.result, defined_at, captured.returned_at or defined_at
        )
