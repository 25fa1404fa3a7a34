"""Imports parts of the compiler when they are needed, where Ctrl-C cannot leave them half loaded.

Most of a first call is imports, so a program loads no rules that it does not use.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import sys
import threading
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, TypeVar

_K = TypeVar("_K")
_V = TypeVar("_V")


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


class Registry(MutableMapping[_K, _V]):
    """A table that modules fill. The `later` ones load, in order, until a missing key turns up.

    They add only keys that `may_be_later` admits, and replace none. While their package is being
    imported, nothing may look for one of their keys: the two imports would wait for each other.
    """

    def __init__(
        self, package: str, later: str, may_be_later: Callable[[_K], bool] = lambda key: True
    ) -> None:
        self.later, self.may_be_later = [f"{package}.{n}" for n in later.split()], may_be_later
        self.so_far: dict[_K, _V] = {}

    def __getitem__(self, key: _K) -> _V:
        if key not in self.so_far and self.may_be_later(key):
            for name in self.later:
                loaded(name)
                if key in self.so_far:
                    break
        return self.so_far[key]

    def load_all(self) -> None:
        for name in self.later:
            loaded(name)

    def __setitem__(self, key: _K, value: _V) -> None:
        self.so_far[key] = value

    def __delitem__(self, key: _K) -> None:
        del self.so_far[key]

    def __iter__(self) -> Iterator[_K]:
        self.load_all()
        return iter(self.so_far)

    def __len__(self) -> int:
        self.load_all()
        return len(self.so_far)
