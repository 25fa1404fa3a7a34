"""`onnx_runs` for PyTorch code."""

import torch

from support import onnx_runs
from support.comparison import Rounding, observe
from support.tensors import SAMPLES

# The runtime has kernels of its own for whole layers, whose terms are of about unit size.
LAYERS = Rounding(64, terms=1)


def check(function, calls, rounding=LAYERS):
    return onnx_runs.check(function, calls, rounding, observe=torch.no_grad()(observe))


def exported(*calls):
    """Make a test of a function."""

    def make_test(function):
        def test():
            check(function, calls or SAMPLES)

        return test

    return make_test
