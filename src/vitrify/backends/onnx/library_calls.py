"""The library calls that ONNX can express. `LibraryCall.apply` gives a form its arguments."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from vitrify.backends.onnx import floats, reductions
from vitrify.backends.onnx.error_function import erf, erfc
from vitrify.backends.onnx.floats import where
from vitrify.backends.onnx.translator import Translator
from vitrify.backends.onnx.writer import BOOL, F64, I64, Tensor
from vitrify.ir import INT_MAX, ArrayType, Node, ScalarType
from vitrify.library_calls import ROWS, Does, Mismatch
from vitrify.signature import templates
from vitrify.signature.host_kinds import Library, kind_of


def _along(x: Tensor, axis: Any) -> tuple[Tensor, int]:
    if isinstance(axis, Tensor | tuple):
        raise Mismatch
    return (x.flat(), 0) if axis is None else (x, axis)


def _sort(a: Tensor, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    return reductions.sort(*_along(a, axis))


def _argsort(a: Tensor, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    return reductions.argsort(*_along(a, axis))


def _unique(
    ar: Tensor,
    *,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
) -> list[Tensor]:
    order = reductions.argsort(ar.flat(), 0)
    ordered = ar.flat().op("Gather", order)
    earlier, later = ordered.slice(0, -1, 0), ordered.slice(1, INT_MAX, 0)
    repeats = earlier.equals(later)
    if ar.dtype.kind == "f":
        repeats = repeats | floats.is_nan(earlier)
    is_first = ar.writer.constant([True], BOOL).op("Concat", ~repeats, axis=0)
    is_first = is_first.slice(0, ordered.size(0), 0)
    starts = is_first.op("NonZero").flat()
    results = [ordered.op("Gather", starts)]
    if return_index:
        results.append(order.op("Gather", starts))
    if return_inverse:
        groups = is_first.cast(I64).op("CumSum", 0) - 1
        results.append(groups.op("ScatterElements", order, groups).reshape(ar.shape))
    if return_counts:
        results.append(starts.op("Concat", ordered.shape, axis=0).slice(1, INT_MAX, 0) - starts)
    return results


def _median(a: Tensor, axis: Any = None) -> Tensor:
    x, axis = _along(a if a.dtype.kind == "f" else a.cast(F64), axis)
    count = x.size(axis)
    nan = x.writer.like(math.nan, x).expand(x.shape.op("ScatterElements", [axis], [1]))
    ordered = reductions.sort(x, axis).op("Concat", nan, axis=axis)  # the median of nothing
    below, above = (count - 1) / 2, count / 2
    low, high, last = (ordered.op("Gather", i, axis=axis) for i in (below, above, count - 1))
    return where(floats.is_nan(last), last, where(below.equals(above), low, (low + high) / 2))


def _log_sum_exp(a: Tensor, axis: Any = None, *, keepdims: Any = False) -> Tensor:
    """The largest terms stay out of the sum, so that `log1p` keeps the digits of the others."""
    if axis is None and keepdims:
        raise Mismatch
    x, axis = _along(a, axis)
    peak = reductions.reduce(x, "maximum", [axis], keepdims=True)
    others = _total(where(x.equals(peak), 0, (x - peak).op("Exp")), axis)
    peaks = _total(x.equals(peak).cast(x.dtype), axis).op("Max", x.writer.like(1, x))
    total = floats.log1p(others / peaks) + peaks.op("Log") + peak
    return total if keepdims else total.op("Squeeze", [axis])


def _total(x: Tensor, axis: int) -> Tensor:
    return reductions.reduce(x, "add", [axis], keepdims=True)


def _softmax(x: Tensor, axis: Any = None) -> Tensor:
    flat, along = _along(x, axis)
    weights = (flat - reductions.reduce(flat, "maximum", [along], keepdims=True)).op("Exp")
    return (weights / _total(weights, along)).reshape(x.shape)


def _log_softmax(x: Tensor, axis: Any = None) -> Tensor:
    flat, along = _along(x, axis)
    peak = reductions.reduce(flat, "maximum", [along], keepdims=True)
    shifted = flat - where(floats.is_finite(peak), peak, 0)
    return (shifted - _total(shifted.op("Exp"), along).op("Log")).reshape(x.shape)


def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Tensor:
    if len(operands) < 2:  # NumPy may give a view.
        raise Mismatch
    if not isinstance(subscripts, str) or not all(isinstance(x, Tensor) for x in operands):
        raise Mismatch
    dtype = np.result_type(*(x.dtype for x in operands))
    first, *others = (x.cast(dtype if dtype.kind == "f" else I64) for x in operands)
    result: Tensor = first.op("Einsum", *others, equation=subscripts)
    return result.cast(dtype)


def _of_floats(form: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @functools.wraps(form)
    def checked(x: Any, /, **options: Any) -> Tensor:
        if not (isinstance(x, Tensor) and x.dtype.kind == "f"):
            raise Mismatch
        return form(x.cast(F64), **options).cast(x.dtype)

    return checked


_FORMS: dict[str, Callable[..., Any]] = {
    "numpy.sort": _sort,
    "numpy.ndarray.sort": _sort,
    "numpy.argsort": _argsort,
    "numpy.ndarray.argsort": _argsort,
    "numpy.unique": _unique,
    "numpy.median": _median,
    "numpy.einsum": _einsum,
    "scipy.special.erf": _of_floats(erf),
    "scipy.special.erfc": _of_floats(erfc),
    "scipy.special.expit": _of_floats(floats.expit),
    "scipy.special.logit": _of_floats(floats.logit),
    "scipy.special.ndtr": _of_floats(lambda x: erfc(x * -math.sqrt(0.5)) / 2),
    # Staging composes these, but programs that 0.1.0 saved have them as calls.
    "scipy.special.logsumexp": _of_floats(_log_sum_exp),
    "scipy.special.log_softmax": _of_floats(_log_softmax),
    "scipy.special.softmax": _of_floats(_softmax),
}
FORMS = {ROWS[name]: form for name, form in _FORMS.items()}


def _argument(t: Translator, node: Node, template: templates.Template) -> Any:
    if isinstance(template, templates.Hole):
        return t.tensor(node.operands[template.index])
    if not isinstance(template, templates.Fixed):
        raise Mismatch
    return template.value


def _translate(t: Translator, node: Node, call: Library) -> Any:
    values = (*node.operands, *node.results)
    if not all(isinstance(value.type, ArrayType | ScalarType) for value in values):
        raise Mismatch
    args = [_argument(t, node, argument) for argument in call.args]
    kwargs = {name: _argument(t, node, argument) for name, argument in call.kwargs.items()}
    form = FORMS[call.row]
    if form is not _einsum:  # The others have one operand, and options that must be known.
        first, *options = *args, *kwargs.values()
        if not isinstance(first, Tensor) or any(isinstance(each, Tensor) for each in options):
            raise Mismatch
    result = call.row.apply(form, args, kwargs)
    return t.reference(node.operands[0]).write(result) if Does.WRITE in call.row.does else result


def host_call(t: Translator, node: Node, function: Any, types: Any, pure: bool) -> Any:
    call, are_inputs = kind_of(node), len(t.inputs & set(node.operands)) == 2
    if isinstance(call, Library) and call.row.function is np.shares_memory and are_inputs:
        return t.writer.constant(False, BOOL)  # A model's inputs are separate.
    if isinstance(call, Library) and call.row in FORMS:
        with contextlib.suppress(Mismatch):
            return _translate(t, node, call)
    t.writer.refuse(
        f"This calls Python ({function}), which an ONNX model cannot do.",
        "Move it out of the exported function, or write it with array operations.",
    )
