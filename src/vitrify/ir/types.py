"""What a value is known to be before the program runs."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.pytorch import imported_torch, torch_problem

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
_TWIN_CLASSES = {np.dtype(code).type for code in "iIlLqQ"} - {dtype.type for dtype in DTYPES}
_PYTHON_CLASSES: dict[str, type] = {"b": bool, "i": int, "u": int, "f": float, "c": complex}


def is_supported(dtype: DType) -> bool:
    """Whether programs compute on this dtype. Values of any other are opaque objects.

    np.longlong may equal np.int64 as a dtype, but its scalars are then of another class.
    """
    return dtype in _SHORT_NAMES and dtype.type in _SCALAR_TYPES and dtype.metadata is None


def usual_dtype(dtype: Any) -> DType:
    """The supported dtype that this one equals, if there is one."""
    given: DType = np.dtype(dtype)
    return next((own for own in DTYPES if own == given and given.metadata is None), given)


def with_usual_dtype(value: Any) -> Any:
    """An array or scalar of `np.longlong`, say, as one of `np.int64`. Anything else is itself."""
    own = value.dtype.type if type(value) is np.ndarray else type(value)
    if own not in _TWIN_CLASSES or not is_supported(usual := usual_dtype(value.dtype)):
        return value
    return value.view(usual)


@lazy_dataclass(frozen=True, slots=True)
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
        if self == NATURAL:
            return type(value) is int and 0 <= value < 2**64
        return type_of(value) == self

    def __str__(self) -> str:
        if self == NATURAL:
            return "natural"
        return self.python_class.__name__ if self.python else f"{_SHORT_NAMES[self.dtype]}[.]"


@lazy_dataclass(frozen=True, slots=True)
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
        return f"{_SHORT_NAMES[self.dtype]}[{_format_shape(self.shape)}]"


@lazy_dataclass(frozen=True, slots=True)
class TensorType:
    """A reference to a dense PyTorch tensor or parameter, with PyTorch's dtype and device."""

    dtype: Any
    shape: Shape
    device: Any

    @property
    def python_class(self) -> Any:
        return sys.modules["torch"].Tensor

    def accepts(self, value: object) -> bool:
        return covers(self, type_of(value))

    def __str__(self) -> str:
        place = "" if self.device.type == "cpu" else f"@{self.device}"
        return f"{self.dtype}[{_format_shape(self.shape)}]{place}"


def _format_shape(shape: Shape) -> str:
    return ",".join("?" if size is None else str(size) for size in shape)


@lazy_dataclass(frozen=True, slots=True)
class ListType:
    """A reference to a growable list of scalars, arrays, tensors, objects or lists of scalars."""

    item: ItemType | ListType

    def accepts(self, value: object) -> bool:
        return False  # Lists are made inside a program; one from outside is an object.

    def __str__(self) -> str:
        return f"list[{self.item}]"


@lazy_dataclass(frozen=True, slots=True)
class TableType:
    """A reference to a hash table, from keys of these words to positions. Python never sees one."""

    key: tuple[ItemType, ...]

    def accepts(self, value: object) -> bool:
        return False

    def __str__(self) -> str:
        return f"table[{', '.join(map(str, self.key))}]"


@lazy_dataclass(frozen=True, slots=True)
class CellType:
    """A variable, whose value outlives an error. It is never passed on or handed out."""

    item: ItemType

    def accepts(self, value: object) -> bool:
        return False

    def __str__(self) -> str:
        return f"cell[{self.item}]"


@lazy_dataclass(frozen=True, slots=True)
class ObjectType:
    """Any Python object. Only host calls can look into it."""

    def accepts(self, value: object) -> bool:
        return True

    def __str__(self) -> str:
        return "object"


NumericType: TypeAlias = ScalarType | ArrayType
ShapedType = ArrayType | TensorType
ItemType: TypeAlias = ScalarType | ArrayType | TensorType | ObjectType
HolderType = ListType | TableType | CellType
Type: TypeAlias = ItemType | HolderType
_T = TypeVar("_T", bound=Type)

OBJECT = ObjectType()
BOOL = ScalarType(np.dtype(np.bool_), python=True)
INT = ScalarType(np.dtype(np.int64), python=True)
NATURAL = ScalarType(np.dtype(np.uint64), python=True)  # an int from 0 to 2^64 - 1
FLOAT = ScalarType(np.dtype(np.float64), python=True)
COMPLEX = ScalarType(np.dtype(np.complex128), python=True)

_SCALAR_TYPES: dict[type, ScalarType] = {
    **{dtype.type: ScalarType(dtype) for dtype in DTYPES},
    **{scalar.python_class: scalar for scalar in (BOOL, INT, FLOAT, COMPLEX)},
}


def type_of(value: Any) -> ItemType:
    """The most precise type of a run-time value. Subclasses have their own meaning: objects."""
    if type(value) is np.ndarray:
        if is_supported(value.dtype) and value.flags.aligned:
            return ArrayType(value.dtype, value.shape, value.flags.c_contiguous)
        return OBJECT
    if type(value) is int and not INT_MIN <= value <= INT_MAX:
        return OBJECT
    return _SCALAR_TYPES.get(type(value)) or _tensor_type(value)


def _tensor_type(value: Any) -> TensorType | ObjectType:
    torch = imported_torch()
    if torch is None or type(value) not in (torch.Tensor, torch.nn.Parameter) or torch_problem():
        return OBJECT
    if value.layout is not torch.strided or value.is_nested or value.is_quantized:
        return OBJECT
    return TensorType(value.dtype, tuple(value.shape), value.device)


def with_open_sizes(kind: _T) -> _T:
    """The type of all that differ from such a value in their sizes and layout alone."""
    if isinstance(kind, ArrayType):
        return replace(kind, shape=(None,) * len(kind.shape), contiguous=False)
    return replace(kind, shape=(None,) * len(kind.shape)) if isinstance(kind, TensorType) else kind


def numeric_type(dtype: DType, shape: Shape) -> NumericType:
    """The type of a computed result: NumPy gives a scalar where no axis is left."""
    return ArrayType(dtype, shape) if shape else ScalarType(dtype)


def join(left: Type, right: Type) -> Type | None:
    """The narrowest type that covers both with no conversion, if there is one."""
    if left == right:
        return left
    if not (isinstance(left, ShapedType) and isinstance(right, ShapedType)):
        return None
    if (common := with_open_sizes(left)) != with_open_sizes(right):
        return None
    sizes = zip(left.shape, right.shape, strict=True)
    return replace(common, shape=tuple(a if a == b else None for a, b in sizes))


def covers(general: Type, specific: Type) -> bool:
    """Whether every value of `specific` is a value of `general`."""
    if isinstance(general, ArrayType) and isinstance(specific, ArrayType):
        return (
            general.dtype == specific.dtype
            and len(general.shape) == len(specific.shape)
            and all(a is None or a == b for a, b in zip(general.shape, specific.shape, strict=True))
            and (specific.contiguous or not general.contiguous)
        )
    if isinstance(general, TensorType):
        return join(general, specific) == general
    return general == specific


def fits_exactly(number: Any, dtype: DType) -> bool:
    """Whether this dtype has the very same value."""
    value = number.item() if isinstance(number, np.generic) else number
    if dtype.kind in "iu":
        return isinstance(value, int) and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
    if isinstance(value, complex) and dtype.kind != "c":
        return False
    with np.errstate(over="ignore"):
        kept = dtype.type(value).item()
    return bool(kept == value or (kept != kept and value != value))
