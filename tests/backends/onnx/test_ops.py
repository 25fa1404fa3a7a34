"""Each op keeps NumPy's meaning in ONNX Runtime."""

import itertools

import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from support import rand
from support.onnx_runs import check, exported

from vitrify import ops
from vitrify.backends.onnx.rules import RULES

REAL = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8".split()]
FLOATS = [0.0, -0.0, 1e-12, 0.3, -0.7, 1.0, -1.0, 2.5, -7.5, 30.0, np.inf, -np.inf, np.nan]


def samples(dtype):
    if dtype.kind == "f":
        return np.array(FLOATS, dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    limits = np.iinfo(dtype)
    extremes = np.array([limits.min, limits.max, limits.max // 3], dtype)
    return np.concatenate([np.array([0, 1, -1, 2, 7, -7, 12, 70]).astype(dtype), extremes])


def test_every_op_has_a_rule():
    with_regions = {ops.IF, ops.FOR, ops.WHILE, ops.TRY}
    exported_by_ops = {op for op in vars(ops).values() if isinstance(op, type(ops.IF))}
    exported_by_ops.remove(ops.ATEN)  # Its rule comes with PyTorch.
    exported_by_ops -= {ops.CELL_NEW, ops.CELL_SET, ops.CELL_GET}  # Only handlers need them.
    refused = ("table_", "text_", "decode", "encode", "recurs")
    exported_by_ops = {op for op in exported_by_ops if not op.name.startswith(refused)}
    assert exported_by_ops | set(ops.ELEMENTWISE.values()) <= set(RULES) | with_regions


@pytest.mark.parametrize("name", sorted(set(ops.UFUNCS) - {"nextafter", "clip", "ldexp"}))
def test_ufunc(name):
    ufunc = ops.UFUNCS[name]
    loops = {types[: ufunc.nin] for types in ufunc.types}
    dtypes = [dtype for dtype in REAL if dtype.char * ufunc.nin in loops]
    if name == "reciprocal":
        dtypes = [dtype for dtype in dtypes if dtype.kind == "f"]
    grids = []
    for dtype in dtypes:
        grid = list(np.meshgrid(*[samples(dtype)] * ufunc.nin))
        if name == "power" and dtype.kind == "i":
            grid = grid[0], grid[1] & 127
        if name in ("signbit", "copysign"):
            grid[-1:] = [np.nan_to_num(grid[-1])]
        if name in ("gcd", "lcm"):
            grid = [side % 100 - (dtype.kind == "i") * 50 for side in grid]
        grids += grid

    def apply(*arrays):
        groups = [arrays[i : i + ufunc.nin] for i in range(0, len(arrays), ufunc.nin)]
        return tuple([ufunc(*group) for group in groups])

    check(apply, [tuple(grids)])


@pytest.mark.parametrize("dtype", REAL, ids=str)
def test_reductions(dtype):
    def reduce_all(x):
        along = (x.sum(0), x.prod(1), x.any(0), x.all(), x.cumsum(1), np.logical_xor.reduce(x))
        return *along, x.T @ x, x.T @ x.sum(1, dtype=x.dtype), np.cumprod(x, 0), np.sort(x, 0)

    def extremes(x):
        along = (x.max(), x.min(1), x.argmax(0), x.argmin(), np.fmax.reduce(x, 1, keepdims=True))
        return *along, np.maximum.accumulate(x, 1), np.argsort(x, stable=True), np.unique(x)

    values = samples(dtype)
    table = np.stack([values, np.roll(values, 3), values[::-1]], axis=1)
    plain = np.arange(1, 13).reshape(4, 3).astype(dtype)
    check(reduce_all, [plain, table[:0], plain[:, :0], *([] if dtype.kind == "f" else [table])])
    check(extremes, [table, plain, table[:0]])


bounds = st.none() | st.integers(-7, 7)


@settings(max_examples=25)
@given(bounds, bounds, st.sampled_from([None, 1, 2, -1, -3]))
def test_slices_read_and_write(start, stop, step):
    def update(x):
        part = x[:, start:stop:step]
        part += x[0, start:stop:step] * 2
        return part

    check(update, [rand(2, 5), rand(3, 1), rand(1, 0)])


@exported(
    *[(rand(6), *map(np.array, key)) for key in itertools.product((-9, 1), (-2, 9), (-2, 0, 3))]
)
def test_slice_decided_at_run_time(x, start, stop, step):
    return x[start:stop:step]


@exported(
    (rand(4, 3), np.array([0, -1, 0])), (rand(2, 3), np.array([1])), (rand(2, 3), np.array([2]))
)
def test_integer_arrays_and_masks(x, index):
    picked = x[index, index], x[:, index][::-1], x[x > 0], np.nonzero(x < 0)
    x[index] += 1
    np.add.at(x.T, index, 10)
    np.maximum.at(x[0], index, 0.5)
    x[x < 0] = 0
    x[1:][x[1:, 0] > 1] = -x[0]
    x.reshape(-1)[::5] = 3
    return picked, np.diagonal(x), np.bincount(abs(index)), np.broadcast_to(x[0], (2, 3))


@exported(rand(4), rand(7), rand(1))
def test_one_modulo_a_size(x):
    return x[1 % len(x)], np.roll(x, 1)


@exported((rand(3), rand(3)), (rand(3), rand(1)), (rand(1), rand(3)), (rand(2), rand(3)))
def test_assignment_broadcasts_one_way(target, value):
    target[:] = value


@exported(np.array(5), np.array(20), np.array(21), np.array(-1))
def test_python_ints_do_not_wrap(n):
    product = 1
    for i in range(2, len(np.zeros(n)) + 1):
        product *= i
    if product >= 2**63 - 1:
        raise OverflowError
    return product


@exported(np.linspace(-7, 7, 141), np.array([1e-20, 25.0, np.inf, -np.inf, np.nan]))
def test_special_functions(x):
    return scipy.special.erf(x), scipy.special.expit(x), scipy.special.erfc(x / 4)


@exported(rand(4, 5), rand(3, 2))
def test_sorting_and_statistics(x):
    found = np.median(x, axis=1), np.median(x), np.unique((x * 2).astype(int), return_counts=True)
    x.sort(axis=0)
    return found, scipy.special.softmax(x, axis=1), scipy.special.logsumexp(x)


@exported(np.full(1_000_000, 0.1, np.float32))
def test_long_float32_sum(x):
    return x.sum()


@exported(rand(3), rand(1))
def test_rows_that_start_as_ints(x):
    path = [(0, 0)]
    for v in x:
        path.append((v, v * 2))
    return np.array(path)
