"""Runs one node by its op's reference."""

from __future__ import annotations

from typing import Any

import numpy as np

from vitrify.ir import OBJECT, Node, ScalarType
from vitrify.ops.access import NONZERO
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
    with np.errstate(all="ignore"):
        outcome = node.op.reference(*operands, **node.attributes)
    if node.op is NONZERO or not node.results:
        return list(outcome or ())
    kind = node.result.type
    return [kind.python_class(outcome) if isinstance(kind, ScalarType) else outcome]
