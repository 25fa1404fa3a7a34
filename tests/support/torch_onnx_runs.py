"""Exports PyTorch code once, and compares runs in ONNX Runtime with eager ones."""

import copy

import onnx
import onnxruntime
import pytest
import torch

import vitrify
from support.tensors import SAMPLES, specs_for

onnxruntime.set_default_logger_severity(4)


def export(function, calls):
    """The sizes that differ between the calls are left open."""
    model = vitrify.to_static(function).program(*specs_for(calls)).to_onnx()
    onnx.checker.check_model(model, full_check=True)
    return model


def runner(model):
    """A function from tensors to a dict of the model's outputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [port.name for port in session.get_outputs()]

    def run(*arguments):
        pairs = zip(session.get_inputs(), arguments, strict=True)
        outputs = session.run(None, {port.name: tensor.numpy() for port, tensor in pairs})
        return dict(zip(names, outputs, strict=True))

    return run


def leaves(value):
    if isinstance(value, dict):
        value = tuple(value.values())
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in leaves(item)]
    if isinstance(value, float):
        return [torch.tensor(value, dtype=torch.float64)]
    return [] if value is None else [torch.as_tensor(value)]


def check(function, calls, tolerance=1e-5):
    calls = [call if isinstance(call, tuple) else (call,) for call in calls]
    model = export(function, calls)
    run, successes = runner(model), 0
    for given in calls:
        arguments = copy.deepcopy(given)
        try:
            with torch.no_grad():
                want = leaves(function(*arguments))
        except (AssertionError, IndexError, RuntimeError, ValueError):
            with pytest.raises(Exception, match="ONNXRuntimeError"):
                run(*given)
            continue
        got, successes = run(*given), successes + 1
        ports = zip(model.graph.input, given, strict=True)
        finals = [got.pop(f"{port.name}_final", before) for port, before in ports]
        torch.testing.assert_close(
            leaves([got, finals]),
            [*want, *arguments],
            rtol=10 * tolerance,
            atol=tolerance,
            equal_nan=True,
        )
    assert successes
    return model


def exported(*calls):
    """Make a test of a function."""

    def make_test(function):
        def test():
            check(function, calls or SAMPLES)

        return test

    return make_test
