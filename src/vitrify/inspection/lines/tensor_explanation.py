"""What became of each line of a program that holds tensors, or runs one op at a time."""

from __future__ import annotations

import ast
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from vitrify import ops
from vitrify.analysis.kinds import LOOPS
from vitrify.inspection.lines.account import counted
from vitrify.inspection.lines.explanation import Explanation, by_line
from vitrify.inspection.machine_code import OpByOp
from vitrify.inspection.module_paths import condensed, listed, names_one_layer
from vitrify.inspection.names import host_name
from vitrify.inspection.sources import Excerpt, Line, lines_of, unrolled_loops
from vitrify.ir import BOOL, ArrayType, Graph, ListType, Node, Region, TensorType, Value
from vitrify.ops.tensors import Outcome

_PARAMETERS_LISTED = 4
_SETTINGS_LISTED = 20
_PYTORCHS_OWN = ("torch.", "Module._")
_READ_BACK = ("aten.item", "aten.is_nonzero", "aten.equal", "aten.allclose")


class TensorExplanation(Explanation):
    """`captured` are the inputs that are no arguments. `stretches` run as machine code."""

    def __init__(
        self,
        graph: Graph,
        constants: Sequence[str],
        captured: Sequence[Value],
        stretches: Sequence[Region] = (),
    ) -> None:
        super().__init__(graph, OpByOp(graph), (), has_source=True)
        self.nodes = list(graph.body.walk())
        self.stretches = stretches
        self.fused = {node for stretch in stretches for node in stretch.walk()}
        self.tensor_ops = [node for node in self.nodes if node.op is ops.ATEN]
        # Making the exception of a `raise` is part of that statement.
        raised = {node.operands[0] for node in self.nodes if node.op is ops.RAISE}
        self.host_calls = [node for node in self.host_calls if raised.isdisjoint(node.results)]
        lines = by_line(self.nodes)
        self.excerpts.sort(key=lambda excerpt: _is_idle_decorator(excerpt, lines))
        self.specialised_on = [*_inputs(graph, captured), *_settings(constants)]

    @property
    def summary(self) -> str:
        reads = sum(
            _outcome(node).name in _READ_BACK for node in self.tensor_ops if node not in self.fused
        )
        tensor_ops = counted(len({node.origin for node in self.tensor_ops}), "tensor op")
        if fused := len({node.origin for node in self.fused.intersection(self.tensor_ops)}):
            tensor_ops += f" ({fused:,} fused, in {counted(len(self.stretches), 'part')})"
        host_calls = counted(len(self.host_calls), "host call")
        return f"{tensor_ops}, {counted(reads, 'read')} back into Python, and {host_calls}"

    @cached_property
    def working_nodes(self) -> list[Node]:
        """Those that call PyTorch, NumPy or the user's Python."""
        hosts = set(self.host_calls)
        return [n for n in self.nodes if n.op is ops.ATEN or n in hosts or _is_numpy(n)]

    @cached_property
    def notes(self) -> dict[Line, list[str]]:
        notes: defaultdict[Line, list[str]] = defaultdict(list)
        for line in unrolled_loops(self.graph, self.excerpts):
            notes[line].append("unrolled loop: each iteration has its own copy of the body")
        lines = by_line(self.nodes)
        for line, nodes in lines.items():
            if loops := [node for node in nodes if node.op in LOOPS]:
                staged = "staged loop: the program has one copy of the body"
                notes[line].append("native loop" if self.fused.issuperset(loops) else staged)
        for line, note in self._branch_notes(lines):
            notes[line].append(note)
        for line, nodes in by_line(self.tensor_ops).items():
            unfused = [node for node in nodes if node not in self.fused]
            notes[line] += self._tensor_notes("fused", list(filter(self.fused.__contains__, nodes)))
            notes[line] += self._tensor_notes("PyTorch", unfused)
            notes[line] += dict.fromkeys(remark for node in unfused for remark in _remarks(node))
        for line, nodes in by_line(filter(_is_numpy, self.nodes)).items():
            notes[line].append(f"NumPy, op by op: {self.describe(nodes)}")
        for line, note in self._host_notes():
            notes[line].append(note)
        for line, nodes in lines.items():
            notes[line] += dict.fromkeys(_raising(node) for node in nodes if node.op is ops.RAISE)
            if not notes[line] and any(node.origin.name for node in nodes):
                how = "plain Python" if self.fused.isdisjoint(nodes) else "fused"
                notes[line].append(f"{how}, on numbers, sizes or lists")
        return {line: found for line, found in notes.items() if found}

    def _tensor_notes(self, how: str, nodes: list[Node]) -> Iterator[str]:
        """Modules that do the same on this line share a note, as repeated layers do."""
        places: defaultdict[tuple[str, str], list[Node]] = defaultdict(list)
        for node in nodes:
            places[node.origin.module, ", ".join(map(repr, node.origin.modes))].append(node)
        modules: defaultdict[tuple[str, str, bool], list[str]] = defaultdict(list)
        for (module, modes), found in places.items():
            modules[self.describe(found), modes, bool(module)].append(module)
        for (names, modes, is_inside), paths in modules.items():
            where = f" in {listed(paths)}" * is_inside + f" under {modes}" * bool(modes)
            yield f"{how}{where}: {names}"

    def _branch_notes(self, lines: Mapping[Line, list[Node]]) -> Iterator[tuple[Line, str]]:
        used = {line for node in self.nodes for line in lines_of(node)}
        loop_tests = {line for n in self.nodes if n.op is ops.WHILE for line in lines_of(n)[:1]}
        for excerpt in self.excerpts:
            for part in ast.walk(excerpt.statement):
                if not isinstance(part, ast.If | ast.IfExp | ast.Assert):
                    continue
                test = excerpt.span(part.test, part.test)
                here = [node for line in test for node in lines.get(line, ())]
                if any(_decides(node, loop_tests) for node in here):
                    yield min(test), "staged branch: each run decides"
                elif isinstance(part, ast.If) and not any(node.op is ops.IF for node in here):
                    arms = excerpt.span(part.body[0], (part.orelse or part.body)[-1])
                    if not used.isdisjoint(arms - test):
                        yield min(test), "decided while staging"


def _is_idle_decorator(excerpt: Excerpt, lines: Mapping[Line, list[Node]]) -> bool:
    """Libraries wrap a `forward` in several, which should not be the first thing to read."""
    statement = excerpt.statement
    functions = sum(isinstance(part, ast.FunctionDef) for part in ast.walk(statement))
    return functions > 1 and lines.keys().isdisjoint(excerpt.span(statement, statement))


def _outcome(node: Node) -> Outcome:
    outcome: Outcome = node.attributes["call"].outcome
    return outcome


def _remarks(node: Node) -> Iterator[str]:
    outcome = _outcome(node)
    if outcome.name in _READ_BACK:
        yield f"{outcome.name} reads a tensor back into Python"
    elif outcome.is_sized_by_data:
        yield f"{outcome.name} gives a size that the data decides"
    if outcome.writes:
        yield f"{outcome.name} writes in place"


def _decides(node: Node, loop_tests: set[Line]) -> bool:
    """Whether this node, on the line of a test, shows that the test is made at run time.

    Not every `if` node does. What follows a jump, or the test of a `while`, is put in one too.
    """
    if node.op is not ops.IF:
        return bool(node.origin.name) and any(value.type == BOOL for value in node.results)
    test = node.operands[0].producer
    return bool(test and test.origin.name and loop_tests.isdisjoint(lines_of(test)[:1]))


def _is_numpy(node: Node) -> bool:
    kinds = [value.type for value in (*node.operands, *node.results)]
    if node.regions or node.op in (ops.ATEN, ops.HOST, ops.SIZE, ops.BOX):
        return False
    is_list_op = node.op.name.startswith("list_") and any(isinstance(k, ListType) for k in kinds)
    return not is_list_op and any(isinstance(kind, ArrayType) for kind in kinds)


def _raising(node: Node) -> str:
    maker = node.operands[0].producer
    return f"can raise {host_name(maker)}" if maker and maker.op is ops.HOST else "can raise"


def _inputs(graph: Graph, captured: Sequence[Value]) -> list[str]:
    """A model's many parameters take one line."""
    sizes = {
        value: math.prod(size or 0 for size in value.type.shape)
        for value in captured
        if isinstance(value.type, TensorType)
    }
    inputs = {value: f"{value.name}: {value.type}" for value in graph.body.parameters}
    if len(sizes) <= _PARAMETERS_LISTED:
        return list(inputs.values())
    elements = counted(sum(sizes.values()), "element")
    others = [text for value, text in inputs.items() if value not in sizes]
    return [*others, f"the types of {len(sizes):,} captured tensors, with {elements}"]


def _settings(constants: Sequence[str]) -> list[str]:
    """Layers that have the same setting share a line, and so do modules in the same mode."""
    names: defaultdict[str, list[str]] = defaultdict(list)
    modes: Counter[str] = Counter()
    for name, _, value in (constant.partition(" = ") for constant in constants):
        if name.endswith(".training"):
            modes[value] += 1
        elif not name.startswith(_PYTORCHS_OWN) and not name.endswith(".__name__"):
            names[value].append(name)
    settings = [(name, value) for value, found in names.items() for name in condensed(found)]
    lines = [f"training = {value} in {counted(n, 'module')}" for value, n in modes.items()]
    lines += [f"{name} = {value}" for name, value in sorted(settings, key=_obscurity)]
    if len(lines) > _SETTINGS_LISTED + 1:
        lines[_SETTINGS_LISTED:] = [f"and {len(lines) - _SETTINGS_LISTED:,} more values"]
    return lines


def _obscurity(setting: tuple[str, str]) -> tuple[bool, bool, int]:
    """A library's model has hundreds of settings, most of which are switched off."""
    name, value = setting
    return value in ("None", "False"), names_one_layer(name), name.count(".")
