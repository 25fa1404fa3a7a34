"""Runs a store over a kernel's loops, leaving as little of each row as it can to scalar code.

LLVM finishes a row one element at a time, which in a short row is much of the work. Where storing
an element twice does no harm, the last vectors overlap instead:

    11 elements, 4 lanes:    [0 1 2 3] [4 5 6 7] 8 9 10    ->    [0 1 2 3] [4 5 6 7] [7 8 9 10]
"""

from __future__ import annotations

from collections.abc import Callable

from vitrify.backends.native.elements import part_type
from vitrify.backends.native.kernels.kernel import Kernel
from vitrify.backends.native.llvm import host

_LONGEST_WITH_A_TAIL = 256
_COSTLIEST_WITH_A_TAIL = 250
# Bytes are packed from wider lanes at less cost when they fill a small register.
_MASK_LANES, _COSTLIEST_MASK = 16, 12


def sweep(k: Kernel, store: Callable[[], None], *, may_repeat: bool, gives_mask: bool) -> None:
    """`store` emits the body."""
    if not k.loops or k.is_strided or k.is_tiny:
        with k.over(range(len(k.loops))):
            store()
        return
    level = len(k.loops) - 1
    with k.over(range(level)):
        for start, stop, hints in _stretches(k, may_repeat, gives_mask):
            with k.along(level, start, k.extent(level) - stop, hints):
                store()


def _stretches(k: Kernel, may_repeat: bool, gives_mask: bool) -> list[tuple[int, int, list[str]]]:
    """For each loop over the row: its start, how far before the end it stops, and its hints."""
    innermost = k.loops[-1]
    extent = innermost.extent.constant
    widest = max(part_type(s.array.dtype).size for s in innermost.strides if s.array)
    lanes = min(host().vector_bytes, 32) // widest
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
