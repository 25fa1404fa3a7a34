"""NumPy's iterators over positions, as counted loops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from vitrify.frontends.numpy.arguments import integers
from vitrify.frontends.numpy.conversion import array
from vitrify.frontends.numpy.operand import check, elementwise, product
from vitrify.frontends.numpy.registry import need, rule
from vitrify.staging.containers import adopt
from vitrify.staging.iteration import Cursor


def _over_positions(kind: type, sizes: Any, item: Callable[[tuple[Any, ...]], Any]) -> Cursor:
    def at(count: Any) -> Any:
        position = []
        for size in sizes[:0:-1]:
            position.append(elementwise("remainder", count, size))
            count = elementwise("floor_divide", count, size)
        return adopt(item((count, *position[::-1]) if sizes else ()))

    cursor = Cursor(adopt(product(sizes)), at)
    cursor.python_class = kind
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
