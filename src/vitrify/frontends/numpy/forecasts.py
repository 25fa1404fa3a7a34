"""What is known beforehand about a host call: the type of its result, and what it may change.

A wrong forecast is a refusal at run time, so whatever values could decide is left opaque.
"""

from __future__ import annotations

import math
import operator
from dataclasses import replace
from typing import Any

import numpy as np

from vitrify import staging
from vitrify.frontends.numpy import constants
from vitrify.frontends.numpy.arithmetic.operators import IN_PLACE
from vitrify.frontends.numpy.arrays.attributes import refuse_ownership
from vitrify.frontends.numpy.core.conversion import is_array, is_python_number, is_scalar, leaves
from vitrify.frontends.numpy.core.operand import known
from vitrify.frontends.numpy.core.registry import RULES, bind, signature_of
from vitrify.frontends.numpy.trials import KEPT_SIZE, opaque_leaves, trial
from vitrify.ir import BOOL, COMPLEX, FLOAT, INT, OBJECT, ArrayType, ListType, Value
from vitrify.ops.rules import broadcast_shape
from vitrify.staging.containers.lists import StagedList
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.values import Staged

_CONVERSIONS: dict[Any, Any] = {
    **dict.fromkeys((bool, operator.truth, operator.not_, operator.contains), BOOL),
    **dict.fromkeys((int, len, operator.index), INT),
    **dict.fromkeys((np.shares_memory, np.may_share_memory), BOOL),
    float: FLOAT,
    complex: COMPLEX,
}
_UNBOUNDED_INTS = (math.factorial, math.comb, math.perm, math.prod, math.lcm, math.gcd)
_SPLITS = (np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit)

# Functions whose result is real or complex, or of another dtype, as the values happen to fall.
_VARYING_DTYPE = """
    eig eigvals eigs roots poly real_if_close min_scalar_type sqrtm logm funm signm schur hessenberg
    fractional_matrix_power qz ordqz polyroots chebroots legroots lagroots hermroots hermeroots
    tf2zpk zpk2tf sos2zpk ss2zpk residue residuez butter cheby1 cheby2 ellip bessel iirfilter
    comb perm factorial factorial2 factorialk stirling2 pascal invpascal invhilbert
"""
_SAME_SHAPE = """
    sort argsort partition argpartition inv cholesky expm fftshift ifftshift
    fft ifft fft2 ifft2 fftn ifftn dct idct uniform_filter gaussian_filter median_filter
"""

# Parts of SciPy pass arguments to C unchecked, so only these are tried on stand-ins.
_TRIED_MODULES = ("scipy.linalg", "scipy.fft", "scipy.spatial.distance", "scipy.integrate")
_TRIED_FUNCTIONS = """
    softmax log_softmax logsumexp sinc zeta polygamma lambertw multigammaln
    convolve convolve1d correlate correlate1d gaussian_filter gaussian_filter1d gaussian_laplace
    uniform_filter uniform_filter1d median_filter maximum_filter minimum_filter laplace sobel
    binary_dilation binary_erosion map_coordinates shift rotate zoom label
    convolve2d correlate2d fftconvolve oaconvolve lfilter filtfilt sosfilt sosfiltfilt savgol_filter
    medfilt detrend hilbert resample zscore entropy skew kurtosis gmean hmean sem iqr
"""
_SIZE_PARAMETERS = {"n", "s", "output", "axis"}
_WRITTEN_PARAMETERS = ("out", "output", "overwrite", "distances", "indices")


def _is_opaque(item: Any) -> bool:
    if isinstance(item, StagedList):
        return any(map(_is_opaque, item.columns))
    return isinstance(item, Staged) and item.type in (OBJECT, ListType(OBJECT))


def _is_data(item: Any) -> bool:
    """Whether the library would look at this argument without calling the user's code."""
    if isinstance(item, Staged) and item.is_opaque:
        return "__call__" not in dir(item.python_class or object)
    return isinstance(item, Staged | StagedList) or constants.is_value(item)


def _are_flags(item: Any) -> bool:
    return getattr(item, "known_class", None) is type(np.empty(0).flags)


def _refuse_reinterpretation(function: Any, args: tuple[Any, ...]) -> None:
    receiver = args[0] if args else None
    changes_flags = _are_flags(receiver) and function in (setattr, operator.setitem)
    changes_array = function in (np.ndarray.resize, np.ndarray.setflags) or (
        function is setattr and args[1] in ("dtype", "strides", "shape")
    )
    if changes_flags or (changes_array and is_array(receiver)):
        staging.refuse(
            "Compiled code cannot change the size, dtype, strides or flags of an existing array.",
            "Make a new array, as np.resize, reshape and view do, or do this outside the function.",
        )


def _check_ownership_question(function: Any, args: tuple[Any, ...]) -> None:
    """`flags.owndata` is right only for an array that the program was given."""
    if function not in (getattr, operator.getitem) or not _are_flags(args[0]):
        return
    asks = isinstance(args[1], str) and args[1] in ("owndata", "OWNDATA", "O")
    read = args[0].value.producer
    if asks and read is not None and read.operands[0].producer is not None:
        refuse_ownership()


def forecast(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Forecast | None:
    if type(function).__hash__ is None:
        return None
    _refuse_reinterpretation(function, args)
    _check_ownership_question(function, args)
    arguments = list(leaves((args, kwargs)))
    if constants.module_of(function).startswith("numpy.random"):
        return _random(function, args, kwargs)
    if not all(map(_is_data, arguments)):
        return None
    has_opaque = any(map(_is_opaque, arguments))
    if function in _CONVERSIONS:
        return Forecast(_CONVERSIONS[function], pure=not has_opaque)
    if _writes_first_argument(function):
        return _update(function, args, kwargs, has_opaque)
    if not (constants.is_pure(function) or _is_pure_builtin(function)):
        return None
    if has_opaque:
        return Forecast(pure=False)
    return replace(_result(function, args, kwargs), pure=not _may_write(function, args, kwargs))


def _is_pure_builtin(function: Any) -> bool:
    owner = getattr(function, "__objclass__", None)
    if owner in (int, float, complex) or constants.module_of(function) == "math":
        return True
    return function in RULES and not constants.owns(function)


def _writes_first_argument(function: Any) -> bool:
    if constants.is_array_method(function):
        return function.__name__ in (*constants.IN_PLACE_METHODS, "byteswap", "setfield")
    writers = (operator.setitem, setattr, np.ufunc.at, *IN_PLACE, *constants.IN_PLACE_FUNCTIONS)
    return any(function is writer for writer in writers)


def _update(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], has_opaque: bool
) -> Forecast | None:
    target = args[function is np.ufunc.at] if len(args) > (function is np.ufunc.at) else None
    if function in IN_PLACE and is_scalar(target):
        return Forecast(pure=False) if has_opaque else _result(function, args, kwargs)
    if not (isinstance(target, Staged) and target.python_class in (np.ndarray, np.flatiter)):
        return None
    if function is setattr and target.is_opaque:
        return None
    if function not in IN_PLACE and function is not np.ndarray.byteswap:
        return Forecast(None, pure=False)
    if has_opaque:
        return Forecast(pure=False)
    return replace(_result(function, args, kwargs), pure=False)


def _may_write(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if isinstance(function, np.ufunc):
        return len(args) > function.nin or "out" in kwargs
    if not constants.owns(function):
        return False
    try:
        named = {**bind(function, args, kwargs), **kwargs}
    except Unsupported:
        return True
    if signature_of(function) is None or "copy" in named:
        return True
    return any(name.startswith(_WRITTEN_PARAMETERS) and named[name] is not None for name in named)


def _result(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Forecast:
    arguments = list(leaves((args, kwargs)))
    is_operator = constants.module_of(function) == "_operator"
    is_elementwise = isinstance(function, np.ufunc) and function.signature is None
    is_bounded = is_elementwise or (is_operator and any(map(is_array, args)))
    if function in _UNBOUNDED_INTS or not (is_bounded or _is_cheap(function, arguments)):
        return Forecast()
    if not _is_safe_to_try(function):
        return Forecast()
    picks_an_item = args and function in (max, min, operator.getitem)
    if picks_an_item and not (is_array(args[0]) and (is_operator or len(args) == 1)):
        return Forecast()
    if function in _SPLITS and not _has_known_piece_count(args, kwargs):
        return Forecast(result_class=list)
    outcome, is_type_error = trial(function, args, kwargs)
    if is_type_error and (is_elementwise or is_operator):
        return Forecast(always_raises=True)
    name = getattr(function, "__name__", "")
    if name in _VARYING_DTYPE.split() or _widens_unless_all_nan(function, arguments):
        return Forecast(opaque_leaves(outcome.result))
    if getattr(function, "__module__", "") == "numpy.lib.scimath":
        return Forecast()
    if outcome.result == INT and is_operator and all(map(is_python_number, args)):
        return Forecast()  # Only an int beyond 64 bits brings Python's arithmetic here.
    return replace(outcome, result=_with_sizes(outcome.result, function, args, kwargs))


def _widens_unless_all_nan(function: Any, arguments: list[Any]) -> bool:
    """Quantiles of float32 data may be float64, but a slice of NaN alone keeps its own dtype."""
    if function not in (np.nanpercentile, np.nanquantile):
        return False
    return any(is_array(item) and item.dtype == np.float32 for item in arguments)


def _has_known_piece_count(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Trials cannot tell: most counts do not divide a stand-in, and long vectors are cut short."""
    cuts: Any = args[1] if len(args) > 1 else kwargs.get("indices_or_sections")
    if is_array(cuts) and cuts.ndim:
        return cuts.known_shape[0] in range(KEPT_SIZE + 1)
    return not isinstance(cuts, Staged | StagedList)


def _is_safe_to_try(function: Any) -> bool:
    module = constants.module_of(function)
    if not module.startswith("scipy") or module.startswith(_TRIED_MODULES):
        return True
    return function.__name__ in _TRIED_FUNCTIONS.split()


def _is_cheap(function: Any, arguments: list[Any]) -> bool:
    if constants.owns(function):
        return constants.is_cheap(function, arguments)
    grows = function in (pow, operator.pow, operator.ipow, operator.lshift, operator.ilshift)
    return not (grows or function in (operator.mul, round)) or constants.is_cheap(None, arguments)


def _with_sizes(result: Any, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Fill in the sizes of an array result, for functions that are known to keep them."""
    if not (isinstance(result, ArrayType) and args):
        return result
    shape = None
    if isinstance(function, np.ufunc) and function.signature is None:
        if not kwargs and all(is_array(value) or is_scalar(value) for value in args):
            shape = broadcast_shape([value.known_shape for value in args if is_array(value)])
    elif is_array(args[0]):
        is_plain_call = len(args) == 1 and not _SIZE_PARAMETERS & kwargs.keys()
        if function in IN_PLACE or (is_plain_call and function.__name__ in _SAME_SHAPE.split()):
            shape = args[0].known_shape
    if shape is None or len(shape) != len(result.shape):
        return result
    return ArrayType(result.dtype, shape)


def _random(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Forecast | None:
    """Draws are tried on a generator of our own, so that no stream of the user's moves."""
    if function is np.random.default_rng:
        return Forecast(pure=False, result_class=np.random.Generator)
    if isinstance(function, type):
        return Forecast(pure=False, result_class=function)
    if function is np.random.seed:
        return Forecast(None, pure=False)
    source = type(getattr(function, "__self__", None))
    sources = np.random.Generator, np.random.RandomState  # Not sooner: NumPy loads them on demand.
    if source not in sources and args:
        source, args = getattr(args[0], "python_class", type(args[0])), args[1:]
    name = getattr(function, "__name__", "_")
    arguments = list(leaves((args, kwargs)))
    if source not in sources or not all(map(_is_data, arguments)):
        return None
    if name in ("shuffle", "seed"):
        return Forecast(None, pure=False) if name == "seed" or any(map(is_array, args)) else None
    if name.startswith(("_", "get_", "set_", "spawn", "bytes")) or any(map(_is_opaque, arguments)):
        return Forecast(pure=False)
    own = np.random.default_rng(0) if source is np.random.Generator else np.random.RandomState(0)
    return replace(_draw(getattr(own, name), args, kwargs), pure=False)


def _draw(method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Forecast:
    if method.__name__ in ("rand", "randn"):
        size, args, named = args or None, (1,) * len(args), kwargs
    else:
        try:
            args, named = (), bind(method, args, kwargs)
        except Unsupported:
            return Forecast()
        size = named.get("size")
        if size is not None and not is_array(size) and "out" not in named:
            size = size if isinstance(size, tuple | list) else (size,)
            has_arrays = any(map(is_array, named.values())) and method.__name__ != "choice"
            named["size"] = (1,) * len(size)
            if has_arrays:  # The parameters must broadcast to the size, so they shrink with it.
                named = {key: _one_element(value, method) for key, value in named.items()}
        for name in ("p", "replace") if method.__name__ == "choice" else ():
            named.pop(name, None)
        if method.__name__ == "permutation" and type(named.get("x")) is int:
            size, named["x"] = (named["x"],), 1
    outcome, _ = trial(method, args, named)
    if isinstance(outcome.result, ArrayType) and isinstance(size, tuple | list):
        sizes = tuple(n if type(n) is int and n >= 0 else None for n in map(known, size))
        if len(sizes) == len(outcome.result.shape):
            return Forecast(ArrayType(outcome.result.dtype, sizes))
    return outcome


def _one_element(value: Any, method: Any) -> Any:
    is_vector_valued = method.__name__.startswith(("multi", "dirichlet"))
    if not is_array(value) or is_vector_valued:
        return value
    return Staged(Value(ArrayType(value.dtype, (1,) * value.ndim)))
