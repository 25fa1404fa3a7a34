"""Static functions that are made to use Python where they would not need to."""

import functools
import warnings
from unittest import mock

import vitrify
from vitrify import ir, ops
from vitrify.api.fallback import recovering
from vitrify.passes.exits import Exits
from vitrify.signature.host_kinds import Read
from vitrify.signature.invocation import Invocation
from vitrify.signature.templates import call_of
from vitrify.staging.core.recovery import Recovery


class ForcedExits:
    """A static function whose programs have an exit at each checkpoint, and take the n-th."""

    def __init__(self, function, backend="reference"):
        self.static = vitrify.to_static(function, backend=backend)
        self.left, self.taken = -1, 0

    def __call__(self, passed, /, *args):
        self.left = passed
        changes = {
            "Exits": self._exits,
            "Recovery": functools.partial(_resumable, Recovery),
            "_losses": lambda *_: None,
            "HANDOVERS": 10**9,
        }
        with mock.patch.multiple(recovering, **changes), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This runs as Python")
            return self.static(*args)

    def _count_down(self):
        self.left -= 1
        if self.left == -1:
            self.taken += 1
            raise vitrify.StagingError("A forced exit.")

    def _exit(self):
        call = Invocation("exit", call_of(self._count_down), 0, None, None, False, Read())
        return ir.make_node(ops.HOST, [], ir.Origin(None), function=call, types=(), pure=False)

    def _exits(self, graph, checkpoints, small):
        forced = {}
        regions = [graph.body, *(each for node in graph.body.walk() for each in node.regions)]
        for region in regions:
            # After a statement's first nodes too, so that some exits go back over work.
            places = [at for at, node in enumerate(region.nodes, 1) if not ir.always_raises(node)]
            for at in reversed([0, *places]):
                region.nodes.insert(at, node := self._exit())
                forced[node] = region
        ways = Exits(graph, checkpoints)
        for node, region in forced.items():
            if not ways.is_pure and node not in ways._ways:
                region.nodes.remove(node)
        return Exits(graph, checkpoints)


def _resumable(make, *args, is_resumable):
    return make(*args, is_resumable=True)


def split_at(function, lines, backend="reference"):
    """A static function that leaves these lines of its file to Python, and compiles all else."""
    static = vitrify.to_static(function, backend=backend)
    family, file = static._dispatcher.family, function.__code__.co_filename
    family.reasons[file] = dict.fromkeys(lines, vitrify.StagingError("A forced split."))
    split = family.split(function)

    def call(*args):
        with mock.patch.object(recovering, "_losses", lambda *_: None):
            return (split.in_place_of(function, True) if split else function)(*args)

    return call
