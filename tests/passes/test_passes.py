"""Each pass keeps a program's meaning, and removes what it says it removes."""

import numpy as np
import pytest
from support.graphs import op_names, sketch
from support.random_graphs import assert_same_run, random_graph

from vitrify import ir
from vitrify.backends import reference
from vitrify.passes import PASSES, optimize

X = np.arange(4.0)


@pytest.mark.parametrize("seed", range(150))
def test_passes_keep_the_meaning_and_leave_their_argument_alone(seed):
    original = graph = random_graph(seed, length=10)
    for run in PASSES:
        before, text = graph, ir.format_graph(graph)
        graph = run(before)
        ir.verify(graph)
        assert ir.format_graph(before) == text
    assert_same_run(original, reference.compile_graph(graph), seed)


def test_constants_and_known_sizes_fold():
    graph = optimize(sketch(lambda s, x: [s.multiply(s.add(s.size(x, axis=0), 1), 2)], X))
    assert op_names(graph) == [] and reference.compile_graph(graph)(X) == (10,)


def test_what_would_raise_is_neither_folded_nor_removed():
    def body(s, x, i):
        s.add(ir.INT_MAX, 1)
        s.load(x, i)
        s.load(x, 0)
        return []

    assert op_names(optimize(sketch(body, X, 0))) == ["add", "load"]


def test_zeros_of_different_sign_are_different_constants():
    graph = optimize(sketch(lambda s, y: [s.copysign(y, 0.0), s.copysign(y, -0.0)], 1.0))
    assert reference.compile_graph(graph)(1.0) == (1, -1)


def test_repeated_sizes_views_and_checks_are_shared():
    def body(s, x):
        results = []
        for _ in range(2):
            s.check(s.less(0, s.size(x, axis=0)), error=ValueError, message="")
            results.append(s.total(s.exp(s.part(x, slice(1, None)))))
        return results

    names = op_names(optimize(sketch(body, X, is_open=True)))
    assert names == ["size", "less", "check", "index", "exp", "reduce"]


def test_arrays_are_not_shared_across_a_write_or_when_returned():
    def body(s, x):
        before = s.total(x)
        s.store(x, 9.0, 0)
        return [before, s.total(x), s.exp(x), s.exp(x)]

    assert op_names(optimize(sketch(body, X))) == ["reduce", "store", "reduce", "exp", "exp"]


def test_a_branch_between_scalars_becomes_a_choice():
    def body(s, c, y):
        arms = [s.block(lambda: [s.negative(y), True]), s.block(lambda: [y, False])]
        return s.if_(c, regions=arms)

    graph = optimize(sketch(body, np.True_, 1.0))
    assert "if" not in op_names(graph)
    results = reference.compile_graph(graph)(np.True_, 1.0)
    assert results == (-1, True) and list(map(type, results)) == [float, bool]


def test_unused_and_unchanged_carried_values_go():
    def body(s, n, y):
        def step(i, total, unused, same):
            return [s.add(total, same), s.multiply(unused, 2.0), same]

        return s.repeat(n, step, 0.0, 1.0, y)[:1]

    graph = optimize(sketch(body, 3, 2.0))
    assert op_names(graph) == ["for", "add"] and len(graph.body.nodes[0].results) == 1
    assert reference.compile_graph(graph)(3, 2.0) == (6,)


def test_a_decided_branch_that_raises_ends_its_region():
    def body(s, x):
        fails = s.block(lambda: s.raise_(ir.Constant.object(KeyError())))
        return [s.exp(s.if_(s.less(1, 2), regions=[fails, s.block(lambda: [x])]))]

    graph = optimize(sketch(body, X))
    ir.verify(graph)
    assert op_names(graph) == ["raise"]
