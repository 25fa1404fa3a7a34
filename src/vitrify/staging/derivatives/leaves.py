"""The numbers and arrays that are differentiated, each as one value of the program."""

from __future__ import annotations

from typing import Any

import numpy as np

from vitrify import ops
from vitrify.ir import ArrayType, NumericType
from vitrify.ops.rules import numeric
from vitrify.staging.core import kinds
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.emission import emit, stage
from vitrify.staging.core.exceptions import throw
from vitrify.staging.core.seams import apply
from vitrify.staging.core.trace import refuse
from vitrify.staging.core.values import Choice, Staged, is_number, is_opaque, options_in


def type_of(value: Any) -> NumericType:
    """With no promise of a layout."""
    kind = numeric(stage(value).value)
    return ArrayType(kind.dtype, kind.shape) if isinstance(kind, ArrayType) else kind


def _is_array(value: Any) -> bool:
    return isinstance(value, Staged) and isinstance(value.type, ArrayType)


def is_inexact(value: Any) -> bool:
    return (is_number(value) or _is_array(value)) and type_of(value).dtype.kind in "fc"


def _described(value: Any) -> str:
    if _is_array(value):
        return f"an array of type {value.type}"
    return f"of type {cls.__name__}" if (cls := kinds.class_of(value)) else "an opaque object"


def require_real_scalar(value: Any) -> None:
    for each in (option for option in options_in([value]) if not is_opaque(option)):
        is_single = is_number(each) or (_is_array(each) and not each.type.shape)
        if not is_single or type_of(each).dtype.kind == "c":
            throw(TypeError(f"a gradient needs a real scalar result, and it is {_described(each)}"))


def one_value(value: Any, role: str) -> Staged:
    """Numbers whose type depends on the path, such as a sum that starts as 0, get one type."""
    options = options_in([value := narrow(value)])
    if type(value) is Choice and all(map(is_number, options)) and any(map(is_inexact, options)):
        return stage(apply(np.result_type(*(kinds.class_of(x)(0) for x in options)).type, value))
    if role == "result" and any(map(is_opaque, options)):
        return stage(apply(float, value))  # If it depends on the arguments, that is refused later.
    if type(value) is Choice:
        refuse(f"The type of this {role} depends on the data.", "Give it one dtype and rank.")
    if not is_inexact(value):
        throw(
            TypeError(f"a differentiated {role} must be of floats, and one is {_described(value)}")
        )
    return stage(value)


def as_cotangent(value: Any) -> Staged:
    staged = stage(narrow(value))
    return emit(ops.LOAD, staged) if _is_array(staged) and not type_of(staged).shape else staged
