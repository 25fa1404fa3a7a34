"""`a, b = items`, `*items` and `**entries`."""

from __future__ import annotations

import contextlib
import itertools
import operator
from dataclasses import replace
from typing import Any

from vitrify.ir import OBJECT
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.signature.builders import (
    split_targets,
    too_few_to_unpack,
    too_many_to_unpack,
    unpacked,
)
from vitrify.signature.markers import DEAD
from vitrify.signature.objects import is_tuple
from vitrify.staging.containers import lists, plain
from vitrify.staging.containers.item_shapes import ItemShape
from vitrify.staging.containers.lists import StagedList
from vitrify.staging.core import demands, heap, kinds, seams
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.demands import concrete, restart_knowing
from vitrify.staging.core.emission import check, check_or_refuse
from vitrify.staging.core.exceptions import throw
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.protocols import StagedContainer
from vitrify.staging.core.seams import apply
from vitrify.staging.core.trace import current, refuse
from vitrify.staging.core.values import Choice, is_opaque, is_tensor, options_in
from vitrify.staging.outside import host_calls, sightings
from vitrify.staging.prelude import builtin_loops
from vitrify.staging.python import attributes, foreign_calls, iteration, iterators
from vitrify.staging.regions import branches
from vitrify.staging.regions.branches import per_option


def spread(iterable: Any) -> list[Any]:
    try:
        return iteration.materialise(iterable)
    except Unsupported:
        refuse(
            "`*` needs to know how many items there are, and that is decided at run time.",
            "Pass them as one list or array.",
        )


@lazy_dataclass
class _Run:
    """Items of a list or tuple display, whose number is decided at run time."""

    items: Any


def members(iterable: Any) -> list[Any]:
    """`*iterable` in a list or tuple display."""
    iterable = narrow(iterable)
    if isinstance(iterable, iterators.Generator):
        iterable = apply(builtin_loops.make_list, iterable)
    if isinstance(iterable, StagedContainer):
        return [_Run(iterable)]
    if is_tensor(iterable) and iterable.type.shape[:1] == (None,):
        return [_Run(apply(builtin_loops.make_list, iterable))]
    try:
        return iteration.materialise(iterable)
    except Unsupported:
        return [_Run(apply(builtin_loops.make_list, iterable))]


def joined(listed: tuple[Any, ...]) -> Any:
    """A new list of these members, if there is a run among them. Otherwise None."""
    if not any(type(member) is _Run for member in listed):
        return None
    groups = tuple(member.items if type(member) is _Run else (member,) for member in listed)
    return apply(builtin_loops.make_list, apply(builtin_loops.chain_from, groups))


def new_tuple(listed: tuple[Any, ...]) -> Any:
    """Only a tuple of tensors can have an open length, so any other is spelled out if it can be."""
    runs = [member.items for member in listed if type(member) is _Run]
    if not runs:
        return listed
    if not all(map(lists.holds_tensors, runs)):
        with contextlib.suppress(Unsupported):
            groups = (iteration.materialise(m.items) if type(m) is _Run else [m] for m in listed)
            return tuple(itertools.chain.from_iterable(groups))
    return lists.tuple_from(joined(listed))


def call_spreading(function: Any, iterable: Any) -> Any:
    """`function(*iterable)`. For `zip` of a staged list of tuples, those are its columns."""
    iterable = narrow(iterable)
    if type(iterable) is Choice and all(is_tuple(o) or o is DEAD for o in iterable.options):
        restart_knowing([iterable.tag.value], is_optional=True)
        return branches.for_each_option(iterable, lambda option: call_spreading(function, option))
    if function is zip and type(iterable) is StagedList and iterable.item_class is tuple:
        groups = zip(iterable.shape.by_field(iterable.columns), iterable.shape.fields, strict=True)
        columns = [StagedList(group, ItemShape(None, (f,)), iterable.sites) for group, f in groups]
        if all(map(lists.holds_tensors, columns)):
            check_or_refuse(
                apply(bool, iterable),
                "This list is empty, so zip() of its items has no results.",
                "Test for that first.",
            )
            return iteration.iterate(
                tuple(map(_as_tuple, map(heap.register, columns), itertools.count()))
            )
    if is_opaque(iterable):
        return foreign_calls.call_unknown(_call_with_each, (function, iterable), {})
    return call(function, tuple(spread(iterable)), {})


def _call_with_each(function: Any, iterable: Any) -> Any:
    return function(*iterable)


def _as_tuple(column: StagedList, number: int) -> Any:
    trace, place = current(), current().place
    trace.place = replace(place, site=(place.site, number))  # Each column has its own type.
    copied = apply(tuple, column)
    trace.place = place
    return copied


def keywords(mapping: Any) -> dict[Any, Any]:
    """`**mapping` in a call. One of several dicts is passed whole, for `call` to unpack."""
    mapping = narrow(mapping)
    if type(mapping) is Choice and all(type(o) is dict or o is DEAD for o in mapping.options):
        return {f"**{id(mapping)}": _Keywords(mapping)}
    return entries(mapping)


@lazy_dataclass
class _Keywords:
    choice: Choice


def call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = next((name for name, value in kwargs.items() if type(value) is _Keywords), None)
    if name is None:
        return seams.call(function, args, kwargs)

    def with_entries(mapping: Any) -> Any:
        groups = (entries(mapping) if k == name else {k: value} for k, value in kwargs.items())
        pairs = [pair for group in groups for pair in group.items()]
        if len(dict(pairs)) < len(pairs):
            throw(TypeError("got multiple values for a keyword argument"))
        return call(function, args, dict(pairs))

    return branches.for_each_option(kwargs[name].choice, with_entries)


def entries(mapping: Any) -> dict[Any, Any]:
    mapping = narrow(mapping)
    try:
        if type(mapping) is Choice:
            if type(keys := iteration.common_keys(mapping)) is list:
                return {key: apply(operator.getitem, mapping, key) for key in keys}
            concrete(mapping)
        if kinds.is_mapping(mapping):
            return plain.entries_of(mapping)
        if kinds.is_instance(mapping):
            names = iteration.materialise(apply(attributes.get_attribute(mapping, "keys")))
            return {key: apply(operator.getitem, mapping, key) for key in demands.key_of(names)}
    except Unsupported:
        pass
    if type(mapping) is not Choice and not is_opaque(mapping):
        throw(TypeError(f"'{kinds.class_of(mapping).__name__}' object is not a mapping"))
    refuse(
        "`**` needs to know the keys, and they are decided at run time.",
        "Pass the dict itself, or name the entries.",
    )


@per_option
def unpack(iterable: Any, count: int, starred: int | None) -> Any:
    """The values for `count` targets, of which the one at `starred` takes a list."""
    result: tuple[Any, ...]
    if is_opaque(iterable):
        forecast = Forecast((OBJECT,) * count, pure=False)
        result = host_calls.call(unpacked, (iterable, count, starred), {}, forecast, "unpack")
        host_calls.disturb_if_foreign(iter, (iterable,), {})
        result = tuple(map(sightings.typed_as_seen, result, itertools.count()))
    elif type(iterable) is Choice and any(map(is_opaque, options_in([iterable]))):
        result = branches.for_each_option(iterable, lambda each: unpack(each, count, starred))
    elif type(iterable) is StagedList:
        result = _unpack_counted(iteration.subscripts(iterable), count, starred)
    elif cursor := iteration.as_cursor(iterable):
        result = _unpack_counted(cursor, count, starred)
    elif isinstance(iterable, iterators.Generator):
        result = _unpack_generator(iterable, count, starred)
    else:
        listed = spread(iterable)
        try:
            parts = split_targets(listed, count, starred)
        except ValueError as error:
            throw(error)
        result = tuple(plain.adopt(p) if i == starred else p for i, p in enumerate(parts))
    return result


def _unpack_generator(generator: Any, count: int, starred: int | None) -> Any:
    if starred is None:  # It may be endless.
        generator = apply(builtin_loops.sliced, generator, None, count + 1, None)
    return unpack(apply(builtin_loops.make_list, generator), count, starred)


def _unpack_counted(cursor: iterators.Cursor, count: int, starred: int | None) -> tuple[Any, ...]:
    length, item = cursor.take_over("unpacking it")
    needed = count - (starred is not None)
    check(apply(operator.ge, length, needed), ValueError, too_few_to_unpack(count, starred), length)
    if starred is None:
        check(apply(operator.le, length, count), ValueError, too_many_to_unpack(count))
        return tuple(map(item, range(count)))
    middle = apply(operator.sub, length, needed)
    rest = iterators.Cursor(middle, lambda index: item(apply(operator.add, index, starred)))
    after = (item(apply(operator.add, middle, index)) for index in range(starred, needed))
    return (*map(item, range(starred)), apply(builtin_loops.make_list, rest), *after)
