"""Exports a function once, and compares runs in ONNX Runtime with eager ones."""

import copy

import numpy as np
import onnx
import onnxruntime
import pytest

import vitrify

onnxruntime.set_default_logger_severity(4)


def export(function, calls):
    """The sizes that differ between the calls are left open."""
    specs = []
    for samples in zip(*calls, strict=True):
        sizes = zip(*(sample.shape for sample in samples), strict=True)
        shape = [size[0] if len(set(size)) == 1 else None for size in sizes]
        specs.append(vitrify.InputSpec(shape, samples[0].dtype))
    model = vitrify.to_static(function).program(*specs).to_onnx()
    onnx.checker.check_model(model, full_check=True)
    return model


def leaves(value):
    if isinstance(value, dict):
        value = tuple(value.values())
    if isinstance(value, tuple):
        return [leaf for item in value for leaf in leaves(item)]
    return [] if value is None else [value]


def assert_close(got, want):
    if isinstance(got, list):
        for pair in zip(got, want, strict=True):
            assert_close(*pair)
        return
    want = np.asarray(want, got.dtype if isinstance(want, list) and not want else None)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind == "f":
        limits = np.finfo(want.dtype)
        np.testing.assert_allclose(got, want, rtol=limits.eps * 64, atol=limits.tiny)
    else:
        np.testing.assert_array_equal(got, want)


def check(function, *calls):
    calls = [call if isinstance(call, tuple) else (call,) for call in calls]
    session = onnxruntime.InferenceSession(export(function, calls).SerializeToString())
    names = [port.name for port in session.get_inputs()]
    outputs = [port.name for port in session.get_outputs()]
    for given in calls:
        feeds, arguments = dict(zip(names, given, strict=True)), copy.deepcopy(given)
        try:
            with np.errstate(all="ignore"):
                want = leaves(function(*arguments))
        except Exception:
            with pytest.raises(Exception, match="ONNXRuntimeError"):
                session.run(None, feeds)
            continue
        got = dict(zip(outputs, session.run(None, feeds), strict=True))
        for name, after in zip(names, arguments, strict=True):
            assert_close(got.pop(f"{name}_final", feeds[name]), after)
        for pair in zip(got.values(), want, strict=True):
            assert_close(*pair)


def exported(*calls):
    """Make a test of a function."""
    return lambda function: lambda: check(function, *calls)
