"""`np.vectorize` and `np.apply_along_axis` of a function of the user's, as loops of the program."""

from __future__ import annotations

from typing import Any

import numpy as np

from vitrify import ir
from vitrify.analysis.layout import contiguity_of
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.signature.access import FIELD
from vitrify.signature.templates import Fixed, Template, call_of
from vitrify.staging.core import kinds
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.ladders import Ladder
from vitrify.staging.core.library import Unsupported
from vitrify.staging.core.protocols import Escape, Record, Site
from vitrify.staging.core.seams import Rule, apply
from vitrify.staging.core.trace import current
from vitrify.staging.core.values import (
    Encoded,
    Staged,
    is_number,
    is_numeric,
    is_tensor,
    options_in,
)
from vitrify.staging.outside import admission, host_calls, reads
from vitrify.staging.prelude import numerics

# By site. HOST: the function gives no numbers or arrays, or Python sees the vectorized one.
_MAPPED = Ladder("mapped function")


@lazy_dataclass(eq=False)
class Vectorized(Encoded):
    site: Site
    dtype: Any  # as a character, or None if the first result decides it
    function: Any

    @property
    def python_class(self) -> Any:
        return np.vectorize

    def record(self) -> Record:
        return Record(Vectorized, (self.site, self.dtype), (self.function,))

    def template(self, escape: Escape) -> Template:
        if not escape.is_checkpoint:  # Python may change it.
            _MAPPED.restart(self.site, Rung.HOST)
        return call_of(np.vectorize, escape.build(self.function), Fixed(self.dtype))

    def real(self) -> Staged:
        return host_calls.real(self)


def _vectorize(pyfunc: Any, otypes: Any = None) -> Vectorized:
    if not (callable(pyfunc) and all(map(kinds.is_constant, kinds.leaves(otypes)))):
        raise Unsupported
    try:
        dtype = _settings(np.vectorize(abs, otypes))
    except (TypeError, ValueError):
        raise Unsupported from None
    if dtype is False or _MAPPED.is_on_host(current().place.site):
        raise Unsupported
    return Vectorized(current().place.site, dtype, pyfunc)


def _settings(vectorized: Any) -> Any:
    """The character of its one dtype, or None. False if it has any other setting."""
    if vectorized.excluded or vectorized.signature or vectorized.cache:
        return False
    dtypes = list(map(np.dtype, vectorized.otypes or ()))
    if vectorized.otypes is None:
        return None
    return len(dtypes) == 1 and ir.is_supported(dtypes[0]) and dtypes[0].char


def _checker(is_fit: Any) -> Rule:
    site = current().place.site
    if _MAPPED.is_on_host(site):
        raise Unsupported

    def check(result: Any) -> Any:
        if not all(map(is_fit, options_in([result]))):
            _MAPPED.restart(site, Rung.HOST)
        return result

    return Rule(check)


def _is_array_code(thing: Any) -> bool:
    return is_number(thing) or (is_numeric(thing) and not is_tensor(thing))


def call_vectorized(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """NumPy goes through the elements in the order in which they lie."""
    is_ordered = all(contiguity_of(each.value) for each in args if is_numeric(each))
    if kwargs or not (args and is_ordered and all(map(_is_array_code, args))):
        raise Unsupported
    check = _checker(is_number)
    if type(function) is not Vectorized:
        if (dtype := admission.answer(_settings, (function,))) is False:
            raise Unsupported
        function = Vectorized(None, dtype, reads.read(function, FIELD, "pyfunc"))
    return apply(numerics.vectorized, function.function, function.dtype, check, args)


def _apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    is_matrix = _is_array_code(arr) and is_numeric(arr) and len(arr.type.shape) == 2
    if not (is_matrix and type(axis) is int and -2 <= axis < 2 and callable(func1d)):
        raise Unsupported
    check = _checker(_is_array_code)
    return apply(numerics.along_axis, func1d, axis % 2, arr, check, args, tuple(kwargs.items()))


def rules() -> dict[Any, Rule]:
    return {np.vectorize: Rule(_vectorize), np.apply_along_axis: Rule(_apply_along_axis, splits=3)}
