"""Static functions in other processes."""

import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from support import MIXED, assert_same, to_static

SCRIPT = """
import multiprocessing, os, sys
import joblib, numpy as np, vitrify

SCALE = 3.0

@vitrify.not_to_static
def process():
    return os.getpid()

def helper(x):
    return x * SCALE if x[0] > 0 else x

@vitrify.to_static
def work(x):
    return np.tanh(helper(x)).sum(), process()

if __name__ == "__main__":
    inputs = [np.full(100_000, value) for value in (1.0, -1.0, 0.5, 2.0)]
    want = [work(x)[0] for x in inputs]
    program = vitrify.to_static(helper).program(inputs[0])
    if sys.argv[1] == "joblib":
        got = joblib.Parallel(2)(joblib.delayed(work)(x) for x in inputs)
        scaled = joblib.Parallel(2)(joblib.delayed(program)(x) for x in inputs)
    else:
        with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
            got, scaled = pool.map(work, inputs), pool.map(program, inputs)
    assert [x[0] for x in scaled] == [3, -1, 1.5, 6]
    assert [total for total, _ in got] == want
    assert os.getpid() not in [pid for _, pid in got]
"""


def python(*words, **options):
    done = subprocess.run([sys.executable, *words], capture_output=True, timeout=200, **options)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


@pytest.mark.parametrize("engine", ["fork", "spawn", "joblib"])
def test_function_of_the_main_script(engine, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    python(tmp_path / "script.py", engine)


def test_two_dask_workers_share_the_disk_cache(tmp_path):
    example = Path(__file__).parents[2] / "examples" / "dask_blocks.py"
    printed = python(example, "--size=64", env=os.environ | {"VITRIFY_CACHE_DIR": str(tmp_path)})
    assert b"match the eager run" in printed
    cached = sorted(tmp_path.rglob("*"))
    python(example, "--size=64", env=os.environ | {"VITRIFY_CACHE_DIR": str(tmp_path)})
    assert cached and sorted(tmp_path.rglob("*")) == cached


SENDER = """
import sys, cloudpickle, numpy as np, vitrify
TOKEN = "hidden one"  # hidden two

def unused(): return "hidden three"

def note(text):
    return lambda function: function

@note("hidden four")
def helper(x):
    return np.abs(x) + 1 if x[0] > 0 else x  # hidden five

KEY = "hidden six é"; twice = lambda x: x * 2; thrice = lambda x: x * 3; OTHER = "hidden seven"

class Model:
    # hidden eight
    @vitrify.to_static(fallback=False)
    def forward(self, x, then):
        return then(self.__later(self.step(x)))

    def __later(self, x):
        return helper(x) if x[0] > 0 else -x

def make_step(gain):
    password = "hidden nine"
    def step(x):
        return twice(x) * gain if x[0] > 0 else x
    return step

model = Model()
model.step = make_step(5)
sys.stdout.buffer.write(cloudpickle.dumps((model, thrice)))
"""


def test_a_pickle_has_the_source_of_its_functions_and_no_other_text(tmp_path):
    (tmp_path / "sender.py").write_text(SENDER, encoding="utf-8")
    sent = python(tmp_path / "sender.py")
    (tmp_path / "sender.py").unlink()
    assert b"hidden" not in sent
    model, then = pickle.loads(sent)
    want = (np.abs(MIXED * 2 * 5) + 1) * 3
    assert_same(model.forward(MIXED, then), want)
    assert "host" not in str(model.forward.program(MIXED, then))
    assert "return np.abs(x) + 1 if" in model.forward.program(MIXED, then).explain()
    assert b"def step(x)" in cloudpickle.dumps(model)  # It can be sent on.


def halve(x):
    return x / 2


def test_a_function_that_is_sent_by_name_takes_no_source():
    for dumps in (pickle.dumps, cloudpickle.dumps):
        assert b"x / 2" not in dumps(to_static(halve))


def test_closures_methods_and_options():
    class Model:
        def __init__(self, gain):
            self.gain = gain

        @to_static(backend="reference", fallback=True)
        def forward(self, x):
            return x * self.gain

    method = Model(2.0).forward
    method(MIXED)
    for clone in (pickle.loads(cloudpickle.dumps(method)), copy.deepcopy(method)):
        assert_same(clone(MIXED), MIXED * 2)
        assert clone.__func__._options() == ("reference", True)
    assert_same(pickle.loads(pickle.dumps(to_static(np.negative)))(MIXED), -MIXED)


def test_a_program_that_an_earlier_version_pickled():
    sent = pickle.dumps(to_static(lambda x: x * 2).program(MIXED), protocol=2)
    earlier = sent.replace(b"vitrify.api.program\n", b"vitrify.api.load\n")
    assert earlier != sent
    assert_same(pickle.loads(earlier)(MIXED), MIXED * 2)
