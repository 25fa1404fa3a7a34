"""The number of times that a function is staged does not grow with the number of its lists."""

from unittest import mock

import numpy as np
import pytest
from numpy_frontend.comparison import compare, host_calls

from vitrify.staging.guards import Guards

GROWTHS = {
    "loops": "a{n} = []\nfor e in x: a{n}.append(e * {n})",
    "branches": "a{n} = [x[0]]\nif x[{n} % 3] > 0: a{n}.append(x[1])",
    "a chain": "a{n} = [e + 1 for e in a{previous}]",
    "a chain of arrays": "a{n} = [e + 1 for e in np.array(a{previous})]",
    "widening": "a{n}, t = [], 0\nfor e in x: a{n}.append(t); t += e\na{n} = a{n}[1:]",
    "nested loops": "a{n} = []\nfor e in x:\n    for g in x:\n        if e > g: a{n} += [e - g]",
    "in a dict": "d = dict(k=[])\nfor e in x: d['k'].append(e)\na{n} = d['k']",
}


def attempts(growth, count):
    steps = [growth.format(n=n, previous=n - 1) for n in range(1, count + 1)]
    results = ", ".join(f"a{n}" for n in range(1, count + 1))
    code = "\n".join(["a0 = [e for e in x]", *steps, f"return {results}"])
    with mock.patch.object(Guards, "__init__", autospec=True, side_effect=Guards.__init__) as made:
        assert not host_calls(compare(code, {"x": np.array([1.0, -2.0, 3.0])}, is_open=True))
    return made.call_count


@pytest.mark.parametrize("growth", GROWTHS.values(), ids=GROWTHS)
def test_more_lists_take_no_more_attempts(growth):
    assert attempts(growth, 12) == attempts(growth, 3)
