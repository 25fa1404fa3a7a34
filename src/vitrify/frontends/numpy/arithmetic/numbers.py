"""Python's own arithmetic on bool, int, float and complex, with the errors that NumPy lacks.

a // b    ->    check(b != 0, ZeroDivisionError); floor_divide(a, b)
"""

from __future__ import annotations

import math
import sys
from functools import reduce
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.analysis.intervals import Interval, Intervals
from vitrify.frontends.numpy.arithmetic import complex_numbers, low_bits, naturals
from vitrify.frontends.numpy.arithmetic.ufuncs import COMPARISONS, real_power, repeated_product
from vitrify.frontends.numpy.core.arguments import select
from vitrify.frontends.numpy.core.conversion import (
    attempt,
    is_big_int,
    operand,
    python_scalar,
    supported,
)
from vitrify.frontends.numpy.core.operand import (
    branch,
    check,
    check_or_refuse,
    elementwise,
    emit,
    equal,
    known,
    unequal,
)
from vitrify.frontends.numpy.core.registry import need
from vitrify.ir import COMPLEX, FLOAT, INT, ScalarType

_EXACT_IN_FLOAT = 2**53
_BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor")
_SHIFTS = ("left_shift", "right_shift")
_DIVISIONS = ("divide", "floor_divide", "remainder")


def negation(condition: Any) -> Any:
    return elementwise("logical_not", condition)


def _promoted(values: list[Any], least: ScalarType) -> list[Any]:
    kind = reduce(_common_type, [value.type for value in values], least)
    return [python_scalar(value, kind) for value in values]


def arithmetic(name: str, *numbers: Any) -> Any:
    """The operator that corresponds to the ufunc of this name."""
    if naturals.takes(name, *numbers):
        return naturals.arithmetic(name, arithmetic, *numbers)
    if any(map(is_big_int, numbers)):
        return _with_big_int(name, *numbers)
    values = [operand(number) for number in numbers]
    if name in COMPARISONS:
        return _compare(name, *values)
    if name == "power":
        return _power(*values)
    if name in _BITWISE and all(value.kind == "b" for value in values):
        return elementwise(name, *values)
    rounds_once = name == "divide" and _needs_quotient(*values)
    given, values = (
        values,
        _promoted(values, FLOAT if name == "divide" and not rounds_once else INT),
    )
    kind = values[0].kind
    if kind == "i" and name in ("bitwise_and", "remainder"):
        low_bits.ask_for_review()
    need(kind == "i" or name not in (*_BITWISE, *_SHIFTS, "invert"))
    need(kind != "c" or name not in ("floor_divide", "remainder"))
    if name in _DIVISIONS:
        check(unequal(numbers[1], 0), ZeroDivisionError, "division by zero")
    elif name in _SHIFTS:
        check(values[1] >= 0, ValueError, "negative shift count")
    if kind == "c" and name in complex_numbers.OPERATIONS and sys.version_info >= (3, 14):
        return complex_numbers.arithmetic(name, *given)
    result = (
        values[0]
        if name == "positive"
        else elementwise("quotient" if rounds_once else name, *values)
    )
    if name == "absolute" and kind == "c":
        check_no_overflow(result, *values)
    return result


def _needs_quotient(top: Any, bottom: Any) -> bool:
    """Ints that floats do not hold would be rounded twice, unless the divisor is a power of two."""
    if top.kind not in "bi" or bottom.kind not in "bi" or (known(bottom) or 0).bit_count() == 1:
        return False
    intervals = Intervals(longest=_EXACT_IN_FLOAT)
    exact = Interval(-_EXACT_IN_FLOAT, _EXACT_IN_FLOAT)
    return not all(exact.holds(intervals.of(each.value)) for each in (top, bottom))


def _with_big_int(name: str, left: Any, right: Any = None) -> Any:
    need(right is not None)
    other = operand(right if is_big_int(left) else left)
    if name in COMPARISONS and other.kind in "bi":
        return COMPARISONS[name](*(n if is_big_int(n) else 0 for n in (left, right)))
    is_by_power_of_two = name == "divide" and is_big_int(right) and right.bit_count() == 1
    need(name not in COMPARISONS and (other.kind in "fc" or is_by_power_of_two))
    return arithmetic(name, *(attempt(float, n) if is_big_int(n) else n for n in (left, right)))


def check_no_overflow(result: Any, *inputs: Any) -> None:
    """Raise as Python does when finite inputs give an infinite result."""
    fine = elementwise("isfinite", result)
    for value in inputs:
        if known(value) is None or not math.isfinite(abs(known(value))):
            fine = fine | negation(elementwise("isfinite", value))
    check(fine, OverflowError, "numerical result out of range")


def _is_small(value: Any) -> bool:
    return known(value) is not None and not abs(known(value)) >= _EXACT_IN_FLOAT


def _compare(name: str, left: Any, right: Any) -> Any:
    kinds = {left.kind, right.kind}
    need("c" not in kinds or name in ("equal", "not_equal"))
    a, b = _promoted([left, right], left.type)
    rounded = elementwise(name, a, b)
    if kinds not in ({"i", "f"}, {"i", "c"}) or _is_small(left) or _is_small(right):
        return rounded
    need("c" not in kinds)
    # Rounding the int can only make a false tie, and a tied float is a whole number.
    beyond = COMPARISONS[name](*((0, 1) if left.kind == "i" else (1, 0)))
    exact = elementwise(name, python_scalar(left, INT), python_scalar(right, INT))
    return select(equal(a, b), select(a >= 2.0**63, beyond, exact), rounded)


def _is_negated(value: Any) -> bool:
    producer = value.value.producer
    return producer is not None and producer.op is ops.ELEMENTWISE["negative"]


def _power(base: Any, exponent: Any) -> Any:
    base, promoted = _promoted([base, exponent], INT)
    if base.kind == "c":
        return _complex_power(base, known(exponent))
    count = known(promoted)
    if base.kind == "i" and count is None and _is_negated(exponent):
        return _power_of_either_type(base, promoted)
    if base.kind == "f" or (count is not None and count < 0):
        base, promoted = _promoted([base, promoted], FLOAT)
        return _float_power(base, promoted, is_whole=exponent.kind != "f")
    if count in range(1, 5):
        return repeated_product(base, count)
    check_or_refuse(
        promoted >= 0,
        "An int to a negative power is a float, but this power was compiled to give an int.",
        "Make the base a float, as in 2.0 ** n.",
    )
    return elementwise("power", base, promoted)


def _power_of_either_type(base: Any, exponent: Any) -> Any:
    """A float for a negative exponent, and else an int."""
    return branch(
        exponent < 0,
        lambda: _float_power(
            python_scalar(base, FLOAT), python_scalar(exponent, FLOAT), is_whole=True
        ),
        lambda: elementwise("power", base, exponent),
    )


def has_real_power(base: Any, exponent: Any) -> Any:
    """Whether the base is no finite negative number, or else the exponent no finite fraction."""
    if known(base) is not None and known(base) >= 0:
        return True
    is_fraction = elementwise("floor", exponent) < exponent
    if known(is_fraction) is False:
        return True
    return negation((base < 0.0) & (base > -math.inf) & is_fraction)


def has_finite_pole(base: Any, exponent: Any) -> Any:
    """Whether this is anything but zero to a finite negative power."""
    is_negative = (exponent < 0.0) & (exponent > -math.inf)
    if known(is_negative) is False or known(base):
        return True
    return unequal(base, 0.0) | negation(is_negative)


def _float_power(base: Any, exponent: Any, is_whole: bool) -> Any:
    message = "0.0 cannot be raised to a negative power"
    check(has_finite_pole(base, exponent), ZeroDivisionError, message)
    if not is_whole:
        check_or_refuse(
            has_real_power(base, exponent),
            "A negative number to a fractional power is complex, but this power was compiled to "
            "give a float.",
            "Make the base complex, or use np.power, which gives NaN.",
        )
    result = real_power(base, exponent)
    if known(exponent) is None or not 0 <= known(exponent) <= 1:
        check_no_overflow(result, base, exponent)
    return result


def _complex_power(base: Any, count: Any) -> Any:
    """Python multiplies out a small whole power, starting from one."""
    need(type(count) in (int, float) and count in range(1, 101))
    result, count = python_scalar(1, COMPLEX), int(count)
    for bit in range(count.bit_length()):
        base = base * base if bit else base
        result = result * base if count >> bit & 1 else result
    check(negation(elementwise("isinf", result)), OverflowError, "complex exponentiation")
    return result


def complex_part(value: Any, part: str) -> Any:
    return emit(ops.REAL if part == "real" else ops.IMAG, value)


def _common_type(left: ScalarType, right: ScalarType) -> ScalarType:
    examples = [kind.python_class() if kind.python else kind.dtype for kind in (left, right)]
    return ScalarType(supported(np.result_type(*examples)), left.python and right.python)
