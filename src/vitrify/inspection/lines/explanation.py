"""What became of each line of the source."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from vitrify import ops
from vitrify.analysis.kinds import LOOPS
from vitrify.inspection.dataflow import trace_dataflow
from vitrify.inspection.lines.account import Account, counted, way_out_note
from vitrify.inspection.machine_code import MachineCode
from vitrify.inspection.names import host_name
from vitrify.inspection.sources import Line, find_excerpts, lines_of, unrolled_loops
from vitrify.ir import OBJECT, ArrayType, Effect, Graph, Node
from vitrify.signature.host_kinds import (
    Expect,
    Handover,
    Hold,
    Library,
    Read,
    Write,
    kind_of,
    still_under_numba,
)

_NUMBERS_LISTED = 4


class Explanation(Account):
    """`constants` are the outside values that the program has built in, as `name = value`."""

    def __init__(
        self, graph: Graph, code: MachineCode, constants: Sequence[str], has_source: bool
    ) -> None:
        self.name, self.graph, self.code = graph.name, graph, code
        self.flow = trace_dataflow(graph)
        self.excerpts = find_excerpts(graph) if has_source else []
        given = (each for each in graph.body.parameters if not str(each.name).endswith("."))
        inputs = [f"{value.name}: {value.type}" for value in given]  # but no object's `__dict__`
        self.specialised_on = [*inputs, *constants]
        hosts = (node for node in code.graph.body.walk() if node.op is ops.HOST)
        self.host_calls = [node for node in hosts if not isinstance(kind_of(node), Handover | Hold)]
        self._names = {op.nodes[0].origin: op.name for op in self.flow.operations}

    @property
    def summary(self) -> str:
        kernels = counted(len(self.code.kernels), "kernel")
        host_calls = counted(len(self.host_calls), "host call")
        return f"{counted(len(self.flow.operations), 'op')} in {kernels} and {host_calls}"

    def describe(self, nodes: Iterable[Node]) -> str:
        """The user's operations among these nodes, such as `add x3, tanh`."""
        by_origin = {node.origin: node for node in nodes}
        names = [self._names[origin] for origin in by_origin if origin in self._names]
        counts = Counter(names or [node.op.name for node in by_origin.values()])
        return ", ".join(name if n == 1 else f"{name} x{n}" for name, n in counts.items())

    @cached_property
    def notes(self) -> dict[Line, list[str]]:
        """For each line that left anything in the staged program."""
        notes: defaultdict[Line, list[str]] = defaultdict(list)
        for line in unrolled_loops(self.graph, self.excerpts):
            notes[line].append("unrolled loop: each iteration has its own copy of the body")
        compiled = by_line(self.code.graph.body.walk())
        for line, nodes in compiled.items():
            if loops := [self.code.threads_of(node) for node in nodes if node.op in LOOPS]:
                loops.sort(key=lambda text: not text.startswith(","))  # A loop may have been split.
                notes[line].append(f"native loop{next(filter(None, loops), '')}")
            if any(node.op in (ops.RECURSION, ops.RECURSE) for node in nodes):
                notes[line].append("native recursion")
            for name in dict.fromkeys(host_name(n) for n in nodes if n.op.name == "library"):
                notes[line].append(f"library call: {name} runs without Python")
        for line, note in [*self._kernel_notes(), *self._stored_notes(), *self._host_notes()]:
            notes[line].append(note)
        for line in by_line(self.graph.body.walk()):
            notes[line] = notes[line] or [_plain_note(compiled.get(line, []))]
        return dict(notes)

    def _kernel_notes(self) -> Iterator[tuple[Line, str]]:
        """Kernels that are alike share a note, as those of an unrolled loop do."""
        numbers: defaultdict[tuple[Line, str], list[int]] = defaultdict(list)
        for number, (sink, members) in enumerate(self.code.kernels.items(), 1):
            traits = ", ".join(self.code.traits(sink))
            for line, nodes in by_line(members).items():
                numbers[line, f"({traits}): {self.describe(nodes)}"].append(number)
        for (line, text), found in numbers.items():
            yield line, f"{_kernel_list(found)} {text}"

    def _stored_notes(self) -> Iterable[tuple[Line, str]]:
        return dict.fromkeys(
            (line, f"{self.describe([sink])} is stored, as {reason}")
            for sink in self.code.kernels
            if (reason := self.code.obstacle(sink))
            for line in lines_of(sink)[:1]
        )

    def _host_notes(self) -> Iterator[tuple[Line, str]]:
        for line, nodes in by_line(self.host_calls).items():
            for name in dict.fromkeys(map(host_name, nodes)):
                yield line, f"host call: {name} runs in Python"
            if cause := next(filter(None, map(_cause_of, nodes)), None):
                yield from ((line, note) for note in (f"  {cause[0]}", *way_out_note(cause[1])))
        hosts = (node for node in self.code.graph.body.walk() if node.op is ops.HOST)
        for line in by_line(node for node in hosts if isinstance(kind_of(node), Handover)):
            yield line, "Python takes over here in a case that was not compiled"


def _cause_of(call: Node) -> tuple[str, str] | None:
    """Why a host call is one, and the way out. Some, such as a `print`, speak for themselves."""
    kind = kind_of(call)
    if cause := still_under_numba(call):
        return cause
    if isinstance(kind, Read | Expect):
        return (
            "Python code has run before it, and may have changed what it reads.",
            "Read it into a variable at the start of the function.",
        )
    if isinstance(kind, Write):
        return "It writes to an object from outside.", "Keep such state in an array."
    if any(each.type == OBJECT and each.producer for each in call.operands):
        return (
            "It is given a Python object, which only Python can look into.",
            "Keep the data in arrays or lists of numbers. `float()` and `int()` give a number.",
        )
    if isinstance(kind, Library) and kind.row.module.startswith(("numpy", "scipy")):
        return (
            "It has no native form for these arguments.",
            "In a hot loop, write it with native functions or as a loop.",
        )
    return None


def by_line(nodes: Iterable[Node]) -> dict[Line, list[Node]]:
    found: defaultdict[Line, list[Node]] = defaultdict(list)
    for node in nodes:
        if node.location:
            found[Line.of(node.location)].append(node)
    return found


def _kernel_list(numbers: list[int]) -> str:
    listed = ", ".join(map(str, numbers[:_NUMBERS_LISTED]))
    more = len(numbers) - _NUMBERS_LISTED
    return f"kernel{'s' * (len(numbers) > 1)} {listed}{f' and {more} more' if more > 0 else ''}"


def _plain_note(nodes: list[Node]) -> str:
    if not nodes:
        return "optimised away"
    arrays = [
        node
        for node in nodes
        if not node.regions and any(isinstance(value.type, ArrayType) for value in node.results)
    ]
    if not arrays:
        return "scalar code"
    is_view = all(Effect.ALIASES in node.op.effects for node in arrays)
    return "a view: nothing is copied" if is_view else "an array that needs no loop"
