"""A loop along the last axis runs slab by slab only where that cannot be noticed."""

import numpy as np
import pytest
from support.eager_runs import assert_like_eager, c_ordered_graph

from vitrify.backends.native.passes import restructure_loops
from vitrify.passes import optimize


def sweep(a, b):
    carry = np.zeros((40, 30))
    for k in range(7, 0, -1):
        carry[:] = 0.5 * carry + (b[1:, :, k] - b[:-1, :, k - 1])
        a[:, :, k] = carry / (2 + abs(a[:, :, k - 1]))
    return carry


def last_slabs(a, b):
    for k in range(1, 8):
        b[-40:, :, k] += b[-40:, :, k - 1] * a[:, :, -1]


def reads_the_slab_before(a, b):
    for k in range(1, 8):
        b[1:, :, k] += b[:-1, :, k - 1]


def reads_its_slabs_in_reverse(a, b):
    flipped = a[::-1]
    for k in range(1, 8):
        a[:, :, k] += flipped[:, :, k - 1]


def runs_off_the_end(a, b):
    for k in range(8):
        a[:, :, k] += b[1:, :, k + 1]


def broadcasts_one_slab(a, b):
    for k in range(1, 8):
        a[:, :, k] += a[:1, :, k - 1]


BY_SLABS = [sweep, last_slabs]
WHOLE = [reads_the_slab_before, reads_its_slabs_in_reverse, runs_off_the_end, broadcasts_one_slab]


@pytest.mark.parametrize("function", BY_SLABS + WHOLE)
def test_slabs(function):
    random = np.random.default_rng(0)
    case = random.normal(size=(40, 30, 8)), random.normal(size=(41, 30, 8))
    graph = restructure_loops(optimize(c_ordered_graph(function, *case)))
    loops = sum(node.op.name == "for" for node in graph.body.walk())
    assert loops == (2 if function in BY_SLABS else 1)
    assert_like_eager(function, case, raises=IndexError if function is runs_off_the_end else ())
