"""The decoding example, from its file alone."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import vitrify

pytest.importorskip("onnxruntime")

RUNNER = """
import json, sys
import numpy as np, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
names = [port.name for port in session.get_inputs()]
for prompt, count in json.loads(sys.argv[2]):
    print(session.run(None, dict(zip(names, [np.array(prompt), np.array(count)])))[0].tolist())
assert "vitrify" not in sys.modules
"""


def test_decoding_runs_without_vitrify(tmp_path):
    example = Path(__file__).parents[3] / "examples" / "transformer.py"
    generate = runpy.run_path(str(example))["generate"]
    specs = vitrify.InputSpec(["length"], np.int64), vitrify.InputSpec([], np.int64)
    generate.program(*specs).to_onnx(tmp_path / "decode.onnx")
    calls = [([5, 6, 7], 8), ([9], 3), ([1, 2, 3, 4, 5, 6], 0)]
    command = [sys.executable, "-c", RUNNER, tmp_path / "decode.onnx", json.dumps(calls)]
    done = subprocess.run(command, capture_output=True, text=True)
    want = [generate.__wrapped__(np.array(prompt), count).tolist() for prompt, count in calls]
    assert list(map(json.loads, done.stdout.splitlines())) == want, done.stderr
