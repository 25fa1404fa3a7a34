"""Random programs in ONNX Runtime.

A model has no containers, views or exception types, so it is judged on less than the other
runners: the numbers of the result in order, the final arguments, and whether the run fails.

    PYTHONPATH=tests python -m differential.onnx_runs FIRST_SEED COUNT
"""

import itertools
import sys
from collections import Counter

import numpy as np
import onnx
import onnxruntime

import vitrify
from differential import runners
from differential.judge import Judge
from differential.programs import generate

onnxruntime.set_default_logger_severity(4)


def numbers(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [number for item in value for number in numbers(item)]
    is_numeric = isinstance(value, np.ndarray | np.generic | int | float)
    return np.ravel(value).tolist() if is_numeric else []


def are_close(got, want):
    got, want = numbers(got), numbers(want)
    return len(got) == len(want) and all(
        a == b or (isinstance(a + b, float) and np.isclose(a, b, 1e-4, 1e-4, equal_nan=True))
        for a, b in zip(got, want, strict=True)
    )


def status_of_call(judge, call):
    expected, audit = judge.expected[call], judge.audits[call]
    function, namespace = runners.eager(judge.source)
    namespace.get("reset", lambda: None)()
    arguments = namespace["CALLS"][call]()
    arrays = [argument for argument in arguments if isinstance(argument, np.ndarray)]
    is_plain = all(array.flags.c_contiguous and array.flags.writeable for array in arrays)
    overlap = any(np.shares_memory(*pair) for pair in itertools.combinations(arrays, 2))
    if expected is None or overlap or not is_plain:
        return "skipped"  # A model's inputs are separate tensors in C order.
    names = function.__code__.co_varnames[: len(arguments)]
    specs = [
        vitrify.InputSpec([None] * a.ndim, a.dtype) if call % 2 and isinstance(a, np.ndarray) else a
        for a in arguments
    ]
    try:
        model = vitrify.to_static(function).program(*specs).to_onnx()
    except vitrify.StagingError:
        return "refused"
    onnx.checker.check_model(model, full_check=True)
    given = dict(zip(names, map(np.asarray, arguments), strict=True))
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString())
        outputs = session.run(None, {port.name: given[port.name] for port in session.get_inputs()})
    except Exception as error:
        is_refusal = "another type" in str(error) or "refusal" in str(error)
        if expected.error or is_refusal or audit.outgrows_int64 or audit.rounds:
            return "same" if expected.error else "allowed"
        return f"fault: {error}"
    found = dict(zip((port.name for port in session.get_outputs()), outputs, strict=True))
    finals = [found.pop(f"{name}_final", given[name]) for name in names]
    if not expected.error and are_close(finals, expected.state["arguments"]):
        if are_close(list(found.values()), expected.state["result"]):
            return "same"
    return (
        "allowed" if audit.rounds else f"fault: eager gives {expected.error or 'other numbers'!r}"
    )


def run(seeds):
    """Counts of each status, and a line for each fault."""
    statuses, faults = Counter(), []
    for seed in seeds:
        judge = Judge(generate(seed))
        for call in range(len(judge.expected)):
            try:
                status = status_of_call(judge, call)
            except Exception as error:
                status = f"fault: {error!r}"
            statuses[status.partition(":")[0]] += 1
            if status.startswith("fault"):
                faults.append(f"seed {seed}, call {call}, {status[:300]}")
    return statuses, faults


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    statuses, faults = run(range(first, first + count))
    print(*faults, dict(statuses), sep="\n")
    sys.exit(bool(faults))
