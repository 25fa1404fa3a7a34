"""Places of extremes, running totals, short rows and histograms, at the edges of their blocks."""

import re

import numpy as np
import pytest
from support import to_static
from support.eager_runs import assert_like_eager, c_ordered_graph, llvm_ir, op_names

from vitrify.backends import native


def places(x):
    return x.argmax(-1), x.argmin(-1), x.argmax(0), x.argmin(0), x.argmax()


def running(x):
    return x.cumsum(0), np.maximum.accumulate(x, 0), x.cumsum(1)


def with_ties(shape, dtype, spoil=False):
    random = np.random.default_rng(0)
    x = random.integers(0, 90, shape).astype(dtype)
    x[:1] = 0
    if spoil:
        x[random.random(shape) < 0.004] = np.nan
        x[1], x[2, -1], x[3, -1] = -np.inf, np.nan, 1000
    return x


@pytest.mark.parametrize("function", [places, running])
@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.bool_, np.complex128])
def test_known_sizes(function, dtype):
    assert_like_eager(function, [with_ties((9, 5, 257), dtype, spoil=np.dtype(dtype).kind in "fc")])


@pytest.mark.parametrize("function", [places, running])
def test_open_sizes(function):
    def in_c_order(x):
        return function(np.ascontiguousarray(x))

    cases = [[with_ties((20, n), float, spoil=True)] for n in (1, 63, 64, 65, 128, 1000)]
    assert_like_eager(in_c_order, *cases, [np.ones((0, 9))], [np.ones((9, 0))], is_open=True)


@pytest.mark.parametrize(
    "function", [lambda x: x.argmax(1), lambda x: x.argmin(0), lambda x: x.cumsum(0)]
)
def test_scans_use_vectors(function):
    assert re.search(r"load <\d+ x double>", llvm_ir(function, np.ones((40, 300))))


def neighbours(a, b):
    b[:, 1:-1] = a[:, 2:] - 2 * a[:, :-2]
    a[:, 1:-1] += b[:, 2:]


@pytest.mark.parametrize("width", [12, 13, 25, 38, 41, 73])
def test_short_rows(width):
    a, b = np.random.default_rng(0).normal(size=(2, 30, width))
    assert_like_eager(neighbours, (a, b))


def test_a_short_row_ends_with_a_vector():
    def smooth(a):
        return a[:, 2:] + a[:, :-2]

    assert "load double" not in llvm_ir(smooth, np.ones((30, 25)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_on_the_edges_of_bins(dtype):
    def counts(x):
        return np.histogram(x, 200)[0], np.histogram(x, 70, range=(-0.7, 0.7))[0]

    edges = np.concatenate([np.linspace(-1.3, 0.9, 201, dtype=dtype), np.linspace(-0.7, 0.7, 71)])
    x = np.concatenate([edges, np.nextafter(edges, 0)]).astype(dtype)
    assert_like_eager(counts, [x])
    assert "gather" not in op_names(counts, x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extremes_of_special_values(dtype):
    def extremes(x):
        return x.max(1), x.min(1), np.fmax.reduce(x, 1), x.max(0), x[:, :3].max(1)

    info = np.finfo(dtype)
    x = np.ones((6, 700), dtype)
    x[0, 1::2], x[0, ::2], x[1, 333], x[2, -1], x[3] = np.inf, -np.inf, np.nan, np.nan, np.nan
    x[4, ::2], x[5] = info.max, info.smallest_subnormal
    assert_like_eager(extremes, [x], [x[[0, 4, 5, 5, 5, 5]]])


def test_a_choice_in_place_is_a_plain_store():
    def clamp(x, y):
        np.maximum(x, y, out=x)
        y[x > 1] = 0
        return y.min(0)

    case = np.random.default_rng(0).normal(size=(2, 40, 300))
    assert "maskmov" not in native.assembly(c_ordered_graph(clamp, *case))
    assert_like_eager(clamp, list(case))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_of_one_half(dtype):
    def powers(x):
        return x**-1.5, x**-0.5, x**1.5

    info = np.finfo(dtype)
    sizes = np.array([0, info.smallest_subnormal, info.tiny, 0.3, 4, 77, info.max, np.inf], dtype)
    x = np.concatenate([sizes, -sizes, np.geomspace(info.tiny, info.max / 2, 500, dtype=dtype)])
    with np.errstate(all="ignore"):
        wanted = powers(x)
    for mine, theirs in zip(to_static(powers)(x), wanted, strict=True):
        slack = 4 * info.eps, 4 * info.smallest_subnormal
        np.testing.assert_allclose(mine, theirs, *slack)
        assert not np.signbit(mine[mine == 0]).any()


@pytest.mark.parametrize("dtype", [np.float64, np.uint8, np.bool_])
@pytest.mark.parametrize("width", [2, 8, 16, 17, 128, 129])
def test_places_in_short_rows(width, dtype):
    def places_in_rows(x):
        return x.argmax(1), x.argmin(1), x[5].argmin()

    assert_like_eager(places_in_rows, [with_ties((70, width), dtype, spoil=dtype is np.float64)])


@pytest.mark.parametrize("width", [8, 40])
def test_places_in_short_rows_use_vectors(width):
    text = llvm_ir(lambda x: x.argmin(1), np.ones((400, width)))
    assert re.search(r"fcmp \w+ <\d+ x double>", text)


def test_any_and_all_that_end_early():
    def asked(m):
        return m.any(), (~m).all(), m.any(1), m[:, 1:].any(), m.argmax(), (~m).argmin()

    cases = [np.arange(3 * 1100).reshape(3, -1) == at for at in (-1, 0, 511, 512, 1100, 3299)]
    assert_like_eager(asked, *([case] for case in cases))
    assert_like_eager(asked, *([case] for case in cases), is_open=True)


@pytest.mark.parametrize("shape", [(301, 512), (130, 7, 128)])
def test_transposes_in_strips(shape):
    def turned(x, out):
        out += x.T
        return x.T.copy()

    x = np.random.default_rng(0).random(shape)
    assert_like_eager(turned, (x, np.ones(shape[::-1])))
