"""Imports a part of the compiler where Ctrl-C cannot leave it half loaded."""

from __future__ import annotations

import contextlib
import importlib
import sys
import threading
from typing import Any


def loaded(name: str) -> Any:
    """Only the main thread is interrupted. It stops waiting, and the import goes on."""
    if name not in sys.modules and threading.current_thread() is threading.main_thread():
        worker = threading.Thread(target=_try_import, args=(name,), name="vitrify import")
        with contextlib.suppress(RuntimeError):  # No thread starts while Python shuts down.
            worker.start()
            worker.join()
    return importlib.import_module(name)


def _try_import(name: str) -> None:
    with contextlib.suppress(Exception):  # The caller's own import raises it again.
        importlib.import_module(name)
