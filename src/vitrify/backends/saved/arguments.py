"""Argument patterns in a file, and the guards that a loaded program makes of them."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from vitrify.backends.saved import records
from vitrify.backends.saved.constants import ConstantReader, ConstantWriter
from vitrify.backends.saved.fields import (
    Unsavable,
    exactly,
    expect,
    flag,
    items,
    label,
    members,
    natural,
    one_of,
    printable,
    unexpected,
)
from vitrify.ir import FLOAT, INT, OBJECT, ArrayType, Value
from vitrify.signature import access, guards, record_layouts
from vitrify.signature.guards import Source
from vitrify.signature.patterns import (
    CONTAINERS,
    DEPTH,
    Equal,
    Input,
    Parts,
    Pattern,
    Patterns,
    Unused,
    Vector,
)
from vitrify.signature.ports import Port
from vitrify.signature.record_layouts import DATACLASS, layout_of

_CONTAINER_NAMES = {cls: name for name, cls in CONTAINERS.items()}
_PARAMETER_KINDS = {
    "positional": inspect.Parameter.POSITIONAL_ONLY,
    "either": inspect.Parameter.POSITIONAL_OR_KEYWORD,
    "*": inspect.Parameter.VAR_POSITIONAL,
    "keyword": inspect.Parameter.KEYWORD_ONLY,
    "**": inspect.Parameter.VAR_KEYWORD,
}
_PARAMETER_KIND_NAMES = {kind: name for name, kind in _PARAMETER_KINDS.items()}
_WAY_OUT = (
    "Pass arrays, numbers and strings, alone or in tuples, lists, dicts, named tuples and "
    "dataclasses. Bind anything else with a lambda, and save that."
)


def write_signature(signature: inspect.Signature | None) -> Any:
    return signature and [
        [p.name, _PARAMETER_KIND_NAMES[p.kind], p.default is not p.empty]
        for p in signature.parameters.values()
    ]


def read_signature(entry: object) -> inspect.Signature | None:
    """Defaults are built into the program, so only their presence is kept."""
    if entry is None:
        return None
    return inspect.Signature(
        [
            inspect.Parameter(
                label(name),
                _PARAMETER_KINDS[one_of(kind, _PARAMETER_KINDS, "a kind of parameter")],
                default=... if flag(has_default) else inspect.Parameter.empty,
            )
            for name, kind, has_default in map(items, items(entry))
        ]
    )


def write_patterns(patterns: Patterns, constants: ConstantWriter) -> Any:
    def entry(name: str, pattern: Pattern) -> Any:
        match pattern:
            case Equal(value):
                return ["equal", constant(name, value)]
            case Input(positions):
                return ["input", list(positions)]
            case Vector(position):
                return ["vector", position]
            case Parts(kind, keys, is_ordered, parts, positions):
                named = _CONTAINER_NAMES[kind] if isinstance(kind, type) else kind
                inside = [entry(name, part) for part in parts]
                return ["parts", named, constant(name, keys), is_ordered, inside, list(positions)]
        return ["unused"]

    def constant(name: str, value: Any) -> int:
        try:
            return constants.add(value)
        except Unsavable as problem:
            raise Unsavable(f"In the argument `{name}`: {problem.reason}", _WAY_OUT) from None

    if patterns.problem:
        raise Unsavable(f"{patterns.problem} A saved program cannot take that.", _WAY_OUT)
    return {
        "positional": [[printable(name), entry(name, p)] for name, p in patterns.positional],
        "keywords": [[name, entry(name, p)] for name, p in patterns.keywords],
        "distinct": patterns.are_distinct,
    }


def read_patterns(entry: object, constants: ConstantReader) -> Patterns:
    def pattern(found: object, depth: int = 0) -> Pattern:
        expect(depth <= DEPTH, "an argument is nested too deeply")
        match found:
            case ["unused"]:
                return Unused()
            case ["equal", index]:
                return Equal(constants.get(index))
            case ["input", positions]:
                return Input(tuple(map(natural, items(positions))))
            case ["vector", position]:
                return Vector(natural(position))
            case ["parts", kind, keys, is_ordered, parts, positions]:
                return Parts(
                    _read_kind(kind),
                    exactly(tuple, constants.get(keys)),
                    flag(is_ordered),
                    tuple(pattern(part, depth + 1) for part in items(parts)),
                    tuple(map(natural, items(positions))),
                )
        raise unexpected(found, "an argument's pattern")

    positional, keywords, distinct = members(entry, "positional", "keywords", "distinct")
    return Patterns(
        tuple((label(name), pattern(found)) for name, found in map(items, items(positional))),
        tuple((exactly(str, name), pattern(found)) for name, found in map(items, items(keywords))),
        flag(distinct),
    )


def _read_kind(entry: object) -> type | record_layouts.Layout:
    match entry:
        case [kind, name, fields]:
            return records.read_layout(kind, name, fields)
    return CONTAINERS[one_of(entry, CONTAINERS, "a kind of container")]


def _is_equal(given: Any, constant: Any) -> bool:
    if type(given) is not type(constant):
        return False
    if isinstance(constant, float | complex | np.inexact):  # NaN is itself, and -0.0 is not 0.0.
        return repr(given) == repr(constant)
    return bool(given == constant)


class GuardMaker:
    def __init__(self, parameters: Sequence[Value], ports: Sequence[Port]) -> None:
        self.parameters, self.ports = parameters, ports
        self.signature = guards.Signature()
        self.sources: dict[int, Source] = {}
        self.mutable: list[Source] = []

    def make(self, patterns: Patterns) -> guards.Signature:
        signature = self.signature
        signature.require_length(guards.ARGS, len(patterns.positional))
        signature.require_keys(guards.KWARGS, tuple(name for name, _ in patterns.keywords))
        for position, (name, pattern) in enumerate(patterns.positional):
            self.follow(guards.ARGS.part(access.INDEX, position, label=name), pattern)
        for name, pattern in patterns.keywords:
            self.follow(guards.KWARGS.part(access.INDEX, name, label=printable(name)), pattern)
        if patterns.are_distinct and len(self.mutable) > 1:
            signature.guards.append(guards.Distinct(tuple(self.mutable), True))
        for position, (value, port) in enumerate(zip(self.parameters, self.ports, strict=True)):
            signature.inputs.append(guards.Input(source := self.source_of(position, port), value))
            for axis, size in enumerate(port.shape):
                if isinstance(size, str):
                    signature.require_named_size(source, axis, size)
        return signature

    def source_of(self, position: int, port: Port) -> Source:
        expect((position in self.sources) == port.is_argument, f"{port.name} has no one source")
        return self.sources.get(position) or guards.constant(port.captured, port.name)

    def feed(self, source: Source, position: int) -> Value:
        expect(position < len(self.parameters), "an argument feeds an input that is not there")
        expect(position not in self.sources, "two arguments feed one input")
        self.sources[position] = source
        return self.parameters[position]

    def follow(self, source: Source, pattern: Pattern) -> None:
        name = source.label
        match pattern:
            case Equal(value):
                self.signature.require_alike(source, value, _is_equal)
            case Input(positions):
                for position in positions:
                    expect(self.feed(source, position).type != OBJECT, f"{name} is an object")
            case Vector(position):
                self.vector(source, position)
            case Parts():
                for position in pattern.positions:
                    expect(self.feed(source, position).type == OBJECT, f"{name} is no object")
                self.parts(source, pattern)

    def vector(self, source: Source, position: int) -> None:
        kind = self.parameters[position].type if position < len(self.parameters) else None
        if not isinstance(kind, ArrayType) or kind.dtype not in (INT.dtype, FLOAT.dtype):
            raise unexpected(kind, "an array of int64 or float64 for a list")
        self.signature.require_class(source, list)
        cls = int if kind.dtype == INT.dtype else float
        self.feed(self.signature.require_vector(source, cls), position)

    def parts(self, source: Source, pattern: Parts) -> None:
        kind, signature = pattern.kind, self.signature
        steps: list[tuple[access.Access, Any, str]]
        if isinstance(kind, type):
            signature.require_class(source, kind)
            is_mutable = kind is not tuple
        else:
            signature.require_equal(source.part(access.CLASS).part(access.APPLIED, layout_of), kind)
            is_mutable = kind.kind == DATACLASS
        self.mutable += [source] * is_mutable
        if not isinstance(kind, type):
            steps = [(access.FIELD, field, f".{field}") for field in kind.fields]
        elif issubclass(kind, dict):
            signature.require_keys(source, pattern.keys, pattern.is_ordered)
            steps = [(access.INDEX, key, f"[{key!r}]") for key in pattern.keys]
        else:
            signature.require_length(source, len(pattern.parts))
            steps = [(access.INDEX, index, f"[{index}]") for index in range(len(pattern.parts))]
        expect(len(steps) == len(pattern.parts), f"{source.label} has the wrong number of parts")
        for (how, key, ending), part in zip(steps, pattern.parts, strict=True):
            self.follow(source.part(how, key, label=source.label + ending[:200]), part)
