"""Functions defined in the cells of a real IPython shell."""

import os
import subprocess
import sys

CELLS = [
    "import numpy as np, vitrify",
    "def step(x):\n    return x / 2",
    """
%config InteractiveShell.cache_size = 10
@vitrify.to_static
def shrink(x):
    while x.sum() > 1:
        x = step(x)
    return x
""",
    "print('first', shrink(np.array([8.0])), 'while' in str(shrink.program(np.ones(1))))",
    "def step(x):\n    return x / 16",
    "print('redefined', shrink(np.array([8.0])))",
    "print('lambda', vitrify.to_static(lambda x: x if x[0] > 0 else -x)(np.array([-3])))",
    """
@vitrify.to_static(fallback=False)
def refused(x):
    return x.base
try:
    refused(np.ones(1))
except vitrify.StagingError as error:
    print('excerpt', 'return x.base' in str(error))
""",
]

SESSION = f"""
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
for cell in {CELLS!r}:
    shell.run_cell(cell, store_history=True).raise_error()
"""


def test_cells(tmp_path):
    environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
    command = [sys.executable, "-c", SESSION]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True)
    expected = ["first [1.] True", "redefined [0.5]", "lambda [3]", "excerpt True"]
    assert ended.stdout.splitlines() == expected, ended.stderr


FAILURE = """
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance(colors="nocolor")
shell.run_cell("import numpy as np, vitrify", store_history=True)
shell.run_cell("@vitrify.to_static\\ndef pick(x):\\n    return x[20]", store_history=True)
shell.run_cell("pick(np.ones(3))", store_history=True)
"""


def test_an_error_of_compiled_code_is_shown_with_its_line(tmp_path):
    environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
    command = [sys.executable, "-c", FAILURE]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert "IndexError" in ended.stdout and "--> 3     return x[20]" in ended.stdout, ended.stderr
