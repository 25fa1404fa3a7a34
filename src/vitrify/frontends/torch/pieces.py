"""Ops that cut a tensor into pieces, whose number an open size or the data decides.

x.unbind(0)    ->    tuple([x.select(0, i) for i in range(x.size(0))])
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from vitrify.frontends.torch.operator_calls import Call, size_of, stage_call
from vitrify.frontends.torch.tensors import axis_of, type_of
from vitrify.ir import TensorType
from vitrify.ops.aten import internals
from vitrify.ops.tensors import Outcome, Result
from vitrify.staging import Staged, StagedList, branch
from vitrify.staging.containers import lists
from vitrify.staging.core import demands
from vitrify.staging.core.emission import check
from vitrify.staging.core.seams import apply
from vitrify.staging.core.trace import refuse
from vitrify.staging.core.values import is_scalar
from vitrify.staging.prelude import sequences

Tensor: Any = torch.Tensor
_MOST_BRANCHES = 4  # Up to this many chunks, each possible count gets a plain tuple.


def _unbind(tensor: Staged, /, dim: Any = 0) -> Any:
    total = size_of(tensor, axis := axis_of(tensor, dim))
    if type(total) is int:
        return stage_call(Tensor.unbind, (tensor, axis), {})
    select = functools.partial(Tensor.select, tensor, axis)
    return lists.tuple_from(apply(sequences.each, select, apply(range, total)))


def _ceiling(total: Any, divisor: Any) -> Any:
    negated = apply(operator.floordiv, apply(operator.neg, total), divisor)
    return apply(operator.neg, negated)


def _runs(tensor: Staged, axis: int, total: Any, length: Any, count: Any) -> Any:
    narrow = functools.partial(Tensor.narrow, tensor, axis)
    return lists.tuple_from(apply(sequences.runs_of_length, narrow, total, length, count))


def _split(tensor: Staged, /, split_size: Any, dim: Any = 0) -> Any:
    total = size_of(tensor, axis := axis_of(tensor, dim))
    if isinstance(split_size, list | tuple):
        return stage_call(Tensor.split_with_sizes, (tensor, split_size, axis), {})
    if type(split_size) is StagedList:
        narrow = functools.partial(Tensor.narrow, tensor, axis)
        runs = apply(sequences.runs_of_lengths, narrow, total, split_size)
        return lists.tuple_from(runs)
    length = demands.as_index(split_size)
    if type(total) is int and type(length) is int:
        return stage_call(internals.split, (tensor, length, axis), {})
    least = apply(min, total, 1)
    check(apply(operator.ge, length, least), RuntimeError, "split_size is too small")
    count = apply(max, _ceiling(total, apply(max, length, 1)), 1)
    return _runs(tensor, axis, total, length, count)


def _chunk(tensor: Staged, /, chunks: Any, dim: Any = 0) -> Any:
    """There are fewer than asked for if the last ones would be empty, unless all are."""
    total, chunks = size_of(tensor, axis := axis_of(tensor, dim)), demands.as_index(chunks)
    if type(total) is int and not is_scalar(chunks):
        return stage_call(Tensor.chunk, (tensor, chunks, axis), {})
    check(apply(operator.gt, chunks, 0), RuntimeError, "chunks must be greater than 0")
    length = _ceiling(total, chunks)
    count = branch(apply(operator.eq, total, 0), lambda: chunks, lambda: _ceiling(total, length))

    def at_most(most: int) -> Any:
        def exactly() -> Any:
            starts = [apply(operator.mul, length, i) for i in range(most)]
            lengths = [*[length] * (most - 1), apply(operator.sub, total, starts[-1])]
            runs = zip(starts, lengths, strict=True)
            return tuple(stage_call(Tensor.narrow, (tensor, axis, *run), {}) for run in runs)

        is_most = most == 1 or apply(operator.eq, count, most)
        return branch(is_most, exactly, lambda: at_most(most - 1))

    if is_scalar(chunks) or chunks > _MOST_BRANCHES:
        return _runs(tensor, axis, total, length, count)
    return at_most(chunks)


def _pack_padded(padded: Staged, lengths: Any, batch_first: Any, /) -> Any:
    """PyTorch's own fake form of this has the wrong dtype and shape."""
    kind = type_of(padded)
    data = TensorType(kind.dtype, (None, *kind.shape[2:]), kind.device)
    results = Result(data), Result(TensorType(torch.int64, (None,), torch.device("cpu")))
    outcome = Outcome("aten._pack_padded_sequence", results, tuple, is_sized_by_data=True)
    return Call(internals.pack_padded, (padded, lengths, batch_first), {}).emit(outcome)


def _nest_by_mask(*args: Any, **kwargs: Any) -> NoReturn:
    """This leaves the fast path of `nn.TransformerEncoder` to PyTorch, as one host call."""
    refuse("Nested tensors cannot be compiled.", "Keep the tensor padded, and use a mask.")


RULES: dict[Any, Callable[..., Any]] = {
    internals.pack_padded: _pack_padded,
    internals.nest_by_mask: _nest_by_mask,
    Tensor.unbind: _unbind,
    torch.unbind: _unbind,
    Tensor.chunk: _chunk,
    torch.chunk: _chunk,
    **dict.fromkeys([internals.split, Tensor.split_with_sizes, torch.split_with_sizes], _split),
}
