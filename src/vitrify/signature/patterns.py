"""What a program's arguments must look like, as data.

The guards of a staged program hold live objects. A file has a pattern for each argument
instead, and the loader makes guards from those. A pattern admits no argument that the
staged program would reject.

    f({"w": array, "n": 2})    ->    Parts(dict, ("w", "n"), (Input((0,)), Equal(2)))
"""

from __future__ import annotations

import dataclasses
from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from typing import Any, TypeAlias

from vitrify.ir import OBJECT
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.signature import access, record_layouts
from vitrify.signature.guards import ARGS, KWARGS, Guards, Source
from vitrify.signature.markers import UNBOUND, Abstract

DEPTH = 40  # how far an argument may be nested


@lazy_dataclass(frozen=True)
class Unused:
    """Anything: the program does not look at it."""


@lazy_dataclass(frozen=True)
class Equal:
    """A constant that the program was specialised on."""

    value: Any


@lazy_dataclass(frozen=True)
class Input:
    """An array or a number, which is each of these inputs of the graph."""

    positions: tuple[int, ...]


@lazy_dataclass(frozen=True)
class Vector:
    """A list of all floats or all ints, of which the graph takes an array."""

    position: int


@lazy_dataclass(frozen=True)
class Parts:
    """A container or a record. `positions` are the inputs that take it whole, for host calls."""

    kind: type | record_layouts.Layout
    keys: tuple[Any, ...]  # of a dict
    is_ordered: bool  # whether the order of those keys counts
    parts: tuple[Pattern, ...]
    positions: tuple[int, ...]


Pattern: TypeAlias = Unused | Equal | Input | Vector | Parts

CONTAINERS: dict[str, type] = {
    "tuple": tuple,
    "list": list,
    "dict": dict,
    "ordered_dict": OrderedDict,
}


@lazy_dataclass(frozen=True)
class Patterns:
    positional: tuple[tuple[str, Pattern], ...] = ()  # each with its label
    keywords: tuple[tuple[str, Pattern], ...] = ()
    are_distinct: bool = False  # no mutable container may be there twice
    problem: str | None = None  # why these arguments have no patterns


class _NoPattern(Exception):
    pass


def describe(guards: Guards) -> Patterns:
    """The patterns of the arguments that `guards` were made for. They hold none of the arrays."""
    finder = _Finder(guards)
    try:
        positional, keywords = (
            tuple((source.label, finder.pattern([source])) for source in finder.parts[root])
            for root in (ARGS, KWARGS)
        )
        finder.require_nothing_left()
    except _NoPattern as problem:
        return Patterns(problem=str(problem))
    return Patterns(positional, keywords, guards.identity_matters or bool(guards.opaque))


class _Finder:
    """Matches each part of the arguments with the sources that staging read it through."""

    def __init__(self, guards: Guards) -> None:
        self.guards = guards
        self.positions = {given.source: index for index, given in enumerate(guards.inputs)}
        self.parts: dict[Source | None, list[Source]] = defaultdict(list)
        self.unclaimed: dict[Source, None] = {}
        for source in guards.sources:
            if source.from_arguments and source.value is not UNBOUND:
                self.parts[source.parent].append(source)
                # A length and an instance's `__dict__` are covered by their owner's pattern.
                if source.access not in (access.LENGTH, access.NAMESPACE):
                    self.unclaimed[source] = None

    def require_nothing_left(self) -> None:
        for source in self.unclaimed:
            raise _NoPattern(f"The function reads `{source.label}`.")

    def below(self, sources: list[Source]) -> Iterator[Source]:
        for part in (part for source in sources for part in self.parts[source]):
            yield from self.parts[part] if part.access is access.NAMESPACE else [part]

    def pattern(self, sources: list[Source], depth: int = 0) -> Pattern:
        if not sources:
            return Unused()
        for source in sources:
            self.unclaimed.pop(source, None)
        label, value = sources[0].label, sources[0].value
        positions = tuple(self.positions[s] for s in sources if s in self.positions)
        kind = (
            type(value)
            if type(value) in CONTAINERS.values()
            else record_layouts.layout_of(type(value))
        )
        first = self.guards.objects.get(id(value))
        if kind is None or isinstance(value, Abstract):
            if any(self.guards.inputs[p].value.type == OBJECT for p in positions) or first:
                raise _NoPattern(f"The argument `{label}` is a {type(value).__name__} object.")
            return Input(positions) if positions else Equal(value)
        if first is not None and first not in sources:
            raise _NoPattern(f"The argument `{label}` is the same object as `{first.label}`.")
        if depth == DEPTH:
            raise _NoPattern(f"The argument `{label}` is nested too deeply.")
        below = list(self.below(sources))
        if vector := self.guards.reads.get((id(value), "vector")):
            if positions or any(part.access is access.LENGTH for part in below):
                raise _NoPattern(f"The long list `{label}` is used both as a list and as an array.")
            del self.unclaimed[vector[0]]
            return Vector(self.positions[vector[0]])
        by_key: dict[Any, list[Source]] = defaultdict(list)
        for part in below:
            if part.access is not access.LENGTH:
                by_key[part.key.__name__ if part.access is access.SLOT else part.key].append(part)
        parts = tuple(
            self.pattern([part for key in keys for part in by_key[key]], depth + 1)
            for keys in _steps(value, label)
        )
        keys = tuple(value) if isinstance(value, dict) else ()
        return Parts(kind, keys, id(value) in self.guards.enumerated, parts, positions)


def _steps(value: Any, label: str) -> list[list[Any]]:
    """For each part of a container or record, the keys that it may be read by."""
    if isinstance(value, dict):
        return [[key] for key in value]
    if isinstance(value, tuple | list):
        return [[index, index - len(value)] for index in range(len(value))]
    names = [field.name for field in dataclasses.fields(value)]
    if not all(hasattr(value, name) for name in names):
        raise _NoPattern(f"The argument `{label}` lacks one of its fields.")
    return [[name] for name in names]
