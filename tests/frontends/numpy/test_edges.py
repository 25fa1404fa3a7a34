"""The rare cases in which a plain reading of a function is not what NumPy does."""

import numpy as np
import pytest
from frontends.numpy.tables import ARGUMENTS
from support import assert_same, assert_same_calls, to_static
from support.snippets import compare, compare_on, define, host_calls

import vitrify

EDGES = ARGUMENTS | {
    "odd": np.array([-np.inf, -0.0, 0.0, np.inf, np.nan, -2.0, 4.0]),
    "small": np.array([[1, -2], [100, 7]], np.int8),
    "nothing": np.zeros((0, 3)),
    "waves": np.sin(np.arange(33.0)),
    "single": np.array([[1.0, 2.0, 4.0]]),
    "half": 0.5,
    "big": 300,
}

# What the front end decides alone.
RULES = [
    "x[:2] = x[1], x[0]",
    "s[:] = [s[2], s[0], s[1]]",
    "x[:] = [row for row in x[::-1]]",
    "t[:] = [x, [v, v, v, [1, 2, h]]]; y[:] = [v]; x[:, 0] = [w[0], z, h, 1]",
    "x[:2] = [v, w]  # raises ValueError",
    "small[0] = [n, big]  # raises OverflowError",
    "small[:] = [[n, 1], [h * math.nan, 2]]  # raises ValueError",
    "small[n, 0] = big  # raises IndexError",
    "small[rows] = big  # raises IndexError",
    "x[index + 9] = w  # raises ValueError",
    "x[index, index[:2]] = w  # raises IndexError",
    "np.select([small > 2], [small], -big), np.select([small > 2], [big], small)",
    "np.select([small > 2], [big], small.astype(np.uint8))  # raises TypeError",
    "a, b = np.broadcast_arrays(x, y); c = a[1:] if h else b; c[0] = 5",
    "a, b = np.broadcast_arrays(x, y); return a, b, np.broadcast_arrays(v, x)[0].tolist()",
    "np.copyto(x, x, where=w > 0)",
    "np.copyto(x, y, where=w > 0)  # raises ValueError",
    "np.copyto(x[0], y[0], where=mask)  # raises ValueError",
    "np.copyto(x[1:], x[:-1], where=v > 0); np.copyto(y[:], y[:], where=mask)",
    "[waves[:size].searchsorted(h / 9, side) for size in (2, 7, 33) for side in ('left', 'right')]",
    "np.dot(odd, 0.0), np.inner(0.0, odd)",
    "np.matmul(x[None], s, out=t), np.einsum('ij->i', x[:1], out=v)",
    "np.einsum('i,i', v, v, optimize=True)",
    "np.einsum('ij,jk,k', small, small, v[:2], optimize=True)",
    "np.arange(0, n, math.inf), np.arange(1, 2, 1e400), np.linspace(0, h * 1e-322, 100)",
    "np.bincount(counts[:0], v[:0]), np.bincount(counts[counts > 9], v[counts > 9], 2)",
    "np.cov(single), np.corrcoef(single), np.cov(nothing)",
    "np.tile(nothing, (k, 1)), np.take(nothing, [7], 1)",
    "np.pad(v, 1, constant_values=None)",
    "np.delete(x, 1, 1).flags.c_contiguous, np.delete(x, slice(1), 1).flags.c_contiguous",
    "[np.searchsorted(np.sort(waves[:size]), h / 9) for size in (0, 1, 4, 10, 33)]",
    "np.searchsorted([0, 1, 2.5, 2], w[w < 1.9]), np.interp(x, edges[::-1], w[:5])",
    "np.pad(small, 0, constant_values=big)  # raises OverflowError",
    "np.pad(small, (0, 1), constant_values=(h * math.nan, 1))  # raises ValueError",
    "np.average(nothing, axis=1)  # raises ZeroDivisionError",
    "np.average(nothing, axis=0), np.average(nothing)",
    "np.ix_(index)[0] is index",
    "np.dot(counts[:0], []), np.inner([], counts[:0]), np.vdot(counts[:0], ())",
    "o = np.array(z); return v[0].sum(out=o), np.amax(v[1], out=o), v[2].clip(0, 1, o)",
    "o = np.array(z); return np.sum(h, out=o), np.exp(h, o)",
    "v[0].sum(out=z)  # raises TypeError",
    "np.diff(counts, n=np.array(n - 3), append=h), np.median(x, keepdims=np.array(h > 0))",
    "np.split(w, counts.sum() + 2), np.array_split(waves, np.arange(12) + counts[0])",
    "a, b = np.vsplit(x, counts[0]); return a + b",
    "np.nanpercentile(np.float32(v * math.nan), [10, 50]), np.nanquantile(np.float32(v), [h])",
    "np.round(small, -1, out=small)  # raises TypeError",
    "np.indices((2, k), sparse=True)",
    "np.broadcast_to(v, counts[counts > 0], subok=None), np.zeros(counts[counts > 0], 'f2')",
    "np.unravel_index(np.uint64(counts), counts[counts > 0])",
    "list(np.ndindex(2, n, 2)), list(np.ndindex()), list(np.ndindex(2, n - 5))",
]

# What depends on the arithmetic of machine code too.
ARITHMETIC = [
    "odd ** half, np.signbit(odd[1:3] ** half), np.power(odd[0], half), odd ** np.array([half])",
    "odd ** np.full(7, half), np.float_power(odd, 0.5), np.float_power(odd, half)",
    "odd[2:] ** np.full((2, 1), half), odd ** (half + np.ones((2, 1)))",
    "(odd + 0j) ** half",
    "np.einsum('i,ij,j', abs(v), np.eye(3), odd[[6, 6, 3]]), np.einsum('i,ij,j', v, s, v)",
    "np.einsum('ij,j,k->ki', np.eye(3) + [[0], [1], [0]], abs(v), odd[[3, 6]])",
    "np.linspace(-n, n, 31, dtype=int), np.linspace(-1, 1, 2 * n + 1) == 0",
    "np.histogram(np.arange(n * 20) / 100, 10, (0.1, 0.9))[0]",
    "(np.arange(k, 1, 0.1) * 10).astype(int), np.mgrid[-n:n:31j].astype(int)",
]


@pytest.mark.parametrize("code", RULES)
@pytest.mark.parametrize("is_open", [False, True])
def test_rule(code, is_open):
    compare(code, EDGES, is_open)


@pytest.mark.parametrize("code", ARITHMETIC)
@pytest.mark.parametrize("backend", ["reference", None])
def test_arithmetic(code, backend):
    assert not host_calls(compare(code, EDGES, backend=backend))


def test_an_empty_mask_fits_any_axis():
    compare("x[:, rows[:0]], x[rows[:0], []]", EDGES)


@pytest.mark.parametrize(
    "code",
    [
        "np.searchsorted(waves, v / 9)",
        "odd ** np.full((2, 1), half)",
        "odd[1] ** np.broadcast_to(half, (9,))",
        "np.power(odd[:2, None], np.full((2, 1), half), out=x[:2])",
        "np.copyto(x[1:], x[1:], where=w > 0)",
        "np.copyto(x[0], x[0], where=mask)",
        "np.add.at(np.broadcast_to(v, (2, 3)), index[:2] * 0, 1)",
        "np.add.at(s.diagonal(), 0, 1)",
        "np.interp(v / 9, waves, waves)",
        "np.digitize(v, odd[[2, 4]])",
        "np.histogram(v, odd[[0, 2, 4]])",
    ],
)
def test_an_unspecified_result_is_refused(code):
    with pytest.raises(vitrify.StagingError, match="Sort|NaN|varies|mask|read-only"):
        compare(code, EDGES)


@pytest.mark.parametrize("code", ["(x @ x[0, :, None]).squeeze()", "(-x).squeeze()", "np.cov(x)"])
def test_sizes_above_one_share_a_program(code):
    static = to_static(define(code, ("x",)), backend="reference")
    for size in range(2, 80):  # More than the limit on recompilations.
        x = np.arange(size * 3.0).reshape(size, 3)
        assert_same(static(x), static.__wrapped__(x))
    shapes = [(4, 3), (1, 3), (5, 1), (0, 2), (1, 1), (2, 2)]
    compare_on(code, [{"x": np.ones(shape)} for shape in shapes])


def test_a_call_under_raising_error_handling_is_refused():
    invert = to_static(lambda x: 1 / x, backend="reference")
    assert invert(np.ones(1)) == 1
    with np.errstate(all="raise"), pytest.raises(vitrify.StagingError, match="floating-point"):
        invert(np.zeros(1))


@pytest.mark.parametrize(("dtype", "equal"), [(np.longlong, np.int64), (np.ulonglong, np.uint64)])
@pytest.mark.parametrize("backend", ["reference", None])
def test_long_long_keeps_its_class(dtype, equal, backend):
    code = "x[0, 1], x.sum(), np.zeros_like(x)[0, 0], np.ones(2, x.dtype)[0], x.dtype.type(3)"
    calls = [{"x": np.arange(6, dtype=own).reshape(2, 3)} for own in (equal, dtype, equal)]
    compare_on(code, calls, backend=backend)
    made = f"np.{dtype.__name__}"
    compare(f"{made}(n), x.astype({made})[0, 0], np.zeros(n, {made})[0]", calls[0] | {"n": 2})


FILLED = "found = []\nfor e in index:\n    if e > n: found.append({})\n"


@pytest.mark.parametrize("item", ["e", "e > 0", "np.float32(e)", "(e, n)", "counts * e"])
@pytest.mark.parametrize(
    "use",
    [
        "return np.array(found)",
        "a = np.asarray(found); return len(a), a.size, a * 2 + 1, a.astype(np.int8)",
        "a = np.array(found)\nif len(a) == 0: return a\nreturn a - 1",
    ],
)
def test_an_empty_list_gives_a_float_array(item, use):
    calls = [EDGES | {"n": n} for n in (0, 9)]
    assert not host_calls(compare_on(FILLED.format(item) + use, calls))


@pytest.mark.parametrize("use", ["a[-1]", "a.sum()", "np.ones(2, a.dtype)[0]", "[a for _ in w]"])
def test_numbers_from_a_list_keep_their_type_whether_or_not_it_is_empty(use):
    code = FILLED.format("e") + f"a = np.array(found); return {use}"
    compare_on(code, [EDGES | {"n": n} for n in (0, 9)])


def test_overlapping_pieces_of_a_constant_list_share_memory():
    compare("parts = np.split([1., 2, 3, 4], [3, 1]); parts[0][2] = half; return parts", EDGES)


@pytest.mark.parametrize(
    "code",
    [
        "np.linspace(odd, odd, 3), np.linspace(odd[0], odd[0], 3, retstep=True)",
        "np.add.outer(small, 2), np.multiply.outer(half, waves.astype(np.float32))",
        "np.add.outer(small, big)",
        "np.add.outer(big, half)",
        "np.where(small > 2, small, big)",
        "np.repeat(nothing, -big, 0)",
        "np.repeat(nothing, k, 0)",
        "+(odd > 0)  # raises TypeError",
        "np.reciprocal(waves[:1] * 1j), (waves[:1] * 1j) ** -1",
    ],
)
@pytest.mark.parametrize("backend", ["reference", None])
@pytest.mark.parametrize("is_open", [False, True])
def test_rules_that_differ_between_releases_of_numpy(code, backend, is_open):
    compare(code, EDGES, is_open, backend, raises=(OverflowError, ValueError))


def test_complex_fmax_keeps_the_first_of_nans():
    def extremes(z):
        return np.fmax.reduce(z), np.fmin.reduce(z)

    z = np.array([complex(np.nan, 1), complex(2, np.nan)])
    for ours, theirs in zip(to_static(extremes)(z), extremes(z), strict=True):
        np.testing.assert_equal((ours.real, ours.imag), (theirs.real, theirs.imag))


def test_a_mask_that_is_another_view_of_its_target():
    def spread(x):
        x[1:][x[:-1]] = True

    assert_same_calls(vitrify.to_static(spread), spread, [(np.array([1, 0, 0, 0], bool),)])


def test_the_step_between_too_few_samples():
    def samples(n):
        return np.linspace(0, 1, n, retstep=True)

    assert_same_calls(vitrify.to_static(samples), samples, [(np.int64(n),) for n in (3, 1, 0)])
