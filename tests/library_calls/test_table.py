"""Each row is true of the real function, and each back end's form belongs to a row."""

import logging
import random
import statistics
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from library_calls.real_calls import check
from support import to_static
from support.snippets import compare

from vitrify import ir
from vitrify.backends.native.library.forms import FORMS
from vitrify.backends.onnx import library_calls as onnx_calls
from vitrify.library_calls import ROWS, Always, Does, find, table


def is_typed(row):
    return row.rule is not None or isinstance(row.function, np.ufunc)


@pytest.mark.parametrize("module", sorted({row.module for row in ROWS.values()}))
def test_type_rules_agree_with_real_calls(module):
    unconfirmed, wrong = [], []
    for row in ROWS.values():
        if row.module == module and is_typed(row) and not isinstance(row.rule, Always):
            confirmed, contradictions = check(row, range(100 if row.rule else 20))
            wrong += contradictions[:3]
            is_blind = row.signature is None and module == "numpy"  # as C functions before 2.4 are
            if not (confirmed or is_blind or check(row, range(100, 600))[0]):
                unconfirmed.append(row.name)
    assert wrong == []
    assert unconfirmed == []


def test_each_row_is_found_by_its_function():
    assert [name for name, row in ROWS.items() if find(row.function) is None] == []


def test_no_saved_row_draws_or_reaches_outside():
    outside = Does.DRAW | Does.LOG | Does.IO
    assert [row.name for row in ROWS.values() if row.is_saved and row.does & outside] == []


@pytest.mark.parametrize("forms", [[ROWS[name] for name in FORMS], onnx_calls.FORMS])
def test_no_form_is_stray(forms):
    """A back end never gets to use its form of a call whose result is opaque."""
    assert [row.name for row in forms if not is_typed(row)] == []


def test_a_function_that_was_patched_in_has_no_row():
    with mock.patch("statistics.covariance"), mock.patch.dict(ROWS):
        table.Namespace("statistics").add("| covariance")
        assert find(statistics.covariance) is None


def test_the_table_imports_no_library():
    code = (
        "import sys, numpy; before = set(sys.modules); from vitrify.library_calls import find;"
        "find(numpy.sort); find(id); new = set(sys.modules) - before;"
        "sys.exit(any(name.startswith(('scipy', 'numpy.random', 'numpy.fft')) for name in new))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_staging_calls_no_function_to_learn_its_type():
    with mock.patch("numpy.linalg._umath_linalg.inv") as routine:
        to_static(lambda a: np.linalg.inv(a) * 2).program(np.eye(2))
    routine.assert_not_called()


@pytest.mark.parametrize(
    "code",
    ["np.unique(x, True)", "np.median([e for e in x if e > 0])", "np.sort(a=x, axis=None)"],
)
def test_arguments_are_bound_as_the_function_binds_them(code):
    graph = compare(code, {"x": np.array([3.0, 1.0, 3.0])}, is_open=True)
    assert ir.OBJECT not in [result.type for result in graph.body.results]


def test_pythons_draws_follow_the_stream():
    @to_static(backend="reference")
    def draw(n):
        return random.random() + random.randint(1, n) + random.gauss(mu=0.0, sigma=n)

    random.seed(0)
    expected = draw.__wrapped__(5)
    random.seed(0)
    assert draw(5) == expected


def test_a_method_added_to_loggers_is_judged_by_its_code(monkeypatch):
    monkeypatch.setattr(logging.Logger, "info_level", lambda self: self.level, raising=False)
    logger = logging.Logger("own", level=7)
    assert to_static(lambda x: x + logger.info_level(), backend="reference")(1.0) == 8.0
