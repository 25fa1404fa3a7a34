"""The parameters and buffers of the module that is exported.

Its `state_dict` has the keys of the staged module's, so the one loads into the other.
"""

from __future__ import annotations

import copy
import re

import torch
from torch import nn


def holder(captured: dict[str, torch.Tensor], staged: object) -> tuple[nn.Module, dict[str, str]]:
    """A module with copies of the tensors, and the name that each has in it."""
    owner = getattr(staged, "__self__", staged)
    saved = owner.state_dict(keep_vars=True) if isinstance(owner, nn.Module) else captured
    tensors = {name: x for name, x in saved.items() if isinstance(x, torch.Tensor)} | captured
    leaves = {id(x): x if isinstance(x, nn.Parameter) else x.detach() for x in tensors.values()}
    root, copies = nn.Module(), copy.deepcopy(leaves)
    names = {name: _add(root, name, copies[id(x)], name in saved) for name, x in tensors.items()}
    return root, names


def _add(root: nn.Module, name: str, tensor: torch.Tensor, is_saved: bool) -> str:
    """Register a tensor under its name, or one like it that is free."""
    *path, last = re.sub(r"[^\w.]+", "_", name).split(".")
    module = root
    used: list[str] = []
    for step in filter(None, path):
        while hasattr(module, step) and not isinstance(getattr(module, step), nn.Module):
            step += "_"
        if not hasattr(module, step):
            module.add_module(step, nn.Module())
        module, used = getattr(module, step), [*used, step]
    while not last or hasattr(module, last):
        last += "_"
    if isinstance(tensor, nn.Parameter):
        module.register_parameter(last, tensor)
    else:
        module.register_buffer(last, tensor, persistent=is_saved)
    return ".".join([*used, last])
