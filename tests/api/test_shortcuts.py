"""Calls that run no Python still see every change."""

import sys

import numpy as np
import pytest
from support import MIXED, assert_same, rand

import vitrify

SCALE = 2


def python_calls(function, *args):
    entered = []
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code))
    try:
        result = function(*args)
    finally:
        sys.setprofile(None)
    return len(entered), result


def helper(x):
    return abs(x) * SCALE


@pytest.mark.parametrize(
    "body", [lambda x, n: helper(x)[n], lambda x, n: (x + n, np.sum(x)), lambda x, n: x.fill(n)]
)
def test_a_warm_call_runs_no_python(body):
    static = vitrify.to_static(body)
    static(MIXED.copy(), 1)
    count, result = python_calls(static, MIXED.copy(), 1)
    assert count == 0
    assert_same(result, body(MIXED.copy(), 1))
    assert_same(static(rand(3), n=2), body(rand(3), 2))
    assert_same(static(MIXED.copy(), 2), body(MIXED.copy(), 2))
    assert_same(static(rand(4), 1), body(rand(4), 1))


def test_a_program_for_open_sizes_is_reached_without_python():
    static = vitrify.to_static(lambda x: x.sum())
    for size in (3, 4, 5):
        static(rand(size))
    assert python_calls(static, np.ones(9)) == (0, 9)


@pytest.mark.parametrize("change", ["global", "builtin", "code", "cell", "disabled"])
def test_each_probe_notices(change, monkeypatch):
    shift = 1

    def body(x):
        return helper(x) + shift

    static = vitrify.to_static(body)
    static(MIXED)
    assert python_calls(static, MIXED)[0] == 0
    if change == "global":
        monkeypatch.setitem(globals(), "SCALE", 3)
    elif change == "builtin":
        monkeypatch.setitem(globals(), "abs", np.negative)
    elif change == "code":
        monkeypatch.setattr(helper, "__code__", (lambda x: -x).__code__)
    elif change == "cell":
        shift = 5
    vitrify.enable_to_static(change != "disabled")
    try:
        count, result = python_calls(static, MIXED)
    finally:
        vitrify.enable_to_static(True)
    assert count > 0
    assert_same(result, body(MIXED))


def test_errors_and_references():
    static = vitrify.to_static(lambda x, i: x[i])
    x, index = rand(3), np.array(1)
    static(x, index)
    counts = sys.getrefcount(x), sys.getrefcount(NotImplemented)
    for _ in range(100):
        static(x, index), static(x[:2], index)
    assert sys.getrefcount(x) == counts[0] and abs(sys.getrefcount(NotImplemented) - counts[1]) < 50
    with pytest.raises(IndexError):
        static(x, np.array(7))
    with np.errstate(all="raise"), pytest.raises(vitrify.StagingError):
        static(x, index)
