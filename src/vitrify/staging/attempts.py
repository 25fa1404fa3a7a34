"""`try`, handled while staging if it can be, and by a region of the program if not.

    with attempt: BODY
    if attempt.failed():
        with attempt: HANDLER
    attempt.merge()

A body with no node that can raise is plain Python, and so is the handling of its exception.
Otherwise the handler is staged from the state in which the body began. What the body had changed
by the time of some such node is unknown there, and reading it is a refusal at run time.
"""

from __future__ import annotations

import types
from collections.abc import Sequence
from typing import Any, NoReturn

from vitrify import ops
from vitrify.ir import OBJECT, Value
from vitrify.staging import branches, calls, forms, heap, host, lists, regions
from vitrify.staging.choices import narrow
from vitrify.staging.trace import Scope, current, refuse, throw
from vitrify.staging.values import DEAD, UNREAD, Choice, Conflict, Jump, Staged

_UNKNOWN = Conflict(
    "This value is assigned in a `try` block and read after an error in array code cut it short.",
    "Assign it in the handler too, or move the operation that can fail out of the block.",
    at_run_time=True,
)


class Attempt:
    def __init__(self, dead: Sequence[types.CellType]) -> None:
        self.trace, self.dead = current(), dead
        self.place, self.depth = self.trace.place, len(self.trace.scopes)
        self.outcomes: list[regions.Outcome] = []
        self.may_raise = self.body_ended = False
        self.unsettled: dict[int, Any] = {}
        self.caught: Any = None

    def _note_raising_node(self) -> None:
        self.may_raise = True
        seen = set(self.unsettled)
        for scope in self.trace.scopes[self.depth :]:
            for key, (thing, before) in scope.journal.items():
                if key not in seen and self.trace.births[key].time < self.start:
                    seen.add(key)
                    if not _holds(thing, before):
                        self.unsettled[key] = thing

    def __enter__(self) -> None:
        if not self.body_ended:
            self.start = regions.open_scope(Scope(on_raising_node=self._note_raising_node)).start
        elif self.may_raise:
            self._open_handler()

    def _open_handler(self) -> None:
        body = self.outcomes[0].scope
        scope = regions.open_scope(Scope(disturbed_throughout=body.is_disturbed))
        scope.region.parameters.append(error := Value(OBJECT, name="error"))
        self.caught = self.trace.library.wrap(error)
        self.trace.caught.add(error)
        overlay = set(map(id, self.trace.overlay.values()))
        for key, thing in self.unsettled.items():
            if key in overlay:
                heap.write_cell(thing, UNREAD)
                scope.disturbed_throughout = True
            elif type(thing) is types.CellType:
                is_state = isinstance(heap.cell_value(thing), Jump)
                heap.write_cell(thing, Jump.NONE if is_state else _UNKNOWN)
            else:
                lists.make_staged(thing, self.outcomes[0].contents(thing).values)
                lists.keep_at_run_time(thing)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not regions.ends_region(error) or (self.body_ended and not self.may_raise):
            return False
        self.body_ended = True
        if self.may_raise:
            for cell in self.dead if error is None else ():
                heap.write_cell(cell, DEAD)
            self.outcomes.append(regions.close_scope(error))
            return True
        if error is not None:
            self.trace.raised_at.setdefault(error, self.trace.place.location)
        self.caught = error
        regions.splice(regions.close_scope())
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
        nodes = handler.scope.region.nodes
        if handler.diverged and len(nodes) == 1 and nodes[0].operands == [self.caught.value]:
            regions.splice(body)
            return
        if body.scope.advanced_iterator and not handler.diverged:
            refuse(
                "This `try` block both advances an iterator and runs array code that may fail.",
                "Take the item from the iterator before the block.",
            )
        regions.merge(ops.TRY, [], self.outcomes)


def _holds(thing: Any, saved: heap.Contents) -> bool:
    layout, values = heap.contents(thing)
    return layout == saved.layout and all(map(forms.are_identical, values, saved.values))


def raise_error(error: Any, *cause: Any) -> NoReturn:
    """`raise error`, or `raise error from cause`."""
    error = narrow(error)
    if type(error) is Choice:
        branches.for_each_option(error, lambda option: raise_error(option, *cause))
    if isinstance(error, type) and issubclass(error, BaseException):
        error = calls.apply(error)
    if isinstance(error, Staged) and error.value in current().caught and not cause:
        host.raise_object(error)
    if not isinstance(error, BaseException) or any(isinstance(c, Staged | type) for c in cause):
        host.raise_staged(error, *cause)
    if cause:
        error.__cause__ = narrow(cause[0])
    throw(error)
