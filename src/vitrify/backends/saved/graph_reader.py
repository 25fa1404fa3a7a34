"""A graph from JSON. What it gives has passed the verifier, with attributes of the right types."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from vitrify import ir, ops
from vitrify.backends.saved import limits, names
from vitrify.backends.saved.constants import ConstantReader, error_class, tuple_class
from vitrify.backends.saved.container import Bytes
from vitrify.backends.saved.fields import (
    entry_of,
    exactly,
    expect,
    flag,
    items,
    label,
    malformed,
    members,
    natural,
    one_of,
    unexpected,
)
from vitrify.backends.saved.locations import LocationReader
from vitrify.backends.saved.op_table import SCHEMAS, AttributeKind, Schema
from vitrify.backends.saved.template_table import TemplateReader
from vitrify.backends.saved.types import (
    check_size,
    read_dtype,
    read_item_type,
    read_key,
    read_list_item,
    read_type,
)
from vitrify.errors import StagingError
from vitrify.ir import Constant, Graph, Node, Origin, Region, Undefined, Value
from vitrify.signature.host_kinds import kind_of_call
from vitrify.signature.invocation import Invocation
from vitrify.signature.templates import Make


class GraphReader:
    def __init__(self, description: dict[str, Any], data: Bytes) -> None:
        self.locations = LocationReader(description["locations"])
        self.constants = ConstantReader(description["constants"], data)
        self.templates = TemplateReader(description["templates"], self.constants, self.locations)
        self.origins = [
            Origin(self.locations.get(where), label(name))
            for where, name in map(items, items(description["origins"]))
        ]
        self.values: list[Value] = []

    def graph(self, name: object, body: object) -> Graph:
        graph = Graph(label(name), self.region(body, 0))
        try:
            ir.verify(graph)
        except ir.InvalidProgram as error:
            raise malformed(str(error)) from None
        for node in graph.body.walk():
            _check_beyond_types(node)
        return graph

    def region(self, entry: object, depth: int) -> Region:
        expect(depth <= limits.REGION_DEPTH, f"regions are nested over {limits.REGION_DEPTH} deep")
        parameters, nodes, results = members(entry, "parameters", "nodes", "results")
        region = Region(self.define(parameters, None))
        region.nodes = [self.node(node, depth) for node in items(nodes)]
        region.results = None if results is None else list(map(self.operand, items(results)))
        return region

    def define(self, entries: object, producer: Node | None) -> list[Value]:
        pairs = map(items, items(entries))
        values = [Value(read_type(kind), producer, label(name)) for kind, name in pairs]
        self.values += values
        return values

    def operand(self, entry: object) -> Value:
        match entry:
            case ["undefined", kind]:
                return Undefined(read_type(kind))
            case ["object", index]:
                return Constant.object(self.constants.get(index))
            case ["constant", index]:
                constant = Constant(self.constants.get(index))
                expect(isinstance(constant.type, ir.ScalarType), "a constant is no scalar")
                return constant
        return entry_of(self.values, entry)

    def node(self, entry: object, depth: int) -> Node:
        name, origin, operands, attributes, regions, results = members(
            entry, "op", "origin", "operands", "attributes", "regions", "results"
        )
        schema = SCHEMAS[one_of(name, SCHEMAS, "the name of an op")]
        expect(len(items(regions)) == schema.regions, f"`{name}` has {schema.regions} regions")
        values = list(map(self.operand, items(operands)))
        node = Node(
            schema.op,
            values,
            self.attributes(schema, exactly(dict, attributes), len(values)),
            [self.region(region, depth + 1) for region in regions],
            entry_of(self.origins, origin),
        )
        node.results = self.define(results, node)
        return node

    def attributes(self, schema: Schema, given: dict[str, Any], arity: int) -> dict[str, Any]:
        kinds = schema.attributes
        members(given, *(key for key in kinds if key in given or kinds[key] != "optional flag"))
        found = {key: self.attribute(kinds[key], value, arity) for key, value in given.items()}
        if schema.op is ops.HOST:
            call = found["function"]
            return {"function": call, "types": tuple(_leaves(call.result)), "pure": found["pure"]}
        return found

    def attribute(self, kind: AttributeKind, entry: Any, arity: int) -> Any:
        match kind, entry:
            case tuple(choices), None | str() if entry in choices:
                return entry
            case "dtype", _:
                return read_dtype(entry)
            case "axis", _:
                return natural(entry, limits.AXES)
            case "axes", list():
                return tuple(natural(axis, limits.AXES) for axis in entry)
            case "flag" | "optional flag", bool():
                return entry
            case "pattern", list():
                return tuple(map(_index_entry, entry))
            case "array", _:
                return exactly(np.ndarray, self.constants.get(entry))
            case "item type", _:
                return read_item_type(entry)
            case "list item", _:
                return read_list_item(entry)
            case "count", _:
                return natural(entry, limits.ARRAY_TYPE_BYTES)
            case "types", list():
                return tuple(map(read_type, entry))
            case "key", _:
                return read_key(entry)
            case "error", ["class", index]:
                return error_class(self.constants.get(index))
            case "error", ["refusal", str(way_out), where]:
                location = self.locations.get(where)
                return functools.partial(StagingError, way_out=way_out, location=location)
            case "message", str():
                expect(names.has_plain_fields(entry), "a message takes an attribute or an item")
                return entry
            case "call", _:
                return self.call(entry, arity)
        raise unexpected(entry, f"an attribute of kind {kind}")

    def call(self, entry: object, arity: int) -> Invocation:
        name, where, index, is_quiet, returns = members(
            entry, "name", "location", "template", "quiet", "returns"
        )
        template = exactly(Make, self.templates.get(index, arity))
        result, location = self.returns(returns, 0), self.locations.get(where)
        kind = kind_of_call(getattr(template.function, "value", None), template)
        return Invocation(label(name), template, arity, result, location, flag(is_quiet), kind)

    def returns(self, entry: object, depth: int) -> Any:
        expect(depth <= limits.TERM_DEPTH, "a call's result is nested too deeply")
        match entry:
            case None:
                return None
            case ["parts", index, list(entries)]:
                cls = self.constants.get(index)
                parts = [self.returns(part, depth + 1) for part in entries]
                is_plain = cls is tuple or cls is list
                return cls(parts) if is_plain else tuple_class(cls, len(parts))._make(parts)
        return read_item_type(entry)


def _leaves(result: Any) -> Iterator[ir.Type]:
    if isinstance(result, tuple | list):
        for part in result:
            yield from _leaves(part)
    elif result is not None:
        yield result


def _index_entry(entry: object) -> Any:
    match entry:
        case [start, stop, step]:
            return ops.Slice(flag(start), flag(stop), flag(step))
    return one_of(entry, ("int", "new"), "an entry of an index")


def _check_beyond_types(node: Node) -> None:
    for kind in node.infer():  # It may know sizes that the node does not declare.
        if isinstance(kind, ir.ArrayType):
            check_size(kind)
    if node.op is ops.FOR and isinstance(step := node.operands[2], Constant):
        expect(step.value != 0, "a loop's step is zero")
