"""The table of templates: how results, and the arguments of host calls, are put together.

Staging says all of this with calls of its own helpers, some of which could reach any attribute or
fill any object. The format gives each of those a form of its own, whose names and classes are
checked at load, and a file cannot get hold of the helper itself.
"""

from __future__ import annotations

import functools
import operator
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

from vitrify.backends.saved import limits, names
from vitrify.backends.saved.constants import (
    ConstantReader,
    ConstantWriter,
    Extents,
    tuple_class,
    unsavable,
)
from vitrify.backends.saved.fields import (
    Unsavable,
    entry_of,
    exactly,
    expect,
    flag,
    items,
    natural,
    one_of,
    unexpected,
)
from vitrify.backends.saved.locations import LocationReader, LocationWriter
from vitrify.errors import IntOverflow, StagingError
from vitrify.signature import access, builders, objects, raising, record_layouts
from vitrify.signature.builders import OPTIONAL, RecordClass
from vitrify.signature.templates import Fixed, Hole, Make, Pick, Sequence, Template


class UnknownCallee(Exception):
    """A call of something that is in no table."""


def _call(function: Any, *args: Template) -> Make:
    return Make(Fixed(function), args)


def is_refusal(function: object) -> bool:
    return isinstance(function, functools.partial) and function.func in (StagingError, IntOverflow)


def _require_plain_fields(message: object) -> None:
    try:
        is_plain = isinstance(message, str) and names.has_plain_fields(message)
    except ValueError:  # It is ill-formed, and raises the same error when it runs.
        return
    if not is_plain:
        raise Unsavable(
            "A saved program's format strings are constants that take no attributes or items.",
            "Use an f-string.",
        )


class TemplateWriter:
    def __init__(self, constants: ConstantWriter, locations: LocationWriter) -> None:
        self.constants, self.locations = constants, locations
        self.entries: list[Any] = []
        self.numbers: dict[Template, int] = {}

    def add(self, template: Template) -> int:
        if template not in self.numbers:
            self.entries.append(self.entry(template))
            self.numbers[template] = len(self.entries) - 1
        return self.numbers[template]

    def each(self, parts: Iterable[Template]) -> list[int]:
        return list(map(self.add, parts))

    def entry(self, template: Template) -> list[Any]:
        match template:
            case Hole(index):
                return ["hole", index]
            case Fixed(value):
                return ["constant", self.constants.add(value)]
            case Sequence(kind, parts):
                return [kind.__name__, self.each(parts)]
            case Pick(tag, tag_is_bool, options):
                return ["pick", self.add(tag), tag_is_bool, self.each(options)]
            case Make(Make(Fixed(get), (text, Fixed("format"))), args, kwargs) if get is getattr:
                return self.entry(Make(Fixed(str.format), (text, *args), kwargs))
            case Make(Make(_, (_, Fixed(cls), Sequence(_, parts))), (), ()) if cls is StagingError:
                # Staging takes a `partial` of the class apart, like any other.
                values = (part.value for part in parts if isinstance(part, Fixed))
                return ["refusal", *self.refusal(*values)]
            case Make(Fixed(function)):
                return self.special_form(function, template.args) or self.call(function, template)
        return ["apply", self.add(template.function), *self.arguments(template)]

    def arguments(self, call: Make) -> list[Any]:
        return [self.each(call.args), [[name, self.add(value)] for name, value in call.kwargs]]

    def call(self, function: Any, call: Make) -> list[Any]:
        if name := names.name_of(function):
            if function is str.format:
                _require_plain_fields(getattr(call.args[0], "value", None))
            return ["call", name, *self.arguments(call)]
        if isinstance(function, type) and issubclass(function, BaseException):
            raise unsavable(function)
        raise UnknownCallee

    def special_form(self, function: Any, args: tuple[Template, ...]) -> list[Any] | None:
        match args:
            case (owner, Fixed(str(name))) if function is getattr and name in names.ATTRIBUTES:
                return ["attribute", self.add(owner), name]
            case (_, _) if function is access.ITEM.get:  # An argument's pattern has the key.
                return self.entry(_call(operator.getitem, *args))
            case (Fixed(cls), *parts) if function is objects.make_tuple:
                return ["build", self.constants.add(cls), self.each(parts)]
            case (Fixed(cls), Fixed(layout), *parts) if function is builders.build_object:
                if cls is set:
                    return self.entry(_call(set, Fixed(tuple(key for _, key in layout))))
                if cls is OrderedDict:
                    return self.entry(_call(cls, _call(function, Fixed(dict), *args[1:])))
                return ["build", *self.fields(cls, layout, parts)]
            case (Fixed(RecordClass() as item), *columns) if function is builders.zip_columns:
                return ["build_each", *self.fields(item.kind, item.layout, columns)]
            case (Fixed(cls), *columns) if function is builders.zip_columns:
                if cls is OPTIONAL:
                    return ["optional_items", self.each(columns)]
                return ["build_each", self.constants.add(cls), self.each(columns)]
            case (error, Fixed(where)) if function is raising.raised_anew:
                return ["raised_anew", self.locations.add(where), self.add(error)]
            case (Fixed(where), *errors) if function is raising.as_raised:
                return ["raised", self.locations.add(where), self.each(errors)]
            case (Fixed(refusal),) if function is builders.raise_made and is_refusal(refusal):
                return ["refuse", *self.refusal(*refusal.args)]
            case () if is_refusal(function):
                return ["refusal", *self.refusal(*function.args)]
        return None

    def refusal(self, reason: str, way_out: str, location: Any) -> list[Any]:
        return [reason, way_out, self.locations.add(location)]

    def fields(self, cls: type, layout: Any, parts: list[Template]) -> list[Any]:
        """A dict's keys or a dataclass, and a part for each key or field."""
        if cls is dict:
            return [self.constants.add(tuple(key for _, key in layout)), self.each(parts)]
        record = record_layouts.layout_of(cls)
        if record is None:
            raise unsavable(cls)
        slots = [slot.__name__ for slot in objects.slots_of(cls)]
        by_name = dict(zip([*slots, *layout], parts, strict=True))
        if by_name.keys() != set(record.fields):
            raise Unsavable(
                f"This {cls.__name__} has other attributes than its fields.",
                "Declare each attribute as a field, and set each field.",
            )
        return [self.constants.add(cls), self.each(by_name[field] for field in record.fields)]


class TemplateReader:
    def __init__(self, entries: object, constants: ConstantReader, locations: LocationReader):
        self.constants, self.locations = constants, locations
        self.table: list[Template] = []
        self.hole_counts: list[int] = []
        self.extents = Extents()
        for entry in items(entries):
            self.hole_count = 0
            self.table.append(self.template(entry))
            self.hole_counts.append(self.hole_count)
            self.extents.end_entry()

    def get(self, index: object, values: int) -> Template:
        """A template whose holes this many values fill."""
        expect(entry_of(self.hole_counts, index) <= values, "a template has a hole too many")
        return entry_of(self.table, index)

    def part(self, index: object) -> Template:
        self.extents.include(index)
        self.hole_count = max(self.hole_count, entry_of(self.hole_counts, index))
        return entry_of(self.table, index)

    def parts(self, indices: object) -> tuple[Template, ...]:
        return tuple(map(self.part, items(indices)))

    def call(self, function: Template, args: object, kwargs: object) -> Make:
        pairs = map(items, items(kwargs))
        keywords = tuple((exactly(str, name), self.part(value)) for name, value in pairs)
        return Make(function, self.parts(args), keywords)

    def template(self, entry: object) -> Template:
        match entry:
            case ["hole", index]:
                self.hole_count = natural(index) + 1
                return Hole(natural(index))
            case ["constant", index]:
                return Fixed(self.constants.get(index))
            case ["tuple" | "list" as kind, parts]:
                return Sequence(tuple if kind == "tuple" else list, self.parts(parts))
            case ["pick", tag, tag_is_bool, [_, *others] as options]:
                expect(len(others) < limits.OPTIONS, f"a result has over {limits.OPTIONS} forms")
                expect(len(others) == 1 or not flag(tag_is_bool), "a bool picks one of two")
                return Pick(self.part(tag), flag(tag_is_bool), self.parts(options))
            case ["call", name, args, kwargs]:
                return self.call(Fixed(names.resolve(name)), args, kwargs)
            case ["apply", function, args, kwargs]:
                return self.call(self.part(function), args, kwargs)
            case ["attribute", owner, name]:
                known = one_of(name, names.ATTRIBUTES, "an attribute that a saved program may read")
                return _call(getattr, self.part(owner), Fixed(known))
            case ["build", maker, parts]:
                item = self.item_class(maker, len(items(parts)))
                if isinstance(item, RecordClass):
                    kind_and_layout = Fixed(item.kind), Fixed(item.layout)
                    return _call(builders.build_object, *kind_and_layout, *self.parts(parts))
                return _call(objects.make_tuple, Fixed(item), *self.parts(parts))
            case ["build_each", maker, columns]:
                item = self.item_class(maker, len(items(columns)))
                return _call(builders.zip_columns, Fixed(item), *self.parts(columns))
            case ["optional_items", [_, _] as columns]:
                return _call(builders.zip_columns, Fixed(OPTIONAL), *self.parts(columns))
            case ["raised_anew", where, error]:
                return _call(
                    raising.raised_anew, self.part(error), Fixed(self.locations.get(where))
                )
            case ["raised", where, [_, _] | [_, _, _] as errors]:
                return _call(
                    raising.as_raised, Fixed(self.locations.get(where)), *self.parts(errors)
                )
            case ["refusal" | "refuse" as kind, str(reason), str(way_out), where]:
                make = functools.partial(StagingError, reason, way_out, self.locations.get(where))
                return _call(make) if kind == "refusal" else _call(builders.raise_made, Fixed(make))
        raise unexpected(entry, "a template")

    def item_class(self, index: object, count: int) -> Any:
        maker = self.constants.get(index)
        if maker is tuple:
            return maker
        if type(maker) is tuple:
            expect(len(set(maker)) == len(maker) == count, "a dict needs a value for each key")
            return RecordClass(dict, tuple((type(key), key) for key in maker))
        layout = record_layouts.layout_of(maker)
        if layout and layout.kind == record_layouts.DATACLASS:
            expect(len(layout.fields) == count, "a dataclass needs a value for each field")
            return RecordClass(maker, layout.fields)
        return tuple_class(maker, count)
