"""Classes and context managers that generated programs import, so that all runs share them."""

import contextlib
from typing import NamedTuple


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
