"""The state of a `Program`: numbers and arrays of outside objects that it reads and later replaces.

Each is an input, of the type that the function leaves there. Its last value is a further result.
What is written and never read is *scratch*, which no export needs.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from vitrify import ir
from vitrify.ir import Constant, ScalarType, ShapedType, Type, Value
from vitrify.signature.access import Access
from vitrify.signature.ports import State
from vitrify.staging.core.emission import converted, operand, stage
from vitrify.staging.core.ladders import INPUT, restart
from vitrify.staging.core.trace import current, state
from vitrify.staging.core.values import Staged, options_in
from vitrify.staging.outside import admission, reads
from vitrify.staging.outside.sources import source_of
from vitrify.staging.regions import branches, unions

_MOST_TYPES_TRIED = 4


class _Part(NamedTuple):
    label: str
    owner: Any
    access: Access
    key: Any


class _Written(dict[Any, _Part]):
    """By the key of its read."""


def note_write(label: str, owner: Any, access: Access, key: Any) -> None:
    if current().guards.history.is_snapshot and not source_of(owner).from_arguments:
        state(_Written)[id(owner), access.get, type(key), key] = _Part(label, owner, access, key)


def settle(results: list[Value]) -> tuple[list[State], list[str]]:
    """Adds the last values to the results. Also gives the labels of the scratch."""
    guards, states, scratch = current().guards, [], []
    for identity, (label, owner, access, key) in state(_Written).items():
        if identity not in guards.reads:
            scratch += [label] * (id(owner) not in guards.enumerated)
            continue
        source, first = guards.reads[identity]
        last = reads.read(owner, access, key)
        others = [each for each in options_in([last]) if each is not first]
        kind = None if INPUT.is_known(source.label) else _common_type(source.value, others)
        tried = admission.state_types(source)
        if kind is not None and tried[-1:] != [kind] and len(tried) < _MOST_TYPES_TRIED:
            tried.append(kind)
            restart()
        if kind is not None and tried[-1] == kind:
            position = [each.value for each in guards.inputs].index(first.value)
            read = functools.partial(access.get, owner, key)
            states.append(State(label, position, len(results), kind, read))
            merged = branches.for_each_combination([last], functools.partial(_as, kind))
            results.append(operand(merged))
    return states, scratch


def _as(kind: Type, value: Any) -> Staged:
    return stage(converted(value, kind)) if isinstance(kind, ScalarType) else value


def _common_type(first: Any, later: Sequence[Any]) -> Type | None:
    """One that holds each of these values exactly."""
    types = [x.type if isinstance(x, Staged) else ir.type_of(x) for x in (first, *later)]
    if all(isinstance(each, ShapedType) for each in types):
        joined: Type | None = types[0]
        for each in types:
            joined = joined and ir.join(joined, each)
        return joined and unions.without_layout(joined)
    numbers = [each for each in types if isinstance(each, ScalarType)]
    if len(numbers) < len(types) or len({each.dtype.kind == "b" for each in numbers}) > 1:
        return None
    values = [first, *(x.value if isinstance(x, Staged) else x for x in later)]
    computed = [kind for kind, x in zip(numbers, values, strict=True) if type(x) is Value]
    kind = max(
        computed or numbers,
        key=lambda each: ("biufc".index(each.dtype.kind.replace("u", "i")), not each.python),
    )
    known = (x.value if isinstance(x, Constant) else x for x in values if type(x) is not Value)
    is_exact = all(ir.fits_exactly(x, kind.dtype) or type(x) is kind.python_class for x in known)
    return kind if is_exact and all(each.dtype == kind.dtype for each in computed) else None
