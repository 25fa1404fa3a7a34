"""A loaded program does what the eager function does.

PYTEST_DONT_REWRITE, since the message of an `assert` is compared.
"""

import dataclasses
import linecache
import math
import traceback
from collections import OrderedDict, namedtuple

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from support import assert_same, assert_same_calls, observe, rand, to_static

import vitrify
from vitrify import InputSpec

W = rand(3, 3, seed=5)
FORTRAN = np.asfortranarray(rand(3, 2, seed=6))
QUARTILES = [25, 75]
SCALE = 2.5

Pair = namedtuple("Pair", "low high")


@dataclasses.dataclass
class Summary:
    mean: float
    centred: np.ndarray


@dataclasses.dataclass(slots=True, frozen=True)
class Settings:
    gain: np.ndarray
    steps: int


@pytest.fixture
def reload(tmp_path):
    def reload(function, *args, **kwargs):
        program = to_static(function).program(*args, **kwargs)
        program.save(tmp_path / "first.vit")
        loaded = vitrify.load(tmp_path / "first.vit")
        loaded.save(tmp_path / "second.vit")
        assert str(vitrify.load(tmp_path / "second.vit")) == str(loaded)
        return loaded

    return reload


def observe_with_message(function, arguments):
    outcome = observe(function, arguments)
    outcome.outside = outcome.error and (str(outcome.error), type(outcome.error.__cause__))
    return outcome


def first_positive(x):
    for row in x.reshape(-1, 1):
        if row[0] > 0:
            return row * 2
    return None


def growing_lists(x):
    rows, numbers, pairs, entries = [], [], [], []
    for i in range(len(x)):
        rows.append(x[: i + 1])
        numbers.append(float(x[i]))
        pairs.append((i, x[i]))
        entries.append({"at": i, "value": x[i]})
    return rows, numbers, pairs, entries


def nested_lists(x):
    return [[float(a * b) for a in x] for b in x]


def messages(x):
    assert x[0] > -1.5, f"{x[0]:.2f} is too low for {len(x)!r:>4} values"
    if x[0] < 0:
        raise ValueError("negative: {:.3f} {name}".format(x[0], name="x"))
    if len(x) == 2:
        raise KeyError("%d values" % len(x))  # noqa: UP031
    return x


def constant_error(x):
    if x[0] < 0:
        raise NotImplementedError("negative", 3) from KeyError("why")
    return x


def handled(x):
    try:
        return np.linalg.cholesky(np.diag(x)).sum() + x[3]
    except np.linalg.LinAlgError as error:
        raise RuntimeError(f"not positive: {len(x)}") from error
    except (IndexError, KeyError):
        return x[0]


def linear_algebra(x):
    square = np.outer(x, x) + np.eye(len(x))
    values, _ = np.linalg.eigh(square)
    sign = np.linalg.slogdet(square).sign
    return values, sign, np.linalg.inv(square), scipy.linalg.expm(square), np.linalg.svd(square).S


def opaque_results(x):
    values = np.linalg.eigvals(np.diag(x))
    first, *_ = values
    return np.abs(values).max() * SCALE + W.sum(), values.real[0] + first, len(values)


def looping_over_an_opaque_result(x):
    total = 0.0
    for value in np.roots(x):
        total += float(abs(value))
    return total


def sorting_in_place(x):
    x.sort()
    return np.unique(x, return_counts=True), np.argsort(x), sorted([x[0], x[1]], key=abs)


def stepping(x):
    total = 0.0
    for i in range(0, 4, len(x) - 2):
        total += i
    return total


def written_argument(x):
    x[1:] += x[:-1]


FUNCTIONS = [
    first_positive,
    growing_lists,
    nested_lists,
    messages,
    constant_error,
    handled,
    linear_algebra,
    opaque_results,
    looping_over_an_opaque_result,
    sorting_in_place,
    stepping,
    written_argument,
    lambda x: (np.fft.irfft(np.fft.rfft(x)), scipy.special.gammaln(x), math.gamma(x[1])),
    lambda x: (np.percentile(x, QUARTILES), np.median(x), np.add.reduceat(x, [0, 1])),
    lambda x: {"a": [x, None, "text"], 3: (x[0], 1.5, -0.0, 2**70, 1j, b"\xff", np.float32(2))},
    lambda x: (OrderedDict(b=x, a=1), {1, 2}, range(len(x)), slice(x[0], None), x.dtype),
    lambda x: (x[:2] @ FORTRAN.T @ W * SCALE, FORTRAN * x[0]),
    lambda x: [value if value > 1 else None for value in x],
    lambda x: sorted([float(value) for value in x], key=lambda value: -abs(value)),
    lambda x: x if x[0] > 1 else "low" if x[0] > 0 else (len(x), None),
]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_runs_like_the_eager_function(function, reload):
    loaded = reload(function, InputSpec(("n",), np.float64))
    rows = [3, 1, 2, 1], [0.5, 2, 1], [-1, -2, -3], [-2, 1, 4], [1, 2]
    calls = [(np.array(values, np.float64),) for values in rows]
    assert_same_calls(loaded, function, calls, observe=observe_with_message)


def test_keeps_the_program_and_its_tools(tmp_path):
    def step(x, n):
        for _ in range(n):
            x = np.sort(np.tanh(x @ W))
        return x.mean(axis=0)

    program = to_static(step).program(InputSpec(("rows", 3), np.float64), 3)
    program.save(tmp_path / "step.vit")
    loaded = vitrify.load(tmp_path / "step.vit")
    assert str(loaded) == str(program)
    assert str(loaded.optimized()) == str(program.optimized())
    assert loaded.tree() == program.tree()
    assert vitrify.op_frequency(loaded) == vitrify.op_frequency(program)
    assert "sort" in loaded.explain()
    assert_same(loaded.optimized()(rand(2, 3), 3), step(rand(2, 3), 3))
    program.optimized().save(tmp_path / "optimized.vit")
    assert_same(vitrify.load(tmp_path / "optimized.vit")(rand(2, 3), 3), step(rand(2, 3), 3))
    pytest.importorskip("onnx")
    assert loaded.to_onnx() == program.to_onnx()


def test_parameters_are_copies_with_their_layout(reload):
    class Layer:
        def __init__(self):
            self.weight = np.asfortranarray(rand(3, 3))
            self.tied, self.mask = self.weight, np.array([True, False, True])
            self.mask.flags.writeable = False

        def forward(self, x):
            return x @ self.weight @ self.tied * self.mask

    layer, x = Layer(), rand(3)
    loaded, before = reload(layer.forward, x), layer.forward(x)
    layer.weight += 1
    assert_same(loaded(x), before)
    weight, tied, mask = loaded.parameters.values()
    assert list(loaded.parameters) == ["self.weight", "self.tied", "self.mask"]
    assert weight is tied and weight.flags.f_contiguous and not mask.flags.writeable
    weight += 1
    assert_same(loaded(x), layer.forward(x))


def test_keywords_defaults_and_constants(reload):
    def blend(x, /, y, steps=2, *, mode="sum", gain=3, unused=None, act=np.abs):
        return act((x + y if mode == "sum" else x - y) * steps * gain)

    x, y = rand(3), rand(3, seed=1)
    loaded = reload(blend, x, y, 4, mode="difference", act=np.tanh)
    wanted = blend(x, y, 4, mode="difference", act=np.tanh)
    assert_same(loaded(x, act=np.tanh, steps=4, mode="difference", y=y), wanted)
    for steps, mode, culprit in [(5, "difference", "steps"), (4.0, "difference", "steps")]:
        with pytest.raises(TypeError, match=f"blend: {culprit} is not what"):
            loaded(x, y, steps, mode=mode, act=np.tanh)
    with pytest.raises(TypeError, match="mode is not what"):
        loaded(x, y, 4, mode="sum", act=np.tanh)
    with pytest.raises(TypeError, match=r"y is f32\[3\], but the program takes f64\[3\]"):
        loaded(x, y.astype(np.float32), 4, mode="difference", act=np.tanh)
    with np.errstate(all="raise"), pytest.raises(TypeError, match="error handling"):
        loaded(x, y, 4, mode="difference", act=np.tanh)


def test_nested_arguments(reload):
    def apply(model, pair, settings, rate, levels):
        x = pair.low * rate + pair[1] + model["layers"][-1] + model["layers"][0]
        return np.percentile(x * settings.gain * settings.steps, levels)

    def arguments(seed, steps=2):
        a, b, c, d, e = (rand(3, seed=seed + i) for i in range(5))
        model = {"layers": [a, b], "note": seed}
        return model, Pair(c, d), Settings(e, steps), seed / 4, [10, 90]

    same = rand(3)
    model = {"layers": [same, same], "note": None}
    loaded = reload(apply, model, Pair(same, same), Settings(same, 2), 0.5, [10, 90])
    assert_same(loaded(*arguments(1)), apply(*arguments(1)))
    with pytest.raises(TypeError, match=r"settings\.steps is not what"):
        loaded(*arguments(1, steps=3))
    with pytest.raises(TypeError, match=r"model\['layers'\] is not what"):
        loaded({"layers": [same], "note": 0}, *arguments(1)[1:])


def test_the_order_of_a_dict_counts_only_if_it_is_looped_over(reload):
    forward, backward = {"a": rand(2), "b": rand(2, seed=1)}, {"b": rand(2), "a": rand(2)}
    assert_same(reload(lambda d: d["a"] - d["b"], forward)(backward), np.zeros(2))
    with pytest.raises(TypeError, match="d is not what"):
        reload(lambda d: np.stack(list(d.values())), forward)(backward)


def test_a_long_list_of_numbers(reload):
    def total(values):
        return sum(value * value for value in values)

    loaded = reload(total, [0.5] * 40)
    assert loaded([2.0] * 40) == 160.0
    with pytest.raises(TypeError, match="values is not what"):
        loaded([2] * 40)


def test_named_sizes_must_agree(reload):
    loaded = reload(lambda x, y: x * y, InputSpec(("n",), "f4"), InputSpec(("n",), "f4", "other"))
    assert loaded(np.ones(0, "f4"), np.ones(0, "f4")).shape == (0,)
    with pytest.raises(TypeError, match="other is not what"):
        loaded(np.ones(3, "f4"), np.ones(1, "f4"))


def test_records_come_back_as_stand_ins(reload):
    def describe(x):
        pairs = [Pair(value, value + 1) for value in x]
        return Pair(x.min(), x.max()), Summary(x.mean(), x - x.mean()), Settings(x, 3), pairs

    x = rand(4)
    (pair, summary, settings, pairs), wanted = reload(describe, x)(x), describe(x)
    assert pair == wanted[0] and repr(pair) == repr(wanted[0])
    assert pair._replace(low=0)._asdict() == {"low": 0, "high": x.max()}
    assert_same(dataclasses.asdict(summary), dataclasses.asdict(wanted[1]))
    assert type(summary).__name__ == "Summary" and dataclasses.replace(summary, mean=1).mean == 1
    assert settings.gain is x and settings.steps == 3
    assert pairs == wanted[3] and type(pairs[0]) is type(pair)


def test_errors_show_the_users_line(reload):
    with pytest.raises(ValueError, match="negative") as caught:
        reload(messages, rand(3))(np.array([-1.0, 0, 0]))
    frame = traceback.extract_tb(caught.value.__traceback__)[-1]
    assert (frame.filename, frame.name) == ("test_round_trip.py", "messages")
    assert linecache.getline(__file__, frame.lineno).strip().startswith("raise ValueError")


def test_a_refusal_at_run_time_is_kept(reload):
    def stack(x):
        states = [None] * len(x)
        for i in range(len(x)):
            if x[i] > 0:
                states[i] = x * i
        return np.stack(states)

    loaded = reload(stack, InputSpec([None], "f8"))
    assert_same(loaded(np.ones(3)), stack(np.ones(3)))
    with pytest.raises(vitrify.StagingError) as caught:
        loaded(np.array([1.0, -1.0]))
    assert caught.value.location.line == stack.__code__.co_firstlineno + 5


def test_a_result_that_stands_twice_is_one_object(reload):
    def twice(x):
        items = [x + 1]
        return items, items, x[1:]

    x = rand(3)
    first, second, view = reload(twice, x)(x)
    assert first is second and np.shares_memory(view, x)
