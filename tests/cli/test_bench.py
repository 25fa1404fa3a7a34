import gc
import json
import subprocess
import sys
from importlib import import_module, metadata

import numpy as np
import pytest

from vitrify.inspection.durations import format_seconds

DOUBLE = "def f(x):\n    return x * 2\n"


@pytest.fixture
def bench(command):
    return lambda *words: command("bench", "--seconds", "0", *words)


def assert_matches(outcome):
    assert outcome.status == 0, outcome.err
    assert "matches the eager run" in outcome.out


def assert_fails(outcome, status, message):
    assert (outcome.status, outcome.out) == (status, "")
    assert message in outcome.err
    assert outcome.err.startswith("vitrify: ") and outcome.err.count("\n") == 1


def compile_with(monkeypatch, fake):
    monkeypatch.setattr(
        import_module("vitrify.cli.bench"), "StaticFunction", lambda f, **_: fake(f)
    )


def test_piped_output_is_plain(write):
    write(DOUBLE, "[bold]x:smile:.py")
    words = ["bench", "[bold]x:smile:.py:f", "f32[10,8]", "--seconds=0"]
    ended = subprocess.run(
        [sys.executable, "-m", "vitrify", *words], capture_output=True, text=True
    )
    assert (ended.returncode, ended.stderr) == (0, "")
    verdict, *rows = ended.stdout.splitlines()
    assert verdict == "[bold]x:smile:.py:f matches the eager run"
    labels = ["eager", "compiled", "open sizes", "compile time", "ratio"]
    assert [row.split("  ")[0] for row in rows] == labels
    assert "\x1b" not in ended.stdout


def test_version_and_help(command):
    assert command("--version") == (0, f"vitrify {metadata.version('vitrify')}\n", "")
    assert "f32[1000,8]" in command("bench", "--help").out


def test_json_is_not_mixed_with_what_the_file_prints(write, bench):
    write("print('loading')\ndef f(x):\n    print('running')\n    return x + 1\n")
    outcome = bench("user.py:f", "f64[3]", "--json")
    figures = json.loads(outcome.out)
    assert figures["ratio"] == figures["eager_seconds"] / figures["compiled_seconds"]
    assert outcome.err == "loading\n"


def test_arguments_arrive_fresh_each_time(write, bench):
    np.save("x.npy", np.arange(3))
    write("""
        def f(x, a, b, *, c):
            assert x[2] == 2 and a == -1 and b == -1e-3 and c == -2
            x += 1
    """)
    assert_matches(bench("user.py:f", "x.npy", "-1", "-1e-3", "c=-2"))


@pytest.mark.parametrize("name", ["static", "model", "model.forward", "wrapped"])
def test_kinds_of_target(write, bench, name):
    write(DOUBLE, "sibling.py")
    write("""
        from __future__ import annotations
        import dataclasses, functools, vitrify
        from sibling import f

        static = vitrify.to_static(f)

        @dataclasses.dataclass
        class Model:
            scale: float

            @vitrify.to_static
            def forward(self, x):
                return static(x) * self.scale

            def __call__(self, x):
                return self.forward(x)

        model = Model(3.0)

        def scaled(x, scale):
            return x * scale

        @functools.wraps(scaled)
        def wrapped(x):
            return scaled(x, 2.0)

        if __name__ == "__main__":
            raise SystemExit("run as a script")
    """)
    assert_matches(bench(f"user.py:{name}", "f64[4]"))


def test_a_module_of_a_package(write, bench):
    write("", "pack/__init__.py")
    write(DOUBLE, "pack/helpers.py")
    write("from .helpers import f\ndef g(x):\n    return f(x) + 1\n", "pack/top.py")
    assert_matches(bench("pack/top.py:g", "i32[4]"))


def test_a_file_named_like_a_module_in_use(write, bench):
    write(DOUBLE, "json.py")
    assert_matches(bench("json.py:f", "1.5"))
    assert sys.modules["json"] is json


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbfdef f(x):\r\n\treturn x * 2\r\n",
        b"def f(x):\r    return x * 2",
        "# coding: latin-1\ndef f(é):\n    return é * 2\n".encode("latin-1"),
    ],
)
def test_files_as_editors_save_them(folder, bench, content):
    (folder / "my file.py").write_bytes(content)
    assert_matches(bench("my file.py:f", "f64[4]"))


@pytest.mark.parametrize(
    "draw", ["np.random.normal()", "np.random.rand(3)", "random.random()", "unseeded.normal()"]
)
def test_both_runs_get_the_same_draws(write, bench, draw):
    gc.unfreeze()  # The collector lists no frozen object, and the global generators are among them.
    write(f"""
        import random
        import numpy as np
        unseeded = np.random.default_rng()
        def f(x):
            return x + {draw}
    """)
    assert_matches(bench("user.py:f", "f64[3]"))


def test_a_function_with_state_cannot_be_checked(write, bench):
    write(
        "import numpy as np\nseen = np.zeros(3)\ndef f(x):\n    seen[:] += x\n    return seen * 1"
    )
    assert_fails(bench("user.py:f", "f64[3]"), 1, "two eager runs differ")
    unchecked = bench("user.py:f", "f64[3]", "--no-check")
    assert unchecked.status == 0 and "was not checked" in unchecked.out


@pytest.mark.parametrize(
    "miscompiled, message",
    [
        (lambda x: x * 2.001, "result[0] is"),
        (lambda x: (x * 2).astype("f4"), "result is ndarray of float32"),
        (lambda x: np.multiply(x, 2, out=x), "argument 1[0] is"),
        (lambda x: 1 // 0, "compiled f raised ZeroDivisionError"),
    ],
)
def test_a_miscompilation_fails(write, bench, monkeypatch, miscompiled, message):
    write(DOUBLE)
    compile_with(monkeypatch, lambda f: miscompiled)
    assert_fails(bench("user.py:f", "f64[3]"), 1, message)


def test_a_result_that_is_shared_between_runs_is_still_compared(write, bench, monkeypatch):
    write("import numpy as np\nout = np.zeros(3)\ndef f(x):\n    out[:] = x\n    return out")
    compile_with(monkeypatch, lambda f: lambda x: f(-x))
    assert_fails(bench("user.py:f", "f64[3]"), 1, "differs from the eager run: result[0]")


@pytest.mark.parametrize(
    "words, message",
    [
        (["user.py"], "not of the form FILE.py:FUNCTION"),
        (["user.py:"], "not of the form FILE.py:FUNCTION"),
        (["absent.py:f"], "cannot read absent.py: No such file"),
        ([".:f"], "cannot read ."),
        (["user.py:solv"], "user.py has no 'solv'; did you mean 'solve'?"),
        (["user.py:other"], "it has solve"),
        (["user.py:SIZE"], "is of type int, not a function"),
        (["user.py:solve"], "solve(x, n=1): missing a required argument: 'x'"),
        (["user.py:solve", "1", "2", "3"], "too many positional arguments"),
        (["user.py:solve", "[/red]"], "argument '[/red]'"),
        (["--fast", "user.py:solve"], "no option --fast"),
    ],
)
def test_wrong_words(write, bench, words, message):
    write("SIZE = 3\ndef solve(x: float, n=1):\n    return x\n")
    assert_fails(bench(*words), 2, message)


@pytest.mark.parametrize(
    "source, status, message",
    [
        ("x = 1\ndef f(:\n", 2, "raised SyntaxError: invalid syntax (at user.py:2)"),
        ("import not_there\n", 2, "No module named 'not_there' (at user.py:1)"),
        ("raise SystemExit(0)\n", 2, "importing user.py raised SystemExit"),
        ("def f():\n    raise KeyError\n", 1, "f raised KeyError (at user.py:2)"),
        ("def f():\n    raise OSError('[/b]\\nmore')\n", 1, "OSError: [/b] more (at user.py:2)"),
    ],
)
def test_code_that_raises(write, bench, source, status, message):
    write(source)
    assert_fails(bench("user.py:f"), status, message)


def test_pythons_share_is_not_passed_off_as_compiled(write, bench):
    write("""
        def f(x):
            return x[1:].base
    """)
    with pytest.warns(UserWarning, match="user.py:2"):
        outcome = bench("user.py:f", "f64[3]")
    assert outcome.status == 0 and "f runs as Python" in outcome.out


def test_eager_is_not_passed_off_as_compiled(write, bench, monkeypatch):
    write(DOUBLE)
    monkeypatch.setenv("VITRIFY_DISABLE", "1")
    assert_fails(bench("user.py:f", "1"), 2, "VITRIFY_DISABLE")


@pytest.mark.parametrize(
    "seconds, text", [(1234, "1230 s"), (0.9999, "1 s"), (0.01234, "12.3 ms"), (5e-8, "50 ns")]
)
def test_units(seconds, text):
    assert format_seconds(seconds) == text
