"""A whole program to a file and back. What `save` writes has already been read back once."""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from vitrify import ir
from vitrify.backends.saved import arguments, container, surroundings
from vitrify.backends.saved.fields import (
    Unreadable,
    Unsavable,
    expect,
    items,
    label,
    malformed,
    members,
    printable,
    unexpected,
)
from vitrify.backends.saved.graph_reader import GraphReader
from vitrify.backends.saved.graph_writer import GraphWriter
from vitrify.backends.saved.op_table import version_for
from vitrify.backends.saved.template_table import UnknownCallee
from vitrify.errors import StagingError
from vitrify.ir import Graph, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.location import Location
from vitrify.signature.guards import Signature
from vitrify.signature.patterns import Patterns
from vitrify.signature.ports import Port, Ports, State
from vitrify.syntax.trees import deep_recursion

_FIRST_WITH_STATE = 6
_KEYS = (
    *("name", "signature", "arguments", "inputs", "body", "result", "defined_at", "returned_at"),
    *("locations", "origins", "constants", "templates"),
)


@lazy_dataclass(frozen=True)
class Contents:
    graph: Graph
    ports: Ports
    signature: inspect.Signature | None
    patterns: Patterns

    def guards(self) -> Signature:
        maker = arguments.GuardMaker(self.graph.body.parameters, self.ports.inputs)
        return maker.make(self.patterns)


def save(contents: Contents, path: str | os.PathLike[str]) -> None:
    writer = GraphWriter()
    with deep_recursion():
        text = container.encode(_describe(contents, writer))
    data = writer.constants.data
    try:
        container.check_sizes(len(text), writer.constants.data_bytes)
        # Pages of zeros cost nothing until they are written, and do as well as the arrays here.
        parse(text, np.zeros(writer.constants.data_bytes, np.uint8))
    except Unreadable as problem:
        raise StagingError(
            f"The program is beyond the limits of the file format, as {problem}.",
            "Split the function, and save the parts.",
            contents.ports.defined_at,
        ) from None
    version = _FIRST_WITH_STATE if contents.ports.states else version_for(contents.graph)
    container.write(path, text, data, version)


def _describe(contents: Contents, writer: GraphWriter) -> dict[str, Any]:
    ports = contents.ports
    graph = surroundings.without_rereads(contents.graph, ports.inputs)
    location = ports.returned_at
    try:
        body = writer.region(graph.body)
        surroundings.refuse_outside_writes(graph, ports)
        surroundings.refuse_overlapping_results(graph, ports.inputs)
        result = writer.templates.add(ports.result)
        inputs = _write_inputs(graph, ports, writer)
        location = ports.defined_at
        patterns = arguments.write_patterns(contents.patterns, writer.constants)
    except Unsavable as problem:
        raise StagingError(problem.reason, problem.way_out, location) from None
    except UnknownCallee:
        raise StagingError(
            "The result holds a function or an object that only Python code can make.",
            "Return arrays, numbers, strings, tuples, lists, dicts, named tuples and dataclasses.",
            location,
        ) from None
    return {
        "name": printable(graph.name),
        "signature": arguments.write_signature(contents.signature),
        "arguments": patterns,
        "inputs": inputs,
        "body": body,
        "result": result,
        "defined_at": writer.locations.add(ports.defined_at),
        "returned_at": writer.locations.add(ports.returned_at),
    } | writer.tables()


def _write_inputs(graph: Graph, ports: Ports, writer: GraphWriter) -> list[Any]:
    used: dict[Value, Location | None] = {}
    for node in graph.body.walk():
        for value in node.operands + [v for r in node.regions for v in r.results or ()]:
            used.setdefault(value, node.location)
    used = dict.fromkeys(graph.body.results or (), ports.returned_at) | used
    entries: list[Any] = []
    for value, port in zip(graph.body.parameters, ports.inputs, strict=True):
        if port.is_argument:
            sizes = [printable(size) if isinstance(size, str) else None for size in port.shape]
            entries.append(["argument", printable(port.name), sizes])
            continue
        location = used.get(value, ports.defined_at)
        captured = port.captured if value in used or value.type != ir.OBJECT else None
        if not value.type.accepts(captured):
            reason = f"`{port.name}` has changed its shape or dtype since it was staged."
            raise StagingError(reason, "Stage the program again.", location)
        try:
            entries.append(["parameter", printable(port.name), writer.constants.add(captured)])
        except Unsavable as problem:
            reason = f"This uses `{port.name}`. {problem.reason}"
            raise StagingError(reason, problem.way_out, location) from None
    for state in ports.states:
        entries[state.position] = ["state", *entries[state.position][1:], state.result]
    return entries


def load(path: str | os.PathLike[str]) -> Contents:
    """Raises `Unreadable`, or `OSError` if the file cannot be opened."""
    return parse(*container.read(path))


def parse(text: bytes, data: container.Bytes) -> Contents:
    try:
        with deep_recursion():
            return _contents(container.decode(text), data)
    except (TypeError, ValueError, LookupError, ArithmeticError, RecursionError) as error:
        # Python's own checks: an entry of the wrong length, a key that cannot be hashed.
        raise malformed(f"{type(error).__name__}: {error}") from error


def _contents(description: Any, data: container.Bytes) -> Contents:
    members(description, *_KEYS)
    reader = GraphReader(description, data)
    graph = reader.graph(description["name"], description["body"])
    ports = Ports(
        _read_inputs(items(description["inputs"]), graph.body.parameters, reader),
        reader.templates.get(description["result"], len(graph.body.results or ())),
        reader.locations.get(description["defined_at"]),
        reader.locations.get(description["returned_at"]),
    )
    ports = replace(ports, states=tuple(_read_states(description["inputs"], graph, ports)))
    signature = arguments.read_signature(description["signature"])
    patterns = arguments.read_patterns(description["arguments"], reader.constants)
    contents = Contents(graph, ports, signature, patterns)
    contents.guards()  # It checks the patterns against the inputs.
    return contents


def _read_inputs(
    entries: list[Any], values: Sequence[Value], reader: GraphReader
) -> tuple[Port, ...]:
    expect(len(entries) == len(values), "the graph and its inputs differ in number")
    ports = []
    for entry, value in zip(entries, values, strict=True):
        expect(not isinstance(value.type, ir.HolderType), "an input is a list or a cell")
        shape: ir.Shape = getattr(value.type, "shape", ())
        match entry:
            case ["argument", name, list(size_names)] if len(size_names) == len(shape):
                pairs = zip(shape, size_names, strict=True)
                named = tuple(size if given is None else label(given) for size, given in pairs)
                ports.append(Port(label(name), True, named))
            case ["parameter", name, index] | ["state", name, index, int()]:
                captured = reader.constants.get(index)
                expect(value.type.accepts(captured), f"{label(name)} is no {value.type}")
                ports.append(Port(name, False, shape, captured))
            case _:
                raise unexpected(entry, "an input")
    expect(len({port.name for port in ports}) == len(ports), "two inputs have one name")
    return tuple(ports)


def _read_states(entries: list[Any], graph: Graph, ports: Ports) -> Iterator[State]:
    results = graph.body.results or []
    for position, (kind, *_, result) in enumerate(entries):
        if kind == "state":
            port, kept = ports.inputs[position], graph.body.parameters[position].type
            fits = 0 <= result < len(results) and ir.covers(kept, results[result].type)
            expect(fits and kept != ir.OBJECT, f"{port.name} has no next value of its type")
            held = [port.captured]
            read, write = partial(held.__getitem__, 0), partial(held.__setitem__, 0)
            yield State(port.name, position, result, kept, read, write)
