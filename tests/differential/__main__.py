"""Long runs: `python -m differential --programs 1000 --seed 0`, from the tests folder."""

import argparse
import itertools
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

from differential.judge import LEAST_SHARE_SAME, is_mostly_same
from differential.programs import LONG, generate
from differential.runners import RUNNERS
from differential.shrink import shrink
from differential.worker import CPU_SECONDS, Worker, limit_memory

PROGRESS_EVERY = 100


def parse_options(words):
    parser = argparse.ArgumentParser(prog="differential", description=__doc__)
    add = parser.add_argument
    add("files", nargs="*", type=Path, help="programs to run in place of generated ones")
    add("--programs", type=int, default=1000, help="how many to generate")
    add("--seed", type=int, default=0, help="that of the first; the next has the next seed")
    add("--statements", type=int, nargs=2, default=LONG, help="the fewest and most in a program")
    add("--runners", nargs="+", choices=RUNNERS, default=list(RUNNERS))
    add("--minutes", type=float, default=float("inf"), help="stop after this long")
    add("--seconds", type=float, default=CPU_SECONDS, help="the CPU time that one program may take")
    add("--shrink", type=int, default=1, metavar="N", help="shrink N faults of each kind")
    add("--save", type=Path, metavar="FOLDER", help="write failing programs here")
    return parser.parse_args(words)


class Run:
    def __init__(self, options, worker):
        self.options, self.worker = options, worker
        self.programs = 0
        self.calls = defaultdict(Counter)  # by runner, then by status and kind
        self.examples = {}
        self.faults = Counter()

    def check(self, name, source):
        judged = self.worker.judge(source, self.options.runners)
        self.programs += 1
        for runner, verdicts in judged.items():
            for verdict in verdicts:
                self.calls[runner][verdict.status, verdict.kind] += 1
                self.examples.setdefault((runner, verdict.status, verdict.kind), name)
        # A fault of an early runner usually shows in the later ones too.
        failed = [runner for runner, verdicts in judged.items() if verdicts[-1].status == "fault"]
        if failed:
            self.report_fault(name, source, failed[0], judged[failed[0]][-1])

    def report_fault(self, name, source, runner, fault):
        def last_verdict(candidate):
            return self.worker.judge(candidate, [runner])[runner][-1]

        def still_fails(candidate):
            verdict = last_verdict(candidate)
            return (verdict.status, verdict.kind) == ("fault", fault.kind)

        print(f"FAULT {name}, {runner}: {fault.kind}", flush=True)
        self.faults[runner, fault.kind] += 1
        if self.faults[runner, fault.kind] <= self.options.shrink:
            if fault.kind != "hangs":  # Each step would take the whole time limit.
                source = shrink(source, still_fails)
                fault = last_verdict(source)
            print(source)
        print(fault.detail, flush=True)
        if self.options.save:
            self.options.save.mkdir(parents=True, exist_ok=True)
            (self.options.save / f"{name}.py").write_text(source, encoding="utf-8")

    def runners_that_compared_too_little(self):
        def statuses(runner):
            return Counter(status for status, _ in self.calls[runner].elements())

        return [runner for runner in self.options.runners if not is_mostly_same(statuses(runner))]

    def summarise(self):
        print(f"{self.programs} programs, {self.faults.total()} with a fault")
        for runner, counts in self.calls.items():
            print(f"{runner}: {counts.total()} calls")
            for (status, kind), count in counts.most_common():
                example = "" if status == "same" else f" ({self.examples[runner, status, kind]})"
                print(f"{count:9} {status}: {kind}{example}")


def main(words=None):
    options = parse_options(words)
    deadline = time.monotonic() + 60 * options.minutes
    seeds = range(options.seed, options.seed + options.programs)
    programs = [(path.stem, path.read_text(encoding="utf-8-sig")) for path in options.files]
    programs = programs or ((f"seed_{seed}", generate(seed, options.statements)) for seed in seeds)
    with Worker(options.seconds) as worker:
        run = Run(options, worker)
        try:
            for program in itertools.takewhile(lambda _: time.monotonic() < deadline, programs):
                run.check(*program)
                if run.programs % PROGRESS_EVERY == 0:
                    print(f"... {run.programs} programs", flush=True)
        finally:
            run.summarise()
    unproven = run.runners_that_compared_too_little()
    for runner in unproven:
        print(f"FAILED {runner}: under {LEAST_SHARE_SAME:.0%} of the calls were the same")
    return 1 if run.faults or unproven else 0


if __name__ == "__main__":
    limit_memory()
    sys.exit(main())
