"""How to build a Python value from values of the program, at run time.

A result, or the arguments of a host call, may be any nest of containers and objects around staged
values. Its template has a hole for each of those, and becomes one Python function.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.signature import objects
from vitrify.signature.builders import (
    OPTIONAL,
    build_object,
    builder_of,
    listed_row,
    listed_rows,
    zip_columns,
)
from vitrify.signature.namespace import Namespace
from vitrify.signature.stand_ins import class_for


@lazy_dataclass(frozen=True, eq=False)
class Hole:
    index: int


@lazy_dataclass(frozen=True, eq=False)
class Fixed:
    value: Any


@lazy_dataclass(frozen=True, eq=False)
class Make:
    """A call. One that stands in a template twice is made once."""

    function: Template
    args: tuple[Template, ...] = ()
    kwargs: tuple[tuple[str, Template], ...] = ()


@lazy_dataclass(frozen=True, eq=False)
class Sequence:
    kind: type  # tuple or list
    items: tuple[Template, ...]


@lazy_dataclass(frozen=True, eq=False)
class Pick:
    tag: Template
    tag_is_bool: bool
    options: tuple[Template, ...]


Template: TypeAlias = Hole | Fixed | Make | Sequence | Pick
NEVER = Fixed(None)  # an option that no run picks


def call_of(function: Callable[..., Any], *args: Template) -> Make:
    return Make(Fixed(function), args)


def data_parts(call: Make) -> tuple[Template, ...] | None:
    """The items of the container or object that a call makes, or None if it makes another thing."""
    function = getattr(call.function, "value", None)
    if function in (listed_row, listed_rows):
        return call.args[:1]
    if function is tuple or (isinstance(function, type) and class_for(function)):
        return call.args
    if function is build_object:
        has_entries = objects.has_entries(getattr(call.args[0], "value", object))
        return call.args[2:3] if has_entries else call.args[2:]
    if function is objects.make_tuple or function is zip_columns:
        return None if getattr(call.args[0], "value", None) is OPTIONAL else call.args[1:]
    return None


def _children(template: Template) -> Iterator[Template]:
    match template:
        case Make(function, args, kwargs):
            yield from (function, *args, *(value for _, value in kwargs))
        case Sequence(_, items):
            yield from items
        case Pick(tag, _, options):
            yield from (tag, *options)


def render(template: Template, namespace: Namespace) -> list[str]:
    """Statements that return the value, given hole i in the variable `h<i>`."""
    uses: Counter[Template] = Counter()
    pending = [template]
    while pending:
        uses[part := pending.pop()] += 1
        if uses[part] == 1:
            pending += _children(part)
    shared: dict[Template, str] = {}
    statements: list[str] = []

    def code(part: Template) -> str:
        if uses[part] == 1 or isinstance(part, Hole | Fixed):
            return expression(part)
        if part not in shared:
            built = expression(part)
            shared[part] = f"s{len(shared)}"
            statements.append(f"{shared[part]} = {built}")
        return shared[part]

    def expression(part: Template) -> str:
        match part:
            case Hole(index):
                return f"h{index}"
            case Fixed(value):
                return namespace.name_of(value)
            case Sequence(kind, items):
                inside = "".join(f"{code(item)}, " for item in items)
                return f"[{inside}]" if kind is list else f"({inside})"
            case Pick(tag, True, (first, second)):
                return f"({code(first)} if {code(tag)} else {code(second)})"
            case Pick(tag, _, options):
                tests = [
                    f"{code(option)} if {code(tag)} == {i} else "
                    for i, option in enumerate(options)
                ]
                return f"({''.join(tests)}None)"
            case Make(Fixed(function), (Fixed(kind), Fixed(layout), *values)) if (
                function is build_object
            ):
                return _built(kind, layout, list(map(code, values)), namespace)
        assert isinstance(part, Make)
        arguments = [code(argument) for argument in part.args]
        arguments += [f"**{{{namespace.name_of(k)}: {code(value)}}}" for k, value in part.kwargs]
        return f"{code(part.function)}({', '.join(arguments)})"

    result = code(template)
    return [*statements, f"return {result}"]


def _built(kind: type, layout: Any, values: list[str], namespace: Namespace) -> str:
    if kind is not dict:
        return f"{namespace.name_of(builder_of(kind, layout))}({', '.join(values)})"
    pairs = zip(layout, values, strict=True)
    return "{" + ", ".join(f"{namespace.name_of(key)}: {value}" for (_, key), value in pairs) + "}"
