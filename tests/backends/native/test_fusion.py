"""Fused code makes no temporaries, uses vectors, and stays right around writes."""

import re
import tracemalloc

import numpy as np
import pytest
from support import to_static
from support.eager_runs import assert_like_eager, kernel_count
from support.graphs import numbers, sketch

from vitrify.backends import native

ALL, INNER = slice(None), slice(1, -1)


def stencil(s, a, b):
    def step(i):
        across = s.add(s.part(a, INNER, slice(2, None)), s.part(a, INNER, slice(None, -2)))
        return s.assign(s.part(b, INNER, INNER), s.multiply(across, 0.5))

    return s.repeat(3, step)


def views_of_a_chain(s, a, b):
    ramp = s.cast(s.iota(s.size(a, axis=1)), dtype=a.type.dtype)
    chain = s.exp(s.add(s.multiply(a, b), ramp))
    return [s.total(s.part(s.transpose(chain, axes=(1, 0)), INNER, ALL))]


def update_in_place(s, a, b):
    return s.assign(a, s.add(a, s.multiply(b, s.full_like(b, 2.0))))


def neighbouring_columns(s, a, b):
    a = s.reshape(a, -1, 2)
    return s.assign(s.part(a, ALL, 0), s.add(s.part(a, ALL, 1), 1.0))


def peak_bytes(function, *inputs):
    tracemalloc.start()
    try:
        function(*inputs)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("body", [stencil, views_of_a_chain, update_in_place, neighbouring_columns])
def test_no_temporaries(body, is_open):
    a, b = numbers((200, 300)), numbers((200, 300))
    assert (
        peak_bytes(native.compile_graph(sketch(body, a, b, is_open=is_open)), a, b) < a.nbytes / 20
    )


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("body", [stencil, views_of_a_chain, update_in_place])
def test_inner_loops_are_vectorised(body, is_open):
    a = numbers((200, 600))[:, :300] if is_open else numbers((200, 300))
    text = native.optimised_ir(sketch(body, a, a, is_open=is_open))
    assert re.search(r"load <\d+ x double>", text)


def test_assembly_is_available():
    assert "kernel" in native.assembly(sketch(stencil, numbers((50, 50)), numbers((50, 50))))


@pytest.mark.parametrize("through", ["itself", "another input"])
def test_a_write_between_definition_and_use_is_not_seen(through):
    def body(s, x, y):
        doubled = s.multiply(x, 2.0)
        s.assign(x if through == "itself" else y, 0.0)
        return [s.total(doubled)]

    x = np.ones(50)
    assert native.compile_graph(sketch(body, x, x))(x, x) == (100,)


def test_shifting_an_array_onto_itself():
    def body(s, x, k):
        source = s.part(x, slice(k, s.add(k, 40)))
        return s.assign(s.part(x, slice(45, 85)), s.add(source, 1.0))

    function = native.compile_graph(sketch(body, np.arange(130.0), 0))
    for k in (0, 5, 6, 44, 45, 46, 84, 85):
        x, wanted = np.arange(130.0), np.arange(130.0)
        wanted[45:85] = wanted[k : k + 40] + 1
        function(x, k)
        np.testing.assert_array_equal(x, wanted)


def test_long_chains_need_no_deep_recursion():
    def body(s, x):
        for _ in range(1200):
            x = s.part(s.add(x, 1.0), slice(None, None, -1))
        return [x]

    x = np.arange(20.0)
    np.testing.assert_array_equal(native.compile_graph(sketch(body, x))(x)[0], x + 1200)


def wide_expression(x, y):
    shared = [np.sqrt(abs(x) + k) * y for k in (1, 2, 3, 4, 5, 6)]
    rows = [sum([a * b + 1 for b in shared]) for a in shared]
    return sum([row * term for row, term in zip(rows, shared, strict=True)])


def deep_expression(x, y):
    for k in [0.5] * 300:
        x = x * k + y
    return x


def test_a_wide_expression_is_one_loop_and_a_deep_one_is_cut():
    x, y = numbers((40, 50)), numbers((40, 50))
    assert_like_eager(wide_expression, (x, y))
    assert kernel_count(wide_expression, x, y) == 1
    assert_like_eager(deep_expression, (x, y))


@pytest.mark.parametrize("kinds", [(np.uint8, np.int8), (np.int64, np.uint64)])
def test_kernels_that_differ_only_in_sign_are_not_confused(kinds):
    def compared(x, y):
        totals = x.sum(dtype=x.dtype), y.sum(dtype=y.dtype)
        return [total > 3 for total in totals], [total / 2 for total in totals]

    assert_like_eager(compared, [np.full(301, -9).astype(kind) for kind in kinds])


@pytest.mark.parametrize(
    "view",
    [np.real_if_close, lambda a: a.data, lambda a: a.view(np.recarray), lambda a: a.view(">f8")],
)
def test_a_write_through_an_opaque_view_is_seen_in_order(view):
    def write_through(x):
        a = x + 1
        seen = view(a)
        doubled, before = a * 2, a.sum()
        seen[0] = 5.0
        return doubled + 1, before, a.sum()

    assert_like_eager(write_through, (numbers(12),))


@pytest.mark.parametrize("size", [40, 200_000])
def test_one_constant_in_two_precisions(size):
    def mixed(x, y):
        return x * 0.5 + y * 0.5, np.histogram(x, 3, (0, 0.2))

    assert_like_eager(mixed, (numbers(size).astype(np.float32), numbers(size)))


def test_a_fused_sum_goes_by_rows_only_if_numpy_would_store_rows():
    def total(a):
        return (a + np.zeros(a.shape, a.dtype)).sum(1)

    assert_like_eager(total, (np.full((100_000, 10), 0.1, np.float32).T,), is_open=True)


@pytest.mark.parametrize("is_open", [False, True])
def test_reshaping_views_of_what_would_be_fused(is_open):
    def reshaped(a):
        return (
            (a + 1)[::-1].reshape(-1) * 2,
            (a + 2)[1:, ::3].reshape(-1).sum(),
            (a + 3).reshape(-1)[::-1].reshape(a.shape) + a,
            np.broadcast_to(a[0] + 4, a.shape).reshape(-1) * 2,
            (a + 5).diagonal().reshape(-1, 1) * 2,
        )

    assert_like_eager(reshaped, (numbers((90, 90)),), is_open=is_open)


@pytest.mark.parametrize(
    "gap",
    [
        lambda t: t.max() - t,
        lambda t: t - t.min(0),
        lambda t: t.max(1, keepdims=True) - t,
    ],
)
@pytest.mark.parametrize(
    "product", [lambda x: x * 0.1, np.square, lambda x: x * -x, lambda x: x * x * x * x * x / 3 * x]
)
def test_a_product_that_is_computed_twice_has_one_value(gap, product):
    def function(x):
        return np.sqrt(gap(product(x)))

    static = to_static(function)
    for level in np.linspace(1.1, 1.9, 12):
        x = np.full((40, 50), level)
        np.testing.assert_array_equal(static(x), function(x))


@pytest.mark.parametrize("shapes", [[(3, 3), (3,)], [(3,), (3, 3)], [(3, 1), (3,)]])
def test_a_tiny_array_that_is_read_twice_has_one_value(shapes):
    def gaps(x, y, z):
        t = x * (z * y - 0.3 * x[::-1]) + x * 0.3
        return t.max(0, keepdims=True) - t

    static, rng = to_static(gaps), np.random.default_rng(0)
    for _ in range(100):
        arguments = [rng.normal(size=shape) for shape in [(3, 3), *shapes]]
        assert static(*arguments).min() == gaps(*arguments).min() == 0
