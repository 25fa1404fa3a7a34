"""Calls of ufuncs. NumPy itself picks the loop; operands are converted to it and then combined.

np.add(x_u8, 1, out=y_f64)    ->    assign(y, cast(add(x, uint8(1)), float64))
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from vitrify import ops, staging
from vitrify.analysis.aliasing import is_new_memory, viewed_array
from vitrify.analysis.layout import is_dense
from vitrify.frontends.numpy.core.arguments import dtype_argument, option, select
from vitrify.frontends.numpy.core.conversion import (
    BOOLEAN,
    INT64,
    cast,
    element,
    fits,
    is_array,
    is_big_int,
    is_python_number,
    is_scalar,
    loop_operand,
    stored,
    strong,
    supported,
    weak_element,
)
from vitrify.frontends.numpy.core.memory_order import as_one_ufunc
from vitrify.frontends.numpy.core.operand import (
    branch,
    check_or_refuse,
    elementwise,
    emit,
    equal,
    known,
)
from vitrify.frontends.numpy.core.registry import RULES, Rule, need, xp
from vitrify.ir import DType
from vitrify.staging.core.library import Unsupported

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}

# Each further product can add an ulp of error, and 4 are allowed.
_FLOAT_POWERS = (1, 2, 3, 4)
_INTEGER_POWERS = range(1, 17)

_as = partial(cast, implicit=True)


def loop_entry(value: Any) -> Any:
    """What stands for an operand in `resolve_dtypes`: a dtype, or the class of a weak number."""
    if is_big_int(value):
        return int
    return value.python_class if value.is_python and value.kind != "b" else value.dtype


def resolve(
    ufunc: np.ufunc,
    inputs: list[Any],
    outputs: list[DType | None],
    dtype: DType | None = None,
    casting: str = "same_kind",
) -> tuple[DType, ...]:
    """The dtypes of the loop that NumPy would run, inputs first."""
    key = tuple((entry, None) if isinstance(entry, type) else (None, entry) for entry in inputs)
    return _resolve(ufunc, key, tuple(map(_name, outputs)), _name(dtype), casting)


def _name(dtype: DType | None) -> str | None:
    # A dtype compares equal to None and to Python's classes, which a cache must tell apart.
    return None if dtype is None else dtype.str


@cache
def _resolve(ufunc: Any, inputs: Any, outputs: Any, dtype: Any, casting: str) -> tuple[DType, ...]:
    entries = [weak or exact for weak, exact in inputs]
    entries += [name and np.dtype(name) for name in outputs]
    signature = (None,) * ufunc.nin + (dtype and np.dtype(dtype),) * ufunc.nout
    options = {"signature": signature} if dtype else {}
    try:
        return tuple(
            map(supported, ufunc.resolve_dtypes(tuple(entries), casting=casting, **options))
        )
    except (TypeError, ValueError):
        raise Unsupported from None


def repeated_product(base: Any, count: int) -> Any:
    """`base ** count` by squaring, for a positive count."""
    if count == 1:
        return base
    half = repeated_product(base, count // 2)
    square = elementwise("multiply", half, half)
    return elementwise("multiply", square, base) if count % 2 else square


def _power(base: Any, exponent: Any) -> Any:
    count = known(exponent)
    if count is not None and base.kind != "c":
        base = strong(base)
        if count in (_FLOAT_POWERS if base.kind == "f" else _INTEGER_POWERS):
            whole = int(count)
            return elementwise("positive", base) if whole == 1 else repeated_product(base, whole)
        if base.kind == "f" and count in (-1, -2):
            return repeated_product(elementwise("reciprocal", base), int(-count))
        if base.kind == "f" and count == 0.5:
            return elementwise("sqrt", base)
    result = elementwise("power", base, exponent)
    if base.kind != "f" or not _may_be_half(exponent) or set(exponent.known_shape) - {1, None}:
        return result
    # One exponent for all elements takes NumPy's shortcut, which differs at -inf and at -0.0.
    is_shared = not exponent.ndim or equal(exponent.size, 1) & (base.size > 1)
    result = select(equal(exponent, 0.5) & is_shared, elementwise("sqrt", strong(base)), result)
    return as_one_ufunc(result, [base, exponent])


def _refuse_failure_half_way(base: Any, exponent: Any) -> None:
    if is_array(exponent) and exponent.ndim and exponent.kind == "i" and _is_integer(base):
        check_or_refuse(
            ~xp.any(exponent < 0),
            "An exponent is negative, so NumPy would raise with part of the output written.",
            "Use floats, or test the exponents first.",
        )


def _refuse_unsettled_roots(base: Any, exponent: Any, result: Any) -> None:
    """Where an exponent of one half is broadcast, the lengths of NumPy's inner loops decide."""
    if is_big_int(base) or is_big_int(exponent) or not exponent.ndim:
        return
    if not base.kind == exponent.kind == result.kind == "f":
        return
    if known(base) not in (None, 0, -math.inf) or not _may_be_half(exponent):
        return
    memory = viewed_array(exponent.value)
    has_no_repeats = is_dense(memory) or is_new_memory(memory)
    is_spread = exponent.size < result.size if has_no_repeats else True
    is_settled = equal(exponent.size, 1) & (base.size > 1)

    def require_other_bases() -> None:
        is_odd = equal(base, -math.inf) | xp.signbit(xp.where(equal(base, 0), base, 0))
        check_or_refuse(
            ~xp.any(is_odd & equal(exponent, 0.5)),
            "For -0.0 or -inf to a broadcast power of 0.5, NumPy's result varies with the sizes.",
            "Give the exponent the shape of the result, as a copy, or use np.sqrt.",
        )

    branch(is_spread & equal(is_settled, False), require_other_bases, lambda: None)


def _may_be_half(exponent: Any) -> bool:
    if known(exponent) is not None:
        return bool(known(exponent) == 0.5)
    node = exponent.value.producer
    return not (node and node.op is ops.CAST and node.operands[0].type.dtype.kind in "biu")


def real_power(base: Any, exponent: Any) -> Any:
    """C's `pow`, which takes no shortcut for one half."""
    count = known(exponent)
    if count in _FLOAT_POWERS and not base.ndim:
        return repeated_product(base, int(count))
    if not _may_be_half(exponent):
        return elementwise("power", base, exponent)
    infinity = math.inf if base.is_python else base.dtype.type(math.inf)
    root = abs(elementwise("sqrt", select(equal(base, -infinity), infinity, base)))
    if count is not None:
        return root
    result = select(equal(exponent, 0.5), root, elementwise("power", base, exponent))
    return as_one_ufunc(result, [base, exponent])


def _float_power(base: Any, exponent: Any) -> Any:
    return real_power(strong(base), exponent) if base.kind == "f" else _power(base, exponent)


def _is_integer(value: Any) -> bool:
    return is_big_int(value) or value.kind in "iu"


def _compare_integers(name: str, left: Any, right: Any) -> Any:
    """Integers compare by their values, whatever their dtypes."""
    for number, other in ((left, right), (right, left)):
        if is_python_number(number) and known(number) is not None and not is_big_int(other):
            if fits(number, other.dtype):
                pair = (stored(left, other.dtype), stored(right, other.dtype))
                return elementwise(name, strong(pair[0]), pair[1])
            values = (known(number), 0) if number is left else (0, known(number))
            always = COMPARISONS[name](*values)
            return elementwise("equal" if always else "not_equal", strong(other), other)
    need(not is_big_int(left) and not is_big_int(right))
    dtype = np.promote_types(left.dtype, right.dtype)
    if dtype.kind != "f":
        return elementwise(name, strong(_as(left, dtype)), _as(right, dtype))
    unsigned = np.dtype(np.uint64)
    magnitudes = elementwise(name, _as(left, unsigned), _as(right, unsigned))
    signed, values = (left, (-1, 0)) if left.kind == "i" else (right, (0, -1))
    result = emit(ops.WHERE, strong(signed) < 0, COMPARISONS[name](*values), magnitudes)
    return as_one_ufunc(result, [left, right])


def _logical(name: str, *operands: Any) -> Any:
    return elementwise(name, *(_as(value, BOOLEAN) for value in operands))


def _modf(x: Any) -> tuple[Any, Any]:
    whole = elementwise("trunc", x)
    fraction = emit(ops.WHERE, elementwise("isinf", x), x.dtype.type(0), x - whole)
    return elementwise("copysign", fraction, x), whole


# What computes each ufunc, from operands in the dtypes of its loop.
KERNELS: dict[Any, Rule] = {
    **{ufunc: partial(elementwise, name) for name, ufunc in ops.UFUNCS.items()},
    **{ufunc: partial(_logical, name) for name, ufunc in ops.UFUNCS.items() if "logical" in name},
    np.power: _power,
    np.float_power: _float_power,
    np.radians: partial(elementwise, "deg2rad"),
    np.degrees: partial(elementwise, "rad2deg"),
    np.ldexp: lambda x, exponent: elementwise("ldexp", x, _as(exponent, INT64)),
    np.divmod: lambda a, b: (elementwise("floor_divide", a, b), elementwise("remainder", a, b)),
    np.modf: _modf,
}


def _real_only(kernel: Rule, x: Any) -> Any:
    need(x.kind == "f")
    return kernel(x)


SCIPY_KERNELS: dict[str, Rule] = {
    "erf": partial(_real_only, partial(elementwise, "erf")),
    "erfc": partial(_real_only, partial(elementwise, "erfc")),
    "expit": partial(_real_only, lambda x: 1 / (1 + elementwise("exp", -x))),
}


def scipy_rule(function: Any) -> Rule | None:
    """The rule for a ufunc of `scipy.special`, which is loaded if the user has one in hand."""
    special = sys.modules.get("scipy.special")
    if special and any(getattr(special, name, None) is function for name in SCIPY_KERNELS):
        return partial(call_ufunc, function)
    return None


def write_result(out: Any, result: Any, mask: Any = None) -> Any:
    """Store a ufunc's result, which broadcasts, where the mask is true."""
    result = cast(result, out.dtype)
    if mask is not None:
        result = emit(ops.WHERE, mask, result, element(out))
    need(result.ndim <= out.ndim)
    staging.emit_all(ops.ASSIGN, out, result)
    out.was_updated = True
    return out


def mask_argument(where: Any) -> Any:
    if where is True:
        return None
    mask = element(where)
    need(mask.kind == "b")
    return mask


def call_ufunc(
    ufunc: np.ufunc,
    /,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: Any = "K",
) -> Any:
    need(len(args) == ufunc.nin or (len(args) == ufunc.nargs and out is None))
    targets = args[ufunc.nin :] or (out if isinstance(out, tuple) else (out,) * ufunc.nout)
    need(len(targets) == ufunc.nout and all(t is None or is_array(t) for t in targets))
    need(ufunc.nout == 1 or (where is True and all(target is None for target in targets)))
    option(order, "K")
    option(casting, "safe", "same_kind", "unsafe")
    mask = mask_argument(where)
    need(mask is None or targets[0] is not None)

    inputs = [weak_element(value) for value in args[: ufunc.nin]]
    if ufunc.__name__ in COMPARISONS and dtype is None and all(map(_is_integer, inputs)):
        result = _compare_integers(ufunc.__name__, *inputs)
    else:
        outputs = [None if target is None else target.dtype for target in targets]
        if ufunc is np.power and targets[0] is not None and mask is None:
            _refuse_failure_half_way(*inputs)
        result = _run_loop(ufunc, inputs, outputs, dtype_argument(dtype), casting)
        # A negative exponent would raise even where the mask leaves it out.
        need(mask is None or ufunc is not np.power or result.kind != "i")
        if ufunc is np.power:
            base, exponent = inputs
            _refuse_unsettled_roots(base, exponent, result if targets[0] is None else targets[0])
    return result if targets[0] is None else write_result(targets[0], result, mask)


def _run_loop(ufunc: Any, inputs: list[Any], outputs: list[Any], dtype: Any, casting: str) -> Any:
    if len(inputs) == 1:
        need(not is_big_int(inputs[0]))
    need(not any(map(is_big_int, inputs)) or not all(map(is_python_number, inputs)))
    loop = resolve(ufunc, [loop_entry(value) for value in inputs], outputs, dtype, casting)
    converted = []
    for value, wanted in zip(inputs, loop, strict=False):
        if casting == "unsafe" and is_python_number(value):
            need(np.result_type(wanted, 0 if is_big_int(value) else value.python_class()) == wanted)
        converted.append(loop_operand(value, wanted))
    if all(is_scalar(value) and value.is_python for value in converted):
        converted[0] = strong(converted[0])
    kernel = KERNELS.get(ufunc) or SCIPY_KERNELS[ufunc.__name__]
    return kernel(*converted)


RULES.update({ufunc: partial(call_ufunc, ufunc) for ufunc in KERNELS})
