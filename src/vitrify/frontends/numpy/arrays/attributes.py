"""Data attributes of arrays and scalars, and functions that only ask about shapes and dtypes."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any, NoReturn

import numpy as np

from vitrify import ops, staging
from vitrify.analysis.layout import is_dense
from vitrify.frontends.numpy.core.arguments import axis_indices, broadcast_sizes, integers
from vitrify.frontends.numpy.core.conversion import (
    array,
    attempt,
    is_array,
    is_python_number,
    operand,
    python_scalar,
)
from vitrify.frontends.numpy.core.memory_order import ordered_by_flags
from vitrify.frontends.numpy.core.operand import Operand, check, emit, product
from vitrify.frontends.numpy.core.registry import ATTRIBUTES, RULES, attribute, need, rule, xp
from vitrify.ir import INT
from vitrify.staging.containers.lists import StagedList

ATTRIBUTES.update({name: operator.attrgetter(name) for name in ("shape", "ndim", "size", "dtype")})
ATTRIBUTES.update(
    itemsize=lambda x: x.dtype.itemsize,
    nbytes=lambda x: x.size * x.dtype.itemsize,
    device=lambda x: "cpu",
    numerator=lambda x: RULES[operator.pos](x),
    denominator=lambda x: 1,
    T=lambda x: xp.transpose(x) if x.is_array else x,
    mT=xp.matrix_transpose,
)


def refuse_ownership() -> NoReturn:
    staging.refuse(
        "Compiled code does not keep track of which array owns a view's memory.",
        "Use np.shares_memory, or ask outside the function.",
    )


@rule(getattr)
def get_attribute(value: Any, name: Any, /, *default: Any) -> Any:
    need(isinstance(value, Operand) and type(name) is str and len(default) <= 1)
    need(value.numeric and hasattr(value.python_class, name))
    if name == "base" and value.is_array:
        refuse_ownership()
    need(name in ATTRIBUTES)
    return ATTRIBUTES[name](value)


def _check_view(original: Any, reshaped: Any) -> tuple[()]:
    if original.size and not np.may_share_memory(original, reshaped):
        raise AttributeError("Incompatible shape for in-place modification. Use `.reshape()`.")
    return ()


@rule(setattr)
def set_attribute(target: Any, name: Any, value: Any, /) -> None:
    need(is_array(target))
    if name == "shape":
        reshaped = xp.reshape(target, value)
        if target.ndim > 1 and not is_dense(target.value):
            views = target[...], reshaped[...]
            staging.emit_all(ops.HOST, *views, function=_check_view, types=(), pure=True)
        staging.rebind(target, reshaped)
    else:
        need(name == "real" or (name == "imag" and target.kind == "c"))
        ATTRIBUTES[name](target)[...] = value


@rule(np.real)
@attribute("real")
def real(val: Any) -> Any:
    x = operand(val)
    if x.kind != "c":
        return python_scalar(x, INT) if x.is_python and x.kind == "b" else x
    return emit(ops.COMPLEX_PART, x, part="real") if x.is_array else emit(ops.REAL, x)


@rule(np.imag)
@attribute("imag")
def imag(val: Any) -> Any:
    x = operand(val)
    if x.kind == "c":
        return emit(ops.COMPLEX_PART, x, part="imag") if x.is_array else emit(ops.IMAG, x)
    if not x.is_array:
        return x.python_class(0).imag
    zeros = ordered_by_flags(xp.zeros_like(x), x)
    return emit(ops.BROADCAST_TO, zeros, *x.shape)  # NumPy's zeros are read-only.


@rule(np.shape)
def shape(a: Any) -> Any:
    return operand(a).shape


@rule(np.ndim)
def ndim(a: Any) -> Any:
    return operand(a).ndim


@rule(np.size)
def size(a: Any, axis: Any = None) -> Any:
    a = operand(a)
    return product(a.length(index) for index in axis_indices(axis, a.ndim, lists=False))


@rule(np.broadcast_shapes)
def broadcast_shapes(*args: Any) -> Any:
    shapes = [integers(shape) for shape in args]
    for sizes in shapes:
        for length in sizes:
            check(length >= 0, ValueError, "negative dimensions are not allowed")
    return tuple(broadcast_sizes(shapes))


def _example(value: Any) -> Any:
    """A constant of the same class, dtype and rank."""
    if not isinstance(value, Operand):
        need(not isinstance(value, tuple | list | StagedList))
        return value
    if value.is_array:
        return np.zeros((1,) * value.ndim, value.dtype)
    return value.numeric.python_class(0)


def _ask_about_types(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return attempt(function, *map(_example, args), **{k: _example(v) for k, v in kwargs.items()})


for _function in (
    *(np.result_type, np.can_cast, np.finfo, np.iinfo),
    *(np.isscalar, np.iscomplexobj, np.isrealobj),
):
    RULES[_function] = partial(_ask_about_types, _function)


@rule(np.iterable)
def iterable(y: Any) -> Any:
    need(is_array(y) or is_python_number(y))
    return bool(array(y).ndim)
