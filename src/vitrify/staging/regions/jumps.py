"""Branches in a function that may be left by `break`, `continue` or `return`.

A number has no option that belongs to a path which has already jumped:

    x = 1
    if c:
        x = 0.5
        continue
    a[x]            # x is still an int here

Such a variable becomes a `Choice` on the same tag as the jump, so each guard sees its own option.
"""

from __future__ import annotations

import types
from collections.abc import Callable, Collection, Sequence
from typing import Any

from vitrify.ir import ScalarType, Value
from vitrify.signature.markers import DEAD
from vitrify.signature.objects import Contents, make_tuple
from vitrify.staging.core import heap
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.values import Choice, Jump, options_in
from vitrify.staging.regions import scopes, unions
from vitrify.staging.regions.branches import Branch

# Tuples of different classes never merge with each other, which keeps the paths apart.
_BUNDLES = {jump: type(jump.name, (tuple,), {"_make": None, "jump": jump}) for jump in Jump}


class JumpingBranch(Branch):
    def __init__(
        self,
        condition: Any,
        dead: Sequence[types.CellType],
        jump: types.CellType,
        variables: Collection[types.CellType],
        is_needed_if_false: Callable[[types.CellType], bool] = lambda cell: True,
    ) -> None:
        super().__init__(condition, dead)
        self.jump, self.variables = jump, variables
        self.is_needed_if_false = is_needed_if_false

    def join(self, test: Value) -> None:
        taken, skipped = self.outcomes
        for key, (thing, _) in taken.writes.items():
            if not self.is_needed_if_false(thing):
                skipped.writes[key] = thing, Contents(None, (DEAD,))
        jumps = {option for outcome in self.outcomes for option in _options(outcome, self.jump)}
        cells = [
            cell for cell in self.variables if len(jumps) > 1 and self._has_several_types(cell)
        ]
        if not cells:
            super().join(test)
            return
        bundle = heap.new_cell(DEAD)
        for outcome in self.outcomes:
            state, *values = (outcome.contents(cell).values[0] for cell in (self.jump, *cells))
            for cell in (self.jump, *cells):
                outcome.writes.pop(id(cell), None)
            outcome.writes[id(bundle)] = bundle, Contents(None, (_bundled(state, values),))
        super().join(test)
        merged = bundle.cell_contents
        heap.write_cell(self.jump, _part(merged, lambda path: path.jump))
        for index, cell in enumerate(cells):
            heap.write_cell(cell, _part(merged, lambda path: path[index]))  # noqa: B023

    def _has_several_types(self, cell: types.CellType) -> bool:
        if not any(id(cell) in outcome.writes for outcome in self.outcomes):
            return False
        options = (option for outcome in self.outcomes for option in _options(outcome, cell))
        leaves = filter(None, (unions.leaf_of(option, 0) for option in options))
        return len({leaf.type for leaf in leaves if isinstance(leaf.type, ScalarType)}) > 1


def _options(outcome: scopes.Outcome, cell: types.CellType) -> list[Any]:
    return options_in(outcome.contents(cell).values)


def _bundled(state: Any, values: list[Any]) -> Any:
    if type(state) is not Choice:
        return DEAD if state is DEAD else make_tuple(_BUNDLES[state], *values)

    def on_path(value: Any, index: int) -> Any:
        shares_tag = type(value) is Choice and value.tag.value is state.tag.value
        return value.options[index] if shares_tag else value

    options = enumerate(state.options)
    paths = [_bundled(jump, [on_path(value, index) for value in values]) for index, jump in options]
    return Choice(state.tag, paths)


def _part(merged: Any, take: Any) -> Any:
    if type(merged) is not Choice:
        return take(merged)
    return narrow(Choice(merged.tag, [take(path) for path in merged.options]))
