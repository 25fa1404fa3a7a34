"""Workers that help one caller at a time, and that the caller never waits for until they have come.

The caller deals the numbers of its pieces into one range for each thread, opens the gate, and works
through its own range and then the others'. Workers that pass the gate in time do the same, so each
tends to get the data that it had last time. Then the caller shuts the gate, and waits for those
inside. A caller that finds the pool taken works alone.
"""

from __future__ import annotations

import signal
from collections.abc import Callable
from typing import NamedTuple

from vitrify.backends.native.llvm import (
    BOOL,
    I32,
    I64,
    NULL,
    PTR,
    VOID,
    Function,
    Module,
    Operand,
    Value,
    atomics,
    const,
    define_function,
    define_helper,
)
from vitrify.backends.native.runtime.gil import now
from vitrify.backends.native.runtime.helpers import QUICKLY_COMPILED, helper

STOP, RESET, RESIZE = "vitrify_stop", "vitrify_reset", "vitrify_resize"
MOST_THREADS = 256
WAITING = -1  # In place of a piece: the caller has nothing left to do but wait.

# Byte offsets in the pool. What different threads write is in different cache lines.
_GATE, _RUN, _JOB = 0, 8, 16
_TAKEN, _THREADS, _LAST_END, _ALONE_UNTIL = 128, 136, 144, 152
_SEATS, _SEAT_BYTES = 256, 384
# Byte offsets in a thread's seat. The caller's is seat 0.
_NEXT, _END = 0, 8
_STATE, _HANDLE, _MUTEX, _CONDITION = 128, 136, 192, 256

_ABSENT, _AWAKE, _ASLEEP, _UNAVAILABLE = range(4)

# From its low bits up, the gate holds the workers inside, those invited, and the job's number.
_INSIDE, _INVITED_SHIFT, _NUMBER_SHIFT = 0xFFFF, 16, 32
_QUIT = -1

# In nanoseconds.
_SPIN_BEFORE_YIELDING, _SPIN_BEFORE_SLEEPING, _LONG_WAIT = 10_000, 100_000, 200_000
_LONGEST_ALONE = 20_000_000


class Crew(NamedTuple):
    """Threads, as the two functions of those names here have them."""

    thread_count: Callable[[Function], Value]
    share: Callable[..., Value]


def _pool(f: Function, offset: int) -> Value:
    size = _SEATS + MOST_THREADS * _SEAT_BYTES
    return f.offset(f.module.zeroed("pool", size, align=128), offset)


def _seat(f: Function, number: Operand) -> Value:
    return _pool(f, _SEATS) + number * _SEAT_BYTES


def _invited(gate: Value) -> Value:
    return gate >> _INVITED_SHIFT & _INSIDE


def _nap(f: Function) -> None:
    f.call_external("usleep", I32, const(I32, 20))


def thread_count(f: Function) -> Value:
    return atomics.load(f, _pool(f, _THREADS))


@helper(VOID, I64, I64, attributes=QUICKLY_COMPILED)
def _take_pieces(f: Function, own: Value, threads: Value) -> None:
    run, job = f.load(PTR, _pool(f, _RUN)), f.load(PTR, _pool(f, _JOB))
    with f.loop(threads) as turn:
        seat = _seat(f, (own + turn) % threads)
        end = f.load(I64, seat + _END)
        with f.while_(lambda: atomics.load(f, seat + _NEXT) < end):
            piece = atomics.update(f, "add", seat + _NEXT, 1)
            with f.if_(piece < end):
                f.call_pointer(run, VOID, job, piece)


@helper(VOID, I64, attributes=QUICKLY_COMPILED)
def _wake(f: Function, number: Value) -> None:
    seat = _seat(f, number)
    state = atomics.load(f, seat + _STATE)
    with f.if_(state == _ASLEEP):
        f.call_external("pthread_mutex_lock", I32, seat + _MUTEX)
        atomics.store(f, seat + _STATE, _AWAKE)
        f.call_external("pthread_mutex_unlock", I32, seat + _MUTEX)
        f.call_external("pthread_cond_signal", I32, seat + _CONDITION)
    with f.if_(state == _ABSENT):
        f.call_external("pthread_mutex_init", I32, seat + _MUTEX, NULL)
        f.call_external("pthread_cond_init", I32, seat + _CONDITION, NULL)
        atomics.store(f, seat + _STATE, _AWAKE)
        start = define_helper(f.module, "serve", PTR, [PTR], _serve, attributes=QUICKLY_COMPILED)
        arguments = (seat + _HANDLE, NULL, start, f.cast(number, PTR))
        with f.if_(f.call_external("pthread_create", I32, *arguments) != 0):
            atomics.store(f, seat + _STATE, _UNAVAILABLE)


def _serve(f: Function) -> None:
    """A worker's life. Each wakes two more, so that the caller pays for waking only one."""
    number = f.cast(f.arguments[0], I64)
    signals = f.alloca(I64, 16)
    f.call_external("sigfillset", I32, signals)
    f.call_external("pthread_sigmask", I32, const(I32, int(signal.SIG_BLOCK)), signals, NULL)
    seat, last_job, idle_since = _seat(f, number), f.variable(I64, -1), f.variable(I64, now(f))

    def is_called(gate: Value) -> Value:
        is_new = gate >> _NUMBER_SHIFT != last_job.get()
        return (gate == _QUIT) | (is_new & (number <= _invited(gate)))

    with f.while_():
        gate = atomics.load(f, _pool(f, _GATE))
        with f.if_(gate == _QUIT):
            f.ret(NULL)
        with f.if_(is_called(gate)):
            with f.if_(atomics.replace(f, _pool(f, _GATE), gate, gate + 1)):
                for other in (2 * number, 2 * number + 1):
                    with f.if_(other <= _invited(gate)):
                        _wake(f, other)
                _take_pieces(f, number, _invited(gate) + 1)
                atomics.update(f, "sub", _pool(f, _GATE), 1)
                last_job.set(gate >> _NUMBER_SHIFT)
                idle_since.set(now(f))
            f.continue_()
        idle = now(f) - idle_since.get()
        with f.if_(idle < _SPIN_BEFORE_YIELDING):
            atomics.relax(f)
            f.continue_()
        with f.if_(idle < _SPIN_BEFORE_SLEEPING):
            f.call_external("sched_yield", I32)
            f.continue_()
        f.call_external("pthread_mutex_lock", I32, seat + _MUTEX)
        atomics.store(f, seat + _STATE, _ASLEEP)
        with f.if_(is_called(atomics.load(f, _pool(f, _GATE)))):
            atomics.store(f, seat + _STATE, _AWAKE)
        with f.while_(lambda: atomics.load(f, seat + _STATE) == _ASLEEP):
            f.call_external("pthread_cond_wait", I32, seat + _CONDITION, seat + _MUTEX)
        f.call_external("pthread_mutex_unlock", I32, seat + _MUTEX)
        idle_since.set(now(f))
    f.ret(NULL)


def _lead(f: Function, run: Value, job: Value, first: Value, count: Value, threads: Value) -> None:
    started, gate = now(f), _pool(f, _GATE)
    with f.loop(threads) as number:
        f.store(first + count * number // threads, _seat(f, number) + _NEXT)
        f.store(first + count * (number + 1) // threads, _seat(f, number) + _END)
    f.store(run, _pool(f, _RUN))
    f.store(job, _pool(f, _JOB))
    atomics.update(f, "add", gate, (1 << _NUMBER_SHIFT) + (threads - 1 << _INVITED_SHIFT))
    _wake(f, 1)
    _take_pieces(f, 0, threads)
    atomics.update(f, "sub", gate, threads - 1 << _INVITED_SHIFT)
    finished = now(f)
    with f.while_(lambda: atomics.load(f, gate) & _INSIDE != 0):
        atomics.relax(f)
        with f.if_(now(f) - finished > _SPIN_BEFORE_SLEEPING):
            f.call_pointer(run, VOID, job, const(I64, WAITING))
            _nap(f)  # This frees a CPU for a worker that has lost its own.
    ended = now(f)
    waited = ended - finished
    # The machine is busy, and help costs more than it saves.
    with f.if_((waited > _LONG_WAIT) & (waited > finished - started)):
        f.store(ended + f.minimum(4 * waited, _LONGEST_ALONE), _pool(f, _ALONE_UNTIL))


@helper(VOID, PTR, PTR, I64, I64, I64, BOOL, attributes=QUICKLY_COMPILED)
def share(
    f: Function, run: Value, job: Value, first: Value, count: Value, most: Value, is_long: Value
) -> None:
    """Calls `run(job, piece)` for `count` pieces from `first`, on at `most` so many threads.

    Only a job that `is_long`, or that closely follows another, is worth waking a worker for.
    """
    threads = f.minimum(f.minimum(most, count), thread_count(f))

    def work_alone() -> None:
        with f.loop(first + count, start=first) as piece:
            f.call_pointer(run, VOID, job, piece)

    with f.if_(threads > 1), f.if_(atomics.replace(f, _pool(f, _TAKEN), 0, 1)):
        moment = now(f)
        is_in_series = moment - f.load(I64, _pool(f, _LAST_END)) < _SPIN_BEFORE_SLEEPING
        is_welcome = moment > f.load(I64, _pool(f, _ALONE_UNTIL))
        helped, alone = f.if_else((is_long | is_in_series) & is_welcome)
        with helped:
            _lead(f, run, job, first, count, threads)
        with alone:
            work_alone()
        f.store(now(f), _pool(f, _LAST_END))
        atomics.store(f, _pool(f, _TAKEN), 0)
        f.ret()
    work_alone()


def define_controls(module: Module) -> None:
    """`STOP` ends the workers, `RESET` frees the pool in a new process, `RESIZE` sets its size."""
    f = define_function(module, STOP, VOID, [], attributes=QUICKLY_COMPILED)
    with f.while_(lambda: ~atomics.replace(f, _pool(f, _TAKEN), 0, 1)):
        _nap(f)
    atomics.store(f, _pool(f, _GATE), _QUIT)
    with f.loop(MOST_THREADS) as number:
        seat = _seat(f, number)
        state = atomics.load(f, seat + _STATE)
        with f.if_((state == _AWAKE) | (state == _ASLEEP)):
            _wake(f, number)
            f.call_external("pthread_join", I32, f.load(PTR, seat + _HANDLE), NULL)
            atomics.store(f, seat + _STATE, _ABSENT)
    atomics.store(f, _pool(f, _GATE), 0)
    atomics.store(f, _pool(f, _TAKEN), 0)
    f.ret()

    # Another thread may have begun a job between the stop and the fork.
    f = define_function(module, RESET, VOID, [], attributes=QUICKLY_COMPILED)
    for word in (_GATE, _TAKEN, _ALONE_UNTIL):
        atomics.store(f, _pool(f, word), 0)
    with f.loop(MOST_THREADS) as number:
        atomics.store(f, _seat(f, number) + _STATE, _ABSENT)
    f.ret()

    f = define_function(module, RESIZE, VOID, [I64], attributes=QUICKLY_COMPILED)
    atomics.store(f, _pool(f, _THREADS), f.arguments[0])
    f.ret()
