"""Runs a line of code eagerly and compiled, and compares the two."""

import ast
import builtins
import itertools
import linecache
import math
import operator
import re
import textwrap
from functools import cache
from unittest import mock

import numpy as np
from scipy import fft, linalg, ndimage, special, stats

from support.comparison import LAST_DIGITS, assert_same_calls, observe
from support.strict import to_static
from vitrify import ops
from vitrify.api import dispatch
from vitrify.api.calls import entries
from vitrify.ir import INT_MAX, INT_MIN, ArrayType, verify
from vitrify.signature.history import History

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
# How NumPy rejects a dtype or a value, in a sweep that tries them all.
REJECTIONS = (TypeError, ValueError, OverflowError)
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


def host_calls(graph):
    return [node for node in graph.body.walk() if node.op is ops.HOST]


def _has_big_int(result):
    if isinstance(result, tuple):
        return any(map(_has_big_int, result))
    return type(result) is int and not INT_MIN <= result <= INT_MAX


def compare_on(code, calls, is_open=True, backend="reference", raises=(), rounding=LAST_DIGITS):
    """Assert that each call does what it does eagerly, and give the first graph compiled.

    Code that is meant to raise on every call ends with a comment such as `# raises IndexError`.
    """
    raises += tuple(getattr(builtins, name) for name in re.findall(r"# raises (\w+)", code))
    parameters = tuple(name for name in calls[0] if name in names_in(code))
    function = define(code, parameters)
    compiled = to_static(function, backend=backend)
    if is_open:
        compiled._dispatcher.history = OpenHistory()
    graphs = []

    def verified(graph, backend, sample):
        verify(graph)
        graphs.append(graph)
        return entries.compile_graph(graph, backend, sample)

    def overflows(values):
        """Compiled code may raise OverflowError where a Python int outgrows 64 bits."""
        is_big = _has_big_int(observe(function, values).result)
        return is_big and isinstance(observe(compiled, values).error, OverflowError)

    calls = [tuple(arguments[name] for name in parameters) for arguments in calls]
    with mock.patch.object(dispatch, "compile_graph", verified):
        calls = list(itertools.filterfalse(overflows, calls))
        assert_same_calls(compiled, function, calls, rounding, raises=raises)
    return graphs[0]


def compare(code, arguments, is_open=False, backend="reference", **options):
    return compare_on(code, [arguments], is_open, backend, **options)
