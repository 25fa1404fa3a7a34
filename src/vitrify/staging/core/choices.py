"""Tests on a `Choice`, and what a region knows about one because of the tests that led to it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from vitrify import ops
from vitrify.ir import BOOL, Constant, ScalarType, Value
from vitrify.signature.markers import DEAD
from vitrify.staging.core.emission import compute, emit, stage
from vitrify.staging.core.trace import Scope, current, state
from vitrify.staging.core.values import Choice, Staged, unwrap


def possible_options(choice: Choice, *closed: Scope) -> dict[int, Any]:
    options = {index: option for index, option in enumerate(choice.options) if option is not DEAD}
    if choice.tag.type == BOOL:  # It may be a test on another tag, and known through that one.
        outcome = known_outcome(choice.tag.value, *closed)
        return {index: options[index] for index in options if outcome in (None, index == 0)}
    for scope in (*current().scopes, *closed):
        if (possible := scope.possible.get(choice.tag.value)) is not None:
            options = {index: options[index] for index in options if index in possible}
    return options


def narrow(value: Any, *closed: Scope) -> Any:
    """Drop the options that cannot hold here. With one left, that is the value."""
    if type(value) is not Choice:
        return value
    return restrict(value, possible_options(value, *closed))


def restrict(choice: Choice, options: dict[int, Any]) -> Any:
    remaining = list(options.values())
    if all(option is remaining[0] for option in remaining):
        return narrow(remaining[0]) if remaining else DEAD
    return Choice(choice.tag, [options.get(index, DEAD) for index in range(len(choice.options))])


def map_options(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) is not Choice:
        return change(value)
    options = possible_options(value)
    return restrict(value, {index: map_options(options[index], change) for index in options})


def tag_constant(index: int, count: int) -> Constant:
    return Constant(index == 0 if count == 2 else index)


def tag_is(choice: Choice, index: int) -> Staged:
    if choice.tag.type != BOOL:
        return compute("equal", choice.tag, index)
    return stage(negate(choice.tag)) if index else choice.tag


def holds(value: Any, predicate: Callable[[Any], bool]) -> Any:
    """Whether the predicate is true of the value: a bool, or a staged one for a `Choice`."""
    if type(value) is not Choice:
        return predicate(value)
    options = possible_options(value)
    return one_of(value, frozenset(i for i in options if predicate(options[i])))


def one_of(choice: Choice, indices: frozenset[int]) -> Any:
    others = frozenset(possible_options(choice)) - indices
    if not others or not indices:
        return not others
    first, *rest = sorted(indices)
    test = tag_is(choice, first)
    for index in rest:
        test = compute("logical_or", test, tag_is(choice, index))
    if choice.tag.type != BOOL:
        state(_Tests)[test.value] = (choice.tag.value, indices, others)
    return unwrap(test)


def negate(condition: Any) -> Any:
    if not isinstance(condition, Staged):
        return not condition
    producer = condition.value.producer
    if producer and producer.op.name == "logical_not" and producer.operands[0].type == BOOL:
        return stage(producer.operands[0])
    opposite = compute("logical_not", condition)
    if opposite.type != BOOL:
        opposite = emit(ops.CAST, opposite, dtype=BOOL.dtype, python=True)
    return unwrap(opposite)


def meaning_of(condition: Value) -> tuple[Value, frozenset[int], frozenset[int]]:
    """The tag that a condition tests, with its possible options if true and if false."""
    if condition in state(_Tests):
        return state(_Tests)[condition]
    node = condition.producer
    if node and node.op.name in ("logical_not", "cast") and _is_bool(node.operands[0]):
        tag, if_true, if_false = meaning_of(node.operands[0])
        return (tag, if_true, if_false) if node.op is ops.CAST else (tag, if_false, if_true)
    return condition, frozenset({0}), frozenset({1})


def _is_bool(value: Value) -> bool:
    return isinstance(value.type, ScalarType) and value.type.dtype == BOOL.dtype


def assume(condition: Value, outcome: bool) -> None:
    """Record that the rest of the current scope runs only if the condition has this outcome."""
    possible = current().scope.possible
    tag, if_true, if_false = meaning_of(condition)
    allowed = if_true if outcome else if_false
    possible[tag] = possible.get(tag, allowed) & allowed


def known_outcome(condition: Value, *closed: Scope) -> bool | None:
    """The outcome of a condition, if a test that led here has settled it."""
    tag, if_true, if_false = meaning_of(condition)
    for scope in (*current().scopes, *closed):
        if possible := scope.possible.get(tag):
            if not possible & if_false:
                return True
            if not possible & if_true:
                return False
    return None


class _Tests(dict[Value, tuple[Value, frozenset[int], frozenset[int]]]):
    """The tag that each condition tests, with its possible options if true and if false."""
