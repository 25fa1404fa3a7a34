"""`a, b = items`, `*items` and `**entries`."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

from vitrify.ir import OBJECT
from vitrify.staging import attributes, branches, calls, containers, host, iteration, kinds, prelude
from vitrify.staging.choices import narrow
from vitrify.staging.demands import concrete
from vitrify.staging.library import Forecast, Unsupported
from vitrify.staging.trace import check, refuse, throw
from vitrify.staging.values import DEAD, Choice, StagedList, is_opaque


def spread(iterable: Any) -> list[Any]:
    try:
        return iteration.materialise(iterable)
    except Unsupported:
        refuse(
            "`*` needs to know how many items there are, and that is decided at run time.",
            "Pass them as one list or array.",
        )


def keywords(mapping: Any) -> dict[Any, Any]:
    """`**mapping` in a call. One of several dicts is passed whole, for `call` to unpack."""
    mapping = narrow(mapping)
    if type(mapping) is Choice and all(type(o) is dict or o is DEAD for o in mapping.options):
        return {f"**{id(mapping)}": _Keywords(mapping)}
    return entries(mapping)


@dataclass
class _Keywords:
    choice: Choice


def call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = next((name for name, value in kwargs.items() if type(value) is _Keywords), None)
    if name is None:
        return calls.call(function, args, kwargs)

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
            concrete(mapping)
        if containers.is_mapping(mapping):
            return containers.entries_of(mapping)
        if kinds.is_instance(mapping):
            keys = iteration.materialise(calls.apply(attributes.get_attribute(mapping, "keys")))
            return {
                key: calls.apply(operator.getitem, mapping, key) for key in containers.key_of(keys)
            }
    except Unsupported:
        pass
    if type(mapping) is not Choice and not is_opaque(mapping):
        throw(TypeError(f"'{kinds.class_of(mapping).__name__}' object is not a mapping"))
    refuse(
        "`**` needs to know the keys, and they are decided at run time.",
        "Pass the dict itself, or name the entries.",
    )


def _too_few(count: int, starred: int | None) -> str:
    expected = count if starred is None else f"at least {count - 1}"
    return f"not enough values to unpack (expected {expected}, got {{}})"


def _too_many(count: int) -> str:
    return f"too many values to unpack (expected {count})"


def _split(items: list[Any], count: int, starred: int | None) -> tuple[Any, ...]:
    if len(items) < count - (starred is not None):
        raise ValueError(_too_few(count, starred).format(len(items)))
    if starred is None and len(items) > count:
        raise ValueError(_too_many(count))
    if starred is None:
        return tuple(items)
    end = len(items) - (count - starred - 1)
    return (*items[:starred], items[starred:end], *items[end:])


def _unpack_on_host(iterable: Any, count: int, starred: int | None) -> tuple[Any, ...]:
    source = (
        iterable
        if starred is not None
        else (i for _, i in zip(range(count + 1), iterable, strict=False))
    )
    return _split(list(source), count, starred)


def unpack(iterable: Any, count: int, starred: int | None) -> tuple[Any, ...]:
    """The values for `count` targets, of which the one at `starred` takes a list."""
    result: tuple[Any, ...]
    iterable = narrow(iterable)
    if type(iterable) is Choice:
        result = branches.for_each_option(iterable, lambda option: unpack(option, count, starred))
    elif is_opaque(iterable):
        forecast = Forecast((OBJECT,) * count, pure=False)
        result = host.call(_unpack_on_host, (iterable, count, starred), {}, forecast, "unpack")
    elif type(iterable) is StagedList:
        result = _unpack_counted(iteration.subscripts(iterable), count, starred)
    elif cursor := iteration.as_cursor(iterable):
        result = _unpack_counted(cursor, count, starred)
    elif isinstance(iterable, iteration.Generator):
        result = _unpack_generator(iterable, count, starred)
    else:
        listed = spread(iterable)
        try:
            parts = _split(listed, count, starred)
        except ValueError as error:
            throw(error)
        result = tuple(containers.adopt(p) if i == starred else p for i, p in enumerate(parts))
    return result


def _unpack_generator(generator: Any, count: int, starred: int | None) -> tuple[Any, ...]:
    if starred is None:  # It may be endless.
        generator = calls.apply(prelude.sliced, generator, None, count + 1, None)
    return unpack(calls.apply(prelude.make_list, generator), count, starred)


def _unpack_counted(cursor: iteration.Cursor, count: int, starred: int | None) -> tuple[Any, ...]:
    length, item = cursor.take_over("unpacking it")
    needed = count - (starred is not None)
    check(calls.apply(operator.ge, length, needed), ValueError, _too_few(count, starred), length)
    if starred is None:
        check(calls.apply(operator.le, length, count), ValueError, _too_many(count))
        return tuple(map(item, range(count)))
    middle = calls.apply(operator.sub, length, needed)
    rest = iteration.Cursor(middle, lambda index: item(calls.apply(operator.add, index, starred)))
    after = (item(calls.apply(operator.add, middle, index)) for index in range(starred, needed))
    return (*map(item, range(starred)), calls.apply(prelude.make_list, rest), *after)
