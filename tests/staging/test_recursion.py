"""A recursion that data ends is one function of the program."""

import sys
import threading

import numpy as np
import pytest
from support import BACKENDS, assert_same_calls, case, host_calls_made, rand, to_static
from support.cases import needs_machine_code

import vitrify

VECTORS = rand(40), rand(7, seed=1), rand(0), rand(1)
LEVELS = []


def quicksort(x, low, high):
    if low >= high:
        return
    pivot, end = x[high], low
    for i in range(low, high):
        if x[i] < pivot:
            x[i], x[end] = x[end], x[i]
            end += 1
    x[end], x[high] = x[high], x[end]
    quicksort(x, low, end - 1)
    quicksort(x, end + 1, high=high)


@case(*VECTORS)
def test_writes_to_an_argument(x):
    quicksort(x, 0, len(x) - 1)


def merge_sort(items):
    if len(items) < 2:
        return items
    left, right = merge_sort(items[: len(items) // 2]), merge_sort(items[len(items) // 2 :])
    merged = []
    while left and right:
        merged.append(left.pop(0) if left[0] <= right[0] else right.pop(0))
    return merged + left + right


@case(*VECTORS)
def test_lists_as_arguments_and_results(x):
    return merge_sort([v for v in x if v > -1])


def transform(x):
    if len(x) < 2:
        return x + 0j
    even, odd = transform(x[::2]), transform(x[1::2])
    turned = np.exp(-2j * np.pi * np.arange(len(odd)) / len(x)) * odd
    return np.concatenate([even + turned, even - turned])


@case(rand(128), rand(8), rand(6), rand(0))
def test_arrays_as_arguments_and_results(x):
    return transform(x)


def search(x, wanted, low=0, high=None):
    high = len(x) if high is None else high
    if low >= high:
        return None
    middle = (low + high) // 2
    if x[middle] == wanted:
        return middle, x[middle:]
    return search(x, wanted, *((middle + 1, high) if x[middle] < wanted else (low, middle)))


@case((np.arange(50), np.int64(17)), (np.arange(50), np.int64(99)), (np.arange(0), np.int64(0)))
def test_defaults_none_and_views(x, wanted):
    return search(x, wanted)


def descend(n, total):
    return total if n <= 1 else ascend(n // 2, total + 0.5)


def ascend(n, total):
    if n % 5 == 0 and n:
        return ascend(n - 1, total) + 1
    return descend(n - 1, total * 2)


@case(np.int64(1000), np.int64(0), np.int64(21))
def test_mutual_recursion(n):
    return descend(n, 0)


@case(*VECTORS[:2])
def test_variables_and_containers_from_before(x):
    memo, order, calls = {}, [], 0

    def best(at):
        nonlocal calls
        calls += 1
        if at >= len(x):
            return 0.0
        if at not in memo:
            memo[at] = max(x[at] + best(at + 2), best(at + 1))
            order.append(at)
        return memo[at]

    return best(0), best(1), memo, order, calls


def checked(x, at):
    if x[at] > 1:
        raise ValueError("too large")
    x[at] = 0
    return checked(x, at + 1) + 1 if x[at + 1] else 0


@case(*VECTORS, -np.ones(5), np.array([1.0, 0.0]), host=True)
def test_errors_come_after_the_same_writes(x):
    try:
        return checked(x, 0)
    except ValueError:
        return -1


def fill(land, i, j):
    if not (0 <= i < len(land) and 0 <= j < land.shape[1]) or not land[i, j]:
        return 0
    land[i, j] = False
    return (
        1
        + fill(land, i + 1, j)
        + fill(land, i - 1, j)
        + fill(land, i, j + 1)
        + fill(land, i, j - 1)
    )


def largest_island(land):
    largest = 0
    for i in range(len(land)):
        for j in range(land.shape[1]):
            largest = max(largest, fill(land, i, j))
    return largest


@needs_machine_code
def test_a_count_needs_no_way_back_to_python():
    static, land = vitrify.to_static(largest_island), rand(20, 20) > -0.2
    assert_same_calls(static, largest_island, [(land,)])
    assert "native recursion" in str(static.explain(land))


def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


def doubled(n):
    if n < 1:
        return 1
    half = doubled(n - 1)
    return half + half


@pytest.mark.parametrize("recursive", [factorial, doubled])
def test_a_large_int_is_pythons(recursive):
    def function(out, n):
        out[0] += 1
        return recursive(int(n))

    calls = [(np.zeros(1), np.int64(n)) for n in (5, 70)]
    assert_same_calls(vitrify.to_static(function), function, calls)


def depth(n):
    return 0 if n == 0 else depth(n - 1) + 1


@pytest.mark.parametrize("backend", BACKENDS)
def test_pythons_limit_holds(backend):
    static = to_static(depth, backend=backend)
    assert static(np.int64(700)) == 700
    with pytest.raises(RecursionError):
        static(np.int64(-1))


@needs_machine_code
def test_a_raised_limit_overflows_no_stack():
    static, limit, found = to_static(largest_island), sys.getrecursionlimit(), []
    static(np.ones((2, 3), bool)), static(np.ones((3, 2), bool))
    sys.setrecursionlimit(10**6)
    size = threading.stack_size(1 << 18)
    try:
        thread = threading.Thread(target=lambda: found.append(static(np.ones((700, 700), bool))))
        thread.start()
        thread.join()
    finally:
        threading.stack_size(size)
        sys.setrecursionlimit(limit)
    assert found == [490_000]


def test_a_program_is_shown_and_saved_but_not_exported(tmp_path):
    program = to_static(largest_island).program(land := rand(6, 6) > 0)
    assert "recurse" in str(program.tree()) and vitrify.op_frequency(program)
    assert not host_calls_made(program, land.copy())
    program.save(tmp_path / "islands.vit")
    assert_same_calls(vitrify.load(tmp_path / "islands.vit"), largest_island, [(land,)])
    with pytest.raises(vitrify.StagingError, match="recursion"):
        program.to_onnx(tmp_path / "islands.onnx")


def test_a_recursion_that_must_be_unrolled_and_has_no_known_end_is_refused():
    def halve(x, *rest):
        return x if x[0] < 1 else halve(x / 2)

    with pytest.raises(vitrify.StagingError, match="ends on a condition"):
        to_static(halve)(np.full(3, 9.0))


def test_a_blind_recursion_is_refused_early_though_an_argument_is_one_of_two_constants(monkeypatch):
    def descend(x, depth, sign):
        if depth <= 0:
            return sign
        LEVELS.append(1.0)
        return descend(x * 2, depth - 1, "up" if x[0] > 0 else "down")

    monkeypatch.setattr("vitrify.staging.core.limits.OPERATIONS", 600)
    with pytest.raises(vitrify.StagingError, match="ends on a condition"):
        to_static(lambda x: descend(x, int(x.sum()), "up"))(np.ones(3))


def test_a_blind_recursion_that_restarts_at_each_level_is_refused_early(monkeypatch):
    def descend(x, depth):
        if depth <= 0:
            return x
        LEVELS.append(1.0)
        try:
            x = x + x[depth]
            x += x[depth + 1]
            return x * x[depth + 2]
        except IndexError:
            y = x * 2
        return descend(y, depth - 1) + descend(y, depth - 2)

    monkeypatch.setattr("vitrify.staging.core.limits.OPERATIONS", 1000)
    with pytest.raises(vitrify.StagingError, match="ends on a condition"):
        to_static(lambda x: descend(x, int(x.sum())))(np.ones(3))
