"""The examples as scripts and as targets of `vitrify bench`, and the NPBench runner."""

import csv
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.py")]
BENCH_COMMANDS = {
    command
    for page in PAGES
    for command in re.findall(r"vitrify (bench examples/[^`\n]*)", page.read_text("utf-8"))
}


def python(*words):
    return subprocess.run([sys.executable, *words], cwd=ROOT, capture_output=True, text=True)


def example(name):
    return runpy.run_path(str(ROOT / "examples" / name))


@pytest.mark.parametrize(
    "script",
    ["kmeans.py --points 200 --clusters 3", "heat.py --size 12", "transformer.py --tokens 10"],
)
def test_script(script):
    ended = python(*f"examples/{script}".split())
    assert ended.returncode == 0, ended.stderr
    assert "matches the eager run" in ended.stdout


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_filter_in_c():
    ended = python("examples/filter_in_c.py")
    assert "matches the eager run" in ended.stdout, ended.stderr


@pytest.mark.parametrize("command", sorted(BENCH_COMMANDS))
def test_documented_bench_command(command):
    ended = python("-m", "vitrify", *shlex.split(command), "--seconds=0")
    assert (ended.returncode, ended.stderr) == (0, "")


def test_kmeans_finds_two_groups():
    centres, labels, _ = example("kmeans.py")["kmeans"](np.array([[0.0], [1], [10], [11]]), 2)
    assert centres.tolist() == [[0.5], [10.5]]
    assert labels.tolist() == [0, 0, 1, 1]


def test_the_fit_finds_the_true_rates():
    ended = python("examples/fit_epidemic.py")
    truth, fitted = (np.fromstring(x, sep=" ") for x in re.findall(r"\[(.*)\]", ended.stdout))
    np.testing.assert_allclose(fitted, truth, 0.03)


def test_heat_settles_to_a_linear_profile():
    settled = np.add.outer(np.arange(8.0), np.arange(6.0))
    plate = settled.copy()
    plate[1:-1, 1:-1] = 0
    found, steps = example("heat.py")["solve"](plate, 10_000)
    np.testing.assert_allclose(found, settled, atol=1e-4)
    assert steps < 10_000


def test_decoding_continues_its_own_text():
    generate = example("transformer.py")["generate"]
    text = generate(np.array([5, 6, 7]), 8)
    assert len(text) == 11
    assert generate(text[:6], 5).tolist() == text.tolist()
    with pytest.raises(ValueError, match="do not fit the context"):
        generate(text, 1000)


def test_npbench_runner_reports_right_and_failing_kernels(tmp_path):
    bodies = {"good": "x += 1", "drifting": "x += np.random.rand()", "failing": "return x[9]"}
    sources = tmp_path / "npbench" / "benchmarks" / "all"
    sources.mkdir(parents=True)
    (tmp_path / "bench_info").mkdir()
    for name, body in bodies.items():
        info = {
            "relative_path": "all",
            "module_name": name,
            "func_name": "kernel",
            "parameters": {"S": {"N": 5}},
            "init": {"func_name": "ones", "input_args": ["N"], "output_args": ["x"]},
            "input_args": ["x"],
        }
        (tmp_path / "bench_info" / f"{name}.json").write_text(json.dumps({"benchmark": info}))
        (sources / f"{name}.py").write_text("from numpy import ones")
        (sources / f"{name}_numpy.py").write_text(f"import numpy as np\ndef kernel(x): {body}")

    table, chart = tmp_path / "all.csv", tmp_path / "all.svg"
    ended = python("benchmarks/npbench.py", tmp_path, "--seconds=0", "--csv", table, "--svg", chart)
    assert ended.returncode == 1 and "right on 1 of 3" in ended.stdout, ended.stderr
    rows = csv.DictReader(table.read_text().splitlines())
    failures = {row["kernel"]: row["failure"][:12] for row in rows if row["contender"] == "vitrify"}
    assert failures == {"good": "", "drifting": "wrong result", "failing": "IndexError: "}
    assert "good" in ElementTree.parse(chart).getroot().itertext()
