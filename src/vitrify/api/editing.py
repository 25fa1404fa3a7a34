"""`Program.replace`, `insert` and `extract`: stages the user's functions, and hands on the edit."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from vitrify.api import dispatch
from vitrify.api.executable import Executable
from vitrify.errors import StagingError
from vitrify.inspection.op_views import Op, Operations
from vitrify.ir import (
    Constant,
    Graph,
    Region,
    ScalarType,
    ShapedType,
    TensorType,
    Type,
    Value,
)
from vitrify.signature import templates
from vitrify.signature.ports import Port
from vitrify.staging.capture import definition_of, front_of
from vitrify.transforms.editing import extraction
from vitrify.transforms.editing.matching import Match, Pattern, find_matches
from vitrify.transforms.editing.occurrences import Occurrence
from vitrify.transforms.editing.splicing import Splice, splice
from vitrify.transforms.staged_functions import StagedFunction, stage_for
from vitrify.wrappers import parameters_of

_P = TypeVar("_P", bound=Executable)
Chooser = Callable[[Op], object]


def _takes(function: Any, count: int) -> bool:
    try:
        parameters_of(front_of(function)).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # A builtin has no signature.
        return True
    return True


def _in_place(function: Any) -> Callable[..., Any]:
    return lambda target, *others: target.copy_(function(target, *others))


class _Edit:
    """Collects the splices of one edit, and the objects that their functions capture."""

    def __init__(self, program: Executable) -> None:
        self.program, self.splices = program, list[Splice]()
        self.added: dict[Value, Port] = {}
        self.staged: dict[Any, StagedFunction] = {}
        pairs = zip(program._graph.body.parameters, program._ports.inputs, strict=True)
        shaped = ((v, port) for v, port in pairs if isinstance(v.type, ShapedType))
        self.captured = {(id(p.captured), v.type): v for v, p in shaped if not p.is_argument}

    def add(self, function: Any, at: Occurrence, arguments: Sequence[Any], **options: Any) -> None:
        key = at.written is None, *(x.type if isinstance(x, Value) else repr(x) for x in arguments)
        if key not in self.staged:
            self.staged[key] = stage_for(
                dispatch.stage_apart, _in_place(function) if at.written else function, arguments
            )
        captured, body, places = self.staged[key]
        operands = [
            self._input(each.source, each.value.type, at)
            if place is None
            else _value(arguments[place])
            for each, place in zip(captured.guards.inputs, places, strict=True)
        ]
        self.splices.append(Splice(at, body, operands, definition_of(function), **options))

    def _input(self, source: Any, kind: Type, at: Occurrence) -> Value:
        if isinstance(kind, ScalarType):
            return Constant(source.value, kind)
        if (key := (id(source.value), kind)) not in self.captured:
            name = source.label
            if isinstance(kind, TensorType) and name.startswith("self."):
                name = ".".join(filter(None, (at.origin.module, name.removeprefix("self."))))
            taken = {port.name for port in (*self.program._ports.inputs, *self.added.values())}
            while name in taken:
                name += "_"
            value = self.captured[key] = Value(kind, name=name)
            self.added[value] = Port(name, False, getattr(kind, "shape", ()), source.value)
        return self.captured[key]

    def applied(self, program: _P) -> _P:
        ports, added = program._ports, self.added
        return dataclasses.replace(
            program,
            _graph=splice(program._graph, self.splices, list(added)),
            _entry=program._entry.with_inputs(
                [(x.name, v.type, x.captured) for v, x in added.items()]
            ),
            _ports=dataclasses.replace(ports, inputs=(*ports.inputs, *added.values())),
            _is_edited=True,
        )


def _value(argument: Any) -> Value:
    return argument if isinstance(argument, Value) else Constant(argument)


def replace(
    program: _P, found: Operations, pattern: Any, replacement: Any, where: Chooser | None
) -> _P:
    if not callable(replacement) or not (callable(pattern) or isinstance(pattern, str)):
        raise TypeError("replace takes an op's name or a function, and then a function or a module")
    edit, taken = _Edit(program), set[Occurrence]()
    for root, inputs, inner in _matches(found, pattern):
        if taken.isdisjoint(inner) and (where is None or where(found.by_origin[root.origin])):
            taken.add(root)
            wants_more = isinstance(pattern, str) and not _takes(replacement, len(inputs))
            arguments = root.arguments() if wants_more else inputs
            if not _takes(replacement, len(arguments)):
                raise TypeError(
                    f"the function at {definition_of(replacement)} does not take the "
                    f"{len(inputs)} inputs of the {root.name} at {root.origin.location}"
                )
            edit.add(replacement, root, arguments, covered=inner)
    if not taken:
        raise _no_match(found, pattern)
    return edit.applied(program)


def _no_match(found: Operations, wanted: object) -> ValueError:
    names = ", ".join(sorted({each.name for each in found.occurrences}))
    shown = repr(wanted) if isinstance(wanted, str | Op) else getattr(wanted, "__name__", "this")
    return ValueError(f"nothing in the program matches {shown}; it has the ops {names}")


def _matches(found: Operations, pattern: Any) -> list[Match]:
    if isinstance(pattern, str):
        named = (each for each in found.occurrences if each.name == pattern)
        return [Match(each, each.inputs) for each in named if each.outputs or each.written]

    @functools.cache
    def staged_for(types: tuple[Type, ...]) -> Pattern | None:
        with contextlib.suppress(StagingError):
            _, body, places = stage_for(
                dispatch.stage_apart, pattern, [Value(each) for each in types]
            )
            inputs = dict(zip(places, body.parameters, strict=True))
            if body.results and len(body.results) == 1 and body.results[0].producer:
                own = Operations(Graph("", body)).occurrences
                return Pattern(list(map(inputs.get, range(len(types)))), body.results[0], own)
        return None

    parameters = parameters_of(front_of(pattern)).parameters.values()
    count = sum(each.default is inspect.Parameter.empty for each in parameters)
    return list(find_matches(found.graph, found.occurrences, count, staged_for))


def _require_own(found: Operations, op: object) -> None:
    if not isinstance(op, Op):
        raise TypeError(f"expected one of `program.ops`, not {type(op).__name__}")
    if op._all is not found:
        raise ValueError(f"{op} belongs to another program")


def insert(program: _P, found: Operations, function: Any, after: Op | str | Chooser) -> _P:
    if not callable(function):
        raise TypeError(f"insert takes a function or a module, not {type(function).__name__}")
    if not (isinstance(after, str) or callable(after)):
        _require_own(found, after)
    chooses = after if callable(after) else lambda op: after in (op, op.name)
    edit = _Edit(program)
    for at in (x for op in found.by_origin.values() if chooses(op) for x in op._occurrences):
        if len(at.outputs) > 1:
            raise ValueError(f"the {at.name} at {at.origin.location} has several results")
        if given := [at.written] if at.written else at.outputs:
            edit.add(function, at, given, keeps_operation=True)
    if not edit.splices:
        raise _no_match(found, after)
    return edit.applied(program)


def _copied(value: Any) -> Any:
    return value.clone() if hasattr(value, "clone") else value.copy()


def extract(program: _P, found: Operations, chosen: Sequence[Op]) -> _P:
    if not chosen:
        raise TypeError("extract takes at least one op")
    results = []
    for op in chosen:
        _require_own(found, op)
        versions = ([x.written] if x.written else x.outputs for x in op._occurrences)
        rows = [extraction.at_top_level(found.graph, row) for row in zip(*versions, strict=True)]
        if not rows or None in rows:
            raise ValueError(f"{op} is inside a branch or a loop, or has no result")
        results += [(op._occurrences[0], value) for value in rows if value]
    graph = _with_copies(program, results)
    holes = tuple(map(templates.Hole, range(len(results))))
    result = templates.Sequence(tuple, holes) if holes[1:] else holes[0]
    return dataclasses.replace(
        program,
        _graph=graph,
        _entry=dataclasses.replace(
            program._entry, result_code=f"return results{'' if holes[1:] else '[0]'}"
        ),
        _ports=dataclasses.replace(program._ports.now(), result=result, states=()),
        _is_edited=True,
    )


def _with_copies(program: Executable, results: Sequence[tuple[Occurrence, Value]]) -> Graph:
    """A result is as it was right after its op, whatever is written later."""
    body = program._graph.body
    nodes, values = list(body.nodes), []
    for at, value in results:
        last = at.nodes[-1] if at.written else value.producer
        assert last is not None
        if at.written or extraction.is_overwritten(program._graph, value):
            copying = stage_for(dispatch.stage_apart, _copied, [value]).body
            copying.nodes[0].operands[0], value = value, (copying.results or [])[0]
            nodes[nodes.index(last) + 1 : nodes.index(last) + 1] = copying.nodes
        values.append(value)
    return extraction.needed_for(Graph(program._graph.name, Region(body.parameters, nodes)), values)
