"""Threads share the trips of a loop only where nobody could tell, even by an error."""

import signal
import threading
import time

import numpy as np
import pytest
from support import assert_same_calls, rand, to_static
from support.comparison import EXACT

SHARED, N = "whose trips threads share", 600


@pytest.fixture(autouse=True)
def several_threads(monkeypatch):
    monkeypatch.setenv("VITRIFY_NUM_THREADS", "3")


def slowly(value):
    for _ in range(60):
        value = value * 0.5 + 1 if value < 1.7 else value - 1.25
    return value


def by_rows(x, out, shift):
    for i in range(len(x)):
        row, other = x[i] * 2, np.zeros(x.shape[1])
        for _ in range(3):
            row, other = other + slowly(row[0]), row
        kept = [v for v in row if v > 0]
        out[i + shift, 1:] += np.sort(row)[1:]
        out[i + shift][0] = np.median(other) + len(kept) + len({int(v) for v in x[i]})


def by_columns(x, out, shift):
    for j in range(len(x) - 1, -1, -1):
        x[j, 0] = slowly(x[j, 1]) + out[j + shift, 0]


def until_an_error(x, out, shift):
    for i in range(len(x)):
        out[i, 0] += slowly(x[i, 0])
        if x[i, 1] > 2.5:
            raise ValueError(i)
        out[i, 1] = x[i + shift, 2]


def calls():
    x, gaps, both = rand(N, 5), rand(N, 5), rand(N + 1, 5)
    gaps[N // 2, 3] = np.nan
    overlapping = np.lib.stride_tricks.as_strided(np.zeros(N + 9), (N, 5), (8, 8))
    shifts = [(x, np.ones((N + 1, 5)), shift) for shift in (0, 1, 9, -N // 2)]
    return [
        *shifts,
        (x.clip(0, 1), x, 5),
        (x.clip(0, 1), x, 0),
        (both[:-1], both[1:], 0),
        (x, overlapping, 0),
    ]


@pytest.mark.parametrize("function", [by_rows, by_columns, until_an_error])
def test_results_and_errors_are_those_of_one_thread(function):
    static = to_static(function)
    assert SHARED in str(static.explain(*calls()[0]))
    assert_same_calls(static, function, calls(), EXACT)


def test_a_worker_that_needs_python_leaves_its_trips_to_the_caller():
    def medians(x):
        out = np.zeros(len(x))
        for i in range(len(x)):
            out[i] += np.median(x[i])
        return out

    x = rand(3000, 9)
    x[2500, 3] = np.nan
    assert_same_calls(to_static(medians), medians, [(x,)], EXACT)


def summed(x, skipped):
    total, best, found = 0, -np.inf, []
    for i in range(skipped, len(x)):
        value = slowly(x[i]) / (i - 7)
        total += value
        if value > best:
            best = value
            found.append((i, total))
    return total, best, found


def test_what_a_loop_carries_is_split_off_and_keeps_its_order():
    static, calls = to_static(summed), [(rand(20_000), 8), (rand(N), 0), (rand(N), N + 1)]
    assert SHARED in str(static.explain(*calls[0]))
    assert_same_calls(static, summed, calls, EXACT)


def neighbours(x):
    for i in range(1, len(x)):
        x[i] = slowly(x[i - 1])


def scattered(x):
    for i in range(len(x)):
        x[int(slowly(x[i]))] = i


def drawing(x):
    for i in range(len(x)):
        x[i] = slowly(np.random.rand())


def printing(x):
    for i in range(len(x)):
        if slowly(x[i]) > 5:
            print(i)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (neighbours, "an element that another writes"),
        (scattered, "an element that another writes"),
        (drawing, "random numbers"),
        (printing, "calls Python"),
    ],
)
def test_explain_says_what_stops_a_loop(function, reason):
    assert reason in str(to_static(function).explain(np.zeros(N)))


def endless(x, at):
    for i in range(len(x)):
        value = slowly(x[i])
        while i == at and value < 9:
            value = slowly(value)
        x[i] = value + 1 / (i - 300)


def test_an_error_ends_a_later_trip_that_would_never_end():
    assert_same_calls(to_static(endless), endless, [(np.zeros(N), N - 1)], raises=ZeroDivisionError)


def test_an_interrupt_leaves_the_writes_of_the_first_trips_only():
    static, x = to_static(endless), np.zeros(290)
    static(x.copy(), -1), static(x.copy(), -2)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
            static(x, 200)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not x[np.argmin(x != 0) :].any()


def test_a_scalar_loop_lets_go_of_the_gil():
    def spin(flags):
        flags[0] = 1
        while not flags[1]:
            flags[2] += 1

    static, flags = to_static(spin), np.array([0, 1, 0])
    static(flags)
    flags[:] = 0
    thread = threading.Thread(target=static, args=(flags,))
    thread.start()
    while not flags[0]:
        time.sleep(0.001)
    # This holds the GIL throughout, and sees the loop go on.
    counts = set(map(flags.item, [2] * 2_000_000))
    flags[1] = 1
    thread.join()
    assert len(counts) > 1


def test_library_calls_in_a_loop_that_is_split():
    def middles(x):
        found = []
        for i in range(len(x)):
            if np.percentile(x[i], 25) < 0:
                found.append(i)
        return found, np.median(x)

    assert_same_calls(to_static(middles), middles, [(rand(N, 7),)], EXACT)
