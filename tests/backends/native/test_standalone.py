import ctypes.util
import math
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.integrate
from support.c_caller import CError, Routine

import vitrify
from vitrify import InputSpec, StagingError

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
SIGNAL = InputSpec(["n"], np.float64)
X = np.random.default_rng(0).standard_normal(300_000)


def staged(function, *arguments):
    return vitrify.to_static(function).program(*arguments)


def above(x, limit):
    if limit < -9:
        raise ValueError("the limit is too low")
    kept = x[x > limit]
    return np.tanh(kept), kept.max()


def peaks(x):
    found = []
    for i in range(1, len(x) - 1):
        if x[i - 1] < x[i] > x[i + 1]:
            found.append(i)
    return np.array(found, np.int64), len(found)


def in_place(x):
    x[1:] += x[:-1] * X[:1]
    return x.sum(), x[::-2], x[0] > 0


def rows(x):
    out = np.empty((len(x), 3))
    for i in range(len(x)):
        out[i] = np.arange(3) * x[i]
    return out.T, np.cumsum(x)


@pytest.mark.parametrize("cpu", [None, "native"])
@pytest.mark.parametrize("function", [peaks, in_place, rows])
def test_results_and_writes_are_eagers(function, cpu, tmp_path):
    routine = Routine(staged(function, SIGNAL), tmp_path, cpu=cpu)
    for size in (2, 9, len(X)):
        ours, eagers = X[:size].copy(), X[:size].copy()
        for got, want in zip((*routine(ours), ours), (*function(eagers), eagers), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-11, strict=True)


def test_each_error_has_a_code_and_its_line(tmp_path):
    routine = Routine(staged(above, SIGNAL, 0.5), tmp_path)
    with pytest.raises(CError, match=r"ValueError at test_standalone.py:\d+: zero-size"):
        routine(X, 99.0)
    with pytest.raises(CError, match=r"ValueError at test_standalone.py:\d+"):
        routine(X, -99.0)
    assert routine(X, 0.0)[1] == X.max()


def test_sizes_that_do_not_fit(tmp_path):
    routine = Routine(staged(lambda a, b: a + b, SIGNAL, SIGNAL), tmp_path)
    with pytest.raises(CError, match="other sizes"):
        routine(X[:3], X[:4])


def test_memory_that_cannot_be_had(tmp_path):
    routine = Routine(staged(lambda x, n: np.ones(int(n)) * x[0], SIGNAL, 3.0), tmp_path)
    for size in (-1, 2**45, 2**62):
        with pytest.raises(CError):
            routine(X, size)


def depth(n):
    return 0 if n == 0 else 1 + depth(n - 1)


def test_recursion_and_dicts(tmp_path):
    def tally(x):
        counts = {}
        for value in x:
            counts[int(value)] = counts.get(int(value), 0) + 1
        return len(counts) + depth(int(x[-1]))

    routine = Routine(staged(tally, SIGNAL), tmp_path)
    assert routine(np.append(X, 500)) == [tally(np.append(X, 500))]
    with pytest.raises(CError, match="RecursionError"):
        routine(np.append(X, -1))


def test_threads_call_at_once(tmp_path):
    routine = Routine(staged(above, SIGNAL, 0.5), tmp_path)
    limits = np.linspace(-1, 1, 16)
    with ThreadPoolExecutor(4) as pool:
        sizes = pool.map(lambda limit: len(routine(X, limit)[0]), limits)
    assert list(sizes) == [np.count_nonzero(limit < X) for limit in limits]


@pytest.mark.skipif(not ctypes.util.find_library("openblas"), reason="needs a CBLAS")
def test_a_large_product_names_its_library(tmp_path):
    library = f"-l:{ctypes.util.find_library('openblas')}"
    routine = Routine(staged(lambda a: a @ a, InputSpec(["n", "n"], float)), tmp_path, [library])
    square = X[:90_000].reshape(300, 300)
    assert "CBLAS" in routine.header
    np.testing.assert_allclose(routine(square)[0], square @ square, atol=1e-10)


class Stream:
    def __init__(self):
        self.level, self.tail, self.counts = 0.0, np.zeros(2), np.zeros(2, np.int64)

    def push(self, x):
        joined = np.concatenate([self.tail, x])
        self.level = 0.5 * self.level + x.max()
        self.tail = joined[-2:].copy()
        self.counts[int(self.level > 1)] += 1
        return joined[2:] - joined[:-2] + self.level + self.counts[0]


def test_state(tmp_path):
    routine, eager = Routine(staged(Stream().push, SIGNAL), tmp_path), Stream()
    for chunk in (X[:3], X[3:4], X[4:90], X[90:99]):
        np.testing.assert_array_equal(routine(chunk)[0], eager.push(chunk))


@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs a leak checker")
def test_nothing_leaks(tmp_path):
    staged(Stream().push, SIGNAL).to_c(tmp_path / "push.o")
    (tmp_path / "main.c").write_text("""#include <stdlib.h>
        #include "push.h"
        int main(void) {
            push_state *state = push_new();
            double *data = calloc(90000, sizeof(double));
            int failures = 0;
            for (int size = 90000; size >= 0; size -= 30000) {
                vitrify_array x = {data, {size}}, y;
                if (push(state, &x, &y)) failures++; else free(y.data);
            }
            push_free(state);
            free(data);
            return failures != 1;
        }""")
    subprocess.run(["cc", "-Wall", "-Werror", "main.c", "push.o", "-lm"], cwd=tmp_path, check=True)
    options = ["-q", "--leak-check=full", "--errors-for-leak-kinds=all", "--error-exitcode=9"]
    run = subprocess.run(["valgrind", *options, "./a.out"], cwd=tmp_path, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()


def test_python_is_refused_by_line_and_nothing_is_written(tmp_path):
    with pytest.raises(StagingError, match=r"(?s)print.*test_standalone.py"):
        staged(lambda x: print(x) or x, SIGNAL).to_c(tmp_path / "loud")
    with pytest.raises(ValueError, match="cannot name a C function"):
        staged(peaks, SIGNAL).to_c(tmp_path / "my-peaks")
    with pytest.raises(ValueError, match="uses the name malloc"):
        staged(peaks, SIGNAL).to_c(tmp_path / "malloc")
    with pytest.raises(ValueError, match="cpu is one of"):
        staged(peaks, SIGNAL).to_c(tmp_path / "peaks", cpu="z80")
    assert not list(tmp_path.iterdir())


def test_a_function_pointer():
    pointer = staged(lambda t: math.exp(-t * t), 1.0).ctypes
    area, _ = scipy.integrate.quad(scipy.LowLevelCallable(pointer), -9, 9)
    assert area == pytest.approx(math.sqrt(math.pi))
    assert math.isnan(staged(lambda t: 1 / t, 1.0).ctypes(0.0))
    with pytest.raises(StagingError, match="from numbers to a number"):
        _ = staged(peaks, SIGNAL).ctypes


@pytest.mark.parametrize("step", [1, -2])
def test_a_function_pointer_reads_captured_arrays_live(step):
    weights = np.arange(6.0)[::step]
    program = staged(lambda t: (weights * t).sum(), 1.0)
    assert program.ctypes(2.0) == program(2.0)
    weights[1] = 50
    assert program.ctypes(2.0) == program(2.0) == 2 * weights.sum()


def marks_then_fails(x):
    if x[0] < 0:
        error = ValueError(f"{x[0]} is negative: {[f'{each:.1f}' for each in x]}")
        x[1:] = x[0] * 2
        raise error
    return x.sum()


def test_a_write_on_the_way_to_an_error_is_made(tmp_path):
    routine, x = Routine(staged(marks_then_fails, SIGNAL), tmp_path), np.array([-1.0, 5, 5])
    with pytest.raises(CError, match="ValueError"):
        routine(x)
    assert x.tolist() == [-1, -2, -2]


def diffuse(x):
    u = x.copy()
    for _ in range(3):
        u[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u


def test_calls_that_share_spare_memory(tmp_path):
    routine, sizes = Routine(staged(diffuse, SIGNAL), tmp_path), [9, 20_000, 300_000, 50_000] * 8
    with ThreadPoolExecutor(4) as pool:
        for size, [got] in zip(sizes, pool.map(lambda n: routine(X[:n]), sizes), strict=True):
            np.testing.assert_array_equal(got, diffuse(X[:size]))
