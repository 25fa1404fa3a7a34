"""Argument patterns in a file, and the guards that a loaded program makes of them.

Names and keys from the file enter the guards' code only as constants.
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from vitrify.backends.saved import limits, records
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
from vitrify.backends.saved.patterns import (
    CONTAINERS,
    Equal,
    Input,
    Parts,
    Pattern,
    Patterns,
    Unused,
    Vector,
)
from vitrify.ir import FLOAT, INT, OBJECT, ArrayType, Value
from vitrify.signature import guards
from vitrify.signature.guards import Guards, History, Source
from vitrify.signature.ports import Port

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
        expect(depth <= limits.TERM_DEPTH, "an argument is nested too deeply")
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


def _read_kind(entry: object) -> type | records.Layout:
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


def _has_layout(given: Any, layout: records.Layout) -> bool:
    return records.layout_of(type(given)) == layout


class GuardMaker:
    def __init__(self, parameters: Sequence[Value], ports: Sequence[Port]) -> None:
        self.parameters, self.ports = parameters, ports
        self.guards = Guards(History())
        self.name = self.guards.namespace.name_of
        self.sources: dict[int, Source] = {}
        self.mutable: list[str] = []

    def make(self, patterns: Patterns) -> Guards:
        args = Source("args", "the number of arguments", None, from_arguments=True)
        kwargs = Source("kwargs", "the keyword arguments", None, from_arguments=True)
        self.guards.require(args, f"len(args) == {len(patterns.positional)}")
        keys = tuple(name for name, _ in patterns.keywords)
        self.guards.require(kwargs, f"tuple(kwargs) == {self.name(keys)}")
        for position, (name, pattern) in enumerate(patterns.positional):
            self.follow(args, f"args[{position}]", name, pattern)
        for name, pattern in patterns.keywords:
            self.follow(kwargs, f"kwargs[{self.name(name)}]", printable(name), pattern)
        if patterns.are_distinct and len(self.mutable) > 1:
            whole = Source("", "which objects are the same one", None, from_arguments=True)
            count = f"len(set(map(id, ({', '.join(self.mutable)}))))"
            self.guards.require(whole, f"{count} == {len(self.mutable)}")
        for position, (value, port) in enumerate(zip(self.parameters, self.ports, strict=True)):
            self.guards.inputs.append(guards.Input(self.source_of(position, port), value))
        self.require_named_sizes()
        return self.guards

    def source_of(self, position: int, port: Port) -> Source:
        expect((position in self.sources) == port.is_argument, f"{port.name} has no one source")
        return self.sources.get(position) or self.guards.constant(port.captured, port.name)

    def require_named_sizes(self) -> None:
        first: dict[str, str] = {}
        for given, port in zip(self.guards.inputs, self.ports, strict=True):
            for axis, size in enumerate(port.shape):
                code = f"{given.source.variable}.shape[{axis}]"
                if isinstance(size, str) and first.setdefault(size, code) != code:
                    self.guards.require(given.source, f"{code} == {first[size]}")

    def feed(self, source: Source, position: int) -> Value:
        expect(position < len(self.parameters), "an argument feeds an input that is not there")
        expect(position not in self.sources, "two arguments feed one input")
        self.sources[position] = source
        return self.parameters[position]

    def follow(self, parent: Source, code: str, name: str, pattern: Pattern) -> None:
        if isinstance(pattern, Unused):
            return
        source = self.guards.bind(code, name, None, parent)
        match pattern:
            case Equal(value):
                test = f"{self.name(_is_equal)}({source.variable}, {self.name(value)})"
                self.guards.require(source, test)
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
        cls, items = int if kind.dtype == INT.dtype else float, source.variable
        self.guards.require(source, f"type({items}) is list")
        self.guards.require(source, f"set(map(type, {items})) == {self.name({cls})}")
        code = f"{self.name(np.array)}({items}, {self.name(cls)})"
        self.feed(self.guards.bind(code, source.label, None, source), position)

    def parts(self, source: Source, pattern: Parts) -> None:
        kind, whole, name = pattern.kind, source.variable, self.name
        if isinstance(kind, type):
            self.guards.require(source, f"type({whole}) is {name(kind)}")
            is_mutable = kind is not tuple
        else:
            self.guards.require(source, f"{name(_has_layout)}({whole}, {name(kind)})")
            is_mutable = kind.kind == records.DATACLASS
        self.mutable += [whole] * is_mutable
        if not isinstance(kind, type):
            steps = [(f"getattr({whole}, {name(field)})", f".{field}") for field in kind.fields]
        elif issubclass(kind, dict):
            keys = tuple if pattern.is_ordered else frozenset
            typed = keys((key, type(key)) for key in pattern.keys)
            test = f"{name(keys)}(zip({whole}, map(type, {whole}))) == {name(typed)}"
            self.guards.require(source, test)
            steps = [(f"{whole}[{name(key)}]", f"[{key!r}]") for key in pattern.keys]
        else:
            self.guards.require(source, f"len({whole}) == {len(pattern.parts)}")
            steps = [(f"{whole}[{i}]", f"[{i}]") for i in range(len(pattern.parts))]
        expect(len(steps) == len(pattern.parts), f"{source.label} has the wrong number of parts")
        for (code, ending), part in zip(steps, pattern.parts, strict=True):
            self.follow(source, code, source.label + ending[:200], part)
