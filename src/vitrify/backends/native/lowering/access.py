"""Reads and writes of chosen elements. Every check comes before the first write."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from vitrify import ops
from vitrify.backends.native.elements import (
    Element,
    emit_element,
    load_element,
    parts,
    store_element,
)
from vitrify.backends.native.kernels import (
    histograms,
    overlapping_vectors,
    selections,
    short_folds,
    stores,
)
from vitrify.backends.native.llvm import FALSE, TRUE, Function, Value, integer
from vitrify.backends.native.lowering import checks
from vitrify.backends.native.lowering.views import stretched
from vitrify.backends.native.lowering.walker import Lowering, lowers
from vitrify.backends.native.nests import bitmasks
from vitrify.backends.native.plan.lookups import is_histogram
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values import layouts
from vitrify.backends.native.values.allocation import require_possible
from vitrify.backends.native.values.arrays import (
    Array,
    Computed,
    Counting,
    Gathered,
    Layout,
    Operand,
    Sizes,
    Tensor,
    placed,
    product,
    same,
    shape_of,
    view,
    with_trailing_axes,
)
from vitrify.backends.native.values.boxing import Native
from vitrify.ir import Node
from vitrify.ops.rules import INDEX


def _address(frame: Frame, array: Array, indices: Sizes) -> Value:
    address = array.data(frame.f)
    for axis, index in enumerate(indices):
        place = checks.position(frame, index, array.shape[axis], checks.out_of_bounds(axis))
        stride = array.strides[axis]
        if stride.constant == array.dtype.itemsize:
            # With no multiplication in the way, LLVM sees a load of what the last trip stored.
            address = frame.f.element(integer(8 * array.dtype.itemsize, True), address, place)
        else:
            address = frame.f.step(address, place, stride, inbounds=True)
    return address


@lowers(ops.LOAD)
def load(lowering: Lowering, node: Node, source: Array, *indices: Value) -> Element:
    f, address = lowering.f, _address(lowering.frame, source, indices)
    return load_element(f, address, source.dtype, metadata=f.module.family_metadata(source.memory))


@lowers(ops.STORE)
def store(lowering: Lowering, node: Node, target: Array, value: Element, *indices: Value) -> None:
    checks.require_writable(lowering.frame, target)
    f, address = lowering.f, _address(lowering.frame, target, indices)
    store_element(f, value, address, metadata=f.module.family_metadata(target.memory))


@lowers(ops.ASSIGN)
def assign(lowering: Lowering, node: Node, target: Array, value: Operand) -> None:
    checks.require_writable(lowering.frame, target)
    checks.require_stretches(lowering.frame, shape_of(value), target.shape)
    overlapping_vectors.assign(lowering.frame, target, value)


def _require_in_bounds(frame: Frame, index: Tensor, size: Value, axis: int, unused: Value) -> None:
    """Indices from `-size` up to `size`, moved up by `size`, are unsigned and below twice it."""

    def shift(f: Function, elements: list[Element]) -> Value:
        return (parts(elements[0])[0] + parts(elements[1])[0]).unsigned()

    shifted = Computed(np.dtype(np.uint64), index.shape, index.layout, shift, (index, size))
    _require_inside(frame, size, axis, unused, short_folds.fold(frame, "maximum", shifted))


def _require_inside(frame: Frame, size: Value, axis: int, unused: Value, worst: Value) -> None:
    inside = unused | (worst < size.unsigned() * 2)
    frame.require(inside, checks.out_of_bounds(axis), worst.signed() - size, size)


def _rows_layout(
    frame: Frame, source: Tensor, skipped: int, outer: Sizes, models: list[Tensor]
) -> Layout:
    """For rows that keep the order of the source's last axes, under axes that follow `models`."""
    inner, itemsize = source.shape[skipped:], source.dtype.itemsize
    order = source.layout.order and tuple(a - skipped for a in source.layout.order if a >= skipped)
    row = Tensor(source.dtype, inner, Layout(source.strides[skipped:], order))
    within = layouts.like_copy(frame, inner, itemsize, [row])
    across = layouts.like_ufunc(frame, outer, product(inner) * itemsize, models)
    strides = across.strides + within.strides
    if across.order is None or within.order is None:
        return Layout(strides, None, True, outer + inner)
    order = across.order + tuple(len(outer) + a for a in within.order)
    return Layout(strides, order, True, outer + inner)


def _select(
    lowering: Lowering, node: Node, source: Array, indices: tuple[Operand, ...]
) -> Gathered:
    frame = lowering.frame
    arrays = [index for index in indices if isinstance(index, Tensor)]
    subject = "shape mismatch: indexing arrays"
    outer = checks.broadcast(frame, [index.shape for index in arrays], IndexError, subject)
    shape = outer + source.shape[len(indices) :]
    require_possible(frame, source.dtype, shape, is_view=node.op is ops.SCATTER)
    for axis, (index, size) in enumerate(zip(indices, source.shape, strict=False)):
        if (node, axis) in lowering.fusion.safe_lookups:
            continue
        if isinstance(index, Tensor):
            _require_in_bounds(frame, index, size, axis, unused=product(outer) == 0)
        else:
            checks.position(frame, parts(index)[0], size, checks.out_of_bounds(axis))
    picks_elements = all(size.constant == 1 for size in shape[len(outer) :])
    models = lowering.models(node.operands[-len(indices) :]) if picks_elements else []
    layout = _rows_layout(frame, source, len(indices), outer, models)
    return Gathered(source.dtype, shape, layout, source, indices)


@lowers(ops.GATHER)
def gather(lowering: Lowering, node: Node, source: Array, *indices: Operand) -> Tensor:
    return _select(lowering, node, source, indices)


@lowers(ops.SCATTER)
def scatter(lowering: Lowering, node: Node, target: Array, value: Operand, *at: Operand) -> None:
    frame, combine, places = lowering.frame, node.attributes["combine"], at[0]
    if not (is_histogram(node) and isinstance(places, Tensor)):
        return _scatter_in_order(lowering, node, target, value, at)
    check = partial(_require_inside, frame, target.shape[0], 0, FALSE)
    frame.choose(
        histograms.suits(frame.f, target, places, value),
        partial(histograms.accumulate, frame, combine, target, places, value, check),
        lambda: _scatter_in_order(lowering, node, target, value, [stores.in_memory(frame, places)]),
    )


def _scatter_in_order(
    lowering: Lowering, node: Node, target: Array, value: Operand, at: Sequence[Operand]
) -> None:
    frame, combine = lowering.frame, node.attributes["combine"]
    indices = tuple(stores.apart_from(frame, index, target) for index in at)
    selection = _select(lowering, node, target, indices)
    checks.require_writable(frame, target)
    checks.require_stretches(frame, shape_of(value), selection.shape)
    selections.scatter(frame, selection, stores.apart_from(frame, value, target), combine)


def _covered(frame: Frame, mask: Tensor, source: Tensor) -> Tensor:
    """The part of the source under the mask. To NumPy, a mask's size of 0 matches any other."""
    matches = TRUE
    for size, other in zip(mask.shape, source.shape, strict=False):
        matches &= (size == other) | (size == 0)
    message = "boolean index of shape {} did not match indexed array of shape {}"
    checks.require_shapes(frame, matches, IndexError, message, mask.shape, source.shape)
    shape = mask.shape + source.shape[mask.rank :]
    if same(shape, source.shape):
        return source
    return view(frame.f, source, shape, placed(range(source.rank)))


def _count(frame: Frame, mask: Array) -> Value:
    return frame.ranges.note(
        bitmasks.count(frame, mask), 0, frame.ranges.of(product(mask.shape))[1]
    )


def _packed(frame: Frame, mask: Tensor) -> Array:
    """The mask in memory, with its bytes side by side in C order."""
    return mask if isinstance(mask, Array) and mask.is_c_contiguous else stores.c_copy(frame, mask)


@lowers(ops.COMPRESS)
def compress(lowering: Lowering, node: Node, source: Tensor, chosen: Tensor) -> Array:
    frame = lowering.frame
    source = _covered(frame, chosen, source)
    mask = _packed(frame, chosen)
    count = (_count(frame, mask),)
    layout = _rows_layout(frame, source, mask.rank, count, [])
    result = lowering.allocate(node.result, count + source.shape[mask.rank :], layout)
    selections.compress(frame, source, mask, result)
    return result


@lowers(ops.NONZERO)
def nonzero(lowering: Lowering, node: Node, chosen: Tensor) -> list[Native]:
    frame = lowering.frame
    mask = _packed(frame, chosen)
    count = (_count(frame, mask),)
    results: list[Native] = []
    for axis, size in enumerate(mask.shape):
        indices = Counting(INDEX, (size,), layouts.dense((size,), INDEX.itemsize))
        result = lowering.allocate(node.results[axis], count, layouts.dense(count, INDEX.itemsize))
        selections.compress(frame, view(frame.f, indices, mask.shape, placed([axis])), mask, result)
        results.append(result)
    return results


@lowers(ops.ASSIGN_MASKED)
def assign_masked(
    lowering: Lowering, node: Node, target: Array, value: Operand, chosen: Tensor
) -> None:
    frame, row = lowering.frame, target.shape[chosen.rank :]
    checks.require_writable(frame, target)
    covered = _covered(frame, chosen, target)
    assert isinstance(covered, Array)
    target = covered
    if not isinstance(value, Tensor) or value.rank <= len(row):
        # Every row gets the same, so a blend does it, and that vectorises.
        checks.require_stretches(frame, shape_of(value), row)
        operands = (with_trailing_axes(frame.f, chosen, len(row)), value, target)

        def blend(f: Function, elements: list[Element]) -> Element:
            return emit_element(f, "where", target.dtype, elements)

        blended = Computed(target.dtype, target.shape, target.layout, blend, operands, 1, "where")
        stores.assign(frame, target, blended)
        return
    mask, rows = (_stored_apart(frame, tensor, target) for tensor in (chosen, value))
    mask = _packed(frame, mask)
    shape = (_count(frame, mask), *row)
    checks.require_stretches(frame, rows.shape, shape)
    selections.expand(frame, target, mask, stores.in_memory(frame, stretched(frame, rows, shape)))


def _stored_apart(frame: Frame, tensor: Tensor, target: Array) -> Array:
    safe = stores.apart_from(frame, tensor, target)
    assert isinstance(safe, Tensor)
    return stores.in_memory(frame, safe)
