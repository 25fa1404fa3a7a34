"""A run holds the GIL only while it has a use for it.

It takes the GIL before each call of Python's or NumPy's C interface, unless it has it, and lets it
go before long work or after a stretch with no such call. Nothing ever takes it just to give it
back. The *run record* says where things stand. Each thread has its own, on its stack.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from vitrify.backends.native.llvm import (
    BOOL,
    FALSE,
    I32,
    I64,
    NULL,
    PTR,
    VOID,
    Function,
    Value,
    const,
)
from vitrify.backends.native.runtime.helpers import QUICKLY_COMPILED, helper

# Work, in simple operations, from one `pause` to the next: about a tenth of a millisecond.
WORK_IN_A_STRETCH = 1 << 18
# Taking the GIL back may cost a wait of 5 ms, so a run that has let it go asks less often.
_NANOSECONDS_WITH, _NANOSECONDS_WITHOUT = 10_000_000, 30_000_000

# Byte offsets in a run record. `_THREAD` is Python's state of it while the GIL is let go.
_THREAD, _USED_PYTHON, _LOOKED_AT_SIGNALS, _IS_INTERRUPTED, _WATCH, _TEAM = range(0, 48, 8)
# For recursion: Python's limit, the lowest address for a frame, and a segment that is not in use.
_FRAMES, STACK_LIMIT, SPARE_STACK = range(48, 72, 8)
_ERROR = 72  # Without Python, a run that fails leaves a code.
_DEFERS_SIGNALS, _END = 80, 88


def new_run(f: Function) -> Value:
    """For a thread that has the GIL."""
    run = f.alloca(I64, _END // 8)
    f.memset(run, 0, _END)
    return run


def new_worker(f: Function, leader: Value, watch: Value, team: Value) -> Value:
    """For a thread that must never touch Python. Its `pause` is `watch(team)`."""
    run = new_run(f)
    for offset, word in ((_THREAD, team), (_WATCH, watch), (_TEAM, team)):
        f.store(word, run + offset)
    f.store(frames_allowed(f, leader), run + _FRAMES)
    return run


def new_standalone(f: Function, watch: Value, frames: int, error: int) -> Value:
    """A worker with no leader. `error` is its code if it fails without giving one."""
    run = new_run(f)
    for offset, word in (
        (_THREAD, run),
        (_WATCH, watch),
        (_TEAM, run),
        (_FRAMES, const(I64, frames)),
    ):
        f.store(word, run + offset)
    note_error(f, run, error)
    return run


def note_error(f: Function, run: Value, code: int) -> None:
    f.store(const(I32, code), run + _ERROR)


def error_of(f: Function, run: Value) -> Value:
    return f.load(I32, run + _ERROR)


def note_recursion_limit(f: Function, run: Value) -> None:
    f.store(f.cast(f.call_external("Py_GetRecursionLimit", I32), I64), run + _FRAMES)


def frames_allowed(f: Function, run: Value) -> Value:
    return f.load(I64, run + _FRAMES)


def is_worker(f: Function, run: Value) -> Value:
    return f.load(PTR, run + _TEAM) != NULL


def is_interrupted(f: Function, run: Value) -> Value:
    """Whether the latest `pause` said to stop."""
    return f.load(I64, run + _IS_INTERRUPTED) != 0


@contextmanager
def deferring_signals(f: Function, run: Value) -> Iterator[None]:
    """Meanwhile a pause lets other threads run, but no signal handler. Nothing inside may raise."""
    f.store(const(I64, 1), run + _DEFERS_SIGNALS)
    yield
    f.store(const(I64, 0), run + _DEFERS_SIGNALS)


@helper(I64, attributes=QUICKLY_COMPILED)
def now(f: Function) -> Value:
    moment = f.alloca(I64, 2)
    f.call_external("clock_gettime", I32, const(I32, time.CLOCK_MONOTONIC), moment)
    return f.load(I64, moment) * 1_000_000_000 + f.load(I64, moment + 8)


def _do_nothing() -> None:
    pass


@helper(VOID, PTR, attributes="noinline optsize")
def hold(f: Function, run: Value) -> None:
    f.take_gil = _do_nothing
    f.store(const(I64, 1), run + _USED_PYTHON)
    with f.if_((thread := f.load(PTR, run + _THREAD)) != NULL, likely=False):
        f.store(NULL, run + _THREAD)
        f.call_external("PyEval_RestoreThread", VOID, thread)


def take_when_needed(f: Function, run: Value) -> None:
    """For a helper that calls Python only on some paths, so that its callers need no GIL."""

    def take() -> None:
        hold(f, run)

    f.take_gil = take


@helper(VOID, PTR, attributes=QUICKLY_COMPILED)
def let_go(f: Function, run: Value) -> None:
    f.take_gil = _do_nothing
    with f.if_(f.load(PTR, run + _THREAD) == NULL):
        f.store(f.call_external("PyEval_SaveThread", PTR), run + _THREAD)


@helper(BOOL, PTR, attributes=f"cold {QUICKLY_COMPILED}")
def pause(f: Function, run: Value) -> Value:
    """Call this after each stretch of work. True if a signal handler raised, with the GIL held."""
    take_when_needed(f, run)

    def stop_if(condition: Value) -> None:
        f.store(f.cast(condition, I64), run + _IS_INTERRUPTED)
        with f.if_(condition):
            f.ret(1)

    with f.if_(is_worker(f, run)):
        stop_if(f.call_pointer(f.load(PTR, run + _WATCH), BOOL, f.load(PTR, run + _TEAM)))
        f.ret(0)
    stop_if(FALSE)
    used_python, before = f.load(I64, run + _USED_PYTHON), f.load(I64, run + _LOOKED_AT_SIGNALS)
    patience = f.select(f.load(PTR, run + _THREAD) == NULL, _NANOSECONDS_WITH, _NANOSECONDS_WITHOUT)
    with f.if_((now(f) - before > patience) & (f.load(I64, run + _DEFERS_SIGNALS) == 0)):
        with f.if_(before != 0):
            let_go(f, run)
            stop_if(f.call_external("PyErr_CheckSignals", I32) != 0)
        f.store(now(f), run + _LOOKED_AT_SIGNALS)
    with f.if_(used_python == 0):
        let_go(f, run)
    f.store(const(I64, 0), run + _USED_PYTHON)
    return FALSE
