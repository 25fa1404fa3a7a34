"""`try`, handled while staging if it can be, and by a region of the program if not.

    with block: BODY
    if block.failed():
        with block: HANDLER
    block.merge()

A body with no node that can raise is plain Python, and so is the handling of its exception.
Otherwise the handler is staged from the state in which the body began. What the body had changed
by the time of some such node is unknown there. If the handler reads such a variable, staging
restarts and *saves* it before each of those nodes.
"""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NoReturn

from vitrify import ops
from vitrify.analysis.kinds import fails_only_by_checks
from vitrify.ir import INT, OBJECT, Region, Type, Value
from vitrify.signature.markers import DEAD, UNREAD
from vitrify.signature.objects import Contents, cell_value, contents_of
from vitrify.staging.containers import growth
from vitrify.staging.core import exceptions, heap, kinds
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.emission import compute, emit, emit_all, stage
from vitrify.staging.core.exceptions import Exceptions, throw
from vitrify.staging.core.seams import apply
from vitrify.staging.core.trace import Scope, current, refuse, state
from vitrify.staging.core.values import Conflict, Jump, Staged, are_identical, options_in
from vitrify.staging.outside import host_calls
from vitrify.staging.outside.overlay import Overlay
from vitrify.staging.python import iterators
from vitrify.staging.python.variables import SAVED, ReadWatchers
from vitrify.staging.regions import branches, joins, scopes, unions
from vitrify.staging.regions.branches import for_each_combination, per_option

_UNKNOWN = Conflict(
    "This object is made in a `try` block and read after an error in array code cut it short.",
    "Assign it in the handler too, or move the operation that can fail out of the block.",
    at_run_time=True,
)


class _SavedVariable:
    """A variable's latest value, kept in cells of the program, which outlive an error."""

    def __init__(self, cell: types.CellType, block: TryBlock) -> None:
        self.cell, self.block = cell, block
        self.options: list[unions.Leaf | unions.Same] = []
        self.holders: dict[int, Staged] = {}
        self.tag = self._new_holder(INT)

    def _new_holder(self, kind: Type) -> Staged:
        trace = current()
        node = trace.make(ops.CELL_NEW, [], item=kind)
        trace.scopes[self.block.depth - 1].region.nodes.append(node)
        return stage(node.result)

    def save(self) -> None:
        for_each_combination([cell_value(self.cell)], self._save)

    def _save(self, value: Any) -> None:
        option = self._option_for(value)
        if option not in self.options:
            if isinstance(option, unions.Leaf):
                self.holders[len(self.options)] = self._new_holder(option.type)
            self.options.append(option)
        index = self.options.index(option)
        emit_all(ops.CELL_SET, self.tag, index)
        if index in self.holders:
            emit_all(ops.CELL_SET, self.holders[index], value)

    def _option_for(self, value: Any) -> unions.Leaf | unions.Same:
        if leaf := unions.leaf_of(value, 0):
            return unions.Leaf(unions.without_layout(leaf.type), leaf.known_class)
        allocation = heap.allocation_of(value)
        is_older = allocation.time < self.block.start if allocation else not heap.as_record(value)
        return unions.Same(value if is_older else _UNKNOWN)

    def load(self, index: int = 0) -> Any:
        def this_option() -> Any:
            option = self.options[index]
            if isinstance(option, unions.Same):
                return option.thing
            value = emit(ops.CELL_GET, self.holders[index])
            value.known_class = option.known_class
            return value

        if index == len(self.options) - 1:
            return this_option()
        is_this = compute("equal", emit(ops.CELL_GET, self.tag), index)
        return branches.branch(is_this, this_option, lambda: self.load(index + 1))


class TryBlock:
    def __init__(self, dead: Sequence[types.CellType], variables: Iterable[types.CellType]) -> None:
        self.trace, self.dead = current(), dead
        self.place, self.depth = self.trace.place, len(self.trace.scopes)
        self.outcomes: list[scopes.Outcome] = []
        self.may_raise = self.body_ended = False
        self.unsettled: dict[int, Any] = {}
        self.changed: dict[int, Any] = {}  # those of them that are not variables
        self.caught: Any = None
        candidates = _with_positions(variables) if SAVED.climbers() else ()
        cells = (cell for cell in candidates if SAVED.is_staged(self._remedy_for(cell)))
        self.saved = {id(cell): _SavedVariable(cell, self) for cell in cells}

    def _remedy_for(self, cell: types.CellType) -> Hashable:
        allocation = heap.allocation_of(cell)
        return self.place.site, allocation and allocation.site

    def _note_raising_node(self) -> None:
        self.may_raise = True
        self._save_variables()
        seen = set(self.unsettled)
        for scope in self.trace.scopes[self.depth :]:
            for key, (thing, before) in scope.journal.items():
                if key not in seen and self.trace.allocations[key].time < self.start:
                    seen.add(key)
                    if not (_holds(thing, before) or self.trace.allocations[key].is_scoped):
                        self.unsettled[key] = thing

    def _save_variables(self) -> None:
        opened = self.trace.scopes[:]
        watchers = [scope.on_raising_node for scope in opened]
        for scope in opened:
            scope.on_raising_node = None  # Saving cannot fail.
        for variable in self.saved.values():
            variable.save()
        for scope, watcher in zip(opened, watchers, strict=True):
            scope.on_raising_node = watcher

    def __enter__(self) -> None:
        if not self.body_ended:
            running = len(exceptions.running_generators())
            scope = Scope(on_raising_node=self._note_raising_node, generators=running)
            self.start = scopes.open_scope(scope).start
            return
        if self.may_raise:
            self._open_handler()
        state(Exceptions).handling.append(self.caught)

    def _open_handler(self) -> None:
        body = self.outcomes[0].scope
        scope = scopes.open_scope(Scope(disturbed_throughout=body.is_disturbed))
        scope.region.parameters.append(error := Value(OBJECT, name="error"))
        self.caught = self.trace.library.wrap(error)
        self.caught.known_class = _class_of_errors(body.region)
        state(Exceptions).caught.add(error)
        overlay = {id(written.cell) for written in state(Overlay).values()}
        for key, thing in self.unsettled.items():
            if key in overlay:
                heap.write_cell(thing, UNREAD)
                scope.disturbed_throughout = True
            elif type(thing) is types.CellType:
                heap.write_cell(thing, self._value_after_error(thing))
            else:
                self.changed[key] = thing
        state(ReadWatchers).append(self._require_settled)

    def _require_settled(self, value: Any) -> None:
        """Restart if the handler could get from this value to an object that the body changed."""
        for thing in heap.reachable(value) if self.changed else ():
            if id(thing) in self.changed:
                self._keep_at_run_time(thing)

    def _keep_at_run_time(self, thing: Any) -> NoReturn:
        growth.make_staged(thing, self.outcomes[0].contents(thing).values)
        heap.keep_at_run_time(thing)

    def _value_after_error(self, cell: types.CellType) -> Any:
        if id(cell) in self.saved:
            return self.saved[id(cell)].load()
        if any(isinstance(option, Jump) for option in options_in([cell_value(cell)])):
            return Jump.NONE
        return dataclasses.replace(_UNKNOWN, remedy=self._remedy_for(cell))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if self.body_ended:
            state(Exceptions).handling.pop()
        if self.body_ended and self.may_raise:
            state(ReadWatchers).pop()
        if not exceptions.ends_region(error) or (self.body_ended and not self.may_raise):
            return False
        self.body_ended = True
        if self.may_raise:
            for cell in self.dead if error is None else ():
                heap.write_cell(cell, DEAD)
            self.outcomes.append(scopes.close_scope(error))
            return True
        if error is not None:
            state(Exceptions).raised_at.setdefault(error, self.trace.place.location)
        self.caught = error
        scopes.splice(scopes.close_scope())
        return True

    def failed(self) -> bool:
        return self.may_raise or self.caught is not None

    def error(self) -> Any:
        return self.caught

    def merge(self) -> None:
        if not self.may_raise:
            return
        self.trace.place = self.place
        body, handler = self.outcomes
        for thing in () if handler.diverged else self.changed.values():
            self._keep_at_run_time(thing)
        nodes = handler.scope.region.nodes
        if handler.diverged and len(nodes) == 1 and nodes[0].operands == [self.caught.value]:
            scopes.splice(body)
            return
        if body.scope.advanced_iterator and not handler.diverged:
            refuse(
                "This `try` block both advances an iterator and runs array code that may fail.",
                "Take the item from the iterator before the block.",
            )
        joins.merge(ops.TRY, [], self.outcomes)


def _class_of_errors(body: Region) -> type | None:
    """The class of all that the body can raise, if there is one."""
    if not fails_only_by_checks(body):
        return None
    errors = {node.attributes["error"] for node in body.walk() if node.op is ops.CHECK}
    return error if len(errors) == 1 and isinstance(error := errors.pop(), type) else None


def _with_positions(variables: Iterable[types.CellType]) -> Iterator[types.CellType]:
    """These variables, and the positions of the iterators in them."""
    for cell in variables:
        yield cell
        if isinstance(value := cell_value(cell), iterators.Cursor | iterators.Endless):
            yield value.position


def _holds(thing: Any, saved: Contents) -> bool:
    layout, values = contents_of(thing)
    return layout == saved.layout and all(map(are_identical, values, saved.values))


def _keep_stop_inside_generator(error: Any) -> None:
    raised = state(Exceptions)
    is_possible = isinstance(error, StopIteration | Staged)
    if isinstance(error, Staged) and error.value in raised.caught:
        is_possible = raised.may_stop
    elif is_possible and (cls := kinds.class_of(error)):
        is_possible = issubclass(cls, StopIteration)
    raised.may_stop |= is_possible
    if is_possible and exceptions.would_leave_generator():
        branches.branch(apply(isinstance, error, StopIteration), refuse_stop, lambda: None)


def refuse_stop() -> NoReturn:
    """A `StopIteration` would end a `map` here, or become a generator's `RuntimeError`."""
    host_calls.refuse_at_run_time(
        "A StopIteration is raised inside a generator, or a function given to `map` or `filter`.",
        "Give `next` a default, or catch the StopIteration.",
    )


@per_option
def raise_error(error: Any, *cause: Any) -> Any:
    """`raise error`, or `raise error from cause`."""
    if isinstance(error, type) and issubclass(error, BaseException):
        error = apply(error)
    _keep_stop_inside_generator(error)
    if isinstance(error, Staged) and error.value in state(Exceptions).caught and not cause:
        host_calls.raise_object(error)
    links = (*cause, *state(Exceptions).handling[-1:])
    if not isinstance(error, BaseException) or any(isinstance(c, Staged | type) for c in links):
        host_calls.raise_staged(error, *cause)
    if cause:
        error.__cause__ = narrow(cause[0])
    throw(error)
