"""Loops that read and write parts of a large array do not carry it from trip to trip."""

import numpy as np
import pytest
from support import rand, to_static
from support.onnx_runs import runner

import vitrify


def recurrence(x):
    y = np.zeros_like(x)
    for i in range(len(x)):
        y[i] = 0.5 * y[i - 1] - 0.25 * y[i // 2] + x[i]
    return y


def under_a_branch(x):
    y, count = np.full(len(x), -0.0), np.zeros(len(x), np.int16)
    for i in range(len(x)):
        count[i] = i
        if x[i] > 0:
            y[i] = x[i]
        elif x[i] < -3:
            break
    return y * count


def overlap_and_add(x):
    y, at = np.zeros(len(x) + 8), 0
    backwards = y[::-1]
    while at < len(x):
        y[at : at + 8] += x[at]
        backwards[at] = y[: at + 1].max() + y[at:at].sum()
        at += 3
    return y


def table(x):
    best = np.zeros((4, len(x)))
    for row in range(1, 4):
        for i in range(len(x)):
            best[row, i] = max(best[row - 1, i], best[row, i - 1] + x[i])
    return best


def flags(x):
    is_hit = x > 1
    for i in range(2, len(x)):
        if is_hit[i - 2]:
            is_hit[i] = not is_hit[i]
    return is_hit


@pytest.mark.parametrize("function", [recurrence, under_a_branch, overlap_and_add, table, flags])
def test_a_log_gives_eagers_bits(function):
    model = to_static(function).program(vitrify.InputSpec(["n"], float)).to_onnx()
    run = runner(model)
    for size in (0, 1, 70, 1500):
        [got], want = run(x := rand(size)).values(), function(x)
        assert (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes())
    assert not any("Scatter" in node.op_type for node in innermost(model.graph).node)


def innermost(graph):
    loops = [node.attribute[0].g for node in graph.node if node.op_type == "Loop"]
    return innermost(loops[-1]) if loops else graph


def test_a_bad_index_fails_the_run():
    def shifted(x):
        y = x.copy()
        for i in range(len(x)):
            y[i + 1] = y[i]
        return y

    run = runner(to_static(shifted).program(vitrify.InputSpec(["n"], float)).to_onnx())
    with pytest.raises(Exception, match="invalid index"):
        run(rand(5))
