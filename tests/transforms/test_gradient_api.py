"""`grad` and its kin, as users call them."""

import dataclasses
import pickle
from typing import NamedTuple

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
import scipy.special
from numpy.testing import assert_allclose
from support import rand, to_static
from support.gradients import assert_gradient

import vitrify
from vitrify import StagingError, grad, value_and_grad

X = rand(4)


def cubes(x):
    return np.sum(x**3)


class Pair(NamedTuple):
    left: object
    right: object


@dataclasses.dataclass(frozen=True)
class Model:
    scale: float
    layers: list
    unused: object = None


def test_arguments_in_containers():
    def loss(model, x):
        for layer in model.layers:
            x = np.tanh(x * layer["w"].left + layer["w"].right[0])
        return model.scale * x.sum()

    layers = [{"w": Pair(rand(4, seed=n), [0.5, np.array(1.0)])} for n in range(2)]
    assert_gradient(loss, (Model(2.0, layers), X), second=True)
    assert type(grad(loss)(Model(2.0, layers), X).layers[0]["w"]) is Pair


def test_argnums_aux_and_keywords():
    def loss(a, n, b, *, scale=1):
        return scale * (a * b).sum(), {"twice": 2 * b, "n": n}

    (value, aux), (of_b, of_a) = value_and_grad(loss, (-1, 0), has_aux=True)(X, 3, 2.0, scale=2)
    assert_allclose([value, of_b, *of_a], [4 * X.sum(), 2 * X.sum(), 4, 4, 4, 4])
    assert aux == {"twice": 4.0, "n": 3} and type(of_b) is float
    assert grad(loss, 2, has_aux=True)(X, 3, 2.0)[1] == aux


def test_gradients_are_new_arrays_of_the_arguments_dtypes():
    x = np.ones(3, np.float32)
    left, right, idle = grad(lambda a, b, c: (a + b).sum(), (0, 1, 2))(x, x, X)
    left += 1
    assert (left.dtype, right.tolist(), idle.tolist()) == (np.float32, [1, 1, 1], [0] * 4)


def test_nested_derivatives_keep_their_variables_apart():
    assert grad(lambda x: x * grad(lambda y: x + y)(x))(3.0) == 1
    assert grad(grad(grad(lambda x: x**4)))(2.0) == 48


def test_jacobians_by_rows_and_by_columns():
    def waves(p, t):
        return {"y": p[0] * np.sin(p[1] * t), "sum": p.sum()}

    p, static = np.array([2.0, 0.5]), vitrify.jacobian(waves)
    for t in (rand(2), rand(50), rand(3)):
        found = static(p, t)
        assert_allclose(found["y"], np.stack([np.sin(t / 2), 2 * t * np.cos(t / 2)], axis=1))
        assert_allclose(found["sum"], [1, 1])
    of_a, of_k = vitrify.jacobian(lambda a, k: k * a.T, (0, 1))(rand(2, 3), 2.0)
    assert_allclose(of_a, 2 * np.einsum("il,jk->ijkl", np.eye(3), np.eye(2)))
    assert_allclose(of_k, rand(2, 3).T)


def test_hessian_also_where_the_gradient_is_zero():
    rosenbrock = vitrify.hessian(
        lambda x: np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)
    )
    for x in (X, np.ones(4)):
        assert_allclose(rosenbrock(x), scipy.optimize.rosen_hess(x), atol=1e-9)
    (aa, ab), (ba, bb) = vitrify.hessian(lambda a, b: a * a * b, (0, 1))(3.0, 2.0)
    assert (aa, ab, ba, bb) == (4, 6, 6, 0)


SCALE = np.ones(4)


def noisy(x, rng):
    print("once")
    x *= rng.normal(size=4) * SCALE
    return [x * x, x[0]]


def test_a_pullback_outlives_its_call_and_repeats_no_effect(capsys):
    rng, x, factor = np.random.default_rng(0), X.copy(), np.random.default_rng(0).normal(size=4)
    result, pullback = vitrify.vjp(lambda x: noisy(x, rng), x)
    assert_allclose([result[0], x], [(X * factor) ** 2, X * factor])
    state, x[:], SCALE[:] = rng.bit_generator.state, 0, 5
    for weight in (1.0, 2.0):
        (found,) = pullback([np.full(4, weight), 1])
        assert_allclose(found, 2 * weight * X * factor**2 + factor * [1, 0, 0, 0])
    SCALE[:] = 1
    assert capsys.readouterr().out == "once\n" and rng.bit_generator.state == state
    with pytest.raises(ValueError, match="shape"):
        pullback([np.ones(3), 1.0])


@pytest.mark.parametrize("kind", [vitrify.jacobian, vitrify.hessian, grad])
def test_effects_happen_once(kind, capsys):
    ours, theirs, seen = np.random.default_rng(0), np.random.default_rng(0), []

    def loss(x):
        seen.append(x[0])
        return noisy(x, ours)[0].sum()

    kind(loss)(X.copy())
    theirs.normal(size=4)
    assert (capsys.readouterr().out, seen, ours.random()) == ("once\n", [X[0]], theirs.random())


@pytest.mark.parametrize("fallback", [False, True])
def test_inside_a_static_function(fallback):
    def descend(x, steps):
        for _ in range(steps):
            x = x - 0.01 * grad(cubes)(x)
        y, pullback = vitrify.vjp(np.sin, x)
        y[:], x[:] = 0, x + 1
        return pullback(np.ones(4))[0], vitrify.jvp(np.exp, (x,), (x,))[1]

    static = vitrify.to_static(descend, fallback=fallback)
    assert_allclose(static(X.copy(), 5), descend(X.copy(), 5))
    assert " 0 host calls" in str(static.explain(X, 5))


def test_while_compiling_is_switched_off():
    vitrify.enable_to_static(False)
    try:
        assert_allclose(grad(cubes)(X), 3 * X**2)
    finally:
        vitrify.enable_to_static(True)


def test_a_gradient_is_a_program_like_any_other(tmp_path):
    def smoothed(x, rate):
        for i in range(1, len(x)):
            x[i] = np.tanh(x[i] + rate[0] * x[i - 1])
        return x @ x

    static, rate = grad(smoothed), np.array([0.5])
    program, wanted = static.program(vitrify.InputSpec([None], float), rate), static(X.copy(), rate)
    program.save(tmp_path / "gradient.vit")
    assert_allclose(vitrify.load(tmp_path / "gradient.vit")(X.copy(), rate), wanted)
    assert "native loop" in str(static.explain(X, rate)) and "tanh" in str(program.tree())
    assert_allclose(pickle.loads(pickle.dumps(grad(cubes)))(X), 3 * X**2)
    assert_allclose(to_static(static, backend="reference")(X.copy(), rate), wanted)
    session = pytest.importorskip("onnxruntime").InferenceSession(
        program.to_onnx().SerializeToString()
    )
    assert_allclose(session.run(None, {"x": X, "rate": rate})[0], wanted)


def test_scipys_solvers():
    fit = scipy.optimize.minimize(value_and_grad(lambda x: np.sum((x - X) ** 2)), 0 * X, jac=True)
    assert_allclose(fit.x, X)
    t = np.linspace(0, 1, 30)

    def misfit(p, t):
        return p[0] * np.exp(p[1] * t) - 2 * np.exp(-t)

    fit = scipy.optimize.least_squares(misfit, [1.0, 0], vitrify.jacobian(misfit), args=(t,))
    assert_allclose(fit.x, [2, -1])

    def stiff(t, y):
        return [y[1], -100 * y[0] - 101 * y[1]]

    path = scipy.integrate.solve_ivp(
        stiff, (0, 1), [1, -1], "Radau", jac=vitrify.jacobian(stiff, 1)
    )
    assert_allclose(path.y[0, -1], np.exp(-1), 1e-3)


def test_stop_gradient_and_custom_rules():
    clipped = vitrify.custom_vjp(
        lambda x, limit: x, lambda g, y, x, limit: (np.clip(g, -limit, limit), None)
    )
    assert clipped(X, 1) is vitrify.stop_gradient(X) is X

    def loss(x):
        for _ in range(2):
            x = 3 * clipped(x, 4) + vitrify.stop_gradient({"x": x * x})["x"]
        return x.sum()

    assert_allclose(grad(loss)(X), [4] * 4)
    grown = vitrify.custom_vjp(lambda x: np.exp(x), lambda g, y, x: g * y)
    assert_gradient(lambda x: (grown(x) ** 2).sum(), (X,), second=True)


def test_a_custom_rule_for_what_only_python_runs():
    calls = []

    @vitrify.not_to_static
    def squared(x):
        calls.append(np.ndim(x))
        return x * x

    rule = vitrify.custom_vjp(squared, vitrify.not_to_static(lambda g, y, x: (2 * x * g,)))
    static = grad(lambda x: np.sin(rule(x)).sum() + rule(x[0]))
    for x in (X, rand(6)):
        assert_allclose(static(x), 2 * x * np.cos(x * x) + 2 * x * (np.arange(len(x)) == 0))
    assert calls == [1, 0, 1, 0]


STASH = {}
keep = vitrify.not_to_static(lambda x: STASH.update(x=x.copy()))
fetch = vitrify.not_to_static(lambda: STASH["x"])
zero = vitrify.not_to_static(lambda x: x.fill(0))


def through_python(x):
    return np.sum(vitrify.not_to_static(np.sin)(x))  # here


def through_scipy(x):
    return scipy.special.dawsn(x).sum()  # here


def round_the_back(x):
    keep(x)  # here
    return float(fetch().sum())


def changed_by_python(x):
    zero(y := x * 2)  # here
    return y @ x


def in_an_order(x):
    return scipy.special.jv(x, 1.0).sum()  # here


def failing_halfway(x):
    try:
        x[0] = x[1] ** 2  # here
        x[int(x[0]) + 9] = 0
    except IndexError:
        pass
    return x.sum()


def hidden_in_a_rule(x):
    return vitrify.custom_vjp(lambda y: y * x, lambda g, z, y: g)(x).sum()  # here


@pytest.mark.parametrize(
    "function",
    [
        through_python,
        through_scipy,
        round_the_back,
        changed_by_python,
        in_an_order,
        failing_halfway,
        hidden_in_a_rule,
    ],
)
def test_never_a_silent_zero(function):
    with pytest.raises(StagingError) as refusal:
        grad(function)(X.copy())
    assert "# here" in str(refusal.value).splitlines()[2]
    assert function is not through_python or "custom_vjp" in refusal.value.way_out


def test_python_may_look_at_a_value(capsys):
    show = vitrify.not_to_static(lambda x: print(len(x)))
    assert_allclose(grad(lambda x: (show(x), x @ x)[1])(X), 2 * X)
    assert capsys.readouterr().out == "4\n"


def test_written_arguments_must_not_overlap():
    def loss(a, b):
        b *= 2
        return a @ a

    with pytest.raises(StagingError, match="overlap"):
        grad(loss)(*[X.copy()] * 2)


def test_a_change_to_a_container_is_not_lost():
    def loss(held):
        held["new"] = held["x"].sum()
        return held["new"]

    with pytest.raises(StagingError, match="changes a container"):
        grad(loss)({"x": X})


@pytest.mark.parametrize(
    ("function", "argument", "problem"),
    [
        (cubes, 3, "of type int"),
        (cubes, np.arange(3), "i64"),
        (lambda x: x * 2, X, "real scalar"),
        (lambda x: x.sum() * 1j, X, "real scalar"),
        (lambda x: (x.sum(), 1), X, "tuple"),
        (lambda x: None, X, "NoneType"),
        (lambda x: len(x), X, "of type int"),
    ],
)
def test_clear_errors(function, argument, problem):
    with pytest.raises(TypeError, match=problem):
        grad(function)(argument)
