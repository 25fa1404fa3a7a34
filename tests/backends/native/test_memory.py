"""Memory is used again, but never while something can still see it."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from support import to_static
from support.graphs import numbers, sketch

from vitrify.backends import native, reference
from vitrify.backends.native.runtime import recycling

LARGE = recycling.SMALLEST_BLOCK // 8


def plus_one(x, is_open=False):
    function = native.compile_graph(sketch(lambda s, x: [s.add(x, 1.0)], x, is_open=is_open))
    return lambda x: function(x)[0]


@pytest.mark.parametrize("is_open", [False, True])
def test_a_result_is_used_again_only_when_it_and_its_views_are_gone(is_open):
    x = np.zeros(LARGE + 3)
    function = plus_one(x, is_open)
    view = function(x)[5:]
    address = view.base.ctypes.data
    others = [function(x + 1) for _ in range(3)]
    assert (view == 1).all() and address not in [other.ctypes.data for other in others]
    del view
    in_the_way = np.empty_like(x)
    assert function(x).ctypes.data == address != in_the_way.ctypes.data


def test_a_result_is_an_ordinary_array_and_numpy_keeps_its_allocator():
    x = np.zeros(LARGE)
    result = plus_one(x)(x)
    assert result.flags.owndata and result.base is None
    result.resize(3 * LARGE, refcheck=False)
    assert result.sum() == LARGE
    assert np._core.multiarray.get_handler_name() == "default_allocator"


@pytest.mark.parametrize("size", [0, 5, 1000, LARGE // 2, LARGE - 1, LARGE, 3 * LARGE])
def test_zeros_are_zeros_in_memory_that_was_used(size):
    def body(s, n):
        kept, temporary, negative = (s.full(np.float64(zero), n) for zero in (0.0, 0.0, -0.0))
        s.assign(temporary, s.add(temporary, 1.0))
        return [kept, s.total(temporary), negative]

    function = native.compile_graph(sketch(body, 1))
    for _ in range(3):
        kept, total, negative = function(size)
        assert kept.tobytes() == bytes(8 * size) and total == size and np.signbit(negative).all()
        kept[...] = 7
        del kept, negative


def test_more_blocks_than_are_kept():
    function = plus_one(np.zeros(1), is_open=True)
    for _ in range(2):
        results = [function(np.full(LARGE + n % 7, float(n))) for n in range(80)]
        assert all((result == n + 1).all() for n, result in enumerate(results))


@pytest.mark.parametrize("size", [-1, -(2**63), 2**61, 2**45])
def test_an_impossible_temporary_raises_as_numpy_does(size):
    def body(s, m, n):
        return [s.total(s.empty(m, n, dtype=np.dtype(float)))]

    function = native.compile_graph(sketch(body, 1, 1))
    with pytest.raises((ValueError, MemoryError)) as expected:
        np.empty((8, size))
    with pytest.raises(expected.type):
        function(8, size)


def growing_sums(s, x, count):
    def step(i, total):
        running = s.accumulate(s.part(x, slice(None, i)), ufunc="add", axis=0)
        return [s.add(total, s.total(running))]

    return [s.repeat(count, step, np.float64(0))]


def test_a_temporary_that_grows_from_pass_to_pass():
    x = numbers(9000)
    graph = sketch(growing_sums, x, 1)
    function = native.compile_graph(graph)
    assert "@malloc(" in native.optimised_ir(graph)
    tracemalloc.start()
    try:
        outcome = function(x, x.size)
        left, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert outcome == reference.compile_graph(graph)(x, x.size)
    assert left < 1000 and peak < 3 * x.nbytes


def peak_of(function, *arguments):
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def shrinking(x, steps):
    a, b = x + 1, x + 2
    for _ in range(steps):
        if not len(a):
            break
        a = np.cumsum(a[1:])
        a = np.cumsum(a) * 0.0
        b = np.cumsum(b[1:])
    return a, b


def test_a_loop_lets_go_of_its_first_values_and_of_those_it_has_replaced():
    x, static = np.zeros(LARGE), to_static(shrinking)
    np.testing.assert_array_equal(static(x, 3), shrinking(x, 3))
    assert peak_of(static, x, 3) <= peak_of(shrinking, x, 3) + 2000


@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="reads /proc")
def test_what_is_kept_is_bounded_and_does_not_raise_the_peak(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"""
import numpy as np, vitrify

def resident(field):
    (line,) = (line for line in open("/proc/self/status") if line.startswith(field))
    return int(line.split()[1]) * 1024

ones = vitrify.to_static(lambda n: np.ones(n))
zeros = vitrify.to_static(lambda n: np.zeros(n))
for n in range(2, 6):
    ones(n), zeros(n)
start, size, slack = resident("VmRSS"), 40 << 20, 10 << 20
for extra in range(8):
    ones(size // 8 + extra)
assert resident("VmHWM") < start + size + slack
sparse = zeros(size)
assert resident("VmHWM") < start + size + slack
results = [ones(size // 8) for _ in range(6)]
del results
assert resident("VmRSS") < start + {recycling.MOST_BYTES_BETWEEN_RUNS} + slack
survivor = ones(size // 8)
""")
    subprocess.run([sys.executable, script], check=True, timeout=100)
