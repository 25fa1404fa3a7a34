"""What stands for an outside value while staging: an input, a constant, or the object itself.

Each choice comes with the guards that make it right on later calls.
"""

from __future__ import annotations

import dataclasses
import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from vitrify import ir, wrappers
from vitrify.ir import OBJECT, ScalarType, ShapedType, TensorType, Type, Value
from vitrify.signature import access, objects, stand_ins
from vitrify.signature.access import APPLIED, CALLED
from vitrify.signature.guards import Input, Source, are_interchangeable, constant
from vitrify.signature.markers import Abstract
from vitrify.signature.objects import make_tuple
from vitrify.staging.core import heap, kinds, protocols
from vitrify.staging.core.demands import Provenance
from vitrify.staging.core.exceptions import eagerly
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.heap import RebuiltRecords
from vitrify.staging.core.ladders import INPUT, STORAGE, Ladder, may_have_naturals, restart
from vitrify.staging.core.library import Unsupported
from vitrify.staging.core.trace import current, refuse, state
from vitrify.staging.core.values import Staged, are_identical
from vitrify.staging.outside import foreign_code, sources

# By label. STAGED: the function goes through this string.
_TEXT = Ladder("text")
_STRINGS_SPECIALISED = 8
_MOST_INHERITED_ITEMS = 16  # of a subclass of `list`, each of which gets its guards
_LONGEST_CONSTANT_BYTES = 16
_MADE_ON_EACH_LOOKUP = (np.dtype, types.BuiltinFunctionType, types.MethodWrapperType)


def admit(source: Source) -> Any:
    """What staging uses in place of an outside value, with the guards that make that right."""
    value = source.value
    if isinstance(value, Abstract):
        return _admit_abstract(source, value)
    if current().guards.history.is_snapshot:
        value = ir.with_usual_dtype(value)
    kind = ir.type_of(value)
    if kind == OBJECT and ir.NATURAL.accepts(value) and may_have_naturals():
        kind = ir.NATURAL
    if current().guards.history.is_snapshot and (kept := _state_type(source)):
        return _input(source, kept)
    if isinstance(kind, ShapedType):
        return _admit_array(source, kind)
    if isinstance(kind, ScalarType) and _is_open(source, kind):
        return _input(source, kind)
    if type(value) in (str, bytes) and _is_open_text(source):
        return _opaque(source)
    if type(value) is str and source.from_arguments:
        state(_GivenText).setdefault(id(value), []).append(source.label)
    if isinstance(value, wrappers.CompiledFunction) and hasattr(value, "__self__"):
        return _admit_record(source, protocols.Record(types.MethodType, (), ()))
    if kinds.is_constant(value):
        require_same(source)
        return value
    if stand_in := stand_ins.class_for(type(value)):
        return _admit_record(source, protocols.Record(make_tuple, (stand_in,), ()))
    if (record := heap.as_record(value)) and type(value) is not types.FunctionType:
        return _admit_record(source, record)
    if _can_look_into(value) and not _keeps_changing(source):
        _require_class(source)
        return sources.track(source)
    return _opaque(source)


def state_types(source: Source) -> list[Type]:
    """Those that were tried for this part as a state of the program, the latest last."""
    tried: list[Type] = current().facts.findings.setdefault(_state_key(source), [])
    return tried


def _state_key(source: Source) -> Any:
    return state_types, id(source.parent and source.parent.value), source.label


def _state_type(source: Source) -> Type | None:
    tried = current().facts.findings.get(_state_key(source))
    return tried[-1] if tried and not INPUT.is_known(source.label) else None


def _admit_array(source: Source, kind: ShapedType) -> Staged:
    """A captured tensor is one input, however many ways lead to it, as with tied weights."""
    guards, key = current().guards, (id(source.value), TensorType)
    is_shared = isinstance(kind, TensorType) and not source.from_arguments
    if is_shared and key in guards.reads:
        first: Source = guards.reads[key][0]
        staged: Staged = guards.reads[key][1]
        guards.require_same_identity(source, first)
        return staged
    widened = guards.history.widened(guards.role_of(source), kind)
    staged = _input(source, _specialised(source, widened))
    if is_shared:
        guards.reads[key] = source, staged
    return staged


def _can_look_into(value: Any) -> bool:
    if STORAGE.is_on_host(id(value)):
        return False
    followed = (*objects.CONTAINERS, *kinds.MAPPINGS, types.FunctionType, types.CellType)
    if kinds.is_container_subclass(type(value)):
        if isinstance(value, list):
            return list.__len__(value) <= _MOST_INHERITED_ITEMS
        return objects.namespace(value) is not value  # Otherwise each entry has two ways in.
    return type(value) in followed or kinds.is_user_class(type(value))


def _keeps_changing(source: Source) -> bool:
    """Whether this container has had so many lengths or sets of keys that it is best opaque."""
    trace, value = current(), source.value
    if type(value) not in objects.CONTAINERS or id(value) in trace.guards.objects:
        return False
    role = trace.guards.role_of(source), "layout"
    if INPUT.is_staged(role):
        STORAGE.climb(id(value), Rung.HOST)  # by whatever way it is reached
        return True
    trace.guards.specialised[role] = len(value) if type(value) is list else hash(tuple(value))
    return False


def _admit_record(source: Source, record: protocols.Record) -> Any:
    _require_class(source)
    value = source.value
    if isinstance(value, tuple):
        require_length(source)
        parts = [sources.follow(source, access.INDEX, index) for index in range(len(value))]
    elif type(value) is functools.partial:
        keywords = sources.follow(source, access.FIELD, "keywords")
        require_keys(keywords)
        parts = [
            sources.follow(source, access.FIELD, "func"),
            sources.follow(source, access.FIELD, "args"),
        ]
        parts += [sources.follow(keywords, access.ITEM, name) for name in value.keywords]
    elif type(value) is slice:
        parts = [sources.follow(source, access.FIELD, name) for name in ("start", "stop", "step")]
    else:
        parts = [
            sources.follow(source, access.FIELD, "__func__"),
            sources.follow(source, access.FIELD, "__self__", "self"),
        ]
    rebuilt = record.rebuild(*record.layout, *map(admit, parts))
    state(RebuiltRecords)[id(rebuilt)] = rebuilt, source
    return rebuilt


def source_of_record(rebuilt: Any) -> Source | None:
    """The outside tuple, method or partial function that this one stands for."""
    return state(RebuiltRecords).get(id(rebuilt), (None, None))[1]


def _values_seen(source: Source) -> int:
    guards = current().guards
    return guards.history.distinct_values(guards.role_of(source), source.value)


def _is_open(source: Source, kind: ScalarType) -> bool:
    if kind == ir.BOOL or source.stable or _is_specialised(source):
        return False
    has_changed = _values_seen(source) > 1
    is_likely_to = kind.python_class is not int or current().guards.history.expects_change
    return has_changed or (source.from_arguments and is_likely_to)


def _is_open_text(source: Source) -> bool:
    """Long bytes are data, except to a `Program`, which a file must be able to hold."""
    is_data = type(source.value) is bytes and len(source.value) > _LONGEST_CONSTANT_BYTES
    is_data = is_data and not (source.stable or current().guards.history.is_snapshot)
    is_open = (
        is_data or _TEXT.is_staged(source.label) or _values_seen(source) > _STRINGS_SPECIALISED
    )
    return is_open and not _is_specialised(source)


class _GivenText(dict[int, list[str]]):
    """The labels of the arguments that are constant strings, by id."""


def open_text(text: Any) -> None:
    """If this is an argument, restart with it opaque, so that one program serves all strings."""
    labels = state(_GivenText).get(id(text), ())
    if [label for label in labels if _TEXT.climb(label, Rung.STAGED)]:
        restart()


def is_gone_through(text: Staged) -> bool:
    return _TEXT.is_staged(text.value.name)


def _is_specialised(source: Source) -> bool:
    if is_wanted := INPUT.is_known(source.label):
        current().guards.specialised.setdefault(source.label, source.value)
    return is_wanted


def _admit_abstract(source: Source, spec: Abstract) -> Staged:
    trace = current()
    for axis, size in enumerate(spec.shape):
        if not isinstance(size, int):
            state(Provenance).left_open.add((source.label, axis))
        if not isinstance(size, int) and INPUT.is_known((source.label, axis)):
            refuse(
                f"The function needs size {axis} of `{source.label}`, which is left open.",
                "Give that size in the InputSpec.",
            )
        if isinstance(size, str):
            trace.guards.require_named_size(source, axis, size)
    shape = tuple(size if isinstance(size, int) else None for size in spec.shape)
    return _input(source, spec.type_with(shape))


def _specialised(source: Source, kind: ShapedType) -> ShapedType:
    wanted = {axis for axis in range(len(kind.shape)) if INPUT.is_known((source.label, axis))}
    sizes = enumerate(zip(kind.shape, source.value.shape, strict=True))
    shape = tuple(real if axis in wanted else size for axis, (size, real) in sizes)
    for axis, size in enumerate(shape):
        if axis in wanted:
            current().guards.specialised.setdefault((source.label, axis), size)
    return dataclasses.replace(kind, shape=shape)


def _input(source: Source, kind: Type) -> Staged:
    trace = current()
    value = Value(kind, name=source.label)
    trace.scopes[0].region.parameters.append(value)
    trace.guards.inputs.append(Input(source, value))
    if kind != OBJECT or type(source.value) in (str, bytes):
        state(Provenance).labels[value] = source.label
    staged = trace.library.wrap(value)
    staged.created = 0
    return staged


def _opaque(source: Source) -> Staged:
    guards = current().guards
    _require_class(source)
    is_array = type(source.value) is np.ndarray or hasattr(type(source.value), "is_nested")
    if is_array:  # so that one which programs can compute on is not left opaque too
        guards.require_is(source.part(APPLIED, ir.type_of), OBJECT)
    guards.opaque.append(source)
    foreign_code.note_input(source)
    staged = as_object(source)
    staged.known_class = type(source.value)
    return staged


def as_object(source: Source) -> Staged:
    """The outside value itself, for host code."""
    passed = current().guards.passed
    if source not in passed:
        passed[source] = _input(source, OBJECT)
    staged: Staged = passed[source]
    return staged


def as_input(source: Source, kind: Type) -> Staged:
    """A number that is open from the start."""
    reads, key = current().guards.reads, (source, "input")
    if key not in reads:
        reads[key] = source, _input(source, kind)
    staged: Staged = reads[key][1]
    return staged


def source_of_opaque(opaque: Any) -> Source | None:
    passed = current().guards.passed.items()
    is_staged = isinstance(opaque, Staged)
    return next((s for s, staged in passed if is_staged and staged.value is opaque.value), None)


def referent(reference: Staged) -> Any:
    """What calling a weak reference gives."""
    source = source_of_opaque(reference)
    if source is None or current().effects.has_disturbed:
        raise Unsupported
    return admit(sources.follow(source, access.CALLED, ()))


def is_object(opaque: Any, thing: Any) -> bool:
    """Whether an opaque value is this very object, under a guard if so."""
    source = source_of_opaque(opaque)
    if source is None or source.value is not thing:
        return False
    require_same(source)
    return True


def _require_class(source: Source) -> None:
    if not (source.is_constant and type(source.value) is types.FunctionType):
        current().guards.require_class(source, type(source.value))


def require_length(source: Source) -> None:
    current().guards.require_length(source, len(source.value))


def require_same(source: Source) -> None:
    guards, value = current().guards, source.value
    if source.is_constant:
        return
    if isinstance(value, float | complex | np.generic) and not (value and value == value):
        guards.require_alike(source, value, are_identical)
    elif kinds.is_value(value) or isinstance(value, _MADE_ON_EACH_LOOKUP):
        has_parts = type(value) in (frozenset, range, complex)
        guards.require_alike(source, value, are_interchangeable if has_parts else None)
    else:
        guards.require_is(source, value)


def require_keys(source: Source) -> None:
    current().guards.require_keys(source, tuple(source.value))


def answer(question: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """The constant that a function without effects gives now, under a guard that it still does."""
    guards, value = current().guards, eagerly(question, *args)
    if not kinds.is_plain_key(value):
        raise Unsupported
    if (question, args) not in guards.reads:
        source = constant(question, f"{question.__name__}()", stable=True).part(CALLED, args, value)
        guards.require_equal(source, value)
        guards.reads[question, args] = source, value
    return value
