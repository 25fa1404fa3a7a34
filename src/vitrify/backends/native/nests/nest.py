"""Flattens lazy arrays into what one loop nest needs: streams of addresses, and steps on elements.

Views and broadcasting leave no trace but in the streams' strides:

    (a + b)[::2, None]    ->    add(load(a, strides=[16, 0]), load(b, strides=[16, 0]))
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Protocol

from vitrify.backends.native.elements import Element, from_parts, load_element, parts
from vitrify.backends.native.llvm import Function, Value
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values.arrays import (
    ONE,
    ZERO,
    Array,
    Axis,
    Computed,
    Counting,
    Folded,
    Gathered,
    Operand,
    Sizes,
    Tensor,
    Viewed,
    follow,
    placed,
    terms_of,
)
from vitrify.lazy_dataclasses import lazy_dataclass

_LEAST_WORK_SPARED = 50


@lazy_dataclass(eq=False, slots=True)
class Stream:
    """`base + offset`, plus a stride for each axis of the nest. Without an array it is a number.

    An `indirect` stream is only where addressing starts, and may touch any part of its array.
    """

    base: Value
    offset: int
    strides: Sizes
    array: Array | None = None
    indirect: bool = False
    written: bool = False


class Point(Protocol):
    """One index of a nest, in the function that is being written for it."""

    f: Function

    def take(self, value: Value) -> Value: ...

    def address(self, stream: Stream) -> Value: ...

    def load(self, stream: Stream) -> Element: ...


@lazy_dataclass(frozen=True, eq=False, slots=True)
class Step:
    """`tensor` is what it computes, `stream` what it loads, `scalar` what it repeats."""

    emit: Callable[[Point, list[Element]], Element]
    inputs: Sequence[Step] = ()
    tensor: Computed | Folded | None = None
    stream: Stream | None = None
    scalar: Element | None = None


class Nest:
    """Everything given to it must broadcast to `shape`. `cost` is the work for one element.

    `switches` are scalar conditions that, when true, spare much of it. The outermost comes first.
    """

    def __init__(self, frame: Frame, shape: Sizes) -> None:
        self.frame = frame
        self.shape = shape
        self.cost = 1
        self.switches: list[Value] = []
        self._streams: dict[Hashable, Stream] = {}
        self._bases: dict[Hashable, Value] = {}
        self._steps: dict[Hashable, Step] = {}
        self._own_axes = placed(range(len(shape)))

    @property
    def streams(self) -> list[Stream]:
        return list(self._streams.values())

    def read(self, operand: Operand) -> Step:
        return self._read(operand, self._own_axes)

    def stream(self, array: Array) -> Stream:
        return self._stream(array, self._fit(self._own_axes, array.shape))

    def write(self, target: Array) -> Stream:
        """Elements read from exactly the same places come through this stream too."""
        stream = self.stream(target)
        stream.written = True
        return stream

    def write_at(self, target: Gathered) -> Step:
        """A step that gives the address of each element."""
        return self._locate(target, self._own_axes, written=True)

    def is_read(self, stream: Stream) -> bool:
        return stream in self._steps

    def _read(self, operand: Operand, axes: Sequence[Axis]) -> Step:
        if not isinstance(operand, Tensor):
            values = parts(operand)
            return Step(lambda k, _: from_parts([k.take(v) for v in values]), scalar=operand)
        axes = axes[len(axes) - operand.rank :]
        if isinstance(operand, Folded):
            axes = [*axes[:-1], Axis()]
        key = operand, *((axis.start.ref, axis.follows, axis.step.ref) for axis in axes)
        if key not in self._steps:
            self._steps[key] = self._new_step(operand, axes)
        return self._steps[key]

    def _new_step(self, tensor: Tensor, axes: Sequence[Axis]) -> Step:
        if isinstance(tensor, Computed):
            self.cost += tensor.cost
            cost, position, first = self.cost, len(self.switches), tensor.operands[0]
            inputs = [self._read(operand, axes) for operand in tensor.operands]
            is_switch = tensor.name == "where" and self.cost - cost >= _LEAST_WORK_SPARED
            if is_switch and isinstance(first, Value) and first.constant is None:
                self.switches.insert(position, first)
            return Step(lambda k, elements: tensor.compute(k.f, elements), inputs, tensor)
        if isinstance(tensor, Folded):
            self.cost += 2
            return Step(
                _unfolded, [self._read(tensor.source, [*axes[:-1], self._own_axes[-1]])], tensor
            )
        if isinstance(tensor, Gathered):
            address = self._locate(tensor, axes, written=False)
            return Step(lambda k, at: load_element(k.f, parts(at[0])[0], tensor.dtype), [address])
        axes = self._fit(axes, tensor.shape)
        if isinstance(tensor, Viewed):
            return self._read(tensor.source, [_compose(axis, axes) for axis in tensor.axes])
        if isinstance(tensor, Counting):
            start, strides = axes[0].start, follow((ONE,), axes, len(self.shape))
            counter = self._streams[len(self._streams)] = Stream(start, 0, strides)
            return Step(lambda k, _: k.address(counter))
        assert isinstance(tensor, Array)
        stream = self._stream(tensor, axes)
        if stream not in self._steps:
            self.cost += 1
            self._steps[stream] = Step(lambda k, _: k.load(stream), stream=stream)
        return self._steps[stream]

    def _fit(self, axes: Sequence[Axis], shape: Sizes) -> list[Axis]:
        """Broadcasting: on an axis of size 1, every index is 0."""
        f, fitted = self.frame.f, []
        for axis, size in zip(axes[len(axes) - len(shape) :], shape, strict=True):
            extent = ONE if axis.follows is None else self.shape[axis.follows]
            if extent.constant == 1:
                axis = Axis(axis.start)
            is_whole = axis.start.constant == 0 and (axis.follows is None or extent.same(size))
            if not is_whole and self.frame.ranges.of(size).low < 2:
                stretched = size == 1
                start, step = (f.select(stretched, ZERO, v) for v in (axis.start, axis.step))
                axis = Axis(start, axis.follows, step)
            fitted.append(axis)
        return fitted

    def _stream(self, array: Array, axes: Sequence[Axis], indirect: bool = False) -> Stream:
        strides, moved = (
            follow(array.strides, axes, len(self.shape)),
            array.moved(self.frame.f, axes),
        )
        base = self._bases.setdefault(frozenset(terms_of(moved.base).items()), moved.base)
        stream = Stream(base, moved.offset, strides, array, indirect)
        key = (base.ref, moved.offset, array.dtype, *(stride.ref for stride in strides))
        return self._streams.setdefault(stream if indirect else key, stream)

    def _locate(self, tensor: Gathered, axes: Sequence[Axis], *, written: bool) -> Step:
        source, count = tensor.source, len(tensor.indices)
        split = tensor.rank - (source.rank - count)
        rest = self._fit(axes[split:], source.shape[count:])
        stream = self._stream(source, [Axis()] * count + rest, indirect=True)
        stream.written = written
        self.cost += 4 * count

        def emit(k: Point, indices: list[Element]) -> Value:
            address = k.address(stream)
            for index, size, stride in zip(indices, source.shape, source.strides, strict=False):
                (position,), length = parts(index), k.take(size)
                position = k.f.select(position < 0, position + length, position)
                # Another thread may have changed the indices since they were checked.
                position = k.f.minimum(position.unsigned(), (length - 1).unsigned()).signed()
                address += position * k.take(stride)
            return address

        return Step(emit, [self._read(index, axes[:split]) for index in tensor.indices])


def _unfolded(k: Point, elements: list[Element]) -> Element:
    raise AssertionError("a reduction is a lazy array only for a kernel that works by rows")


def _compose(inner: Axis, outer: Sequence[Axis]) -> Axis:
    if inner.follows is None:
        return inner
    axis = outer[inner.follows]
    return Axis(inner.start + inner.step * axis.start, axis.follows, inner.step * axis.step)
