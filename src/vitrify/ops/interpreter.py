"""Runs a whole program, node by node, by each op's reference."""

from __future__ import annotations

import sys
from collections import ChainMap
from collections.abc import Callable, MutableMapping
from contextvars import copy_context
from copy import copy
from functools import partial
from typing import Any

from vitrify.errors import StagingError
from vitrify.ir import Constant, Graph, Mode, Node, Region, ScalarType, Undefined, Value, by_mode
from vitrify.location import add_user_frames
from vitrify.ops.control import RAISE
from vitrify.ops.evaluation import evaluate
from vitrify.ops.recursion import RECURSE, RECURSION, TOO_DEEP

# A call takes many of our frames, and each thread has Python's whole allowance of them.
_CALLS_IN_A_THREAD = 16


def interpret(graph: Graph, start: Callable[[], Interpreter] | None = None) -> Callable[..., Any]:
    """A function from inputs to a tuple of results, or to NotImplemented if they do not fit."""

    def run(*inputs: Any) -> Any:
        parameters = graph.body.parameters
        if not all(p.type.accepts(value) for p, value in zip(parameters, inputs, strict=True)):
            return NotImplemented
        return tuple((start or Interpreter)().region(graph.body, *inputs))

    return run


class Interpreter:
    def __init__(self) -> None:
        self.values: MutableMapping[Value, Any] = {}
        self.modes: list[Mode] = []
        # Each open recursion's region, with the values around it.
        self.recursions: list[tuple[Region, MutableMapping[Value, Any]]] = []
        self.frames = self.calls = 0

    def read(self, value: Value) -> Any:
        if isinstance(value, Constant):
            return value.value
        if isinstance(value, Undefined):
            # Scalars may be converted on their way to a place that ignores them.
            return value.type.python_class(0) if isinstance(value.type, ScalarType) else None
        return self.values[value]

    def region(self, region: Region, *arguments: Any) -> list[Any]:
        self.values.update(zip(region.parameters, arguments, strict=True))
        self.block(region.nodes, len(self.modes))
        return [self.read(value) for value in region.results or ()]

    def block(self, nodes: list[Node], depth: int) -> None:
        for mode, run in by_mode(nodes, depth):
            if mode is None:
                for node in run:
                    self.values.update(zip(node.results, self.node(node), strict=True))
                continue
            self.modes.append(mode)
            try:
                with mode.manager(*mode.args):
                    self.block(run, depth + 1)
            finally:
                self.modes.pop()

    def node(self, node: Node) -> list[Any]:
        operands = [self.read(operand) for operand in node.operands]
        if node.op is RECURSION:
            return self.recurse([*self.recursions, (node.regions[0], self.values)], operands, 1)
        if node.op is RECURSE:
            remaining = self.recursions[: len(self.recursions) - node.attributes["level"]]
            return self.recurse(remaining, operands, node.attributes["frames"])
        if node.regions:
            bodies = [partial(self.region, region) for region in node.regions]
            return evaluate(node, operands, regions=bodies)
        try:
            return evaluate(node, operands)
        except BaseException as error:
            if isinstance(error, StagingError):
                error.location = error.location or node.location
            if node.op is not RAISE:
                add_user_frames(error, node.location)
            raise

    def recurse(
        self,
        recursions: list[tuple[Region, MutableMapping[Value, Any]]],
        arguments: list[Any],
        frames: int,
    ) -> list[Any]:
        inner, (body, around) = copy(self), recursions[-1]
        inner.values, inner.modes, inner.recursions = ChainMap({}, around), [], recursions
        inner.frames, inner.calls = self.frames + frames, self.calls + 1
        if inner.frames >= sys.getrecursionlimit():
            raise RecursionError(TOO_DEEP)
        if inner.calls % _CALLS_IN_A_THREAD:
            return inner.region(body, *arguments)
        from concurrent.futures import ThreadPoolExecutor  # It takes long to load.

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(copy_context().run, inner.region, body, *arguments).result()
