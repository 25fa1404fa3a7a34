"""Reductions and running totals."""

from __future__ import annotations

from vitrify import ops
from vitrify.analysis.kinds import is_array
from vitrify.backends.native.kernels import ordered_sums, reductions, scans, stores
from vitrify.backends.native.kernels.ordered_sums import SUM_IN_ORDER
from vitrify.backends.native.lowering.checks import with_message
from vitrify.backends.native.lowering.walker import Lowering, lowers
from vitrify.backends.native.nests import bitmasks
from vitrify.backends.native.values import layouts
from vitrify.backends.native.values.arrays import (
    ONE,
    Array,
    Axis,
    Folded,
    Layout,
    Sizes,
    Tensor,
    placed,
    product,
    view,
)
from vitrify.backends.native.values.boxing import Native
from vitrify.ir import Node
from vitrify.ops.rules import INDEX


def _collapsed(shape: Sizes, axes: tuple[int, ...]) -> Sizes:
    return tuple(ONE if axis in axes else size for axis, size in enumerate(shape))


def allocate_collapsed(
    lowering: Lowering, node: Node, shape: Sizes, layout: Layout, dropped: tuple[int, ...]
) -> tuple[Array, Array]:
    """A result without the `dropped` axes of size 1, and a view of it that still has them."""
    kept = [axis for axis in range(len(shape)) if axis not in dropped]
    order = layout.order and tuple(kept.index(axis) for axis in layout.order if axis in kept)
    smaller = Layout(tuple(layout.strides[axis] for axis in kept), order, True, shape)
    result = lowering.allocate(node.result, tuple(shape[axis] for axis in kept), smaller)
    return result, Array(result.dtype, shape, layout, result.base)


@lowers(ops.REDUCE)
def reduce(lowering: Lowering, node: Node, source: Tensor) -> Native:
    frame, ufunc, axes = lowering.frame, node.attributes["ufunc"], node.attributes["axes"]
    if ops.UFUNCS[ufunc].identity is None:
        message = f"zero-size array to reduction operation {ufunc} which has no identity"
        count = product([source.shape[axis] for axis in axes])
        frame.require(count != 0, with_message(ValueError, message))
    if not is_array(node.result):
        if ufunc == "add" and (mask := bitmasks.counted_by(source)) is not None:
            return bitmasks.count(frame, mask)
        return reductions.reduce_all(frame, ufunc, source)
    shape = _collapsed(source.shape, axes)
    layout = layouts.like_ufunc(frame, shape, source.dtype.itemsize, lowering.models(node.operands))
    if node in lowering.fusion.by_rows:
        folded = Folded(source.dtype, shape, layout, source, ufunc)
        if node.attributes["keepdims"]:
            return folded
        return view(frame.f, folded, shape[:-1], [*placed(range(axes[0])), Axis()])
    dropped = () if node.attributes["keepdims"] else axes
    result, target = allocate_collapsed(lowering, node, shape, layout, dropped)
    reductions.reduce(frame, ufunc, source, axes, target)
    return result


@lowers(SUM_IN_ORDER)
def sum_in_order(lowering: Lowering, node: Node, start: Native, terms: Tensor) -> Native:
    frame = lowering.frame
    if not isinstance(start, Tensor):
        return ordered_sums.add_terms(frame, start, terms)
    shape = _collapsed(terms.shape, (0,))
    layout = layouts.dense(shape, terms.dtype.itemsize)
    result, target = allocate_collapsed(lowering, node, shape, layout, (0,))
    stores.fill(frame, result, start)
    ordered_sums.add_rows(frame, target, terms)
    return result


@lowers(ops.ARG_REDUCE)
def arg_reduce(lowering: Lowering, node: Node, source: Tensor) -> Native | None:
    frame, kind, axis = lowering.frame, node.attributes["kind"], node.attributes["axis"]
    error = with_message(ValueError, f"attempt to get {kind} of an empty sequence")
    frame.require(source.shape[axis] != 0, error)
    if not is_array(node.result):
        return scans.arg_reduce(frame, kind, source, axis, None)
    shape = _collapsed(source.shape, (axis,))
    layout = layouts.dense(shape, INDEX.itemsize)
    result, target = allocate_collapsed(lowering, node, shape, layout, (axis,))
    scans.arg_reduce(frame, kind, source, axis, target)
    return result


@lowers(ops.ACCUMULATE)
def accumulate(lowering: Lowering, node: Node, source: Tensor) -> Array:
    frame, attributes = lowering.frame, node.attributes
    models = lowering.models(node.operands)
    layout = layouts.like_ufunc(frame, source.shape, source.dtype.itemsize, models)
    result = lowering.allocate(node.result, source.shape, layout)
    scans.accumulate(frame, attributes["ufunc"], source, attributes["axis"], result)
    return result
