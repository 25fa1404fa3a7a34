"""Instances of subclasses of `list` are staged, whether made inside the function or outside."""

import numpy as np
import pytest
from support.cases import check

import vitrify


class Pipeline(list):
    def __call__(self, x):
        for step in self:
            x = step(x)
        return x

    def append(self, step):
        super().append(step)
        self.last = step


OUTSIDE = Pipeline([np.tanh, np.cumsum])
CALLS = [(np.arange(3.0),), (-np.arange(4.0),)]


@pytest.mark.parametrize("backend", [None, "reference"])
def test_one_made_inside(backend):
    def f(x):
        steps = Pipeline([np.sin])
        steps.append(np.exp)
        steps.extend(OUTSIDE)
        results = Pipeline()
        results.insert(0, steps(x))
        return results, len(steps), steps[-1] is np.cumsum, bool(Pipeline()), steps.last(x)

    check(f, CALLS, backend)


def test_one_from_outside_is_read_again_and_can_be_changed():
    own = Pipeline([np.tanh])
    static = vitrify.to_static(lambda x: own(x), fallback=False)
    np.testing.assert_allclose(static(CALLS[0][0]), np.tanh(CALLS[0][0]))
    own.append(np.exp)
    np.testing.assert_allclose(static(CALLS[0][0]), own(CALLS[0][0]))

    def grow(x):
        own.pop()
        return own(x)

    np.testing.assert_allclose(vitrify.to_static(grow)(CALLS[0][0]), np.tanh(CALLS[0][0]))
    assert own == [np.tanh]


def test_a_dict_with_optional_keys_goes_on_growing():
    def scaled(x, gain=1, shift=0, power=1):
        return (x * gain + shift) ** power

    def f(x):
        options = {}
        for name in ("gain", "shift"):
            if x.sum() > len(name) - 4:
                options[name] = x.max()
        options["power"] = 2
        return scaled(x, **options)

    check(f, CALLS, None)
