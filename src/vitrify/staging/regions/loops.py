"""`for` and `while`, as one loop of the program or as real iterations.

    while loop.again():
        with loop:
            BODY

A staged loop runs its body a few times, as *passes*. Each starts from the unions of everything the
earlier ones changed; when a pass changes no union, it is the loop's region.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import field
from types import CellType
from typing import Any, NoReturn, Protocol

from vitrify import ops
from vitrify.ir import BOOL, INT, TensorType, Type, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.signature.markers import DEAD, Marker
from vitrify.signature.objects import Contents, contents_of, is_tuple
from vitrify.staging.core import exceptions, heap, limits
from vitrify.staging.core.choices import holds, map_options, narrow, restrict
from vitrify.staging.core.demands import Provenance, for_the_sake_of, restart_knowing
from vitrify.staging.core.emission import converted, operand, stage
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.ladders import FIRST_STATE, LOOP, TRIAL, TUPLES
from vitrify.staging.core.seams import Seams
from vitrify.staging.core.trace import Scope, current, refuse, state
from vitrify.staging.core.values import Choice, Jump, Span, Staged, is_tensor, now, options_in
from vitrify.staging.regions import coalescing, packing, scopes, unions
from vitrify.staging.regions.unions import Union, index_in


@lazy_dataclass
class Variables:
    """The variables that a loop assigns, by what reads them."""

    jump: CellType
    carried: Sequence[CellType] = ()  # a later iteration may
    outgoing: Sequence[CellType] = ()  # only code after the loop
    dead: Sequence[CellType] = ()  # nothing, once an iteration is over
    trip: Hashable = field(default=None, init=False)  # tells real iterations apart

    def end_iteration(self) -> None:
        for cell in self.dead:
            heap.write_cell(cell, DEAD)
        self.consume(Jump.CONTINUE)

    def consume(self, jump: Jump) -> None:
        left = map_options(self.jump.cell_contents, lambda j: Jump.NONE if j is jump else j)
        heap.write_cell(self.jump, left)

    def is_running(self) -> Any:
        return holds(self.jump.cell_contents, lambda jump: jump is Jump.NONE)


class StagedLoop:
    def __init__(
        self, variables: Variables, span: Span | None, item: Callable[[Any], Any] = lambda i: i
    ) -> None:
        """Counts through `span`, or without one goes on until a jump."""
        self.trace, self.variables, self.make_item = current(), variables, item
        self.place, self.start = self.trace.place, now()
        self.bounds = () if span is None else tuple(map(operand, vars(span).values()))
        self.runs_once = span is None or all(type(bound) is int for bound in vars(span).values())
        self.passes, self.settled, self.disturbed = 0, False, False
        self.counter: Any = None
        self.go_on: Any = True
        self.fresh: unions.FreshUnions = {}
        self.outgoing = {id(cell): cell for cell in (variables.jump, *variables.outgoing)}
        self.carried: dict[int, tuple[Any, tuple[Union, ...]]] = {
            id(cell): (cell, tuple(map(unions.varying, self._initial_unions(cell))))
            for cell in variables.carried
        }

    def _initial_contents(self, thing: Any) -> Contents:
        layout, values = contents_of(thing)
        return Contents(layout, tuple(map(narrow, values)))

    def _initial_unions(self, thing: Any) -> tuple[Union, ...]:
        return packing.Packer(math.inf).describe_each(self._initial_contents(thing).values, ())

    def again(self) -> bool:
        return not self.settled

    def __enter__(self) -> None:
        self.trace.place, self.passes = self.place, self.passes + 1
        self.nodes_before = self.trace.node_count
        scope = Scope(loop=self.place.site, bounds=self.bounds, disturbed_throughout=self.disturbed)
        scopes.open_scope(scope)
        if self.bounds:
            self.counter = stage(self._parameter(INT, scope))
        unpacker = packing.Unpacker(self.fresh, lambda kind: self._parameter(kind, scope))
        for thing, known in self.carried.values():
            before = len(scope.region.parameters)
            initial = contents_of(thing)
            scopes.write(thing, Contents(initial.layout, unpacker.unpack_each(known)))
            for value in scope.region.parameters[before:]:
                state(Provenance).loop_values[value] = (scope, _staged_in(initial.values))
        unpacker.unpack_fresh()
        for cell in self.variables.outgoing:
            heap.write_cell(cell, DEAD)

    def _parameter(self, kind: Type, scope: Scope) -> Value:
        scope.region.parameters.append(value := Value(kind))
        state(Provenance).loop_values[value] = (scope, ())
        return value

    def item(self) -> Any:
        return self.make_item(self.counter)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not exceptions.ends_region(error):
            return False
        if error is None:
            self.trace.place = self.place
            self.variables.end_iteration()
            self.go_on = self.variables.is_running()
        outcome = scopes.close_scope(error)
        self.trace.place = self.place
        self._end_pass(outcome)
        return True

    def _end_pass(self, outcome: scopes.Outcome) -> None:
        coalescing.coalesce_objects(outcome, self.start)
        if self.passes == 1 and self._sets_up_tensors(outcome):
            FIRST_STATE.restart(self.place.site, Rung.KNOWN)
        packer = packing.Packer(self.start)
        grew = outcome.scope.is_disturbed and not self.disturbed
        self.disturbed |= grew
        exits: dict[int, tuple[Union, ...]] = {}
        writes = {} if outcome.diverged else outcome.writes
        states = [(thing, [contents_of(thing), ending]) for thing, ending in writes.values()]
        growth = state(Seams).growth
        for thing, (_, ending) in growth.with_common_layouts(states, [outcome.scope]):
            if (key := id(thing)) in self.outgoing:
                continue
            known = self.carried[key][1] if key in self.carried else self._initial_unions(thing)
            joined = unions.join_each(known, packer.describe_each(ending.values, (key,)))
            joined = tuple(map(unions.with_open_text, joined))
            # A dead variable is assigned before it is read, so it need not be carried.
            is_new = key not in self.carried and _changes_tag(thing, ending, joined)
            if (joined != known or is_new) and known != ((),):
                self.carried[key], grew = (thing, joined), True
            elif joined != known:
                self.outgoing[key] = thing
        for key, cell in self.outgoing.items():
            ending_values = (DEAD,) if outcome.diverged else outcome.contents(cell).values
            exits[key] = packer.describe_each(ending_values, (key,))
            if not self.runs_once:
                exits[key] = unions.join_each(self._initial_unions(cell), exits[key])
        fresh = unions.join_fresh(self.fresh, packer.fresh)
        grew |= fresh != self.fresh
        new_objects = [thing for key, thing in packer.objects.items() if key not in self.fresh]
        self.fresh = fresh

        if self.passes == 1 and not self.bounds:
            self._unroll_if_plain_python(outcome.scope)
        if not grew:
            self._emit(outcome, packer, exits)
            growth.after_region()
            return
        self.trace.node_count = self.nodes_before
        if self.passes >= 3:
            growth.stage_all(new_objects)
            if self._grows_tuple():
                TUPLES.climb_now(self.place.site, Rung.STAGED)
        if self.passes >= limits.LOOP_PASSES:
            restart_knowing(scopes=[outcome.scope])
            for thing in new_objects:  # as in `previous, state = state, State(...)`
                if type(thing) is not CellType:
                    heap.keep_at_run_time(thing)
            refuse(
                "A variable of this loop has a new type or structure in every iteration.",
                "Keep its type the same: collect values in a list or an array.",
            )

    def _sets_up_tensors(self, outcome: scopes.Outcome) -> bool:
        """Whether the first iteration replaces None with state for the others, like a KV cache.

        Staged with them, it would make each use of that state a branch, in every layer.
        """
        if outcome.diverged or FIRST_STATE.is_known(self.place.site):
            return False
        if not any(node.op is ops.ATEN for node in outcome.scope.region.walk()):
            return False
        changes = (
            pair
            for key, (thing, ending) in outcome.writes.items()
            if key not in self.outgoing
            for pair in zip(contents_of(thing).values, ending.values, strict=False)
        )
        return any(old is None and _is_state(new) for old, new in changes)

    def _grows_tuple(self) -> bool:
        """Whether each pass has left a tuple of tensors of another length in some variable."""
        carried = (union for _, known in self.carried.values() for union in known)
        return any(sum(map(_is_tuple_of_tensors, union)) >= self.passes for union in carried)

    def _unroll_if_plain_python(self, scope: Scope) -> None:
        """One that ends at once may not do so once a list is staged, so that is only a trial."""
        if self.go_on is False and not TRIAL.is_on_host(self.place.site):
            TRIAL.climb(self.place.site, Rung.KNOWN)
            with for_the_sake_of((TRIAL, self.place.site)):
                restart_knowing(scopes=[scope])
        if self.go_on is True and self._walks_objects():
            restart_knowing(scopes=[scope])

    def _walks_objects(self) -> bool:
        return any(
            sum(not isinstance(a, unions.Leaf) and not _is_placeholder(a) for a in union) > 1
            for _, known in self.carried.values()
            for union in known
        )

    def _emit(
        self,
        outcome: scopes.Outcome,
        packer: packing.Packer,
        exits: dict[int, tuple[Union, ...]],
    ) -> None:
        self.settled = True
        region = outcome.scope.region
        leaving = [(self.outgoing[key], known) for key, known in exits.items()]
        for _, (union,) in leaving:
            region.parameters += map(Value, unions.flat_types(union))

        def packed(source: packing.Packer, values_of: Callable[[Any], Any]) -> list[Value]:
            flat: list[Value] = []
            for thing, known in self.carried.values():
                flat += source.pack_each(values_of(thing), known)
            flat += source.pack_fresh(self.fresh)
            for cell, known in leaving:
                flat += source.pack_each(values_of(cell), known)
            return flat

        def initial_values(thing: Any) -> tuple[Any, ...]:
            overwritten = self.runs_once and id(thing) in exits
            return (DEAD,) if overwritten else self._initial_contents(thing).values

        initial = packed(packing.Packer(math.inf), initial_values)
        if not outcome.diverged:
            with scopes.appending_to(region):
                updated = packed(packer, lambda thing: outcome.contents(thing).values)
                region.results = [converted(self.go_on, BOOL), *updated]
        op = ops.FOR if self.bounds else ops.WHILE
        node = self.trace.make(op, [*self.bounds, *initial], region)
        scopes.append_control(node, [outcome])
        for index, result in enumerate(node.results):
            ending = region.results[index + 1 : index + 2] if region.results else []
            stops = region.results[:1] if region.results else []
            state(Provenance).loop_values[result] = (
                outcome.scope,
                (initial[index], *ending, *stops),
            )

        results = iter(node.results)
        unpacker = packing.Unpacker(self.fresh, lambda _: next(results))
        for thing, known in self.carried.values():
            values = unpacker.unpack_each(known)
            if self.runs_once and not outcome.diverged:
                endings = packer.describe_each(outcome.contents(thing).values, ())
                values = tuple(map(_as_left_by_a_trip, values, known, endings))
            scopes.write(thing, Contents(contents_of(thing).layout, values))
        unpacker.unpack_fresh()
        for cell, (union,) in leaving:
            heap.write_cell(cell, unpacker.unpack(union))
        if outcome.diverged:
            heap.write_cell(self.variables.jump, Jump.NONE)
        elif not self.bounds:
            heap.write_cell(self.variables.jump, _having_jumped(self.variables.jump.cell_contents))


def _having_jumped(jump: Any) -> Any:
    """Nothing else ends a `while`, so code after `while True: ... return` is never staged."""
    options = enumerate(jump.options) if type(jump) is Choice else ()
    left = {index: option for index, option in options if option is not Jump.NONE}
    return restrict(jump, left) if left else jump


def _changes_tag(thing: Any, ending: Contents, joined: tuple[Union, ...]) -> bool:
    """Whether a pass may pick another of the options that there were already."""
    changes = zip(contents_of(thing).values, ending.values, joined, strict=True)
    return any(
        new is not old and new is not DEAD and unions.flat_types(f) for old, new, f in changes
    )


def _is_state(value: Any) -> bool:
    """On the paths that go on, at least."""
    options = options_in([value])
    return any(is_tensor(each) or is_tuple(each) or heap.allocation_of(each) for each in options)


def _is_tuple_of_tensors(variant: unions.Variant) -> bool:
    if not isinstance(variant, unions.Parts) or variant.layout != (tuple,):
        return False
    items = (each for union in variant.fields for each in union)
    return all(isinstance(getattr(item, "type", None), TensorType) for item in items)


def _is_placeholder(variant: unions.Variant) -> bool:
    thing = getattr(variant, "thing", ...)
    return thing is None or isinstance(thing, Marker)


def _staged_in(values: tuple[Any, ...]) -> tuple[Value, ...]:
    staged = (value.tag if type(value) is Choice else value for value in values)
    return tuple(value.value for value in staged if isinstance(value, Staged))


def give_up_unrolling() -> NoReturn:
    """The loop at the current site cannot be unrolled after all."""
    LOOP.restart(current().place.site, Rung.STAGED)


def fold(start: Any, stop: Any, body: Callable[[Any, Any], Any], initial: Any) -> Any:
    """A loop of the program that computes `carried = body(i, carried)` for i in a range."""
    carried = heap.new_cell(initial)
    span = Span(stage(start), stage(stop), 1)
    loop = StagedLoop(Variables(heap.new_cell(Jump.NONE), [carried]), span)
    while loop.again():
        with loop:
            heap.write_cell(carried, body(loop.item(), carried.cell_contents))
    return carried.cell_contents


class Loop(Protocol):
    """What rewritten code drives, whether or not it makes a loop of the program."""

    def again(self) -> bool: ...

    def item(self) -> Any: ...

    def __enter__(self) -> None: ...

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool: ...


def _as_left_by_a_trip(value: Any, union: Union, ending: Union) -> Any:
    """Without the options that only a loop with no trips would leave."""
    if type(value) is not Choice or not ending:
        return value
    indices = {index_in(union, variant) for variant in ending}
    return restrict(value, {index: value.options[index] for index in indices})
