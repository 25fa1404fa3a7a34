"""How a subgraph gets the values that its region uses from outside: all of them as operands.

PyTorch keeps one set of facts about sizes for a whole program, so `x[1]` in one arm would make
every path need two rows. A subgraph therefore gives each size a new symbol, its *mirror*.

A subgraph may not write to an operand. It copies each tensor that it writes, makes the views of
it again, and gives the copy back as a result, which is then copied into the original.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch

from vitrify import ops
from vitrify.analysis.aliasing import written_operands
from vitrify.backends.exported.bounds import Expr
from vitrify.backends.exported.parts import (
    Int,
    Items,
    Part,
    as_size,
    as_tensor,
    cropped_from_outside,
    dense_copy,
    detached,
    expression,
    from_parts,
    parts_of,
)
from vitrify.backends.exported.tracer import Tracer
from vitrify.ir import Constant, Node, Region, TensorType, Undefined, Value
from vitrify.ops.aten import internals


def running_nodes(region: Region) -> Iterator[Node]:
    """Those that are traced: what only leads to a `raise` is not."""
    for node in region.nodes if region.results is not None else ():
        yield node
        for inner in node.regions:
            yield from running_nodes(inner)


def all_parts(held: Iterable[Any], values: Iterable[Value]) -> list[Part]:
    return [part for x, value in zip(held, values, strict=True) for part in parts_of(x, value.type)]


def all_from_parts(parts: Iterable[Part], values: Iterable[Value]) -> list[Any]:
    remaining = iter(parts)
    return [from_parts(remaining, value.type) for value in values]


class Captures:
    """What the regions of one node take from outside."""

    def __init__(self, outer: Tracer, node: Node) -> None:
        self.outer, sharing = outer, outer.context.sharing
        outer.context.regions.add(node)
        nodes = [each for region in node.regions for each in running_nodes(region)]
        roots = (sharing.root(value) for each in nodes for value in written_operands(each))
        self.written = [root for root in dict.fromkeys(roots) if root in outer.values]
        self.views: list[Node] = []
        self.values: dict[Value, Any] = {}
        yielded = (r for each in (node, *nodes) for arm in each.regions for r in arm.results or ())
        for value in (*(operand for each in nodes for operand in each.operands), *yielded):
            self._take(value)
        self.ints: dict[Expr, Int] = {}
        self.equals: dict[Expr, Expr] = {}  # Those that are known to be equal have one mirror.
        self.tensors: list[torch.Tensor] = []
        for value, held in self.values.items():
            if value not in self.written and isinstance(held, torch.SymInt | torch.Tensor | Items):
                self._lift(parts_of(held, value.type))

    def _take(self, value: Value) -> None:
        if value not in self.outer.values or isinstance(value, Constant | Undefined):
            return
        root = self.outer.context.sharing.root(value)
        if root is value or root not in self.written:
            self.values[value] = self.outer.values[value]
        elif (view := value.producer) is not None and view not in self.views:
            for operand in view.operands:
                self._take(operand)
            self.views.append(view)

    def _lift(self, parts: list[Part]) -> None:
        self.tensors += [part for part in parts if isinstance(part, torch.Tensor)]
        self.mirror(parts)

    def mirror(self, parts: Iterable[Part]) -> None:
        """Make these ints, and the sizes of these tensors, known in the subgraphs."""
        for part in parts:
            for number in part.shape if isinstance(part, torch.Tensor) else [part]:
                expr = expression(number)
                if expr.is_Integer or expr in self.equals:
                    continue
                same = (
                    e for e, x in self.ints.items() if internals.statically_known_true(x == number)
                )
                self.equals[expr] = next(same, expr)
                self.ints.setdefault(self.equals[expr], number)

    def operands(self, more: Sequence[torch.Tensor] = ()) -> tuple[torch.Tensor, ...]:
        """No two may share memory."""
        operands, seen = [*map(as_tensor, self.ints.values())], set()
        for tensor in (*self.tensors, *more):
            tensor, storage = detached(tensor), internals.storage_of(tensor)
            operands.append(tensor.clone() if storage in seen else tensor)
            seen.add(storage)
        self.slots = [
            (expr, number, internals.statically_known_true(number >= 0))
            for expr, number in self.ints.items()
        ]
        self.shapes = [list(map(expression, tensor.shape)) for tensor in (*self.tensors, *more)]
        return tuple(operands)

    def written_parts(self) -> list[Part]:
        return all_parts(map(self.outer.read, self.written), self.written)

    def write_back(self, finals: Sequence[Any]) -> None:
        for root, final in zip(self.written, finals, strict=True):
            held = self.outer.values[root]
            if isinstance(held, Items):
                held.data, held.sizes = final.data, final.sizes
                continue
            if final.is_floating_point() and root.producer is None and not self.outer.is_nested:
                # Decomposing drops `detach`, and a buffer would take its history to the next run.
                final = final.view(getattr(torch, f"int{8 * final.itemsize}")).view(final.dtype)
            detached(held).copy_(final)


class Inside:
    """One tracing of a subgraph, given its operands."""

    def __init__(self, captures: Captures, operands: Sequence[torch.Tensor]) -> None:
        self.captures, context = captures, captures.outer.context
        self.tracer = Tracer(context, is_nested=True)
        self.mirrors: dict[Expr, Int] = {}
        self.outside: dict[Expr, Int] = {}  # for each mirror's symbol
        for (expr, number, is_size), tensor in zip(captures.slots, operands, strict=False):
            own = tensor.clone()  # A fake tensor remembers the symbol that it gave before.
            mirror = self.mirrors[expr] = as_size(own) if is_size else own.item()
            self.outside[expression(mirror)] = number
            context.facts.mirrors[expression(mirror)] = expr
        given = zip(operands[len(captures.slots) :], captures.shapes, strict=True)
        tensors = iter([self._mirrored(tensor, shape) for tensor, shape in given])
        for value, held in captures.values.items():
            if value in captures.written:
                continue
            if isinstance(held, torch.SymInt):
                held = self.number(expression(held))
            elif isinstance(held, torch.Tensor | Items):
                held = from_parts(tensors, value.type)
            self.tracer.define(value, held)
        self.more = list(tensors)

    def number(self, expr: Expr) -> Int:
        return int(expr) if expr.is_Integer else self.mirrors[self.captures.equals[expr]]

    def _mirrored(self, tensor: torch.Tensor, shape: list[Expr]) -> torch.Tensor:
        if tensor.dtype is torch.bool:
            tensor = torch.ops.aten.alias(tensor)  # It also remembers how many elements it selects.
        return cropped_from_outside(tensor, list(map(self.number, shape)))

    def receive(self, values: Sequence[Value], parts: Iterable[Part]) -> None:
        """Define the written tensors and lists, and whatever a loop carries."""
        sharing = self.tracer.context.sharing
        for value, held in zip(values, all_from_parts(parts, values), strict=True):
            is_written = isinstance(value.type, TensorType) and sharing.is_ever_written(value)
            self.tracer.define(value, dense_copy(held) if is_written else held)
        for view in self.captures.views:
            self.tracer.node(view)
            for result in view.results:
                self._check_is_view(result)

    def _check_is_view(self, value: Value) -> None:
        assert value.producer is not None and value.producer.op is ops.ATEN
        pair = map(self.tracer.read, (value, self.tracer.context.sharing.root(value)))
        if len(set(map(internals.storage_of, pair))) > 1:
            self.tracer.refuse(
                "This is a view only of a tensor with certain strides, and is written to later.",
                "Call .contiguous() on the tensor that it is a view of.",
            )
