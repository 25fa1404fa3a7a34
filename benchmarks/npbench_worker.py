"""One job on one NPBench kernel, in a process of its own. `npbench.py` starts it.

The job comes as JSON on the command line, and the answer goes to a file in the job's scratch
folder. The job "prepare" leaves there the inputs and what NumPy makes of them, so that every
contender starts from the same bytes.
"""

import importlib.util
import json
import pickle
import sys
import textwrap
import warnings
from pathlib import Path

import numpy as np
from harness import agrees, best_times, empty_caches, fresh, timed

TOLERANCE = 1e-5


class Kernel:
    """An entry of NPBench's bench_info/, and the files that it names."""

    def __init__(self, root, name):
        description = Path(root, "bench_info", f"{name}.json").read_text(encoding="utf-8")
        self.info = json.loads(description)["benchmark"]
        self.folder = Path(root, "npbench", "benchmarks", self.info["relative_path"])

    def file(self, port=None):
        return self.folder / ("_".join(filter(None, [self.info["module_name"], port])) + ".py")

    def module(self, port=None):
        file = self.file(port)
        spec = importlib.util.spec_from_file_location(f"npbench_{file.stem}", file)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    def function(self, port):
        return getattr(self.module(port), self.info["func_name"])

    def inputs(self, preset, larger_by=0):
        given = self.info["parameters"][preset].items()
        known = {name: n + larger_by if type(n) is int and n >= 20 else n for name, n in given}
        if recipe := self.info.get("init"):
            initialise = getattr(self.module(), recipe["func_name"])
            made = as_list(initialise(*[known[name] for name in recipe["input_args"]]))
            known |= zip(recipe["output_args"], made, strict=False)
        return [known[name] for name in self.info["input_args"]]


def as_list(result):
    if result is None:
        return []
    return list(result) if isinstance(result, tuple) else [result]


def store(job, name, value):
    with Path(job["scratch"], name).open("wb") as file:
        pickle.dump(value, file, protocol=5)


def recall(job, name):
    with Path(job["scratch"], name).open("rb") as file:
        return pickle.load(file)


def prepare(kernel, job):
    inputs = kernel.inputs(job["preset"])
    store(job, "inputs", inputs)
    used = fresh(inputs)
    results = as_list(kernel.function("numpy")(*used))
    written = {i: after for i, after in enumerate(used) if not same_bits(after, inputs[i])}
    store(job, "expected", (results, written))
    return {}


def same_bits(left, right):
    return np.asarray(left).tobytes() == np.asarray(right).tobytes()


def contender(kernel, name, inputs):
    """The function to call, and its inputs in the form that it takes."""
    if name == "vitrify":
        import vitrify

        return vitrify.to_static(kernel.function("numpy")), inputs
    if name == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)
        port = kernel.function(name)
        moved = [jax.device_put(a) if isinstance(a, np.ndarray) else a for a in inputs]
        return lambda *args: jax.block_until_ready(port(*args)), jax.block_until_ready(moved)
    return kernel.function(name), inputs


def is_right(name, results, used, inputs, expected):
    wanted, written = expected
    if name == "jax":  # Its arrays are immutable, so a port returns what the kernel writes.
        needed = wanted or written.values()
        return all(any(agrees(r, value, TOLERANCE) for r in results) for value in needed)
    if len(results) < len(wanted):
        return False
    pairs = list(zip(results, wanted, strict=False))
    pairs += [(after, written.get(i, inputs[i])) for i, after in enumerate(used)]
    if name == "vitrify":  # A port may return more, or other types. We may not.
        types = [[(type(v), np.asarray(v).dtype) for v in side] for side in (results, wanted)]
        if types[0] != types[1]:
            return False
    return all(agrees(found, value, TOLERANCE) for found, value in pairs)


def measure_time(kernel, job):
    name = job["contender"]
    function, inputs = contender(kernel, name, recall(job, "inputs"))
    if name == "vitrify" and job["open"]:
        function(*kernel.inputs(job["preset"], larger_by=4))
    used = fresh(inputs)
    first_call, result = timed(function, used)
    if not is_right(name, as_list(result), used, inputs, recall(job, "expected")):
        return {"failure": "wrong result"}
    del used, result
    [best] = best_times([function], lambda: fresh(inputs), job["seconds"])
    return {"seconds": best, "first_call": first_call}


def measure_memory(kernel, job):
    """The peak of a process that loads the inputs, compiles and makes one call."""
    import resource

    function, inputs = contender(kernel, job["contender"], recall(job, "inputs"))
    function(*inputs)
    unit = 1 if sys.platform == "darwin" else 1024
    return {"peak_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit}


def main():
    job = json.loads(sys.argv[1])
    task = {"prepare": prepare, "time": measure_time, "memory": measure_memory}[job["task"]]
    warnings.simplefilter("ignore")
    try:
        with empty_caches():
            answer = task(Kernel(job["root"], job["kernel"]), job)
    except Exception as error:
        answer = {"failure": textwrap.shorten(f"{type(error).__name__}: {error}", 200)}
    Path(job["scratch"], "answer.json").write_text(json.dumps(answer))


if __name__ == "__main__":
    main()
