"""Makes `backward` raise where a gradient would have to pass through a branch or a loop.

Regions get detached operands: autograd through `while_loop` is wrong for zero trips and for states
that start as constants, and through `cond` it draws random numbers again and fails on integers.
So that no gradient is silently left out, a result is tied to each input that reaches it through a
region, by an op that has no derivative. Other gradients are eager's.

    return y    ->    return where(True, y, copy(sum of no elements of x))
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Collection, Iterable
from typing import Any, NoReturn

import torch

from vitrify import ops
from vitrify.analysis.aliasing import shared_operand, written_operands
from vitrify.analysis.kinds import merges
from vitrify.backends.exported.parts import as_tensor
from vitrify.backends.exported.regions import running_nodes
from vitrify.backends.exported.traceable_calls import records_gradients
from vitrify.backends.exported.tracer import Tracer
from vitrify.ir import Graph, Node, TensorType, Value
from vitrify.ops.aten import internals

_DETACHING = ("aten.detach", "aten.data")
_TAKING_ONLY_A_TYPE = ("aten.new_empty", "aten.new_zeros", "aten.new_ones", "aten.new_full")
_WRITING_STATISTICS = ("batch_norm", "instance_norm")


def _has_gradient(value: Value) -> bool:
    kind = getattr(value.type, "item", value.type)
    return isinstance(kind, TensorType) and (kind.dtype.is_floating_point or kind.dtype.is_complex)


class Ties:
    """Knows along which values eager's autograd may go back, whatever the order of the writes."""

    def __init__(self, tracer: Tracer, graph: Graph) -> None:
        self.tracer, self.root = tracer, tracer.context.sharing.root
        self.inputs = [v for v in graph.body.parameters if v in tracer.values and _has_gradient(v)]
        self.sources: dict[Value, set[Value]] = {}
        self.recording_writes: set[Value] = set()
        self.nothing_of: dict[Value, torch.Tensor] = {}
        for node in running_nodes(graph.body):
            self._follow(node)

    def read(self, value: Value) -> Any:
        held = self.tracer.read(value)
        if not isinstance(value.type, TensorType) or not (cut := self._cut_off_from(value)):
            return held
        for each in cut:
            if each not in self.nothing_of:
                empty = self.tracer.read(each).unsqueeze(0)[:0]
                self.nothing_of[each] = (empty.abs() if empty.is_complex() else empty).sum()
        link = functools.reduce(operator.add, map(self.nothing_of.__getitem__, cut)).to(held.dtype)
        return torch.where(as_tensor(True, torch.bool), held, torch.ops.aten.copy(link, link))

    def tie_writes(self, node: Node) -> None:
        """An input that the node has written is a result too."""
        for value in filter(self._written_by(node).__contains__, self.inputs):
            held = self.tracer.read(value)
            if value in self.recording_writes and (tied := self.read(value)) is not held:
                held.copy_(tied)

    def _written_by(self, node: Node) -> set[Value]:
        inside = (each for region in node.regions for each in running_nodes(region))
        return {self.root(value) for each in (node, *inside) for value in written_operands(each)}

    def _cut_off_from(self, value: Value) -> list[Value]:
        """The inputs whose gradients would come from this value through a region."""
        regions = self.tracer.context.regions
        leaving = {each for node in regions for each in (*node.results, *self._written_by(node))}
        behind = self._behind(self._behind([value]) & leaving)
        return [each for each in self.inputs if each in behind]

    def _behind(self, values: Collection[Value]) -> set[Value]:
        found, pending = set(values), list(values)
        while pending:
            new = self.sources.get(pending.pop(), set()) - found
            found |= new
            pending += new
        return found

    def _add(self, target: Value, sources: Iterable[Value]) -> None:
        if _has_gradient(target):
            self.sources.setdefault(target, set()).update(filter(_has_gradient, sources))

    def _follow(self, node: Node) -> None:
        if node.regions:
            for merged, sources in merges(node):
                self._add(merged, sources)
            return
        name = node.attributes["call"].outcome.name if node.op is ops.ATEN else ""
        if name in _DETACHING + _TAKING_ONLY_A_TYPE or name.endswith("_like"):
            return
        if name and not records_gradients(node):
            for result in node.results:  # An update in place gives the tensor itself.
                self._add(
                    result, [v for v in written_operands(node) if v is shared_operand(result)]
                )
            return
        for result in node.results:
            self._add(result, node.operands)
        if not name.endswith(_WRITING_STATISTICS):
            for target in map(self.root, written_operands(node)):
                self._add(target, node.operands)
                self.recording_writes.add(target)


class ExplainingProgram(torch.export.ExportedProgram):  # type: ignore[misc]
    """Its modules say why `backward` raises. A file has no room for that, and names only the op."""

    def module(self, *args: Any, **kwargs: Any) -> Any:
        module = super().module(*args, **kwargs)
        module.register_forward_hook(_explain_ties)
        return module


def _explain_ties(module: Any, arguments: Any, result: Any) -> None:
    for leaf in () if torch.compiler.is_compiling() else internals.tree_flatten(result)[0]:
        for step, _ in getattr(getattr(leaf, "grad_fn", None), "next_functions", ()):
            if step is not None and step.name().endswith("NotImplemented"):
                step.register_prehook(_refuse)


def _refuse(gradients: Any) -> NoReturn:
    raise RuntimeError(
        "An ExportedProgram gives no gradients through a branch or a loop, since PyTorch's "
        "autograd through `cond` and `while_loop` can be wrong. Train the static module and "
        "export it afterwards, or detach this module's result."
    )
