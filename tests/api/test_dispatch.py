"""When a static function compiles, and when it runs eagerly."""

import concurrent.futures
import gc
import inspect
import os
import subprocess
import sys
import warnings
import weakref

import numpy as np
import pytest
from support import MIXED, assert_same, rand, to_static

import vitrify
from vitrify.api import dispatch

static = to_static(backend="reference")


def compilations(function):
    return function._dispatcher.count


def runs_eagerly(function, *args):
    entered = []
    sys.setprofile(lambda frame, event, _: entered.append(frame.f_code))
    try:
        function(*args)
    finally:
        sys.setprofile(None)
    return any(code is function.__wrapped__.__code__ for code in entered)


def test_floats_and_array_values_never_recompile():
    scale = static(lambda x, rate: x * rate if x[0] > 0 else x)
    for rate in (0.1, -2.0, float("nan")):
        assert_same(scale(MIXED * rate, rate), scale.__wrapped__(MIXED * rate, rate))
    assert compilations(scale) == 1


def test_sizes_and_ints_open_when_they_first_change():
    head = static(lambda x, n: x[:n].sum() / len(x))
    for size in (4, 7, 1, 0, 30, 4):
        with np.errstate(all="ignore"):
            assert_same(head(rand(size), size // 2), head.__wrapped__(rand(size), size // 2))
    assert compilations(head) == 2


def test_a_global_number_opens_when_it_first_changes():
    scale = 1.0
    apply = static(lambda x: x * scale)
    for scale in (1.0, 2.0, 3.0, -0.0):
        assert_same(apply(MIXED), MIXED * scale)
    assert compilations(apply) == 2


def test_recompiling_without_end_names_the_guard(monkeypatch):
    monkeypatch.setattr(dispatch, "RECOMPILATIONS", 5)
    total = static(lambda x, parts: sum(parts, x))
    with pytest.raises(vitrify.StagingError, match="5 times, mostly because `parts` keeps"):
        for count in range(9):
            total(MIXED, (MIXED,) * count)
    assert_same(total(MIXED, (MIXED,)), MIXED * 2)


def halve(x):
    return x if x.max() < 1 else halve(x / 2)


def test_enable_to_static_switches_compiled_functions_too():
    double = static(lambda x: x * 2)
    double(MIXED)
    vitrify.enable_to_static(False)
    try:
        assert runs_eagerly(double, MIXED)
    finally:
        vitrify.enable_to_static(True)
    assert not runs_eagerly(double, MIXED)


def test_environment_variable_disables_compiling(monkeypatch):
    monkeypatch.setenv("VITRIFY_DISABLE", "1")
    assert_same(static(halve)(MIXED), halve(MIXED))


def test_numpy_set_to_raise_is_refused_not_ignored():
    invert = static(lambda x: 1 / x)
    with np.errstate(divide="ignore"):
        assert_same(invert(np.zeros(1)), np.array([np.inf]))
    with np.errstate(divide="raise"), pytest.raises(vitrify.StagingError, match="floating-point"):
        invert(np.zeros(1))
    assert compilations(invert) == 1


def test_threads_that_arrive_together_compile_once():
    square = to_static(lambda x: x * x)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        for result in pool.map(square, [MIXED] * 32):
            assert_same(result, MIXED * MIXED)
    assert compilations(square) == 1


@pytest.mark.parametrize("backend", ["reference", None])
def test_arguments_are_not_kept(backend):
    function = to_static(lambda pair: pair["x"] * 2, backend=backend)
    x = rand(5)
    gone = weakref.ref(x)
    function({"x": x})
    del x
    gc.collect()
    assert gone() is None


def test_it_looks_like_the_function():
    def affine(x, /, scale=2.0, *, shift=1):
        """Scales, then shifts."""
        return np.abs(x * scale) + shift

    compiled = to_static(affine)
    assert compiled.__wrapped__ is affine
    assert (compiled.__name__, compiled.__doc__) == ("affine", affine.__doc__)
    assert inspect.signature(compiled) == inspect.signature(affine)
    assert "mul_var = x * scale" in compiled.code
    with pytest.raises(TypeError, match="unexpected keyword"):
        compiled(MIXED, offset=1)


def test_not_to_static_runs_on_every_call_and_binds():
    class Log:
        seen = 0

        @vitrify.not_to_static
        def add(self, value):
            self.seen += 1
            return [value]

    log = Log()
    function = to_static(lambda x: log.add(x.sum())[0] * 2)
    for _ in range(3):
        assert_same(function(MIXED), MIXED.sum() * 2)
    assert log.seen == 3


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: to_static(3), TypeError),
        (lambda: vitrify.not_to_static("f"), TypeError),
        (lambda: to_static(abs, backend="cuda"), ValueError),
    ],
)
def test_wrong_use_is_named(make, error):
    with pytest.raises(error, match="callable|backend"):
        make()


def test_context_manager_decorator_warns_once():
    import contextlib

    @contextlib.contextmanager
    def announced():
        print("in")
        yield

    @announced()
    def helper(x):
        return x + 1

    line = helper.__wrapped__.__code__.co_firstlineno
    function = static(lambda x: helper(helper(x)))
    with pytest.warns(UserWarning) as caught:
        function(MIXED), function(rand(2))
    (message,) = (str(warning.message) for warning in caught)
    assert message.startswith("A context manager decorator is used: `announced`")
    assert f"test_dispatch.py:{line}" in message and "ONNX" in message


def test_context_manager_that_is_compiled_away_does_not_warn():
    function = static(np.errstate(divide="ignore")(lambda x: 1 / x))
    with warnings.catch_warnings(action="error"):
        assert_same(function(np.zeros(1)), np.array([np.inf]))


def test_import_loads_neither_llvm_nor_extras():
    code = (
        "import sys, vitrify; vitrify.to_static(abs);"
        "print([m for m in ('llvmlite', 'scipy', 'typer', 'onnx', 'torch') if m in sys.modules])"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ
    )
    assert done.stdout.strip() == "[]", done.stderr


@pytest.mark.parametrize(
    "equals",
    [
        (frozenset([1]), frozenset([1.0])),
        (range(1), range(0, 1, 5)),
        (complex(1, 0.0), complex(1, -0.0)),
        ({(1,): 0}, {(True,): 0}),
        ({0.0: 0}, {-0.0: 0}),
        ({"a": 0}, {np.str_("a"): 0}),
    ],
    ids=repr,
)
def test_equal_arguments_that_can_be_told_apart(equals):
    def shown(thing):
        return repr(list(thing) if isinstance(thing, dict) else thing)

    compiled = static(shown)
    assert list(map(compiled, equals)) == list(map(shown, equals))
