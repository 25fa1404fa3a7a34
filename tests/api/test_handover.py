"""Python takes over in the middle of a run, and each effect is made once."""

import contextlib
import functools
import itertools
import threading
import traceback
import warnings

import numpy as np
import pytest
from support import BACKENDS, MIXED, assert_same, assert_same_calls, needs_machine_code, observe
from support.takeovers import ForcedExits

import vitrify
from vitrify.api.fallback import recovering


def nested_loops(x):
    total = 0
    for i in range(2):
        for j, (a, b) in enumerate(zip(x[:2], x[::-1], strict=False), start=1):
            x[j] += a * b + i
            if x[j] > 3:
                continue
            print(i, j)
            total += j
        else:
            x[0] -= 1
    return total, x


def while_with_break(x):
    count = 0
    while count < 4:
        x[count] *= 2
        count += 1
        if x[count] > 3:
            break
        x[-1] += count
    else:
        count = None
    return count


def bump(x, at):
    try:
        x[at] += 1
        print("bumped", at)
        x[at + 4] += 1
        return x[at]
    except IndexError:
        print("outside")
        return -1.0
    finally:
        print("done", at)


def helpers_with_handlers(x):
    found = []
    for at in (0, 1, 2):
        found.append(bump(x, at))
    return found


class Base:
    def step(self, x):
        self.__steps = getattr(self, "_Base__steps", 0) + 1
        x += self.__steps
        print(self.__steps)
        return x.sum()


class Derived(Base):
    def step(self, x):
        x *= 2
        first = super().step(x)
        x -= 1
        return first + super().step(x)


def methods(x):
    return Derived().step(x)


def closures(x):
    total = 0.0

    def add(value):
        nonlocal total
        x[0] += value
        total += value
        x[1] += total

    for value in reversed(range(3)):
        add(value)
    return total


def shared_objects(x):
    first = [1]
    both = {"a": first, "b": first}
    view = x[1:]
    x[1] = 5
    both["a"].append(view[0])
    view[1] = 7
    both["b"].append(x[2])
    return both


def growing_list(x):
    seen = []
    for value in x:
        if value > 0:
            seen.append(value)
        x[0] += len(seen)
    for value in seen:
        x[1] += value
    return seen


def maybe_unbound(x):
    if x[0] > 5:
        late = 1
    x[0] = 2
    x[1] = 3
    try:
        return late
    except NameError:
        return "unbound"


class Noisy:
    def __enter__(self):
        print("enter")
        return 2

    def __exit__(self, *details):
        print("exit", details[0])


def in_a_block(x):
    with Noisy() as factor:
        for i, j in itertools.product(range(2), repeat=2):
            x[i] *= factor + j
    return x


def draws(x):
    rng = np.random.default_rng(0)
    for i in range(3):
        x[i] = rng.random()
    return rng.random()


def doubled(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        print("before")
        return 2 * function(*args, **kwargs)

    return wrapper


@doubled
def decorated(x):
    for key, value in {"a": 1, "b": 2}.items():
        x[value] += len(key)
    return x.sum()


def over_an_opaque_iterator(x):
    for text in vitrify.not_to_static(str.split)("a bb ccc"):
        x[0] += 1
        print(text)
    return x


FUNCTIONS = [
    *(nested_loops, while_with_break, helpers_with_handlers, methods, closures, shared_objects),
    *(growing_list, maybe_unbound, in_a_block, draws, decorated, over_an_opaque_iterator),
]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_every_exit(function, backend, monkeypatch):
    resumed, resume = [], recovering.resume
    monkeypatch.setattr(recovering, "resume", lambda calls: resumed.append(1) or resume(calls))
    forced, want = ForcedExits(function, backend), observe(function, (MIXED,))
    assert want.error is None
    for passed in itertools.count():
        assert_same(observe(functools.partial(forced, passed), (MIXED,)), want)
        if forced.taken == passed:
            break
    assert resumed


def powers(x, exponents):
    total = 0
    for i in range(len(x)):
        x[i] += 1
        total += 2 ** int(exponents[i])
    return total


def pure_power(exponents):
    return sum(2 ** int(each) for each in exponents)


def in_a_generator(x, exponents):
    def terms():
        for i in range(len(x)):
            x[i] += 1
            yield 2 ** int(exponents[i])

    return sum(terms())


def silenced(x, exponents):
    with np.errstate(divide="ignore"):
        return powers(x, exponents)


@pytest.mark.filterwarnings("ignore:This runs as Python")
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("function", [powers, in_a_generator, silenced])
def test_a_value_that_changes_the_type(function, backend):
    calls = [(np.zeros(3), np.array(each)) for each in ([1, 2, 3], [1, -2, 3], [-1, 0, 0])]
    assert_same_calls(vitrify.to_static(function, backend=backend), function, calls)


@pytest.mark.parametrize("function", [pure_power, functools.partial(powers, np.zeros(2))])
def test_one_warning_for_the_line(function):
    static = vitrify.to_static(function)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert static(np.array([1, 2])) == 6
        assert not caught
        for _ in range(3 * recovering.HANDOVERS):
            assert static(np.array([1, -2])) == 2.25
    assert [(each.filename, "2 ** int" in str(each.message)) for each in caught] == [
        (__file__, True)
    ]
    assert static._dispatcher.handovers == recovering.HANDOVERS


@pytest.mark.filterwarnings("ignore:This runs as Python")
def test_an_error_after_a_handover_shows_only_the_users_frames():
    def outer(x, exponents):
        x[0] = 1
        return powers(x, exponents)

    with pytest.raises(IndexError) as caught:
        vitrify.to_static(outer)(np.zeros(3), np.array([1, -1]))
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert [each.name for each in frames[1:]] == ["outer", "powers"]


def test_one_graph_is_still_refused():
    with pytest.raises(vitrify.StagingError):
        vitrify.to_static(pure_power, fallback=False)(np.array([1, -2]))


class Settings:
    scale = 2.0


@vitrify.not_to_static
def retype(settings):
    print("retyped")
    settings.scale = np.arange(6)


def reads_after_a_host_call(x):
    for _ in range(2):
        x *= SETTINGS.scale
        retype(SETTINGS)
        x += SETTINGS.scale
    return x


SETTINGS = Settings()


@pytest.mark.filterwarnings("ignore:This runs as Python")
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_host_call_changes_a_type(backend):
    def from_the_start(function, x):
        SETTINGS.scale = 2.0
        return function(x)

    static = vitrify.to_static(reads_after_a_host_call, backend=backend)
    runs = (functools.partial(from_the_start, f) for f in (static, reads_after_a_host_call))
    assert_same_calls(*runs, [(MIXED,), (MIXED,)])


class Swallowing(contextlib.ExitStack):
    def __exit__(self, *details):
        return True


def swallowed(x, manager, lock):
    with lock, manager:
        x += 1
        x[int(x[0]) + 10] = 0
    return x


def test_a_manager_on_the_host_swallows_an_error():
    lock = threading.Lock()
    got = vitrify.to_static(swallowed)(MIXED.copy(), Swallowing(), lock)
    assert_same(got, swallowed(MIXED.copy(), Swallowing(), lock))


@vitrify.not_to_static
def fold(x):
    print("folding")
    x.shape = (2, -1)
    return "folded"


def grow(x):
    x.resize(2 * len(x), refcheck=False)


class Folder:
    def __init__(self, x=None):
        self.outcome = x is None or fold(x)

    def __call__(self, x):
        return fold(x)


def changes_shapes(x, change):
    y = x + 1
    x += 1
    try:
        outcome = [change(y), y.shape]
        y[0] += 1
    finally:
        print("finally")
    return y, str(outcome[0])[:7], outcome[1]


@pytest.mark.filterwarnings("ignore:This runs as Python")
@pytest.mark.parametrize("change", [fold, grow, Folder, Folder()])
def test_a_callee_changes_the_shape_of_an_array(change):
    runs = (vitrify.to_static(changes_shapes), changes_shapes)
    assert_same_calls(*(functools.partial(f, change=change) for f in runs), [(MIXED,)] * 18)


class Buffer:
    def __init__(self):
        self.data = np.arange(4.0)

    def grow(self):
        self.data.resize(100_000, refcheck=False)

    def fold(self):
        self.data.shape = (2, -1)

    def lock(self):
        self.data.flags.writeable = False

    @vitrify.not_to_static
    def grow_unseen(self):
        self.grow()

    @vitrify.not_to_static
    def grow_and_fail(self):
        self.grow()
        raise ValueError


def holds_an_input(buffer, change):
    data = buffer.data
    data += 1
    change(buffer)
    data[0] += 1
    return data.shape, data.sum(0)


def holds_its_own(buffer, change):
    data = buffer.data = np.ones(4)
    change(buffer)
    return data.shape, data.flags.writeable


def holds_through_an_error(buffer, change):
    data = buffer.data
    with contextlib.suppress(ValueError):
        change(buffer)
    return len(data * 2)


def holds_from_the_last_trip(buffer, change):
    data, shapes = np.ones(4), []
    for trip in range(int(buffer.data.sum())):
        if trip == 3:
            change(buffer)
        shapes.append(data.size)
        data = buffer.data = data[:4].ravel() + 1
    return shapes, data


HOLDERS = [holds_an_input, holds_its_own, holds_through_an_error, holds_from_the_last_trip]
CHANGES = [Buffer.grow, Buffer.fold, Buffer.lock, Buffer.grow_unseen, Buffer.grow_and_fail]


@pytest.mark.filterwarnings("ignore:This runs as Python")
@pytest.mark.parametrize("function", HOLDERS)
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("backend", [None, "reference"])
def test_a_callee_changes_an_array_that_it_is_not_given(function, change, backend):
    runs = (vitrify.to_static(function, backend=backend), function)
    assert_same_calls(*(lambda f=f: f(Buffer(), change) for f in runs), [()] * 3, raises=ValueError)


@pytest.mark.parametrize("function", HOLDERS)
@pytest.mark.parametrize("change", [Buffer.grow_unseen, Buffer.grow_and_fail])
@pytest.mark.parametrize("backend", [None, "reference"])
def test_one_graph_refuses_a_change_to_an_array_that_it_holds(function, change, backend):
    with pytest.raises(vitrify.StagingError, match="changed the shape"):
        vitrify.to_static(function, backend=backend, fallback=False)(Buffer(), change)


@needs_machine_code
def test_a_changed_array_in_a_list_is_refused():
    def last_sum(buffer):
        kept = [buffer.data for _ in range(int(buffer.data.sum()))]
        vitrify.not_to_static(Buffer.fold)(buffer)
        return kept[-1].sum(0)

    with pytest.raises(vitrify.StagingError, match="changed the shape"):
        vitrify.to_static(last_sum, fallback=False)(Buffer())


def test_an_array_that_is_read_again_may_be_changed():
    def grown(buffer):
        before = buffer.data.sum()
        buffer.grow_unseen()
        return before, len(buffer.data), buffer.data.sum()

    assert_same(vitrify.to_static(grown, fallback=False)(Buffer()), grown(Buffer()))


def test_a_callees_own_refusal_is_not_taken_for_the_programs():
    strict = vitrify.not_to_static(vitrify.to_static(changes_shapes, fallback=False))
    with pytest.raises(vitrify.StagingError, match="changed the shape"):
        vitrify.to_static(lambda x: strict(x * 2, fold))(MIXED)


@pytest.mark.filterwarnings("ignore:This runs as Python")
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_library_call_gives_another_type_for_an_empty_array(backend):
    def levels(x):
        x += 1
        return np.nanquantile(x[x > 2], [0.25, 0.5])

    static = vitrify.to_static(levels, backend=backend)
    assert_same_calls(static, levels, [(np.arange(6.0),), (np.zeros(6),)])


@pytest.mark.filterwarnings("ignore:This runs as Python")
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_cached_function_gives_another_type(backend):
    def outcomes(decorate):
        cached = functools.lru_cache(lambda base, exponent: base**exponent)

        @decorate
        def filled(x, exponents):
            for at in range(len(x)):
                x[at] += 1
                x[at] += cached(3, int(exponents[at])) % 7
            return x

        cached(3.0, 4)
        calls = ([1, 2], [2, -1], [4, 1], [1, 90])
        return [filled(np.zeros(2), np.array(each)) for each in calls], cached.cache_info()

    assert_same(outcomes(vitrify.to_static(backend=backend)), outcomes(lambda f: f))


def factorial(n):
    product = 1
    for factor in range(2, n + 1):
        product *= factor
    return product


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_program_without_effects_gives_large_ints(backend):
    calls = [(n,) for n in (3, 4, *range(15, 45), 5)]
    assert_same_calls(vitrify.to_static(factorial, backend=backend), factorial, calls)


@pytest.mark.filterwarnings("ignore:This runs as Python")
def test_an_iterator_is_not_used_twice():
    def counted(items, exponents):
        return len(list(items)), sum(2 ** int(each) for each in exponents)

    assert vitrify.to_static(counted)(iter("abc"), np.array([1, -1])) == (3, 2.5)
