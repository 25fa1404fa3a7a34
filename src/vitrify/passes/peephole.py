"""Local rewrites of nodes without regions.

A rule sees a node and its operands as already simplified. It gives the value that stands for the
node's result, building nodes if it must, or None if it does not apply.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from vitrify import ops
from vitrify.analysis.kinds import ELEMENTWISE
from vitrify.ir import Builder, Constant, Node, ScalarType, ShapedType, Value
from vitrify.ops.rules import numeric
from vitrify.passes.rewriter import value_key

Rule: TypeAlias = Callable[[Builder, Node, list[Value]], Value | None]


def _is_scalar_arithmetic(node: Node) -> bool:
    return node.op in ELEMENTWISE and isinstance(node.result.type, ScalarType)


def _equals(value: Value, number: int) -> bool:
    return isinstance(value, Constant) and bool(value.value == number)


def with_type(builder: Builder, value: Value, like: Value) -> Value:
    """A scalar as the Python or NumPy scalar that `like` is."""
    wanted = like.type
    assert isinstance(wanted, ScalarType)
    if value.type == wanted:
        return value
    if isinstance(value, Constant):
        return Constant(wanted.python_class(value.value), wanted)
    return builder.value(ops.CAST, value, dtype=wanted.dtype, python=wanted.python)


def fold_constants(builder: Builder, node: Node, operands: list[Value]) -> Value | None:
    """`2 * 3` is `6`. What raises is left to raise when it runs."""
    numbers = [operand.value for operand in operands if isinstance(operand, Constant)]
    if node.op not in ELEMENTWISE or len(numbers) < len(operands):
        return None
    try:
        with np.errstate(all="ignore"):
            outcome = node.op.reference(*numbers, **node.attributes)
    except (OverflowError, ValueError):
        return None
    assert isinstance(node.result.type, ScalarType)
    return Constant(node.result.type.python_class(outcome), node.result.type)


def known_size(builder: Builder, node: Node, operands: list[Value]) -> Value | None:
    """`size(x: f64[3], 0)` is `3`."""
    if node.op is not ops.SIZE:
        return None
    assert isinstance(operands[0].type, ShapedType)
    size = operands[0].type.shape[node.attributes["axis"]]
    return None if size is None else Constant(size)


def needless_cast(builder: Builder, node: Node, operands: list[Value]) -> Value | None:
    """A scalar cast to its own type, perhaps by way of the other scalar class, is itself."""
    if node.op is not ops.CAST or not _is_scalar_arithmetic(node):
        return None
    (source,) = operands
    earlier = source.producer
    if source.type == node.result.type:
        return source
    if earlier and earlier.op is ops.CAST and earlier.operands[0].type == node.result.type:
        kept_dtype = numeric(source).dtype == numeric(node.result).dtype
        return earlier.operands[0] if kept_dtype else None
    return None


# Op: the operand that changes nothing, and the one that decides the result.
_NEUTRAL_AND_ABSORBING = {
    "add": (0, None),
    "multiply": (1, 0),
    "logical_and": (1, 0),
    "logical_or": (0, 1),
}


def exact_identity(builder: Builder, node: Node, operands: list[Value]) -> Value | None:
    """On integers and bools, `x + 0` and `x and True` are `x`, and `x or True` is `True`."""
    if node.op.name not in _NEUTRAL_AND_ABSORBING or not _is_scalar_arithmetic(node):
        return None
    if numeric(operands[0]).dtype.kind not in ("b" if "logical" in node.op.name else "iu"):
        return None
    neutral, absorbing = _NEUTRAL_AND_ABSORBING[node.op.name]
    for one, other in (operands, operands[::-1]):
        if _equals(one, neutral):
            return with_type(builder, other, node.result)
        if absorbing is not None and _equals(one, absorbing):
            return with_type(builder, one, node.result)
    return None


def double_negation(builder: Builder, node: Node, operands: list[Value]) -> Value | None:
    """`not not flag` is `flag`."""
    if node.op.name != "logical_not" or not _is_scalar_arithmetic(node):
        return None
    earlier = operands[0].producer
    if earlier and earlier.op is node.op and earlier.operands[0].type == node.result.type:
        return earlier.operands[0]
    return None


def decided_choice(builder: Builder, node: Node, operands: list[Value]) -> Value | None:
    """`where(True, a, b)` and `where(c, a, a)` are `a`; `where(c, True, False)` is `c`."""
    if node.op is not ops.WHERE or not _is_scalar_arithmetic(node):
        return None
    condition, left, right = operands
    if isinstance(condition, Constant):
        return with_type(builder, left if condition.value else right, node.result)
    if value_key(left) == value_key(right):
        return with_type(builder, left, node.result)
    if numeric(left).dtype.kind == "b" and _equals(left, 1) and _equals(right, 0):
        return with_type(builder, condition, node.result)
    return None


def integer_extreme(builder: Builder, node: Node, operands: list[Value]) -> Value | None:
    """On integers, `where(a > b, a, b)` is `maximum(a, b)`, and so on."""
    if node.op is not ops.WHERE or not _is_scalar_arithmetic(node):
        return None
    test = operands[0].producer
    if test and test.op is ops.CAST and numeric(test.operands[0]).dtype.kind == "b":
        test = test.operands[0].producer
    if not test or test.op.name.removesuffix("_equal") not in ("less", "greater"):
        return None
    compared, chosen = (list(map(value_key, pair)) for pair in (test.operands, operands[1:]))
    if numeric(node.result).dtype.kind not in "iu" or compared not in (chosen, chosen[::-1]):
        return None
    name = "maximum" if test.op.name.startswith("greater") == (compared == chosen) else "minimum"
    return with_type(builder, builder.value(ops.ELEMENTWISE[name], *operands[1:]), node.result)


RULES: tuple[Rule, ...] = (
    fold_constants,
    known_size,
    needless_cast,
    exact_identity,
    double_negation,
    decided_choice,
    integer_extreme,
)
