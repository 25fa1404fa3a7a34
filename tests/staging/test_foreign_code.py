"""Operators, properties and builtins may run the user's code by way of an opaque object."""

import collections

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator
from support import BACKENDS, MIXED, assert_same, host_calls, to_static

import vitrify

COUNT = 0


def counted(result=1.0):
    global COUNT
    COUNT += 1
    return result


class Counting:
    mass = property(lambda self: counted())
    __add__ = __radd__ = __lt__ = lambda self, other: counted()

    def __bool__(self):
        return counted(True)

    def __format__(self, specification):
        return counted("text")

    def __iter__(self):
        return counted(iter((1, 2)))


class Plain:
    mass = property(lambda self: counted())


def objects():
    return np.array([Counting(), Counting()], dtype=object)


def unpack(things):
    first, second = things[0]


def keep_and_read(items):
    items.append(Plain())
    return items[-1].mass


USES = {
    "operator": (objects, lambda things: things + 1),
    "property": (objects, lambda things: things[0].mass),
    "truth": (objects, lambda things: 1 if things[0] else 0),
    "format": (objects, lambda things: f"{things[0]}"),
    "unpacking": (objects, unpack),
    "library function": (objects, np.sum),
    "inside a list": (objects, lambda things: sum([things[0], things[1]])),
    "sort": (objects, lambda things: sorted([things[0], things[1]])),
    "item": (lambda: collections.deque([Counting()]), lambda items: items[0].mass),
    "item that it made": (collections.deque, keep_and_read),
    "factory": (lambda: collections.ChainMap(collections.defaultdict(counted)), lambda d: d["a"]),
    "callback": (lambda: LinearOperator((6, 6), counted, dtype=float), lambda a: a @ MIXED),
}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", USES)
def test_what_such_code_changes_is_read_again(name, backend):
    make, use = USES[name]

    def function(x, thing):
        before = COUNT
        use(thing)
        return x * (COUNT - before)

    expected = function(MIXED, make())
    assert expected.any()
    for static in (to_static(function, backend=backend), vitrify.to_static(function)):
        for _ in range(3):
            assert_same(static(MIXED, make()), expected)


def test_a_program_for_numbers_is_not_used_for_objects():
    def function(x, things):
        things + 1
        return x * COUNT

    static = to_static(function)
    static(MIXED, np.ones(2, np.float16))
    before = COUNT
    assert_same(static(MIXED, objects()), MIXED * (before + 2))


@pytest.mark.parametrize("thing", [np.ones(6, np.float16), csr_array(np.eye(6)), np.ma.ones(6)])
def test_numbers_alone_run_no_such_code(thing):
    program = to_static(lambda x, thing: (thing * 2, x * COUNT)).program(MIXED, thing)
    assert not any("COUNT" in call for call in host_calls(program))
