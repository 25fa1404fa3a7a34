"""Compares static PyTorch code with its eager self."""

import pytest
import torch

import support
import vitrify
from support import BACKENDS, host_calls


def noise(*shape, seed=0, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


SAMPLES = (noise(3, 4) + 3, noise(3, 4, seed=1) - 3, noise(5, 4, seed=2), noise(1, 4, seed=3))


def specs_for(calls):
    """One `InputSpec` for each argument, with the sizes that differ between calls left open."""
    specs = []
    for samples in zip(*calls, strict=True):
        sizes = zip(*(sample.shape for sample in samples), strict=True)
        shape = [size[0] if len(set(size)) == 1 else None for size in sizes]
        specs.append(vitrify.InputSpec(shape, samples[0].dtype))
    return specs


def assert_same(got, want):
    """Exactly: a program makes the calls that eager code makes."""
    assert type(got) is type(want)
    if isinstance(want, torch.Tensor):
        assert got.requires_grad == want.requires_grad
        torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True, check_stride=True)
    elif isinstance(want, dict):
        assert list(got) == list(want)
        assert_same(list(got.values()), list(want.values()))
    elif isinstance(want, list | tuple):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    elif hasattr(want, "__array__"):
        torch.testing.assert_close(got, want, equal_nan=True)
    else:
        assert got == want or (got != got and want != want)


def observe(function, arguments):
    """The outcome of a call, its arguments afterwards, its output, and the next random draw."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(7)
        return *support.observe(function, arguments), torch.rand(1)


def check(function, calls, backend=None, host=False):
    calls = [call if isinstance(call, tuple) else (call,) for call in calls]
    static = vitrify.to_static(function, backend=backend)
    for arguments in calls:
        assert_same(observe(static, arguments), observe(function, arguments))
    assert host or host_calls(static.program(*calls[0])) == []
    return static


def case(*calls, host=False):
    """Make a test that the function, compiled, does what it does eagerly on these arguments."""

    def make_test(function):
        @pytest.mark.parametrize("backend", BACKENDS)
        def test(backend):
            check(function, calls or SAMPLES, backend, host)

        return test

    return make_test
