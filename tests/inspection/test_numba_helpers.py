import numpy as np
import pytest

import vitrify


def test_a_helper_under_njit_is_pointed_out():
    helper = pytest.importorskip("numba").njit(lambda value: 2 * value)

    def total(x):
        result = 0.0
        for value in x:
            result += helper(value)
        return result

    assert "Remove Numba's decorator" in vitrify.to_static(total).explain(np.ones(300))


def test_a_helper_beside_native_code_is_pointed_out():
    helper = pytest.importorskip("numba").njit(lambda x: x.sum())
    static = vitrify.to_static(lambda x: helper(np.tanh(x) * x))
    assert "Remove Numba's decorator" in static.explain(np.ones(100_000))
