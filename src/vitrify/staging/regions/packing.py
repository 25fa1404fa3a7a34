"""Turns Python values into the IR values that their unions call for, and back."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterator
from typing import Any

from vitrify import ir, ops
from vitrify.ir import OBJECT, Constant, ScalarType, Type, Undefined, Value
from vitrify.signature import objects
from vitrify.signature.markers import DEAD
from vitrify.signature.objects import Contents, contents_of, restore
from vitrify.staging.core import heap
from vitrify.staging.core.choices import negate, tag_constant, tag_is
from vitrify.staging.core.emission import converted, emit, operand, stage
from vitrify.staging.core.heap import RebuiltRecords
from vitrify.staging.core.protocols import Site, StagedContainer, SymbolicIterator
from vitrify.staging.core.trace import current, state
from vitrify.staging.core.values import Choice, Conflict, Staged
from vitrify.staging.regions import riders
from vitrify.staging.regions.unions import (
    VARIES,
    Fresh,
    FreshUnions,
    Leaf,
    Parts,
    Same,
    Union,
    Variant,
    absorb,
    carrier_of,
    has_value,
    index_in,
    join,
    leaf_of,
    rides_on,
    slot_types,
    tag_type,
)

SPENT_ITERATOR = Conflict(
    "This iterator was made inside a branch or loop that depends on array values.",
    "Turn it into a list there, or use it up there.",
)


class Packer:
    """The values that one path carries out of a region, which began at the time `since`."""

    def __init__(self, since: float) -> None:
        self.since = since
        self.keys: dict[int, Fresh] = {}
        self.objects: dict[Fresh, Any] = {}
        self.fresh: FreshUnions = {}

    def describe(self, value: Any, path: tuple[Any, ...]) -> Union:
        if value is DEAD:
            return ()
        if type(value) is not Choice:
            return (self._variant(value, path),)
        found = tuple(new for option in value.options for new in self.describe(option, path))
        return join(found[:1], found[1:])

    def describe_each(self, values: tuple[Any, ...], path: tuple[Any, ...]) -> tuple[Union, ...]:
        return tuple(self.describe(value, (*path, index)) for index, value in enumerate(values))

    def _variant(self, value: Any, path: tuple[Any, ...]) -> Variant:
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

    def pack(self, value: Any, union: Union) -> list[Value]:
        """The IR values that stand for `value`. Conversions go into the current region."""
        types = slot_types(union)
        slots: list[list[Value]] = [list(map(Undefined, kinds)) for kinds in types]
        keeps_tag = self._keeps_its_tag(value, union)
        tag: Value = value.tag.value if keeps_tag else Undefined(tag_type(union))
        for option, is_taken, stand_ins in _options(value):
            index, taken = index_in(union, self._variant(option, ())), functools.cache(is_taken)
            if len(union) > 1 and not keeps_tag:
                tag = _select(taken, tag_constant(index, len(union)), tag)
            for at, values in self._slots_of(option, union, index).items():
                values = [riders.stand_in(each, stand_ins) for each in values]
                slots[at] = [_select(taken, *pair) for pair in zip(values, slots[at], strict=True)]
        return [tag] * (len(union) > 1) + [each for values in slots for each in values]

    def _keeps_its_tag(self, value: Any, union: Union) -> bool:
        """Whether this is a `Choice` whose options are the first variants, in order."""
        if type(value) is not Choice or not 2 < len(value.options) <= len(union):
            return False
        return all(
            option is not DEAD
            and type(option) is not Choice
            and absorb(known, self._variant(option, ())) == known
            for option, known in zip(value.options, union, strict=False)
        )

    def pack_each(self, values: tuple[Any, ...], unions: tuple[Union, ...]) -> list[Value]:
        return [flat for pair in zip(values, unions, strict=True) for flat in self.pack(*pair)]

    def pack_fresh(self, fresh: FreshUnions) -> list[Value]:
        flat = []
        for key, unions in fresh.items():
            present = key in self.objects
            values = contents_of(self.objects[key]).values if present else (DEAD,) * len(unions)
            flat += self.pack_each(values, unions)
        return flat

    def _slots_of(self, value: Any, union: Union, index: int) -> dict[int, list[Value]]:
        """What a value of this variant puts into the IR values of each."""
        own = union[index]
        if isinstance(own, Parts):
            record = heap.as_record(value)
            assert record is not None
            return {index: self.pack_each(record.parts, own.fields)}
        if has_value(own):
            carrier = carrier_of(union, index)
            filled = [index if carrier is None else carrier]
        else:
            filled = [
                at
                for at, kinds in enumerate(slot_types(union))
                if kinds and rides_on(own, union[at])
            ]
        return {at: [converted(value, slot_types(union)[at][0])] for at in filled}


def _options(value: Any) -> Iterator[tuple[Any, Callable[[], Any], dict[Value, Constant]]]:
    """Each value that this may be, a way to stage the test for it, and what then equals it."""
    if type(value) is not Choice:
        if value is not DEAD:
            yield value, lambda: True, {}
        return
    siblings = {option.value for option in value.options if isinstance(option, Staged)}
    for index, option in enumerate(value.options):
        equal = riders.known_values(value.tag.value, index)
        for inner, is_taken, stand_ins in _options(option):

            def both(index: int = index, is_taken: Callable[[], Any] = is_taken) -> Any:
                outer, test = tag_is(value, index), is_taken()
                return outer if test is True else emit(ops.ELEMENTWISE["logical_and"], outer, test)

            yield inner, both, stand_ins | {each: equal[each] for each in equal if each in siblings}


def _select(is_taken: Callable[[], Staged], new: Value, old: Value) -> Value:
    if isinstance(new, Undefined) or isinstance(old, Undefined) or new is old:
        return old if isinstance(new, Undefined) else new
    condition = is_taken()
    if is_bool_constant(new, True) and is_bool_constant(old, False):
        return condition.value
    if is_bool_constant(new, False) and is_bool_constant(old, True):
        return operand(negate(condition))
    if isinstance(new.type, ScalarType):
        return converted(emit(ops.WHERE, condition, new, old), new.type)
    trace = current()
    arms = (ir.Region(results=[new]), ir.Region(results=[old]))
    return trace.append(trace.make(ops.IF, [condition.value], *arms)).result


def is_bool_constant(value: Value, expected: bool) -> bool:
    return isinstance(value, Constant) and value.value is expected


def _merged(thing: Any, site: Site = None) -> Any:
    current().allocations[id(heap.register(thing, site))].is_merged = True
    return thing


class Unpacker:
    """Builds Python values from unions, taking the IR values in the order `pack` gives them."""

    def __init__(self, fresh: FreshUnions, take: Callable[[Type], Value]) -> None:
        self.fresh, self.take = fresh, take
        self.objects = {key: _merged(objects.blank(key.kind), key.site) for key in fresh}

    def unpack(self, union: Union) -> Any:
        if len(union) < 2:
            return self._unpack(union[0]) if union else DEAD
        tag = current().library.wrap(self.take(tag_type(union)))
        carriers = [carrier_of(union, index) for index in range(len(union))]
        pairs = list(zip(union, carriers, strict=True))
        options: list[Any] = [
            self._unpack(variant) if at is None else None for variant, at in pairs
        ]
        for index, (variant, at) in enumerate(pairs):
            if at is not None:
                assert isinstance(variant, Leaf)
                options[index] = stage(converted(options[at], variant.type))
            ridden = [
                options[at]
                for at, (other, its) in enumerate(pairs)
                if its is None and rides_on(variant, other)
            ]
            riders.note(tag.value, index, options[index], ridden)
        return Choice(tag, options)

    def unpack_each(self, unions: tuple[Union, ...]) -> tuple[Any, ...]:
        return tuple(self.unpack(union) for union in unions)

    def unpack_fresh(self) -> None:
        for key, unions in self.fresh.items():
            restore(self.objects[key], Contents(key.layout, self.unpack_each(unions)))

    def _unpack(self, variant: Variant) -> Any:
        if isinstance(variant, Same):
            return variant.thing
        if isinstance(variant, Fresh):
            return self.objects[variant]
        if isinstance(variant, Parts):
            thing = variant.rebuild(*variant.layout, *self.unpack_each(variant.fields))
            if type(thing) is not types.FunctionType:
                state(RebuiltRecords)[id(thing)] = thing, None
            if isinstance(thing, StagedContainer):
                thing.sites = variant.sites
            return (
                _merged(thing) if isinstance(thing, types.FunctionType | StagedContainer) else thing
            )
        if variant.same is not VARIES:
            return variant.same
        staged = current().library.wrap(self.take(variant.type))
        staged.known_class = variant.known_class if variant.type == OBJECT else None
        return staged
