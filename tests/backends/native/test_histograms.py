"""Many values combined into few bins: NumPy's results and errors, with no array of places."""

import tracemalloc

import numpy as np
import pytest
from support import to_static
from support.eager_runs import assert_like_eager


def added(bins, places, amounts):
    np.add.at(bins, places, amounts)


def extremes(bins, places, amounts):
    np.maximum.at(bins[::2], places // 2, amounts)
    np.minimum.at(bins[1::2], places // 2, amounts)


def counted(bins, places, amounts):
    np.add.at(bins, places, 1)
    return np.bincount(abs(places), amounts), np.bincount(abs(places))


def case(count, size=20, dtype=np.float64):
    random = np.random.default_rng(0)
    amounts = random.integers(-9, 9, count).astype(dtype)
    return np.arange(size).astype(dtype), random.integers(-size, size, count), amounts


@pytest.mark.parametrize("function", [added, extremes, counted])
@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_known_sizes(function, dtype):
    assert_like_eager(function, case(100_003, dtype=dtype))


def test_open_sizes_and_errors():
    bins, places, amounts = case(70_000)
    wild = [np.where(np.arange(70_000) == 69_999, place, places) for place in (20, -21, -(2**63))]
    assert_like_eager(
        added,
        *(case(count, size) for count in (0, 4095, 4096, 200_001) for size in (1, 128, 5000)),
        *((bins, each, amounts) for each in wild),
        *((bins, places, amounts[:count]) for count in (1, 7)),
        (bins[:0], places, amounts),
        is_open=True,
    )


def test_special_values_and_untouched_bins():
    bins, places, amounts = np.full(5, -0.0), np.arange(8000) % 4, np.full(8000, -0.0)
    amounts[[1, 2, 7998, 3]] = np.nan, np.inf, -np.inf, np.inf
    to_static(added)(bins, places, amounts)
    np.testing.assert_array_equal(bins, [0, np.nan, np.nan, np.inf, 0])
    assert np.signbit(bins[[0, 4]]).all()


def test_the_bins_may_be_among_the_amounts():
    def into_the_start(x, places):
        np.add.at(x[:20], places, x)

    _, places, amounts = case(9000)
    got, wanted = amounts.copy(), amounts.copy()
    to_static(into_the_start)(got, places)
    np.add.at(wanted[:20], places, amounts)
    np.testing.assert_array_equal(got, wanted)


def test_histograms_store_nothing_of_the_size_of_their_data():
    def means(x, weights):
        return np.histogram(x, 100, weights=weights)[0] / np.histogram(x, 100)[0]

    x, weights = np.random.default_rng(0).random((2, 400_000))
    static = to_static(means)
    np.testing.assert_allclose(static(x, weights), means(x, weights), rtol=1e-12)
    tracemalloc.start()
    try:
        static(x, weights)
        assert tracemalloc.get_traced_memory()[1] < x.size / 4
    finally:
        tracemalloc.stop()
