"""NumPy's iterators, as counted loops. Each element is read when its turn comes.

for v in x.flat: ...    ->    for n in range(x.size): v = x[n // columns, n % columns]; ...
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from vitrify.frontends.numpy.core.arguments import index_scalar, integers
from vitrify.frontends.numpy.core.conversion import array, is_big_int, is_scalar, operand
from vitrify.frontends.numpy.core.operand import Operand, check, elementwise, product
from vitrify.frontends.numpy.core.registry import Rule, attribute, need, rule
from vitrify.frontends.numpy.core.reviews import FlatIterators
from vitrify.ir import INT, OBJECT, DType, Value
from vitrify.staging.containers.plain import adopt
from vitrify.staging.core.seams import apply
from vitrify.staging.core.trace import current
from vitrify.staging.python.iterators import Cursor


def _position(count: Any, sizes: Any) -> tuple[Any, ...]:
    """In C order. Only the first index can be negative, or too large for an axis with elements."""
    position = []
    for size in sizes[:0:-1]:
        position.append(elementwise("remainder", count, size))
        count = elementwise("floor_divide", count, size)
    return (count, *position[::-1]) if sizes else ()


def _over_positions(kind: type, sizes: Any, item: Callable[[tuple[Any, ...]], Any]) -> Cursor:
    cursor = Cursor(adopt(product(sizes)), lambda count: adopt(item(_position(count, sizes))))
    cursor.real_class = kind
    return cursor


@rule(np.ndindex)
def ndindex(*shape: Any) -> Any:
    sizes = integers(shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape)
    for size in sizes:
        check(size >= 0, ValueError, "negative dimensions are not allowed")
    return _over_positions(np.ndindex, sizes, lambda position: position)


@rule(np.ndenumerate)
def ndenumerate(arr: Any) -> Any:
    a = array(arr)
    need(a.ndim)
    return _over_positions(np.ndenumerate, a.shape, lambda position: (position, a[position]))


class Flat(Operand):
    """`array.flat`, as an opaque value that no node makes. A review sees to it that none needs it.

    A subscript rewinds NumPy's iterator, so this serves either for subscripts or for one loop.
    """

    def __init__(self, source: Operand) -> None:
        super().__init__(Value(OBJECT))
        self.known_class = np.flatiter
        self.array: Any = source[None] if not source.ndim else Operand(source.value)
        self.is_subscripted = self.is_spent = False

    def counted_items(self) -> tuple[Any, Callable[[Any], Any]] | None:
        is_in_loop = any(scope.loop is not None for scope in current().scopes_since(self.created))
        if self.is_spent or self.is_subscripted or is_in_loop:
            return None
        self.is_spent, sizes = True, self.array.shape

        def item(count: Any) -> Any:
            return apply(operator.getitem, self.array, _position(count, sizes))

        return adopt(product(sizes)), item

    def position(self, index: Any) -> tuple[Any, ...]:
        need(not self.is_spent and is_scalar(index) and not is_big_int(index))
        need(operand(index).kind in "iu" and operand(index).dtype <= INT.dtype)
        self.is_subscripted = True
        # An array with no elements still has to refuse the index, and not divide by zero.
        sizes = [elementwise("maximum", size, 1) for size in self.array.shape]
        return _position(index_scalar(operand(index)), sizes)


@attribute("flat")
def flat_iterator(x: Any) -> Any:
    need(x.is_array and not FlatIterators.wants_other_form())
    return FlatIterators.note(Flat(x))


def _is_surely_stored(value: Any, dtype: DType) -> bool:
    """`flat` has errors of its own for a value that does not fit."""
    if not is_scalar(value) or is_big_int(value):
        return False
    if type(value) is int and dtype.kind in "iu":
        return bool(np.iinfo(dtype).min <= value <= np.iinfo(dtype).max)
    given = operand(value).dtype
    return bool(given <= dtype or (dtype.kind not in "iu" and given.kind != "c"))


def _flat_length(*args: Any, **kwargs: Any) -> Any:
    need(len(args) == 1 and type(args[0]) is Flat and not kwargs)
    return adopt(args[0].array.size)


def _flat_item(*args: Any, **kwargs: Any) -> Any:
    need(len(args) == 2 and type(args[0]) is Flat and not kwargs)
    flat, index = args
    return apply(operator.getitem, flat.array, flat.position(index))


def _set_flat_item(*args: Any, **kwargs: Any) -> None:
    need(len(args) == 3 and type(args[0]) is Flat and not kwargs)
    flat, index, value = args
    need(_is_surely_stored(value, flat.array.dtype))
    apply(operator.setitem, flat.array, flat.position(index), value)


# These come before the usual ways, which leave anything opaque to the host.
FLAT_RULES: dict[int, Rule] = {
    id(len): _flat_length,
    id(operator.getitem): _flat_item,
    id(operator.setitem): _set_flat_item,
}
