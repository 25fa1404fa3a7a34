"""What the steps of a call work on in a model."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from vitrify.backends.onnx.writer import Tensor, dtype_named
from vitrify.ir import Shape
from vitrify.lazy_dataclasses import lazy_dataclass


@lazy_dataclass(frozen=True, eq=False)
class Operand(Tensor):
    """A tensor with the sizes that are known of it."""

    sizes: Shape = ()

    @property
    def rank(self) -> int:
        return len(self.sizes)


def to_array(tensor: torch.Tensor) -> np.ndarray[Any, Any]:
    """By way of bytes, since PyTorch gives NumPy no bfloat16."""
    flat = tensor.detach().cpu().resolve_neg().reshape(-1).contiguous()
    raw = flat.view(torch.uint8).numpy() if flat.numel() else np.empty(0, np.uint8)
    return raw.view(dtype_named(tensor.dtype)).reshape(tensor.shape)
