"""The number of times that a function is staged does not grow with the number of its parts."""

from unittest import mock

import numpy as np
import pytest
from support.snippets import compare, host_calls

from vitrify.signature.guards import Guards

GROWTHS = {
    "loops": "a{n} = []\nfor e in x: a{n}.append(e * {n})",
    "branches": "a{n} = [x[0]]\nif x[{n} % 3] > 0: a{n}.append(x[1])",
    "a chain": "a{n} = [e + 1 for e in a{previous}]",
    "a chain of arrays": "a{n} = [e + 1 for e in np.array(a{previous})]",
    "widening": "a{n}, t = [], 0\nfor e in x: a{n}.append(t); t += e\na{n} = a{n}[1:]",
    "nested loops": "a{n} = []\nfor e in x:\n    for g in x:\n        if e > g: a{n} += [e - g]",
    "in a dict": "d = dict(k=[])\nfor e in x: d['k'].append(e)\na{n} = d['k']",
}


LATE_NEEDS = {
    "unrolled loops": "a{n} = x\nfor k in range(2): a{n} = a{n} + {{'w0': 1, 'w1': 2}}[f'w{{k}}']",
    "nested unrolled loops": (
        "a{n} = [x]\nfor k in range(2):\n    for j in range(k + 1):\n"
        "        a{n}.append([np.sin, np.cos][{{'0': 0, '1': 1}}[str(j)]](a{n}[-1]))"
    ),
    "saved variables": (
        "a{n} = 0.5\ntry:\n    a{n} = x[0]\n    a{n} = x[int(a{n}) * {n}]\n"
        "except IndexError:\n    a{n} = -a{n}"
    ),
}


def attempts(growth, count, host=False):
    steps = [growth.format(n=n, previous=n - 1) for n in range(1, count + 1)]
    results = ", ".join(f"a{n}" for n in range(1, count + 1))
    code = "\n".join(["a0 = [e for e in x]", *steps, f"return {results}"])
    with mock.patch.object(Guards, "__init__", autospec=True, side_effect=Guards.__init__) as made:
        graph = compare(code, {"x": np.array([1.0, -2.0, 3.0])}, is_open=True)
    assert host or not host_calls(graph)
    return made.call_count


@pytest.mark.parametrize("growth", GROWTHS.values(), ids=GROWTHS)
def test_more_lists_take_no_more_attempts(growth):
    assert attempts(growth, 12) == attempts(growth, 3)


@pytest.mark.parametrize("need", LATE_NEEDS.values(), ids=LATE_NEEDS)
def test_more_loops_and_handlers_take_no_more_attempts(need):
    matches_errors = "except" in need
    assert attempts(need, 20, host=matches_errors) == attempts(need, 8, host=matches_errors)
