"""`sum`, in ordinary Python. Like `builtin_loops`, it is rewritten and appears in no message.

From Python 3.12 on, `sum` keeps the rounding errors of its additions and adds them at the end. It
does so only while the total has gone from int to float, and from 3.14 on to complex, with items of
Python's own classes. Where classes are known while staging, no other sum pays for this.
"""

from __future__ import annotations

import math
import sys
from typing import Any

_ALL_ARE_COMPENSATED = sys.version_info >= (3, 14)  # ints among floats, and complex numbers


def plain_total(iterable: Any, /, start: Any = 0) -> Any:
    for item in iterable:
        start = start + item
    return start


def compensated_total(iterable: Any, /, start: Any = 0) -> Any:
    is_careful = _may_lead(start)
    error = imaginary_error = 0.0
    for item in iterable:
        if _is_taken(item, start) and is_careful:
            if type(start) is complex:
                real, error = _added(start.real, error, float(item.real))
                imaginary = start.imag
                if isinstance(item, complex):
                    imaginary, imaginary_error = _added(imaginary, imaginary_error, item.imag)
                start = complex(real, imaginary)
            elif type(start) is float and (_ALL_ARE_COMPENSATED or type(item) is float):
                start, error = _added(start, error, float(item))
            else:
                start = start + item
                is_careful = _may_lead(start)
        else:
            before, start = start, _corrected(start, error, imaginary_error) + item
            error = imaginary_error = 0.0
            is_careful = is_careful and _is_later_stage(start, before)
    return _corrected(start, error, imaginary_error)


def _may_lead(total: Any) -> bool:
    return _stage(total) > 0 and (type(total) is not int or _fits_word(total))


def _stage(total: Any) -> int:
    if not isinstance(total, (int, float, complex)):
        return 0
    kind = type(total)
    is_complex = kind is complex and _ALL_ARE_COMPENSATED
    return 1 if kind is int else 2 if kind is float else 3 if is_complex else 0


def _is_later_stage(total: Any, before: Any) -> bool:
    return _stage(total) > _stage(before)


def _is_taken(item: Any, total: Any) -> bool:
    """Whether the stage that the total is in goes on with this item."""
    if not isinstance(item, (int, float, complex)):
        return False
    if type(total) is int:
        return type(item) in (int, bool) and _fits_word(item)
    if type(total) is float:
        is_int = isinstance(item, int) and (_ALL_ARE_COMPENSATED or _fits_word(item))
        return is_int or type(item) is float
    is_real = isinstance(item, (int, float))
    return _ALL_ARE_COMPENSATED and type(total) is complex and (is_real or type(item) is complex)


def _fits_word(number: Any) -> bool:
    """Both bounds lie outside a word, so staging knows the answer for a staged int."""
    return -(2**63) - 1 < int(number) < 2**63


def _added(total: float, error: float, item: float) -> tuple[float, float]:
    """Neumaier's step: the larger operand tells what the smaller one has lost."""
    rounded = total + item
    lost = (total - rounded) + item if abs(total) >= abs(item) else (item - rounded) + total
    return rounded, error + lost


def _corrected(total: Any, error: float, imaginary_error: float) -> Any:
    if not isinstance(total, (float, complex)):
        return total
    if type(total) is complex and _ALL_ARE_COMPENSATED:
        return complex(_with(total.real, error), _with(total.imag, imaginary_error))
    return _with(total, error) if type(total) is float else total


def _with(total: float, error: float) -> float:
    return total + error if error != 0.0 and math.isfinite(error) else total


total = compensated_total if sys.version_info >= (3, 12) else plain_total
