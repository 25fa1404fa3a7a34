"""Every row of the table, for every dtype it has, against NumPy."""

import ctypes
import dataclasses
import itertools
import math
import re
from functools import cache

import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st

from vitrify.backends.native import elements, llvm
from vitrify.backends.native.elements import emitter, table
from vitrify.backends.native.llvm import I64, PTR, VOID, define_function

BOOL = np.dtype(bool)
FLOATS = [np.dtype(code) for code in "fd"]
DTYPES = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8 c8 c16".split()]
OTHER_OPS = {
    "where": np.where,
    "complex": lambda re, im: np.stack([re, im], -1).view(np.result_type(re, 1j))[:, 0],
    "real": np.real,
    "imag": np.imag,
    "clip": np._core.umath.clip,
    "erf": scipy.special.erf,
    "erfc": scipy.special.erfc,
}
# The most that a float result may be from the true one, in ulps. Other ops equal NumPy's.
ULPS = {
    "power": 1,
    **dict.fromkeys("exp exp2 log log2 log10 log1p hypot arccos".split(), 1.5),
    **dict.fromkeys("sin cos cosh arctan arctan2 erf".split(), 2),
    **dict.fromkeys("expm1 sinh arcsin".split(), 2.5),
    "tanh": 3,
    **dict.fromkeys("tan cbrt arcsinh arccosh arctanh erfc logaddexp logaddexp2".split(), 4),
}
INEXACT_IF_COMPLEX = {*ULPS, "absolute", "sign", "sqrt"}
# Which of two equal zeros NumPy gives depends on the CPU and the array's layout.
EITHER_ZERO = {"maximum", "minimum", "fmax", "fmin", "clip"}
# Some builds of NumPy have their own complex forms of these, and others call the C library's.
OWN_IN_SOME_BUILDS = {"arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"}
with np.errstate(invalid="ignore"):
    HAS_OWN_FORMS = np.isnan(np.arccosh(complex(0, np.nan)).imag)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
needs_long_double = pytest.mark.skipif(np.finfo(np.longdouble).nmant < 60, reason="no oracle")


def eager(name):
    return OTHER_OPS.get(name) or getattr(np, name)


def signature(name, dtype):
    """The operands' dtypes, or None if NumPy has no such loop."""
    if name in ("quotient", "multiply_modulo"):  # Python's arithmetic, tested with large ints
        return None
    if name in ("complex", "erf", "erfc") and dtype.kind != "f":
        return None
    if not isinstance(eager(name), np.ufunc):
        return {"where": (BOOL, dtype, dtype), "complex": (dtype, dtype)}.get(name, (dtype,))
    wanted = (dtype, np.dtype(np.int64)) if name == "ldexp" else (dtype,) * eager(name).nin
    loops = [tuple(map(np.dtype, loop.split("->")[0])) for loop in eager(name).types]
    return wanted if wanted in loops else None


def names_for(dtype):
    return [name for name in table.ROWS if signature(name, dtype)]


class Kernels:
    """Plain loops over contiguous arrays, compiled together on first use."""

    def __init__(self, vectorise=True):
        self.module = llvm.Module()
        self.library = None
        self.hints = [self.module.loop_hint("interleave.count", 1)]
        if not vectorise:
            self.hints += [self.module.loop_hint("vectorize.width", 1)]

    def add(self, key, dtypes, compute):
        f = define_function(self.module, f"kernel {key}", VOID, [I64] + [PTR] * (len(dtypes) + 1))
        count, out, *inputs = f.arguments
        f.parameter_attributes[1].append("noalias")
        with f.loop(count, hints=[*self.hints, self.module.loop_hint("unroll.disable")]) as i:
            places = [(at + i * dtype.itemsize, dtype) for at, dtype in zip(inputs, dtypes)]
            result = compute(f, [elements.load_element(f, *place) for place in places])
            size = sum(part.type.size for part in elements.parts(result))
            elements.store_element(f, result, out + i * size)
        f.ret()
        return self

    def add_op(self, name, dtype, *constants, **options):
        def compute(f, operands):
            operands += [elements.constant(number, dtype) for number in constants]
            return elements.emit_element(f, name, dtype, operands, **options)

        dtypes = signature(name, dtype)
        key = (name, *constants) if constants else name
        return self.add(key, dtypes[: len(dtypes) - len(constants)], compute)

    def run(self, key, dtype, *arrays):
        self.library = self.library or llvm.compile_module(self.module)
        arrays = [np.empty(len(arrays[0]), dtype), *map(np.ascontiguousarray, arrays)]
        prototype = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * len(arrays))
        prototype(self.library[f"kernel {key}"])(len(arrays[0]), *(a.ctypes.data for a in arrays))
        return arrays[0]


@cache
def every_op(dtype, vectorised=True):
    kernels = Kernels(vectorised)
    for name in names_for(dtype):
        kernels.add_op(name, dtype, vectorised=vectorised)
    return kernels


def special_values(dtype, few=False):
    if dtype.kind == "b":
        return np.array([False, True] * 8)
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        small = [0, 1, 2, 3, 6, 7, 8, 12, 31, 32, 63, 64, 65, 100, info.bits - 1, info.bits]
        ends = np.array([info.min, info.min + 1, info.max - 1, info.max, info.max // 3], dtype)
        return np.concatenate([np.array([*small, *np.negative(small)]).astype(dtype), ends])
    if dtype.kind == "c":
        values = special_values(np.finfo(dtype).dtype, few=True)
        values = values[~np.isin(abs(values), [0.5, 3, 4])] if few else values
        return OTHER_OPS["complex"](*grid([values, values]))
    info = np.finfo(dtype)
    sizes = [0, 0.5, 1, 2, 3, 4, np.inf, info.max, info.smallest_subnormal]
    if not few:
        sizes += [0.1, 1.5, 2.5, 7, 10, 90, 100, 710, 745, 1e5, 1e10, 1e22, np.pi, np.pi / 2]
        sizes += [info.tiny, info.eps, 1 - info.epsneg, 1 + info.eps, 1 / info.eps + 1]
    return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)


def grid(axes):
    return [axis.ravel() for axis in np.meshgrid(*axes)]


def ulps(actual, expected):
    """The error in each element; infinite where a NaN or an infinity is not matched."""
    info = np.finfo(actual.dtype)
    rounded = expected.astype(actual.dtype)
    size = np.minimum(abs(rounded), np.nextafter(info.max, 0))
    error = np.nan_to_num(abs(actual - expected) / np.spacing(size), nan=np.inf)
    return np.where((actual == rounded) | (np.isnan(actual) & np.isnan(rounded)), 0, error)


def check(actual, expected, operands, tolerance=0, zero_signs=True):
    if actual.dtype.kind == "c":
        check(actual.real, expected.real, operands, tolerance, zero_signs)
        check(actual.imag, expected.imag, operands, tolerance, zero_signs)
        return
    wrong = actual != expected
    if actual.dtype.kind == "f":
        wrong = ulps(actual, expected) > tolerance
        if zero_signs:
            wrong |= (np.signbit(actual) != np.signbit(expected)) & ~np.isnan(expected)
    cases = list(itertools.islice(zip(*(a[wrong] for a in [*operands, actual, expected])), 4))
    assert not cases, f"{wrong.sum()} wrong, as (operands..., actual, expected)"


def check_op(kernels, name, dtype, operands):
    tolerance = 4 * (name in (INEXACT_IF_COMPLEX if dtype.kind == "c" else ULPS))
    if HAS_OWN_FORMS and dtype.kind == "c" and name in OWN_IN_SOME_BUILDS:
        # Each side has its own error, and C leaves signs open where a part is NaN.
        operands, tolerance = [z[~np.isnan(z)] for z in operands], 2 * tolerance
    expected = eager(name)(*operands)
    actual = kernels.run(name, expected.dtype, *operands)
    if name.startswith("logaddexp"):
        # The last addition can cancel, in NumPy too, so the error is relative to its terms.
        atol = 2 * np.finfo(dtype).eps * np.minimum(abs(np.maximum(*operands)), 1)
        actual = np.where(abs(actual - expected) <= atol, expected, actual)
    check(actual, expected, operands, tolerance, name not in EITHER_ZERO)


def special_operands(name, dtype):
    dtypes = signature(name, dtype)
    axes = [special_values(each, few=len(dtypes) == 3) for each in dtypes]
    if name == "power" and dtype.kind == "i":
        axes[1] = axes[1][axes[1] >= 0]
    return grid(axes)


@pytest.mark.parametrize(
    "name, dtype, vectorised",
    [
        (name, dtype, vectorised)
        for dtype in DTYPES
        for vectorised in ([True, False] if dtype.kind in "fc" else [True])
        for name in names_for(dtype)
    ],
    ids=str,
)
def test_special_values(name, dtype, vectorised):
    check_op(every_op(dtype, vectorised), name, dtype, special_operands(name, dtype))


def test_a_missing_loop_is_named():
    f = define_function(llvm.Module(), "f", VOID, [])
    with pytest.raises(NotImplementedError, match="no sin for int8"):
        elements.emit_element(f, "sin", np.dtype("i1"), [elements.constant(1, np.dtype("i1"))])


def sweep(dtype, rng, count=12_000):
    """Every magnitude, the ranges where functions turn, and the neighbours of hard points."""
    anything = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    anything = anything[np.isfinite(anything)]
    ranges = [rng.uniform(-width, width, count) for width in (1, 2, 8, 110, 750)]
    signs = rng.choice([-1, 1], count)
    scales = signs * 2 ** rng.uniform(-60, 60, count)
    near_one = signs + 2 ** rng.uniform(-53, 0, count) * rng.choice([-1, 1], count)
    turns = np.round(2 ** rng.uniform(0, 46, count)) * np.longdouble("1.5707963267948966192313")
    everything = np.concatenate([*ranges, scales, near_one, turns]).astype(dtype)
    return np.concatenate([np.resize(anything, count), everything])


@needs_long_double
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", sorted(ULPS.keys() - {"erf", "erfc", "logaddexp", "logaddexp2"}))
def test_accuracy(name, dtype):
    rng = np.random.default_rng(0)
    operands = [sweep(dtype, rng) for _ in signature(name, dtype)]
    if name == "power":
        # Exponents that spread the results over the whole range of floats.
        base = abs(operands[0])
        reach = np.log(np.finfo(dtype).max) * rng.uniform(-1.1, 1.1, len(base))
        operands = [np.tile(base, 2), np.append(operands[1], reach / np.log(base)).astype(dtype)]
    expected = eager(name)(*(operand.astype(np.longdouble) for operand in operands))
    check(every_op(dtype).run(name, dtype, *operands), expected, operands, ULPS[name])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", ["erf", "erfc"])
def test_error_functions(name, dtype):
    values = sweep(dtype, np.random.default_rng(0), 5000)
    expected = np.array([getattr(math, name)(x) for x in values.tolist()])
    check(every_op(dtype).run(name, dtype, values), expected, [values], ULPS[name])


@pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)
def test_random_values(dtype):
    rng = np.random.default_rng(1)

    def draw(dtype):
        if dtype.kind == "f":
            return sweep(dtype, rng, 1000)
        if dtype.kind == "c":
            return OTHER_OPS["complex"](*rng.normal(size=(2, 9000))).astype(dtype)
        bits = np.frombuffer(rng.bytes(9000 * dtype.itemsize), dtype)
        return bits if dtype == BOOL else bits >> rng.integers(0, 8 * dtype.itemsize, 9000, dtype)

    # These have tests of their own.
    skipped = {"erf", "erfc", *["power"] * (dtype.kind in "ic")}
    for name in sorted(set(names_for(dtype)) - skipped):
        check_op(every_op(dtype), name, dtype, [draw(each) for each in signature(name, dtype)])


@pytest.mark.parametrize("dtype", DTYPES[-2:], ids=str)
def test_complex_powers(dtype):
    bases = OTHER_OPS["complex"](*np.random.default_rng(3).uniform(-1, 1, (2, 50))).astype(dtype)
    operands = grid([bases, np.array([*range(-101, 102), 0.5, 2 + 1j], dtype)])
    actual = every_op(dtype).run("power", dtype, *operands)
    info = np.finfo(dtype)
    np.testing.assert_allclose(actual, np.power(*operands), rtol=500 * info.eps, atol=info.tiny)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_results_that_a_float_can_hold_are_exact(dtype):
    def run(name, *operands):
        return every_op(dtype).run(name, dtype, *(np.array(x, dtype) for x in operands)).tolist()

    info = np.finfo(dtype)
    limit = 2 ** (info.nmant + 1)
    powers = [(b, n, b**n) for b in range(-3000, 3000) for n in range(54) if abs(b**n) <= limit]
    bases, exponents, results = zip(*powers)
    assert run("power", bases, exponents) == list(results)
    assert run("power", np.arange(4000) ** 2, np.full(4000, 0.5)) == list(range(4000))
    twos = list(range(info.minexp - info.nmant, info.maxexp))
    assert run("exp2", twos) == [2.0**n for n in twos]
    assert run("log2", [2.0**n for n in twos]) == twos
    tens = list(range(-37, 38))
    assert run("log10", [float(f"1e{n}") for n in tens]) == tens
    assert run("hypot", [3, 5, 8], [4, 12, 15]) == [5, 13, 17]
    assert run("exp", [0]) == run("cos", [0]) == run("cosh", [0]) == run("tanh", [30]) == [1]
    assert run("arctan", [1]) == [dtype.type(np.pi / 4)]
    assert run("arccos", [-1, 0, 1]) == [dtype.type(np.pi), dtype.type(np.pi / 2), 0]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", ["sin", "cos", "tan", "exp", "log", "tanh"])
def test_a_result_does_not_depend_on_its_neighbours(name, dtype):
    values = np.random.default_rng(4).permutation(sweep(dtype, np.random.default_rng(4), 30))
    together = every_op(dtype).run(name, dtype, values)
    alone = np.concatenate([every_op(dtype).run(name, dtype, x) for x in values[:, None]])
    check(together, alone, [values])


@pytest.mark.skipif(not llvm.target_cpu().has("avx2"), reason="costs differ on other CPUs")
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_elementary_functions_vectorise(dtype):
    names = [name for name in names_for(dtype) if 15 <= elements.element_cost(name, dtype) < 100]
    kernels = Kernels()
    for name in names:
        kernels.add_op(name, dtype)
    bodies = dict(re.findall(r'(?s)@"kernel (\w+)"(.*?)\n}', llvm.optimised_ir(kernels.module)))
    assert {"exp", "log", "sin", "power", "arctan2", "hypot", "erf"} <= set(names)
    for name in names:
        assert re.search(r"call <\d+ x (float|double)> @(llvm.fma|vitrify)", bodies[name]), name


def test_a_cpu_without_fused_multiply_add(monkeypatch):
    old = dataclasses.replace(
        llvm.target_cpu(), triple="x86_64-unknown-linux-gnu", features="+sse4.2"
    )
    monkeypatch.setattr(table, "target_cpu", lambda: old)
    monkeypatch.setattr(emitter, "target_cpu", lambda: old)
    names, dtype, kernels = ["exp", "sin", "power", "hypot", "remainder"], FLOATS[1], Kernels()
    for name in names:
        kernels.add_op(name, dtype)
    assert "llvm.fma." not in str(kernels.module)
    for name in names:
        check_op(kernels, name, dtype, special_operands(name, dtype))


@pytest.mark.parametrize(
    "dtype", [np.dtype(code) for code in "i1 i8 u4 f4 f8 c16".split()], ids=str
)
def test_constant_second_operands(dtype):
    numbers = [0, 1, 2, 3, 4, 7, 64]
    numbers += [-1, -2, -128] if dtype.kind == "i" else [-1, 0.5, np.nan] * (dtype.kind == "f")
    names = {"floor_divide", "remainder", "power", "maximum", "minimum", "left_shift"}
    cases = [(name, n) for name in sorted(names & set(names_for(dtype))) for n in numbers]
    cases = [
        (name, n) for name, n in cases if not (name == "power" and dtype.kind == "i" and n < 0)
    ]
    kernels, values = Kernels(vectorise=False), special_values(dtype)
    for name, number in cases:
        kernels.add_op(name, dtype, number)
    for name, number in cases:
        expected = eager(name)(values, dtype.type(number))
        actual = kernels.run((name, number), dtype, values)
        check(actual, expected, [values], 3 * (name == "power"), name not in EITHER_ZERO)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.sampled_from(DTYPES[:-2]), st.randoms(use_true_random=True))
def test_ops_on_constants_alone_equal_ops_on_loads(dtype, random):
    kernels, cases = Kernels(vectorise=False), []
    for name in random.sample(names_for(dtype), 8):
        operands = special_operands(name, dtype)
        place = random.randrange(len(operands[0]))
        operands = [operand[place : place + 1] for operand in operands]
        constants = [elements.constant(operand[0], operand.dtype) for operand in operands]
        kernels.add(name, [], lambda f, _: elements.emit_element(f, name, dtype, constants))
        cases.append((name, operands))
    for name, operands in cases:
        check_op(kernels, name, dtype, operands)


def test_signed_and_unsigned_compare_by_value():
    signed, unsigned = np.dtype("i8"), np.dtype("u8")
    names = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
    for dtypes in [(signed, unsigned), (unsigned, signed)]:
        kernels, operands = Kernels(), grid([special_values(dtype) for dtype in dtypes])
        for name in names:
            kernels.add(name, dtypes, lambda f, xs: elements.emit_element(f, name, dtypes[0], xs))
        for name in names:
            check_op(kernels, name, signed, operands)


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts(source):
    values = special_values(source)
    if source.kind == "f":
        edges = [
            s * (2.0**n + d)
            for n in (7, 8, 15, 16, 31, 32, 63, 64)
            for s in (1, -1)
            for d in (-1, 0, 1)
        ]
        values = np.append(values, np.array(edges, source))
    kernels = Kernels()
    for target in DTYPES:
        kernels.add(target, [source], lambda f, xs: elements.emit_cast(f, *xs, source, target))
    for target in DTYPES:
        expected = values.astype(target)
        # For some floats that do not fit, NumPy's vector and scalar loops disagree.
        scalar = np.concatenate([x.astype(target) for x in values[:, None]])
        firm = (expected == scalar) | (target.kind not in "iu")
        check(kernels.run(target, target, values)[firm], expected[firm], [values[firm]])


def test_any_nonzero_byte_is_true():
    flags = np.arange(256, dtype=np.uint8)
    result = every_op(BOOL).run("equal", np.uint8, flags, np.ones(256, bool))
    assert result.tolist() == [0] + [1] * 255


@pytest.mark.parametrize("vectorised", [True, False])
@pytest.mark.parametrize("base", [2, 8, 10])
def test_powers_of_a_constant_base_stay_accurate(base, vectorised):
    dtype = FLOATS[1]

    def compute(f, exponent):
        operands = [elements.constant(base, dtype), *exponent]
        return elements.emit_element(f, "power", dtype, operands, vectorised=vectorised)

    kernels = Kernels(vectorised).add("power", [dtype], compute)
    assert kernels.run("power", dtype, np.arange(23.0)).tolist() == [base**n for n in range(23)]
    exponents = np.linspace(-300, 300, 1000)
    check(kernels.run("power", dtype, exponents), np.power(base, exponents), [exponents], 1)


@pytest.mark.parametrize("dtype", DTYPES[-2:], ids=str)
def test_complex_exp_overflows_only_where_its_parts_do(dtype):
    info = np.finfo(dtype)
    sizes = np.linspace(-2.3, 2.3, 200) * np.log(info.max)
    angles = np.array([info.smallest_subnormal, info.tiny, 1e-9, 1, np.pi / 2, 1e22])
    values = OTHER_OPS["complex"](*grid([sizes, angles])).astype(dtype)
    check_op(every_op(dtype), "exp", dtype, [values])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_constant_whole_powers_need_no_call_and_round_once(dtype):
    counts = [5, 6, 7, 12, 31, 63, 64, -2, -3, -6, -63, -64]
    kernels, info, rng = Kernels(vectorise=False), np.finfo(dtype), np.random.default_rng(0)
    for count in counts:
        kernels.add_op("power", dtype, count)
    assert not llvm.target_cpu().has_fma or '@"pow' not in str(kernels.module)
    for count in counts:
        limits = np.array([info.smallest_subnormal, info.tiny, info.max], np.longdouble)
        edges = limits ** (1 / np.longdouble(count))
        near_edges = np.outer(edges, 1 + info.eps * np.arange(-8, 9)).ravel()
        spread = np.exp(rng.uniform(*np.sort(np.log(edges[::2])), 4000))
        with np.errstate(all="ignore"):
            values = np.concatenate([near_edges, -near_edges, spread, -spread]).astype(dtype)
            values = np.concatenate([values, special_values(dtype), sweep(dtype, rng)])
            expected = values.astype(np.longdouble) ** count
            overflows = np.isinf(expected.astype(dtype))
        actual = kernels.run(("power", count), dtype, values)
        check(actual, expected, [values], 2)
        is_ordinary = (abs(expected) > info.tiny / info.eps) & ~overflows
        check(actual[is_ordinary], expected[is_ordinary], [values[is_ordinary]], 0.6)
        assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(values)].all()
        assert values[np.isinf(actual) != overflows].tolist() == [], count
