"""A PyTorch that is not supported costs speed and one warning, and NumPy functions nothing."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from vitrify import pytorch

SCRIPT = """
import sys, warnings
from unittest import mock
import numpy as np
import vitrify

{damage}

def total(x):
    return (x * 2).sum()

def settle(layer, x):
    for _ in range(3):
        x = torch.tanh(layer(x)) if x.sum() > 0 else -x
    return x

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    strict = vitrify.to_static(total, fallback=False)
    assert strict(np.ones(3)) == 6 and "host" not in str(strict.program(np.ones(3)))
    assert not caught
    if "torch" in globals():
        layer, x = torch.nn.Linear(3, 3), torch.ones(2, 3)
        for fallback in (True, False):
            for function, args in [(total, [x]), (settle, [layer, x]), (layer, [x])]:
                found = vitrify.to_static(function, fallback=fallback)(*args)
                assert torch.equal(found, function(*args))
                assert found.requires_grad == (function is not total)
        try:
            strict.program(vitrify.InputSpec([3], torch.float32))
        except vitrify.StagingError as error:
            assert "PyTorch" in error.reason
        else:
            raise AssertionError("an InputSpec made a tensor")
print(*(warning.message for warning in caught), sep="\\n", end="")
"""


def warnings_of(damage, folder):
    (folder / "script.py").write_text(SCRIPT.format(damage=damage))
    command = [sys.executable, folder / "script.py"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        ("torch.__version__ = '2.5.1+cpu'", "this is 2.5.1+cpu"),
        ("torch.__version__ = '3.0.0a0'", "this is 3.0.0a0"),
        ("del torch._pack_padded_sequence", "_pack_padded_sequence"),
    ],
)
def test_tensors_stay_with_python(damage, problem, tmp_path):
    [warning] = warnings_of(f"import torch\n{damage}", tmp_path)
    assert problem in warning


@pytest.mark.parametrize("stand_in", ["None", "mock.MagicMock()", "type(sys)('torch')"])
def test_a_stand_in_is_no_pytorch(stand_in, tmp_path):
    assert warnings_of(f"sys.modules['torch'] = {stand_in}", tmp_path) == []


def test_the_extra_installs_a_supported_release():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (major, oldest), (_, newest) = pytorch.OLDEST, pytorch.NEWEST
    wanted = f"torch>={major}.{oldest},<{major}.{newest + 1}"
    assert wanted in project["optional-dependencies"]["torch"]
