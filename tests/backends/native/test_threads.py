"""Large kernels run in pieces on a pool of threads, and nothing but the speed shows it."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.graphs import numbers, sketch
from support.random_graphs import assert_same_run, random_graph

from vitrify.backends import native, reference
from vitrify.backends.native.nests import partition
from vitrify.backends.native.runtime.threads import jobs
from vitrify.backends.native.runtime.threads.count import thread_count


def reduced(ufunc, *axes):
    return lambda s, x: [s.reduce(s.multiply(x, x), ufunc=ufunc, axes=axes, keepdims=False)]


BODIES = {
    "map": lambda s, x: [s.add(s.multiply(x, x), x)],
    "inner part": lambda s, x: [s.negative(s.part(x, slice(None), slice(1, None), slice(1, None)))],
    "total": reduced("add", 0, 1, 2),
    "largest": reduced("maximum", 0, 1, 2),
    "rows": reduced("add", 2),
    "middle": reduced("add", 1),
    "columns": reduced("minimum", 0),
    "ends": reduced("add", 0, 2),
    "argmax": lambda s, x: [s.arg_reduce(x, kind="argmax", axis=1)],
    "running": lambda s, x: [s.accumulate(x, ufunc="add", axis=2)],
}
SHAPES = [(3, 2, 40_001), (40_001, 2, 3), (2, 40_001, 3), (67, 61, 59), (1, 300, 1100), (2, 2, 2)]


def is_spread(graph):
    return jobs.SPREAD in native.optimised_ir(graph)


@pytest.fixture(autouse=True)
def _several_threads(monkeypatch):
    monkeypatch.setenv("VITRIFY_NUM_THREADS", "5")


@pytest.mark.parametrize("name", BODIES)
def test_pieces_cover_every_shape_and_layout(name):
    graph = sketch(BODIES[name], numbers(SHAPES[0]).T, is_open=True)
    function, expected = native.compile_graph(graph), reference.compile_graph(graph)
    assert is_spread(graph)
    for shape in SHAPES:
        for x in (numbers(shape), np.asfortranarray(numbers(shape)), numbers(shape)[:, :, ::-1]):
            np.testing.assert_array_equal(function(x)[0], expected(x)[0])


@pytest.mark.parametrize("name", BODIES)
@pytest.mark.parametrize("shape", [(3, 2, 40_001), (67, 61, 59)])
def test_pieces_cover_known_sizes(name, shape):
    graph = sketch(BODIES[name], x := numbers(shape))
    (expected,) = reference.compile_graph(graph)(x)
    np.testing.assert_array_equal(native.compile_graph(graph)(x)[0], expected)


@pytest.mark.parametrize("seed", range(int(os.environ.get("VITRIFY_TEST_PROGRAMS", 15))))
def test_random_programs_in_the_smallest_pieces(monkeypatch, seed):
    table = jobs.table

    def inflated(task, combine, elements, cost, levels):
        return table(task, combine, elements, cost << 16, levels)

    monkeypatch.setattr(jobs, "table", inflated)
    monkeypatch.setattr(jobs, "LEAST_WORK", 0)
    monkeypatch.setattr(jobs, "SMALLEST_PIECE", 0)
    for name in ("_SHORTEST_RUN", "_SHORTEST_VECTOR", "_SHORTEST_STRIP"):
        monkeypatch.setattr(partition, name, 1)
    graph = random_graph(seed)
    assert_same_run(graph, native.compile_graph(graph), seed)


def test_only_large_kernels_are_spread():
    assert is_spread(sketch(BODIES["map"], np.zeros(10**6)))
    assert not is_spread(sketch(BODIES["map"], np.zeros(1000)))


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_the_bits_do_not_depend_on_the_number_of_threads(monkeypatch, dtype):
    x = np.random.default_rng(0).normal(size=(700, 1001)).astype(dtype)
    graph = sketch(lambda s, x: [s.total(s.exp(x)), s.total(x, 0), s.total(x, 1), s.sin(x)], x)
    outcomes = set()
    for count in "1", "2", "3", "16":
        monkeypatch.setenv("VITRIFY_NUM_THREADS", count)
        outcomes.add(tuple(result.tobytes() for result in native.compile_graph(graph)(x)))
    assert len(outcomes) == 1


def test_a_sum_of_many_rounds_is_accurate():
    x = np.broadcast_to(np.float32(0.1), (20_011, 10_007))
    (total,) = native.compile_graph(sketch(lambda s, x: [s.total(x)], x))(x)
    assert total == pytest.approx(float(x[0, 0]) * x.size, rel=5e-7)


def test_the_last_write_to_a_shared_address_wins():
    cells, source = np.zeros(1000), numbers((500, 1000))
    target = np.lib.stride_tricks.as_strided(cells, source.shape, (0, 8))
    function = native.compile_graph(sketch(lambda s, a, b: s.assign(a, b), target, source))
    for _ in range(20):
        function(target, source)
        np.testing.assert_array_equal(cells, source[-1])


def test_many_callers_share_the_pool():
    inputs = [numbers(300_000) + offset for offset in range(8)] * 25
    function = native.compile_graph(sketch(lambda s, x: [s.total(s.multiply(x, x))], inputs[0]))
    with ThreadPoolExecutor(8) as callers:
        assert list(callers.map(function, inputs)) == [((x * x).sum(),) for x in inputs]


LONG = {
    "in pieces": ((10**7, 10**7), lambda s, x: s.total(x)),
    "tall": ((20_000_000, 2), lambda s, x: s.total(s.total(s.arctan2(s.tan(x), x), 0))),
    "in order": (
        (40_000_000,),
        lambda s, x: s.reduce(s.arctan2(s.tan(x), x), ufunc="multiply", axes=(0,), keepdims=False),
    ),
}


@pytest.mark.parametrize("kind", LONG)
def test_one_long_kernel_lets_other_threads_run_and_can_be_interrupted(kind):
    shape, kernel = LONG[kind]
    x, outcome = np.broadcast_to(0.5, shape), np.full(1, np.nan)
    graph = sketch(lambda s, x, outcome: s.store(outcome, kernel(s, x), 0), x, outcome)
    function = native.compile_graph(graph)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()
            function(x, outcome)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert np.isnan(outcome[0])


def test_an_interrupt_leaves_no_assignment_half_done():
    def body(s, x):
        for _ in range(12):
            x = s.arctan2(s.tan(x), x)
        return x

    x, outcome = np.broadcast_to(0.5, 4_000_000), np.zeros(4_000_000)
    graph = sketch(lambda s, x, outcome: s.assign(outcome, body(s, x)), x, outcome)
    function, previous = native.compile_graph(graph), signal.getsignal(signal.SIGALRM)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.01)
            while True:
                function(x, outcome)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert outcome.min() == outcome.max()


def test_a_kernel_that_pauses_misses_no_element():
    x = np.random.default_rng(0).uniform(size=(3_000_001, 2))

    def body(s, x):
        return [s.total(s.arctan2(s.tan(x), x), 0)]

    graph = sketch(body, x, is_open=True)
    assert "@pause(" in native.optimised_ir(graph)
    np.testing.assert_allclose(native.compile_graph(graph)(x), reference.compile_graph(graph)(x))


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads as Linux does")
def test_workers_start_late_survive_fork_and_let_the_interpreter_exit(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        textwrap.dedent("""
            import os, threading, numpy as np, vitrify

            def count():
                return len(os.listdir("/proc/self/task"))

            def work():
                for _ in range(20):
                    assert total(x) == 2 * x.size

            def work_forever():
                while True:
                    work()

            total, x = vitrify.to_static(lambda x: (x + 1).sum()), np.ones(2_000_000)
            assert count() == 1
            work()
            assert count() == 2
            threading.Thread(target=work_forever, daemon=True).start()
            for _ in range(5):
                if not (child := os.fork()):
                    work()
                    os._exit(count())
                assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
        """)
    )
    settings = os.environ | {"VITRIFY_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, script], env=settings, check=True, timeout=100)


@pytest.mark.parametrize("setting", ["0", "-2", "two", "1.5"])
def test_a_bad_setting_is_named(monkeypatch, setting):
    monkeypatch.setenv("VITRIFY_NUM_THREADS", setting)
    with pytest.raises(ValueError, match=f"VITRIFY_NUM_THREADS .* not '{setting}'"):
        native.compile_graph(sketch(BODIES["map"], np.zeros(3)))


@pytest.fixture
def control_groups(monkeypatch, tmp_path):
    """A machine with six CPUs, and the folder of its control groups."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(6)), raising=False)
    monkeypatch.setattr(f"{thread_count.__module__}._MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(f"{thread_count.__module__}._GROUPS", tmp_path)
    monkeypatch.delenv("VITRIFY_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    return tmp_path


@pytest.mark.parametrize(
    ("own", "share", "expected"),
    [("", "", 6), ("", "2", 2), ("", "3,1", 3), ("", "64", 6), ("", "x", 6), (" 9 ", "1", 9)],
)
@pytest.mark.usefixtures("control_groups")
def test_the_default_follows_the_affinity_and_openmp(monkeypatch, own, share, expected):
    monkeypatch.setenv("VITRIFY_NUM_THREADS", own)
    monkeypatch.setenv("OMP_NUM_THREADS", share)
    assert thread_count() == expected


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "5000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 6),
        ("0::/", {"cpu.max": "6400000 100000"}, 6),
        ("0::/", {"cpu.max": ""}, 6),
        ("0::/a/b", {"a/b/cpu.max": "400000 100000", "a/cpu.max": "300000 100000"}, 3),
        ("0::/a", {"other/cpu.max": "100000 100000"}, 6),
        ("5:cpuset:/b\n4:cpu,cpuacct:/a\n0::/", version_1("cpu/a", "200000"), 2),
        ("4:cpu,cpuacct:/the/hosts/path", version_1("cpu", "400000"), 4),
        ("4:cpu:/", version_1("cpu", "-1"), 6),
    ],
)
def test_the_default_follows_a_containers_quota(control_groups, memberships, files, expected):
    for name, text in {"memberships": memberships, **files}.items():
        (control_groups / name).parent.mkdir(parents=True, exist_ok=True)
        (control_groups / name).write_text(f"{text}\n")
    assert thread_count() == expected
