"""Ops that compute each element of a result from the same element of their operands.

Operands are scalars, or arrays with at least one axis, and broadcast. They already have the
dtypes of the ufunc's own loop, so promotion is the front end's business. An array result is new
memory, laid out as NumPy lays it out (order "K").

The result is a Python scalar if every operand is one. Then the ops in `CHECKED_ON_INTS` raise
`IntOverflow` where NumPy would wrap. Nothing else about Python's arithmetic is built in.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from vitrify.errors import IntOverflow
from vitrify.ir import (
    INT,
    INT_MAX,
    INT_MIN,
    ArrayType,
    Constant,
    DType,
    Effect,
    Node,
    NumericType,
    Op,
    ScalarType,
    Value,
    is_supported,
)
from vitrify.ops.rules import (
    broadcast_shape,
    common_dtype,
    may_not_broadcast,
    numeric,
    primitive,
    require,
)

_UFUNC_NAMES = """
    add subtract multiply divide floor_divide remainder fmod power negative positive absolute fabs
    sign square reciprocal sqrt cbrt exp exp2 expm1 log log2 log10 log1p logaddexp logaddexp2
    sin cos tan arcsin arccos arctan arctan2 hypot sinh cosh tanh arcsinh arccosh arctanh
    floor ceil trunc rint copysign nextafter signbit heaviside ldexp deg2rad rad2deg
    isnan isinf isfinite maximum minimum fmax fmin
    equal not_equal less less_equal greater greater_equal
    logical_and logical_or logical_xor logical_not
    bitwise_and bitwise_or bitwise_xor invert left_shift right_shift bitwise_count gcd lcm conjugate
"""
UFUNCS: dict[str, np.ufunc] = {name: getattr(np, name) for name in _UFUNC_NAMES.split()}
UFUNCS["clip"] = np._core.umath.clip  # type: ignore[attr-defined]

NEGATIVE_POWER = "Integers to negative integer powers are not allowed."

# Exponents and shifts are capped only to keep a doomed result small; their parity is kept.
CHECKED_ON_INTS: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "absolute": abs,
    "floor_divide": lambda a, b: a // b if b else 0,
    "power": lambda a, b: a ** min(b, 64 + b % 2),
    "left_shift": lambda a, b: a << min(b, 64) if b >= 0 else 0,
}

ELEMENTWISE: dict[str, Op] = {}


def is_checked(node: Node) -> bool:
    """Whether this node is arithmetic on Python ints, which must not wrap."""
    return node.op.name in CHECKED_ON_INTS and node.result.type == INT


def may_see_negative_power(node: Node) -> bool:
    if node.op.name != "power" or numeric(node.result).dtype.kind != "i":
        return False
    exponent = node.operands[1]
    return not isinstance(exponent, Constant) or exponent.value < 0


def _may_raise(node: Node) -> bool:
    shapes = [numeric(operand).shape for operand in node.operands]
    return may_not_broadcast(shapes) or is_checked(node) or may_see_negative_power(node)


def _result(dtype: DType, operands: tuple[Value, ...]) -> NumericType:
    types = [numeric(operand) for operand in operands]
    require(all(t.shape or isinstance(t, ScalarType) for t in types), "load 0-d arrays first")
    if shape := broadcast_shape([t.shape for t in types]):
        return ArrayType(dtype, shape)
    return ScalarType(dtype, python=all(isinstance(t, ScalarType) and t.python for t in types))


def _register(name: str, dtype_rule: Callable[..., DType], reference: Callable[..., Any]) -> Op:
    def infer(*operands: Value) -> NumericType:
        return _result(dtype_rule(*operands), operands)

    ELEMENTWISE[name] = primitive(name, reference, Effect.READS, _may_raise)(infer)
    return ELEMENTWISE[name]


@cache
def _loop_result(name: str, dtypes: tuple[DType, ...]) -> DType:
    *inputs, output = UFUNCS[name].resolve_dtypes((*dtypes, None))
    require(tuple(inputs) == dtypes and is_supported(output), f"{name} has no loop for {dtypes}")
    return output


def _ufunc_dtype(name: str, *operands: Value) -> DType:
    if name == "ldexp":
        require(numeric(operands[1]).dtype == np.int64, "the exponent must be int64")
    else:
        common_dtype(operands)
    return _loop_result(name, tuple(numeric(operand).dtype for operand in operands))


def _run_ufunc(name: str, *operands: Any) -> Any:
    if name not in CHECKED_ON_INTS or any(type(operand) is not int for operand in operands):
        return UFUNCS[name](*operands)
    if name == "power" and operands[1] < 0:
        raise ValueError(NEGATIVE_POWER)
    result = CHECKED_ON_INTS[name](*operands)
    if not INT_MIN <= result <= INT_MAX:
        raise IntOverflow
    return result


for _name in UFUNCS:
    _register(_name, partial(_ufunc_dtype, _name), partial(_run_ufunc, _name))


def _where_dtype(condition: Value, left: Value, right: Value) -> DType:
    require(numeric(condition).dtype == np.bool_, "the condition must be boolean")
    return common_dtype([left, right])


def _of_kind(kind: str, *operands: Value) -> DType:
    dtype = common_dtype(operands)
    require(dtype.kind == kind, f"expected dtype kind {kind!r}, not {dtype}")
    return dtype


def _make_complex(real: Any, imaginary: Any) -> Any:
    result = np.asarray(np.add(real, imaginary)).astype(np.result_type(real, imaginary, 1j))
    result.real, result.imag = real, imaginary
    return result[()]


def _each(function: Callable[[float], float], operand: Any) -> Any:
    result = np.asarray(np.positive(operand))
    result[...] = np.frompyfunc(function, 1, 1)(operand)
    return result[()]


def _where(condition: Any, left: Any, right: Any) -> Any:
    if type(left) is type(right) is int and not np.ndim(condition):  # Either may be a natural.
        return left if condition else right
    return np.where(condition, left, right)[()]


WHERE = _register("where", _where_dtype, _where)
MAKE_COMPLEX = _register(
    "complex", lambda re, im: np.result_type(_of_kind("f", re, im), 1j), _make_complex
)
REAL = _register("real", lambda z: np.finfo(_of_kind("c", z)).dtype, lambda z: np.array(z.real)[()])
IMAG = _register("imag", lambda z: np.finfo(_of_kind("c", z)).dtype, lambda z: np.array(z.imag)[()])
_register("erf", partial(_of_kind, "f"), partial(_each, math.erf))
_register("erfc", partial(_of_kind, "f"), partial(_each, math.erfc))


def _on_ints(function: Callable[..., Any], dtype: type, *operands: Any) -> Any:
    shape = np.broadcast_shapes(*map(np.shape, operands))
    result: Any = np.empty_like(np.asarray(reduce(np.add, operands)), dtype, shape=shape)
    result[...] = np.frompyfunc(function, len(operands), 1)(*operands)
    return result[()]


def _multiply_modulo(a: int, b: int, modulus: int) -> int:
    product = int(a) * int(b)
    return product if INT_MIN <= product <= INT_MAX else product % (abs(int(modulus)) or 1)


def _of_words(result: type, *operands: Value) -> DType:
    require(common_dtype(operands) == np.int64, "expected int64")
    return np.dtype(result)


# Python's `a / b` on ints, which rounds once. The caller checks for a zero divisor.
QUOTIENT = _register(
    "quotient",
    partial(_of_words, np.float64),
    partial(_on_ints, lambda a, b: int(a) / int(b) if b else np.float64(a) / 0, np.float64),
)
# The product if it fits, and else what it leaves modulo the third operand.
MULTIPLY_MODULO = _register(
    "multiply_modulo", partial(_of_words, np.int64), partial(_on_ints, _multiply_modulo, np.int64)
)


def _cast(operand: Any, dtype: DType, python: bool = False, implicit: bool = False) -> Any:
    source = np.asarray(operand)
    if source.dtype.kind == "c" and dtype.kind not in "cb":
        source = source.real
    if implicit and 0 in source.strides:
        once = source[tuple(slice(None if stride else 1) for stride in source.strides)]
        return np.broadcast_to(once.astype(dtype), source.shape)
    return source.astype(dtype)[()]


@primitive("cast", _cast, Effect.READS)
def CAST(operand: Value, dtype: DType, python: bool = False, implicit: bool = False) -> NumericType:
    """`astype`, which never raises. With `python`, the result is a Python scalar.

    An `implicit` cast is one that NumPy makes inside a call, and its result is only for an op to
    read. That op lays out its own result by the array that was cast. The difference shows for a
    broadcast view, whose repeated axes have no say in a layout while those of its copy do.
    """
    result = _result(dtype, (operand,))
    return result if isinstance(result, ArrayType) else ScalarType(dtype, python)


def before_implicit_casts(value: Value) -> Value:
    while value.producer and value.producer.attributes.get("implicit"):
        value = value.producer.operands[0]
    return value
