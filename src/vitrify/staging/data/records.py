"""The records of structured arrays, and the elements of their fields, read and written in place."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from vitrify import ir, ops
from vitrify.ir import ArrayType, DType
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.signature.templates import Template, call_of
from vitrify.staging.core.emission import emit, emit_all
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.protocols import Escape, Record
from vitrify.staging.core.seams import apply
from vitrify.staging.core.values import Encoded, Staged, is_number
from vitrify.staging.data import foreign_arrays, times
from vitrify.staging.data.derived import derived
from vitrify.staging.data.foreign_arrays import Form, element_at, form_of
from vitrify.staging.outside import host_calls


@lazy_dataclass(eq=False)
class ArrayRecord(Encoded):
    """`array[key]`, which is a view of that element's bytes."""

    dtype: DType
    raw: Any
    array: Any
    key: Any

    @property
    def python_class(self) -> Any:
        return self.dtype.type

    def record(self) -> Record:
        return Record(ArrayRecord, (self.dtype,), (self.raw, self.array, self.key))

    def template(self, escape: Escape) -> Template:
        return call_of(operator.getitem, escape.build(self.array), escape.build(self.key))

    def real(self) -> Staged:
        return host_calls.real(self)


def call(function: Any, args: tuple[Any, ...]) -> Any:
    is_read = function is operator.getitem and len(args) == 2
    if not (is_read or (function is operator.setitem and len(args) == 3)):
        raise Unsupported
    owner, key = args[:2]
    if is_read and type(key) is str and (form := form_of(owner)):
        return _field_of_array(owner, form, key)
    if type(owner) is ArrayRecord:
        raw, (dtype, offset) = owner.raw, _field(owner.dtype, key)
        if not isinstance(raw, Staged):
            raise Unsupported
        return _read(raw, dtype, offset) if is_read else _write(raw, dtype, offset, args[2])
    form = form_of(owner)
    if form is None or not (_is_plain(form.dtype) or (is_read and form.dtype.names)):
        raise Unsupported
    if not is_read:
        _require_fit(form.dtype, args[2])
    raw, dtype = element_at(owner, key)
    if dtype.names:
        return ArrayRecord(dtype, raw, owner, key)
    return _read(raw, dtype, 0) if is_read else _write(raw, dtype, 0, args[2])


def _is_plain(dtype: DType) -> bool:
    return ir.is_supported(dtype) or times.has_unit(dtype)


def _field(dtype: DType, key: Any) -> tuple[DType, int]:
    names = dtype.names or ()
    name = names[key] if type(key) is int and -len(names) <= key < len(names) else key
    if type(name) is not str or name not in names or not dtype.fields:
        raise Unsupported
    kind, offset, *_ = dtype.fields[name]
    return kind, offset


def _field_of_array(array: Staged, form: Form, name: str) -> Any:
    """One view serves all who ask for it, so that a loop makes none."""
    dtype, offset = _field(form.dtype, name)
    rank, dtype = form.rank + len(dtype.shape), dtype.base
    is_aligned = not (offset % dtype.alignment or form.dtype.itemsize % dtype.alignment)
    is_typed = is_aligned and ir.is_supported(dtype)
    kind = ArrayType(dtype, (None,) * rank)
    forecast = Forecast(kind, is_certain=False) if is_typed else Forecast(result_class=np.ndarray)

    def make() -> Any:
        view = host_calls.call(operator.getitem, (array, name), {}, forecast)
        is_known = not is_typed and (_is_plain(dtype) or dtype.names)
        return foreign_arrays.with_form(view, Form(dtype, rank)) if is_known else view

    return derived(array, make, name) if foreign_arrays.is_in_later_loop(array) else make()


def _read(raw: Staged, dtype: DType, offset: int) -> Any:
    if times.has_unit(dtype):
        return times.Time(dtype, emit(ops.DECODE, raw, offset=offset, dtype=times.TICKS))
    if not ir.is_supported(dtype):
        raise Unsupported
    return emit(ops.DECODE, raw, offset=offset, dtype=dtype)


def _require_fit(dtype: DType, value: Any) -> None:
    is_time = times.has_unit(dtype) and times.is_time(value) and value.dtype == dtype
    if not (is_time or (ir.is_supported(dtype) and is_number(value))):
        raise Unsupported


def _write(raw: Staged, dtype: DType, offset: int, value: Any) -> None:
    _require_fit(dtype, value)
    if times.has_unit(dtype):
        stored = times.ticks_of(value)
    else:  # As an array's element would take it, errors included.
        apply(operator.setitem, element := emit(ops.EMPTY, 1, dtype=dtype), 0, value)
        stored = emit(ops.LOAD, element, 0)
    emit_all(ops.ENCODE, raw, stored, offset=offset)
