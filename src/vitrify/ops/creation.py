"""Ops that make new arrays. A negative or overflowing size raises ValueError.

The result is in C order, except that `*_like`, `empty_as`, `copy` with order "K" and `concatenate`
follow the layout of their operands as NumPy does.
"""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import as_strided

from vitrify.ir import ArrayType, DType, Effect, Node, Value, is_supported
from vitrify.ops.rules import (
    INDEX,
    agreed_size,
    array,
    common_dtype,
    known_shape,
    primitive,
    require,
    scalar,
)


def _has_unknown_size(node: Node) -> bool:
    return None in array(node.result).shape


@primitive("empty", lambda *sizes, dtype: np.empty(sizes, dtype), raises=_has_unknown_size)
def EMPTY(*sizes: Value, dtype: DType) -> ArrayType:
    return ArrayType(dtype, known_shape(sizes))


@primitive("full", lambda value, *sizes: np.full(sizes, value), raises=_has_unknown_size)
def FULL(value: Value, *sizes: Value) -> ArrayType:
    """With no sizes, this makes a 0-d array of a scalar."""
    return ArrayType(scalar(value).dtype, known_shape(sizes))


@primitive("empty_like", lambda prototype, dtype: np.empty_like(prototype, dtype))
def EMPTY_LIKE(prototype: Value, dtype: DType) -> ArrayType:
    return ArrayType(dtype, array(prototype).shape)


MOST_ORDERED_AXES = 16


def _axes_by_models(models: list[Any], order: str) -> list[int]:
    """From the longest stride to the shortest."""
    axes = list(range(models[0].ndim))
    if order == "A":
        return axes[::-1] if models[0].flags.fnc else axes
    # Only strides count, so two places on each axis do. The iterator reads none of them.
    small = [as_strided(m, [1 if size == 1 else 2 for size in m.shape]) for m in models]
    strides = np.nditer([*small, None], itershape=[2] * len(axes)).operands[-1].strides
    return sorted(axes, key=lambda axis: -strides[axis])


def _empty_as(*operands: Any, dtype: DType, order: str) -> Any:
    models = [operand for operand in operands if isinstance(operand, np.ndarray)]
    sizes = operands[len(models) :]
    axes = [axis for axis in _axes_by_models(models, order) if axis < len(sizes)]
    strides = np.empty([sizes[axis] for axis in axes], dtype).strides
    return np.ndarray(sizes, dtype, strides=[strides[axes.index(n)] for n in range(len(axes))])


@primitive("empty_as", _empty_as, raises=_has_unknown_size)
def EMPTY_AS(*operands: Value, dtype: DType, order: Literal["A", "K"]) -> ArrayType:
    """Takes arrays of one rank and then sizes. The arrays are models for the result's layout.

    With "A" it is in Fortran order if the first model is F-contiguous and not C-contiguous. With
    "K" it is as a ufunc of the models would give, less the last axes, for which there is no size.
    """
    models = [operand.type for operand in operands if isinstance(operand.type, ArrayType)]
    shape, ranks = known_shape(operands[len(models) :]), {len(model.shape) for model in models}
    require(order in ("A", "K") and len(ranks) == 1, "an order, and models of one rank")
    highest = len(shape) if order == "A" else MOST_ORDERED_AXES
    require(1 <= len(shape) <= ranks.pop() <= highest, "the models have another rank")
    return ArrayType(dtype, shape)


def _full_like(prototype: Any, value: Any) -> Any:
    return np.full_like(prototype, value, np.asarray(value).dtype)


@primitive("full_like", _full_like)
def FULL_LIKE(prototype: Value, value: Value) -> ArrayType:
    return ArrayType(scalar(value).dtype, array(prototype).shape)


def _iota(count: Any) -> Any:
    return np.indices((count,), INDEX)[0]


@primitive("iota", _iota, raises=_has_unknown_size)
def IOTA(count: Value) -> ArrayType:
    """0, 1, ..., count - 1."""
    return ArrayType(INDEX, known_shape([count]))


@primitive("literal", lambda contents: contents.copy())
def LITERAL(contents: np.ndarray[Any, Any]) -> ArrayType:
    """A new copy, on every run, of an array that is known beforehand."""
    require(is_supported(contents.dtype), "unsupported dtype")
    return ArrayType(contents.dtype, contents.shape)


@primitive("pack", lambda *items: np.array(items))
def PACK(*items: Value) -> ArrayType:
    """A vector of one or more scalars."""
    return ArrayType(common_dtype(items), (len([scalar(item) for item in items]),))


@primitive("copy", lambda source, order: source.copy(order), Effect.READS)
def COPY(source: Value, order: Literal["C", "K"]) -> ArrayType:
    require(order in ("C", "K"), "unknown order")
    return ArrayType(array(source).dtype, array(source).shape)


@primitive(
    "concatenate", lambda *parts, axis: np.concatenate(parts, axis), Effect.READS, raises=True
)
def CONCATENATE(*parts: Value, axis: int) -> ArrayType:
    dtype = common_dtype(parts)
    axes = list(zip(*(array(part).shape for part in parts), strict=True))
    require(0 <= axis < len(axes), "no such axis")
    shape = [agreed_size(sizes) for sizes in axes]
    shape[axis] = None if None in axes[axis] else sum(axes[axis])
    return ArrayType(dtype, tuple(shape))
