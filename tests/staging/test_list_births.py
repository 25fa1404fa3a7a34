"""Lists that one line makes in different trips of an unrolled loop keep their own types."""

import numpy as np
from support import MIXED, case, rand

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
