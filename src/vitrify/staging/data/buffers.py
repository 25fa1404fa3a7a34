"""Opaque objects whose elements native code reaches through an array over the same memory.

    data[i]  # bytes    ->    int(np.frombuffer(data, np.uint8)[i])

The object stays opaque, so whatever is not listed here is a host call on the real thing.
"""

from __future__ import annotations

import array
import contextlib
import operator
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from vitrify import ir, ops
from vitrify.analysis.uses import Uses, regions_in
from vitrify.ir import FLOAT, INT, ArrayType, Node, Region, Value
from vitrify.signature.access import APPLIED
from vitrify.signature.guards import Source
from vitrify.staging.core import kinds, seams
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.demands import as_index
from vitrify.staging.core.emission import check, compute, converted, emit, stage
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.ladders import Ladder
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.seams import apply
from vitrify.staging.core.trace import current, state
from vitrify.staging.core.values import (
    Staged,
    is_integer,
    is_numeric,
    is_opaque,
    is_scalar,
    options_in,
    unwrap,
)
from vitrify.staging.outside import admission, host_calls

# One subject for all buffers. HOST: host code may resize them, which a view would forbid.
_RESIZABLE = Ladder("buffers")
_SEQUENCES = (bytes, bytearray, array.array, memoryview)
_FORMATS = frozenset("bBhHiIlqfd")  # An unsigned long may not fit an int of the program.

_IN_PLACE = [getattr(operator, f"i{name}") for name in ("add", "sub", "mul", "truediv", "pow")]
_REDUCTIONS = ("sum", "prod", "min", "max", "mean", "any", "all")
# Given a memmap, these return what they do for a plain array.
_PLAIN_RESULTS = (
    *(getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "floordiv", "mod")),
    *(getattr(operator, name) for name in ("pow", "matmul", "neg", "setitem")),
    *(getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")),
    *(getattr(owner, name) for owner in (np, np.ndarray) for name in _REDUCTIONS),
    *(len, abs, np.asarray, np.array, np.ascontiguousarray),
)
_PLAIN_ATTRIBUTES = ("shape", "ndim", "size", "dtype", "itemsize", "nbytes")
# These return a memmap of no file.
_NEW_MAPS = (
    *(np.zeros_like, np.ones_like, np.empty_like, np.full_like),
    *(np.ndarray.copy, np.ndarray.astype),
)
# For these, the class of an array does not show in a result without axes.
_SCALAR_RESULTS = tuple(
    getattr(owner, name)
    for owner in (np, np.ndarray)
    for name in ("dot", "std", "var", "argmin", "argmax")
)


class _Views(dict[Value, Staged | None]):
    """The array behind each opaque value that has been asked about."""


class _Mappings(list[Source]):
    """The memmaps that have a view."""


class _OnDemand(list[Node]):
    """Host calls that make the real object for a view, in case something needs it."""


def _as_array(thing: Any) -> Any:
    """None for a buffer of other items, or one that has been released."""
    if type(thing) is np.memmap:
        return np.asarray(thing)
    with contextlib.suppress(ValueError):
        view = memoryview(thing)
        if view.ndim == 1 and view.format in _FORMATS:
            return ir.with_usual_dtype(np.asarray(view))
    return None


def view_of(thing: Any) -> Staged | None:
    if not is_opaque(thing):
        return None
    views = state(_Views)
    if thing.value not in views and thing.known_class in (*_SEQUENCES, np.memmap):
        views[thing.value] = _admit_view(thing)
    return views.get(thing.value)


def _admit_view(opaque: Staged) -> Staged | None:
    trace, source = current(), admission.source_of_opaque(opaque)
    is_resizable = opaque.known_class not in (bytes, np.memmap)
    if source is None or trace.guards.history.is_snapshot:
        return None
    if is_resizable and _RESIZABLE.is_on_host(None):
        return None
    if not isinstance(ir.type_of(view := _as_array(source.value)), ArrayType):
        return None
    if opaque.known_class is np.memmap and not _is_only_mapping(source):
        return None
    if is_resizable:
        trace.reviews[_RESIZABLE] = _require_no_resizing
        # The guards outlive the call, and must not keep the buffer from growing.
        view = view.copy() if view.flags.c_contiguous else np.repeat(view, 2)[::2]
    staged: Staged = admission.admit(trace.guards.note(source.part(APPLIED, _as_array, view)))
    return staged


def _is_only_mapping(source: Source) -> bool:
    """Two mappings of one file share memory, though their addresses do not show it."""

    def share(part: Callable[[Any], Any], other: Source) -> bool:
        pair = (each.part(APPLIED, part, part(each.value)) for each in (source, other))
        return current().guards.require_same_identity(*pair)

    earlier = state(_Mappings)
    if any(share(_file_of, other) and not share(_mapping_of, other) for other in earlier):
        return False
    earlier.append(source)
    return True


def _file_of(mapped: Any) -> str:
    return sys.intern(str(mapped.filename))


def _mapping_of(mapped: Any) -> Any:
    return mapped._mmap


def _require_no_resizing(_: Region) -> None:
    if current().effects.has_disturbed:
        _RESIZABLE.climb(None, Rung.HOST)


def has_items(thing: Any) -> bool:
    """Whether a loop over this can count through its indices natively."""
    view = view_of(thing)
    return view is not None and isinstance(view.type, ArrayType) and bool(view.type.shape)


def call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Stage the call on the views of its arguments, or raise `Unsupported`."""
    if args and kinds.class_of(args[0]) in _SEQUENCES:
        if kwargs or not _is_among(function, (len, operator.getitem, operator.setitem)):
            raise Unsupported
        return _on_sequence(function, *args)
    if "out" in kwargs or not any(map(_is_memmap, args)):
        raise Unsupported
    return _on_memmaps(function, args, kwargs)


def _is_among(function: Any, functions: Any) -> bool:
    return any(function is each for each in functions)


def _on_sequence(function: Any, owner: Any, *others: Any) -> Any:
    if not all(map(is_integer, others[:1])) or (view := view_of(owner)) is None:
        raise Unsupported
    assert isinstance(view.type, ArrayType)
    number = FLOAT if view.type.dtype.kind == "f" else INT
    if function is len and not others:
        return unwrap(emit(ops.SIZE, view, axis=0))
    if others and any(kinds.class_of(each) is np.bool_ for each in options_in(others[:1])):
        raise Unsupported
    if function is operator.getitem and len(others) == 1:
        return stage(converted(emit(ops.LOAD, view, as_index(others[0])), number))
    is_writable = owner.known_class in (bytearray, array.array)
    if function is not operator.setitem or len(others) != 2 or not is_writable:
        raise Unsupported
    item = narrow(others[1])
    kind = item.type if is_scalar(item) else ir.type_of(item)
    if not isinstance(kind, ir.ScalarType) or kind.dtype.kind == "b":
        raise Unsupported
    if kind.dtype.kind != "f" if number is FLOAT else not np.can_cast(kind.dtype, INT.dtype):
        raise Unsupported
    index, item = as_index(others[0]), stage(converted(item, number))
    if owner.known_class is array.array:
        emit(ops.LOAD, view, index)  # It looks at the index first.
    if number is INT:
        limits = np.iinfo(view.type.dtype)
        fits = compute("less_equal", limits.min, item), compute("less_equal", item, limits.max)
        error = ValueError if owner.known_class is bytearray else OverflowError
        check(compute("logical_and", *fits), error, "the value does not fit an item")
    return apply(operator.setitem, view, index, item)


def _is_memmap(thing: Any) -> bool:
    return kinds.class_of(thing) not in _SEQUENCES and view_of(thing) is not None


def _on_memmaps(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    plain = tuple(view_of(arg) if _is_memmap(arg) else arg for arg in args)
    leaves = options_in(kinds.leaves((plain, kwargs)))
    if not all(is_numeric(leaf) or kinds.is_constant(leaf) for leaf in leaves):
        raise Unsupported
    is_ufunc = isinstance(function, np.ufunc) and len(args) == function.nin
    is_size = function is getattr and len(args) == 2 and args[1] in _PLAIN_ATTRIBUTES
    is_reduced = _gives_scalar(function, plain, kwargs)
    may_have_out = len(args) > 2 and function is not operator.setitem
    if not may_have_out and "subok" not in kwargs:
        if is_ufunc or is_size or is_reduced or _is_among(function, _PLAIN_RESULTS):
            return seams.call(function, plain, kwargs)
        if _is_among(function, _IN_PLACE):
            result = seams.call(function, plain, kwargs)
            return args[0] if _is_memmap(args[0]) else result
        if _is_among(function, _NEW_MAPS) and _is_memmap(args[0]) and set(kwargs) <= {"dtype"}:
            made = seams.call(function, plain, kwargs)
            return _with_real(made, np.ndarray.view, made, np.memmap)
    if function is getattr and len(args) == 2 and _is_array_method(args[1]):
        return types.MethodType(getattr(np.ndarray, args[1]), args[0])
    if function is getattr and args[1:] == ("T",):
        return _with_real(seams.call(function, plain, kwargs), function, *args)
    if function is not operator.getitem or any(map(_is_memmap, args[1:])):
        raise Unsupported
    parts = args[1] if type(args[1]) is tuple else (args[1],)
    is_basic = all(map(_is_basic_index, parts))
    picked = seams.call(function, plain, kwargs)
    return _with_real(picked, function, *args) if is_basic and not is_scalar(picked) else picked


def _is_array_method(name: Any) -> bool:
    is_inherited = type(name) is str and name not in vars(np.memmap)
    return is_inherited and type(vars(np.ndarray).get(name)) is types.MethodDescriptorType


def _is_basic_index(part: Any) -> bool:
    is_position = is_integer(part) and kinds.class_of(part) not in (bool, np.bool_)
    is_constant = isinstance(part, np.integer) or part is None or part is Ellipsis
    return is_position or is_constant or type(part) is slice


def _gives_scalar(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if kwargs or not _is_among(function, _SCALAR_RESULTS):
        return False
    if _is_among(function, (np.dot, np.ndarray.dot)):
        return all(is_numeric(arg) and len(arg.type.shape) == 1 for arg in args)
    return len(args) == 1


def _with_real(view: Any, function: Any, *args: Any) -> Any:
    """The opaque object that this call makes, which has the same memory as `view`."""
    trace = current()
    real = host_calls.call(function, args, {}, Forecast())
    if is_numeric(view):
        state(_Views)[real.value] = view
        state(_OnDemand).append(real.value.producer)
        trace.reviews[_OnDemand] = _drop_unneeded
    return real


def _drop_unneeded(body: Region) -> None:
    uses, dropped = Uses(body), set[Node]()
    for node in reversed(state(_OnDemand)):
        if not uses.is_yielded(node.result) and dropped.issuperset(uses.users(node.result)):
            dropped.add(node)
    for region in list(regions_in(body)):
        region.nodes[:] = [node for node in region.nodes if node not in dropped]
