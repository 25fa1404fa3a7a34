"""Concatenations on their way to a store are never made, and the values stay right."""

import numpy as np
import pytest
from support.eager_runs import assert_like_eager, llvm_ir


def laplacian(a, b):
    b[...] = np.roll(a, 1, 0) + np.roll(a, -1, 0) + np.roll(a, 1, 1) + np.roll(a, -1, 1) - 4 * a


def diagonal_neighbours(a, b):
    b[...] = np.roll(np.roll(a * 2, 3, 0), -2, 1) - np.roll(a, (-1, 1), (0, 1)) * a[0]


def trimmed(a, b):
    wide = np.concatenate([a[:, :1], a[:, :0], a, a[:, -1:]], axis=1)
    b[...] = wide[:, 2:] - wide[:, :-2]


def in_place(a, b):
    a += np.roll(a, 1, 1) - np.roll(a, -1, 0)


def too_many_cuts(a, b):
    return sum(np.roll(a, (n, 2 * n), (0, 1)) for n in range(1, 7))


def with_other_kinds(a, b):
    shifted = np.roll(a, 5, 1) - b
    picked = np.roll(a, 1, 0) + b[np.arange(len(b))[::-1]]
    return (
        shifted / shifted.max(1, keepdims=True),
        picked,
        np.roll(b, 1, 0).T + 1,
        np.roll(a, 2, 1).sum(),
    )


def row_broadcast(a, b):
    return np.stack([a, b]) * np.roll(a, 1, 0), np.vstack([a[:1], b[:9], a[10:]])[::2] + 1


FUSED = [laplacian, diagonal_neighbours, trimmed]
CASE = np.random.default_rng(0).normal(size=(2, 150, 130))


@pytest.mark.parametrize(
    "function", [*FUSED, in_place, too_many_cuts, with_other_kinds, row_broadcast]
)
def test_values(function):
    assert_like_eager(function, list(CASE))


@pytest.mark.parametrize("function", [*FUSED, too_many_cuts])
def test_nothing_is_joined_in_memory(function):
    allocates = "PyArray_NewFromDescr" in llvm_ir(function, *CASE)
    assert allocates == (function not in FUSED)


def flattened(a, b):
    b[:75] = (a * a + 1).reshape(75, 2, 130)[:, 1] * (a - 2).argmax()


def flattened_with_a_broadcast(a, b):
    b[...] = (a * b[0]).reshape(130, 150).T + (a.T * 2).reshape(150, 130)
    return np.arange(a.size).reshape(a.shape) * np.ones(a.size).reshape(a.shape)


def test_reshaping_stores_nothing_where_all_is_in_c_order():
    assert "PyArray_NewFromDescr" not in llvm_ir(flattened, *CASE)
    assert_like_eager(flattened, list(CASE))
    assert_like_eager(flattened_with_a_broadcast, list(CASE))
