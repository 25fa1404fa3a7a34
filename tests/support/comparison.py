"""The one comparison with the eager run.

Two values are the same if they agree in type, dtype, shape, keys and elements, and in how they use
memory: strides, writeability, and which of their parts are one object or overlap. Only the digits
of a finite float can be excused, by a `Rounding`. Zeros have no sign unless that asks for it,
since a regrouped sum does not keep it, and exceptions have no wording.
"""

import contextlib
import copy
import dataclasses
import io
import itertools
import random
import reprlib
import sys
import warnings
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from vitrify import StagingError

_MOST_PARTS_PAIRED = 40
_LARGEST_TERMS = 16  # so that one huge element does not excuse all the others


@dataclass(frozen=True)
class Rounding:
    """A float may be off by `units` times its dtype's epsilon, relative to its size.

    An element that cancels keeps the error of its terms. So its size counts as at least `terms`,
    or by default as that of the largest in its array, up to `_LARGEST_TERMS`.
    """

    units: float
    terms: float | None = None
    epsilon: float = 0.0  # that of a coarser dtype in which the floats were computed
    under: str = ""  # only floats whose path holds this text may round
    signs_zeros: bool = False  # whether the other real floats tell 0.0 from -0.0

    def covers(self, got, want, epsilon):
        """Whether each element of `got` is `want`'s, but for rounding."""
        with np.errstate(all="ignore"):
            wide = np.result_type(want, np.float64)
            got, want = got.astype(wide), want.astype(wide)
            parts = [(got.real, want.real), (got.imag, want.imag)][: 1 + (wide.kind == "c")]
            sizes = np.max([np.where(np.isfinite(part), abs(part), 0) for _, part in parts], 0)
            terms = self.terms or min(sizes.max(initial=0), _LARGEST_TERMS)
            slack = self.units * max(epsilon, self.epsilon) * np.maximum(sizes, terms)
            return np.all([_equal(a, b) | (abs(a - b) <= slack) for a, b in parts], 0)


EXACT = Rounding(0)
LAST_DIGITS = Rounding(64)


@dataclass(frozen=True)
class Difference:
    kind: str  # the same for differences that probably have the same cause
    detail: str


@dataclass
class Outcome:
    """All that one call did."""

    error: Exception | None
    result: object
    arguments: object
    written: list  # whether each array in the arguments changed, which no rounding excuses
    buffers: list  # the memory that those arrays view
    printed: str
    outside: object


def observe(function, arguments, outside=lambda: None):
    """Call the function on copies of the arguments. `outside` reads what else it may change."""
    given, arguments = arguments, duplicate(arguments)
    result = error = None
    pairs = list(zip(_arrays_in(given), _arrays_in(arguments), strict=True))
    with (
        contextlib.redirect_stdout(io.StringIO()) as printed,
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
    ):
        try:
            result = function(*arguments)
        except Exception as raised:
            error = raised
    written = [first_difference(after, before, memory=False) is not None for before, after in pairs]
    buffers = [after.base for _, after in pairs if isinstance(after, np.ndarray)]
    return Outcome(error, result, arguments, written, buffers, printed.getvalue(), outside())


def duplicate(value):
    """A deep copy whose arrays have the same strides and flags, and overlap in the same way."""
    copies = {}
    for array in _arrays_in(value):
        if type(array) is not np.ndarray or array.dtype.hasobject:
            continue
        owner = array.base if type(array.base) is np.ndarray else array
        if not owner.flags.forc or not array.size:
            continue
        twin = copy.deepcopy(owner, copies)
        if owner is not array:
            offset = array.ctypes.data - owner.ctypes.data
            twin = np.ndarray(array.shape, array.dtype, twin, offset, array.strides)
        copies[id(array)] = twin
    for array in _arrays_in(value):
        if id(array) in copies and not _is_writeable(array):
            copies[id(array)].flags.writeable = False
    return copy.deepcopy(value, copies)


def first_difference(got, want, rounding=EXACT, *, memory=True):
    """How `got` differs from eager's `want`, or None. Either may be an `Outcome`, or hold some."""
    mutable = []
    differences = _differences(got, want, "", rounding, mutable, set())
    if memory:
        differences = itertools.chain(differences, _sharing(mutable), _layouts(mutable))
    return next(differences, None)


def assert_same(got, want, rounding=LAST_DIGITS, *, memory=True):
    __tracebackhide__ = True
    if isinstance(got, Outcome) and isinstance(got.error, StagingError):
        if type(got.error) is not type(getattr(want, "error", None)):  # as two back ends may agree
            raise got.error
    if difference := first_difference(got, want, rounding, memory=memory):
        raise AssertionError(difference.detail) from getattr(got, "error", None)


def assert_same_calls(compiled, eager, calls, rounding=LAST_DIGITS, *, raises=(), observe=observe):
    """Each call does the same to both. If all of them raise, `raises` must name the errors."""
    __tracebackhide__ = True
    outcomes = []
    for arguments in calls:
        got, want = observe(compiled, arguments), observe(eager, arguments)
        try:
            assert_same(got, want, rounding)
        except AssertionError as failure:
            failure.add_note(f"for the arguments {arguments!r}"[:500])
            raise
        outcomes.append(want)
    assert_some_call_returns(outcomes, raises)


def assert_some_call_returns(outcomes, raises=()):
    """A slip in a case makes it raise alike on both sides, and so would pass for agreement."""
    assert outcomes, "the case has no calls"
    errors = [outcome.error for outcome in outcomes]
    unexpected = [error for error in errors if not isinstance(error, raises)]
    if unexpected and all(error is not None for error in errors):
        raise AssertionError(f"every call raises, as with {unexpected[0]!r}") from unexpected[0]


def _differences(got, want, path, rounding, mutable, seen):
    """The first is the only one to rely on. Also lists the pairs of mutable parts in `mutable`."""

    def differs(kind, show):
        detail = f"{path or 'the value'} is {show(got)}, where eager has {show(want)}"
        return Difference(kind, detail)

    if type(got) is not type(want):
        yield differs("type", lambda value: f"{reprlib.repr(value)} of {type(value)}")
    if isinstance(want, Outcome) and type(got.error) is not type(want.error):
        names = ["nothing" if o.error is None else type(o.error).__name__ for o in (got, want)]
        yield differs("raises {} for {}".format(*names), lambda o: f"raising {o.error!r}")
    if _is_array(want) or isinstance(want, list | dict | set | deque):
        mutable.append((path, got, want))
    if (id(got), id(want)) in seen or isinstance(want, BaseException):
        return
    parts = parts_of(want)
    if _is_array(want) or isinstance(want, np.generic | float | complex):
        for kind, fact in (("type", _dtype), ("shape", np.shape)):
            if fact(got) != fact(want):
                yield differs(kind, lambda value: f"of {fact(value)}")
        if parts is None:
            exact = Rounding(0, signs_zeros=rounding.signs_zeros)
            yield from _elements(got, want, path, rounding if rounding.under in path else exact)
    elif parts is None and got is not want and got != want:
        yield differs("value", repr)
    if parts is not None:
        others = parts_of(got) or {}
        if list(others) != list(parts):
            is_sequence = isinstance(want, list | tuple | deque)
            yield differs("length" if is_sequence else "keys", reprlib.repr)
        inside = seen | {(id(got), id(want))}
        for step, part in parts.items():
            yield from _differences(others[step], part, path + step, rounding, mutable, inside)


def parts_of(value):
    """What a container or a plain object holds, by the step that reaches it. None for a leaf."""
    if isinstance(value, Mapping):
        return {f"[{key!r}]": item for key, item in value.items()}
    if isinstance(value, list | tuple | deque):
        return {f"[{index}]": item for index, item in enumerate(value)}
    if isinstance(value, set | frozenset):
        return {f"{{{item!r}}}": item for item in sorted(value, key=repr)}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {str(list(index)): item for index, item in np.ndenumerate(value)}
    if isinstance(value, np.random.Generator):
        return {".state": value.bit_generator.state}
    if isinstance(value, random.Random):
        return {".state": value.getstate()}
    if isinstance(value, np.random.RandomState):
        return {".state": value.get_state(legacy=False)}
    if _is_array(value) or callable(value) or isinstance(value, type(sys)):
        return None
    if dataclasses.is_dataclass(value):
        return {f".{field.name}": getattr(value, field.name) for field in dataclasses.fields(value)}
    if type(value).__eq__ is object.__eq__ and hasattr(value, "__dict__"):
        return {f".{name}": item for name, item in sorted(vars(value).items())}
    return None


def _arrays_in(value, seen=frozenset()):
    if _is_array(value):
        yield value
    elif id(value) not in seen:
        inside = seen | {id(value)}
        for part in (parts_of(value) or {}).values():
            yield from _arrays_in(part, inside)


def _is_tensor(value):
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _is_array(value):
    return isinstance(value, np.ndarray) or _is_tensor(value)


def _dtype(value):
    return (
        (value.dtype, value.device, value.layout) if _is_tensor(value) else np.asarray(value).dtype
    )


def as_array(value):
    """The elements of a tensor or a number. bfloat16, which NumPy lacks, is widened."""
    if not _is_tensor(value):
        return np.asarray(value)
    is_bfloat = value.dtype == sys.modules["torch"].bfloat16
    return (value.float() if is_bfloat else value).to_dense().numpy(force=True)


def _equal(got, want):
    if want.dtype.kind == "c":
        return _equal(got.real, want.real) & _equal(got.imag, want.imag)
    return (got == want) | ((got != got) & (want != want))


def _elements(got, want, path, rounding):
    limits = sys.modules["torch"].finfo if _is_tensor(want) else np.finfo
    dtype = want.dtype if _is_tensor(want) else _dtype(want)
    got, want = as_array(got), as_array(want)
    same = _equal(got, want)
    if want.dtype.kind == "f" and rounding.signs_zeros and not rounding.units:
        same &= (want != 0) | (np.signbit(got) == np.signbit(want))
    if want.dtype.kind in "fc" and rounding.units and not same.all():
        same = rounding.covers(got, want, float(limits(dtype).eps))
    if not same.all():
        index = np.unravel_index(np.argmin(same), want.shape)
        place = path + (str(list(map(int, index))) if index else "") or "the value"
        count = f" ({np.count_nonzero(~same)} of {want.size} differ)" if index else ""
        yield Difference("value", f"{place} is {got[index]}, where eager has {want[index]}{count}")


def _sharing(mutable):
    if len(mutable) > _MOST_PARTS_PAIRED:  # A long list is checked at both ends.
        mutable = mutable[: _MOST_PARTS_PAIRED // 2] + mutable[-_MOST_PARTS_PAIRED // 2 :]
    for (first, *these), (second, *those) in itertools.combinations(mutable, 2):
        got, want = map(_relation, these, those)
        if got != want:
            detail = f"{first} and {second} are {got}, where eager has them {want}"
            yield Difference(f"{got} for {want}", detail)


def _relation(first, second):
    if first is second:
        return "one object"
    if all(_is_tensor(t) and t.numel() and not t.is_sparse for t in (first, second)):
        overlap = first.untyped_storage().data_ptr() == second.untyped_storage().data_ptr()
    else:
        are_arrays = isinstance(first, np.ndarray) and isinstance(second, np.ndarray)
        overlap = are_arrays and np.shares_memory(first, second)
    return "overlapping" if overlap else "apart"


def _layouts(mutable):
    for path, *pair in mutable:
        if _is_array(pair[0]):
            got, want = map(_layout, pair)
            for kind in (kind for kind in want if got[kind] != want[kind]):
                detail = f"{path or 'the value'} has {kind} {got[kind]}, and eager's {want[kind]}"
                yield Difference(kind, detail)


def _layout(array):
    if _is_tensor(array):
        return {"requires_grad": array.requires_grad, "strides": array.to_dense().stride()}
    # NumPy leaves open the strides of an empty array, and of an axis of length 1.
    strides = [step for step, size in zip(array.strides, array.shape) if size > 1 and array.size]
    return {"writeable": _is_writeable(array), "strides": strides}


def _is_writeable(array):
    with warnings.catch_warnings(action="ignore"):  # A view from `np.broadcast_arrays` warns.
        return array.flags.writeable
