"""Looking into programs that hold tensors."""

import re

import numpy as np
import pytest
import torch
from support import to_static
from support.models import CASES
from support.reports import report_of
from support.tensors import SAMPLES, assert_same_calls, noise
from torch import nn

import vitrify
from vitrify import InputSpec
from vitrify.inspection.module_paths import condensed, listed
from vitrify.ir import verify

X = noise(3, 4)


def program_of(function, *args):
    return to_static(function).program(*(args or (X,)))


def case(name):
    module, calls = CASES[name]()
    return program_of(module, *calls[0])


def notes_of(program):
    """What `explain` says of each line, by the line's text."""
    notes, line = {}, None
    for row in program.explain().splitlines():
        if found := re.match(r" *\d+  (.*)", row):
            line = notes.setdefault(found[1], [])
        elif row.startswith(" " * 9):
            line.append(row.strip())
    return notes


def pairs_of(function):
    pairs = vitrify.op_frequency(program_of(function)).pairs
    return {name.replace("aten.", ""): count for name, count in pairs}


@pytest.mark.parametrize("name", CASES)
def test_every_view_of_a_model_names_each_of_its_ops(name):
    module, calls = CASES[name]()
    program = program_of(module, *calls[0])
    optimized = program.optimized()
    verify(optimized._graph)
    fitting = [call for call in calls if [a.shape for a in call] == [a.shape for a in calls[0]]]
    assert_same_calls(optimized, module, fitting)
    counts = {op: n for op, n in vitrify.op_frequency(program).ops if op.startswith("aten.")}
    assert f": {sum(counts.values())} tensor ops" in program.explain()
    page = report_of(module, *calls[0])
    for text in (str(program), str(optimized), program.tree(), optimized.tree()):
        assert {op: len(re.findall(rf"{op}\b", text)) for op in counts} == counts
    for text in (program.explain(), program._repr_html_(), page):
        assert all(op in text for op in counts)
        assert not re.search("kernel|llvm", re.sub(r"(?s)<(style|script).*?</\1", "", text))


def test_subscripts_print_as_they_are_written():
    def f(x, i):
        x[..., None, ::2] = 0.0
        return x[i, 1:], x[:, :2], x[[0, 1]], x[()]

    text = str(program_of(f, X, torch.tensor([0])))
    for part in ("(%x[..., None, ::2], 0.0)", "%x[%i, 1:]", "%x[:, :2]", "%x[[0, 1]]", "%x[()]"):
        assert part in text


def test_each_op_has_the_path_of_its_module():
    program = case("nested_gates")
    assert re.search(r"aten.layer_norm.*, blocks\.1\.body\.1\n", str(program))
    assert "aten.layer_norm in blocks.1.body.1" in program.tree()
    assert "in blocks.1.body.1</title>" in program._repr_html_()
    assert "fused in blocks.{0,1}.body.1: aten.layer_norm" in program.explain()
    assert "in GatedBlock.forward" in program.explain()
    assert repr(program) == "<vitrify.Program NestedGates(%x: torch.float32[1,4])>"


def test_repeated_layers_are_written_once():
    paths = ["h.0.mlp.0", "h.1.mlp.0", "h.2.mlp.0", "h.4.ln_1", "h.10.ln_1", "fc1", "fc2", "3"]
    assert condensed(paths) == ["h.{0..2}.mlp.0", "h.{4,10}.ln_1", "fc1", "fc2", "3"]
    assert listed(f"h.{i}.{end}" for i in range(3) for end in ("q", "k")) == "h.{0..2}.{q, k}"
    assert listed("abcdef") == "a, b, c, d and 2 more"


def test_many_settings_are_cut_short_with_the_arguments_first():
    class Deep(nn.Sequential):
        def forward(self, x, gain):
            return super().forward(x) * gain

    model = Deep(*(nn.Dropout(i / 100) for i in range(30))).eval()
    rows = [row.strip() for row in program_of(model, X, 3).explain().splitlines()]
    assert rows[3:5] == ["training = False in 30 modules", "gain = 3"]
    assert rows[23] == "and 13 more values"


def test_pairs_follow_writes_through_views():
    def f(x):
        h = x.tanh()
        row = h[0]
        row.mul_(2)
        other = h.clone()
        other += 1
        return h.exp(), row.sin()

    wanted = [
        "tanh->select",
        "select->mul_",
        "mul_->clone",
        "clone->add_",
        "mul_->exp",
        "mul_->sin",
    ]
    assert pairs_of(f) == dict.fromkeys(wanted, 1)


def test_pairs_follow_a_write_to_a_later_operand():
    def f(x):
        out = torch.empty(3, 4)
        torch.add(x.sin(), 1, out=out)
        return out.exp()

    assert pairs_of(f) == {"sin->add": 1, "empty->add": 1, "add->exp": 1}


def test_pairs_follow_branches_loops_and_lists():
    def f(x):
        h = x.sin() if x.any() else x.cos()
        rows = []
        for _ in range(5):
            h = h * h
            rows.append(h)
        return torch.stack(rows)

    squares = {"sin->mul": 2, "cos->mul": 2, "mul->mul": 2}
    assert pairs_of(f) == {"any->is_nonzero": 1, **squares, "mul->stack": 1}


def test_a_call_that_is_staged_once_for_each_flag_is_no_further_op():
    def f(x):
        return torch.argsort(x, descending=bool(x.any())).neg()

    assert pairs_of(f) == {"any->is_nonzero": 1, "argsort->neg": 1}


def test_a_tree_inlines_nothing_twice_or_past_a_write():
    def f(x):
        before = x.sin()
        x.add_(1)
        h = x.cos()
        return h * h + before

    tree = program_of(f).tree()
    assert tree.count("aten.cos") == 1
    assert re.search(r"%0=Call aten.sin(?s:.*)aten.add_", tree)


@vitrify.not_to_static
def note(x):
    print(x)


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale, self.is_loud = 3, True

    def forward(self, x):
        if x.sum() > 0:
            return x
        if self.is_loud:
            note(x)
        for shift in (1, 2):
            x = x + shift
        while x.max() < 10:
            if self.scale:
                x *= self.scale
        with torch.no_grad():
            kept = x[x > 0]
        first = x[int(kept[0]) * 0]
        assert first.any()
        return kept * np.exp(first.numpy()).sum().item()


def test_explain_says_what_each_line_became():
    assert "fused: aten.sum, aten.gt, aten.is_nonzero" in program_of(Mixed()).explain()
    program = to_static(Mixed(), backend="reference").program(X)
    notes = notes_of(program)
    assert notes["if x.sum() > 0:"] == [
        "staged branch: each run decides",
        "PyTorch: aten.sum, aten.gt, aten.is_nonzero",
        "aten.is_nonzero reads a tensor back into Python",
    ]
    assert notes["note(x)"] == ["host call: note runs in Python"]
    assert notes["for shift in (1, 2):"][0].startswith("unrolled loop")
    assert notes["while x.max() < 10:"][0].startswith("staged loop")
    assert notes["x *= self.scale"][1] == "aten.mul_ writes in place"
    assert notes["kept = x[x > 0]"] == [
        "PyTorch under no_grad(): aten.gt, aten.index",
        "aten.index gives a size that the data decides",
    ]
    assert "aten.item reads a tensor back into Python" in notes["first = x[int(kept[0]) * 0]"]
    assert notes["assert first.any()"][-1] == "can raise AssertionError"
    assert "NumPy, op by op: exp, sum" in list(notes.values())[-1]
    assert "staged branch" not in str(notes.get("if self.is_loud:"))
    assert "\n  self.is_loud = True\n" in program.explain()


def test_a_known_test_is_no_staged_branch():
    def f(x, doubles):
        if doubles:
            x = x * 2
        while x.max() < 10:
            if doubles:
                x = x.exp()
        return x

    program = program_of(f, X, True)
    assert notes_of(program)["if doubles:"] == ["decided while staging"]
    assert "staged branch" not in program.explain()


def test_explain_leaves_out_what_is_pytorchs_own_business():
    text = case("nan_guard").explain()
    settings = text.partition("Specialised on\n")[2].partition("models.py")[0]
    assert [row.split(":")[0] for row in settings.split("\n  ")] == [
        "  x",
        "self.linear.weight",
        "self.linear.bias",
    ]


def test_optimizing_keeps_what_raises_writes_or_draws():
    def f(x):
        size = x.shape[0] + 0
        x[4]
        torch.rand(2)
        x.view(-1)[0] = 1
        return x.sum() if size else x.mean()

    optimized = program_of(f, InputSpec([None, 4], torch.float32)).optimized()
    assert "add(" not in str(optimized)
    assert_same_calls(optimized, f, SAMPLES)


def test_the_report_counts_the_calls_of_each_op():
    def f(x):
        for _ in range(7):
            x = x.tanh()
        return x.exp() if x.isnan().any() else x

    page = report_of(f, X)
    rows = {
        row: re.search(rf"<td>{row}<small>(.*?)</tr>", page)[1] for row in ("aten.tanh", "aten.exp")
    }
    assert "7 calls" in rows["aten.tanh"] and re.search(r"\d [mun]?s<", rows["aten.tanh"])
    assert "not run" in rows["aten.exp"]
    assert "Nothing was run" in report_of(f, X, runs=False)


def test_a_module_flattens_to_its_forward():
    module, _ = CASES["boolean_gate"]()
    static = to_static(module)
    assert vitrify.flatten(module).startswith("def forward(self, x):")
    assert vitrify.flatten(module) == vitrify.flatten(static) == static.code
