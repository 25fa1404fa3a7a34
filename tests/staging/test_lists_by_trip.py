"""Lists that one line makes at different times keep their own types."""

import copy
import dataclasses

import numpy as np
from support import MIXED, case, check, rand, to_static

from vitrify import ops

KINDS = (np.arange(5, dtype=np.int8) * 30, rand(4, dtype=np.float32), MIXED)
CALLS = KINDS, KINDS[::-1]


def positives(x):
    return [v for v in x if v > 0]


@case(*CALLS)
def test_comprehensions_in_a_helper(*arrays):
    return [(np.array(positives(x)), sum(positives(x), x[0])) for x in arrays]


@case(*CALLS)
def test_items_that_feed_back(*arrays):
    found = {}
    for name in ("a", "b", "c"):
        x = arrays["abc".index(name)]
        running = [x[0]]
        for v in x:
            running.append(running[-1] + v)
        found[name] = running
    return found


@case(*CALLS)
def test_lists_that_are_filled_later(*arrays):
    groups = [[] for _ in arrays]
    for group, x in zip(groups, arrays, strict=True):
        for i in range(len(x)):
            if x[i] > 0:
                group.append((i, x[i]))
    return groups


@case(*CALLS)
def test_arrays_from_a_generator(a, b, c):
    def each():
        yield a
        for x in (b, c):
            yield x[1:]

    return [positives(x) for x in each()]


@case(*CALLS)
def test_rows(*arrays):
    return [[[v, v] for v in x] for x in arrays]


@case(MIXED)
def test_one_list_for_each_dtype(x):
    return [[kind(v) for v in abs(x)] for kind in (float, np.uint8, int, np.float32)]


@case(*CALLS, host=True)
def test_a_wrong_type_would_hide_the_later_trips(*arrays):
    found = []
    for x in arrays:
        found.append(np.array(positives(x)))
        if found[-1].dtype.kind == "f":
            break
    return found


@case(*CALLS, host=True)
def test_lists_that_fill_each_other(*arrays):
    def descending(x):
        items = list(x)
        items.sort(reverse=True)
        return items

    return [descending(x) for x in arrays]


@case(*CALLS, host=True)
def test_calls_of_a_sorting_key(*arrays):
    return sorted(arrays, key=lambda x: np.array(positives(x)).itemsize)


@dataclasses.dataclass
class Found:
    places: list = dataclasses.field(default_factory=list)
    values: list = dataclasses.field(default_factory=list)


def find_all(x):
    found = Found()
    for i, v in enumerate(x):
        found.places.append(i)
        found.values.append(v)
    return found


@case(MIXED)
def test_fields_of_a_dataclass(x):
    found = find_all(x)
    return found, x[found.places[-1]]


@case(*CALLS)
def test_fields_of_dataclasses_in_a_sorting_key(*arrays):
    seen = []
    sorted(arrays, key=lambda x: seen.append(find_all(x)) or 0)
    return seen


@case(*CALLS)
def test_a_deep_copy(*arrays):
    return copy.deepcopy([positives(x) for x in arrays])


@case(*CALLS)
def test_a_loop_that_is_unrolled_after_its_list_was_typed(*arrays):
    pending, sums = list(arrays), []
    while pending:
        sums.append(pending.pop().sum())
    return sums


@case(*CALLS, host=True)
def test_lists_of_two_types_joined(a, b, c):
    return positives(a) + positives(b), positives(a) + [0.5]  # noqa: RUF005


@case(MIXED, host=True)
def test_reading_a_list_leaves_its_items_alone(x):
    settings, count = [1, 2.5, 3], int(x[2])
    return x[0] * settings[count % 2], x[settings[0]], settings[:count], settings


def test_a_loop_does_not_copy_the_mixed_list_that_it_reads():
    def weigh(x, places):
        total = 0.0
        for v in x:
            weights = [0, v, v * 2]
            for place in places:
                total += weights[place]
        return total

    arguments = MIXED, np.array([2, 0, 1])
    check(weigh, [arguments], None)
    body = to_static(weigh).program(*arguments)._graph.body
    _, inner = (node for node in body.walk() if node.op.name == "for")
    assert ops.LIST_NEW not in [node.op for node in inner.regions[0].walk()]
