"""Gradients of random programs, against central differences and against forward mode.

Long runs: `python -m differential.gradients FIRST_SEED COUNT`, from the tests folder.
"""

import ast
import contextlib
import copy
import faulthandler
import io
import sys
import traceback
import warnings
from collections import Counter
from unittest import mock

import numpy as np

import vitrify
from differential import runners
from differential.audit import audit
from differential.programs import generate, tidy
from vitrify.api import dispatch
from vitrify.api.calls import entries
from vitrify.ir import verify
from vitrify.transforms.gradients import checkpoints

STEPS = 1e-6, 3e-6
_SCORED = ("x", "y", "z", "v", "total", "out", "items", "record", "maybe", "held")


def as_loss(source):
    """The same program, in which each `return` of `f` gives one float."""
    tree = ast.parse(f"from differential.things import score\n{source}")
    (function,) = (node for node in tree.body if getattr(node, "name", "") == "f")
    pending = list(function.body)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Return):
            first, rest = node.value.elts
            shown = rest.values[0].elts if node is function.body[-1] else []
            parts = [first, *(x for x in shown if x.id.rstrip("0123456789") in _SCORED)]
            node.value = (
                ast.parse(" + ".join(f"score({ast.unparse(x)})" for x in parts)).body[0].value
            )
        elif not isinstance(node, ast.FunctionDef):
            pending += ast.iter_child_nodes(node)
    return tidy(tree)


def _is_free(value):
    return isinstance(value, np.ndarray | float) and np.result_type(value).char in "dD"


class Trial:
    """One call, moved off the grid so that nothing ties."""

    def __init__(self, namespace, make_arguments):
        self.namespace, self.make_arguments, rng = (
            namespace,
            make_arguments,
            np.random.default_rng(0),
        )
        given = make_arguments()
        self.free = tuple(at for at, value in enumerate(given) if _is_free(value))

        def noise(value):
            real, imaginary = rng.standard_normal((2, *np.shape(value)))
            return real + 1j * imaginary if np.iscomplexobj(value) else real

        self.offset, self.direction = ([noise(given[at]) for at in self.free] for _ in range(2))

    def call(self, function, distance=0.0):
        self.namespace.get("reset", lambda: None)()
        arguments = list(self.make_arguments())
        for at, offset, direction in zip(self.free, self.offset, self.direction):
            arguments[at] += (
                type(arguments[at])(move)
                if not np.ndim(move := offset / 20 + distance * direction)
                and not isinstance(arguments[at], np.ndarray)
                else move
            )
        with contextlib.redirect_stdout(io.StringIO()):
            return function(*arguments)

    def slope(self, function):
        """None unless differences to both sides, and of two lengths, agree."""
        middle = self.call(function)
        ends = [(self.call(function, h) - middle) / h for step in STEPS for h in (step, -step)]
        mean = (ends[0] + ends[1]) / 2
        return (
            mean if np.isfinite(ends).all() and np.ptp(ends) < 1e-3 * (abs(mean) + 0.01) else None
        )

    def along(self, gradients):
        return sum(np.vdot(*pair).real for pair in zip(gradients, self.direction, strict=True))


def _verified(graph, *others):
    verify(graph)
    return entries.compile_graph(graph, *others)


def every_loop(tapes):
    return {loop.origin for loop in tapes.bytes}


def outcomes(seed, statements=(2, 8)):
    """A word or a refusal for each call. A fault raises. Odd seeds checkpoint all loops."""
    source = generate(seed, statements)
    if "alias" in source or "float32" in source or "complex64" in source:
        return
    skipped = [found.reason_to_skip for found in audit(source)]
    function, namespace = runners.eager(as_loss(source))
    large_loops = every_loop if seed % 2 else checkpoints.large_loops
    compiled = {}
    for make_arguments, reason in zip(namespace["CALLS"][:4], skipped):
        if reason or not (trial := Trial(namespace, make_arguments)).free:
            continue
        try:
            wanted = trial.slope(function)
        except Exception:
            continue
        if wanted is None:
            yield "not smooth"
            continue
        static = compiled.setdefault(trial.free, vitrify.value_and_grad(function, trial.free))
        with (
            mock.patch.object(dispatch, "compile_graph", _verified),
            mock.patch.object(checkpoints, "large_loops", large_loops),
        ):
            try:
                yield _compare(trial, function, static, wanted, seed % 3 == 0)
            except vitrify.StagingError as refusal:
                assert refusal.location and refusal.way_out
                yield f"{refusal.reason}"


def _compare(trial, function, static, wanted, goes_forward):
    value, gradients = trial.call(static)
    np.testing.assert_allclose(value, trial.call(function), 1e-9, 1e-9)
    np.testing.assert_allclose(trial.along(gradients), wanted, 2e-3, 1e-5)

    def forward(*arguments):
        def partly(*free):
            given = dict(zip(trial.free, free))
            return function(*[given.get(at, each) for at, each in enumerate(arguments)])

        return vitrify.jvp(
            partly, [arguments[at] for at in trial.free], copy.deepcopy(trial.direction)
        )[1]

    if goes_forward:
        np.testing.assert_allclose(trial.call(forward), trial.along(gradients), 1e-7, 1e-9)
    return "same, and zero" if wanted == 0 else "same"


def main(first_seed, count):
    faulthandler.enable()
    warnings.simplefilter("ignore")
    counts = Counter()
    for seed in range(first_seed, first_seed + count):
        try:
            counts.update(outcomes(seed))
        except Exception:
            counts["FAULT"] += 1
            print(f"FAULT seed {seed}\n{traceback.format_exc(limit=-5)}", flush=True)
    print(*(f"{number:7} {outcome}" for outcome, number in counts.most_common()), sep="\n")
    return bool(counts["FAULT"])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
