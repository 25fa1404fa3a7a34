"""Each rule agrees with central differences and with forward mode."""

import math

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from support import rand
from support.gradients import assert_gradient, slope
from support.snippets import define

import vitrify
from vitrify import ops
from vitrify.transforms.gradients import activity, rules, survey
from vitrify.transforms.gradients.rules import elementwise, scipy_special

WEIGHED = "np.sum(np.sin(np.real(y) + 2 * np.imag(y) + np.arange(np.size(y)).reshape(np.shape(y))))"


def loss_of(code):
    function = define(f"y = {code}\nreturn {WEIGHED}", ("x",))
    function.__globals__.update(scipy=scipy, math=math, la=np.linalg, sl=scipy.linalg)
    return function


def inside(*shape, seed=0):
    return np.random.default_rng(seed).uniform(0.15, 0.85, shape)


def test_every_op_has_a_rule_or_needs_none():
    without_floats = """size has_flag iota nonzero arg_reduce list_length check raise quotient
        multiply_modulo signbit isnan isinf isfinite equal not_equal less less_equal greater
        greater_equal logical_and logical_or logical_xor logical_not bitwise_and bitwise_or
        bitwise_xor invert left_shift right_shift bitwise_count gcd lcm table_new table_length
        table_find table_put text_codes text_of decode empty literal list_new cell_new"""
    others = {*without_floats.split(), "if", "for", "while", "try", "recursion", "recurse"}
    refused = {"box", "encode", "aten"}
    handled = {*rules.PRIMITIVES, *activity._CONSTANT, *survey.VIEWS}
    assert {op.name for op in ops.ALL.values() if op not in handled} - others <= refused


SPELLED = {
    "arccosh": "np.arccosh(x[0] + 1)",
    "where": "np.where(x[0] > 0.5, x[1], x[2])",
    "clip": "np.clip(x[0], x[1], x[2])",
    "ldexp": "np.ldexp(x[0], 2)",
    "complex": "complex(x[0, 0], x[1, 1])",
    "real": "(x[0, 0] * (1 + 2j)).real",
    "imag": "(x[0, 0] * (1 + 2j)).imag",
    "erf": "math.erf(x[0, 0])",
    "erfc": "math.erfc(x[0, 0])",
}
COMPLEX = """add subtract multiply divide power negative absolute sign square reciprocal sqrt exp
    expm1 log log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh
    conjugate"""


def call_of(module, ufunc):
    return f"{module}.{ufunc.__name__}({', '.join(['x[0]', 'x[1, :1]'][: ufunc.nin])})"


@pytest.mark.parametrize("name", elementwise.PARTIALS)
def test_elementwise(name):
    loss = loss_of(SPELLED.get(name) or call_of("np", getattr(np, name)))
    complexes = [(inside(3, 4) + 1j * inside(3, 4, seed=1),)] * (name in COMPLEX.split())
    assert_gradient(loss, *complexes, (inside(3, 4),), second=True)


@pytest.mark.parametrize("name", scipy_special.DERIVATIVES)
def test_special_functions(name):
    code = call_of("scipy.special", getattr(scipy.special, name))
    has_fixed_order = name in ("jv", "iv", "kv", "gammainc", "gammaincc")
    assert_gradient(
        loss_of(code.replace("x[0]", "1.5") if has_fixed_order else code), (inside(2, 3),)
    )


SQUARE, HERMITIAN = "(x[:3, :3] + 2 * np.eye(3))", "(x[:3, :3] * 0.3 + np.diag([2, 3, 5]))"
EITHER = f"""
x.sum(axis=0); x.prod(axis=1); x.prod(); np.cumsum(x, axis=1); np.cumprod(x, axis=0); x @ x.T
x @ x[0]; x[:, 0] @ x; x[0] @ x[1]; np.stack([x, x * x]) @ x.T; x[:, 0] @ np.stack([x, -x])
x @ np.stack([x.T, x.T * x.T])
np.stack([x, x * x]) @ x[0]; x[None] @ np.stack([x.T, x.T * x.T]); x.T.reshape(2, -1)
x.diagonal()[1:]; np.broadcast_to(x[0], (3, *x.shape))[1:, 0]; np.concatenate([x, x[:1] ** 2])
x[[0, 0, 2]]; x[x.real > 0.5]; np.array([x[0, 0], 1.0, x[1, 1]]); np.full(3, x[0, 1])
np.full_like(x, x[0, 1]); np.asarray(x[0, 0]); la.solve({SQUARE}, x[0, :3])
la.solve(np.stack([{SQUARE}] * 2), x[:3]); la.inv({SQUARE}); la.det({SQUARE})
la.slogdet({SQUARE})[1] * la.slogdet({SQUARE})[0]; la.cholesky({HERMITIAN})
la.cholesky({HERMITIAN}, upper=True); la.eigvalsh({HERMITIAN}, "U"); abs(la.eigh({HERMITIAN})[1])
la.svd(x, compute_uv=False); la.pinv(x); la.pinv(x.T); np.fft.fft(x); np.fft.ifft(x, 7, 0, "ortho")
np.fft.fft2(x, (3, 6)); np.fft.irfft(x); np.fft.irfftn(x, (5, 5), (0, 1)); np.fft.fftshift(x)
np.pad(x, 2, "reflect"); np.vander(x[0], 3); scipy.fft.ifftn(x, norm="forward")
sl.solve_triangular({SQUARE}, x[:3]); sl.expm({SQUARE} / 3); sl.cholesky({HERMITIAN})
sl.circulant(x[0]); sl.cho_solve((sl.cholesky({HERMITIAN}, lower=True), True), x[0, :3])
sl.block_diag(x, x[:2] ** 2)
"""
REAL = f"""
x.max(axis=0); np.nanmin(x); np.maximum.accumulate(x); x.std(); np.sort(x, axis=0); np.sort(x, None)
np.median(x); np.median(x, axis=0); np.percentile(x, [20, 70], axis=1); np.partition(x, 2)[:, 2]
np.unique(x); np.interp(x[0], np.cumsum(x[1]) / 2, x[2]); np.fft.rfft(x); np.fft.rfft(x, 3, 0)
np.fft.rfft2(x); x.astype(int) * x; la.qr(x)[0] * la.qr(x)[1][0, 1]; la.qr(x.T)[1]
la.svd(x)[0] ** 2; la.svd(x.T, False)[2] ** 2; la.svd(x, False)[2] ** 2
la.lstsq(x.T[:, :2], x[2])[0]; la.lstsq(x.T[:, :2], x[2])[1]
la.det(x[:3, :3] * [0, 1, 1] + np.tril(x[:3, :3] * 0))
sl.solve_triangular({SQUARE}, x[0, :3], "T", True, True); sl.toeplitz(x[0], x[1])
sl.eigh({HERMITIAN})[0]; sl.cho_solve(sl.cho_factor({HERMITIAN}), x[0, :3])
sl.solve({SQUARE}, x[:3]); math.lgamma(x[0, 0]) * math.gamma(x[1, 1])
scipy.special.softmax(x, axis=1); scipy.special.polygamma(1, x + 1); np.convolve(x[0], x[1])
la.norm(x, axis=0); np.lib.stride_tricks.sliding_window_view(x[0], 2)
np.random.default_rng(0).normal(x[0], x[1, 0], (2, x.shape[1]))
np.random.default_rng(0).uniform(x[0, 0], 2, 3); np.einsum("ij,kj->ik", x, x)
np.histogram(x, 3, (0, 1), weights=x)[0]
"""


def rows(table):
    return [code for line in table.strip().splitlines() for code in line.split("; ")]


@pytest.mark.parametrize("code", rows(EITHER))
def test_real_and_complex(code):
    calls = [(inside(4, 5) + 1j * inside(4, 5, seed=1),), (inside(4, 5),), (inside(3, 6),)]
    assert_gradient(loss_of(code), *calls)


@pytest.mark.parametrize("code", rows(REAL))
def test_real(code):
    assert_gradient(loss_of(code), (inside(4, 5),), (inside(3, 6),))


def mixed(x, y):
    return np.sum(np.where(x > 0, np.sqrt(x) * y, np.tanh(x) / (1 + y * y)) + np.maximum(x, y) ** 3)


MIXED = vitrify.grad(mixed, (0, 1))
SHAPES = st.lists(st.sampled_from([1, 3]), min_size=2, max_size=2)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(SHAPES, SHAPES, st.integers(0, 99))
def test_open_sizes_that_broadcast(left, right, seed):
    pair, direction = (
        (rand(*left, seed=seed), rand(*right, seed=seed + 1)),
        (rand(*left), rand(*right)),
    )
    with np.errstate(invalid="ignore"):
        wanted = slope(lambda both: mixed(*both), pair, (), direction, 1e-7)
    assert sum(map(np.vdot, MIXED(*pair), direction)) == pytest.approx(wanted, 1e-5, 1e-6)


@pytest.mark.parametrize(
    ("code", "x", "wanted"),
    [
        ("np.maximum(x, 0).sum()", [0.0, 1], [0.5, 1]),
        ("x.max()", [2.0, 2, 1], [0.5, 0.5, 0]),
        ("abs(x).sum() + (x**0).sum()", [0.0, -1], [0, -1]),
        ("np.sqrt(x).sum()", [0.0, 4], [np.inf, 0.25]),
        ("np.log(x)[x > 0].sum()", [0.0, -1, 2], [0, 0, 0.5]),
        ("np.where(np.isnan(x), 0, x * x).sum()", [np.nan, 2], [0, 4]),
    ],
)
def test_where_there_is_no_derivative(code, x, wanted):
    np.testing.assert_array_equal(
        vitrify.grad(define(f"return {code}", ("x",)))(np.array(x)), wanted
    )
