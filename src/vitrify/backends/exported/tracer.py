"""Walks a region under `torch.export`'s tracing, and makes the call that each node stands for.

Writes stay writes, which PyTorch can turn into values itself. Only where a region writes to a
tensor from outside does `regions.py` give it a copy.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import field
from typing import Any, NoReturn

import torch

from vitrify import ops, progress
from vitrify.analysis.kinds import ELEMENTWISE, why_no_export
from vitrify.analysis.sharing import Sharing
from vitrify.backends.exported import lists, numbers, traceable_calls
from vitrify.backends.exported.assumptions import answering
from vitrify.backends.exported.bounds import Facts
from vitrify.backends.exported.parts import as_tensor, dtype_of, empty, expression
from vitrify.errors import StagingError
from vitrify.ir import Constant, Graph, Node, Op, Region, ScalarType, Undefined, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.location import Location
from vitrify.ops.aten import internals
from vitrify.ops.tensors import CHOOSES_A_KERNEL

# Each gives no more items than its mask, or else its first operand, has elements.
_SELECTIONS = ("index", "masked_select", "nonzero", "argwhere", "where", "unique")
_ABOUT_OBJECTS = ("is", "aten.data_ptr", "aten.is_set_to")
_ABOUT_STRIDES = ("stride", "storage_offset", "is_contiguous")
_ABOUT_LAYOUT = (*_ABOUT_STRIDES, "as_strided", "requires_grad")
_VIEWS_OR_COPIES = ("contiguous", "reshape", "reshape_as", "flatten", "ravel")


@lazy_dataclass
class Context:
    """What the tracers of all a program's regions have in common."""

    sharing: Sharing
    rules: dict[Op, Callable[[Tracer, Node], list[Any]]]
    location: Location | None
    facts: Facts = field(default_factory=Facts)
    check_count: int = 0
    regions: set[Node] = field(default_factory=set)  # those that became `cond` or `while_loop`


class Tracer:
    def __init__(self, context: Context, is_nested: bool = False) -> None:
        self.context, self.is_nested = context, is_nested
        self.values: dict[Value, Any] = {}

    def read(self, value: Value) -> Any:
        if isinstance(value, Constant):
            dtype_of(value.type)
            return value.value.item() if hasattr(value.value, "item") else value.value
        return empty(value.type) if isinstance(value, Undefined) else self.values[value]

    def define(self, value: Value, held: Any) -> None:
        self.values[value] = held
        if type(held) in (int, torch.SymInt):
            self.context.facts.ints[value] = expression(held)

    def refuse(self, reason: str, way_out: str) -> NoReturn:
        raise StagingError(reason, way_out, self.context.location)

    def require(self, condition: Any, problem: str) -> None:
        """Make the run fail unless a condition holds."""
        if condition is True:
            return
        internals.assert_with_message(as_tensor(condition, torch.bool), problem + self._place())
        self.context.check_count += 1

    def require_contiguous(self, tensor: torch.Tensor) -> None:
        """A graph cannot ask about strides, but these views fail for any others."""
        as_bytes = tensor.detach().view(tensor.numel()).view(torch.uint8)
        self.require(as_bytes[:0].sum() == 0, "unreachable")  # An unused view would be dropped.

    def _place(self) -> str:
        where = self.context.location
        return f" at {where.brief}" if where else ""

    def region(self, region: Region) -> None:
        for node in region.nodes:
            self.node(node)

    def node(self, node: Node) -> None:
        where = self.context.location = node.location or self.context.location
        progress.reach(node.origin.module or node.origin.name)
        try:
            results = self._results(node)
        except StagingError as error:
            error.location = error.location or where
            raise
        except Exception as error:
            raise untraceable(error, where) from error
        for value, held in zip(node.results, results, strict=True):
            self.define(value, held)

    def _results(self, node: Node) -> list[Any]:
        if node.regions:
            return self.context.rules[node.op](self, node)
        if node.op is ops.HOST:
            self.refuse(
                f"This calls Python ({node.attributes['function']}), which an ExportedProgram "
                "cannot do.",
                "Move it out of the exported code, or write it with tensor operations. Update a "
                "buffer in place, as with `copy_`.",
            )
        if node.op is ops.ATEN and node.attributes["call"].outcome.name == CHOOSES_A_KERNEL:
            return [True]  # The exported module may be differentiated.
        if lack := why_no_export(node):
            self.refuse(f"An ExportedProgram cannot hold {lack[0]}.", lack[1])
        for value in node.results:
            dtype_of(getattr(value.type, "item", value.type))
        operands = list(map(self.read, node.operands))
        if node.op is ops.ATEN:
            return self._call(node, operands)
        if node.op is ops.SIZE:
            return [operands[0].shape[node.attributes["axis"]]]
        if node.op is ops.CHECK:
            self.require(operands[0], node.attributes["message"].replace("{}", "?"))
            return []
        if node.op in lists.RULES:
            return [lists.RULES[node.op](node, self.require, *operands)][: len(node.results)]
        if node.op in ELEMENTWISE and isinstance(node.result.type, ScalarType):
            return [numbers.compute(node, operands, self.require)]
        self.refuse(
            f"An ExportedProgram has no `{node.op.name}`, which is an operation of NumPy's.",
            "Write it with tensor operations.",
        )

    def _call(self, node: Node, operands: list[Any]) -> list[Any]:
        outcome = node.attributes["call"].outcome
        name = outcome.name.removeprefix("aten.")
        if outcome.name in _ABOUT_OBJECTS or (self.context.regions and name in _ABOUT_LAYOUT):
            self.refuse(
                f"`{name}` depends on how a tensor is stored, which an ExportedProgram changes.",
                "Write this in terms of the tensor's values and sizes.",
            )
        call = functools.partial(
            traceable_calls.call, node, require=self.require, is_nested=self.is_nested
        )
        results = answering(call, operands, self._place())
        if outcome.is_sized_by_data and name.lstrip("_").startswith(_SELECTIONS):
            self._note_selection([x for x in operands if isinstance(x, torch.Tensor)], results)
        return results

    def _note_selection(self, operands: list[torch.Tensor], results: list[torch.Tensor]) -> None:
        source = next((x for x in operands[::-1] if x.dtype is torch.bool), operands[0])
        count = math.prod(map(expression, source.shape))
        before = {s for x in operands for size in x.shape for s in expression(size).free_symbols}
        for size in {expression(size) for result in results for size in result.shape} - before:
            if size.is_Symbol:
                self.context.facts.ceilings[size].append(expression(1) * count)


def relies_on_strides(graph: Graph, sharing: Sharing) -> bool:
    """Whether what is traced for contiguous arguments may be wrong for others."""
    for node in graph.body.walk():
        if node.op is ops.ATEN:
            name = node.attributes["call"].outcome.name.removeprefix("aten.")
            if name in _ABOUT_STRIDES:
                return True
            if name in _VIEWS_OR_COPIES and sharing.root(node.result) in sharing.written_inputs:
                return True
    return False


def untraceable(error: Exception, where: Location | None) -> StagingError:
    cause = str(error).strip().partition("\n")[0][:300]
    return StagingError(
        f"torch.export cannot trace this ({type(error).__name__}: {cause}).",
        "Give the sizes that it depends on as numbers in the InputSpecs, or use to_onnx().",
        where,
    )
