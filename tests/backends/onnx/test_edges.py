"""Models at the edges: exact answers, zeros and their signs, the largest values, and no values."""

import itertools
import math
import sys

import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from support import to_static
from support.comparison import EXACT, assert_same
from support.onnx_runs import check, export, exported, runner

from vitrify import ops
from vitrify.frontends.numpy.numerics import special

ELEMENTARY = """exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan arcsin arccos arctan sinh cosh
    tanh arcsinh arccosh arctanh arctan2 hypot power""".split()
WITH_EAGERS_BITS = """add subtract multiply divide reciprocal sqrt square floor_divide remainder
    fmod rint floor ceil trunc negative absolute sign heaviside deg2rad rad2deg""".split()
FLOATS = [np.dtype(np.float32), np.dtype(np.float64)]
INTEGERS = [np.dtype(code) for code in "i1 i4 i8 u1 u4 u8".split()]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def results(function, *arguments):
    return list(runner(export(function, [arguments]))(*arguments).values())


def edges(dtype, many=False):
    limits, random = np.finfo(dtype), np.random.default_rng(0)
    values = [0, limits.smallest_subnormal, limits.tiny, 1e-20, 0.1, 1 - limits.epsneg, 1, 1.5, 2]
    values += [3, 4, 5, 12, 27, 89, 710, 11403434, 1e17, limits.max, np.inf, np.nan]
    if many:
        values += [
            *np.arange(50) * np.pi / 2,
            *random.random(999),
            *np.exp(random.normal(0, 5, 999)),
        ]
    return np.array([*values, *(-value for value in values)], dtype)


def grid(values, count):
    return [side.ravel() for side in np.meshgrid(*[values] * count)]


def assert_same_bits(got, want):
    assert_same(got, want, EXACT, memory=False)
    assert_same(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


def assert_within_4_ulp(got, true):
    want = true.astype(got.dtype)
    is_ordinary = np.isfinite(want) & (true != 0)
    assert_same_bits(got[~is_ordinary], want[~is_ordinary])
    ulp = np.spacing(np.minimum(abs(want), np.finfo(got.dtype).max * 0.75))
    assert (abs(got - true) <= 4 * ulp)[is_ordinary].all()


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", ELEMENTARY)
def test_elementary_functions(name, dtype):
    ufunc = ops.UFUNCS[name]
    arguments = grid(edges(dtype, many=ufunc.nin == 1), ufunc.nin)
    (got,) = results(
        (lambda x: ufunc(x)) if ufunc.nin == 1 else lambda x, y: ufunc(x, y), *arguments
    )
    assert_within_4_ulp(got, ufunc(*(each.astype(np.longdouble) for each in arguments)))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_special_functions(dtype):
    x, sp = edges(dtype, many=True), scipy.special
    found = results(lambda x: (sp.erf(x), sp.erfc(x), sp.logit(x)), x)
    wide = x.astype(np.float64)
    wanted = np.vectorize(math.erf)(wide), np.vectorize(math.erfc)(wide), sp.logit(wide)
    for got, true in zip(found, wanted):
        assert_within_4_ulp(got, true)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_arithmetic_has_eagers_bits(dtype):
    ufuncs = [ops.UFUNCS[name] for name in WITH_EAGERS_BITS]

    def compute(x, y):
        rewritable = x + 0.0, 0 + x, x * 1, 1 / x * y, x * 3 * 0.1, x + 1 - 1, x / 3
        chosen = np.where(y > 0, x, y), np.where(~(y > 0), 2, x), np.where(y > 0, x, 2)
        casts = x.astype(np.float32).astype(np.float64), x.astype(bool).astype(dtype)
        scaled = [np.ldexp(x, n) for n in (-2100, -1075, -1050, -140, 3, 1023, 2090)]
        return *rewritable, *chosen, *casts, *scaled, *[f(*(x, y)[: f.nin]) for f in ufuncs]

    arguments = grid(edges(dtype), 2)
    for got, want in zip(results(compute, *arguments), compute(*arguments), strict=True):
        assert_same_bits(got, want)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_short_answers_are_exact(dtype):
    limits = np.finfo(dtype)
    twos = np.arange(limits.minexp - limits.nmant, limits.maxexp).astype(dtype)
    tens = np.arange(round(np.log10(limits.tiny)) + 1, int(np.log10(limits.max)) + 1)
    whole = np.arange(1, 100).astype(dtype)
    powers = np.array([float(f"1e{n}") for n in tens], dtype)

    def undo(twos, powers, n):
        roots = np.cbrt(n * n * n), np.hypot(2 * n, n * n - 1) - n * n
        zero, one = n * 0, n / n
        ones = np.cos(zero), np.cosh(zero), scipy.special.erfc(zero), np.logaddexp2(zero, zero)
        angles = np.arctan(one) * 4, np.arcsin(one) * 2, np.arccos(-one), np.arctan2(zero, -n)
        return np.log2(np.exp2(twos)), np.log10(powers), *roots, *ones, *angles

    wanted = [twos, tens.astype(dtype), whole, *[whole**0] * 5, *[whole**0 * np.pi] * 4]
    assert_same(results(undo, twos, powers, whole), wanted, EXACT, memory=False)


def test_the_sign_of_a_nan_fails_the_run():
    x = np.array([-0.0, -np.inf, np.nan])
    check(lambda x: (np.isposinf(x), np.isneginf(x), np.modf(x), np.signbit(x[:2])), [x])
    for function in (lambda x: np.signbit(x), lambda x: np.copysign(1, x)):
        with pytest.raises(Exception, match="the sign of a NaN"):
            results(function, x)


def extremes(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = [0, 1, 2, 7, 63, 64, low, low + 1, high, high - 1, high // 2 + 1, high // 3]
    values += [-1, -2, -7] * (low < 0) + [2**31, 2**32, 2**32 + 2**31, 2**53 + 1] * (high > 2**60)
    return np.array(values, dtype)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_the_largest_integers(dtype):
    takes = {name: f"{dtype.char * ufunc.nin}->" for name, ufunc in ops.UFUNCS.items()}
    names = [n for n in takes if any(loop.startswith(takes[n]) for loop in ops.UFUNCS[n].types)]
    ufuncs = [ops.UFUNCS[name] for name in names if name not in ("power", "reciprocal", "clip")]

    def compute(x, y):
        casts = [x.astype(other) for other in (*FLOATS, *INTEGERS)]
        others = x ** (y & 127), np.clip(x, y, 70), x / y, x.astype(np.int8).astype(dtype)
        return *casts, *others, *[f(*(x, y)[: f.nin]) for f in ufuncs]

    check(compute, [tuple(grid(extremes(dtype), 2))], EXACT)


bounds = st.sampled_from(
    [-sys.maxsize - 1, -sys.maxsize, -5, 0, 1, 9, sys.maxsize - 1, sys.maxsize]
)


def first_trips(start, stop, step):
    count, last = 0, 0
    for last in range(start, stop, step):  # noqa: B007
        count += 1
        if count == 4:
            break
    return count, last


@pytest.fixture(scope="module")
def range_model():
    return runner(export(first_trips, [tuple(map(np.array, (0, 1, 1)))]))


@settings(max_examples=100)
@given(bounds, bounds, bounds.filter(bool))
def test_ranges_up_to_the_largest_int(range_model, start, stop, step):
    got = range_model(*map(np.array, (start, stop, step)))
    assert tuple(got.values()) == first_trips(start, stop, step)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_products_overflow_only_where_eagers_do(dtype):
    def products(x):
        whole = x.prod(), x.cumprod(), x.prod((0, 2), keepdims=True)
        return *whole, x.prod(1), x.prod(2), x.cumprod(0), x.cumprod(1)

    big, random = np.finfo(dtype).max ** 0.6, np.random.default_rng(0)
    after_zero = np.full((3, 4, 9), big, dtype)
    after_zero[0], after_zero[:, 0], after_zero[..., 0] = 0, 0, 0
    mixed = [random.choice([big, 1 / big, 2], (3, 2, 5)).astype(dtype) for _ in range(5)]
    check(products, [after_zero, *mixed, after_zero[:0], after_zero[:, :0], after_zero[..., :0]])


def test_a_long_sum_is_as_accurate_as_numpys():
    x = np.full((2, 300_000), 0.1)
    x[1, :2] = np.inf, 1e308
    (got,) = results(lambda x: x.sum(1), x)
    assert got.tolist() == [math.fsum(x[0]), np.inf]


@exported(np.array([[5.0, np.nan, 5], [9, np.nan, 7]]), np.zeros((0, 3)), np.ones((1, 1)))
def test_unique_with_every_flag(x):
    return tuple([np.unique(x, *flags) for flags in itertools.product([False, True], repeat=3)])


@exported(np.full((3, 2), sys.float_info.max), np.array([[np.inf, -np.inf]]), np.zeros((0, 2)))
def test_median_of_the_largest_and_of_nothing(x):
    return np.median(x), np.median(x, 0)


def test_reducing_special_functions_that_stayed_calls(monkeypatch):
    def normalize(x):
        total = scipy.special.logsumexp(x, axis=1)
        return (
            total,
            np.log(abs(total)),
            scipy.special.softmax(x, 1),
            scipy.special.log_softmax(x, 1),
        )

    monkeypatch.setattr(special, "SPECIAL_RULES", {})
    x = np.array([[0, -40], [1, 1], [-np.inf, -np.inf], [np.inf, 3], [np.nan, 2], [1000, -1000]])
    assert "host" in str(to_static(normalize).program(x))
    check(normalize, [x])


@exported((np.ones((2, 3)), np.ones((2, 1))), (np.ones((0, 3)), np.ones((2, 1))))
def test_an_empty_part_must_fit_too(x, y):
    return np.concatenate([x, y], 1)


@exported((np.array([np.nan, 1, 2]), np.array([5.0, np.nan, 3, 4])))
def test_repeated_indices_and_nan(x, values):
    y, index = x.copy(), np.array([0, 1, 1, 2])
    np.maximum.at(x, index, values)
    y[index] = values
    return y


TINY = 1e-100
SEEMINGLY_NEUTRAL = {
    "added": lambda x, y: abs(x) + 1e-100,
    "added first": lambda x, y: np.finfo(float).tiny + abs(x),
    "subtracted": lambda x, y: abs(x) - 1e-100,
    "stored": lambda x, y: abs(x) + TINY,
    "folded": lambda x, y: abs(x) * (np.ones(1) - 1e-12),
    "factor": lambda x, y: abs(x) * (1 - 1e-12),
    "divisor": lambda x, y: abs(x) / 1.00000001,
    "numerator": lambda x, y: np.ones(1) / -y * x,
    "scalar numerator": lambda x, y: 1 / -y * x,
    "zero": lambda x, y: (-x + np.zeros(1)) * y,
    "negative zero": lambda x, y: -x - -0.0,
    "of scalars": lambda x, y: np.full(1, abs(x[0]) + 1e-100),
}


@pytest.mark.parametrize("name", SEEMINGLY_NEUTRAL)
def test_the_runtimes_optimiser_leaves_arithmetic_as_written(name):
    step, x, y = SEEMINGLY_NEUTRAL[name], np.array([0.0, 5, 2]), np.array([7.0, 3, 9])
    (got,) = results(lambda x, y: -step(x, y), x, y)
    assert_same_bits(got, -step(x, y))


def test_a_factor_is_scaled_before_the_product():
    x = np.full((2, 2), 1e20, np.float32)
    check(lambda x: (x / 1e20) @ x, [(x,)])


def test_one_row_is_stretched_to_none():
    check(lambda x: np.broadcast_to(-x, (0, 3)).sum(0), [(np.ones((1, 3)),)])


def test_many_wider_values_are_added_at_once():
    def tally(x, at):
        totals = np.ones(3, np.float32)
        np.add.at(totals, at, x)
        return totals

    x, at = np.r_[-1.00000001, np.zeros(99)], np.arange(100) % 3
    assert "Loop" not in {node.op_type for node in export(tally, [(x, at)]).graph.node}
    assert_same_bits(*results(tally, x, at), tally(x, at))
