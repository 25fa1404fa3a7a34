"""Runs a fused stretch on tensors' own memory, and gives each of its results one autograd node.

A stretch is pure, so PyTorch runs it op by op whenever machine code does not give an answer.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from vitrify.backends.torch.memory import Memory
from vitrify.backends.torch.training import Call, attach
from vitrify.ops.aten import internals

Run = Callable[..., Any]
_Tensor = torch.Tensor
_is_contiguous, _is_neg = _Tensor.is_contiguous, _Tensor.is_neg


class Output(NamedTuple):
    place: int
    may_share: bool  # with an input or another output
    is_dense: bool


class Version(NamedTuple):
    """Machine code for inputs of some layouts, of which some require gradients."""

    memory: Memory
    forward: Run
    backward: Callable[[int], Run | None]  # for one result
    taken: Sequence[tuple[int, Any]]  # the place of each input, and its dtype if it is a tensor
    active: Sequence[int]  # places of inputs
    outputs: Sequence[Output]  # those that are tensors
    results: int  # how many there are, without their sources


def is_watched() -> bool:
    """Whether something is active that must see, or changes, each op."""
    return bool(
        internals.count_dispatch_modes()
        or internals.count_function_modes()
        or internals.are_transforms_active()
        or internals.is_any_autocast_enabled()
        or internals.is_tracing()
        or internals.is_forward_mode_open()
    )


def has_falling_strides(tensor: torch.Tensor) -> bool:
    strides = [
        step for size, step in zip(tensor.shape, tensor.stride(), strict=True) if size > 1 and step
    ]
    return all(map(int.__gt__, strides, strides[1:]))


class Fused:
    """`make_version` takes, for each tensor, its strides' kind and whether it requires a gradient.

    That kind is True for a contiguous tensor, False if its strides fall, and else None.
    """

    def __init__(
        self,
        tensors: Sequence[int],
        may_change: Sequence[bool],
        make_version: Callable[[tuple[bool | None, ...], tuple[bool, ...]], Version | None],
        make_plain: Callable[[], Run],
    ) -> None:
        self.tensors, self.may_change = tensors, may_change
        self.version_for, self.plain = functools.cache(make_version), functools.cache(make_plain)

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        tensors = [inputs[place] for place in self.tensors]
        found = None if is_watched() else self._fused(inputs, tensors)
        return self.plain()(*inputs) if found is None else found

    def _fused(self, inputs: Sequence[Any], tensors: list[Any]) -> Sequence[Any] | None:
        try:
            strides: tuple[bool | None, ...] = tuple(map(_is_contiguous, tensors))
        except TypeError:  # It is a variable that is not set yet.
            return None
        if False in strides:
            strides = tuple(
                x.is_contiguous() or (False if has_falling_strides(x) else None) for x in tensors
            )
        is_recording = torch.is_grad_enabled() and not torch.is_inference_mode_enabled()
        active = tuple([x.requires_grad for x in tensors]) if is_recording else ()
        version = self.version_for(strides, active if True in active else ())
        if version is None or any(map(_is_neg, tensors)):
            return None
        if version.active and any(map(_Tensor.is_inference, tensors)):
            return None
        memory = version.memory
        arrays = memory.lend(inputs, version.taken)
        if (results := memory.run(version.forward, arrays)) is None:
            return None
        outputs, shared = list(results), None
        for place, may_share, is_dense in version.outputs:
            if type(array := results[place]) is not np.ndarray:
                outputs[place] = None
            elif not may_share:
                outputs[place] = memory.adopt(array)
            else:
                shared = shared or _Sharing(memory, arrays, results, outputs, version.outputs)
                if (tensor := shared.tensor(array, is_dense)) is None:
                    return None
                outputs[place] = tensor
        if not version.active:
            return outputs
        call = Call(
            inputs,
            self.tensors,
            version.taken,
            version.active,
            version.backward,
            self.plain,
            memory,
        )
        return attach(call, self.may_change, outputs[: version.results], results[version.results :])


def _owner(array: Any) -> int:
    while type(array.base) is np.ndarray:
        array = array.base
    return id(array)


class _Sharing:
    """What a branch or loop gives may be an input, or another result. Views are left to PyTorch."""

    def __init__(
        self,
        memory: Memory,
        arrays: list[Any],
        results: Sequence[Any],
        outputs: list[Any],
        described: Sequence[Output],
    ) -> None:
        self.memory, self.outputs = memory, outputs
        self.inputs = {id(each): each for each in arrays if type(each) is np.ndarray}
        made = ((each.place, results[each.place]) for each in described)
        self.made = [(place, each) for place, each in made if type(each) is np.ndarray]

    def tensor(self, array: Any, is_dense: bool) -> torch.Tensor | None:
        if id(array) in self.inputs:
            return array.base
        owner = _owner(array)
        sharers = [(place, each) for place, each in self.made if _owner(each) == owner]
        if owner in self.inputs or any(each is not array for _, each in sharers):
            return None
        if not (is_dense or array.flags.c_contiguous):
            return None
        first = self.outputs[sharers[0][0]]
        return self.memory.adopt(array) if first is array else first
