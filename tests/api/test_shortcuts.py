"""Calls that run no Python still see every change."""

import enum
import subprocess
import sys

import numpy as np
import pytest
from support import MIXED, assert_same, rand, to_static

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
    static = to_static(body)
    static(MIXED.copy(), 1)
    count, result = python_calls(static, MIXED.copy(), 1)
    assert count == 0
    assert_same(result, body(MIXED.copy(), 1))
    assert_same(static(rand(3), n=2), body(rand(3), 2))
    assert_same(static(MIXED.copy(), 2), body(MIXED.copy(), 2))
    assert_same(static(rand(4), 1), body(rand(4), 1))


def test_a_program_for_open_sizes_is_reached_without_python():
    static = to_static(lambda x: x.sum())
    for size in (3, 4, 5):
        static(rand(size))
    assert python_calls(static, np.ones(9)) == (0, 9)


@pytest.mark.parametrize("change", ["global", "builtin", "code", "cell", "disabled"])
def test_each_probe_notices(change, monkeypatch):
    shift = 1

    def body(x):
        return helper(x) + shift

    static = to_static(body)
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
    static = to_static(lambda x, i: x[i])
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


class Layer:
    gain = 3

    def __init__(self):
        self.weights, self.history, self.slotted = rand(3), [rand(3), 1], Slotted()

    def apply(self, x, shift=1):
        return x * self.weights * self.gain + self.history[0] + self.slotted.bias + shift


class Slotted:
    __slots__ = ("bias",)

    def __init__(self):
        self.bias = rand(3)


CHANGES = [
    lambda layer, patch: setattr(layer, "weights", layer.weights + 1),
    lambda layer, patch: setattr(layer, "weights", np.ones(1, int)),
    lambda layer, patch: setattr(layer, "gain", 5),
    lambda layer, patch: setattr(layer, "apply", np.negative),
    lambda layer, patch: setattr(layer, "__dict__", vars(layer) | {"weights": np.ones(3)}),
    lambda layer, patch: setattr(layer, "__class__", type("Louder", (Layer,), {"gain": 9})),
    lambda layer, patch: setattr(layer.slotted, "bias", np.ones(3)),
    lambda layer, patch: layer.history.reverse(),
    lambda layer, patch: patch.setattr(Layer, "gain", 4),
    lambda layer, patch: patch.setattr(Layer, "weights", property(lambda _: 2), raising=False),
    lambda layer, patch: patch.setattr(Layer.apply, "__defaults__", (7,)),
]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("is_argument", [False, True])
def test_attributes_are_read_without_python(change, is_argument, monkeypatch):
    layer = Layer()
    body = (lambda x, given: given.apply(x)) if is_argument else (lambda x, _: layer.apply(x))
    static, args = to_static(body), (rand(3), layer if is_argument else None)
    static(*args)
    assert python_calls(static, *args)[0] == 0
    change(layer, monkeypatch)
    assert_same(static(*args), body(*args))


def test_what_a_call_finds_is_not_kept():
    static, x, layer = to_static(Layer.apply), rand(3), Layer()
    static(layer, x)
    for lost in (lambda: layer.history.clear(), lambda: delattr(layer.slotted, "bias")):
        layer = Layer()
        count = sys.getrefcount(layer.weights), sys.getrefcount(layer)
        assert python_calls(static, layer, x)[0] == 0
        assert (sys.getrefcount(layer.weights), sys.getrefcount(layer)) == count
        lost()
        with pytest.raises((IndexError, AttributeError)):
            static(layer, x)


def test_decorating_loads_none_of_the_compiler():
    script = "import sys, vitrify; vitrify.to_static(abs); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"vitrify.ir", "vitrify.syntax", "vitrify.staging", "llvmlite"} & set(loaded)


def test_an_interrupt_while_a_guard_runs_is_not_lost():
    interrupts = []

    class Key(enum.Enum):
        SCALE = 1

        def __hash__(self):
            if interrupts:
                raise interrupts.pop()
            return 1

    settings = {Key.SCALE: 2}
    static = to_static(lambda x, key: x * settings[key])
    assert_same(static(MIXED, Key.SCALE), MIXED * 2)
    interrupts.append(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        static(MIXED, Key.SCALE)
    assert_same(static(MIXED, Key.SCALE), MIXED * 2)


def test_a_host_call_in_a_loop_runs_none_of_our_python():
    def walk(x):
        draws = np.random.default_rng(0)
        for _ in range(100):
            x = x + draws.random()
        return x

    static = to_static(walk)
    static(MIXED)
    count, result = python_calls(static, MIXED)
    assert_same(result, walk(MIXED))
    assert count < python_calls(walk, MIXED)[0] + 110  # one frame a call stands for the user's line
