"""How Python values cross the edge of a region.

A *form* describes every value that a variable may hold there, as a tuple of alternatives. Forms
from several paths are joined; each path then lowers its value to the same flat list of IR values,
and the other side lifts that list back into one Python value. With several alternatives the list
starts with a tag and the value is a `Choice`.

    x = (1, a) on one path, None on the other   ->   [tag, a's array]   and   Choice((1, a'), None)

Objects from before the region keep their identity. A mutable one made inside is matched with its
counterpart by the place where it was first found, and its contents are joined once, in a table of
their own, so that two variables that share it still do afterwards.
"""

from __future__ import annotations

import types
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from vitrify import ir, ops
from vitrify.ir import BOOL, INT, OBJECT, Constant, ScalarType, Type, Undefined, Value
from vitrify.signature import objects
from vitrify.signature.markers import DEAD
from vitrify.signature.objects import Contents, contents_of, restore
from vitrify.staging.core import heap
from vitrify.staging.core.choices import negate, tag_constant, tag_is
from vitrify.staging.core.emission import converted, emit, operand
from vitrify.staging.core.heap import RebuiltRecords
from vitrify.staging.core.protocols import Site, StagedContainer, SymbolicIterator
from vitrify.staging.core.trace import current, state
from vitrify.staging.core.values import Choice, Conflict, Staged, are_identical

_VARIES = object()
_MOST_STRINGS = 12
SPENT_ITERATOR = Conflict(
    "This iterator was made inside a branch or loop that depends on array values.",
    "Turn it into a list there, or use it up there.",
)


@dataclass(frozen=True, eq=False)
class Same:
    """The very same object on every path."""

    thing: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and are_identical(self.thing, other.thing)


@dataclass(frozen=True, eq=False)
class Leaf:
    """One IR value, or none at all while every path has the constant or older value `same`."""

    type: Type
    known_class: Any = None
    same: Any = _VARIES

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Leaf)
            and (self.type, self.known_class) == (other.type, other.known_class)
            and are_identical(self.same, other.same)
        )


@dataclass(frozen=True)
class Parts:
    """A tuple or another immutable record."""

    rebuild: Callable[..., Any]
    layout: tuple[Any, ...]
    forms: tuple[Form, ...]
    sites: frozenset[Site] = frozenset()  # of a staged list


@dataclass(frozen=True)
class Fresh:
    """A mutable object made inside the region."""

    path: tuple[Any, ...]
    kind: type
    layout: Hashable
    site: Site = field(compare=False)


Alternative: TypeAlias = Same | Leaf | Parts | Fresh
Form: TypeAlias = tuple[Alternative, ...]
FreshForms: TypeAlias = dict[Fresh, tuple[Form, ...]]


def varying(form: Form) -> Form:
    """The form that staged values have once a loop has replaced them."""
    return tuple(
        Leaf(without_layout(a.type), a.known_class)
        if isinstance(a, Leaf) and isinstance(a.same, Staged)
        else a
        for a in form
    )


def without_layout(kind: Type) -> Type:
    return ir.ArrayType(kind.dtype, kind.shape) if isinstance(kind, ir.ArrayType) else kind


def join(left: Form, right: Form) -> Form:
    if not left or left == right:
        return right
    joined = list(left)
    for new in right:
        for index, old in enumerate(joined):
            if (both := _absorb(old, new)) is not None:
                joined[index] = both
                break
        else:
            joined.append(new)
    return tuple(joined)


def join_each(left: tuple[Form, ...], right: tuple[Form, ...]) -> tuple[Form, ...]:
    return tuple(join(a, b) for a, b in zip(left, right, strict=True))


def join_fresh(left: FreshForms, right: FreshForms) -> FreshForms:
    shared = {key: join_each(left[key], right[key]) for key in left if key in right}
    return left | right | shared


def _absorb(old: Alternative, new: Alternative) -> Alternative | None:
    if old == new:
        return old
    if isinstance(old, Leaf) and isinstance(new, Leaf):
        common = common_type(old, new)
        known_class = old.known_class if old.known_class is new.known_class else None
        return None if common is None else Leaf(without_layout(common), known_class)
    if isinstance(old, Parts) and isinstance(new, Parts) and _are_alike(old, new):
        parts = join_each(old.forms, new.forms)
        return Parts(old.rebuild, old.layout, parts, old.sites | new.sites)
    if isinstance(old, Leaf) and old.type == OBJECT and old.same is _VARIES and _is_text(new):
        return old if old.known_class is str else Leaf(OBJECT)
    return None


def _are_alike(left: Parts, right: Parts) -> bool:
    same_class = left.rebuild == right.rebuild and left.layout == right.layout
    return same_class and len(left.forms) == len(right.forms)


def _is_text(alternative: Alternative) -> bool:
    return isinstance(alternative, Same) and type(alternative.thing) is str


def with_open_text(form: Form) -> Form:
    """Any string in place of many particular ones, so that a loop that builds one settles."""
    if sum(map(_is_text, form)) <= _MOST_STRINGS:
        return form
    return join((Leaf(OBJECT, str),), form)


def common_type(left: Leaf, right: Leaf) -> Type | None:
    """Scalars get their common type, unless a value could not be kept in it."""
    a, b = left.type, right.type
    if a == b or not (isinstance(a, ScalarType) and isinstance(b, ScalarType)):
        return ir.join(a, b)
    if (a.dtype.kind == "b") != (b.dtype.kind == "b"):
        return None
    common = current().library.common_type(a, b)
    if a.dtype.kind in "iu" and b.dtype.kind in "iu":
        return common if common.dtype.kind != "f" and _fit(common, left, right) else None
    return common


def _fit(common: ScalarType, *leaves: Leaf) -> bool:
    bounds = np.iinfo(common.dtype)
    return common.dtype == INT.dtype or all(
        leaf.type != INT or (type(leaf.same) is int and bounds.min <= leaf.same <= bounds.max)
        for leaf in leaves
    )


def leaf_of(value: Any, since: float) -> Leaf | None:
    if isinstance(value, Staged):
        return Leaf(value.type, value.known_class, value if value.created < since else _VARIES)
    kind = ir.type_of(value)
    return Leaf(kind, None, value) if isinstance(kind, ScalarType) else None


class Departure:
    """The values that one path carries out of a region, which began at the time `since`."""

    def __init__(self, since: float) -> None:
        self.since = since
        self.keys: dict[int, Fresh] = {}
        self.objects: dict[Fresh, Any] = {}
        self.fresh: FreshForms = {}

    def describe(self, value: Any, path: tuple[Any, ...]) -> Form:
        if value is DEAD:
            return ()
        if type(value) is not Choice:
            return (self._alternative(value, path),)
        found = tuple(new for option in value.options for new in self.describe(option, path))
        return join(found[:1], found[1:])

    def describe_each(self, values: tuple[Any, ...], path: tuple[Any, ...]) -> tuple[Form, ...]:
        return tuple(self.describe(value, (*path, index)) for index, value in enumerate(values))

    def _alternative(self, value: Any, path: tuple[Any, ...]) -> Alternative:
        if leaf := leaf_of(value, self.since):
            return leaf
        allocation = heap.allocation_of(value)
        if allocation and allocation.time < self.since and type(value) is types.FunctionType:
            return Same(value)
        if allocation and allocation.escaped and allocation.time > self.since:
            heap.materialize(allocation)
        if allocation and allocation.time > self.since:
            heap.require_unheld(allocation)
        if record := heap.as_record(value):
            sites = value.sites if isinstance(value, StagedContainer) else frozenset()
            if allocation and isinstance(value, StagedContainer):
                allocation.is_merged = True  # It is about to get a second stand-in.
            parts = self.describe_each(record.parts, path)
            return Parts(record.rebuild, record.layout, parts, sites)
        if allocation is None or allocation.time < self.since or isinstance(value, type):
            return Same(value)
        if isinstance(value, SymbolicIterator):
            return Same(SPENT_ITERATOR)
        if id(value) not in self.keys:
            layout, values = contents_of(value)
            while (key := Fresh(path, type(value), layout, allocation.site)) in self.objects:
                path = (*path, None)
            self.keys[id(value)], self.objects[key] = key, value
            self.fresh[key] = self.describe_each(values, path)
        return self.keys[id(value)]

    def lower(self, value: Any, form: Form) -> list[Value]:
        """The IR values that stand for `value`. Conversions go into the current region."""
        if self._keeps_its_tag(value, form):
            parts = zip(value.options, form, strict=False)
            flat = [value.tag.value, *(v for pair in parts for v in self._lower_as(*pair))]
            rest = form[len(value.options) :]
            return flat + [Undefined(kind) for other in rest for kind in _types_of(other)]
        options = list(_options(value))
        chosen: dict[int, list[Value]] = {}
        tag: Value | None = None
        for option, is_taken in options:
            own = self._alternative(option, ())
            index = _index_in(form, own)
            values = self._lower_as(option, form[index])
            new_tag: Value = tag_constant(index, len(form))
            if tag is not None:
                taken = is_taken()
                new_tag = _select(taken, new_tag, tag) if len(form) > 1 else new_tag
                if index in chosen:
                    pairs = zip(values, chosen[index], strict=True)
                    values = [_select(taken, new, old) for new, old in pairs]
            chosen[index], tag = values, new_tag
        flat = [] if len(form) < 2 else [tag or Undefined(_tag_type(form))]
        for index, alternative in enumerate(form):
            flat += chosen.get(index) or map(Undefined, _types_of(alternative))
        return flat

    def _keeps_its_tag(self, value: Any, form: Form) -> bool:
        """Whether this is a `Choice` whose options are the first alternatives, in order."""
        if type(value) is not Choice or not 2 < len(value.options) <= len(form):
            return False
        return all(
            option is not DEAD
            and type(option) is not Choice
            and _absorb(known, self._alternative(option, ())) == known
            for option, known in zip(value.options, form, strict=False)
        )

    def lower_each(self, values: tuple[Any, ...], forms: tuple[Form, ...]) -> list[Value]:
        return [flat for pair in zip(values, forms, strict=True) for flat in self.lower(*pair)]

    def lower_fresh(self, fresh: FreshForms) -> list[Value]:
        flat = []
        for key, forms in fresh.items():
            present = key in self.objects
            values = contents_of(self.objects[key]).values if present else (DEAD,) * len(forms)
            flat += self.lower_each(values, forms)
        return flat

    def _lower_as(self, value: Any, alternative: Alternative) -> list[Value]:
        if isinstance(alternative, Leaf) and alternative.same is _VARIES:
            return [converted(value, alternative.type)]
        if isinstance(alternative, Parts):
            record = heap.as_record(value)
            assert record is not None
            return self.lower_each(record.parts, alternative.forms)
        return []


def _index_in(form: Form, own: Alternative) -> int:
    """The alternative that holds a value: its own, or else the first that covers it."""
    if own in form:
        return form.index(own)
    covering = [i for i, known in enumerate(form) if _absorb(known, own) == known]
    return (covering or [i for i, known in enumerate(form) if _absorb(known, own)])[0]


def _options(value: Any) -> Iterator[tuple[Any, Callable[[], Any]]]:
    """Each value that this may be, with a way to stage the test for it."""
    if type(value) is not Choice:
        if value is not DEAD:
            yield value, lambda: True
        return
    for index, option in enumerate(value.options):
        for inner, is_taken in _options(option):

            def both(index: int = index, is_taken: Callable[[], Any] = is_taken) -> Any:
                outer, test = tag_is(value, index), is_taken()
                return outer if test is True else emit(ops.ELEMENTWISE["logical_and"], outer, test)

            yield inner, both


def _select(condition: Staged, new: Value, old: Value) -> Value:
    if isinstance(new, Undefined) or isinstance(old, Undefined):
        return old if isinstance(new, Undefined) else new
    if is_constant(new, True) and is_constant(old, False):
        return condition.value
    if is_constant(new, False) and is_constant(old, True):
        return operand(negate(condition))
    if isinstance(new.type, ScalarType):
        return converted(emit(ops.WHERE, condition, new, old), new.type)
    trace = current()
    arms = (ir.Region(results=[new]), ir.Region(results=[old]))
    return trace.append(trace.make(ops.IF, [condition.value], *arms)).result


def is_constant(value: Value, expected: bool) -> bool:
    return isinstance(value, Constant) and value.value is expected


def _tag_type(form: Form) -> Type:
    return BOOL if len(form) == 2 else INT


def flat_types(form: Form) -> list[Type]:
    tag = [_tag_type(form)] if len(form) > 1 else []
    return tag + [kind for alternative in form for kind in _types_of(alternative)]


def _types_of(alternative: Alternative) -> list[Type]:
    if isinstance(alternative, Leaf) and alternative.same is _VARIES:
        return [alternative.type]
    if isinstance(alternative, Parts):
        return [kind for form in alternative.forms for kind in flat_types(form)]
    return []


def _merged(thing: Any, site: Site = None) -> Any:
    current().allocations[id(heap.register(thing, site))].is_merged = True
    return thing


class Arrival:
    """Builds Python values from forms, taking the IR values in the order `lower` gives them."""

    def __init__(self, fresh: FreshForms, take: Callable[[Type], Value]) -> None:
        self.fresh, self.take = fresh, take
        self.objects = {key: _merged(objects.blank(key.kind), key.site) for key in fresh}

    def lift(self, form: Form) -> Any:
        if len(form) < 2:
            return self._lift(form[0]) if form else DEAD
        tag = current().library.wrap(self.take(_tag_type(form)))
        return Choice(tag, [self._lift(alternative) for alternative in form])

    def lift_each(self, forms: tuple[Form, ...]) -> tuple[Any, ...]:
        return tuple(self.lift(form) for form in forms)

    def lift_fresh(self) -> None:
        for key, forms in self.fresh.items():
            restore(self.objects[key], Contents(key.layout, self.lift_each(forms)))

    def _lift(self, alternative: Alternative) -> Any:
        if isinstance(alternative, Same):
            return alternative.thing
        if isinstance(alternative, Fresh):
            return self.objects[alternative]
        if isinstance(alternative, Parts):
            thing = alternative.rebuild(*alternative.layout, *self.lift_each(alternative.forms))
            if type(thing) is not types.FunctionType:
                state(RebuiltRecords)[id(thing)] = thing, None
            if isinstance(thing, StagedContainer):
                thing.sites = alternative.sites
            return (
                _merged(thing) if isinstance(thing, types.FunctionType | StagedContainer) else thing
            )
        if alternative.same is not _VARIES:
            return alternative.same
        staged = current().library.wrap(self.take(alternative.type))
        staged.known_class = alternative.known_class if alternative.type == OBJECT else None
        return staged
