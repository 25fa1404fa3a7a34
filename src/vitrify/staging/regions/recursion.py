"""A recursive function as one region of the program, whose recursive calls run it again.

As a loop is, it is staged in passes, until the unions of its arguments and of its result stop
growing. The variables and objects from before it that it changes are further arguments and results.
While no result is known, a recursive call counts as never returning.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import field
from typing import Any, NoReturn

from vitrify import ops
from vitrify.ir import Node, Region, Type, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.tensors import ATEN
from vitrify.signature.host_kinds import Library, kind_of
from vitrify.signature.markers import DEAD
from vitrify.signature.objects import Contents, contents_of
from vitrify.staging.core import exceptions, heap, limits
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.ladders import Ladder
from vitrify.staging.core.seams import Seams
from vitrify.staging.core.signals import Diverged, Refusal
from vitrify.staging.core.trace import Scope, current, state
from vitrify.staging.core.values import now
from vitrify.staging.regions import packing, scopes, unions
from vitrify.staging.regions.unions import Union

# By code. STAGED: it is a region. HOST: it cannot be one, so each call is staged by itself.
RECURSIVE = Ladder("recursion")
_MOST_VARIANTS = 6


class _Open(list["_Recursion"]):
    pass


def call(
    function: Any, subject: Hashable, arguments: Sequence[Any], body: Callable[..., Any]
) -> Any:
    """`body(*arguments)` stages the function's own code."""
    for level, recursion in enumerate(reversed(state(_Open))):
        if recursion.function is function:
            return recursion.recurse(tuple(arguments), level)
    state(_Open).append(recursion := _Recursion(function, subject))
    try:
        return recursion.stage(tuple(arguments), body)
    except Refusal:
        recursion.give_up()
    finally:
        state(_Open).pop()


@lazy_dataclass(eq=False)
class _Recursion:
    function: Any
    subject: Hashable
    start: int = field(default_factory=now)
    depth: int = field(default_factory=lambda: current().place.depth)
    arguments: tuple[Union, ...] = ()
    result: Union = ()
    changed: dict[int, tuple[Any, tuple[Union, ...]]] = field(default_factory=dict)
    has_grown: bool = False

    def give_up(self) -> NoReturn:
        RECURSIVE.restart(self.subject, Rung.HOST)

    def stage(self, arguments: tuple[Any, ...], body: Callable[..., Any]) -> Any:
        trace, place = current(), current().place
        self.arguments = packing.Packer(math.inf).describe_each(tuple(map(narrow, arguments)), ())
        watchers = {scope: scope.on_raising_node for scope in trace.scopes}
        for _ in range(limits.LOOP_PASSES):
            nodes_before, trace.place, self.has_grown = trace.node_count, place, False
            for scope in watchers:  # A `try` around this saves its variables once, before it.
                scope.on_raising_node = None
            try:
                outcome, result = self._run_pass(body)
            finally:
                for scope, watcher in watchers.items():
                    scope.on_raising_node = watcher
            trace.place = place
            self._learn_from(outcome, result)
            if not self.has_grown:
                break
            trace.node_count = nodes_before
        is_watched = any(watchers.values()) and self.changed
        if self.has_grown or outcome.diverged or is_watched or _acts_outside(outcome.scope):
            self.give_up()
        trace.reviews[RECURSIVE, self.subject] = self._require_no_tensors
        return self._emit(arguments, outcome, result)

    def _run_pass(self, body: Callable[..., Any]) -> tuple[scopes.Outcome, Any]:
        region = scopes.open_scope(Scope(loop=self.subject, is_recursion=True)).region

        def parameter(kind: Type) -> Value:
            region.parameters.append(Value(kind))
            return region.parameters[-1]

        unpacker = packing.Unpacker({}, parameter)
        arguments, result = unpacker.unpack_each(self.arguments), heap.new_cell(DEAD)
        self._write_changed(unpacker)
        try:
            heap.write_cell(result, narrow(body(*arguments)))
        except BaseException as error:
            if not exceptions.ends_region(error):
                raise
            return scopes.close_scope(error), DEAD
        return scopes.close_scope(), result.cell_contents

    def _write_changed(self, unpacker: packing.Unpacker) -> None:
        for thing, known in self.changed.values():
            scopes.write(thing, Contents(contents_of(thing).layout, unpacker.unpack_each(known)))

    def _joined(self, known: tuple[Union, ...], values: Sequence[Any]) -> tuple[Union, ...]:
        packer = packing.Packer(self.start)
        joined = unions.join_each(known, packer.describe_each(tuple(values), ()))
        if packer.objects:  # Each call makes its own, which only a staged list can stand for.
            state(Seams).growth.stage_all(packer.objects.values())
            self.give_up()
        if any(len(union) > _MOST_VARIANTS for union in joined):
            self.give_up()
        self.has_grown |= joined != known
        return joined

    def _note_changes(self, written: Sequence[tuple[Any, Contents, Contents]]) -> None:
        """Each object, with its contents before the recursion and now."""
        states = [(thing, [before, after]) for thing, before, after in written]
        growth = state(Seams).growth
        for thing, (before, after) in growth.with_common_layouts(states, current().scopes[-1:]):
            if id(thing) not in self.changed:
                first = packing.Packer(math.inf).describe_each(
                    tuple(map(narrow, before.values)), ()
                )
                self.changed[id(thing)], self.has_grown = (thing, first), True
            self.changed[id(thing)] = thing, self._joined(self.changed[id(thing)][1], after.values)

    def _learn_from(self, outcome: scopes.Outcome, result: Any) -> None:
        if not outcome.diverged:
            writes = outcome.writes.values()
            self._note_changes([(thing, contents_of(thing), after) for thing, after in writes])
            (self.result,) = self._joined((self.result,), [result])

    def recurse(self, arguments: tuple[Any, ...], level: int) -> Any:
        trace, written = current(), dict[int, tuple[Any, Contents]]()
        for scope in reversed(trace.scopes_since(self.start)):
            written |= scope.journal
        older = (row for row in written.values() if trace.allocations[id(row[0])].time < self.start)
        self._note_changes([(thing, before, contents_of(thing)) for thing, before in older])
        self.arguments = self._joined(self.arguments, tuple(map(narrow, arguments)))
        if not self.result:
            state(Seams).stage_raise(RecursionError())
            raise Diverged
        packer = packing.Packer(self.start)
        operands = (
            [] if self.has_grown else self._pack(packer, arguments, self.arguments, contents_of)
        )
        frames = trace.place.depth - self.depth
        node = trace.make(
            ops.RECURSE, operands, level=level, frames=max(frames, 1), types=self._types
        )
        return self._unpack(trace.append(node))

    @property
    def _types(self) -> tuple[Type, ...]:
        given = [self.result, *(union for _, known in self.changed.values() for union in known)]
        return tuple(kind for union in given for kind in unions.flat_types(union))

    def _pack(
        self,
        packer: packing.Packer,
        values: tuple[Any, ...],
        known: tuple[Union, ...],
        contents: Callable[[Any], Contents],
    ) -> list[Value]:
        flat = packer.pack_each(tuple(map(narrow, values)), known)
        for thing, parts in self.changed.values():
            flat += packer.pack_each(tuple(map(narrow, contents(thing).values)), parts)
        return flat

    def _unpack(self, node: Node) -> Any:
        results = iter(node.results)
        unpacker = packing.Unpacker({}, lambda _: next(results))
        result = unpacker.unpack(self.result)
        self._write_changed(unpacker)
        return result

    def _emit(self, arguments: tuple[Any, ...], outcome: scopes.Outcome, result: Any) -> Any:
        region, trace = outcome.scope.region, current()
        with scopes.appending_to(region):
            region.results = self._pack(
                packing.Packer(self.start), (result,), (self.result,), outcome.contents
            )
        initial = self._pack(packing.Packer(math.inf), arguments, self.arguments, contents_of)
        node = trace.make(ops.RECURSION, initial, region, types=self._types)
        result = self._unpack(scopes.append_control(node, [outcome]))
        state(Seams).growth.after_region()
        return result

    def _require_no_tensors(self, body: Region) -> None:
        if any(node.op is ATEN for node in body.walk()):
            RECURSIVE.climb(self.subject, Rung.HOST)


def _acts_outside(scope: Scope) -> bool:
    """Passes move reads and writes of outside objects, and do not see those that a call makes."""
    hosts = (node for node in _on_paths_that_return(scope.region) if node.op is ops.HOST)
    return scope.is_disturbed or any(
        not (node.attributes["pure"] or isinstance(kind_of(node), Library)) for node in hosts
    )


def _on_paths_that_return(region: Region) -> list[Node]:
    inner = (each for node in region.nodes for each in node.regions if each.results is not None)
    return [*region.nodes, *(node for each in inner for node in _on_paths_that_return(each))]
