"""Lets a number keep its type on each path, at no cost in the loop that changes it.

    total = 0                  total: a tag, and one float64, which is 0.0 where the tag says "0"
    for v in x:          ->    for v in x:
        total += v                 tag, value = "float64", value + v

A number *rides* on another variant of its union if that one's IR value can hold it exactly: a
constant that fits, or a Python number of the same dtype. An operation on the `Choice` is staged for
each option as usual. If the carrier's code, given the rider's value, is just the rider's code, then
it serves both and the branch goes. Only the tag is left, for whoever asks for the type.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

from vitrify import ops
from vitrify.ir import Constant, Node, Region, ScalarType, Type, Undefined, Value, fits_exactly
from vitrify.staging.core.choices import meaning_of
from vitrify.staging.core.emission import folded
from vitrify.staging.core.trace import state
from vitrify.staging.core.values import Staged, are_identical

_KINDS = "buifc"  # A constant rides only on a later kind, or its own.
# To these a Python number is not the NumPy scalar of its dtype.
_SEE_CLASSES = (ops.HOST, ops.BOX, ops.ATEN)


class _Known(dict[Value, dict[int, dict[Value, Constant]]]):
    """By tag and rider: the values that then equal a constant."""


def can_ride(kind: Type, constant: Any, carrier: Type) -> bool:
    """`constant` is None for a number that varies."""
    if not (isinstance(kind, ScalarType) and isinstance(carrier, ScalarType)):
        return False
    if kind.dtype == carrier.dtype:
        return kind.python and not carrier.python
    own, other = (_KINDS.index(each.dtype.kind.replace("u", "i")) for each in (kind, carrier))
    return constant is not None and 0 < own <= other and fits_exactly(constant, carrier.dtype)


def note(tag: Value, index: int, rider: Any, carriers: Sequence[Staged]) -> None:
    if carriers:
        known = state(_Known).setdefault(tag, {}).setdefault(index, {})
        for carrier in () if isinstance(rider, Staged) else carriers:
            known[carrier.value] = Constant(carrier.python_class(rider))


def known_values(tag: Value, index: int) -> dict[Value, Constant]:
    return state(_Known).get(tag, {}).get(index, {})


def stand_in(value: Value, known: dict[Value, Constant]) -> Value:
    """The value itself, or for a constant one of these that equals it."""
    alike = (each for each in known if each.type == value.type and _are_equal(known[each], value))
    return next(alike, value)


def serving_both(condition: Value, arms: Sequence[Region]) -> Region | None:
    """The arm of a branch on a tag that would do for the other arm too, if there is one."""
    tag, *taken = meaning_of(condition)
    for indices, special, general in zip(taken, arms, reversed(arms), strict=True):
        known = state(_Known).get(tag, {}).get(min(indices)) if len(indices) == 1 else None
        if known is not None and _covers(general, special, known):
            return general
    return None


def _is_relabelling(node: Node) -> bool:
    """Whether it only turns a Python number into NumPy's scalar of that dtype, or the reverse."""
    if node.op is not ops.CAST or not isinstance(source := node.operands[0].type, ScalarType):
        return False
    return bool(source.dtype == node.attributes["dtype"])


def _unlabelled(value: Value) -> Value:
    while value.producer and _is_relabelling(value.producer):
        value = value.producer.operands[0]
    return value


def _are_equal(left: Value, right: Value) -> bool:
    if not (isinstance(left, Constant) and isinstance(right, Constant)):
        return left is right
    if not (isinstance(left.type, ScalarType) and isinstance(right.type, ScalarType)):
        return left.value is right.value
    return are_identical(left.type.dtype.type(left.value), right.type.dtype.type(right.value))


def _covers(general: Region, special: Region, known: dict[Value, Constant]) -> bool:
    """Whether one region does what the other does, once these values are put in."""
    if general.results is None or special.results is None:
        return False
    counterparts: dict[Value, Value] = dict(known)

    def counterpart(value: Value) -> Value:
        return counterparts.get(value := _unlabelled(value), value)

    def agree(ours: Sequence[Value], theirs: Sequence[Value]) -> bool:
        return len(ours) == len(theirs) and all(
            isinstance(other, Undefined) or _are_equal(counterpart(own), _unlabelled(other))
            for own, other in zip(ours, theirs, strict=True)
        )

    others = itertools.filterfalse(_is_relabelling, special.nodes)
    for node in itertools.filterfalse(_is_relabelling, general.nodes):
        results = _worked_out(node, list(map(counterpart, node.operands)))
        if results is None:
            other = next(others, None)
            if other is None or not (
                _are_alike(node, other) and agree(node.operands, other.operands)
            ):
                return False
            results = other.results
        counterparts.update(zip(node.results, results, strict=True))
    return next(others, None) is None and agree(general.results, special.results)


def _worked_out(node: Node, operands: list[Value]) -> Sequence[Value] | None:
    if node.op is ops.CHECK:
        return [] if getattr(operands[0], "value", False) else None
    typed = (
        Constant(own.type.python_class(each.value))
        if isinstance(each, Constant) and isinstance(own.type, ScalarType)
        else each
        for own, each in zip(node.operands, operands, strict=True)
    )
    return folded(dataclasses.replace(node, operands=list(typed)))


def _are_alike(left: Node, right: Node) -> bool:
    if left.op is not right.op or left.regions or left.op in _SEE_CLASSES:
        return False
    if left.op is ops.LITERAL or left.op.raises(left) != left.op.raises(right):
        return False
    if left.op is ops.CAST:
        return bool(left.attributes["dtype"] == right.attributes["dtype"])
    return left.attributes == right.attributes
