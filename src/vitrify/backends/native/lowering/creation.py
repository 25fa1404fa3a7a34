"""New arrays."""

from __future__ import annotations

import math

from vitrify import ops
from vitrify.backends.native.elements import Element, parts, store_element
from vitrify.backends.native.kernels.stores import join
from vitrify.backends.native.llvm import FALSE, I64, PTR, TRUE, Value, const
from vitrify.backends.native.lowering import checks
from vitrify.backends.native.lowering.walker import Lowering, lowers
from vitrify.backends.native.runtime.cpython import ARRAY_DATA, field
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values import layouts
from vitrify.backends.native.values.allocation import allocate_zeros, require_possible
from vitrify.backends.native.values.arrays import (
    ONE,
    ZERO,
    Array,
    Computed,
    Counting,
    Joined,
    Layout,
    Operand,
    Sizes,
    Tensor,
)
from vitrify.ir import DType, Node
from vitrify.ops.rules import array

_LARGEST_LITERAL_IN_CODE = 1024


def _repeating(dtype: DType, shape: Sizes, layout: Layout, source: Operand) -> Computed:
    return Computed(dtype, shape, layout, lambda f, elements: elements[0], (source,))


def _new_layout(frame: Frame, dtype: DType, shape: Sizes) -> Layout:
    require_possible(frame, dtype, shape)
    return layouts.dense(shape, dtype.itemsize)


def _layout_like(frame: Frame, dtype: DType, prototype: Tensor) -> Layout:
    require_possible(frame, dtype, prototype.shape)
    return layouts.like_copy(frame, prototype.shape, dtype.itemsize, [prototype])


def _filled(lowering: Lowering, node: Node, shape: Sizes, layout: Layout, value: Element) -> Tensor:
    dtype, known = array(node.result).dtype, [part.constant for part in parts(value)]
    is_zero = all(
        number is not None and number == 0 and math.copysign(1, number) > 0 for number in known
    )
    if is_zero and node not in lowering.fusion.sinks:
        reach = lowering.reach(node.result)
        return allocate_zeros(lowering.frame, dtype, shape, layout, reach)
    return _repeating(dtype, shape, layout, value)


@lowers(ops.EMPTY)
def empty(lowering: Lowering, node: Node, *shape: Value) -> Array:
    return lowering.allocate(
        node.result, shape, layouts.dense(shape, array(node.result).dtype.itemsize)
    )


@lowers(ops.FULL)
def full(lowering: Lowering, node: Node, value: Element, *shape: Value) -> Tensor:
    dtype = array(node.result).dtype
    return _filled(lowering, node, shape, _new_layout(lowering.frame, dtype, shape), value)


@lowers(ops.EMPTY_LIKE)
def empty_like(lowering: Lowering, node: Node, prototype: Tensor) -> Array:
    layout = _layout_like(lowering.frame, array(node.result).dtype, prototype)
    return lowering.allocate(node.result, prototype.shape, layout)


@lowers(ops.EMPTY_AS)
def empty_as(lowering: Lowering, node: Node, *operands: Tensor | Value) -> Array:
    frame, dtype = lowering.frame, array(node.result).dtype
    models = [operand for operand in operands if isinstance(operand, Tensor)]
    shape = tuple(operand for operand in operands if isinstance(operand, Value))
    require_possible(frame, dtype, shape)
    if node.attributes["order"] == "A":
        layout = layouts.by_flags(frame.f, shape, dtype.itemsize, models[0])
    else:
        rank, padded = len(shape), shape + (ONE,) * (models[0].rank - len(shape))
        strides, order, *_ = layouts.like_ufunc(frame, padded, dtype.itemsize, models)
        layout = Layout(strides[:rank], order and tuple(a for a in order if a < rank), True, shape)
    return lowering.allocate(node.result, shape, layout)


@lowers(ops.FULL_LIKE)
def full_like(lowering: Lowering, node: Node, prototype: Tensor, value: Element) -> Tensor:
    dtype = array(node.result).dtype
    return _filled(
        lowering, node, prototype.shape, _layout_like(lowering.frame, dtype, prototype), value
    )


@lowers(ops.IOTA)
def iota(lowering: Lowering, node: Node, count: Value) -> Tensor:
    dtype = array(node.result).dtype
    return Counting(dtype, (count,), _new_layout(lowering.frame, dtype, (count,)))


@lowers(ops.LITERAL)
def literal(lowering: Lowering, node: Node) -> Array:
    f, contents = lowering.f, node.attributes["contents"].copy()
    shape = tuple(const(I64, size) for size in contents.shape)
    result = lowering.allocate(node.result, shape, layouts.dense(shape, contents.itemsize))
    if contents.nbytes <= _LARGEST_LITERAL_IN_CODE:
        source = f.module.data(contents.tobytes())
    else:
        source = field(f, PTR, lowering.frame.constant(contents), ARRAY_DATA)
    lowering.frame.charge(contents.size)
    f.memmove(result.data(f), source, contents.nbytes)
    return result


@lowers(ops.PACK)
def pack(lowering: Lowering, node: Node, *items: Element) -> Array:
    shape, itemsize = (const(I64, len(items)),), array(node.result).dtype.itemsize
    result = lowering.allocate(node.result, shape, layouts.dense(shape, itemsize))
    for position, item in enumerate(items):
        store_element(lowering.f, item, result.data(lowering.f) + position * itemsize)
    return result


@lowers(ops.COPY)
def copy(lowering: Lowering, node: Node, source: Tensor) -> Tensor:
    require_possible(lowering.frame, source.dtype, source.shape)
    models = [source] if node.attributes["order"] == "K" else []
    layout = layouts.like_copy(lowering.frame, source.shape, source.dtype.itemsize, models)
    return _repeating(source.dtype, source.shape, layout, source)


@lowers(ops.CONCATENATE)
def concatenate(lowering: Lowering, node: Node, *pieces: Tensor) -> Tensor:
    frame, axis, dtype = lowering.frame, node.attributes["axis"], pieces[0].dtype
    sizes, total, overflowed = list(pieces[0].shape), ZERO, FALSE
    for piece in pieces:
        agrees = TRUE
        for other in set(range(piece.rank)) - {axis}:
            agrees &= piece.shape[other] == sizes[other]
            if piece.shape[other].constant is not None:
                sizes[other] = piece.shape[other]
        message = f"arrays of shapes {{}} and {{}} cannot be concatenated along axis {axis}"
        checks.require_shapes(frame, agrees, ValueError, message, pieces[0].shape, piece.shape)
        total += piece.shape[axis]
        overflowed |= total < 0
    frame.require(~overflowed, checks.with_message(ValueError, "array is too big"))
    shape = (*sizes[:axis], total, *sizes[axis + 1 :])
    layout = layouts.like_copy(frame, shape, dtype.itemsize, pieces)
    if node in lowering.fusion.sinks:
        return Joined(dtype, shape, layout, pieces, axis)
    result = lowering.allocate(node.result, shape, layout)
    join(frame, result, pieces, axis)
    return result
