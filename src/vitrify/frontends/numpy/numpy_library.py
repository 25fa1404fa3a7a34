"""Routes a call: worked out now if it is constant, staged by its rule, or left to the host."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from vitrify import staging
from vitrify.frontends.numpy import constants
from vitrify.frontends.numpy.arithmetic.ufuncs import scipy_rule
from vitrify.frontends.numpy.arrays import mixed_sequences
from vitrify.frontends.numpy.arrays.iterators import FLAT_RULES
from vitrify.frontends.numpy.core.conversion import (
    attempt,
    is_array,
    is_plain,
    is_scalar,
    leaves,
    literal,
)
from vitrify.frontends.numpy.core.indexing import SUBSCRIPTED
from vitrify.frontends.numpy.core.operand import Operand
from vitrify.frontends.numpy.core.registry import CREATORS, RULES, Rule, bind, need
from vitrify.frontends.numpy.forecasts import forecast
from vitrify.frontends.numpy.numerics.special import special_rule
from vitrify.ir import Value
from vitrify.library_calls.table import is_builtin
from vitrify.staging.core.library import Forecast, Unsupported

_LARGEST_LITERAL = 4096


def _subscript(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if args and is_array(args[0]):
        return mixed_sequences.call(function, *args, **kwargs)
    return FLAT_RULES[id(function)](*args, **kwargs)


_EARLY_RULES = FLAT_RULES | {
    id(function): partial(_subscript, function) for function in (operator.getitem, operator.setitem)
}


def _rule_for(function: Any) -> Rule | None:
    # A rule that loads while a mock stands in for its function is entered under the mock.
    is_original = is_builtin(function) or RULES.may_be_later(function)
    try:
        return (
            (is_original and RULES.get(function)) or scipy_rule(function) or special_rule(function)
        )
    except TypeError:  # An object that can be called need not be hashable.
        return None


def _frozen(result: Any) -> Any:
    """The result of a call on constants, with nothing in it that one run could change."""
    if isinstance(result, np.ndarray):
        need(
            result.size <= _LARGEST_LITERAL and result.flags.c_contiguous and result.flags.writeable
        )
        return literal(result)
    if type(result) in (tuple, list):
        return type(result)(map(_frozen, result))
    need(constants.is_value(result))
    return result


def _work_out(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    arguments = list(leaves((args, kwargs)))
    need(constants.is_pure(function) or not constants.owns(function))
    need(all(map(constants.is_value, arguments)) and constants.is_cheap(function, arguments))
    result = attempt(function, *args, **kwargs)
    arrays = (leaf for leaf in leaves(result) if isinstance(leaf, np.ndarray) and leaf.size)
    neighbours = pairwise(sorted(arrays, key=lambda array: array.ctypes.data))
    need(not any(starmap(np.may_share_memory, neighbours)))  # Literals share nothing.
    return _frozen(result)


class NumpyLibrary:
    def __init__(self) -> None:
        # A context variable's `get` is far quicker than `np.geterr`, and it runs on every call.
        self.settings: Callable[[], object] = vars(np._core.umath)["_extobj_contextvar"].get  # type: ignore[attr-defined]

    def settings_problem(self) -> tuple[str, str] | None:
        if set(np.geterr().values()) <= {"ignore", "warn"}:
            return None
        return (
            "NumPy is set to act on floating-point errors, which compiled code does not detect.",
            'Call the function under np.errstate(all="warn"), or test results with np.isfinite.',
        )

    def wrap(self, value: Value) -> Operand:
        return Operand(value)

    def owns(self, thing: Any) -> bool:
        return constants.owns(thing)

    def is_constant(self, thing: Any) -> bool:
        return constants.is_constant(thing)

    def hides(self, module: str) -> bool:
        return False

    def has_models_in(self, package: str) -> bool:
        return False

    def is_steady(self, value: Any) -> bool:
        return False

    def label(self, path: str) -> str:
        return path

    def rule_for(self, function: Any) -> Rule | None:
        return _EARLY_RULES.get(id(function)) or mixed_sequences.rule_for(function)

    def is_transparent(self, thing: Any) -> bool:
        return constants.is_transparent(thing)

    def call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if _names_variables(function, args, kwargs):
            staging.refuse(
                "NumPy looks these names up in a Python frame, and compiled code has none.",
                "Pass the arrays themselves, as in np.bmat([[A, B], [C, D]]).",
            )
        rule = _rule_for(function)
        if is_plain((args, kwargs)) and not (rule and _makes_array(function, args)):
            try:
                need(rule or constants.owns(function))
                return _work_out(function, args, kwargs)
            except Unsupported:
                pass
        if rule is None:
            raise Unsupported
        if constants.owns(function):
            bind(function, args, kwargs)
        need(not _scalar_fills_out(function, bind(rule, args, kwargs)))
        return rule(*args, **kwargs)

    def forecast(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Forecast | None:
        return forecast(function, args, kwargs)


def _names_variables(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """`np.bmat("A, B")` and `np.r_["A, B"]` look the names up in their caller's frame."""
    if function is np.bmat:
        named = bind(function, args, kwargs)
        return isinstance(named["obj"], str) and named.get("gdict") is None
    is_subscript = function is operator.getitem and len(args) == 2
    return is_subscript and id(args[0]) in (id(np.r_), id(np.c_)) and isinstance(args[1], str)


def _scalar_fills_out(function: Any, named: dict[str, Any]) -> bool:
    """A scalar's method gives a scalar in place of its 0-d `out`. Functions call such methods."""
    out = named.get("out", named.get("kwargs", {}).get("out"))
    if isinstance(function, np.ufunc) or not is_array(out) or out.ndim:
        return False
    return is_scalar(next(iter(named.values())))


def _makes_array(function: Any, args: tuple[Any, ...]) -> bool:
    return function in CREATORS or (bool(args) and id(args[0]) in SUBSCRIPTED)
