"""All that one call did, and the first way in which two such records differ.

Comparison is exact, except that zeros have no sign (regrouped sums and `max` do not keep it) and
under two keys of a returned dict:

    "rounded"   floats may differ by a few roundings
    "common"    a Python int may have become the type that another path gives its variable
"""

import contextlib
import io
import itertools
import warnings
from dataclasses import dataclass

import numpy as np

ROUNDINGS = 256  # in units of the dtype's epsilon; NumPy's own sums along an axis lose this much


@dataclass
class Outcome:
    error: Exception | None
    state: dict  # the result, the arguments and the memory around them, globals, what was printed


@dataclass(frozen=True)
class Difference:
    kind: str
    detail: str


def observe(function, namespace, call):
    """Make one of a program's calls. `namespace` holds the globals of `function`."""
    namespace.get("reset", lambda: None)()
    arguments = namespace["CALLS"][call]()
    result = error = None
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()) as out:
        try:
            result = function(*arguments)
        except Exception as raised:
            error = raised
    state = {
        "result": result,
        "arguments": arguments,
        "buffers": [getattr(argument, "base", None) for argument in arguments],
        "globals": {k: v for k, v in sorted(namespace.items()) if k.isupper() and k != "CALLS"},
        "printed": out.getvalue(),
    }
    return Outcome(error, state)


def first_difference(expected, actual):
    if type(expected.error) is not type(actual.error):
        names = [type(o.error).__name__ if o.error else "nothing" for o in (actual, expected)]
        detail = f"{actual.error!r}, where eager has {expected.error!r}"
        return Difference("raises {} for {}".format(*names), detail)
    mutable = []
    found = _differences(expected.state, actual.state, "", mutable)
    return next(itertools.chain(found, _sharing_differences(mutable), _layouts(mutable)), None)


def _differences(expected, actual, path, mutable):
    """Also lists the pairs of mutable objects in `mutable`."""

    def differs(kind, show=repr):
        return Difference(kind, f"{path} is {show(actual)}, where eager has {show(expected)}")

    if "['common']" in path and type(expected) is int and isinstance(actual, float | np.number):
        expected = type(actual)(expected)
    if type(expected) is not type(actual):
        yield differs("type", type)
        return
    if isinstance(expected, np.ndarray | list | dict):
        mutable.append((path, expected, actual))
    if isinstance(expected, dict):
        if list(expected) != list(actual):
            yield differs("keys", list)
        for key in expected:
            yield from _differences(expected[key], actual[key], f"{path}[{key!r}]", mutable)
    elif isinstance(expected, list | tuple):
        if len(expected) != len(actual):
            yield differs("length", len)
        for index, pair in enumerate(zip(expected, actual)):
            yield from _differences(*pair, f"{path}[{index}]", mutable)
    elif isinstance(expected, np.ndarray | np.generic | float | complex):
        if np.result_type(expected) != np.result_type(actual):
            yield differs("type", np.result_type)
        if np.shape(expected) != np.shape(actual):
            yield differs("shape", np.shape)
        if not _are_equal(np.asarray(expected), np.asarray(actual), "['rounded']" in path):
            yield differs("value")
        if isinstance(expected, np.ndarray) and expected.flags.writeable != actual.flags.writeable:
            yield differs("writeable", lambda array: f"writeable={array.flags.writeable}")
    elif expected != actual:
        yield differs("value")


def _are_equal(expected, actual, may_round):
    if not may_round or expected.dtype.kind not in "fc":
        return np.array_equal(expected, actual, equal_nan=True)
    tolerance = ROUNDINGS * np.finfo(expected.dtype).eps
    return np.allclose(actual, expected, tolerance, tolerance, equal_nan=True)


def _sharing_differences(mutable):
    # A long list is checked at both ends, which keeps the number of pairs small.
    mutable = mutable if len(mutable) <= 40 else mutable[:20] + mutable[-20:]
    for (first, *these), (second, *those) in itertools.combinations(mutable, 2):
        expected, actual = map(_relation, these, those)
        if expected != actual:
            detail = f"{first} and {second} are {actual}, where eager has them {expected}"
            yield Difference(f"{actual} for {expected}", detail)


def _layouts(mutable):
    for path, *pair in mutable:
        if isinstance(pair[0], np.ndarray) and pair[0].size:
            expected, actual = ([s for s, n in zip(a.strides, a.shape) if n > 1] for a in pair)
            if expected != actual:
                yield Difference("strides", f"{path} has {actual}, where eager has {expected}")


def _relation(first, second):
    if first is second:
        return "one object"
    are_arrays = isinstance(first, np.ndarray) and isinstance(second, np.ndarray)
    return "overlapping" if are_arrays and np.shares_memory(first, second) else "apart"
