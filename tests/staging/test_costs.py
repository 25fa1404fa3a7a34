"""Containers and searches cost no more, in order, than Python's and NumPy's own."""

import time
from collections import deque

import numpy as np
import pytest
from support import assert_same, case, needs_machine_code, to_static

STEPS = [np.random.default_rng(seed).integers(0, 12, 400) for seed in range(3)]


@case(*((steps, limit) for steps in STEPS for limit in (None, 50)))
def test_a_long_deque_changes_at_both_ends(steps, limit):
    queue, seen = deque(maxlen=limit), []
    for i, step in enumerate(steps):
        if step < 3 or len(queue) < 2:
            queue.append(i)
        elif step < 7:
            queue.appendleft(i)
        elif step == 7:
            seen.append(queue.pop())
        elif step == 8:
            seen.append(queue.popleft())
        elif step == 9:
            queue.rotate(i % 7 - 3)
        elif step == 10:
            queue[i % len(queue)] = queue[-1 - i % len(queue)]
        elif i % 8 == 0:
            seen.append(sum(queue) + (i - 9 in queue))
    return seen, queue


@case(*STEPS)
def test_a_list_grows_again_after_its_front_is_dropped(steps):
    items, seen = [], []
    for step in steps:
        items.append(step * 0.5)
        if step % 3:
            seen.append(items.pop(0))
    return seen, items


SLICES = [(2, 9, 1), (1, 30, 3), (-1, 0, -2), (5, 5, 1), (3, 4, 1), (0, 7, 2), (8, 2, -1)]


@case(*((np.arange(12.0), np.array(bounds)) for bounds in SLICES))
def test_deleting_a_slice(x, bounds):
    items = [value for value in x if value >= 0]
    del items[bounds[0] : bounds[1] : bounds[2]]
    return items


@case(*((np.array([1.0, 2.5, 1.0, 4.0]), wanted) for wanted in (1.0, 4.0, 2.5, 7.0)), host=True)
def test_searching_a_list_for_a_float(x, wanted):
    items = [value for value in x if value > 0]
    pairs = [(value, 1) for value in items]
    found = items.index(wanted), items.count(wanted), pairs.index((wanted, 1))
    items.remove(wanted)
    return found, items, items.index(1.0, -2), items.index(1.0, 0, 9)


@case(
    *(
        (np.arange(9.0), np.array([a, b, n]))
        for a, b in [(2, 5), (7, 3), (8, 20)]
        for n in (0, 1, 6)
    )
)
def test_replacing_a_slice(x, bounds):
    items = [value for value in x if value >= 0]
    items[bounds[0] : bounds[1]] = -x[: bounds[2]]
    return items


@case(*((np.array([1.0, 2.0]), np.array(y)) for y in ([1.0, 2.0], [1.0], [1.0, 3.0], [2.0, 0, 0])))
def test_comparing_lists(x, y):
    a, b = [value for value in x if value >= 0], [value for value in y if value >= 0]
    return a == b, a != b, a < b, a >= b


SQUARES = frozenset(n * n for n in range(2000))


@case(np.arange(-3, 50), np.arange(-3, 50) / 2, np.array([np.nan, 1999.0**2, 1e9]))
def test_looking_in_a_large_set(x):
    return [value in SQUARES for value in x]


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 11, 30, 3000])
def test_few_keys_take_numpys_steps_through_a_table_out_of_order(size):
    rng = np.random.default_rng(size)
    for _ in range(60):
        table = np.arange(size) + rng.integers(-3, 4, size).astype(float)
        keys = rng.integers(-4, 2 * min(size, 24) + 4, (3, 4)) / 2
        keys[rng.random(keys.shape) < 0.1] = np.nan
        keys = keys if size > 1000 else keys[0, 0]
        arguments = keys, table, rng.random(size)
        with np.errstate(all="ignore"):
            for ours, theirs in zip(static_looks_up(*arguments), looks_up(*arguments), strict=True):
                np.testing.assert_allclose(ours, theirs, rtol=1e-12)


def looks_up(keys, table, values):
    sides = np.searchsorted(table, keys), np.searchsorted(table, keys, "right")
    return np.interp(keys, table, values), *sides


static_looks_up = to_static(looks_up)


def drains(x):
    queue, total = deque(x), 0.0
    while queue:
        total += queue.popleft()
    return total


def fills_from_the_left(x):
    queue = deque()
    for value in x:
        queue.appendleft(value)
        queue.rotate(1)
    return queue[0]


def finds_early_items(x):
    items = list(x)
    return sum(items.index(x[i % 3]) + (x[0] in items) for i in range(len(x)))


def peeks_at_the_left(x):
    queue, total = deque(), 0
    for value in x:
        queue.appendleft(value)
        total += value in queue
        for first in queue:
            total += first
            break
    return total


def compares_lists(x):
    a, b = list(x), list(x[1:])
    return sum((a == b) + (a < b) for _ in x)


def finds_early_strings(x):
    names = [str(value) for value in x]
    return sum(names.index("1.0") for _ in x)


def drops_half(x):
    items = list(x)
    del items[1 : len(items) // 2]
    return items[1]


def follows_a_table(x):
    total = 0.0
    for i in range(len(x)):
        total += np.interp(x[i], x, x) + np.searchsorted(x, x[i : i + 2])[0]
    return total


def reads_a_dict_of_its_own(x):
    names = dict.fromkeys(tuple(range(1000)), 1)
    return sum(names.get(int(value), 0) for value in x)


@needs_machine_code
@pytest.mark.parametrize(
    "function",
    [
        drains,
        fills_from_the_left,
        finds_early_items,
        peeks_at_the_left,
        compares_lists,
        finds_early_strings,
        drops_half,
        follows_a_table,
        reads_a_dict_of_its_own,
    ],
)
def test_nothing_is_quadratic(function):
    def timed(run):
        start = time.process_time()
        return run(x), time.process_time() - start

    x, static = np.arange(100_000.0), to_static(function)
    static(x)
    (ours, seconds), (expected, eager_seconds) = timed(static), timed(function)
    assert_same(ours, expected)
    assert seconds < 10 * eager_seconds + 0.05
