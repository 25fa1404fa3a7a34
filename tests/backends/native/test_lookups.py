"""An index goes unchecked only if no value of it can be out of bounds."""

import numpy as np
import pytest
from support.eager_runs import assert_like_eager, kernel_count, program_for

from vitrify.analysis.aliasing import Memory
from vitrify.backends.native.plan.lookups import find_safe_lookups


def written_afterwards(table, i):
    places = i % 256
    places[::2] += 300
    return table[places]


SAFE = [
    lambda table, i: table[i.astype(np.uint8)],
    lambda table, i: table[i.astype(np.int8)],
    lambda table, i: table[i % 256 - 256],
    lambda table, i: table[np.clip(i, -256, 255)[::-1]],
    lambda table, i: table[np.where(i > 0, i & 127, np.minimum(np.maximum(i, 3), 9)) + 128],
    lambda table, i: table[np.arange(256)],
    lambda table, i: table[i.reshape(-1, 4).argmax(1)],
]
UNSAFE = [
    lambda table, i: table[i],
    lambda table, i: table[i % 257],
    lambda table, i: table[i % -300],
    lambda table, i: table[i % 256 - 257],
    lambda table, i: table[i & -2],
    lambda table, i: table[np.clip(i, 300, 400)],
    lambda table, i: table[np.arange(257)],
    lambda table, i: table[:10][(i % 10).astype(np.uint8) - 1],
    lambda table, i: table[:100][(np.clip(i, 200, 210).astype(np.int8)).astype(np.uint8)],
    written_afterwards,
]
CASE = np.arange(256.0), np.arange(-1000, 1000)


@pytest.mark.parametrize("function", SAFE + UNSAFE)
def test_lookups(function):
    graph = program_for(function, *CASE).optimized()._graph
    assert bool(find_safe_lookups(graph, Memory(graph))) == (function in SAFE)
    assert_like_eager(function, CASE, raises=IndexError if function in UNSAFE else ())


def test_a_lookup_table_is_one_pass():
    assert kernel_count(SAFE[0], *CASE) == 1


@pytest.mark.parametrize("size", [1, 2, 3, 50, 256, 257])
def test_searching_a_table_of_known_size(size):
    def search(table, keys):
        return np.searchsorted(table, keys), np.searchsorted(table, keys, "right")

    keys = np.concatenate([np.arange(-2, 140, 0.5), [np.nan, np.inf]])
    assert_like_eager(search, (np.arange(size) // 2 * 1.0, keys))
