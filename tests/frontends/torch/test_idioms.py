"""What model code commonly does is compiled as it is, and with no host call where that can be."""

import math

import pytest
import torch
import torch.nn.functional as F
from support import host_calls, to_static, torch_onnx_runs
from support.tensors import SAMPLES, assert_same, assert_same_calls, case, check, noise, observe
from torch import nn
from torch.nn.utils import rnn

import vitrify

SIZES = [noise(n, 4, seed=n) for n in (3, 2, 1, 0, 7)]


def check_open(function, samples=SIZES, raises=()):
    """One program, with no host call, serves every length."""
    static = to_static(function, backend="reference")
    program = static.program(vitrify.InputSpec([None, 4], torch.float32))
    assert not host_calls(program)
    assert_same_calls(program, function, samples, raises)


def unbound(x):
    rows = x.unbind(0)
    doubled = [rows[i] * 2 for i in range(len(rows))]
    return rows, rows[1:], rows + rows[:1], isinstance(rows, tuple), tuple(doubled), list(rows)


def split(x):
    return x.split(2), torch.split(x, 3, 0), torch.cat([part + 1 for part in x.split(1)])


def chunked(x):
    return x.chunk(2), torch.chunk(x, 3, dim=0), x.chunk(6)


def halves(x):
    first, second = x.chunk(2)
    return second, first


def split_by_counts(x):
    counts = torch.bincount(x.argmax(1), minlength=4).tolist()
    return torch.cat([part + i for i, part in enumerate(x.split(counts))])


def split_wrongly(x):
    return x.split(x[:, 0].long().tolist())


@pytest.mark.parametrize(
    "function", [unbound, split, chunked, halves, split_by_counts, split_wrongly]
)
def test_pieces_of_an_open_size(function):
    check_open(function)


def test_pieces_cannot_be_assigned_to():
    def assigned_to(x):
        x.unbind()[0] = x

    check_open(assigned_to, raises=TypeError)


@case()
def test_tuples_and_lists_that_are_added_to(x):
    states, kept = (), []
    while x.norm() > 9:
        x = x / 2
        states += (x,)
        kept = kept + [x]  # noqa: RUF005
    return states, kept, len(states)


def starred(x):
    tokens = [1]
    while len(tokens) < x.abs().sum() / 5:
        token = int(x.argmax())
        tokens = [*tokens, token]
    return tokens, (*x.unbind(), x.sum(0)), [x.sum(0), *x]


def unzipped(x):
    rows, sums = zip(*[(row, row.sum()) for row in x])  # noqa: B905
    return rows, torch.stack(sums)


def sums_of_chunks(x):
    return [chunk.sum() for chunk in x.chunk(2)], F.one_hot(x.argmax(1))


@pytest.mark.parametrize("function", [starred, unzipped, sums_of_chunks])
def test_unpacking_needs_no_sizes(function):
    check_open(function, SIZES[:3])


def test_layers_taken_in_turn():
    def in_turn(self, x):
        return torch.stack([self.layers[i % 4](row) for i, row in enumerate(x)])

    check_open(Layers(in_turn))


def test_a_tuple_that_is_added_to_can_be_exported():
    def halved(x):
        states = (x,)
        while x.norm() > 2:
            x = x / 2
            states += (x,)
        return torch.stack(states)

    torch_onnx_runs.check(halved, SAMPLES[:2])


@case()
def test_tensors_made_of_tensors(x):
    tokens = [0]
    for row in x:
        tokens.append(row.argmax())
    sums = torch.tensor([row.sum() for row in x.double()])
    return torch.tensor(tokens), sums, torch.as_tensor([[x[0, 0], 1], [True, x[0, :1]]])


@case()
def test_constructors_named_after_dtypes(x):
    tokens = [1]
    while len(tokens) < x.abs().mean():
        tokens.append(int(x[0].argmax()))
    empty = torch.FloatTensor(len(x), 2).fill_(1), torch.Tensor(x.shape).zero_(), torch.Tensor()
    return torch.LongTensor([1, len(x)]), torch.LongTensor(tokens), torch.Tensor([1, 2]), empty


@case()
def test_tensors_as_sizes(x):
    count = torch.tensor([2, 3])[0]
    return torch.zeros(1, count, 2), x.new_ones((count,)), x.repeat(count, 1), torch.Size()


@case(*SAMPLES, host=True)
def test_math_on_tensors(x):
    return math.log(x.abs().sum(), 2), math.isclose(x.sum(), 1), math.floor(x.sum())


@case(*SAMPLES[:3], host=True)
def test_an_operator_that_asks_about_data_on_the_way(x):
    return torch.cov(x).shape, torch.cov(x) + 1


@case(*((noise(n, 4), noise(m, 4)) for n, m in [(2, 2), (6, 3), (8, 2), (3, 1)]))
def test_sizes_that_examples_would_take_to_be_equal(a, b):
    return a.unflatten(0, (b.size(0), -1))


def tree(x):
    if x.size(0) <= 1:
        return x[0]
    middle = x.size(0) // 2
    return tree(x[:middle]) * tree(x[middle:]).tanh()


def test_recursion_on_sizes():
    check(tree, SIZES[:3])


@pytest.mark.parametrize(
    "change", [lambda x, y: x.resize_as_(y), lambda x, y: setattr(x, "data", y)]
)
def test_open_sizes_do_not_change_in_place(change):
    spec = vitrify.InputSpec([None, 4], torch.float32)
    with pytest.raises(vitrify.StagingError, match="shape"):
        to_static(change).program(spec, spec)(noise(2, 4), noise(3, 4))


class Layers(nn.Module):
    def __init__(self, route, count=4):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(count))
        self.scales = nn.ParameterList(torch.rand(4) for _ in range(count))
        self.register_buffer("steps", torch.zeros(()))
        self.route = route

    def forward(self, x):
        return self.route(self, x)


def by_argmax(self, x):
    index = x.mean(0).argmax()
    return self.layers[index](x) * self.scales[index.item() - 3], self.layers[index + 2](x)


def by_unique_routes(self, x):
    routes, y = x.argmax(1), torch.zeros_like(x)
    for index in routes.unique().tolist():
        y[routes == index] = self.layers[index](x[routes == index])
    return y


def while_large(self, x):
    depth = 0
    while depth < len(self.layers) and x.norm() > 2:
        x = self.layers[depth](x)
        depth += 1
    return x, depth


def to_a_depth(self, x):
    for layer in self.layers[: int(x.mean())]:
        x = layer(x)
    return x


@pytest.mark.parametrize("route", [by_argmax, by_unique_routes, while_large, to_a_depth])
def test_layers_chosen_by_data(route):
    check(Layers(route), SAMPLES)


def test_a_buffer_that_is_added_to():
    def count(self, x):
        self.steps += 1
        return x

    static = to_static(Layers(count))
    for x in SAMPLES:
        static(x)
    assert static.steps == len(SAMPLES)
    assert not host_calls(static.program(x))


def test_lazy_modules():
    def outcomes(wrap):
        module = wrap(nn.Sequential(nn.LazyLinear(2), nn.ReLU()))
        return [observe(module, (x,)) for x in SAMPLES]

    assert_same(outcomes(to_static), outcomes(lambda module: module))


def test_packed_sequences():
    lstm = nn.LSTM(1, 2, batch_first=True)

    def encode(x):
        lengths = (x > x.mean()).sum(1).clamp(min=1)
        packed = rnn.pack_padded_sequence(x[..., None], lengths, True, enforce_sorted=False)
        return rnn.pad_packed_sequence(lstm(packed)[0]), packed.batch_sizes.dtype

    check(encode, SAMPLES[:2], host=True)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_the_fast_path_of_an_encoder():
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 1).eval()

    @torch.no_grad()
    def encode(x):
        return encoder(x[None], src_key_padding_mask=(torch.arange(len(x)) > 1)[None])

    check(encode, SAMPLES[:1], host=True)


@case(*SAMPLES[:2], host=True)
def test_beam_search_over_python_lists(x):
    beams = [([0], 0.0)]
    for _ in range(2):
        candidates = []
        for tokens, score in beams:
            best = F.log_softmax(x[0].roll(tokens[-1]), -1).topk(2)
            for value, token in zip(best.values.tolist(), best.indices.tolist(), strict=True):
                candidates.append(([*tokens, token], score + value))
        beams = sorted(candidates, key=lambda beam: beam[1], reverse=True)[:2]
    return beams


def test_tensor_of_numbers_of_several_types():
    def from_items(x):
        totals = [0]
        for row in x:
            totals.append(totals[-1] + row.sum().item())
        gains = [max(x.sum().item() - n, 0) for n in range(8)]
        made = torch.tensor(totals), torch.as_tensor(totals, dtype=torch.float64)
        return made, torch.FloatTensor(totals), x.new_tensor(totals), torch.tensor(gains)

    check_open(from_items)
