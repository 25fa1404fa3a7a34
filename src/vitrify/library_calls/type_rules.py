"""The type rules that many functions share, and what the others are written with.

A rule gets each argument as a constant, as its type if it is known only at run time, or as a tuple
or list of those. It gives a type, None, a tuple or list of such results, or the class of an opaque
one. That must hold for all values and all open sizes: where it would not, it raises `Untyped`.
The one exception is `may_have_elements`.

    gives(inexact, same)(i64[3,?])    ->    f64[3,?]
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from vitrify import ir
from vitrify.ir import OBJECT, ArrayType, DType, ListType, ScalarType, Shape
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.rules import broadcast_shape

Rule: TypeAlias = Callable[..., Any]
DTypeRule: TypeAlias = Callable[..., DType]
ShapeRule: TypeAlias = Callable[..., Shape]

BOOLEAN, INDEX, DOUBLE = np.dtype(np.bool_), np.dtype(np.intp), np.dtype(np.float64)


class Untyped(Exception):
    """The result is opaque."""


class Doomed(Exception):
    """Arguments of these types always raise."""


@lazy_dataclass(frozen=True)
class Always:
    """The rule of a function whose arguments, even opaque ones, have no say."""

    result: Any

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.result


def need(condition: object) -> None:
    if not condition:
        raise Untyped


def known(value: Any) -> Any:
    need(not isinstance(value, ir.Type | list))
    return value


def as_dtype(value: Any) -> DType:
    try:
        dtype: DType = np.dtype(known(value))
    except (TypeError, ValueError):
        raise Untyped from None
    need(dtype.kind in "biufc")
    return dtype


def array(value: Any) -> ArrayType:
    """What `np.asarray` makes of it. A list of the program's is taken to have items."""
    if isinstance(value, ListType):
        item = array(value.item)
        return ArrayType(item.dtype, (None, *item.shape))
    if isinstance(value, range):
        need(value and all(ir.type_of(end) == ir.INT for end in (value.start, value.stop)))
        return ArrayType(INDEX, (len(value),))
    if isinstance(value, tuple | list):
        items = list(map(array, value))
        need(
            len({len(item.shape) for item in items}) == 1
        )  # An empty list has no dtype of its own.
        dtype = promoted(*{item.dtype for item in items})
        return ArrayType(dtype, (len(value), *items[0].shape))
    kind = value if isinstance(value, ir.Type) else ir.type_of(value)
    if not isinstance(kind, ScalarType | ArrayType):
        raise Untyped
    return ArrayType(kind.dtype, kind.shape)


def rank(value: Any) -> int:
    return len(array(value).shape)


def with_axes(*values: Any) -> tuple[Any, ...]:
    """For a function that has other ways with numbers, such as promoting Python's weakly."""
    need(all(map(rank, values)))
    return values


def is_python_number(value: Any) -> bool:
    kind = value if isinstance(value, ir.Type) else ir.type_of(value)
    return isinstance(kind, ScalarType) and kind.python


def has_elements(*values: Any) -> bool:
    """Whether that is certain. Some functions take a short cut to another type for empty input."""
    return all(all(array(value).shape) for value in values)


def may_have_elements(*values: Any) -> bool:
    """For a short cut that few programs ever take: a run that does take it leaves the program."""
    return all(0 not in array(value).shape for value in values)


def sizes(value: Any) -> Shape:
    """The shape that an argument such as `size` asks for."""
    if not isinstance(value, tuple | list):
        need(rank(value) == 0 or array(value).shape[0] in range(64))
        value = [None] * (array(value).shape[0] or 0) if rank(value) else [value]
    return tuple(size if type(size) is int and size >= 0 else None for size in value)


def typed(dtype: DType, shape: Shape | int) -> Any:
    """A scalar, or an array of this shape or of this many axes."""
    need(not isinstance(shape, int) or shape >= 0)
    shape = (None,) * shape if isinstance(shape, int) else shape
    return ir.numeric_type(dtype, shape) if ir.is_supported(dtype) else OBJECT


def typed_array(dtype: DType, shape: Shape) -> Any:
    """An array, even if it has no axes."""
    return ArrayType(dtype, shape) if ir.is_supported(dtype) else np.ndarray


def axes_left(a: Any, axis: Any, keepdims: Any = False) -> int:
    """The rank of a reduction."""
    if known(keepdims):
        return rank(a)
    return 0 if axis is None else max(rank(a) - len(sizes(axis)), 0)


# Rules for the dtype, from those of the operands.


def promoted(*dtypes: DType) -> DType:
    return np.result_type(*dtypes)


def inexact(*dtypes: DType) -> DType:
    return promoted(*(dtype if dtype.kind in "fc" else DOUBLE for dtype in dtypes))


def double(*dtypes: DType) -> DType:
    return promoted(DOUBLE, *dtypes)


def real(*dtypes: DType) -> DType:
    return np.finfo(inexact(*dtypes)).dtype


def complex_(*dtypes: DType) -> DType:
    return promoted(inexact(*dtypes), np.dtype(np.complex64))


def summed(dtype: DType) -> DType:
    return np.add.resolve_dtypes((None, dtype, None), reduction=True)[-1]


def fixed(dtype: Any) -> DTypeRule:
    return lambda *dtypes: np.dtype(dtype)


def only(codes: str, rule: DTypeRule = inexact) -> DTypeRule:
    """For a function that treats other dtypes in ways of its own, or not alike in all releases."""

    def limited(*dtypes: DType) -> DType:
        need(all(dtype in map(np.dtype, codes) for dtype in dtypes))
        return rule(*dtypes)

    return limited


indices, truths = fixed(INDEX), fixed(BOOLEAN)


# Rules for the shape.


def same(first: Shape, *others: Shape) -> Shape:
    need(first)
    return first


def resized(*shapes: Shape) -> Shape:
    return (None,) * len(same(max(shapes, key=len)))


def broadcast(*shapes: Shape) -> Shape:
    return broadcast_shape(shapes)


def axes(count: int) -> ShapeRule:
    return lambda *shapes: (None,) * count


def fewer_axes(count: int) -> ShapeRule:
    def rule(first: Shape, *others: Shape) -> Shape:
        need(len(first) >= count)
        return (None,) * (len(first) - count)

    return rule


scalar, vector, matrix = axes(0), axes(1), axes(2)


# Whole rules.


def gives(dtype: DTypeRule, shape: ShapeRule, operands: int | None = 1) -> Rule:
    """For a function whose first few arguments decide its result."""

    def rule(*args: Any) -> Any:
        data = list(map(array, args[:operands]))
        need(data or operands == 0)
        result, dimensions = dtype(*(a.dtype for a in data)), shape(*(a.shape for a in data))
        return typed_array(result, dimensions) if dimensions else typed(result, 0)

    return rule


def part(result: Any) -> Any:
    """Only a whole result can be said to have a class."""
    return OBJECT if isinstance(result, type) else result


def reduction(usual: DTypeRule) -> Rule:
    def rule(a: Any, *, axis: Any = None, keepdims: Any = False, dtype: Any = None) -> Any:
        result = usual(array(a).dtype) if dtype is None else as_dtype(dtype)
        need(rank(a) and (dtype is None or result.kind in "fc" or usual is summed))
        return typed(result, axes_left(a, axis, keepdims))

    return rule


def along_axis(usual: DTypeRule, shape: ShapeRule = same) -> Rule:
    """For a function that works on one axis, or with `axis=None` on the flattened array."""

    def rule(a: Any, *others: Any, axis: Any, dtype: Any = None) -> Any:
        result = usual(array(a).dtype) if dtype is None else as_dtype(dtype)
        return typed(result, 1 if axis is None else shape(array(a).shape))

    return rule


def _loop_operand(value: Any, is_weak: bool) -> Any:
    dtype = array(value).dtype
    is_weak = is_weak and is_python_number(value) and dtype.kind != "b"
    return ScalarType(dtype, python=True).python_class if is_weak else dtype


def ufunc_call(ufunc: np.ufunc, /, *args: Any, **options: Any) -> Any:
    inputs, outs = args[: ufunc.nin], args[ufunc.nin :] or options.pop("out", None)
    outs = outs if isinstance(outs, tuple) else (outs,) * ufunc.nout
    need(len(inputs) == ufunc.nin and len(outs) == ufunc.nout)
    need(options.keys() <= {"where", "order", "casting", "dtype", "subok"})
    is_weak = not all(map(is_python_number, inputs))
    need(all(out is None or isinstance(out, ArrayType) for out in outs))
    dtypes = (
        *(_loop_operand(each, is_weak) for each in inputs),
        *(out and out.dtype for out in outs),
    )
    settings: dict[str, Any] = {"casting": known(options.get("casting", "same_kind"))}
    if options.get("dtype") is not None:
        settings["signature"] = (None,) * ufunc.nin + (as_dtype(options["dtype"]),) * ufunc.nout
    try:
        loop = ufunc.resolve_dtypes(dtypes, **settings)[ufunc.nin :]
    except (TypeError, ValueError):
        raise Untyped if options.keys() - {"where"} else Doomed from None
    given = [*inputs, options.get("where", True), *filter(None, outs)]
    shapes = _output_shapes(ufunc, [array(value).shape for value in given])
    results = [
        replace(out, contiguous=False) if out else typed_array(d, s) if s else typed(d, s)
        for out, d, s in zip(outs, loop, shapes, strict=True)
    ]
    return results[0] if ufunc.nout == 1 else tuple(map(part, results))


def _output_shapes(ufunc: np.ufunc, shapes: list[Shape]) -> list[Shape]:
    if ufunc.signature is None:
        return [broadcast_shape(shapes)] * ufunc.nout
    if ufunc is np.matmul:
        return [product_shape(*shapes[:2])]
    need("?" not in ufunc.signature)
    taken, made = (
        [core.count(",") + bool(core) for core in side.strip("()").split("),(")]
        for side in ufunc.signature.replace(" ", "").split("->")
    )
    batch = max(len(shape) - count for shape, count in zip(shapes, taken, strict=False))
    return [(None,) * (batch + count) for count in made]


def product_shape(left: Shape, right: Shape) -> Shape:
    return (None,) * (max(len(left), len(right), 2) - (len(left) == 1) - (len(right) == 1))
