"""Random programs in ONNX Runtime: `python -m differential.onnx_runs FIRST_SEED COUNT`.

A model has no containers, views or exception types, so it is judged on less than the other
runners: its outputs in order, the final arguments, and whether the run fails.
"""

import sys
from collections import Counter

import numpy as np
import onnx
from support import to_static
from support.onnx_runs import difference_of_run, runner

import vitrify
from differential import runners
from differential.judge import (
    Judge,
    Verdict,
    error_verdict,
    is_mostly_same,
    refusal_verdict,
    rounding_for,
)
from differential.programs import SHORT, generate


def verdict_of_call(judge, call):
    expected, audit = judge.expected[call], judge.audits[call]
    if audit.reason_to_skip:
        return Verdict("skipped", audit.reason_to_skip)
    function, namespace = runners.eager(judge.source)
    namespace.get("reset", lambda: None)()
    arguments = namespace["CALLS"][call]()
    specs = [
        vitrify.InputSpec([None] * a.ndim, a.dtype) if call % 2 and isinstance(a, np.ndarray) else a
        for a in arguments
    ]
    try:
        model = to_static(function).program(*specs).to_onnx()
        onnx.checker.check_model(model, full_check=True)
        run = runner(model)
    except vitrify.StagingError as error:
        is_foreseen = expected.error and "always raises" in error.reason
        return Verdict("same", "raised") if is_foreseen else refusal_verdict(error)
    except Exception as error:
        return error_verdict("no model loads", error)
    given = dict(zip(function.__code__.co_varnames, arguments))
    try:
        outputs = run(*(given[port.name] for port in model.graph.input))
    except Exception as error:
        return _verdict_of_failure(error, expected, audit)
    if expected.error:
        return Verdict("fault", f"raises nothing for {type(expected.error).__name__}")
    difference = difference_of_run(outputs, given, expected, rounding_for(audit), merged=True)
    return Verdict("fault", difference.kind, difference.detail) if difference else Verdict("same")


def _verdict_of_failure(error, expected, audit):
    if "ONNXRuntimeError" not in str(error):
        return error_verdict("cannot run", error)
    if expected.error:
        return Verdict("same", "raised")
    if "refusal" in str(error):
        return Verdict("refused", "at run time")
    if audit.outgrows_int64:
        return Verdict("refused", "an int outgrew 64 bits")
    return Verdict("fault", "fails where eager returns", str(error))


def run(seeds):
    """Counts of each status, and a line for each fault."""
    statuses, faults = Counter(), []
    for seed in seeds:
        judge = Judge(generate(seed, SHORT, exportable=True))
        for call in range(len(judge.expected)):
            verdict = verdict_of_call(judge, call)
            statuses[verdict.status] += 1
            if verdict.status == "fault":
                faults.append(f"seed {seed}, call {call}, {verdict.kind}: {verdict.detail[-300:]}")
    return statuses, faults


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    statuses, faults = run(range(first, first + count))
    print(*faults, dict(statuses), sep="\n")
    sys.exit(bool(faults) or not is_mostly_same(statuses))
