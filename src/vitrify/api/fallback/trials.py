"""Times the first calls of a program whose way in may cost more than the program saves."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from time import perf_counter
from typing import Any

from vitrify.api.tracebacks import hide_our_frames

Call = Callable[..., Any]
_SHORT_SECONDS, _SITE_SECONDS = 50e-6, 0.4e-6
# Python gets a call only after this many short ones, so that it is unlikely to get a large one.
_SHORT_CALLS, _PAIRS = 128, 8
_LONG_CALLS, _WASTEFUL_CALLS = 8, 3
_LIKELY_SPEEDUP = 30  # of native code, so that a way in which takes more than this is not repaid


class Trial:
    """`end(is_lost, args, kwargs)` is called once, with the latest call's arguments."""

    def __init__(self, native: Call, python: Call, programs: Callable[[], int], end: Call) -> None:
        self.native, self.python, self.programs, self.end = native, python, programs, end
        self.seconds: tuple[list[float], list[float]] = [], []  # of short calls: native, Python
        self.long_calls = self.wasteful_calls = 0
        self.inside: float | None = None
        self.is_over = False

    def timing(self, run: Call) -> Call:
        """For a program that copies lists, whatever part of them it needs."""

        def timed(*inputs: Any) -> Any:
            start = perf_counter()
            results = run(*inputs)
            self.inside = perf_counter() - start
            return results

        return timed

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        native, python = self.seconds
        is_pythons = len(native) - _SHORT_CALLS > len(python)
        programs, self.inside, start = self.programs(), None, perf_counter()
        try:
            result = (self.python if is_pythons else self.native)(*args, **kwargs)
        except BaseException as error:
            hide_our_frames(error)
            raise
        taken = perf_counter() - start
        if programs == self.programs() and not self.is_over:
            self._note(taken, is_pythons)
            if (is_lost := self._verdict()) is not None:
                self.is_over = True
                self.end(is_lost, args, kwargs)
        return result

    def _note(self, taken: float, is_pythons: bool) -> None:
        if is_pythons or taken < _SHORT_SECONDS:
            self.seconds[is_pythons].append(taken)
        elif self.inside is not None and taken > _LIKELY_SPEEDUP * self.inside:
            self.wasteful_calls += 1
        else:
            self.long_calls += 1

    def _verdict(self) -> bool | None:
        native, python = self.seconds
        if self.wasteful_calls >= _WASTEFUL_CALLS + self.long_calls:
            return True
        if self.long_calls >= _LONG_CALLS or (python and python[-1] > 4 * _SHORT_SECONDS):
            return False
        if len(python) < _PAIRS:
            return None
        return statistics.median(native[-_PAIRS:]) + _SITE_SECONDS > 1.2 * statistics.median(python)
