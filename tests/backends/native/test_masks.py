"""Masked work gives eager's results at every density, and packs elements only where it must."""

import numpy as np
import pytest
from support.eager_runs import assert_like_eager, op_names

SIZES = [(0,), (1,), (63,), (64,), (65,), (1000,), (7, 150), (3, 4, 5)]


def update(x, y, m):
    x[m] = np.sqrt(abs(x[m])) * 2 + y[m]


def augmented(x, y, m):
    x[m] += y[m]
    y[m] *= 3


def costly(x, y, m):
    x[x > 0] = np.exp(np.sin(x[x > 0]))


def statistics(x, y, m):
    picked = x[m]
    return picked.sum(), len(picked), (picked * y[m]).mean(), np.count_nonzero(m)


def extremes(x, y, m):
    return x[m].max(), y[m].min(), (x[m] > 0).all()


def source_written_meanwhile(x, y, m):
    m = y > 0
    picked = x[m]
    x += 1
    y[m] = picked


def mask_written_meanwhile(x, y, m):
    picked = x[m]
    m[...] = ~m
    return picked.sum()


def returned(x, y, m):
    picked = x[m] + y[m]
    x[m] = picked
    return picked, np.nonzero(m)


def two_masks(x, y, m):
    x[m[::-1]] = y[m]


SPREAD = [update, augmented, costly, statistics, extremes, source_written_meanwhile]
PACKED = [mask_written_meanwhile, returned, two_masks]


def inputs(shape, density):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, *shape))
    m = random.random(shape) < density
    x[~m & (y > 1)] = np.nan
    return x, y, m


@pytest.mark.parametrize(
    ("function", "rank"), [*((f, 1) for f in SPREAD + PACKED), (statistics, 2), (returned, 3)]
)
def test_open_sizes_at_every_density(function, rank):
    shapes = [shape for shape in SIZES if len(shape) == rank]
    cases = [inputs(shape, density) for shape in shapes for density in (0, 0.01, 0.5, 1)]
    assert_like_eager(function, *cases, is_open=True)


@pytest.mark.parametrize("function", SPREAD + PACKED)
def test_elements_are_packed_only_where_they_must_be(function):
    case = inputs((9, 130), 0.02)
    assert ("compress" in op_names(function, *case)) == (function in PACKED)
    assert_like_eager(function, case)


@pytest.mark.parametrize("function", [update, statistics, returned])
def test_a_mask_of_another_size_raises_unless_it_is_empty(function):
    x, y, m = inputs((5,), 0.5)
    cases = (x, y, m[:1]), (x, y[:1], m), (x[:1], y, m), (x, y, m[:0])
    assert_like_eager(function, *cases, is_open=True)


@pytest.mark.parametrize("function", [update, statistics, returned])
def test_any_byte_but_zero_is_true(function):
    x, y, m = inputs((200,), 0.3)
    assert_like_eager(function, (x, y, (m * np.uint8(6)).view(bool)))
