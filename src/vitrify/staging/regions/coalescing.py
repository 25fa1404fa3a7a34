"""Folds objects that are variants of each other into one, so that a loop's types can settle.

    for v in x:
        if v > 0:
            state = State(state.total + v)

After one pass `state` is the object that the pass began with or a new one, and each further pass
would add an option. But only one of them exists at a time. If nothing else refers to them, they
become one object whose fields are choices.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

from vitrify.signature.markers import DEAD
from vitrify.signature.objects import Contents, contents_of, is_tuple, make_tuple, restore
from vitrify.staging.core import heap
from vitrify.staging.core.protocols import SymbolicIterator
from vitrify.staging.core.values import Choice
from vitrify.staging.regions import scopes


def coalesce_objects(outcome: scopes.Outcome, since: int) -> None:
    folder = _Folder(since)
    for _, contents in outcome.writes.values():
        folder.count(contents.values)
    for key, (thing, contents) in outcome.writes.items():
        outcome.writes[key] = thing, Contents(contents.layout, folder.each(contents.values))


def _flat(choice: Choice) -> list[Any]:
    return list({id(option): option for option in choice.options}.values())


class _Folder:
    def __init__(self, since: int) -> None:
        self.since = since
        self.references: Counter[int] = Counter()
        self.visited: set[int] = set()

    def is_new_object(self, value: Any) -> bool:
        allocation = heap.allocation_of(value)
        if (
            allocation is None
            or allocation.time < self.since
            or allocation.escaped
            or isinstance(value, type)
        ):
            return False
        return not (heap.as_record(value) or isinstance(value, SymbolicIterator))

    def count(self, values: Any) -> None:
        for value in values:
            if type(value) is Choice:
                self.count(_flat(value))
            elif self.is_new_object(value):
                self.references[id(value)] += 1
                if self.references[id(value)] == 1:
                    self.count(contents_of(value).values)
            elif record := heap.as_record(value):
                self.count(record.parts)

    def each(self, values: Any) -> tuple[Any, ...]:
        return tuple(map(self.fold, values))

    def fold(self, value: Any) -> Any:
        if type(value) is Choice:
            return self.fold_options(value)
        if is_tuple(value):
            return make_tuple(type(value), *self.each(value))
        if self.is_new_object(value) and id(value) not in self.visited:
            self.visited.add(id(value))
            layout, values = contents_of(value)
            restore(value, Contents(layout, self.each(values)))
        return value

    def fold_options(self, choice: Choice) -> Choice:
        groups: dict[Any, list[Any]] = {}
        for option in _flat(choice):
            if is_tuple(option):
                groups.setdefault((type(option), len(option)), []).append(option)
            elif self.is_new_object(option) and self.references[id(option)] == 1:
                groups.setdefault((type(option), contents_of(option).layout), []).append(option)
        replacements: dict[int, Any] = {}
        for alike in groups.values():
            if len(alike) > 1:
                replacements |= dict.fromkeys(map(id, alike), self.merged(choice, alike))
        options = {id(o): self.fold(replacements.get(id(o), o)) for o in choice.options}
        return Choice(choice.tag, [options[id(option)] for option in choice.options])

    def merged(self, choice: Choice, alike: list[Any]) -> Any:
        first = alike[0]
        fields = {id(t): t if is_tuple(t) else contents_of(t).values for t in alike}
        values = tuple(
            Choice(
                choice.tag, [fields[id(o)][i] if id(o) in fields else DEAD for o in choice.options]
            )
            for i in range(len(fields[id(first)]))
        )
        if is_tuple(first):
            return make_tuple(type(first), *values)
        restore(first, Contents(contents_of(first).layout, values))
        return first
