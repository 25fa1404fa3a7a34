"""Stages one call of an operator: sketches its operands, infers the outcome, and emits the node.

Types only say that a size is open. Beside them, each open size has a *key*, and sizes that are
equal on every run share one. That is how `x.view(batch, length, -1)` gets a known last size.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Hashable, Iterator
from typing import Any

import torch

from vitrify import ops
from vitrify.frontends.torch import modes, recognition, tuples
from vitrify.ir import BOOL, INT, ShapedType, TensorType, Undefined, Value
from vitrify.ops.aten import inference
from vitrify.ops.tensors import Form, Outcome, Result, Sketch, Slot, TensorCall, substitute
from vitrify.signature.objects import is_tuple
from vitrify.staging import Staged, StagedList, Unsupported, branch, emit, emit_all
from vitrify.staging.core import kinds
from vitrify.staging.core.demands import Provenance, restart_knowing
from vitrify.staging.core.library import Forecast
from vitrify.staging.core.trace import current, refuse, state
from vitrify.staging.core.values import is_scalar, is_tensor, unwrap
from vitrify.staging.outside import host_calls
from vitrify.staging.python.foreign_calls import call_library

_REMEMBERED_OUTCOMES = 4096
_SAME_FOR_EQUALS = [getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge", "sub")]
_ORDERINGS = (operator.lt, operator.le, operator.gt, operator.ge)
_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8)
_RESIZING = [
    getattr(torch.Tensor, name) for name in ("resize_", "resize_as_", "set_", "as_strided_")
]
_RESIZED = (
    "This changes the shape of a tensor in place.",
    "Use the form that returns a new tensor, and give `out=` a tensor of the right shape.",
)
_NEUTRAL = {operator.add: 0, operator.mul: 1}


class _SizeKeys(dict[Value, tuple[Hashable, ...]]):
    pass


def _size_keys() -> dict[Value, tuple[Hashable, ...]]:
    keys = state(_SizeKeys)
    return keys


def keys_of(value: Value) -> tuple[Hashable, ...]:
    """A key for each axis of a tensor, one for an int that is a size, and otherwise none."""
    if value in _size_keys() or not isinstance(value.type, ShapedType):
        return _size_keys().get(value, ())
    return tuple((value, axis) for axis in range(len(value.type.shape)))


def size_of(tensor: Staged, axis: int) -> Any:
    size = unwrap(emit(ops.SIZE, tensor, axis=axis))
    if isinstance(size, Staged):
        _size_keys()[size.value] = keys_of(tensor.value)[axis : axis + 1]
    return size


def folded(function: Any, left: Any, right: Any) -> Any:
    """Arithmetic on sizes that needs no node. Raises `Unsupported` for any other."""
    keys = [keys_of(x.value) if is_scalar(x) else () for x in (left, right)]
    if keys[0] and keys[0] == keys[1] and function in _SAME_FOR_EQUALS:
        return function(0, 0)
    for size, number, own in ((left, right, keys[0]), (right, left, keys[1])):
        if own and type(number) is int and number == _NEUTRAL.get(function):
            return size
    if is_scalar(left) and type(right) is int and function in _ORDERINGS:
        least = _least(left.value)
        if least > right or (least == right and function in (operator.ge, operator.lt)):
            return function(least, right)
    raise Unsupported


def _least(number: Value) -> float:
    """Of a sum of sizes and constants, such as a prompt's length and the tokens to add."""
    node = number.producer
    if number.type != INT or node is None:
        return getattr(number, "value", -math.inf) if number.type == INT else -math.inf
    if node.op is ops.ELEMENTWISE["add"]:
        return sum(map(_least, node.operands))
    return 0 if node.op is ops.SIZE else -math.inf


class Call:
    """A function with its arguments, in which each staged value has become a slot."""

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.operands: list[Staged] = []
        self.is_subscript = function in (operator.getitem, operator.setitem)
        self.form = Form(function, self._slotted(args), self._slotted(kwargs))
        self.keys: dict[Hashable, int] = {}
        self.sketches = tuple(map(self._sketch, self.operands))

    def _slotted(self, value: Any) -> Any:
        if type(value) is StagedList:
            if (
                value.item_class
                or value.is_row
                or value.shape.is_mixed
                or (value.is_tuple and self.is_subscript)
            ):
                raise Unsupported
            value = value.columns[0]
        if isinstance(value, Staged):
            known = [operand.value for operand in self.operands]
            if value.value not in known:
                self.operands.append(value)
            return Slot([*known, value.value].index(value.value))
        if is_tuple(value):
            return tuple(map(self._slotted, value))
        if type(value) is list:
            return list(map(self._slotted, value))
        if type(value) is dict:
            return {key: self._slotted(item) for key, item in value.items()}
        if type(value) is slice:
            return slice(*self._slotted((value.start, value.stop, value.step)))
        return value

    def _sketch(self, operand: Staged) -> Sketch:
        keys = keys_of(operand.value)
        sizes = getattr(operand.type, "shape", None) or (None,) * len(keys)
        symbols = (
            self.keys.setdefault(key, len(self.keys)) if size is None else None
            for size, key in zip(sizes, keys, strict=True)
        )
        return Sketch(operand.type, tuple(symbols))

    def infer(self) -> Outcome:
        settings = modes.guard_settings()
        with modes.as_at_run_time() as open_modes:
            outcome = _remembered(_Question(self.form, self.sketches, (settings, repr(open_modes))))
        if isinstance(outcome, Exception):
            raise outcome.with_traceback(None)
        return outcome

    def evaluate(self) -> Any:
        try:
            return inference.evaluate(self.form, self.sketches)
        except Exception:
            raise Unsupported from None

    def emit(self, outcome: Outcome) -> Any:
        modes.guard_settings()
        trace = current()
        outer, trace.origin = trace.origin, trace.new_origin(outcome.name)
        call = TensorCall(self.form, self.sketches, outcome)
        staged = iter(emit_all(ops.ATEN, *self.operands, call=call))
        trace.origin = outer
        values = [self._noted(r, next(staged)) if r.type else None for r in outcome.results]
        if outcome.container:
            return tuples.rebuilt(outcome.container, values)
        return values[0] if values else None

    def _noted(self, result: Result, staged: Staged) -> Staged:
        known = dict(zip(self.keys.values(), self.keys, strict=True))
        if result.symbols:
            pairs = zip(result.symbols, keys_of(staged.value), strict=True)
            _size_keys()[staged.value] = tuple(own if n is None else known[n] for n, own in pairs)
        return staged


class _Question:
    def __init__(self, form: Form, sketches: tuple[Sketch, ...], settings: Hashable) -> None:
        self.form, self.sketches = form, sketches
        self.key = form.key, sketches, settings

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Question) and self.key == other.key


@functools.lru_cache(_REMEMBERED_OUTCOMES)
def _remembered(question: _Question) -> Outcome | Exception:
    """Layers repeat, and so do the passes over a loop. A trial takes milliseconds."""
    try:
        return inference.infer(question.form, question.sketches)
    except (inference.Untyped, inference.Doomed) as error:
        return error


def stage_call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    call = Call(function, args, kwargs)
    flag = next((x for x in call.operands if is_scalar(x) and x.type == BOOL), None)
    if flag is not None:  # It may decide a rank, as `keepdim` does.
        with current().one_operation():
            return branch(flag, *(functools.partial(_with, call, flag, v) for v in (True, False)))
    try:
        outcome = call.infer()
    except inference.ChangesShape:
        refuse(*_RESIZED)
    except (inference.Doomed, inference.Untyped) as error:
        if (retried := _with_sizes_read(function, args, kwargs)) is not None:
            return stage_call(function, *retried)
        if isinstance(error, inference.Doomed):
            host_calls.call(function, args, kwargs, Forecast(always_raises=True))
        if function in _RESIZING:
            refuse(*_RESIZED)
        if isinstance(error, inference.Untyped) and error.needs_sizes:
            restart_knowing([x.value for x in call.operands if x.type == INT])
            restart_knowing([x.value for x in call.operands if isinstance(x.type, ShapedType)])
        raise Unsupported from None
    if function in _RESIZING and None in args[0].type.shape:
        refuse(*_RESIZED)
    if (target := _updated_operand(call, outcome)) is None:
        return call.emit(outcome)
    call.emit(Outcome(outcome.name, (), None, outcome.writes, outcome.is_random))
    return target


def is_integer(value: Any) -> bool:
    """Whether this is a tensor that PyTorch takes for the int it holds, where it expects an int."""
    return is_tensor(value) and not value.type.shape and value.type.dtype in _INTEGERS


def _with_sizes_read(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The arguments with ints for such tensors, if the function then takes them. Otherwise None."""
    own = args[:1] if recognition.is_tensor_method(function) else ()
    others = args[len(own) :], kwargs
    if not recognition.is_operator(function) or not any(map(is_integer, kinds.leaves(others))):
        return None

    def read(value: Any) -> Any:
        if is_integer(value):
            return ask("aten.item", INT, torch.Tensor.item, value)
        if type(value) is dict:
            return {key: read(item) for key, item in value.items()}
        if not kinds.is_sequence(value):
            return value
        return (list if type(value) is list else tuple)(map(read, value))

    rest, options = read(others)
    try:
        Call(function, (*own, *rest), options).infer()
    except (inference.Doomed, inference.Untyped):
        raise Unsupported from None
    return (*own, *rest), options


def _with(call: Call, flag: Staged, value: bool) -> Any:
    def replaced(slot: Slot) -> Any:
        operand = call.operands[slot.index]
        return value if operand is flag else operand

    args, kwargs = substitute((call.form.args, call.form.kwargs), replaced)
    return call_library(call.form.function, args, kwargs)


def _updated_operand(call: Call, outcome: Outcome) -> Staged | None:
    """The operand that an in-place op gives back."""
    if outcome.container or not outcome.results or not outcome.results[0].may_be_operand:
        return None
    index = outcome.results[0].shares
    is_in_place = index in outcome.writes or outcome.name.endswith("_")
    return call.operands[index] if index is not None and is_in_place else None


def ask(name: str, kind: Any, function: Any, *args: Any) -> Any:
    """Stage a call whose result is a Python number of a type that is known beforehand."""
    return Call(function, args, {}).emit(Outcome(name, (Result(kind),)))


def forecast(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Forecast | None:
    """For a random op that takes a `torch.Generator`, which is an object from outside."""
    if getattr(kwargs.get("generator"), "known_class", None) is not torch.Generator:
        return None
    try:
        outcome = Call(function, args, kwargs | {"generator": None}).infer()
    except (inference.Untyped, inference.Doomed, Unsupported):
        return None
    if outcome.container or len(outcome.results) != 1:
        return None
    return Forecast(outcome.results[0].type, pure=False)


def sources_of(tensor: Value) -> Iterator[Value]:
    """The inputs and host calls' results that may be this very object."""
    pending, seen = [tensor], set()
    while pending:
        value = pending.pop()
        if value in seen or isinstance(value, Undefined) or not isinstance(value.type, TensorType):
            continue
        seen.add(value)
        node = value.producer
        if value in state(Provenance).loop_values:
            pending += state(Provenance).loop_values[value][1]
        elif node is None or node.op in (ops.HOST, ops.LIST_GET, ops.LIST_POP):
            yield value
        elif node.regions:
            index = node.results.index(value)
            pending += [arm.results[index] for arm in node.regions if arm.results]
        elif node.op is ops.ATEN:
            results = node.attributes["call"].outcome.results
            pending += [node.operands[r.shares] for r in results if r.may_be_operand]
