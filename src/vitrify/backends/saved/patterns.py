"""What a program's arguments must look like, as data.

A staged program checks its arguments with generated code. A file holds a pattern for each argument
instead, and the loader generates the checks from those. A pattern admits no argument that the
staged program would reject.

    f({"w": array, "n": 2})    ->    Parts(dict, ("w", "n"), (Input((0,)), Equal(2)))
"""

from __future__ import annotations

import dataclasses
from collections import OrderedDict, defaultdict
from dataclasses import dataclass
from typing import Any, TypeAlias

from vitrify.backends.saved import limits, records
from vitrify.ir import OBJECT
from vitrify.signature.abstract import Abstract
from vitrify.signature.guards import Guards, Source
from vitrify.signature.markers import UNBOUND


@dataclass(frozen=True)
class Unused:
    """Anything: the program does not look at it."""


@dataclass(frozen=True)
class Equal:
    """A constant that the program was specialised on."""

    value: Any


@dataclass(frozen=True)
class Input:
    """An array or a number, which is each of these inputs of the graph."""

    positions: tuple[int, ...]


@dataclass(frozen=True)
class Vector:
    """A list of all floats or all ints, of which the graph takes an array."""

    position: int


@dataclass(frozen=True)
class Parts:
    """A container or a record. `positions` are the inputs that take it whole, for host calls."""

    kind: type | records.Layout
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


@dataclass(frozen=True)
class Patterns:
    positional: tuple[tuple[str, Pattern], ...] = ()  # each with its label
    keywords: tuple[tuple[str, Pattern], ...] = ()
    are_distinct: bool = False  # no mutable container may be there twice
    problem: str | None = None  # why these arguments have no patterns


class _NoPattern(Exception):
    pass


def describe(guards: Guards, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Patterns:
    """The patterns of the arguments that `guards` were made for. They hold none of the arrays."""
    finder = _Finder(guards)
    labels = [source.label for source in _roots(guards)]
    if len(labels) != len(args):
        return Patterns(problem="The arguments have an unknown form.")
    try:
        pairs = zip(labels, args, strict=True)
        positional = tuple((label, finder.pattern([label], value)) for label, value in pairs)
        keywords = tuple((name, finder.pattern([name], value)) for name, value in kwargs.items())
        finder.require_nothing_left()
    except _NoPattern as problem:
        return Patterns(problem=str(problem))
    return Patterns(positional, keywords, guards.identity_matters or bool(guards.opaque))


def _roots(guards: Guards) -> list[Source]:
    bindings = (c for c in guards.conditions if f"({c.source.variable} := args[" in c.code)
    return [condition.source for condition in bindings]


class _Finder:
    """Matches each part of the arguments with the sources that staging read it through."""

    def __init__(self, guards: Guards) -> None:
        self.guards = guards
        self.positions = {given.source: index for index, given in enumerate(guards.inputs)}
        self.claimed: set[Source] = set()
        self.by_label: dict[str, list[Source]] = defaultdict(list)
        for source in guards.sources:
            if source.from_arguments and source.value is not UNBOUND:
                self.by_label[source.label].append(source)

    def claim(self, labels: list[str], value: Any) -> list[Source]:
        found = [s for label in labels for s in self.by_label.get(label, ()) if s.value is value]
        if not self.claimed.isdisjoint(found):
            raise _NoPattern(f"Two arguments have the name `{labels[0]}`.")
        self.claimed.update(found)
        return found

    def require_nothing_left(self) -> None:
        for sources in self.by_label.values():
            for source in sources:
                # A length and an instance's `__dict__` are covered by their owner's pattern.
                is_covered = source.label.startswith("len(") or source.label.endswith(".")
                if source not in self.claimed and not is_covered:
                    raise _NoPattern(f"The function reads `{source.label}`.")

    def pattern(self, labels: list[str], value: Any, depth: int = 0) -> Pattern:
        sources = self.claim(labels, value)
        if not sources:
            return Unused()
        label = sources[0].label
        positions = tuple(self.positions[s] for s in sources if s in self.positions)
        kind = type(value) if type(value) in CONTAINERS.values() else records.layout_of(type(value))
        first = self.guards.objects.get(id(value))
        if kind is None or isinstance(value, Abstract):
            if any(self.guards.inputs[p].value.type == OBJECT for p in positions) or first:
                raise _NoPattern(f"The argument `{label}` is a {type(value).__name__} object.")
            return Input(positions) if positions else Equal(value)
        if first is not None and first not in sources:
            raise _NoPattern(f"The argument `{label}` is the same object as `{first.label}`.")
        if depth == limits.TERM_DEPTH:
            raise _NoPattern(f"The argument `{label}` is nested too deeply.")
        if vector := self.guards.reads.get((id(value), "vector")):
            return self.vector(vector[0], label, positions)
        labels = list(dict.fromkeys(source.label for source in sources))
        parts = tuple(
            self.pattern([label + step for label in labels for step in steps], part, depth + 1)
            for steps, part in _steps(value, label)
        )
        keys = tuple(value) if isinstance(value, dict) else ()
        return Parts(kind, keys, id(value) in self.guards.enumerated, parts, positions)

    def vector(self, source: Source, label: str, positions: tuple[int, ...]) -> Vector:
        if positions or f"len({label})" in self.by_label:
            raise _NoPattern(f"The long list `{label}` is used both as a list and as an array.")
        self.claimed.add(source)
        return Vector(self.positions[source])


def _steps(value: Any, label: str) -> list[tuple[list[str], Any]]:
    """Each part of a container or record, with the endings of the labels it may be read by."""
    if isinstance(value, dict):
        return [([f"[{key!r}]"], part) for key, part in value.items()]
    if isinstance(value, tuple | list):
        return [([f"[{i}]", f"[{i - len(value)}]"], part) for i, part in enumerate(value)]
    names = [field.name for field in dataclasses.fields(value)]
    if not all(hasattr(value, name) for name in names):
        raise _NoPattern(f"The argument `{label}` lacks one of its fields.")
    return [([f".{name}"], getattr(value, name)) for name in names]
