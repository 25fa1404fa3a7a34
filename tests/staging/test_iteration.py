"""Generators, iterators and lists that grow."""

import collections
import functools
import heapq
import itertools
import operator

import numpy as np
from support import MIXED, POSITIVE, case, rand

Point = collections.namedtuple("Point", "index value")


def batches(x, size):
    for start in range(0, len(x), size):
        yield x[start : start + size]


def positives(x):
    for value in x:
        if value > 0:
            yield value


@case(loops=1)
def test_generator_with_a_staged_loop_is_one_loop(x):
    total = x[0]
    for number, batch in enumerate(batches(x, 2)):
        total += number * batch.sum()
    return total


@case(loops=1)
def test_break_stops_a_staged_generator(x):
    found, seen = x[0], 0
    for value in positives(x):
        seen += 1
        if value > 2:
            found = value
            break
    else:
        seen = -seen
    return found, seen


@case()
def test_return_and_raise_inside_a_staged_generator(x):
    for value in positives(x):
        if value > 3.5:
            return value
        if 0.6 < value < 0.7:
            raise KeyError("between")
    return x[0]


@case()
def test_generators_nest(x):
    def pairs():
        for a in positives(x):
            yield from (a * b for b in positives(-x))
        yield x[0]

    return list(pairs())


@case()
def test_any_and_all_stop_early(x):
    return any(x[i] > 0 for i in range(100)), all(v > 0 for v in x)


@case()
def test_extremes_with_keys(x):
    best = max(range(len(x)), key=lambda i: x[i])
    return best, min(x), max((v for v in x if v < 0), default=None), min([x[0], x[1]], key=abs)


@case((rand(4), rand(4)), (rand(3), rand(5)), (rand(6), rand(2)))
def test_zip_strict_and_not(a, b):
    short = sum(u * v for u, v in zip(a, b))
    for u, v in zip(a, b, strict=True):
        a[0] += u * v
    return short


@case()
def test_zip_of_an_array_and_python_things(x):
    named = {name: value for value, name in zip(x, "abc")}
    return named, [f(v) for f, v in zip([np.sin, np.cos], x)]


@case()
def test_explicit_iterator(x):
    values = iter(x)
    first = next(values)
    if first > 0:
        first = first + next(values)
    return first, [v for v in values]


@case()
def test_iterator_advanced_in_a_counted_loop(x):
    scales = iter([1.0, 2.0, 3.0])
    for _ in range(3):
        x = x * next(scales)
    return x, next(scales, "end")


@case()
def test_unpacking(x):
    first, *middle, last = x
    a, b = (v * 2 for v in x[:2])
    return first, middle, last, a, b


@case(rand(3), rand(4), rand(2), host=True)
def test_unpacking_an_opaque_result(x):
    a, b = np.roots(x)
    return abs(a * b)


@case(rand(2), rand(3), rand(1))
def test_unpacking_the_wrong_count(x):
    a, b = x
    return a + b


@case(loops=1)
def test_list_of_named_tuples(x):
    points = []
    for i, value in enumerate(x):
        if value > 0:
            points.append(Point(i, value))
    return points, points[-1].value if points else None


@case()
def test_list_operations(x):
    items = [v for v in x]
    items.insert(1, x[0] * 2)
    items.reverse()
    items[0], items[-1] = items[-1], items[0]
    last = items.pop()
    items += items[1::2]
    items.extend(x[:2])
    del items[0]
    return items + [last], items[::-1], items[5:1:-2], len(items), x[2] in items


@case((rand(5), 3), (rand(5), 4), (rand(7), 6))
def test_table_as_a_python_list(x, n):
    table = [0.0] * (n + 1)
    for i in range(1, n + 1):
        table[i] = table[i - 1] + float(x[i])
    return table


@case()
def test_queue_grows_while_it_is_read(x):
    queue = [x[0]]
    for value in queue:
        if abs(value) < 20:
            queue.append(value * 3)
    return queue


@case()
def test_list_rebuilt_in_a_loop(x):
    path = []
    for value in x:
        path = path + [value]
    return path


@case()
def test_list_of_sizes_becomes_a_shape(x):
    shape = []
    for size in range(1, 3):
        shape.append(size)
    return np.zeros(shape) + x[0], np.ones(tuple(size + 1 for size in shape))


@case(rand(3, 2), rand(3, 2, seed=1))
def test_nested_comprehension(x):
    return np.array([[a @ b for a in x] for b in x])


@case(host=True)
def test_records_appended_under_a_condition(x):
    log = []
    for i, value in enumerate(x):
        if value > 0:
            log.append({"step": i, "values": [value]})
    return log


@case(host=True)
def test_heap_of_array_values(x):
    heap = []
    for i, value in enumerate(x):
        heapq.heappush(heap, (value, i))
    return heapq.heappop(heap), len(heap)


@case(host=True)
def test_dict_keyed_by_data(x):
    counts = {}
    for value in x:
        key = int(value)
        counts[key] = counts.get(key, 0) + 1
    return counts, collections.Counter(int(v) for v in x)


@case(host=True)
def test_standard_containers(x):
    window, groups = collections.deque(maxlen=2), collections.defaultdict(list)
    for value in x:
        window.append(value)
        groups[bool(value > 0)].append(sum(window))
    return dict(groups)


@case(host=True)
def test_sorting_python_lists(x):
    pairs = [(x[0], 0), (x[1], 1), (x[2], 2)]
    pairs.sort(key=operator.itemgetter(0), reverse=True)
    return pairs, sorted(v for v in x), ", ".join(f"{v:.1f}" for v in x)


@case(POSITIVE, MIXED)
def test_itertools(x):
    return (
        list(itertools.accumulate(x)),
        [b - a for a, b in itertools.pairwise(x)],
        list(itertools.islice(positives(x), 1, 3)),
        [a * b for a, b in itertools.combinations([x[0], x[1], x[2]], 2)],
        functools.reduce(operator.mul, filter(lambda v: v > 0, map(abs, x))),
        list(itertools.takewhile(lambda v: v > 0, x)),
        list(reversed(x)),
    )


@case(([1.5] * 40, rand(40)), ([2.5] * 50, rand(50)), ([1.0, 2.0], rand(2)))
def test_long_list_argument(weights, x):
    return np.array(weights) @ x, sum(w * v for w, v in zip(weights, x)), weights[-1], weights[1:]


@case((MIXED, 3), (MIXED, 0), (MIXED, 9), host=True)
def test_fromiter_takes_no_more_than_its_count(x, count):
    def powers():
        value = x[0]
        while True:
            print("next")
            yield value
            value = value * x[0]

    return np.fromiter(powers(), float, count=count), np.fromiter((v for v in x), float, -1)
