"""Makes tests of functions, which must do compiled what they do eagerly."""

import functools
import sys

import numpy as np
import pytest

import vitrify
from support.comparison import LAST_DIGITS, assert_same_calls, duplicate
from support.strict import to_static
from vitrify.api.support import no_machine_code

BACKENDS = ["reference", None]
needs_machine_code = pytest.mark.skipif(bool(no_machine_code()), reason="needs machine code")


def rand(*shape, seed=0, dtype=np.float64):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


POSITIVE, NEGATIVE = np.abs(rand(6)) + 0.5, -np.abs(rand(6, seed=1)) - 0.5
MIXED = np.array([0.5, -2.0, 3.0, -0.25, 4.0, 1.0])
SIGNS = (POSITIVE, NEGATIVE, MIXED, rand(9), rand(4, seed=3))


def as_calls(calls):
    """A call with one argument may be written without its tuple."""
    return [call if isinstance(call, tuple) else (call,) for call in calls]


def specs_for(calls):
    """One `InputSpec` for each argument, with the sizes that differ between calls left open."""
    specs = []
    for samples in zip(*calls, strict=True):
        sizes = zip(*(sample.shape for sample in samples), strict=True)
        shape = [size[0] if len(set(size)) == 1 else None for size in sizes]
        specs.append(vitrify.InputSpec(shape, samples[0].dtype))
    return specs


def host_calls(program):
    """Host calls, apart from those that only make an exception to raise."""
    nodes = list(program._graph.body.walk())
    raised = {node.operands[0] for node in nodes if node.op.name == "raise"}
    hosts = [node for node in nodes if node.op.name == "host"]
    return [str(node.attributes["function"]) for node in hosts if not raised & set(node.results)]


def host_calls_made(static, *arguments):
    """Those that a warm call really makes. Each has a frame named like `<sort in f>`."""
    static(*arguments)
    names = []
    sys.setprofile(lambda frame, event, _: names.append(frame.f_code.co_name))
    try:
        static(*arguments)
    finally:
        sys.setprofile(None)
    return {name for name in names if name.startswith("<") and " in " in name}


def check(function, calls, backend, host=False, loops=None, raises=(), rounding=LAST_DIGITS):
    static = to_static(function, backend=backend)
    assert_same_calls(static, function, calls, rounding, raises=raises)
    if host == "rarely" and backend is None and not no_machine_code():
        assert not host_calls_made(static, *duplicate(calls[0]))
    if backend == "reference" and host != "rarely":
        program = static.program(*calls[0])
        assert host or not host_calls(program)
        found = sum(node.op.name in ("for", "while") for node in program._graph.body.walk())
        assert loops is None or found == loops


def case(*calls, **options):
    """Make a test that the function, compiled, does what it does eagerly on these arguments.

    host: it may make host calls or, if "rarely", does not for the first arguments. loops: how many
    loops its program has. raises: the errors that are the point of a case in which no call returns.
    """
    calls = as_calls(calls or SIGNS)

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
        static = to_static(backend=backend)
        runs = (functools.partial(function, wrap) for wrap in (static, lambda f: f))
        assert_same_calls(*runs, [()])

    return test
