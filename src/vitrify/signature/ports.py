"""A program's edges, as those who export it need them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from vitrify.ir import ScalarType, TensorType, Type, fits_exactly, type_of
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
class State:
    """An input whose next value is a result. Without `write`, the program itself sees to that."""

    label: str
    position: int
    result: int
    type: Type
    read: Callable[[], Any]
    write: Callable[[Any], None] | None = None

    def now(self) -> Any:
        value = self.read()
        if isinstance(self.type, ScalarType) and isinstance(type_of(value), ScalarType):
            is_exact = self.type.dtype.kind != "b" and fits_exactly(value, self.type.dtype)
            value = self.type.python_class(value) if is_exact else value
        if not self.type.accepts(value):
            raise TypeError(
                f"{self.label} is now {type_of(value)}, but the program keeps {self.type}"
            )
        return value


@lazy_dataclass(frozen=True)
class Ports:
    inputs: tuple[Port, ...]  # one for each parameter of the graph, with distinct names
    result: Template  # its holes are the graph's results
    defined_at: Location | None
    returned_at: Location | None
    states: tuple[State, ...] = ()
    scratch: tuple[str, ...] = ()  # the labels of what is written outside, and never read

    def now(self) -> Ports:
        """With the values that the states have by now."""
        inputs = list(self.inputs)
        for state in self.states:
            inputs[state.position] = replace(inputs[state.position], captured=state.now())
        return replace(self, inputs=tuple(inputs))

    def overlapping(self, port: Port) -> Port | None:
        """Another captured array or tensor that has some of this one's memory."""
        others = (each for each in self.inputs if each is not port and not each.is_argument)
        return next((each for each in others if _share_memory(port.captured, each.captured)), None)

    def usually_in_c_order(self) -> list[bool]:
        """For each input, whether it is an argument or a captured array in C order."""
        flags = (getattr(port.captured, "flags", None) for port in self.inputs)
        return [found is None or bool(found.c_contiguous) for found in flags]


def _share_memory(left: Any, right: Any) -> bool:
    if all(isinstance(type_of(each), TensorType) for each in (left, right)):
        return bool(left.numel()) and left.untyped_storage() is right.untyped_storage()
    return type(left) is type(right) is np.ndarray and np.shares_memory(left, right)


def refusal_of_write(label: str) -> tuple[str, str]:
    return (
        f"This writes to `{label}`, which an export cannot keep as its state.",
        "Keep state in attributes or globals, each a number or an array that has one dtype and "
        "rank from the start.",
    )


def refusal_of_overlap(written: Port, other: Port) -> tuple[str, str]:
    return (
        f"This writes to `{written.name}`, which overlaps `{other.name}`. In a file it would not.",
        "Take one of them from the other inside the function.",
    )
