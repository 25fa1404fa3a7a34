"""Runs of a function that start alike: on fresh copies of its arguments, with the same draws."""

from __future__ import annotations

import contextlib
import copy
import gc
import os
import random
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from vitrify import enable_to_static
from vitrify.cli.arguments import Call
from vitrify.cli.comparison import tensors_in
from vitrify.cli.tensors import seed_torch
from vitrify.inspection.stopwatch import device_clock
from vitrify.lazy_dataclasses import lazy_dataclass

_FEWEST_RUNS = 3
_SLOW_RUN_SECONDS = 2.0


@lazy_dataclass(frozen=True)
class Run:
    seconds: float
    values: dict[str, Any]
    """The result, and each argument as the function left it."""

    def detached(self) -> Run:
        """With a copy of the result, which may be a buffer that the next run writes too."""
        result = self.values["result"]
        # PyTorch will not copy a tensor that autograd has recorded.
        copies = {id(tensor): tensor.detach().clone() for tensor in tensors_in(result)}
        with contextlib.suppress(TypeError, RuntimeError):  # Nor can files and generators be.
            return Run(self.seconds, self.values | {"result": copy.deepcopy(result, copies)})
        return self


def run_once(function: Callable[..., Any], call: Call) -> Run:
    args, kwargs = copy.deepcopy((call.args, call.kwargs))
    clock = device_clock()
    start = clock()
    result = function(*args, **kwargs)
    seconds = clock() - start
    arguments = {f"argument {name}": v for name, v in [*enumerate(args, 1), *kwargs.items()]}
    return Run(seconds, {"result": result, **arguments})


def run_times(function: Callable[..., Any], call: Call, seconds: float) -> list[float]:
    """The time of each run, in about this many seconds of them."""
    deadline = time.perf_counter() + seconds
    times = [run_once(function, call).seconds]
    fewest = _FEWEST_RUNS if times[0] < _SLOW_RUN_SECONDS else 1
    while len(times) < fewest or time.perf_counter() < deadline:
        times.append(run_once(function, call).seconds)
    return times


@contextlib.contextmanager
def eagerly() -> Iterator[None]:
    """Static functions that are called inside run eagerly too."""
    enable_to_static(False)
    try:
        yield
    finally:
        enable_to_static(True)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Drop what is printed, and NumPy's floating-point warnings."""
    with (
        open(os.devnull, "w", encoding="utf-8") as nowhere,
        contextlib.redirect_stdout(nowhere),
        warnings.catch_warnings(action="ignore", category=RuntimeWarning),
    ):
        yield


class RandomState:
    """The state of every random generator that exists now, the global ones included."""

    def __init__(self) -> None:
        # Unlike `isinstance`, asking for the type runs no code of proxies and lazy modules.
        classes = np.random.RandomState, np.random.BitGenerator, random.Random
        everything = [(type(x), x) for x in gc.get_objects() if issubclass(type(x), classes)]
        self._legacy = [
            (item, item.get_state(legacy=False))
            for kind, item in everything
            if issubclass(kind, np.random.RandomState)
        ]
        self._bits = [
            (item, item.state)
            for kind, item in everything
            if issubclass(kind, np.random.BitGenerator)
        ]
        self._python = [
            (item, item.getstate())
            for kind, item in everything
            if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom)
        ]
        self._torch_seed = sys.modules["torch"].initial_seed() if "torch" in sys.modules else 0

    def restore(self) -> None:
        seed_torch(self._torch_seed)  # That reaches the generator of each device.
        for generator, state in self._bits:
            generator.state = state
        for generator, state in self._legacy:
            generator.set_state(state)
        for generator, state in self._python:
            generator.setstate(state)


def seed_global_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
