"""What libraries of models do around their arithmetic stays out of the program."""

import contextvars
import dataclasses
import logging
import os
from collections import OrderedDict
from collections.abc import Mapping, Sequence

from support import NEGATIVE, POSITIVE, SIGNS, assert_same, case, scenario, to_static


@dataclasses.dataclass
class Output(OrderedDict):
    total: object = None
    peak: object = None

    def __post_init__(self):
        for field in dataclasses.fields(self):
            if (value := getattr(self, field.name)) is not None:
                self[field.name] = value

    def __getitem__(self, key):
        return tuple(self.values())[key] if isinstance(key, int) else super().__getitem__(key)


class Doubling(dict):
    def __setitem__(self, key, value):
        super().__setitem__(key, value * 2)


@case()
def test_instances_of_container_subclasses(x):
    output = Output(x.sum()) if x[0] > 0 else Output(x.sum(), x.max())
    doubled = Doubling(a=x)
    doubled["b"] = x
    for _ in range(len(x)):
        doubled["b"] = doubled["b"] + 1
    return output, output[0], len(output), "peak" in output, doubled, doubled.get("c"), {**doubled}


@case(*SIGNS, host=True)
def test_other_methods_of_container_subclasses(x):
    doubled = Doubling(a=1, b=2)
    return doubled.pop("a") + x, doubled == {"b": 2}, doubled.setdefault("c", 3), doubled


@scenario
def test_a_dict_subclass_from_outside(static):
    table = Doubling(scale=2.0)

    @static
    def scaled(x):
        table["seen"] = x.sum()
        return x * table["scale"] + table.get("shift", 0), table["seen"], len(table)

    results = [scaled(POSITIVE)]
    table.update(scale=3.0, shift=1)
    return results, scaled(NEGATIVE), table


SCALE = contextvars.ContextVar("scale", default=1.0)


def scaled_by_context(x):
    return x * SCALE.get()


@case()
def test_a_context_variable_set_around_a_call(x):
    token = SCALE.set(x.max())
    try:
        inside = scaled_by_context(x[:5] + x[-5:]) + x[4]
    finally:
        SCALE.reset(token)
    return inside, scaled_by_context(x)


@scenario
def test_a_context_variable_that_others_can_see(static):
    def left_set(x):
        SCALE.set(3.0)

    def left_set_by_an_error(x):
        token = SCALE.set(4.0)
        x[len(x) * int(x[0] > 0)]
        SCALE.reset(token)

    def logged(x):
        token = SCALE.set(5.0)
        try:
            logger.warning("inside")
        finally:
            SCALE.reset(token)

    seen, logger = [], logging.Logger("context")
    logger.addFilter(lambda record: seen.append(SCALE.get()))
    reader = static(scaled_by_context)

    def run(function):
        try:
            static(function)(POSITIVE)
        except IndexError:
            pass
        seen.append(reader(POSITIVE))

    for function in (left_set, left_set_by_an_error, logged):
        contextvars.copy_context().run(run, function)
    return seen


def shifted(x, by=0.0, scale=1.0):
    return x * scale + by


@case()
def test_options_that_one_arm_adds(x):
    options = {"scale": 2.0}
    if x.sum() > 0:
        options["by"] = x.min()
    return shifted(x, **options), options


@case(*SIGNS, host=True)
def test_options_with_a_second_holder(x):
    options = {}
    holder = [options]
    if x.sum() > 0:
        options["by"] = x.min()
    return holder, options


class State:
    value = None


@case()
def test_an_object_changed_inside_try_finally(x):
    state = State()
    state.value = 0
    try:
        state.value = x * 2
        state.value = state.value + x[4]
    finally:
        done = True
    return state.value, done


@case(*SIGNS, host=True)
def test_a_handler_that_reads_the_changed_object(x):
    state = State()
    state.value = 0
    holder = [state]
    try:
        state.value = 1
        x[4]
    except IndexError:
        raise (KeyError if holder[0].value else ValueError) from None
    return state.value


class Layers(Sequence):
    def __len__(self):
        return 3

    def __getitem__(self, index):
        return (1.0, 2.0, 3.0)[index]


class Settings(Mapping):
    def __getitem__(self, key):
        return {"by": 1.0}[key]

    def __iter__(self):
        return iter(["by"])

    def __len__(self):
        return 1


@case()
def test_abstract_collections(x):
    for scale in Layers():
        x = shifted(x, scale=scale, **Settings())
    return x, Settings().get("scale", 2), "by" in Settings()


def test_the_environment_is_guarded(monkeypatch):
    def flagged(x):
        return -x if os.environ.get("FLIP", "0") == "1" or os.getenv("FLOP") else x

    static = to_static(flagged)
    for name, value in (("FLIP", "0"), ("FLIP", "1"), ("FLIP", "0"), ("FLOP", "y")):
        monkeypatch.setenv(name, value)
        assert_same(static(POSITIVE), flagged(POSITIVE))


@case(*SIGNS, host=True)
def test_an_exception_holds_the_very_dict_that_it_was_given(x):
    details = {}
    error = ValueError(details)
    if x.sum() > 0:
        details["sign"] = 1
    return len(error.args[0])


@case(*SIGNS, host=True)
def test_displays_and_zips_of_lengths_that_data_decides(x):
    kept = [value for value in x if value > 0]
    pairs = zip(set(kept), frozenset(kept), strict=True)
    return [x[0], *kept], (*x[x > 0], 1), sorted(a + b for a, b in pairs)
