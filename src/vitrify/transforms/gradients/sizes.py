"""Names for open sizes. Two with one name are equal, so neither is broadcast against the other."""

from __future__ import annotations

from collections.abc import Hashable

from vitrify import ops
from vitrify.analysis.kinds import ELEMENTWISE, is_array
from vitrify.ir import Node, Value
from vitrify.ops.derivatives import ACTIVE, STOP
from vitrify.ops.rules import array
from vitrify.ops.views import index_key
from vitrify.passes.rewriter import value_key

_KEEP_THE_SHAPE = (
    ops.COPY,
    ops.FULL_LIKE,
    ops.EMPTY_LIKE,
    ops.ACCUMULATE,
    ops.CONTIGUOUS,
    ACTIVE,
    STOP,
)


class SizeNames:
    def __init__(self) -> None:
        self._known: dict[tuple[Value, int], frozenset[Hashable]] = {}

    def of(self, value: Value, axis: int) -> frozenset[Hashable]:
        """The sizes that broadcast to this one. `axis` counts from the end."""
        if (size := array(value).shape[axis]) is not None:
            return frozenset([size] if size != 1 else [])
        if (value, axis) not in self._known:
            found = value.producer and self._derive(value.producer, axis)
            self._known[value, axis] = found or frozenset([(value, axis)])
        return self._known[value, axis]

    def _derive(self, node: Node, axis: int) -> frozenset[Hashable] | None:
        arrays = list(filter(is_array, node.operands))
        if node.op in ELEMENTWISE:
            reaching = (each for each in arrays if len(array(each).shape) >= -axis)
            return frozenset().union(*(self.of(each, axis) for each in reaching))
        if node.op in _KEEP_THE_SHAPE:
            return self.of(arrays[0], axis)
        if node.op is ops.TRANSPOSE:
            return self.of(arrays[0], node.attributes["axes"][axis] - len(node.attributes["axes"]))
        if node.op in (ops.EMPTY, ops.FULL, ops.IOTA, ops.BROADCAST_TO):
            return self._of_number(node.operands[axis])
        if node.op is ops.REDUCE:
            count, axes = len(array(arrays[0]).shape), node.attributes["axes"]
            kept = [a - count for a in range(count) if node.attributes["keepdims"] or a not in axes]
            return self.of(arrays[0], kept[axis])
        if node.op is ops.MATMUL and max(len(array(each).shape) for each in arrays) == 2:
            left, right = arrays
            is_column = axis == -1 and len(array(right).shape) == 2
            return self.of(right, -1) if is_column else self.of(left, -2)
        return self._of_slice(node, axis) if node.op is ops.INDEX else None

    def _of_number(self, size: Value) -> frozenset[Hashable]:
        node = size.producer
        if node and node.op is ops.SIZE:
            return self.of(
                node.operands[0], node.attributes["axis"] - len(array(node.operands[0]).shape)
            )
        return frozenset([size])

    def _of_slice(self, node: Node, axis: int) -> frozenset[Hashable]:
        source, slices = node.operands[0], []
        along = -len(array(source).shape)
        for entry in index_key(node.attributes["pattern"], node.operands[1:]):
            slices += [] if isinstance(entry, Value) else [(entry, along)]
            along += entry is not None
        entry, along = slices[axis]
        whole, ends = self.of(source, along), (entry.start, entry.stop)
        first, last = (0 if end is None else getattr(end, "value", None) for end in ends)
        is_trimmed = first is not None and first >= 0 and (entry.stop is None or (last or 0) < 0)
        if entry.step is None and is_trimmed and first is not None:
            cut = int(first - (last or 0))
            return frozenset([(whole, cut)]) if cut else whole
        parts = (part and value_key(part) for part in (*ends, entry.step))
        return frozenset([(whole, *parts)])
