"""Arithmetic on Python's numbers.

Ints stay symbolic where they can, so that sizes keep their relations. Floats are computed in
float64 tensors, because the algebra on symbolic floats does not round as Python does.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import torch

from vitrify import ops
from vitrify.backends.exported.parts import as_tensor, dtype_of, is_int
from vitrify.errors import StagingError
from vitrify.ir import Node
from vitrify.ops.aten import internals

Require = Callable[[Any, str], None]

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    **{"less": operator.lt, "less_equal": operator.le, "equal": operator.eq},
    **{"greater": operator.gt, "greater_equal": operator.ge, "not_equal": operator.ne},
}
_ON_SYMBOLS: dict[str, Callable[..., Any]] = {
    **{"add": operator.add, "subtract": operator.sub, "multiply": operator.mul},
    **{"negative": operator.neg, "maximum": torch.sym_max, "minimum": torch.sym_min},
}
_BY_POSITIVE = {"floor_divide": operator.floordiv, "remainder": operator.mod}
_SAME_NAMES = """
    add subtract multiply divide floor_divide remainder fmod negative positive absolute square
    reciprocal sqrt exp exp2 expm1 log log2 log10 log1p logaddexp logaddexp2 erf erfc
    sin cos tan arcsin arccos arctan arctan2 hypot sinh cosh tanh arcsinh arccosh arctanh
    floor ceil trunc copysign nextafter signbit deg2rad rad2deg isnan isinf isfinite
    maximum minimum fmax fmin logical_and logical_or logical_xor logical_not
    bitwise_and bitwise_or bitwise_xor gcd lcm clip where
"""
_ON_TENSORS: dict[str, Callable[..., Any]] = {
    **{name: getattr(torch, name) for name in _SAME_NAMES.split()},
    **COMPARISONS,
    **{"power": torch.pow, "fabs": torch.abs, "rint": torch.round, "invert": torch.bitwise_not},
    **{"left_shift": torch.bitwise_left_shift, "right_shift": torch.bitwise_right_shift},
    "sign": lambda x: torch.where(x == x, x.sign(), x),
}
_MAGNITUDES: dict[str, Callable[..., Any]] = {
    "power": torch.pow,
    "left_shift": lambda a, b: a * b.exp2(),
}


def is_known(number: Any) -> bool:
    return not isinstance(number, torch.Tensor | torch.SymInt)


def compute(node: Node, operands: list[Any], require: Require) -> Any:
    name, kind = node.op.name, node.result.type
    dtypes = [dtype_of(operand.type) for operand in node.operands]
    if all(map(is_known, operands)):
        (result,) = ops.evaluate(node, operands)
        return result.item() if hasattr(result, "item") else result
    if node.op is ops.WHERE and is_known(operands[0]):
        return operands[1 if operands[0] else 2]
    if set(dtypes) == {torch.int64} and (found := _on_symbols(node, operands)) is not None:
        return found
    tensors = list(map(as_tensor, operands, dtypes))
    if node.op is ops.CAST:
        result = tensors[0].to(dtype_of(kind))
    elif name in _ON_TENSORS:
        result = _ON_TENSORS[name](*tensors)
    else:
        raise StagingError(
            f"An ExportedProgram has no `{name}` for numbers.", "Compute it on tensors."
        )
    if name in _MAGNITUDES and is_int(kind):
        magnitude = _MAGNITUDES[name](*(tensor.double() for tensor in tensors)).abs()
        require(~(magnitude >= 2.0**63), "an int outgrew 64 bits")
    return result.item() if is_int(kind) else result


def _on_symbols(node: Node, operands: list[Any]) -> Any:
    name, last = node.op.name, operands[-1]
    if node.op is ops.CAST and is_int(node.result.type):
        return last
    if name in _ON_SYMBOLS:
        return _ON_SYMBOLS[name](*operands)
    if name in _BY_POSITIVE and is_known(last) and last > 0:
        return _BY_POSITIVE[name](*operands)
    if name in COMPARISONS:
        holds = COMPARISONS[name](*operands)
        if internals.statically_known_true(holds):
            return True
        if internals.statically_known_true(torch.sym_not(holds)):
            return False
    return None


def range_length(start: Any, stop: Any, step: Any) -> Any:
    if is_known(step):
        distance = stop - start if step > 0 else start - stop
        return torch.sym_max((distance + abs(step) - 1) // abs(step), 0)
    steps = -torch.floor_divide(as_tensor(start - stop), as_tensor(step))
    return torch.sym_max(steps.item(), 0)
