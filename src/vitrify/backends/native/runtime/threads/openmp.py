"""Shares work among the OpenMP threads of another library, in place of our own pool.

Those spin for milliseconds after each of its kernels, and would keep our workers from the CPUs.
"""

from __future__ import annotations

import ctypes

from vitrify.backends.native.llvm import (
    BOOL,
    I32,
    I64,
    PTR,
    VOID,
    Function,
    Value,
    const,
    define_helper,
)
from vitrify.backends.native.runtime.helpers import QUICKLY_COMPILED, helper
from vitrify.backends.native.runtime.threads.pool import Crew

_NAMES = "GOMP_parallel", "omp_get_max_threads", "omp_get_num_threads", "omp_get_thread_num"
_RUN, _JOB, _FIRST, _COUNT = range(0, 32, 8)


def symbols_in(path: str) -> dict[str, int]:
    """Of the runtime that this binary is linked with, if there is one."""
    binary = ctypes.CDLL(path)
    if not all(hasattr(binary, name) for name in _NAMES):
        return {}
    return {name: ctypes.cast(binary[name], ctypes.c_void_p).value or 0 for name in _NAMES}


def _ask(f: Function, name: str) -> Value:
    return f.cast(f.call_external(name, I32), I64)


def _thread_count(f: Function) -> Value:
    return _ask(f, "omp_get_max_threads")


def _take_range(f: Function) -> None:
    """An even split gives a thread the data that it has had in the library's own kernels."""
    (task,) = f.arguments
    own, threads = _ask(f, "omp_get_thread_num"), _ask(f, "omp_get_num_threads")
    first, count = f.load(I64, task + _FIRST), f.load(I64, task + _COUNT)
    start, stop = (first + count * number // threads for number in (own, own + 1))
    with f.loop(stop, start=start) as piece:
        f.call_pointer(f.load(PTR, task + _RUN), VOID, f.load(PTR, task + _JOB), piece)
    f.ret()


@helper(VOID, PTR, PTR, I64, I64, I64, BOOL, attributes=QUICKLY_COMPILED)
def _share(
    f: Function, run: Value, job: Value, first: Value, count: Value, most: Value, is_long: Value
) -> None:
    together, alone = f.if_else(f.minimum(f.minimum(most, count), _thread_count(f)) > 1)
    with together:
        task = f.alloca(I64, 4)
        for offset, word in zip(
            (_RUN, _JOB, _FIRST, _COUNT), (run, job, first, count), strict=True
        ):
            f.store(word, task + offset)
        take = define_helper(
            f.module, "take", VOID, [PTR], _take_range, attributes=QUICKLY_COMPILED
        )
        f.call_external("GOMP_parallel", VOID, take, task, const(I32, 0), const(I32, 0))
    with alone, f.loop(first + count, start=first) as piece:
        f.call_pointer(run, VOID, job, piece)


CREW = Crew(_thread_count, _share)
