"""PyTorch's symbolic arithmetic on sizes, as ONNX nodes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from vitrify.backends.onnx.aten.steps import Inexpressible
from vitrify.backends.onnx.elementwise import compute
from vitrify.backends.onnx.writer import BOOL, F64, I64, Tensor, Writer

# By the name of SymPy's class, or of PyTorch's subclass.
_UFUNCS = {
    **{"Add": "add", "Mul": "multiply", "Max": "maximum", "Min": "minimum", "Abs": "absolute"},
    **dict.fromkeys(("FloorDiv", "CleanDiv"), "floor_divide"),
    **dict.fromkeys(("Mod", "PythonMod"), "remainder"),
    **dict.fromkeys(("Pow", "PowByNatural", "FloatPow"), "power"),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), "divide"),
    **{"Equality": "equal", "Unequality": "not_equal"},
    **{"StrictLessThan": "less", "LessThan": "less_equal"},
    **{"StrictGreaterThan": "greater", "GreaterThan": "greater_equal"},
    **{"And": "logical_and", "Or": "logical_or", "Not": "logical_not"},
    **{"FloorToInt": "floor", "CeilToInt": "ceil", "TruncToInt": "trunc", "RoundToInt": "rint"},
    **{"ToFloat": "positive", "Identity": "positive", "OpaqueUnaryFn_sqrt": "sqrt"},
}
_ON_FLOATS = ("IntTrueDiv", "FloatTrueDiv", "FloatPow", "ToFloat", "OpaqueUnaryFn_sqrt")


def evaluate(writer: Writer, expression: Any, symbol: Callable[[Any], Tensor]) -> Tensor:
    name = type(expression).__name__
    if expression.is_Symbol:
        return symbol(expression)
    if expression.is_Number:
        is_int = expression.is_Integer
        return writer.constant(
            int(expression) if is_int else float(expression), I64 if is_int else F64
        )
    if name in ("BooleanTrue", "BooleanFalse"):
        return writer.constant(bool(expression), BOOL)
    if name not in _UFUNCS or (name == "Pow" and not expression.exp.is_nonnegative):
        raise Inexpressible
    operands = [evaluate(writer, each, symbol) for each in expression.args]
    if name in _ON_FLOATS or any(operand.dtype == F64 for operand in operands):
        operands = [operand.cast(F64) for operand in operands]
    if len(operands) > 1:
        return functools.reduce(functools.partial(compute, _UFUNCS[name]), operands)
    result = compute(_UFUNCS[name], *operands)
    return result.cast(I64) if name.endswith("ToInt") else result
