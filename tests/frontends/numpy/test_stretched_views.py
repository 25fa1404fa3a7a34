"""A write that NumPy deprecates, to a view from `np.broadcast_arrays`, is refused."""

import numpy as np
import pytest
from support import assert_same, to_static
from support.snippets import define

import vitrify

pytestmark = pytest.mark.parametrize("backend", ["reference", None])
STRETCH = "a, _ = np.broadcast_arrays(x, np.ones((2, 1)))\n"


def stretched():
    return np.broadcast_arrays(np.zeros(3), np.ones((2, 1)))[0]


@pytest.mark.parametrize(
    ("code", "make"),
    [
        (STRETCH + "a[0, 0] = 5", lambda: np.zeros(3)),
        (STRETCH + "(a[1:] if x[0] < 1 else a).T[0] += 5", lambda: np.zeros(3)),
        ("x[x == 0] = 5", stretched),
        ("x.reshape(2, 1, 3)[[0]] = 5", stretched),
        ("for i in range(3):\n    x[0, i] = 5", stretched),
    ],
)
def test_it_is_refused_where_eager_warns(code, make, backend):
    function, x = define(code, ("x",)), make()
    with pytest.warns(DeprecationWarning):
        function(make())
    with pytest.raises(vitrify.StagingError, match="stretched") as refusal:
        to_static(function, backend=backend)(x)
    assert refusal.value.location.text == code.splitlines()[-1].strip()
    assert not x.any()


@pytest.mark.parametrize("handler", ["except Exception:\n    pass", "except:\n    raise KeyError"])
def test_no_handler_hides_the_refusal(handler, backend):
    function = define("try:\n    x[0] = 5\n" + handler, ("x",))
    with pytest.raises(vitrify.StagingError, match="stretched"):
        to_static(function, backend=backend)(stretched())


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
