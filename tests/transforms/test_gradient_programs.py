"""Gradients go through control flow, memory and containers."""

import heapq
import tracemalloc
from collections import deque

import numpy as np
import pytest
from differential import gradients as random_programs
from support import rand
from support.gradients import assert_gradient, differentiated

import vitrify
from vitrify.transforms.gradients import checkpoints

VECTORS, MATRICES = (rand(7), rand(5, seed=1)), (rand(4, 4), rand(5, 5, seed=1))


@pytest.fixture(autouse=True, params=["taped", "in blocks"])
def tape(request, monkeypatch):
    if request.param == "in blocks":
        monkeypatch.setattr(checkpoints, "large_loops", random_programs.every_loop)


@differentiated(*MATRICES, second=True)
def test_elimination_in_place(a):
    a += 4 * np.eye(len(a))
    for i in range(len(a)):
        for j in range(i + 1, len(a)):
            a[j, i] /= a[i, i]
            a[j, i + 1 :] -= a[j, i] * a[i, i + 1 :]
    return np.sin(a).sum()


@differentiated(*VECTORS)
def test_a_loop_that_only_a_return_ends(x):
    while True:
        x = np.sin(x) / 2
        if np.abs(x).max() < 0.1:
            return x.sum()


@differentiated(*VECTORS, second=True)
def test_buffers_that_swap(x):
    now, new = x.copy(), np.zeros_like(x)
    for step in range(9, 0, -2):
        new[1:] = np.sin(now[:-1] * step) + now[1:] * x[0]
        now, new = new, now
    return now @ new


@differentiated(*VECTORS, second=True)
def test_an_argument_that_swaps(x):
    other = np.ones_like(x)
    for _ in range(3):
        other[::-1] *= np.cos(x)
        x, other = other, x
    return (x * other).sum()


@differentiated(*VECTORS, second=True)
def test_a_copy_on_each_trip_and_a_break(x):
    u, trips = x, 0
    while trips < 500:
        new = u.copy()
        new[1:-1] += 0.2 * np.diff(np.tanh(u), 2)
        if np.abs(new - u).max() < 2e-3:
            break
        u, trips = new, trips + 1
    return (u**3).sum()


@differentiated(*VECTORS, second=True)
def test_views_that_a_branch_chooses(x):
    y, total = x * 2, 0
    for i in range(len(x) - 2):
        part = y[i : i + 2] if x[i] > 0 else y[::-1][:2]
        part *= np.cos(part[::-1])
        if part[0] < 0:
            continue
        total += part[0] * y[-1]
    return total + y.sum()


@differentiated(*MATRICES, second=True)
def test_reshapes_that_are_views_or_copies(a):
    b = a * a
    view, copied = b.reshape(-1), b.T.reshape(-1)
    view[::2] *= copied[::2]
    copied[1] = view[2] ** 2
    b[0] = np.sin(b[1])
    return view @ copied


@differentiated(*VECTORS, second=True)
def test_scatters_masks_and_sorts(x):
    y, places = np.exp(x), np.array([0, 2, 0, -1])
    y[places] = y[places[::-1]] * x[:4]
    np.subtract.at(y, places, x[1:5] ** 2)
    y[y > 1] = np.cumsum(y[y > 1])
    y.sort()
    return y @ np.arange(len(y))


@differentiated(*VECTORS, second=True)
def test_containers_of_numbers(x):
    heap, sums, recent = [], {}, deque(maxlen=2)
    for i, v in enumerate(x):
        heapq.heappush(heap, (np.sin(v), i))
        sums[i % 3] = sums.get(i % 3, 1.0) * v
        recent.append(heap[0][0] * v)
    return heapq.heappop(heap)[0] * sum(sums.values()) + recent[0] * sorted(v * v for v in x)[2]


@differentiated(*VECTORS, second=True)
def test_lists_of_arrays(x):
    pieces, written = [x], [x * 1]
    for i in range(1, len(x)):
        pieces.append(np.sin(pieces[-1][1:] * pieces[i // 2][0]))
        written.append(written[i // 2] if x[i] > 0 else written[-1] + 1)
        written[-1][i] *= written[0][i - 1]
    return (np.concatenate(pieces) ** 2).sum() + np.stack(written, axis=1).std()


def halves(x, scale):
    if len(x) < 2:
        return x[0] * scale, x * 2
    (left, a), (right, b) = halves(x[: len(x) // 2], scale), halves(x[len(x) // 2 :], np.cos(scale))
    return np.sin(left) * right, np.concatenate([b * left, a])


@differentiated(*VECTORS, second=True)
def test_recursion(x):
    number, mixed = halves(x, x[0])
    return number + mixed @ x


@differentiated(*VECTORS, second=True)
def test_mutual_recursion_that_writes(x):
    weight = x[0] ** 2

    def down(y, at):
        if at < len(y):
            y[at] = np.sin(y[at] * y[at - 1] + weight)
            across(y, at + 1 + int(y[at] > 0.5))
            y[at] *= y[-1]

    def across(y, at):
        y[0] += 0.1 * y[at - 2]
        down(y, at)

    down(x, 1)
    return x @ x


@differentiated(*VECTORS)
def test_handlers_and_managers(x):
    total = 0.0
    for i in range(len(x)):
        try:
            term = x[2 * i] ** 2
        except IndexError:
            term = np.sin(x[i])
        with np.errstate(all="ignore"):
            total = total * term + 1
    return total


@differentiated((rand(6), np.zeros(6)), (rand(4), np.ones(4)))
def test_a_workspace_from_the_caller(x, work):
    for _ in range(3):
        work[:] = np.cos(work * x)
    return work @ x


def stencil(start, steps):
    u = start.copy()
    for _ in range(steps):
        u[1:-1] += 0.1 * np.diff(np.tanh(u), 2)
    return u @ u


def test_a_long_loop_needs_little_memory(monkeypatch):
    monkeypatch.undo()
    static, start, steps = vitrify.grad(stencil), rand(20_000), 2500
    static(start, steps)
    tracemalloc.start()
    static(start, steps)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < start.nbytes * steps / 5
    assert_gradient(stencil, (start, steps), forward=False)
