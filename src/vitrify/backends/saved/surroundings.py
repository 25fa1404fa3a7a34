"""Cuts a program's ties to the objects around it, which a file cannot keep.

A write to one is refused, unless it is state. A read that staging repeats after a host call, in
case that changed the object, is dropped: no call that can be saved changes anything outside.

    expect(globals, np)        ->
    w = read(globals, "W")     ->    the parameter W
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from vitrify import ir, ops
from vitrify.analysis.aliasing import shared_operand, stored_item, written_operands
from vitrify.analysis.kinds import merges
from vitrify.backends.saved import names
from vitrify.backends.saved.copying import GraphCopy
from vitrify.backends.saved.fields import Unsavable
from vitrify.errors import StagingError
from vitrify.ir import Constant, Graph, HolderType, Node, Value
from vitrify.library_calls import Does
from vitrify.signature import access, builders
from vitrify.signature.access import Access
from vitrify.signature.host_kinds import Expect, Library, Read, Write, call_in, kind_of
from vitrify.signature.ports import Port, Ports, refusal_of_overlap, refusal_of_write
from vitrify.signature.templates import Fixed, Hole, Make

_READERS = [each.get for each in vars(access).values() if isinstance(each, Access)]


class _Rereads(GraphCopy):
    def __init__(self, graph: Graph, ports: Sequence[Port]) -> None:
        super().__init__()
        pairs = zip(graph.body.parameters, ports, strict=True)
        self.captured = {value: port.captured for value, port in pairs if not port.is_argument}

    def node(self, node: Node) -> list[Node]:
        match kind_of(node), call_in(node):
            case Expect(), _:
                return []
            case Read(), Make(Fixed(function), (Hole(0), Fixed(key))) if (
                any(function is reader for reader in _READERS) and node.operands[0] in self.captured
            ):
                known = self.value_for(function(self.captured[node.operands[0]], key), node.result)
                if known is not None:
                    self.values[node.result] = known
                    return []
        return super().node(node)

    def value_for(self, current: Any, result: Value) -> Value | None:
        if not result.type.accepts(current):
            return None
        if isinstance(result.type, ir.ScalarType) or current is None:
            return Constant(current, result.type)
        inputs = (value for value, captured in self.captured.items() if captured is current)
        return next((self.values[v] for v in inputs if ir.covers(result.type, v.type)), None)


def without_rereads(graph: Graph, ports: Sequence[Port]) -> Graph:
    return _Rereads(graph, ports).graph(graph)


def refuse_outside_writes(graph: Graph, ports: Ports) -> None:
    """Only arrays may be written."""
    inputs = dict(zip(graph.body.parameters, ports.inputs, strict=True))
    objects = {value: port.name for value, port in inputs.items() if value.type == ir.OBJECT}
    kinds = ((kind_of(node), node) for node in graph.body.walk())
    stated = [(kind.label, node) for kind, node in kinds if isinstance(kind, Write)]
    for name, node in stated or writes_to(graph, objects):
        raise StagingError(*refusal_of_write(name), node.location)
    captured = {value: port.name for value, port in inputs.items() if not port.is_argument}
    for name, node in writes_to(graph, captured):
        port = next(each for each in ports.inputs if each.name == name)
        if other := ports.overlapping(port):
            raise StagingError(*refusal_of_overlap(port, other), node.location)


def refuse_overlapping_results(graph: Graph, ports: Sequence[Port]) -> None:
    """A file has a separate copy of each captured array, and a result would show that."""
    pairs = zip(graph.body.parameters, ports, strict=True)
    arrays = {v: port for v, port in pairs if isinstance(port.captured, np.ndarray)}
    arrays = {v: port for v, port in arrays.items() if not port.is_argument}
    followers = _followers(graph)
    for value, port in arrays.items():
        if set(graph.body.results or ()).isdisjoint(_reached(value, followers)):
            continue
        for other in arrays.values():
            if other.captured is not port.captured and np.shares_memory(
                other.captured, port.captured
            ):
                raise Unsavable(
                    f"The result may be a view of `{port.name}`, which overlaps `{other.name}`. "
                    "In a saved program it would not.",
                    "Return a copy, or take one of them from the other inside the function.",
                )


def writes_to(graph: Graph, named: Mapping[Value, str]) -> Iterator[tuple[str, Node]]:
    """Each node that may write to one of these values, with the value's name."""
    followers = _followers(graph)
    writers: dict[Value, list[Node]] = {}
    for node in graph.body.walk():
        for target in _written_by(node):
            if not isinstance(target.type, HolderType):
                writers.setdefault(target, []).append(node)
    for value, name in named.items():
        for source in _reached(value, followers):
            yield from ((name, node) for node in writers.get(source, ()))


def _followers(graph: Graph) -> dict[Value, list[Value]]:
    followers: dict[Value, list[Value]] = {}
    for node in graph.body.walk():
        for source, target in _flows(node):
            if not isinstance(target.type, ir.ScalarType):
                followers.setdefault(source, []).append(target)
    return followers


def _reached(value: Value, followers: dict[Value, list[Value]]) -> Iterator[Value]:
    pending, reached = [value], {value}
    while pending:
        yield (source := pending.pop())
        pending += (target for target in followers.get(source, ()) if target not in reached)
        reached.update(followers.get(source, ()))


def _flows(node: Node) -> Iterator[tuple[Value, Value]]:
    """Pairs in which the second value may be the first, a view of it, a part or a holder."""
    if node.regions:
        yield from ((source, merged) for merged, sources in merges(node) for source in sources)
    elif (item := stored_item(node)) is not None:
        yield item, node.operands[0]
    elif node.op is not ops.HOST:
        yield from ((source, each) for each in node.results if (source := shared_operand(each)))
    elif _gives_part(node):
        yield from ((node.operands[0], result) for result in node.results if node.operands)


def _gives_part(node: Node) -> bool:
    if isinstance(call := kind_of(node), Library):
        return Does.GIVE_PART in call.row.does
    match call_in(node):
        case Make(Fixed(function)):
            return any(function is each for each in (builders.unpacked, *_READERS))
    return False


def _written_by(node: Node) -> list[Value]:
    if node.op is not ops.HOST:
        return written_operands(node)
    call = call_in(node)
    if call is None or node.attributes["pure"]:
        return []
    written = [value for name, value in call.kwargs if name == "out"]
    match call.function, call.args, kind_of(node):
        case (Make(_, (owner, Fixed(name))), _, _) if name in names.UPDATING_METHODS:
            written.append(owner)
        case (Fixed(function), (owner, Fixed(name), *_), _) if function is getattr:
            written += [owner] * (name in names.UPDATING_METHODS)  # It may be called later.
        case (_, _, Library(row, args, kwargs)):
            written += row.written(args, kwargs)
    return [node.operands[part.index] for part in written if isinstance(part, Hole)]
