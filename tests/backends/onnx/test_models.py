"""Control flow, shared memory, refusals and files."""

import types

import numpy as np
import onnx
import pytest
from support import MIXED, POSITIVE, SIGNS, assert_same, rand, to_static
from support.onnx_runs import export, exported, onnxruntime

import vitrify
from vitrify import InputSpec
from vitrify.backends.onnx import files


@exported(*SIGNS)
def test_jumps(x):
    total = 0.0
    for i in range(len(x) - 1, -1, -2):
        if x[i] < 0:
            continue
        while x[i] > 1:
            x[i] /= 3
            if total > 2:
                return total, i
            total += x[i]
    return total, -1


@exported(*SIGNS)
def test_a_loop_that_only_a_return_ends(x):
    while True:
        x = x / 2
        if np.abs(x).max() < 0.1:
            return x.sum()


@exported(*SIGNS)
def test_write_through_a_chosen_view(x):
    half = x[:2] if x[0] > 0 else x[2:]
    half *= 10
    return x.sum(), half


@exported(*[(rand(n), np.array(n // 2)) for n in (6, 7, 1)])
def test_buffers_that_swap(a, steps):
    b = a.copy()
    for _ in range(steps):
        b[1:-1] = 0.5 * (a[2:] + a[:-2])
        a, b = b, a
    return a


@exported(rand(4, 2), rand(1, 2))
def test_items_of_a_list_are_changed_later(rows):
    state, seen = np.zeros(2), []
    for row in rows:
        state += row
        seen.append(state)
        seen.append(state.copy())
    seen[-1][0] = 7
    return np.stack(seen)


@exported(*SIGNS)
def test_lists(x):
    numbers, arrays = [], []
    for i, value in enumerate(x):
        numbers.append(value)
        arrays.append(x[: i + 1] * 2)
    numbers[0], arrays[-2] = numbers.pop(1), arrays.pop(0)
    return numbers, arrays, np.concatenate(arrays), np.array(numbers[::-1])


@exported(rand(3), rand(2))
def test_list_of_rows(x):
    return [[float(a * b) for a in x] for b in x]


@exported(rand(3, 2), rand(5, 2))
def test_none_until_the_loop_runs(rows):
    best = None
    for row in rows:
        if best is None or row.sum() > best.sum():
            best = row * 1.0
    return {"best": best, "rows": len(rows), "constant": 2.5}


@exported(POSITIVE, MIXED, POSITIVE * 1e9)
def test_assert_and_raise_fail_the_run(x):
    assert (x > 0).all(), f"needs positive input, got {x.min():.2f}"
    steps = 0
    while True:
        if steps > 20:
            raise RuntimeError("no convergence")
        if x.max() < 1:
            return x
        x, steps = x / 2, steps + 1


def test_a_value_is_not_pooled_when_nothing_can_tell():
    def iterate(x):
        for _ in range(5):
            moved = x.copy()
            moved[0] += 1
            x = moved
        return x

    (loop,) = (n for n in export(iterate, [(MIXED,)]).graph.node if n.op_type == "Loop")
    assert "Range" not in {node.op_type for node in loop.attribute[0].g.node}


def test_names_sizes_initialisers_and_lines():
    weight = rand(3, 2)

    def project(x, bias):
        return np.tanh(x @ weight + bias)

    specs = InputSpec(["batch", 3], float), InputSpec([None], float, name="shift")
    graph = to_static(project).program(*specs).to_onnx().graph
    sizes = [
        [d.dim_param or d.dim_value for d in i.type.tensor_type.shape.dim] for i in graph.input
    ]
    assert [i.name for i in graph.input] == ["x", "shift"]
    assert sizes == [["batch", 3], ["shift_size_0"]]
    assert [tensor.name for tensor in graph.initializer] == ["weight"]
    (tanh,) = (node for node in graph.node if node.op_type == "Tanh")
    assert tanh.doc_string == f"test_models.py:{project.__code__.co_firstlineno + 1}"


CAPTURED = np.zeros(6)


def prints(x):
    print(x)  # refused
    return x


def inverts(x):
    return np.linalg.pinv(np.outer(x, x))  # refused


def goes_complex(x):
    return abs(np.sqrt(x * 1j))  # refused


SEEN = types.SimpleNamespace(latest=None)


def keeps_state(x):
    SEEN.latest = x if SEEN.latest is None else SEEN.latest  # refused
    return x


def recovers(x):
    try:  # refused
        return x[int(x[0])]
    except IndexError:
        return x[0]


def depends_on_layout(x):
    table = x.reshape(2, 3).T * 1
    flat = table.reshape(-1)  # refused
    flat[0] = 1
    return table


def adds_unlike_sizes(x):
    return x + x[1:] if x[0] > 9 else x  # refused


def assigns_unlike_sizes(x):
    if x[0] > 9:
        x[:] = x[1:]  # refused
    return x


def writes_to_a_carried_broadcast(x):
    for _ in range(int(x[2])):
        x += 1  # refused
        x = np.broadcast_to(x, x.shape)
    return x


def returns_unlike_things(x):
    return x if x[0] > 0 else (x, x)  # refused


@pytest.mark.parametrize(
    "function",
    [
        prints,
        inverts,
        goes_complex,
        keeps_state,
        recovers,
        depends_on_layout,
        adds_unlike_sizes,
        assigns_unlike_sizes,
        writes_to_a_carried_broadcast,
        returns_unlike_things,
    ],
)
def test_refusal_names_the_line_and_leaves_no_file(function, tmp_path):
    with pytest.raises(vitrify.StagingError, match="Way out") as caught:
        to_static(function).program(MIXED).to_onnx(tmp_path / "model.onnx")
    assert caught.value.location.text.endswith("# refused")
    assert not list(tmp_path.iterdir())


def test_an_argument_that_is_only_returned_is_refused_with_a_line():
    with pytest.raises(vitrify.StagingError, match="complex") as caught:
        to_static(lambda z: z).program(MIXED * 1j).to_onnx()
    assert "lambda z: z" in caught.value.location.text


@pytest.mark.parametrize(("limit", "names"), [(2**30, ["m.onnx"]), (0, ["m.onnx", "m.onnx.data"])])
def test_files(limit, names, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LARGEST_INLINE", limit)
    monkeypatch.chdir(tmp_path)
    weight = rand(6, 100)
    program = to_static(lambda x: x @ weight).program(MIXED)
    program.to_onnx(tmp_path / "m.onnx")
    model = program.to_onnx(tmp_path / "m.onnx")
    assert sorted(path.name for path in tmp_path.iterdir()) == names
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(model.graph.initializer[0]), weight)
    (result,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": MIXED})
    assert_same(result, MIXED @ weight)


def test_missing_kernel_is_reported(monkeypatch):
    from vitrify.backends.onnx import elementwise

    monkeypatch.setitem(elementwise._BY_KIND["f"], "tan", lambda x: x.op("Tan"))
    with pytest.warns(UserWarning, match="no kernel for Tan on float64"):
        to_static(lambda x: np.tan(x)).program(MIXED).to_onnx()
