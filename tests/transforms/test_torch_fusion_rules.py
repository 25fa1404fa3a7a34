"""Each ATen op that has primitives gives eager's values, strides and gradients."""

import math

import pytest
import torch
from support.fusion import compare, define, floats

X, Y = floats(3, 4), floats(3, 4, seed=1)
KINKS = torch.tensor([[0, 1, -1, 0.5], [0, 1, 1, 2], [-2, 0, 0, 6]], dtype=X.dtype).requires_grad_()
RARE = torch.tensor(
    [[math.nan, 1, 0, -0.0], [math.inf, 1e300, 1, 2], [-math.inf] * 4], dtype=X.dtype
)
INDEX = torch.tensor([[2, 0, 0, 1], [1, 1, 2, 0], [0, 2, 1, 1]])

DIFFERENTIATED = [
    "x.exp(), x.exp2(), x.expm1(), x.sin(), x.cos(), x.tan(), x.sinh(), x.cosh(), x.tanh()",
    "y = x.abs() + 1.5\nreturn y.log() + y.log2() + y.log10() + y.log1p() + y.sqrt() + y.acosh()",
    "z = x.tanh() / 2\nreturn z.asin() + z.acos() * z.atanh() + x.atan() + x.asinh()",
    "x.erf() + x.erfc() * x.atan2(y + 9) + x.logaddexp(y)",
    "x.floor() + x.ceil() * x.trunc() + x.round() + x.sign() - x.neg()",
    "x.maximum(y), x.minimum(y), x.abs(), x.clamp(0, 1), x.clamp_min(0), x.clamp_max(1)",
    "x.add(y, alpha=2) * x.sub(y, alpha=3) / (7 - y) + 1 / (x + 9) + (x + 9).rsqrt()",
    "x.addcmul(x, y, value=2) + x.addcdiv(x, y + 9) + x.lerp(y, 0.7) + x.lerp(y, x)",
    "x**2 + x**3 + (x + 9) ** 0.5 + (x + 9) ** -0.5 + (x + 9) ** -1 + (x + 9) ** -2 + x**5",
    "x.relu(), F.leaky_relu(x), F.prelu(x, y[0]), F.threshold(x, 1, 5), F.relu6(x), F.elu(x)",
    "F.softplus(x), F.logsigmoid(x), F.mish(x), x.sigmoid(), F.silu(x), F.selu(x)",
    "F.gelu(x), F.gelu(x, approximate='tanh')",
    "torch.where(x > y, x, y), x.masked_fill(y <= 0, 3), x.tril(1), x.triu(), x.flip(0, 1)",
    "x.sum(), x.sum(0), x.mean(), x.mean(1, keepdim=True), x.cumsum(1), x.var(0)",
    "x.max(), x.min(), x.amax(0), x.amin((0, 1)), *x.max(1), *x.min(0, keepdim=True)",
    "x.logsumexp(1), x.logsumexp((0, 1)), x.softmax(0), x.log_softmax(-1)",
    "torch.linalg.vector_norm(x, math.inf, 1), x.norm(), x.norm(1)",
    "F.layer_norm(x, (4,), y[0], y[1]), F.rms_norm(x, (4,)), F.normalize(x)",
    "x @ y.T, x.mm(y.t()), x.mv(y[0]), x[0].dot(y[1]), x[None].bmm(y.T[None])",
    "F.linear(x, y, y[:, 0]), F.linear(x.view(3, 1, 4), y), torch.einsum('ij,kj->ik', x, y) + 1",
    "(x[1:, ::2] * x.unsqueeze(0).squeeze().transpose(0, 1).permute(1, 0)[:2, :2]).sum(0)",
    "x[None].squeeze(0) + x[None].squeeze((0,)) * y[:1].expand(3, -1) + y.reshape(4, 3).T[...]",
    "x.detach() * y + x.clone().view(-1).view(3, 4) + x.T.contiguous().T.float().double().round()",
    "torch.cat([x, y], 1), torch.stack([x, y], -1), torch.stack([x.sum(), y.max()])",
    "x[i], x[:, i[0]], x[i, i], x.index_select(1, i[1]), x.gather(0, i), F.embedding(i, y)",
    "x.std(1), x[0].addmm(x, y.T @ y), F.mse_loss(x, y), x.repeat(2, 1, 2)",
    "x[i[0, 0]] * y[0, 0].item()",
    "z = x * 2\nz[0] = y[1]\nz[1] += x[0]\nz[2, 1:] = 3\nz[:, 0].zero_()\nz[0].fill_(1)\nreturn z",
]
INFERRED = [
    "x.hypot(y), x.abs() ** y, 2**x, x // (y + 9), x % (y + 9), x.fmod(2), x.clamp(y, y + 1)",
    "F.hardsigmoid(x * 3)",
    "x.prod(), x.prod(0), x.argmax(), x.argmin(1, keepdim=True), x.div(3, rounding_mode='floor')",
    "x == y, x != 1, x < y, x <= 0, x > 1, x >= y, x.isnan(), x.isinf(), x.isfinite(), i < 1.5",
    "i & 1, i | i.T[:3, :1], i ^ 3, ~i, (x > 0) & (y > 0), i // 2, i % 2, i**2, i / 2, i * x",
    "x.logical_and(i), x.logical_or(i), x.logical_xor(i), i.logical_not()",
    "i.any(), i.all(), i.any(0), i.all(1), i.any((0, 1)), i.all((0,)), i.sum(0), i.cumsum(0)",
    "torch.zeros(2), torch.ones(2), torch.full((2,), 7), torch.arange(4), torch.arange(5, 1, -2)",
    "x.new_zeros(2), x.new_ones(2), x.new_full((2,), 7), torch.arange(1, 3), torch.tensor([1, 2])",
    "torch.zeros_like(x), torch.ones_like(i), torch.full_like(x, 2), torch.empty(2).zero_()",
    "z = x.clone()\nz[i[0], i[1]] = 5\nz[y > 0] = 1\nz.index_put_((i[0],), y[0], True)\nreturn z",
]


@pytest.mark.parametrize("code", DIFFERENTIATED)
def test_with_gradients(code):
    calls = [(X, Y, INDEX), (KINKS, KINKS.flip(0).detach().requires_grad_(), INDEX)]
    counts = compare(define(code, "x", "y", "i"), calls)
    assert counts["forward"] and counts["backward"]


@pytest.mark.parametrize("code", DIFFERENTIATED + INFERRED)
def test_without_gradients(code):
    calls = [(X.detach(), Y.detach(), INDEX), (RARE, KINKS.detach(), INDEX)]
    assert compare(define(code, "x", "y", "i"), calls)["forward"]


@pytest.mark.parametrize(
    "code",
    [
        "x.index_select(0, i[0] - 1)",
        "x[i + 2] + 1",
        "i // (i - 1)",
        "(x * 1).T.view(-1) + 1",
        "x[:0].amax(0) + 1",
        "z = x * 1\nz[1:] += z[:-1]\nreturn z",
        "z = x[0] * 1\nz.expand(2, 4).add_(1)\nreturn z",
        "z = x.sigmoid()\nz += 1\nreturn z",
        "x.float().masked_fill(x > 0, x.abs().max().item() * 1e300)",
    ],
)
def test_what_pytorch_rejects_is_rejected(code):
    compare(define(code, "x", "i"), [(X, INDEX)], raises=(RuntimeError, IndexError))
