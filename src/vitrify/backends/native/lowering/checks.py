"""The checks that several ops share, with NumPy's errors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

from vitrify.backends.native.llvm import I64, PTR, TRUE, Value
from vitrify.backends.native.runtime import cpython
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values.arrays import ONE, Array, Sizes
from vitrify.ops.access import WARNS_ON_WRITE, WRITEABLE


def require_shapes(
    frame: Frame, condition: Value, error: type[Exception], message: str, *shapes: Sizes
) -> None:
    """Like `Frame.require`, with a shape for each pair of braces in the message."""
    ranks = [len(shape) for shape in shapes]

    def make(*sizes: int) -> Exception:
        remaining = iter(sizes)
        shown = [str(tuple(islice(remaining, rank))).replace(" ", "") for rank in ranks]
        return error(message.format(*shown))

    frame.require(condition, make, *(size for shape in shapes for size in shape))


def with_message(error: type[Exception], message: str) -> Callable[..., Exception]:
    return lambda *details: error(message.format(*details))


def broadcast(
    frame: Frame,
    shapes: Sequence[Sizes],
    error: type[Exception] = ValueError,
    subject: str = "operands",
) -> Sizes:
    message = f"{subject} could not be broadcast together with shapes" + " {}" * len(shapes)

    def combine(a: Value, b: Value) -> Value:
        require_shapes(frame, (a == b) | (a == 1) | (b == 1), error, message, *shapes)
        if a.constant is not None or b.constant is not None:
            return a if a.constant is not None else b
        size = frame.f.select(a == 1, b, a)
        for part in (a, b):
            frame.remember(frozenset([size.ref, part.ref]), lambda: size)
        return frame.ranges.note(size, *frame.ranges.of(a).hull(frame.ranges.of(b)))

    result = [ONE] * max(map(len, shapes))
    for shape in shapes:
        for axis in range(-len(shape), 0):
            a, b = result[axis], shape[axis]
            if a.constant == 1 or a.same(b):
                result[axis] = b
            elif b.constant != 1:
                key = frozenset([a.ref, b.ref])
                result[axis] = frame.remember(key, lambda a=a, b=b: combine(a, b))  # type: ignore[misc]
    return tuple(result)


def require_stretches(frame: Frame, shape: Sizes, wanted: Sizes) -> None:
    fits = TRUE
    for size, other in zip(reversed(shape), reversed(wanted), strict=False):
        fits &= (size == other) | (size == 1)
    message = "could not broadcast input array from shape {} into shape {}"
    require_shapes(frame, fits, ValueError, message, shape, wanted)


def _write_nothing(array: Any) -> None:
    """NumPy warns of the first write to a view that `np.broadcast_arrays` has stretched."""
    array[False] = 0


def require_writable(frame: Frame, array: Array) -> None:
    f = frame.f
    frame.require(
        array.flags & WRITEABLE != 0,
        with_message(ValueError, "assignment destination is read-only"),
    )
    if frame.expects_stretched_views and array.flags.constant is None:
        with f.if_(array.flags & WARNS_ON_WRITE != 0, likely=False):
            owners = f.cast(cpython.array_flags(f, array.owner), I64)
            with f.if_(owners & WARNS_ON_WRITE != 0), frame.scope():
                warn = frame.constant(_write_nothing)
                frame.own(f.call_external("PyObject_CallOneArg", PTR, warn, array.owner))


def out_of_bounds(axis: int) -> Callable[..., Exception]:
    return with_message(IndexError, f"index {{}} is out of bounds for axis {axis} with size {{}}")


def position(frame: Frame, index: Value, size: Value, error: Callable[..., Exception]) -> Value:
    """An index that may count from the end, as one that does not. Raises `error(index, size)`."""

    def compute() -> Value:
        (low, _), (shortest, _) = frame.ranges.of(index), frame.ranges.of(size)
        place = frame.f.select(frame.ranges.less(index, 0), index + size, index)
        if low < min(-shortest, 0) or not frame.ranges.surely_at_most(index, size, -1):
            frame.require(place.unsigned() < size.unsigned(), error, index, size)
        return place

    return frame.remember(("position", index.ref, size.ref), compute)
