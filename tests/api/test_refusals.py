"""Refusals and errors show the user's line, and none of the compiler's."""

import collections
import inspect
import sys
import traceback

import numpy as np
import pytest
from support import BACKENDS, MIXED, assert_same, check, host_calls, to_static

import vitrify
from vitrify.staging.core import limits


def frames_of(error):
    return [(frame.name, frame.line) for frame in traceback.extract_tb(error.__traceback__)][1:]


def refusal(function, *args):
    with pytest.raises(vitrify.StagingError) as caught:
        to_static(function)(*args)
    return caught.value


def test_refusal_names_file_line_source_reason_and_way_out():
    def spread(x):
        return max(*x[x > 0])

    def outer(x):
        return spread(x) + 1

    error = refusal(outer, MIXED)
    message = str(error)
    assert f"{__file__}:{spread.__code__.co_firstlineno + 1}, in spread" in message
    assert "return max(*x[x > 0])" in message and "return spread(x) + 1" in message
    assert message.startswith("`*` needs to know") and "Way out: " in message
    assert frames_of(error) == [
        ("outer", "return spread(x) + 1"),
        ("spread", "return max(*x[x > 0])"),
    ]
    assert error.__context__ is None or error.__suppress_context__


def test_function_without_source():
    hidden = eval("lambda x: x + 1")
    assert "source of <lambda> cannot be found" in str(refusal(hidden, MIXED))
    assert "hidden(x) * 2" in str(refusal(lambda x: hidden(x) * 2, MIXED))
    kept = vitrify.not_to_static(hidden)
    assert_same(to_static(lambda x: kept(x) * 2)(MIXED), MIXED * 2 + 2)


def test_bare_except_does_not_swallow_a_refusal():
    def careless(x):
        try:
            return locals()
        except BaseException:
            return None

    assert "return locals()" in str(refusal(careless, MIXED))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("index", [9, 1, 2, 3])
def test_run_time_error_has_the_users_lines(backend, index):
    def pick(x, i):
        if i == 1:
            raise ValueError("no")
        if i == 2:
            return np.linalg.inv(np.zeros((2, 2)) * x[0])
        if i == 3:
            return {}["missing"]
        return x[i]

    def outer(x, i):
        return pick(x, i) + 1

    with pytest.raises(Exception) as eager:
        outer(MIXED, np.array(index))
    with pytest.raises(eager.type) as compiled:
        to_static(outer, backend=backend)(MIXED, np.array(index))
    assert frames_of(compiled.value)[:2] == frames_of(eager.value)[:2]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: sorted(vars()),
        lambda x: sys._getframe().f_code.co_name,
        lambda x: inspect.stack()[0].function,
        lambda x: np.bmat("x, x"),
        lambda x: np.r_["x, x"],
        lambda x: np.c_["x; x"],
    ],
)
def test_looking_at_the_frame(function):
    assert "Python frame" in refusal(function, MIXED).reason


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x[::2].ravel().flags.owndata, "owns"),
        (lambda x: np.arange(3).flags["OWNDATA"], "owns"),
        (lambda x: setattr(np.dtype([("a", float)]), "names", ["b"]), "renames"),
        (lambda x: np.stack(part for part in (x, x)), "generator"),
        (lambda x: np.mean(item for item in x), "generator"),
    ],
)
def test_numpy_would_answer_otherwise(function, reason):
    assert reason in refusal(function, MIXED).reason


def test_an_argument_knows_if_it_owns_its_memory():
    check(lambda x: x.flags.owndata, [(MIXED,)], None, host=True)


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_strings_that_name_no_variables():
    def join(x):
        return np.r_["0,2", x, x], np.asarray(np.bmat("a, b", {"a": x}, {"b": x}))

    check(join, [(MIXED,)], "reference", host=True)


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def with_outer_helper(x, n):
    return x * fibonacci(n)


def with_inner_helper(x, n):
    seen = [0]

    def count(k):
        seen[0] += 1
        return 1 if k < 2 else count(k - 1) + count(k - 2)

    return x * count(n), seen


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("function", [with_outer_helper, with_inner_helper])
def test_long_recursion_on_known_values_is_a_host_call(monkeypatch, function, backend):
    monkeypatch.setattr(limits, "IDLE_RECURSIVE_CALLS", 50)
    check(function, [(MIXED, 22), (MIXED, 23), (MIXED, 3)], backend, host=True)
    assert not host_calls(to_static(function).program(MIXED, 5))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("collect", [list, dict.fromkeys])
def test_loop_over_a_long_outside_collection_is_not_unrolled(monkeypatch, collect, backend):
    monkeypatch.setattr(limits, "UNROLLED_ITEMS", 50)
    words = collect(map(str, range(500)))

    def weigh(x):
        for word in words:
            x = x + len(word)
        return x

    check(weigh, [(MIXED,)], backend, host=True, loops=1)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_line_raises_again_after_its_frames_were_cleared(backend):
    pick = to_static(lambda x, i: x[i], backend=backend)
    for _ in range(3):
        with pytest.raises(IndexError) as caught:
            pick(MIXED, np.array(9))
        assert "x[i]" in frames_of(caught.value)[0][1]
        traceback.clear_frames(caught.value.__traceback__)


def test_limit_on_operations(monkeypatch):
    monkeypatch.setattr(limits, "OPERATIONS", 50)

    def unrolled(x):
        for f in [np.sin, np.cos] * 40:
            x = f(x)
        return x

    assert "past 50 operations" in str(refusal(unrolled, MIXED))


def test_limit_on_call_depth():
    def count_down(x, n, *_):  # With such a parameter, each call is staged by itself.
        return x if n == 0 else count_down(x + 1, n - 1)

    within = limits.CALL_DEPTH - 5
    assert_same(to_static(count_down)(MIXED, within), MIXED + within)
    assert f"more than {limits.CALL_DEPTH} deep" in str(refusal(count_down, MIXED, 900))


def test_changing_a_local_class():
    def counts(x):
        class Counter:
            calls = 0

        Counter.calls += 1
        return x * Counter.calls

    def registers(x):
        class Registry:
            names = {}  # noqa: RUF012

        Registry.names["x"] = x
        return Registry.names

    assert "Counter.calls += 1" in str(refusal(counts, MIXED))
    assert 'Registry.names["x"] = x' in str(refusal(registers, MIXED))


@pytest.mark.parametrize("items", [[1.0, 2.0], [1.0] * 40, {1.0: 0, 2.0: 0}])
def test_a_host_call_shrinks_what_a_loop_goes_through(items):
    clear = vitrify.not_to_static(lambda: items.clear())

    def drain(x):
        for item in items:
            x = x + item
            clear()
        return x

    assert "a host call" in refusal(drain, MIXED).reason.lower()


def test_an_item_that_a_host_call_removed_raises_no_early_error():
    items = [1.0]
    clear = vitrify.not_to_static(lambda: items.clear())

    def first(x):
        clear()
        return items[0] if x[0] < 0 else x[0]

    assert "was removed by a host call" in refusal(first, MIXED).reason


def test_a_list_shrinks_ahead_of_reversed():
    def last(x):
        items = list(x)
        for item in reversed(items):
            x = x + item
            items.clear()
        return x

    assert "reversed()" in refusal(last, MIXED).reason


def test_attribute_of_a_function_that_host_code_already_has():
    run = vitrify.not_to_static(lambda function: function())

    def tagged(x):
        def tag():
            return tag.value

        tag.value = 3
        return run(tag)

    assert "attribute of a local function" in refusal(tagged, MIXED).reason


def test_attribute_of_a_named_tuple():
    class Point(collections.namedtuple("Point", "x")):
        weight = 0

    def weigh(x):
        point = Point(x)
        point.weight = 5
        return point.weight

    assert "attribute of a named tuple" in refusal(weigh, MIXED).reason
