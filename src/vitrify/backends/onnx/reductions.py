"""Reductions, scans, products and sorting, with NumPy's NaN, empty axes and wrapping integers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.backends.onnx.elementwise import compute
from vitrify.backends.onnx.floats import is_nan, where
from vitrify.backends.onnx.writer import BOOL, F64, I64, U64, Tensor
from vitrify.ir import INT_MAX, INT_MIN


def _ordered(x: Tensor) -> Tensor:
    """Values in the same order, of a dtype that every comparing kernel takes."""
    if x.dtype == U64:
        return x.cast(I64) + INT_MIN
    return x if x.dtype.kind == "f" else x.cast(I64)


def _count(mask: Tensor, axes: list[int], keepdims: bool) -> Tensor:
    return mask.cast(I64).op("ReduceSum", axes, keepdims=int(keepdims))


def reduce(x: Tensor, ufunc: str, axes: list[int], keepdims: bool) -> Tensor:
    keep = int(keepdims)
    if x.dtype == BOOL:
        if ufunc.endswith("xor"):
            return _count(x, axes, keepdims).op("Mod", 2).equals(1)
        if ufunc in ("add", "maximum", "fmax") or ufunc.endswith("_or"):
            return _count(x, axes, keepdims) > 0
        return _count(~x, axes, keepdims).equals(0)
    if x.dtype.kind == "f":
        return _reduce_floats(x, ufunc, axes, keep)
    # ONNX Runtime's own reductions take integers through floats.
    for axis in axes:
        x = _reduce_integers(x, ufunc, axis)
    return x if keepdims else x.op("Squeeze", axes)


def _reduce_floats(x: Tensor, ufunc: str, axes: list[int], keep: int) -> Tensor:
    if ufunc == "add":  # Runtimes add in a row, so float32 needs the extra digits.
        return x.cast(F64).op("ReduceSum", axes, keepdims=keep).cast(x.dtype)
    if ufunc == "multiply":
        return x.op("ReduceProd", axes, keepdims=keep)
    op_type, neutral = ("ReduceMax", -math.inf) if "max" in ufunc else ("ReduceMin", math.inf)
    extreme = where(is_nan(x), neutral, x).op(op_type, axes, keepdims=keep)
    if ufunc in ("fmax", "fmin"):
        return where(_count(~is_nan(x), axes, bool(keep)) > 0, extreme, math.nan)
    return where(_count(is_nan(x), axes, bool(keep)) > 0, math.nan, extreme)


def _reduce_integers(x: Tensor, ufunc: str, axis: int) -> Tensor:
    identity = ops.UFUNCS[ufunc].identity
    if identity is None:
        op_type = "ArgMax" if "max" in ufunc else "ArgMin"
        return x.op("GatherElements", _ordered(x).op(op_type, axis=axis, keepdims=1), axis=axis)
    start = x.writer.constant(np.array(identity).astype(x.dtype), x.dtype)
    one_thick = x.shape.op("ScatterElements", [axis], [1])
    padded = start.expand(one_thick).op("Concat", x, axis=axis)
    return accumulate(padded, ufunc, axis).slice(-1, INT_MAX, axis)


def accumulate(x: Tensor, ufunc: str, axis: int) -> Tensor:
    if ufunc == "add" and x.dtype != BOOL:
        return (x if x.dtype.kind == "f" else x.cast(I64)).op("CumSum", axis).cast(x.dtype)

    # Each round combines every element with the one `reach` before it, and doubles the reach.
    def step(_: Tensor, partial: Tensor, reach: Tensor) -> list[Tensor]:
        combined = compute(
            ufunc, partial.slice(0, -reach, axis), partial.slice(reach, INT_MAX, axis)
        )
        partial = partial.slice(0, reach, axis).op("Concat", combined, axis=axis)
        return [reach * 2 < length, partial, reach * 2]

    length = x.size(axis)
    return x.writer.loop(None, length > 1, [x, x.writer.constant(1)], step)[0]


def arg_reduce(x: Tensor, kind: str, axis: int) -> Tensor:
    op_type = "ArgMax" if kind == "argmax" else "ArgMin"
    position = _ordered(x).op(op_type, axis=axis, keepdims=0)
    if x.dtype.kind != "f":
        return position
    first_nan = is_nan(x).cast(I64).op("ArgMax", axis=axis, keepdims=0)
    return where(_count(is_nan(x), [axis], keepdims=False) > 0, first_nan, position)


def matmul(left: Tensor, right: Tensor, ranks: tuple[int, int]) -> Tensor:
    """Vectors become matrices first: ONNX Runtime leaves some empty products of theirs unset."""
    dtype = left.dtype
    if dtype.kind != "f":
        left, right = left.cast(I64), right.cast(I64)
    left = left.op("Unsqueeze", [0]) if ranks[0] == 1 else left
    right = right.op("Unsqueeze", [1]) if ranks[1] == 1 else right
    product = left.op("MatMul", right)
    if added := [axis for axis, rank in zip((-2, -1), ranks, strict=True) if rank == 1]:
        product = product.op("Squeeze", added)
    return product.cast(dtype)


def _ascending(keys: Tensor, axis: int) -> Tensor:
    writer = keys.writer
    names = [writer.name("sorted"), writer.name("order")]
    writer.node("TopK", [keys, keys.size(axis).vector()], names, axis=axis, largest=0)
    return Tensor(writer, names[1], I64)


def argsort(x: Tensor, axis: Any) -> Tensor:
    """A stable order, with NaN last."""
    if x.dtype.kind != "f":
        return _ascending(_ordered(x), axis)
    order = _ascending(where(is_nan(x), math.inf, x), axis)
    nans = is_nan(x).cast(I64).op("GatherElements", order, axis=axis)
    return order.op("GatherElements", _ascending(nans, axis), axis=axis)


def sort(x: Tensor, axis: int) -> Tensor:
    return x.op("GatherElements", argsort(x, axis), axis=axis)
