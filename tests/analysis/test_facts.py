"""What the analyses claim of a random program holds for every value of a run of it."""

import contextlib
import itertools

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.graphs import staged
from support.random_graphs import make_inputs, random_graph

from vitrify import ops
from vitrify.analysis.aliasing import Memory, is_new_memory
from vitrify.analysis.intervals import RULES, Interval, Intervals
from vitrify.analysis.kinds import is_array
from vitrify.analysis.layout import Contiguity, contiguity_of, find_contiguity
from vitrify.analysis.uses import Uses, used_by
from vitrify.ops.interpreter import Interpreter

seeds = st.integers(0, 10**6)


class Recorder(Interpreter):
    """Keeps each result of each node, so that no memory is used twice."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def node(self, node):
        results = super().node(node)
        self.seen += zip(node.results, results)
        return results


def recorded(seed):
    graph, recorder = random_graph(seed), Recorder()
    inputs, _ = make_inputs(seed)
    recorder.seen += zip(graph.body.parameters, inputs)
    with contextlib.suppress(Exception):
        recorder.region(graph.body, *inputs)
    return graph, recorder.seen


@settings(max_examples=150)
@given(seeds)
def test_c_order_is_claimed_only_where_numpy_has_it(seed):
    graph, seen = recorded(seed)
    found = find_contiguity(graph)
    for value, array in seen:
        if is_array(value):
            assert contiguity_of(value) <= found[value]
            assert array.flags.c_contiguous or found[value] < Contiguity.DENSE
            assert array.copy("K").flags.c_contiguous or found[value] < Contiguity.ORDERED


@settings(max_examples=100)
@given(seeds)
def test_arrays_that_overlap_are_of_one_class(seed):
    graph, seen = recorded(seed)
    memory, arrays = Memory(graph), [pair for pair in seen if is_array(pair[0])]
    for (one, a), (other, b) in itertools.combinations(arrays[:150], 2):
        if np.shares_memory(a, b):
            assert memory.of(one) is memory.of(other) and not is_new_memory(other)


@settings(max_examples=100)
@given(seeds)
def test_integers_stay_in_their_intervals(seed):
    graph, seen = recorded(seed)
    intervals = Intervals(Memory(graph).may_change)
    for value, found in seen:
        if np.asarray(found).dtype.kind in "iu" and np.size(found) and hasattr(value.type, "dtype"):
            assert intervals.of(value).holds(Interval(int(np.min(found)), int(np.max(found))))


@settings(max_examples=300)
@given(st.sampled_from(sorted(RULES)), st.lists(st.integers(-9, 9), min_size=9, max_size=9))
@example("floor_divide", [1, 5, 9, 1, 2, 3, 0, 0, 0])
def test_each_rule_holds_what_its_op_gives(name, numbers):
    function = getattr(np, name, ops.ELEMENTWISE[name].reference)
    rows = np.sort(np.reshape(numbers, (3, 3)))[: getattr(function, "nin", 3)]
    if name == "power":
        rows[1] = np.sort(abs(rows[1]))
    if claimed := RULES[name](*(Interval(int(low), int(high)) for low, _, high in rows)):
        results = function(*np.meshgrid(*rows))
        assert claimed.holds(Interval(results.min(), results.max()))


def test_a_value_is_followed_through_loops_and_chosen_nodes():
    def shrink(x, y, n):
        for _ in range(n):
            x = x[1:]
        return x, y * y

    graph = staged(shrink, np.ones(9), np.ones(9), np.int64(3))
    (x, y, _), (shrunk, square) = graph.body.parameters, graph.body.results
    uses = Uses(graph.body)
    assert uses.users(y) == [square.producer] and uses.count(square) == 1
    assert uses.is_yielded(shrunk) and not uses.is_yielded(x)
    assert shrunk in uses.follow([x], lambda node: False)
    assert uses.follow([y], lambda node: True) == {y, square}
    assert x in used_by(shrunk.producer) and y not in used_by(shrunk.producer)
