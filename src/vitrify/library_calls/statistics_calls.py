"""The rows of reductions, quantiles, histograms, products and polynomials."""

from __future__ import annotations

from typing import Any

import numpy as np

from vitrify.ir import OBJECT, ArrayType, DType
from vitrify.library_calls.array_calls import both, ndarray, numpy
from vitrify.library_calls.table import Namespace
from vitrify.library_calls.type_rules import (
    DOUBLE,
    INDEX,
    Rule,
    along_axis,
    array,
    axes_left,
    broadcast,
    double,
    fixed,
    gives,
    has_elements,
    indices,
    inexact,
    is_python_number,
    known,
    matrix,
    may_have_elements,
    need,
    only,
    promoted,
    rank,
    real,
    reduction,
    resized,
    same,
    scalar,
    sizes,
    summed,
    truths,
    typed,
    typed_array,
    vector,
    with_axes,
)

# Reductions


def _average(
    a: Any, *, axis: Any = None, weights: Any = None, returned: Any = False, keepdims: Any = False
) -> Any:
    dtypes = [array(each).dtype for each in (a, weights) if each is not None]
    dtype = promoted(*dtypes) if dtypes[0].kind in "fc" else double(*dtypes)
    result = typed(dtype, axes_left(a, axis, keepdims))
    need(rank(a))
    return (result, result) if known(returned) else result


def _quantile(*, is_percent: bool, skips_nan: bool) -> Rule:
    """Where no interpolation is needed, or a slice has NaN, the data's own dtype may come back."""

    def rule(
        a: Any,
        q: Any,
        *,
        axis: Any = None,
        keepdims: Any = False,
        method: Any = "linear",
        weights: Any = None,
    ) -> Any:
        data, levels = array(a).dtype, array(q).dtype
        need(rank(a) and (not skips_nan or not rank(q) or may_have_elements(a)))
        need(levels == DOUBLE or (is_percent and levels == INDEX))
        if weights is not None:  # Only "inverted_cdf" takes them, and it picks an element.
            count = rank(q) + axes_left(a, axis, keepdims)
            need(count and (data == DOUBLE or not skips_nan))  # NaN decides if one is an array.
            return typed(data, count)
        if method in ("lower", "higher", "nearest") and not skips_nan:  # These pick an element.
            return typed(data, rank(q) + axes_left(a, axis, keepdims))
        need(data == DOUBLE or (method == "linear" and data.kind != "c"))
        if data == np.float32 and not is_python_number(q):
            need(rank(q) and not skips_nan)
            data = DOUBLE
        return typed(inexact(data), rank(q) + axes_left(a, axis, keepdims))

    return rule


both("all any", reduction(truths))
both("argmax argmin", reduction(indices))
both("max min", reduction(promoted))
both("sum prod", reduction(summed))
both("mean", reduction(inexact))
both("std var", reduction(real))
both("cumsum cumprod", along_axis(summed))
numpy.add("amax amin nanmax nanmin ptp", reduction(promoted))
numpy.add("nanargmax nanargmin count_nonzero", reduction(indices))
numpy.add("nansum nanprod", reduction(summed))
numpy.add("median nanmean nanmedian", reduction(inexact))
numpy.add("nanstd nanvar", reduction(real))
numpy.add("nancumsum nancumprod", along_axis(summed))
numpy.add("cumulative_sum cumulative_prod", along_axis(summed, resized))
numpy.add("average", _average)
numpy.add("quantile", _quantile(is_percent=False, skips_nan=False))
numpy.add("percentile", _quantile(is_percent=True, skips_nan=False))
numpy.add("nanquantile", _quantile(is_percent=False, skips_nan=True))
numpy.add("nanpercentile", _quantile(is_percent=True, skips_nan=True))


# Histograms and covariances


def _edges(a: Any, *, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    if not isinstance(bins, str) and rank(bins):
        return typed(array(bins).dtype, 1)
    # The limits join the data in deciding the edges' dtype, and Python's numbers do so weakly.
    is_weak = isinstance(range, tuple | list) and all(map(is_python_number, range))
    dtype = only("?bBhHiIlLfd")(array(a).dtype)
    need(range is None or is_weak or dtype == DOUBLE)
    need(range is None or array(a).dtype.kind == "f" or array(range).dtype != np.float32)
    return typed(dtype, 1)


def _histogram(
    a: Any, *, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    counts = INDEX if weights is None else only("lfd", promoted)(array(weights).dtype)
    return typed(DOUBLE if known(density) else counts, 1), _edges(a, bins=bins, range=range)


def _histogram2d(
    x: Any, y: Any, *, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    is_pair = isinstance(bins, tuple | list) and len(bins) == 2
    need(is_pair or array(bins).shape[:1] not in ((None,), (1,), (2,)))
    dtype = only("lfd")(promoted(array(x).dtype, array(y).dtype))
    if dtype != DOUBLE:
        return typed(DOUBLE, 2), OBJECT, OBJECT
    need(range is None or array(range).dtype in (INDEX, DOUBLE))
    edges = [
        array(each).dtype if rank(each) else dtype for each in (bins if is_pair else [bins] * 2)
    ]
    return typed(DOUBLE, 2), typed(edges[0], 1), typed(edges[1], 1)


def _histogramdd(
    sample: Any, *, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    """An array has a column for each axis of the result, and a sequence has a row for each."""
    shape = array(sample).shape
    count = shape[isinstance(sample, ArrayType)] if len(shape) == 2 else 1
    if not isinstance(bins, tuple | list):
        need(not rank(bins) and count)
        bins = [bins] * (count or 0)
    dtype = only("ld")(array(sample).dtype)
    need(range is None or array(range).dtype in (INDEX, DOUBLE))
    edges = [typed(array(each).dtype if rank(each) else dtype, 1) for each in bins]
    return typed(DOUBLE, len(edges)), edges


def _bincount(x: Any, *, weights: Any = None) -> Any:
    need(weights is None or may_have_elements(x))
    return typed(INDEX if weights is None else DOUBLE, 1)


def _covariance(x: Any, *, y: Any = None, rowvar: Any = True, **weighting: Any) -> Any:
    """One variable gives no matrix, so their number must be known."""
    need(weighting.keys() <= {"bias", "fweights", "aweights"})
    data = [array(each) for each in (x, y) if each is not None]
    counts = [a.shape[not known(rowvar)] if len(a.shape) == 2 else 1 for a in data]
    need(all(counts) and (rowvar or has_elements(*data)))
    dtype = double(*(a.dtype for a in data))
    return ArrayType(dtype, () if counts == [1] else (None, None))


def _correlation(x: Any, *, y: Any = None, rowvar: Any = True) -> Any:
    covariance = _covariance(x, y=y, rowvar=rowvar)
    return typed(covariance.dtype, covariance.shape)


numpy.add("histogram", _histogram)
numpy.add("histogram_bin_edges", _edges)
numpy.add("histogram2d", _histogram2d)
numpy.add("histogramdd", _histogramdd)
numpy.add("bincount", _bincount)
numpy.add("cov", _covariance)
numpy.add("corrcoef", _correlation)


# Products, differences and functions of each element


def _dot(a: Any, b: Any) -> Any:
    count = rank(a) + rank(b) - (2 if rank(a) and rank(b) else 0)
    return typed(promoted(array(a).dtype, array(b).dtype), count)


def _tensordot(a: Any, b: Any, *, axes: Any = 2) -> Any:
    need(type(axes) is int or (isinstance(axes, tuple | list) and axes))
    count = rank(a) + rank(b) - 2 * (axes if type(axes) is int else len(sizes(axes[0])))
    need(type(axes) is not int or axes >= 0)
    return typed_array(promoted(array(a).dtype, array(b).dtype), (None,) * count)


def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    need(isinstance(subscripts, str) and operands)
    taken, arrow, made = subscripts.replace(" ", "").partition("->")
    terms = taken.replace("...", "").split(",")
    need(len(terms) == len(operands))
    batch = max(rank(a) - len(term) for a, term in zip(operands, terms, strict=True))
    letters = "".join(terms)
    kept = made.replace("...", "") if arrow else [c for c in letters if letters.count(c) == 1]
    count = len(kept) + (batch if "..." in made or not arrow else 0)
    need(count or optimize is False)  # A product through BLAS may leave an array with no axes.
    dtypes = {array(a).dtype for a in operands}
    return typed(promoted(*dtypes), count)


def _cross(
    a: Any, b: Any, *, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None
) -> Any:
    """Two vectors in the plane give a number."""
    lengths = []
    for vectors, own in ((a, axisa), (b, axisb)):
        at = own if axis is None else axis
        need(type(at) is int and -rank(vectors) <= at < rank(vectors))
        lengths.append(array(vectors).shape[at])
    need(3 in lengths or lengths == [2, 2])
    count = max(rank(a), rank(b)) - (3 not in lengths)
    return typed_array(promoted(array(a).dtype, array(b).dtype), (None,) * count)


def _unwrap(p: Any, *, discont: Any = None, axis: Any = -1, period: Any) -> Any:
    need(is_python_number(period) and array(period).dtype.kind in "if")
    need(discont is None or not rank(discont))
    return gives(only("lfd", inexact if array(period).dtype == DOUBLE else promoted), same)(p)


def _diff(a: Any, *, n: Any = 1, axis: Any = -1) -> Any:
    need(isinstance(a, ArrayType) or known(n))  # With no step it gives its very argument.
    return gives(promoted, resized)(a)


def _interp(x: Any, xp: Any, fp: Any, **numbers: Any) -> Any:
    need(all(each is None or not rank(each) for each in numbers.values()))
    return typed(double(array(fp).dtype), array(x).shape)


def _trapezoid(y: Any, *, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    need(rank(x) in (1, rank(y)) if x is not None else is_python_number(dx))
    need(array(dx).dtype.kind != "c")
    dtypes = [array(each).dtype for each in (y, x) if each is not None]
    return typed(only("lfdFD")(*dtypes), rank(y) - 1)


def _gradient(f: Any, *spacing: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    count = rank(f) - axes_left(f, axis)
    slope = gives(inexact, same)(f)
    return slope if count == 1 else (slope,) * count


def _clip(a: Any, *, min: Any = None, max: Any = None) -> Any:
    limits = [each for each in (min, max) if each is not None]
    dtypes = [array(each).dtype for each in (a, *limits)]
    need(
        rank(a)
        and (dtypes[0].kind == "f" or len(set(dtypes)) == 1)
        and promoted(*dtypes).kind in "iuf"
    )
    strong = [array(each).dtype for each in (a, *limits) if not is_python_number(each)]
    return typed(promoted(*strong), broadcast(*(array(each).shape for each in (a, *limits))))


both("dot", _dot)
both("round", gives(only("bBhHiIlLfdFD", promoted), same))
numpy.add("around", gives(only("bBhHiIlLfdFD", promoted), same))
both("trace", lambda a, axis1=0, axis2=1: typed(summed(array(a).dtype), rank(a) - 2))
numpy.add("clip", lambda a, a_min=None, a_max=None: _clip(a, min=a_min, max=a_max))
ndarray.add("clip", _clip)
numpy.add("inner", _dot)
numpy.add("vdot", gives(promoted, scalar, 2))
numpy.add("outer", gives(promoted, matrix, 2))
numpy.add("kron", lambda a, b: gives(promoted, resized, 2)(*with_axes(a, b)))
numpy.add("tensordot", _tensordot)
numpy.add("einsum", _einsum)
numpy.add("convolve correlate", gives(promoted, vector, 2))
numpy.add("diff", _diff)
numpy.add("ediff1d", lambda a, to_end=None, to_begin=None: gives(promoted, vector)(a))
numpy.add("gradient", _gradient)
numpy.add("trapezoid", _trapezoid)
numpy.add("interp", _interp)
numpy.add("nan_to_num", gives(promoted, same))
numpy.add("sinc", gives(only("lfdFD"), same))
numpy.add("i0", gives(only("lfd"), same))
numpy.add("angle", lambda z, deg=False: gives(only("lfdFD", real), broadcast)(z))
numpy.add("unwrap", _unwrap)
numpy.add("bartlett blackman hamming hanning", gives(fixed(DOUBLE), vector, 0))
numpy.add("kaiser", gives(only("lfd", double), vector, 2))
numpy.add("cross", _cross)


# Polynomials. Whether roots are real is up to the values.


def _polyval(p: Any, x: Any) -> Any:
    need(rank(p) == 1 and (has_elements(p) or promoted(array(p).dtype, array(x).dtype) == DOUBLE))
    need(has_elements(p) or (rank(x) and array(x).dtype == DOUBLE))
    return typed(promoted(array(p).dtype, array(x).dtype), array(x).shape)


def _fit(codes: str, x: Any, y: Any, w: Any) -> tuple[Any, list[Any]]:
    """The coefficients; and the residuals, rank, singular values and cut-off."""
    dtype = only(codes, double)(*(array(each).dtype for each in (x, y, w) if each is not None))
    squares = typed(DOUBLE, 1)
    details = [squares, typed(np.dtype(np.int32), 0), squares, OBJECT]
    return typed(dtype, resized(array(y).shape)), details


def _polyfit(
    x: Any, y: Any, deg: Any, *, rcond: Any, full: Any = False, w: Any = None, cov: Any = False
) -> Any:
    coefficients, details = _fit("lfdFD", x, y, w)
    if known(full):
        return (coefficients, *details)
    if not known(cov):
        return coefficients
    need(coefficients.dtype == DOUBLE)
    return coefficients, typed(DOUBLE, rank(y) + 1)


def _polydiv(u: Any, v: Any) -> Any:
    need(rank(u) == rank(v) == 1)
    return (gives(only("ldD"), vector, 2)(u, v),) * 2


def _with_index(*dtypes: DType) -> DType:
    return promoted(INDEX, *dtypes)


numpy.add("polyval", _polyval)
numpy.add("polyfit", _polyfit)
numpy.add("polyadd polysub", gives(promoted, lambda *shapes: resized((1,), *shapes), 2))
numpy.add("polymul", gives(only("lfdD", promoted), vector, 2))
numpy.add("polydiv", _polydiv)
numpy.add("polyder", lambda p, m=1: gives(only("ldD", promoted), resized)(p))
numpy.add("polyint", lambda p, m=1: gives(only("dD"), resized)(p))
numpy.add("vander", gives(_with_index, matrix))
numpy.add("poly roots")


def _series_fit(x: Any, y: Any, deg: Any, *, rcond: Any, full: Any = False, w: Any = None) -> Any:
    coefficients, details = _fit("ldD", x, y, w)
    return (coefficients, details) if known(full) else coefficients


def _series_value(*, is_grid: bool) -> Rule:
    """Axes of the coefficients beyond one for each variable hold separate series."""

    def rule(*operands: Any) -> Any:
        *points, c = map(array, operands)
        need(len(c.shape) >= len(points) and c.dtype != np.float32)
        dtype = only("lfdD")(c.dtype, *(each.dtype for each in points))
        shapes = [each.shape for each in (points if is_grid else points[:1])]
        return typed(dtype, sum(shapes, c.shape[len(points) :]))

    return rule


def _series_powers(*operands: Any) -> Any:
    points = with_axes(*operands[:-1])
    return typed(only("ldD")(*(array(each).dtype for each in points)), 1 + max(map(rank, points)))


def _series_integral(c: Any, *, k: Any, lbnd: Any, scl: Any) -> Any:
    return gives(only("ldD"), resized)(c)


for _module, _prefix in {
    "polynomial": "poly",
    "chebyshev": "cheb",
    "legendre": "leg",
    "laguerre": "lag",
    "hermite": "herm",
    "hermite_e": "herme",
}.items():
    series = Namespace(f"numpy.polynomial.{_module}", neutral="m axis maxpower", pure_except="")
    series.add(f"| {_prefix}val {_prefix}val2d {_prefix}val3d", _series_value(is_grid=False))
    series.add(f"| {_prefix}grid2d {_prefix}grid3d", _series_value(is_grid=True))
    series.add(f"| {_prefix}fit", _series_fit)
    series.add(f"| {_prefix}add {_prefix}sub {_prefix}mul", gives(only("ld"), vector, 2))
    series.add(f"| {_prefix}div", lambda a, b: (gives(only("ld"), vector, 2)(a, b),) * 2)
    series.add(f"| {_prefix}pow {_prefix}mulx {_prefix}fromroots", gives(only("ld"), vector))
    series.add(f"| {_prefix}der", lambda c, scl: gives(only("ldD"), resized)(c))
    series.add(f"| {_prefix}int", _series_integral)
    series.add(f"| {_prefix}vander {_prefix}vander2d {_prefix}vander3d", _series_powers)
    if _prefix != "poly":
        series.add(f"| {_prefix}2poly poly2{_prefix}", gives(only("ld"), vector))
        series.add(f"| {_prefix}gauss", lambda deg: (typed(DOUBLE, 1),) * 2)
    if _prefix == "cheb":
        series.add("| chebpts1 chebpts2", gives(fixed(DOUBLE), vector, 0))
Namespace("numpy.polynomial.polyutils", pure_except="")
