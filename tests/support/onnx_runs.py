"""Exports a function once, and compares runs in ONNX Runtime with eager ones."""

import onnx
import pytest

from support.cases import as_calls, specs_for
from support.comparison import LAST_DIGITS, as_array, assert_some_call_returns, observe
from support.exported import difference_of_outputs
from support.strict import to_static

onnxruntime = pytest.importorskip("onnxruntime")  # A new Python may not have it yet.
onnxruntime.set_default_logger_severity(4)


def export(function, calls):
    """The sizes that differ between the calls are left open."""
    model = to_static(function).program(*specs_for(calls)).to_onnx()
    onnx.checker.check_model(model, full_check=True)
    return model


def runner(model):
    """Loads the model, and gives a function from its inputs to a dict of its outputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [port.name for port in session.get_outputs()]

    def run(*arguments):
        pairs = zip(session.get_inputs(), arguments, strict=True)
        outputs = session.run(None, {port.name: as_array(given) for port, given in pairs})
        return dict(zip(names, outputs, strict=True))

    return run


def difference_of_run(outputs, given, want, rounding, *, merged=False):
    """`given` has the arguments by name, and `want` is the outcome of the eager call."""
    outputs = dict(outputs)
    finals = [outputs.pop(f"{name}_final", as_array(before)) for name, before in given.items()]
    found = difference_of_outputs(finals, tuple(want.arguments), rounding)
    return found or difference_of_outputs([*outputs.values()], want.result, rounding, merged=merged)


def check(function, calls, rounding=LAST_DIGITS, *, merged=False, observe=observe):
    calls = as_calls(calls)
    model = export(function, calls)
    run, outcomes = runner(model), [observe(function, arguments) for arguments in calls]
    assert_some_call_returns(outcomes)
    for arguments, want in zip(calls, outcomes):
        if want.error:
            with pytest.raises(Exception, match="ONNXRuntimeError"):
                run(*arguments)
            continue
        given = {port.name: value for port, value in zip(model.graph.input, arguments)}
        difference = difference_of_run(run(*arguments), given, want, rounding, merged=merged)
        assert difference is None, difference.detail
    return model


def exported(*calls, **options):
    """Make a test of a function."""

    def make_test(function):
        def test():
            check(function, calls, **options)

        return test

    return make_test
