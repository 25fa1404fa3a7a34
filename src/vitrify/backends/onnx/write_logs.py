"""For a loop that reads and writes small parts of a large array.

A write copies its whole tensor. So the loop notes its writes in a log, which reads look at
first. It stops to apply them when there are about sqrt(n), where the two costs are equal.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from vitrify import ops
from vitrify.analysis.aliasing import stored_item, written_operands
from vitrify.analysis.kinds import LOOPS, is_array
from vitrify.backends.onnx.memory import Buffer, Reference
from vitrify.backends.onnx.writer import F64, I64, Tensor
from vitrify.ir import Node, Region, Value
from vitrify.ops.rules import array

_LARGEST_COPIED, _FEWEST_ENTRIES = 8192, 64
_TAKE_A_PART = (ops.LOAD, ops.STORE, ops.INDEX, ops.SIZE)


class WriteLog(Buffer):
    """`tensor` has the values that were written. The first entry is for no position."""

    def __init__(self, before: Tensor) -> None:
        writer = before.writer
        super().__init__(writer.constant([0], before.dtype))
        self.before, self.places = before, Buffer(writer.constant([-1]))
        self.room = before.count.cast(F64).op("Sqrt").cast(I64) + _FEWEST_ENTRIES

    @property
    def variables(self) -> list[Buffer]:
        return [self, self.places]

    def has_room(self) -> Tensor:
        return self.places.tensor.count < self.room

    def applied(self) -> Tensor:
        whole, count = Buffer(self.before), self.places.tensor.count
        Reference(whole).assign_at(
            *(x.slice(1, count, 0) for x in (self.places.tensor, self.tensor))
        )
        return whole.tensor

    def gather(self, positions: Tensor, is_one: bool = False) -> Tensor:
        writer, places = positions.writer, self.places.tensor

        def search() -> Tensor:
            found = positions.op("Unsqueeze", [-1]).equals(places).cast(np.dtype(np.int32))
            turns = found.op("ArgMax", axis=-1, keepdims=0, select_last_index=1, dtype=I64)
            is_written = places.op("Gather", turns).equals(positions)
            values = self.tensor.op("Gather", turns), self.before.op("Gather", positions)
            return writer.where(is_written, *values)

        if is_one:
            return search()
        pairs = positions.count * places.count
        is_few = (pairs > 0) & (pairs <= self.before.count)
        return writer.branch(is_few, search, lambda: self.applied().op("Gather", positions))

    def scatter(self, positions: Tensor, values: Tensor, reduction: str) -> None:
        assert reduction == "none"
        self.places.tensor = self.places.tensor.op("Concat", positions, axis=0)
        self.tensor = self.tensor.op("Concat", values, axis=0)


def touched_in_parts(
    loop: Node, outside: Callable[[Value], Reference | None], root: Callable[[Value], Value]
) -> dict[Buffer, set[Value]]:
    """The buffers that a log serves, each with the values from outside that refer to it."""
    (body,), names, parts = loop.regions, defaultdict[Buffer, set[Value]](set), set[Value]()
    inner = {x for node in body.walk() if node.op in LOOPS for x in Region(nodes=[node]).walk()}
    varying = {*body.parameters, *(x for node in body.walk() for x in node.results)}
    written, unfit = list[Buffer](), set[Buffer]()
    handed_on = [*loop.operands, *(body.results or ())]
    for node in body.walk():
        handed_on += [x for region in node.regions for x in region.results or ()]
        handed_on += node.operands if node.regions or stored_item(node) is not None else []
        for at, value in enumerate(node.operands):
            if not (is_array(value) and (found := outside(root(value)))):
                continue
            names[found.buffer] |= {each for each in (value, root(value)) if outside(each)}
            is_written = value in written_operands(node)
            written += [found.buffer] * is_written
            if (
                found.positions is not None
                or _is_small(root(value))
                or not (value in parts or (node.op in _TAKE_A_PART and not at))
                or (is_written and (node in inner or node.op not in (ops.STORE, ops.ASSIGN)))
            ):
                unfit.add(found.buffer)
            is_part = value in parts or not varying.isdisjoint(node.operands[1:])
            parts.update(x for x in node.results if is_part and root(x) is root(value))
    unfit |= {found.buffer for value in handed_on if (found := outside(root(value)))}
    return {buffer: names[buffer] for buffer in written if buffer not in unfit}


def _is_small(value: Value) -> bool:
    sizes = [_LARGEST_COPIED + 1 if size is None else size for size in array(value).shape]
    return math.prod(sizes) <= _LARGEST_COPIED
