"""`sum`, in ordinary Python. Like `builtin_loops`, it is rewritten and appears in no message.

From Python 3.12 on, `sum` keeps the rounding errors of its additions and adds them at the end. It
does so only while the total has gone from int to float, and from 3.14 on to complex, with items of
Python's own classes. Where classes are known while staging, no other sum pays for this.
"""

from __future__ import annotations

import math
import sys
from typing import Any

# The total, the errors of its two parts, and whether errors are still being kept.
Running = tuple[Any, float, float, bool]

IS_COMPENSATED = sys.version_info >= (3, 12)
_ALL_ARE_COMPENSATED = sys.version_info >= (3, 14)  # ints among floats, and complex numbers


def plain_total(iterable: Any, /, start: Any = 0) -> Any:
    for item in iterable:
        start = start + item
    return start


def compensated_total(iterable: Any, start: Any, apply: Any) -> Any:
    """`apply(function, *args)` makes that call, on the host if an argument is opaque."""
    running = apply(_begun, start)
    for item in iterable:
        running = apply(_advanced, running, item)
    return apply(_ended, running)


def _begun(start: Any) -> Running:
    return start, 0.0, 0.0, _may_lead(start)


def _ended(running: Running) -> Any:
    return _corrected(running[0], running[1], running[2])


def _advanced(running: Running, item: Any) -> Running:
    total, error, imaginary_error, is_careful = running
    if isinstance(item, int) and type(total) is int and type(item) is int:  # quickly, on the host
        total += item
        return total, 0.0, 0.0, is_careful and _fits_word(item) and _fits_word(total)
    if not (_is_taken(item, total) and is_careful):
        after = _corrected(total, error, imaginary_error) + item
        return after, 0.0, 0.0, is_careful and _stage(after) > _stage(total)
    if type(total) is complex:
        real, error = _added(total.real, error, float(item.real))
        imaginary = total.imag
        if isinstance(item, complex):
            imaginary, imaginary_error = _added(imaginary, imaginary_error, item.imag)
        return complex(real, imaginary), error, imaginary_error, True
    if type(total) is float and (_ALL_ARE_COMPENSATED or type(item) is float):
        total, error = _added(total, error, float(item))
        return total, error, 0.0, True
    total = total + item
    return total, error, 0.0, type(total) is not int or _fits_word(total)


def _may_lead(total: Any) -> bool:
    return _stage(total) > 0 and (type(total) is not int or _fits_word(total))


def _stage(total: Any) -> int:
    if not isinstance(total, (int, float, complex)):
        return 0
    kind = type(total)
    is_complex = kind is complex and _ALL_ARE_COMPENSATED
    return 1 if kind is int else 2 if kind is float else 3 if is_complex else 0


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
