"""`to_torch()`: what is saved and loaded again gives what eager code gives, or is refused."""

import collections
import copy
import dataclasses
import importlib.util
import inspect
import io
import math
import pickle

import numpy as np
import pytest
import torch
from support import to_static
from support.cases import as_calls, specs_for
from support.comparison import assert_same, assert_some_call_returns
from support.tensors import noise, observe
from torch import nn

from vitrify import InputSpec, StagingError

pytestmark = pytest.mark.filterwarnings("ignore:.*LeafSpec.*:FutureWarning")

ROWS = (noise(3, 4) + 3, noise(3, 4, seed=1) - 3, noise(5, 4, seed=2), noise(1, 4, seed=3))
ROWS_OR_NONE = (*ROWS, noise(0, 4))
FIXED = (noise(2, 4) + 3, noise(2, 4, seed=1) - 3, noise(2, 4, seed=2))


def reloaded(program):
    saved = io.BytesIO()
    torch.export.save(program, saved)
    return torch.export.load(io.BytesIO(saved.getvalue()))


def exported(function, *args, **kwargs):
    return reloaded(to_static(function).program(*args, **kwargs).to_torch())


def assert_close(got, want):
    """An exported module has no views, and its decomposed ops round in their own way."""
    assert_same(got, want, memory=False)


def compare(module, function, calls):
    outcomes = [(observe(module, call), observe(function, call)) for call in calls]
    assert_some_call_returns([want for _, want in outcomes])
    for got, want in outcomes:
        if want.error:
            assert isinstance(got.error, RuntimeError | IndexError | AssertionError)
        else:
            assert_close(got, want)


def check(function, calls, decompose=False):
    calls = as_calls(calls)
    program = exported(function, *specs_for(calls))
    twin = copy.deepcopy(function)  # The two forms share their buffers, so one twin follows both.
    for each in [program, program.run_decompositions()] if decompose else [program]:
        module = each.module()
        compare(module, twin, calls)
        state = twin.state_dict() if isinstance(twin, nn.Module) else {}
        assert_close(dict(sorted(module.state_dict().items())), dict(sorted(state.items())))


def case(*calls, decompose=False):
    def make_test(function):
        def test():
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(0)
                subject = function() if isinstance(function, type) else function
            check(subject, calls or ROWS_OR_NONE, decompose)

        return test

    return make_test


def as_test(cls, *calls, decompose=False):
    return case(*calls, decompose=decompose)(cls)


# Branches


@case()
def test_an_arm_assumes_nothing_of_the_other_path(x):
    if x.size(0) == 3:
        return x + torch.ones(3, 4)
    if x.size(0) > 3:
        return x[3] + x[:2]
    return x.t().reshape(-1).view(4, x.size(0)).t()


@case()
def test_arms_of_different_sizes(x):
    picked = x[x[:, 0] > 0]
    y = picked.t() if picked.numel() else torch.cat([x, x])
    return y * 2, y.size(1)


@case(decompose=True)
def test_writes_through_views_in_arms(x):
    y = x * 2
    left, column = y[:, :2], x.t()[3]
    if x.sum() > 0:
        left.mul_(y[:, 2:])
        y[:, -1] = 0.0
    else:
        column += 1
    return left + 1, y


@case(*FIXED)
def test_constants_in_arms(x):
    if x.sum() > 0:
        x = x[:, [3, 1, 1, 0]] * torch.tensor([1.0, 2.0, 3.0, 4.0])
        x[0] = 7
    return x + torch.tensor([[1], [2]])


@case(*ROWS)
def test_python_numbers(x):
    scale, shift = math.sqrt(abs(x.sum().item())), int(x[0, 0] * 3)
    if scale > 3:
        scale, shift = scale / x.size(0), shift // 2 - shift % 3
    return x * scale + shift, scale, shift


@case(*ROWS, noise(2, 4) * 100)
def test_a_raise_in_an_arm_that_gives_nothing(x):
    if x.mean() < 1:
        if x.max() > 50:
            raise ValueError(f"too large: {x.max()}")
        assert x.size(0) != 5
    return x


@case(*ROWS)
def test_ops_that_ask_about_sizes(x):
    if x.size(0) != 5:
        x = torch.diff(x, prepend=x[:1] - 1, dim=0)
    heads = x.view(1, -1, 2, 2).transpose(1, 2)
    mask = torch.ones(len(x), len(x), dtype=torch.bool).tril()
    return nn.functional.scaled_dot_product_attention(heads, heads, heads, mask).transpose(1, 2)


@case(*FIXED)
def test_autocast(x):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        y = x @ x.t()
        if y.sum() > 20:
            y = y @ x @ x.t()
    return y, x @ x.t()


class Normalised(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(4)
        self.register_buffer("seen", torch.zeros(4))

    def forward(self, x):
        if x.sum() > 0:
            with torch.no_grad():
                self.seen.add_(x[0])
            return self.norm(x)
        return x + self.seen


test_buffers_are_updated_in_an_arm = as_test(Normalised, *FIXED, decompose=True)


# Loops


@case()
def test_a_loop_that_may_not_run(x):
    total, count = torch.zeros(4), 0.0
    for i in range(x.size(0) - 1, 0, -2):
        total, count = total + x[i] * i, count + 0.1
    return total, count


@case(*ROWS)
def test_a_loop_writes_to_its_argument(x):
    for i in range(1, x.size(0)):
        x[i] += x[i - 1]
    return x.sum()


@case(*ROWS)
def test_a_value_that_only_the_loop_defines(x):
    last = None
    for i in range(x.size(0)):
        last = x[: i + 1] * 2
    return last


@case(decompose=True)
def test_growth_up_to_a_size(x):
    while x.size(0) < 6:
        x = torch.cat([x, x.sum(0, keepdim=True) + 1])
    return x


@case()
def test_growth_up_to_a_count_with_a_branch(x):
    kept, i = x.new_zeros(0, 4), 0
    while i < x.size(0):
        if x[i].sum() > 0:
            kept = torch.cat([kept, x[i : i + 1], x[i : i + 1]])
        i += 1
    return kept


@case()
def test_a_tensor_that_halves(x):
    sums = [x.sum()]
    while len(x) > 1:
        x = x[::2]
        sums.append(x.sum())
    return torch.stack(sums)


@case()
def test_rows_drop_out(x):
    steps = 0
    while x.numel():
        x = x[x.abs().sum(1) > 1] / 2
        steps += 1
    return steps


@case(*ROWS)
def test_a_sliding_window(x):
    while x.abs().sum() > 0.5:
        x = torch.cat([x, x[-1:]])[-4:] / 2
    return x


@case(*ROWS)
def test_nested_loops_fill_a_list(x):
    products = []
    for i in range(x.size(0)):
        for j in range(i + 1):
            products.append(x[i] * x[j])
    return torch.stack(products, 1)


@case()
def test_a_list_of_pieces_of_different_sizes(x):
    pieces = []
    for i in range(4):
        pieces.append(x[x[:, i] > 0].t())
    return torch.cat(pieces, dim=1), pieces[-2]


@case(*ROWS)
def test_a_list_of_tuples(x):
    found = []
    for i, row in enumerate(x):
        if row.max() > 0:
            found.append((i, row.max()))
    return torch.tensor([i for i, _ in found]), torch.stack([peak for _, peak in found])


@case()
def test_a_list_as_a_stack(x):
    stack = [x.sum(0)]
    for row in x:
        if row[0] > 0:
            stack.append(row)
        elif len(stack) > 1:
            top = stack.pop()
            stack[0] = stack[0] - top
    return torch.stack(stack)


@case(*ROWS)
def test_a_state_that_broadcasts_in_the_first_iteration(x):
    state = torch.zeros(1, 4)
    for _ in range(3):
        state = torch.tanh(state + x)
    return state


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = nn.Linear(4, 2)
        self.experts = nn.ModuleList(nn.Linear(4, 4) for _ in range(2))

    def forward(self, x):
        weights, chosen = self.gate(x).softmax(-1).max(-1)
        out = torch.zeros_like(x)
        for number, expert in enumerate(self.experts):
            (rows,) = torch.where(chosen == number)
            if rows.numel() == 0:
                continue
            out.index_add_(0, rows, expert(x[rows]) * weights[rows, None])
        return out


class BeamSearch(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(6, 6)

    def forward(self, prompt):
        beams, scores = prompt[None], torch.zeros(1)
        for _ in range(4):
            totals = scores[:, None] + self.embed(beams[:, -1]).log_softmax(-1)
            scores, best = totals.flatten().topk(3)
            beams = torch.cat([beams[best // 6], (best % 6)[:, None]], dim=1)
            if (beams[:, -1] == 0).any():
                break
        return beams, scores


class Pondering(nn.Module):
    def __init__(self):
        super().__init__()
        self.step, self.halt = nn.Linear(4, 4), nn.Linear(4, 1)

    def forward(self, x):
        spent, states = x.new_zeros(x.size(0)), []
        while (spent < 1).any() and len(states) < 8:
            active = spent < 1
            x = torch.where(active[:, None], self.step(x).tanh(), x)
            spent[active] += self.halt(x[active]).sigmoid().squeeze(-1)
            states.append(x)
        return torch.stack(states).mean(0), spent


test_expert_routing = as_test(Experts)
test_beam_search = as_test(BeamSearch, torch.tensor([1]), torch.tensor([2, 3]), torch.arange(5))
test_adaptive_computation = as_test(Pondering)


@case(*((noise(n, 2, seed=n), noise(n, seed=1)) for n in (1, 4, 7)))
def test_suppression_of_near_points(points, scores):
    order, keep = scores.argsort(descending=True), []
    while order.numel() > 0:
        best, rest = order[0], order[1:]
        keep.append(best.item())
        order = rest[(points[rest] - points[best]).norm(dim=1) > 1]
    return torch.tensor(keep)


def test_random_numbers_are_drawn_on_each_run():
    def walk(x):
        for _ in range(x.size(0)):
            x = x + torch.randn_like(x)
        return x

    module = exported(walk, InputSpec([None], torch.float32)).module()
    for seed in (0, 1):
        results = []
        for function in (module, walk):
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(seed)
                results.append(function(torch.zeros(3)))
        assert_close(*results)


# Arguments, state and results


@dataclasses.dataclass
class Pair:
    low: torch.Tensor
    high: torch.Tensor


def test_keywords_and_nests():
    def mix(batch, scale, bias=None, *, mode):
        total = batch["a"] * scale + batch["b"][1] + bias
        return {
            "total": total,
            "parts": [total.size(0), None, len(mode) / 2, True],
            "pair": Pair(total, -total),
        }

    def arguments(make, scale=0.5):
        return ({"a": make(0), "b": (make(1), make(2))}, scale), {"mode": "m", "bias": make(3)}

    args, kwargs = arguments(lambda _: InputSpec(["n", 4], torch.float32))
    module = exported(mix, *args, **kwargs).module()
    args, kwargs = arguments(lambda seed: noise(5, 4, seed=seed))
    want = mix(*args, **kwargs)
    assert_close(module(*args, **kwargs), want | {"pair": dataclasses.astuple(want["pair"])})
    with pytest.raises((RuntimeError, AssertionError), match="scale"):
        module(args[0], 0.25, **kwargs)


def test_records_keep_their_classes_or_their_items():
    outputs = pytest.importorskip("transformers.modeling_outputs")
    Extremes = collections.namedtuple("Extremes", "low high")

    def describe(x):
        return outputs.BaseModelOutput(x * 2), Extremes(x.min(), x.max()), x.max(0), x.shape

    x = FIXED[0]
    want = describe(x)
    got = exported(describe, InputSpec([None, 4], torch.float32)).module()(x)
    assert_close(got, (want[0], *map(tuple, want[1:])))


def test_equal_names_mean_equal_sizes_and_results_keep_them():
    def pick(x, y):
        return x.sin() if y.sum() > 0 else x.cos()

    program = exported(pick, *[InputSpec(["n", 4], torch.float32)] * 2)
    inputs = [node.meta["val"] for node in program.graph.find_nodes(op="placeholder")]
    result = program.graph.output_node().args[0][0].meta["val"]
    assert len({str(tensor.shape) for tensor in [*inputs, result]}) == 1
    with pytest.raises((RuntimeError, AssertionError)):
        program.module()(noise(2, 4), noise(3, 4))


def test_an_open_size_that_the_code_fixes():
    layer = nn.Linear(7, 2)
    compare(
        exported(layer, InputSpec([None, None], torch.float32)).module(), layer, [(noise(1, 7),)]
    )


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.unused = (nn.Linear(4, 4) for _ in range(3))
        self.second.weight = self.first.weight
        self.register_buffer("offset", torch.ones(4), persistent=False)
        self.scales = {"all": torch.tensor(2.0)}

    def forward(self, x):
        return self.second(self.first(x)) * self.scales["all"] + self.offset


def test_the_state_is_a_copy_with_the_same_keys():
    model, x = Tied(), FIXED[0]
    program, want = to_static(model).program(x).to_torch(), model(x)
    nn.init.zeros_(model.first.weight)
    module = reloaded(program).module()
    assert_close(module(x), want)
    module.load_state_dict(model.state_dict())
    assert_close(module(x), model(x))


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, x, repeat=False):
        y = self.linear(x)
        with torch.no_grad():
            scale = y.abs().max()
        y[:, :2].mul_(3)
        while repeat and y.abs().max() > 1:
            y = y / 2
        return y / scale


def test_gradients_are_eagers_or_backward_raises():
    model, x = Scaled(), FIXED[0].clone().requires_grad_()
    module = exported(model, x).module()
    assert_close(*(torch.autograd.grad(m(x).sum(), [x, m.linear.weight]) for m in (module, model)))
    program = to_static(model).program(x, repeat=True).to_torch()
    for each, why in [
        (program, "no gradients through a branch or a loop"),
        (reloaded(program), "derivative for aten::copy"),
        (program.run_decompositions(), "derivative for aten::copy"),
    ]:
        for given in (x, x.detach()):
            assert_close(result := each.module()(given, repeat=True), model(given, repeat=True))
            with pytest.raises(RuntimeError, match=why):
                (result.sum() + x.sum()).backward()


class Headed(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(4, 4), nn.Linear(4, 2)

    def forward(self, x, memory):
        y = self.body(x)
        with torch.no_grad():
            scale = y.abs().max()
            while scale > 0.1:
                scale = scale / 2
        if x.sum() > 0:
            memory += y
        return self.head(y * scale), self.head(memory), scale


def test_only_gradients_through_a_region_are_refused():
    model, x = Headed(), FIXED[0]
    module = to_static(model).program(x, x + 1).to_torch().module()

    def gradients(m):
        around, through, scale = m(x, x + 1)
        assert not scale.requires_grad
        head = torch.autograd.grad(through.sum(), m.head.weight)
        return head, torch.autograd.grad(around.sum(), m.body.weight)

    assert_close(gradients(module), gradients(model))
    through = module(x, memory := x + 1)[1]
    for result in (through, memory):
        with pytest.raises(RuntimeError, match="gradients through|aten::copy"):
            result.sum().backward(retain_graph=True)


def written_through_a_reshape(x):
    flat = x.flatten()
    if x.sum() > 0:
        flat += 1
    return flat * 2


@pytest.mark.parametrize("function", [written_through_a_reshape, lambda x: x * x.is_contiguous()])
def test_what_holds_only_for_contiguous_arguments_fails_for_others(function):
    module = exported(function, InputSpec([None, None], torch.float32)).module()
    compare(module, function, as_calls(ROWS_OR_NONE))
    for strided in (ROWS[0].T, ROWS[0][:, ::2]):
        with pytest.raises(RuntimeError, match="stride"):
            module(strided)


def test_contiguous_is_kept():
    module = exported(lambda x: x.contiguous().view(-1), torch.ones(4, 2)).module()
    assert_close(module(FIXED[0].T), FIXED[0].T.flatten())


# Refusals


def unbounded(x):
    while x.sum() < 100:  # here
        x = torch.cat([x, x[-1:] + 1])
    return x


def doubling(x):
    for _ in range(x.size(0)):  # here
        x = torch.cat([x, x])
    return x


def printing(x):
    print(x)  # here
    return x


def returning_a_list(x):
    rows = []
    for row in x:
        rows.append(row * 2)
    return rows  # here


def returning_two_types(x):
    return x if x.sum() > 0 else x.long()  # here


def writing_to_either(x):
    a, b = x + 1, x + 2
    chosen = a if x.sum() > 0 else b
    chosen += 1  # here
    return a


@pytest.mark.parametrize(
    ("function", "way_out"),
    [
        (unbounded, "for _ in range(limit)"),
        (doubling, "x[:limit]"),
        (printing, "Move it out"),
        (returning_a_list, "torch.stack"),
        (returning_two_types, "same dtypes"),
        (writing_to_either, "clone()"),
    ],
)
def test_refusals_name_the_line(function, way_out):
    program = to_static(function).program(InputSpec([None], torch.float32))
    with pytest.raises(StagingError) as refusal:
        program.to_torch()
    assert way_out in refusal.value.way_out
    assert refusal.value.location.text.endswith("# here")
    assert refusal.value.location.text in inspect.getsource(function)


def test_a_wrong_bound_fails_the_run():
    def overshoot(x):
        i = 0
        while i != 3:
            x, i = torch.cat([x, x[:1]]), i + 2
            if x.size(0) + x[0] > 9:
                break
        return x

    module = exported(overshoot, torch.zeros(1)).module()
    compare(module, overshoot, [(torch.full((1,), 9.0),)])
    with pytest.raises(RuntimeError, match="outgrew the bound"):
        module(torch.zeros(1))


def test_each_kind_of_program_points_to_its_formats(tmp_path, monkeypatch):
    double = to_static(lambda x: x * 2)
    with pytest.raises(StagingError, match=r"save\(\) or to_onnx\(\)"):
        double.program(np.ones(2)).to_torch()
    program = double.program(torch.ones(2))
    for store in (lambda: program.save(tmp_path / "p.vit"), lambda: pickle.dumps(program)):
        with pytest.raises(StagingError, match=r"to_onnx\(\) or to_torch\(\)"):
            store()
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match="`torch` extra"):
        program.to_torch()
