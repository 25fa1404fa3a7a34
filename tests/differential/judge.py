"""Decides whether a runner kept the promise on each call of a program."""

import traceback
from dataclasses import dataclass

from differential import runners
from differential.audit import audit
from differential.outcomes import first_difference, observe
from vitrify import StagingError

# What generated programs raise on some paths, and so may raise when rounding changes the path.
PATH_ERRORS = (ArithmeticError, LookupError, NameError, ValueError, AssertionError)


@dataclass(frozen=True)
class Verdict:
    status: str  # "same", "allowed", "refused", "skipped" or "fault"
    kind: str = ""  # the same for verdicts that probably have the same cause
    detail: str = ""


class Judge:
    def __init__(self, source):
        self.source = source
        self.audits = audit(source)
        function, namespace = runners.eager(source)
        self.expected = [
            None if found.is_too_costly else observe(function, namespace, call)
            for call, found in enumerate(self.audits)
        ]

    def verdicts(self, runner):
        """One for each call, up to the first fault."""
        try:
            function, namespace = runners.RUNNERS[runner](self.source)
        except Exception as error:
            return [Verdict("fault", f"cannot start: {_origin(error)}", traceback.format_exc())]
        verdicts = []
        for call, expected in enumerate(self.expected):
            if expected is None:
                verdicts.append(Verdict("skipped", "too costly"))
                continue
            actual = observe(function, namespace, call)
            verdicts.append(self._verdict(call, actual, runner in runners.STRICT))
            if verdicts[-1].status == "fault":
                break
        return verdicts

    def _verdict(self, call, actual, is_strict):
        expected, found, error = self.expected[call], self.audits[call], actual.error
        if isinstance(error, StagingError) and not is_strict:
            if error.location is None or not error.way_out:
                return Verdict("fault", "refuses without a line or a way out", str(error))
            return Verdict("refused", error.reason, str(error))
        difference = first_difference(expected, actual)
        if difference is None:
            return Verdict("same", "raised" if error else "returned")
        if not is_strict and found.outgrows_int64 and isinstance(error, OverflowError):
            return Verdict("allowed", "an int outgrew 64 bits")
        if not is_strict and found.rounds and (error is None or isinstance(error, PATH_ERRORS)):
            return Verdict("allowed", "rounding", difference.detail)
        kind, detail = difference.kind, f"call {call}: {difference.detail}"
        if error and type(error) is not type(expected.error):
            kind = f"raises {_origin(error)}"
            detail += "\n" + "".join(traceback.format_exception(error, limit=-6))
        return Verdict("fault", kind, detail)


def _origin(error):
    return f"{type(error).__name__} in {traceback.extract_tb(error.__traceback__)[-1].name}"
