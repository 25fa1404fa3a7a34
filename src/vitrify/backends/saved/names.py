"""Every function, class, method and attribute that a saved program can reach.

A name from a file is only ever looked up here. Each entry does no I/O, draws no random numbers,
changes no setting, and stays within its arrays whatever it is given. Nothing here reaches an
attribute by a name that its caller chooses, or gives a callable that is not itself listed. Names
may be added in a later release, but never removed.
"""

from __future__ import annotations

import functools
import importlib
import string
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from vitrify.backends.saved.fields import Unreadable, unexpected
from vitrify.signature import builders, markers

_ERRORS = """
    BaseException Exception ArithmeticError AssertionError AttributeError BufferError EOFError
    FloatingPointError ImportError IndexError KeyError LookupError MemoryError NameError
    NotImplementedError OverflowError RecursionError ReferenceError RuntimeError StopIteration
    SystemError TypeError UnboundLocalError UnicodeError ValueError ZeroDivisionError OSError
    FileExistsError FileNotFoundError PermissionError TimeoutError ConnectionError
    ModuleNotFoundError Warning DeprecationWarning FutureWarning RuntimeWarning UserWarning
"""
_ARRAY_METHODS = """
    all any argmax argmin argpartition argsort astype choose clip compress conj conjugate copy
    cumprod cumsum diagonal dot fill flatten item max mean min nonzero partition prod put ravel
    repeat reshape round searchsorted sort squeeze std sum swapaxes take tolist trace transpose var
"""
_TEXT_METHODS = """
    capitalize center endswith join ljust lower lstrip replace rjust rstrip split startswith strip
    title upper zfill
"""
_LIST_METHODS = "append clear copy count extend index insert pop remove reverse sort"
_DICT_METHODS = "clear copy get items keys pop setdefault update values"
_SET_METHODS = "add difference discard intersection issubset remove union update"
_NUMBER_METHODS = "bit_count bit_length is_integer"
_UPDATING_OPERATORS = """
    setitem delitem iadd isub imul itruediv ifloordiv imod ipow imatmul iand ior ixor ilshift
    irshift
"""
_UPDATING_FUNCTIONS = "copyto fill_diagonal place put put_along_axis putmask"
_TRANSFORMS = """
    fft ifft fft2 ifft2 fftn ifftn rfft irfft rfft2 irfft2 rfftn irfftn hfft ihfft fftfreq rfftfreq
    fftshift ifftshift
"""

# By module, or by module and class.
_MEMBERS = {
    "builtins": f"""{_ERRORS}
        abs all any ascii bin bool chr complex dict divmod float format frozenset hex int
        isinstance iter len list max min next oct ord pow range repr reversed round set slice sorted
        str sum tuple
    """,
    "builtins:str": _TEXT_METHODS,
    "builtins:list": _LIST_METHODS,
    "builtins:tuple": "count index",
    "builtins:dict": _DICT_METHODS,
    "builtins:set": _SET_METHODS,
    "builtins:int": "bit_count bit_length",
    "builtins:float": "is_integer",
    "collections": "OrderedDict",
    "operator": f"""{_UPDATING_OPERATORS}
        abs add and_ contains eq floordiv ge getitem gt index invert is_ is_not le lshift lt matmul
        mod mul ne neg not_ or_ pos pow rshift sub truediv truth xor
    """,
    "math": """
        acos acosh asin asinh atan atan2 atanh cbrt ceil comb copysign cos cosh degrees dist erf
        erfc exp exp2 expm1 fabs factorial floor fmod frexp fsum gamma gcd hypot isclose isfinite
        isinf isnan isqrt lcm ldexp lgamma log log10 log1p log2 modf nextafter perm pow prod radians
        remainder sin sinh sqrt tan tanh trunc ulp
    """,
    "cmath": """
        acos acosh asin asinh atan atanh cos cosh exp isclose isfinite isinf isnan log log10 phase
        polar rect sin sinh sqrt tan tanh
    """,
    "numpy": f"""{_UPDATING_FUNCTIONS}
        bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64
        complex128

        absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_count
        bitwise_or bitwise_xor cbrt ceil conjugate copysign cos cosh deg2rad degrees divide divmod
        equal exp exp2 expm1 fabs float_power floor floor_divide fmax fmin fmod frexp gcd greater
        greater_equal heaviside hypot invert isfinite isinf isnan lcm ldexp left_shift less
        less_equal log log10 log1p log2 logaddexp logaddexp2 logical_and logical_not logical_or
        logical_xor matmul matvec maximum minimum modf multiply negative nextafter not_equal
        positive power rad2deg radians reciprocal remainder right_shift rint sign signbit sin sinh
        spacing sqrt square subtract tan tanh trunc vecdot vecmat

        argpartition argsort lexsort partition searchsorted sort sort_complex unique unique_all
        unique_counts unique_inverse unique_values intersect1d isin setdiff1d setxor1d union1d

        all amax amin any argmax argmin average bincount corrcoef count_nonzero cov cumprod cumsum
        cumulative_prod cumulative_sum digitize histogram histogram2d histogram_bin_edges
        histogramdd max mean median min nanargmax nanargmin nancumprod nancumsum nanmax nanmean
        nanmedian nanmin nanpercentile nanprod nanquantile nanstd nansum nanvar percentile prod ptp
        quantile std sum var

        allclose angle around array_equal array_equiv bartlett blackman clip convolve correlate
        cross diff dot ediff1d einsum gradient hamming hanning i0 imag inner interp isclose
        iscomplex iscomplexobj isneginf isposinf isreal isrealobj kaiser kron nan_to_num outer poly
        polyadd polyder polydiv polyfit polyint polymul polysub polyval real real_if_close roots
        round sinc tensordot trace trapezoid unwrap vander vdot

        append arange argwhere array array_split asarray ascontiguousarray asfortranarray
        atleast_1d atleast_2d atleast_3d block broadcast_arrays broadcast_to choose column_stack
        compress concatenate copy delete diag diag_indices diagflat diagonal dsplit dstack
        expand_dims extract eye flatnonzero flip fliplr flipud full full_like geomspace hsplit
        hstack identity indices insert ix_ linspace logspace may_share_memory meshgrid moveaxis ndim
        nonzero ones ones_like packbits pad ravel ravel_multi_index repeat reshape resize roll rot90
        select shape shares_memory size split squeeze stack swapaxes take take_along_axis tile
        transpose tri tril tril_indices trim_zeros triu triu_indices unpackbits unravel_index vsplit
        vstack where zeros zeros_like
    """,
    "numpy:ndarray": _ARRAY_METHODS,
    "numpy:ufunc": "accumulate outer reduce reduceat",
    "numpy.exceptions": "AxisError",
    "numpy.linalg": """
        LinAlgError cholesky cond cross det eig eigh eigvals eigvalsh inv lstsq matrix_norm
        matrix_power matrix_rank multi_dot norm pinv qr slogdet solve svd svdvals tensorinv
        tensorsolve vector_norm
    """,
    "numpy.fft": _TRANSFORMS,
    "scipy.fft": f"{_TRANSFORMS} dct idct dctn idctn dst idst dstn idstn",
    "scipy.linalg": """
        block_diag cho_factor cho_solve cholesky circulant det eig eigh eigvals eigvalsh expm hankel
        inv logm lstsq lu norm null_space orth pinv pinvh polar qr solve solve_banded
        solve_triangular sqrtm svd svdvals toeplitz
    """,
    "scipy.special": """
        beta betainc betaincinv betaln binom boxcox boxcox1p cbrt comb dawsn ellipe ellipk entr erf
        erfc erfcinv erfcx erfinv exp1 exp10 exp2 expi expit expm1 exprel factorial gamma gammainc
        gammaincc gammaincinv gammaln gammasgn huber i0 i0e i1 i1e inv_boxcox iv ive j0 j1 jv k0 k0e
        k1 k1e kl_div kv kve lambertw log1p log_expit log_ndtr log_softmax loggamma logit logsumexp
        multigammaln ndtr ndtri polygamma pseudo_huber psi rel_entr rgamma sinc softmax softplus
        stdtr wofz xlog1py xlogy y0 y1 yv zeta
    """,
}
_PLACES = {
    f"{owner.replace(':', '.')}.{member}": (owner, member)
    for owner, listed in _MEMBERS.items()
    for member in listed.split()
}

_METHODS = frozenset(
    " ".join(
        [_ARRAY_METHODS, _TEXT_METHODS, _LIST_METHODS, _DICT_METHODS, _SET_METHODS, _NUMBER_METHODS]
    ).split()
)
ATTRIBUTES = _METHODS | frozenset(
    (
        *("T", "mT", "real", "imag", "shape", "size", "ndim", "dtype", "itemsize", "args"),
        *("eigenvalues", "eigenvectors", "U", "S", "Vh", "Q", "R", "sign", "logabsdet"),
    )
)

# Those of these names change their first argument.
UPDATING_FUNCTIONS = frozenset(f"{_UPDATING_OPERATORS} {_UPDATING_FUNCTIONS}".split())
UPDATING_METHODS = frozenset(
    (
        *("add", "append", "clear", "discard", "extend", "fill", "insert", "partition", "pop"),
        *("put", "remove", "reverse", "setdefault", "sort", "update"),
    )
)


def has_plain_fields(message: str) -> bool:
    """Whether `str.format` would take no attribute or item of its arguments."""
    return all(
        "." not in field and "[" not in field and has_plain_fields(style or "")
        for _, field, style, _ in string.Formatter().parse(message)
        if field is not None
    )


def format_text(message: str, /, *args: Any, **kwargs: Any) -> str:
    if not has_plain_fields(message):
        raise ValueError("a saved program's format strings cannot take attributes or items")
    return str.format(message, *args, **kwargs)


_HELPERS: dict[str, Any] = {
    "builtins.str.format": format_text,
    "vitrify.end": markers.END,
    "vitrify.f_string": builders.f_string,
    "vitrify.listed_row": builders.listed_row,
    "vitrify.listed_rows": builders.listed_rows,
    "vitrify.mixed_numbers": builders.mixed_numbers,
    "vitrify.mixed_rows": builders.mixed_rows,
    "vitrify.order": builders.sort_order,
    "vitrify.sorted_by": builders.sorted_by,
    "vitrify.unpack": builders.unpacked,
}

# NumPy has no public names for the classes of these functions' results.
_NAMED_RESULTS = {
    "numpy.linalg.EigResult": np.linalg.eig,
    "numpy.linalg.EighResult": np.linalg.eigh,
    "numpy.linalg.QRResult": np.linalg.qr,
    "numpy.linalg.SVDResult": np.linalg.svd,
    "numpy.linalg.SlogdetResult": np.linalg.slogdet,
    "numpy.UniqueAllResult": np.unique_all,
    "numpy.UniqueCountsResult": np.unique_counts,
    "numpy.UniqueInverseResult": np.unique_inverse,
}

ALL = (*_PLACES, *_HELPERS, *_NAMED_RESULTS)


def resolve(name: object) -> Any:
    if type(name) is not str:
        raise unexpected(name, "the name of a function or class")
    if name in _HELPERS:
        return _HELPERS[name]
    if name in _NAMED_RESULTS:
        function: Callable[..., Any] = _NAMED_RESULTS[name]  # type: ignore[assignment]
        return type(function(np.eye(1)))
    if name not in _PLACES:
        raise Unreadable(f"it uses {name[:100]!r}, which this release lets no saved program use")
    place, member = _PLACES[name]
    module, _, cls = place.partition(":")
    try:
        owner = importlib.import_module(module)
        return getattr(getattr(owner, cls) if cls else owner, member)
    except (ImportError, AttributeError):
        raise Unreadable(f"it calls {name}, which is not installed") from None


def name_of(thing: object) -> str | None:
    loaded = frozenset(place for place in _MEMBERS if place.partition(":")[0] in sys.modules)
    return _names_by_identity(loaded).get(id(thing))


@functools.cache
def _names_by_identity(loaded: frozenset[str]) -> dict[int, str]:
    """Only of modules that are loaded, since a program can hold nothing from the others."""
    found = {id(str.format): "builtins.str.format"}
    for name in ALL:
        if name not in _PLACES or _PLACES[name][0] in loaded:
            try:
                found.setdefault(id(resolve(name)), name)
            except Unreadable:  # An older SciPy lacks it.
                continue
    return found
