"""Imports a part of the compiler where Ctrl-C cannot leave it half loaded."""

from __future__ import annotations

import contextlib
import gc
import importlib
import sys
import threading
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Compiling makes many objects and frees few, so collecting meanwhile only costs time."""
    is_paused = gc.isenabled() and threading.active_count() == 1  # Others would notice.
    try:
        if is_paused:
            gc.disable()
        yield
    finally:
        if is_paused:
            gc.enable()


def loaded(name: str) -> Any:
    """Only the main thread is interrupted. It stops waiting, and the import goes on."""
    if name not in sys.modules and threading.current_thread() is threading.main_thread():
        worker = threading.Thread(target=_try_import, args=(name,), name="vitrify import")
        # No thread starts while Python shuts down.
        with collector_paused(), contextlib.suppress(RuntimeError):
            worker.start()
            worker.join()
    return importlib.import_module(name)


def _try_import(name: str) -> None:
    with contextlib.suppress(Exception):  # The caller's own import raises it again.
        importlib.import_module(name)
