"""The host calls that ONNX can express."""

from __future__ import annotations

import inspect
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from vitrify.backends.onnx import floats, reductions
from vitrify.backends.onnx.floats import where
from vitrify.backends.onnx.translator import Translator
from vitrify.backends.onnx.writer import BOOL, I64, Tensor
from vitrify.ir import INT_MAX, ArrayType, Node, ScalarType
from vitrify.ops.rules import numeric
from vitrify.signature import templates


class _Inexpressible(Exception):
    pass


def _along(x: Tensor, axis: Any) -> tuple[Tensor, int]:
    if isinstance(axis, Tensor | tuple):
        raise _Inexpressible
    return (x.flat(), 0) if axis is None else (x, axis)


def _sort(a: Tensor, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    return reductions.sort(*_along(a, axis))


def _argsort(a: Tensor, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    return reductions.argsort(*_along(a, axis))


def _unique(ar: Tensor, return_counts: Any = False) -> list[Tensor]:
    ordered = reductions.sort(ar.flat(), 0)
    earlier, later = ordered.slice(0, -1, 0), ordered.slice(1, INT_MAX, 0)
    repeats = earlier.equals(later)
    if ar.dtype.kind == "f":
        repeats = repeats | floats.is_nan(earlier)
    is_first = ar.writer.constant([True], BOOL).op("Concat", ~repeats, axis=0)
    starts = is_first.slice(0, ordered.size(0), 0).op("NonZero").flat()
    if return_counts is False:
        return [ordered.op("Gather", starts)]
    ends = starts.op("Concat", ordered.shape, axis=0).slice(1, INT_MAX, 0)
    return [ordered.op("Gather", starts), ends - starts]


def _median(a: Tensor, axis: Any = None) -> Tensor:
    x, axis = _along(a if a.dtype.kind == "f" else a.cast(np.dtype(np.float64)), axis)
    ordered, count = reductions.sort(x, axis), x.size(axis)
    low, high, last = (ordered.op("Gather", i, axis=axis) for i in ((count - 1) / 2, count / 2, -1))
    return where(floats.is_nan(last), last, (low + high) / 2)


def _log_sum_exp(a: Tensor, axis: Any = None, *, keepdims: Any = False) -> Tensor:
    if axis is None and keepdims:
        raise _Inexpressible
    x, axis = _along(a, axis)
    peak = reductions.reduce(x, "maximum", [axis], keepdims=True)
    shift = where(floats.is_finite(peak), peak, 0)
    total = reductions.reduce((x - shift).op("Exp"), "add", [axis], keepdims=True).op("Log") + shift
    return total if keepdims else total.op("Squeeze", [axis])


def _log_softmax(x: Tensor, axis: Any = None) -> Tensor:
    flat, along = _along(x, axis)
    shifted = flat - reductions.reduce(flat, "maximum", [along], keepdims=True)
    return (shifted - _log_sum_exp(shifted, along, keepdims=True)).reshape(x.shape)


def _einsum(node: Node, subscripts: Any, *operands: Any) -> Tensor:
    if not isinstance(subscripts, str) or not all(isinstance(x, Tensor) for x in operands):
        raise _Inexpressible
    dtype = numeric(node.result).dtype
    first, *others = (x.cast(dtype if dtype.kind == "f" else I64) for x in operands)
    result: Tensor = first.op("Einsum", *others, equation=subscripts)
    return result.cast(dtype)


_FOR_ANY_DTYPE: dict[Any, Callable[..., Any]] = {
    **{np.sort: _sort, np.argsort: _argsort, np.ndarray.argsort: _argsort},
    **{np.unique: _unique, np.median: _median},
}
# By name, so that SciPy need not be imported.
_SPECIAL: dict[str, Callable[..., Any]] = {
    "erf": floats.erf,
    "erfc": floats.erfc,
    "expit": lambda x: 1 / (1 + (-x).op("Exp")),
    "logit": lambda x: (x / (1 - x)).op("Log"),
    "ndtr": lambda x: floats.erfc(-x / math.sqrt(2)) / 2,
    "logsumexp": _log_sum_exp,
    "log_softmax": _log_softmax,
    "softmax": lambda x, axis=None: _log_softmax(x, axis).op("Exp"),
}


def _find(function: Any, node: Node) -> Callable[..., Any]:
    name = getattr(function, "__name__", "")
    special = sys.modules.get("scipy.special")
    on_floats = all(numeric(value).dtype.kind == "f" for value in node.operands)
    if name in _SPECIAL and getattr(special, name, None) is function and on_floats:
        return _SPECIAL[name]
    for known, rule in _FOR_ANY_DTYPE.items():
        if known is function:
            return rule
    raise _Inexpressible


def _argument(t: Translator, node: Node, template: templates.Template) -> Any:
    if isinstance(template, templates.Hole):
        return t.tensor(node.operands[template.index])
    if not isinstance(template, templates.Fixed):
        raise _Inexpressible
    return template.value


def _translate(t: Translator, node: Node, call: templates.Make) -> Any:
    values = (*node.operands, *node.results)
    if not all(isinstance(value.type, ArrayType | ScalarType) for value in values):
        raise _Inexpressible
    function = _argument(t, node, call.function)
    args = [_argument(t, node, argument) for argument in call.args]
    kwargs = {name: _argument(t, node, argument) for name, argument in call.kwargs}
    # With one operand NumPy may give a view.
    if function is np.einsum and len(args) > 2 and kwargs.keys() == {"optimize"}:
        return _einsum(node, *args)
    rule = _sort if function is np.ndarray.sort else _find(function, node)
    try:
        first, *options = inspect.signature(rule).bind(*args, **kwargs).arguments.values()
    except TypeError:
        raise _Inexpressible from None
    if not isinstance(first, Tensor) or any(isinstance(option, Tensor) for option in options):
        raise _Inexpressible
    if function is np.ndarray.sort:
        return t.reference(node.operands[0]).write(rule(*args, **kwargs))
    return rule(*args, **kwargs)


def host_call(t: Translator, node: Node, function: Any, types: Any, pure: bool) -> Any:
    try:
        if not isinstance(call := getattr(function, "template", None), templates.Make):
            raise _Inexpressible
        return _translate(t, node, call)
    except _Inexpressible:
        t.writer.refuse(
            f"This calls Python ({function}), which an ONNX model cannot do.",
            "Move it out of the exported function, or write it with array operations.",
        )
