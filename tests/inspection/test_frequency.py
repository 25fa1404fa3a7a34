"""Counts are of what the user wrote, and pairs follow the data."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import to_static

import vitrify

WEIGHTS = np.ones((3, 3))


def count(function, *args):
    return vitrify.op_frequency(to_static(function).program(*args or [np.ones((3, 3))]))


def pairs(function, *args):
    return dict(count(function, *args).pairs)


def test_order_is_by_count_and_then_by_first_sight():
    found = count(lambda x: np.exp(np.sin(np.sin(np.cos(x @ WEIGHTS)))) + 1)
    assert found.ops == [("sin", 2), ("matmul", 1), ("cos", 1), ("exp", 1), ("add", 1)]
    assert [name for name, _ in found.pairs] == [
        *("matmul->cos", "cos->sin", "sin->sin", "sin->exp", "exp->add")
    ]


@pytest.mark.parametrize(
    "name, function",
    [
        ("absolute", lambda x: (abs(x), np.abs(x), np.absolute(x))),
        ("multiply", lambda x: (x * x, np.multiply(x, 2), x.__imul__(2))),
        ("matmul", lambda x: (x @ x, np.matmul(x, x), np.linalg.matmul(x, x))),
        ("max", lambda x: (x.max(), np.amax(x), np.maximum.reduce(x))),
        ("sum", lambda x: (x.sum(), np.sum(x, 0), np.add.reduce(x))),
        ("mean", lambda x: (x.mean(), np.mean(x, 0), x.mean(1, keepdims=True))),
        ("transpose", lambda x: (x.T, np.transpose(x), np.permute_dims(x))),
        ("concatenate", lambda x: (np.concat([x, x]), np.concatenate([x]), np.concat((x,), 1))),
        ("sort", lambda x: (np.sort(x), np.sort(x, 0), np.sort(x, None))),
    ],
)
def test_spellings_count_as_one(name, function):
    assert count(function).ops == [(name, 3)]


def test_scalars_are_named_like_arrays():
    assert count(lambda x: math.asin(x) + np.arcsin(x), 0.5).ops == [("arcsin", 2), ("add", 1)]


@pytest.mark.parametrize(
    "use, name, edges",
    [
        (lambda h: h * h, "multiply", 2),
        (lambda h: h / h, "divide", 2),
        (lambda h: np.stack([h, h, h]), "stack", 3),
        (lambda h: h.dot(h), "dot", 2),
        (lambda h: h**2, "power", 1),
        (np.linalg.norm, "norm", 1),
        (np.var, "var", 1),
    ],
)
@pytest.mark.parametrize("dtype", ["f8", "i8"])
def test_an_edge_for_each_operand_the_user_gave(use, name, edges, dtype):
    assert pairs(lambda x: use(-x), np.ones((3, 3), dtype)) == {f"negative->{name}": edges}


def test_open_sizes_change_nothing():
    def function(x):
        h = np.tanh(x)
        return h.mean(0) + np.zeros(h.shape[1]) + len(h)

    assert count(function, vitrify.InputSpec((None, None), "f8")) == count(function)


def test_the_latest_writer_is_the_producer():
    def function(x):
        h = np.tanh(x)
        row = h[0]
        before = np.sin(h)
        h += 1
        row *= 2
        return before, np.exp(h), np.cos(row)

    assert pairs(function) == dict.fromkeys(
        ["tanh->getitem", "tanh->sin", "tanh->add", "add->multiply"]
        + ["multiply->exp", "multiply->cos"],
        1,
    )


def test_out_and_host_calls_write_too():
    def function(x, y):
        np.exp(x, out=y)
        x.sort()
        return np.sin(y), np.cos(x)

    assert pairs(function, np.ones(3), np.ones(3)) == {"exp->sin": 1, "sort->cos": 1}


def test_a_write_in_one_arm_leaves_both_producers():
    def function(x, flag):
        h = np.tanh(x)
        if flag:
            h += 1
        else:
            np.sin(h)
        return np.exp(h)

    assert pairs(function, np.ones(3), 1.0) == dict.fromkeys(
        ["tanh->add", "tanh->sin", "tanh->exp", "add->exp"], 1
    )


def test_data_comes_round_loops():
    def carried(x):
        h = np.tanh(x)
        for _ in range(3):
            h = np.sin(np.cos(h))
        return np.exp(h)

    def written(x):
        h = np.tanh(x)
        for _ in range(3):
            row = h[0]
            h *= 2
            np.sin(row)

    def made_anew(x):
        for _ in range(3):
            h = np.tanh(x)
            np.sin(h)
            h += 1

    assert set(pairs(carried)) == {"tanh->cos", "sin->cos", "cos->sin", "sin->exp"}
    assert set(pairs(written)) == {
        *("tanh->getitem", "multiply->getitem", "tanh->multiply", "multiply->multiply"),
        "multiply->sin",
    }
    assert pairs(made_anew) == {"tanh->sin": 1, "tanh->add": 1}


def test_data_passes_through_a_list():
    def function(x):
        rows = []
        for row in x:
            rows.append(np.tanh(row))
        return np.stack(rows)

    assert pairs(function) == {"getitem->tanh": 1, "tanh->stack": 1}


steps = st.tuples(
    st.sampled_from([np.add, np.maximum, np.sin]), *[st.integers(0, 20)] * 2, st.booleans()
)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(steps, max_size=8))
def test_straight_code_against_a_direct_count(plan):
    makers, calls, edges = [None], [], Counter()
    for ufunc, *choices, in_place in plan:
        operands = [choice % len(makers) for choice in choices[: ufunc.nin]]
        calls.append((ufunc, operands, in_place))
        edges.update(f"{makers[i]}->{ufunc.__name__}" for i in operands if makers[i])
        if in_place:
            makers[operands[0]] = ufunc.__name__
        else:
            makers.append(ufunc.__name__)

    def function(x):
        values = [x]
        for ufunc, operands, in_place in calls:
            given = [values[i] for i in operands]
            if in_place:
                ufunc(*given, out=given[0])
            else:
                values.append(ufunc(*given))

    singles = Counter(ufunc.__name__ for ufunc, _, _ in calls)
    assert count(function) == (singles.most_common(), edges.most_common())


@pytest.mark.parametrize("thing", [None, "model.onnx", np.tanh, to_static(np.tanh)])
def test_only_a_program_is_taken(thing):
    with pytest.raises(TypeError, match="takes a Program"):
        vitrify.op_frequency(thing)
