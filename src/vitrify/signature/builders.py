"""What templates call to put values together. Saved programs know most of these by name."""

from __future__ import annotations

import functools
import inspect
import itertools
import operator
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from vitrify.ir import INT
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.signature import objects
from vitrify.signature.inherited_entries import InheritedEntries
from vitrify.signature.markers import UNBOUND


@lazy_dataclass(frozen=True)
class RecordClass:
    """Dicts with the same keys, or instances with the same attributes."""

    kind: type
    layout: Any


OPTIONAL = type(None)


def raise_made(make_error: Callable[[], Exception]) -> None:
    raise make_error()


def listed_row(row: Any, python: bool) -> Any:
    return row.tolist() if python else list(row)


def listed_rows(rows: list[Any], python: bool) -> list[Any]:
    distinct = dict(zip(map(id, rows), rows, strict=True))
    convert = operator.methodcaller("tolist") if python else list
    listed = dict(zip(distinct, map(convert, distinct.values()), strict=True))
    return list(map(listed.__getitem__, map(id, rows)))


def zip_columns(item_class: Any, *columns: list[Any]) -> list[Any]:
    """Tuples and dicts are made with no Python code for each item."""
    rows = zip(*columns, strict=True)
    if real := getattr(item_class, "stands_for", None):
        return list(map(real, rows))
    if item_class is OPTIONAL:
        return [item if is_present else None for is_present, item in rows]
    if type(item_class) is not RecordClass:
        return list(map(tuple.__new__, itertools.repeat(item_class), rows))
    if item_class.kind is not dict:
        return list(itertools.starmap(builder_of(item_class.kind, item_class.layout), rows))
    keys = [key for _, key in item_class.layout]
    return list(map(dict, map(zip, itertools.repeat(keys), rows)))


def build_object(kind: type, layout: Any, *values: Any) -> Any:
    if kind is dict:
        return dict(zip(map(operator.itemgetter(1), layout), values, strict=True))
    thing = objects.filled(kind, layout, *values)
    if issubclass(kind, list) and objects.has_entries(kind):
        list.extend(thing, list.pop(thing))
    elif objects.has_entries(kind):
        entries = InheritedEntries(thing)
        for key, value in dict.pop(thing, objects.ENTRIES).items():
            entries[key] = value
    if own := objects.namespace(thing):
        for name in [name for name in own if own[name] is UNBOUND]:
            del own[name]
    return thing


def builder_of(kind: type, layout: Any) -> Callable[..., Any]:
    """`build_object` for one layout. For an instance it is as quick as calling the class."""
    if kind in objects.BUILT_IN or objects.has_entries(kind):
        return functools.partial(build_object, kind, layout)
    setters = [slot.__set__ for slot in objects.slots_of(kind)]
    found = (vars(base).get(name) for base in kind.__mro__ for name in layout)
    # Unless a property is in the way, the instance needs no real dict, which takes long to make.
    is_plain = all(type(name) is str for name in layout) and not any(
        map(inspect.isdatadescriptor, found)
    )
    build: Callable[..., Any] = _maker(len(setters), len(layout), is_plain)(kind, *setters, *layout)
    return build


@functools.cache
def _maker(slots: int, names: int, is_plain: bool) -> Any:
    places = range(slots + names)
    named = "put(thing, p{0}, v{0})" if is_plain else "get(thing, '__dict__')[p{0}] = v{0}"
    puts = [("p{0}(thing, v{0})" if at < slots else named).format(at) for at in places]
    lines = [
        f"def make(kind, {', '.join(f'p{at}' for at in places)}):",
        f" def build({', '.join(f'v{at}' for at in places)}):",
        "  thing = new(kind)",
        *(f"  if v{at} is not UNBOUND: {put}" for at, put in enumerate(puts)),
        "  return thing",
        " return build",
    ]
    namespace = {
        "new": object.__new__,
        "get": object.__getattribute__,
        "put": object.__setattr__,
        "UNBOUND": UNBOUND,
    }
    exec(compile("\n".join(lines), "<vitrify>", "exec"), namespace)
    return namespace["make"]


_TEXT_CONVERSIONS: dict[int, Callable[[Any], Any]] = {
    ord("s"): str,
    ord("r"): repr,
    ord("a"): ascii,
}


def f_string(*pieces: Any) -> str:
    return "".join(piece if type(piece) is str else _field(*piece) for piece in pieces)


def _field(value: Any, conversion: int, style: str | None) -> str:
    shown = _TEXT_CONVERSIONS[conversion](value) if conversion > 0 else value
    return format(shown, style or "")


def sort_order(keys: Any, reverse: Any) -> Any:
    """The indices that sort these keys."""
    return np.array(sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse), INT.dtype)


def sorted_by(items: tuple[Any, ...], keys: tuple[Any, ...], reverse: Any) -> list[Any]:
    return [items[i] for i in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)]


def too_few_to_unpack(count: int, starred: int | None) -> str:
    expected = count if starred is None else f"at least {count - 1}"
    return f"not enough values to unpack (expected {expected}, got {{}})"


def too_many_to_unpack(count: int) -> str:
    return f"too many values to unpack (expected {count})"


def split_targets(items: list[Any], count: int, starred: int | None) -> tuple[Any, ...]:
    if len(items) < count - (starred is not None):
        raise ValueError(too_few_to_unpack(count, starred).format(len(items)))
    if starred is None and len(items) > count:
        raise ValueError(too_many_to_unpack(count))
    if starred is None:
        return tuple(items)
    end = len(items) - (count - starred - 1)
    return (*items[:starred], items[starred:end], *items[end:])


def unpacked(iterable: Any, count: int, starred: int | None) -> tuple[Any, ...]:
    source = (
        iterable
        if starred is not None
        else (i for _, i in zip(range(count + 1), iterable, strict=False))
    )
    return split_targets(list(source), count, starred)


def mixed_numbers(classes: tuple[type, ...], tags: Any, *columns: Any) -> list[Any]:
    """Each number is from the column of the class that its tag names, as a `Pick`'s does."""
    options = zip(*map(map, classes, columns), strict=True)
    return list(
        map(operator.getitem, options, map(operator.not_, tags) if len(classes) == 2 else tags)
    )


def mixed_rows(classes: tuple[type, ...], tags: list[Any], *columns: list[Any]) -> list[Any]:
    distinct = {id(row[0]): row for row in zip(tags, *columns, strict=True)}
    listed = {key: mixed_numbers(classes, *row) for key, row in distinct.items()}
    return [listed[id(row)] for row in tags]


def _present(items: Any, numbers: Any) -> Any:
    return items if numbers is None else itertools.compress(items, map((0).__lt__, numbers))


def dict_of(keys: Any, values: Any, numbers: Any) -> dict[Any, Any]:
    """Without the entries whose number, if they have any, is not positive."""
    return dict(_present(zip(keys or (), values or (), strict=True), numbers))


def set_of(keys: Any, numbers: Any) -> set[Any]:
    return set(_present(keys or (), numbers))


def nested_lists(item_class: Any, fields: Any, *tables: list[Any]) -> list[Any]:
    """A field is the position of its table, or the classes of its numbers and their positions."""

    def listed(columns: tuple[Any, ...]) -> Any:
        parts = [
            columns[field]
            if type(field) is int
            else mixed_numbers(field[0], *(columns[at] for at in field[1:]))
            for field in fields
        ]
        return zip_columns(item_class, *parts) if item_class else parts[0]

    distinct = dict(zip(map(id, tables[0]), zip(*tables, strict=True), strict=True))
    made = {key: listed(columns) for key, columns in distinct.items()}
    return list(map(made.__getitem__, map(id, tables[0])))


def joined_deque(front: list[Any], items: list[Any], maxlen: int | None) -> deque[Any]:
    return deque([*reversed(front), *items], maxlen)


def enter_context(manager: Any) -> Any:
    if not (hasattr(type(manager), "__enter__") and hasattr(type(manager), "__exit__")):
        raise TypeError(not_a_manager(type(manager)))
    return type(manager).__enter__(manager)


def exit_context(manager: Any, error: BaseException | None) -> bool:
    details = (None, None, None) if error is None else (type(error), error, error.__traceback__)
    return bool(type(manager).__exit__(manager, *details)) and error is not None


def not_a_manager(cls: type) -> str:
    return f"'{cls.__name__}' object does not support the context manager protocol"
