"""Runs a program op by op, with NumPy. Every other back end must agree with this one."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from vitrify import ops
from vitrify.ir import Constant, Graph, Node, Region, ScalarType, Undefined, Value
from vitrify.location import add_user_frames


def compile_graph(graph: Graph) -> Callable[..., Any]:
    """A function from inputs to a tuple of results, or to NotImplemented if they do not fit."""

    def run(*inputs: Any) -> Any:
        parameters = graph.body.parameters
        if not all(p.type.accepts(value) for p, value in zip(parameters, inputs, strict=True)):
            return NotImplemented
        return tuple(_Run().region(graph.body, *inputs))

    return run


class _Run:
    def __init__(self) -> None:
        self.values: dict[Value, Any] = {}

    def read(self, value: Value) -> Any:
        if isinstance(value, Constant):
            return value.value
        if isinstance(value, Undefined):
            # Scalars may be converted on their way to a place that ignores them.
            return value.type.python_class(0) if isinstance(value.type, ScalarType) else None
        return self.values[value]

    def region(self, region: Region, *arguments: Any) -> list[Any]:
        self.values.update(zip(region.parameters, arguments, strict=True))
        for node in region.nodes:
            self.values.update(zip(node.results, self.node(node), strict=True))
        return [self.read(value) for value in region.results or ()]

    def node(self, node: Node) -> list[Any]:
        operands = [self.read(operand) for operand in node.operands]
        if node.regions:
            bodies = [partial(self.region, region) for region in node.regions]
            return ops.evaluate(node, operands, regions=bodies)
        try:
            return ops.evaluate(node, operands)
        except BaseException as error:
            if node.op is not ops.RAISE:
                add_user_frames(error, node.location)
            raise
