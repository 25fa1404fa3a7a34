"""The table of rules as a whole, the programs that common code gives, and what is never staged."""

import functools
import inspect
import subprocess
import sys
from pathlib import Path

import functions_page
import numpy as np
import pytest
from frontends.numpy.tables import ARGUMENTS
from support import to_static
from support.snippets import compare

import vitrify
from vitrify.frontends.numpy import LIBRARY
from vitrify.frontends.numpy.core.registry import RULES
from vitrify.library_calls import signature_of
from vitrify.ops.releases import numpy_since

ARRAY_API = """
    arange asarray empty empty_like eye full full_like linspace meshgrid ones ones_like tril triu
    zeros zeros_like astype can_cast result_type abs acos acosh add asin asinh atan atan2 atanh
    bitwise_and bitwise_left_shift bitwise_invert bitwise_or bitwise_right_shift bitwise_xor ceil
    clip conj copysign cos cosh divide equal exp expm1 floor floor_divide greater greater_equal
    hypot imag isfinite isinf isnan less less_equal log log1p log2 log10 logaddexp logical_and
    logical_not logical_or logical_xor maximum minimum multiply negative nextafter not_equal
    positive pow real reciprocal remainder round sign signbit sin sinh square sqrt subtract tan
    tanh trunc take take_along_axis matmul matrix_transpose tensordot vecdot broadcast_arrays
    broadcast_to concat expand_dims flip moveaxis permute_dims repeat reshape roll squeeze stack
    tile unstack argmax argmin count_nonzero nonzero searchsorted where cumulative_prod
    cumulative_sum max mean min prod std sum var all any diff
"""


def test_the_array_api_is_native():
    assert [name for name in ARRAY_API.split() if getattr(np, name) not in RULES] == []


needs_signatures = pytest.mark.skipif(not numpy_since("2.4"), reason="NumPy has few signatures")


@needs_signatures
def test_the_manual_is_current():
    written = Path(__file__).parents[3] / "docs" / "functions.md"
    assert written.read_text(encoding="utf-8") == functions_page.page() + "\n"


def positional(function):
    parameters = signature_of(function).parameters.values()
    return [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


@needs_signatures
def test_rules_take_arguments_in_numpys_order():
    mismatched = [
        name
        for name, function in functions_page.native_functions()
        if LIBRARY.owns(function) and signature_of(function)
        for theirs, ours in zip(positional(function), positional(RULES[function]))
        if theirs.default is not inspect.Parameter.empty
        and theirs.kind is not theirs.POSITIONAL_ONLY
        and theirs.name != ours.name
    ]
    assert mismatched == []


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("x[n - 4, k]", "subtract load"),
        ("x[k, 1] = h", "store"),
        ("x[mask] = 0", "assign_masked"),
        ("x[mask]", "compress"),
        ("w[index]", "gather"),
        ("x[1:, k] += h", "index add assign"),
        ("x[:] = y", "assign"),
        ("x * 2 + h", "multiply add"),
        ("x ** 2", "multiply"),
        ("x ** 0.5", "sqrt"),
        ("x.sum(axis=0)", "reduce"),
        ("np.dot(v, v)", "matmul"),
        ("np.zeros((n, 2))", "full"),
        ("np.sqrt(2.0) * np.finfo(float).eps + np.prod((2, 3))", ""),
        ("n // 2", "floor_divide"),
    ],
)
def test_common_code_is_lean(code, expected):
    names = [node.op.name for node in compare(code, ARGUMENTS, is_open=True).body.walk()]
    assert names == expected.split()


def test_an_array_made_from_constants_is_new_on_every_run():
    @to_static(backend="reference")
    def bump(x):
        table = np.cumsum([1.0, 2.0])
        table += x
        return table

    assert bump(1.0).tolist() == bump(1.0).tolist() == [2.0, 4.0]


def test_staging_draws_no_random_number():
    draw = to_static(lambda x: x + np.random.normal(size=3), backend="reference")
    np.random.seed(3)
    expected = np.random.normal(size=3)
    np.random.seed(3)
    assert draw(np.zeros(3)).tolist() == expected.tolist()


def test_errstate_is_transparent_unless_it_has_an_effect():
    @np.errstate(divide="ignore")
    def quiet(x):
        with np.errstate(all="ignore"):
            return 1 / x

    def loud(x):
        with np.errstate(divide="raise"):
            return 1 / x

    assert to_static(quiet, backend="reference")(np.zeros(1)).tolist() == [np.inf]
    with pytest.raises(vitrify.StagingError, match="errstate"):
        to_static(loud, backend="reference")(np.zeros(1))


@pytest.mark.parametrize(
    "code",
    [
        "x.base",
        "x.resize(2)",
        "x.setflags(write=False)",
        "x.flags.writeable = False",
        "x.dtype = int",
    ],
)
def test_what_compiled_code_would_miss_is_refused(code):
    with pytest.raises(vitrify.StagingError, match="(?i)compiled"):
        compare(code, ARGUMENTS)


def test_a_wrapper_that_copies_numpys_name_is_the_users():
    assert LIBRARY.owns(np.linalg.norm) and LIBRARY.owns(np.ndarray.sum)
    assert not LIBRARY.owns(functools.wraps(np.linalg.norm)(lambda x: x))


def test_scipy_is_not_imported():
    code = "import sys, vitrify.frontends.numpy; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
