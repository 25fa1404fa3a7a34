import numpy as np
import pytest
from scipy import special

import vitrify

INF = np.inf
EDGES = [[-INF, -INF, -INF], [INF, 1, INF], [np.nan, INF, 0], [-INF, 900, 900], [0, -40, -50]]
ARRAYS = [np.array(EDGES), np.arange(12.0).reshape(3, 4).T, np.ones((0, 3)), np.ones((2, 0))]
CALLS = [
    lambda x: special.logsumexp(x),
    lambda x: special.logsumexp(x, 1),
    lambda x: special.logsumexp(x, axis=0, keepdims=True),
    lambda x: special.softmax(x, axis=-1),
    lambda x: special.log_softmax(x, 1),
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", CALLS)
def test_edges_are_as_in_scipy(function, dtype):
    program = vitrify.to_static(function).program(vitrify.InputSpec((None, None), dtype))
    assert "scipy" not in str(program)
    for x in (each.astype(dtype) for each in ARRAYS):
        try:
            wanted = function(x)
        except (IndexError, ValueError) as error:
            with pytest.raises(type(error)):
                program(x)
        else:
            found = program(x)
            assert type(found) is type(wanted)
            np.testing.assert_allclose(found, wanted, rtol=16 * np.finfo(dtype).eps, strict=True)
