"""The state of one run: constants, owned references, the way out on an error, and interrupts.

Every reference that a run owns sits in a numbered slot, which is null at all other times. So an
error needs no code of its own to tidy up: whoever handles it empties a range of slots.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from vitrify.backends.native.llvm import (
    BOOL,
    F64,
    I64,
    NULL,
    PTR,
    U64,
    Block,
    Function,
    Operand,
    Value,
    coerce,
)
from vitrify.backends.native.llvm.value_ranges import Ranges
from vitrify.backends.native.runtime import blocks, gil, helpers
from vitrify.errors import StagingError
from vitrify.location import Location, add_user_frames

T = TypeVar("T")

_LASTING_SLOTS = 64
_LONGEST_BLOCK = 600


def _make_error(
    make: Callable[..., BaseException | None], codes: str, location: Location | None, details: bytes
) -> BaseException | None:
    error = make(*struct.unpack(codes, details))
    if isinstance(error, StagingError):
        error.location = error.location or location
    return error if error is None else add_user_frames(error, location)


class Frame:
    """That of one function. `table` points at the items of `constants`.

    One with an `outer` frame shares those. Its owner ends its `failed` block.
    """

    def __init__(
        self,
        f: Function,
        table: Value,
        run: Value,
        slots: Value,
        scratch: Value,
        outer: Frame | None = None,
    ) -> None:
        self.f, self.table, self.run = f, table, run
        f.take_gil = self._take_gil
        self.ranges = Ranges(f)
        self.location: Location | None = outer.location if outer else None
        self.constants: list[Any] = outer.constants if outer else []
        self.make_result: Callable[..., Any] | None = None  # see `Landlord`
        # Without Python: the memory of a result, from its bytes and whether zeros are wanted.
        self.place_result: Callable[[Value, Value], Value] | None = None
        self.is_in_loop, self.has_lasting_slots = False, True
        self.is_assigning = False  # The node that is being lowered writes an existing array.
        self.may_be_worker: bool = bool(outer and outer.may_be_worker)
        # The call that warns of them would slow any loop.
        self.expects_stretched_views: bool = bool(outer and outer.expects_stretched_views)
        self.slot_count, self.scratch_words, self.stack_bytes_left = 0, 1, 0
        self.handler = self.failed = f.new_block("failed")
        self.fuel = f.variable(I64, gil.WORK_IN_A_STRETCH)
        self._slots, self._scratch = slots, scratch
        self._positions: dict[int, int] = outer._positions if outer else {}
        self._may_have_let_go = outer is not None
        self._has_gil_in: Block | None = None
        self._open_slots: list[int] = []
        self._lasting_slots_left = _LASTING_SLOTS
        self._ways_out: dict[tuple[Block, int], Block] = {}
        self._last_break = 0
        self._remembered: dict[Hashable, Any] = {}

    def _take_gil(self) -> None:
        """A worker fails instead, with no error."""
        if self._may_have_let_go and self._has_gil_in is not self.f.block:
            if self.may_be_worker:
                with self.f.if_(gil.is_worker(self.f, self.run), likely=False):
                    self.f.jump(self.failed)
            gil.hold(self.f, self.run)
            self._has_gil_in = self.f.block

    def expect_to_let_go(self) -> None:
        """From here on the run may be without the GIL. A loop says so before its first node."""
        self._may_have_let_go, self._has_gil_in = True, None

    def before_work(self, work: Value) -> None:
        """For one call of a C library. If that will take long, it runs without the GIL."""
        self.charge(work)
        if (is_long := work.unsigned() > gil.WORK_IN_A_STRETCH).constant != 0:
            with self.f.if_(is_long):
                gil.let_go(self.f, self.run)
            self.expect_to_let_go()

    def position_of(self, item: object) -> int:
        if id(item) not in self._positions:
            self._positions[id(item)] = len(self.constants)
            self.constants.append(item)
        return self._positions[id(item)]

    def constant(self, item: object) -> Value:
        """A borrowed reference to an object that lives as long as the program."""
        return self.f.load(PTR, self.table + 8 * self.position_of(item))

    def spill(self, words: Sequence[Value], room: int = 0) -> Value:
        """The address of these 8-byte values, with `room` for more. Good until the next spill."""
        self.scratch_words = max(self.scratch_words, len(words) + room)
        for position, word in enumerate(words):
            self.f.store(word, self._scratch + 8 * position)
        return self._scratch

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Emit something once in a region. Only for code that runs whenever its node does."""
        if key not in self._remembered:
            self._remembered[key] = compute()
        result: T = self._remembered[key]
        return result

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Slots opened inside are emptied at the end, and what was remembered is forgotten."""
        with self.forgetting(), self.collecting_slots() as slots:
            yield
        self.release(slots)

    @contextmanager
    def forgetting(self) -> Iterator[None]:
        """For code that may not run, or not to its end."""
        known = len(self._remembered)
        with self.ranges.scope():
            yield
        while len(self._remembered) > known:
            self._remembered.popitem()

    def choose(self, condition: Value, *arms: Callable[[], None]) -> None:
        """Runs one of two arms, each a scope. One that cannot run is not emitted."""
        if condition.constant is not None:
            with self.scope():
                return arms[0 if condition.constant else 1]()
        for arm, emit in zip(self.f.if_else(condition), arms, strict=True):
            with arm, self.scope():
                emit()

    @contextmanager
    def collecting_slots(self) -> Iterator[list[int]]:
        """Slots opened inside go to the list, and are the caller's to release."""
        outer, self._open_slots = self._open_slots, []
        yield self._open_slots
        self._open_slots = outer

    def new_slot(self) -> int:
        self._open_slots.append(self.slot_count)
        self.slot_count += 1
        return self.slot_count - 1

    def new_lasting_slot(self, otherwise: int) -> int:
        """In a loop, one of a few slots that keep what they hold from one pass to the next."""
        if not (self.is_in_loop and self.has_lasting_slots and self._lasting_slots_left):
            return otherwise
        self._lasting_slots_left -= 1
        self.slot_count += 1
        return self.slot_count - 1

    def slot_address(self, slot: int) -> Value:
        return self._slots + 8 * slot

    def own(self, reference: Value) -> Value:
        """Takes over the new reference that a C function gave, which is null if it raised."""
        self.propagate_if(reference == NULL)
        return self.keep(reference)

    def keep(self, reference: Value) -> Value:
        """Takes over a new reference, or null, until the current scope ends."""
        self.f.store(reference, self.slot_address(self.new_slot()))
        return reference

    def release(self, slots: Sequence[int]) -> None:
        if not self.f.terminated:
            for slot in slots:
                blocks.release(self.f, self.run, self.slot_address(slot), 1)

    def release_since(self, first_slot: int) -> None:
        """After a jump out of the scopes that opened this slot and all later ones."""
        if count := self.slot_count - first_slot:
            blocks.release(self.f, self.run, self.slot_address(first_slot), count)

    def retain(self, reference: Value) -> Value:
        """Adds a reference to a block or an object, unless the pointer is null."""
        if reference.constant is None:
            blocks.retain(self.f, self.run, reference)
        return reference

    def require(
        self, condition: Value, make_error: Callable[..., BaseException], *details: Value
    ) -> None:
        """Unless the condition holds, raises `make_error(*details)` at the current location."""
        if condition.constant != 1:
            with self.f.if_(~condition, likely=False):
                self._ask(make_error, details)
                self.f.jump(self.handler)

    def consult(self, find_error: Callable[..., BaseException | None], *details: Value) -> None:
        """Calls Python, and raises the error that it finds, if any."""
        with self.f.if_(self._ask(find_error, details)):
            self.f.jump(self.handler)

    def _ask(self, make: Callable[..., BaseException | None], details: Sequence[Value]) -> Value:
        kinds = [detail.type for detail in details]
        codes = ["d" if k.is_float else "q" if k.is_signed or k is BOOL else "Q" for k in kinds]
        wide = {"d": F64, "q": I64, "Q": U64}
        words = [self.f.cast(item, wide[code]) for item, code in zip(details, codes, strict=True)]
        site = self.constant(partial(_make_error, make, "".join(codes), self.location))
        return helpers.raise_from(self.f, site, self.spill(words), 8 * len(words))

    def propagate_if(self, failed: Value) -> None:
        """For a C function that has raised: adds the user's line, and leaves."""
        f, key = self.f, (self.handler, id(self.location))
        if key not in self._ways_out:
            self._ways_out[key] = f.new_block("raised")
            with f.at(self._ways_out[key]):
                site = self.constant(partial(add_user_frames, location=self.location))
                helpers.amend_error(f, site)
                f.jump(self.handler)
        after = f.new_block("fine")
        f.branch(failed, self._ways_out[key], after, likely=False)
        f.block = after

    def limit_block(self) -> None:
        """LLVM schedules the code between two calls in quadratic time, so now and then make one."""
        if self.f.length > self._last_break + _LONGEST_BLOCK and not self.f.terminated:
            self._last_break = self.f.length
            helpers.do_nothing(self.f)

    def charge(self, work: Operand) -> None:
        """Counts work towards the next pause."""
        capped = self.f.minimum(coerce(work, I64).unsigned(), gil.WORK_IN_A_STRETCH).signed()
        self.fuel.set(self.fuel.get() - capped)

    def poll(self) -> None:
        """After enough work, lets other threads run and signal handlers raise."""
        self.expect_to_let_go()
        with self.f.if_(self.fuel.get() <= 0, likely=False):
            self.fuel.set(gil.WORK_IN_A_STRETCH)
            self.propagate_if(gil.pause(self.f, self.run))
