"""The edge between Python and native code: inputs, results, errors, memory and interrupts."""

import gc
import os
import signal
import sys
import threading
import traceback
import tracemalloc
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import to_static
from support.graphs import numbers, opened, sketch

import vitrify
from vitrify import ir
from vitrify.backends import native

VECTOR = ir.ArrayType(np.dtype(float), (None,))


def compiled(body, *examples, is_open=False):
    return native.compile_graph(sketch(body, *examples, is_open=is_open))


def test_inputs_that_do_not_fit_are_turned_away():
    x = np.zeros((2, 3))
    function = compiled(lambda s, x, n, y: [s.store(x, y, 0, n), x][1:], x, 1, np.float64(1))
    unaligned = np.zeros(49, np.uint8)[1:].view(float).reshape(2, 3)
    tagged = np.zeros((2, 3), np.dtype(float, metadata={"unit": "m"}))
    arrays = [x.T, np.zeros((3, 2)).T, x[0], x.astype("f"), x.astype(int), x.astype(">f8")]
    for misfit in [*arrays, unaligned, tagged, np.ma.zeros((2, 3)), x.tolist(), None]:
        assert function(misfit, 1, np.float64(1)) is NotImplemented
    for n, y in [
        (True, np.float64(1)),
        (2**63, np.float64(1)),
        (np.int64(1), np.float64(1)),
        (1, 1.0),
    ]:
        assert function(x, n, y) is NotImplemented
    assert function(x) is NotImplemented
    assert not x.any()
    assert function(x, 1, np.float64(5))[0] is x and x[0, 1] == 5


def test_a_warm_call_runs_no_python_even_on_overlapping_inputs():
    x = np.arange(6.0)
    function = compiled(lambda s, a, b: s.assign(a, s.add(b, 1.0)), x[1:], x[:-1])
    function(x[1:], x[:-1])
    assert isinstance(function, types.BuiltinFunctionType)
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    function(x[1:], x[:-1])
    function(np.zeros(5), x[:-1])
    sys.setprofile(None)
    assert "call" not in events
    assert x.tolist() == [0, 1, 2, 3, 4, 5]


def test_results_keep_their_identity_and_their_memory():
    def body(s, x, item):
        fresh = s.add(x, 1.0)
        return [s.part(x, slice(1, None)), fresh, fresh, item, ir.Undefined(VECTOR)]

    x, item = np.arange(4.0), object()
    function = compiled(body, x, item)
    view, fresh, again, same_item, _ = function(x, item)
    assert view.base is x and fresh is again and fresh.flags.owndata and same_item is item
    assert not np.shares_memory(fresh, function(x, item)[1])
    alive = weakref.ref(x)
    del x
    assert alive() is not None and view.tolist() == [1, 2, 3]
    del view
    assert alive() is None


def test_an_error_comes_in_order_with_its_line_though_its_result_is_unused():
    def body(s, x, y):
        s.store(x, 1.0, 0)
        s.add(x, y)
        s.store(x, 2.0, 1)
        return []

    x = np.zeros(3)
    with pytest.raises(ValueError, match=r"broadcast together with shapes \(3,\) \(2,\)") as raised:
        compiled(body, x, x, is_open=True)(x, np.zeros(2))
    last = traceback.extract_tb(raised.tb)[-1]
    assert (last.filename, last.lineno, x.tolist()) == ("<sketch>", 2, [1, 0, 0])


def test_read_only_inputs_raise_only_when_written():
    def body(s, x, count):
        return s.repeat(count, lambda i: s.store(x, 1.0, i))

    x = np.zeros(3)
    function = compiled(body, x, 0)
    x.flags.writeable = False
    assert function(x, 0) == ()
    with pytest.raises(ValueError, match="read-only"):
        function(x, 1)


def test_updating_an_array_that_overlaps_itself_reads_it_first():
    cell = np.zeros(1)
    x = np.lib.stride_tricks.as_strided(cell, (5,), (0,))
    compiled(lambda s, x: s.assign(x, s.add(x, 1.0)), x)(x)
    assert cell[0] == 1


def test_the_host_may_keep_write_and_call_again():
    kept = []

    def visit(array, depth):
        kept.append(array)
        array += 10
        return (function(array, depth - 1)[0] if depth else array,)

    def body(s, x, depth):
        fresh = s.add(x, 1.0)
        before = s.multiply(fresh, 2.0)
        result = s.host(fresh, depth, function=visit, types=(VECTOR,), pure=False)
        return [result, s.add(before, fresh)]

    function = compiled(body, np.zeros(2), 0)
    result, mixed = function(np.zeros(2), 1)
    assert result is kept[1] and [array[0] for array in kept] == [11, 22] and mixed[0] == 13


@pytest.mark.parametrize("answer", [(), (1.0,), (np.zeros((1, 1)),), 5])
def test_a_host_result_of_the_wrong_type_raises(answer):
    function = compiled(lambda s: [s.host(function=lambda: answer, types=(VECTOR,), pure=True)])
    with pytest.raises(TypeError):
        function()


def test_nothing_leaks_in_loops_handlers_or_on_errors():
    peaks = []

    def observe(array):
        peaks.append(tracemalloc.get_traced_memory()[0])
        raise KeyError(array)

    def body(s, x, item, where):
        def step(i, y):
            def risky():
                items = s.list_new(item=opened(y.type))
                s.list_append(items, s.add(y, 1.0))
                joined = s.list_join(items, axis=0, stack=False)
                s.host(joined, function=observe, types=(), pure=False)
                return [joined, item]

            handler = s.block(lambda error: [s.add(y, 2.0), error], ir.OBJECT)
            return s.try_(regions=[s.block(risky), handler])[:1]

        y = s.repeat(20, step, x)
        return [s.load(y, where), item]

    x, item = np.zeros(50_000), object()
    function = compiled(body, x, item, 0)
    while gc.collect():  # Other tests' garbage holds the dtype too, and may go in stages.
        pass
    counts = sys.getrefcount(x), sys.getrefcount(item), sys.getrefcount(x.dtype)
    tracemalloc.start()
    try:
        assert function(x, item, 0)[0] == 40
        with pytest.raises(IndexError):
            function(x, item, 10**6)
        gc.collect()
        left = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert left < x.nbytes / 2 and max(peaks) < 4.5 * x.nbytes
    assert counts == (sys.getrefcount(x), sys.getrefcount(item), sys.getrefcount(x.dtype))


def test_a_raised_object_is_caught_as_itself():
    error = KeyError()

    def body(s):
        fails = s.block(lambda: s.raise_(ir.Constant.object(error)))
        return [s.try_(regions=[fails, s.block(lambda caught: [caught], ir.OBJECT)])]

    assert compiled(body)()[0] is error


def test_a_compiled_program_is_freed():
    hosts = [lambda: ()]
    alive = weakref.ref(hosts[0])
    function = compiled(lambda s: s.host(function=hosts.pop(), types=(), pure=False))
    function()
    del function
    gc.collect()
    assert alive() is None


ENDLESS = {
    "while": lambda s, x: s.while_(regions=[s.block(lambda: [True])]),
    "scalar": lambda s, x: s.repeat(2**62, lambda i: s.store(x, s.sin(s.load(x, 0)), 1)),
    "array": lambda s, x: s.repeat(2**62, lambda i: s.assign(x, s.sin(x))),
}


@pytest.mark.parametrize("kind", ENDLESS)
def test_an_interrupt_from_another_thread_stops_a_loop(kind):
    x = np.ones(100_000)
    function = compiled(ENDLESS[kind], x)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
            function(x)
    finally:
        signal.signal(signal.SIGINT, previous)


def test_calls_from_many_threads():
    inputs = [numbers((60, 60)) + offset for offset in range(40)]
    function = compiled(lambda s, x: [s.total(s.matmul(s.add(x, 1.0), x))], inputs[0])
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(function, inputs)) == [(((x + 1) @ x).sum(),) for x in inputs]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_calling_and_compiling_after_fork():
    function = compiled(lambda s, x: [s.total(x)], np.ones(9))
    if not (child := os.fork()):
        try:
            total = function(np.ones(9))[0] + compiled(lambda s, n: [s.add(n, 1)], 1)(1)[0]
            os._exit(int(total))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 11


def test_a_handler_is_an_except_block():
    seen = []

    def look():
        seen.append(sys.exception())
        return ()

    def body(s, first, second):
        def handler(error):
            s.host(function=look, types=(), pure=False)
            s.raise_(second)

        return s.try_(regions=[s.block(lambda: s.raise_(first)), s.block(handler, ir.OBJECT)])

    function, first = compiled(body, None, None), KeyError()
    for second, kind in [(OSError(), OSError), (OSError, OSError), ("text", TypeError)]:
        with pytest.raises(kind) as raised:
            function(first, second)
        assert seen.pop() is first and raised.value.__context__ is first
        assert sys.exception() is None


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "change",
    [
        lambda y: y.resize(100_000, refcheck=False),
        lambda y: setattr(y, "shape", (3, 2)),
        lambda y: setattr(y, "dtype", np.int64),
    ],
)
def test_a_host_call_that_changes_the_form_of_its_argument_is_refused(change):
    on_the_host = vitrify.not_to_static(change)

    def function(x):
        y = x + 1
        on_the_host(y)
        return y * 2

    with pytest.raises(vitrify.StagingError, match="changed the shape") as caught:
        to_static(function)(np.ones((2, 3)))
    assert "on_the_host(y)" in str(caught.value)
