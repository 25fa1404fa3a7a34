"""Runs a program as one generated Python function, whose errors have the user's lines."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from vitrify import ops
from vitrify.backends.torch.inputs import TensorCheck
from vitrify.backends.torch.numbers import find_tests, with_number_converted
from vitrify.backends.torch.recording import dispatch_for, may_skip_autograd
from vitrify.errors import StagingError
from vitrify.ir import OBJECT, Graph, ListType, Node, Region, TensorType, Value
from vitrify.location import Location, add_user_frames
from vitrify.ops.interpreter import interpret
from vitrify.ops.tensors import Slot
from vitrify.python_code.expressions import call_text
from vitrify.python_code.writer import TooDeep, Writer
from vitrify.signature.namespace import Namespace


def compile_graph(graph: Graph, checks_inputs: bool = True) -> Callable[..., Any]:
    """A function from inputs to a tuple of results, or to NotImplemented if they do not fit."""
    writer = _Writer(find_tests(graph.body))
    try:
        writer.function(graph.body, checks_inputs)
    except TooDeep:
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


class _Writer(Writer):
    def __init__(self, tests: dict[Node, Any]) -> None:
        super().__init__(Namespace())
        self.tests = tests
        self.locate = self.names.name_of(_locator(self.locations))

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

    def handler(self, error: Value, write: Callable[[], None]) -> None:
        caught, refusal = self.name(error), self.names.name_of(StagingError)
        self.line(f"{self.locate}({caught} := error)")
        write()
        self.line(f"if isinstance({caught}, {refusal}): raise {caught}")

    def other(self, node: Node, operands: list[str]) -> None:
        if node.op is ops.ATEN:
            self.call(node, operands)
        elif node.op is ops.HOST and not any(isinstance(x.type, ListType) for x in node.operands):
            function, given = self.names.name_of(node.attributes["function"]), ", ".join(operands)
            self.line(f"[{self.listed(node.results)}] = {function}({given})", node.location)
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
        else:
            text = self.targets(node) + text
        self.line(text, node.location)
