"""Factorisations that native code makes itself agree with NumPy's, errors included."""

import numpy as np
import pytest
from support import to_static
from support.comparison import EXACT, Rounding, assert_same
from support.graphs import staged

from vitrify.backends import native


def cholesky(a):
    return np.linalg.cholesky(a)


def solve(a, b):
    return np.linalg.solve(a, b)


def noise(shape, dtype):
    rng = np.random.default_rng(0)
    return rng.normal(size=shape) + (1j * rng.normal(size=shape) if dtype is complex else 0)


def assert_same_array(found, expected, rounding):
    assert found.flags.owndata
    assert_same(found, expected, rounding)


def test_lapack_is_called_directly():
    assert "lapack_dpotrf" in native.optimised_ir(staged(cholesky, np.eye(3)))
    assert "lapack_dgetrf" in native.optimised_ir(staged(solve, np.eye(9), np.ones((9, 2))))


@pytest.mark.parametrize("dtype", [float, complex])
def test_cholesky_has_numpys_bits(dtype):
    static = to_static(cholesky)
    for side in (37, 2, 150, 0):
        root = noise((side, side), dtype)
        a = root @ root.conj().T + np.eye(side) + np.triu(root, 1)
        for laid_out in (a, np.asfortranarray(a)):
            assert_same_array(static(laid_out), cholesky(laid_out), EXACT)
    for wrong in (-np.eye(5, dtype=dtype), np.ones((4, 5), dtype)):
        with pytest.raises(np.linalg.LinAlgError):
            static(wrong)


@pytest.mark.parametrize("dtype", [float, complex])
def test_solve(dtype):
    static = to_static(solve)
    for side, columns in [(7, (35,)), (96, (3,)), (97, (4,)), (2, (0,)), (20, ())]:
        a, b = noise((side, side), dtype).T, np.asfortranarray(noise((side, *columns), dtype))
        assert_same_array(static(a, b), solve(a, b), Rounding(1e5))  # times the condition number
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        static(np.ones((3, 3), dtype).T, np.ones((3, 2), dtype, "F"))
    with pytest.raises(ValueError, match="mismatch"):
        static(np.eye(3, dtype=dtype).T, np.ones((4, 2), dtype, "F"))
