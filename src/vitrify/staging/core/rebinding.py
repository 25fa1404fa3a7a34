"""Changing what an array object is, as `x.shape = n` does, for all who hold that object."""

from __future__ import annotations

import itertools

from vitrify import ops
from vitrify.analysis.aliasing import stored_item
from vitrify.ir import Node, Region, Value
from vitrify.staging.core.library import Unsupported
from vitrify.staging.core.trace import current
from vitrify.staging.core.values import Staged

_KEEP_OBJECTS = (ops.HOST, ops.RECURSE, ops.BOX, ops.CONTIGUOUS)


def rebind(staged: Staged, new: Staged) -> None:
    if not is_only_stand_in(staged):
        raise Unsupported
    staged.value = new.value


def is_only_stand_in(staged: Staged) -> bool:
    """Whether this is the one way to reach an object that was made in the current region."""
    trace, value = current(), staged.value
    producer = value.producer
    if (
        producer is None
        or producer.regions
        or producer.op in (ops.RECURSE, ops.LIST_GET, ops.LIST_POP, ops.CELL_GET)
    ):
        return False
    is_foreign = producer.op is ops.HOST and not producer.attributes["pure"]
    if is_foreign or trace.scopes_since(staged.created):
        return False
    later = itertools.takewhile(lambda n: n is not producer, reversed(trace.scope.region.nodes))
    return not any(_keeps(node, value) for node in Region(nodes=list(later)).walk())


def _keeps(node: Node, value: Value) -> bool:
    if any(value in (region.results or ()) for region in node.regions):
        return True
    if (item := stored_item(node)) is not None:
        return value is item
    return value in node.operands and (bool(node.regions) or node.op in _KEEP_OBJECTS)
