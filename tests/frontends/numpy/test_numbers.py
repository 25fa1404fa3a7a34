"""Promotion, and arithmetic on Python's numbers, at the values where rules differ."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same_calls, to_static
from support.comparison import EXACT
from support.snippets import REJECTIONS, compare, compare_on, host_calls

import vitrify
from vitrify.frontends.numpy.arithmetic.ufuncs import KERNELS
from vitrify.ir import DTYPES

BOOLS = [False, True]
INTS = [0, 1, -1, 2, -3, 7, 64, 300, 2**53 + 1, 2**63 - 1, -(2**63)]
FLOATS = [
    0.0,
    -0.0,
    0.5,
    -1.0,
    2.5,
    -7.25,
    710.0,
    2.0**53,
    2.0**63,
    1e300,
    math.inf,
    -math.inf,
    math.nan,
]
COMPLEXES = [0j, 1 + 2j, -0.5j]
NUMBERS = {bool: BOOLS, int: INTS, float: FLOATS, complex: COMPLEXES}

ARITHMETIC = ["+", "-", "*", "/", "//", "%", "&", "|", "^", ">>", "<", "<=", "==", "!=", ">"]
UNARY = """
    -a +a abs(a) bool(a) int(a) float(a) complex(a) round(a) a**2 a**3 a**0 a**-1 a.real
    a.conjugate()
    operator.index(a) operator.not_(a) a<2**64 a/2**64 np.int8(a) np.uint32(a) np.float32(a)
"""
MATH = """
    exp exp2 expm1 sinh cosh tanh cbrt erf erfc fabs isnan isinf isfinite sin cos tan log log2 log10
    log1p sqrt asin acos atan asinh acosh atanh degrees radians floor ceil trunc isqrt
"""
MATH_OF_TWO = "atan2 copysign nextafter log pow fmod hypot gcd lcm isclose"


def pairs(left, right):
    return [{"a": a, "b": b} for a in left for b in right]


@pytest.mark.parametrize("code", [*UNARY.split(), *(f"math.{name}(a)" for name in MATH.split())])
def test_function_of_one_python_number(code):
    compare_on(code, [{"a": a} for values in NUMBERS.values() for a in values])


@pytest.mark.parametrize(
    "code",
    [
        *(f"a {symbol} b" for symbol in ARITHMETIC),
        *(f"math.{name}(a, b)" for name in MATH_OF_TWO.split()),
        "divmod(a, b)",
    ],
)
def test_function_of_two_python_numbers(code):
    types = [(bool, bool), (int, int), (int, float), (float, int), (float, float)]
    calls = [call for left, right in types for call in pairs(NUMBERS[left], NUMBERS[right])]
    compare_on(code, calls + pairs(COMPLEXES, [0.0, 2.5]))


def test_powers_and_shifts():
    assert not host_calls(compare_on("a ** b", pairs(INTS, [0, 1, 2, 5, 63, 64])))
    compare_on("a << b", pairs(INTS, [-1, 0, 1, 62, 64]))
    compare_on("a ** b", pairs(FLOATS, [0, -1, 2, 3, -4]))
    compare_on("a ** b", pairs([a for a in FLOATS if not -math.inf < a < 0], FLOATS))
    compare_on("a ** -b", pairs([0, 2, -3], [1, 2, 0, -3]))
    compare_on("a ** 0.5", [{"a": a} for a in (0.0, -0.0, 4.0, -math.inf, math.nan)])
    compare_on("a ** b", pairs(map(np.float64, FLOATS), FLOATS))


@pytest.mark.parametrize("arguments", [{"a": 2, "b": -1}, {"a": -8.0, "b": 0.5}])
def test_a_power_of_another_type_is_refused(arguments):
    with pytest.raises(vitrify.StagingError, match="this power was compiled to give"):
        compare("a ** b", arguments, is_open=True)


def test_min_and_max_keep_the_first_of_ties_and_nan():
    compare_on("min(a, b), max(a, b), max(a, b, 1.0)", pairs(FLOATS, FLOATS))
    compare_on("min(a, b)", pairs([np.uint8(3)], [300, 2**40, -1]))
    compare_on("max(a, b, 2), min(a, b)", pairs([True, np.uint64(2**63 + 1)], [-1, 5]))


def test_a_python_complex_takes_a_float64_as_a_float():
    compare_on("a * b, b * a, a == b, a / b", pairs(COMPLEXES, [np.float64(2), np.float64(0)]))


@pytest.mark.parametrize("symbol", "+-*/")
@pytest.mark.parametrize("backend", ["reference", None])
def test_complex_numbers_at_infinities(symbol, backend):
    parts = [0.0, -2.0, 0.5, math.inf, -math.inf, math.nan]
    numbers = [complex(real, imag) for real in parts for imag in parts]
    calls = pairs(numbers, [*numbers, *parts, 3]) + pairs([*parts, 3], numbers)
    compare_on(f"z = a {symbol} b; return z.real, z.imag", calls, backend=backend)


@pytest.mark.parametrize("code", ["a + b", "b + a", "a - b", "b - a", "a * b", "b * a"])
def test_a_real_operand_and_the_sign_of_an_imaginary_zero(code):
    calls = pairs([complex(1, 0.0), complex(1, -0.0), complex(-1, -0.0)], [2.0, -2.0])
    compare_on(f"math.copysign(1, ({code}).imag)", calls, backend=None)


def sample(dtype):
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([0, 1, 5, limits.max, limits.min, limits.max - 2], dtype)
    return np.array([0, 1, -2.5, 0.25, np.inf if dtype.kind == "f" else 3, 7]).astype(dtype)


@pytest.mark.parametrize("name", sorted({u.__name__ for u in KERNELS} - {"clip"}))
def test_ufunc(name):
    code = f"np.{name}({', '.join('ab'[: getattr(np, name).nin])})"
    samples = [sample(np.dtype(letter)) for letter in "?BlfdD"]
    compare_on(code, [{"a": a, "b": a[::-1].copy()} for a in samples], is_open=False)


dtypes = st.sampled_from(DTYPES)
scalars = st.one_of(
    st.sampled_from([True, 0, 2, -1, 300, 2**40, 2**63, 2**70, 0.5, -3.0, math.nan, 1e30, 1j]),
    st.builds(lambda dtype, n: sample(dtype)[n], dtypes, st.integers(0, 5)),
)
operands = st.one_of(scalars, dtypes.map(sample), dtypes.map(lambda d: np.array(2).astype(d)))
numpy_operands = operands.filter(lambda value: isinstance(value, np.ndarray | np.generic))
FORMS = [
    *(f"a {symbol} b" for symbol in ARITHMETIC),
    *(f"b {symbol} a" for symbol in ("-", "<", "==", "//")),
    *(f"a {symbol}= b; return a" for symbol in "+*/&"),
    "np.maximum(b, a)",
    "np.logical_or(a, b)",
    "np.clip(a, b, 100)",
    "np.array([b, b]), np.append(a, b)",
    "np.isclose(a, b)",
    "np.add(a, b, dtype=np.float32)",
]
STORES = [
    "a[0] = b",
    "a[1:] = b",
    "a[[0, 1]] = b",
    "a[a > 1] = b",
    "a[:2] = [b, b]",
    "a[[0, 1]] = [b, b]",
    "a.fill(b)",
    "np.copyto(a, b)",
    "np.full(2, b, a.dtype), np.full_like(a, b)",
    "np.asarray(b, a.dtype)",
    "np.array([b], a.dtype)",
    "a.dtype.type(b)",
    "np.add.at(a, [0, 0], b)",
    "np.sum(a, initial=b)",
    "np.pad(a, 1, constant_values=b)",
]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(FORMS), numpy_operands, operands, st.booleans())
def test_promotion(code, a, b, is_open):
    compare(code, {"a": a, "b": b}, is_open, raises=REJECTIONS)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(STORES), dtypes.map(sample), scalars, st.booleans())
def test_storing_a_scalar(code, a, b, is_open):
    compare(code, {"a": a, "b": b}, is_open, raises=REJECTIONS)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("ufunc", [np.add, np.multiply])
@pytest.mark.parametrize(
    "index",
    [
        0,
        [0, 2, 0],
        [],
        (slice(None), [1, 1, 0]),
        ([[0], [0]], [1, 2, 1]),
        [0, 7],
        [True, False] * 2,
    ],
    ids=str,
)
def test_ufunc_at_combines_in_the_wider_dtype(ufunc, index):
    def combine(x, value):
        ufunc.at(x, index, value)

    x = np.array([[1, -0.5, 0], [1e-30, 0.1, 3]] * 2, np.float32)
    values = [0.3, 2, -1.00000001, np.float64(1e50), np.array([-1.00000001, 0.3, 1e50])]
    calls = [(x, value) for value in values]
    assert_same_calls(to_static(combine), combine, calls, EXACT, raises=IndexError)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint64])
def test_ufunc_at_takes_a_python_int_as_this_numpy_does(dtype):
    def combine(x, value):
        np.add.at(x, [0, 0], value)

    calls = [(np.full(2, np.iinfo(dtype).max - 9, dtype), value) for value in (1, 300, -1)]
    with np.errstate(invalid="ignore"):
        assert_same_calls(
            vitrify.to_static(combine), combine, calls[: 1 if dtype is np.uint64 else 3], EXACT
        )


def test_a_histogram_compares_integers_with_its_range_before_it_rounds_them():
    def count(x):
        return np.histogram(x, 2, (17 * 10**17, 17 * 10**17 + 10**9))

    times = 17 * 10**17 + np.array([-1, 0, 10**9, 10**9 + 1])
    assert_same_calls(to_static(count), count, [(times,)], EXACT)
