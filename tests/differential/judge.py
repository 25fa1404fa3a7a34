"""Decides whether a runner kept the promise on each call of a program."""

import re
import traceback
from collections import deque
from dataclasses import dataclass, replace

from support.comparison import EXACT, Rounding, first_difference, observe

from differential import runners
from differential.audit import Audit, audit, load_watched
from vitrify import StagingError

LEAST_SHARE_SAME = 0.9  # of a run's calls; below it, refusals and skips hide too much
ROUNDINGS = 256  # NumPy's own sums along an axis lose this many epsilons


@dataclass(frozen=True)
class Verdict:
    status: str  # "same", "refused", "skipped" or "fault"
    kind: str = ""  # the same for verdicts that probably have the same cause
    detail: str = ""


def is_mostly_same(statuses):
    """Whether a run with these counts of each status compared enough to show anything."""
    return statuses["same"] >= LEAST_SHARE_SAME * max(statuses.total(), 1)


def observe_call(function, namespace, call):
    """Make one of a program's calls. `namespace` holds the globals of `function`."""

    def program_globals():
        return {k: v for k, v in sorted(namespace.items()) if k.isupper() and k != "CALLS"}

    namespace.get("reset", lambda: None)()
    return observe(function, namespace["CALLS"][call](), program_globals)


def rounding_for(found):
    """What the audit of a call leaves room for."""
    if found.epsilon:
        return Rounding(ROUNDINGS, max(found.largest, 1), found.epsilon)
    return Rounding(ROUNDINGS, terms=1, under="['rounded']", signs_zeros=found.keeps_zeros_signs)


def refusal_verdict(error):
    if error.location is None or not error.way_out:
        return Verdict("fault", "refuses without a line or a way out", str(error))
    return Verdict("refused", error.reason, str(error))


def error_verdict(stage, error):
    return Verdict(
        "fault", f"{stage}: {_origin(error)}", "".join(traceback.format_exception(error))
    )


class Judge:
    def __init__(self, source):
        self.source = source
        self.audits = audit(source)
        function, namespace = runners.eager(source)
        self.expected = [
            None if found.reason_to_skip else observe_call(function, namespace, call)
            for call, found in enumerate(self.audits)
        ]

    def verdicts(self, runner):
        """One for each call, up to the first fault."""
        try:
            function, namespace = runners.RUNNERS[runner](self.source)
        except Exception as error:
            return [error_verdict("cannot start", error)]
        verdicts, helped = [], None
        for call, found in enumerate(self.audits):
            if found.reason_to_skip:
                verdicts.append(Verdict("skipped", found.reason_to_skip))
                continue
            actual = observe_call(function, namespace, call)
            verdicts.append(self._verdict(call, actual, runner in runners.STRICT))
            if verdicts[-1].status == "refused" and runner == "native":
                helped = helped or runners.default(self.source)
                verdict = self._verdict(call, observe_call(*helped, call), is_strict=False)
                is_same = verdict.status == "same"
                verdicts[-1] = (
                    Verdict("same", f"by default: {verdicts[-1].kind}") if is_same else verdict
                )
            if verdicts[-1].status == "fault":
                break
        return verdicts

    def _verdict(self, call, actual, is_strict):
        expected, found, error = self.expected[call], self.audits[call], actual.error
        if isinstance(error, StagingError) and not is_strict:
            return refusal_verdict(error)
        if not (is_strict or found.keeps_zeros_signs):
            actual, expected = map(_with_unsigned_zeros_printed, (actual, expected))
        difference = first_difference(actual, expected, EXACT if is_strict else rounding_for(found))
        if difference is None:
            return Verdict("same", "raised" if error else "returned")
        if not is_strict and found.epsilon and self._magnifies_rounding(call):
            return Verdict("skipped", "it magnifies a library function's rounding")
        if not is_strict and difference.kind == "strides" and self._is_same_unreused(call, actual):
            return Verdict("same", "but for NumPy's reuse of a large temporary")
        kind, detail = difference.kind, f"call {call}: {difference.detail}"
        if error and type(error) is not type(expected.error):
            kind = f"raises {_origin(error)}"
            detail += "\n" + "".join(traceback.format_exception(error, limit=-6))
        return Verdict("fault", kind, detail)

    def _is_same_unreused(self, call, actual):
        """An operand that nothing else refers to may give a result its layout."""
        namespace = load_watched(self.source, Audit(held=deque(maxlen=16)))
        unreused = observe_call(namespace["f"], namespace, call)
        return not first_difference(actual, unreused, rounding_for(self.audits[call]))

    def _magnifies_rounding(self, call):
        """Whether eager code itself ends elsewhere if such results are a little off."""
        expected, rounding = self.expected[call], rounding_for(self.audits[call])
        for nudge in (-4, -1, 1, 4):
            namespace = load_watched(self.source, Audit(nudge=nudge))
            if first_difference(observe_call(namespace["f"], namespace, call), expected, rounding):
                return True
        return False


def _with_unsigned_zeros_printed(outcome):
    return replace(outcome, printed=re.sub(r"-(0\.0)\b", r"\1", outcome.printed))


def _origin(error):
    return f"{type(error).__name__} in {traceback.extract_tb(error.__traceback__)[-1].name}"
