import numpy as np

import vitrify


class Dispatcher:
    """Stands for a function under `njit`."""

    __module__, __name__ = "numba.core.registry", "helper"
    __call__ = staticmethod(abs)


helper = Dispatcher()


def test_a_helper_under_njit_is_pointed_out():
    def total(x):
        result = 0.0
        for value in x:
            result += helper(value)
        return result

    assert "Remove Numba's decorator" in vitrify.to_static(total).explain(np.ones(300))
