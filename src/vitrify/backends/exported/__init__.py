"""Programs that hold tensors as `torch.export.ExportedProgram`s, with `cond` and `while_loop`.

A small module interprets the program, and `torch.export` traces that module without Dynamo.
"""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import operator
from collections.abc import Collection, Iterator
from typing import Any

import torch

from vitrify import ops
from vitrify.analysis.aliasing import written_operands
from vitrify.analysis.sharing import Sharing
from vitrify.backends.exported import edges, gradients, state
from vitrify.backends.exported.branches import trace_if, trace_try
from vitrify.backends.exported.loops import trace_loop
from vitrify.backends.exported.parts import as_size, as_tensor, cropped_from_outside, expression
from vitrify.backends.exported.regions import running_nodes
from vitrify.backends.exported.repairs import repair
from vitrify.backends.exported.tracer import Context, Tracer, relies_on_strides, untraceable
from vitrify.errors import StagingError
from vitrify.ir import Graph, Node, TensorType, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.aten import internals
from vitrify.ops.aten.fakes import unlogged
from vitrify.passes.advice import without_advice
from vitrify.passes.cells import without_cells
from vitrify.passes.checked_blocks import branch_on_checks
from vitrify.passes.dead_code import remove_dead_code
from vitrify.passes.one_type import with_one_type
from vitrify.signature.patterns import Pattern, Patterns
from vitrify.signature.ports import Port, Ports

_RULES = {ops.IF: trace_if, ops.TRY: trace_try, ops.FOR: trace_loop, ops.WHILE: trace_loop}


@lazy_dataclass(frozen=True)
class _Attempt:
    size: int  # of each open axis in the example arguments
    hides_sizes: bool = False  # from tracing, at the price of a less plain graph
    allows_guards: bool = False  # which fail the runs that are unlike the example


_ATTEMPTS = (
    *(_Attempt(4), _Attempt(4, hides_sizes=True)),
    *(_Attempt(4, allows_guards=True), _Attempt(96, allows_guards=True)),
)


def export(
    graph: Graph, ports: Ports, patterns: Patterns, keywords: Collection[str], staged: object
) -> torch.export.ExportedProgram:
    """`keywords` are the arguments that callers pass by name, and `staged` is what was staged."""
    graph, result = with_one_type(
        branch_on_checks(without_cells(without_advice(graph))), ports.result
    )
    graph, ports = remove_dead_code(graph), dataclasses.replace(ports, result=result)
    if graph.body.results is None:
        raise StagingError(
            "The function always raises for such arguments.",
            "Export it for others.",
            graph.body.nodes[-1].location,
        )
    if patterns.problem:
        way_out = "Pass tensors, numbers and strings, in tuples, lists and dicts."
        raise StagingError(patterns.problem, way_out, ports.defined_at)
    exporter = _Exporter(graph, ports, patterns, keywords, staged)
    errors = []
    for attempt in _ATTEMPTS:
        try:
            return exporter.export(attempt)
        except StagingError as error:
            error.location = error.location or ports.defined_at
            errors.append(error)
            if not error.__cause__ or not exporter.has_open_sizes:
                raise
    raise errors[1]


@contextlib.contextmanager
def _tracing() -> Iterator[None]:
    """No open size is taken to be other than 0 or 1, and failed attempts leave no trace."""
    with internals.open_sizes_may_be_0_or_1(), unlogged():
        yield


class _Exporter:
    def __init__(
        self,
        graph: Graph,
        ports: Ports,
        patterns: Patterns,
        keywords: Collection[str],
        staged: object,
    ) -> None:
        self.graph, self.ports = graph, ports
        self.inputs = list(zip(graph.body.parameters, ports.inputs, strict=True))
        captured = [(v, p) for v, p in self.inputs if isinstance(p.captured, torch.Tensor)]
        self.sharing = Sharing(graph, [v for v, p in captured if not p.captured.is_contiguous()])
        self._check_sharing(captured)
        self.positional = [row for row in patterns.positional if row[0] not in keywords]
        self.named = [*patterns.positional[len(self.positional) :], *patterns.keywords]
        self.has_open_sizes = any(None in getattr(v.type, "shape", ()) for v, _ in self.inputs)
        self.has_regions = False
        self.checks_strides = relies_on_strides(graph, self.sharing)
        self.module, names = state.holder({p.name: p.captured for _, p in captured}, staged)
        self.names = {value: names[port.name] for value, port in captured}

    def _check_sharing(self, captured: list[tuple[Value, Port]]) -> None:
        storages = [internals.storage_of(port.captured) for _, port in captured]
        pairs, pools = zip(captured, storages, strict=True), self.sharing.pools
        shared = {value for (value, _), storage in pairs if storages.count(storage) > 1}
        for node in running_nodes(self.graph.body):
            for value in written_operands(node):
                root = self.sharing.root(value)
                if isinstance(root.type, TensorType) and (root in pools or root in shared):
                    raise StagingError(
                        "This writes to a tensor that may also have another name, through a "
                        "branch, loop, list or attribute. An ExportedProgram has copies there.",
                        "Compute a new tensor, as with `x = x + y`, or write to a clone().",
                        node.location,
                    )

    def export(self, attempt: _Attempt) -> torch.export.ExportedProgram:
        rows = [*self.positional, *self.named]
        examples = [edges.example(pattern, self.inputs, attempt.size) for _, pattern in rows]
        shapes = torch.export.ShapesCollection()
        for position, tensor in self._bound(rows, examples).items():
            if isinstance(kind := self.inputs[position][0].type, TensorType):
                axes = (axis for axis, known in enumerate(kind.shape) if known is None)
                shapes[tensor] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
        args = tuple(examples[: len(self.positional)])
        kwargs = dict(zip((name for name, _ in self.named), examples[len(args) :], strict=True))

        def forward(*args: Any, **kwargs: Any) -> Any:
            given = [*args, *(kwargs[name] for name, _ in self.named)]
            return self._run(self._bound(rows, given), attempt)

        forward.__signature__ = _signature([name for name, _ in rows])  # type: ignore[attr-defined]
        self.module.forward = forward
        try:
            with _tracing(), torch.no_grad():
                program = torch.export.export(
                    self.module,
                    args,
                    kwargs,
                    dynamic_shapes=shapes,
                    strict=False,
                    prefer_deferred_runtime_asserts_over_guards=True,
                )
        except StagingError:
            raise
        except Exception as error:
            raise untraceable(error, self.ports.defined_at) from error
        repair(program)
        if self.has_regions:
            program.__class__ = gradients.ExplainingProgram
        return program

    def _bound(self, rows: list[tuple[str, Pattern]], arguments: list[Any]) -> dict[int, Any]:
        found: dict[int, Any] = {}
        for (_, pattern), argument in zip(rows, arguments, strict=True):
            edges.bind(pattern, argument, found)
        return found

    def _run(self, arguments: dict[int, Any], attempt: _Attempt) -> Any:
        tracer = Tracer(Context(self.sharing, dict(_RULES), self.ports.defined_at))
        sizes: dict[str, Any] = {}
        hidden: dict[Any, Any] = {}
        for position, (value, port) in enumerate(self.inputs):
            if value in self.names:
                tracer.define(value, operator.attrgetter(self.names[value])(self.module))
            elif not port.is_argument:
                if port.number is not None:
                    tracer.define(value, port.number)
            elif position in arguments:
                held = arguments[position]
                for name, size in zip(port.shape, getattr(held, "shape", ()), strict=True):
                    if isinstance(name, str):
                        internals.check(sizes.setdefault(name, size) == size)
                if self.checks_strides and port.shape:
                    tracer.require_contiguous(held)
                is_hidden = attempt.hides_sizes and port.shape and value not in self.sharing.written
                tracer.define(value, _with_hidden_sizes(held, hidden) if is_hidden else held)
        ties = gradients.Ties(tracer, self.graph)
        for node in self.graph.body.nodes:
            tracer.node(node)
            ties.tie_writes(node)
            if not attempt.allows_guards:
                _reject_guards(node)
        tracer.context.location = self.ports.returned_at
        results = self.graph.body.results or []
        self.has_regions = bool(tracer.context.regions)
        held = [edges.as_output(value, ties.read(value)) for value in results]
        return edges.result(tracer, self.ports.result, held)


def _reject_guards(node: Node) -> None:
    """A guard is an assumption that only the example supports, such as that a size is not 1."""
    for check in internals.detect_fake_mode().shape_env.deferred_runtime_asserts.get(None, ()):
        if check.msg.startswith("evaluate_expr"):
            error = ValueError(f"it assumes {check.expr}")
            raise untraceable(error, node.location) from error


def _with_hidden_sizes(tensor: torch.Tensor, hidden: dict[Any, Any]) -> torch.Tensor:
    for size in tensor.shape:
        if isinstance(size, torch.SymInt) and expression(size) not in hidden:
            hidden[expression(size)] = as_size(as_tensor(size))
    sizes = [hidden.get(expression(size), size) for size in tensor.shape]
    return cropped_from_outside(tensor, sizes)


def _signature(labels: list[str]) -> inspect.Signature:
    names = [label if label.isidentifier() else f"arg_{i}" for i, label in enumerate(labels)]
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature([inspect.Parameter(name, kind) for name in names])
