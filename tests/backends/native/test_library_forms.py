"""Library calls that native code makes itself do what NumPy's and SciPy's do, errors included."""

import random

import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from support import host_calls_made, rand, to_static
from support.comparison import EXACT, Rounding, assert_same_calls

CONDITIONED = Rounding(1e4)


def agree(function, calls, rounding=EXACT):
    """Sizes are known in the first call and open in later ones. The first runs no Python."""
    static, calls = to_static(function), [c if type(c) is tuple else (c,) for c in calls]
    with np.errstate(all="ignore"):
        assert_same_calls(static, function, calls, rounding)
    assert not host_calls_made(static, *calls[0])


def with_ties(count, dtype=np.float64):
    return (rand(count, seed=count) * 3).round().astype(dtype) + dtype(1)


SPECIAL = np.array([1.0, np.nan, -0.0, 0.0, np.inf, -np.inf, 2.0, -0.0])
VECTORS = [rand(21), *map(with_ties, (1, 2, 40, 257, 3000)), rand(5000)[::-2], rand(0), SPECIAL]
VECTORS += [SPECIAL[2:], SPECIAL[4:7], SPECIAL[4:6], np.ones(700), np.arange(1000.0)]


def test_sorts():
    def sorts(x):
        own, strided = x.copy(), np.repeat(x, 2)
        own.sort()
        strided[::2].sort(kind="stable")
        return np.sort(x), own, strided, np.argsort(x), x.argsort(kind="stable")

    agree(sorts, VECTORS)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint16, np.int64, np.float32])
def test_sorts_of_rows(dtype):
    calls = [abs(rand(*shape) * 4).astype(dtype) for shape in ((3, 50), (4, 1), (0, 3), (2, 0))]
    agree(lambda x: (np.sort(x), np.argsort(x, axis=1)), calls)


def test_a_read_only_array_is_not_sorted():
    x = rand(4)
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        to_static(lambda x: x.sort())(x)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_order_statistics():
    agree(lambda x: np.median(x), VECTORS)
    agree(lambda x: (np.percentile(x, [0, 12.5, 100]), np.quantile(x, 0.9)), VECTORS)
    agree(lambda x, q: np.percentile(x, q), [(rand(9), q) for q in (3.0, -1.0, 101.0, np.nan)])


@pytest.mark.parametrize("dtype", [np.int8, np.uint64, np.float32])
def test_order_statistics_of_other_dtypes(dtype):
    calls = [np.array(x).astype(dtype) for x in ([[5, 1], [2, 8]], [[-128, 127]], [[1, 9, 3]])]
    agree(lambda x: np.median(x), calls)
    if dtype is not np.float32:
        agree(lambda x: np.percentile(x, 30), calls)


SELECT = to_static(lambda x, q: (np.median(x), np.quantile(x, q)))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.integers(1, 3000), st.integers(1, 3000), st.floats(0, 1), st.booleans())
def test_selection_among_repeats(count, distinct, q, is_sorted):
    x = np.random.default_rng(count).integers(0, distinct, count)
    assert_same_calls(SELECT, SELECT.__wrapped__, [(np.sort(x) if is_sorted else x, q)], EXACT)


def test_unique():
    agree(lambda x: (np.unique(x), np.unique(x, return_counts=True)), VECTORS)
    agree(lambda x: np.unique(x, return_counts=True), [with_ties(60, np.int16).reshape(6, 10).T])


def matrix(rows, columns, dtype):
    real = rand(rows, columns, seed=rows) + 3 * np.eye(rows, columns)
    return (real + 1j * rand(rows, columns) if dtype in "DF" else real * 3).astype(dtype)


def squares(dtype):
    sides = [matrix(side, side, dtype) for side in (3, 1, 2, 4, 8, 9, 0)]
    return [*sides, sides[3].T, np.ones((3, 3), dtype), matrix(2, 3, dtype), sides[0][::-1]]


OF_SQUARES = {
    "inv": lambda a: np.linalg.inv(a),
    "det": lambda a: np.linalg.det(a),
    "slogdet": lambda a: np.linalg.slogdet(a),
    "eigh": lambda a: (np.linalg.eigh(a), np.linalg.eigh(a, "U")),
    "eigvalsh": lambda a: np.linalg.eigvalsh(a),
    "solve": lambda a: (np.linalg.solve(a, a[0] + 1), np.linalg.solve(a, a.T[:, :2])),
    "cholesky": lambda a: np.linalg.cholesky(a @ a.conj().T),
}


@pytest.mark.parametrize("dtype", "dDfl")
@pytest.mark.parametrize("name", OF_SQUARES)
def test_square_matrices(name, dtype):
    agree(OF_SQUARES[name], squares(dtype)[: 7 if name == "cholesky" else None], CONDITIONED)


@pytest.mark.parametrize("name", ["inv", "det", "eigvalsh"])
def test_extreme_matrices_are_lapacks(name):
    extreme = [rand(3, 3) * 1e200, rand(3, 3) * 1e-200, np.arange(9.0).reshape(3, 3)]
    extreme += [np.zeros((3, 3)), np.where(np.eye(3), np.nan, 1), np.where(np.eye(3), np.inf, 1)]
    agree(OF_SQUARES[name], extreme, CONDITIONED)


EIGENVALUES = to_static(lambda a: np.linalg.eigvalsh(a))


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e6, 1e6) | st.sampled_from([0.0, 1.0, 1e-40]), min_size=9, max_size=9))
def test_small_eigenvalues_are_as_accurate_as_lapacks(elements):
    a = np.reshape(elements, (3, 3))
    want = np.linalg.eigvalsh(a)
    assert abs(EIGENVALUES(a) - want).max() <= 8 * np.spacing(abs(want).max())


OF_ANY = {
    "svd": lambda a: (np.linalg.svd(a), np.linalg.svd(a, False), np.linalg.svdvals(a)),
    "qr": lambda a: np.linalg.qr(a),
    "lstsq": lambda a: (np.linalg.lstsq(a, a[:, 0] * a[:, 0]), np.linalg.lstsq(a, a * a, 1e-9)),
}


@pytest.mark.parametrize("dtype", "dDf")
@pytest.mark.parametrize("name", OF_ANY)
def test_matrices_of_any_shape(name, dtype):
    calls = [matrix(*shape, dtype) for shape in ((6, 3), (3, 6), (4, 4), (5, 1), (0, 2))]
    agree(OF_ANY[name], [*calls, np.ones((5, 2), dtype), calls[1].T])


def test_fourier_transforms():
    def transforms(x):
        spectrum = np.fft.rfft(x, norm="forward")
        padded = np.fft.fft(x, 12), np.fft.rfft(x, 5), np.fft.ifft(x * 1j, norm="ortho")
        return *padded, np.fft.ifft(x), np.fft.irfft(spectrum), np.fft.irfft(spectrum, x.shape[-1])

    agree(transforms, [rand(16), rand(7), rand(40)[::-3], rand(1), rand(0), np.arange(6)])
    agree(transforms, [rand(3, 8), rand(0, 8), rand(9, 2).T])


def special_functions(x, n):
    out, whole = np.zeros((len(x), 4)), np.zeros_like(x)
    for i, v in enumerate(x):
        out[i] = scipy.special.gammaln(v), scipy.special.beta(v, 2), np.gcd(i, n), np.modf(v)[0]
        whole += scipy.special.xlogy(x, v) + scipy.special.erfinv(x[::-1] / 9)
    return out, whole


def test_ufuncs_run_their_own_loops():
    static = to_static(special_functions)
    calls = [(abs(rand(40)), 6), (SPECIAL, 4), (rand(3, dtype=np.float32), 0)]
    with np.errstate(all="ignore"):
        assert_same_calls(static, special_functions, calls, EXACT)
    assert not host_calls_made(static, *calls[0])


def test_scipys_error_settings_hold():
    static, call = to_static(special_functions), (np.array([1.0, -0.0, 2.0]), 6)
    static(*call)
    with scipy.special.errstate(all="raise"), pytest.raises(scipy.special.SpecialFunctionError):
        static(*call)


def of_both(g, x, n):
    shuffled = x.copy()
    g.shuffle(shuffled[::-1])
    return (
        *(g.random(n), g.normal(1, 2, (n, 2)), g.standard_normal(3), g.uniform(size=n), shuffled),
        *(g.exponential(2, n), g.standard_exponential(n), g.poisson(3, n), g.laplace(0, 2, n)),
        *(g.gumbel(size=n), g.logistic(size=n), g.choice(x, n), g.choice(7, (2, n))),
        *(g.permutation(n), g.permutation(x), [g.choice(x) for _ in range(n)]),
    )


def of_modern(g, x, n):
    return (
        *(g.integers(n + 1, size=n), g.integers(-(2**40), 2**50, n), g.gamma(0.5, 2, n)),
        *(g.beta(2, 0.3, n), g.chisquare(3, n), g.standard_t(4, n), g.rayleigh(size=n)),
        *(g.geometric(0.1, n), g.lognormal(size=n), of_both(g, x, n)),
    )


def of_legacy(g, x, n):
    integers = [g.randint(-5, high, n) for high in (-4, 40, 2**32 - 5, 2**32 - 6, 2**40)]
    return g.rand(n), g.randn(n, 3), g.random_sample(n), integers, of_both(g, x, n)


@pytest.mark.parametrize("bits", [np.random.MT19937, np.random.PCG64])
@pytest.mark.parametrize(
    ("draw", "kind"), [(of_modern, np.random.Generator), (of_legacy, np.random.RandomState)]
)
def test_arrays_of_draws(draw, kind, bits):
    sizes = [(5, 7), (1, 0), (0, 2), (4, -1), (20_000, 20_000)]
    agree(draw, [(kind(bits(3)), rand(length), n) for length, n in sizes])


def test_pythons_generator():
    def draws(stream, low, high):
        return [
            (stream.random(), stream.uniform(low, high), stream.expovariate(high))
            for _ in range(300)
        ], [(stream.randint(low, high), stream.randrange(high)) for _ in range(300)]

    static = to_static(draws)
    for low, high in [
        (-3, 9),
        (1, 1),
        (0, 2**32 - 1),
        (0, 2**32),
        (5, 2),
        (0, 0),
        (-(2**62), 2**62),
    ]:
        assert_same_calls(
            static, draws, [(random.Random(1), 0, 5), (random.Random(2), low, high)], EXACT
        )
    assert not host_calls_made(static, random.Random(0), 1, 6)


def test_pythons_normal_draws_and_shuffles():
    def draws(stream, count):
        found, order = [], list(range(count))
        for i in range(count):
            found.append((stream.gauss(i, 2), stream.normalvariate(sigma=0.5), stream.gauss()))
            stream.shuffle(order)
        return found, order, stream.gauss(0, 1)

    static = to_static(draws)
    calls = [(random.Random(seed), count) for seed, count in enumerate([40, 41, 0, 1])]
    assert_same_calls(static, draws, calls, EXACT)
    assert len(host_calls_made(static, random.Random(0), 50)) < 2
