"""What cannot be compiled, or would not gain, runs as Python. The loops around it stay native."""

import asyncio
import collections
import dataclasses
import fractions
import functools
import gc
import inspect
import sys
import threading
import time
import traceback
import types
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import MIXED, assert_same, assert_same_calls, observe, rand
from support.takeovers import split_at

import vitrify
from vitrify.api import dispatch
from vitrify.api.fallback import recovering
from vitrify.api.fallback.trials import Trial
from vitrify.syntax.outlining import Fate

pytestmark = pytest.mark.filterwarnings("ignore:This runs as Python")


def lines_run(function, *args):
    """How often Python runs each line of this file, by its text."""
    counts = collections.Counter()

    def trace(frame, event, _):
        if event == "line" and frame.f_code.co_filename == __file__:
            counts[SOURCE[frame.f_lineno - 1].strip()] += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        function(*args)
    finally:
        sys.settrace(before)
    return counts


SOURCE = inspect.getsource(sys.modules[__name__]).splitlines()
HOT = "total += value * value"


def warnings_of(function, *calls):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for call in calls:
            function(*call)
    return [SOURCE[each.lineno - 1].strip() for each in caught]


def energy(x):
    total = 0.0
    for value in x:
        total += value * value
    return total


def halve(x, *_):  # With such a parameter, no function of a program can stand for it.
    return x if x.max() < 1 else halve(x / 2)


def around_a_refused_call(x):
    return energy(halve(x)) + energy(x)


def refused_on_a_rare_path(x):
    total = 0.0
    for value in x:
        total += value * value
        if value > 100:
            halve(x)
    return total


def refused_in_a_loop(x):
    found = []
    for scale in x[:3]:
        found.append(len(dict(*[[(1, 2)]] * int(scale > 0))))
        total = 0.0
        for value in x:
            total += value * value
        found.append(total)
    return found


def returns_a_generator(x):
    total = 0.0
    for value in x:
        total += value * value
    return (total * each for each in x)


def generator(x):
    for scale in (1, 2):
        total = 0.0
        for value in x:
            total += value * value
        yield total * scale


def rows_of(x):
    return vitrify.not_to_static(np.split)(x, 2)


def arrays_from_objects(x):
    total = 0.0
    for row in rows_of(x):
        for value in row.copy():
            total += value * value
    return total


def comprehension_over_an_object(x):
    return sum(energy(x * scale) for scale in rows_of(x)[0])


def between_dicts(x):
    counts = {}
    for value in x:
        counts[round(value)] = counts.get(round(value), 0) + 1
    return energy(np.tile(x, 2)), counts


@dataclasses.dataclass
class Model:
    x: np.ndarray

    def __call__(self, names):
        return {name: self.score() for name in names}

    def score(self):
        return energy(self.x)


def many_names(x):
    return Model(x)([f"n{number}" for number in range(400)])


def with_lists(function):
    def listed(x):
        result = function(x)
        return list(result) if inspect.isgenerator(result) else result

    return listed


@pytest.mark.parametrize(
    "function",
    [
        *(around_a_refused_call, refused_on_a_rare_path, refused_in_a_loop, returns_a_generator),
        *(generator, arrays_from_objects, comprehension_over_an_object, between_dicts, many_names),
    ],
)
def test_hot_loops_stay_native(function):
    static, calls = with_lists(vitrify.to_static(function)), [(rand(40),), (rand(60) * 200,)]
    assert_same_calls(static, with_lists(function), calls * 2)
    assert lines_run(with_lists(function), rand(40))[HOT] >= 40
    assert lines_run(static, rand(40))[HOT] == 0


def test_a_refusal_gives_one_warning_for_its_line():
    static = vitrify.to_static(around_a_refused_call)
    calls = [(MIXED,), (MIXED * 9,), (MIXED.astype(np.float32),)]
    assert warnings_of(static, *calls) == ["return x if x.max() < 1 else halve(x / 2)"]


def test_what_python_merely_does_as_well_gives_none():
    assert warnings_of(vitrify.to_static(between_dicts), (MIXED,)) == []


def test_one_graph_is_still_refused():
    for call in (vitrify.to_static(halve, fallback=False), vitrify.to_static(halve).program):
        with pytest.raises(vitrify.StagingError, match="recursion"):
            call(MIXED)


def test_other_arguments_are_still_compiled():
    static = vitrify.to_static(lambda x, is_hard: halve(x) if is_hard else energy(x))
    assert_same(static(MIXED, True), halve(MIXED))
    assert_same(static(MIXED, False), energy(MIXED))
    assert not lines_run(static, MIXED, False)


def test_a_setting_holds_only_while_it_is_set():
    static = vitrify.to_static(energy)
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        static(np.array([1e200]))
    static(MIXED)
    assert not lines_run(static, MIXED)


def merge_sort(items):
    if len(items) < 2:
        return items
    left, right = merge_sort(items[: len(items) // 2]), merge_sort(items[len(items) // 2 :])
    merged = []
    while left and right:
        merged.append((left if left[0] <= right[0] else right).pop(0))
    return merged + left + right


def edit_distance(first, second):
    row = list(range(len(second) + 1))
    for i, a in enumerate(first, 1):
        previous, row = row, [i]
        for j, b in enumerate(second, 1):
            row.append(min(previous[j] + 1, row[-1] + 1, previous[j - 1] + (a != b)))
    return row[-1]


def exact_sum(values):
    total = fractions.Fraction(0)
    for value in values:
        total += fractions.Fraction(1, int(value))
    return total


def looks_at_its_frame(x):
    y = x + 1
    return sorted(locals()), y


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (merge_sort, ([5.0, 1.0, 4.0, 2.0, 3.0],)),
        (edit_distance, ("abcd" * 40, "badc" * 40)),
        (exact_sum, (np.arange(1, 50),)),
        (looks_at_its_frame, (MIXED,)),
        (fibonacci, (20,)),
        (eval("lambda x: x + 1"), (MIXED,)),
    ],
)
def test_plain_python(function, args):
    assert_same_calls(vitrify.to_static(function), function, [args] * 3)


def test_a_coroutine():
    async def later(x):
        return x + 1

    assert_same(asyncio.run(vitrify.to_static(later)(MIXED)), MIXED + 1)


@vitrify.to_static
def depth(n):
    return 0 if n == 0 else 1 + depth(n - 1)


def test_recursion_through_the_decorator_goes_as_deep_as_without_it():
    assert depth(sys.getrecursionlimit() - 200) == sys.getrecursionlimit() - 200


def test_with_nothing_to_gain_the_users_own_function_is_left():
    static = vitrify.to_static(exact_sum)
    for _ in range(40):
        static(np.arange(1, 50))
    assert static._dispatcher.split.in_place_of(exact_sum, True) is exact_sum


def fails_late(x, at):
    x = halve(x)
    for _ in range(3):
        x += 1
    return x[at]


def test_an_error_shows_only_the_users_frames():
    with pytest.raises(IndexError) as caught:
        vitrify.to_static(fails_late)(MIXED, 10)
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert {each.filename for each in frames} == {__file__}
    assert frames[-1].line == "return x[at]"


def test_arguments_are_not_kept():
    def outer(x):
        def inner(scale, data=x):
            return energy(x * scale) + data[0]

        return [inner(len(name)) for name in dir(np)]

    static, x = vitrify.to_static(outer), rand(5)
    assert_same(static(x), outer(x))
    reference = weakref.ref(x)
    del x
    gc.collect()
    assert reference() is None


def test_new_code_and_defaults_are_used():
    def scaled(x, scale=2):
        return halve(x) * scale

    static = vitrify.to_static(scaled)
    static(MIXED)
    scaled.__defaults__ = (3,)
    assert_same(static(MIXED), scaled(MIXED))
    scaled.__code__ = (lambda x, scale: x - scale).__code__
    assert_same(static(MIXED), MIXED - 3)


class Account:
    def __init__(self):
        self.__total = 0.0

    def settle(self, x):
        def share(value):
            return value * rate

        rate, kept = 2.0, []
        try:
            for value in x:
                last = share(value)
                if last > 7:
                    break
                self.__total += last
                kept.append(x[int(last) + 4])
            else:
                del rate
            rate += 1
        except (IndexError, NameError) as error:
            kept.append(type(error).__name__)
        squares = [each * each for each in x if each > last]
        if (count := len(squares)) > 1:
            return count, kept, self.__total
        return last, squares, kept


_LINES, _FIRST = inspect.getsourcelines(Account.settle)


@given(st.sets(st.integers(_FIRST, _FIRST + len(_LINES)), max_size=4))
def test_any_lines_may_stay_python(lines):
    split = split_at(Account.settle, lines)
    for x in (MIXED, MIXED / 9, MIXED[:0]):
        runs = (functools.partial(f, Account()) for f in (split, Account.settle))
        assert_same(*(observe(run, (x,)) for run in runs))


def rebinds_later(x):
    scale = x.sum() * 2 + 1
    scaled = (value * scale for value in x)
    x = halve(x)
    scale = 5
    return list(scaled)


def names_in_comprehensions(x):
    doubled = [last for value in x if (last := value * 2) > 0]
    x = halve(x)
    total = sum((item := value) for value in x)
    return doubled, last, total, item


@vitrify.not_to_static
def evaluated(text):
    frame = sys._getframe(2)
    return eval(text, frame.f_globals, frame.f_locals)


def names_variables_in_a_text(x):
    limit, shift = x.mean(), x.max() * 2 + 1
    shifted = lambda: shift  # noqa: E731
    y = halve(x)
    return evaluated("(x > limit) * shift + MIXED") + energy(y) + shifted()


@pytest.mark.parametrize("function", [rebinds_later, names_in_comprehensions])
def test_variables_that_other_scopes_share(function):
    first = function.__code__.co_firstlineno
    assert_same_calls(split_at(function, [first + 3]), function, [(MIXED,)] * 2)
    assert_same_calls(split_at(function, [first + 2]), function, [(MIXED,)] * 2)


def reads_a_handlers_name(x):
    error = x.sum() * 2 + 1
    try:
        1 / int(halve(x)[0] > 0)
    except ZeroDivisionError as error:  # noqa: F841
        print("caught")
    return (x * 2).sum() + error  # noqa: F821


def test_an_unbound_variable_is_a_local_one():
    function = reads_a_handlers_name
    split = split_at(function, [function.__code__.co_firstlineno + 3])
    assert_same_calls(split, function, [(np.ones(2),), (-np.ones(2),)])


def test_one_code_with_other_globals():
    def scaled(x):
        count = len(dict(*[[(1, 2)]] * int(x[0] > 0)))
        return (x * MIXED).sum() * 2 + count

    copies = [types.FunctionType(scaled.__code__, {"MIXED": each}) for each in (1, 2)]

    def both(x):
        return [each(x) + len(dict(*[[(1, 2)]] * int(x[0] > 0))) for each in copies]

    assert_same_calls(vitrify.to_static(both), both, [(MIXED,)] * 2)


def test_a_callee_reads_variables_that_a_text_names():
    function = names_variables_in_a_text
    assert_same_calls(vitrify.to_static(function), function, [(MIXED,)] * 2)
    assert_same_calls(
        split_at(function, [function.__code__.co_firstlineno + 3]), function, [(MIXED,)]
    )


def test_the_text_is_an_argument_or_is_put_together():
    def given(x, text):
        low, high = x.min() * 2 + 1, x.max() * 2 + 1  # noqa: F841
        return evaluated(text)

    def joined(x, _):
        low = x.min() * 2 + 1  # noqa: F841
        return evaluated(f"low + {x[0]:.1f}")

    calls = [(MIXED, "low + 1"), (MIXED, "high + 1")]
    for function in (given, joined):
        assert_same_calls(vitrify.to_static(function), function, calls)


def test_compiling_asks_a_callable_object_for_no_attribute():
    asked = []

    class Proxy:
        def __call__(self, x):
            return halve(x)

        def __getattr__(self, name):
            asked.append(name)
            raise KeyError(name)

    assert_same(vitrify.to_static(lambda f, x: f(x) + 1)(Proxy(), MIXED), halve(MIXED) + 1)
    assert not asked


def test_threads_may_make_a_split_at_once():
    split = vitrify.to_static(between_dicts)._dispatcher.family.split(between_dicts)
    alone, barrier = split.outline.compile(lambda _: Fate.KEPT), threading.Barrier(4)

    def make(_):
        barrier.wait()
        return split.outline.compile(lambda _: time.sleep(1e-4) or Fate.KEPT)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(make, range(4))) == [alone] * 4


@vitrify.to_static
def is_even(n):
    return n == 0 or is_odd(n - 1)


@vitrify.to_static
def is_odd(n):
    return n != 0 and is_even(n - 1)


@dataclasses.dataclass
class Chain:
    rest: object

    @vitrify.to_static
    def length(self):
        return 1 + (self.rest.length() if self.rest else 0)


def test_other_recursions_through_decorators_go_as_deep():
    count = sys.getrecursionlimit() // 2 * 2 - 300
    chain = functools.reduce(lambda rest, _: Chain(rest), range(count), None)
    for _ in range(2):
        assert (is_even(count), is_odd(count), chain.length()) == (True, False, count)


def test_a_first_call_with_few_frames_left():
    def down(count):
        return down(count - 1) if count else static(MIXED)

    static = vitrify.to_static(energy)
    vitrify.to_static(energy)(MIXED)
    assert_same(down(sys.getrecursionlimit() - len(inspect.stack(0)) - 45), energy(MIXED))


def test_a_class_that_uses_the_functions_variables_is_returned():
    def model(x):
        scale = energy(x)

        class Scaled:
            def apply(self, value):
                return value * scale

        return Scaled()

    static = vitrify.to_static(model)
    made = [[function(x) for x in (MIXED, MIXED * 2)] for function in (static, model)]
    assert_same(*([each.apply(2) for each in group] for group in made))


def our_frames_in(function, *args):
    names, before = [], sys.getprofile()
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code))
    try:
        function(*args)
    finally:
        sys.setprofile(before)
    return [code.co_name for code in names if code.co_filename != __file__]


def test_what_stays_python_comes_to_be_called_directly():
    def ratio(x, table=None, *, scale=1):
        if table is None:
            return energy(x) * scale
        table[len(table) % 3] = sorted(locals())
        return NotImplemented

    static, table = vitrify.to_static(ratio), {}
    assert [static(MIXED, table) for _ in range(100)] == [NotImplemented] * 100
    assert our_frames_in(static, MIXED, table) == []
    assert_same(static(MIXED), ratio(MIXED))


def test_a_split_that_is_called_directly_follows_its_function():
    def scaled(x, *, scale=2):
        return len(dict(*[[(1, 2)]] * int(x[0] > 0))) + energy(x) * scale

    static = vitrify.to_static(scaled)
    for scale in (2, 3):
        scaled.__kwdefaults__ = {"scale": scale}
        assert_same_calls(static, scaled, [(MIXED,)] * 70)


def gathers_text(x):
    text = ""
    for value in x:
        text += "#" if value > 0.5 else "."
    return text


def test_text_that_a_loop_gathers_is_not_copied_on_each_trip():
    static = vitrify.to_static(gathers_text)
    assert static(x := rand(50)) == gathers_text(x)
    assert lines_run(static, x)['text += "#" if value > 0.5 else "."'] == 50


def first_leaf(tree):
    return tree[0][0] * 2


def weight_of(neighbours, order, weights):
    return sum(weights[each] for at in order for each in neighbours[at])


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (first_leaf, (((MIXED, MIXED),) * 300,)),
        (lambda x: sorted(range(len(x)), key=lambda at: x[at]), (rand(9000),)),
        (weight_of, ({at: [at] for at in range(9000)}, np.arange(9), rand(9))),
    ],
)
def test_a_large_structure_is_not_guarded_item_by_item(function, args):
    static = vitrify.to_static(function)
    assert_same(static(*args), function(*args))
    assert all(len(route.entry.conditions) < 100 for route in static._dispatcher.routes)


def test_recompiling_stops(monkeypatch):
    monkeypatch.setattr(dispatch, "RECOMPILATIONS", 4)
    static = vitrify.to_static(lambda x, parts: sum(parts, x), backend="reference")
    for count in range(9):
        assert_same(static(MIXED, (MIXED,) * count), MIXED * (count + 1))
    assert static._dispatcher.count <= 4


def test_compiling_waits_until_it_is_earned(monkeypatch):
    monkeypatch.setattr(recovering, "_FREE_SECONDS", 0)
    static = vitrify.to_static(lambda x, parts: sum(parts, x), backend="reference")
    for count in range(9):
        assert_same(static(MIXED, (MIXED,) * count), MIXED * (count + 1))
    assert static._dispatcher.count == recovering._FREE_PROGRAMS


@pytest.mark.parametrize(
    ("native", "inside", "python", "is_lost"),
    [
        (2e-6, None, 1e-6, True),
        (2e-6, None, 9e-6, False),
        (1e-3, None, 1e-6, False),
        (1e-3, 1e-6, 1e-6, True),
        (1e-3, 5e-4, 1, False),
    ],
)
def test_trial(native, inside, python, is_lost, monkeypatch):
    now, verdicts = [0.0], []
    monkeypatch.setattr("vitrify.api.fallback.trials.perf_counter", lambda: now[0])

    def wait(seconds):
        now[0] += seconds

    def program():
        wait(native)
        return inside and trial.timing(wait)(inside)

    trial = Trial(program, lambda: wait(python), lambda: 1, lambda lost, *_: verdicts.append(lost))
    for _ in range(200):
        verdicts or trial()
    assert verdicts == [is_lost]


def test_a_bug_gives_one_warning_and_an_eager_run(monkeypatch):
    monkeypatch.setattr(dispatch, "compile_graph", lambda *_: {}["missing"])
    with pytest.raises(KeyError):
        vitrify.to_static(energy)(MIXED)
    monkeypatch.delenv("VITRIFY_RAISE_BUGS")
    static = vitrify.to_static(energy)
    with pytest.warns(UserWarning, match="has a bug.*KeyError.*report") as caught:
        for x in (MIXED, MIXED, np.arange(3)):
            assert_same(static(x), energy(x))
    assert len(caught) == 1
