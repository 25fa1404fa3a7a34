"""One pool of threads for the whole process, written in LLVM IR over pthreads.

Its code is loaded with the first program that has a large kernel, and is never unloaded. Workers
are stopped before a `fork`, and start again in either process when there is work.
"""

from __future__ import annotations

import ctypes
import os
from functools import cache

from vitrify.backends.native import llvm
from vitrify.backends.native.runtime import cpython
from vitrify.backends.native.runtime.threads import jobs, openmp, pool, trips
from vitrify.backends.native.runtime.threads.count import thread_count

__all__ = ["symbols_for"]

_NAMES = jobs.SPREAD, trips.BEGIN, trips.SHARE


def _with_crew(module: llvm.Module, crew: pool.Crew, symbols: dict[str, int]) -> llvm.Library:
    jobs.define_spread(module, crew)
    trips.define(module, crew)
    library = llvm.compile_module(module, symbols, level=0)
    cpython.keep_forever(library)
    return library


@cache
def _on_openmp(path: str) -> llvm.Library | None:
    symbols = openmp.symbols_in(path)
    return _with_crew(llvm.Module(), openmp.CREW, symbols) if symbols else None


@cache
def _library() -> llvm.Library:
    module = llvm.Module()
    pool.define_controls(module)
    library = _with_crew(module, pool.Crew(pool.thread_count, pool.share), {})
    stop, reset = (ctypes.PYFUNCTYPE(None)(library[name]) for name in (pool.STOP, pool.RESET))
    os.register_at_fork(before=stop, after_in_child=reset)
    return library


def symbols_for(module: llvm.Module, openmp_user: str | None = None) -> dict[str, int]:
    """What the module needs of the pool, which from now on has the size that the settings say."""
    count = min(thread_count(), pool.MOST_THREADS)
    if not any(map(module.declares, _NAMES)):
        return {}
    if (library := _on_openmp(openmp_user) if openmp_user else None) is None:
        library = _library()
        ctypes.PYFUNCTYPE(None, ctypes.c_int64)(library[pool.RESIZE])(count)
    return {name: library[name] for name in _NAMES}
