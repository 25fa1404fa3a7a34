"""Branches as `cond`.

`cond` wants the same strides from both arms, so a tensor with open sizes leaves an arm flat, with
its sizes beside it. A size that both arms take from outside keeps its symbol.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

import torch

from vitrify import ops
from vitrify.backends.exported.bounds import Expr
from vitrify.backends.exported.numbers import COMPARISONS, is_known
from vitrify.backends.exported.parts import (
    Int,
    Part,
    as_size,
    as_tensor,
    cropped,
    dense_copy,
    expression,
    open_axes,
    parts_of,
)
from vitrify.backends.exported.regions import Captures, Inside, all_from_parts
from vitrify.backends.exported.tracer import Tracer
from vitrify.ir import BOOL, Node, Region, Undefined
from vitrify.ops.aten import internals


def trace_if(tracer: Tracer, node: Node) -> list[Any]:
    condition = tracer.read(node.operands[0])
    then, otherwise = node.regions
    if then.results is None or otherwise.results is None:
        raising, other = (then, otherwise) if then.results is None else (otherwise, then)
        holds = as_tensor(condition, torch.bool)
        require_no_raise(tracer, ~holds if raising is then else holds, raising)
        return _inline(tracer, other)
    if is_known(condition):
        return _inline(tracer, then if condition else otherwise)
    if _is_logic(node):
        rows = zip(_inline(tracer, then), _inline(tracer, otherwise), strict=True)
        return [torch.where(condition, *(as_tensor(x, torch.bool) for x in row)) for row in rows]
    return _Branch(tracer, node).trace(condition)


def _is_logic(node: Node) -> bool:
    """Whether it only combines conditions, as `and` does, so that both arms can always run."""
    if node.op is not ops.IF:
        return node.op is ops.SIZE or node.op.name in (*COMPARISONS, "logical_not")
    arms = (arm.results is not None and all(map(_is_logic, arm.nodes)) for arm in node.regions)
    return all(value.type == BOOL for value in node.results) and all(arms)


def trace_try(tracer: Tracer, node: Node) -> list[Any]:
    body, handler = node.regions
    if handler.results is not None:
        tracer.refuse(
            "An ExportedProgram cannot go on after an error, as this `try` does.",
            "Test the condition with `if` before the operation that can fail.",
        )
    return _inline(tracer, body)


def require_no_raise(tracer: Tracer, condition: Any, raising: Region) -> None:
    tracer.context.location = raising.nodes[-1].location or tracer.context.location
    tracer.require(condition, "the function raised")


def _inline(tracer: Tracer, region: Region) -> list[Any]:
    tracer.region(region)
    return list(map(tracer.read, region.results or ()))


class _Branch:
    def __init__(self, tracer: Tracer, node: Node) -> None:
        self.tracer, self.node, self.captures = tracer, node, Captures(tracer, node)
        self.outputs = [*self.captures.written, *node.results]
        self.axes = [axes for value in self.outputs for axes in open_axes(value.type)]
        self.shapes: list[Any] = []
        # For each arm and each open size or int: its expression and, if it has one, its number
        # outside. None stands for what an arm leaves undefined.
        self.numbers: dict[bool, list[tuple[Expr, Int | None] | None]] = {}
        self.merged: dict[Any, Int] = {}

    def trace(self, condition: torch.Tensor) -> list[Any]:
        captures, context = self.captures, self.tracer.context
        written = captures.written_parts()
        captures.mirror(written)
        operands, checks = captures.operands(written), context.check_count
        gaps = [sum(isinstance(r, Undefined) for r in a.results or ()) for a in self.node.regions]
        first = gaps[0] <= gaps[1]  # The second arm fills its gaps with the first one's sizes.
        arms = [functools.partial(self._arm, truth) for truth in (first, not first)]
        done, *outputs = internals.cond_op(condition if first else ~condition, *arms, operands)
        context.location = self.node.location
        if context.check_count > checks:
            self.tracer.require(done, "unreachable")  # An unused `cond` would be dropped.
        held = all_from_parts(self._unpacked(iter(outputs)), self.outputs)
        captures.write_back(held[: len(captures.written)])
        return held[len(captures.written) :]

    def _arm(self, truth: bool, *operands: torch.Tensor) -> tuple[torch.Tensor, ...]:
        inside, region = Inside(self.captures, operands), self.node.regions[not truth]
        inside.receive(self.captures.written, inside.more)
        inside.tracer.region(region)
        self.numbers[truth], self.shapes = [], []
        packed, axes = [as_tensor(True, torch.bool)], iter(self.axes)
        given = [*self.captures.written, *(region.results or ())]
        for value, output in zip(given, self.outputs, strict=True):
            is_defined = not isinstance(value, Undefined)
            held = inside.tracer.read(value if is_defined else Undefined(output.type))
            for part in parts_of(held, output.type):
                packed += self._packed(inside, truth, part, next(axes), is_defined)
        return tuple(packed)

    def _packed(
        self, inside: Inside, truth: bool, part: Part, axes: list[int] | None, is_defined: bool
    ) -> list[torch.Tensor]:
        sizes = [part] if axes is None else list(part.shape)
        positions = [0] if axes is None else axes
        for axis in positions:
            noted, other = self.numbers[truth], self.numbers.get(not truth)
            known = other[len(noted)] if other and not is_defined else None
            if known and known[1] is not None:
                sizes[axis] = inside.number(expression(known[1]))
            expr = expression(sizes[axis])
            outside = int(expr) if expr.is_Integer else inside.outside.get(expr)
            noted.append(
                (expr, outside) if is_defined or (known and known[1] is not None) else None
            )
        self.shapes.append(sizes)
        numbers = [as_tensor(sizes[axis]) for axis in positions]
        if axes is None:
            return numbers
        tensor = dense_copy(part) if is_defined else part.new_zeros(sizes)
        return [tensor.view(math.prod(sizes)) if axes else tensor, *numbers]

    def _unpacked(self, outputs: Iterator[torch.Tensor]) -> Iterator[Part]:
        pairs = zip(self.numbers[True], self.numbers[False], strict=True)
        for axes, shape in zip(self.axes, self.shapes, strict=True):
            if axes is None:
                yield self._number(next(pairs), next(outputs), is_size=False)
                continue
            tensor, sizes = next(outputs), list(shape)
            for axis in axes:
                sizes[axis] = self._number(next(pairs), next(outputs), is_size=True)
            sizes = [size if axis in axes else int(size) for axis, size in enumerate(sizes)]
            yield cropped(tensor, [math.prod(sizes)]).view(sizes) if axes else tensor

    def _number(self, pair: Any, tensor: torch.Tensor, is_size: bool) -> Int:
        outside = [each[1] if each else None for each in pair]
        if all(x is not None for x in outside) and len(set(map(expression, outside))) == 1:
            return outside[0]
        key = (is_size, *(each and each[0] for each in pair))
        if key not in self.merged:
            number = self.merged[key] = as_size(tensor) if is_size else tensor.item()
            self.tracer.context.facts.choices[expression(number)] = [
                (self.node.operands[0], truth, each[0])
                for truth, each in zip((True, False), pair, strict=True)
                if each
            ]
        return self.merged[key]
