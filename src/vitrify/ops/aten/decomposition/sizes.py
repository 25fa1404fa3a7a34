"""PyTorch's symbolic arithmetic on sizes, in terms of ufuncs."""

from __future__ import annotations

import functools
from typing import Any, Protocol, TypeVar

import numpy as np

from vitrify.ir import DType
from vitrify.ops.aten.decomposition.steps import Inexpressible

T = TypeVar("T")
_BOOL, _INT, _FLOAT = map(np.dtype, (np.bool_, np.int64, np.float64))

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


class Arithmetic(Protocol[T]):
    def symbol(self, symbol: Any) -> T: ...
    def constant(self, number: Any, dtype: DType) -> T: ...
    def cast(self, number: T, dtype: DType) -> T: ...
    def dtype_of(self, number: T) -> DType: ...
    def compute(self, ufunc: str, *numbers: T) -> T: ...


def evaluate(expression: Any, arithmetic: Arithmetic[T]) -> T:
    name = type(expression).__name__
    if expression.is_Symbol:
        return arithmetic.symbol(expression)
    if expression.is_Integer:
        return arithmetic.constant(int(expression), _INT)
    if expression.is_Number:
        return arithmetic.constant(float(expression), _FLOAT)
    if name in ("BooleanTrue", "BooleanFalse"):
        return arithmetic.constant(bool(expression), _BOOL)
    if name not in _UFUNCS or (name == "Pow" and not expression.exp.is_nonnegative):
        raise Inexpressible
    operands = [evaluate(each, arithmetic) for each in expression.args]
    if name in _ON_FLOATS or any(arithmetic.dtype_of(each) == _FLOAT for each in operands):
        operands = [arithmetic.cast(operand, _FLOAT) for operand in operands]
    if len(operands) > 1:
        return functools.reduce(functools.partial(arithmetic.compute, _UFUNCS[name]), operands)
    result = arithmetic.compute(_UFUNCS[name], *operands)
    return arithmetic.cast(result, _INT) if name.endswith("ToInt") else result
