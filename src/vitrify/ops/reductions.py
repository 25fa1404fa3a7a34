"""Ops that combine elements along axes. They compute in their operand's dtype.

A result with no axis left is a scalar. Sums of floats may be regrouped, but never so that they
are less accurate than NumPy's pairwise sums.
"""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from vitrify.ir import ArrayType, Effect, Node, NumericType, Shape, Value, numeric_type
from vitrify.ops.elementwise import ELEMENTWISE, UFUNCS
from vitrify.ops.rules import INDEX, array, broadcast_shape, common_dtype, primitive, require

REDUCERS = (
    *("add", "multiply", "maximum", "minimum", "fmax", "fmin"),
    *("logical_and", "logical_or", "logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor"),
)


def _reduced_shape(source: Value, axes: tuple[int, ...], keepdims: bool) -> Shape:
    shape = array(source).shape
    require(axes and list(axes) == sorted(set(axes)), "axes must be given, in rising order")
    require(axes[0] >= 0 and axes[-1] < len(shape), "no such axis")
    if keepdims:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def _check_reducer(source: Value, ufunc: str) -> None:
    require(ufunc in REDUCERS, f"cannot reduce with {ufunc}")
    combined = ELEMENTWISE[ufunc].infer(source, source)
    require(isinstance(combined, ArrayType) and combined.dtype == array(source).dtype, "bad dtype")


def _reduce(source: Any, ufunc: str, axes: tuple[int, ...], keepdims: bool) -> Any:
    return UFUNCS[ufunc].reduce(source, axes, source.dtype, keepdims=keepdims)


def _reduce_may_raise(node: Node) -> bool:
    shape = array(node.operands[0]).shape
    may_be_empty = not all(shape[axis] for axis in node.attributes["axes"])
    return may_be_empty and UFUNCS[node.attributes["ufunc"]].identity is None


@primitive("reduce", _reduce, Effect.READS, _reduce_may_raise)
def REDUCE(source: Value, ufunc: str, axes: tuple[int, ...], keepdims: bool) -> NumericType:
    """Reducing no elements with a ufunc that has no identity raises ValueError."""
    _check_reducer(source, ufunc)
    return numeric_type(array(source).dtype, _reduced_shape(source, axes, keepdims))


def _arg_reduce_may_raise(node: Node) -> bool:
    return not array(node.operands[0]).shape[node.attributes["axis"]]


def _arg_reduce(source: Any, kind: str, axis: int) -> Any:
    return getattr(source, kind)(axis)


@primitive("arg_reduce", _arg_reduce, Effect.READS, _arg_reduce_may_raise)
def ARG_REDUCE(source: Value, kind: Literal["argmax", "argmin"], axis: int) -> NumericType:
    """The first extreme along an axis, or the first NaN. The result is in C order."""
    require(kind in ("argmax", "argmin"), "unknown kind")
    return numeric_type(INDEX, _reduced_shape(source, (axis,), keepdims=False))


def _accumulate(source: Any, ufunc: str, axis: int) -> Any:
    return UFUNCS[ufunc].accumulate(source, axis, source.dtype)


@primitive("accumulate", _accumulate, Effect.READS)
def ACCUMULATE(source: Value, ufunc: str, axis: int) -> ArrayType:
    _check_reducer(source, ufunc)
    _reduced_shape(source, (axis,), keepdims=False)
    return ArrayType(array(source).dtype, array(source).shape)


@primitive("matmul", np.matmul, Effect.READS, raises=True)
def MATMUL(left: Value, right: Value) -> NumericType:
    """`np.matmul`, with its rules for vectors and for stacks that broadcast."""
    a, b = array(left).shape, array(right).shape
    require(a and b, "operands need an axis")
    columns = b[-1:] if len(b) > 1 else ()
    shape = broadcast_shape([a[:-2], b[:-2]]) + a[-2:-1] + columns
    return numeric_type(common_dtype([left, right]), shape)
