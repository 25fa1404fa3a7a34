"""Context managers, decorators that inspect their function, and what `try` leaves behind."""

import contextlib
import functools
import inspect
import io
import operator
import random
import sys
import types

import numpy as np
from support import MIXED, case, scenario, to_static

import vitrify

SETTINGS = {"mode": "train"}


@contextlib.contextmanager
def mode(name):
    before, SETTINGS["mode"] = SETTINGS["mode"], name
    try:
        yield
    finally:
        SETTINGS["mode"] = before


@contextlib.contextmanager
def forgiving(label):
    print("enter", label)
    try:
        errors = 0
        yield 2
    except IndexError:
        errors += 1
    else:
        print("no error")
    print("leave", errors)


@contextlib.contextmanager
def shifted(array):
    array += 1
    yield array
    array -= 2


@contextlib.contextmanager
def quietly():
    with np.errstate(all="ignore"):
        yield


@contextlib.contextmanager
def either(flag):
    if flag:
        yield 1
    else:
        yield 2


@scenario
def test_manager_changes_what_the_body_reads(static):
    @mode("eval")
    def forward(x):
        return x * 2 if SETTINGS["mode"] == "eval" else x

    return static(forward)(MIXED), SETTINGS["mode"]


@case(host=True)
def test_manager_swallows_an_error_of_array_code(x):
    y = x[0]
    with forgiving("index") as factor:
        y = x[7] * factor
    return y


@case()
def test_manager_in_a_loop_that_jumps_and_raises(x):
    for i in range(len(x)):
        with shifted(x) as y:
            if y[i] > 3:
                break
            if y[i] < -6:
                raise KeyError(1)
    return x


@case()
@quietly()
def test_manager_without_effects_needs_no_host_call(x):
    return np.log(x)


@case(MIXED, host=True)
def test_managers_that_stay_python(x):
    with either(False) as first, contextlib.ExitStack() as stack:
        return x * first * stack.enter_context(forgiving("stack"))


def validated(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        bound = inspect.signature(function).bind(*args, **kwargs)
        bound.apply_defaults()
        for value in bound.arguments.values():
            if isinstance(value, np.ndarray) and value.min() < -1:
                raise ValueError("too small")
        return function(*bound.args, **bound.kwargs)

    return wrapper


@case()
@validated
def test_wrapper_binds_the_signature(x, factor=2, *, shift=1):
    return x * factor + shift


@scenario
def test_signature_follows_changed_defaults(static):
    def scale(x, factor=2):
        return x * factor

    function = static(validated(scale))
    first = function(np.ones(2))
    scale.__defaults__ = (5,)
    return first, function(np.ones(2))


class Bound:
    def __init__(self, function):
        self.function = function

    def __get__(self, instance, owner=None):
        return types.MethodType(self, instance)

    def __call__(self, *args):
        return self.function(*args) + 1


class Rebound(Bound):
    def __get__(self, instance, owner=None):
        return Rebound(self.function.__get__(instance, owner))


class Layer:
    @Bound
    def double(self, x):
        return x * 2

    @Rebound
    def forward(self, x):
        self.seen = x
        return np.tanh(x)


@case(loops=1)
def test_descriptors_and_an_attribute_added_in_a_loop(x):
    layer = Layer()
    for _ in range(len(x)):
        x = layer.forward(layer.double(x)) * layer.seen
    return x, list(layer.seen.shape)


@case(MIXED)
def test_partial_shows_its_parts(x):
    shift = functools.partial(np.add, 1)
    return shift.func is np.add, shift.args, operator.methodcaller("sum")(shift(x))


@scenario
def test_operator_call_is_not_taken_to_be_pure(static):
    random.seed(1)
    draw = static(lambda x: x * operator.call(random.random))
    return draw(MIXED), draw(MIXED)


@scenario
def test_objects_in_a_frozenset_are_not_frozen(static):
    layer = Layer()
    layer.gain, layers = 1.0, frozenset([layer])
    total = static(lambda x: x * sum(member.gain for member in layers))
    first = total(MIXED)
    layer.gain = 2.0
    return first, total(MIXED)


@scenario
def test_showing_an_object_may_change_it(static):
    class Counted:
        def __init__(self):
            self.count = 0

        def __str__(self):
            self.count += 1
            return "counted"

    counted = Counted()

    @static
    def show(x):
        print(counted)
        return x * counted.count

    return show(MIXED), show(MIXED)


@case(host=True)
def test_handler_reads_what_the_block_assigned(x):
    total = 0.0
    for i in range(8):
        try:
            total = total + 1
            total = total + x[i]
        except IndexError:
            total = total * 2
    return total


@case(host=True)
def test_exceptions_keep_their_links_and_changes(x):
    try:
        try:
            raise KeyError(1)
        except KeyError:
            handled = sys.exc_info()[0]
            raise ValueError(2)  # noqa: B904
    except ValueError as error:
        if x[0] > 0:
            error.args = (3,)
        return handled.__name__, type(error.__context__).__name__, error.args


def update(state, x, steps):
    for i in range(steps):
        state["count"] = state["count"] + 1
        if x[i] > 0:
            state["weights"] = state["weights"] * x[i]


@case(*[({"weights": MIXED, "count": 0.0}, MIXED, n) for n in (5, 9, 0, 3)], host=True)
def test_writes_in_a_loop_survive_its_error(state, x, steps):
    update(state, x, steps)


def test_writes_leave_a_loop_that_runs_no_other_python():
    program = to_static(update).program({"weights": MIXED, "count": 0.0}, MIXED, 5)
    (loop,) = [node for node in program.optimized()._graph.body.walk() if node.op.name == "for"]
    assert not [node for node in loop.regions[0].walk() if node.op.name == "host"]


def test_early_returns_do_not_multiply_the_variables(tmp_path):
    def size(count):
        steps = (f"    v{i} = x\n    if x[0] > {i}: return x + {i}\n" for i in range(count))
        total = " + ".join(f"v{i}" for i in range(count))
        path = tmp_path / f"returns_{count}.py"
        path.write_text(f"def f(x):\n{''.join(steps)}    return {total}\n")
        exec(compile(path.read_text(), str(path), "exec"), namespace := {})
        return len(list(to_static(namespace["f"]).program(MIXED)._graph.body.walk()))

    assert size(40) < 2.2 * size(20)


@functools.total_ordering
class Scored:
    def __init__(self, values):
        self.values = values

    @functools.cached_property
    def score(self):
        return self.values.sum()

    def __eq__(self, other):
        return self.score == other.score

    def __lt__(self, other):
        return self.score < other.score


@case()
def test_cached_property_and_total_ordering(x):
    return x if Scored(x) >= Scored(x * x) else -x


@case(MIXED, raises=UnboundLocalError)
def test_jump_out_of_a_handler_unbinds_its_name(x):
    for _ in range(2):
        try:
            raise KeyError(1)
        except KeyError as error:  # noqa: F841
            break
    return error  # noqa: F821


@scenario
def test_state_keyed_by_the_id_of_an_array(static):
    parameters, momenta = [MIXED.copy(), MIXED.copy()], {}

    @static
    def step(gradient):
        for parameter in parameters:
            momenta[id(parameter)] = momenta.get(id(parameter), 0) * 0.9 + gradient
            parameter -= momenta[id(parameter)]

    step(MIXED)
    step(MIXED)
    return parameters


@scenario
def test_attribute_that_a_host_call_creates(static):
    layer = Layer()

    @vitrify.not_to_static
    def prepare(x):
        layer.table = x * 2

    @static
    def forward(x):
        prepare(x)
        return x + layer.table, hasattr(layer, "other")

    return forward(MIXED), forward(-MIXED)


@vitrify.not_to_static
def call_in_python(function, *arguments):
    return function(*arguments)


@case(host=True)
def test_recursive_closure_given_to_host_code(x):
    def total(depth):
        return x.sum() if depth < 2 else total(depth - 1) + total(depth - 2)

    before = call_in_python(total, 5)
    x = x + 1
    return before, call_in_python(total, 5), total(3)


@case(host=True)
def test_mutually_recursive_closures_given_to_host_code(x):
    def is_even(n):
        return n == 0 or is_odd(n - 1)

    def is_odd(n):
        return n != 0 and is_even(n - 1)

    return x * call_in_python(is_even, len(x))


@case(host=True)
def test_cached_recursive_closure(x):
    @functools.cache
    def best(i):
        return 0.0 if i >= len(x) else max(best(i + 1), x[i] + best(i + 2))

    return best(0)


@case(host=True)
def test_redirected_streams_are_seen(x):
    with contextlib.redirect_stdout(io.StringIO()) as kept:
        sys.stdout.write("first")
        print(x, file=sys.stdout)
    print("after", file=sys.stdout)
    return kept.getvalue()
