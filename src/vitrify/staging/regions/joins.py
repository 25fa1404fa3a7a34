"""Joins the states in which the two regions of an `if` or a `try` ended."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from types import CellType
from typing import Any

from vitrify import ops
from vitrify.ir import BOOL, Value
from vitrify.signature.markers import DEAD
from vitrify.signature.objects import Contents, cell_value
from vitrify.staging.core.choices import known_outcome
from vitrify.staging.core.seams import Seams
from vitrify.staging.core.trace import current, state
from vitrify.staging.core.values import Staged
from vitrify.staging.regions import optional_keys, packing, riders, scopes, unions
from vitrify.staging.regions.packing import is_bool_constant
from vitrify.staging.regions.scopes import Outcome, append_control, appending_to


def _written_objects(outcomes: Sequence[Outcome]) -> list[Any]:
    return list({key: w[0] for outcome in outcomes for key, w in outcome.writes.items()}.values())


def _changes_nothing(thing: Any, states: Sequence[Contents]) -> bool:
    """Whether each path left this variable as it was, or will not read it again."""
    if type(thing) is not CellType:
        return False
    before = cell_value(thing)
    left = [each.values[0] for each in states if each.values[0] is not DEAD]
    return bool(left) and all(value is before for value in left)


def _settled_truth(states: Sequence[Contents], outcomes: Sequence[Outcome]) -> bool | None:
    """As in `a and False`, where the other path leaves `a`, and has found it false."""
    found = set()
    for values, outcome in zip((each.values for each in states), outcomes, strict=True):
        value = values[0] if len(values) == 1 else None
        if isinstance(value, Staged) and value.type == BOOL:
            value = known_outcome(value.value, outcome.scope)
        found.add(value if type(value) is bool else None)
    return found.pop() if len(found) == 1 else None


def merge(op: Any, operands: list[Value], outcomes: Sequence[Outcome]) -> None:
    """Add an `if` or a `try`, and leave in each written object what either region left there."""
    ending = [outcome for outcome in outcomes if not outcome.diverged]
    optional_keys.split_dicts(_written_objects(ending), ending)
    packers = [packing.Packer(outcome.scope.start) for outcome in ending]
    written = [(thing, [o.contents(thing) for o in ending]) for thing in _written_objects(ending)]
    merged = []
    growth = state(Seams).growth
    for thing, states in growth.with_common_layouts(written, [each.scope for each in outcomes]):
        if _changes_nothing(thing, states):
            continue
        if (truth := _settled_truth(states, ending)) is not None and type(thing) is CellType:
            states = [Contents(None, (truth,))] * len(states)
            for outcome in ending:
                outcome.writes[id(thing)] = thing, states[0]
        described = [
            packer.describe_each(each.values, (id(thing),))
            for packer, each in zip(packers, states, strict=True)
        ]
        # With the longest union first, a value of many options keeps its tag.
        by_path = (sorted(paths, key=_many_first) for paths in zip(*described, strict=True))
        joined = tuple(functools.reduce(unions.join, paths) for paths in by_path)
        merged.append((thing, states[0].layout, joined))
    fresh: unions.FreshUnions = {}
    for packer in packers:
        fresh = unions.join_fresh(fresh, packer.fresh)

    for outcome, packer in zip(ending, packers, strict=True):
        results: list[Value] = []
        with appending_to(outcome.scope.region):
            for thing, _, joined in merged:
                results += packer.pack_each(outcome.contents(thing).values, joined)
            outcome.scope.region.results = results + packer.pack_fresh(fresh)

    values = iter(_add_node(op, operands, outcomes))
    unpacker = packing.Unpacker(fresh, lambda _: next(values))
    for thing, layout, joined in merged:
        scopes.write(thing, Contents(layout, unpacker.unpack_each(joined)))
    unpacker.unpack_fresh()
    growth.after_region()


def _many_first(union: unions.Union) -> int:
    return -len(union) if len(union) > 2 else 0


def _add_node(op: Any, operands: list[Value], outcomes: Sequence[Outcome]) -> list[Value]:
    """Results that only repeat a branch's condition are left out of the node."""
    first, second = regions = [outcome.scope.region for outcome in outcomes]
    repeats: list[bool] = []
    if op is ops.IF and first.results is not None and second.results is not None:
        pairs = list(zip(first.results, second.results, strict=True))
        repeats = [is_bool_constant(a, True) and is_bool_constant(b, False) for a, b in pairs]
        kept = [pair for pair, repeat in zip(pairs, repeats, strict=True) if not repeat]
        first.results, second.results = [a for a, _ in kept], [b for _, b in kept]
    results: list[Value] = []
    if op is ops.IF and (general := riders.serving_both(operands[0], regions)):
        current().scope.region.nodes += general.nodes
        results = general.results or []
    elif first.nodes or second.nodes or first.results:
        results = append_control(current().make(op, operands, *regions), outcomes).results
    if not any(repeats):
        return results
    remaining = iter(results)
    return [operands[0] if repeat else next(remaining) for repeat in repeats]
