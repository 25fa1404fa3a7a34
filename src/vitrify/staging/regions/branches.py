"""`if` on a value that is known now or only at run time.

    branch = Branch(condition)
    if branch.arm(True):
        with branch: ...
    if branch.arm(False):
        with branch: ...
    branch.merge()

A known condition runs one arm as plain Python. A staged one runs both, each from the same state.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import CellType
from typing import Any, Concatenate, ParamSpec

from vitrify import ops
from vitrify.ir import BOOL, Region, Value
from vitrify.signature.markers import DEAD, UNBOUND
from vitrify.signature.objects import cell_value
from vitrify.staging.core import exceptions, heap
from vitrify.staging.core.choices import (
    assume,
    holds,
    known_outcome,
    narrow,
    one_of,
    possible_options,
)
from vitrify.staging.core.emission import converted
from vitrify.staging.core.recovery import Recovery
from vitrify.staging.core.trace import Scope, current, state
from vitrify.staging.core.values import Choice, Staged, unwrap
from vitrify.staging.regions import joins, scopes


class Branch:
    def __init__(self, condition: Any, dead: Sequence[CellType] = ()) -> None:
        """`dead` are variables that the arms may assign and nothing reads afterwards."""
        self.trace, self.dead = current(), dead
        self.place = self.trace.place
        self.arms: dict[bool, scopes.Outcome] = {}
        self.taken = True
        self.test: Value | None = None
        assert type(condition) is not Choice, "a condition is one bool, staged or not"
        self.known = unwrap(condition) if isinstance(condition, Staged) else condition
        if isinstance(self.known, Staged):
            self.test = converted(condition, BOOL)
            if (outcome := known_outcome(self.test)) is not None:
                self.test, self.known = None, outcome

    def arm(self, taken: bool) -> bool:
        self.taken = taken
        return self.test is not None or bool(self.known) is taken

    def __enter__(self) -> None:
        if self.test is not None:
            scopes.open_scope(Scope(condition=self.test))
            assume(self.test, self.taken)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if self.test is None or not exceptions.ends_region(error):
            return False
        for cell in self.dead:
            heap.write_cell(cell, DEAD)
        self.arms[self.taken] = scopes.close_scope(error)
        return True

    def merge(self) -> None:
        if self.test is None:
            return
        self.trace.place = self.place
        for taken in {True, False} - self.arms.keys():
            self.arm(taken)
            with self:
                pass
        first, second = self.outcomes = self.arms[True], self.arms[False]
        if first.diverged == second.diverged:
            self.join(self.test)
            return
        # Only one arm goes on, so it needs no region and its values need no merging.
        arms = [o.scope.region if o.diverged else Region(results=[]) for o in self.outcomes]
        self.trace.append(self.trace.make(ops.IF, [self.test], *arms))
        scopes.splice(second if first.diverged else first)

    def join(self, test: Value) -> None:
        joins.merge(ops.IF, [test], self.outcomes)


def branch(condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """`then() if condition else otherwise()`, for a condition that is a bool, staged or not."""
    result = heap.new_cell(DEAD)
    staged = Branch(condition)
    for taken, arm in ((True, then), (False, otherwise)):
        if staged.arm(taken):
            with staged:
                heap.write_cell(result, arm())
    staged.merge()
    return cell_value(result)


def for_each_option(choice: Choice, action: Callable[[Any], Any]) -> Any:
    """Stage `action` once for each thing that the choice may be, and merge the results."""
    value = narrow(choice)
    if type(value) is not Choice:
        return action(value)
    indices = sorted(possible_options(value))
    state(Recovery).note_options(len(indices), current().place.location)
    first_half = one_of(value, frozenset(indices[: len(indices) // 2]))

    def narrowed() -> Any:
        return for_each_option(value, action)

    return branch(first_half, narrowed, narrowed)


def unless_missing(value: Any, missing: Callable[[], Any]) -> Any:
    """The value, or on the paths where it is UNBOUND what `missing` gives."""
    if type(value) is not Choice:
        return missing() if value is UNBOUND else value
    is_missing = holds(value, lambda option: option is UNBOUND)
    return branch(is_missing, missing, lambda: value)


_P = ParamSpec("_P")


def per_option(
    function: Callable[Concatenate[Any, _P], Any],
) -> Callable[Concatenate[Any, _P], Any]:
    """Lets a rule take any first argument: it is staged once for each thing that this may be."""

    @functools.wraps(function)
    def split(first: Any, /, *args: _P.args, **kwargs: _P.kwargs) -> Any:
        if type(first) is not Choice:
            return function(first, *args, **kwargs)
        return for_each_option(first, lambda option: function(option, *args, **kwargs))

    return split


def for_each_combination(values: Sequence[Any], action: Callable[..., Any]) -> Any:
    """Stage `action(*values)` once for each combination of things that they may be."""
    values = tuple(map(narrow, values))
    for value in values:
        if type(value) is Choice:
            return for_each_option(value, lambda _: for_each_combination(values, action))
    return action(*values)
