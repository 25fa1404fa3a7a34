"""`show`, `ops`, `flatten`, `aliases` and `report`."""

import io
import json
import re
import sys

import numpy as np
import pytest
from onnx import TensorProto, helper
from support import to_static

from vitrify.cli import main

SOURCE = """
    import numpy as np
    print("loading")

    def layer(x, gain=2):
        return np.tanh(np.exp(x)) * gain  # squash

    def failing(x):
        return x[int(x[0]) + 99]
"""


@pytest.fixture(autouse=True)
def user_file(write):
    write(SOURCE)


@pytest.mark.parametrize(
    "form, part",
    [
        ("code", "exp_var = np.exp(x)"),
        ("ir", "program layer(%x: f32[?,8])"),
        ("tree", "Lambda(x)"),
        ("optimized", "= tanh(%0)"),
        ("fused", "Compiled(kernel 1: exp, tanh, multiply)"),
        ("explain", "kernel 1 (vectorised"),
        ("llvm", "define "),
        ("asm", "call:"),
    ],
)
def test_show(command, form, part):
    status, out, err = command("show", "user.py:layer", "f32[n,8]", "-3", "--as", form)
    assert (status, err) == (0, "loading\n") and part in out and "\x1b" not in out


def test_a_terminal_gets_colour_and_the_same_text(command, monkeypatch):
    plain = command("show", "user.py:layer", "--as", "code").out
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    styled = command("show", "user.py:layer", "--as", "code").out
    assert "\x1b[" in styled and re.sub(r"\x1b\[[\d;]*m", "", styled) == plain


def write_model(file):
    def graph(nodes, output):
        result = helper.make_tensor_value_info(output, TensorProto.FLOAT, [])
        return helper.make_graph(nodes, "graph", [], [result])

    arms = {
        "then_branch": graph([helper.make_node("Mul", ["h", "h"], ["t"])], "t"),
        "else_branch": graph([helper.make_node("Relu", ["h"], ["t"])], "t"),
    }
    nodes = [
        helper.make_node("Constant", [], ["c"], value_float=1.0),
        helper.make_node("Relu", ["c"], ["h"]),
        helper.make_node("If", ["flag"], ["y"], **arms),
        helper.make_node("Gelu", ["y", ""], ["z"], domain="custom"),
    ]
    file.write_bytes(helper.make_model(graph(nodes, "z")).SerializeToString())


def test_ops_sums_functions_and_models(command, folder):
    write_model(folder / "m.onnx")
    words = "user.py:layer", "f64[n]", "m.onnx", "user.py:layer", "1.5", "gain=-1"
    assert json.loads(command("ops", *words, "--json").out) == {
        "ops": {"exp": 2, "tanh": 2, "multiply": 2, "Relu": 2, "If": 1, "Mul": 1, "custom.Gelu": 1},
        "pairs": {
            **{"exp->tanh": 2, "tanh->multiply": 2},
            **{"Relu->Mul": 2, "Relu->Relu": 1, "If->custom.Gelu": 1},
        },
        "fused": {"exp->tanh": 1, "tanh->multiply": 1},
    }


def test_ops_draws_bars(command):
    rows = command("ops", "user.py:layer", "f64[n]", "--top", "1").out.split("\n")
    bar = "#" * 24
    assert rows == [
        "Ops",
        f"  exp        1  {bar}",
        "",
        "Pairs",
        f"  exp->tanh  1  {bar}  1 fused",
        "",
    ]


def test_saved_programs(command, folder):
    to_static(lambda x: np.tanh(x.mean(0)) + 1).program(np.ones((9, 9))).save("p.vit")
    counts = json.loads(command("ops", "p.vit", "p.vit", "--json").out)
    assert counts["ops"] == {"mean": 2, "tanh": 2, "add": 2} and counts["fused"]["tanh->add"] == 2
    explanation = command("show", "p.vit", "--as", "explain").out
    assert "tanh, add" in explanation and "lambda x" not in explanation


def test_flatten(command, write):
    write("# top\nx = f(g( 1 ))\n\nclass Net:\n    def run(self):\n        return f(g(2))\n")
    assert command("flatten", "user.py", "--only", "Net.run").out == (
        "# top\nx = f(g( 1 ))\n\nclass Net:\n    def run(self):\n"
        "        g_var = g(2)\n        return f(g_var)\n"
    )
    assert command("flatten", "user.py", "--only", "run", "--diff").out.endswith(
        "-        return f(g(2))\n+        g_var = g(2)\n+        return f(g_var)\n"
    )
    write("x = 1")
    assert command("flatten", "user.py", "--diff") == (0, "", "")


@pytest.mark.parametrize(
    "header, encoding, newline",
    [("", "utf-8-sig", "\r\n"), ("", "utf-8", "\r"), ("# coding: cp1252\n", "cp1252", "\r\n")],
)
def test_flatten_reads_what_python_reads(monkeypatch, capsysbinary, header, encoding, newline):
    source = f"{header}é = len(str('€é'))".replace("\n", newline) + newline
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(source.encode(encoding))))
    with pytest.raises(SystemExit, match="0"):
        main(["flatten", "-"])
    flat, names = capsysbinary.readouterr().out, {}
    exec(flat, names)
    assert names["é"] == 2 and b"str_var" in flat


def test_aliases(command, write):
    write("from kit.core import run, run as go", "kit/__init__.py")
    write("def run(): ...\ndef stop(): ...", "kit/core.py")
    write("exit(1)", "kit/script.py")
    status, out, err = command("aliases", "kit")
    assert (status, out) == (0, "kit.core.run\tkit.run,kit.go\nkit.core.stop\tkit.core.stop\n")
    assert "skipped kit.script" in err
    for words in (["kit.go"], ["kit", "go"], ["kit", "kit.core.run"]):
        assert command("aliases", *words).out == "kit.core.run\tkit.run,kit.go\n"
    assert json.loads(command("aliases", "kit.go", "--avoid", "kit.run", "--json").out) == [
        {"real": "kit.core.run", "recommended": "kit.go", "others": ["kit.run"]}
    ]
    status, _, err = command("aliases", "kit.runn")
    assert status == 1 and "did you mean kit.run?" in err


def test_report(command, folder):
    assert command("report", "user.py:layer", "f32[99]", "--seconds", "0").out == "layer.html\n"
    assert "the best of 3" in (folder / "layer.html").read_text(encoding="utf-8")
    assert command("report", "user.py:layer", "f32[n]", "-o", "open.html").status == 0
    assert "Nothing was run" in (folder / "open.html").read_text(encoding="utf-8")
    status, _, err = command("report", "user.py:failing", "f32[9]")
    assert status == 1 and "IndexError" in err and "user.py:8" in err
    assert not (folder / "failing.html").exists()


@pytest.mark.parametrize(
    "words, cause",
    [
        ("show user.py:layer", "missing a required argument"),
        ("show user.py:layer 1.0 --as picture", "picture"),
        ("show none.vit", "none.vit"),
        ("show junk.vit", "junk.vit"),
        ("show junk.vit --as code", "has no source"),
        ("ops junk.onnx", "not an ONNX model"),
        ("ops empty.onnx", "not an ONNX model"),
        ("ops none.onnx", "cannot read none.onnx"),
        ("ops junk.onnx 3", "takes no arguments"),
        ("ops user.py:layer 1.0 --jsn", "no option --jsn"),
        ("ops notes.txt", "FILE.py:FUNCTION"),
        ("flatten none.py", "cannot read none.py"),
        ("flatten bad.py", "bad.py:2: SyntaxError"),
        ("flatten latin.py", "latin.py"),
        ("flatten user.py --only nothing", "failing, layer"),
        ("aliases no_such_package.name", "no package named 'no_such_package'"),
        ("aliases bad", "SyntaxError"),
        ("aliases ../x", "not the name of a package"),
        ("report user.py:layer f32[n] -o none/page.html", "cannot write none/page.html"),
        ("report user.py:layer f32[n] -o user.py", "would overwrite"),
    ],
)
def test_bad_input(command, folder, words, cause):
    files = {"junk.vit": b"junk", "junk.onnx": b"junk", "empty.onnx": b""}
    files |= {"bad.py": b"x = 1\ny = (\n", "latin.py": b"\n\n\nx = '\xe9'\n"}
    for name, content in files.items():
        (folder / name).write_bytes(content)
    status, out, err = command(*words.split())
    assert (status, out) == (2, "") and cause in err
