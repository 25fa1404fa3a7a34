"""The builtin `sum` has eager's bits, though each Python rounds it in a way of its own."""

import enum
import math
import operator
import random
from fractions import Fraction

import numpy as np
import pytest
from support import BACKENDS, assert_same_calls, case, to_static
from support.comparison import EXACT

import vitrify
from vitrify.staging.prelude import sums

CANCELLING = np.array([1e16, 1.0, -1e16, 0.1, 0.2, 0.3, 1e-9])
ROWS = (
    *(CANCELLING, CANCELLING[::-1].copy(), np.full(10, 0.1), np.zeros(0), np.array([-0.0])),
    *(np.array([1e308, 1e308, 1.0]), np.array([1.0, math.inf, 0.1]), np.array([0.1, math.nan])),
)
bits = {"rounding": EXACT}


class Level(enum.IntEnum):
    HIGH = 3


def model(items, start):
    if sums.IS_COMPENSATED:
        return sums.compensated_total(items, start, operator.call)
    return sums.plain_total(items, start)


def test_the_model_of_sum_is_sum():
    numbers = [1e16, -1e16, 0.1, 0.7, 1.0, 3, True, Level.HIGH, 2**62, -(2**62), 2**70, -(2**70)]
    others = [1e16j, -1e16j, 0.1 + 0.3j, np.float64(0.3), Fraction(1, 3), math.inf, -0.0]
    choose = random.Random(0).choices
    for _ in range(20_000):
        start, *items = choose([0, *numbers, *others], [20] + [4] * 12 + [1] * 7, k=7)
        assert repr(model(items, start)) == repr(sum(items, start)), (items, start)


@case(*ROWS, **bits)
def test_python_floats(x):
    return sum(float(v) for v in x), sum([float(v) * 2 for v in x], 0.5)


@case(*ROWS, **bits)
def test_numpys_floats(x):
    return sum(x), sum((v for v in x), 0.5)


@case(*ROWS, **bits)
def test_ints_among_floats(x):
    return sum(float(v) if abs(v) > 2 or v < 0.5 else i for i, v in enumerate(x))


@case(*ROWS, **bits)
def test_a_numpy_float_among_pythons(x):
    return sum(v if i == 4 else float(v) for i, v in enumerate(x))


@case(*ROWS[:5], **bits)
def test_complex_numbers(x):
    return sum(complex(float(v), -float(v)) for v in x), sum((float(v) for v in x), 1j)


@case((1e16, 1.0), (0.1, 0.2), **bits)
def test_a_few_floats(a, b):
    return sum([a, b, -a, 0.3]), sum((a, b, -a), True), sum([2**70, a, b, -a, -(2.0**70)])


@pytest.mark.parametrize("backend", BACKENDS)
def test_objects_that_are_floats(backend):
    def total(texts):
        return sum(parse(text) for text in texts.split())

    parse = vitrify.not_to_static(lambda text: float(text))
    assert_same_calls(to_static(total, backend=backend), total, [("1e16 1 -1e16",)], EXACT)


def test_other_sums_keep_no_errors():
    def total(x):
        return sum(x), sum(i * i for i in range(len(x))), sum(x * v for v in x)

    program = to_static(total).program(vitrify.InputSpec([None], np.float64)).optimized()
    assert "isfinite" not in str(program) and "absolute" not in str(program)
