"""Random programs give in ONNX Runtime what they give eagerly, or are refused."""

from differential import onnx_runs


def test_random_programs():
    statuses, faults = onnx_runs.run(range(80))
    assert not faults
    assert statuses["same"] > statuses["refused"] / 2
