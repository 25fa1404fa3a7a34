"""Threads, signals and memory in a process that runs for long."""

import contextlib
import gc
import logging
import pathlib
import signal
import subprocess
import sys
import textwrap
import threading
import time
import warnings
import weakref

import numpy as np
import pytest
from support import assert_same_calls, to_static

import vitrify
from vitrify.quiet import no_own_logs, own_warnings

ENDLESS = 10**10
STOP, CALLS = False, 0
X = np.ones(200_000)


def run_script(tmp_path, text):
    (path := tmp_path / "script.py").write_text(
        "import os, sys, threading, time, numpy as np, vitrify\n" + textwrap.dedent(text)
    )
    ended = subprocess.run(
        [sys.executable, path], capture_output=True, text=True, timeout=120, cwd=tmp_path
    )
    assert ended.returncode == 0, ended.stderr
    return ended.stdout.strip()


def in_threads(action, count=4):
    threads = [threading.Thread(target=action) for _ in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


class Worker:
    running, calls = True, 0

    def __init__(self):
        self.mode, self.error, self.pending, self.rate = "run", None, 1, 1.0
        self.stats = {"calls": 0, "stop": False}

    def is_done(self):
        return self.stats["stop"]

    def while_running(self, n):
        total = 0.0
        while self.running and total < n:
            total += 1.0
        return total

    def by_a_global(self, n):
        for trip in range(n):
            stop = STOP
            if stop:
                break
        return trip + 1

    def by_a_method(self, n):
        for trip in range(n):
            if self.is_done():
                return trip
        return n

    def by_a_number(self, n):
        trip = 0
        while self.pending > 0 and trip < n:
            trip += 1
        return trip

    def by_a_string(self, n):
        trip = 0
        while self.mode == "run" and self.error is None and trip < n:
            trip += 1
        return trip

    def across_a_sleep(self, n):
        total = 0.0
        for _ in range(min(n, 20_000)):
            total += self.rate
            time.sleep(0.001)
            if total < 0:
                return 0
        return n

    def stop(self, *_):
        global STOP
        STOP = self.stats["stop"] = True
        self.running, self.mode, self.pending, self.rate = False, "halt", 0, -1e9

    def handle(self, x):
        global CALLS
        total = np.sin(x).sum()
        self.calls += 1
        self.stats["calls"] = self.stats["calls"] + 1
        CALLS += 1
        return total

    def handle_many(self, x):
        for _ in range(25):
            self.handle(x)


@pytest.fixture(autouse=True)
def _fresh_globals():
    global STOP, CALLS
    STOP, CALLS = False, 0


@pytest.mark.parametrize(
    "name",
    ["while_running", "by_a_global", "by_a_method", "by_a_number", "by_a_string", "across_a_sleep"],
)
@pytest.mark.parametrize("fallback", [True, False])
def test_a_loop_sees_another_thread_stop_it(name, fallback):
    worker = Worker()
    run = vitrify.to_static(getattr(worker, name), fallback=fallback)
    assert [run(3), run(4)] == [3, 4]
    threading.Timer(0.05, worker.stop).start()
    assert run(ENDLESS) < ENDLESS


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="no timers")
def test_a_loop_sees_a_signal_handler_stop_it():
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread has handlers")
    worker = Worker()
    run = to_static(worker.while_running)
    run(3), run(4)
    before = signal.signal(signal.SIGALRM, worker.stop)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        assert 0 < run(ENDLESS) < ENDLESS
    finally:
        signal.signal(signal.SIGALRM, before)


@pytest.mark.parametrize(
    "name, size, calls",
    [("handle", 200_000, 25), ("handle", 3, 20_000), ("handle_many", 200_000, 1)],
)
def test_counters_lose_no_update(name, size, calls):
    worker, interval = Worker(), sys.getswitchinterval()
    handle = vitrify.to_static(getattr(worker, name))
    sys.setswitchinterval(1e-5)
    try:
        in_threads(lambda: [handle(X[:size]) for _ in range(calls)])
    finally:
        sys.setswitchinterval(interval)
    assert [worker.calls, worker.stats["calls"], CALLS] == [4 * max(calls, 25)] * 3


def test_a_length_beside_an_update_is_no_counter():
    def update(x, i, items):
        x[i] -= items[-1] if items else 1.0

    calls = [(np.ones(3), 1, [2.0, 3.0]), (np.ones(3), 2, [])]
    assert_same_calls(to_static(update), update, calls)


def test_a_scalar_loop_keeps_its_counter_to_itself():
    def count(worker, x):
        for value in x:
            worker.rate += value

    worker = Worker()
    graph = to_static(count)._dispatcher.route_for((worker, X), {}).graph
    body = vitrify.passes.optimize(graph).body
    loop = next(node for node in body.walk() if node.op.name == "for")
    assert "host" not in {node.op.name for node in loop.regions[0].walk()}


@pytest.mark.parametrize("fallback", [True, False])
def test_warnings_that_are_errors_are_raised(fallback):
    logarithm = vitrify.to_static(lambda x: np.log(x).sum(), fallback=fallback)
    for _ in range(2):
        assert logarithm(np.zeros(3)) == -np.inf
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "divide by zero")
            assert logarithm(np.ones(3)) == 0 and "warnings filter" in logarithm.explain(X)
            with pytest.raises(RuntimeWarning):
                logarithm(np.zeros(3))
            warnings.simplefilter("ignore", RuntimeWarning)
            assert logarithm(np.zeros(3)) == -np.inf
    assert logarithm._dispatcher.count == 1


def by_a_filter(x):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            return 1 / x
        except RuntimeWarning:
            return x


def by_seterr(x):
    before = np.seterr(divide="raise")
    try:
        return 1 / x
    except FloatingPointError:
        return x
    finally:
        np.seterr(**before)


def by_an_argument(x):
    with warnings.catch_warnings(action="error"):
        return by_errstate(x, "warn")


def by_errstate(x, mode="raise"):
    try:
        with np.errstate(divide=mode):
            return 1 / x
    except (FloatingPointError, RuntimeWarning):
        return x


@pytest.mark.filterwarnings("ignore:This runs as Python")
@pytest.mark.parametrize("function", [by_a_filter, by_seterr, by_errstate, by_an_argument])
def test_errors_that_the_function_asks_for_are_raised(function):
    static = vitrify.to_static(function)
    for x in [np.ones(3), np.zeros(3)] * 3:
        assert static(x).tolist() == function(x).tolist()


@contextlib.contextmanager
def recording():
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield caught


def records_itself(x):
    with warnings.catch_warnings(record=True, action="always") as caught:
        y = sum(1 / x for _ in range(20))
    return x if caught else y


def records_by_a_manager(x):
    with recording() as caught:
        y = inverses(x)
    return x if caught else y


def records_after_a_python_line(x):
    largest = max(0.0, *x[x < 2])
    with warnings.catch_warnings(record=True, action="always") as caught:
        y = inverses(x) + max(largest, *x[x < 2])
    return x if caught else y


def records_in_a_callee(x):
    return records_by_a_manager(x + 0) * 2


def inverses(x):
    for _ in range(21):
        x = 1 / x
    return x + 1


@pytest.mark.filterwarnings("ignore:This runs as Python")
@pytest.mark.parametrize(
    "function",
    [records_itself, records_by_a_manager, records_after_a_python_line, records_in_a_callee],
)
def test_warnings_that_the_function_records_are_issued(function):
    static = vitrify.to_static(function)
    for x in [np.ones(3), np.zeros(3)] * 3:
        assert static(x).tolist() == function(x).tolist()


def test_one_graph_cannot_record_warnings():
    with pytest.raises(vitrify.StagingError, match=r"(?s)records warnings.*catch_warnings"):
        vitrify.to_static(records_itself, fallback=False)(np.zeros(3))


def test_only_one_thread_is_silenced(caplog):
    def speak():
        warnings.warn("heard", stacklevel=1)
        logging.getLogger("quiet test").error("heard")

    with warnings.catch_warnings(record=True, action="always") as caught:
        with own_warnings("ignore"), no_own_logs("quiet test"):
            speak()
            in_threads(speak, 1)
    assert len(caught) == len(caplog.records) == 1


def test_a_dropped_function_needs_no_collection():
    static = vitrify.to_static(lambda x: x * 0.5 + 1)
    static(X)
    dispatcher = weakref.ref(static._dispatcher.links[0].guarded)
    gc.disable()
    try:
        del static
        assert dispatcher() is None
    finally:
        gc.enable()


def test_an_import_in_another_thread_may_compile(tmp_path):
    module = (
        "import time, numpy, vitrify",
        "time.sleep(1)",
        "f = vitrify.to_static(lambda x: x * 2)",
    )
    pathlib.Path(tmp_path, "tables.py").write_text("\n".join([*module, "K = f(numpy.ones(3))"]))
    script = """
        def scaled(x):
            from tables import K
            return x * K
        vitrify.to_static(lambda x: -x)(np.ones(1))
        threading.Thread(target=__import__, args=("tables",)).start()
        time.sleep(0.1)
        print(vitrify.to_static(scaled)(np.ones(3)).sum())
    """
    assert run_script(tmp_path, script) == "6.0"


@pytest.mark.skipif(sys.platform != "linux", reason="its limits are Linux's")
def test_little_stack_little_memory_and_no_home(tmp_path):
    script = """
        import pwd, resource
        for name in ("HOME", "XDG_CACHE_HOME", "VITRIFY_CACHE_DIR"):
            os.environ.pop(name, None)
        pwd.getpwuid = {}.__getitem__
        def work(a):
            for _ in range(2):
                a = np.tanh(a[:3] @ a).sum() + a
            return a
        a, results = np.ones((300, 300)), []
        warm = vitrify.to_static(work)
        warm(a)
        threading.stack_size(128 * 1024)
        for static in (warm, vitrify.to_static(lambda a: work(a) + 1)):
            thread = threading.Thread(target=lambda: results.append(static(a)[0, 0]))
            thread.start(), thread.join()
        count = vitrify.to_static(lambda x: (x == 0).sum())
        x = np.zeros(1_100_000_000, np.int8)
        resource.setrlimit(resource.RLIMIT_AS, (7 * 2**30, 7 * 2**30))
        print(*results, count(x), os.path.exists("~"))
    """
    assert run_script(tmp_path, script) == "1801.0 1802.0 1100000000 False"
