"""What the values of a program are while it is traced, and how their sizes are changed.

A tensor is a fake tensor, and an int is an int or a `SymInt`. A bool or a float is Python's, or a
CPU tensor with no axes. A list is `Items`. Regions see each value as its *parts*: tensors and ints.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import sympy
import torch

from vitrify.errors import StagingError
from vitrify.ir import ListType, ScalarType, TensorType, Type
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.aten import internals

Int: TypeAlias = Any  # int or SymInt
Part: TypeAlias = Any  # Int or Tensor

_NUMBER_DTYPES = {"bool": torch.bool, "int64": torch.int64, "float64": torch.float64}


@lazy_dataclass
class Items:
    """A list as one tensor. Items that may differ in shape are padded, and have a row of sizes."""

    data: torch.Tensor
    sizes: torch.Tensor | None


def dtype_of(kind: Type) -> torch.dtype:
    if isinstance(kind, TensorType):
        dtype: torch.dtype = kind.dtype
        return dtype
    if isinstance(kind, ScalarType) and kind.dtype.name in _NUMBER_DTYPES:
        return _NUMBER_DTYPES[kind.dtype.name]
    raise StagingError(
        f"An ExportedProgram cannot hold this value, of type {kind}.",
        "Keep to tensors, bools, ints and floats. Turn NumPy arrays into tensors before the call.",
    )


def is_int(kind: Type) -> bool:
    return isinstance(kind, ScalarType) and dtype_of(kind) is torch.int64


def as_tensor(number: Any, dtype: torch.dtype = torch.int64) -> torch.Tensor:
    if isinstance(number, torch.Tensor):
        return number
    return torch.scalar_tensor(number, dtype=dtype, device="cpu")


def as_number(part: Any) -> Any:
    return part.item() if isinstance(part, torch.Tensor) else part


def as_size(tensor: torch.Tensor) -> Int:
    size = tensor.item()
    internals.check(size >= 0)
    return size


def expression(number: Int) -> sympy.Expr:
    return number.node.expr if isinstance(number, torch.SymInt) else sympy.Integer(number)


def parts_of(held: Any, kind: Type) -> list[Part]:
    if isinstance(held, Items):
        return [held.data] if held.sizes is None else [held.data, held.sizes]
    return [held if is_int(kind) else as_tensor(held, dtype_of(kind))]


def from_parts(parts: Iterator[Part], kind: Type) -> Any:
    if isinstance(kind, ListType):
        return Items(next(parts), next(parts) if _is_ragged(kind) else None)
    return next(parts)


def _is_ragged(kind: ListType) -> bool:
    return None in getattr(kind.item, "shape", ())


def empty(kind: Type) -> Any:
    """An empty list, or a stand-in for a value that nothing looks at."""
    if is_int(kind):
        return 0
    item = kind.item if isinstance(kind, ListType) else kind
    shape = [size or 0 for size in getattr(item, "shape", ())]
    options: Any = {"dtype": dtype_of(item), "device": getattr(item, "device", "cpu")}
    if not isinstance(kind, ListType):
        return torch.zeros(shape, **options)
    sizes = torch.zeros(0, len(shape), dtype=torch.int64, device="cpu")
    return Items(torch.zeros(0, *shape, **options), sizes if _is_ragged(kind) else None)


def open_axes(kind: Type) -> list[list[int] | None]:
    """For each part, the axes whose sizes the type leaves open, or None for an int."""
    if isinstance(kind, ListType):
        inner = [axis + 1 for axis in _unknown(kind.item)]
        return [[0, *inner], [0]] if inner else [[0]]
    return [None if is_int(kind) else _unknown(kind)]


def _unknown(kind: Type) -> list[int]:
    return [axis for axis, size in enumerate(getattr(kind, "shape", ())) if size is None]


def detached(held: Any) -> Any:
    is_inexact = isinstance(held, torch.Tensor) and (held.is_floating_point() or held.is_complex())
    return held.detach() if is_inexact else held


def dense_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


def _changed(tensor: torch.Tensor, sizes: Sequence[Int]) -> list[tuple[int, Int]]:
    pairs = enumerate(zip(tensor.shape, sizes, strict=True))
    return [(axis, new) for axis, (old, new) in pairs if expression(old) != expression(new)]


def cropped(tensor: torch.Tensor, sizes: Sequence[Int]) -> torch.Tensor:
    """The leading elements along each axis."""
    changed = _changed(tensor, sizes)
    for axis, size in changed:
        tensor = tensor.narrow(axis, 0, size)
    return tensor.contiguous() if changed else tensor


def cropped_from_outside(tensor: torch.Tensor, sizes: Sequence[Int]) -> torch.Tensor:
    """The same for a subgraph's operand, of whose own sizes PyTorch must learn nothing.

    `narrow` notes that a new size is at most the old one, and so passes its lower bound on.
    """
    for axis, size in _changed(tensor, sizes):
        if isinstance(tensor.shape[axis], torch.SymInt):
            tensor = torch.ops.aten.slice(tensor, axis, 0, as_size(as_tensor(size)))
    return cropped(tensor, sizes)


def padded(tensor: torch.Tensor, sizes: Sequence[Int]) -> torch.Tensor:
    """With zeros after its elements. Unlike `pad`, this makes PyTorch assume nothing of `sizes`."""
    for axis, size in _changed(tensor, sizes):
        wider = tensor.new_zeros([*tensor.shape[:axis], size, *tensor.shape[axis + 1 :]])
        positions = torch.arange(tensor.shape[axis], device=tensor.device)
        tensor = wider.index_copy(axis, positions, tensor)
    return tensor
