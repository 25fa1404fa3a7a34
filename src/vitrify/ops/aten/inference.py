"""What a call gives and touches, found by making it on fake tensors.

Open sizes are symbols where the operator can take them. Otherwise it is tried on a few sets of
example numbers, and the result is marked as unproven, so that each run checks it.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from vitrify import ir
from vitrify.ir import BOOL, FLOAT, INT, ListType, ScalarType, TensorType
from vitrify.ops.aten import internals
from vitrify.ops.aten.fakes import Example, Fakes, unobserved
from vitrify.ops.aten.indexing import traceable
from vitrify.ops.tensors import Form, Outcome, Result, Sketch

# Sizes that divide by most numbers of heads and groups, and survive a few rounds of pooling.
EXAMPLES = (Example(96, 0.25), Example(192, 0.75))
_UNUSUAL_EXAMPLES = (Example(1, 0.5), Example(96, 0.5, step=96), Example(192, 0.5, step=-96))

_SYMBOLIC = {torch.SymInt: INT, torch.SymFloat: FLOAT, torch.SymBool: BOOL}
_BOOKKEEPING = ("detach", "lift_fresh", "_local_scalar_dense", "scalar_tensor", "device")
_READING_DATA = (torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output)
_ORDINARY_ERRORS = (RuntimeError, IndexError, TypeError, ValueError, AssertionError)


class Untyped(Exception):
    """The operands' types do not decide the result's."""

    def __init__(self, needs_sizes: bool = False) -> None:
        self.needs_sizes = needs_sizes


class Doomed(Exception):
    """The call raises for all operands of these types."""


def infer(form: Form, sketches: Sequence[Sketch]) -> Outcome:
    has_list = any(isinstance(sketch.type, ListType) for sketch in sketches)
    lengths = (2, 3) if has_list else (0,)
    try:
        return _agreed([_trial(form, sketches, Fakes(None, n)) for n in lengths])
    except Untyped:
        raise
    except Exception as error:
        if not any(map(_is_open, sketches)):
            is_doomed = type(error) in _ORDINARY_ERRORS and not _works_for_real(form, sketches)
            raise (Doomed if is_doomed else Untyped)() from None
    try:
        usual = [_trial(form, sketches, Fakes(e, 2 + n)) for n, e in enumerate(EXAMPLES)]
        outcome = _agreed(usual)
        for example in _UNUSUAL_EXAMPLES:
            with contextlib.suppress(Exception):  # They only open sizes that seemed fixed.
                outcome = _joined(outcome, _trial(form, sketches, Fakes(example)))
        return replace(outcome, is_proven=False)
    except ChangesShape:
        raise
    except Exception:
        raise Untyped(needs_sizes=True) from None


def _works_for_real(form: Form, sketches: Sequence[Sketch]) -> bool:
    """Some operators fail only because their operands are fake."""
    kinds = [sketch.type for sketch in sketches if isinstance(sketch.type, TensorType)]
    with unobserved(), torch.random.fork_rng(devices=[]), contextlib.suppress(Exception):
        form.apply([torch.ones(k.shape, dtype=k.dtype, device=k.device) for k in kinds])
        return True
    return False


def evaluate(form: Form, sketches: Sequence[Sketch]) -> Any:
    """The result of a call that looks at nothing but dtypes, ranks and devices."""
    fakes = Fakes(EXAMPLES[0])
    with fakes.active():
        return form.apply([fakes.operand(sketch) for sketch in sketches])


def _is_open(sketch: Sketch) -> bool:
    return not isinstance(sketch.type, TensorType) or None in sketch.type.shape


def _agreed(outcomes: list[Outcome]) -> Outcome:
    return functools.reduce(_joined, outcomes)


def _joined(first: Outcome, last: Outcome) -> Outcome:
    if len(first.results) != len(last.results):
        raise Untyped(needs_sizes=True)
    results = []
    for one, other in zip(first.results, last.results, strict=True):
        joined = one.type and other.type and ir.join(one.type, other.type)
        if joined is None and (one.type or other.type):
            raise Untyped(needs_sizes=True)
        results.append(replace(one, type=joined))
    return replace(first, results=tuple(results))


@functools.cache
def _recorder_class() -> Any:
    class Recorder(internals.TorchDispatchMode):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.ops: list[Any] = []
            self.written: set[int] = set()

        def __torch_dispatch__(
            self, op: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            self.ops.append(op)
            self.written.update(map(internals.storage_of, _written(op, args, kwargs or {})))
            return op(*args, **kwargs or {})

    return Recorder


def _written(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Iterator[torch.Tensor]:
    for position, parameter in enumerate(internals.schema_of(op).arguments):
        if parameter.alias_info and parameter.alias_info.is_write:
            given = args[position] if position < len(args) else kwargs.get(parameter.name)
            yield from _tensors_in(given)


def _tensors_in(value: Any) -> list[torch.Tensor]:
    items = value if isinstance(value, list | tuple) else [value]
    return [item for item in items if isinstance(item, torch.Tensor)]


def _with_equal_types(form: Form) -> Form:
    """A call with the same types, on which fake tensors do better."""
    function, args = form.function, form.args
    if function is internals.attend_natively and args[10:11] == (False,):
        return Form(lambda *operands: (function(*operands)[0], None), args)  # Fakes give weights.
    if function is torch.batch_norm and len(args) == 9 and args[5] is False:
        return Form(lambda *operands: torch.native_batch_norm(*operands)[0], args[:-1])
    if function is torch.nn.functional.scaled_dot_product_attention and len(args) > 3:
        return replace(form, args=(*args[:3], None, *args[4:]))  # A mask stretches nothing.
    if function is torch.nn.functional.scaled_dot_product_attention:
        return replace(form, kwargs=form.kwargs | {"attn_mask": None})
    return form


def _trial(form: Form, sketches: Sequence[Sketch], fakes: Fakes) -> Outcome:
    recorder = _recorder_class()()
    with fakes.active(), internals.enable_python_dispatcher():
        operands = [fakes.operand(sketch) for sketch in sketches]
        before = [(x, _layout(x)) for x in operands if isinstance(x, torch.Tensor)]
        try:
            with recorder:
                returned = traceable(_with_equal_types(form)).apply(operands)
        except internals.DataDependentOutputException as error:
            returned = _stand_in_for_answer(form, error.func)
        if any(_layout(tensor) != layout for tensor, layout in before):
            raise ChangesShape
        storages = [set(map(internals.storage_of, _tensors_in(x))) for x in operands]
        container = type(returned) if isinstance(returned, tuple | list) else None
        values = returned if container else () if returned is None else (returned,)
        results = tuple(_result(value, fakes, operands, storages) for value in values)
    tags = {tag for op in recorder.ops for tag in op.tags}
    return Outcome(
        _name(form, recorder.ops),
        results,
        container,
        tuple(index for index, own in enumerate(storages) if own & recorder.written),
        is_random=torch.Tag.nondeterministic_seeded in tags or _drops_out(form),
        is_sized_by_data=not tags.isdisjoint(_READING_DATA)
        and any(map(fakes.is_sized_by_data, values)),
    )


def _drops_out(form: Form) -> bool:
    """Fake tensors leave out the dropout between the layers of a recurrent network."""
    if not any(
        form.function is each for each in (torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu)
    ):
        return False
    rates = (at for at, arg in enumerate(form.args) if type(arg) is float and arg)
    return any(form.args[at + 1] is True for at in rates)  # `train` follows `dropout`.


class ChangesShape(Untyped):
    """The call changes the sizes of an operand, in place."""


def _layout(tensor: torch.Tensor) -> tuple[Any, ...]:
    """A symbol counts by its identity, since the call may learn what it is equal to."""
    sizes = (size if type(size) is int else id(size.node) for size in tensor.shape)
    return tensor.dtype, *sizes


def _stand_in_for_answer(form: Form, op: Any) -> bool:
    """For a question such as `torch.equal`, which no fake tensor can answer."""
    if [str(result.type) for result in internals.schema_of(op).returns] != ["bool"]:
        raise Untyped
    if _name(form, []) != str(op.overloadpacket):  # Another operator asked it on the way.
        raise Untyped
    return True


def _result(value: Any, fakes: Fakes, operands: list[Any], storages: list[set[int]]) -> Result:
    if value is None:
        return Result(None)
    if not isinstance(value, torch.Tensor):
        kind = _SYMBOLIC.get(type(value)) or ir.type_of(value)
        if not isinstance(kind, ScalarType):
            raise Untyped
        return Result(kind)
    if value.layout is not torch.strided or value.is_nested or value.is_quantized:
        raise Untyped
    shape = tuple(map(_known, value.shape))
    pairs = zip(shape, value.shape, strict=True)
    storage = internals.storage_of(value)
    return Result(
        TensorType(value.dtype, shape, value.device),
        tuple(fakes.symbol_of(size) if known is None else None for known, size in pairs),
        next((index for index, own in enumerate(storages) if storage in own), None),
        any(value is operand for operand in operands),
    )


def _known(size: Any) -> int | None:
    if isinstance(size, int):
        return size
    return int(size.node.expr) if size.node.expr.is_Integer else None


def _name(form: Form, dispatched: list[Any]) -> str:
    """The op that the function is named after, or else the last one that did the work."""
    function = form.function
    if isinstance(function, internals.OPERATOR_CLASSES):
        return str(getattr(function, "overloadpacket", function))
    own = form.args[1] if function is getattr else function.__name__
    is_operator = getattr(operator, own, None) is function
    with contextlib.suppress(AttributeError):
        if not is_operator or own == "matmul":
            return str(getattr(torch.ops.aten, own))
    working = [op.overloadpacket for op in dispatched]
    working = [op for op in working if op.__name__ not in _BOOKKEEPING]
    return str(working[-1]) if working and own != "apply" else f"aten.{own.strip('_')}"
