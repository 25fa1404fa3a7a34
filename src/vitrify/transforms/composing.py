"""Stages the composition of each library call that has one, in the place of the call."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.analysis.sharing import Sharing
from vitrify.errors import StagingError
from vitrify.ir import ArrayType, Constant, Graph, Node, Region, ScalarType, Value
from vitrify.library_calls import Mismatch
from vitrify.passes.c_order import promising_c_order
from vitrify.passes.rewriter import Rewriter
from vitrify.signature import templates
from vitrify.signature.guards import ARGS
from vitrify.signature.host_kinds import Library, kind_of
from vitrify.signature.ports import Ports
from vitrify.transforms.compositions import FOR_C, Table, windows
from vitrify.transforms.editing.extraction import is_overwritten
from vitrify.transforms.emitter import Emitter
from vitrify.transforms.flat_lists import with_flat_lists
from vitrify.transforms.staged_functions import Stage, stage_for


def composed(graph: Graph, table: Table, stage: Stage) -> Graph:
    """The program itself, if it makes no call of the table."""
    has_any = any(_composition(node, table) for node in graph.body.walk())
    return _Composer(graph, table, stage).run(graph) if has_any else graph


def for_c(graph: Graph, ports: Ports, stage: Stage) -> Graph:
    """What takes the place of a call or a list has a layout of its own, which must not show."""
    plain = with_flat_lists(composed(graph, FOR_C, stage), ports)
    if plain is not graph:
        Sharing(promising_c_order(graph, [True] * len(ports.inputs))).require_certain_views()
    return plain


def _composition(node: Node, table: Table) -> Callable[..., Any] | None:
    call = kind_of(node)
    return table.get(call.row.name) if isinstance(call, Library) else None


def _is_numeric(value: Value) -> bool:
    return isinstance(value.type, ArrayType | ScalarType)


def _argument(part: templates.Template, operands: Sequence[Value]) -> Any:
    if isinstance(part, templates.Sequence):
        return tuple(_argument(each, operands) for each in part.items)
    if not isinstance(part, templates.Hole | templates.Fixed):
        raise Mismatch
    return operands[part.index] if isinstance(part, templates.Hole) else part.value


def _arguments(node: Node, function: Callable[..., Any]) -> tuple[Any, ...]:
    @functools.wraps(function)
    def in_order(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
        (bound := inspect.signature(function).bind(*args, **kwargs)).apply_defaults()
        return bound.args

    call = kind_of(node)
    assert isinstance(call, Library)
    args = [_argument(each, node.operands) for each in call.args]
    kwargs = {name: _argument(each, node.operands) for name, each in call.kwargs.items()}
    return tuple(call.row.apply(in_order, args, kwargs))


def _reached(source: Any, arguments: Sequence[Any]) -> Any:
    if source is ARGS:
        return arguments
    owner = source.parent and _reached(source.parent, arguments)
    return owner[source.key] if type(owner) is tuple else source.value


class _Composer(Rewriter):
    def __init__(self, graph: Graph, table: Table, stage: Stage) -> None:
        super().__init__()
        self.graph, self.table, self.stage = graph, table, stage

    def rewrite(self, node: Node) -> Sequence[Value]:
        function = _composition(node, self.table)
        if function and self._may_replace(node, function):
            with contextlib.suppress(Mismatch, StagingError):
                arguments = _arguments(node, function)
                captured, body, _ = stage_for(self.stage, function, arguments)
                if not all(map(_is_numeric, body.results or ())):
                    raise Mismatch
                given = [_reached(each.source, arguments) for each in captured.guards.inputs]
                return self._put(
                    node, composed(Graph("", body), self.table, self.stage).body, given
                )
        return super().rewrite(node)

    def _may_replace(self, node: Node, function: Callable[..., Any]) -> bool:
        values = (*node.operands, *node.results)
        if not all(map(_is_numeric, values)):
            return False
        is_view = function is windows.sliding
        return not (is_view and any(is_overwritten(self.graph, each) for each in values))

    def _put(self, node: Node, body: Region, given: Sequence[Any]) -> list[Value]:
        inliner, results = Rewriter(self.builder, lambda _: node.origin), []
        for parameter, each in zip(body.parameters, given, strict=True):
            if isinstance(each, np.ndarray):
                each = self.builder.value(ops.LITERAL, contents=each)
            is_value = isinstance(each, Value)
            inliner.replacements[parameter] = self.lookup(each) if is_value else Constant(each)
        inliner.inline(body)
        build = Emitter(self.builder.region.nodes, set(), node.origin)
        for old, new in zip(node.results, inliner.lookup_all(body.results or ()), strict=True):
            if isinstance(new.type, ArrayType) and isinstance(old.type, ArrayType):
                # The cast also gives it memory of its own.
                new = build.value(ops.CAST, new, dtype=old.type.dtype)
            results.append(build.conform(new, old.type))
        return results
