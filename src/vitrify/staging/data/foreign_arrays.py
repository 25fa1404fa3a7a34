"""Arrays of records, times or halves. They are opaque, but their dtype and rank may be known.

Whole arrays stay NumPy's work. Native code reaches single elements through a view of their bytes.
"""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from vitrify import ir
from vitrify.ir import ArrayType, DType, Value
from vitrify.ops.encodings import BYTE
from vitrify.signature.access import APPLIED, FIELD
from vitrify.staging.containers import growth
from vitrify.staging.core import kinds
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.seams import apply
from vitrify.staging.core.trace import current, state
from vitrify.staging.core.values import Staged, is_integer, is_numeric, is_opaque
from vitrify.staging.data.derived import derived
from vitrify.staging.outside import admission, host_calls
from vitrify.staging.prelude import numerics

_MAKERS = (np.zeros, np.empty, np.ones)
_KEEP_THEIR_TYPE = (np.copy, np.ndarray.copy, np.sort, np.zeros_like, np.empty_like)
_UFUNCS = {operator.add: np.add, operator.sub: np.subtract}


class Form(NamedTuple):
    dtype: DType
    rank: int


class _Forms(dict[Value, Form | None]):
    pass


def _is_foreign(dtype: DType) -> bool:
    is_known = dtype.kind in "mM" or dtype.char == "e" or dtype.names is not None
    return is_known and dtype.isnative and not dtype.hasobject and dtype.itemsize > 0


def form_of(thing: Any) -> Form | None:
    if not is_opaque(thing) or thing.known_class is not np.ndarray or growth.is_for_export():
        return None
    forms, source = state(_Forms), admission.source_of_opaque(thing)
    if thing.value not in forms and source is not None:
        given, guards = source.value, current().guards
        is_known = _is_foreign(given.dtype) and given.ndim
        forms[thing.value] = Form(given.dtype, given.ndim) if is_known else None
        if is_known:
            guards.require_equal(source.part(FIELD, "dtype", given.dtype), given.dtype)
            guards.require_equal(source.part(FIELD, "ndim", given.ndim), given.ndim)
    return forms.get(thing.value)


def _as_bytes(array: Any) -> Any:
    return array[..., None].view(BYTE)


def _as_bits(array: Any) -> Any:
    return array.view(np.uint16)


def _view(array: Staged, convert: Any, kind: ArrayType) -> Staged:
    def make() -> Any:
        if (source := admission.source_of_opaque(array)) is None:
            return host_calls.call(convert, (array,), {}, Forecast(kind), "view")
        part = source.part(APPLIED, convert, convert(source.value))
        return admission.admit(current().guards.note(part))

    view = derived(array, make, convert)
    if not is_numeric(view):
        raise Unsupported
    return view  # type: ignore[no-any-return]


def bytes_of(array: Staged, form: Form) -> Staged:
    """With one more axis, for the bytes of each element."""
    return _view(array, _as_bytes, ArrayType(BYTE, (*[None] * form.rank, form.dtype.itemsize)))


def element_at(array: Any, key: Any) -> tuple[Staged, DType]:
    """The bytes and dtype of the one element that a key picks."""
    form, indices = form_of(array), key if type(key) is tuple else (key,)
    if form is None or len(indices) != form.rank or not all(map(_is_position, indices)):
        raise Unsupported
    return apply(operator.getitem, bytes_of(array, form), indices), form.dtype


def _is_position(index: Any) -> bool:
    is_whole = is_integer(index) or (isinstance(index, np.integer) and index.dtype.kind != "m")
    return is_whole and kinds.class_of(index) not in (bool, np.bool_)


def has_items(thing: Any) -> bool:
    return (form := form_of(thing)) is not None and form.dtype.char != "e"


def _made(form: Form, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The real call. Only if its dtype is one of the program's is the result a typed array."""
    if ir.is_supported(form.dtype):
        return host_calls.call(
            function, args, kwargs, Forecast(ArrayType(form.dtype, (None,) * form.rank))
        )
    return with_form(
        host_calls.call(function, args, kwargs, Forecast(result_class=np.ndarray)), form
    )


def is_in_later_loop(array: Staged) -> bool:
    return any(scope.loop is not None for scope in current().scopes_since(array.created))


def with_form(array: Staged, form: Form) -> Staged:
    state(_Forms)[array.value] = form
    return array


def call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if growth.is_for_export() or not args:
        raise Unsupported
    first, *others = args
    if _is_among(function, _MAKERS) and kwargs.keys() <= {"dtype"} and len(args) + len(kwargs) == 2:
        sizes = first if type(first) is tuple else (first,)
        dtype = _dtype([*others, *kwargs.values()][0])
        if sizes and all(map(_is_position, sizes)) and _is_foreign(dtype):
            return _made(Form(dtype, len(sizes)), function, args, kwargs)
    if kwargs or (form := form_of(first)) is None:
        raise Unsupported
    if function is np.ndarray.astype and len(others) == 1:
        return _converted(first, form, others[0])
    if function is getattr and len(others) == 1 and others[0] in ("dtype", "ndim", "shape"):
        if others[0] == "shape":
            return apply(getattr, bytes_of(first, form), "shape")[:-1]
        return form.dtype if others[0] == "dtype" else form.rank
    if function is len and not others:
        return apply(len, bytes_of(first, form))
    return _made(_result_form(function, form, others), function, args, kwargs)


def _result_form(function: Any, form: Form, others: list[Any]) -> Form:
    if ir.is_supported(form.dtype):  # It is a field that is not aligned.
        raise Unsupported
    if _is_among(function, _KEEP_THEIR_TYPE) and not others:
        return form
    if function is np.diff and not others and form.dtype.kind in "mM":
        return Form(np.subtract.resolve_dtypes((form.dtype, form.dtype, None))[2], form.rank)
    if function is operator.getitem and len(others) == 1:
        parts = others[0] if type(others[0]) is tuple else (others[0],)
        rank = form.rank - sum(map(_is_position, parts))
        if rank > 0 and all(type(part) is slice or _is_position(part) for part in parts):
            return Form(form.dtype, rank)
    if _is_among(function, _UFUNCS) and len(others) == 1 and form.dtype.kind in "mM":
        other = form_of(others[0]) or Form(getattr(others[0], "dtype", BYTE), 0)
        if other.dtype.kind in "mM":
            try:
                dtypes = _UFUNCS[function].resolve_dtypes((form.dtype, other.dtype, None))
            except (TypeError, OverflowError):
                raise Unsupported from None
            return Form(dtypes[2], max(form.rank, other.rank))
    raise Unsupported


def _is_among(function: Any, functions: Any) -> bool:
    return any(function is each for each in functions)


def _dtype(given: Any) -> DType:
    if not kinds.is_constant(given):
        raise Unsupported
    try:
        return np.dtype(given)  # type: ignore[no-any-return]
    except (TypeError, ValueError):
        raise Unsupported from None


def _converted(array: Staged, form: Form, given: Any) -> Any:
    dtype = _dtype(given)
    if form.dtype.char == "e" and dtype.char in "fd" and dtype.isnative:
        bits = _view(array, _as_bits, ArrayType(np.dtype(np.uint16), (None,) * form.rank))
        return apply(np.ndarray.astype, apply(numerics.from_halves, bits), dtype)
    has_unit = dtype.kind in "mM" and dtype.isnative and np.datetime_data(dtype)[0] != "generic"
    if form.dtype.kind in "mM" and (has_unit or ir.is_supported(dtype)):
        return _made(Form(dtype, form.rank), np.ndarray.astype, (array, given), {})
    raise Unsupported
