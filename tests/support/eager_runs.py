"""Compares a function that is made static with the function itself."""

import re
import warnings
from dataclasses import replace

import numpy as np

import vitrify
from vitrify import ir
from vitrify.backends import native


def _outcome(function, case):
    inputs = [x.copy("K") if isinstance(x, np.ndarray) else x for x in case]
    try:
        with warnings.catch_warnings(action="ignore"):
            results = function(*inputs)
    except (ValueError, IndexError) as error:
        return type(error), inputs
    return None, [*inputs, *_leaves(results)]


def _leaves(result):
    if isinstance(result, tuple | list):
        return [leaf for item in result for leaf in _leaves(item)]
    return [] if result is None else [result]


def program_for(function, *case, is_open=False):
    def spec(x):
        is_array = isinstance(x, np.ndarray)
        return vitrify.InputSpec((None,) * x.ndim, x.dtype) if is_open and is_array else x

    return vitrify.to_static(function).program(*map(spec, case))


def op_names(function, *case):
    return [node.op.name for node in program_for(function, *case).optimized()._graph.body.walk()]


def assert_like_eager(function, *cases, is_open=False):
    """Errors, results and written arguments must agree. One open program runs all the cases."""
    program = (
        program_for(function, *cases[0], is_open=True) if is_open else vitrify.to_static(function)
    )
    for case in cases:
        (error, got), (wanted_error, wanted) = _outcome(program, case), _outcome(function, case)
        assert error == wanted_error
        for mine, theirs in zip(got, wanted, strict=True):
            assert type(mine) is type(theirs)
            mine, theirs = np.asarray(mine), np.asarray(theirs)
            if theirs.dtype.kind in "fc":
                slack = 200 * np.finfo(theirs.dtype).eps
                np.testing.assert_allclose(mine, theirs, rtol=slack, atol=slack, strict=True)
            else:
                np.testing.assert_array_equal(mine, theirs, strict=True)


def c_ordered_graph(function, *case):
    graph = program_for(function, *case)._graph
    for parameter in graph.body.parameters:
        if isinstance(parameter.type, ir.ArrayType):
            parameter.type = replace(parameter.type, contiguous=True)
    return graph


def llvm_ir(function, *case):
    return native.optimised_ir(c_ordered_graph(function, *case))


def kernel_count(function, *case):
    """How many different loop nests the program has, tiny ones aside."""
    return len(re.findall(r'^define .*@"?kernel\.', llvm_ir(function, *case), re.MULTILINE))
