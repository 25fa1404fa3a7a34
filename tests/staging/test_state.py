"""State outside the function is never stale, and no effect is dropped or reordered."""

import collections
import logging
import random
import sys

import numpy as np
from support import MIXED, rand, scenario

import vitrify

CALLS = 0


class Box:
    def __init__(self, **values):
        vars(self).update(values)


@scenario
def test_global_is_written(static):
    global CALLS
    CALLS = 0

    @static
    def count_positive(x):
        global CALLS
        for value in x:
            if value > 0:
                CALLS += 1
        return CALLS

    return [count_positive(MIXED) for _ in range(4)], CALLS


@scenario
def test_builtin_is_shadowed_later(static):
    magnitude = static(lambda x: abs(x))
    first = magnitude(MIXED)
    sys.modules.setdefault(__name__, Box())
    globals()["abs"] = np.negative
    try:
        return first, magnitude(MIXED)
    finally:
        del globals()["abs"]


@scenario
def test_class_and_defaults_change(static):
    class Model:
        gain = 1

        def apply(self, x, shift=0.0):
            return x * self.gain + shift

    model = Model()
    run = static(lambda x: model.apply(x))
    seen = [run(MIXED)]
    for change in [
        lambda: setattr(Model, "gain", 2),
        lambda: setattr(model, "gain", 3),
        lambda: setattr(Model.apply, "__defaults__", (-0.0,)),
        lambda: setattr(Model.apply, "__defaults__", (5.0,)),
        lambda: setattr(Model.apply, "__code__", (lambda self, x, shift: -x).__code__),
        lambda: setattr(model, "apply", np.exp),
    ]:
        change()
        seen.append(run(MIXED))
    return seen


@scenario
def test_objects_become_aliases_and_part_again(static):
    @static
    def transfer(a, b):
        a.value = a.value + 1
        return b.value * 1, a is b

    one, other = Box(value=MIXED), Box(value=MIXED)
    return transfer(one, other), transfer(one, one), transfer(other, one)


@scenario
def test_arrays_are_compared_by_identity(static):
    same = static(lambda a, b: (a is b, a is a + 0, a is None))
    return same(MIXED, MIXED), same(MIXED, MIXED.copy()), same(MIXED, MIXED)


@scenario
def test_attribute_is_written_on_one_path(static):
    model = Box(best=None)

    @static
    def offer(x):
        if model.best is None or x.sum() > model.best.sum():
            model.best, model.improved = x * 1, True
        return model.best

    return [offer(x) for x in (MIXED, -MIXED, MIXED * 2, MIXED)], vars(model)


@scenario
def test_dict_gains_and_loses_keys(static):
    @static
    def update(table, x):
        table["total"] = table.get("total", 0.0) + x.sum()
        table.pop("stale", None)
        return sorted(table), len(table)

    table = {"stale": 1, "kept": 2}
    return [update(table, MIXED) for _ in range(3)], table


@scenario
def test_list_argument_is_changed(static):
    @static
    def step(weights, history, rate):
        for i in range(len(weights)):
            weights[i] = weights[i] * rate
        history.append(weights[0].sum())
        return history[-1], len(history)

    weights, history = [rand(2), rand(3, 2)], []
    return [step(weights, history, 0.5) for _ in range(80)], weights


@scenario
def test_stored_container_keeps_its_identity(static):
    holder = Box()

    @static
    def remember(x):
        holder.items = items = [x[0]]
        items.append(x[1])
        holder.fixed = {"x": x * 2}
        return items

    return remember(MIXED) is holder.items, vars(holder)


@scenario
def test_host_function_changes_what_is_read_next(static):
    state = Box(count=0, weight=np.ones(6), cache=None)

    @vitrify.not_to_static
    def advance(items):
        state.count += 1
        state.weight = state.weight * 2
        state.cache = state.count
        items.append(state.count)

    @static
    def run(x):
        items = []
        for _ in range(3):
            x = x * state.weight + state.count
            advance(items)
        return x, state.cache, items

    return run(MIXED), run(MIXED)


@scenario
def test_stored_closure_sees_later_assignments(static):
    callbacks = []

    @static
    def register(x):
        scale = x[0]
        callbacks.append(lambda: scale)
        scale = x[1]

    register(MIXED)
    register(-MIXED)
    return [callback() for callback in callbacks]


@scenario
def test_random_streams(static):
    rng, other = np.random.default_rng(1), random.Random(2)
    random.seed(3)

    @static
    def walk(x):
        order = [0, 1, 2]
        other.shuffle(order)
        while x.sum() < 12:
            x = x + rng.random(len(x)) * random.uniform(0, 1) + other.randint(0, 1)
        return x, order, random.choice("abc")

    return walk(MIXED), walk(MIXED), rng.random(), other.random()


@scenario
def test_logging_names_the_users_line(static):
    records = []
    logger = logging.Logger("demo")
    logger.addHandler(handler := logging.Handler())
    handler.emit = lambda record: records.append((record.getMessage(), record.lineno))

    @static
    def report(x):
        if x[0] > 0:
            logger.warning("sum %.1f", x.sum())

    for x in (MIXED, -MIXED, MIXED * 2):
        report(x)
    return records


@scenario
def test_text_argument_that_keeps_changing(static):
    @static
    def labelled(x, label):
        print(label, x[0])
        return x * 2

    return [labelled(MIXED, f"step {i}") for i in range(80)]


@scenario
def test_new_bases_are_seen(static):
    class Doubling:
        def apply(self, x):
            return 2 * x

    class Negating:
        def apply(self, x):
            return -x

    class Middle(Doubling):
        pass

    class Layer(Middle):
        pass

    layer = Layer()
    run = static(lambda x: layer.apply(x))
    before = [run(MIXED), run(MIXED)]
    Middle.__bases__ = (Negating,)
    return before, run(MIXED)


@scenario
def test_what_may_be_missing_after_a_host_call(static):
    table, box = {"stale": None}, Box()
    pause = vitrify.not_to_static(lambda: None)

    @static
    def note(x):
        table["stale"] = 1
        del table["stale"]
        if x[0] < 0:
            table["low"] = box.low = x[0]
        pause()
        return table.get("low"), "stale" in table, getattr(box, "low", "unset")

    return [note(x) for x in (MIXED, -MIXED, MIXED)]


@scenario
def test_a_handler_reads_a_key_that_the_block_may_add(static):
    table = {}

    @static
    def look(x, places):
        try:
            table["first"] = x[places[0]]
            return x[places[1]]
        except IndexError:
            return table.get("first", "nothing")

    return [look(MIXED, np.array(places)) for places in ([9, 0], [1, 9], [0, 1])]


@scenario
def test_a_generator_sees_the_container_that_it_fills(static):
    log, seen = [], set()

    @static
    def fill(places):
        nonlocal log
        log += (len(log) for _ in places)
        seen.update(len(seen) for _ in places)
        numbers = {}
        numbers.update((word, len(numbers)) for word in "abac" if word not in numbers)
        try:
            log.extend(MIXED[i] for i in places)
        except IndexError:
            log.append("failed")
        return numbers

    return fill(np.array([0, 1, 9])), fill(np.array([2, 3, 4])), log, sorted(seen)


@scenario
def test_a_host_call_writes_ahead_of_a_loop_over_a_long_list(static):
    weights = [float(i) for i in range(40)]
    spoil = vitrify.not_to_static(lambda: weights.reverse())

    @static
    def weigh(x):
        for weight in weights:
            x = x + weight
            spoil()
        return x

    return weigh(MIXED), weights


@scenario
def test_the_last_item_of_a_list_that_a_host_call_grew(static):
    log = [1.0, 2.0]
    grow = vitrify.not_to_static(lambda: log.append(0.0))

    @static
    def note(x):
        grow()
        log[-1] = float(x[0])
        return log[1]

    return note(MIXED), note(-MIXED), log


@scenario
def test_a_loop_puts_back_removed_keys_in_its_own_order(static):
    latest = {"low": 0.0, "any": 0.0}

    @static
    def scan(x):
        del latest["low"], latest["any"]
        for v in x:
            if v < 0:
                latest["low"] = v
            latest["any"] = v

    scan(MIXED)
    return latest


@scenario
def test_a_generator_extends_a_list_of_unknown_class(static):
    groups = collections.defaultdict(list)

    @static
    def sort_out(x):
        groups["low"].extend(v for v in x if v < 0)
        places = {}
        places |= ((name, len(places)) for name in "ab")
        return places

    return sort_out(MIXED), sort_out(-MIXED), dict(groups)
