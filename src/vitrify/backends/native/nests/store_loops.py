"""Runs a store over a kernel's loops, leaving as little of each row as it can to scalar code.

LLVM finishes a row one element at a time, which in a short row is much of the work. Where storing
an element twice does no harm, the last vectors overlap instead:

    11 elements, 4 lanes:    [0 1 2 3] [4 5 6 7] 8 9 10    ->    [0 1 2 3] [4 5 6 7] [7 8 9 10]

Rows that cut across a source, as in a transpose, go in strips, so that each cache line is used up.
"""

from __future__ import annotations

from collections.abc import Callable

from vitrify.backends.native.elements import Element, from_parts, part_type, parts, store_element
from vitrify.backends.native.llvm import integer, target_cpu
from vitrify.backends.native.nests.kernel import Kernel
from vitrify.backends.native.nests.nest import Stream
from vitrify.backends.native.values.arrays import Array

# These ops end by choosing one of their operands.
CHOICES = frozenset(["where", "maximum", "minimum", "fmax", "fmin", "clip"])

_STRIP = 32
# Strides in bytes. Without strips, the lines of one column stay in the cache for the next, unless
# there are very many of them or they fall into the same few sets.
_NEAR, _CLASHING, _FAR = 32, 1024, 16384
_LONGEST_WITH_A_TAIL = 256
_CHEAPEST_BY_VECTORS, _COSTLIEST_WITH_A_TAIL = 7, 250
# Bytes are packed from wider lanes at less cost when they fill a small register.
_MASK_LANES, _COSTLIEST_MASK = 16, 12


def replace_element(k: Kernel, element: Element, stream: Stream) -> None:
    """Stores what may be a choice between something new and the element that is there.

    LLVM would make that a masked store, which before AVX-512 can be many times slower than a plain
    one. It does not once the choice is combined with a zero that it cannot see.
    """
    f, values = k.f, parts(element)
    is_slow = target_cpu().is_x86 and not target_cpu().has("avx512f") and values[0].type.size >= 4
    if is_slow and k.loops and not k.is_tiny and not k.is_strided:
        bits = integer(values[0].type.bits, False)
        with f.at(f.blocks[0]):
            zero = f.emit(bits, f"load volatile {bits}, {f.module.data(bytes(8))}")
        element = from_parts([f.bitcast(f.bitcast(x, bits) ^ zero, x.type) for x in values])
    store_element(f, element, k.address(stream))


def emit_store_loops(
    k: Kernel, store: Callable[[], None], target: Array, *, reads_target: bool
) -> None:
    """`store` emits the body."""
    if (across := _level_to_tile(k)) is not None and target.distinct:
        return _in_strips(k, store, across)
    if not k.loops or k.is_strided or k.is_tiny:
        with k.over(range(len(k.loops))):
            store()
        return
    level = len(k.loops) - 1
    may_repeat = target.distinct and not reads_target
    if may_repeat and _has_open_rows(k) and target.dtype.kind != "b":
        return _by_whole_vectors(k, store)
    with k.over(range(level)):
        for start, stop, hints in _stretches(k, may_repeat, target.dtype.kind == "b"):
            with k.along(level, start, k.extent(level) - stop, hints):
                store()


def _widest(k: Kernel) -> int:
    return max(part_type(s.array.dtype).size for s in k.loops[-1].strides if s.array)


def _has_open_rows(k: Kernel) -> bool:
    is_open = len(k.loops) > 1 and k.loops[-1].extent.constant is None
    is_real = all(s.array.dtype.kind != "c" for s in k.loops[-1].strides if s.array)
    return is_open and is_real and _CHEAPEST_BY_VECTORS <= k.cost <= _COSTLIEST_WITH_A_TAIL


def _by_whole_vectors(k: Kernel, store: Callable[[], None]) -> None:
    f, level = k.f, len(k.loops) - 1
    extent, lanes = k.extent(level), min(target_cpu().vector_bytes // _widest(k), 16)
    long, short = f.if_else(extent >= lanes, likely=True)
    with (
        long,
        k.over(range(level)),
        f.loop(extent, step=lanes, hints=f.module.as_written()) as start,
        k.narrowed(f.minimum(start, extent - lanes), lanes),
        k.over([level], k.rolled()),
    ):
        store()
    with short, k.over(range(level + 1), f.module.as_written()):
        store()


def _level_to_tile(k: Kernel) -> int | None:
    """An outer loop that runs along the lines of an array which the innermost loop cuts across."""
    if len(k.loops) < 2 or any(loop.chunk for loop in k.loops):
        return None
    *outer, inner = k.loops
    if inner.extent.constant is not None and inner.extent.constant < 4 * _STRIP:
        return None
    for stream, stride in inner.strides.items():
        apart = abs(stride.constant or 0)
        if stream.array and apart and (apart >= _FAR or apart % _CLASHING == 0):
            for level, loop in enumerate(outer):
                if 0 < abs(loop.strides[stream].constant or 0) <= _NEAR:
                    return level
    return None


def _in_strips(k: Kernel, store: Callable[[], None], across: int) -> None:
    f, level = k.f, len(k.loops) - 1
    extent = k.extent(level)
    with (
        k.over([other for other in range(level) if other != across]),
        f.loop(extent, step=_STRIP, hints=k.rolled()) as start,
        k.narrowed(start, f.minimum(extent - start, _STRIP)),
        k.over([across, level]),
    ):
        store()


def _stretches(k: Kernel, may_repeat: bool, gives_mask: bool) -> list[tuple[int, int, list[str]]]:
    """For each loop over the row: its start, how far before the end it stops, and its hints."""
    innermost = k.loops[-1]
    extent = innermost.extent.constant
    lanes = min(target_cpu().vector_bytes, 32) // _widest(k)
    if extent is None or extent > _LONGEST_WITH_A_TAIL:
        packs = gives_mask and lanes < _MASK_LANES and k.cost <= _COSTLIEST_MASK
        return [(0, 0, k.hints(width=_MASK_LANES, interleave=1) if packs else k.hints())]
    extent = int(extent)
    copies = 2 if extent >= 8 * lanes else 1
    left = extent % (lanes * copies)
    if extent < 2 * lanes or left < 2 or k.cost > _COSTLIEST_WITH_A_TAIL or not k.hints():
        return [(0, 0, k.hints())]
    tail = -(-left // lanes) * lanes if may_repeat and left % lanes > 1 else left
    if tail < lanes:
        return [(0, 0, k.hints())]
    main = (0, left, k.hints(width=lanes, interleave=copies))
    return [main, (extent - tail, 0, k.hints(width=lanes, interleave=1))]
