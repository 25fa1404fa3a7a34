"""A write that NumPy deprecates, to a view from `np.broadcast_arrays`, is made with its warning."""

import warnings

import numpy as np
import pytest
from support import assert_same, to_static
from support.snippets import define

pytestmark = pytest.mark.parametrize("backend", ["reference", None])
STRETCH = "a, _ = np.broadcast_arrays(x, np.ones((2, 1)))\n"


def stretched():
    return np.broadcast_arrays(np.zeros(3), np.ones((2, 1)))[0]


@pytest.mark.parametrize(
    ("code", "make"),
    [
        (STRETCH + "a[0, 0] = 5", lambda: np.zeros(3)),
        (STRETCH + "(a[1:] if x[0] < 1 else a).T[0] += 5", lambda: np.zeros(3)),
        (STRETCH + "a += 5", lambda: np.zeros(3)),
        ("x += 5", stretched),
        ("x[x == 0] = 5", stretched),
        ("x.reshape(2, 1, 3)[[0]] = 5", stretched),
        ("for i in range(2):\n    x[i, 0] += 5", stretched),
    ],
)
def test_it_is_written_with_a_warning(code, make, backend):
    function, arrays = define(code, ("x",)), (make(), make())
    for run, x in zip((to_static(function, backend=backend), function), arrays):
        with pytest.warns(DeprecationWarning):
            run(x)
    assert_same(*arrays)


def test_as_an_error_the_warning_stops_the_write(backend):
    function, x = to_static(define("x[0] = 5", ("x",)), backend=backend), stretched()
    with warnings.catch_warnings(action="error"), pytest.raises(DeprecationWarning):
        function(x)
    assert not x.any()


def test_a_view_that_is_made_writable_is_written(backend):
    function, arrays = define("x[0] += 5", ("x",)), (stretched(), stretched())
    for run, x in zip((to_static(function, backend=backend), function), arrays):
        x.flags.writeable = True
        run(x)
    assert_same(*arrays)


def test_a_returned_view_goes_on_warning(backend):
    row = to_static(define("x[0]", ("x",)), backend=backend)(stretched())
    with pytest.warns(DeprecationWarning):
        row[0] = 5
