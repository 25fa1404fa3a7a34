"""Which objects are NumPy's or SciPy's, which never change, and which calls have no effect."""

from __future__ import annotations

import math
import types
from typing import Any

import numpy as np

from vitrify import staging
from vitrify.frontends.numpy.core.indexing import SUBSCRIPTED
from vitrify.frontends.numpy.core.registry import signature_of

_PACKAGES = ("numpy", "scipy")

# Public functions of `numpy` that do I/O, use its settings, or give an object with a state.
_NOT_FUNCTIONS_OF_VALUES = """
    save savez savez_compressed savetxt load loadtxt genfromtxt fromfile fromregex frombuffer
    fromiter from_dlpack seterr geterr seterrcall geterrcall setbufsize getbufsize printoptions
    set_printoptions get_printoptions array2string array_repr array_str info show_config
    show_runtime get_include test nested_iters frompyfunc bmat asmatrix require
    shares_memory may_share_memory is_busday busday_offset busday_count
"""
IN_PLACE_FUNCTIONS = {np.copyto, np.put, np.place, np.putmask, np.fill_diagonal, np.put_along_axis}
IN_PLACE_METHODS = ("sort", "partition", "fill", "put")
_OTHER_METHODS = ("resize", "setflags", "setfield", "byteswap", "dump", "tofile")

_PURE_MODULES = (
    *("numpy.linalg", "numpy.fft", "numpy.lib.scimath", "numpy.lib.stride_tricks"),
    *("numpy.polynomial", "scipy.special", "scipy.linalg", "scipy.fft", "scipy.fftpack"),
    *("scipy.ndimage", "scipy.signal", "scipy.spatial.distance", "scipy.stats"),
    *("scipy.integrate", "scipy.interpolate"),
)
_CYTHON_FUNCTIONS = ("cython_function_or_method", "fused_cython_function")
_SETTING_PREFIXES = ("set", "get", "register", "skip", "_")
_RANDOM_PARAMETERS = {"rng", "seed", "random_state"}
_VALUE_CLASSES = (np.dtype, np.finfo, np.iinfo, np.errstate)
_PYTHON_VALUES = (bool, int, float, complex, str, bytes, range, type(None), type(...))

# How many elements a call may be asked to make while staging.
_MOST_WORK = 1_000_000


def _is_multimethod(thing: Any) -> bool:
    """Whether this is one of the dispatchers that `scipy.fft` consists of."""
    return (type(thing).__module__, type(thing).__name__) == ("uarray", "_Function")


def module_of(thing: Any) -> str:
    """Where a thing is defined. A wrapper that copied another function's `__module__` is not."""
    if isinstance(thing, types.FunctionType):
        return str(thing.__globals__.get("__name__", ""))
    if isinstance(thing, types.MethodType):
        return module_of(thing.__func__)
    if isinstance(thing, types.ModuleType):
        return thing.__name__
    if isinstance(thing, type):
        return str(thing.__module__)
    if isinstance(thing, types.MethodDescriptorType | types.WrapperDescriptorType):
        return module_of(thing.__objclass__)
    if isinstance(thing, types.BuiltinFunctionType) and thing.__self__ is not None:
        return module_of(thing.__self__)
    if type(thing).__name__ in _CYTHON_FUNCTIONS or _is_multimethod(thing):
        return str(thing.__module__)
    return module_of(type(thing))


def owns(thing: Any) -> bool:
    return module_of(thing).partition(".")[0] in _PACKAGES


def is_constant(thing: Any) -> bool:
    if isinstance(thing, np.generic):
        return not isinstance(thing, np.void)
    is_routine = isinstance(thing, type | np.ufunc | type(np.sum)) or _is_multimethod(thing)
    is_routine = is_routine and owns(thing)
    is_marker = thing is vars(np)["_NoValue"]
    return is_routine or is_marker or isinstance(thing, _VALUE_CLASSES) or id(thing) in SUBSCRIPTED


def is_value(item: Any) -> bool:
    """Whether this never changes, and runs no code of the user's when NumPy looks at it."""
    if isinstance(item, type) and item in (*_PYTHON_VALUES, object):
        return True
    is_impure_routine = callable(item) and not isinstance(item, type | np.errstate)
    is_impure_routine = is_impure_routine and not is_pure(item)
    return type(item) in _PYTHON_VALUES or (is_constant(item) and not is_impure_routine)


def is_cheap(function: Any, arguments: list[Any]) -> bool:
    """Whether the call is quick. Integers may be sizes, so their product bounds the work."""
    lengths = [len(item[: _MOST_WORK + 1]) + 1 for item in arguments if isinstance(item, range)]
    takes_numbers = isinstance(function, np.ufunc | type) or function in (np.prod, np.sum)
    if not takes_numbers:
        lengths += [abs(int(n)) or 1 for n in arguments if isinstance(n, int | np.integer)]
    return math.prod(sorted(lengths)[-32:]) <= _MOST_WORK


def _errstate_of(thing: Any) -> Any:
    """The `np.errstate` that this is, or that made this wrapper."""
    if type(thing) is np.errstate:
        return thing
    if not (isinstance(thing, types.FunctionType) and owns(thing)):
        return None
    if not thing.__code__.co_qualname.startswith("errstate."):
        return None
    held = [cell.cell_contents for cell in thing.__closure__ or ()]
    return next((item for item in held if type(item) is np.errstate), None)


def is_transparent(thing: Any) -> bool:
    state = _errstate_of(thing)
    if state is None:
        return False
    for name in ("all", "divide", "over", "under", "invalid"):
        mode = getattr(state, f"_{name}")
        if mode not in (None, "ignore", "warn"):
            staging.refuse(
                f"Compiled code does not detect floating-point errors, so np.errstate({name}="
                f"{mode!r}) would have no effect.",
                "Test the result with np.isfinite, or mark the function with not_to_static.",
            )
    return True


def is_array_method(function: Any) -> bool:
    owner = getattr(function, "__objclass__", None)
    return isinstance(owner, type) and issubclass(owner, np.ndarray | np.generic) and owns(owner)


def is_pure(function: Any) -> bool:
    """Whether the result depends on the arguments alone, and only an `out` could be written."""
    if not owns(function):
        return False
    if isinstance(function, np.ufunc):
        return not any("O" in loop for loop in function.types[:1])  # Else it wraps a callback.
    if isinstance(function, type):
        return function in _VALUE_CLASSES or issubclass(function, np.number | np.bool_)
    name = getattr(function, "__name__", "_")
    if is_array_method(function):
        return not name.startswith("_") and name not in (*IN_PLACE_METHODS, *_OTHER_METHODS)
    if getattr(function, "__objclass__", None) is np.ufunc:
        return name in ("reduce", "accumulate", "reduceat", "outer")
    if vars(np).get(name) is function:
        return name not in _NOT_FUNCTIONS_OF_VALUES.split() and function not in IN_PLACE_FUNCTIONS
    is_function = isinstance(function, types.FunctionType | type(np.sum))
    is_function = is_function or _is_multimethod(function)
    if not is_function or "." in function.__qualname__ or name.startswith(_SETTING_PREFIXES):
        return False
    signature = signature_of(function)
    if signature is None or _RANDOM_PARAMETERS & signature.parameters.keys():
        return False
    return str(function.__module__).startswith(_PURE_MODULES)
