"""How far the memory of each array gets, which decides who allocates it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator

from vitrify import ops
from vitrify.analysis.aliasing import Memory, handed_out
from vitrify.analysis.kinds import REPEATING, STRIDED_VIEWS, merges
from vitrify.backends.native.values.allocation import Reach
from vitrify.ir import Graph, Region, Value

VIEWS = STRIDED_VIEWS | {ops.RESHAPE, ops.COMPLEX_PART}


def find_reach(
    graph: Graph, memory: Memory, visible: Collection[Value]
) -> Callable[[Value], Reach]:
    """A result is copied out of a block, which only a loop makes up for."""
    seen = [value for node in graph.body.walk() for value in handed_out(node)]
    seen += [value for value in visible if value.producer and value.producer.op in VIEWS]
    results = set(graph.body.results or ())
    returned = set(map(memory.of, results))
    python = set(map(memory.of, seen)) | (returned - set(map(memory.of, _repeated(graph.body))))

    def reach(value: Value) -> Reach:
        if memory.of(value) in python:
            return Reach.RESULT if value in results else Reach.PYTHON
        return Reach.PROGRAM if memory.escapes(value) else Reach.REGION

    return reach


def _repeated(region: Region) -> Iterator[Value]:
    """The values that a loop or a recursion passes on."""
    for node in region.walk():
        if node.op in REPEATING:
            yield from (merged for merged, _ in merges(node))
