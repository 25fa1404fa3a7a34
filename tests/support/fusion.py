"""Compares fused tensor code with eager: values, strides, sharing, errors and every gradient."""

import contextlib
from unittest import mock

import torch

from support import comparison, snippets
from support.strict import to_static
from vitrify.backends.torch import fused, training
from vitrify.transforms.fusion import worth

# The cases are in double precision.
ROUNDING = comparison.Rounding(2**16, terms=4)


def define(code, *parameters):
    with mock.patch.dict(snippets.MODULES, torch=torch, F=torch.nn.functional):
        return snippets.define(code, parameters)


@contextlib.contextmanager
def fusing_everything():
    """Gives counts of the forward and backward runs that machine code has answered."""
    counts = {"forward": 0, "backward": 0}

    def counting(name, function):
        def counted(*args):
            found = function(*args)
            counts[name] += found is not None
            return found

        return counted

    with (
        mock.patch.object(worth, "is_worthwhile", lambda run, *_: any(map(worth.does_work, run))),
        mock.patch.object(fused.Fused, "_fused", counting("forward", fused.Fused._fused)),
        mock.patch.object(training, "_fused", counting("backward", training._fused)),
    ):
        yield counts


def with_gradients(function):
    """Also gives the gradients of each result by itself."""

    def call(*arguments):
        results = function(*arguments)
        results = results if type(results) is tuple else (results,)
        leaves = [each for each in arguments if getattr(each, "requires_grad", False)]
        gradients = []
        for result in results:
            if getattr(result, "requires_grad", False):
                seed = torch.linspace(1, 2, result.numel(), dtype=result.dtype).view(result.shape)
                found = torch.autograd.grad(result, leaves, seed, True, allow_unused=True)
                gradients.append([x if x is None else x.contiguous().clone() for x in found])
        return results, [getattr(each, "requires_grad", None) for each in results], gradients

    return call


def compare(function, calls, raises=(), static=None):
    """Gives the counts of `fusing_everything`."""
    with fusing_everything() as counts:
        pair = map(with_gradients, (static or to_static(function), function))
        comparison.assert_same_calls(*pair, calls, ROUNDING, raises=raises)
    return counts


def floats(*shape, seed=0, grad=True):
    made = torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    return made.requires_grad_(grad)
