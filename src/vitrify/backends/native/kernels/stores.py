"""Kernels that write one element for each that they compute."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from vitrify.backends.native.elements import store_element
from vitrify.backends.native.kernels import concatenations, rows
from vitrify.backends.native.nests import bitmasks
from vitrify.backends.native.nests.kernel import Kernel, launch, orders_for
from vitrify.backends.native.nests.nest import Nest
from vitrify.backends.native.nests.overlap import may_share, reads_what_it_writes
from vitrify.backends.native.nests.store_loops import CHOICES, emit_store_loops, replace_element
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values import layouts
from vitrify.backends.native.values.allocation import Reach, allocate
from vitrify.backends.native.values.arrays import (
    ZERO,
    Array,
    Computed,
    Gathered,
    Joined,
    Layout,
    Operand,
    Tensor,
    array_view,
    placed,
    product,
    same,
    substitute,
    upstream,
)


def fill(frame: Frame, target: Array, value: Operand) -> None:
    """`target[...] = value`, for a value that broadcasts and cannot be disturbed by the writes."""
    joins = _joins_in(value)
    if not joins or not isinstance(value, Tensor):
        return rows.either_way(frame, target, value, _fill)
    if not rows.folds_in(value) and (parts := concatenations.split(frame.f, target, value)):
        for part in parts:
            _fill(frame, *part)
        return
    with frame.scope():
        arrays: dict[Tensor, Array] = {}
        for joined in joins:
            result = allocate(frame, joined.dtype, joined.shape, joined.layout)
            join(frame, result, [substitute(piece, arrays) for piece in joined.pieces], joined.axis)
            arrays[joined] = result
        fill(frame, target, substitute(value, arrays))


def fill_together(frame: Frame, pairs: Sequence[tuple[Array, Tensor]]) -> None:
    """Fills new arrays of one shape. A value may read earlier ones, at the same index only."""
    first = pairs[0][0]
    nest = Nest(frame, first.shape)
    streams = [nest.write(target) for target, _ in pairs]
    steps = [nest.read(value) for _, value in pairs]
    # What is written must be read through the same stream.
    bases = {stream.base.ref for stream in streams}
    touches = sum(stream.base.ref in bases for stream in nest.streams)
    if touches > len(streams) or any(target.long_axes != first.long_axes for target, _ in pairs):
        for pair in pairs:
            fill(frame, *pair)
        return

    def body(k: Kernel) -> None:
        def store() -> None:
            for stream, element in zip(streams, k.evaluate_all(steps), strict=True):
                store_element(k.f, element, k.address(stream))

        emit_store_loops(k, store, first, reads_target=False)

    launch(nest, body, orders_for(first), parallel=True)


def _joins_in(value: Operand) -> list[Joined]:
    return [tensor for tensor in upstream(value) if isinstance(tensor, Joined)]


def join(frame: Frame, target: Array, pieces: Sequence[Tensor], axis: int) -> None:
    """Fills the target with the pieces, one after another along an axis."""
    start = ZERO
    for piece in pieces:
        axes = placed(range(piece.rank))
        axes[axis] = axes[axis]._replace(start=start)
        fill(frame, array_view(frame.f, target, piece.shape, axes), piece)
        start += piece.shape[axis]


def _fill(frame: Frame, target: Array, value: Operand) -> None:
    if rows.folds_in(value):
        return rows.fill(frame, target, value)
    nest = Nest(frame, target.shape)
    stream, step = nest.write(target), nest.read(value)

    def body(k: Kernel) -> None:
        def store() -> None:
            if nest.is_read(stream) and isinstance(value, Computed) and value.name in CHOICES:
                replace_element(k, k.evaluate(step), stream)
            else:
                store_element(k.f, k.evaluate(step), k.address(stream))

        if flags := bitmasks.guard(k, step, lambda otherwise: otherwise.stream is stream):
            with bitmasks.busy_stretches(k, flags):
                store()
        else:
            emit_store_loops(k, store, target, reads_target=nest.is_read(stream))

    launch(nest, body, orders_for(target), parallel=True)


def assign(frame: Frame, target: Array, value: Operand) -> None:
    """Like `fill`, but by way of a temporary where the value overlaps the target."""
    if not _joins_in(value):
        rows.either_way(frame, target, value, _assign)
    elif any(_may_read(tensor, target) for tensor in upstream(value)):
        _assign_indirectly(frame, target, value, fill)
    else:
        fill(frame, target, value)


def _may_read(tensor: Tensor, target: Array) -> bool:
    return isinstance(tensor, Gathered) or (isinstance(tensor, Array) and may_share(tensor, target))


def _assign_indirectly(
    frame: Frame, target: Array, value: Operand, store: Callable[[Frame, Array, Operand], None]
) -> None:
    with frame.scope():
        layout = layouts.dense(target.shape, target.dtype.itemsize, target.layout.order)
        temporary = allocate(frame, target.dtype, target.shape, layout)
        store(frame, temporary, value)
        fill(frame, target, temporary)


def _assign(frame: Frame, target: Array, value: Operand) -> None:
    nest = Nest(frame, target.shape)
    stream = nest.write(target)
    nest.read(value)
    if isinstance(value, Array) and nest.streams == [stream]:
        return  # It is already there.
    hazard = reads_what_it_writes(nest, stream)
    if hazard.constant != 0 and isinstance(value, Array) and _is_one_run(value, target):
        size = product(target.shape) * target.dtype.itemsize
        frame.charge(size)
        return frame.f.memmove(target.data(frame.f), value.data(frame.f), size)
    if (
        hazard.constant != 0
        and isinstance(value, Tensor)
        and (repeated := _repeated_parts(value, target))
    ):
        with frame.scope():
            copies = {part: _scratch_copy(frame, part) for part in repeated}
            return _assign(frame, target, substitute(value, copies))
    assign_indirectly = partial(_assign_indirectly, frame, target, value, _fill)
    if hazard.constant is not None:
        return assign_indirectly() if hazard.constant else _fill(frame, target, value)
    overlapping, apart = frame.f.if_else(hazard)
    with overlapping:
        assign_indirectly()
    with apart:
        _fill(frame, target, value)


def _is_one_run(source: Array, target: Array) -> bool:
    return source.is_c_contiguous and target.is_c_contiguous and same(source.shape, target.shape)


def _repeated_parts(value: Operand, target: Array) -> list[Array]:
    """Rows, columns and such of the target that the value broadcasts, and so are cheap to copy."""

    def long_axes(tensor: Tensor) -> int:
        return sum(size.constant != 1 for size in tensor.shape)

    shared = [
        t
        for t in upstream(value, through=Computed)
        if isinstance(t, Array) and may_share(t, target)
    ]
    return [part for part in shared if long_axes(part) < long_axes(target)]


def _scratch_copy(frame: Frame, array: Array) -> Array:
    return stored(
        frame, array, layouts.dense(array.shape, array.dtype.itemsize, array.layout.order)
    )


def stored(frame: Frame, tensor: Tensor, layout: Layout, reach: Reach = Reach.REGION) -> Array:
    """A new array with the tensor's elements."""
    result = allocate(frame, tensor.dtype, tensor.shape, layout, reach)
    fill(frame, result, tensor)
    return result


def c_copy(frame: Frame, tensor: Tensor, reach: Reach = Reach.REGION) -> Array:
    return stored(frame, tensor, layouts.dense(tensor.shape, tensor.dtype.itemsize), reach)


def in_memory(frame: Frame, tensor: Tensor) -> Array:
    return tensor if isinstance(tensor, Array) else c_copy(frame, tensor)


def apart_from(frame: Frame, operand: Operand, target: Array) -> Operand:
    """The operand, copied if writes to the target could change it."""
    if not isinstance(operand, Tensor):
        return operand
    nest = Nest(frame, operand.shape)
    nest.read(operand)
    shares = any(may_share(stream.array, target) for stream in nest.streams)
    return c_copy(frame, operand) if shares else operand
