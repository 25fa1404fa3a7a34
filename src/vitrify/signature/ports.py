"""A program's edges, as those who export it need them."""

from __future__ import annotations

from typing import Any

from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.location import Location
from vitrify.signature.templates import Template


@lazy_dataclass(frozen=True)
class Port:
    """One input of a program: part of an argument, or something that was captured."""

    name: str
    is_argument: bool
    shape: tuple[int | str | None, ...]  # with the names that an InputSpec gave its sizes
    captured: Any = None
    number: Any = None  # what a scalar was while staging


@lazy_dataclass(frozen=True)
class Ports:
    inputs: tuple[Port, ...]  # one for each parameter of the graph, with distinct names
    result: Template  # its holes are the graph's results
    defined_at: Location | None
    returned_at: Location | None

    def usually_in_c_order(self) -> list[bool]:
        """For each input, whether it is an argument or a captured array in C order."""
        flags = (getattr(port.captured, "flags", None) for port in self.inputs)
        return [found is None or bool(found.c_contiguous) for found in flags]
