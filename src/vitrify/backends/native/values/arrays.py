"""What an array value is while code is being emitted: memory, or a lazy array that computes them.

Sizes and strides are LLVM values, which fold where they are constants. Strides count bytes. A
lazy array has the strides that NumPy's result would have had, as they decide later layouts.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from vitrify.backends.native.elements import Element
from vitrify.backends.native.llvm import I64, NULL, PTR, Function, Value, const
from vitrify.ir import DType
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.access import WARNS_ON_WRITE, WRITEABLE

Sizes: TypeAlias = tuple[Value, ...]
Order: TypeAlias = tuple[int, ...]

ZERO, ONE = const(I64, 0), const(I64, 1)

# The flags of NumPy's that an array keeps, and passes on to its views.
ACCESS = WRITEABLE | WARNS_ON_WRITE
# Beside those: the owner is this very array, not just its base.
IS_OWNER = 1
MAY_BE_BLOCK = 2  # The owner may be a block, and no ndarray.


class Layout(NamedTuple):
    """`order` lists the axes from the largest stride to the smallest, where that is known.

    `dense` says that the elements lie side by side in that order. `allocated` has the sizes of the
    new array that this is, or is a view of, where that is known.
    """

    strides: Sizes
    order: Order | None
    dense: bool = False
    allocated: Sizes = ()


@lazy_dataclass(frozen=True, eq=False)
class Tensor:
    dtype: DType
    shape: Sizes
    layout: Layout

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def strides(self) -> Sizes:
        return self.layout.strides

    @property
    def long_axes(self) -> list[int] | None:
        """The axes whose size may not be 1, outermost first, where their order is known."""
        axes = [a for a in self.layout.order or range(self.rank) if self.shape[a].constant != 1]
        return axes if self.layout.order is not None or len(axes) < 2 else None

    @property
    def is_c_ordered(self) -> bool:
        axes = self.long_axes
        return axes is not None and axes == sorted(axes)

    @property
    def is_c_contiguous(self) -> bool:
        """True only if that is known while compiling."""
        return self.layout.dense and self.is_c_ordered


@lazy_dataclass(frozen=True, eq=False)
class Array(Tensor):
    """Elements in memory that `owner` keeps alive. What ends with its region has no owner.

    The first is at `base + offset`, kept apart so that nearby views can share one register.
    Arrays overlap only if `memory` is the same, and not None. `distinct` says that no two
    elements have the same address.
    """

    base: Value
    offset: int = 0
    owner: Value = NULL
    flags: Value = const(I64, WRITEABLE)
    memory: object = None
    distinct: bool = True

    @property
    def is_writable(self) -> Value:
        return self.flags & ACCESS == WRITEABLE

    def data(self, f: Function) -> Value:
        return f.offset(self.base, self.offset)

    def moved(self, f: Function, axes: Sequence[Axis]) -> Array:
        """To the element at which a view with these axes starts."""
        far, offset, terms = ZERO, self.offset, terms_of(self.base).copy()
        for stride, axis in zip(self.strides, axes, strict=True):
            if (distance := axis.start * stride).constant is not None:
                offset = I64.wrap(offset + int(distance.constant))
                continue
            far, times = far + distance, axis.start.constant
            terms[(stride.ref,) if times else (stride.ref, axis.start.ref)] += int(times or 1)
        if far is ZERO:
            return replace(self, offset=offset)
        base = _Address(PTR, f.offset(self.base, far).ref, f)
        base.terms = terms
        return replace(self, base=base, offset=offset)


class _Address(Value):
    __slots__ = ("terms",)
    terms: Counter[tuple[str, ...]]


def terms_of(address: Value) -> Counter[tuple[str, ...]]:
    """An address as a sum of products, which is the same by whatever views it was reached."""
    return address.terms if isinstance(address, _Address) else Counter([(address.ref,)])


Operand: TypeAlias = "Tensor | Element"


@lazy_dataclass(frozen=True, eq=False)
class Computed(Tensor):
    """Each element is `compute` of the operands' elements, which broadcast.

    `name` is that of the elementwise op, if it is one.
    """

    compute: Callable[[Function, list[Element]], Element]
    operands: tuple[Operand, ...]
    cost: int = 0
    name: str = ""


@lazy_dataclass(frozen=True, eq=False)
class Counting(Tensor):
    """A vector whose elements are their own indices."""


@lazy_dataclass(frozen=True, eq=False)
class Gathered(Tensor):
    """`source[indices]`, with indices that are already checked."""

    source: Array
    indices: tuple[Operand, ...]


@lazy_dataclass(frozen=True, eq=False)
class Folded(Tensor):
    """The source reduced over its last axis, which keeps a size of 1."""

    source: Tensor
    ufunc: str


@lazy_dataclass(frozen=True, eq=False)
class Joined(Tensor):
    """The pieces, one after another along an axis."""

    pieces: tuple[Tensor, ...]
    axis: int


class Axis(NamedTuple):
    """An index into a source: `start`, plus `step` times the index on the axis `follows`."""

    start: Value = ZERO
    follows: int | None = None
    step: Value = ONE


@lazy_dataclass(frozen=True, eq=False)
class Viewed(Tensor):
    """A view of a lazy array, with an entry of `axes` for each axis of the source."""

    source: Tensor
    axes: tuple[Axis, ...]


def sources_of(tensor: Tensor) -> list[Tensor]:
    """What a lazy array is made from. A gather counts as made from nothing."""
    if isinstance(tensor, Computed):
        return [operand for operand in tensor.operands if isinstance(operand, Tensor)]
    if isinstance(tensor, Joined):
        return list(tensor.pieces)
    return [tensor.source] if isinstance(tensor, Viewed | Folded) else []


def upstream(operand: Operand, through: type[Tensor] = Tensor) -> list[Tensor]:
    """The tensor and all that it is made from `through` such tensors, each after its sources."""
    found: dict[Tensor, None] = {}

    def visit(tensor: Tensor) -> None:
        if tensor not in found:
            for source in sources_of(tensor) if isinstance(tensor, through) else ():
                visit(source)
            found[tensor] = None

    if isinstance(operand, Tensor):
        visit(operand)
    return list(found)


def substitute(lazy: Tensor, replacements: Mapping[Any, Tensor]) -> Tensor:
    """The same lazy array, with some of what it is made from replaced."""
    new: dict[Tensor, Tensor] = dict(replacements)
    for tensor in upstream(lazy):
        if tensor in new or not any(source in new for source in sources_of(tensor)):
            continue
        if isinstance(tensor, Computed):
            operands = (new.get(x, x) if isinstance(x, Tensor) else x for x in tensor.operands)
            new[tensor] = replace(tensor, operands=tuple(operands))
        elif isinstance(tensor, Joined):
            new[tensor] = replace(tensor, pieces=tuple(new.get(x, x) for x in tensor.pieces))
        elif isinstance(tensor, Viewed | Folded):
            new[tensor] = replace(tensor, source=new[tensor.source])
    return new.get(lazy, lazy)


def product(sizes: Sequence[Value]) -> Value:
    return math.prod(sizes, start=ONE)


def constants(values: Sequence[Value]) -> tuple[int, ...] | None:
    known = tuple(int(value.constant) for value in values if value.constant is not None)
    return known if len(known) == len(values) else None


def same(left: Sequence[Value], right: Sequence[Value]) -> bool:
    return [value.ref for value in left] == [value.ref for value in right]


def magnitude(f: Function, value: Value) -> Value:
    return f.select(value < 0, -value, value)


def shape_of(operand: Operand) -> Sizes:
    return operand.shape if isinstance(operand, Tensor) else ()


def follow(strides: Sizes, axes: Sequence[Axis], rank: int) -> Sizes:
    """The strides of a view, given its source's."""
    result = [ZERO] * rank
    for stride, axis in zip(strides, axes, strict=True):
        if axis.follows is not None:
            result[axis.follows] += axis.step * stride
    return tuple(result)


def _view_layout(source: Tensor, shape: Sizes, strides: Sizes, axes: Sequence[Axis]) -> Layout:
    outermost_first = source.long_axes
    unordered = Layout(strides, None, allocated=source.layout.allocated)
    if outermost_first is None:
        return unordered
    targets = [axes[a].follows for a in outermost_first]
    order = [axis for axis in targets if axis is not None]
    added = [axis for axis in range(len(shape)) if axis not in order]
    steps = [axis.step.constant for axis in axes if axis.follows is not None]
    if len(set(order)) < len(order) or any(shape[axis].constant != 1 for axis in added):
        return unordered
    # It stays dense if, below its outermost axis, it takes all that the source has.
    inner = outermost_first[targets.index(order[0]) + 1 :] if order else []
    whole = all(
        (to := axes[a].follows) is not None and shape[to].same(source.shape[a]) for a in inner
    )
    dense = source.layout.dense and whole and all(step == 1 for step in steps)
    return unordered._replace(order=(*added, *order), dense=dense)


def view(f: Function, source: Tensor, shape: Sequence[Value], axes: Sequence[Axis]) -> Tensor:
    if isinstance(source, Array):
        return array_view(f, source, shape, axes)
    strides = follow(source.strides, axes, len(shape))
    layout = _view_layout(source, tuple(shape), strides, axes)
    return Viewed(source.dtype, tuple(shape), layout, source, tuple(axes))


def array_view(f: Function, source: Array, shape: Sequence[Value], axes: Sequence[Axis]) -> Array:
    strides = follow(source.strides, axes, len(shape))
    layout = _view_layout(source, tuple(shape), strides, axes)
    flags = source.flags & ACCESS
    return replace(source.moved(f, axes), shape=tuple(shape), layout=layout, flags=flags)


def placed(axes: Sequence[int]) -> list[Axis]:
    """For a view that only rearranges: where each axis of the source goes."""
    return [Axis(follows=axis) for axis in axes]


def with_trailing_axes(f: Function, operand: Operand, count: int) -> Operand:
    """`operand[..., None, None]`, so that it broadcasts against leading axes."""
    if not isinstance(operand, Tensor) or not count:
        return operand
    return view(f, operand, operand.shape + (ONE,) * count, placed(range(operand.rank)))
