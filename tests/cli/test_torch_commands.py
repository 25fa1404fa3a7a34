"""The commands on PyTorch modules and on functions of tensors."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch

from vitrify import InputSpec
from vitrify.cli.arguments import parse_arguments
from vitrify.cli.comparison import first_difference
from vitrify.cli.failures import InputError

NET = """
import torch
from torch import nn

import vitrify

class Net(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(width, 4), nn.BatchNorm1d(4), nn.Dropout())

    def forward(self, x, gain=1.0):
        y = self.body(x)
        return y.relu() if x.sum() > 0 else y * gain

class Wide(Net):
    def __init__(self, width):
        super().__init__(width)

class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("count", torch.zeros(()))

    def forward(self, x):
        self.count += 1
        return {"y": [x * self.count]}

model = Net().eval()
static = vitrify.to_static(model)

def build():
    return Net().eval()

def scale(x, by):
    return x * by

@vitrify.not_to_static
def is_compiled():
    import traceback
    return any(frame.filename == "<vitrify>" for frame in traceback.extract_stack())

def differs(x):
    y = x.clone()
    if is_compiled():
        y[1, 2] += 1
    return y
"""


@pytest.fixture(autouse=True)
def net(write):
    write(NET, "net.py")


@pytest.fixture
def succeed(command):
    def succeed(*words):
        status, out, err = command(*words)
        assert (status, err) == (0, "")
        return out

    return succeed


def value_of(word, **options):
    [value] = parse_arguments([word], **options).args
    return value


@pytest.mark.parametrize("name", ["float32", "bfloat16", "float16", "int64", "bool", "complex64"])
def test_a_tensor_is_written_as_its_type_prints(name):
    dtype = getattr(torch, name)
    tensor = value_of(f"torch.{name}[2,3]")
    assert (tensor.dtype, tensor.shape) == (dtype, (2, 3))
    assert torch.equal(tensor, value_of(f"torch.{name}[2,3]"))
    assert value_of(f"torch.{name}[?,n,3]", open_sizes=True) == InputSpec([None, "n", 3], dtype)


def test_tensors_with_given_values():
    torch.save({"w": torch.ones(2)}, "given.pt")
    assert value_of("given.pt")["w"].tolist() == [1, 1]
    tokens, scalar, text = value_of("(torch.tensor([[1, 2]]), torch.float32[], 'why?[]a[]')")
    assert (tokens.tolist(), scalar.shape, text) == ([[1, 2]], (), "why?[]a[]")


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("torch.float33[2]", "torch.float33 is not a dtype"),
        ("torch.qint8[2]", "do not handle torch.qint8"),
        ("torch.float32[?]", r"the size \? is not"),
        ("torch.tensor([[1], [2, 3]])", "torch.tensor does not take this"),
        ("torch.load('x')", "expected an array"),
        ("missing.pt", "cannot read it"),
        ("module.pt", "does not hold plain tensors"),
    ],
)
def test_a_wrong_tensor_is_named(word, message):
    torch.save(torch.nn.ReLU(), "module.pt")
    with pytest.raises(InputError, match=message):
        parse_arguments([word])


@pytest.mark.parametrize(
    "name", ["model", "static", "model.forward", "Net", "Net().eval()", "build", "build()"]
)
def test_a_module_takes_tensors_for_arrays(succeed, name):
    assert "%x: torch.float32[2,4]" in succeed("show", f"net.py:{name}", "f32[2,4]")
    assert succeed("show", f"net.py:{name}", "f32[2,4]", "--as", "code").startswith("def forward")


@pytest.mark.parametrize("form", ["ir", "optimized", "tree", "fused", "explain"])
def test_show_names_modules(succeed, form):
    out = succeed("show", "net.py:model", "f32[?,4]", "--as", form)
    assert "aten.linear" in out and "body.0" in out


def test_a_function_takes_what_it_is_given(succeed):
    out = succeed("show", "net.py:scale", "torch.float64[2,?]", "torch.tensor(2)")
    assert out.startswith("program scale(%x: torch.float64[2,?], %by: torch.int64[]):")
    assert "aten" not in succeed("show", "net.py:scale", "f32[2]", "2")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("show net.py:model f32[2,4] --as llvm", "runs on PyTorch's operators"),
        ("show net.py:Wide f32[2,4]", "'width'; make an instance"),
        ("show net.py:Wide() f32[2,4]", "missing 1 required positional argument"),
        ("bench net.py:model", "model(x, gain=1.0): missing a required argument: 'x'"),
    ],
)
def test_a_wrong_target_is_named(command, words, message):
    status, _, err = command(*words.split())
    assert status == 2 and message in err and err.count("\n") == 1


def test_ops_counts_by_module_too(succeed):
    words = ["net.py:build()", "f32[2,4]", "net.py:Net().eval()", "f32[2,4]"]
    tables = json.loads(succeed("ops", *words, "--json"))
    assert tables["ops"]["aten.linear"] == tables["pairs"]["aten.linear->aten.batch_norm"] == 2
    assert tables["modules"] == {"body": 6, "body.0": 2, "body.1": 2, "body.2": 2}
    assert "Modules\n  body " in succeed("ops", *words)


def test_report_times_each_module(succeed, tmp_path):
    np.save("x.npy", np.ones((2, 4), np.float32))
    assert succeed("report", "net.py:Net().eval()", "x.npy", "--seconds", "0") == "Net.html\n"
    page = (tmp_path / "Net.html").read_text(encoding="utf-8")
    assert "a call, the best of" in page and '<td class="name">body.0</td><td class="fig' in page


@pytest.mark.parametrize("name", ["Net", "Counter"])
def test_bench_starts_both_runs_from_the_same_draws_and_buffers(succeed, name):
    found = json.loads(succeed("bench", f"net.py:{name}", "f32[8,4]", "--seconds", "0", "--json"))
    assert found["checked"] and found["eager_seconds"] > 0 and found["compiled_seconds"] > 0


def test_export_checks_a_module_on_samples_that_suit_its_indices(succeed, write):
    write("import torch\nmodel = torch.nn.Embedding(5, 3)", "table.py")
    out = succeed("export", "table.py:model", "i64[?,2]", "-o", "table.onnx")
    assert out.startswith("wrote table.onnx; it matches the eager run on 2 samples\n")


def test_bench_finds_a_difference(command):
    status, out, err = command("bench", "net.py:differs", "torch.bfloat16[2,4]", "--seconds", "0")
    assert (status, out) == (1, "") and "result[1, 2] is" in err


def test_tensors_must_have_the_same_dtype():
    found = first_difference({"y": torch.ones(2)}, {"y": torch.ones(2).double()})
    assert found.startswith("y is Tensor of torch.float64 with shape (2,)")


QUICK = ["--seconds", "0"]
COMMANDS = [
    *(["show", "--as", "explain"], ["show", "--as", "fused"], ["ops"]),
    *(["report", *QUICK], ["bench", *QUICK]),
]


def test_commands_on_arrays_do_not_import_pytorch(write):
    write("def f(x):\n    return x + 1", "plain.py")
    script = f"""
import sys
from vitrify.cli import app
for name, *options in {COMMANDS}:
    app([name, "plain.py:f", "f32[2,4]", *options], standalone_mode=False)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_export_writes_a_checked_pt2_file(command, write):
    write("def clip(x):\n    return (x / x.max(), True) if x.max() > 1 else (x, False)\n")
    status, out, _ = command("export", "user.py:clip", "torch.float32[n]", "-o", "clip.pt2")
    assert status == 0 and out.startswith("wrote clip.pt2; it matches the eager run on 3 samples")
    clipped, was_large = torch.export.load("clip.pt2").module()(torch.tensor([1.0, 4.0]))
    assert clipped.tolist() == [0.25, 1] and was_large
