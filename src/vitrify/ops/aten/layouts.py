"""What a call's results have to do with its operands' strides, which types do not hold.

`x.t()` is a view of any `x`. `x.reshape(-1)` is a view of a contiguous `x`, and may copy another.
Making the call on contiguous fakes and then on scattered ones tells the two apart.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import Any

import torch

from vitrify import ops
from vitrify.ir import Node, Region, TensorType, Undefined, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.aten import internals
from vitrify.ops.aten.fakes import Fakes
from vitrify.ops.aten.indexing import traceable
from vitrify.ops.aten.inference import EXAMPLES
from vitrify.ops.tensors import TensorCall


@lazy_dataclass(frozen=True)
class _Layout:
    shares: int | None
    is_dense: bool


def _scattered(tensor: Any) -> Any:
    """Such a tensor, with its axes in reverse order and gaps between its elements."""
    if not isinstance(tensor, torch.Tensor):
        return tensor
    wider = tensor.new_empty([*tensor.shape[::-1], 2])
    return wider.select(-1, 0).permute(list(range(tensor.ndim))[::-1])


def _layout(result: Any, operands: list[Any]) -> _Layout:
    if not isinstance(result, torch.Tensor):
        return _Layout(None, False)
    storages = [isinstance(x, torch.Tensor) and internals.storage_of(x) for x in operands]
    own = internals.storage_of(result)
    return _Layout(storages.index(own) if own in storages else None, result.is_contiguous())


def _trial(call: TensorCall, scatter: bool) -> list[_Layout] | None:
    for example in (None, EXAMPLES[0]):
        fakes = Fakes(example)
        with contextlib.suppress(Exception), fakes.active(), internals.enable_python_dispatcher():
            operands = list(map(fakes.operand, call.sketches))
            operands = list(map(_scattered, operands)) if scatter else operands
            results = call.results_of(traceable(call.form).apply(operands))
            return [_layout(result, operands) for result in results]
    return None


class Layouts:
    """Answers for one program, whose inputs are contiguous unless they are among `strided`."""

    def __init__(self, body: Region, strided: Iterable[Value] = ()) -> None:
        self._dense = dict.fromkeys(body.parameters, True) | dict.fromkeys(strided, False)
        self._trials: dict[Any, list[_Layout] | None] = {}
        self._sources: dict[Value, list[Value]] = {}
        for node in body.walk():
            self._note_sources(node)

    def _note_sources(self, node: Node) -> None:
        yielded = [region.results for region in node.regions if region.results is not None]
        merged = list(enumerate(node.results)) if node.regions else []
        if node.op in (ops.FOR, ops.WHILE):
            is_counted = node.op is ops.FOR
            parameters = node.regions[0].parameters[is_counted:]
            yielded = [node.operands[3 * is_counted :], *(row[1:] for row in yielded)]
            merged += enumerate(parameters)
        for position, value in merged:
            self._sources[value] = [row[position] for row in yielded]

    def _of(self, value: Value, scatter: bool) -> _Layout | None:
        assert value.producer is not None
        call = value.producer.attributes["call"]
        key = call.form.key, call.sketches, scatter
        if key not in self._trials:
            self._trials[key] = _trial(call, scatter)
        found = self._trials[key]
        return found[value.producer.results.index(value)] if found else None

    def _dense_if(self, value: Value) -> list[Value] | None:
        """The tensors whose being contiguous makes this one so, if there are such."""
        if value in self._sources or isinstance(value, Undefined):
            return self._sources.get(value, [])
        if value.producer is None or value.producer.op is not ops.ATEN:
            return None
        usual = self._of(value, scatter=False)
        if usual is None or not usual.is_dense:
            return None
        if value.producer.attributes["call"].outcome.name == "aten.contiguous":
            return []
        return [x for x in value.producer.operands if getattr(x.type, "shape", True)]

    def is_dense(self, tensor: Value) -> bool:
        """Whether it is contiguous on every path."""
        pending, seen = [tensor], set()
        while pending:
            value = pending.pop()
            if value in seen or self._dense.get(value):
                continue
            seen.add(value)
            needed = None if value in self._dense else self._dense_if(value)
            if needed is None:
                self._dense[tensor] = False
                return False
            pending += needed
        self._dense |= dict.fromkeys(seen, True)
        return True

    def shared_operand(self, result: Value, usual: int | None) -> tuple[int | None, bool]:
        """The operand whose memory a result may have, and whether it surely has."""
        assert result.producer is not None and isinstance(result.type, TensorType)
        call = result.producer.attributes["call"]
        if usual is None and "memory_format" not in call.form.kwargs:
            return None, True
        if usual is None:  # It copies a contiguous tensor, but not one already in that format.
            return (
                (0, False) if call.outcome.name in ("aten.contiguous", "aten.to") else (None, True)
            )
        other = self._of(result, scatter=True)  # None if it raises, as `view` does
        is_sure = other is None or other.shares == usual
        return usual, is_sure or self.is_dense(result.producer.operands[usual])
