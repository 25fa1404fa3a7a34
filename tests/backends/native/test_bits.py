"""The user's own `+ - * /` and `sqrt` give eager's bits."""

import math

import numpy as np
import pytest
from support import assert_same_calls, to_static
from support.comparison import EXACT


def products_cancel(a, b):
    return a * b - b * a, a * b + a, (a * b) * 2 - b, math.sqrt(a[0, 0] * a[0, 0] + 1)


def total_of_costly_terms(a, b):
    total, row = 0.25, a.reshape(-1)
    for i in range(len(row)):
        total -= np.sqrt(abs(row[i])) / 3
    return total


def total_in_memory(a, b):
    for i in range(len(a)):
        for k in range(a.shape[1]):
            b[i, 0] += a[i, k] * 0.3


def columns_added(a, b):
    gram = np.full((len(a), len(a)), 0.1, a.dtype)
    for i in range(len(a)):
        for k in range(a.shape[1]):
            gram[i, : i + 1] += 1.7 * b[i, k] * a[: i + 1, k] + b[: i + 1, k]
    return gram


def columns_of_what_is_written(a, b):
    for i in range(len(a)):
        for k in range(1, a.shape[1]):
            a[:, 0] -= b[i, k] * a[:, k]


def product_by_hand(a, b):
    out = np.zeros((len(a), len(b)), a.dtype)
    for i in range(len(a)):
        for j in range(len(b)):
            total = out[i, j]
            for k in range(a.shape[1]):
                total += a[i, k] * b[j, k]
            out[i, j] = total
    return out


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "function",
    [
        *(products_cancel, total_of_costly_terms, total_in_memory, columns_added),
        *(columns_of_what_is_written, product_by_hand),
    ],
)
def test_order_and_roundings_are_kept(function, dtype):
    random = np.random.default_rng(0)
    shapes = (19, 14), (19, 14), (11, 9), (1, 30), (21, 1), (40, 13)
    calls = [tuple(random.normal(size=(2, *shape)).astype(dtype).copy()) for shape in shapes]
    assert_same_calls(
        to_static(function), function, [(a.copy(), b.copy()) for a, b in calls], EXACT
    )
