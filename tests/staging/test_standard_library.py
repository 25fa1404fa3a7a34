"""Iterators, lists and records of the standard library, as algorithms use them."""

import bisect
import cmath
import dataclasses
import heapq
import itertools
import random
import statistics
from collections import ChainMap, deque

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import MIXED, SIGNS, assert_same, assert_same_calls, check, rand, to_static

import vitrify


def pair_energy(x):
    return sum(x[i] * x[j] * i for i, j in itertools.combinations(range(len(x)), 2))


def ordered_pairs(x):
    pairs = [a - b for a, b in itertools.permutations(x, 2)]
    return pairs, [a * b for a, b in itertools.combinations_with_replacement(x, 2)]


def grid_search(x):
    return min(((a - 1) ** 2 + b, a) for a, b in itertools.product(x, x[1:]))


def padded(x):
    return [a + b for a, b in itertools.zip_longest(x, x[2:], fillvalue=0.5)]


def endless_iterators(x):
    numbers, signs, total = itertools.count(1), itertools.cycle((1, -1)), 0.0
    for value, power in zip(x, itertools.repeat(2)):
        total += next(signs) * value**power / next(numbers)
    return total, next(numbers)


def generator_zipped_second(x):
    return [total / k for k, total in zip(range(1, len(x)), itertools.accumulate(x), strict=False)]


def generator_made_before_a_return(x):
    squares = (value * value for value in x)
    if x[0] > 0:
        return -1.0
    return sum(squares)


def filters(x):
    negative = itertools.filterfalse(lambda value: value > 0, x)
    return sum(itertools.compress(x, x > 0), 0.0), sum(negative, 0.0)


def chunks(x):
    items, sums = iter(x), []
    while chunk := list(itertools.islice(items, 3)):
        sums.append(sum(chunk))
    return sums


def loop_that_is_resumed(x):
    items = iter(x)
    for value in items:
        if value > 1:
            break
    return sum(items, 0.0)


def pascal(x):
    row = [1]
    for _ in x:
        row = [a + b for a, b in zip([0] + row, row + [0], strict=True)]  # noqa: RUF005
    return row


def increasing_run(x):
    tails, window = [], []
    for value in x:
        bisect.insort(window, value, key=abs)
        place = bisect.bisect_left(tails, value, 0, len(tails))
        if place == len(tails):
            tails.append(value)
        else:
            tails[place] = value
    return tails, window


def rotations(x):
    ring = deque(x)
    ring.rotate(2)
    ring.reverse()
    ring.extendleft(x[:2])
    ring.rotate(-len(x))
    return list(ring)


@dataclasses.dataclass(order=True)
class Event:
    time: float
    name: str = dataclasses.field(compare=False)


def compared_records(x):
    first = Event(x[0], "first")
    return [(Event(value, "a") < first, Event(value, "b") == first) for value in x]


@pytest.mark.parametrize(
    "function",
    [
        *(pair_energy, ordered_pairs, grid_search, padded, endless_iterators, filters, chunks),
        *(generator_zipped_second, generator_made_before_a_return, loop_that_is_resumed),
        *(pascal, increasing_run, rotations, compared_records),
    ],
)
def test_one_program_without_host_calls_serves_every_size(function):
    static = to_static(function, backend="reference")
    program = static.program(vitrify.InputSpec([None], np.float64))
    assert_same_calls(program, function, [(x,) for x in SIGNS])
    check(function, [(MIXED,)], "reference")


def next_in_try(x):
    items, total = iter(x), 0.0
    while True:
        try:
            total += 1 / int(next(items))
        except ZeroDivisionError:
            total += 10
        except StopIteration:
            return total


def effects_of_generators(x):
    def noisy(name, count):
        for index in range(count):
            print(name, index)
            yield index

    for pair in itertools.zip_longest(noisy("a", 2), noisy("b", 3)):
        print(pair)
    for pair in zip(range(5), itertools.cycle(noisy("c", 3))):
        print(pair)


def return_from_nested_generator(x):
    for i, j in ((i, j) for i in range(len(x)) for j in range(i)):
        if x[i] + x[j] > 1:
            return i, j
    return None


def entry_that_keeps_its_options(x):
    state = {"sign": "plus" if x[0] > 0 else "minus"}
    for value in x:
        state["sign"] = "plus" if value > 0 else "minus"
    return state


def handler_after_an_early_return(x):
    total = 0
    if x[0] < 0:
        return "early"
    try:
        for value in (x[0], x[1]):
            total += 6 // int(value)
    except ZeroDivisionError:
        total = -1
    return total


def ints_or_floats(x):
    ints, floats = [0, 2], [0.5, 1.5]
    return [str(value) for value in (ints if x[0] > 0 else floats)]


def items_shared_by_a_method(x):
    inner = [1.0]
    [inner].__mul__(2)[0].append(iter(x).__next__())
    return inner


def combinations_taken_by_hand(x):
    pairs = itertools.combinations(range(3), 2)
    return next(pairs), x[list(next(pairs))], list(pairs)


def either_list(x):
    names = ["a", "b"] if x[0] > 0 else ["c"]
    return list(enumerate(names)), list(reversed(names))


def generators_read_by_the_host(x):
    return heapq.nlargest(2, (v * v for v in x)), statistics.stdev(float(v) for v in x)


def transposed_lists(x):
    return [sum(column) for column in zip(*np.outer(x, x).tolist())]  # noqa: B905


def draws(x):
    stream = random.Random(3)
    picked = [stream.choice(list(x)) + stream.choice((1, 2)) for _ in x]
    return picked, stream.sample(range(9), 2), stream.betavariate(1, 2), cmath.exp(1j * x[0])


@pytest.mark.parametrize(
    "function",
    [
        *(next_in_try, effects_of_generators, combinations_taken_by_hand, either_list),
        *(generators_read_by_the_host, transposed_lists, draws, ints_or_floats),
        handler_after_an_early_return,
        *(return_from_nested_generator, entry_that_keeps_its_options, items_shared_by_a_method),
    ],
)
def test_like_eager(function):
    check(function, [(x,) for x in SIGNS], "reference", host=True)


def with_slices_changed(x, start, stop, step, count):
    shortened, changed = list(x), list(x)
    del shortened[start:stop:step]
    try:
        changed[start:stop:step] = -x[:count]
    except ValueError:
        return shortened
    return shortened + changed


STATIC_SLICES = to_static(with_slices_changed, backend="reference")
BOUNDS = st.integers(-8, 8)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(BOUNDS, BOUNDS, st.sampled_from([1, 1, 2, -1, -3]), st.integers(0, 4))
def test_slices_of_a_list_are_assigned_and_deleted(start, stop, step, count):
    arguments = MIXED, start, stop, step, count
    assert_same(STATIC_SLICES(*arguments), with_slices_changed(*arguments))


def descend(layers, table, steps):
    for _ in range(steps):
        slopes = [np.tanh(layer) for layer in layers]
        layers = [layer - 0.1 * slope for layer, slope in zip(layers, slopes, strict=True)]
        table = {name: value * 0.5 for name, value in table.items()}
    return layers, table


def test_a_loop_that_rebuilds_its_containers_stays_a_loop():
    layers, table = [rand(2, 3), rand(3)], {"weight": rand(2, 2), "bias": rand(2)}
    check(descend, [(layers, table, steps) for steps in (50, 0, 3)], "reference", loops=1)


def test_a_heap_from_outside_is_read_after_a_push():
    heap = []

    @to_static(backend="reference")
    def push(x):
        heapq.heappush(heap, x[0])
        return heap[0], len(heap)

    assert [push(np.array([value])) for value in (2.0, 1.0, 3.0)] == [(2, 1), (1, 2), (1, 3)]


def test_a_chain_map_writes_to_its_dict():
    entries = {"last": np.float64(0)}
    chained = ChainMap(entries)

    @to_static(backend="reference")
    def remember(x):
        chained["last"] = x[0]
        return entries["last"]

    assert remember(MIXED) == MIXED[0]


def test_what_keeps_changing_stops_causing_compilations(monkeypatch):
    monkeypatch.setattr("vitrify.signature.history.SPECIALISATIONS", 3)
    history, log = [], {}

    def step(x, number):
        log[number] = x.sum()
        return x - np.mean(history, axis=0), sum(a[0] for a in history)

    static = to_static(step, backend="reference")
    for number in range(70):
        history.append(rand(6, seed=number))
        got = static(MIXED, number)
        assert log.pop(number) == pytest.approx(MIXED.sum())
        assert_same(got, step(MIXED, number))


def test_what_cannot_be_left_open_is_still_specialised(monkeypatch):
    monkeypatch.setattr("vitrify.signature.history.SPECIALISATIONS", 2)

    def count(x):
        return (lambda *items: len(items))(*x)

    static = to_static(count, backend="reference")
    assert [static(np.ones(size)) for size in range(6)] == list(range(6))
