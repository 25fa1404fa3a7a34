"""Reads a stored mask many bytes at a time, to count it, visit it, or skip what it rules out.

Any byte but 0 is true. No read goes past the mask's end.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from vitrify.backends.native.elements import parts
from vitrify.backends.native.llvm import (
    BOOL,
    FALSE,
    I64,
    PTR,
    U8,
    Function,
    Value,
    integer,
    vector,
)
from vitrify.backends.native.nests.kernel import Kernel
from vitrify.backends.native.nests.nest import Step, Stream
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.runtime.helpers import helper
from vitrify.backends.native.values.arrays import ZERO, Array, Computed, Tensor, product

_WORD = 64
# Short enough to be idle often, and long enough to pay for a wrongly predicted branch.
_STRETCH = 32


def _bits(f: Function, address: Value, count: int) -> Value:
    """One bit for each of `count` bytes, the first lowest."""
    flags = f.load(vector(U8, count), address) != 0
    return f.bitcast(flags, integer(count, True))


@helper(I64, PTR, I64)
def _last_bits(f: Function, address: Value, count: Value) -> Value:
    """Like `_bits`, for less than a word."""
    bits = f.variable(I64, 0)
    rolled = [f.module.loop_hint("unroll.disable"), f.module.loop_hint("vectorize.width", 1)]
    with f.loop(count, hints=rolled) as place:
        bits.set(bits.get() | f.cast(f.load(U8, address + place) != 0, I64) << place)
    return bits.get()


@helper(I64, PTR, I64)
def _count_true(f: Function, address: Value, size: Value) -> Value:
    whole = size & -_WORD
    total = f.variable(I64, f.intrinsic("ctpop", _last_bits(f, address + whole, size - whole)))
    with f.loop(whole, step=_WORD, hints=[f.module.loop_hint("unroll.disable")]) as start:
        total.set(total.get() + f.intrinsic("ctpop", _bits(f, address + start, _WORD)))
    return total.get()


def count(frame: Frame, mask: Array) -> Value:
    """How many are true in a dense mask."""
    size = product(mask.shape)
    frame.charge(size)
    return _count_true(frame.f, mask.data(frame.f), size)


def counted_by(terms: Tensor) -> Array | None:
    """The dense mask of which a sum of these terms is the count, if there is one."""
    if isinstance(terms, Computed) and terms.name == "cast" and terms.dtype == "int64":
        (mask,) = terms.operands
        if isinstance(mask, Array) and mask.dtype.kind == "b" and mask.layout.dense:
            return mask
    return None


def each_chosen(
    k: Kernel, levels: Sequence[int], flags: Stream, limit: Value, visit: Callable[[Value], None]
) -> None:
    """Runs these loops where a C-contiguous mask is true. `visit` gets the count so far.

    Another thread may have changed the mask since it was counted, so the count stops at `limit`.
    """
    f = k.f
    if not levels:
        with f.if_(parts(k.load(flags))[0] & (limit > 0)):
            visit(ZERO)
        return
    level, extent, seen = levels[-1], k.extent(levels[-1]), f.variable(I64, 0)
    rolled = [f.module.loop_hint("unroll.disable")]
    with k.over(levels[:-1]), f.loop(extent, step=_WORD, hints=rolled) as start:
        address, bits, before = k.address(flags) + start, f.variable(I64), seen.get()
        whole, last = f.if_else(extent - start >= _WORD, likely=True)
        with whole:
            bits.set(_bits(f, address, _WORD))
        with last:
            bits.set(_last_bits(f, address, extent - start))
        with f.if_(before + f.intrinsic("ctpop", bits.get()) > limit, likely=False):
            f.break_()
        if level == len(k.loops) - 1 and not k.is_strided and not k.is_tiny:
            with f.if_(bits.get() == -1):
                with k.narrowed(start, _WORD), k.over([level]):
                    visit(before + k.index[level])
                seen.set(before + _WORD)
                f.continue_()
        with f.while_(lambda: bits.get() != 0):
            k.index[level] = start + f.intrinsic("cttz", bits.get(), FALSE)
            visit(seen.get())
            seen.set(seen.get() + 1)
            bits.set(bits.get() & (bits.get() - 1))
        k.index[level] = ZERO


def is_zero(step: Step) -> bool:
    return step.scalar is not None and all(part.constant == 0 for part in parts(step.scalar))


def guard(k: Kernel, step: Step, is_idle: Callable[[Step], bool]) -> Stream | None:
    """For `where(mask, x, y)` with a `y` that changes nothing, the mask, if it can be scanned."""
    is_choice = isinstance(step.tensor, Computed) and step.tensor.name == "where"
    if not is_choice or not k.loops or not is_idle(step.inputs[2]):
        return None
    flags, innermost = step.inputs[0].stream, k.loops[-1]
    is_long = innermost.extent.constant is None or innermost.extent.constant >= 2 * _STRETCH
    return flags if flags and is_long and innermost.strides[flags].constant == 1 else None


def skip_if_idle(k: Kernel, flags: Stream, start: Value, length: int) -> None:
    """Goes on to the next trip if this much of the innermost loop, from `start`, is all false."""
    f = k.f
    with f.if_(k.extent(len(k.loops) - 1) - start >= length, likely=True):
        chosen = f.load(vector(U8, length), k.address(flags) + start) != 0
        with f.if_(~f.intrinsic("vector.reduce.or", chosen, result=BOOL)):
            f.continue_()


@contextmanager
def busy_stretches(k: Kernel, flags: Stream) -> Iterator[None]:
    """Runs all the loops, but for stretches of the innermost where the mask is all false."""
    f, level = k.f, len(k.loops) - 1
    extent = k.extent(level)
    with k.over(range(level)), f.loop(extent, step=_STRETCH, hints=k.rolled()) as start:
        skip_if_idle(k, flags, start, _STRETCH)
        with k.narrowed(start, f.minimum(extent - start, _STRETCH)), k.over([level]):
            yield
