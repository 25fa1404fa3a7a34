"""Lists whose length is decided at run time, as tensors that grow along their first axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from vitrify import ops
from vitrify.backends.exported.numbers import Require, is_known
from vitrify.backends.exported.parts import (
    Int,
    Items,
    as_size,
    as_tensor,
    cropped,
    dense_copy,
    dtype_of,
    empty,
    is_int,
    padded,
)
from vitrify.errors import StagingError
from vitrify.ir import ListType, Node, Op, Type

_CONCATENATIONS = (torch.cat, torch.concat, torch.concatenate)
_CONVERSIONS = (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor)


def _item_type(node: Node) -> Type:
    kind = node.operands[0].type
    assert isinstance(kind, ListType)
    return kind.item


def _position(items: Items, index: Int, require: Require) -> torch.Tensor:
    given, length = as_tensor(index), as_tensor(items.data.shape[0])
    require((given >= -length) & (given < length), "IndexError: list index out of range")
    return torch.where(given < 0, given + length, given).reshape(1)


def _take(tensor: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    return tensor.index_select(0, positions.to(tensor.device))


def _sizes_in(row: torch.Tensor, kind: Any) -> list[Int]:
    return [as_size(row[axis]) if size is None else size for axis, size in enumerate(kind.shape)]


def _with_room(items: Items, item: Any, kind: Type) -> tuple[torch.Tensor, Items]:
    """The data of a list, and an item as a list of its own, padded alike."""
    row = as_tensor(item, dtype_of(kind)).unsqueeze(0)
    if items.sizes is None:
        return items.data, Items(row, None)
    sizes = torch.stack(list(map(as_tensor, item.shape))).unsqueeze(0)
    room = list(map(torch.sym_max, items.data.shape[1:], item.shape))
    return padded(items.data, [items.data.shape[0], *room]), Items(padded(row, [1, *room]), sizes)


def _append(node: Node, require: Require, items: Items, item: Any) -> None:
    data, new = _with_room(items, item, _item_type(node))
    items.data = torch.cat([data, new.data])
    if items.sizes is not None and new.sizes is not None:
        items.sizes = torch.cat([items.sizes, new.sizes])


def _set(node: Node, require: Require, items: Items, index: Int, item: Any) -> None:
    position = _position(items, index, require)
    data, new = _with_room(items, item, _item_type(node))
    items.data = data.index_copy(0, position.to(data.device), new.data)
    if items.sizes is not None and new.sizes is not None:
        items.sizes = items.sizes.index_copy(0, position, new.sizes)


def _get(node: Node, require: Require, items: Items, index: Int) -> Any:
    position, kind = _position(items, index, require), _item_type(node)
    item = _take(items.data, position)[0]
    if items.sizes is not None:
        return cropped(item, _sizes_in(_take(items.sizes, position)[0], kind))
    return item.item() if is_int(kind) else item


def _pop(node: Node, require: Require, items: Items, index: Int) -> Any:
    item = _get(node, require, items, index)
    kept = torch.arange(torch.sym_max(items.data.shape[0] - 1, 0), device="cpu")
    kept = kept + (kept >= _position(items, index, require))
    items.data = _take(items.data, kept)
    items.sizes = None if items.sizes is None else _take(items.sizes, kept)
    return item


RULES: dict[Op, Callable[..., Any]] = {
    ops.LIST_NEW: lambda node, require: empty(node.result.type),
    ops.LIST_LENGTH: lambda node, require, items: items.data.shape[0],
    ops.LIST_APPEND: _append,
    ops.LIST_GET: _get,
    ops.LIST_SET: _set,
    ops.LIST_POP: _pop,
}


def call_with_list(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], kind: Any, require: Require
) -> torch.Tensor:
    """A function of PyTorch's, of which one argument is a list of items of this type."""
    rest = [arg for arg in args if not isinstance(arg, Items)]
    items = next((arg for arg in args if isinstance(arg, Items)), kwargs.get("tensors"))
    axis = rest[0] if rest else kwargs.get("dim", kwargs.get("axis", 0))
    rank = len(kind.shape)
    if isinstance(items, Items) and function in _CONVERSIONS and not rank:
        return _converted(items.data, rest, kwargs, require)
    if function is torch.vstack and rank:
        function = torch.cat if rank > 1 else torch.stack
    elif function is torch.hstack:
        function, axis = torch.cat if rank else torch.stack, int(rank > 1)
    is_join = function is torch.stack or function in _CONCATENATIONS
    if not isinstance(items, Items) or not is_join or not is_known(axis) or "out" in kwargs:
        raise StagingError(
            "An ExportedProgram cannot pass a list whose length is decided at run time to this.",
            "Join the list with torch.stack, torch.cat or torch.tensor first.",
        )
    require(as_tensor(items.data.shape[0]) > 0, "expected a non-empty list of tensors")
    if function is torch.stack:
        return dense_copy(_evened(items, kind, None, require).movedim(0, axis))
    return _concatenated(items, kind, axis % rank, require)


def _converted(
    data: torch.Tensor, like: list[Any], options: dict[str, Any], require: Require
) -> torch.Tensor:
    dtype = options.get("dtype") or (like[0].dtype if like else None)
    if dtype is None and data.dtype is torch.float64:
        dtype = torch.get_default_dtype()
    elif dtype is None and not data.is_floating_point():
        require(as_tensor(data.shape[0]) > 0, "an empty list gives a tensor of another dtype")
    device = options.get("device") or (like[0].device if like else torch.get_default_device())
    return data.detach().to(device=device, dtype=dtype, copy=True)


def _evened(items: Items, kind: Any, free_axis: int | None, require: Require) -> torch.Tensor:
    """The data without its padding, but for one axis along which items may differ."""
    if items.sizes is None:
        return items.data
    first = _take(items.sizes, torch.zeros(1, dtype=torch.int64, device="cpu"))[0]
    sizes = list(items.data.shape)
    for axis, known in enumerate(kind.shape):
        if known is None and axis != free_axis:
            require((items.sizes[:, axis] == first[axis]).all(), "the tensors' sizes do not match")
            sizes[axis + 1] = as_size(first[axis])
    return cropped(items.data, sizes)


def _concatenated(items: Items, kind: Any, axis: int, require: Require) -> torch.Tensor:
    data = _evened(items, kind, axis, require).movedim(axis + 1, 1)
    rows = dense_copy(data).flatten(0, 1)
    if items.sizes is not None and kind.shape[axis] is None:
        is_used = torch.arange(data.shape[1], device="cpu") < items.sizes[:, axis].unsqueeze(1)
        rows = _take(rows, is_used.flatten().nonzero().flatten())
    return dense_copy(rows.movedim(0, axis))
