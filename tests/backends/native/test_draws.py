"""Draws that native code makes itself leave the same numbers and state as NumPy's."""

import random
import sys
import threading

import numpy as np
import pytest
from support import to_static
from support.comparison import EXACT, assert_same_calls

BIT_GENERATORS = [np.random.MT19937, np.random.PCG64, np.random.Philox, np.random.SFC64]


def modern(g, a, b, n):
    return (
        *(g.random(), g.uniform(), g.uniform(a, b), g.standard_normal(), g.normal(a, scale=b)),
        *(g.lognormal(a, b), g.exponential(b), g.poisson(b), g.poisson(lam=40)),
        *(g.integers(n), g.integers(-3, high=n), g.integers(n * 2**40), g.integers(7, 8)),
    )


def legacy(g, a, b, n):
    return (
        *(g.rand(), g.random(), g.random_sample(), g.uniform(a, b), g.uniform(high=b)),
        *(g.randn(), g.standard_normal(), g.normal(a, b), g.exponential(b), g.exponential()),
        *(g.poisson(b), g.poisson(40), g.randint(n), g.randint(-3, n), g.randint(n * 2**40)),
    )


def repeat(draw, g, out, a, b, n):
    for i in range(len(out)):
        for j, number in enumerate(draw(g, a, b, n)):
            out[i, j] = number


STATIC = to_static(repeat)
KINDS = [(modern, np.random.Generator), (legacy, np.random.RandomState)]


def assert_same_draws(draw, generator, *parameters, raises=()):
    call = draw, generator, np.zeros((51, 15)), *parameters
    assert_same_calls(STATIC, repeat, [call], EXACT, raises=raises)


@pytest.mark.parametrize("bits", BIT_GENERATORS)
@pytest.mark.parametrize(("draw", "kind"), KINDS)
def test_streams(draw, kind, bits):
    assert_same_draws(draw, kind(bits(1)), -1.5, 2.25, 10)


@pytest.mark.parametrize(
    ("a", "b", "n"),
    [(0.0, 0.0, 1), (1.0, 0.5, 3), (-2.0, -0.0, 3), (0.0, np.nan, 3), (-np.inf, 1.0, 3), (0, 1, 0)],
)
@pytest.mark.parametrize(("draw", "kind"), KINDS)
def test_parameters_at_the_edge(draw, kind, a, b, n):
    assert_same_draws(
        draw, kind(np.random.PCG64(2)), float(a), float(b), n, raises=(ValueError, OverflowError)
    )


@pytest.mark.parametrize(("draw", "kind"), KINDS)
def test_usual_draws_run_no_python(draw, kind):
    def count_frames(rows):
        arguments, frames = (draw, kind(np.random.PCG64(0)), np.zeros((rows, 15)), 0.0, 1.0, 5), []
        STATIC(*arguments)
        sys.setprofile(lambda frame, event, _: frames.append(event))
        STATIC(*arguments)
        sys.setprofile(None)
        return len(frames)

    assert count_frames(200) < 200


def test_numpy_scalars_as_parameters():
    parameters = np.float32(0.1), np.int8(3), np.int64(9)
    assert_same_draws(legacy, np.random.RandomState(0), *parameters)


def test_global_streams_with_a_new_seed_in_the_loop():
    def walk(out):
        random.seed(1)
        for i in range(len(out)):
            if i % 5 == 0:
                np.random.seed(i)
            out[i] = np.random.randn() + np.random.randint(9) + random.random()
        return out

    np.testing.assert_array_equal(to_static(walk)(np.zeros(12)), walk(np.zeros(12)))


def total(g, n):
    result = 0.0
    for _ in range(n):
        result += g.random()
    return result


def test_a_subclass_keeps_its_method():
    class Loaded(np.random.Generator):
        def random(self):
            return 0.25

    static = to_static(total)
    assert static(np.random.default_rng(0), 8) == total(np.random.default_rng(0), 8)
    assert static(Loaded(np.random.PCG64(0)), 8) == 2


def test_a_draw_waits_for_the_thread_that_has_the_lock():
    static, g, results = to_static(total), np.random.default_rng(0), []
    static(np.random.default_rng(1), 3)
    drawing = threading.Thread(target=lambda: results.append(static(g, 3)))
    with g.bit_generator.lock:
        drawing.start()
        drawing.join(0.1)
        assert not results
    drawing.join()
    assert results == [total(np.random.default_rng(0), 3)]
