"""Functions of tensors do what they do eagerly, with no host call unless one is allowed."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import to_static
from support.tensors import SAMPLES, assert_same, case, check, noise

import vitrify

SIZES = [noise(n, 4, seed=n) for n in (3, 2, 1, 0, 5)]


@case()
def test_operators(x):
    y = (1 - x) ** 2 / (x.abs() + 1) // 0.5 % 3
    return -y, abs(x), x @ x.T, (x > 0) & ~(y == 1), 2**x, x.long() << 1, 3 / x


@case()
def test_updates_reach_views_and_arguments(x):
    head = x[:, :2]
    head += 1
    head.mul_(2).add_(1)
    x[x > 3] = 0
    x[0, -1] -= 5
    return head, x.add_(1) is x, x.to(x.dtype) is x, x.clone() is x


@case(*SIZES)
def test_open_sizes(x):
    n, m = x.shape
    return x.view(n, 2, m // 2).transpose(1, 2).reshape(n, -1 if n else 4), len(x), x.numel()


@case(*SIZES)
def test_a_shape_is_a_torch_size(x):
    shape = x.shape[:1] + (2, 2)
    return x.shape, shape, (1,) + x.size(), x.shape.numel(), isinstance(shape, torch.Size)


@case(*SIZES)
def test_shapes_compare_and_unpack(x):
    *lead, last = x.shape
    return x.shape == (2, 4), x.shape != torch.Size([3, 4]), x.new_ones(*lead, last), list(x.shape)


@case(*SIZES, host=True)
def test_shapes_print(x):
    print(x.shape, f"{x.shape} {x.dtype} {x.sum():.2f}", str(x.size()), x.max(1))


@case(*SIZES)
def test_squeeze_looks_at_open_sizes(x):
    return x.squeeze(0), x[:, :1].squeeze(), torch.squeeze(x[None], dim=(0, 1)).dim()


@case(*((a, b) for a in SIZES[:3] for b in SIZES[:3]))
def test_open_sizes_broadcast_or_raise(a, b):
    total = a + b
    return total, total.shape[0] - a.shape[0], total.size(0) == b.size(0)


@case()
def test_named_results(x):
    best = x.max(1)
    values, order = x.sort(dim=-1, descending=True)
    return best, best.indices + 1, values[:, 0], order, torch.topk(x, 2).values


@case()
def test_sizes_decided_by_data(x):
    kept = x[x > 2.5]
    if len(kept) == 0:
        return kept
    rows = torch.nonzero(x[:, 0] > 0)[:, 0]
    return torch.cat([kept, x[rows].flatten(), x.round().unique(), torch.where(x > 3)[0]])


@case()
def test_python_values(x):
    peak, where = x.max().item(), int(x.argmax())
    for _ in range(x[0].argmax()):
        peak /= 2
    return peak, where, bool(x.any()), float(x[0, 0]), math.sqrt(x.abs().sum()), x[0].tolist()


@case()
def test_questions_about_data(x):
    return torch.equal(x, x.abs()), torch.allclose(x, x + 1), x.T.is_contiguous(), 3 in x.long()


@case()
def test_builtins_on_tensors(x):
    rows = [row.sum() * i for i, row in enumerate(x)]
    return sum(rows), max(x[0, 0], x[0, 1]), min(x[0]), any(row.sum() > 0 for row in x)


@case()
def test_indices_and_bounds_from_data(x):
    i = x[0].argmax()
    x[0, i] = i
    return x[..., i], x[None, :, :i], x[[0], i], x[:, i.item() :], x[x[:, 0] > 0, i]


@case(*SIZES)
def test_creation(x):
    n = x.size(0)
    made = torch.zeros(n, 2), torch.arange(n), torch.full((n,), 2.5), torch.eye(n)
    return made, torch.tensor([n, 1]), torch.tensor(x.sum().item()), torch.linspace(0, 1, n)


@case(*SIZES[:3])
def test_a_number_of_results_that_sizes_decide(x):
    return torch.stack(x.unbind(0)[::-1]), torch.cat(x.split(2)), x.chunk(2, dim=1)


@case((noise(3, 4), 0), (noise(3, 4), 1), (noise(3, 4), -1), (noise(3, 4), 2))
def test_axes_that_change(x, dim):
    return x.sum(dim, keepdim=bool(x[0, 0] > 0)), x.softmax(dim)


@case()
def test_types(x):
    limit = torch.finfo(x.dtype).min
    y = x.to(torch.device("cpu"), torch.float64).type_as(x).type(torch.int32)
    return limit, y, x.device.type, x.dtype == torch.float32, x.is_cuda, torch.is_tensor(x)


@case()
def test_random_draws_follow_eager(x):
    for _ in range(3):
        x = F.dropout(x, 0.3) + torch.randn_like(x) * torch.rand(())
    return x, torch.multinomial(x.softmax(-1), 2), torch.randperm(len(x))


@case()
def test_distributions(x):
    normal = torch.distributions.Normal(x, 1.0, validate_args=False)
    choice = torch.distributions.Categorical(logits=x, validate_args=False)
    return normal.log_prob(normal.rsample()), choice.sample()


@case(*SAMPLES[:2], host=True)
def test_distributions_check_their_arguments(x):
    return torch.distributions.Normal(0.0, x, validate_args=True).sample()


@case()
def test_operators_by_schema(x):
    return torch.ops.aten.add.Tensor(x, x, alpha=2), torch.ops.aten.relu(x), torch.fft.rfft(x).real


@case()
def test_python_functions_of_pytorch(x):
    y = F.normalize(F.pad(x, (1, 1)), dim=1) + x.norm() + torch.einsum("ij,ij->", x, x)
    return (
        F.interpolate(y[None], scale_factor=2.0),
        F.cross_entropy(x, x.argmax(1)),
        torch.cdist(x, x),
    )


@case(*SAMPLES, host=True, raises=(RuntimeError, IndexError, AssertionError))
def test_errors_have_eagers_type(x):
    if x.mean() > 2:
        return x @ x
    if x.mean() < -2:
        return x[7]
    assert x.shape[0] > 1, "too short"
    return bool(x)


@case(*SAMPLES, host=True)
def test_errors_can_be_handled(x):
    try:
        with torch.no_grad():
            return x[4]
    except IndexError:
        return x.sum(0) + torch.is_grad_enabled()


@case(*SIZES)
def test_lists_that_grow(x):
    rows = []
    for row in x:
        if row.sum() > 0:
            rows.append(row * 2)
    return torch.stack(rows), torch.cat(rows), rows


@case(*SIZES)
def test_state_that_starts_as_none(x):
    state = None
    for i in range(len(x)):
        state = x[i] if state is None else state * x[i]
        if state.sum() > 1:
            break
    else:
        return state, "ran out"
    return state


@case()
def test_while_with_state_that_starts_as_none(x):
    previous = None
    while previous is None or (x - previous).abs().max() > 0.1:
        previous, x = x, x / 2
    return x, previous


@case()
def test_reshaping_a_fresh_tensor_in_place(x):
    y = x + 1
    y.unsqueeze_(0)
    return y, y.shape


@case(*SAMPLES, host=True)
def test_numpy_in_between(x):
    array = np.cumsum(x.numpy(), axis=1) * 2
    return torch.from_numpy(array) + x * np.float32(2), array.sum(), np.asarray(x)


@case(*SAMPLES, host=True)
def test_a_generator_of_ones_own(x):
    generator = torch.Generator().manual_seed(3)
    return x + torch.randn(x.shape, generator=generator)


@case(noise(2, 2).to_sparse(), noise(2, 2), host=True)
def test_other_layouts_are_host_calls(x):
    return (x * 2).to_dense()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.complex64, torch.uint8])
def test_dtypes_that_numpy_programs_lack(dtype):
    def doubled_until_large(x):
        while x.abs().sum() < 40:
            x = x * 2
        return x, x[0].item()

    check(doubled_until_large, [torch.ones(3, dtype=dtype), torch.ones(3)])


def test_it_runs_where_the_tensors_are():
    static = to_static(lambda x: x + torch.ones(x.shape[-1], device=x.device))
    assert static(torch.zeros(2)).device.type == "cpu"
    assert static(torch.zeros(2, device="meta")).device.type == "meta"


def test_settings_are_guarded():
    def described(x):
        y = x / 2
        return y.dtype, (y @ y.T).dtype, torch.zeros(1).device, torch.is_grad_enabled()

    static, x = to_static(described), torch.ones(2, 2, dtype=torch.int64)
    for mode in (torch.enable_grad(), torch.no_grad(), torch.autocast("cpu"), torch.device("meta")):
        with mode:
            assert static(x) == described(x)
    torch.set_default_dtype(torch.float64)
    try:
        assert static(x) == described(x)
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_shape_changed_in_place_is_refused():
    def grow(x):
        x.resize_(20)
        return x.shape

    with pytest.raises(vitrify.StagingError, match=r"(?s)in place.*x.resize_\(20\).*Way out"):
        to_static(grow)(torch.zeros(3))


def test_a_program_names_the_argument_that_does_not_fit():
    program = to_static(lambda x: x + 1).program(vitrify.InputSpec([None, 2], torch.float32))
    assert_same(program(torch.zeros(0, 2)), torch.ones(0, 2))
    for unfit in (torch.zeros(2, 3), torch.zeros(2, 2).double(), np.zeros((2, 2), np.float32)):
        with pytest.raises(TypeError, match="x is .* but the program takes"):
            program(unfit)
