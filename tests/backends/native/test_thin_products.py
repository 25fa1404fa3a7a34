"""A tiny matrix times a long one is right, and calls no BLAS."""

import numpy as np
import pytest
from support.eager_runs import assert_like_eager, llvm_ir


def on_both_sides(points, matrix):
    by_columns = matrix.T @ points.T, matrix.T @ np.ascontiguousarray(points.T)
    return points @ matrix, points.reshape(9, 111, 3) @ matrix, *by_columns


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_thin_products(dtype):
    random = np.random.default_rng(0)
    points, matrix = random.normal(size=(999, 3)), random.normal(size=(3, 2))
    turn = 1 + 2j if dtype is np.complex128 else 1
    case = (points * turn).astype(dtype), (matrix / turn).astype(dtype)
    assert "gemm" not in llvm_ir(on_both_sides, *case)
    assert_like_eager(on_both_sides, case)
