"""A loop with independent trips is a function of a range of them, which threads may share.

If a worker fails, what the shared trips have written is put back and the caller runs them in order.
So the first error, and the writes before it, are those of a plain loop.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from vitrify.backends.native.kernels import stores
from vitrify.backends.native.llvm import BOOL, I64, TRUE, Value
from vitrify.backends.native.lowering.functions.outlining import Outlined
from vitrify.backends.native.lowering.walker import Lowering
from vitrify.backends.native.nests.overlap import overlaps_itself, span
from vitrify.backends.native.plan.independence import Independent, Lane
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.runtime.threads import trips
from vitrify.backends.native.values.arrays import ZERO, Array, Axis, array_view, product
from vitrify.ir import Value as Named

# Runs the trips from a first to a stop, given the loop's start, stop and step as it sees them.
Trips = Callable[[Lowering, Sequence[Value], Value, Value], None]


def run_shared(
    lowering: Lowering, found: Independent, bounds: Sequence[Value], count: Value, emit: Trips
) -> None:
    frame, f = lowering.frame, lowering.f
    outlined = Outlined(lowering, BOOL, [I64, I64], is_shared=True)
    inner, first, stop = outlined.frame, *outlined.arguments
    most = frame.ranges.of(count)[1]
    first, stop = inner.ranges.note(first, 0, most), inner.ranges.note(stop, 0, most)
    with inner.scope():
        emit(outlined.lowering, list(map(outlined.imported, bounds)), first, stop)
    outlined.release_all()
    outlined.f.ret(0)
    with outlined.f.at(inner.failed):
        outlined.release_all()
        outlined.f.ret(1)
    body, table = outlined.callee, outlined.finish()

    def raise_if(failed: Value) -> None:
        frame.expect_to_let_go()
        with f.if_(failed, likely=False):
            f.jump(frame.handler)

    # An array that is only written gets the same again, unless an error lets someone see it.
    is_watched = frame.handler is not frame.failed
    saved = [
        x for x in found.lanes if is_watched or x in found.read or lowering.memory.is_exposed(x)
    ]
    ends = bounds[0], bounds[0] + (count - 1) * bounds[2]
    parts = [_part(lowering, x, found.lanes[x], ends) for x in saved]
    size = sum((product(part.shape) * part.dtype.itemsize for part in parts), ZERO)
    is_safe, estimate = _is_safe(lowering, found, ends), f.variable(I64)
    size = f.select(is_safe, size, 1 << 62)
    done = f.call_external(trips.BEGIN, I64, frame.run, body, table, count, size, estimate.address)
    raise_if(done < 0)
    with f.if_(done < count), frame.scope():
        copies = [stores.c_copy(frame, part) for part in parts]
        given = frame.run, body, table, done, count, estimate.get()
        outcome = f.call_external(trips.SHARE, I64, *given)
        frame.expect_to_let_go()
        with f.if_(outcome != trips.DONE, likely=False):
            for part, copy in zip(parts, copies, strict=True):
                _restore(frame, part, copy)
            frame.propagate_if(outcome == trips.INTERRUPTED)
            raise_if(f.call(body, frame.run, table, done, count))


def _restore(frame: Frame, target: Array, copy: Array) -> None:
    """By plain loops: this is rare, and a kernel might look at signals with an error pending."""
    f = frame.f

    def restore(axis: int, to: Value, source: Value) -> None:
        if axis == target.rank:
            return f.memmove(to, source, target.dtype.itemsize)
        with f.loop(target.shape[axis], hints=f.module.as_written()) as at:
            restore(axis + 1, to + at * target.strides[axis], source + at * copy.strides[axis])
        return None

    restore(0, target.data(f), copy.data(f))


def _array(lowering: Lowering, value: Named) -> Array | None:
    native = lowering.native_of(value)
    return native if isinstance(native, Array) else None


def _indices(lowering: Lowering, lane: Lane, ends: Sequence[Value]) -> tuple[Value, Value]:
    """The least and the greatest."""
    f, offset = lowering.f, ZERO if lane.offset is None else lowering.native_of(lane.offset)
    assert isinstance(offset, Value)
    first, last = (end + f.cast(offset, I64) * lane.sign for end in ends)
    return f.minimum(first, last), f.maximum(first, last)


def _part(lowering: Lowering, value: Named, lane: Lane, ends: Sequence[Value]) -> Array:
    f, whole, (low, high) = lowering.f, _array(lowering, value), _indices(lowering, lane, ends)
    assert whole is not None
    start = f.minimum(f.maximum(low, 0), length := whole.shape[lane.axis])
    shape, axes = list(whole.shape), [Axis(follows=axis) for axis in range(whole.rank)]
    shape[lane.axis] = f.maximum(f.minimum(high, length - 1) + 1 - start, 0)
    axes[lane.axis] = Axis(start, lane.axis)
    return replace(array_view(f, whole, shape, axes), distinct=whole.distinct)


def _is_safe(lowering: Lowering, found: Independent, ends: Sequence[Value]) -> Value:
    """No index counts from the end, the arrays can be written, and no two elements are one."""
    f, holds = lowering.f, TRUE

    def extent(array: Array) -> tuple[Value, Value]:
        low, high = span(f, array.shape, array.strides, array.dtype.itemsize)
        return f.cast(array.data(f), I64) + low, f.cast(array.data(f), I64) + high

    for value, lane in found.lanes.items():
        target = _array(lowering, value)
        assert target is not None
        holds &= (_indices(lowering, lane, ends)[0] >= 0) & target.is_writable
        holds &= TRUE if target.distinct else ~overlaps_itself(f, target)
    for pair in found.apart:
        first, second = (_array(lowering, value) for value in pair)
        if first and second:  # What is never stored overlaps nothing.
            (low, high), (other_low, other_high) = extent(first), extent(second)
            holds &= (high <= other_low) | (other_high <= low)
    return holds
