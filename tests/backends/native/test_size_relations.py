"""What is guessed of open sizes is checked, and a call that breaks the guess is as right."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same_calls, rand, to_static
from support.comparison import EXACT

import vitrify
from vitrify.backends.native.entry import compilation


def diffuse(field, out, n):
    rows, columns = out.shape
    bent = 4 * field[1 : rows + 3, 1 : columns + 3] - field[2 : rows + 4, 1 : columns + 3]
    out[:n] = (bent[2:, 1:-1] - bent[:-2, 1:-1])[:n] * field[2 : n + 2, 2:-2]
    return (n + 3) - (rows - 1), out[n - 1]


def arguments(rows, columns, margin=4, more=0):
    return rand(rows + margin, columns + margin), np.zeros((rows, columns)), rows + more


@pytest.fixture
def compiled(monkeypatch):
    names, load = [], compilation.load_module
    monkeypatch.setattr(compilation, "load_module", lambda *a: names.append(a[0]) or load(*a))
    return names


def test_sizes_that_keep_their_relations_share_one_version(compiled):
    calls = [arguments(*sizes) for sizes in [(20, 30), (21, 40), (50, 8), (9, 9), (300, 301)]]
    assert_same_calls(to_static(diffuse), diffuse, calls, EXACT)
    assert len(compiled) == 2


def test_guesses_are_taken_back_twice_at_most(compiled):
    calls = [arguments(20, 20), arguments(24, 24), arguments(24, 40), arguments(24, 40, more=-3)]
    calls += [arguments(1, 1), arguments(30, 30, 5), arguments(30, 30, 2), arguments(24, 24)]
    assert_same_calls(to_static(diffuse), diffuse, calls, EXACT)
    assert len(compiled) == 4


def test_a_program_guesses_from_its_first_call():
    def ends(x, y):
        return x[2:] * y[:-2] + x[:1]

    program = to_static(ends).program(*[vitrify.InputSpec([None], float)] * 2)
    calls = [(rand(m), rand(n, seed=1)) for m, n in [(20, 20), (9, 9), (20, 3), (20, 21), (0, 0)]]
    assert_same_calls(program, ends, calls, EXACT)


STATIC = to_static(diffuse)
SIZE = st.sampled_from([0, 1, 2, 7, 8, 9, 17, 23, 32])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(SIZE, SIZE, st.sampled_from([4, 4, 4, 3, 5]), st.sampled_from([0, 0, 0, -1, 2, 2**62]))
def test_any_sizes(rows, columns, margin, more):
    calls = [arguments(17, 30), arguments(18, 31), arguments(rows, columns, margin, more)]
    assert_same_calls(STATIC, diffuse, calls, EXACT)


def swapped(x, y):
    above, row, grown = np.zeros(len(x)), np.ones(len(x)), x.copy()
    for v in y:
        for j in range(1, len(x)):
            row[j] = min(row[j - 1], above[j]) + v * x[j]
        above, row = (row * 2 - x, above) if v > 0 else (row, above.copy())
        grown = grown + y
    return above, row, grown


def test_arrays_that_a_loop_passes_round_keep_their_shape_or_change_it():
    calls = [
        (rand(m), rand(n, seed=1)) for m, n in [(5, 5), (20, 20), (1, 7), (7, 1), (0, 0), (3, 4)]
    ]
    assert_same_calls(to_static(swapped), swapped, calls, EXACT)
