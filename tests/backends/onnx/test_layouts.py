"""What follows a layout or a flag at run time still exports, though a model has neither."""

import numpy as np
import pytest
from support.onnx_runs import check
from support.snippets import define

CASES = [
    "np.pad(x, 1), np.pad(x, 1, 'edge'), np.delete(x, 1, 1), np.round(x, 1), np.roll(x, 1, 0)",
    "np.asfortranarray(x), np.cumulative_sum(x, axis=0, include_initial=True), *np.nonzero(x > 2)",
    "np.einsum('ij,kj->ki', x, x), np.einsum('ij,kj,kl', x, x, x, optimize=True)",
    "np.einsum('...j,kj->k...', x > 2, x.astype(np.int32), optimize=True)",
    "np.add.at(x, [0, 0], 1); np.copyto(x[1:], x[:-1], where=x[0] > 1); return x ** x[:, 1:2]",
    "a, b = np.broadcast_arrays(x[0], x[:, :1]); return a * b",
    "return np.array([i for i in range(len(x))])",
]


@pytest.mark.parametrize("code", CASES)
def test_model_gives_the_eager_values(code):
    calls = [np.arange(rows * 3.0).reshape(rows, 3) / 2 for rows in (2, 4)]
    check(define(code, ("x",)), calls)
