"""Views. They compute sizes, strides and an address, and touch no element."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from vitrify import ops
from vitrify.backends.native.kernels.stores import c_copy, stored
from vitrify.backends.native.llvm import BOOL, FALSE, I64, PTR, TRUE, Function, Value, const
from vitrify.backends.native.lowering import checks
from vitrify.backends.native.lowering.checked_integers import difference
from vitrify.backends.native.lowering.walker import Lowering, lowers
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.runtime.helpers import helper
from vitrify.backends.native.values import layouts
from vitrify.backends.native.values.allocation import require_possible
from vitrify.backends.native.values.arrays import (
    ACCESS,
    ONE,
    ZERO,
    Array,
    Axis,
    Computed,
    Layout,
    Sizes,
    Tensor,
    constants,
    placed,
    product,
    same,
    upstream,
    view,
)
from vitrify.backends.native.values.merging import either
from vitrify.ir import INT_MAX, Node
from vitrify.ops.access import WRITEABLE
from vitrify.ops.rules import array
from vitrify.ops.views import index_key


@lowers(ops.SIZE)
def size(lowering: Lowering, node: Node, source: Tensor) -> Value:
    return lowering.frame.ranges.note(source.shape[node.attributes["axis"]], 0, INT_MAX)


@lowers(ops.HAS_FLAG)
def has_flag(lowering: Lowering, node: Node, source: Array) -> Value:
    if node.attributes["flag"] == "writeable":
        return source.flags & WRITEABLE != 0
    return layouts.is_contiguous(source, fortran=True)


@lowers(ops.INDEX)
def index(lowering: Lowering, node: Node, source: Tensor, *operands: Value) -> Tensor:
    frame = lowering.frame
    shape: list[Value] = []
    axes: list[Axis] = []
    for entry in index_key(node.attributes["pattern"], operands):
        if entry is None:
            shape.append(ONE)
            continue
        length = frame.ranges.note(source.shape[len(axes)], 0, INT_MAX)
        if isinstance(entry, slice):
            start, step, count = _resolve(frame, entry, length)
            axes.append(Axis(start, len(shape), step))
            shape.append(count)
        else:
            axes.append(
                Axis(checks.position(frame, entry, length, checks.out_of_bounds(len(axes))))
            )
    return view(frame.f, source, shape, axes)


def _resolve(frame: Frame, entry: slice, length: Value) -> tuple[Value, Value, Value]:
    """The first index, step and count. Where the count is 0, the first index may be anything."""
    step: Value = ONE if entry.step is None else entry.step
    first = 0 if entry.start is None else entry.start.constant
    last = 0 if entry.stop is None else entry.stop.constant
    from_the_ends = first is not None and last is not None and 0 <= first < 2**32
    if step.constant == 1 and from_the_ends and (entry.stop is None or -(2**32) < last < 0):
        # Slices like `[2:]` and `[1:-1]` get the very same count, so that they need no check.
        cut = const(I64, first - last)
        count = frame.remember(
            ("shortened", length.ref, cut.ref),
            lambda: frame.ranges.maximum(difference(frame, length, cut), 0),
        )
        return const(I64, first), step, count
    if step.constant == -1 and entry.start is None and entry.stop is None:
        return length - 1, step, length
    key = [part if part is None else part.ref for part in (entry.start, entry.stop, step, length)]
    return frame.remember(("slice", *key), lambda: _resolve_in_full(frame, entry, step, length))


def _resolve_in_full(
    frame: Frame, entry: slice, step: Value, length: Value
) -> tuple[Value, Value, Value]:
    f, ranges = frame.f, frame.ranges
    frame.require(step != 0, checks.with_message(ValueError, "slice step cannot be zero"))
    backwards, longest = ranges.less(step, 0), ranges.of(length)[1]
    low = ranges.note(f.select(backwards, -1, 0), -1, 0)
    high = ranges.note(length + low, ranges.of(length)[0] + ranges.of(low)[0], longest)

    def bound(given: Value | None, forward: Value, backward: Value) -> Value:
        if given is None:
            return ranges.note(f.select(backwards, backward, forward), -1, longest)
        negative = ranges.less(given, 0)
        if negative.constant == 0:
            return ranges.minimum(given, high)
        inside = f.select(negative, f.maximum(given + length, low), f.minimum(given, high))
        return ranges.note(inside, -1, longest)

    start, stop = bound(entry.start, low, high), bound(entry.stop, high, low)
    if backwards.constant == 0:
        reach = ranges.maximum(difference(frame, stop, start), 0)
    else:
        reach = f.maximum(f.select(backwards, start - stop, stop - start), 0)
    if step.constant not in (1, -1):
        # The divisor is at least 1 even in code that the check above makes unreachable.
        pace = f.maximum(f.select(backwards, -step, step).unsigned(), 1)
        reach = ((reach.unsigned() + pace - 1) // pace).signed()
    return start, step, ranges.note(reach, 0, longest)


@lowers(ops.TRANSPOSE)
def transpose(lowering: Lowering, node: Node, source: Tensor) -> Tensor:
    order = node.attributes["axes"]
    shape = [source.shape[axis] for axis in order]
    return view(lowering.f, source, shape, placed([order.index(a) for a in range(source.rank)]))


def _read_only(tensor: Tensor) -> Tensor:
    return replace(tensor, flags=ZERO) if isinstance(tensor, Array) else tensor


def stretched(frame: Frame, source: Tensor, shape: Sizes) -> Tensor:
    """The source broadcast to a shape that it is known to fit."""
    axes = []
    for axis, length in enumerate(source.shape, len(shape) - source.rank):
        step = ONE if length.same(shape[axis]) else frame.f.select(length == 1, 0, 1)
        axes.append(Axis(ZERO, axis, step))
    result = view(frame.f, source, shape, axes)
    if isinstance(result, Array):
        result = replace(result, distinct=False)
    return replace(result, layout=Layout(result.strides, None))


@lowers(ops.BROADCAST_TO)
def broadcast_to(lowering: Lowering, node: Node, source: Tensor, *shape: Value) -> Tensor:
    require_possible(lowering.frame, source.dtype, shape, is_view=True)
    checks.require_stretches(lowering.frame, source.shape, shape)
    return _read_only(stretched(lowering.frame, source, shape))


@lowers(ops.DIAGONAL)
def diagonal(lowering: Lowering, node: Node, source: Tensor) -> Tensor:
    *leading, rows, columns = source.shape
    shape = [*leading, lowering.frame.ranges.minimum(rows, columns)]
    result = view(lowering.f, source, shape, placed([*range(len(shape)), len(leading)]))
    return _read_only(replace(result, layout=Layout(result.strides, None)))


@lowers(ops.COMPLEX_PART)
def complex_part(lowering: Lowering, node: Node, source: Array) -> Array:
    dtype = array(node.result).dtype
    offset = source.offset + (dtype.itemsize if node.attributes["part"] == "imag" else 0)
    layout, flags = source.layout._replace(dense=False), source.flags & ACCESS
    return replace(source, dtype=dtype, layout=layout, offset=offset, flags=flags)


@lowers(ops.CONTIGUOUS)
def contiguous(lowering: Lowering, node: Node, source: Array) -> Array:
    if source.is_c_contiguous:
        return source
    frame, reach = lowering.frame, lowering.reach(node.result)
    layout = layouts.dense(source.shape, source.dtype.itemsize)
    already = layouts.is_contiguous(source)
    result = either(frame, already, lambda: source, lambda: c_copy(frame, source, reach))
    return replace(result, layout=layout, distinct=True)


@lowers(ops.RESHAPE)
def reshape(lowering: Lowering, node: Node, source: Tensor, *sizes: Value) -> Tensor:
    frame, reach = lowering.frame, lowering.reach(node.result)
    shape = _complete(frame, source, sizes)
    dense = layouts.dense(shape, source.dtype.itemsize)

    if not isinstance(source, Array):
        if (lazy := _reshaped_lazily(source, shape)) is not None:
            return lazy
        source = stored(frame, source, source.layout, reach)

    def reshaped(array: Array, layout: Layout) -> Array:
        return replace(array, shape=shape, layout=layout, flags=array.flags & ACCESS)

    if source.is_c_contiguous:
        return reshaped(source, dense)
    is_view, strides = _strides_for(frame, source, shape)
    return either(
        frame,
        is_view,
        lambda: reshaped(source, Layout(strides, None)),
        lambda: reshaped(c_copy(frame, source, reach), dense),
    )


def _reshaped_lazily(lazy: Tensor, shape: Sizes) -> Tensor | None:
    """Elementwise work on C-contiguous arrays of one shape is the same work in any other shape."""
    new: dict[Tensor, Tensor] = {}
    for old in upstream(lazy, through=Computed):
        is_plain = isinstance(old, Array | Computed) and old.is_c_contiguous
        if not is_plain or not same(old.shape, lazy.shape):
            return None
        changed = replace(old, shape=shape, layout=layouts.dense(shape, old.dtype.itemsize))
        if isinstance(changed, Computed):
            operands = (new[x] if isinstance(x, Tensor) else x for x in changed.operands)
            changed = replace(changed, operands=tuple(operands))
        new[old] = changed
    return new[lazy]


def _complete(frame: Frame, source: Tensor, sizes: Sizes) -> Sizes:
    """The new shape, with the size that was left to be worked out."""
    f, total = frame.f, product(source.shape)
    missing = [frame.ranges.less(size, 0) for size in sizes]
    given, bulk, overflowed = ONE, const(I64, source.dtype.itemsize), FALSE
    for size, is_missing in zip(sizes, missing, strict=True):
        given *= f.select(is_missing, 1, size)
        bulk, wrapped = f.checked("mul", bulk, f.maximum(size, 1))
        overflowed |= wrapped
    unknowns = sum((f.cast(flag, I64) for flag in missing), start=ZERO)
    divisor = f.maximum(given, 1)
    divides = (unknowns == 1) & (given > 0) & (total % divisor == 0)
    fits = ~overflowed & (((unknowns == 0) & (given == total)) | divides)
    message = "cannot reshape array of shape {} into shape {}"
    checks.require_shapes(frame, fits, ValueError, message, source.shape, sizes)
    return tuple(
        frame.ranges.note(f.select(is_missing, total // divisor, size), 0, INT_MAX)
        for size, is_missing in zip(sizes, missing, strict=True)
    )


def _strides_for(frame: Frame, source: Array, shape: Sizes) -> tuple[Value, Sizes]:
    """Whether the source can have this shape with no copy, and its strides if so."""
    old, steps, new = constants(source.shape), constants(source.strides), constants(shape)
    if old is None or steps is None or new is None or math.prod(old) != math.prod(new):
        f, table = frame.f, frame.spill([*shape, *source.shape, *source.strides])
        possible = _restride(f, table, len(shape), source.rank, source.dtype.itemsize)
        return possible, tuple(f.load(I64, table + 8 * axis) for axis in range(len(shape)))
    try:
        model = np.lib.stride_tricks.as_strided(np.empty(1, source.dtype), old, steps)
        return TRUE, tuple(const(I64, s) for s in model.reshape(new, copy=False).strides)
    except ValueError:
        return FALSE, ()


@helper(BOOL, PTR, I64, I64, I64, attributes="noinline optsize")
def _restride(f: Function, sizes: Value, rank: Value, old_rank: Value, itemsize: Value) -> Value:
    """The old sizes and strides follow the new sizes, which are replaced by their strides.

    From the inside out, each new axis is cut from a run of old axes that continue one another.
    """
    old_sizes = sizes + 8 * rank
    old_strides = old_sizes + 8 * old_rank
    is_empty = f.variable(BOOL, 0)
    with f.loop(rank) as axis:
        is_empty.set(is_empty.get() | (f.load(I64, sizes + 8 * axis) == 0))
    old_axis, left, stride = (
        f.variable(I64, old_rank),
        f.variable(I64, 1),
        f.variable(I64, itemsize),
    )
    with f.loop(-1, start=rank - 1, step=-1) as axis:
        wanted = f.maximum(f.load(I64, sizes + 8 * axis), 1)
        with f.while_(lambda: ~is_empty.get() & (left.get() % wanted != 0)):
            old_axis.set(old_axis.get() - 1)
            length, step = (f.load(I64, t + 8 * old_axis.get()) for t in (old_sizes, old_strides))
            with f.if_((length != 1) & (left.get() != 1) & (step != stride.get() * left.get())):
                f.ret(0)
            stride.set(f.select(left.get() == 1, step, stride.get()))
            left.set(left.get() * length)
        f.store(stride.get(), sizes + 8 * axis)
        stride.set(stride.get() * wanted)
        left.set(left.get() // wanted)
    return TRUE
