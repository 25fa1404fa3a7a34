"""Nested lists, deques, heaps and the kinds of dict."""

import bisect
import collections
import copy
import dataclasses
import heapq

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import MIXED, SIGNS, assert_same, case, rand, to_static

import vitrify

PAIRS = [(np.arange(n) * 7 % 4, np.arange(n + 2) * 5 % 3) for n in (5, 7, 0, 9)]


@dataclasses.dataclass
class Step:
    index: int
    loss: float


@case(*PAIRS, loops=3)
def test_table_as_nested_lists(a, b):
    table = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            if a[i - 1] == b[j - 1]:
                table[i][j] = table[i - 1][j - 1] + 1
            else:
                table[i][j] = max(table[i - 1][j], table[i][j - 1])
    return table


@case()
def test_row_stays_one_list_after_it_joins_a_table(x):
    table = []
    for value in x:
        row = [value, value]
        table.append(row)
        row[0] = value * 2
        table[-1][1] = row[0] + 1
    return table, np.array(table)


@case()
def test_one_row_many_times(x):
    table = [[0] * len(x)] * len(x)
    for i in range(len(x)):
        table[i][i] += 1
    return table


@case(MIXED)
def test_row_that_grows_later(x):
    table = []
    for value in x:
        row = [value]
        table.append(row)
        row.append(value * 2)
    return table


@case(loops=2)
def test_lists_of_records(x):
    dicts = [{"index": i, "loss": value * value} for i, value in enumerate(x)]
    steps = [Step(i, value) for i, value in enumerate(x)]
    return dicts, steps


@case(MIXED)
def test_records_that_change_later(x):
    history = [{"loss": value} for value in x]
    for record in history:
        record["loss"] += 1
    return history


@case()
def test_append_to_a_chosen_list(x):
    above, below = [], []
    for value in x:
        (above if value > 0 else below).append(value)
    return above, below


@case()
def test_list_is_replaced_on_some_iterations(x):
    sums, run = [], []
    for value in x:
        run.append(value)
        if value < 0:
            sums.append(sum(run))
            run = []
    return sums, run


@case(*PAIRS[:2])
def test_lists_of_two_integer_types_meet(a, b):
    previous = list(range(len(b) + 1))
    for i, left in enumerate(a, 1):
        row = [i]
        for j, right in enumerate(b, 1):
            row.append(min(previous[j] + 1, row[-1] + 1, previous[j - 1] + (left != right)))
        previous = row
    return previous[-1]


@case()
def test_sliding_window(x):
    window, means = collections.deque(maxlen=3), []
    for value in x:
        window.append(value)
        means.append(sum(window) / len(window))
    return np.array(means), list(window)


@case(MIXED, host=True)
def test_deque_with_a_method_that_is_not_staged(x):
    queue = collections.deque(x)
    queue.rotate(1)
    return list(queue)


def through_a_heap(x):
    heap = [(value, index) for index, value in enumerate(x)]
    heapq.heapify(heap)
    heapq.heappush(heap, (x[0], -1))
    swapped = heapq.heappushpop(heap, (x[-1], -2))
    smallest = heapq.heappop(heap)
    return heap, swapped, smallest, bisect.bisect([-1, 0, 0, 2], x[0])


STATIC_HEAP = to_static(through_a_heap, backend="reference")


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(-3, 3), min_size=1, max_size=12))
def test_heap_has_the_layout_of_pythons(values):
    assert_same(STATIC_HEAP(np.array(values)), through_a_heap(np.array(values)))


@case(host=True)
def test_sorting_keeps_the_type_of_the_items(x):
    kept = [value for value in x if value > -1]
    kept.sort(reverse=True)
    return kept, x[sorted(range(len(x)), key=lambda i: x[i])]


@case(MIXED, MIXED * 50, loops=1)
def test_defaultdict_gets_its_keys_in_the_first_iteration(x):
    history = collections.defaultdict(list)
    for _ in range(5000):
        x = x * 0.5
        history["sum"].append(x.sum())
        history["first"].append(x[0])
        if np.abs(x).max() < 0.01:
            break
    return history


@case()
def test_loop_over_a_dict_keeps_its_place_across_branches(x):
    values = collections.OrderedDict(a=x), {"a": x, "b": x, "c": x, "d": x}
    del values[1]["a"]
    for mapping in values:
        for key in mapping:
            if x[0] > 0:
                mapping[key] = mapping[key] * 2
    return values


@case(host=True)
def test_table_with_a_staged_key(x):
    return {0: 1.5, 1: 2.5, -2: 4.0}[int(x[0])]


@case()
def test_staged_return_from_a_loop_over_zipped_lists(x):
    for row, factor in zip([x, x * 2, x * 3], (1, 2, 3), strict=True):
        if row[0] * factor > 1:
            return row
    return -x


@case()
def test_first_match_of_a_generator(x):
    return next((index for index, value in enumerate(x) if value > 0), -1)


@case(MIXED)
def test_reversed_sees_a_replaced_item(x):
    items, seen = [1, 2, 3], []
    for item in reversed(items):
        items[0] = 9
        seen.append(item)
    return seen, (nan := x[0] * np.nan) in [nan]


@case(host=True)
def test_string_built_in_a_loop(x):
    signs = ""
    for value in x:
        signs += "+" if value > 0 else "-"
    return signs


@case(({"w": rand(6), "more": [rand(2), Step(1, rand(3))]}, MIXED))
def test_deepcopy_of_parameters(parameters, x):
    best = copy.deepcopy(parameters)
    parameters["w"] += x
    tied = copy.deepcopy([x, x])
    tied[0] += 1
    return best, tied, dataclasses.asdict(copy.copy(best["more"][1]))


def test_zip_refuses_a_list_that_grows_meanwhile():
    def grow(x):
        items = [value for value in x if value > 0]
        for a, b in zip(x, items, strict=False):
            items.append(a + b)
        return items

    with pytest.raises(vitrify.StagingError, match="changed its length"):
        to_static(grow, backend="reference")(SIGNS[2])


@case(host=True, loops=2)
def test_list_that_starts_as_nones(x):
    states = [None] * len(x)
    for i in range(len(x)):
        states[i] = x if i == 0 else states[i - 1] + x
    return np.stack(states)


@case()
def test_list_with_gaps(x):
    return [value if value > 0 else None for value in x]


@case(host=True)
def test_runs_are_collected_as_lists(x):
    runs, run = [], []
    for value in x:
        run.append(value)
        if value < 0:
            runs.append(run)
            run = []
    return runs


@case(loops=2)
def test_lists_that_grow_together_are_zipped(x):
    steps, changes = [], []
    for _ in range(len(x)):
        for step, change in zip(reversed(steps), reversed(changes), strict=True):
            x = x + 0.01 * step * change
        steps.append(x * 0.5)
        changes.append(x)
    return x


@case(MIXED)
def test_rows_that_are_needed_as_shapes(x):
    shapes = [[size, -1] for size in range(1, 3)]
    return [x.reshape(shape) for shape in shapes], [list(row) for row in zip(*shapes, strict=True)]


@case(MIXED, rand(6), host=True)
def test_adding_an_array_to_a_list_in_place_gives_an_array(x):
    whole = alias = [1.0, 2.0]
    whole += x[:2]
    shifted = [1.0, 2.0]
    shifted += x[0]
    return whole, alias, shifted
