"""Three kinds of code, each written once and run by NumPy, Numba and vitrify on one thread."""

import one_thread  # noqa: F401

# isort: split
import argparse
import sys

import numpy as np
from harness import (
    against,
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


def elementary_chain(x):
    return x * np.tanh(np.log(1.0 + np.exp(x)))


def stencil_in_time(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


def edit_distance(a, b):
    cost = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int64)
    for i in range(len(a) + 1):
        cost[i, 0] = i
    for j in range(len(b) + 1):
        cost[0, j] = j
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            change = 0 if a[i - 1] == b[j - 1] else 1
            cost[i, j] = min(cost[i - 1, j] + 1, cost[i, j - 1] + 1, cost[i - 1, j - 1] + change)
    return cost[len(a), len(b)]


def cases():
    """Each function, with its arguments and the speed over Numba's that it should reach."""
    random = np.random.default_rng(0)
    return [
        (elementary_chain, [random.normal(size=160_000)], 2.5),
        (stencil_in_time, [random.random((200, 200)), 100], 1.5),
        (edit_distance, [random.integers(4, size=400), random.integers(4, size=400)], 0.8),
    ]


def compare(function, arguments, target, njit, seconds):
    """A row of the table."""
    compiled = {"Numba": njit(function), "vitrify": vitrify.to_static(function)}
    wanted = function(*fresh(arguments))
    first_calls = []
    for name, version in compiled.items():
        first_call, found = timed(version, fresh(arguments))
        if not agrees(found, wanted, 1e-12):
            sys.exit(f"{name} gives a wrong result for {function.__name__}")
        first_calls.append(first_call)

    # Apart from the others, since a slow eager run would leave them few turns.
    [eager] = best_times([function], lambda: fresh(arguments), seconds / 3)
    numba, ours = best_times(compiled.values(), lambda: fresh(arguments), seconds * 2 / 3)
    return [
        function.__name__,
        *(f"{best * 1e3:.3f}" for best in (eager, numba, ours)),
        f"{eager / ours:.2f}x",
        f"{numba / ours:.2f}x",
        against(numba / ours, target),
        " / ".join(f"{first_call:.2f}" for first_call in first_calls),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3.0, help="to spend timing each kernel")
    options = parser.parse_args()
    with empty_caches():
        njit = import_numba().njit
        rows = [compare(*case, njit, options.seconds) for case in cases()]
    print_setting("vitrify", "numpy", "numba")
    times = ["NumPy ms", "Numba ms", "vitrify ms"]
    ratios = ["Over NumPy", "Over Numba", "Target"]
    print_table(["Kernel", *times, *ratios, "First call s, Numba / vitrify"], rows)


if __name__ == "__main__":
    main()
