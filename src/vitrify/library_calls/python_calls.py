"""The rows of Python's builtins and its standard library."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np

from vitrify.ir import BOOL, COMPLEX, FLOAT, INT, ArrayType, ScalarType
from vitrify.library_calls.rows import Does
from vitrify.library_calls.table import Namespace
from vitrify.library_calls.type_rules import (
    Always,
    Rule,
    array,
    is_python_number,
    need,
    rank,
    typed,
    ufunc_call,
)

_FILLS = Does.DRAIN | Does.WRITE
_MAKES_COLLECTION = Does.DRAIN | Does.USE_IDENTITY
_CONSUMES = Does.DRAIN | Does.ANYTHING
_CONSUMES_LAZILY = _CONSUMES | Does.INTERLEAVE


def _round(number: Any, *, ndigits: Any = None) -> Any:
    need(isinstance(number, ScalarType | float) and array(number).dtype.kind == "f")
    need(ndigits is not None)
    return FLOAT if is_python_number(number) else typed(array(number).dtype, 0)


def _power(base: Any, exp: Any, *, mod: Any = None) -> Any:
    given = (base, exp, mod)
    need(all(is_python_number(each) and array(each).dtype == INT.dtype for each in given))
    return INT


def _extreme(items: Any) -> Any:
    need(isinstance(items, ArrayType) and rank(items) == 1)
    return typed(items.dtype, 0)


def _attribute(owner: Any, name: Any) -> Any:
    need(isinstance(owner, ArrayType) and name in ("flags", "flat", "strides"))
    return (INT,) * rank(owner) if name == "strides" else type(getattr(np.empty(0), name))


builtins = Namespace("builtins")
builtins.add(
    """
    BaseException Exception ArithmeticError AssertionError AttributeError BufferError EOFError
    FloatingPointError ImportError IndexError KeyError LookupError MemoryError NameError
    NotImplementedError OverflowError RecursionError ReferenceError RuntimeError StopIteration
    SystemError TypeError UnboundLocalError UnicodeError ValueError ZeroDivisionError OSError
    FileExistsError FileNotFoundError PermissionError TimeoutError ConnectionError
    ModuleNotFoundError Warning DeprecationWarning FutureWarning RuntimeWarning UserWarning
    all any
    """,
    None,
    Does.ANYTHING,
)
builtins.add("ascii bin chr format hex oct repr str", Always(str))
builtins.add("int len ord | hash", Always(INT))
builtins.add("bool isinstance | callable hasattr issubclass", Always(BOOL))
builtins.add("float", Always(FLOAT))
builtins.add("complex", Always(COMPLEX))
builtins.add("round", _round)
builtins.add("pow", _power)
builtins.add("max min", _extreme)
builtins.add("abs divmod range slice sum | type")
builtins.add("reversed", None, Does.GIVE_PART)
builtins.add("iter", None, Does.GIVE_PART | Does.USE_IDENTITY)
builtins.add("next", None, Does.GIVE_PART | Does.ANYTHING)
builtins.add("| getattr", _attribute, Does.USE_IDENTITY)
builtins.add("| super", None, Does.USE_IDENTITY)
builtins.add("| setattr", lambda owner, name, value: None, Does.WRITE)
builtins.add("sorted", Always(list), Does.DRAIN)
builtins.add("tuple", Always(tuple), Does.DRAIN)
builtins.add("frozenset", Always(frozenset), Does.DRAIN)
builtins.add("| bytes", None, Does.DRAIN)
builtins.add("| bytearray", None, _CONSUMES_LAZILY)
builtins.add("| print", Always(None), Does.IO)
for _class in (list, dict, set):
    builtins.add(_class.__name__, Always(_class), _MAKES_COLLECTION)

text = Namespace("builtins:str")
text.add("center ljust lower rjust strip upper | format", Always(str))
text.add("join", Always(str), Does.DRAIN)
text.add("capitalize endswith lstrip replace rstrip split startswith title zfill")
Namespace("builtins:bytes").add("| join", None, Does.DRAIN)
Namespace("builtins:int").add("bit_count bit_length", lambda n: INT)
Namespace("builtins:float").add("is_integer", lambda x: BOOL)
Namespace("builtins:tuple").add("count index", Always(INT))

lists = Namespace("builtins:list")
lists.add("count index", Always(INT))
lists.add("copy")
lists.add("append clear insert pop remove reverse sort", None, Does.WRITE)
lists.add("extend", None, _FILLS)

dicts = Namespace("builtins:dict")
dicts.add("copy keys")
dicts.add("get items values", None, Does.GIVE_PART)
dicts.add("clear pop setdefault", None, Does.WRITE)
dicts.add("update", None, _FILLS)

sets = Namespace("builtins:set")
sets.add("difference intersection issubset union")
sets.add("add discard remove", None, Does.WRITE)
sets.add("update", None, _FILLS)

containers = Namespace("collections")
containers.add("OrderedDict", None, Does.ANYTHING)
containers.add("| deque", Always(collections.deque), _MAKES_COLLECTION)
containers.add("| Counter", Always(collections.Counter), _MAKES_COLLECTION)
Namespace("collections:OrderedDict").add("| items values", None, Does.GIVE_PART)
for _path, _method in {
    "builtins:bytearray": "extend",
    "array:array": "extend",
    "collections:deque": "extend",
    "collections:Counter": "update",
    "collections:OrderedDict": "update",
    "collections:UserList": "extend",
    "collections.abc:MutableMapping": "update",
    "collections.abc:MutableSequence": "extend",
    "io:IOBase": "writelines",
    "io:BytesIO": "writelines",
}.items():
    Namespace(_path).add(f"| {_method}", None, _CONSUMES_LAZILY)

Namespace("statistics").add("| geometric_mean", None, _CONSUMES_LAZILY)
Namespace("statistics").add(
    """| mean fmean harmonic_mean median median_low median_high mode quantiles
    stdev pstdev variance pvariance""",
    None,
    _CONSUMES,
)
heapq = Namespace("heapq")
heapq.add("| nlargest nsmallest", None, _CONSUMES_LAZILY)
heapq.add("| heapify heappush heappop heappushpop heapreplace", None, Does.REORDER | Does.ANYTHING)
Namespace("bisect").add("| insort_left insort_right", None, Does.REORDER | Does.ANYTHING)


def _as_ufunc(ufunc: np.ufunc) -> Rule:
    def rule(*operands: Any) -> Any:
        need(any(isinstance(each, ArrayType) for each in operands))
        return ufunc_call(ufunc, *operands)

    return rule


def _inexact_power(base: Any, exponent: Any) -> Any:
    """For some exponents NumPy calls another ufunc, which keeps only such dtypes."""
    need(array(base).dtype.kind in "fc")
    return _as_ufunc(np.power)(base, exponent)


def _in_place(ufunc: np.ufunc) -> Rule:
    def rule(target: Any, value: Any) -> Any:
        need(isinstance(target, ArrayType))
        return ufunc_call(ufunc, target, value, target)

    return rule


operators = Namespace("operator", pure_except="")
for _name, _ufunc in {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide},
    **{"floordiv": np.floor_divide, "mod": np.remainder, "matmul": np.matmul},
    **{"and_": np.bitwise_and, "or_": np.bitwise_or, "xor": np.bitwise_xor},
    **{"lshift": np.left_shift, "rshift": np.right_shift},
}.items():
    operators.add(_name, _as_ufunc(_ufunc))
    operators.add(f"i{_name.rstrip('_')}", _in_place(_ufunc), Does.WRITE)
for _name, _ufunc in {
    **{"abs": np.absolute, "neg": np.negative, "pos": np.positive, "invert": np.invert},
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal},
}.items():
    operators.add(_name, _as_ufunc(_ufunc))
operators.add("pow", _inexact_power)
operators.add("is_not")
operators.add("| call", None, Does.ANYTHING)
operators.add("ipow | iconcat", None, Does.WRITE)
operators.add("setitem delitem", lambda *operands: None, Does.WRITE)
operators.add("getitem", None, Does.GIVE_PART)
operators.add("contains is_ not_ truth", Always(BOOL))
operators.add("index", Always(INT))


def _of_numbers(result: Any) -> Rule:
    return lambda *args, **options: result


math = Namespace("math", pure_except="")
math.add(
    """
    acos acosh asin asinh atan atan2 atanh cbrt copysign cos cosh degrees dist erf erfc exp exp2
    expm1 fabs fmod gamma hypot ldexp lgamma log log10 log1p log2 nextafter pow radians remainder
    sin sinh sqrt tan tanh ulp
    """,
    _of_numbers(FLOAT),
)
math.add("fsum", _of_numbers(FLOAT), Does.DRAIN)
math.add("isclose isfinite isinf isnan", _of_numbers(BOOL))
math.add("modf", _of_numbers((FLOAT, FLOAT)))
math.add("frexp", _of_numbers((FLOAT, INT)))
math.add("isqrt", lambda n: array(n) and INT)
math.add("ceil floor trunc comb factorial gcd lcm perm prod")  # Their ints have no bound.

cmath = Namespace("cmath", pure_except="")
cmath.add("cos cosh exp log rect sin sinh sqrt", Always(COMPLEX))
cmath.add("acos acosh asin asinh atan atanh log10 tan tanh", _of_numbers(COMPLEX))
cmath.add("isclose isfinite isinf isnan", _of_numbers(BOOL))
cmath.add("phase", Always(FLOAT))
cmath.add("polar", _of_numbers((FLOAT, FLOAT)))

time = Namespace("time")
time.add("| time perf_counter monotonic process_time thread_time", Always(FLOAT), Does.IO)
time.add("| time_ns perf_counter_ns monotonic_ns process_time_ns", Always(INT), Does.IO)
time.add("| sleep", Always(None), Does.ANYTHING)  # It is where other threads are meant to run.

Namespace("warnings").add("| warn", Always(None), Does.LOG)
for _path in ("logging", "logging:Logger", "logging:LoggerAdapter"):
    logger = Namespace(_path)
    logger.add("| debug info warning error critical log", Always(None), Does.LOG)
    logger.add("| exception", Always(None), Does.LOG | Does.SEE_ERROR)
