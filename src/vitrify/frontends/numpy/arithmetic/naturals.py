"""Python's ints from 0 to 2^64 - 1, as a mask of 64 bits leaves them in hashes and generators.

    h = (h * P) & (2**64 - 1)    ->    h: natural = uint64(int(h) * P) & 0xFFFF...

What keeps such a number in range is done on a uint64. For all else it becomes a signed int with
the same bits, which is right if only those bits are then used. A review checks that. If not,
staging starts again without naturals, and Python works on the large ints.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.analysis.intervals import Intervals
from vitrify.analysis.uses import Uses
from vitrify.frontends.numpy.arithmetic import low_bits
from vitrify.frontends.numpy.arithmetic.ufuncs import COMPARISONS, call_ufunc
from vitrify.frontends.numpy.core.conversion import operand, python_scalar
from vitrify.frontends.numpy.core.operand import (
    Operand,
    check,
    check_or_refuse,
    elementwise,
    emit,
    known,
)
from vitrify.frontends.numpy.core.registry import need
from vitrify.ir import BOOL, FLOAT, INT, INT_MAX, NATURAL, Node, Region, ScalarType, Value
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.ladders import NATURALS, may_have_naturals
from vitrify.staging.core.trace import current, state

_RING = ("add", "subtract", "multiply", "negative", "invert", "bitwise_or", "bitwise_xor")
_CARRY_ANYTHING = (
    ops.HOST,
    ops.BOX,
    ops.CELL_SET,
    ops.LIST_APPEND,
    ops.LIST_SET,
    ops.FOR,
    ops.WHILE,
)
_SINGLE = ScalarType(np.dtype(np.float32))  # NumPy rounds an int to a float64 first.
_ON_WORDS = {"right_shift", "floor_divide", "remainder"}


class _Casts(dict[Value, bool]):
    """The results of the casts made here, and whether each may differ from the number."""


def is_natural(value: Any) -> bool:
    return isinstance(value, Operand) and value.type == NATURAL


def takes(name: str, *numbers: Any) -> bool:
    """Whether this arithmetic on Python's numbers is for `arithmetic`."""
    if any(map(is_natural, numbers)):
        return True
    are_ints = all(type(n) is int or getattr(n, "type", None) == INT for n in numbers)
    has_wide = any(type(n) is int and INT_MAX < n <= 2**64 for n in numbers)
    is_modular = name in (*_RING, "bitwise_and") or (name == "remainder" and numbers[1] == 2**64)
    return are_ints and has_wide and is_modular and may_have_naturals()


def arithmetic(name: str, plain: Any, *numbers: Any) -> Any:
    """`plain(name, *numbers)` is the same for other numbers."""
    ask_for_review()
    left, right = numbers[0], numbers[-1]
    if name == "remainder" and right == 2**64:
        name, right = "bitwise_and", 2**64 - 1
    if name in COMPARISONS:
        return _compare(name, left, right)
    if any(type(n) is float or getattr(n, "type", None) == FLOAT for n in numbers):
        return plain(name, *(to_float(n) if is_natural(n) else n for n in numbers))
    if name == "divide":
        need(type(right) is int and right.bit_count() == 1 and right.bit_length() < 1000)
        return plain(name, to_float(left), float(right))
    need(all(type(n) in (int, bool) or getattr(n, "kind", "c") in "biu" for n in numbers))
    signs = [_is_unsigned(n) for n in (left, right)]
    if (name == "bitwise_and" and any(signs)) or (name.startswith("bitwise") and all(signs)):
        return _as_python(elementwise(name, word(left), word(right)))
    if name in _ON_WORDS and signs[0]:
        return _on_words(name, left, right, signs[1])
    return plain(name, *map(_signed, numbers))


def _compare(name: str, left: Any, right: Any) -> Any:
    need(all(type(n) is int or getattr(n, "kind", "f") in "iu" for n in (left, right)))
    sides = (word(n) if is_natural(n) else n for n in (left, right))
    return python_scalar(call_ufunc(getattr(np, name), *sides), BOOL)


def _on_words(name: str, left: Any, right: Any, is_unsigned: bool) -> Any:
    need(is_unsigned or known(right) is None)
    if not is_unsigned:
        reason = "This number of 64 bits was compiled for a right operand that is not negative."
        check_or_refuse(right >= 0, reason, "Keep it positive.")
    if name != "right_shift":
        check(operator.ne(right, 0) if known(right) is not None else right > 0, *_BY_ZERO)
    result = elementwise(name, word(left), word(right))
    fits = name == "remainder" and getattr(right, "type", None) == INT
    return python_scalar(result, INT) if fits else _as_python(result)


_BY_ZERO = ZeroDivisionError, "division by zero"


def _is_unsigned(number: Any) -> bool:
    if not isinstance(number, Operand):
        return bool(0 <= number < 2**64)
    return Intervals().of(number.value).low >= 0


def word(number: Any) -> Any:
    """The low 64 bits, as a uint64."""
    if not isinstance(number, Operand):
        return operand(np.uint64(number % 2**64))
    return _noted(emit(ops.CAST, number, dtype=NATURAL.dtype))


def from_word(value: Any) -> Any:
    ask_for_review()
    return python_scalar(value, NATURAL)


def _as_python(value: Any) -> Any:
    fits = Intervals().of(value.value).high <= INT_MAX
    return python_scalar(value, INT if fits else NATURAL)


def to_float(number: Any) -> Any:
    return _noted(python_scalar(number, FLOAT))


def _signed(number: Any) -> Any:
    if type(number) is int and not -INT_MAX <= number <= INT_MAX:
        # It is made at run time, so that the review can follow it.
        cast = current().make(ops.CAST, [word(number).value], dtype=INT.dtype, python=True)
        return _noted(Operand(current().append(cast).result), may_differ=True)
    return _noted(python_scalar(number, INT), may_differ=True) if is_natural(number) else number


def _noted(result: Any, may_differ: bool = False) -> Any:
    state(_Casts)[result.value] = may_differ
    return result


def ask_for_review() -> None:
    current().reviews.setdefault(_review, _review)
    low_bits.ask_for_review()


def _review(body: Region) -> None:
    if current().facts.are_new:
        return
    uses, used = Uses(body), low_bits.bits_used(body)
    inexact = [value for value, may_differ in state(_Casts).items() if may_differ]
    is_used_whole = any(used[value] > low_bits.WORD for value in inexact)
    if is_used_whole or any(_mistakes_natural(node, uses) for node in body.walk()):
        NATURALS.climb(None, Rung.HOST)
    derived = (each for each in uses.follow(inexact, lambda node: True) if each.type == INT)
    low_bits.forget_checkpoints_with({each for each in derived if used[each] <= low_bits.WORD})


def _mistakes_natural(node: Node, uses: Uses) -> bool:
    """To other rules, a Python int has 64 bits and a sign."""
    if node.op is ops.LIST_JOIN:
        return bool(getattr(node.operands[0].type, "item", None) == NATURAL)
    if node.op in _CARRY_ANYTHING or all(each.type != NATURAL for each in node.operands):
        return False
    if node.op is not ops.CAST:
        return node.op not in (ops.STORE, ops.WHERE)
    is_only_stored = all(user.op is ops.STORE for user in uses.users(node.result))
    is_stored = is_only_stored and not uses.is_yielded(node.result) and node.result.type != _SINGLE
    return not (is_stored or node.result in state(_Casts))
