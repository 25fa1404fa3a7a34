"""Lets a rule be plain NumPy: it is staged for the types at hand, and its program is inlined."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from vitrify.analysis.uses import Uses
from vitrify.ir import (
    BOOL,
    ArrayType,
    Constant,
    Graph,
    NumericType,
    Region,
    ScalarType,
    Shape,
    Value,
)
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.rules import numeric
from vitrify.passes import optimize
from vitrify.passes.dead_code import remove_dead_code
from vitrify.passes.rewriter import Rewriter
from vitrify.signature import templates
from vitrify.signature.markers import Abstract
from vitrify.transforms.emitter import Emitter
from vitrify.transforms.staged_functions import Stage

_OPEN_BOOL = ScalarType(BOOL.dtype)  # Staging would specialise on one of Python's.


class Tools(NamedTuple):
    """What only the layers above can do."""

    stage: Stage
    compile: Callable[[Graph], Callable[..., Any]]


class _Slot(NamedTuple):
    number: int


@lazy_dataclass(frozen=True)
class _Array(Abstract):
    shape: Shape
    dtype: Any

    def type_with(self, shape: Shape) -> ArrayType:
        return ArrayType(self.dtype, shape)


@lazy_dataclass(frozen=True)
class _Skeleton:
    """Arguments with a slot for each value. As a key, it tells 1 from 1.0 and True."""

    text: str
    parts: Any = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Skeleton) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)


def _filled(part: Any, values: tuple[Any, ...]) -> Any:
    if type(part) is _Slot:
        return values[part.number]
    return tuple([_filled(each, values) for each in part]) if type(part) is tuple else part


@functools.lru_cache(maxsize=256)
def _staged(
    tools: Tools, function: Any, skeleton: _Skeleton, types: tuple[NumericType, ...]
) -> tuple[Graph, list[int], templates.Template]:
    """Also gives the slot of each input."""
    parts = skeleton.parts

    def call(*values: Any) -> Any:
        return function(*_filled(parts, values))

    samples = [
        _Array(k.shape, k.dtype) if isinstance(k, ArrayType) else k.python_class(1) for k in types
    ]
    captured = tools.stage(call, tuple(samples))
    slots = [each.source.key for each in captured.guards.inputs]
    if (
        captured.refusal
        or sorted(slots) != list(range(len(types)))
        or captured.graph.body.results is None
    ):
        raise Unsuited from captured.refusal
    graph = optimize(captured.graph)
    return remove_dead_code(graph, harmless=set(graph.body.walk())), slots, captured.result


class Unsuited(Exception):
    """The rule does not take these arguments."""


class Inliner(Rewriter):
    """Copies nodes to an emitter. Unless they keep their own origins, they get its."""

    def __init__(self, build: Emitter, keeps_origins: bool = False) -> None:
        origin = None if keeps_origins else build.origin
        super().__init__(build, lambda own: origin or own)
        self.made, self.origin = build.made, origin

    def splice(self, region: Region) -> list[Value]:
        nodes, origin = self.builder.region.nodes, self.builder.origin
        count = len(nodes)
        self.inline(region)
        added = set(Region(nodes=nodes[count:]).walk())
        self.builder.origin = origin
        if self.origin:
            self.made |= added
        else:
            self.made -= added
        return self.lookup_all(region.results or ())


def inline_call(
    build: Emitter,
    tools: Tools,
    function: Any,
    arguments: Sequence[Any],
    supply: Callable[[Value], Value] = lambda value: value,
) -> list[Value]:
    """The arguments are values, constants and tuples. `supply` is asked only for values in use."""
    values: list[Value] = []

    def with_slots(part: Any) -> Any:
        if type(part) in (tuple, list):
            return tuple(map(with_slots, part))
        if isinstance(part, Constant) or not isinstance(part, Value):
            return getattr(part, "value", part) if isinstance(part, Constant) else part
        values.append(part)
        return _Slot(len(values) - 1)

    parts = with_slots(tuple(arguments))
    types = tuple(_OPEN_BOOL if each.type == BOOL else numeric(each) for each in values)
    graph, slots, result = _staged(tools, function, _Skeleton(repr(parts), parts), types)
    inliner, uses = Inliner(build), Uses(graph.body)
    for parameter, slot in zip(graph.body.parameters, slots, strict=True):
        if uses.count(parameter):
            inliner.replacements[parameter] = build.conform(supply(values[slot]), parameter.type)
    results = inliner.splice(graph.body)
    items = result.items if isinstance(result, templates.Sequence) else (result,)
    if not all(isinstance(each, templates.Hole | templates.Fixed) for each in items):
        raise Unsuited
    return [results[x.index] if isinstance(x, templates.Hole) else Constant(x.value) for x in items]  # type: ignore[union-attr]
