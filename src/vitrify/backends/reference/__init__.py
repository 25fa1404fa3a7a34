"""Runs a program op by op, with NumPy. Every other back end must agree with this one."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.ir import OBJECT, Constant, Graph, Node, Region, ScalarType, Undefined, Value
from vitrify.location import add_user_frames


def compile_graph(graph: Graph) -> Callable[..., Any]:
    """A function from inputs to a tuple of results, or to NotImplemented if they do not fit."""

    def run(*inputs: Any) -> Any:
        parameters = graph.body.parameters
        if not all(p.type.accepts(value) for p, value in zip(parameters, inputs, strict=True)):
            return NotImplemented
        return tuple(_Run().region(graph.body, *inputs))

    return run


def evaluate(node: Node, operands: list[Any], **regions: Any) -> list[Any]:
    """The results of one node."""
    if node.op is ops.HOST:
        operands = [
            operand if value.type == OBJECT else ops.BOX.reference(operand)
            for value, operand in zip(node.operands, operands, strict=True)
        ]
    if node.op is ops.HOST or node.regions:
        return list(node.op.reference(*operands, **node.attributes, **regions))
    with np.errstate(all="ignore"):
        outcome = node.op.reference(*operands, **node.attributes)
    if node.op is ops.NONZERO or not node.results:
        return list(outcome or ())
    kind = node.result.type
    return [kind.python_class(outcome) if isinstance(kind, ScalarType) else outcome]


class _Run:
    def __init__(self) -> None:
        self.values: dict[Value, Any] = {}

    def read(self, value: Value) -> Any:
        if isinstance(value, Constant):
            return value.value
        return None if isinstance(value, Undefined) else self.values[value]

    def region(self, region: Region, *arguments: Any) -> list[Any]:
        self.values.update(zip(region.parameters, arguments, strict=True))
        for node in region.nodes:
            self.values.update(zip(node.results, self.node(node), strict=True))
        return [self.read(value) for value in region.results or ()]

    def node(self, node: Node) -> list[Any]:
        operands = [self.read(operand) for operand in node.operands]
        if node.regions:
            bodies = [partial(self.region, region) for region in node.regions]
            return evaluate(node, operands, regions=bodies)
        try:
            return evaluate(node, operands)
        except BaseException as error:
            if node.op is not ops.RAISE:
                add_user_frames(error, node.location)
            raise
