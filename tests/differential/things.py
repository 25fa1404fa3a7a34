"""Classes and context managers that generated programs import, so that all runs share them."""

import contextlib
from collections import deque
from typing import NamedTuple

import numpy as np


class Box:
    def __init__(self, value):
        self.value, self.count = value, 0

    def exchange(self, value):
        self.count += 1
        value, self.value = self.value, value
        return value


class Pair(NamedTuple):
    first: object
    second: object


class Stop(Exception):
    pass


@contextlib.contextmanager
def counted(box):
    box.count += 1
    try:
        yield
    finally:
        box.count *= 2


def score(value):
    """A smooth function of all the numbers in it."""
    if isinstance(value, Box):
        return score(value.value)
    if isinstance(value, dict | list | tuple | deque):
        total = np.float64(0)
        for part in value.values() if isinstance(value, dict) else value:
            total += score(part)
        return total
    if not isinstance(value, np.ndarray | np.number | float | int | complex):
        return np.float64(0)
    numbers = np.ravel(value)
    if numbers.dtype.kind not in "fc":
        return np.float64(0)
    return np.sin((numbers.real + 2 * numbers.imag) * 0.1 + np.arange(len(numbers))).sum()
