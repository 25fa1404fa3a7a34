"""The one op for all of PyTorch's operators. This module does not import PyTorch.

A node makes one call into PyTorch's C++ core, just as the user's code did, so it has eager's
checks, broadcasting, views and gradients. `vitrify.ops.aten` works out its types.

    y[:, i] = 0.0    ->    aten(y, i, call=setitem(Slot(0), (slice(None), Slot(1)), 0.0))
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any

from vitrify.errors import StagingError
from vitrify.ir import OBJECT, Effect, Graph, Op, TensorType, Type, Value, type_of
from vitrify.lazy_dataclasses import lazy_dataclass

# A library asks whether a tensor requires a gradient, to take a quicker way if it does not.
CHOOSES_A_KERNEL = "may_need_grad"


@lazy_dataclass(frozen=True, slots=True)
class Slot:
    """Where an operand goes among a call's arguments."""

    index: int


@lazy_dataclass(frozen=True, slots=True)
class Sketch:
    """An operand's type, and a number for each size that it leaves open.

    Within one call, sizes with the same number are equal. An int has one if it is a size.
    """

    type: Type
    symbols: tuple[int | None, ...] = ()


@lazy_dataclass(frozen=True, slots=True)
class Result:
    type: Type | None  # None for None
    symbols: tuple[int | None, ...] = ()  # for each axis, the operands' size that it equals
    shares: int | None = None  # the operand whose memory it has, if operands are contiguous
    may_be_operand: bool = False  # that very object, as `x.to(x.dtype)` is


@lazy_dataclass(frozen=True)
class Outcome:
    """What a call does, as far as its operands' types decide that."""

    name: str  # of the ATen op
    results: tuple[Result, ...]
    container: type | None = None  # the class of the tuple or list that holds the results
    writes: tuple[int, ...] = ()  # operands whose elements change
    is_random: bool = False
    is_sized_by_data: bool = False
    is_proven: bool = True  # Otherwise the types come from examples, and each run checks them.


def substitute(nest: Any, replace: Callable[[Slot], Any]) -> Any:
    """The tuples, lists, dicts and slices of `nest`, with something else for each slot."""
    if type(nest) is Slot:
        return replace(nest)
    if type(nest) in (tuple, list):
        return type(nest)(substitute(item, replace) for item in nest)
    if type(nest) is dict:
        return {key: substitute(item, replace) for key, item in nest.items()}
    if type(nest) is slice:
        return slice(*substitute((nest.start, nest.stop, nest.step), replace))
    return nest


@lazy_dataclass(frozen=True, eq=False)
class Form:
    """A function and its arguments, which are constants and slots."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)

    def apply(self, operands: Sequence[Any]) -> Any:
        args, kwargs = substitute((self.args, self.kwargs), lambda slot: operands[slot.index])
        return self.function(*args, **kwargs)

    @property
    def slots(self) -> list[int]:
        """The operand in each slot, in order: one is there twice in `x * x`."""
        found: list[int] = []
        substitute((self.args, self.kwargs), lambda slot: found.append(slot.index))
        return found

    @property
    def is_subscript(self) -> bool:
        return self.function in (operator.getitem, operator.setitem)

    @property
    def key(self) -> tuple[Any, ...]:
        """Equal for equal calls. Unlike `==`, `repr` tells 1 from 1.0, and takes slices."""
        return self.function, repr(self.args), repr(self.kwargs)


class _Text(str):
    def __repr__(self) -> str:
        return str(self)


def subscript_text(key: Any, operands: Sequence[str]) -> str:
    """`(slice(None), Slot(0))` is `[:, i]`."""

    def text(entry: Any) -> str:
        if type(entry) is not slice:
            return "..." if entry is ... else repr(entry)
        bounds = entry.start, entry.stop, *([] if entry.step is None else [entry.step])
        return ":".join("" if bound is None else repr(bound) for bound in bounds)

    key = substitute(key, lambda slot: _Text(operands[slot.index]))
    return f"[{', '.join(map(text, key if type(key) is tuple and key else [key]))}]"


@lazy_dataclass(frozen=True, eq=False)
class TensorCall:
    """A node's results are those of `outcome` that have a type."""

    form: Form
    sketches: tuple[Sketch, ...]
    outcome: Outcome

    @property
    def types(self) -> tuple[Type, ...]:
        return tuple(result.type for result in self.outcome.results if result.type is not None)

    def results_of(self, returned: Any) -> tuple[Any, ...]:
        """The node's results, given what the function returned."""
        expected = self.outcome.results
        values = returned if self.outcome.container else (returned,)[: len(expected)]
        if len(values) != len(expected):
            raise self._unexpected(f"{len(values)} results", len(expected))
        return tuple(v for v, each in zip(values, expected, strict=True) if each.type is not None)

    def checked_results_of(self, returned: Any) -> tuple[Any, ...]:
        results = self.results_of(returned)
        for kind, value in zip(self.types, results, strict=True):
            if not kind.accepts(value):
                found = type_of(value)
                raise self._unexpected(type(value).__name__ if found == OBJECT else found, kind)
        return results

    def _unexpected(self, found: object, expected: object) -> StagingError:
        return StagingError(
            f"{self.outcome.name} gave {found} where the program was compiled for {expected}.",
            "Do this in a function marked with @vitrify.not_to_static.",
        )

    def text(self, operands: Sequence[str]) -> str:
        args, kwargs = substitute(
            (self.form.args, self.form.kwargs), lambda slot: _Text(operands[slot.index])
        )
        shown = args[:1] if self.form.function is getattr else args
        if self.form.is_subscript:
            shown = _Text(f"{args[0]!r}{subscript_text(args[1], operands)}"), *args[2:]
        arguments = [*map(repr, shown), *(f"{name}={item!r}" for name, item in kwargs.items())]
        return f"{self.outcome.name}({', '.join(arguments)})"

    def __str__(self) -> str:
        return self.outcome.name


def _infer(*operands: Value, call: TensorCall) -> tuple[Type, ...]:
    return call.types


def _reference(*operands: Any, call: TensorCall) -> tuple[Any, ...]:
    return call.checked_results_of(call.form.apply(operands))


# It is not in `ops.ALL`, which lists what the native back end and the saved format must cover.
ATEN = Op("aten", _infer, _reference, Effect.READS | Effect.WRITES | Effect.ALIASES, lambda _: True)


def uses_tensors(graph: Graph) -> bool:
    results = (value for node in graph.body.walk() for value in node.results)
    kinds = (value.type for value in (*graph.body.parameters, *results))
    has_modes = any(node.origin.modes for node in graph.body.walk())
    return has_modes or any(isinstance(getattr(kind, "item", kind), TensorType) for kind in kinds)
