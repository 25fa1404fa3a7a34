"""Each way of making a matrix product gives NumPy's result, and is taken where it should be."""

import numpy as np
import pytest
from support import to_static
from support.comparison import EXACT, assert_same_calls
from support.graphs import numbers, op_names, sketch, staged

from vitrify.backends import native
from vitrify.backends.native.passes import restructure_loops
from vitrify.passes import optimize


def product(s, a, b):
    return [s.matmul(a, b)]


def irregular(shape, dtype=np.float64):
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(dtype)


def assert_eager(static, *calls, raises=()):
    assert_same_calls(static, static.__wrapped__, calls, EXACT, raises=raises)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("side", ["left", "right"])
def test_matrix_and_vector_of_any_size(dtype, side):
    def operands(rows, columns, step=1):
        matrix = irregular((rows, columns), dtype)
        vector = irregular((step * (rows if side == "left" else columns),), dtype)[::step]
        return (vector, matrix) if side == "left" else (matrix, vector)

    run = native.compile_graph(sketch(product, *operands(3, 3, 2), is_open=True))
    for sizes in [(0, 5), (5, 0), (1, 1), (4, 9), (7, 33), (301, 1203), (9, 4100), (4100, 9)]:
        for a, b in (operands(*sizes), operands(*sizes, 2)):
            np.testing.assert_array_equal(run(a, b)[0], a @ b)


def test_a_zero_factor_keeps_infinities_and_nans():
    matrix, zeros = irregular((20, 20)), np.zeros(20)
    matrix[3, 5], matrix[9, 2] = np.inf, np.nan
    assert_eager(to_static(lambda m, v: (m @ v, v @ m, 0.0 * m.T @ v)), (matrix, zeros))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_few_rows(dtype):
    graph = sketch(product, *[irregular((2, 2), dtype)] * 2, is_open=True)
    run = native.compile_graph(graph)
    for rows, depth, columns in [(1, 256, 256), (3, 530, 301), (16, 257, 1499), (17, 300, 300)]:
        a, b = irregular((rows, depth), dtype), irregular((depth, columns), dtype)
        np.testing.assert_array_equal(run(a, b)[0], a @ b)


@pytest.mark.parametrize("dtype", [np.float64, np.complex64])
def test_a_matrix_times_its_transpose(dtype):
    def gram(s, a):
        swapped = s.transpose(a, axes=(0, 2, 1))
        return [s.matmul(a, swapped), s.matmul(swapped, a)]

    a = numbers((2, 37, 50), dtype)
    assert "syrk" in native.optimised_ir(sketch(gram, a))
    for x in (a, a[:, ::2, ::-1]):
        found = native.compile_graph(sketch(gram, x, is_open=x is not a))(x)
        np.testing.assert_equal(found, (x @ x.mT, x.mT @ x))


def chained(a, x, y):
    return a.T @ (a @ x)


def both_sides(a, x, y):
    return y @ a, a @ x


def gradient(a, x, y):
    slope = np.where(y > 0, np.floor(9 / (1 + np.exp(-(a @ x) / 64))), 2) - y.astype(np.float32)
    return slope, slope @ a


def chained_by_columns(a, x, y):
    return a @ (y @ a + 1)


def offset_changes(a, x, y):
    first = a @ x + y
    y += 1
    return first @ a


def write_in_between(a, x, y):
    first = a @ x
    x += 1
    return first, y @ a


def matrix_changes(a, x, y):
    first = a @ x
    a[0, 0] += 1
    return first, y @ a


def vector_changes(a, x, y):
    first = a @ x
    first += 1
    return first @ a


PAIRED = [chained, both_sides, gradient, write_in_between]


@pytest.mark.parametrize(
    "function", [*PAIRED, chained_by_columns, offset_changes, matrix_changes, vector_changes]
)
def test_one_pass_for_two_products(function):
    def inputs(rows, columns, extra=0):
        return irregular((rows, columns)), irregular((columns,)), irregular((rows + extra,))

    names = op_names(restructure_loops(optimize(staged(function, *inputs(300, 257)))))
    assert ("both_ways" in names) == (function in PAIRED)
    static = to_static(function)
    sizes = [(300, 257), (1031, 300), (256, 300), (5, 7), (300, 300, 1)]
    assert_eager(static, *(inputs(*each) for each in sizes))


def triangle(a, w, out, low, high):
    for i in range(low, high):
        out[i, i + 1 :] = a[:, i] @ w[:, i + 1 : 150]


def recurrence(a, w, out, low, high):
    total = 0.0
    for i in range(low, high):
        line = w.T @ a[:, i]
        line += out[i - 1]
        out[i] = line
        total += line[0]
    return total


def feeds_back(a, w, out, low, high):
    for i in range(low, high):
        a[0, i + 1] = (a[:, i] @ w)[0]


@pytest.mark.parametrize("function", [triangle, recurrence, feeds_back])
def test_products_of_many_trips_are_made_together(function):
    def inputs(depth, extra=0):
        return irregular((depth, 140)), irregular((depth + extra, 150)) % 2, np.zeros((145, 150))

    names = op_names(restructure_loops(optimize(staged(function, *inputs(70), 0, 130))))
    assert names.count("for") == (1 if function is feeds_back else 2)
    static = to_static(function)
    for arrays in (inputs(70), inputs(64), inputs(5), inputs(70, 1)):
        limits = [(0, 130), (3, 67), (-4, 9), (100, 145), (9, 2)]
        assert_eager(static, *((*arrays, *bounds) for bounds in limits))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
def test_small_matrices(dtype):
    def products(s, a, b, c):
        swapped = s.transpose(a, axes=(1, 0))
        return [s.matmul(a, b), s.matmul(swapped, a), s.matmul(c, b), s.matmul(a, s.matmul(b, c))]

    a, b, c = numbers((3, 5), dtype), numbers((2, 1, 5, 7), dtype), numbers((4, 7, 5), dtype)
    found = native.compile_graph(sketch(products, a, b, c))(a, b, c)
    np.testing.assert_equal(found, (a @ b, a.T @ a, c @ b, a @ (b @ c)))


def growing_dots(x, y, at, lengths):
    out = np.zeros((len(lengths), 4), x.dtype)
    for i in range(len(lengths)):
        n = lengths[i]
        out[i, 0] = x[:n] @ y[:n]
        out[i, 1] = x[:n][::-1] @ y[:n]
        out[i, 2] = x[: 2 * n : 2] @ y[:n]
        out[i, 3] = x[:n] @ y[at[:n]]
    return out


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_dots_of_every_length(dtype):
    x, y = irregular((20000,), dtype), irregular((10000,), dtype)
    at, lengths = irregular((9000,), np.int32), np.array([*range(70), 8192, 8193])
    static = to_static(growing_dots)
    assert_eager(static, (x, y, at, lengths))
    x[5] = np.inf
    assert_eager(static, (x, y, at, lengths))
    for position in (0, 2, 5, 31, 40):
        wrong = at.copy()
        wrong[position] = len(y)
        assert_eager(static, (x, y, wrong, np.full_like(lengths, position + 1)), raises=IndexError)


def test_long_strided_dots_of_float32_stay_accurate():
    def dots(a):
        stacked = a.T[:, None, :] @ a.T[:, :, None]
        return np.vecdot(a, a, axis=0), a[:, :1].T @ a[:, 1:2], stacked

    for found in to_static(dots)(np.full((300_000, 10), 0.1, np.float32)):
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, 3000, rtol=1e-6)


@pytest.mark.parametrize("columns", [3, 16])
def test_a_vector_times_a_lazy_array_in_fortran_order_stays_accurate(columns):
    def weighted(w, a):
        return w @ (a * 2)

    w, a = np.ones(300_000, np.float32), np.full((300_000, columns), 0.1, np.float32, order="F")
    static = to_static(weighted)
    np.testing.assert_allclose(static(w, a), 60_000, rtol=1e-6)
    strided = np.arange(200 * columns, dtype=np.float32).reshape(200, columns)[::2] % 7
    for other in (strided, np.asfortranarray(strided)):
        np.testing.assert_array_equal(static(w[:100], other[::-1]), weighted(w[:100], other[::-1]))
