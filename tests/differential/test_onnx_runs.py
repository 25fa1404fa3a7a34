"""Random programs give in ONNX Runtime what they give eagerly, or are refused."""

import pytest

from differential import onnx_runs
from differential.judge import Judge, is_mostly_same


@pytest.mark.parametrize("parity", [0, 1], ids=["one type", "mixed types"])
def test_random_programs(parity):
    statuses, faults = onnx_runs.run(range(parity, 80, 2))
    assert not faults
    assert is_mostly_same(statuses), statuses


def test_a_model_that_does_not_load_is_a_fault(monkeypatch):
    def unloadable(model):
        raise RuntimeError("[ONNXRuntimeError] : 10 : INVALID_GRAPH")

    monkeypatch.setattr(onnx_runs, "runner", unloadable)
    always_raising = "def f(x):\n    return x[9]\nCALLS = [lambda: (np.ones(3),)] * 2"
    verdict = onnx_runs.verdict_of_call(Judge(f"import numpy as np\n{always_raising}"), 1)
    assert (verdict.status, verdict.kind) == ("fault", "no model loads: RuntimeError in unloadable")
