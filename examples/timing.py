"""Shared by the examples when they run as scripts."""

import time
import timeit

import numpy as np

import vitrify


def check_and_time(function, *args):
    """Check a static function against its eager run, print the timings, and return its result."""

    def best_time():
        return min(timeit.repeat(lambda: function(*args), number=1, repeat=5))

    vitrify.enable_to_static(False)
    expected = function(*args)
    eager = best_time()

    vitrify.enable_to_static(True)
    start = time.perf_counter()
    result = function(*args)
    first_call = time.perf_counter() - start
    compiled = best_time()

    pairs = zip(result, expected, strict=True) if type(expected) is tuple else [(result, expected)]
    for found, wanted in pairs:
        np.testing.assert_allclose(found, wanted, rtol=1e-7, atol=1e-10, strict=True)

    print(f"{function.__name__} matches the eager run")
    print(f"eager       {eager * 1e3:9.2f} ms")
    print(f"compiled    {compiled * 1e3:9.2f} ms  ({eager / compiled:.1f}x)")
    print(f"first call  {first_call * 1e3:9.2f} ms")
    return result
