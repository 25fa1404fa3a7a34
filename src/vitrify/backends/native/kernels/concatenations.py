"""Stores a lazy array that holds concatenations, by cutting the target wherever their pieces meet.

    out = x + concatenate([x[1:], x[:1]])    ->    out[:-1] = x[:-1] + x[1:]
                                                   out[-1:] = x[-1:] + x[:1]

Within a tile each concatenation is one of its pieces, so nothing is joined in memory.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeAlias

from vitrify.backends.native.llvm import I64, Function, Value, const
from vitrify.backends.native.values.arrays import (
    Array,
    Axis,
    Computed,
    Joined,
    Tensor,
    Viewed,
    array_view,
    constants,
    sources_of,
    upstream,
    view,
)

# The indices taken on each axis. It may have more axes than a tensor, which then takes the last.
Tile: TypeAlias = tuple[range, ...]
# An axis counted from the end, and the index on it at which a new piece starts.
Cut: TypeAlias = tuple[int, int]

# Each is a kernel to compile.
_MOST_TILES = 27


def split(f: Function, target: Array, value: Tensor) -> list[tuple[Array, Tensor]] | None:
    """Parts of the target, each with its value, unless the cuts are unknown or too many."""
    cuts: dict[Tensor, set[Cut]] = {}
    for tensor in upstream(value):
        if isinstance(tensor, Joined) or any(source in cuts for source in sources_of(tensor)):
            if (found := _cuts_of(tensor, cuts)) is None:
                return None
            cuts[tensor] = found
    shape = constants(target.shape)
    if shape is None or not _has_known_sizes(value):
        return None
    axes = []
    for axis, size in enumerate(shape, -len(shape)):
        ends = [0, *sorted(place for along, place in cuts[value] if along == axis), size]
        axes.append([range(*pair) for pair in itertools.pairwise(ends)])
    if 0 in shape or math.prod(map(len, axes)) > _MOST_TILES:
        return None
    cutter = _Cutter(f, set(cuts))
    tiles = itertools.product(*axes)
    return [(array_view(f, target, *_view_of(c)), cutter.part(value, c)) for c in tiles]


def _has_known_sizes(*tensors: Tensor) -> bool:
    return all(constants(tensor.shape) is not None for tensor in tensors)


def _size(tensor: Tensor, axis: int) -> int:
    return int(tensor.shape[axis].constant or 0)


def _starts(joined: Joined) -> Iterator[tuple[Tensor, int]]:
    sizes = [_size(piece, joined.axis) for piece in joined.pieces]
    return zip(joined.pieces, itertools.accumulate([0, *sizes]), strict=False)


def _shift(trimmed: Viewed) -> tuple[int, ...] | None:
    """Where a view starts in its source, if it does no more than trim it."""
    is_plain = trimmed.rank == trimmed.source.rank and all(
        axis.follows == place and axis.step.constant == 1 for place, axis in enumerate(trimmed.axes)
    )
    return constants([axis.start for axis in trimmed.axes]) if is_plain else None


def _cuts_of(tensor: Tensor, cuts: dict[Tensor, set[Cut]]) -> set[Cut] | None:
    sources = sources_of(tensor)
    if not _has_known_sizes(tensor, *sources):
        return None
    if isinstance(tensor, Computed):
        found = {cut for source in sources for cut in cuts.get(source, ())}
    elif isinstance(tensor, Viewed) and (shift := _shift(tensor)) is not None:
        found = {(axis, place - shift[axis]) for axis, place in cuts[tensor.source]}
    elif isinstance(tensor, Joined):
        along, found = tensor.axis - tensor.rank, set()
        for piece, start in _starts(tensor):
            inside = {(a, place + start * (a == along)) for a, place in cuts.get(piece, ())}
            found |= {(along, start), *inside}
    else:
        return None
    return {(axis, place) for axis, place in found if 0 < place < _size(tensor, axis)}


def _view_of(tile: Tile) -> tuple[list[Value], list[Axis]]:
    axes = [Axis(const(I64, indices.start), axis) for axis, indices in enumerate(tile)]
    return [const(I64, len(indices)) for indices in tile], axes


def _moved(indices: range, distance: int) -> range:
    return range(indices.start + distance, indices.stop + distance)


class _Cutter:
    """`jointed` are the tensors that hold a concatenation."""

    def __init__(self, f: Function, jointed: set[Tensor]) -> None:
        self.f, self.jointed = f, jointed
        self.parts: dict[tuple[Tensor, Tile], Tensor] = {}

    def part(self, tensor: Tensor, tile: Tile) -> Tensor:
        own = enumerate(tile[len(tile) - tensor.rank :])
        tile = tuple(range(1) if _size(tensor, axis) == 1 else indices for axis, indices in own)
        if (tensor, tile) not in self.parts:
            self.parts[tensor, tile] = self.new_part(tensor, tile)
        return self.parts[tensor, tile]

    def new_part(self, tensor: Tensor, tile: Tile) -> Tensor:
        shape, axes = _view_of(tile)
        if isinstance(tensor, Joined):
            indices = tile[tensor.axis]
            piece, start = [pair for pair in _starts(tensor) if pair[1] <= indices.start][-1]
            return self.part(
                piece, (*tile[: tensor.axis], _moved(indices, -start), *tile[tensor.axis + 1 :])
            )
        if tensor not in self.jointed:
            return view(self.f, tensor, shape, axes)
        if isinstance(tensor, Viewed):
            return self.part(tensor.source, tuple(map(_moved, tile, _shift(tensor) or ())))
        assert isinstance(tensor, Computed)
        operands = [self.part(x, tile) if isinstance(x, Tensor) else x for x in tensor.operands]
        return replace(tensor, shape=tuple(shape), operands=tuple(operands))
