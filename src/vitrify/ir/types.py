"""What a value is known to be before the program runs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int | None, ...]

INT_MIN, INT_MAX = -(2**63), 2**63 - 1

_SHORT_NAMES: dict[DType, str] = {
    np.dtype(code): name
    for code, name in [
        ("?", "bool"),
        *((f"{kind}{size}", f"{kind}{size * 8}") for kind in "iu" for size in (1, 2, 4, 8)),
        *((f"f{size}", f"f{size * 8}") for size in (4, 8)),
        *((f"c{size}", f"c{size * 8}") for size in (8, 16)),
    ]
}
DTYPES = tuple(_SHORT_NAMES)
_PYTHON_CLASSES: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}


def is_supported(dtype: DType) -> bool:
    """Whether programs compute on this dtype. Values of any other are opaque objects."""
    return dtype in _SHORT_NAMES and dtype.metadata is None


@dataclass(frozen=True, slots=True)
class ScalarType:
    """A NumPy scalar, or with `python` a bool, 64-bit int, float or complex of Python's."""

    dtype: DType
    python: bool = False

    @property
    def shape(self) -> Shape:
        return ()

    @property
    def python_class(self) -> type:
        return _PYTHON_CLASSES[self.dtype.kind] if self.python else self.dtype.type

    def accepts(self, value: object) -> bool:
        return type_of(value) == self

    def __str__(self) -> str:
        return self.python_class.__name__ if self.python else f"{_SHORT_NAMES[self.dtype]}[.]"


@dataclass(frozen=True, slots=True)
class ArrayType:
    """A reference to strided memory. A size of None is known only at run time.

    `contiguous` promises C order. Only a program's inputs make that promise.
    """

    dtype: DType
    shape: Shape
    contiguous: bool = False

    @property
    def python_class(self) -> type:
        return np.ndarray

    def accepts(self, value: object) -> bool:
        return covers(self, type_of(value))

    def __str__(self) -> str:
        sizes = ",".join("?" if size is None else str(size) for size in self.shape)
        return f"{_SHORT_NAMES[self.dtype]}[{sizes}]"


@dataclass(frozen=True, slots=True)
class ListType:
    """A reference to a growable list of scalars, arrays or objects."""

    item: ScalarType | ArrayType | ObjectType

    def accepts(self, value: object) -> bool:
        return False  # Lists are made inside a program; one from outside is an object.

    def __str__(self) -> str:
        return f"list[{self.item}]"


@dataclass(frozen=True, slots=True)
class ObjectType:
    """Any Python object. Only host calls can look into it."""

    def accepts(self, value: object) -> bool:
        return True

    def __str__(self) -> str:
        return "object"


NumericType: TypeAlias = ScalarType | ArrayType
Type: TypeAlias = ScalarType | ArrayType | ListType | ObjectType

OBJECT = ObjectType()
BOOL = ScalarType(np.dtype(np.bool_), python=True)
INT = ScalarType(np.dtype(np.int64), python=True)
FLOAT = ScalarType(np.dtype(np.float64), python=True)
COMPLEX = ScalarType(np.dtype(np.complex128), python=True)

_SCALAR_TYPES: dict[type, ScalarType] = {
    **{dtype.type: ScalarType(dtype) for dtype in DTYPES},
    **{scalar.python_class: scalar for scalar in (BOOL, INT, FLOAT, COMPLEX)},
}


def type_of(value: Any) -> ScalarType | ArrayType | ObjectType:
    """The most precise type of a run-time value. Subclasses have their own meaning: objects."""
    if type(value) is np.ndarray:
        if is_supported(value.dtype) and value.flags.aligned:
            return ArrayType(value.dtype, value.shape, value.flags.c_contiguous)
        return OBJECT
    if type(value) is int and not INT_MIN <= value <= INT_MAX:
        return OBJECT
    return _SCALAR_TYPES.get(type(value), OBJECT)


def numeric_type(dtype: DType, shape: Shape) -> NumericType:
    """The type of a computed result: NumPy gives a scalar where no axis is left."""
    return ArrayType(dtype, shape) if shape else ScalarType(dtype)


def join(left: Type, right: Type) -> Type | None:
    """The narrowest type that covers both with no conversion, if there is one."""
    if left == right:
        return left
    if not (isinstance(left, ArrayType) and isinstance(right, ArrayType)):
        return None
    if left.dtype != right.dtype or len(left.shape) != len(right.shape):
        return None
    sizes = zip(left.shape, right.shape, strict=True)
    return ArrayType(left.dtype, tuple(a if a == b else None for a, b in sizes))


def covers(general: Type, specific: Type) -> bool:
    """Whether every value of `specific` is a value of `general`."""
    if isinstance(general, ArrayType) and isinstance(specific, ArrayType):
        return (
            general.dtype == specific.dtype
            and len(general.shape) == len(specific.shape)
            and all(a is None or a == b for a, b in zip(general.shape, specific.shape, strict=True))
            and (specific.contiguous or not general.contiguous)
        )
    return general == specific
