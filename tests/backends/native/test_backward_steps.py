"""Short loops that run backwards, at lengths for which LLVM's vectoriser can abort."""

import numpy as np
import pytest
from support import to_static
from support.comparison import assert_same_calls


def store(x, y):
    y[::-1] = x


def load(x, y):
    return x[::-1] + y


def overlap(x, y):
    y[::-1] += y


def element_by_element(x, y):
    backwards = y[::-1]
    for i in range(len(x)):
        backwards[i] = x[i]


def pairs(x, y):
    for i in range(len(x) // 2):
        y[i] = x[len(x) - 1 + i * -2] * x[i * -2 - 2 + len(x)]


@pytest.mark.parametrize("function", [store, load, overlap, element_by_element, pairs])
@pytest.mark.parametrize("dtype", ["i2", "f4", "f8"])
@pytest.mark.parametrize("length", [22, 28, 60])
def test_it_compiles(function, dtype, length):
    x = np.arange(length, dtype=dtype)
    assert_same_calls(to_static(function), function, [(x, x * 3)])


def test_sums_of_negative_products_wrap_as_numpys_do():
    def sums(x, k):
        return [(k + v * -2, v * -4 + k, v * -8 - k, k - v * -2, v * -2 + v * -4) for v in x]

    x = np.array([0, 7, -3, 2**62, -(2**63), 2**63 - 1])
    with np.errstate(over="ignore"):
        assert_same_calls(to_static(sums), sums, [(x, np.int64(5))])
