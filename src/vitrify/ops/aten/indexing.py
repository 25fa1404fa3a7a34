"""Subscripts that hold symbolic ints, which `Tensor.__getitem__` does not take.

x[i, :n, mask]    ->    aten.slice(x.select(0, i), 0, None, n)[:, mask]
"""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

import torch

from vitrify.ops.tensors import Form


def traceable(form: Form) -> Form:
    """The same call, for operands that may be fake."""
    if form.function is operator.setitem:
        return replace(form, function=_set_item)
    return replace(form, function=_get_item) if form.function is operator.getitem else form


def _get_item(tensor: Any, key: Any) -> Any:
    view, rest = _basic_part(tensor, key)
    return view if rest is ... and view is not tensor else view[rest]


def _set_item(tensor: Any, key: Any, value: Any) -> None:
    view, rest = _basic_part(tensor, key)
    if isinstance(value, torch.SymInt | torch.SymFloat):
        value = torch.scalar_tensor(value, dtype=view.dtype, device=view.device)
    view[rest] = value


def _axes_taken(entry: Any) -> int:
    if entry is None or entry is ... or type(entry) is bool:
        return 0
    index = torch.as_tensor(entry) if isinstance(entry, list | tuple) else entry
    is_mask = isinstance(index, torch.Tensor) and index.dtype in (torch.bool, torch.uint8)
    return int(index.ndim) if is_mask else 1


def _is_symbolic(entry: Any) -> bool:
    parts = (entry.start, entry.stop, entry.step) if type(entry) is slice else (entry,)
    return any(isinstance(part, torch.SymInt) for part in parts)


def _basic_part(tensor: Any, key: Any) -> tuple[Any, Any]:
    """The view that ints, slices and None select, and the key that is left for it."""
    entries = key if type(key) is tuple else (key,)
    if not any(map(_is_symbolic, entries)):
        return tensor, key
    skipped = tensor.ndim - sum(map(_axes_taken, entries))
    if skipped < 0:
        raise IndexError("too many indices")
    whole, rest, axis = slice(None), [], 0
    for entry in (e for each in entries for e in ([whole] * skipped if each is ... else [each])):
        if type(entry) in (int, torch.SymInt):
            tensor = tensor.select(axis, entry)
            continue
        if entry is None:
            tensor, entry = tensor.unsqueeze(axis), whole
        elif type(entry) is slice and entry is not whole:
            step = 1 if entry.step is None else entry.step
            tensor, entry = torch.ops.aten.slice(tensor, axis, entry.start, entry.stop, step), whole
        rest.append(entry)
        axis += _axes_taken(entry)
    return tensor, ... if all(entry is whole for entry in rest) else tuple(rest)
