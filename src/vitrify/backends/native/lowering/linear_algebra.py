"""Host calls of `np.linalg` that native code can usually make by itself.

A shortcut fills the result and says whether it did. If not, the call is made after all, so every
error is NumPy's own.
"""

from __future__ import annotations

from collections.abc import Callable

from vitrify.backends.native.linalg import lapack, substitution
from vitrify.backends.native.llvm import BOOL, Value
from vitrify.backends.native.lowering.walker import Lowering
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values import layouts
from vitrify.backends.native.values.allocation import allocate
from vitrify.backends.native.values.arrays import ONE, Array, array_view, placed, product
from vitrify.backends.native.values.boxing import Native
from vitrify.ir import ArrayType, Node
from vitrify.library_calls import ROWS, LibraryCall
from vitrify.signature.host_kinds import Library, kind_of


def _cholesky(frame: Frame, result: Array, matrix: Array) -> Value:
    f = frame.f
    addresses = result.data(f), matrix.data(f)
    return lapack.cholesky(f, matrix.dtype, *addresses, matrix.shape[0], *matrix.strides)


def _solve(frame: Frame, result: Array, matrix: Array, given: Array) -> Value:
    f, dtype, side = frame.f, matrix.dtype, matrix.shape[0]
    if given.rank == 1:
        given = array_view(f, given, (given.shape[0], ONE), placed([0]))
    solved = f.variable(BOOL, 0)
    with f.if_((side <= substitution.LONGEST_SIDE) & (given.shape[0] == side)), frame.scope():
        layout = layouts.dense(matrix.shape, dtype.itemsize)
        factors = allocate(frame, dtype, matrix.shape, layout, escapes=False)
        solved.set(substitution.solve(f, factors, matrix, given, result))
    return solved.get()


# Each with the ranks of the operands that it takes.
FORMS: dict[LibraryCall, tuple[Callable[..., Value], list[tuple[int, ...]]]] = {
    ROWS["numpy.linalg.cholesky"]: (_cholesky, [(2,)]),
    ROWS["numpy.linalg.solve"]: (_solve, [(2, 1), (2, 2)]),
}


def _find_shortcut(node: Node, operands: list[Array]) -> Callable[..., Value] | None:
    call = kind_of(node)
    if not isinstance(call, Library) or call.row not in FORMS or call.kwargs:
        return None
    if [getattr(each, "index", None) for each in call.args] != list(range(len(operands))):
        return None
    shortcut, ranks = FORMS[call.row]
    if tuple(operand.rank for operand in operands) not in ranks:
        return None
    is_long = (operands[0].shape[0].constant or 0) > substitution.LONGEST_SIDE
    return None if is_long and shortcut is _solve else shortcut


def try_shortcut(
    lowering: Lowering, node: Node, natives: list[Native], call: Callable[[], list[Native]]
) -> Array | None:
    frame, f = lowering.frame, lowering.f
    operands = [operand for operand in natives if isinstance(operand, Array)]
    shortcut = _find_shortcut(node, operands) if len(operands) == len(natives) else None
    if shortcut is None or [type(result.type) for result in node.results] != [ArrayType]:
        return None
    dtype, shape, (rows, columns) = operands[0].dtype, operands[-1].shape, operands[0].shape
    if not lapack.is_available(dtype) or operands[-1].dtype != dtype:
        return None
    layout, done = layouts.dense(shape, dtype.itemsize), f.variable(BOOL, 0)
    result = allocate(frame, dtype, shape, layout, escapes=True)
    frame.charge(product(shape) * rows)
    with f.if_((rows == columns) & (product(shape) > 0)):
        done.set(shortcut(frame, result, *operands))
    with f.if_(~done.get(), likely=False), frame.scope():
        (made,) = call()
        assert isinstance(made, Array)  # NumPy gives it the same shape, and C order.
        f.memmove(result.data(f), made.data(f), product(shape) * dtype.itemsize)
    return result
