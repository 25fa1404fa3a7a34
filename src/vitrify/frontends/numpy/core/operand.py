"""The staged value that rules compute with.

Its operators stage what they would do on the run-time value. The exception is `==`, which stays
identity because staging keeps these objects in containers: rules write `equal(a, b)`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, NoReturn

from vitrify import ops, staging
from vitrify.frontends.numpy.core.registry import ATTRIBUTES, apply
from vitrify.ir import ArrayType, Constant, DType, NumericType, Op, ScalarType, Shape
from vitrify.staging.core.library import Unsupported
from vitrify.staging.core.values import Staged


def _forward(function: Any) -> Callable[..., Any]:
    return lambda *operands: apply(function, *operands)


def _both_ways(function: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _forward(function), lambda right, left: apply(function, left, right)


class Operand(Staged):
    __array_ufunc__ = None  # NumPy's scalars then leave mixed arithmetic to the operators below.

    # Whether an in-place operator has written through this view.
    was_updated = False

    @property
    def numeric(self) -> NumericType:
        if not isinstance(self.type, ScalarType | ArrayType):
            raise Unsupported
        return self.type

    @property
    def dtype(self) -> DType:
        return self.numeric.dtype

    @property
    def kind(self) -> str:
        return self.dtype.kind

    @property
    def known_shape(self) -> Shape:
        return self.numeric.shape

    @property
    def ndim(self) -> int:
        return len(self.known_shape)

    @property
    def is_array(self) -> bool:
        return isinstance(self.type, ArrayType)

    @property
    def is_python(self) -> bool:
        return isinstance(self.type, ScalarType) and self.type.python

    def length(self, axis: int) -> Any:
        """The size of one axis: an int if it is known, or else a staged one."""
        size = self.known_shape[axis]
        return emit(ops.SIZE, self, axis=axis % self.ndim) if size is None else size

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(self.length(axis) for axis in range(self.ndim))

    @property
    def size(self) -> Any:
        return product(self.shape)

    @property
    def T(self) -> Any:
        return ATTRIBUTES["T"](self)

    def _constant(self) -> Any:
        if not isinstance(self.value, Constant):
            raise TypeError(f"the value of {self!r} is not known while staging")
        return self.value.value

    def __bool__(self) -> bool:
        return bool(self._constant())

    def __index__(self) -> int:
        return operator.index(self._constant())

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(f"the elements of {self!r} are not known while staging")

    def __iter__(self) -> NoReturn:
        raise TypeError(f"the items of {self!r} are not known while staging")

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __matmul__, __rmatmul__ = _both_ways(operator.matmul)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __lt__, __gt__ = _forward(operator.lt), _forward(operator.gt)
    __le__, __ge__ = _forward(operator.le), _forward(operator.ge)
    __neg__, __invert__ = _forward(operator.neg), _forward(operator.invert)
    __abs__ = _forward(abs)
    __getitem__, __setitem__ = _forward(operator.getitem), _forward(operator.setitem)


def emit(op: Op, *operands: Any, **attributes: Any) -> Any:
    return staging.emit(op, *operands, **attributes)


def elementwise(name: str, *operands: Any) -> Any:
    """One elementwise primitive, on operands that already have its dtypes."""
    return emit(ops.ELEMENTWISE[name], *operands)


def known(value: Any) -> Any:
    """The plain value of a constant, or None if it is decided at run time."""
    if isinstance(value, Staged):
        return value.value.value if isinstance(value.value, Constant) else None
    return value


def equal(left: Any, right: Any) -> Any:
    if isinstance(left, Staged) or isinstance(right, Staged):
        return apply(operator.eq, left, right)
    return left == right


def unequal(left: Any, right: Any) -> Any:
    if isinstance(left, Staged) or isinstance(right, Staged):
        return apply(operator.ne, left, right)
    return left != right


def all_equal(left: Any, right: Any) -> Any:
    """Whether two shapes of one rank are the same."""
    agreements = [equal(a, b) for a, b in zip(left, right, strict=True)]
    return reduce(operator.and_, agreements) if agreements else True


def product(sizes: Any) -> Any:
    """The product of sizes, with the known ones multiplied beforehand."""
    constant, staged = 1, None
    for size in sizes:
        if known(size) is not None:
            constant *= int(known(size))
        else:
            staged = size if staged is None else staged * size
    if staged is None or constant == 0:
        return constant
    return staged if constant == 1 else staged * constant


def check(condition: Any, error: Any, message: str, *shown: Any) -> None:
    """Raise at run time unless the condition, which may be a plain bool, holds."""
    if not known(condition):
        staging.check(condition, error, message, *shown)


def check_or_refuse(condition: Any, reason: str, way_out: str) -> None:
    if not known(condition):
        staging.check_or_refuse(condition, reason, way_out)


def branch(condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    if known(condition) is None:
        return staging.branch(condition, then, otherwise)
    return then() if known(condition) else otherwise()
