"""`vitrify export` and `vitrify run`."""

import functools
import importlib.util
import os
from importlib.util import find_spec

import numpy as np
import pytest
from support import assert_same, to_static

import vitrify

SOURCE = """
    from collections import namedtuple
    import numpy as np

    W = np.arange(6.0).reshape(3, 2)
    Scores = namedtuple("Scores", "best all")

    def layer(x, steps, *, gain=2.0):
        for _ in range(steps):
            x = np.tanh(x * gain)
        return x @ W

    def structured(x, state):
        sums, rows, pairs = [], [], []
        for i in range(len(x)):
            sums.append(x[i].sum())
            rows.append(x[i] * 2)
            pairs.append((i, x[i, 0]))
        state["total"][:] += x.sum(axis=0)
        return {"scores": Scores(x.max(), sums), "rows": rows, "none": None, "more": [pairs, 3]}

    def noisy(x):
        print(x)
        return x

    def picky(x):
        if x.min() < 1:
            raise ValueError("too small")
        return x

    def square_only(x):
        return x @ x
"""

needs_runtime = pytest.mark.skipif(not find_spec("onnxruntime"), reason="needs ONNX Runtime")
both_formats = pytest.mark.parametrize(
    "file", ["model.vit", pytest.param("model.onnx", marks=needs_runtime)]
)


@pytest.fixture(autouse=True)
def _source(write):
    write(SOURCE)


def assert_failed(outcome, status, *words):
    assert (outcome.status, outcome.out) == (status, "")
    assert outcome.err.count("\n") == 1
    assert all(word in outcome.err for word in words), outcome.err


@both_formats
def test_exports_and_verifies_several_sizes(command, file):
    outcome = command("export", "user.py:layer", "f64[n,3]", "2", "gain=0.5", "-o", file)
    assert outcome.out.startswith(f"wrote {file}; it matches the eager run on 4 samples\neager ")
    assert "\nexported " in outcome.out and (outcome.status, outcome.err) == (0, "")
    assert sorted(os.listdir()) == [file, "user.py"]


@both_formats
def test_verifies_structured_results_and_written_arguments(command, file):
    outcome = command("export", "user.py:structured", "f32[n,m]", "{'total': f32[m]}", "-o", file)
    assert outcome.status == 0, outcome.err


@both_formats
def test_samples_that_the_function_rejects_must_fail_in_the_model_too(command, file):
    assert "on 3 samples" in command("export", "user.py:square_only", "f64[n,m]", "-o", file).out
    assert_failed(command("export", "user.py:picky", "f64[n]", "-o", file), 1, "too small")
    assert (
        "not checked" in command("export", "user.py:picky", "f64[n]", "-o", file, "--no-verify").out
    )


@both_formats
def test_a_refusal_keeps_the_old_file(command, folder, file):
    (folder / file).write_text("old")
    outcome = command("export", "user.py:noisy", "f64[3]", "-o", file)
    assert outcome.status == 1 and "user.py:22" in outcome.err and "Way out" in outcome.err
    assert (folder / file).read_text() == "old" and len(os.listdir()) == 2


@both_formats
def test_a_mismatch_at_one_size_keeps_the_old_file(command, write, folder, monkeypatch, file):
    def wrong_for_long_arrays(x):
        return x + (len(x) > 10)

    write("def same(x):\n    return x + 0")
    wrong = to_static(wrong_for_long_arrays).program(vitrify.InputSpec(["n"], "f8"))
    for method in ("save", "to_onnx"):
        writer = functools.partial(getattr(vitrify.Program, method), wrong)
        monkeypatch.setattr(vitrify.Program, method, staticmethod(writer))
    (folder / file).write_text("old")
    outcome = command("export", "user.py:same", "f64[n]", "-o", file)
    assert_failed(outcome, 1, "differs from the eager run with n=16", "nothing was written")
    assert (folder / file).read_text() == "old" and len(os.listdir()) == 2


@pytest.mark.parametrize(
    ("missing", "advice"), [("onnx", "vitrify[onnx]"), ("onnxruntime", "--no-verify")]
)
def test_says_what_to_install(command, monkeypatch, missing, advice):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if n == missing else find(n))
    assert_failed(command("export", "user.py:layer", "f64[2,3]", "1", "-o", "m.onnx"), 1, advice)


@pytest.mark.parametrize(
    ("file", "cause"), [("model.txt", ".onnx or .vit"), ("nowhere/model.vit", "no folder")]
)
def test_bad_destinations(command, file, cause):
    assert_failed(command("export", "user.py:layer", "f64[2,3]", "1", "-o", file), 2, file, cause)


@pytest.mark.parametrize(
    "words",
    [
        "run model.vit x.npy -o x.npy",
        "run model.vit x=x.npy -o link.onnx",
        "run model.vit x.npy -o ./model.vit",
        "export user.py:layer x.npy 2 -o link.onnx --no-verify",
        "export user.py:layer f64[n,3] 2 -o header.o",
        "report user.py:layer x.npy 2 -o x.npy",
        "report user.py:layer x.npy 2 -o user.py",
        "report importer.py:layer x.npy 2 -o user.py",
    ],
)
def test_no_command_writes_over_what_it_reads(command, write, folder, words):
    write("from user import layer", "importer.py")
    command("export", "user.py:layer", "f64[n,3]", "2", "-o", "model.vit", "--no-verify")
    np.save("x.npy", np.ones((2, 3)))
    (folder / "link.onnx").symlink_to("x.npy")
    (folder / "header.h").hardlink_to("user.py")
    before = {file: file.read_bytes() for file in folder.glob("*.*")}
    assert_failed(command(*words.split()), 2, "would overwrite")
    assert {file: file.read_bytes() for file in folder.glob("*.*")} == before


def test_a_report_has_no_folder_and_no_text_of_a_factory(command, write, folder):
    lines = [
        "def make():",
        "    secret = 'sesame'",
        "    def pick(x):",
        "        return x[int(x[1])]",
    ]
    write("\n".join([*lines, "    return pick", "pick = make()"]), "factory.py")
    np.save("x.npy", np.ones(3))
    assert command("report", "factory.py:pick", "x.npy", "-o", "page.html").status == 0
    page = (folder / "page.html").read_text(encoding="utf-8")
    assert "int(x[1])" in page
    assert "sesame" not in page and str(folder) not in page


def test_runs_without_the_source(command, folder):
    command("export", "user.py:layer", "f64[n,3]", "2", "-o", "model.vit", "--no-verify")
    (folder / "user.py").unlink()
    x = np.linspace(0, 1, 12).reshape(4, 3)
    np.save("x.npy", x)
    for words in (["x.npy"], ["x.npy", "2"], ["steps=2", "x=x.npy"]):
        outcome = command("run", "model.vit", *words, "-o", "out.npz")
        assert outcome.status == 0 and outcome.out.split() == ["output", "float64", "(4,", "2)"]
        with np.load("out.npz") as found:
            wanted = np.tanh(np.tanh(x * 2) * 2) @ np.arange(6.0).reshape(3, 2)
            assert_same(found["output"], wanted)


def test_run_writes_leaves_and_then_written_arguments(command):
    def accumulate(x, total):
        total += x.sum()
        return {"sums": [value + 1 for value in x], "nothing": None, "count": len(x)}

    x, total = np.arange(3.0), np.ones(2)
    to_static(accumulate).program(x, total).save("model.vit")
    np.save("x.npy", x), np.save("total.npy", total)
    assert command("run", "model.vit", "x.npy", "total.npy", "-o", "out.npz").status == 0
    with np.load("out.npz") as found:
        listed = {name: found[name].tolist() for name in found}
    assert listed == {"output_0": [1, 2, 3], "output_1": 3, "total_final": [4, 4]}


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["model.vit"], 2, "needs an argument for x"),
        (["model.vit", "f32[3]"], 2, "x is f32[3], but the program takes f64[?]"),
        (["model.vit", "f64[3]", "1"], 2, "number of arguments"),
        (["model.vit", "f64[3]"], 1, "ValueError: too small"),
        (["model.vit", "absent.npy"], 2, "absent.npy"),
        (["absent.vit", "f64[3]"], 2, "absent.vit"),
        (["cut.vit", "f64[3]"], 2, "cut.vit: it is cut short"),
        (["user.py", "f64[3]"], 2, "not a saved program"),
    ],
)
def test_run_fails_in_one_line(command, folder, words, status, cause):
    command("export", "user.py:picky", "f64[n]", "-o", "model.vit", "--no-verify")
    (folder / "cut.vit").write_bytes((folder / "model.vit").read_bytes()[:-1])
    assert_failed(command("run", *words, "-o", "out.npz"), status, cause)
    assert not (folder / "out.npz").exists()


FRAMER = """
    import numpy as np

    class Framer:
        def __init__(self):
            self.level = 0.0

        def push(self, x):
            frames = np.lib.stride_tricks.sliding_window_view(x, 256)[::128]
            self.level = self.level / 2 + frames.max()
            return frames.sum(1) + self.level

    push = Framer().push
"""


@both_formats
def test_a_routine_with_state_that_needs_long_input(command, write, file):
    write(FRAMER, "framer.py")
    export = functools.partial(command, "export", "framer.py:push", "f64[n]", "-o", file)
    assert "on 1 sample" in export().out
    np.save("short.npy", np.ones(9))
    assert "on 1 sample" in export("--sample", "f64[300]").out
    assert_failed(export("--sample", "short.npy"), 1, "cannot be verified")
    assert_failed(export("--sample", "f64[9]", "--sample", "f64[9]"), 2, "2 times")


def test_an_object_file_from_a_package(command, write, folder):
    write("from .core import f", "tools/__init__.py")
    write("GAIN = 2", "tools/gains.py")
    write("from .gains import GAIN\n\ndef f(x):\n    return x * GAIN", "tools/core.py")
    for target in ("tools/core.py:f", "tools.core:f", "tools:f"):
        assert command("export", target, "f64[n]", "-o", "gain.o").status == 0
    assert "int gain(const vitrify_array *x," in (folder / "gain.h").read_text()
    assert_failed(command("export", "tools:f", "f64[n]", "-o", "a-b.o"), 2, "C function")


def test_a_saved_program_streams(command, write, folder):
    write(
        "class Total:\n    level = 0.0\n    def add(self, x):\n"
        "        self.level += x.sum()\n        return self.level\n"
        "total = Total()\ntotal.level = 1.0",
        "total.py",
    )
    np.save(folder / "x.npy", np.ones(3))
    assert command("export", "total.py:total.add", "f64[3]", "-o", "0.vit").status == 0
    for at in (0, 1):
        assert (
            command("run", f"{at}.vit", "x.npy", "-o", "y.npz", "--save", f"{at + 1}.vit").status
            == 0
        )
        assert np.load(folder / "y.npz")["output"] == 4 + 3 * at
    assert command("run", "1.vit", "x.npy", "-o", "y.npz", "--save", "1.vit").status == 2


def test_an_object_file_is_checked(command, write, folder):
    write("def f(x, gain):\n    x[0] = gain\n    return x @ x.T, x.sum() > 0", "good.py")
    assert "matches the" in command("export", "good.py:f", "f64[n,m]", "0.5", "-o", "f.o").out
    write("import numpy as np\n\ndef g(x):\n    return np.fft.fft(x * np.nan).real", "odd.py")
    assert_failed(command("export", "odd.py:g", "f64[n]", "-o", "g.o"), 1, "differs from the eager")
    assert not list(folder.glob("g.*"))


def test_a_saved_program_is_timed_and_reported(command, folder):
    command("export", "user.py:layer", "f64[n,3]", "2", "-o", "layer.vit")
    assert "compile time" in command("bench", "layer.vit", "f64[9,3]", "--seconds=0").out
    for arguments in ([], ["f64[9,3]", "--seconds=0"]):
        assert command("report", "layer.vit", *arguments) == (0, "layer.html\n", "")
        assert "tanh" in (folder / "layer.html").read_text()
