"""Overlapping vectors are assigned in NumPy's order."""

import itertools

import numpy as np
import pytest
from support import BACKENDS, check, to_static

import vitrify


@pytest.mark.parametrize("backend", BACKENDS)
def test_any_starts_and_strides(backend):
    def move(x, a, b, c, d):
        x[a::b][:4] = x[c::d][:4]

    spec = vitrify.InputSpec([], np.int64)
    program = to_static(move, backend=backend).program(np.arange(24.0), *[spec] * 4)
    for bounds in itertools.product((9, 11, 14), (1, 2, 3, -1, -2), repeat=2):
        got, want = np.arange(24.0), np.arange(24.0)
        program(got, *map(np.array, bounds))
        move(want, *bounds)
        np.testing.assert_array_equal(got, want, err_msg=str(bounds))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_column_into_a_row_with_and_without_a_copy(backend):
    def turn(a, b):
        a[1, :] = a[:, 2]
        b[1, :] = b[:, 2].copy()

    tables = [np.arange(float(n * n)).reshape(n, n) for n in (4, 5, 9)]
    check(turn, [(table, table.copy()) for table in tables], backend)
