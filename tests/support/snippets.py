"""Runs a line of code eagerly and compiled, and compares everything that the promise covers."""

import ast
import copy
import itertools
import linecache
import math
import operator
import textwrap
import warnings
from functools import cache
from unittest import mock

import numpy as np
from scipy import fft, linalg, ndimage, special, stats

import vitrify
from vitrify import ops
from vitrify.api import dispatch, entries
from vitrify.ir import INT_MAX, INT_MIN, ArrayType, verify
from vitrify.signature.guards import History

MODULES = {
    "np": np,
    "math": math,
    "operator": operator,
    "special": special,
    "fft": fft,
    "stats": stats,
    "linalg": linalg,
    "ndimage": ndimage,
}
_numbers = itertools.count()


def names_in(code):
    return {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}


@cache
def define(code, parameters):
    """A function with this body. One that is a single expression returns it."""
    is_expression = [type(node) for node in ast.parse(code).body] == [ast.Expr]
    body = textwrap.indent("return " * is_expression + code, "    ")
    source = f"def case({', '.join(parameters)}):\n{body}\n"
    name = f"<case {next(_numbers)}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    namespace = dict(MODULES)
    exec(compile(source, name, "exec"), namespace)
    return namespace["case"]


class OpenHistory(History):
    """As if every size and int had changed before, so that all of them stay open."""

    def distinct_values(self, label, value):
        return 2 if type(value) is not str else 1

    def widened(self, label, seen):
        return ArrayType(seen.dtype, (None,) * len(seen.shape))


def duplicate(value):
    """A copy with the same strides, made from a copy of the memory it views."""
    if not isinstance(value, np.ndarray) or value.base is None or not value.size:
        return copy.deepcopy(value)
    offset = value.ctypes.data - value.base.ctypes.data
    memory = value.base.ravel("K").copy()
    return np.ndarray(value.shape, value.dtype, memory, offset, value.strides)


def _outcome(function, values):
    values = [duplicate(value) for value in values]
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            return function(*values), values
        except Exception as error:
            return error, values


def assert_same(actual, expected, place="result"):
    assert type(actual) is type(expected), f"{place}: {actual!r} is not {expected!r}"
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected), place
        for position, pair in enumerate(zip(actual, expected)):
            assert_same(*pair, f"{place}[{position}]")
    elif isinstance(expected, np.ndarray | np.generic | float | complex):
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), place
        if expected.dtype.kind in "fc":
            tolerance = 100 * np.finfo(expected.dtype).eps
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=0).clip(0, 1e4)
            np.testing.assert_allclose(
                actual, expected, tolerance, tolerance * scale, err_msg=place
            )
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=place)
    elif not isinstance(expected, Exception):
        assert actual == expected, place


def _arrays(result):
    if isinstance(result, tuple | list):
        return [array for item in result for array in _arrays(item)]
    return [result] if isinstance(result, np.ndarray) else []


def strides_of(array):
    """Those that decide which elements lie side by side."""
    return [step for step, size in zip(array.strides, array.shape) if size > 1 and array.size]


def _sharing(result, arguments):
    """For each array of the result: its strides, if it is writable, and the arguments it views."""
    return [
        (
            strides_of(array),
            array.flags.writeable,
            [np.shares_memory(array, other) for other in _arrays(arguments)],
        )
        for array in _arrays(result)
    ]


def host_calls(graph):
    return [node for node in graph.body.walk() if node.op is ops.HOST]


def _has_big_int(result):
    if isinstance(result, tuple):
        return any(map(_has_big_int, result))
    return type(result) is int and not INT_MIN <= result <= INT_MAX


def compare_on(code, calls, is_open=True, backend="reference"):
    """Assert that each call does what it does eagerly, and give the first graph compiled."""
    parameters = tuple(name for name in calls[0] if name in names_in(code))
    function = define(code, parameters)
    compiled = vitrify.to_static(function, backend=backend)
    if is_open:
        compiled._dispatcher.history = OpenHistory()
    graphs = []

    def verified(graph, backend):
        verify(graph)
        graphs.append(graph)
        return entries.compile_graph(graph, backend)

    for arguments in calls:
        values = [arguments[name] for name in parameters]
        expected, expected_arguments = _outcome(function, values)
        with mock.patch.object(dispatch, "compile_graph", verified):
            actual, actual_arguments = _outcome(compiled, values)
        if isinstance(actual, vitrify.StagingError):
            raise actual
        if _has_big_int(expected) and isinstance(actual, OverflowError):
            continue
        assert_same(actual, expected, f"{code} of {values}"[:200])
        assert_same(actual_arguments, expected_arguments, "arguments")
        assert _sharing(actual, actual_arguments) == _sharing(expected, expected_arguments)
    return graphs[0]


def compare(code, arguments, is_open=False, backend="reference"):
    return compare_on(code, [arguments], is_open, backend)
