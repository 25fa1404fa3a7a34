"""Python's operators: Python's arithmetic between its own numbers, and ufuncs otherwise."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from vitrify.frontends.numpy.arithmetic import numbers
from vitrify.frontends.numpy.arithmetic.ufuncs import (
    COMPARISONS,
    call_ufunc,
    real_power,
    write_result,
)
from vitrify.frontends.numpy.core.arguments import check_same_size
from vitrify.frontends.numpy.core.conversion import (
    is_array,
    is_python_number,
    is_scalar,
    operand,
    python_scalar,
    result_dtype,
    stored,
    strong,
    weak_element,
)
from vitrify.frontends.numpy.core.operand import branch, equal, known
from vitrify.frontends.numpy.core.registry import RULES, need, rule, xp
from vitrify.ir import COMPLEX, FLOAT, ScalarType

_ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_UNARY = {
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.invert: np.invert,
    operator.inv: np.invert,
    operator.abs: np.absolute,
    abs: np.absolute,
}
_COMPLEX_SHORTCUTS: dict[str, list[Any]] = {
    "i": [(2, np.square), (-1, np.reciprocal)],
    "f": [(0.5, np.sqrt)],
}
_SQUARES_BOOLS = (np.ones(1, bool) ** 2).dtype == np.int8  # Not in NumPy 2.3.0 and 2.3.1.
IN_PLACE = {getattr(operator, f"__i{name}__") for name in (*_ARITHMETIC, "matmul")}


def _unary(ufunc: np.ufunc, value: Any, /) -> Any:
    need(is_scalar(value) or is_array(value))
    if is_python_number(value):
        return numbers.arithmetic(ufunc.__name__, value)
    return call_ufunc(ufunc, value)


def _complex_takes_over(ufunc: np.ufunc, left: Any, right: Any) -> bool:
    """A float64 is a Python float too, so a Python complex on its left handles the operator."""
    if ufunc.__name__ not in (
        "add",
        "subtract",
        "multiply",
        "divide",
        "power",
        "equal",
        "not_equal",
    ):
        return False
    kinds = [getattr(weak_element(value), "type", None) for value in (left, right)]
    return kinds == [COMPLEX, ScalarType(FLOAT.dtype)]


def _binary(ufunc: np.ufunc, left: Any, right: Any, /) -> Any:
    if is_array(left) and ufunc is np.power:
        return _array_power(left, right)
    if is_array(left) or is_array(right):
        return call_ufunc(ufunc, left, right)
    need(is_scalar(left) and is_scalar(right))  # With a scalar, `*` repeats a list.
    if is_python_number(left) and is_python_number(right):
        return numbers.arithmetic(ufunc.__name__, left, right)
    if _complex_takes_over(ufunc, left, right):
        return numbers.arithmetic(ufunc.__name__, left, python_scalar(right, FLOAT))
    if ufunc is np.power:
        return _scalar_power(weak_element(left), weak_element(right))
    return call_ufunc(ufunc, left, right)


def _scalar_power(base: Any, exponent: Any) -> Any:
    dtype = result_dtype(base, exponent)
    if dtype.kind != "f":
        return call_ufunc(np.power, base, exponent)
    return real_power(strong(stored(base, dtype)), stored(exponent, dtype))


def _array_power(base: Any, exponent: Any, out: Any = None) -> Any:
    """The operator has shortcuts that the ufunc lacks, for exponents that are Python numbers."""
    if not is_python_number(exponent) or base.kind not in "bc":
        return call_ufunc(np.power, base, exponent, out=out)
    kind = operand(exponent).kind
    if base.kind == "b":
        need(kind != "i" or known(exponent) is not None)  # Only 2 gives int8.
        shortcuts = [(2, np.square)] if kind == "i" and _SQUARES_BOOLS else []
    else:
        shortcuts = _COMPLEX_SHORTCUTS.get(kind, [])

    def first_of(remaining: list[Any]) -> Any:
        if not remaining:
            return call_ufunc(np.power, base, exponent, out=out)
        (count, ufunc), *others = remaining
        shortcut = partial(call_ufunc, ufunc, base, out=out)
        return branch(equal(exponent, count), shortcut, lambda: first_of(others))

    return first_of(shortcuts)


def _in_place(ufunc: np.ufunc, target: Any, value: Any, /) -> Any:
    if not is_array(target):
        need(is_scalar(target))
        return _binary(ufunc, target, value)
    if ufunc is np.power:
        return _array_power(target, value, out=target)
    return call_ufunc(ufunc, target, value, out=target)


for _name, _ufunc in _ARITHMETIC.items():
    RULES[getattr(operator, f"__{_name}__")] = partial(_binary, _ufunc)
    RULES[getattr(operator, f"__i{_name}__")] = partial(_in_place, _ufunc)
for _name, _function in COMPARISONS.items():
    RULES[_function] = partial(_binary, getattr(np, _name))
for _unary_function, _unary_ufunc in _UNARY.items():
    RULES[_unary_function] = partial(_unary, _unary_ufunc)


@rule(pow)
def power(base: Any, exp: Any) -> Any:
    return _binary(np.power, base, exp)


@rule(divmod)
def quotient_and_remainder(left: Any, right: Any, /) -> Any:
    return _binary(np.floor_divide, left, right), _binary(np.remainder, left, right)


@rule(operator.matmul)
def matrix_product(left: Any, right: Any, /) -> Any:
    need(is_array(left) or is_array(right))
    return xp.matmul(left, right)


@rule(operator.imatmul)
def matrix_product_in_place(target: Any, value: Any, /) -> Any:
    need(is_array(target) and operand(value).ndim == 2)
    result = xp.matmul(target, value)
    need(np.can_cast(result.dtype, target.dtype, "same_kind"))
    check_same_size(result.length(-1), target.length(-1), "in-place matmul")
    return write_result(target, result)


@rule(operator.contains)
def contains(container: Any, item: Any, /) -> Any:
    need(is_array(container))
    return RULES[bool](xp.any(xp.equal(container, item)))
