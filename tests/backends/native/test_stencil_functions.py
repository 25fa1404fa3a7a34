"""Functions of NumPy that are mostly a stencil or a copy, and differ only at the edges."""

import re

import numpy as np
import pytest
from support.eager_runs import assert_like_eager, llvm_ir


def slid(a, v):
    modes = "full", "same", "valid"
    return [slide(a, v, mode) for slide in (np.convolve, np.correlate) for mode in modes]


@pytest.mark.parametrize(("taps", "dtype"), [(1, float), (4, np.int8), (5, complex), (2, bool)])
def test_short_filters_on_signals_of_any_length(taps, dtype):
    def filtered(a):
        return slid(a, (np.arange(taps) + 1).astype(dtype))

    cases = [[(np.arange(length) % 7 * 9).astype(dtype)] for length in (40, 0, 1, 3, 4, 5, 6)]
    assert_like_eager(filtered, *cases, is_open=True)


@pytest.mark.parametrize("taps", [19, 70])
def test_long_filters(taps):
    def filtered(a):
        return np.convolve(a, np.arange(taps) % 5 - 1.0, "same")

    assert_like_eager(filtered, *([np.arange(n) % 7.0] for n in (200, 3, taps)), is_open=True)


def test_a_short_filter_runs_along_the_signal_in_vectors():
    text = llvm_ir(lambda a, v: np.convolve(a, v, "valid"), np.ones(999), np.ones(3))
    assert re.search(r"store <\d+ x double>", text)


@pytest.mark.parametrize("mode", ["edge", "wrap", "reflect", "symmetric"])
def test_padding_wider_than_the_array(mode):
    def padded(a):
        return np.pad(a, ((7, 0), (2, 9)), mode)

    cases = [[np.arange(m * n).reshape(m, n)] for m, n in ((3, 4), (1, 1), (9, 2), (0, 2))]
    assert_like_eager(padded, *cases, is_open=True)
