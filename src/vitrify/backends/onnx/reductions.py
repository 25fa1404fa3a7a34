"""Reductions, scans, products and sorting, with NumPy's NaN, empty axes and wrapping integers."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.backends.onnx.elementwise import compute
from vitrify.backends.onnx.floats import is_nan, where
from vitrify.backends.onnx.memory import positions_of
from vitrify.backends.onnx.writer import BOOL, F64, I64, U64, Tensor
from vitrify.ir import INT_MAX, INT_MIN


def _ordered(x: Tensor) -> Tensor:
    """Values in the same order, of a dtype that every comparing kernel takes."""
    if x.dtype == U64:
        return x.cast(I64) + INT_MIN
    return x if x.dtype.kind == "f" else x.cast(I64)


def _count(mask: Tensor, axes: list[int], keepdims: bool) -> Tensor:
    return mask.cast(I64).op("ReduceSum", axes, keepdims=int(keepdims))


def reduce(
    x: Tensor, ufunc: str, axes: list[int], keepdims: bool, is_short: bool = False
) -> Tensor:
    """`is_short` says that each result has too few terms for their order to cost digits."""
    keep = int(keepdims)
    if x.dtype == BOOL:
        if ufunc.endswith("xor"):
            return _count(x, axes, keepdims).op("Mod", 2).equals(1)
        if ufunc in ("add", "maximum", "fmax") or ufunc.endswith("_or"):
            return _count(x, axes, keepdims) > 0
        return _count(~x, axes, keepdims).equals(0)
    if x.dtype.kind == "f":
        return _reduce_floats(x, ufunc, axes, keep, is_short)
    # ONNX Runtime's own reductions take integers through floats.
    for axis in axes:
        x = _reduce_integers(x, ufunc, axis)
    return x if keepdims else x.op("Squeeze", axes)


def _reduce_floats(x: Tensor, ufunc: str, axes: list[int], keep: int, is_short: bool) -> Tensor:
    if ufunc == "add":  # Runtimes add in a row, and NumPy in pairs, which is more accurate.
        if x.dtype == F64 and not is_short:
            return _accurate_sum(x, axes, keep)
        return x.cast(F64).op("ReduceSum", axes, keepdims=keep).cast(x.dtype)
    if ufunc == "multiply":
        in_order = functools.partial(_product_in_order, x, axes)
        regrouped = functools.partial(x.op, "ReduceProd", axes, keepdims=1)
        product = x.writer.branch(_may_regroup(x, axes), regrouped, in_order)
        return product if keep else product.op("Squeeze", axes)
    op_type, neutral = ("ReduceMax", -math.inf) if "max" in ufunc else ("ReduceMin", math.inf)
    extreme = where(is_nan(x), neutral, x).op(op_type, axes, keepdims=keep)
    if ufunc in ("fmax", "fmin"):
        return where(_count(~is_nan(x), axes, bool(keep)) > 0, extreme, math.nan)
    return where(_count(is_nan(x), axes, bool(keep)) > 0, math.nan, extreme)


def _accurate_sum(x: Tensor, axes: list[int], keep: int) -> Tensor:
    """Terms that are rounded to one coarse grid add up exactly, and what they lost is tiny."""
    size = abs(x).op("ReduceSum", axes, keepdims=1) * 4
    is_unsplit = ~(size < 1e307)
    grid = where(is_unsplit, 0, size)
    coarse = x + grid - grid
    rest = where(is_unsplit, 0, (x - coarse).op("ReduceSum", axes, keepdims=1))
    total = coarse.op("ReduceSum", axes, keepdims=1) + rest
    return total if keep else total.op("Squeeze", axes)


def _may_regroup(x: Tensor, axes: list[int]) -> Tensor:
    """Whether partial products only shrink, or else stay in range, in any order."""
    logarithms = (abs(x) + x.equals(0).cast(x.dtype)).op("Log")
    reach = abs(logarithms).cast(F64).op("ReduceSum", axes)
    is_in_range = reach < -math.log(np.finfo(x.dtype).tiny) - 1
    return ~(~is_in_range).any() | ~(abs(x) > 1).any()


def _running_product(x: Tensor, axis: int) -> Tensor:
    """One factor at a time, as in NumPy. There is at least one."""
    writer = x.writer
    before, factor = writer.parameter(x), writer.parameter(x)
    with writer.nested() as nodes:
        after = before * factor
    body = writer.subgraph(nodes, [before, factor], [after, after])
    ones = writer.like(1, x).expand(x.op("Gather", 0, axis=axis).shape)
    along = {"scan_input_axes": [axis], "scan_output_axes": [axis], "num_scan_inputs": 1}
    return writer.control("Scan", [ones, x], [x, x], body=body, **along)[1]


def _product_in_order(x: Tensor, axes: list[int]) -> Tensor:
    """Each result's factors are found in one row, by their positions in C order."""
    positions = positions_of(x)
    corner = positions.op("Slice", [0] * len(axes), [1] * len(axes), axes)
    stops = (x.shape * 0 + 1).op("ScatterElements", axes, x.shape.op("Gather", axes))
    offsets = positions.op("Slice", stops * 0, stops).flat()
    rows = x.flat().op("Gather", offsets.op("Unsqueeze", [1]) + corner.flat())
    return _running_product(rows, 0).op("Gather", -1).reshape(corner.shape)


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
    regrouped = functools.partial(_by_doubling, x, ufunc, axis)
    if ufunc != "multiply" or x.dtype.kind != "f":
        return regrouped()
    return x.writer.branch(_may_regroup(x, [axis]), regrouped, lambda: _running_product(x, axis))


def _by_doubling(x: Tensor, ufunc: str, axis: int) -> Tensor:
    """Each round combines every element with the one `reach` before it, and doubles the reach."""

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
    # ONNX Runtime would scale the product in place of a factor, and so might overflow.
    left, right = (x.op("Sum") if x.name in x.writer.scaled else x for x in (left, right))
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
