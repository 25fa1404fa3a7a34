"""Lists of scalars are unboxed, and behave as Python's do."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same_calls, to_static
from support.eager_runs import assert_like_eager, llvm_ir
from support.graphs import numbers

from vitrify import ir
from vitrify.backends import native


def same(value):
    return value


@pytest.mark.parametrize(
    "dtype, convert",
    [
        *((dtype, same) for dtype in "? i1 u2 u8 f4 f8 c8 c16".split()),
        *(("f8", convert) for convert in (bool, int, float, complex)),
    ],
)
def test_every_op_on_every_kind_of_item(dtype, convert):
    def function(x):
        items = [convert(v) for v in x]
        items[0], items[-1] = items[-1], items[0]
        return items.pop(1), items.pop(), items.pop(-len(items)), items, np.array(items)

    cases = [(numbers(size, dtype),) for size in (0, 1, 3, 4, 700)]
    assert_like_eager(function, *cases[:2], *cases[3:], is_open=True)


def edit(steps):
    first, second, seen = [0], [1], 0
    for action, place in steps:
        either = first if place % 2 else second
        if action == 0:
            seen += either.pop(place) + len(first)
        elif action == 1:
            before = first[-1]
            either[place] = seen + 1
            seen += first[-1] - before
        elif action == 2:
            first, second = second, either
        else:
            for _ in range(5 * action):
                either.append(len(first) - len(second))
    return first[:], second[:], seen


compiled_edit = to_static(edit)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(-3, 3)), min_size=2, max_size=12))
def test_lists_that_may_be_one_list(steps):
    steps = np.array(steps)
    try:
        expected = edit(steps)
    except IndexError:
        with pytest.raises(IndexError):
            compiled_edit(steps)
    else:
        assert compiled_edit(steps) == expected


def test_a_loop_sees_what_is_appended_meanwhile():
    def function(n):
        queue = [1] * n
        for value in queue:
            if value < 300:
                queue.append(value + 1)
        return queue

    assert_like_eager(function, (0,), (1,), (4,))


def test_items_are_not_boxed():
    def function(x):
        kept = [0.0] * len(x)
        for v in x:
            kept.append(float(v) + kept[-1])
            if v > 0:
                kept[0] = kept.pop(1)
        return np.array(kept)

    code = llvm_ir(function, numbers(100))
    assert "@realloc(" in code
    assert not any(name in code for name in ("PyList_", "PyFloat_", "PyArray_Scalar"))


def test_an_undefined_list_can_be_boxed():
    body = ir.Region(results=[ir.Undefined(ir.ListType(ir.INT))])
    assert native.compile_graph(ir.Graph("undefined", body))() == ([],)


def test_nothing_leaks():
    @to_static
    def function(x, place):
        floats, flags, scalars = [float(v) for v in x], [bool(v) for v in x], [v for v in x]
        return floats[place[0]], floats, flags, scalars

    x = numbers(1000)

    def run():
        function(x, np.array([0]))
        with pytest.raises(IndexError):
            function(x, np.array([1000]))

    run()
    references = sys.getrefcount(True)
    tracemalloc.start()
    for _ in range(100):
        run()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 400_000 and abs(sys.getrefcount(True) - references) < 1000


ENDLESS = """
import resource, vitrify

@vitrify.to_static
def fill(n):
    items = []
    for i in range(n):
        items.append(i)
    return items[-1]

assert [fill(n) for n in (3, 4, 5)] == [2, 3, 4]
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (64 << 20),) * 2)
try:
    fill(1 << 60)
except MemoryError:
    assert fill(1 << 21) == (1 << 21) - 1
else:
    raise AssertionError
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_a_list_that_cannot_grow_raises_and_is_freed(tmp_path):
    (script := tmp_path / "endless.py").write_text(ENDLESS)
    subprocess.run([sys.executable, script], check=True, timeout=60)


@pytest.mark.parametrize("item", [lambda x, v: int(v), lambda x, v: x * v])
@pytest.mark.parametrize("merges", [0, 1, 3])
def test_lists_that_turn_out_to_be_one_are_one_object(item, merges):
    def function(x):
        first, second, third = [], [], []
        for v in x:
            for each in (first, second, third):
                each.append(item(x, v))
        if x[0] > 0:
            second = first
        for _ in range(1, int(x[0])):
            third = second
        return first, second, third

    assert_same_calls(to_static(function), function, [(np.full(3, float(merges)),)])
