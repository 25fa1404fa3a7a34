"""Neighbouring results share one loop nest, and nothing sees one before it is filled."""

import numpy as np
import pytest
from support.eager_runs import assert_like_eager, kernel_count


def sharing_a_costly_value(x, y):
    t = np.exp(x)
    return t + y, t * y


def one_from_another(x, y):
    a = x * y
    return a, a > 0, np.sqrt(abs(a) + y[0, 0])


def stepping(x, y):
    for _ in range(3):
        pull = np.sin(x)
        x, y = x + 0.1 * y - pull, y - pull
    return x, y


def through_a_view(x, y):
    a = x * y
    return a, a[::-1] + x, a[:1] + x


def read_in_between(x, y):
    a = x * y
    return a, x + a[2, 3], x - a.sum(), y + np.full_like(a, 2)


def written_in_between(x, y):
    a = np.exp(x)
    b = a + y
    x += 1
    return b, a + x


def shared_with_a_later_use(x, y):
    t = np.exp(x)
    return t + y, t * y, t.max(0)


def of_other_layouts(x, y):
    square = x[:, :40]
    return square * 2, square.T * 3


def failing_in_between(x, y):
    a = x * y
    try:
        b = np.exp(a)
        return a, b + y[int(x[0, 0] * 0) + 99], b
    except IndexError:
        return a, x, y


JOINED = [sharing_a_costly_value, one_from_another, stepping]
OTHERS = [
    *(through_a_view, read_in_between, written_in_between),
    *(shared_with_a_later_use, of_other_layouts, failing_in_between),
]


def inputs(width):
    return list(np.random.default_rng(0).normal(size=(2, 40, width)))


@pytest.mark.parametrize("function", JOINED + OTHERS)
def test_like_eager(function):
    assert_like_eager(function, inputs(43))
    assert_like_eager(function, [np.asfortranarray(x) for x in inputs(700)])


@pytest.mark.parametrize("function", JOINED[:2])
def test_one_kernel(function):
    assert kernel_count(function, *inputs(43)) == 1
