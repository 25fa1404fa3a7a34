"""Ops that make new arrays. A negative or overflowing size raises ValueError.

The result is in C order, except that `*_like`, `copy` with order "K" and `concatenate` follow the
layout of their operands as NumPy does.
"""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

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
