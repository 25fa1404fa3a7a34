"""Runs a function natively beside its eager self, and looks at the code that it became."""

import re
from dataclasses import replace

import numpy as np

import vitrify
from support.comparison import Rounding, assert_same_calls
from support.strict import to_static
from vitrify import ir
from vitrify.backends import native

# Long sums of terms of about unit size, which NumPy itself adds one by one along an axis.
LONG_SUMS = Rounding(200, terms=1)


def program_for(function, *case, is_open=False):
    def spec(x):
        is_array = isinstance(x, np.ndarray)
        return vitrify.InputSpec((None,) * x.ndim, x.dtype) if is_open and is_array else x

    return to_static(function).program(*map(spec, case))


def op_names(function, *case):
    return [node.op.name for node in program_for(function, *case).optimized()._graph.body.walk()]


def assert_like_eager(function, *cases, is_open=False, raises=(), rounding=LONG_SUMS):
    """With `is_open`, one program runs all the cases."""
    program = program_for(function, *cases[0], is_open=True) if is_open else to_static(function)
    assert_same_calls(program, function, cases, rounding, raises=raises)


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
