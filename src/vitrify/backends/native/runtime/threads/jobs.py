"""Cuts a kernel's loops into pieces, and runs them without the GIL.

Where the cuts fall, and the order in which results combine, depend only on the sizes. So the bits
are the same for any number of threads, one included.

A job is a table of 8-byte words that the program fills:

    task, combine, elements, cost, levels, unused, (extent, least, unused) a level, arguments

`task(arguments, box, result)` runs one piece, whose box has a start and a length for each level.
`combine(left, right)`, unless null, folds a later result into an earlier one.
"""

from __future__ import annotations

from collections.abc import Sequence

from vitrify.backends.native.llvm import (
    BOOL,
    FALSE,
    I8,
    I64,
    NULL,
    PTR,
    VOID,
    Function,
    Module,
    Operand,
    Value,
    const,
    define_function,
    define_helper,
)
from vitrify.backends.native.runtime import gil
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.runtime.helpers import QUICKLY_COMPILED, helper
from vitrify.backends.native.runtime.threads import pool

SPREAD = "vitrify_spread"
RESULT_BYTES = 64

# Work is counted in additions of one element, some tens of which take a nanosecond.
LEAST_WORK = 1 << 17
INTERRUPTIBLE_WORK = 1 << 23
_WORK_WORTH_WAKING = 1 << 20
_WORK_FOR_A_THREAD = 1 << 16
_WORK_IN_A_ROUND = 1 << 27
SMALLEST_PIECE, LARGEST_PIECE = 1 << 15, 1 << 20
_USUAL_PIECES = 64
_PIECES_IN_A_ROUND = 256
_MOST_LEVELS = 64
# Long pieces are a whole number of vectors and of cache lines.
_GRANULE = 32

_TASK, _COMBINE, _ELEMENTS, _COST, _LEVELS, _RESULTS, _TABLE = range(0, 56, 8)
_EXTENT, _LENGTH, _PIECES, _LEVEL_BYTES = range(0, 32, 8)


def table(
    task: Value, combine: Value, elements: Value, cost: int, levels: Sequence[tuple[Value, Value]]
) -> list[Value]:
    """The words before the arguments. A level has an extent, and a least length for its pieces."""
    unused = const(I64, 0)
    words = [task, combine, elements, const(I64, cost), const(I64, len(levels)), unused]
    return words + [word for level in levels for word in (*level, unused)]


def spread(frame: Frame, job: Value) -> Value:
    """Runs a job, and leaves its result at the start of the table. True if a signal handler raised.

    That can happen only if the job has more than `INTERRUPTIBLE_WORK`.
    """
    frame.expect_to_let_go()
    return frame.f.call_external(SPREAD, BOOL, frame.run, job)


def _divide_up(count: Value, size: Operand) -> Value:
    return (count - 1) // size + 1


def _clamp(f: Function, value: Value, low: Operand, high: Operand) -> Value:
    return f.minimum(f.maximum(value, low), high)


def _level(job: Value, level: Value) -> Value:
    return job + (_TABLE + level * _LEVEL_BYTES)


def _result(f: Function, job: Value, piece: Value) -> Value:
    return f.load(PTR, job + _RESULTS) + piece % _PIECES_IN_A_ROUND * RESULT_BYTES


def _cut(f: Function, job: Value, wanted: Value) -> Value:
    """Cuts the outer levels first, to get about as many pieces as are `wanted`. Gives how many."""
    total = f.variable(I64, 1)
    with f.loop(f.load(I64, job + _LEVELS)) as level:
        row = _level(job, level)
        extent, least = f.load(I64, row + _EXTENT), f.load(I64, row + _LENGTH)
        pieces = f.maximum(f.minimum(wanted // total.get(), extent // least), 1)
        # A few pieces go evenly to the usual numbers of threads if they are a power of two.
        power = 1 << 63 - f.intrinsic("ctlz", pieces, FALSE)
        pieces = f.select((pieces < _USUAL_PIECES) & (pieces < extent), power, pieces)
        length = _divide_up(extent, pieces)
        length = f.select(least < _GRANULE, length, _divide_up(length, _GRANULE) * _GRANULE)
        f.store(length, row + _LENGTH)
        f.store(pieces := _divide_up(extent, length), row + _PIECES)
        total.set(total.get() * pieces)
    return total.get()


def _run_piece(f: Function) -> None:
    job, piece = f.arguments
    with f.if_(piece == pool.WAITING):
        f.ret()
    levels = f.load(I64, job + _LEVELS)
    box, rest = f.alloca(I64, 2 * _MOST_LEVELS), f.variable(I64, piece)
    with f.loop(-1, start=levels - 1, step=-1) as level:
        row = _level(job, level)
        extent, length, pieces = (f.load(I64, row + word) for word in (_EXTENT, _LENGTH, _PIECES))
        start = rest.get() % pieces * length
        rest.set(rest.get() // pieces)
        f.store(start, box + 16 * level)
        f.store(f.minimum(length, extent - start), box + (16 * level + 8))
    f.call_pointer(f.load(PTR, job + _TASK), VOID, _level(job, levels), box, _result(f, job, piece))
    f.ret()


@helper(VOID, PTR, PTR, I64, I64, attributes=QUICKLY_COMPILED)
def _push(f: Function, job: Value, stack: Value, piece: Value, pieces: Value) -> None:
    """Combines results pairwise. The stack has one for each bit that is set in `piece`."""
    combine = f.load(PTR, job + _COMBINE)
    top = f.variable(PTR, stack + f.intrinsic("ctpop", piece) * RESULT_BYTES)
    f.memmove(top.get(), _result(f, job, piece), RESULT_BYTES)
    is_last, carries = piece == pieces - 1, f.variable(I64, piece)
    with f.while_(lambda: f.select(is_last, top.get() != stack, carries.get() & 1 != 0)):
        below = top.get() + -RESULT_BYTES
        f.call_pointer(combine, VOID, below, top.get())
        top.set(below)
        carries.set(carries.get() >> 1)


def define_spread(module: Module, crew: pool.Crew) -> None:
    f = define_function(module, SPREAD, BOOL, [PTR, PTR], attributes=QUICKLY_COMPILED)
    run, job = f.arguments
    piece_runner = define_helper(
        module, "run_piece", VOID, [PTR, I64], _run_piece, attributes=QUICKLY_COMPILED
    )
    f.store(f.alloca(I8, _PIECES_IN_A_ROUND * RESULT_BYTES, align=64), job + _RESULTS)
    stack = f.alloca(I8, 64 * RESULT_BYTES, align=64)
    elements, cost = f.load(I64, job + _ELEMENTS), f.load(I64, job + _COST)
    work = f.minimum(elements, (1 << 62) // cost) * cost
    pieces = _cut(f, job, work // _clamp(f, work // _USUAL_PIECES, SMALLEST_PIECE, LARGEST_PIECE))
    in_a_round = _WORK_IN_A_ROUND // _divide_up(work, pieces)
    in_a_round = _clamp(f, in_a_round, 4 * crew.thread_count(f), _PIECES_IN_A_ROUND)
    has_result = f.load(PTR, job + _COMBINE) != NULL

    def pause() -> None:
        with f.if_(work > INTERRUPTIBLE_WORK), f.if_(gil.pause(f, run)):
            f.ret(1)

    with f.loop(pieces, step=in_a_round) as first:
        pause()
        gil.let_go(f, run)
        count = f.minimum(in_a_round, pieces - first)
        crew.share(
            f,
            piece_runner,
            job,
            first,
            count,
            work // _WORK_FOR_A_THREAD,
            work > _WORK_WORTH_WAKING,
        )
        with f.if_(has_result), f.loop(first + count, start=first) as piece:
            _push(f, job, stack, piece, pieces)
    with f.if_(has_result):
        f.memmove(job, stack, RESULT_BYTES)
    pause()
    f.ret(0)
