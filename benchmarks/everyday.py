"""Programs with containers, recursion, text, library calls and independent loops, as written.

Numba gets the same source, and again with `prange` for the outer loop where that is right. Each
program is timed with fixed sizes, with open ones, and on ten times the data.
"""

import argparse
import heapq
import inspect
import statistics
import sys
import warnings

import numpy as np
from harness import (
    agrees,
    best_times,
    empty_caches,
    fresh,
    import_numba,
    print_setting,
    print_table,
    timed,
)

import vitrify

RANDOM = np.random.default_rng(0)


def busiest_cell(points):
    counts = {(-1, -1): 0}  # Numba needs an entry to learn the types from.
    for i in range(len(points)):
        cell = int(points[i, 0] * 200), int(points[i, 1] * 200)
        counts[cell] = counts.get(cell, 0) + 1
    return max(counts.values())


def longest_run_of_integers(values):
    present = set()
    for value in values:
        present.add(value)
    longest = 0
    for value in values:
        length = 0
        while value - 1 not in present and value + length in present:
            length += 1
        longest = max(longest, length)
    return longest


def waiting_time(arrivals, durations):
    desks = [(0.0, desk) for desk in range(16)]
    waited = 0.0
    for i in range(len(arrivals)):
        free, desk = heapq.heappop(desks)
        waited += max(free - arrivals[i], 0.0)
        heapq.heappush(desks, (max(free, arrivals[i]) + durations[i], desk))
    return waited


def lower_bound_tree(values, low, high):
    if high - low == 1:
        return values[low]
    middle = (low + high) // 2
    left, right = lower_bound_tree(values, low, middle), lower_bound_tree(values, middle, high)
    return min(left, right) + 0.5 * abs(left - right)


def deepest_nesting(text):
    depth = deepest = 0
    for letter in text:
        if letter in "([":
            depth += 1
        elif letter in ")]":
            depth -= 1
        deepest = max(deepest, depth)
    return deepest


def settle_orders(orders):
    volume = 0.0
    for order in orders:
        if order["size"] > 0 and order["price"] < 0.7:
            order["size"] -= 1
            volume += order["price"]
    return volume


def spread_of_windows(signal):
    spreads = np.empty(len(signal) - 40)
    for i in range(len(spreads)):
        window = signal[i : i + 41]
        spreads[i] = np.median(np.abs(window - np.median(window)))
    return spreads


def barycentric_weights(corners, points):
    weights = np.empty((len(points), 3))
    for i in range(len(points)):
        weights[i] = np.linalg.solve(corners[i], points[i])
    return weights


def ruined_gamblers(count):
    np.random.seed(0)
    ruined = 0
    for _ in range(count):
        ruined += np.cumsum(np.random.standard_normal(60)).min() < -8
    return ruined


def orbit_lengths(starts):
    lengths = np.zeros(len(starts), np.int64)
    for i in range(len(starts)):
        value = starts[i]
        while value != 1:
            value = value // 2 if value % 2 == 0 else 3 * value + 1
            lengths[i] += 1
    return lengths


def warping_distance(a, b):
    above, row = np.full(len(b) + 1, np.inf), np.full(len(b) + 1, np.inf)
    above[0] = 0.0
    for i in range(len(a)):
        row[0] = np.inf
        for j in range(len(b)):
            row[j + 1] = abs(a[i] - b[j]) + min(above[j], above[j + 1], row[j])
        above, row = row, above
    return above[-1]


def orders(count):
    made = np.zeros(count, [("price", "f8"), ("size", "i4")])
    made["price"], made["size"] = RANDOM.random(count), RANDOM.integers(3, size=count)
    return made


# Each program, with its arguments for a size, and that size.
CASES = [
    (busiest_cell, lambda n: [RANDOM.random((n, 2))], 40_000),
    (longest_run_of_integers, lambda n: [RANDOM.integers(2 * n, size=n)], 40_000),
    (waiting_time, lambda n: [np.cumsum(RANDOM.random(n)), RANDOM.random(n) * 15], 20_000),
    (lower_bound_tree, lambda n: [RANDOM.random(n), 0, n], 50_000),
    (deepest_nesting, lambda n: ["".join(RANDOM.choice(list("([ab])"), n))], 200_000),
    (settle_orders, lambda n: [orders(n)], 40_000),
    (spread_of_windows, lambda n: [RANDOM.random(n)], 2000),
    (barycentric_weights, lambda n: [RANDOM.random((n, 3, 3)) + np.eye(3), np.ones((n, 3))], 5000),
    (ruined_gamblers, lambda n: [n], 3000),
    (orbit_lengths, lambda n: [np.arange(1, n)], 3000),
    (warping_distance, lambda n: [RANDOM.random(n), RANDOM.random(200)], 500),
]
INDEPENDENT = (spread_of_windows, barycentric_weights, orbit_lengths)


def numba_versions(function, numba):
    """Each has its own globals, so that a recursive call finds the compiled function."""
    source = inspect.getsource(function)
    versions = [(source, False)]
    if function in INDEPENDENT:
        versions.append((source.replace("in range(", "in prange(", 1), True))
    for text, parallel in versions:
        names = globals() | {"prange": numba.prange}
        exec(text, names)
        names[function.__name__] = numba.njit(names[function.__name__], parallel=parallel)
        yield names[function.__name__]


def compare(function, make, size, numba, seconds):
    """The best times of eager code, Numba, fixed sizes, open sizes, and ten times the data."""
    arguments, large = make(size), make(10 * size)
    fixed, opened = vitrify.to_static(function), vitrify.to_static(function)
    opened(*large)
    eager, wanted = timed(function, fresh(arguments))
    versions = [fixed, opened, *numba_versions(function, numba)]
    for version in versions:
        if not agrees(version(*fresh(arguments)), wanted, 1e-9):
            sys.exit(f"{version} gives a wrong result")
    ours, ours_open, *ports = best_times(versions, lambda: fresh(arguments), seconds)
    return eager, min(ports), ours, ours_open, *best_times([opened], lambda: fresh(large), seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.5, help="to spend on each timing")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with empty_caches():
        numba = import_numba()
        times = {case[0].__name__: compare(*case, numba, options.seconds) for case in CASES}
    print_setting("vitrify", "numpy", "numba")
    rows = [
        [name, *(f"{each * 1e3:.3g}" for each in row), f"{row[1] / row[2]:.2f}"]
        for name, row in times.items()
    ]
    headings = ["Eager ms", "Numba ms", "vitrify ms", "Open sizes", "Ten times the data"]
    print_table(["Program", *headings, "Speed over Numba"], rows)
    lead = statistics.geometric_mean(row[1] / row[2] for row in times.values())
    print(f"Speed over Numba: geometric mean {lead:.2f}x")


if __name__ == "__main__":
    main()
