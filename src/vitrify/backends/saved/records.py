"""Stand-ins for a user's named tuples and dataclasses: the same name and fields, and no methods.

`collections.namedtuple` and a dataclass's methods are made by running source text with the
fields' names in it, so neither is used.
"""

from __future__ import annotations

import dataclasses
import keyword
import operator
from collections.abc import Iterable
from typing import Any, Self

from vitrify.backends.saved.fields import exactly, expect, items, one_of
from vitrify.signature.record_layouts import DATACLASS, NAMED_TUPLE, Layout

_RESERVED = ("_fields", "_make", "_asdict", "_replace")


def read_layout(kind: object, name: object, fields: object) -> Layout:
    names = tuple(exactly(str, field) for field in items(fields))
    for word in (exactly(str, name), *names):
        # NumPy would take a field named `__array_interface__` for the address of an array.
        is_special = word.startswith("__") or word in _RESERVED or keyword.iskeyword(word)
        expect(word.isidentifier() and not is_special, f"a record cannot use the name {word!r}")
    expect(len(set(names)) == len(names), "a record has two fields of one name")
    return Layout(one_of(kind, (NAMED_TUPLE, DATACLASS), "a kind of record"), str(name), names)


def stand_in(layout: Layout) -> type:
    namespace: dict[str, Any] = {"_fields": layout.fields, "__module__": "vitrify"}
    if layout.kind == DATACLASS:
        return dataclasses.make_dataclass(
            layout.name,
            layout.fields,
            bases=(_Dataclass,),
            namespace=namespace,
            init=False,
            repr=False,
            eq=False,
        )
    namespace |= {"__slots__": (), "__match_args__": layout.fields}
    for position, field in enumerate(layout.fields):
        namespace[field] = property(operator.itemgetter(position))
    return type(layout.name, (_NamedTuple,), namespace)


class _Record:
    __slots__ = ()
    _fields: tuple[str, ...]

    def _asdict(self) -> dict[str, Any]:
        return {field: getattr(self, field) for field in self._fields}

    def __repr__(self) -> str:
        shown = ", ".join(f"{field}={value!r}" for field, value in self._asdict().items())
        return f"{type(self).__name__}({shown})"


def _in_order(cls: type[_Record], args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    rest = cls._fields[len(args) :]
    if len(args) > len(cls._fields) or kwargs.keys() != set(rest):
        raise TypeError(f"{cls.__name__} takes the fields {', '.join(cls._fields)}")
    return [*args, *(kwargs[field] for field in rest)]


class _NamedTuple(_Record, tuple[Any, ...]):
    __slots__ = ()

    def __new__(cls, /, *args: Any, **kwargs: Any) -> Self:
        return tuple.__new__(cls, _in_order(cls, args, kwargs))

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    @classmethod
    def _make(cls, values: Iterable[Any]) -> Self:
        return cls(*values)

    def _replace(self, /, **changes: Any) -> Self:
        return type(self)(**self._asdict() | changes)


class _Dataclass(_Record):
    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        vars(self).update(zip(self._fields, _in_order(type(self), args, kwargs), strict=True))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(self) == vars(other)
