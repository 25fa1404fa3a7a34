"""What follows from the way an array was made: that it repeats nothing, or a size exceeds one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from vitrify import ops, staging
from vitrify.analysis.aliasing import is_new_memory, viewed_array
from vitrify.analysis.layout import is_dense
from vitrify.frontends.numpy.core.operand import Operand
from vitrify.ir import Node, Value
from vitrify.ops.elementwise import before_implicit_casts
from vitrify.ops.rules import numeric
from vitrify.signature import access
from vitrify.staging.core.trace import current

_KEEP_SHAPE = (ops.CAST, ops.COPY, ops.CONTIGUOUS, ops.EMPTY_LIKE, ops.FULL_LIKE, ops.ACCUMULATE)


def may_repeat(value: Value) -> bool:
    """Whether the array may have a stride of 0, and another axis to be ordered against that one."""
    if sum(size != 1 for size in numeric(value).shape) < 2:
        return False
    memory = viewed_array(before_implicit_casts(value))
    return not (is_dense(memory) or is_new_memory(memory))


def _rank(value: Value) -> int:
    return len(numeric(value).shape)


def _source_axes(node: Node, axis: int) -> Iterator[tuple[Value, int]]:
    """The axes of operands whose size, if it exceeds one, is that of this axis of the result."""
    if node.op in _KEEP_SHAPE or node.op.name in ops.ELEMENTWISE:
        from_end = _rank(node.result) - axis
        yield from ((v, _rank(v) - from_end) for v in node.operands if _rank(v) >= from_end)
    elif node.op is ops.TRANSPOSE:
        yield node.operands[0], node.attributes["axes"][axis]
    elif node.op is ops.REDUCE:
        source, summed = node.operands[0], node.attributes["axes"]
        kept = [n for n in range(_rank(source)) if node.attributes["keepdims"] or n not in summed]
        yield source, kept[axis]
    elif node.op is ops.MATMUL and max(map(_rank, node.operands)) <= 2:
        left, right = node.operands
        yield (left, 0) if axis == 0 and _rank(left) == 2 else (right, 1)
    elif node.op is ops.INDEX:
        pattern = node.attributes["pattern"]
        place = [n for n, entry in enumerate(pattern) if entry != "int"][axis]
        if pattern[place] == ops.Slice():
            yield node.operands[0], sum(entry != "new" for entry in pattern[:place])


def exceeds_one(a: Any, axis: int) -> bool:
    """Whether a size is sure to exceed one, given a guard that an input's size does.

    One program then serves all such sizes, where knowing the size would take one for each. An
    input's size of 0 or 1 is specialised.
    """
    if a.known_shape[axis] is not None:
        return bool(a.known_shape[axis] > 1)
    guards = current().guards
    sources = {given.value: given.source for given in guards.inputs}
    pending, seen = [(a.value, axis)], set()
    while pending:
        value, index = place = pending.pop()
        if place in seen or numeric(value).shape[index] is not None:
            continue
        seen.add(place)
        if source := sources.get(value):
            if not isinstance(source.value, np.ndarray):
                continue  # An InputSpec leaves the size open, to 0 and 1 too.
            if source.value.shape[index] <= 1:
                staging.concrete(Operand(value).length(index))
            guards.require_above(source.part(access.SIZE, index), 1)
            return True
        elif value.producer:
            pending += _source_axes(value.producer, index)
    return False
