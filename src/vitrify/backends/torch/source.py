"""Writes a program as one Python function.

    %1 = aten.relu(%x)              v1 = c0(v0)
    if(%2): ...               ->    if v2: ...
                                    del v1

Each tensor's variable is deleted after its last use, so memory is freed as early as in eager code.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from vitrify import ops
from vitrify.analysis.uses import used_by
from vitrify.backends.torch.expressions import call_text, inline_text
from vitrify.backends.torch.inputs import TensorCheck
from vitrify.backends.torch.numbers import find_tests, with_number_converted
from vitrify.backends.torch.recording import dispatch_for, may_skip_autograd
from vitrify.errors import StagingError
from vitrify.ir import (
    BOOL,
    OBJECT,
    Constant,
    Graph,
    ListType,
    Node,
    Region,
    ScalarType,
    TensorType,
    Undefined,
    Value,
    by_mode,
)
from vitrify.location import Location, add_user_frames
from vitrify.ops.interpreter import interpret
from vitrify.ops.tensors import Slot
from vitrify.signature.namespace import Namespace

# CPython compiles no more than 20 nested loops and blocks, and 100 levels of indentation.
_MOST_BLOCKS, _MOST_LEVELS = 18, 95


class _TooDeep(Exception):
    pass


def compile_graph(graph: Graph, checks_inputs: bool = True) -> Callable[..., Any]:
    """A function from inputs to a tuple of results, or to NotImplemented if they do not fit."""
    writer = _Writer(find_tests(graph.body))
    try:
        writer.function(graph.body, checks_inputs)
    except _TooDeep:
        return interpret(graph)
    exec(compile("\n".join(writer.lines), "<vitrify>", "exec"), writer.names)
    run: Callable[..., Any] = writer.names.pop("run")
    return run


def _locator(locations: Sequence[Location | None]) -> Callable[[BaseException], None]:
    def locate(error: BaseException) -> None:
        """Put the user's lines in place of the generated function's."""
        entry = error.__traceback__
        assert entry is not None
        where, error.__traceback__ = locations[entry.tb_lineno - 1], entry.tb_next
        if isinstance(error, StagingError):
            error.location = error.location or where
        add_user_frames(error, where)

    return locate


class _Writer:
    def __init__(self, tests: dict[Node, Any]) -> None:
        self.tests = tests
        self.names = Namespace()
        self.variables: dict[Value, str] = {}
        self.lines: list[str] = []
        self.locations: list[Location | None] = []
        self.locate = self.names.name_of(_locator(self.locations))
        self.level = self.blocks = self.modes = 0
        self.numbers = itertools.count()

    def line(self, text: str, where: Location | None = None) -> None:
        self.lines.append(" " * self.level + text)
        self.locations.append(where)

    @contextlib.contextmanager
    def block(self, header: str, where: Location | None = None, counts: int = 1) -> Iterator[None]:
        self.line(f"{header}:", where)
        self.level, self.blocks, before = self.level + 1, self.blocks + counts, len(self.lines)
        if self.level > _MOST_LEVELS or self.blocks > _MOST_BLOCKS:
            raise _TooDeep
        yield
        if len(self.lines) == before:
            self.line("pass")
        self.level, self.blocks = self.level - 1, self.blocks - counts

    def name(self, value: Value) -> str:
        if isinstance(value, Constant):
            return self.names.name_of(value.value)
        if isinstance(value, Undefined):
            is_scalar = isinstance(kind := value.type, ScalarType)
            return self.names.name_of(getattr(kind, "python_class")(0) if is_scalar else None)  # noqa: B009
        if value not in self.variables:
            self.variables[value] = f"v{next(self.numbers)}"
        return self.variables[value]

    def listed(self, values: Iterable[Value]) -> str:
        return "".join(f"{self.name(value)}, " for value in values)

    def assign(self, targets: Sequence[Value], values: Sequence[Value]) -> None:
        if targets:
            self.line(f"{self.listed(targets)}= {self.listed(values)}")

    def function(self, body: Region, checks_inputs: bool) -> None:
        inputs = self.listed(body.parameters)
        with self.block(f"def run({inputs})", counts=0):
            for condition in self.conditions(body.parameters) if checks_inputs else ():
                self.line(f"if not ({condition}): return NotImplemented")
            with self.block("try"), contextlib.ExitStack() as blocks:
                if may_skip_autograd(body):
                    tensors = (v for v in body.parameters if isinstance(v.type, TensorType))
                    manager = f"{self.names.name_of(dispatch_for)}({self.listed(tensors)})"
                    blocks.enter_context(self.block(f"with {manager}"))
                self.region(body, lambda results: self.line(f"return ({self.listed(results)})"))
            with self.block("except BaseException as error"):
                self.line(f"{self.locate}(error); raise")

    def conditions(self, inputs: list[Value]) -> Iterator[str]:
        tensors = {value: value.type for value in inputs if isinstance(value.type, TensorType)}
        if tensors:
            check, listed = (
                self.names.name_of(TensorCheck([*tensors.values()])),
                self.listed(tensors),
            )
            yield f"{check}.are_as_before({listed}) or {check}.fit({listed})"
        for value in inputs:
            if value not in tensors and value.type != OBJECT:
                yield f"{self.names.name_of(value.type.accepts)}({self.name(value)})"

    def region(self, region: Region, finish: Callable[[list[Value]], None]) -> None:
        """`finish` writes the lines that hand on the region's results."""
        made = {value: node for node in region.nodes for value in node.results}
        last_uses = made | {v: node for node in region.nodes for v in used_by(node) if v in made}
        freed: dict[Node | None, list[Value]] = {}
        for value, node in last_uses.items():
            if not isinstance(value.type, ScalarType):
                freed.setdefault(None if value in (region.results or ()) else node, []).append(
                    value
                )
        self.nodes(region.nodes, freed)
        if region.results is not None:
            finish(region.results)
            self.free(freed.get(None, ()))

    def free(self, values: Sequence[Value]) -> None:
        if values:
            self.line(f"del {self.listed(values)}")

    def nodes(self, nodes: list[Node], freed: dict[Node | None, list[Value]]) -> None:
        for mode, run in by_mode(nodes, self.modes):
            if mode is None:
                for node in run:
                    self.node(node)
                    self.free(freed.get(node, ()))
                continue
            self.modes += 1
            manager, args = map(self.names.name_of, (mode.manager, mode.args))
            with self.block(f"with {manager}(*{args})"):
                self.nodes(run, freed)
            self.modes -= 1

    def node(self, node: Node) -> None:
        operands = list(map(self.name, node.operands))
        if node.op is ops.IF:
            self.branches(node, (f"if {operands[0]}", "else"))
        elif node.op is ops.TRY:
            self.branches(node, ("try", "except BaseException as error"))
        elif node.regions:
            self.loop(node, operands)
        elif node.op is ops.RAISE:
            self.line(f"raise {operands[0]}")
        elif node.op is ops.ATEN:
            self.call(node, operands)
        elif node.op is ops.HOST and not any(isinstance(x.type, ListType) for x in node.operands):
            function, given = self.names.name_of(node.attributes["function"]), ", ".join(operands)
            self.line(f"[{self.listed(node.results)}] = {function}({given})", node.location)
        elif text := inline_text(node, operands):
            self.line(f"{self.name(node.result)} = {text}" if node.results else text, node.location)
        else:
            evaluate = self.names.name_of(functools.partial(ops.evaluate, node))
            text = f"{evaluate}([{self.listed(node.operands)}])"
            if node.op is ops.CHECK:
                self.line(f"if not {operands[0]}: {text}", node.location)
            else:
                self.line(f"[{self.listed(node.results)}] = {text}", node.location)

    def call(self, node: Node, operands: list[str]) -> None:
        call = node.attributes["call"]
        outcome = call.outcome
        if node in self.tests:
            form = replace(call.form, args=(Slot(0), self.tests[node]))
            operands = [f"{operands[0]}.item()"]
        else:
            form = with_number_converted(node)
        text = call_text(form, operands, self.names)
        if form.function is bool and node.operands[0].producer in self.tests:
            text = operands[0]
        if not outcome.is_proven:
            checked = self.names.name_of(call.checked_results_of)
            text = f"[{self.listed(node.results)}] = {checked}({text})"
        elif outcome.container:
            results = map(self.name, node.results)
            targets = ("_" if each.type is None else next(results) for each in outcome.results)
            text = f"[{', '.join(targets)}] = {text}"
        elif node.results:
            text = f"{self.name(node.result)} = {text}"
        self.line(text, node.location)

    def branches(self, node: Node, headers: tuple[str, str]) -> None:
        for header, region in zip(headers, node.regions, strict=True):
            with self.block(header, counts=2 * (node.op is ops.TRY)):
                for error in region.parameters:
                    self.line(f"{self.locate}({self.name(error)} := error)")
                self.region(region, lambda results: self.assign(node.results, results))
                for caught in map(self.name, region.parameters):
                    refusal = self.names.name_of(StagingError)
                    self.line(f"if isinstance({caught}, {refusal}): raise {caught}")

    def loop(self, node: Node, operands: list[str]) -> None:
        (body,) = node.regions
        is_counted = node.op is ops.FOR
        carried = body.parameters[is_counted:]
        header = "while True"
        if is_counted:
            header = f"for {self.name(body.parameters[0])} in range({', '.join(operands[:3])})"
        self.assign(carried, node.operands[3 * is_counted :])
        self.variables |= zip(node.results, map(self.name, carried), strict=False)
        go_on = Value(BOOL)

        def finish(results: list[Value]) -> None:
            self.assign([go_on, *carried], results)

        with self.block(header, node.location):
            self.region(body, finish)
            self.line(f"if not {self.name(go_on)}: break")
