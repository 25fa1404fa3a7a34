"""Identity, the order of sets, and the ways in which classes take part in lookups."""

import abc
import copy
import enum
import functools
import itertools
import operator
import typing
from collections import namedtuple

import numpy as np
import pytest
from support import MIXED, SIGNS, case, check, scenario, to_static

import vitrify

Options = namedtuple("Options", "scale")
DEFAULTS = Options(2.0)
SPARSE = set(range(100))
SPARSE -= set(range(100)) - {3, 17, 40, 64, 99}


@scenario
def test_identity_of_tuples_and_partial_functions(static):
    shift = functools.partial(np.add, 1)

    @static
    def compare(options, function):
        return options is DEFAULTS, function is shift, shift

    others = Options(2.0), functools.partial(np.add, 1)
    results = [compare(DEFAULTS, shift), compare(*others), compare(DEFAULTS, shift)]
    return [(*flags, returned is shift) for *flags, returned in results]


def test_identity_of_a_tuple_that_a_branch_chose_is_refused():
    def is_default(x):
        return (DEFAULTS if x[0] > 0 else Options(x[1])) is DEFAULTS

    with pytest.raises(vitrify.StagingError, match="same object"):
        to_static(is_default)(MIXED)


def orders_of_sets(x):
    members = {64, 8, 16, 24, 32, 40, 1}
    return list(SPARSE), list(members), list(set(members)), list(members | {3}), members.pop()


class Forgiving:
    __slots__ = ("empty",)

    @property
    def broken(self):
        raise AttributeError("broken")

    def __getattr__(self, name):
        return len(name)


def fallbacks(x):
    return x * Forgiving().broken + Forgiving().empty


class State(enum.IntEnum):
    HEALTHY = 0
    ILL = 1


def members_in_arrays(x):
    states = (x > 0).astype(np.int8)
    for index in range(len(states)):
        if states[index] == State.HEALTHY:
            states[index] = State.ILL
    return states, x[State.ILL]


def concatenated_in_place(x):
    items = [1.0]
    operator.iconcat(items, [x[0]])
    return items


def unusual_errors(x):
    caught = []
    for cls in (MemoryError, GeneratorExit, RecursionError):
        try:
            raise cls("raised by hand")
        except cls as error:
            caught.append(error.args)
    return caught


def classes_of_iterators(x):
    made = enumerate(x), map(abs, x), itertools.count()
    return [type(iterator).__name__ for iterator in made]


@pytest.mark.parametrize(
    "function",
    [
        orders_of_sets,
        fallbacks,
        members_in_arrays,
        classes_of_iterators,
        concatenated_in_place,
        unusual_errors,
    ],
)
def test_like_eager(function):
    check(function, [(x,) for x in SIGNS], "reference")


@typing.runtime_checkable
class Weighted(typing.Protocol):
    weight: float


class ByFlag(type):
    def __instancecheck__(cls, instance):
        return instance.flag


@scenario
def test_classes_that_judge_their_instances(static):
    class Registry(abc.ABC):  # noqa: B024
        pass

    class Flagged(metaclass=ByFlag):
        pass

    class Thing:
        flag = False

    thing = Thing()

    @static
    def kinds():
        return [isinstance(thing, cls) for cls in (Weighted, (int, Flagged), Registry)]

    results = [kinds()]
    thing.weight, thing.flag = 1.0, True
    results.append(kinds())
    Registry.register(Thing)
    return [*results, kinds()]


@scenario
def test_a_descriptor_is_bound_after_host_code(static):
    class Scaler:
        def scale(self, factor, x):
            return factor * x

        double = functools.partialmethod(scale, 2)

    scaler, anything = Scaler(), vitrify.not_to_static(lambda: None)
    return static(lambda x: (anything(), scaler.double(x), Scaler.double(scaler, x)))(MIXED)


@scenario
def test_a_string_that_was_written_is_read_after_host_code(static):
    state, anything = {"mode": "idle"}, vitrify.not_to_static(lambda: None)

    @static
    def run(x):
        state["mode"] = "busy"
        anything()
        return x if state["mode"] == "busy" else -x

    return run(MIXED)


class Operand:
    def __add__(self, other):
        return "left"

    def __radd__(self, other):
        return "right"

    def __rmod__(self, other):
        return "right"

    def __str__(self):
        return "text"


class Overriding(Operand):
    def __radd__(self, other):
        return "subclass"


make_in_python = vitrify.not_to_static(lambda cls: cls())


@case(MIXED, host=True)
def test_operands_are_asked_in_pythons_order(x):
    return (
        make_in_python(Operand) + Operand(),
        Operand() + make_in_python(Overriding),
        (x.astype(np.float16) + Operand()).tolist(),
        "%s" % Operand(),  # noqa: UP031
    )


class Plain(Operand):
    pass


class Unwilling:
    def __add__(self, other):
        return NotImplemented

    def __radd__(self, other):
        return "right"


class Blocked(Operand):
    __iadd__ = None


class AlwaysEqual:
    __hash__ = None

    def __eq__(self, other):
        return True


class AlwaysUnequal:
    def __ne__(self, other):
        return "unequal"


@case(MIXED)
def test_a_subclass_goes_first_only_with_its_own_method(x):
    return Operand() + Plain(), Operand() + Overriding()


@case(MIXED, host=True, raises=TypeError)
def test_operands_of_one_class_have_no_reflected_operator(x):
    return Unwilling() + Unwilling()


@case(MIXED, raises=TypeError)
def test_a_method_set_to_none_blocks_its_operator(x):
    total = Blocked()
    total += 1


@case(MIXED)
def test_not_equal_asks_the_left_operands_equality_first(x):
    return AlwaysEqual() != AlwaysUnequal(), AlwaysUnequal() != AlwaysEqual()


class Position:
    at = 0

    def __index__(self):
        return self.at


@scenario
def test_an_index_object_is_asked_on_every_call(static):
    position = Position()

    @static
    def step():
        position.at += 1
        items = [1, 2, 3, 4, 5]
        del items[position]
        return "abcde"[position], "abcde"[position:], items, [0] * position

    return [step() for _ in range(3)]


@case(MIXED, host=True)
def test_a_list_that_holds_itself_can_be_shown(x):
    items = []
    items.append(items)
    return repr(items)


@case(MIXED, host=True)
def test_a_caught_exception_is_the_one_that_was_raised(x):
    made = ValueError("mine")
    try:
        x[int(x[0])]
        raise made
    except Exception as caught:
        return caught is made


def nothing():
    return
    yield


def failing():
    raise KeyError
    yield


@case(MIXED)
def test_a_yield_that_is_never_reached_makes_a_generator(x):
    unused = failing()  # noqa: F841
    return list(nothing())


@case(MIXED)
def test_a_list_index_of_the_wrong_type_can_be_caught(x):
    items = [1]
    try:
        items["a"] = 2
    except TypeError:
        return items


@case(MIXED, host=True)
def test_a_list_that_holds_itself_can_be_copied(x):
    items = []
    items.append(items)
    copied = copy.deepcopy(items)
    return copied[0] is copied


def test_the_order_of_a_constant_set_that_came_from_a_pyc_file():
    def orders(x):
        looped = [x * each for each in {64, 8, 16, 24, 32, 40, 1}]
        for each in {64, 8, 16, 24, 32, 40, 1}:
            looped.append(each)
        return list({64, 8, 16, 24, 32, 40, 1}), looped

    code, seen = orders.__code__, []
    for reverse in (False, True):
        constants = (
            frozenset(sorted(x, reverse=reverse)) if type(x) is frozenset else x
            for x in code.co_consts
        )
        orders.__code__ = code.replace(co_consts=tuple(constants))
        seen.append(orders(1))
        assert to_static(orders)(1) == seen[-1]
    assert seen[0] != seen[1]
