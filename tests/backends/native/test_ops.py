"""Each op's rule against its reference."""

import itertools
import math

import numpy as np
import pytest
from support.comparison import EXACT, assert_same_calls
from support.graphs import numbers, sketch

from vitrify import ir, ops
from vitrify.backends import native, reference
from vitrify.backends.native.lowering import RULES
from vitrify.ir import INT_MAX, INT_MIN


def compare(body, *cases, is_open=False, raises=()):
    """Compiles for the first case, and runs them all."""
    graph = sketch(body, *cases[0], is_open=is_open)
    compiled, slow = native.compile_graph(graph), reference.compile_graph(graph)
    assert_same_calls(compiled, slow, cases, EXACT, raises=raises)


def test_every_op_has_a_rule():
    assert [name for name, op in ops.ALL.items() if op not in RULES] == []


@pytest.mark.parametrize("dtype", ir.DTYPES, ids=str)
def test_reductions_of_every_dtype(dtype):
    def body(s, x):
        results = [s.arg_reduce(x, kind=kind, axis=1) for kind in ("argmax", "argmin")]
        for ufunc in ops.REDUCERS:
            if dtype.kind == "c" and ufunc in ("fmax", "fmin"):
                continue  # The front end leaves these to NumPy.
            try:
                results.append(s.reduce(x, ufunc=ufunc, axes=(1,), keepdims=False))
            except TypeError:
                continue
        return [*results, s.accumulate(x, ufunc="add", axis=0), s.total(x, 0)]

    plain = numbers((3, 9), dtype)
    cases = [(plain,)]
    if dtype.kind in "fc":
        cases += [(np.where(plain.real == 1, np.nan, plain),), (np.full_like(plain, np.nan),)]
    compare(body, *cases)


@pytest.mark.parametrize("dtype", ir.DTYPES, ids=str)
def test_moving_elements_of_every_dtype(dtype):
    def body(s, x, y, indices):
        fresh, mask = s.copy(x, order="C"), s.cast(x, dtype=np.dtype(bool))
        s.scatter(fresh, y, indices, combine="add")
        s.assign_masked(fresh, y, mask)
        items = s.list_new(item=y.type)
        s.list_append(items, y)
        joined = s.list_join(items, axis=0, stack=True)
        picked = s.gather(x, indices), s.compress(x, mask), s.load(x, -1), s.full(y)
        return [fresh, joined, items, s.pack(y, y), s.matmul(x, x), *picked]

    compare(body, (numbers(5, dtype), dtype.type(1), np.array([0, -1, 0])))


def test_float_extremes_see_nan_and_infinity_anywhere():
    cases = []
    for special, position in itertools.product([np.nan, np.inf, -np.inf], [0, 17, 99]):
        cases.append((np.where(np.arange(100) == position, special, numbers(100)),))
    cases += [(np.full(100, -np.inf),), (np.empty(0),)]
    names = ("maximum", "minimum", "fmax", "fmin", "add")
    compare(
        lambda s, x: [s.reduce(x, ufunc=name, axes=(0,), keepdims=False) for name in names],
        *cases,
        is_open=True,
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", ["flat", "strided", "column", "transposed"])
def test_sums_are_as_accurate_as_numpy(dtype, layout):
    base = np.full((2, 400_000), 0.1, dtype)
    x = {
        "flat": base[0],
        "strided": base[0, ::3],
        "column": base[0].reshape(-1, 1),
        "transposed": base.T,
    }[layout]
    (total,) = native.compile_graph(sketch(lambda s, x: [s.total(x, 0)], x, is_open=True))(x)
    exact = math.fsum(x.reshape(len(x), -1)[:, 0].tolist())
    allowed = max(np.max(abs(x.sum(0).astype(float) - exact)), 2 * np.spacing(dtype(exact)))
    assert np.max(abs(total.astype(float) - exact)) <= allowed


@pytest.mark.parametrize("dtype", "fdFDi?")
def test_matrix_products_of_any_size_and_strides(dtype):
    big = numbers((210, 210), dtype)
    forms = [big, big.T, big[::2, ::2], big[::-1], np.broadcast_to(big[0], big.shape)]
    sizes = [(3, 4, 2), (40, 30, 20), (1, 90, 70), (70, 90, 1), (70, 1, 90), (5, 0, 5)]
    cases = [(a[1 : m + 1, :k], b[:k, :n]) for a in forms for b in forms for m, k, n in sizes]

    def body(s, a, b):
        row, column = s.part(a, 0, slice(None)), s.part(b, slice(None), 0)
        return [s.matmul(a, b), s.matmul(row, b), s.matmul(a, column), s.matmul(row, column)]

    compare(body, *cases, (big[:3, :4], big[:5, :2]), is_open=True)


@pytest.mark.parametrize(
    "left, right",
    [
        ((3, 1, 20, 30), (2, 30, 10)),
        ((6, 5, 1, 30), (30, 30)),
        ((4, 90, 80), (80,)),
    ],
)
def test_stacked_matrix_products(left, right):
    compare(lambda s, a, b: [s.matmul(a, b)], (numbers(left), numbers(right)))


def test_stacks_of_unlike_heights_have_no_product():
    stacks = numbers((3, 2, 2)), numbers((4, 2, 2))
    compare(lambda s, a, b: [s.matmul(a, b)], stacks, raises=ValueError)


@pytest.mark.parametrize(
    "name", ["add", "subtract", "multiply", "floor_divide", "remainder", "power", "left_shift"]
)
def test_python_ints_raise_and_never_wrap(name):
    edges = [0, 1, -1, 2, -2, 3, 62, 63, 64, 2**32, INT_MAX, INT_MIN]
    compare(lambda s, a, b: [getattr(s, name)(a, b)], *itertools.product(edges, edges))


@pytest.mark.parametrize("name", ["negative", "absolute"])
def test_the_lowest_int_has_no_opposite(name):
    compare(lambda s, a: [getattr(s, name)(a)], (5,), (-5,), (INT_MIN,))


def test_negative_integer_powers_raise_even_if_unused():
    def body(s, x, y):
        s.power(x, s.subtract(y, 1))
        return []

    compare(
        body,
        *[(np.array(x, int), np.array(y)) for x in ([2], []) for y in ([1], [0])],
        is_open=True,
    )


def test_slices_at_the_edges():
    edges = [0, 2, -2, 5, -6, 7, INT_MAX, INT_MIN]
    cases = itertools.product([np.arange(5.0), np.empty(0)], edges, edges, [1, -1, -3, *edges])

    def body(s, x, a, b, c):
        keys = [slice(a, b, c), slice(a, None, c), slice(None, b, c), slice(a, b), slice(1, -1)]
        return [s.part(x, key) for key in keys]

    compare(body, *cases, is_open=True)


def test_ranges_at_the_edges():
    def body(s, start, stop, step):
        def visit(i, count, last):
            return [s.less(count, 5), s.add(count, 1), i]

        return s.for_(start, stop, step, 0, 0, regions=[s.block(visit, ir.INT, ir.INT, ir.INT)])

    edges = [3, -4, 0, INT_MAX, INT_MIN]
    compare(body, *itertools.product(edges, edges, [1, -1, 3, -2, INT_MAX, INT_MIN]))


def test_long_scalar_loops_run_every_trip_once():
    def body(s, n):
        return [s.repeat(n, lambda i, total: [s.add(total, i)], 0)]

    compare(body, *[(n,) for n in (0, 1, 4095, 4096, 4097, 9000)])


def test_indices_are_checked():
    x = np.arange(4.0)
    edges = [0, 3, 4, -4, -5, INT_MAX, INT_MIN]
    compare(lambda s, x, i: [s.load(x, i)], *[(x, i) for i in edges])
    cases = [(source, np.array([0, i])) for source in (x, x[:0]) for i in edges]
    compare(lambda s, x, i: [s.gather(x, i)], *cases, (x[:0], np.empty(0, int)), is_open=True)


@pytest.mark.parametrize("make", ["empty", "full", "broadcast_to", "reshape"])
def test_impossible_sizes_raise(make):
    def body(s, x, m, n):
        if make == "empty":
            return [s.size(s.empty(m, n, dtype=x.type.dtype), axis=0)]
        return [s.size(getattr(s, make)(1.0 if make == "full" else x, m, n), axis=0)]

    sizes = [
        (1, 1),
        (-1, 1),
        (-1, -1),
        (0, -1),
        (2**32, 2**32),
        (2**62, 4),
        (2**25, 2**25),
        (0, 2**62),
    ]
    compare(body, *[(np.ones(k), *pair) for k in (1, 0) for pair in sizes], is_open=True)


def test_a_fused_result_too_large_to_allocate_raises():
    def body(s, x):
        return [s.total(s.add(s.part(x, slice(None), None), x))]

    compare(body, (np.broadcast_to(1.0, 3),), (np.broadcast_to(1.0, 2**28),), is_open=True)


def test_zero_dimensional_arrays():
    def body(s, x):
        fresh = s.copy(x, order="K")
        s.assign(fresh, s.add(s.load(x), 1.0))
        s.store(s.empty_like(x, dtype=x.type.dtype), 2.0)
        return [fresh, s.reshape(x, 1, 1), s.reshape(s.part(x, None)), s.contiguous(x)]

    compare(body, (np.array(3.0),))


def test_check_shows_scalars_as_the_reference_does():
    shown = (True, 2, 0.1, 1j, np.float32(0.1), np.uint64(2**63), np.int8(-1), np.complex64(1j))

    def body(s, ok, *values):
        s.check(ok, *values, error=KeyError, message=" ".join(["{!r}"] * len(values)))
        return []

    with pytest.raises(KeyError) as raised:
        native.compile_graph(sketch(body, False, *shown))(False, *shown)
    assert raised.value.args == (" ".join(map(repr, shown)),)


def test_what_a_branch_proves_of_an_int_does_not_hold_after_it():
    def body(s, x, n):
        arms = [s.block(lambda: [s.size(s.full(0.0, n), axis=0)]), s.block(lambda: [0])]
        return [s.if_(s.greater(n, 0), regions=arms), s.load(x, s.minimum(n, 2))]

    compare(body, *[(np.arange(4.0), n) for n in (3, -1, -9)])


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("shift", [-1, 0, 1])
def test_only_bounds_checks_that_cannot_fail_are_left_out(step, shift):
    def body(s, x):
        def visit(i, total):
            return [True, s.add(total, s.load(x, s.add(i, shift)))]

        size = s.size(x, axis=0)
        bounds = (0, size) if step == 1 else (size, 0)
        return [s.for_(*bounds, step, np.float64(0), regions=[s.block(visit, ir.INT, item)])]

    item = ir.type_of(np.float64(0))
    compare(body, *[(np.arange(1.0, n),) for n in (5, 2, 1)], is_open=True)
