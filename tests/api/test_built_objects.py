"""Objects that a program makes are put together as their classes would have left them."""

import dataclasses

import pytest
from support import MIXED, assert_same, to_static


class Plain:
    def __init__(self, value):
        self.first = value
        if value > 0:
            self.second = -value


class Slotted(Plain):
    __slots__ = ("second",)


class Doubling:
    def __init__(self, value):
        self.first = value

    @property
    def first(self):
        return self.__dict__["first"]

    @first.setter
    def first(self, value):
        self.__dict__["first"] = 2 * value


@dataclasses.dataclass(frozen=True)
class Frozen:
    first: float
    second: int = 3


def parts(thing):
    return type(thing), vars(thing), getattr(thing, "second", None)


@pytest.mark.parametrize("cls", [Plain, Slotted, Doubling, Frozen])
def test_instances_alone_and_in_lists(cls):
    def made(x):
        return [cls(x[0]), cls(-x[0])], [cls(abs(value) + 1) for value in x]

    got, want = ([list(map(parts, group)) for group in f(MIXED)] for f in (to_static(made), made))
    assert_same(got, want)
