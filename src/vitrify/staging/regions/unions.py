"""How Python values cross the edge of a region.

A *union* describes every value that a variable may hold there, as a tuple of *variants*. The unions
of several paths are joined. Each path then packs its value into the same flat list of IR values,
and the other side unpacks that list into one Python value. With several variants the list starts
with a tag and the value is a `Choice`. No value is ever converted to another path's type.

    x = (1, a) on one path, None on the other   ->   [tag, a's array]   and   Choice((1, a'), None)

Objects from before the region keep their identity. A mutable one made inside is matched with its
counterpart by the place where it was first found, and its contents are joined once, in a table of
their own, so that two variables that share it still do afterwards.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import field
from typing import Any, TypeAlias

from vitrify import ir
from vitrify.ir import BOOL, INT, OBJECT, ScalarType, Type
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.staging.core.protocols import Site
from vitrify.staging.core.values import Staged, are_identical
from vitrify.staging.regions import riders

VARIES = object()
_MOST_STRINGS = 12


@lazy_dataclass(frozen=True, eq=False)
class Same:
    """The very same object on every path."""

    thing: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and are_identical(self.thing, other.thing)


@lazy_dataclass(frozen=True, eq=False)
class Leaf:
    """One IR value, or none at all while every path has the constant or older value `same`."""

    type: Type
    known_class: Any = None
    same: Any = VARIES

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Leaf)
            and (self.type, self.known_class) == (other.type, other.known_class)
            and are_identical(self.same, other.same)
        )


@lazy_dataclass(frozen=True)
class Parts:
    """A tuple or another immutable record."""

    rebuild: Callable[..., Any]
    layout: tuple[Any, ...]
    fields: tuple[Union, ...]
    sites: frozenset[Site] = frozenset()  # of a staged list


@lazy_dataclass(frozen=True)
class Fresh:
    """A mutable object made inside the region."""

    path: tuple[Any, ...]
    kind: type
    layout: Hashable
    site: Site = field(compare=False)


Variant: TypeAlias = Same | Leaf | Parts | Fresh
Union: TypeAlias = tuple[Variant, ...]
FreshUnions: TypeAlias = dict[Fresh, tuple[Union, ...]]


def varying(union: Union) -> Union:
    """The union that staged values have once a loop has replaced them."""
    return tuple(
        Leaf(without_layout(a.type), a.known_class)
        if isinstance(a, Leaf) and isinstance(a.same, Staged)
        else a
        for a in union
    )


def without_layout(kind: Type) -> Type:
    return ir.ArrayType(kind.dtype, kind.shape) if isinstance(kind, ir.ArrayType) else kind


def join(left: Union, right: Union) -> Union:
    if not left or left == right:
        return right
    joined = list(left)
    for new in right:
        for index, old in enumerate(joined):
            if (both := absorb(old, new)) is not None:
                joined[index] = both
                break
        else:
            joined.append(new)
    return tuple(map(functools.partial(_with_room_for, joined), joined))


def join_each(left: tuple[Union, ...], right: tuple[Union, ...]) -> tuple[Union, ...]:
    return tuple(join(a, b) for a, b in zip(left, right, strict=True))


def join_fresh(left: FreshUnions, right: FreshUnions) -> FreshUnions:
    shared = {key: join_each(left[key], right[key]) for key in left if key in right}
    return left | right | shared


def absorb(old: Variant, new: Variant) -> Variant | None:
    if old == new:
        return old
    if isinstance(old, Leaf) and isinstance(new, Leaf):
        common = ir.join(old.type, new.type)
        known_class = old.known_class if old.known_class is new.known_class else None
        return None if common is None else Leaf(without_layout(common), known_class)
    if isinstance(old, Parts) and isinstance(new, Parts) and _are_alike(old, new):
        parts = join_each(old.fields, new.fields)
        return Parts(old.rebuild, old.layout, parts, old.sites | new.sites)
    if isinstance(old, Leaf) and old.type == OBJECT and old.same is VARIES and _is_text(new):
        return old if old.known_class is str else Leaf(OBJECT)
    return None


def _are_alike(left: Parts, right: Parts) -> bool:
    same_class = left.rebuild == right.rebuild and left.layout == right.layout
    return same_class and len(left.fields) == len(right.fields)


def _is_text(variant: Variant) -> bool:
    return isinstance(variant, Same) and type(variant.thing) is str


def with_open_text(union: Union) -> Union:
    """Any string in place of many particular ones, so that a loop that builds one settles."""
    if sum(map(_is_text, union)) <= _MOST_STRINGS:
        return union
    return join((Leaf(OBJECT, str),), union)


def leaf_of(value: Any, since: float) -> Leaf | None:
    if isinstance(value, Staged):
        return Leaf(value.type, value.known_class, value if value.created < since else VARIES)
    kind = ir.type_of(value)
    return Leaf(kind, None, value) if isinstance(kind, ScalarType) else None


def index_in(union: Union, own: Variant) -> int:
    """The variant that holds a value: its own, or else the first that covers it."""
    if own in union:
        return union.index(own)
    covering = [i for i, known in enumerate(union) if absorb(known, own) == known]
    return (covering or [i for i, known in enumerate(union) if absorb(known, own)])[0]


def tag_type(union: Union) -> Type:
    return BOOL if len(union) == 2 else INT


def flat_types(union: Union) -> list[Type]:
    tag = [tag_type(union)] if len(union) > 1 else []
    return tag + [kind for kinds in slot_types(union) for kind in kinds]


def _types_of(variant: Variant) -> list[Type]:
    if isinstance(variant, Leaf) and variant.same is VARIES:
        return [variant.type]
    if isinstance(variant, Parts):
        return [kind for union in variant.fields for kind in flat_types(union)]
    return []


def _with_room_for(union: Sequence[Variant], variant: Variant) -> Variant:
    """Numbers that can share a value get one, even if they need none for their own sake."""
    if not isinstance(variant, Leaf):
        return variant
    rides = isinstance(variant.same, Staged) and any(rides_on(variant, other) for other in union)
    return (
        Leaf(variant.type) if rides or any(rides_on(other, variant) for other in union) else variant
    )


def rides_on(rider: Variant, carrier: Variant) -> bool:
    """Whether the value of one number can hold another's too, as `riders` explains."""
    if not (isinstance(rider, Leaf) and isinstance(carrier, Leaf)):
        return False
    constant = None if rider.same is VARIES or isinstance(rider.same, Staged) else rider.same
    return riders.can_ride(rider.type, constant, carrier.type)


def has_value(variant: Variant) -> bool:
    return isinstance(variant, Leaf) and variant.same is VARIES


def carrier_of(union: Union, index: int) -> int | None:
    """The variant whose value this one uses, for want of its own."""
    carriers = (at for at, other in enumerate(union) if rides_on(union[index], other))
    return next(carriers, None) if has_value(union[index]) else None


def slot_types(union: Union) -> list[list[Type]]:
    """Of the IR values that each variant has to itself."""
    return [
        [] if carrier_of(union, index) is not None else _types_of(variant)
        for index, variant in enumerate(union)
    ]
