"""The rows of Fourier transforms, and of SciPy's special functions, filters and statistics."""

from __future__ import annotations

from typing import Any

import numpy as np

from vitrify.ir import FLOAT, INT, OBJECT, ArrayType
from vitrify.library_calls.table import Namespace
from vitrify.library_calls.type_rules import (
    DOUBLE,
    DTypeRule,
    Rule,
    array,
    as_dtype,
    axes_left,
    broadcast,
    complex_,
    double,
    fixed,
    gives,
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
    resized,
    same,
    sizes,
    truths,
    typed,
    typed_array,
    vector,
)
from vitrify.ops.releases import scipy_since

_usual = only("lfdFD")


def _transform(dtype: DTypeRule, keeps_sizes: bool = False) -> Rule:
    def rule(x: Any, *, n: Any = None, s: Any = None, axes: Any = None) -> Any:
        need(all(each is None or sizes(each) for each in (s, axes)))  # No axes, no transform.
        return gives(dtype, same if keeps_sizes and n is None and s is None else resized)(x)

    return rule


def _frequencies(n: Any, *, d: Any = 1.0) -> Any:
    need(not rank(d) and array(d).dtype.kind != "c")
    return typed(DOUBLE, 1)


_FOURIER = "axis norm orthogonalize overwrite_x type workers"
numpy_fft = Namespace("numpy.fft", neutral=_FOURIER)
scipy_fft = Namespace(
    "scipy.fft",
    neutral=_FOURIER,
    pure_except="""
        get_workers set_workers register_backend set_backend set_global_backend skip_backend
    """,
)
for _fft in (numpy_fft, scipy_fft):
    _fft.add("fft ifft fft2 ifft2 fftn ifftn", _transform(complex_, keeps_sizes=True))
    _fft.add("rfft rfft2 rfftn ihfft", _transform(complex_))
    _fft.add("irfft irfft2 irfftn hfft", _transform(only("lfdFD", real)))
    _fft.add("fftfreq rfftfreq", _frequencies)
    _fft.add("fftshift ifftshift", lambda x, axes=None: gives(promoted, same)(x))
scipy_fft.add("dct idct dctn idctn dst idst dstn idstn", _transform(inexact, keeps_sizes=True))


def _go_together(a: Any, other: Any) -> bool:
    """Whether a second array, such as weights, leaves the result's type to the first."""
    dtypes = array(a).dtype, array(other).dtype
    return 0 < rank(other) <= rank(a) and inexact(dtypes[0]) == inexact(*dtypes)


def _log_sum_exp(
    a: Any, *, axis: Any = None, b: Any = None, keepdims: Any = False, return_sign: Any = False
) -> Any:
    need(rank(a) and (b is None or _go_together(a, b)))
    result = typed(_usual(array(a).dtype), axes_left(a, axis, keepdims))
    if not known(return_sign):
        return result
    need(array(a).dtype == DOUBLE)
    return result, result


special = Namespace("scipy.special", neutral="axis", pure_except="geterr seterr")
special.add("""
    beta betainc betaincinv betaln binom boxcox boxcox1p cbrt comb dawsn ellipe ellipk entr erf erfc
    erfcinv erfcx erfinv exp1 exp10 exp2 expi expit expm1 exprel factorial gamma gammainc gammaincc
    gammaincinv gammaln gammasgn huber i0 i0e i1 i1e inv_boxcox iv ive j0 j1 jv k0 k0e k1 k1e kl_div
    kv kve log1p log_expit log_ndtr loggamma logit ndtr ndtri pseudo_huber psi rel_entr rgamma stdtr
    wofz xlog1py xlogy y0 y1 yv
""")
special.add("softmax log_softmax sinc softplus", gives(_usual, same))
special.add("logsumexp", _log_sum_exp)
special.add("lambertw", gives(only("ldD", complex_), broadcast))
special.add(
    "multigammaln", lambda a, d: gives(only("ld"), broadcast)(a) if type(d) is int else OBJECT
)
special.add(
    "polygamma",
    lambda n, x: typed_array(
        only("ld")(array(n).dtype, array(x).dtype), broadcast(array(n).shape, array(x).shape)
    ),
)
special.add("zeta", lambda x, q=None: gives(only("ld"), broadcast, 2)(x, x if q is None else q))


def _convolution(a: Any, b: Any) -> Any:
    """Empty input gives an empty vector of float64."""
    result = gives(_usual, resized, 2)(a, b)
    need(promoted(array(a).dtype, array(b).dtype) == result.dtype)
    need(may_have_elements(a, b) or result == typed(DOUBLE, 1))
    return result


def _filtered(*operands: Any, zi: Any = None) -> Any:
    *coefficients, x = operands
    given = [x, *coefficients] if zi is None else [x, *coefficients, zi]
    dtype = only("lfdFD", promoted)(*(array(each).dtype for each in given))
    need(dtype.kind in "fc")
    y = typed(dtype, same(array(x).shape))
    # Second-order sections have a state each.
    return y if zi is None else (y, typed(dtype, rank(x) + (len(coefficients) == 1)))


def _filtered_both_ways(*operands: Any) -> Any:
    need(array(operands[0]).dtype in (DOUBLE, np.complex128))
    return _filtered(*operands)


signal = Namespace(
    "scipy.signal",
    neutral="""
        N axes axis boundary bp cval delta deriv fillvalue kernel_size method mode overwrite_data
        padlen padtype type distance height plateau_size prominence rel_height threshold width wlen
    """,
    pure_except="test",
)
signal.add("fftconvolve oaconvolve", _convolution)
signal.add("convolve correlate", gives(only("lfdFD", promoted), resized, 2))
signal.add("convolve2d correlate2d", gives(only("lfdFD", promoted), matrix, 2))
signal.add("lfilter sosfilt", _filtered)
signal.add("filtfilt sosfiltfilt", _filtered_both_ways)
signal.add("savgol_filter", gives(only("lfd"), same))
signal.add("detrend", gives(_usual, same))
signal.add("medfilt", gives(only("Blfd", promoted), same))
signal.add("hilbert", gives(only("lfd", complex_), resized))
signal.add("resample", gives(_usual, resized))
signal.add("find_peaks", lambda x: (typed(np.dtype(np.intp), 1), OBJECT))
windows = Namespace("scipy.signal.windows", neutral="sym", pure_except="")
windows.add("hann hamming blackman bartlett", gives(fixed(DOUBLE), vector, 0))


def _image(dtype: DTypeRule = promoted, shape: Any = same) -> Rule:
    def rule(image: Any, *others: Any, output: Any = None) -> Any:
        need(output is None or array(image).dtype.kind != "c")
        if isinstance(output, ArrayType):
            return gives(promoted, same)(output)
        return gives(dtype if output is None else fixed(as_dtype(output)), shape)(image)

    return rule


def _weighted(image: Any, weights: Any, *, output: Any = None) -> Any:
    need(array(weights).dtype.kind != "c")
    return _image()(image, output=output)


def _sampled(image: Any, coordinates: Any) -> Any:
    need(rank(coordinates) > 1)
    return typed(array(image).dtype, rank(coordinates) - 1)


ndimage = Namespace(
    "scipy.ndimage",
    neutral="""
        axes axis border_value cval footprint iterations mask mode order origin prefilter radius
        reshape size structure truncate
    """,
    pure_except="distance_transform_bf distance_transform_cdt distance_transform_edt",
)
ndimage.add("| convolve convolve1d correlate correlate1d", _weighted)
ndimage.add(
    """| gaussian_filter gaussian_filter1d gaussian_laplace uniform_filter uniform_filter1d
    median_filter maximum_filter minimum_filter laplace sobel shift""",
    _image(),
)
ndimage.add("| rotate zoom", _image(shape=resized))
ndimage.add("| binary_dilation binary_erosion binary_opening binary_closing", gives(truths, same))
ndimage.add("| map_coordinates", _sampled)
ndimage.add("| label", lambda image: (gives(fixed(np.int32), same)(image), INT))


def _statistic(
    a: Any,
    *,
    axis: Any = 0,
    keepdims: Any = False,
    qk: Any = None,
    weights: Any = None,
    base: Any = None,
) -> Any:
    need(rank(a) and axis != () and (base is None or is_python_number(base)))
    need(all(each is None or _go_together(a, each) for each in (qk, weights)))
    return typed(only("ld")(array(a).dtype), axes_left(a, axis, keepdims))


stats = Namespace("scipy.stats", neutral="axis bias ddof fisher", pure_except="")
stats.add("| entropy skew kurtosis gmean hmean sem iqr", _statistic)
stats.add("| zscore", lambda a, nan_policy: gives(only("lfd"), same)(a))


def _distance(codes: str, rule: DTypeRule = inexact) -> Rule:
    def between(u: Any, v: Any, *others: Any, w: Any = None) -> Any:
        need(rank(u) == rank(v) == 1 and (w is None or array(u).dtype == DOUBLE))
        return typed(only(codes, rule)(*(array(each).dtype for each in (u, v, *others))), 0)

    return between


def _minkowski(u: Any, v: Any, *, p: Any = 2, w: Any = None) -> Any:
    """Before 1.18, BLAS gives a Python float for the usual norm of floats."""
    result = _distance("lfdFD", real)(u, v, w=w)
    is_inexact = promoted(array(u).dtype, array(v).dtype).kind in "fc"
    need(may_have_elements(u, v) and is_python_number(p))
    return FLOAT if known(p) == 2 and is_inexact and not scipy_since("1.18") else result


distance = Namespace(
    "scipy.spatial.distance", neutral="metric p V VI centered checks", pure_except=""
)
distance.add("| cdist", lambda a, b, w=None: gives(only("?Blfd", double), matrix, 2)(a, b))
distance.add("| cityblock chebyshev", _distance("lfd", promoted))
distance.add("| cosine correlation mahalanobis", _distance("lfd"))
distance.add("| sqeuclidean jensenshannon", _distance("fd"))
distance.add("| braycurtis canberra", _distance("d"))
distance.add("| seuclidean", lambda u, v, variances: _minkowski(u, v, w=variances))
distance.add("| hamming jaccard", _distance("?ld", double))
distance.add("| euclidean minkowski", _minkowski)
distance.add("| squareform", lambda x: typed(array(x).dtype, 1 if rank(x) == 2 else 2))
distance.add("| pdist", lambda x, w=None: gives(only("?Blfd", double), vector)(x))


def _integral(codes: str, axes_lost: int) -> Rule:
    def rule(y: Any, *, x: Any = None, dx: Any = 1.0) -> Any:
        given = [array(each).dtype for each in (y, x) if each is not None]
        need(array(dx).dtype.kind != "c")
        need(x is None or given[1].kind == "f" or inexact(given[0]) == double(*given) == DOUBLE)
        given += [array(dx).dtype] * (x is None and not is_python_number(dx))
        need(rank(y) and not rank(dx) and (x is None or rank(x) in (1, rank(y))))
        return typed(only(codes)(*given), rank(y) - axes_lost)

    return rule


integrate = Namespace("scipy.integrate", neutral="axis initial", pure_except="")
integrate.add("| trapezoid", _integral("lfdD", 1))
integrate.add("| simpson romb", _integral("ld", 1))
integrate.add("| cumulative_trapezoid", _integral("lfdD", 0))
integrate.add("| cumulative_simpson", _integral("ld", 0))
for _module in ("scipy.fftpack", "scipy.interpolate", "scipy.stats.mstats"):
    Namespace(_module, pure_except="")
