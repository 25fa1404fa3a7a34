"""The fused kernels behind `torch.nn`'s recurrent cells and transformer layers, as plain ops."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.functional import gelu, layer_norm, linear, relu

from vitrify.ops.aten import internals

_PADDING_MASK = 1  # It has a row for each sequence. The other kinds broadcast as they are.


def _lstm_cell(x: Any, state: Any, w: Any, u: Any, b: Any = None, c: Any = None) -> Any:
    """PyTorch's own cells update their gates in place, and each write would be a scatter."""
    enter, forget, new, leave = (linear(x, w, b) + linear(state[0], u, c)).chunk(4, 1)
    memory = forget.sigmoid() * state[1] + enter.sigmoid() * new.tanh()
    return leave.sigmoid() * memory.tanh(), memory


def _gru_cell(x: Any, state: Any, w: Any, u: Any, b: Any = None, c: Any = None) -> Any:
    given, held = linear(x, w, b).chunk(3, 1), linear(state, u, c).chunk(3, 1)
    reset, update = ((given[gate] + held[gate]).sigmoid() for gate in range(2))
    new = (given[2] + reset * held[2]).tanh()
    return (state - new) * update + new


def _attention(
    query: Any,
    key: Any,
    value: Any,
    width: int,
    heads: int,
    weight: Any,
    bias: Any,
    out_weight: Any,
    out_bias: Any,
    mask: Any = None,
    gives_weights: bool = True,
    averages: bool = True,
    mask_kind: int | None = None,
) -> Any:
    parts = zip((query, key, value), weight.chunk(3), bias.chunk(3), strict=True)
    q, k, v = (
        linear(*part).unflatten(-1, (heads, width // heads)).transpose(1, 2) for part in parts
    )
    scores = (q * (width // heads) ** -0.5) @ k.transpose(2, 3)
    if mask is not None:
        hidden = mask[:, None, None] if mask_kind == _PADDING_MASK else mask
        scores = torch.where(hidden.bool(), -math.inf, scores)
    weights = scores.softmax(-1)
    result = linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not gives_weights:
        return result, None
    return result, weights.mean(1) if averages else weights


def _encoder_layer(x: Any, width: int, heads: int, *rest: Any) -> Any:
    projections, (uses_gelu, norms_first, epsilon) = rest[:4], rest[4:7]
    first_norm, second_norm, inner, outer = (rest[start : start + 2] for start in range(7, 15, 2))
    mask, mask_kind = (*rest[15:], None, None)[:2]

    def attend(y: Any) -> Any:
        options: dict[str, Any] = {"mask": mask, "gives_weights": False, "mask_kind": mask_kind}
        return _attention(y, y, y, width, heads, *projections, **options)[0]

    def feed_forward(y: Any) -> Any:
        return linear((gelu if uses_gelu else relu)(linear(y, *inner)), *outer)

    for block, norm in ((attend, first_norm), (feed_forward, second_norm)):
        if norms_first:
            x = x + block(layer_norm(x, [width], *norm, epsilon))
        else:
            x = layer_norm(x + block(x), [width], *norm, epsilon)
    return x


RULES: dict[Any, Callable[..., Any]] = {
    torch.ops.aten.lstm_cell.default: _lstm_cell,
    torch.ops.aten.gru_cell.default: _gru_cell,
    internals.fused_attention: _attention,
    internals.fused_encoder_layer: _encoder_layer,
}
