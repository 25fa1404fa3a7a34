"""Tensors made from Python data that holds tensors, or by the constructors named after dtypes.

torch.tensor([a.sum(), 1])    ->    torch.tensor([a.sum().item(), 1], dtype=a.dtype)
torch.LongTensor([1, n])      ->    torch.tensor([1, n], dtype=torch.int64, device="cpu")
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch

from vitrify.frontends.torch import modes, tensors, tuples
from vitrify.frontends.torch.operator_calls import stage_call
from vitrify.ir import FLOAT, INT, ScalarType, TensorType
from vitrify.staging import StagedList, Unsupported
from vitrify.staging.containers import lists, mixed
from vitrify.staging.core import kinds, seams
from vitrify.staging.core.emission import check, compute, converted, stage
from vitrify.staging.core.seams import apply
from vitrify.staging.core.values import is_tensor
from vitrify.staging.prelude import sequences
from vitrify.staging.python import foreign_calls
from vitrify.staging.regions.branches import for_each_combination

_NAMED_AFTER_DTYPES = ("Bool", "Byte", "Char", "Short", "Int", "Long", "Half", "Float", "Double")


def _dtypes(data: Any) -> Iterator[torch.dtype]:
    for leaf in kinds.leaves(data):
        kind = leaf.shape.fields[0] if lists.holds_tensors(leaf) else getattr(leaf, "type", None)
        if (
            isinstance(kind, TensorType)
            and kind.device.type == "cpu"
            and not any(size != 1 for size in kind.shape)
        ):
            yield kind.dtype
        elif (cls := kinds.class_of(leaf)) in (bool, int, float):
            yield torch.tensor(cls(), device="meta").dtype
        else:
            raise Unsupported


def _numbers(data: Any) -> Any:
    if type(data) is StagedList:
        return apply(sequences.each, torch.Tensor.item, data)
    if kinds.is_sequence(data):
        return list(map(_numbers, data))
    return tensors.item(data) if is_tensor(data) else data


def _from_data(function: Any) -> Callable[..., Any]:
    def make(data: Any, /, *args: Any, **options: Any) -> Any:
        leaves = kinds.leaves(data)
        if is_tensor(data) or not any(is_tensor(x) or lists.holds_tensors(x) for x in leaves):
            return stage_call(function, (data, *args), options)
        modes.guard_settings()
        dtype = functools.reduce(torch.promote_types, _dtypes(data))
        if not args and options.get("dtype") is None:
            options["dtype"] = dtype
        return foreign_calls.call_library(function, (_numbers(data), *args), options)

    return make


def _promoted(last: torch.dtype | None, number: Any) -> torch.dtype:
    own = torch.tensor([kinds.class_of(number)()]).dtype
    return own if last is None else torch.promote_types(last, own)


def _as_number(number: Any, kind: ScalarType) -> Any:
    if kind == INT and issubclass(kinds.class_of(number), float):
        fits = compute("less", compute("absolute", converted(number, FLOAT)), 2.0**63)
        check(fits, RuntimeError, "value cannot be converted to type int64_t without overflow")
    return stage(converted(number, kind))


def _from_mixed(function: Any) -> Callable[..., Any]:
    """For a sequence whose numbers have other types on other paths."""
    at = int(function is torch.Tensor.new_tensor)

    def make(*args: Any, **options: Any) -> Any:
        if len(args) != at + 1 or not mixed.is_mixed(args[at]) or (at and not is_tensor(args[0])):
            raise Unsupported
        data, asked = args[at], options.get("dtype") or (args[0].type.dtype if at else None)
        given = {kind.dtype.kind for kind in mixed.types_in(data)}
        is_exact = asked is None or getattr(asked, "is_floating_point", False) or "f" not in given
        floats = {kind.dtype for kind in mixed.types_in(data) if kind.dtype.kind == "f"}
        is_exact |= asked is torch.int64 and floats == {FLOAT.dtype}
        if not (is_exact and given <= set("bif") and isinstance(asked, torch.dtype | None)):
            raise Unsupported

        def call_with(dtype: torch.dtype) -> Any:
            kind = FLOAT if dtype.is_floating_point else INT
            numbers = mixed.converted(data, kind, lambda x: _as_number(x, kind))
            return foreign_calls.call_library(
                function, (*args[:at], numbers), options | {"dtype": dtype}
            )

        modes.guard_settings()
        found = asked or mixed.promoted(data, _promoted, torch.get_default_dtype())
        return for_each_combination([found], call_with)

    return make


def _by_class(cls: Any) -> Callable[..., Any]:
    def construct(*args: Any, **kwargs: Any) -> Any:
        is_data = len(args) == 1 and kinds.class_of(args[0]) in (list, tuple)
        is_shape = all(kinds.class_of(arg) is int for arg in args)
        if kwargs or not (is_data or is_shape or type(args[0]) is tuples.Size):
            raise Unsupported
        modes.guard_settings()
        dtype = torch.get_default_dtype() if cls is torch.Tensor else cls.dtype
        function = torch.tensor if is_data else torch.empty
        return seams.call(function, args or (0,), {"dtype": dtype, "device": "cpu"})

    return construct


def _one_hot(tensor: Any, num_classes: Any = -1) -> Any:
    if type(num_classes) is int and num_classes == -1:
        largest = tensors.item(stage_call(torch.Tensor.max, (tensor,), {}))
        num_classes = apply(operator.add, largest, 1)
    return stage_call(torch.nn.functional.one_hot, (tensor, num_classes), {})


RULES: dict[Any, Callable[..., Any]] = {
    **{function: _from_data(function) for function in (torch.tensor, torch.as_tensor)},
    torch.nn.functional.one_hot: _one_hot,
}
CONSTRUCTORS: dict[Any, Callable[..., Any]] = {
    cls: _by_class(cls)
    for cls in (getattr(torch, f"{name}Tensor") for name in ("", *_NAMED_AFTER_DTYPES))
}
CONSTRUCTORS |= {
    function: _from_mixed(function)
    for function in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor)
}
