"""What a variable names lives as long as it does eagerly, where that shows."""

import ctypes
import gc
import os
import tempfile
import weakref

import numpy as np
import pytest
from support import assert_same_calls, needs_machine_code, to_static

import vitrify

pytestmark = pytest.mark.filterwarnings("ignore:This runs as Python")
CALLS = [(np.arange(1.0, 5),), (np.arange(2.0, 6),), (np.arange(1.0, 8),)]


def work(x):
    total = 0.0
    for i in range(len(x)):
        for j in range(200):
            total += x[i] * j
    return total


class Guard:
    def __init__(self):
        print("start")

    def __del__(self):
        print("end")


def in_a_folder(x):
    folder = tempfile.TemporaryDirectory()
    path = os.path.join(folder.name, "x.npy")
    np.save(path, x * work(x))
    return np.load(path)


def at_an_address(x):
    doubled = x * 2
    address = doubled[1:].ctypes.data
    out = np.zeros(len(x)) + work(x)
    ctypes.memmove(out.ctypes.data, address, 16)
    return out


def perhaps_rebound(x):
    doubled = x * 2
    address = doubled.ctypes.data
    if x[0] < 0:
        doubled = x * 3
    others = [np.full(len(x), 7.0) for _ in range(3)]
    return ctypes.c_double.from_address(address).value, others


def weakly(x):
    doubled = x * 2
    reference = weakref.ref(doubled)
    return work(x), reference() is None


def guarded(x):
    _guard = Guard()
    print(work(x))


def rebound(x):
    _guard = Guard()
    print(work(x))
    _guard = None
    print("after")


def in_a_callee(x):
    guarded(x)
    print("after")


def in_a_branch(x):
    if x[0] > 1:
        _guard = Guard()
        print(work(x))


def never_named(x):
    Guard()
    print(work(x))


class Workspace:
    def __init__(self):
        self.folder = tempfile.TemporaryDirectory()


def in_an_object(x):
    space = Workspace()
    path = space.folder.name
    return work(x), os.path.exists(path)


def before_an_error(x):
    if x[0] > 1:
        _guard = os.getcwd(), object()
        raise ValueError
    return work(x)


def closed_at_once(x):
    folder = tempfile.TemporaryDirectory()
    path = os.path.join(folder.name, "x.txt")
    open(path, "w").write(str(work(x)))  # noqa: SIM115
    return os.path.getsize(path)


def before_a_python_line(x):
    _guard = Guard()
    total = work(x)
    print(total, max(0.0, *x[x > 0]))


def collecting(static):
    """A call that compiles may leave its frame in a cycle."""

    def call(x):
        try:
            return static(x)
        finally:
            gc.collect()

    return call


WHOLE = [
    in_a_folder,
    at_an_address,
    perhaps_rebound,
    weakly,
    guarded,
    rebound,
    in_a_callee,
    in_a_branch,
    never_named,
    closed_at_once,
    in_an_object,
    before_an_error,
]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("function", [*WHOLE, before_a_python_line])
def test_by_default(function):
    assert_same_calls(collecting(vitrify.to_static(function)), function, CALLS)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@needs_machine_code
@pytest.mark.parametrize("function", WHOLE)
def test_as_one_graph(function):
    assert_same_calls(collecting(to_static(function)), function, CALLS)
