"""The rows of NumPy's ufuncs, and of the functions that make, rearrange, sort and search arrays.

Most of these have a native form too. Their rows serve the rare arguments that it leaves out.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from vitrify import ir
from vitrify.ir import BOOL, ArrayType
from vitrify.library_calls.rows import Does
from vitrify.library_calls.table import Namespace
from vitrify.library_calls.type_rules import (
    INDEX,
    Always,
    Rule,
    Untyped,
    along_axis,
    array,
    as_dtype,
    axes_left,
    broadcast,
    complex_,
    fixed,
    gives,
    indices,
    is_python_number,
    known,
    matrix,
    need,
    only,
    part,
    promoted,
    rank,
    resized,
    same,
    sizes,
    truths,
    typed,
    typed_array,
    ufunc_call,
    vector,
    with_axes,
)
from vitrify.ops.releases import numpy_since

_MOST_PIECES, _LONGEST_ROW = 32, 8  # Longer lists are opaque.
_NEUTRAL = """
    assume_unique bitorder casting constant_values copy count ddof decimals end_values equal_nan
    increasing initial invert k kind minlength mode nan neginf offset order out overwrite_input
    posinf reflect_type right side sorted sorter stable stat_length subok where writeable N M
"""
# These do I/O, use NumPy's settings, or give an object with a state.
numpy = Namespace(
    "numpy",
    neutral=_NEUTRAL,
    pure_except="""
        save savez savez_compressed savetxt load loadtxt genfromtxt fromfile fromregex frombuffer
        from_dlpack seterr geterr seterrcall geterrcall setbufsize getbufsize printoptions
        set_printoptions get_printoptions array2string array_repr array_str info show_config
        show_runtime get_include test nested_iters frompyfunc bmat asmatrix require
        is_busday busday_offset busday_count
    """,
)
_IMPURE_METHODS = "resize setflags setfield byteswap dump tofile sort partition fill put"
ndarray = Namespace("numpy:ndarray", neutral=_NEUTRAL, pure_except=_IMPURE_METHODS)
for _scalars in ("generic", "integer", "float32", "float64"):
    Namespace(f"numpy:{_scalars}", pure_except=_IMPURE_METHODS)
Namespace("numpy.lib.scimath", pure_except="")
Namespace("numpy.exceptions").add("AxisError", None, Does.ANYTHING)


def both(names: str, rule: Rule | None = None) -> None:
    """Functions that are also methods of arrays."""
    numpy.add(names, rule)
    ndarray.add(names, rule)


# Ufuncs. Any other has a row too, but cannot be saved.

numpy.add("""
    absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_count
    bitwise_or bitwise_xor cbrt ceil conjugate copysign cos cosh deg2rad degrees divide divmod
    equal exp exp2 expm1 fabs float_power floor floor_divide fmax fmin fmod frexp gcd greater
    greater_equal heaviside hypot invert isfinite isinf isnan lcm ldexp left_shift less
    less_equal log log10 log1p log2 logaddexp logaddexp2 logical_and logical_not logical_or
    logical_xor matmul matvec maximum minimum modf multiply negative nextafter not_equal
    positive power rad2deg radians reciprocal remainder right_shift rint sign signbit sin sinh
    spacing sqrt square subtract tan tanh trunc vecdot vecmat
""")


def _accumulate(ufunc: Any, a: Any, *indices: Any, dtype: Any = None) -> Any:
    need(isinstance(ufunc, np.ufunc) and rank(a) and len(indices) < 2)
    if dtype is not None:
        return typed(as_dtype(dtype), rank(a))
    try:
        loop = ufunc.resolve_dtypes((None, array(a).dtype, None), reduction=True)
    except (TypeError, ValueError, RuntimeError):
        raise Untyped from None
    return typed(loop[-1], rank(a))


def _reduce(ufunc: Any, a: Any, *, axis: Any = 0, dtype: Any = None, keepdims: Any = False) -> Any:
    return typed(array(_accumulate(ufunc, a, dtype=dtype)).dtype, axes_left(a, axis, keepdims))


def _outer(ufunc: Any, a: Any, b: Any) -> Any:
    need(isinstance(ufunc, np.ufunc) and ufunc.signature is None)
    if numpy_since("2.6") and any(map(is_python_number, (a, b))):  # They are weak from then on.
        return ufunc_call(ufunc, a, b)
    table = ArrayType(array(a).dtype, (*array(a).shape, *(1,) * rank(b)))
    return ufunc_call(ufunc, table, array(b))


ufuncs = Namespace("numpy:ufunc", neutral="axis initial out where")
ufuncs.add("accumulate reduceat", _accumulate)
ufuncs.add("reduce", _reduce)
ufuncs.add("outer", _outer)
ufuncs.add("| at", Always(None), Does.WRITE)


# Writes

numpy.add("copyto fill_diagonal place put put_along_axis putmask", Always(None), Does.WRITE)
ndarray.add("fill partition put sort | setfield", Always(None), Does.WRITE)
ndarray.add("| byteswap", lambda a, inplace=False: gives(promoted, same)(a), Does.WRITE)


# Sorting and sets


def result_class(module: str, name: str) -> Any:
    """NumPy has no public names for the classes of its named results."""
    return getattr(sys.modules[module], name)


def _unique(
    ar: Any,
    *,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
) -> Any:
    need(rank(ar))
    values = typed(array(ar).dtype, 1 if axis is None else rank(ar))
    extras = ((return_index, 1), (return_inverse, rank(ar) if axis is None else 1))
    more = [typed(INDEX, count) for flag, count in (*extras, (return_counts, 1)) if known(flag)]
    return (values, *more) if more else values


def _named_unique(name: str, *flags: str) -> Rule:
    options = dict.fromkeys((f"return_{flag}" for flag in flags), True)
    return lambda x: result_class(_SETS, name)(*_unique(x, **options))


def _intersection(a: Any, b: Any, *, return_indices: Any = False) -> Any:
    common = gives(promoted, vector, 2)(a, b)
    # Releases differ on signed with unsigned integers.
    need(
        promoted(array(a).dtype, array(b).dtype).kind != "f"
        or "f" in array(a).dtype.kind + array(b).dtype.kind
    )
    return (common, typed(INDEX, 1), typed(INDEX, 1)) if known(return_indices) else common


_SETS = "numpy.lib._arraysetops_impl"
Namespace(_SETS, public="numpy").add("UniqueAllResult UniqueCountsResult UniqueInverseResult")
numpy.add("sort partition", along_axis(promoted))
both("argsort argpartition", along_axis(indices))
numpy.add("sort_complex", gives(only("fdFDl", lambda d: complex_(d if d == "F" else INDEX)), same))
numpy.add("lexsort", lambda keys, axis=-1: typed(INDEX, rank(keys) - 1))
both("searchsorted", lambda a, v: typed(INDEX, array(v).shape))
numpy.add("digitize", lambda x, bins: typed(INDEX, array(x).shape))
numpy.add("unique", _unique)
numpy.add("unique_values", _unique)
numpy.add("unique_all", _named_unique("UniqueAllResult", "index", "inverse", "counts"))
numpy.add("unique_counts", _named_unique("UniqueCountsResult", "counts"))
numpy.add("unique_inverse", _named_unique("UniqueInverseResult", "inverse"))
numpy.add("intersect1d", _intersection)
numpy.add("setxor1d union1d", lambda a, b: gives(promoted, vector, 2)(*with_axes(a, b)))
numpy.add("setdiff1d", gives(promoted, vector))
numpy.add("isin", gives(truths, same))


# Selecting


def _take(a: Any, positions: Any, *, axis: Any = None) -> Any:
    return typed(array(a).dtype, rank(positions) + (0 if axis is None else max(rank(a) - 1, 0)))


def _is_whole(arrays: Any) -> bool:
    return not isinstance(arrays, tuple | list)


def _picked(keys: int, choices: Any, *others: Any) -> tuple[ir.DType, ir.Shape]:
    """The dtype and shape of elements that are each taken from one of several arrays."""
    if _is_whole(choices):
        need(isinstance(choices, ArrayType))  # A list's numbers may be weak.
        choices = [ArrayType(choices.dtype, choices.shape[1:])]
    options = [*choices, *others]
    strong = [array(each).dtype for each in options if not is_python_number(each)]
    weak = [array(each).dtype.type().item() for each in options if is_python_number(each)]
    need(options)
    return np.result_type(*strong, *weak), (None,) * max(keys, *map(rank, options))


def _choose(a: Any, choices: Any) -> Any:
    return typed(*_picked(rank(a), choices))


def _select(conditions: Any, choices: Any, *, default: Any = 0) -> Any:
    is_whole = _is_whole(conditions)
    count = rank(conditions) - 1 if is_whole else max(map(rank, conditions), default=0)
    return typed_array(*_picked(count, choices, default))


def _where(condition: Any, *choices: Any, x: Any = None, y: Any = None) -> Any:
    given = [each for each in (*choices, x, y) if each is not None]
    need(len(given) == 2)
    return typed_array(*_picked(rank(condition), given))


def _positions(count: int, shape: Any = 1) -> Any:
    need(count)
    return (typed(INDEX, shape),) * count


both("take", _take)
both("choose", _choose)
numpy.add("select", _select)
numpy.add("where", _where)
numpy.add(
    "trim_zeros",
    lambda a, trim="fb": gives(promoted, resized)(a) if isinstance(a, ArrayType) else ir.OBJECT,
)
both("nonzero", lambda a: _positions(rank(a)))
both("repeat", lambda a, repeats, axis=None: along_axis(promoted, resized)(a, axis=axis))
numpy.add("delete insert", along_axis(promoted, resized))
numpy.add("compress", lambda mask, a, axis=None: along_axis(promoted, resized)(a, axis=axis))
ndarray.add("compress", along_axis(promoted, resized))
numpy.add("extract", lambda mask, a: typed(array(a).dtype, 1))
numpy.add("take_along_axis", along_axis(promoted, resized))
numpy.add("flatnonzero", gives(indices, vector))
numpy.add("argwhere", gives(indices, matrix))
numpy.add("tril_indices triu_indices", lambda n, m=None: _positions(2))
numpy.add("| tril_indices_from triu_indices_from", lambda a: _positions(2))
numpy.add("unravel_index", lambda at, shape: _positions(len(sizes(shape)), array(at).shape))
numpy.add("ravel_multi_index", lambda at, dims: typed(INDEX, rank(at) - 1))


# Making and rearranging


def _converted(a: Any, dtype: Any = None) -> Any:
    return typed_array(array(a).dtype if dtype is None else as_dtype(dtype), array(a).shape)


def _reshaped(a: Any, *lengths: Any, shape: Any = None) -> Any:
    need(rank(a) and (lengths or shape is not None))
    count = len(sizes(lengths[0] if len(lengths) == 1 else lengths or shape))
    return typed_array(array(a).dtype, (None,) * count)


def _view(a: Any, *args: Any, dtype: Any = None) -> Any:
    need(len(args) + (dtype is not None) == 1)
    return typed_array(as_dtype(args[0] if args else dtype), resized(array(a).shape))


def _joined(least: int, added: int = 0) -> Rule:
    def rule(arrays: Any, *, axis: Any = 0, dtype: Any = None) -> Any:
        is_listed = isinstance(arrays, tuple | list) and arrays
        parts = list(map(array, arrays)) if is_listed else [array(arrays)]
        count = max(len(part.shape) for part in parts) - (not is_listed) + added
        need(axis is not None or not is_listed or with_axes(*arrays))
        common = promoted(*(part.dtype for part in parts)) if dtype is None else as_dtype(dtype)
        return typed(common, 1 if axis is None else max(count, least))

    return rule


def _split(a: Any, cuts: Any, *, axis: Any = 0) -> Any:
    if rank(cuts) and (count := array(cuts).shape[0]) is not None:
        cuts = count + 1
    is_short = type(cuts) is int and 0 < cuts <= _MOST_PIECES
    return [typed(array(a).dtype, resized(array(a).shape))] * cuts if is_short else list


def _windows(x: Any, window_shape: Any, *, axis: Any = None) -> Any:
    return typed_array(array(x).dtype, (None,) * (rank(x) + len(sizes(window_shape))))


def _strided(x: Any, *, shape: Any = None, strides: Any = None) -> Any:
    return typed_array(array(x).dtype, array(x).shape if shape is None else sizes(shape))


def _item(a: Any, *position: Any) -> Any:
    kinds = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
    need(array(a).dtype != np.uint64)
    return ir.type_of(kinds[array(a).dtype.kind]())


def _listed(a: Any) -> Any:
    result = _item(a)
    for size in reversed(array(a).shape):
        if size is None or size > _LONGEST_ROW:
            return list
        result = [result] * size
    return result


def _squeezed(a: Any, *, axis: Any = None) -> Any:
    need(rank(a) and (axis is not None or None not in array(a).shape))
    count = axes_left(a, axis) if axis is not None else rank(a) - array(a).shape.count(1)
    return typed_array(array(a).dtype, (None,) * count)


def _block(blocks: Any) -> tuple[ir.DType, int, int]:
    """The dtype, the rank, and the depth of the lists."""
    if not isinstance(blocks, list):
        need(isinstance(blocks, ArrayType))
        return blocks.dtype, len(blocks.shape), 0
    need(blocks)
    dtypes, ranks, depths = zip(*map(_block, blocks), strict=True)
    return promoted(*dtypes), max(*ranks, depths[0] + 1), depths[0] + 1


def _arange(*limits: Any, dtype: Any = None, like: Any = None, **named: Any) -> Any:
    need(named.keys() <= {"start", "stop", "step"})
    given = [array(each).dtype for each in (*limits, *named.values()) if each is not None]
    return typed(only("?bhilfd", promoted)(INDEX, *given) if dtype is None else as_dtype(dtype), 1)


def _stretched(*args: Any) -> Any:
    count = max(map(rank, args), default=0)
    return tuple(part(typed_array(array(a).dtype, (None,) * count)) for a in args)


def _grids(*vectors: Any, indexing: Any = "xy") -> Any:
    return tuple(part(typed(array(each).dtype, len(vectors))) for each in vectors)


def _full(shape: Any, value: Any, *, dtype: Any = None) -> Any:
    return typed_array(array(value).dtype if dtype is None else as_dtype(dtype), sizes(shape))


def _spaced(
    start: Any, stop: Any, *, num: Any, endpoint: Any, base: Any = 10.0, dtype: Any = None
) -> Any:
    usual = only("ld")(*(array(each).dtype for each in (start, stop, base)))
    dtype = usual if dtype is None else as_dtype(dtype)
    return typed(dtype, 1 + max(map(rank, (start, stop, base))))


numpy.add("broadcast_arrays", _stretched)
numpy.add("meshgrid", _grids)
numpy.add("full", _full)
numpy.add("linspace logspace geomspace", _spaced)
numpy.add("array asarray", _converted)
ndarray.add("astype", lambda a, dtype: _converted(a, as_dtype(dtype)))
numpy.add("zeros ones | empty", lambda n, dtype=None: typed_array(as_dtype(dtype), sizes(n)))
numpy.add("zeros_like ones_like | empty_like", _converted)
numpy.add("full_like", lambda a, value, dtype=None: _converted(a, dtype))
numpy.add("| fromiter", None, Does.DRAIN | Does.INTERLEAVE | Does.ANYTHING)
both("copy", gives(promoted, same))
both("ravel", gives(promoted, vector))
ndarray.add("flatten", gives(promoted, vector))
both("reshape", _reshaped)
numpy.add("resize", _reshaped)
ndarray.add("| view", _view)
ndarray.add("item", _item)
ndarray.add("tolist", _listed)
ndarray.add("| tobytes", lambda a: bytes)
ndarray.add("conj conjugate", lambda a: gives(only("bBhHiIlLfdFD", promoted), same)(a))
numpy.add("ascontiguousarray asfortranarray fliplr flipud", lambda a: gives(promoted, same)(a))
numpy.add("flip roll", lambda a, *shift, axis=None: gives(promoted, same)(a))
numpy.add("pad moveaxis | rollaxis", gives(promoted, resized))
numpy.add("rot90", lambda a, axes=None: gives(promoted, resized)(a))
both("swapaxes", gives(promoted, resized))
numpy.add("tile", lambda a, reps: typed(array(a).dtype, max(rank(a), len(sizes(reps))) or -1))
numpy.add("diagflat", gives(promoted, matrix))
numpy.add("concatenate", _joined(1))
numpy.add("append", lambda a, b, axis=None: _joined(1)([array(a), array(b)], axis=axis))
numpy.add("hstack", _joined(1))
numpy.add("vstack column_stack", _joined(2))
numpy.add("dstack", _joined(3))
numpy.add("stack", _joined(1, added=1))
numpy.add("array_split dsplit hsplit split vsplit", _split)
numpy.add("packbits unpackbits", along_axis(fixed(np.uint8), resized))
numpy.add("iscomplex isreal isneginf isposinf", gives(truths, same))
numpy.add("isclose", lambda a, b, rtol=0.0, atol=0.0: gives(truths, broadcast, 4)(a, b, rtol, atol))
numpy.add("allclose array_equal array_equiv iscomplexobj isrealobj", Always(BOOL))
numpy.add("may_share_memory shares_memory", Always(BOOL), Does.USE_IDENTITY)
both("diagonal", lambda a, axis1=0, axis2=1: typed(array(a).dtype, rank(a) - 1))
both("transpose", lambda a, *order, axes=None: gives(promoted, resized)(a))
both("squeeze", _squeezed)
numpy.add("block", lambda blocks: typed(*_block(blocks)[:2]) if type(blocks) is list else ir.OBJECT)
numpy.add("arange", _arange)
numpy.add("""
    bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64
    complex128

    atleast_1d atleast_2d atleast_3d broadcast_to diag diag_indices expand_dims eye identity imag
    indices ix_ ndim real real_if_close shape size tri tril triu
""")

stride_tricks = Namespace("numpy.lib.stride_tricks", neutral=_NEUTRAL)
stride_tricks.add("sliding_window_view", _windows)
stride_tricks.add("| as_strided", _strided)
