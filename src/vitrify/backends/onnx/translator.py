"""Walks a program, and turns a branch into an `If` that carries what it writes.

ONNX cannot raise. A check indexes past the end of a tensor instead, and its outcome, which is
always 0, joins a *token* that every loop and result depends on, so that no runtime can skip it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import helper

from vitrify import ops, progress
from vitrify.analysis.aliasing import is_reference, written_operands
from vitrify.analysis.intervals import Intervals
from vitrify.analysis.kinds import merges
from vitrify.analysis.sharing import Sharing
from vitrify.backends.onnx.memory import Buffer, Reference, add_to_pool
from vitrify.backends.onnx.writer import I64, Tensor, Writer, dtype_named
from vitrify.ir import (
    CellType,
    Constant,
    DType,
    Graph,
    ListType,
    Node,
    ObjectType,
    Op,
    Region,
    ShapedType,
    TableType,
    Undefined,
    Value,
)

Rule = Callable[..., Any]


class Translator:
    def __init__(
        self, writer: Writer, graph: Graph, sharing: Sharing, rules: dict[Op, Rule]
    ) -> None:
        self.writer, self.sharing, self.inputs = writer, sharing, set(graph.body.parameters)
        self.read_only = _read_only_on_some_path(graph.body, sharing)
        self.intervals = Intervals(longest=2**48)  # A model's arrays all lie in memory.
        self.rules: dict[Op, Rule] = rules | {ops.IF: _if, ops.TRY: _try}
        self.values: dict[Value, Tensor | Reference] = {}
        self.postponed: dict[Node, tuple[Tensor, Tensor] | None] = {}  # flat positions, and values
        self.token = Buffer(writer.constant(0))
        self.pools = {
            root: Buffer(writer.constant([], self.dtype_of(root)))
            for root in dict.fromkeys(sharing.pools.values())
        }

    def dtype_of(self, value: Value) -> DType:
        kind = value.type.item if isinstance(value.type, ListType | CellType) else value.type
        if isinstance(kind, ObjectType | ListType | TableType):
            self.writer.refuse(
                "ONNX cannot hold this Python object.",
                "Keep to arrays and numbers of bool, integer, float32 or float64 dtypes.",
            )
        if "complex" in str(kind.dtype):
            self.writer.refuse(
                "ONNX has no arithmetic on complex numbers.",
                "Keep the real and imaginary parts in two arrays.",
            )
        return dtype_named(kind.dtype)

    def pool_of(self, value: Value) -> Buffer | None:
        representative = self.sharing.pools.get(self.sharing.root(value))
        return None if representative is None else self.pools[representative]

    def reference(self, value: Value) -> Reference:
        found = self.values[value]
        assert isinstance(found, Reference)
        return found

    def known_array(self, value: Value) -> Reference | None:
        found = self.values.get(value)
        return found if isinstance(found, Reference) else None

    def tensor(self, value: Value) -> Tensor:
        """The elements of a value as they are now."""
        if isinstance(value, Constant):
            return self.writer.constant(value.value, self.dtype_of(value))
        found = self.values[value]
        return found if isinstance(found, Tensor) else found.read()

    def handle(self, value: Value, target: Value) -> Tensor:
        """What is handed on for `value`, to become `target`."""
        if isinstance(value, Undefined):
            return self.placeholder(target)
        return self.reference(value).handle() if is_reference(value) else self.tensor(value)

    def placeholder(self, value: Value) -> Tensor:
        """A scalar zero, an empty array or an empty list."""
        kind, dtype = value.type, I64 if self.pool_of(value) else self.dtype_of(value)
        if isinstance(kind, ListType) and isinstance(kind.item, ShapedType):
            code = helper.np_dtype_to_tensor_dtype(dtype)
            self.writer.node("SequenceEmpty", [], [name := self.writer.name("list")], dtype=code)
            return Tensor(self.writer, name, dtype, is_sequence=True)
        rank = len(kind.shape) if isinstance(kind, ShapedType) else isinstance(kind, ListType)
        return self.writer.constant(np.zeros((0,) * rank), dtype)

    def receive(self, value: Value, handle: Tensor) -> None:
        pool = self.pool_of(value) if isinstance(value.type, ShapedType) else None
        if pool is not None:
            self.values[value] = Reference(pool, positions=handle)
        else:
            self.values[value] = Reference(Buffer(handle)) if is_reference(value) else handle

    def define(self, value: Value, tensor: Tensor) -> None:
        """Name a newly computed tensor."""
        pool = self.pool_of(value) if isinstance(value.type, ShapedType) else None
        if pool is None:
            self.receive(value, tensor)
        else:
            self.values[value] = add_to_pool(pool, tensor)

    def fail_if(self, condition: Tensor, error: str) -> None:
        where = self.writer.location
        place = f" at {where.brief}" if where else ""
        index = condition.cast(I64) + self.token.tensor
        name = self.writer.name(f"{error}{place}, check")
        self.token.tensor = self.writer.constant([0]).op("Gather", index, name=name)

    def region(self, region: Region) -> None:
        for node in region.nodes:
            self.writer.location = node.location or self.writer.location
            progress.reach(node.origin.module or node.origin.name)
            if node.op is not ops.HOST:
                for result in node.results:
                    self.dtype_of(result)
            outcome = self.rules[node.op](self, node, **node.attributes)
            outcomes = (
                [] if outcome is None else outcome if isinstance(outcome, list) else [outcome]
            )
            for result, made in zip(node.results, outcomes, strict=False):
                if isinstance(made, Reference):
                    self.values[result] = made
                else:
                    self.define(result, made.cast(self.dtype_of(result)))

    def written_by(self, node: Node) -> list[Buffer]:
        """The buffers from outside that the regions of a node may assign."""
        inner = [each for region in node.regions for each in region.walk()]
        targets = (target for each in inner for target in written_operands(each))
        known = (self.values.get(self.sharing.root(target)) for target in targets)
        buffers = [
            x for each in known if isinstance(each, Reference) for x in each.buffer.variables
        ]
        return list(dict.fromkeys([self.token, *self.pools.values(), *buffers]))


def _read_only_on_some_path(body: Region, sharing: Sharing) -> set[Value]:
    """Broadcasts and diagonals, their views, and what a branch or a loop hands them on as."""
    found: set[Value] = set()
    flows: list[tuple[Value, Value]] = []
    for node in body.walk():
        if node.op in (ops.BROADCAST_TO, ops.DIAGONAL):
            found.add(node.result)
        elif sharing.is_view(node):
            flows.append((node.operands[0], node.result))
        elif node.regions:
            flows += [(source, target) for target, sources in merges(node) for source in sources]
    while reached := {target for source, target in flows if source in found} - found:
        found |= reached
    return found


def assign(buffers: Sequence[Buffer], tensors: Sequence[Tensor]) -> None:
    for buffer, tensor in zip(buffers, tensors, strict=False):
        buffer.tensor = tensor


def _inline(translator: Translator, node: Node, region: Region) -> None:
    translator.region(region)
    for result, value in zip(node.results, region.results or (), strict=True):
        translator.receive(result, translator.handle(value, result))


def _if(translator: Translator, node: Node) -> None:
    writer, condition = translator.writer, translator.tensor(node.operands[0])
    then, otherwise = node.regions
    if then.results is None or otherwise.results is None:
        raising, other = (then, otherwise) if then.results is None else (otherwise, then)
        writer.location = raising.nodes[-1].location
        translator.fail_if(condition if raising is then else ~condition, "raise")
        _inline(translator, node, other)
        return
    buffers = translator.written_by(node)
    before = [buffer.tensor for buffer in buffers]
    graphs = {}
    for name, region in (("then_branch", then), ("else_branch", otherwise)):
        assign(buffers, before)
        with writer.nested() as nodes:
            translator.region(region)
            handles = list(map(translator.handle, region.results or (), node.results))
        outputs = [*(buffer.tensor for buffer in buffers), *handles]
        graphs[name] = writer.subgraph(nodes, [], outputs)
    writer.location = node.location
    take_results(translator, node, buffers, writer.control("If", [condition], outputs, **graphs))


def take_results(
    translator: Translator, node: Node, buffers: list[Buffer], results: list[Tensor]
) -> None:
    assign(buffers, results)
    for value, handle in zip(node.results, results[len(buffers) :], strict=True):
        translator.receive(value, handle)


def _try(translator: Translator, node: Node) -> None:
    body, handler = node.regions
    if handler.results is not None:
        translator.writer.refuse(
            "An ONNX model cannot go on after an error, as this `try` does.",
            "Test the condition with `if` before the operation that can fail.",
        )
    _inline(translator, node, body)
