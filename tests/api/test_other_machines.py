"""Where machine code cannot run, results are still eager's, and one warning says why."""

import subprocess
import sys
import sysconfig

import pytest
from support import needs_machine_code

from vitrify.api.support import no_machine_code
from vitrify.backends.native.runtime import assumptions, cpython

IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
HAS_MACHINE_CODE = sys.platform != "win32" and not IS_FREE_THREADED
OFFSETS = [
    name
    for name in vars(cpython)
    if name.startswith(("OBJECT", "LIST", "TUPLE", "CELL", "BYTE", "SCALAR", "ARRAY", "DTYPE"))
]

SCRIPT = """
import sys, warnings
import numpy as np
import vitrify

{damage}

def smooth(x, steps):
    for _ in range(steps):
        x = (x + x[::-1] * 2) / 3
    return x

def in_python(x):
    return sorted(x.tolist(), key=str)

x = np.arange(5.0)
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    default, strict = vitrify.to_static(smooth), vitrify.to_static(smooth, fallback=False)
    program, split = strict.program(x, 3), vitrify.to_static(in_python)
    program.save(sys.argv[1])
    for _ in range(200):  # enough to earn a shortcut
        for run in (default, strict, program, vitrify.load(sys.argv[1])):
            assert run(x, 3).tolist() == smooth(x, 3).tolist()
        assert split(x) == in_python(x)
    assert "cannot make machine code" in " ".join(default.explain(x, 3).split())
    assert "smooth" in program.explain() and "divide" in program.optimized().tree()
print(*(warning.message for warning in caught), sep="\\n")
"""

DAMAGES = {
    "this Python lays out": "from vitrify.backends.native.runtime import cpython\n"
    "cpython.OBJECT_TYPE += 16",
    "no JITLink": "import llvmlite.binding\n"
    "def refuse(*args, **kwargs): raise RuntimeError('JITLink is not supported')\n"
    "llvmlite.binding.create_lljit_compiler = refuse",
    "LLVM does not load": "sys.modules['llvmlite'] = None",
}


def warnings_of(damage, folder):
    (folder / "script.py").write_text(SCRIPT.format(damage=damage))
    command = [sys.executable, folder / "script.py", folder / "smooth.vit"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def test_machine_code_runs_where_it_should():
    assert (no_machine_code() is None) == HAS_MACHINE_CODE


@pytest.mark.skipif(HAS_MACHINE_CODE, reason="machine code runs here")
def test_this_machine_gives_right_results_and_one_warning(tmp_path):
    [warning] = warnings_of("", tmp_path)
    assert ("free-threaded" if IS_FREE_THREADED else "POSIX") in warning


@needs_machine_code
@pytest.mark.parametrize("problem", DAMAGES)
def test_a_failed_assumption_gives_right_results_and_one_warning(problem, tmp_path):
    [warning] = warnings_of(DAMAGES[problem], tmp_path)
    assert problem in warning


@needs_machine_code
@pytest.mark.parametrize("name", OFFSETS)
def test_each_offset_is_checked(name, monkeypatch):
    monkeypatch.setattr(cpython, name, 4096)
    assert "lays out its objects in another way" in assumptions.first_unmet()
