"""Finds the arrays that a loop only fills.

A write copies its whole tensor. So those writes leave the loop as scan outputs, of positions and of
values, and are made all at once after it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from vitrify import ops
from vitrify.analysis.uses import Uses
from vitrify.backends.onnx.memory import Buffer, Reference
from vitrify.ir import Node, Value


def indexed(write: Node) -> tuple[Value, list[Value]] | None:
    """The array and the leading indices, if this sets one element or one row."""
    if write.op is ops.STORE and write.operands[2:]:
        return write.operands[0], write.operands[2:]
    view = write.operands[0].producer if write.op is ops.ASSIGN else None
    if view is None or view.op is not ops.INDEX or len(view.operands) < 2:
        return None
    count, pattern = len(view.operands) - 1, view.attributes["pattern"]
    is_row = all(each == "int" for each in pattern[:count]) and "new" not in pattern
    return (view.operands[0], view.operands[1:]) if is_row else None


def filling_writes(
    loop: Node, outside: Callable[[Value], Reference | None], root: Callable[[Value], Value]
) -> dict[Buffer, list[Node]]:
    """Each runs on every trip, and nothing else in the loop looks at its buffer's elements."""
    (body,), writes = loop.regions, defaultdict(list)
    uses, own = Uses(body), set[Node]()
    for node in body.nodes:
        if (place := indexed(node)) and (target := outside(place[0])) and target.is_whole:
            view = node.operands[0]
            if view is place[0] or (list(uses.users(view)) == [node] and not uses.is_yielded(view)):
                writes[target.buffer].append(node)
                own |= {node, view.producer or node} if view is not place[0] else {node}
    seen = [*loop.operands, *(body.results or ())]
    for node in body.walk():
        if node.op is not ops.SIZE:
            seen += node.operands[node in own :]
            seen += [value for region in node.regions for value in region.results or ()]
    read = {found.buffer for value in seen if (found := outside(root(value)))}
    return {buffer: nodes for buffer, nodes in writes.items() if buffer not in read}
