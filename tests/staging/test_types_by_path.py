"""A number has the type that eager code gives it on the path taken, and the code stays native."""

import heapq
from collections import deque

import numpy as np
import pytest
from support import to_static
from support.cases import BACKENDS, MIXED, NEGATIVE, POSITIVE, case, host_calls, rand
from support.comparison import assert_same_calls

import vitrify
from vitrify import ops

STAMPS = np.array([2**60 + 3, 2**60 + 1, 2**60 + 2])
NO_STAMPS = STAMPS[:0]
WITH_EMPTY = (POSITIVE, NEGATIVE, MIXED, MIXED[:0])
SMALL = np.uint8([200, 100]), np.uint8([1, 100])


@case(STAMPS, NO_STAMPS, STAMPS[:2])
def test_least_of_large_ints(stamps):
    least = smallest = float("inf")
    for stamp in stamps:
        if stamp < least:
            least = stamp
        smallest = min(smallest, stamp)
    return least, smallest


@case(np.array([3, 1, 2, 0]), np.array([2, 1, 1]), NO_STAMPS)
def test_least_as_an_index(order):
    first = np.inf
    for i in order:
        first = min(first, i)
    return order[first]


@case(np.array([1, 8, 9]), np.array([1, 8, 9, 12]))
def test_median(s):
    m = len(s) // 2
    return s[m] if len(s) % 2 else (s[m] + s[m - 1]) / 2


@case(*SMALL)
def test_python_int_does_not_wrap(x):
    level = x[0] if x[0] > 5 else 250
    with np.errstate(over="ignore"):
        return level + 100, level * 2, level + x[1], -level, level // 3


@case(*WITH_EMPTY)
def test_python_float_divides_by_zero(x):
    total = 0.0
    for v in x:
        total += v
    return total / len(x)


@case(*WITH_EMPTY)
def test_flags_and_counts(x):
    found, count, done = False, 0, False
    for v in x:
        count += v > 0
        done = v < 0
        if v > 2:
            found = 2
    return found, count, done, not done, ~done, done + done


@case(rand(5, dtype=np.float32), rand(0, dtype=np.float32), rand(3, dtype=np.float32))
def test_constant_that_a_float32_cannot_hold(x):
    level = 0.1
    for v in x:
        level = level * 0.5 + v
    return level, np.float64(1) * level, x * level


@case(POSITIVE, NEGATIVE)
def test_signs_of_zero(x):
    zero = x[0] if x[0] > 0 else 0
    return np.signbit(-zero), np.signbit(zero * -1), np.signbit(zero * -1.0)


@case(*WITH_EMPTY, host=True)
def test_what_is_shown(x):
    best = 0
    for v in x:
        best = max(best, v)
    print(best, f"{best!r}", type(best).__name__, isinstance(best, float))


@case(*WITH_EMPTY)
def test_list_of_several_types(x):
    history, pairs = [0], [(0, 0)]
    for i, v in enumerate(x):
        history.append(v if v > 0 else float(v))
        pairs.append((i, v))
    history[len(x) // 2] = True
    return history, pairs, history[-1], sum(history), pairs.pop()


@case(*WITH_EMPTY)
def test_array_of_a_list_of_several_types(x):
    gains = []
    for v in x:
        gains.append(v if v > 0 else 0)
    return np.array(gains), np.array(gains, np.float32), np.sum(gains), np.abs(gains)


@case(STAMPS, NO_STAMPS)
def test_given_dtype_keeps_all_digits(stamps):
    items = [0.5]
    for stamp in stamps:
        items.append(stamp)
    return np.array(items, dtype=np.int64)


@case(*WITH_EMPTY)
def test_array_of_an_empty_list_of_ints(x):
    places = np.array([i for i in range(len(x)) if x[i] > 0])
    return places, places.sum(), places.dtype == np.int64


@case(np.array([3, 1, 4]), np.array([9, 9]), NO_STAMPS)
def test_table_that_starts_as_zeros(weights):
    table = [[0] * 6 for _ in range(len(weights) + 1)]
    for i, weight in enumerate(weights):
        for room in range(6):
            table[i + 1][room] = table[i][room]
            if weight <= room:
                table[i + 1][room] = max(table[i][room], table[i][room - weight] + weight / 2)
    return table, table[-1], table[-1][-1], np.array(table)


@case(*WITH_EMPTY)
def test_heap_of_tuples(x):
    heap = [(0, -1)]
    for i, v in enumerate(x):
        heapq.heappush(heap, (v, i))
    return heapq.heappop(heap), heap


@case(*WITH_EMPTY)
def test_list_that_starts_as_none(x):
    found = [None] * len(x)
    for i, v in enumerate(x):
        found[i] = v if v > 0 else 0
    return found, np.array(found)


@case(POSITIVE, NEGATIVE, MIXED)
def test_many_such_numbers_in_one_call(x):
    a, b, c, d, e, f = (max(x[i], 0) for i in (0, 1, 2, 3, 4, 5))
    return np.array([[a, b, c], [d, e, f], [f, e, 1]]), max(a, b, c, d, e, f)


@case(np.array([2, 0, 1]), np.array([0, 0]))
def test_as_bounds_and_indices(links):
    at, seen = 0, [0] * len(links)
    if links[0] > 0:
        at = links[0]
    for i in range(at, len(links)):
        seen[at] += i
    path = [0]
    for link in links:
        path.append(link)
    return links[at:], links[:at], seen, links[path]


def total_of(x):
    total = 0
    for v in x:
        total += v
    return total


def row_sums(x):
    out = np.empty(len(x))
    for i in range(len(x)):
        total = 0.0
        for j in range(i):
            total += x[i] * x[j]
        out[i] = np.sqrt(abs(total))
    return out


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.uint8, np.complex128])
def test_total_costs_its_loop_nothing(dtype):
    program = to_static(total_of).program(vitrify.InputSpec([None], dtype))
    (loop,) = (node for node in program.optimized()._graph.body.walk() if node.op is ops.FOR)
    assert [node.op.name for node in loop.regions[0].walk()] == ["load", "add"]
    assert_same_calls(program, total_of, [(np.arange(n).astype(dtype),) for n in (0, 1, 9)])


def test_total_that_is_only_stored_needs_no_tag():
    program = to_static(row_sums).program(vitrify.InputSpec([None], np.float64))
    nodes = list(program.optimized()._graph.body.walk())
    assert not {"if", "where"} & {node.op.name for node in nodes}
    assert [len(node.results) for node in nodes if node.op is ops.FOR] == [0, 1]


def running_totals(x):
    totals = [0]
    for v in x:
        totals.append(totals[-1] + v)
    return totals


def listed_for_numpy(x):
    totals, out = running_totals(x), np.zeros(len(x) + 1, np.float32)
    out[:] = totals
    out += totals
    by_operators = x + totals[1:], totals[1:] @ x, x < totals[1:]
    joined = np.concatenate([totals, x]), np.append(x, totals), np.column_stack([totals, totals])
    by_keyword = np.sum(a=totals), x.dot(totals[1:]), np.maximum.accumulate(totals)
    return out, by_operators, joined, by_keyword, np.float32(totals), np.mean(deque(totals, 3))


def listed_as_indices(x):
    places = [0]
    for v in x:
        places.append(np.int64(v > 0))
    table = np.zeros((2, 2))
    table[1, places] = 1
    np.add.at(table, [places[0], places[-1], places[0]], 1)
    return table, table[0, places], np.bincount(places), np.take(table, places)


def generated_for_numpy(x):
    return np.fromiter((max(v, 0) for v in x), float), np.fromiter(running_totals(x), np.int64)


def zipped_places(x):
    places = np.array([i for i in range(len(x)) if x[i] > 0])
    runs = [x[start:stop].sum() for start, stop in zip(places, places[1:], strict=False)]
    return runs, [n * x[i] for n, i in enumerate(places)]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "function", [listed_for_numpy, listed_as_indices, generated_for_numpy, zipped_places]
)
def test_one_program_for_every_length(function, backend):
    static = to_static(function, backend=backend)
    program = static.program(vitrify.InputSpec([None], np.float64))
    assert not host_calls(program)
    assert_same_calls(program, function, [(x,) for x in WITH_EMPTY])


@case(STAMPS, NO_STAMPS)
def test_stored_sequence_keeps_all_digits(stamps):
    items = [0.5]
    for stamp in stamps:
        items.append(stamp)
    out = np.zeros(len(items), np.int64)
    out[:] = items
    return out, np.insert(out, 0, items), np.int64(items)


@case(POSITIVE, NEGATIVE, MIXED)
def test_many_such_numbers_in_any_call(x):
    gains, out = [max(x[i % 6], 0) for i in range(8)], np.zeros((2, 8))
    out[0] = gains
    return out * gains, np.diag(gains), np.concatenate([x, gains])


def test_sorting_needs_no_sizes():
    def middle(x):
        return sorted([total_of(x), total_of(x * x), 1])[1] * 2

    program = to_static(middle).program(vitrify.InputSpec([None], np.float64))
    assert len(host_calls(program)) == 1
    assert_same_calls(program, middle, [(x,) for x in WITH_EMPTY])


@case(np.uint64([2, 0, 1]), np.uint64([0, 0, 0]))
def test_sizes_that_promote_to_floats(sizes):
    return np.zeros([size if size else 1 for size in (sizes[0], sizes[1], sizes[2])])


@case(*WITH_EMPTY)
def test_list_updated_by_an_array(x):
    totals = before = running_totals(x)[1:]
    totals -= x
    before *= x
    return totals, before
