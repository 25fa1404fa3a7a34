"""Runs a program op by op, with NumPy and PyTorch. Every other back end must agree with it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.analysis.aliasing import Memory
from vitrify.analysis.watching import find_watched
from vitrify.ir import Graph, Node, Value
from vitrify.ops.interpreter import Interpreter, interpret
from vitrify.signature.handover import change_after_error, refuse_change

__all__ = ["compile_graph"]


def compile_graph(graph: Graph) -> Callable[..., Any]:
    return interpret(graph, partial(_Watching, find_watched(graph, Memory(graph))))


class _Watching(Interpreter):
    """Stops after a host call that has changed what the program takes as known of an array."""

    def __init__(self, watched: dict[Node, list[Value]]) -> None:
        super().__init__()
        self.watched = watched

    def node(self, node: Node) -> list[Any]:
        if node.op is not ops.HOST or (node.attributes["pure"] and node not in self.watched):
            return super().node(node)
        held = map(self.read, [*node.operands, *self.watched.get(node, ())])
        arrays = [each for each in held if isinstance(each, np.ndarray)]
        before, where = _describe(arrays), (node.attributes["function"], node.location)
        try:
            results = super().node(node)
        except BaseException as error:
            if _describe(arrays) != before:
                raise change_after_error(*where, error)  # noqa: B904
            raise
        if _describe(arrays) != before:
            refuse_change(*where, tuple(results))
        return results


def _describe(arrays: list[np.ndarray]) -> list[Any]:
    return [(x.shape, x.strides, x.dtype, x.flags.writeable) for x in arrays]
