"""The loops that walk a nest: their order, which ones merge, and what their strides are."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from vitrify.backends.native.llvm import FALSE, I64, TRUE, Function, Value, const
from vitrify.backends.native.nests.nest import Nest, Stream
from vitrify.backends.native.values.arrays import ZERO
from vitrify.lazy_dataclasses import lazy_dataclass


@lazy_dataclass(slots=True)
class Loop:
    """Loops merge only with others that are `marked` alike, as the axes of a reduction are."""

    extent: Value
    strides: dict[Stream, Value]
    marked: bool
    start: Value = ZERO  # Where index 0 is, in a loop that runs over one piece of its axis.
    chunk: Value | None = None  # The steps between two looks at signals, if it is to look.


def arrange(nest: Nest, order: Sequence[int], marked: Collection[int]) -> list[Loop]:
    """A loop for each axis of `order` that needs one, outermost first."""
    return [
        Loop(nest.shape[axis], {s: s.strides[axis] for s in nest.streams}, axis in marked)
        for axis in order
        if nest.shape[axis].constant != 1
    ]


def assume_unit_strides(loops: list[Loop]) -> Value:
    """Makes the innermost strides constants, as vector loads need. Gives when that is right."""
    condition = TRUE
    for stream, stride in loops[-1].strides.items() if loops else ():
        if stream.array is not None and stride.constant is None:
            unit = loops[-1].strides[stream] = const(I64, stream.array.dtype.itemsize)
            condition &= stride == unit
    return condition


def _continues(outer: Loop, inner: Loop) -> Value:
    """Whether each step of the outer loop starts where the inner one stopped."""
    pairs = [(stride, inner.strides[stream]) for stream, stride in outer.strides.items()]
    if outer.marked != inner.marked or any(
        (a.constant == 0) != (b.constant == 0) for a, b in pairs
    ):
        return FALSE
    condition = TRUE
    for wide, narrow in pairs:
        condition &= wide == narrow * inner.extent
    return condition


def merge(f: Function, loops: list[Loop]) -> list[Loop]:
    """Fewer and longer loops. One whose length is open takes in its neighbours at run time."""
    merged: list[Loop] = []
    joined = TRUE
    for loop in reversed(loops):
        if not merged:
            merged.append(loop)
            continue
        continues = _continues(loop, merged[-1])
        if continues.constant == 1:
            merged[-1].extent *= loop.extent
            continue
        innermost = merged[0]
        if innermost.extent.constant is None and joined.constant != 0:
            joined &= continues if len(merged) == 1 else _continues(loop, innermost)
            innermost.extent *= f.select(joined, loop.extent, 1)
            loop.extent = f.select(joined, 1, loop.extent)
        merged.append(loop)
    return merged[::-1]
