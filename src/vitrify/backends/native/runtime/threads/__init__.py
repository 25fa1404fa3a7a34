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
from vitrify.backends.native.runtime.threads import jobs, pool, trips
from vitrify.backends.native.runtime.threads.count import thread_count

__all__ = ["symbols_for"]

_NAMES = jobs.SPREAD, trips.BEGIN, trips.SHARE


@cache
def _library() -> llvm.Library:
    module = llvm.Module()
    pool.define_controls(module)
    jobs.define_spread(module)
    trips.define(module)
    library = llvm.compile_module(module, level=0)
    cpython.keep_forever(library)
    stop, reset = (ctypes.PYFUNCTYPE(None)(library[name]) for name in (pool.STOP, pool.RESET))
    os.register_at_fork(before=stop, after_in_child=reset)
    return library


def symbols_for(module: llvm.Module) -> dict[str, int]:
    """What the module needs of the pool, which from now on has the size that the settings say."""
    count = min(thread_count(), pool.MOST_THREADS)
    if not any(map(module.declares, _NAMES)):
        return {}
    library = _library()
    ctypes.PYFUNCTYPE(None, ctypes.c_int64)(library[pool.RESIZE])(count)
    return {name: library[name] for name in _NAMES}
