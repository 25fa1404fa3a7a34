"""A loop along the last axis runs tile by tile only where that cannot be noticed."""

import numpy as np
import pytest
from support.eager_runs import assert_like_eager, c_ordered_graph

from vitrify.backends.native.passes import restructure_loops
from vitrify.passes import optimize


def backwards(a, b, w):
    carry = np.zeros(a.shape[:2])
    for k in range(7, 0, -1):
        carry[:] = 0.5 * carry + (b[1:, :, k] - b[:-1, :, k - 1])
        a[:, :, k] = carry / (2 + abs(a[:, :, k - 1]))
    return carry


def last_tiles(a, b, w):
    for k in range(1, 8):
        b[-40:, :, k] += b[-40:, :, k - 1] * a[:, :, -1]


def broadcasts(a, b, w):
    for k in range(1, a.shape[2]):
        a[..., k] = w[k, 0] * a[..., k - 1] + b[0, :, 0] + w[:40, :1] * w[:30, k]


def carries(a, b, w):
    level = peak = b[1:, :, 0] + 0
    for k in range(8):
        level = np.maximum(level + a[:, :, k], 0)
        peak = np.maximum(peak, level)
    return level, peak + 1


def on_vectors(a, b, w):
    total = np.zeros(len(w))
    for k in range(1, 8, 2):
        w[:, k] += w[:, k - 1]
        total = total + w[:, k]
    return total


def runs_off_the_end(a, b, w):
    for k in range(8):
        a[:, :, k] += b[1:, :, k + 1] * a[:, :, k - 1]


def does_not_broadcast(a, b, w):
    for k in range(1, 8):
        a[:, :, k] += a[:, :, k - 1]
        a[:, :, k] += b[:, :, k]


def reads_the_tile_before(a, b, w):
    for k in range(1, 8):
        b[1:, :, k] += b[:-1, :, k - 1]


def reads_its_tiles_in_reverse(a, b, w):
    flipped = a[::-1]
    for k in range(1, 8):
        a[:, :, k] += flipped[:, :, k - 1]


def broadcasts_one_tile(a, b, w):
    for k in range(1, 8):
        a[:, :, k] += a[:1, :, k - 1]


def loads_what_it_writes(a, b, w):
    for k in range(1, 8):
        a[:, :, k] += a[-1, 0, k - 1]


def carries_a_view(a, b, w):
    last = a[:, :, 0]
    for k in range(1, 8):
        b[1:, :, k] += last
        last = a[:, :, k]
    return last


TILED = [backwards, last_tiles, broadcasts, carries, on_vectors]
ERRORS = {runs_off_the_end: IndexError, does_not_broadcast: ValueError}
WHOLE = [
    *ERRORS,
    reads_the_tile_before,
    reads_its_tiles_in_reverse,
    broadcasts_one_tile,
    loads_what_it_writes,
    carries_a_view,
]


def inputs(rows, columns=30):
    random = np.random.default_rng(0)
    shapes = (rows, columns, 8), (rows + 1, columns, 8), (1030, 8)
    return tuple(random.integers(-9, 9, shape) * 1.0 for shape in shapes)


@pytest.mark.parametrize("function", TILED + WHOLE)
def test_tiles(function):
    graph = restructure_loops(optimize(c_ordered_graph(function, *inputs(40))))
    loops = sum(node.op.name == "for" for node in graph.body.walk())
    assert loops == (2 if function in TILED else 1)
    assert_like_eager(function, inputs(40), raises=ERRORS.get(function, ()))


@pytest.mark.parametrize("function", [*TILED, runs_off_the_end])
def test_the_guard_decides_where_sizes_are_open(function):
    cases = inputs(40), inputs(50), inputs(1), inputs(40, 1)
    errors = ValueError if function in (last_tiles, broadcasts) else ERRORS.get(function, ())
    assert_like_eager(function, *cases, is_open=True, raises=errors)
