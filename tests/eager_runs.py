"""Compares a function that is made static with the function itself."""

import warnings

import numpy as np

import vitrify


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
    """One program runs all the cases. Errors, results and written arguments must agree."""
    program = program_for(function, *cases[0], is_open=is_open)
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
