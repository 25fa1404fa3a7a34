"""Programs as text, for people."""

from __future__ import annotations

import functools
import os
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from vitrify.ir.nodes import Constant, Graph, Node, Region, Undefined, Value
from vitrify.ir.types import ScalarType, TensorType
from vitrify.location import Location

_LONGEST_HEADER = 100


def format_graph(graph: Graph) -> str:
    printer = Printer()
    return "\n".join([*printer.header(graph), *printer.region(graph.body, "  ", "return")])


def format_attribute(value: object) -> str:
    if isinstance(value, np.ndarray):
        return reprlib.repr(value.tolist())
    if isinstance(value, tuple):
        return f"({', '.join(map(format_attribute, value))})"
    if isinstance(value, functools.partial):  # Its arguments may name a folder.
        return format_attribute(value.func)
    if isinstance(value, type):
        return value.__name__
    return repr(value) if isinstance(value, str) else str(value)


def _place(location: Location) -> str:
    """The file is named where it is not that of the compiled function."""
    *_, outermost = location.outwards()
    if location.file == outermost.file:
        return f"line {location.line}"
    return f"{os.path.basename(location.file)}:{location.line}"


class Printer:
    def __init__(self) -> None:
        self.names: dict[Value, str] = {}
        self.uses_of_name: Counter[str] = Counter()

    def header(self, graph: Graph) -> list[str]:
        """A model's many parameters take a line each."""
        inputs = [self.define([value]) for value in graph.body.parameters]
        line = f"program {graph.name}({', '.join(inputs)}):"
        has_tensors = any(isinstance(value.type, TensorType) for value in graph.body.parameters)
        if len(line) <= _LONGEST_HEADER or not has_tensors:
            return [line]
        return [f"program {graph.name}(", *(f"    {text}," for text in inputs), "):"]

    def define(self, values: Iterable[Value]) -> str:
        parts = []
        for value in values:
            count = self.uses_of_name[value.name]
            self.uses_of_name[value.name] += 1
            suffix = str(count) if not value.name else f".{count}" if count else ""
            self.names[value] = f"%{value.name}{suffix}"
            parts.append(f"{self.names[value]}: {value.type}")
        return ", ".join(parts)

    def use(self, value: Value) -> str:
        if isinstance(value, Undefined):
            return "undefined"
        if not isinstance(value, Constant):
            return self.names.get(value, f"<not in scope: {value.type}>")
        if isinstance(value.type, ScalarType) and not value.type.python:
            return f"{value.type.dtype}({value.value})"
        return reprlib.repr(value.value)

    def region(self, region: Region, indent: str, ending: str) -> Iterator[str]:
        for node in region.nodes:
            yield from self.node(node, indent)
        if region.results is not None:
            yield f"{indent}{ending} {', '.join(map(self.use, region.results))}".rstrip()

    def node(self, node: Node, indent: str) -> Iterator[str]:
        arguments = [self.use(operand) for operand in node.operands]
        arguments += [f"{key}={format_attribute(item)}" for key, item in node.attributes.items()]
        results = f"{self.define(node.results)} = " if node.results else ""
        comment = f"  # {_place(node.location)}" if node.location else ""
        comment += "".join(f", {note}" for note in (node.origin.module, *node.origin.modes) if note)
        call = f"{node.op.name}({', '.join(arguments)})"
        if node.op.name == "aten":
            call = node.attributes["call"].text(arguments)
        yield f"{indent}{results}{call}{comment}"
        labels = {"if": ("then", "else"), "try": ("body", "except")}.get(node.op.name, ("body",))
        for label, region in zip(labels, node.regions, strict=False):
            parameters = f"({self.define(region.parameters)})" if region.parameters else ""
            yield f"{indent}  {label}{parameters}:"
            yield from self.region(region, indent + "    ", "yield")
