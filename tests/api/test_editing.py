"""An edited NumPy program does what the same edit does when it is made in the source."""

import operator
import types

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import to_static
from support.comparison import assert_same, assert_same_calls

import vitrify

X = np.linspace(-2, 3, 6)
OPEN = vitrify.InputSpec([None], np.float64)


def settle(x, squash=np.tanh):
    while np.abs(x).max() > 0.1:
        x = squash(x) / 2 if x[0] > 0 else squash(x * 0.3)
    return x


def soft(v):
    return v / (1 + np.abs(v))


def program_of(function, *arguments):
    return to_static(function).program(*arguments or [OPEN])


def named(program, name):
    return [op for op in program.ops if op.name == name]


def test_ops_know_their_neighbours():
    program = program_of(settle)
    first, second = named(program, "tanh")
    assert [op.name for op in first.outputs[0].users] == ["divide"]
    assert second.inputs[0].producer.name == "multiply" and first.inputs[0].producer is None
    assert first.outputs[0].shape == (None,) and first.location.text.startswith("x = squash")
    assert len(program.ops) == sum(count for _, count in vitrify.op_frequency(program).ops)
    with pytest.raises(AttributeError):
        first.name = "sinh"


def test_an_edit_leaves_the_old_program_and_can_be_saved(tmp_path):
    before = program_of(settle)
    before.replace("tanh", soft).save(tmp_path / "soft.vit")
    assert_same_calls(vitrify.load(tmp_path / "soft.vit"), lambda x: settle(x, soft), [(X,), (-X,)])
    assert_same_calls(before, settle, [(X,)])


def test_a_replacement_with_a_loop_and_a_captured_array():
    weights = np.arange(6.0)

    def shrink(v):
        while v.sum() > 1:
            v = v / (2 + weights)
        return v

    after = program_of(lambda x: np.exp(x) + 1, X).replace("exp", shrink)
    assert_same(after(X + 2), shrink(X + 2) + 1)
    assert after.parameters["weights"] is weights


@pytest.mark.parametrize(
    ("function", "edited"),
    [
        (lambda x: x * x, lambda x: x - x),
        (lambda x: 2 * x, lambda x: 2 - x),
        (lambda x: x * x.sum(), lambda x: x - x.sum()),
        (lambda x: operator.imul(x, 3) + x, lambda x: operator.isub(x, 3) + x),
    ],
)
def test_a_replacement_gets_the_operands(function, edited):
    assert_same_calls(program_of(function).replace("multiply", lambda a, b: a - b), edited, [(X,)])


def test_a_pattern_matches_its_constants_and_wiring_only():
    def f(x, y):
        grown = np.exp(x)
        return np.log(1 + grown) + np.log(2 + np.exp(y)) + np.log(1 + np.exp(y * y)) + grown

    after = program_of(f, OPEN, OPEN).replace(lambda v: np.log(1 + np.exp(v)), lambda v: -v)
    assert_same(after(X, X), -X + np.log(2 + np.exp(X)) - X * X + np.exp(X))
    assert len(named(after, "exp")) == 2
    with pytest.raises(ValueError, match="it has the ops add, exp, log"):
        after.replace(lambda v: np.exp(v) + np.exp(v), soft)


def test_a_pattern_of_several_ranks():
    def f(x, w, b):
        return np.tanh(x @ w + b)

    arguments = np.ones((2, 3)), np.ones((3, 6)), X
    after = program_of(f, *arguments).replace(lambda b, x, w: x @ w + b, lambda b, x, w: x @ w * b)
    assert_same(after(*arguments), np.tanh(np.full((2, 6), 3) * X))


def test_a_match_never_moves_a_read_across_a_write():
    def f(x, y):
        grown = np.exp(x)
        y[::2] += 1
        return np.log(grown)

    with pytest.raises(ValueError, match="nothing in the program matches"):
        program_of(f, X, X).replace(lambda v: np.log(np.exp(v)), lambda v: v * 1)


@pytest.mark.parametrize("wrong", [lambda v: v[:2], lambda v: v > 0, lambda v: (v, v)])
def test_a_misfit_names_both_lines(wrong):
    with pytest.raises(vitrify.StagingError) as raised:
        program_of(settle, X).replace("tanh", wrong)
    assert f"{__file__}:{wrong.__code__.co_firstlineno}" in raised.value.reason
    assert raised.value.location.text.startswith("x = squash")


def test_insert_and_where():
    program = program_of(settle)
    chosen = named(program, "tanh")[1]

    def edited(x):
        while np.abs(x).max() > 0.1:
            x = np.tanh(x) / 2 if x[0] > 0 else soft(np.tanh(x * 0.3))
        return x

    replaced = program.replace("tanh", lambda v: soft(np.tanh(v)), where=lambda op: op is chosen)
    for after in (program.insert(soft, after=chosen), replaced):
        assert_same_calls(after, edited, [(X,), (-X,)])
    with pytest.raises(ValueError, match="another program"):
        replaced.insert(soft, after=chosen)


def test_extract_gives_values_as_they_were():
    def f(x):
        h = np.tanh(x)
        unused = np.sort(x)
        h += 1
        return np.exp(h) + unused

    program = program_of(f)
    part = program.extract(*named(program, "tanh"), *named(program, "exp"))
    assert_same(part(X), (np.tanh(X), np.exp(np.tanh(X) + 1)))
    assert not named(part, "sort")
    with pytest.raises(ValueError, match="inside a branch or a loop"):
        (looping := program_of(settle)).extract(named(looping, "tanh")[0])


def main_of(program):
    names = {}
    exec(program.code, names)
    assert "vitrify" not in program.code
    return lambda *arguments: names["main"](program.parameters, *arguments)


def test_code_takes_arguments_apart_and_builds_the_result():
    def f(options, numpy, label):
        if options["scale"][0] < 0:
            raise ValueError(f"{label!r}: {options['scale'][0]:.1f}")
        return {label: np.sort(numpy * options["scale"][0] + X), "top": int(numpy.argmax())}

    label = "a'\n\"b"
    main = main_of(program_of(f, {"scale": (1.0,)}, X, label))
    assert_same_calls(main, f, [({"scale": (2.0,)}, -X, label)])
    with pytest.raises(ValueError, match=r"-2\.0"):
        main({"scale": (-2.0,)}, X, label)


def test_code_keeps_its_state_in_the_parameters():
    held = types.SimpleNamespace(count=0)

    def f(x):
        held.count += len(x)
        return x * held.count

    names, parameters = {}, {}
    exec(program_of(f).code, names)
    assert [names["main"](parameters, X)[-1] for _ in range(2)] == [18, 36]


def test_code_refuses_python_of_the_users():
    with pytest.raises(vitrify.StagingError, match="stands alone"):
        program_of(lambda x: vitrify.not_to_static(soft)(x)).code


STEPS = [
    *(np.tanh, np.cumsum, lambda x: x[::-1] * 2, lambda x: np.where(x > 0, x, -1.0), settle),
    *(lambda x: x[np.argsort(x)], lambda x: np.concatenate([x[x > 0], x[:1]]), np.diff),
    *(lambda x: np.outer(x, x).sum(0), lambda x: np.array([v + 1 for v in x if v < 9] + [0.5])),
]


@settings(max_examples=25)
@given(st.lists(st.sampled_from(STEPS), min_size=1, max_size=4))
def test_code_does_what_the_function_does(steps):
    def chain(x):
        for step in steps:
            x = step(x)
        return x

    assert_same_calls(main_of(program_of(chain)), chain, [(X,)], raises=(ValueError, IndexError))
