"""What `Program.ops` gives: read-only operations, and values that know their neighbours."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from vitrify.analysis.kinds import merges
from vitrify.analysis.uses import Uses
from vitrify.inspection.names import operation_name
from vitrify.ir import Graph, Origin, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.location import Location
from vitrify.transforms.editing.occurrences import Occurrence, find_occurrences


class Operations:
    """Those of one program."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.occurrences = graph, find_occurrences(graph, operation_name)
        grouped: dict[Origin, list[Occurrence]] = {}
        for each in self.occurrences:
            grouped.setdefault(each.origin, []).append(each)
        self.by_origin = {origin: Op(self, tuple(found)) for origin, found in grouped.items()}
        self.uses = Uses(graph.body)

    @cached_property
    def sources(self) -> dict[Value, list[Value]]:
        nodes = (node for node in self.graph.body.walk() if node.regions)
        return dict(pair for node in nodes for pair in merges(node))

    def producer(self, value: Value) -> Op | None:
        """Through branches and loops, if all their paths agree."""
        found, pending = set(), [value]
        for each in pending:
            if each.producer and each.producer.origin in self.by_origin:
                found.add(self.by_origin[each.producer.origin])
            elif each in self.sources:
                pending += [source for source in self.sources[each] if source not in pending]
            else:
                return None
        return found.pop() if len(found) == 1 else None

    def users(self, value: Value) -> tuple[Op, ...]:
        reached = self.uses.follow([value], lambda node: node.origin not in self.by_origin)
        users = (each for each in self.occurrences if not reached.isdisjoint(each.inputs))
        return tuple(dict.fromkeys(self.by_origin[each.origin] for each in users))


@lazy_dataclass(frozen=True, eq=False)
class Op:
    """One operation of the user's source."""

    _all: Operations
    _occurrences: Sequence[Occurrence]

    @property
    def name(self) -> str:
        return self._occurrences[0].name

    @property
    def module(self) -> str:
        return self._occurrences[0].origin.module

    @property
    def location(self) -> Location | None:
        return self._occurrences[0].origin.location

    @property
    def inputs(self) -> tuple[OpValue, ...]:
        fullest = max(self._occurrences, key=lambda each: len(each.inputs))
        return tuple(OpValue(self._all, value) for value in fullest.inputs)

    @property
    def outputs(self) -> tuple[OpValue, ...]:
        return tuple(OpValue(self._all, value) for value in self._occurrences[0].outputs)

    def __repr__(self) -> str:
        return f"<op {self.name}{f' in {self.module}' * bool(self.module)} at {self.location}>"


@lazy_dataclass(frozen=True)
class OpValue:
    """A size of None is known only at run time. What is no array or number has no dtype."""

    _all: Operations
    _value: Value

    @property
    def shape(self) -> tuple[int | None, ...] | None:
        return getattr(self._value.type, "shape", None)

    @property
    def dtype(self) -> Any:
        return getattr(self._value.type, "dtype", None)

    @property
    def producer(self) -> Op | None:
        return self._all.producer(self._value)

    @property
    def users(self) -> tuple[Op, ...]:
        return self._all.users(self._value)

    def __repr__(self) -> str:
        return repr(self._value)
