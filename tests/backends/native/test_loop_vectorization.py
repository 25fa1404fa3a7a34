"""Loops that become operations on whole slices still do what the eager loop does."""

import importlib.util
import random

import numpy as np
import pytest
from support import to_static
from support.comparison import EXACT, assert_same_calls, first_difference, observe
from support.graphs import numbers, op_names, staged

from vitrify import ir
from vitrify.backends import native, reference
from vitrify.backends.native.passes import restructure_loops
from vitrify.passes import optimize


def column_dots(a, b, y, low, high, i):
    for j in range(low, high):
        b[i, j] += np.dot(a[i + 1 :, i], b[i + 1 :, j])


def row_after_a_corner(a, b, y, low, high, i):
    for j in range(low, high):
        a[i, j] -= a[i, :i] @ a[:i, j]


def two_writes(a, b, y, low, high, i):
    for j in range(low, high):
        y[j] = a[:, i] @ b[:, j]
        b[:, j] -= a[:, i] * y[j]


def columns_into_a_row(a, b, y, low, high, i):
    for k in range(low, high):
        b[i, : i + 1] += 2 * a[i, k] * a[: i + 1, k]


def scalar_stencil(a, b, y, low, high, i):
    for j in range(low, high):
        b[i, j] = a[i, j - 1] + a[i + 1, j + 1] + b[i - 1, j + 1] * j


def scalar_sum(a, b, y, low, high, i):
    total = 1.0
    for j in range(low, high):
        total -= a[i, j] * y[j]
    return total


def sum_in_memory(a, b, y, low, high, i):
    for k in range(low, high):
        y[i] += a[i, k] * y[k + 1]


def best_split(a, b, y, low, high, i):
    counts = a.astype(np.int32)
    for k in range(low, high):
        counts[0, i] = max(counts[0, i], counts[1, k] + counts[k + 1, i])
    return counts.tolist()


def row_times_matrix(a, b, y, low, high, i):
    for j in range(low, high):
        y[j] = 1.0
        for k in range(i):
            y[j] += a[i, k] * b[k, j]


def window(a, b, y, low, high, i):
    for j in range(low, high):
        total, peak = y[j], 0.0
        for r in range(2):
            for c in range(2):
                total += a[i + r, j - c] * b[r, c] + c
                peak = max(peak, total)
        y[j] = total - peak


def scatters_sideways(a, b, y, low, high, i):
    for j in range(low, high):
        for k in range(2):
            y[j + k] = y[j + k] * 2 + a[k, j]


def reads_its_neighbours(a, b, y, low, high, i):
    for j in range(low, high):
        for k in range(2):
            y[j] += y[j - k]


def recurrence(a, b, y, low, high, i):
    for j in range(low, high):
        a[:, j] += a[:, j - 1]


def reads_the_running_sum(a, b, y, low, high, i):
    for j in range(low, high):
        y[0] += a[i, j]
        b[:, j] = y[0]


def writes_one_place(a, b, y, low, high, i):
    for j in range(low, high):
        y[:] = a[:, j]


VECTORIZED = [
    *(column_dots, row_after_a_corner, two_writes, columns_into_a_row),
    *(scalar_stencil, scalar_sum, sum_in_memory, best_split, row_times_matrix, window),
]
KEPT = [
    recurrence,
    reads_the_running_sum,
    writes_one_place,
    scatters_sideways,
    reads_its_neighbours,
]
BOUNDS = [(0, 12), (1, 11), (3, 12), (0, 13), (-2, 5), (-5, -1), (7, 2), (4, 4), (2, -3)]


def inputs(rows=12, columns=12):
    return numbers((12, 12)), numbers((rows, columns))[::-1].copy(), numbers(12)


@pytest.mark.parametrize("function", VECTORIZED + KEPT)
def test_only_independent_trips_are_vectorized(function):
    graph = optimize(staged(function, numbers((14, 14)), numbers((14, 14)), numbers(14), 3, 12, 3))
    assert (op_names(restructure_loops(graph)) != op_names(graph)) == (function in VECTORIZED)


@pytest.mark.parametrize("function", VECTORIZED + KEPT)
def test_results_writes_and_errors_are_eager(function):
    static = to_static(function)
    sets = inputs(), inputs(rows=9), inputs(columns=7), inputs(rows=1)
    indices = 0, 3, 11, 12, -1
    calls = [(*arrays, *bounds, i) for arrays in sets for bounds in BOUNDS for i in indices]
    assert_same_calls(static, function, calls, EXACT)


def test_overlapping_inputs_keep_the_order_of_trips():
    expected, found = numbers((12, 12)), numbers((12, 12))
    two_writes(expected, expected, expected[0], 0, 12, 3)
    to_static(two_writes)(found, found, found[0], 0, 12, 3)
    np.testing.assert_allclose(found, expected)


def recurrence_with_a_factor(y, factor):
    for j in range(1, len(y)):
        y[j] += factor[0] * y[j - 1]


def test_a_loop_that_stays_keeps_other_arrays_in_registers():
    text = native.optimised_ir(staged(recurrence_with_a_factor, numbers(100), numbers(1)))
    blocks = [block for block in text.split("\n\n") if "store double" in block]
    assert [block.count("load double") for block in blocks] == [1]
    expected, found = np.ones(9), np.ones(9)
    recurrence_with_a_factor(expected, expected[2:3])
    to_static(recurrence_with_a_factor)(found, found[2:3])
    np.testing.assert_array_equal(found, expected)


def random_source(rng):
    rows, is_nest = rng.choice([":", ":i", "i + 1:", "1:-1"]), rng.random() < 0.5

    def index(*more):
        return rng.choice(["j", "j", "j", "j + 1", "j - 1", "i", "i + 1", "0", *more])

    def element(*more):
        matrix, row = rng.choice("ab"), rng.choice(["i", "1", *more[:2]])
        return rng.choice([f"y[{index(*more)}]", f"{matrix}[{row}, {index(*more)}]"])

    def column():
        return f"{rng.choice('ab')}[{rows}, {index()}]"

    def scalar_statement(*more):
        target = rng.choice([element(*more), "s", "t"])
        terms = rng.sample([element(*more), element(*more), "s", "t", "j"], rng.choice([1, 2]))
        return f"{target} {rng.choice(['=', '+=', '-='])} {' - '.join(terms)}"

    def statement():
        operator = rng.choice(["=", "+=", "-="])
        return rng.choice(
            [
                f"{element()} {operator} {element()} - {element()}",
                f"{element()} {operator} {column()} @ a[{rows}, i]",
                f"{element()} {operator} {column()}.max()",
                f"{column()} {operator} {column()} - {element()}",
            ]
        )

    lines = [statement() for _ in range(rng.choice([1, 1, 2]))]
    if is_nest:
        inner = [scalar_statement("k", "k + i", "j - k", "k + j") for _ in lines]
        lines = [f"s, t = {element()}, y[0]", f"for k in range({rng.choice(['2', 'i'])}):"]
        lines += [*(f"    {line}" for line in inner), f"{element()} = s - t"]
    body = "".join(f"        {line}\n" for line in lines)
    return (
        f"def loop(a, b, y, low, high, n):\n    i = int(n)\n    for j in range(low, high):\n{body}"
    )


def test_random_loops(tmp_path):
    rng, tried = random.Random(0), 0
    while tried < 10:
        path = tmp_path / f"loop{rng.getrandbits(64)}.py"
        path.write_text(random_source(rng))
        spec = importlib.util.spec_from_file_location(path.stem, path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        arrays = numbers((14, 14)), numbers((15, 14))[1:], numbers(14)
        graph = optimize(staged(module.loop, *arrays, *map(np.int64, (1, 11, 3))))
        if (vectorized := restructure_loops(graph)) is graph:
            continue
        tried += 1
        ir.verify(vectorized)
        runs = [reference.compile_graph(version) for version in (graph, vectorized)]
        for bounds in [*BOUNDS, (3, 13), (5, 14), (4, 15)]:
            for i in (0, 2, 3, 13, -1):
                call = *arrays, *map(np.int64, (*bounds, i))
                expected, found = (observe(run, call) for run in runs)
                assert first_difference(found, expected) is None, path.read_text()


def test_dots_of_long_float32_columns_stay_accurate():
    def dots(a, v):
        out = np.zeros((2, a.shape[1]), a.dtype)
        for j in range(a.shape[1]):
            out[0, j] = a[:, j] @ a[:, j]
        for j in range(a.shape[1]):
            out[1, j] = v @ a[:, j]
        return out

    a = np.full((300_000, 10), 0.1, np.float32)
    found = to_static(dots)(a, a[:, 0].copy())
    np.testing.assert_allclose(found, np.full((2, 10), 3000, np.float32), rtol=1e-6, strict=True)
