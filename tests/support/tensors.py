"""Compares static PyTorch code with its eager self."""

import functools

import pytest
import torch

from support import comparison
from support.cases import BACKENDS, as_calls, host_calls
from support.strict import to_static


def noise(*shape, seed=0, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


SAMPLES = (noise(3, 4) + 3, noise(3, 4, seed=1) - 3, noise(5, 4, seed=2), noise(1, 4, seed=3))

# Fused ops round in their own way, and `.item()` hands that on to Python's floats.
FUSED = comparison.Rounding(256, terms=4, epsilon=torch.finfo(torch.float32).eps)
assert_same = functools.partial(comparison.assert_same, rounding=FUSED)


def observe(function, arguments):
    """The outcome of a call, with the next random draw."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(7)
        return comparison.observe(function, arguments, outside=lambda: torch.rand(1))


def assert_same_calls(compiled, eager, calls, raises=(), rounding=FUSED):
    comparison.assert_same_calls(
        compiled, eager, as_calls(calls), rounding, raises=raises, observe=observe
    )


def check(function, calls, backend=None, host=False, raises=()):
    static = to_static(function, backend=backend)
    assert_same_calls(static, function, calls, raises, comparison.EXACT if backend else FUSED)
    assert host or host_calls(static.program(*as_calls(calls)[0])) == []
    return static


def case(*calls, **options):
    """Make a test that the function, compiled, does what it does eagerly on these arguments."""

    def make_test(function):
        @pytest.mark.parametrize("backend", BACKENDS)
        def test(backend):
            check(function, calls or SAMPLES, backend, **options)

        return test

    return make_test
