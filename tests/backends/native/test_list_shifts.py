"""Items that a loop moves along a list end up where they do eagerly, also if they move at once."""

import collections
import gc
import itertools
import weakref

import numpy as np
import pytest
from support import assert_same_calls, to_static

from vitrify import ops
from vitrify.backends.native.lowering.list_shifts import shift_in
from vitrify.passes import optimize

ITEMS = pytest.mark.parametrize(
    "make", [lambda v: v, lambda v: np.full(2, v), lambda v: (v, int(v))]
)
X = np.arange(40.0)


@ITEMS
def test_a_loop_that_moves_items(make):
    def moved(x, bounds):
        first, last, distance = bounds[0].item(), bounds[1].item(), bounds[2].item()
        up, down = [make(v) for v in x], [make(v) for v in x]
        for at in range(first, last):
            down[at] = down[at + distance]
        for at in range(last - 1, first - 1, -1):
            up[at] = up[at - distance]
        return up, down

    bounds = itertools.product((-30, 0, 3, 20), (2, 20, 37, 40), (-3, 0, 1, 3, 17, 19))
    assert_same_calls(to_static(moved), moved, [(X, np.array(each)) for each in bounds])


def spliced(x, make):
    items = []
    for v in x:
        items.insert(0, make(v))
        items[1:1] = [make(v + 1), make(v + 2), make(v + 3)]
        del items[2:4]
    return items


@ITEMS
def test_insertions_and_slices_are_such_loops(make):
    static = to_static(lambda x: spliced(x, make))
    assert_same_calls(static, static.__wrapped__, [(X,)])
    loops = (n for n in optimize(static.program(X)._graph).body.walk() if n.op is ops.FOR)
    assert sum(shift_in(loop) is not None for loop in loops) >= 3


def test_each_moved_array_is_freed_with_its_list():
    items = to_static(lambda x: spliced(x, lambda v: np.full(2, v)))(X)
    references = list(map(weakref.ref, items))
    del items
    gc.collect()
    assert [each() for each in references] == [None] * 80


@ITEMS
def test_a_long_deque_is_emptied_from_both_ends(make):
    def drained(x):
        queue, taken = collections.deque(), []
        for v in x:
            queue.append(make(v))
        for _ in range(3):
            taken.append(queue.popleft())
        while queue:
            taken.append(queue.pop())
        return taken

    assert_same_calls(to_static(drained), drained, [(np.arange(1200.0),)])
