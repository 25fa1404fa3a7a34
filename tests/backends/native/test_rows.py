"""Reductions over the last axis run in one kernel with what uses them, and stay right."""

import numpy as np
import pytest
from support import to_static
from support.eager_runs import assert_like_eager, kernel_count


def softmax(x, w):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def layer_norm(x, w):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * w


def log_sum_exp(x, w):
    top = x.max(-1)
    return np.log(np.exp(x - top[..., None]).sum(-1)) + top


def variance(x, w):
    return x.var(axis=-1)


def unit_rows_in_place(x, w):
    x /= np.sqrt((x * x).sum(-1))[..., None]


def softmax_in_place(x, w):
    x[...] = softmax(x, w)


def onto_other_rows(x, w):
    x[1:] = softmax(x[:-1], w)


def onto_other_columns(x, w):
    x[..., ::-1] = softmax(x, w)


def total_also_returned(x, w):
    total = abs(x).sum(-1, keepdims=True)
    return x / total, total


def written_in_between(x, w):
    top = x.max(-1, keepdims=True)
    x += 1
    return x - top


def totals_along_the_other_axis(x, w):
    square = x[:5, :5]
    return square - square.sum(-1) * square.max(-1)[:, None]


def rows_of_another_width(x, w):
    return x.sum(-1, keepdims=True) * w[:3] + x[:, :1]


def transposed(x, w):
    return softmax(x.T, w)


FUSED = [softmax, layer_norm, log_sum_exp, variance, unit_rows_in_place, softmax_in_place]
OTHERS = [
    *(onto_other_rows, onto_other_columns, total_also_returned, written_in_between),
    *(totals_along_the_other_axis, rows_of_another_width, transposed),
]


def inputs(*shape, dtype=np.float64):
    random = np.random.default_rng(0)
    x = random.normal(size=shape).astype(dtype)
    x.reshape(-1)[3:4], x.reshape(-1)[-1:] = -np.inf, np.nan
    return x, random.normal(size=shape[-1]).astype(dtype)


@pytest.mark.parametrize("function", FUSED)
def test_one_kernel_does_it_all(function):
    case = inputs(6, 20, 333, dtype=np.float32)
    assert kernel_count(function, *case) == 1
    assert_like_eager(function, case)


@pytest.mark.parametrize("function", OTHERS)
def test_what_cannot_run_by_rows_stays_right(function):
    assert_like_eager(function, inputs(9, 70))


@pytest.mark.parametrize("function", FUSED + OTHERS)
def test_open_sizes(function):
    shapes = [(9, 70), (1, 7), (6, 1), (0, 5), (5, 0), (5, 5), (3, 1500)]
    cases = [inputs(*shape) for shape in shapes]
    cases.append((np.asfortranarray(cases[0][0]), cases[0][1]))
    assert_like_eager(function, *cases, is_open=True)


def test_llvm_prints_nothing_about_a_short_strided_row(capfd, monkeypatch, tmp_path):
    monkeypatch.setenv("VITRIFY_CACHE_DIR", str(tmp_path))
    x = np.arange(15, dtype=np.uint8).reshape(3, 5).copy("F")

    def spread(x):
        flags = np.isnan(x)
        if x[0, 0]:
            flags[0] = True
        return flags.var(axis=1)

    np.testing.assert_array_equal(to_static(spread)(x), spread(x))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.cbrt(x).sum(),
        lambda x: np.sqrt(x + 0j).sum(),
        lambda x: np.arcsinh(x)[:, :19] + 1,
        lambda x: np.ldexp(x, 2) @ x[0],
        lambda x: ((x + 1j) ** x).sum(),
        lambda x: x - np.zeros_like(x).max(1, keepdims=True),
        lambda x: (np.tanh(np.zeros_like(x)) * 1.0).max(1, keepdims=True),
        lambda x: (np.tanh(np.zeros_like(x)) + x[:, :1]).min(1),
    ],
)
def test_llvm_prints_nothing_about_a_loop_that_stays_scalar(function, capfd, monkeypatch, tmp_path):
    monkeypatch.setenv("VITRIFY_CACHE_DIR", str(tmp_path))
    x = np.linspace(1, 2, 10_000).reshape(100, 100)
    np.testing.assert_allclose(to_static(function)(x), function(x), rtol=1e-12)
    assert capfd.readouterr().err == ""


def test_llvm_prints_nothing_where_a_branch_shows_a_loop_to_be_short(capfd, monkeypatch, tmp_path):
    monkeypatch.setenv("VITRIFY_CACHE_DIR", str(tmp_path))
    cases = (np.ones(2),), (np.ones(3),)
    assert_like_eager(lambda x: x.sum() if len(x) == 2 else x.max(), *cases, is_open=True)
    assert capfd.readouterr().err == ""
