"""One text for a call, whichever of its default arguments it spells out."""

from __future__ import annotations

from typing import Any

import torch

from vitrify.ops.aten import internals
from vitrify.ops.tensors import TensorCall


def without_defaults(call: TensorCall) -> str:
    """By the first of the op's schemas that takes such arguments."""
    name, form = call.outcome.name, call.form
    packet = getattr(torch.ops.aten, name.removeprefix("aten."), None)
    for overload in packet.overloads() if packet and not form.is_subscript else ():
        parameters = internals.schema_of(getattr(packet, overload)).arguments
        names = [each.name for each in parameters if not each.kwarg_only]
        given = dict(zip(names, form.args, strict=False)) | form.kwargs
        needed = {each.name for each in parameters if not each.has_default_value()}
        if len(form.args) <= len(names) and needed <= given.keys() <= {x.name for x in parameters}:
            texts = ((x, _text(x, given[x.name])) for x in parameters if x.name in given)
            changed = (
                f"{x.name}={text}"
                for x, text in texts
                if x.name in needed or text != _text(x, x.default_value)
            )
            return f"{name}({', '.join(changed)})"
    return f"{name}{form.key[1:]}"


def _text(parameter: Any, value: Any) -> str:
    """One int stands for as many as a convolution has axes."""
    is_repeated = parameter.N and type(value) is int
    return repr(
        [value] * parameter.N if is_repeated else list(value) if type(value) is tuple else value
    )
