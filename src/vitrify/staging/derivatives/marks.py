"""The `begin` that `prelude/derivatives.py` is given, which puts a span's marks in the program."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from vitrify.errors import StagingError
from vitrify.ops.derivatives import ACTIVE, BEGIN, END, PULL, SUSPEND, Span
from vitrify.signature.objects import contents_of, is_tuple
from vitrify.staging.core import heap
from vitrify.staging.core.emission import emit, emit_all
from vitrify.staging.core.protocols import Symbolic
from vitrify.staging.core.recovery import OverBudget, Recovery
from vitrify.staging.core.seams import Rule, apply
from vitrify.staging.core.trace import current, refuse, state
from vitrify.staging.core.values import Staged
from vitrify.staging.derivatives import leaves

_TALL, _FEW = 3, 16


class Spans(list[Span]):
    """All that this trace has begun."""


def _contents(tree: Any) -> Iterator[Any]:
    """All that identifies the present state of the containers."""
    yield tree
    if is_tuple(tree):
        yield from (x for item in tree for x in _contents(item))
    elif not isinstance(tree, Symbolic) and heap.allocation_of(tree):
        yield from (x for item in contents_of(tree).values for x in _contents(item))


def _run(call: Any, copies: Any) -> Any:
    """The function has copies of the caller's containers, so a change to one would be lost."""
    before, place = list(_contents(copies)), current().place
    result = apply(call)
    if list(map(id, before)) != list(map(id, _contents(copies))):
        current().place = place
        refuse("The function changes a container that is differentiated.", "Change a copy of it.")
    return result


def begin() -> tuple[Rule, Rule, Rule]:
    if state(Recovery).is_resumable:
        reason = "Python cannot take over in the middle of a gradient."
        raise OverBudget(StagingError(reason, "Pass fallback=False.", current().place.location))
    span, inputs = Span(), list[Staged]()
    state(Spans).append(span)
    emit_all(BEGIN, span=span)

    def activate(values: Sequence[Any]) -> tuple[Staged, ...]:
        inputs.extend(emit(ACTIVE, leaves.one_value(x, "argument"), span=span) for x in values)
        return tuple(inputs)

    def pull(cotangents: Sequence[Any]) -> tuple[Staged, ...]:
        seeded = tuple(at for at, each in enumerate(cotangents) if each is not None)
        given, types = (
            [leaves.as_cotangent(cotangents[at]) for at in seeded],
            map(leaves.type_of, inputs),
        )
        return tuple(emit_all(PULL, *given, span=span, seeded=seeded, types=tuple(types)))

    def end(results: Sequence[Any], is_loss: bool = False, outlives: bool = False) -> Any:
        if is_loss:
            leaves.require_real_scalar(results[0])
        outputs = tuple(leaves.one_value(each, "result") for each in results)
        emit_all(END, *outputs, span=span)
        return emit(SUSPEND, span=span) if outlives else Rule(pull), outputs

    return Rule(activate), Rule(_run), Rule(end)


def is_tall(outputs: Sequence[Staged], inputs: Sequence[Staged]) -> bool:
    """Whether a Jacobian is quicker by columns than by rows."""

    def count(values: Sequence[Staged]) -> float:
        return sum(math.prod(n or math.inf for n in leaves.type_of(x).shape) for x in values)

    rows, columns = count(outputs), count(inputs)
    return columns <= _FEW if rows == math.inf else rows > _TALL * columns
