"""Modules with control flow, as one ONNX graph that is right for every input."""

import importlib.util

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import models, to_static
from support.comparison import Rounding
from support.onnx_runs import export, runner
from support.tensors import SAMPLES, noise
from support.torch_onnx_runs import check, exported
from torch import nn

import vitrify

ROWS = [(sample,) for sample in SAMPLES]
WITH_EMPTY = (*SAMPLES, noise(0, 4))
SEQUENCES = (noise(2, 5, 4), noise(1, 1, 4, seed=1), noise(3, 2, 4, seed=2))
TOKENS = tuple(torch.tensor([row]) for row in ([1], [2, 3], [4, 1, 5, 2], [5, 5, 3]))


@pytest.mark.parametrize("name", models.CASES)
def test_small_models(name):
    module, calls = models.CASES[name]()
    check(module, calls + models.REJECTED.get(name, []))


# Control flow


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = nn.Linear(4, 5)
        self.experts = nn.ModuleList(nn.Sequential(nn.Linear(4, 4), nn.GELU()) for _ in range(5))

    def forward(self, x):
        weights, chosen = self.gate(x).softmax(-1).topk(2, dim=-1)
        weights /= weights.sum(-1, keepdim=True)
        masks = F.one_hot(chosen, 5).permute(2, 1, 0)
        out = torch.zeros_like(x)
        for number, expert in enumerate(self.experts):
            rank, rows = torch.where(masks[number])
            if rows.numel() == 0:
                continue
            out.index_add_(0, rows, expert(x[rows]) * weights[rows, rank, None])
        return out


class MaskedExperts(Experts):
    def forward(self, x):
        choice = self.gate(x).argmax(-1)
        out = x.clone()
        for number, expert in enumerate(self.experts):
            mask = choice == number
            if mask.any():
                out[mask] += expert(x[mask])
        return out


class AdaptiveComputation(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.halt = nn.LSTMCell(4, 4), nn.Linear(4, 1)

    def forward(self, x):
        h, c, out = (torch.zeros_like(x) for _ in range(3))
        spent = x.new_zeros(len(x))
        running = torch.ones(len(x), dtype=torch.bool)
        steps = 0
        while running.any() and steps < 10:
            h, c = self.cell(x, (h, c))
            share = torch.sigmoid(self.halt(h)).squeeze(-1) * running
            out += share.unsqueeze(1) * h
            spent = spent + share
            running &= spent < 1.3
            steps += 1
        return {"state": out, "steps": steps, "spent": spent}


class BeamSearch(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(6, 4), nn.Linear(4, 6)

    def forward(self, beams):
        scores = torch.zeros(1)
        for _ in range(5):
            states = self.embed(beams)
            logits = self.head(states[:, -1] + states.mean(1)).log_softmax(-1)
            scores, flat = (scores[:, None] + logits).view(-1).topk(3)
            beams = torch.cat([beams[flat // 6], (flat % 6).unsqueeze(1)], dim=1)
            if (beams[:, -1] == 0).all() or scores.max().item() < -4:
                break
        return beams[scores.argmax()], scores


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 3, num_layers=2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(6, 2, batch_first=True)

    def forward(self, x):
        states, (h, c) = self.lstm(x)
        return self.gru(states), h, c


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        self.layers = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, x):
        padding = x[..., 0] > 1
        padding[:, 0] = False
        return self.layers(x, src_key_padding_mask=padding)


class Convolutions(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv1d(4, 6, 3, padding=1), nn.BatchNorm1d(6)
        self.norm.running_mean.normal_()
        self.groups = nn.GroupNorm(2, 6)

    def forward(self, x):
        y = F.relu(self.norm(self.conv(x.transpose(1, 2))), inplace=True)
        if y.size(-1) > 1:
            y = F.max_pool1d(y, 2)
        return F.adaptive_avg_pool1d(self.groups(y) + y, 1).flatten(1)


@pytest.mark.parametrize(
    ("cls", "calls"),
    [
        (Experts, WITH_EMPTY),
        (MaskedExperts, WITH_EMPTY),
        (AdaptiveComputation, SAMPLES),
        (BeamSearch, TOKENS),
        (Recurrent, SEQUENCES),
        (Encoder, SEQUENCES),
        (Convolutions, SEQUENCES),
    ],
)
def test_modules(cls, calls):
    torch.manual_seed(0)
    check(cls().eval(), calls)


@pytest.mark.filterwarnings("error:The model holds")
@pytest.mark.parametrize("norm_first", [False, True])
def test_fused_layers_for_inference(norm_first):
    torch.manual_seed(0)
    options = {"batch_first": True, "activation": "gelu", "norm_first": norm_first}
    layer = nn.TransformerEncoderLayer(4, 2, 8, **options).eval()

    def function(x):
        padding = x[..., 0] > x[:, :1, 0]
        attended = layer.self_attn(x, x, x, padding, need_weights=norm_first)
        return layer(x, src_key_padding_mask=padding), attended

    with torch.no_grad():
        check(function, SEQUENCES)


def test_captured_arrays():
    table = np.arange(4, dtype=np.float32)
    check(lambda x: x * torch.tensor(table) + torch.from_numpy(np.cumsum(table)), SAMPLES)


@exported(*WITH_EMPTY)
def test_a_shrinking_tensor(x):
    total = torch.zeros(4)
    while len(x) > 1:
        total += x.mean(0)
        x = x[x[:, 0] < x[:, 0].max()]
    return total, x, x.shape


@exported(*WITH_EMPTY)
def test_stacking_a_list_fails_if_it_is_empty(x):
    kept, sums = [], []
    for row in x:
        if row.sum() > 0:
            kept.append(row * 2)
            sums.append(row.sum().item())
    return torch.stack(kept, dim=-1), torch.cat(kept), torch.vstack(kept), torch.tensor(sums)


@exported()
def test_a_tensor_that_only_a_loop_makes(x):
    best = None
    for row in x:
        if best is None or row.sum() > best.sum():
            best = row
    return best


@exported()
def test_filling_a_table(x):
    table = torch.zeros(len(x) + 1, 5)
    for i in range(len(x)):
        for j in range(4):
            table[i + 1, j + 1] = max(table[i, j + 1], table[i + 1, j]) + x[i, j]
    return table


@exported()
def test_sizes_that_data_decides(x):
    count = int((x > 0).sum())
    picked = x.flatten().topk(count).values
    return picked[: count // 2], torch.arange(count) / 2, x.nonzero(), x.masked_select(x > 1)


@exported()
def test_python_and_numpy_numbers(x):
    scale = x.abs().max().item() / len(x) ** 0.5
    half = np.float32(0.5) * np.sqrt(scale)
    sizes = torch.tensor([len(x), 2])
    return x * scale + half, x.clamp(max=scale), torch.full((2,), scale), sizes * scale, x.size()


@exported()
def test_named_results(x):
    return x.max(1), x.sort(0, descending=True), x.split([1, 3], 1), x.unbind(1), x.chunk(3, -1)


# Views and writes


@exported()
def test_writes_through_views(x):
    y = x * 2
    left, right = y.chunk(2, 1)
    column = y.t()[3]
    left += 1
    y.view(-1)[::3] = 7.0
    right[-1].neg_()
    y.reshape(-1, 2)[0].zero_()
    y[y < -5] = 0
    return y, column


@exported()
def test_filling_a_cache_by_slices(x):
    cache, n = torch.zeros(2, 12, 4), len(x)
    for i in range(n):
        cache[:, i : i + 1] = x[i]
        cache[0, i, 0] = i
    cache[1, n : 2 * n] = x
    cache[0, n : n + 3] = x[:1]
    return cache[:, : 2 * n].roll(n, 1)


@exported()
def test_a_view_that_a_branch_chooses(x):
    y = x.clone()
    part = y[:, :1] if x.sum() > 0 else y[:, 1:]
    part *= 10
    return y


@exported()
def test_tensors_that_swap(x):
    a, b = x.clone(), torch.zeros_like(x)
    first = a
    for _ in range(len(x)):
        b.copy_(a * 0.5 + 1)
        a, b = b, a
    return a, first


@exported()
def test_a_written_argument(x):
    if x.sum() > 0:
        x[0].mul_(2)
    torch.add(x, 1, out=x)
    return x.sum()


@exported(*[(noise(3, 4), noise(n, 4)) for n in (3, 1, 2)], (noise(1, 4), noise(3, 4)))
def test_open_sizes_broadcast_as_in_eager(x, y):
    z = x + y
    z[:] = y
    x += y
    return z, torch.where(x > 0, x, y), y.expand_as(x), F.cosine_similarity(x, y)


# Parameters, dtypes and modes


def test_tied_parameters_are_stored_once():
    model = nn.Sequential(nn.Embedding(6, 4), nn.Linear(4, 6, bias=False))
    model[1].weight = model[0].weight
    assert len(check(model, TOKENS).graph.initializer) == 1


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_floats(dtype):
    layers = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.GELU()).to(dtype)

    def function(x):
        y = x.to(dtype)
        for _ in range(len(x)):
            y = layers(y) * 0.3 if y.max() > 0 else -y
        y[0, 1:] = 2
        return y.softmax(-1).float()

    check(function, SAMPLES, Rounding(4, terms=1, epsilon=torch.finfo(dtype).eps))


def test_autocast():
    linear = nn.Linear(4, 4)

    def function(x):
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
            y = linear(x)
        return y.float(), y.dtype == torch.bfloat16

    rounded, _ = runner(
        check(function, SAMPLES, Rounding(2, terms=1, epsilon=torch.finfo(torch.bfloat16).eps))
    )(SAMPLES[0]).values()
    assert torch.equal(torch.tensor(rounded).bfloat16().float(), torch.tensor(rounded))


def test_random_ops_draw_anew():
    def function(x):
        draws = [torch.rand_like(x) for _ in range(2)]
        picks = torch.multinomial(x.exp(), 4).sort().values
        return *draws, F.dropout(torch.ones_like(x), 0.5), picks, torch.randint(2, 5, x.shape)

    run, x = runner(export(function, ROWS)), noise(200, 4)
    one, two, dropped, picks, ints = run(x).values()
    assert not np.array_equal(one, two) and not np.array_equal(one, run(x)["output_0"])
    assert abs(one.mean() - 0.5) < 0.1
    assert set(dropped.flat) == {0, 2} and set(ints.flat) == {2, 3, 4}
    assert (picks == np.arange(4)).all()


@exported()
def test_questions_with_one_answer(x):
    y = x * 2
    return y.is_contiguous(), y.requires_grad, y is x, torch.equal(x, y), torch.allclose(x, x)


# Where ONNX's ops have another meaning

NAN, INF = float("nan"), float("inf")
ODD = (
    torch.tensor([[1, NAN, 3, -INF], [INF, 2, 2, 1e-9], [NAN, INF, -0.5, 0]]),
    torch.tensor([[2.0, 2, -1, 2]]),
    torch.empty(0, 4),
)
INTEGERS = (torch.tensor([[7, -7, 2**60 + 1], [-2, 3, 5]]), torch.tensor([[1, 0, -4]]))
INDICES = [(noise(3, 4), torch.tensor(rows)) for rows in ([0, 2], [1], [-1, 0], [3])]


@exported(*ODD)
def test_extremes_with_nan_and_no_elements(x):
    return x.max(), x.amin(0), x.max(1), x.min(0, keepdim=True), x.argmax(), x.argmin(1)


@exported(*ODD)
def test_order_with_nan_and_ties(x):
    return x.sort(stable=True), x.sort(descending=True, stable=True), x.topk(2).values


@exported(*ODD)
def test_elementwise_with_nan_and_infinities(x):
    clamped = x.clamp(min=0), x.clamp(max=1), x.sign(), torch.fmax(x, -x), x.diagonal(1)
    return clamped, x.expm1() * 1e9, x.log1p() * 1e9, x // 2, x % -3, torch.atan2(x, x.flip(1))


@exported(*ODD)
def test_logarithms_at_their_edges(x):
    return x.logit(), x.logit(0.1), torch.xlogy(x, x.flip(1)), torch.xlogy(x * 0, x)


@exported(*ODD[:2], torch.tensor([[-200.0, -20, 1000, 8], [-0.0, 0.001, 1e9, 100]]))
def test_far_from_zero(x):
    logarithms = (
        F.logsigmoid(x),
        x.sigmoid().log(),
        torch.logaddexp2(x, x.flip(1)),
        x.log10().floor(),
    )
    return logarithms, x**0.5, x.norm(INF, 1), 1 / x.where(x <= 0, -x), x.tanh() <= 1


def test_float64_has_no_float32_constants():
    def layers(x):
        normalized = F.layer_norm(x, [4]), F.group_norm(x, 2), x.norm(3, 1), x.log_softmax(1)
        return normalized, F.celu(x), F.softplus(x), x.sinc(), x.deg2rad(), x.sin()

    check(layers, [noise(3, 4).double()])


@pytest.mark.parametrize(
    "function", [lambda x: F.max_pool1d(x, 2), lambda x: x.unique(), lambda x: x.signbit()]
)
def test_a_nan_that_the_runtime_would_lose_fails_the_run(function):
    run = runner(check(function, [torch.tensor([[-0.0, INF, -INF, -INF]] * 3)]))
    with pytest.raises(Exception, match="NaN, which ONNX leaves open"):
        run(ODD[0])


@exported(*INTEGERS)
def test_integers_stay_exact(x):
    truncated = torch.div(x, -3, rounding_mode="trunc")
    return x.sum(), x.prod(1), x**3, 2**x, x >> 1, x.relu(), x % -4, truncated, x.isnan()


@exported(*INTEGERS)
def test_integer_division_by_zero_fails(x):
    return 100 // x


@exported()
def test_bools(x):
    a, b = x > 0, x > 1
    return a + b, a * b, a.sum(0), a.any(1), torch.where(a, b, ~b), a.max(), a.cumsum(1), a > b


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x[i],
        lambda x, i: x[i[0]],
        lambda x, i: x[None, i, ..., i[:, None]],
        lambda x, i: x.index_select(0, i),
        lambda x, i: F.embedding(i, x),
        lambda x, i: x.gather(0, i[:, None]),
        lambda x, i: x.scatter(0, i[:, None], 1.0),
        lambda x, i: x.index_add(0, i, x[: len(i)]),
        lambda x, i: x.index_put((i,), x[0], accumulate=True),
        lambda x, i: x.narrow(0, i[0].item(), 1),
        lambda x, i: F.one_hot(i, 3),
    ],
)
def test_negative_and_large_indices(function):
    check(function, INDICES)


@exported(*SEQUENCES)
def test_attention_to_nothing_gives_zeros(x):
    heads = x.unflatten(-1, (2, 2)).transpose(1, 2)
    mask = (x[..., 0] > 0)[:, None, None] & (x[..., 1] > -0.5)[:, None, :, None]
    bias = torch.zeros(mask.shape).masked_fill(~mask, -INF)
    attend = F.scaled_dot_product_attention
    grouped = attend(heads, heads[:, :1], heads[:, 1:], is_causal=True, enable_gqa=True)
    return attend(heads, heads, heads, mask), attend(heads, heads, heads, bias), grouped


@exported(*SAMPLES)
def test_ops_that_the_exporter_lacks(x):
    table = torch.tensor([-1.0, 0, 1])
    found = torch.bucketize(x, table), torch.isin(x.round(), table), torch.cdist(x, x * 2)
    return found, x.cumprod(1), x.diff(dim=0), x.var(1), x.take_along_dim(x[:1].argsort(), 1)


def test_an_op_that_holds_for_some_sizes_warns_and_fails_for_others():
    def halves(x):
        return torch.ops.aten.chunk(x, 2)

    with pytest.warns(UserWarning, match="aten.chunk only for some"):
        run = runner(check(halves, SAMPLES[:3]))
    with pytest.raises(Exception, match="test_torch_modules.py"):
        run(noise(1, 4))


# Refusals


def training_statistics(x):
    return F.batch_norm(x, torch.zeros(4), torch.ones(4), training=True)  # here


def view_or_copy(x):
    y = x.t() * 2
    y.reshape(-1)[0] = 1  # here
    return y


def shared_with_an_array(x):
    table = np.zeros(4, np.float32)
    y = torch.from_numpy(table)  # here
    table[0] = 1
    return x + y


def layout(x):
    return x.t().is_contiguous()  # here


def strides(x):
    return x.t().as_strided((2, 2), (1, 2))  # here


def no_translation(x):
    return torch.linalg.eigvalsh(x.T @ x)  # here


def spectrum(x):
    return torch.fft.fft(x).abs()  # here


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (training_statistics, "running statistics"),
        (view_or_copy, "view or a copy"),
        (shared_with_an_array, "share its memory"),
        (layout, "layout"),
        (strides, "strides"),
        (no_translation, "no translation"),
        (spectrum, "complex"),
    ],
)
def test_refusals_name_the_line(function, reason):
    program = to_static(function).program(vitrify.InputSpec([None, 4], torch.float32))
    with pytest.raises(vitrify.StagingError, match=reason) as caught:
        program.to_onnx()
    assert caught.value.location.text.endswith("# here") and caught.value.way_out


def test_a_missing_extra_is_named(monkeypatch):
    find = importlib.util.find_spec
    program = to_static(nn.ReLU()).program(SAMPLES[0])
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda n: None if n == "onnxscript" else find(n)
    )
    with pytest.raises(ImportError, match="`torch` extra"):
        program.to_onnx()
