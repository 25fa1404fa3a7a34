"""Arrays that an opaque input holds as plain attributes, such as a sparse matrix's `indptr`.

Each is an input like any other, unless some host call is given the object and so may replace it.
"""

from __future__ import annotations

import dis
from typing import Any

from vitrify import ir, ops
from vitrify.analysis.uses import Uses
from vitrify.ir import ArrayType, Region
from vitrify.signature import objects
from vitrify.signature.access import FIELD
from vitrify.signature.guards import Source
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.ladders import Ladder
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.trace import current
from vitrify.staging.core.values import Staged
from vitrify.staging.outside import admission, host_calls, reads, sources

# By the object's label. STAGED: its arrays are read where they are used.
_HOLDER = Ladder("opaque holder")


def read(owner: Staged, name: str) -> Any:
    """Raises `Unsupported` for any other attribute."""
    trace, source = current(), admission.source_of_opaque(owner)
    if source is None or reads.is_disturbed():
        raise Unsupported
    name = _stored_name(type(source.value), name)
    value = (objects.namespace(source.value) or {}).get(name)
    is_shape = type(value) is tuple and all(type(size) is int for size in value)
    if not (is_shape or isinstance(kind := ir.type_of(value), ArrayType)):
        raise Unsupported
    if not is_shape and _HOLDER.is_staged(source.label):
        forecast = Forecast(ir.with_open_sizes(kind), pure=False)
        _admitted(source, name)  # for the guard on its type
        return host_calls.call(getattr, (owner, name), {}, forecast)

    def review(body: Region) -> None:
        users = Uses(body)
        aliases = users.follow([owner.value], lambda _: False)
        if any(node.op is ops.HOST for alias in aliases for node in users.users(alias)):
            _HOLDER.climb(source.label, Rung.STAGED)

    trace.reviews[_HOLDER, source] = review
    return _admitted(source, name)


def _admitted(source: Source, name: str) -> Any:
    seen = current().guards.reads
    if (source, name) not in seen:
        part = sources.follow(source, FIELD, name)
        seen[source, name] = part, admission.admit(part)
    return seen[source, name][1]


def _stored_name(cls: Any, name: str) -> str:
    """The key in the instance's dict, also behind a property that only returns another."""
    if cls.__getattribute__ is not object.__getattribute__:
        raise Unsupported
    found = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
    if not hasattr(type(found), "__set__"):
        return name
    code = getattr(found.fget, "__code__", None) if type(found) is property else None
    if code is None or code.co_argcount != 1:
        raise Unsupported
    steps = [step for step in dis.get_instructions(code) if step.opname not in ("RESUME", "NOP")]
    kinds = [step.opname.removesuffix("_BORROW") for step in steps]
    if kinds != ["LOAD_FAST", "LOAD_ATTR", "RETURN_VALUE"] or steps[1].argval == name:
        raise Unsupported
    return _stored_name(cls, steps[1].argval)
