"""Each call in the NumPy front end's table that exports, on edge values and on no values."""

import ast

import numpy as np
import pytest
from frontends.numpy.tables import ARGUMENTS, NATIVE, TYPED_HOST_CALLS, VARIED
from support import to_static
from support.comparison import LAST_DIGITS, observe
from support.onnx_runs import difference_of_run, runner
from support.snippets import define, names_in

from vitrify import InputSpec, StagingError

VALUES = [[0, -0.0, 1, -1, 2, 10, 1000, 0.5], [0, 1, -2, np.inf, -np.inf], [0, 1, -3, np.nan]]
UNSPECIFIED = ["np.argsort(x, axis=0)"]  # NumPy's order of ties


def expressions(line):
    match ast.parse(line).body:
        case [ast.Expr(ast.Tuple(items))]:
            return list(map(ast.unparse, items))
    return [line]


def calls_for(names):
    random = np.random.default_rng(0)
    fills = [lambda shape, pool=pool: np.array(random.choice(pool, shape)) for pool in VALUES]
    fills.append(lambda shape: np.ones([0 if size in (4, 7) else size for size in shape]))
    for fill in fills:
        yield {n: fill(ARGUMENTS[n].shape) if n in VARIED else ARGUMENTS[n] for n in names}


def differences(code):
    """None if the call does not export."""
    names = tuple(name for name in ARGUMENTS if name in names_in(code))
    function, calls = define(code, names), list(calls_for(names))
    specs = [
        InputSpec([None] * each.ndim, each.dtype) if isinstance(each, np.ndarray) else each
        for each in calls[0].values()
    ]
    try:
        model = to_static(function).program(*specs).to_onnx()
    except StagingError:
        return None
    run, found = runner(model), []
    for given in calls:
        want = observe(function, tuple(given.values()))
        try:
            outputs = run(*(given[port.name] for port in model.graph.input))
        except Exception as error:
            is_refused = "refusal at" in str(error)
            is_finite = all(np.isfinite(given[name]).all() for name in VARIED if name in given)
            is_refused |= not is_finite and ("fft" in code or "linalg" in code)
            found += [] if want.error or is_refused else [error]
        else:
            found.append(
                want.error or difference_of_run(outputs, given, want, LAST_DIGITS, merged=True)
            )
    return list(filter(None, found))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_what_exports_agrees_with_eager():
    codes = [code for line in NATIVE + TYPED_HOST_CALLS for code in expressions(line)]
    found = {code: differences(code) for code in codes if code not in UNSPECIFIED}
    assert {code: wrong for code, wrong in found.items() if wrong} == {}
    assert sum(wrong == [] for wrong in found.values()) > 500
