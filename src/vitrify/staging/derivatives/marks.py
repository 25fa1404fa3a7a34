"""What `prelude/derivatives.py` is given: rules that put marks into the program."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.errors import StagingError
from vitrify.ir import ArrayType, Value, numeric_type
from vitrify.ops.derivatives import ACTIVE, BEGIN, CUSTOM, END, PULL, STOP, SUSPEND, Span
from vitrify.signature.objects import contents_of, is_tuple
from vitrify.staging.core import heap, kinds
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.emission import emit, emit_all, stage
from vitrify.staging.core.exceptions import throw
from vitrify.staging.core.recovery import OverBudget, Recovery
from vitrify.staging.core.seams import Rule, apply
from vitrify.staging.core.trace import Scope, current, refuse, state
from vitrify.staging.core.values import Choice, Staged, is_number, is_numeric, options_in
from vitrify.staging.prelude import derivatives, trees
from vitrify.staging.regions import branches, scopes

_TALL, _FEW = 3, 16


class Spans(list[Span]):
    """All that this trace has begun."""


def _is_inexact(value: Any) -> bool:
    is_plain = is_number(value) or (is_numeric(value) and isinstance(value.type, ArrayType))
    return is_plain and stage(value).type.dtype.kind in "fc"  # type: ignore[union-attr]


def _described(value: Any) -> str:
    cls, kind = kinds.class_of(value), getattr(value, "type", None)
    if isinstance(kind, ArrayType):
        return f"an array of {kind.dtype} with {len(kind.shape)} axes"
    return "an opaque object" if cls is None else f"of type {cls.__name__}"


def _one_value(value: Any, role: str) -> Staged:
    """Numbers whose type depends on the path, such as a sum that starts as 0, get one type."""
    options = options_in([value := narrow(value)])
    if type(value) is Choice and all(map(is_number, options)) and any(map(_is_inexact, options)):
        dtype = np.result_type(*(kinds.class_of(each)(0) for each in options))
        return stage(apply(dtype.type, value))
    if isinstance(value, Staged) and value.is_opaque and role == "result":
        return stage(apply(float, value))  # If it depends on the arguments, that is refused later.
    if type(value) is Choice:
        refuse(f"The type of this {role} depends on the data.", "Give it one dtype and rank.")
    if not _is_inexact(value):
        throw(
            TypeError(f"a differentiated {role} must hold floats, and one is {_described(value)}")
        )
    return stage(value)


def _contents(tree: Any) -> Iterator[Any]:
    """All that identifies the present state of the containers."""
    yield tree
    if is_tuple(tree):
        yield from (x for item in tree for x in _contents(item))
    elif not isinstance(tree, Staged) and heap.allocation_of(tree) and type(tree) is not Choice:
        yield from (x for item in contents_of(tree).values for x in _contents(item))


def begin() -> tuple[Rule, Rule]:
    if state(Recovery).is_resumable:
        reason = "Python cannot take over in the middle of a gradient."
        raise OverBudget(StagingError(reason, "Pass fallback=False.", current().place.location))
    span, inputs = Span(), list[Staged]()
    state(Spans).append(span)
    emit_all(BEGIN, span=span)

    def activate(values: Any, call: Any = None) -> Any:
        """With a `call`, runs it, and sees that it leaves these containers as they are."""
        if call is None:
            inputs.extend(emit(ACTIVE, _one_value(each, "argument"), span=span) for each in values)
            return tuple(inputs)
        before, place = list(_contents(values)), current().place
        result = apply(call)
        if list(map(id, before)) != list(map(id, _contents(values))):
            current().place = place
            refuse(
                "The function changes a container that is differentiated.", "Change a copy of it."
            )
        return result

    def pull(cotangents: Sequence[Any]) -> tuple[Staged, ...]:
        seeded = tuple(at for at, each in enumerate(cotangents) if each is not None)
        given = [_as_cotangent(cotangents[at]) for at in seeded]
        types = tuple(_without_promise(each.type) for each in inputs)
        return tuple(emit_all(PULL, *given, span=span, seeded=seeded, types=types))

    def end(results: Sequence[Any], is_loss: bool, outlives: bool = False) -> Any:
        for each in options_in(results) if is_loss else ():
            kind = getattr(each, "type", None)
            is_single = is_number(each) or (isinstance(kind, ArrayType) and not kind.shape)
            if not (is_single and stage(each).type.dtype.kind != "c") and not getattr(
                each, "is_opaque", False
            ):  # type: ignore[union-attr]
                throw(
                    TypeError(
                        f"a gradient needs a real scalar result, not one that is {_described(each)}"
                    )
                )
        outputs = tuple(_one_value(each, "result") for each in results)
        emit_all(END, *outputs, span=span)
        return emit(SUSPEND, span=span) if outlives else Rule(pull), outputs

    return Rule(activate), Rule(end)


def _without_promise(kind: Any) -> Any:
    return ArrayType(kind.dtype, kind.shape) if isinstance(kind, ArrayType) else kind


def _as_cotangent(value: Any) -> Staged:
    staged = stage(narrow(value))
    return (
        emit(ops.LOAD, staged)
        if isinstance(staged.type, ArrayType) and not staged.type.shape
        else staged
    )


def is_tall(outputs: Sequence[Staged], inputs: Sequence[Staged]) -> bool:
    """Whether a Jacobian is quicker by columns than by rows."""
    rows, columns = (
        sum(np.prod([n or np.inf for n in x.type.shape]) for x in side)
        for side in (outputs, inputs)
    )  # type: ignore[union-attr]
    return bool(columns <= _FEW if rows == np.inf else rows > _TALL * columns)


def stop(tree: Any) -> Any:
    def stopped(value: Any) -> Any:
        if type(value) is Choice:
            return branches.for_each_combination([value], stopped)
        return (
            emit(STOP, value)
            if isinstance(value, Staged) and (_is_inexact(value) or value.is_opaque)
            else value
        )

    if not state(Spans):
        return tree
    return apply(trees.rebuilt, tree, tuple(map(stopped, map(narrow, apply(trees.leaves, tree)))))


def attach(results: Sequence[Any], arguments: Sequence[Any], pull: Any) -> tuple[Any, ...]:
    """Stages the backward rule as the region of a `custom` mark."""
    for each in (narrow(x) for x in results if isinstance(x, Staged) and x.is_opaque):
        refuse(
            f"A function with a custom gradient gives {_described(each)}.",
            "Pass its result through float(), or copy it into an array from np.empty.",
        )
    given = {
        at: _one_value(x, "result")
        for at, x in enumerate(results)
        if any(map(_is_inexact, options_in([x])))
    }
    taken = {
        at: _one_value(x, "argument")
        for at, x in enumerate(arguments)
        if any(map(_is_inexact, options_in([x])))
    }
    trace, place = current(), current().place
    region = scopes.open_scope(Scope()).region
    types = [_without_promise(each.type) for each in given.values()]
    region.parameters += [Value(numeric_type(kind.dtype, kind.shape)) for kind in types] + list(
        map(Value, types)
    )
    parameters = iter(map(trace.library.wrap, region.parameters))
    cotangents = tuple(next(parameters) if at in given else None for at in range(len(results)))
    again = tuple(next(parameters) if at in given else x for at, x in enumerate(results))
    found = apply(pull, cotangents, again)
    region.results = [_fitted(found[at], argument).value for at, argument in taken.items()]
    if scopes.close_scope().writes:
        refuse(
            "The rule of a custom gradient changes a variable from outside it.",
            "Only return its values.",
        )
    trace.place = place
    operands = [each.value for each in (*given.values(), *taken.values())]
    node = trace.append(trace.make(CUSTOM, operands, region, count=len(given)))
    made = iter(map(trace.library.wrap, node.results))
    return tuple(next(made) if at in given else x for at, x in enumerate(results))


def _fitted(cotangent: Any, argument: Staged) -> Staged:
    shape, dtype = apply(np.shape, argument), argument.type.dtype  # type: ignore[union-attr]
    if cotangent is None or getattr(cotangent, "is_opaque", False):
        made = apply(np.zeros, shape, dtype)
        if cotangent is not None:
            apply(operator.setitem, made, ..., cotangent)
        return _as_cotangent(made)
    return stage(apply(derivatives.fitted, cotangent, shape, dtype))
