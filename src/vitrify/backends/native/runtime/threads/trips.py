"""Runs the trips of an independent loop: first alone, to time them, and then shared if that pays.

`body(run, table, first, stop)` runs some trips, and says whether it failed. A worker's failure has
no error. It stops all the others, and the caller runs the trips again by itself.
"""

from __future__ import annotations

from vitrify.backends.native.llvm import (
    BOOL,
    F64,
    I64,
    PTR,
    VOID,
    Function,
    Module,
    Value,
    atomics,
    const,
    define_function,
    define_helper,
)
from vitrify.backends.native.runtime import gil
from vitrify.backends.native.runtime.helpers import QUICKLY_COMPILED
from vitrify.backends.native.runtime.threads import pool

BEGIN, SHARE = "vitrify_begin_trips", "vitrify_share_trips"
DONE, FAILED, INTERRUPTED = range(3)

# In nanoseconds.
_ENOUGH_TO_JUDGE, _WORTH_SHARING, _WORTH_WAKING, _OF_A_PIECE = 1000, 12_000, 100_000, 3000
_BYTES_SAVED_IN_A_NANOSECOND = 2
_PIECES_FOR_A_THREAD = 32
# Byte offsets in a team. Only the first word changes, so the others are in another cache line.
_STATE, _BODY, _TABLE, _RUN, _LEADER, _FIRST, _STOP, _LENGTH, _END = 0, *range(64, 128, 8)


def define(module: Module, crew: pool.Crew) -> None:
    _define_begin(module, crew)
    _define_share(module, crew)


def _define_begin(module: Module, crew: pool.Crew) -> None:
    """Gives how many trips are done, or -1 if one raised, and the time that the rest may take."""
    f = define_function(
        module, BEGIN, I64, [PTR, PTR, PTR, I64, I64, PTR], attributes=QUICKLY_COMPILED
    )
    run, body, table, count, bytes_to_save, estimate = f.arguments
    is_alone = (crew.thread_count(f) < 2) | (count < 3)
    done, started = f.variable(I64, 0), gil.now(f)
    with f.while_(lambda: done.get() < count):
        stop = f.select(is_alone, count, done.get() + f.minimum(done.get() + 1, count - done.get()))
        with f.if_(f.call_pointer(body, BOOL, run, table, done.get(), stop)):
            f.ret(-1)
        done.set(stop)
        taken = gil.now(f) - started
        expected = f.cast(taken, F64) * f.cast(count - stop, F64) / f.cast(stop, F64)
        f.store(left := f.cast(f.minimum(expected, 1e15), I64), estimate)
        pays = left > _WORTH_SHARING + bytes_to_save // _BYTES_SAVED_IN_A_NANOSECOND
        with f.if_((taken > _ENOUGH_TO_JUDGE) & pays & (count - stop > 1)):
            f.break_()
    f.ret(done.get())


def _watch(f: Function) -> None:
    """Whether to stop. The caller's thread also looks at signals."""
    (team,) = f.arguments
    is_leader = f.call_external("pthread_self", PTR) == f.load(PTR, team + _LEADER)
    with f.if_(is_leader & (atomics.load(f, team + _STATE) != INTERRUPTED)):
        with f.if_(gil.pause(f, run := f.load(PTR, team + _RUN))):
            atomics.store(f, team + _STATE, INTERRUPTED)
        gil.let_go(f, run)
    f.ret(atomics.load(f, team + _STATE) != DONE)


def _run_piece(f: Function) -> None:
    team, piece = f.arguments
    watch = define_helper(f.module, "watch", BOOL, [PTR], _watch, attributes=QUICKLY_COMPILED)
    with f.if_(f.call(watch, team) | (piece == pool.WAITING)):
        f.ret()
    first = f.load(I64, team + _FIRST) + piece * (length := f.load(I64, team + _LENGTH))
    stop = first + f.minimum(length, f.load(I64, team + _STOP) - first)
    run = gil.new_worker(f, f.load(PTR, team + _RUN), watch, team)
    body, table = f.load(PTR, team + _BODY), f.load(PTR, team + _TABLE)
    with f.if_(f.call_pointer(body, BOOL, run, table, first, stop)):
        atomics.replace(f, team + _STATE, DONE, FAILED)
    f.ret()


def _define_share(module: Module, crew: pool.Crew) -> None:
    f = define_function(
        module, SHARE, I64, [PTR, PTR, PTR, I64, I64, I64], attributes=QUICKLY_COMPILED
    )
    run, body, table, first, stop, estimate = f.arguments
    runner = define_helper(
        module, "run_trips", VOID, [PTR, I64], _run_piece, attributes=QUICKLY_COMPILED
    )
    wanted = f.minimum(estimate // _OF_A_PIECE, _PIECES_FOR_A_THREAD * crew.thread_count(f))
    length = (stop - first - 1) // f.maximum(wanted, 1) + 1
    team, leader = f.alloca(I64, _END // 8, align=64), f.call_external("pthread_self", PTR)
    words: list[Value] = [const(I64, DONE), body, table, run, leader, first, stop, length]
    for offset, word in zip((_STATE, *range(_BODY, _END, 8)), words, strict=True):
        f.store(word, team + offset)
    gil.let_go(f, run)
    pieces = (stop - first - 1) // length + 1
    crew.share(f, runner, team, 0, pieces, pieces // 2 + 1, estimate > _WORTH_WAKING)
    f.ret(atomics.load(f, team + _STATE))
