"""Products with a long inner size are as accurate as NumPy's, whichever kernel makes them."""

import numpy as np
import pytest
from support import to_static


def plain(a, b):
    return a @ b


def fused(a, b):
    return (a * 2) @ (b * 2)


def strided(a, b):
    return a[:, ::3] @ b[::3]


def joined(a, b):
    return np.concatenate([a[:5], np.abs(a[5:])]) @ (b - b.max(-1, keepdims=True))


def sized(shape, depth):
    return tuple(depth if size is None else size for size in shape)


def with_open_sizes(function, shapes, dtype, order):
    static = to_static(function)
    for more in (2, 3):
        static(*(np.ones(np.add(sized(shape, 5), more), dtype, order) for shape in shapes))
    return static


def small_integers(shape, dtype, order):
    real, imaginary = np.random.default_rng(shape).integers(-3, 4, (2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype, order)


CASES = [
    (fused, [(None,), (2, None, 8)], "C"),
    (fused, [(None,), (None, 3)], "C"),
    (fused, [(None,), (None, 16)], "C"),
    (fused, [(None,), (None, 1)], "C"),
    (plain, [(None,), (None, 1)], "C"),
    (plain, [(2, 1, None), (2, None, 1)], "C"),
    (fused, [(3, None), (None,)], "F"),
    (fused, [(1, None), (None,)], "C"),
]


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
@pytest.mark.parametrize(("function", "shapes", "order"), CASES)
def test_the_error_does_not_grow(function, shapes, order, dtype, is_open):
    static = to_static(function)
    if is_open:
        static = with_open_sizes(function, shapes, dtype, order)
    depth = 100_003
    a, b = (np.full(sized(shape, depth), 0.7, dtype, order) for shape in shapes)
    term = function(*(np.full(sized(shape, 1), 0.7, dtype) for shape in shapes))
    np.testing.assert_allclose(static(a, b), term * depth, rtol=4 * np.finfo(dtype).eps)
    for length in (depth, 0, 31, 32, 127, 128, 131) if is_open else (depth,):
        a, b = (small_integers(sized(shape, length), dtype, order) for shape in shapes)
        np.testing.assert_array_equal(static(a, b), function(a, b), strict=True)


def test_strided_rows_times_a_vector_stay_accurate():
    a = np.full((9, 300_000), 0.1, np.float32)
    np.testing.assert_allclose(to_static(strided)(a, a[0].copy()), 1000, rtol=1e-6)


@pytest.mark.parametrize("function", [fused, joined])
@pytest.mark.parametrize("stack", [(), (2,)])
def test_wide_results_and_infinities(function, stack, capfd):
    static = to_static(function)
    for depth, width in [(130, 9), (133, 4097), (201, 0 if function is fused else 1), (129, 9000)]:
        a, b = (small_integers(shape, float, "C") for shape in [(depth,), (*stack, depth, width)])
        a[7], b[..., 7, :1] = 1, -np.inf
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(static(a, b), function(a, b), strict=True)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("order", "CF")
def test_a_side_that_turns_out_to_be_one(order, dtype):
    static = with_open_sizes(plain, [(3, None), (None, 3)], dtype, order)
    for rows, columns in [(1, 5), (5, 1), (1, 1)]:
        a, b = (small_integers(shape, dtype, order) for shape in [(5, 1000), (1000, 5)])
        a, b = a[:rows], b[:, :columns]
        np.testing.assert_array_equal(static(a, b), a @ b, strict=True)
        a, b = (np.full_like(x, 0.7) for x in (a, b))
        np.testing.assert_allclose(static(a, b), a @ b, rtol=16 * np.finfo(dtype).eps)
