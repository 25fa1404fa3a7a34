"""The autograd node of one result of a fused stretch.

It keeps a copy of each input that others can reach: they may write what autograd did not save.
Gradients come from machine code, but from PyTorch's ops if they have a NaN or need a graph.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from vitrify.backends.torch.memory import Memory
from vitrify.ops.aten import internals

Run = Callable[..., Any]
_NOTHING = torch.Tensor()


class Call(NamedTuple):
    """One run of a stretch. Inputs are named by their places."""

    inputs: Sequence[Any]
    tensors: Sequence[int]
    taken: Sequence[tuple[int, Any]]
    active: Sequence[int]
    backward: Callable[[int], Run | None]
    plain: Callable[[], Run]
    memory: Memory

    def with_tensors(self, tensors: Sequence[Any]) -> list[Any]:
        inputs = list(self.inputs)
        for place, tensor in zip(self.tensors, tensors, strict=True):
            inputs[place] = tensor
        return inputs


def _witness(tensor: torch.Tensor) -> tuple[torch.Tensor, int]:
    """Something that counts the writes to a tensor without keeping its memory, and that count."""
    if type(tensor) is not torch.nn.Parameter:
        tensor = tensor.detach()
        tensor.data = _NOTHING
    return tensor, internals.version_of(tensor)


def attach(
    call: Call, may_change: Sequence[bool], outputs: list[Any], sources: Sequence[int]
) -> list[Any]:
    given = [call.inputs[place] for place in call.tensors]
    seen = set(map(id, given))
    new = {}
    for place, (output, bits) in enumerate(zip(outputs, sources, strict=True)):
        if bits and output is not None and id(output) not in seen:
            seen.add(id(output))
            new[place] = int(bits)
    if not new:
        return outputs
    witnesses = [_witness(each) for each in (*given, *(outputs[place] for place in new))]
    kept = [x.clone() if is_open else x for x, is_open in zip(given, may_change, strict=True)]
    call, every = (
        call._replace(inputs=call.with_tensors([None] * len(kept))),
        2 ** len(call.active) - 1,
    )
    for place, bits in new.items():
        own = kept
        if bits != every:
            apart = {at for bit, at in enumerate(call.active) if not bits >> bit & 1}
            own = [
                x.detach() if at in apart else x for at, x in zip(call.tensors, kept, strict=True)
            ]
        FusedOps.apply(_Result(call, place, tuple(new), witnesses), [outputs[place]], *own)
    return outputs


class _Result(NamedTuple):
    call: Call
    place: int
    siblings: tuple[int, ...]  # the places of all results with a node
    witnesses: list[tuple[torch.Tensor, int]]  # for each tensor among the inputs, and each of those


class FusedOps(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, result: _Result, made: list[torch.Tensor], *kept: Any) -> torch.Tensor:
        """The result comes in a list, so that it is no input, and itself gets the node."""
        ctx.result = result
        ctx.save_for_backward(*kept)
        ctx.set_materialize_grads(False)
        return made[0]

    @staticmethod
    def backward(ctx: Any, cotangent: Any) -> tuple[Any, ...]:
        result, kept, wanted = ctx.result, ctx.saved_tensors, ctx.needs_input_grad[2:]
        if cotangent is None:
            return (None,) * (2 + len(kept))
        written = tuple([internals.version_of(x) != count for x, count in result.witnesses])
        if True in written:
            _raise_as_eager(result, kept, wanted, cotangent, written)
        found = None if torch.is_grad_enabled() else _fused(result, kept, wanted, cotangent)
        return None, None, *(found or _op_by_op(result, kept, wanted, cotangent))


def _raise_as_eager(
    result: _Result, kept: Any, wanted: Any, cotangent: Any, written: tuple[bool, ...]
) -> None:
    """Autograd raises if it saved what was written. If it did not once, it is not asked again."""
    harmless = vars(result.call.backward).setdefault("harmless_writes", set())
    if (key := (result.place, result.siblings, written)) not in harmless:
        _op_by_op(result, [each.detach() for each in kept], wanted, cotangent, written)
        harmless.add(key)


def _fused(result: _Result, kept: Any, wanted: Any, cotangent: Any) -> list[Any] | None:
    call, memory = result.call, result.call.memory
    if type(cotangent) is not torch.Tensor or not internals.has_storage(cotangent):
        return None
    if internals.is_forward_mode_open() or (program := call.backward(result.place)) is None:
        return None
    seed = cotangent.resolve_neg().contiguous()
    arrays = memory.lend(call.with_tensors(kept), call.taken)
    arrays.append(memory.borrow(seed, _FLOATS[seed.dtype]))
    if (found := memory.run(program, arrays)) is None or found[-1]:
        return None
    gradients = dict(zip(call.active, found, strict=False))
    pairs = zip(call.tensors, wanted, strict=True)
    return [memory.adopt(gradients[place]) if is_wanted else None for place, is_wanted in pairs]


_FLOATS = {torch.float32: np.dtype(np.float32), torch.float64: np.dtype(np.float64)}


def _op_by_op(
    result: _Result, kept: Any, wanted: Any, cotangent: Any, written: Sequence[bool] = ()
) -> list[Any]:
    is_recorded = torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast("cpu", enabled=False):
        leaves = (
            x if x.requires_grad else x.detach().requires_grad_(w)
            for x, w in zip(kept, wanted, strict=True)
        )
        copies = [each.clone() for each in leaves]
        outputs = result.call.plain()(*result.call.with_tensors(copies))
    watched = [*copies, *(outputs[place] for place in result.siblings)]
    torch.autograd.graph.increment_version([x for x, w in zip(watched, written, strict=False) if w])
    if not outputs[result.place].requires_grad:  # Rounding has led down another branch.
        return [None] * len(kept)
    targets = [copy for copy, is_wanted in zip(copies, wanted, strict=True) if is_wanted]
    found = iter(
        torch.autograd.grad(
            outputs[result.place], targets, cotangent, create_graph=is_recorded, allow_unused=True
        )
    )
    return [next(found) if is_wanted else None for is_wanted in wanted]
