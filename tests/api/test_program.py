"""`static.program`, `Program` and `InputSpec`."""

import numpy as np
import pytest
from support import MIXED, assert_same, rand, to_static

import vitrify
from vitrify import InputSpec


def test_staging_runs_nothing(capsys):
    x, seen = np.zeros(3), []

    @to_static
    def noisy(x):
        print("hello")
        seen.append(1)
        x += 1

    program = noisy.program(x)
    assert (capsys.readouterr().out, seen, x.sum()) == ("", [], 0)
    program(x)
    assert (capsys.readouterr().out, seen, x.sum()) == ("hello\n", [1], 3)


def test_it_is_a_snapshot_with_live_parameters():
    weight, shift = np.ones(6), 1.0
    program = to_static(lambda x: x * weight + shift).program(MIXED)
    assert list(program.parameters) == ["weight"] and program.parameters["weight"] is weight
    weight *= 3
    weight, shift = np.zeros(2), 5.0
    assert_same(program(MIXED), MIXED * 3 + 1)


def test_parameters_of_a_method_are_named_by_their_path():
    class Model:
        def __init__(self):
            self.layers = [{"w": rand(6, 6)}, {"w": rand(6, 6, seed=1)}]

        @to_static
        def forward(self, x):
            for layer in self.layers:
                x = x @ layer["w"]
            return x

    model = Model()
    program = model.forward.program(MIXED)
    assert list(program.parameters) == ["self.layers[0]['w']", "self.layers[1]['w']"]
    assert_same(program(x=MIXED), model.forward.__wrapped__(MIXED))


@pytest.mark.parametrize("backend", ["reference", None])
def test_open_sizes_take_any_size_and_layout(backend):
    def scaled(x, weights):
        return (x * weights).sum(axis=1), len(x)

    specs = InputSpec((None, "k"), np.float32), InputSpec(["k"], "float32")
    program = to_static(scaled, backend=backend).program(*specs)
    for rows, columns in [(3, 4), (0, 2), (1, 1), (5, 0)]:
        x, weights = rand(columns, rows, dtype=np.float32).T, rand(columns, dtype=np.float32)
        assert_same(program(x, weights), scaled(x, weights))
        assert_same(program.optimized()(x, weights), scaled(x, weights))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((rand(2, 3), rand(4), 1), "bias is not what"),
        ((rand(2, 3, dtype=np.float32), rand(3), 1), r"x is f32\[2,3\], but .* f64\[2,\?\]"),
        ((rand(5, 3), rand(3), 1), r"x is f64\[5,3\]"),
        ((rand(2, 3), rand(3), 0), "axis is not what"),
        ((rand(2, 3),), "the number of arguments"),
    ],
)
def test_an_argument_that_does_not_fit_is_named(args, message):
    function = to_static(lambda x, b, axis: (x + b).sum(axis), backend="reference")
    program = function.program(InputSpec((2, "n"), float), InputSpec(("n",), float, "bias"), 1)
    with pytest.raises(TypeError, match=message):
        program(*args)


def test_specs_inside_containers():
    function = to_static(lambda batch: batch["x"] + batch["y"][0], backend="reference")
    program = function.program({"x": InputSpec([None], float), "y": [InputSpec((), float)]})
    assert_same(program({"x": MIXED, "y": [np.array(2.0)]}), MIXED + 2)


def test_an_open_size_that_python_needs_is_refused():
    with pytest.raises(vitrify.StagingError, match="size 0 of `x`"):
        to_static(lambda x: np.add(*x)).program(InputSpec([None], float))


@pytest.mark.parametrize(
    ("shape", "dtype", "error"),
    [
        (3, float, TypeError),
        ("n", float, TypeError),
        ([-1], float, ValueError),
        ([2], str, TypeError),
    ],
)
def test_bad_specs(shape, dtype, error):
    with pytest.raises(error, match="shape|dtype"):
        InputSpec(shape, dtype)


def test_text_shows_regions_and_is_independent_of_trip_count():
    def decay(x, steps):
        for _ in range(steps):
            if x[0] > 0:
                x = x * 0.5
        return x

    short, long = (str(to_static(decay).program(MIXED, n)) for n in (10, 10**9))
    assert "for(" in short and "if(" in short
    assert long == short.replace("for(0, 10,", f"for(0, {10**9},")


def test_a_program_takes_longlong_arrays_as_int64():
    def bump(x):
        x += 1
        return x.sum()

    for dtype in (np.int64, np.longlong):
        program = to_static(bump).program(vitrify.InputSpec([None], dtype))
        x = np.arange(3, dtype=np.longlong)
        assert (program(x), program(x=x), x.tolist()) == (6, 9, [2, 3, 4])


@pytest.mark.parametrize("dtype", [np.longlong, np.ulonglong])
def test_captured_and_nested_longlong_arrays_ship(dtype, tmp_path):
    table, offset = np.arange(6, dtype=dtype).reshape(2, 3), dtype(2)

    def combine(x, parts):
        return (x * table + parts["rows"][0] + offset) * parts["scale"]

    x, usual = np.arange(3, dtype=dtype), np.dtype(dtype).name
    parts = {"rows": [x + 4], "scale": dtype(3)}
    program = to_static(combine).program(x, parts)
    table[0, 1] = 9
    assert program.parameters["table"][0, 1] == 9
    program.save(path := tmp_path / "program.vit")
    expected = combine(x, parts)
    for run in (program, vitrify.load(path)):
        assert_same(run(x, parts), expected)
    others = {"rows": [np.repeat(x + 4, 2)[::2]], "scale": np.dtype(usual).type(3)}
    assert_same(program(x.astype(usual), others), expected)

    session = pytest.importorskip("onnxruntime").InferenceSession
    model = session(program.to_onnx().SerializeToString())
    given = zip(model.get_inputs(), (x, x + 4, np.array(parts["scale"])), strict=True)
    (exported,) = model.run(None, {port.name: value for port, value in given})
    assert_same(exported, expected)


def test_a_program_reads_a_longlong_array_again_after_a_host_call():
    state = {"counts": np.arange(3, dtype=np.longlong)}

    @vitrify.not_to_static
    def renew():
        state["counts"] = np.full(3, 4, np.longlong)

    def total(x):
        before = x + state["counts"]
        renew()
        return before + state["counts"]

    assert to_static(total).program(np.ones(3))(np.ones(3)).tolist() == [5, 6, 7]


def test_a_program_is_a_host_call_in_another():
    inner = vitrify.to_static(lambda x: x * 2).program(x := np.arange(3.0))
    assert vitrify.to_static(lambda x: inner(x) + 1, fallback=False)(x).tolist() == [1, 3, 5]
    with pytest.raises(vitrify.StagingError) as refusal:
        vitrify.grad(lambda x: inner(x).sum())(x)
    assert refusal.value.location.file == __file__
