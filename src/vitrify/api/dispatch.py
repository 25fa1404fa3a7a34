"""The programs of one static function, as a chain that ends in the compiler.

Each passes the calls that it does not fit to the next, oldest first, so that the same arguments
always meet the same machine code. Programs that hold tensors all give the same bits, and have many
guards, so the newest of those goes first.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import os
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from vitrify.api.entries import Entry, compile_graph, redirect
from vitrify.api.shortcuts import link, with_shortcut
from vitrify.api.tracebacks import hide_our_frames
from vitrify.errors import StagingError
from vitrify.location import Location
from vitrify.ops.tensors import uses_tensors
from vitrify.signature.history import History
from vitrify.staging import Capture, capture
from vitrify.staging.capture import definition_of

RECOMPILATIONS = 64

Call = Callable[..., Any]

_enabled = [True]
_compiling = threading.RLock()
# A child must not inherit a compiler that another thread left in the middle of its work.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling._at_fork_reinit,  # type: ignore[attr-defined]
    )


def enable_to_static(flag: bool) -> None:
    """With False, every static function runs eagerly until this is called with True."""
    _enabled[0] = bool(flag)


def stage(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], history: History
) -> Capture:
    with _compiling, _collector_paused():
        if "torch" in sys.modules:  # Otherwise there is no tensor to meet.
            from vitrify.frontends.torch import LIBRARY
        else:
            from vitrify.frontends.numpy import LIBRARY

        return capture(function, args, kwargs, LIBRARY, history)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes many objects and frees few, so collecting meanwhile only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Dispatcher:
    def __init__(
        self,
        function: Call,
        backend: str | None,
        fallback: bool,
        on_first_program: Callable[[Call], None],
    ) -> None:
        self.function, self.backend, self.fallback = function, backend, fallback
        self.on_first_program = on_first_program
        self.count = 0
        self.first: Call = function
        self.last: Call = function
        self.last_guarded: Call | None = None
        self.latest: Entry | None = None
        self.history = History()
        self.failed_guards: Counter[str] = Counter()
        self.warned: set[str] = set()

    def after(self, tried: int, /, *args: Any, **kwargs: Any) -> Any:
        """Make a call that the first `tried` programs do not fit."""
        try:
            if not _enabled[0] or os.environ.get("VITRIFY_DISABLE", "") not in ("", "0"):
                return self.function(*args, **kwargs)
            with _compiling:
                if tried == self.count:  # Otherwise another thread has just added one.
                    self._add_program(args, kwargs)
            return self.first(*args, **kwargs)
        except BaseException as error:
            hide_our_frames(error)
            raise

    def _add_program(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        with _collector_paused():
            guarded, call, goes_first = self._compile(args, kwargs)
        self.count += 1
        if self.last_guarded is None:
            self.last, self.last_guarded = call, guarded
            self._start_with(call)
        elif goes_first:
            redirect(guarded, self.first)
            redirect(self.last_guarded, functools.partial(self.after, self.count))
            self._start_with(call)
        else:
            redirect(self.last_guarded, call)
            link(self.last, call)
            self.last, self.last_guarded = call, guarded

    def _start_with(self, call: Call) -> None:
        self.first = call
        self.on_first_program(call)

    def _compile(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Call, Call, bool]:
        """The function that tests the guards, the quickest way to call it, and if it goes first."""
        if self.latest and (mismatch := self.latest.mismatch(args, kwargs)):
            self.failed_guards[mismatch[0]] += 1
        if self.count >= RECOMPILATIONS:
            self._give_up(self._too_many_programs())
            return self.function, self.function, False
        captured = stage(self.function, args, kwargs, self.history)
        entry = Entry.of(captured.guards, captured.graph, captured.result)
        otherwise = functools.partial(self.after, self.count + 1)
        if captured.refusal:
            self._give_up(captured.refusal)
            guarded = entry.bind_eager(self.function, otherwise)
            return guarded, guarded, False
        self.warn_of(captured)
        self.latest = entry
        run = compile_graph(captured.graph, self.backend)
        guarded = entry.bind(run, otherwise, _enabled)
        if (has_tensors := uses_tensors(captured.graph)) or self.backend:
            return guarded, guarded, has_tensors
        return guarded, with_shortcut(captured, run, guarded, _enabled), False

    def _too_many_programs(self) -> StagingError:
        culprit = next(iter(self.failed_guards.most_common(1)), ("an outside value",))[0]
        return StagingError(
            f"The function has been compiled {RECOMPILATIONS} times, "
            f"mostly because `{culprit}` keeps changing.",
            "Keep it the same, pass it as an array or a float, or use it only in a function "
            "marked with @vitrify.not_to_static.",
            definition_of(self.function),
        )

    def _give_up(self, refusal: StagingError) -> None:
        if not self.fallback:
            raise refusal
        name = getattr(self.function, "__qualname__", type(self.function).__name__)
        self._warn_once("fallback", f"{name} runs eagerly: {refusal}", refusal.location)

    def warn_of(self, captured: Capture) -> None:
        for message, where in captured.warnings.items():
            self._warn_once(message, message, where)

    def _warn_once(self, topic: str, message: str, where: Location | None) -> None:
        if topic not in self.warned:
            where = where or Location("<unknown>", 0)
            warnings.warn_explicit(message, UserWarning, where.file, where.line)
            self.warned.add(topic)
