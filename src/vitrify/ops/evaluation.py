"""Runs one node by its op's reference."""

from __future__ import annotations

from typing import Any

import numpy as np

from vitrify.ir import OBJECT, Effect, Node, ScalarType
from vitrify.ops.access import NONZERO, deprecated_write, warns_on_write
from vitrify.ops.control import BOX, HOST
from vitrify.ops.tensors import ATEN


def evaluate(node: Node, operands: list[Any], **regions: Any) -> list[Any]:
    """The results of a node, given the values of its operands."""
    if node.op is HOST:
        operands = [
            operand if value.type == OBJECT else BOX.reference(operand)
            for value, operand in zip(node.operands, operands, strict=True)
        ]
    if node.op in (HOST, ATEN) or node.regions:
        return list(node.op.reference(*operands, **node.attributes, **regions))
    target = operands[0] if Effect.WRITES in node.op.effects else None
    if isinstance(target, np.ndarray) and warns_on_write(target.flags.num):
        raise deprecated_write()
    with np.errstate(all="ignore"):
        outcome = node.op.reference(*operands, **node.attributes)
    if node.op is NONZERO or not node.results:
        return list(outcome or ())
    kind = node.result.type
    return [kind.python_class(outcome) if isinstance(kind, ScalarType) else outcome]
