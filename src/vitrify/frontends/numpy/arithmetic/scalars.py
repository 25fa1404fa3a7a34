"""Builtins on numbers, the methods of scalars, and NumPy's scalar classes used as functions."""

from __future__ import annotations

import operator
from functools import partial, reduce
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.frontends.numpy.arithmetic import naturals
from vitrify.frontends.numpy.arithmetic.numbers import negation
from vitrify.frontends.numpy.core.arguments import integer, integers, select
from vitrify.frontends.numpy.core.conversion import (
    element,
    is_array,
    is_scalar,
    operand,
    python_scalar,
    stored,
    strong,
    to_int,
)
from vitrify.frontends.numpy.core.operand import branch, check, elementwise, emit, equal, known
from vitrify.frontends.numpy.core.registry import RULES, methods, need, rule, xp
from vitrify.ir import BOOL, COMPLEX, DTYPES, FLOAT, DType
from vitrify.staging.core.ladders import may_have_naturals
from vitrify.staging.regions.branches import for_each_combination


def scalar(value: Any) -> Any:
    """A scalar, or the element of a 0-d array."""
    need(is_scalar(value) or (is_array(value) and not value.ndim))
    return element(value)


def _only_element(value: Any, message: str) -> Any:
    if not is_array(value):
        return scalar(value)
    check(equal(value.size, 1), ValueError, message)
    return value[(0,) * value.ndim]


@rule(bool, operator.truth)
def truth(value: Any, /) -> Any:
    message = "The truth value of an array is ambiguous unless it has one element. "
    return python_scalar(_only_element(value, message + "Use a.any() or a.all()"), BOOL)


@rule(operator.not_)
def not_(value: Any, /) -> Any:
    return negation(truth(value))


@rule(int)
def int_(value: Any, /) -> Any:
    value = scalar(value)
    is_word = value.dtype == np.uint64 and may_have_naturals()
    return naturals.from_word(value) if is_word else to_int(value)


@rule(operator.index)
def index(value: Any, /) -> Any:
    value = scalar(value)
    need(value.kind in "iu" or value.type == BOOL)
    return to_int(value)


@rule(float)
def float_(value: Any, /) -> Any:
    value = scalar(value)
    need(value.kind != "c")
    return naturals.to_float(value) if naturals.is_natural(value) else python_scalar(value, FLOAT)


@rule(complex)
def complex_(real: Any, imag: Any = 0.0) -> Any:
    real = scalar(real)
    if real.kind == "c":
        need(known(imag) == 0)
        return python_scalar(real, COMPLEX)
    return emit(ops.MAKE_COMPLEX, float_(real), float_(imag))


@rule(len)
def length(value: Any, /) -> Any:
    need(is_array(value) and value.ndim)
    return value.length(0)


@rule(round)
def round_(number: Any, ndigits: Any = None) -> Any:
    need(is_scalar(number))
    number = operand(number)
    need(number.kind in "iuf" or number.type == BOOL)
    if ndigits is None:
        return to_int(elementwise("rint", number) if number.kind == "f" else number)
    need(not number.is_python)  # Python rounds the exact decimal expansion.
    return xp.round(number, ndigits)


def _pick(beats: Any, best: Any, other: Any) -> Any:
    left, right = operand(other), operand(best)
    need("c" not in (left.kind, right.kind))
    wins = truth(beats(left, right))
    if known(wins) is None and left.type == right.type:
        return select(wins, left, right)
    return branch(wins, lambda: other, lambda: best)


def _extreme(beats: Any, *values: Any) -> Any:
    """A later value wins only if it compares better, which settles ties and NaN."""
    need(len(values) > 1 and all(map(is_scalar, values)))
    return reduce(lambda *pair: for_each_combination(pair, partial(_pick, beats)), values)


RULES[max] = partial(_extreme, operator.gt)
RULES[min] = partial(_extreme, operator.lt)


@rule(*methods("item"))
def item(value: Any, /, *indices: Any) -> Any:
    if not indices:
        value = _only_element(value, "can only convert an array of size 1 to a Python scalar")
    elif len(indices) == 1 and not isinstance(indices[0], tuple):
        value = xp.ravel(value)[integer(indices[0])]
    else:
        key = integers(indices[0] if len(indices) == 1 else indices)
        need(is_array(value) and len(key) == value.ndim)
        value = value[tuple(key)]
    convert: Any = {"b": truth, "i": int_, "u": int_, "f": float_, "c": complex_}[value.kind]
    return convert(value)


@rule(*methods("tolist"))
def tolist(value: Any, /) -> Any:
    return item(scalar(value))


@rule(float.is_integer, np.float64.is_integer, np.float32.is_integer)
def is_integer(value: Any, /) -> Any:
    value = float_(value)
    return elementwise("isfinite", value) & equal(elementwise("floor", value), value)


@rule(int.bit_count)
def bit_count(value: Any, /) -> Any:
    return to_int(xp.bitwise_count(index(value)))


@rule(int.conjugate, float.conjugate, complex.conjugate)
def conjugate(value: Any, /) -> Any:
    value = scalar(value)
    return elementwise("conjugate", value) if value.kind == "c" else RULES[operator.pos](value)


def _construct(dtype: DType, value: Any, /) -> Any:
    if naturals.is_natural(value) and dtype == np.uint64:
        return naturals.word(value)
    value = stored(value, dtype)
    return value if value.ndim else strong(value)


RULES.update({dtype.type: partial(_construct, dtype) for dtype in DTYPES})
