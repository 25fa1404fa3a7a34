"""Any elementwise ufunc of NumPy or `scipy.special` that has no primitive, by its own C loop."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from vitrify import ir
from vitrify.backends.native.elements import emit_element, load_element, parts, store_element
from vitrify.backends.native.library.forms import (
    Call,
    Emit,
    Unusual,
    dtype_of,
    is_array,
    is_c_ordered,
    need,
    rank,
)
from vitrify.backends.native.library.inner_loops import find_loop, run_loop
from vitrify.backends.native.llvm import BOOL, I64, NULL, PTR, TRUE, Value, const
from vitrify.backends.native.values.arrays import ONE, ZERO, product
from vitrify.backends.native.values.boxing import Native
from vitrify.ir import DType, ScalarType

_WORK_IN_AN_ELEMENT = 50


def _special_errors_are_ignored() -> bool:
    ways = sys.modules["scipy.special"].geterr() | {"memory": "ignore"}
    return set(ways.values()) == {"ignore"}


def question_for(ufunc: np.ufunc) -> Callable[[], bool] | None:
    """What must hold for the loop to report no error. Other packages' loops may do anything."""
    if vars(np).get(ufunc.__name__) is ufunc:
        return None
    special = getattr(sys.modules.get("scipy.special"), "__dict__", {})
    need(any(each is ufunc for each in special.values()))
    return _special_errors_are_ignored


def _loop_dtypes(ufunc: np.ufunc, args: Sequence[Any]) -> tuple[DType, ...]:
    kinds = [each.type if isinstance(each, ir.Value) else ir.type_of(each) for each in args]
    is_weak = [isinstance(k, ScalarType) and k.python and k.dtype.kind != "b" for k in kinds]
    given = [
        getattr(kind, "python_class") if weak else dtype_of(each)  # noqa: B009
        for each, kind, weak in zip(args, kinds, is_weak, strict=True)
    ]
    try:
        dtypes: tuple[DType, ...] = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))
    except TypeError:
        raise Unusual from None
    need(all(map(ir.is_supported, dtypes)))
    for each, weak, dtype in zip(args, is_weak, dtypes, strict=False):  # An int may not fit.
        need(not (weak and dtype.kind in "iu") or dtype == dtype_of(each))
    # Where SciPy takes an integer, its loop for a float may warn that it truncates.
    for position, dtype in enumerate(dtypes[: ufunc.nin]):
        takes_integer = any(types[position] in "ilqp" for types in ufunc.types)
        need(not (takes_integer and dtype.kind == "f" and question_for(ufunc)))
    return dtypes


def elementwise(ufunc: np.ufunc, args: Sequence[Any], results: Sequence[ir.Value]) -> Emit:
    """Its arrays have one shape, or it gives up."""
    need(len(args) == ufunc.nin and len(results) == ufunc.nout and ufunc.signature is None)
    arrays = list(filter(is_array, args))
    need(all(is_c_ordered(each) and rank(each) == rank(arrays[0]) for each in arrays))
    sizes = zip(*(each.type.shape for each in arrays), strict=True)
    need(all(len(set(axis)) == 1 or 1 not in axis for axis in sizes))
    dtypes = _loop_dtypes(ufunc, args)
    inputs, outputs = dtypes[: ufunc.nin], dtypes[ufunc.nin :]
    need(tuple(map(dtype_of, results)) == outputs)
    loop = find_loop(ufunc, "->".join("".join(t.char for t in side) for side in (inputs, outputs)))

    def emit(call: Call) -> list[Native]:
        f, shape = call.f, call.array(arrays[0]).shape if arrays else ()
        places = [_input(call, *pair, shape) for pair in zip(args, inputs, strict=True)]
        made = [call.result(at, shape) for at in range(len(outputs))] if arrays else []
        written = [each.data(f) for each in made] or [f.alloca(I64, 2) for _ in outputs]
        places += zip(written, (const(I64, dtype.itemsize) for dtype in outputs), strict=True)
        data, steps = zip(*places, strict=True)
        call.frame.charge(product(shape) * _WORK_IN_AN_ELEMENT)
        run_loop(call, loop, data, [product(shape) if arrays else ONE], steps)
        if question_for(ufunc):
            _notice_overflow(call, written[0], outputs[0], product(shape))
        return [*made] or [load_element(f, *pair) for pair in zip(written, outputs, strict=True)]

    return emit


def _input(call: Call, argument: Any, dtype: DType, shape: Sequence[Value]) -> tuple[Value, Value]:
    """Where its elements are, and the step from each to the next."""
    f = call.f
    if not is_array(argument):
        store_element(f, call.element(argument, dtype), place := f.alloca(I64, 2))
        return place, ZERO
    source, agrees = call.array(argument), TRUE
    for size, wanted in zip(source.shape, shape, strict=True):
        agrees &= size == wanted
    call.give_up_unless(agrees)
    if source.dtype != dtype or not (source.rank == 1 or source.is_c_contiguous):
        source = call.copy(source, dtype)
    return source.data(f), source.strides[0] if source.rank == 1 else const(I64, dtype.itemsize)


def _notice_overflow(call: Call, data: Value, dtype: DType, count: Value) -> None:
    """SciPy's loops from Boost raise OverflowError, whatever its settings are."""
    if dtype.kind != "f":
        return
    f, is_finite = call.f, call.f.variable(BOOL, 1)
    with f.loop(count) as position:
        element = load_element(f, data + position * dtype.itemsize, dtype)
        is_finite.set(is_finite.get() & parts(emit_element(f, "isfinite", dtype, [element]))[0])
    with f.if_(~is_finite.get(), likely=False):
        call.frame.propagate_if(f.call_external("PyErr_Occurred", PTR) != NULL)
