"""One thread compiles at a time."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator

compiling = threading.RLock()
# A child must not inherit a compiler that another thread left in the middle of its work.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compiling.acquire,
        after_in_parent=compiling.release,
        after_in_child=compiling._at_fork_reinit,  # type: ignore[attr-defined]
    )


@contextlib.contextmanager
def letting_others_compile() -> Iterator[None]:
    """For an import, which may wait for a thread that is running the module and compiles there."""
    held = compiling._release_save()  # type: ignore[attr-defined]
    try:
        yield
    finally:
        compiling._acquire_restore(held)  # type: ignore[attr-defined]
