"""Judges programs in a child process, so that a crash or a hang is one more verdict."""

import gc
import multiprocessing
import os
import resource
import signal
import sys
import tempfile

from differential.judge import Judge, Verdict
from vitrify.backends.native.runtime.threads import trips

CPU_SECONDS = 30  # for one program on one runner; a busy machine does not count against it
WALL_SECONDS = 300  # for a deadlock, which takes no CPU time
PROGRAMS_PER_CHILD = 1_000
MOST_BYTES = 4 << 30


def limit_memory():
    """A large int that becomes a size must fail at once, and not fill the machine."""
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))


class Worker:
    def __init__(self, cpu_seconds=CPU_SECONDS):
        self.cpu_seconds = cpu_seconds
        self.child = None

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()

    def start(self):
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.child = context.Process(target=_serve, args=(far_end, self.cpu_seconds), daemon=True)
        self.child.start()
        far_end.close()
        self.programs = 0

    def stop(self):
        if self.child:
            self.child.kill()
            self.child.join()
            self.pipe.close()
            self.child = None

    def judge(self, source, runners):
        """The verdicts on the program's calls, by runner."""
        if self.child and self.programs >= PROGRAMS_PER_CHILD:
            self.stop()
        verdicts = {runner: self._ask(source, runner) for runner in runners}
        self.programs += 1
        return verdicts

    def _ask(self, source, runner):
        if not self.child:
            self.start()
        self.pipe.send((source, runner))
        try:
            if self.pipe.poll(WALL_SECONDS):
                return self.pipe.recv()
            kind = "hangs"
        except (EOFError, ConnectionError):
            self.child.join()
            status = self.child.exitcode
            kind = "hangs" if status == -signal.SIGPROF else f"crashes with status {status}"
        self.stop()
        return [Verdict("fault", kind)]


def _serve(pipe, cpu_seconds):
    gc.set_threshold(50_000)  # Syntax trees are many small objects; collecting less saves a tenth.
    limit_memory()
    trips._ENOUGH_TO_JUDGE = trips._WORTH_SHARING = -(10**9)  # Threads share short loops too.
    judge, noise = None, tempfile.TemporaryFile()  # noqa: SIM115
    os.dup2(noise.fileno(), 2)  # LLVM writes there, past `sys.stderr`.
    while True:
        try:
            source, runner = pipe.recv()
        except EOFError:
            return
        # With no handler the signal ends the process, even in the middle of machine code.
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        if judge is None or judge.source != source:
            judge = Judge(source)
        start, verdicts = noise.tell(), judge.verdicts(runner)
        if written := os.pread(noise.fileno(), 999, start):
            verdicts.append(Verdict("fault", "writes to stderr", written.decode(errors="replace")))
        pipe.send(verdicts)
