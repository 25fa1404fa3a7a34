"""Compares a static function with its eager self."""

import contextlib
import copy
import dataclasses
import io
import warnings

import numpy as np
import pytest

import vitrify

BACKENDS = ["reference", None]


def rand(*shape, seed=0, dtype=np.float64):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


POSITIVE, NEGATIVE = np.abs(rand(6)) + 0.5, -np.abs(rand(6, seed=1)) - 0.5
MIXED = np.array([0.5, -2.0, 3.0, -0.25, 4.0, 1.0])
SIGNS = (POSITIVE, NEGATIVE, MIXED, rand(9), rand(4, seed=3))


def assert_same(got, want):
    if isinstance(want, np.ndarray | np.generic):
        assert type(got) is type(want)
    if isinstance(want, np.ndarray | np.generic | int | float | complex):
        got, want = np.asarray(got), np.asarray(want)
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind in "fc":
            np.testing.assert_allclose(got, want, rtol=np.finfo(want.dtype).eps * 1e3, atol=1e-12)
        else:
            np.testing.assert_array_equal(got, want)
        return
    assert type(got) is type(want)
    if dataclasses.is_dataclass(want):
        got, want = (
            {f.name: getattr(x, f.name) for f in dataclasses.fields(x)} for x in (got, want)
        )
    if isinstance(want, dict):
        assert list(got) == list(want)
        got, want = list(got.values()), list(want.values())
    if isinstance(want, list | tuple):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    else:
        assert got == want


def observe(function, arguments):
    arguments = copy.deepcopy(arguments)
    with contextlib.redirect_stdout(io.StringIO()) as printed, np.errstate(all="ignore"):
        try:
            outcome = function(*arguments)
        except vitrify.StagingError:
            raise
        except Exception as error:
            outcome = type(error)
    return outcome, arguments, printed.getvalue()


def host_calls(program):
    """Host calls, apart from those that only make an exception to raise."""
    nodes = list(program._graph.body.walk())
    raised = {node.operands[0] for node in nodes if node.op.name == "raise"}
    hosts = [node for node in nodes if node.op.name == "host"]
    return [str(node.attributes["function"]) for node in hosts if not raised & set(node.results)]


def check(function, calls, backend, host=False, loops=None):
    static = vitrify.to_static(function, backend=backend)
    for arguments in calls:
        assert_same(observe(static, arguments), observe(function, arguments))
    if backend == "reference":
        program = static.program(*calls[0])
        assert host or not host_calls(program)
        found = sum(node.op.name in ("for", "while") for node in program._graph.body.walk())
        assert loops is None or found == loops


def case(*calls, **options):
    """Make a test that the function, compiled, does what it does eagerly on these arguments.

    host: it may make host calls. loops: how many loops its program has.
    """
    calls = [call if isinstance(call, tuple) else (call,) for call in calls or SIGNS]

    def make_test(function):
        @pytest.mark.parametrize("backend", BACKENDS)
        def test(backend):
            check(function, calls, backend, **options)

        return test

    return make_test


def scenario(function):
    """Make a test that `function(static)` observes the same with and without compiling."""

    @pytest.mark.parametrize("backend", BACKENDS)
    def test(backend):
        def run(static):
            with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings():
                warnings.filterwarnings("ignore", "A context manager decorator")
                return function(static), printed.getvalue()

        assert_same(run(vitrify.to_static(backend=backend)), run(lambda f: f))

    return test
