"""Changing what an array object is, as `x.shape = n` does, for all who hold that object."""

from __future__ import annotations

from vitrify import ops
from vitrify.staging.library import Unsupported
from vitrify.staging.trace import current
from vitrify.staging.values import Staged

_KEEP_OBJECTS = (ops.HOST, ops.BOX, ops.LIST_APPEND, ops.LIST_SET, ops.CONTIGUOUS)


def rebind(staged: Staged, new: Staged) -> None:
    """This is sound only while `staged` is the one stand-in for an object made in this region."""
    trace, old = current(), staged.value
    producer = old.producer
    if producer is None or producer.regions or producer.op in (ops.LIST_GET, ops.LIST_POP):
        raise Unsupported
    if trace.scopes_since(staged.born) or (
        producer.op is ops.HOST and not producer.attributes["pure"]
    ):
        raise Unsupported
    for node in trace.scope.region.walk():
        passed_on = [value for region in node.regions for value in region.results or ()]
        if old in passed_on or (
            old in node.operands and (node.regions or node.op in _KEEP_OBJECTS)
        ):
            raise Unsupported
    staged.value = new.value
