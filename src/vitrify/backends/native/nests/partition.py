"""Makes a large kernel run in pieces, which threads share and between which signals are seen.

The kernel's body knows nothing of it. Some of its loops get their start and extent as arguments:

    kernel(a, b)    ->    if small: kernel(a, b, 0, n)  else: spread(task, n, a, b)
                          task: kernel(a, b, start, length)

An outermost loop that cannot be cut, in a kernel that may be long, looks at signals by itself.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import TypeAlias

from vitrify.backends.native.elements import Element, from_parts, parts
from vitrify.backends.native.llvm import (
    FALSE,
    I64,
    NULL,
    PTR,
    VOID,
    Block,
    Callee,
    Function,
    Operand,
    Type,
    Value,
    const,
)
from vitrify.backends.native.nests.nest import Nest
from vitrify.backends.native.nests.overlap import overlaps_itself
from vitrify.backends.native.nests.schedule import Loop
from vitrify.backends.native.runtime import gil
from vitrify.backends.native.runtime.helpers import QUICKLY_COMPILED
from vitrify.backends.native.runtime.threads import jobs
from vitrify.backends.native.values.arrays import ONE, ZERO, constants, product

# Gives the result for two stretches of a nest from theirs, the earlier first.
Combine: TypeAlias = Callable[[Function, Element, Element], Element]

# Fewer adjacent elements than this waste the prefetcher, and then the vector unit.
_SHORTEST_RUN, _SHORTEST_VECTOR = 512, 64
# Short strips of long rows are read much more slowly than whole rows.
_SHORTEST_STRIP = 1920
_ENOUGH_PIECES = 16

# A kernel that costs no more for each element takes about as long as a single NumPy call.
_COST_OF_ONE_CALL = 12
_WORK_IN_A_CHUNK, _LONG_WORK = 1 << 23, 1 << 28
_CHUNK, _ENDLESS = Value(I64, "%chunk"), const(I64, 1 << 62)


@contextmanager
def in_chunks(
    f: Function, run: Value, start: Operand, stop: Value, length: Value, interrupted: Block
) -> Iterator[tuple[Value, Value]]:
    """Gives one part of a range after another. Between them, signal handlers may raise."""
    with f.loop(stop, start=start, step=length, hints=[f.module.loop_hint("unroll.disable")]) as at:
        with f.if_(at != start, likely=False), f.if_(gil.pause(f, run)):
            f.jump(interrupted)
        yield at, at + f.minimum(stop - at, length)


class Pieces:
    """`loops` are for the kernel. With `combine` any may be cut, and else the unmarked ones."""

    def __init__(
        self, nest: Nest, loops: list[Loop], parallel: bool, combine: Combine | None
    ) -> None:
        self._nest, self._whole, self._combine = nest, loops, combine
        self._elements = product([loop.extent for loop in loops])
        self._most_work = nest.cost * math.prod(nest.frame.ranges.of(n)[1] for n in nest.shape)
        may_be_cut = (parallel or combine is not None) and self._most_work > jobs.LEAST_WORK
        self.levels = self._choose_levels() if may_be_cut else []
        self.loops = list(loops)
        # These stand for the words of a piece's box, until the kernel is called.
        self._box = [Value(I64, f"%box.{word}") for word in range(2 * len(self.levels))]
        for position, level in enumerate(self.levels):
            start, length = self._box[2 * position : 2 * position + 2]
            self.loops[level] = replace(loops[level], start=start, extent=length)
        is_long = nest.cost > _COST_OF_ONE_CALL and self._most_work > _LONG_WORK
        self._pauses = is_long and bool(loops) and 0 not in self.levels
        if self._pauses:
            self.loops[0] = replace(loops[0], chunk=_CHUNK)

    def _choose_levels(self) -> list[int]:
        """As few as will do, since a loop that is cut no longer has a constant extent."""
        loops, levels = self._whole, list[int]()
        for level, loop in enumerate(loops):
            is_short = loop.extent.constant is not None and loop.extent.constant < 2 * self._run
            if (loop.marked and not self._combine) or (loop is loops[-1] and is_short):
                continue
            levels.append(level)
            cut = constants([loops[level].extent for level in levels]) or ()
            rest = constants([x.extent for level, x in enumerate(loops) if level not in levels])
            is_enough = math.prod(cut) >= _ENOUGH_PIECES
            limit = 4 * jobs.LARGEST_PIECE if is_enough else jobs.SMALLEST_PIECE
            if rest is not None and math.prod(rest) * self._nest.cost <= limit:
                break
        return levels

    @property
    def _run(self) -> int:
        return _SHORTEST_VECTOR if self._nest.cost > _SHORTEST_VECTOR else _SHORTEST_RUN

    def _least_length(self, level: int) -> Value:
        """Under a loop that is not cut, a piece takes a strip out of each row."""
        inside = self._whole[level + 1 :]
        is_strip = self.levels.index(level) < level
        if inside and not is_strip:
            return ONE
        run = _SHORTEST_STRIP if is_strip and self._nest.cost <= _COST_OF_ONE_CALL else self._run
        row = self._nest.frame.f.maximum(product([loop.extent for loop in inside]), 1)
        return (run - 1) // row + 1

    def call(self, kernel: Callee, arguments: Sequence[Value]) -> list[Value]:
        """Gives the parts of the kernel's result."""
        f = self._nest.frame.f
        is_large = self._is_large()
        if is_large.constant is not None:
            return (self._spread if is_large.constant else self._call_whole)(kernel, arguments)
        results = [f.variable(type) for type in kernel.result.members]
        arms = f.if_else(is_large, likely=False)
        for arm, run in zip(arms, (self._spread, self._call_whole), strict=True):
            with arm:
                for variable, value in zip(results, run(kernel, arguments), strict=True):
                    variable.set(value)
        return [variable.get() for variable in results]

    def _is_large(self) -> Value:
        if not self.levels:
            return FALSE
        is_large = self._elements > jobs.LEAST_WORK // self._nest.cost
        if self._pauses:  # As one piece, it could not look at signals.
            can_be_cut = FALSE
            for level in self.levels:
                can_be_cut |= self._whole[level].extent >= 2 * self._least_length(level)
            is_large &= can_be_cut
        return is_large & ~self._writes_twice()

    def _call_whole(self, kernel: Callee, arguments: Sequence[Value]) -> list[Value]:
        frame, f = self._nest.frame, self._nest.frame.f
        whole = [word for level in self.levels for word in (ZERO, self._whole[level].extent)]
        given = {word.ref: value for word, value in zip(self._box, whole, strict=True)}
        if self._pauses:
            inside = f.maximum(product([loop.extent for loop in self._whole[1:]]), 1)
            given[_CHUNK.ref] = _WORK_IN_A_CHUNK // self._nest.cost // inside + 1
        with self._whole_if_assigning(self._pauses):
            returned = f.call(kernel, *(given.get(each.ref, each) for each in arguments))
        if self._pauses:
            frame.expect_to_let_go()
            frame.propagate_if(gil.is_interrupted(f, frame.run))
        return _members(f, returned)

    def _whole_if_assigning(self, may_pause: bool) -> AbstractContextManager[None]:
        """In NumPy, Ctrl-C never leaves an assignment half done."""
        frame = self._nest.frame
        if may_pause and frame.is_assigning:
            return gil.deferring_signals(frame.f, frame.run)
        return nullcontext()

    def _writes_twice(self) -> Value:
        """Where elements of a target share an address, the last write must win."""
        found = FALSE
        for stream in self._nest.streams:
            if stream.written and stream.array is not None and not stream.array.distinct:
                found |= overlaps_itself(self._nest.frame.f, stream.array)
        return found

    def _spread(self, kernel: Callee, arguments: Sequence[Value]) -> list[Value]:
        frame, cost, types = self._nest.frame, self._nest.cost, kernel.result.members
        assert 8 * len(types) <= jobs.RESULT_BYTES and bool(types) == bool(self._combine)
        levels = [(self._whole[level].extent, self._least_length(level)) for level in self.levels]
        combine = self._combiner(types) if self._combine else NULL
        words = jobs.table(self._task(kernel, arguments), combine, self._elements, cost, levels)
        box = {word.ref for word in self._box}
        arguments = [_ENDLESS if argument is _CHUNK else argument for argument in arguments]
        job = frame.spill(words + [argument for argument in arguments if argument.ref not in box])
        may_pause = self._most_work > jobs.INTERRUPTIBLE_WORK
        with self._whole_if_assigning(may_pause):
            interrupted = jobs.spread(frame, job)
        if may_pause:
            frame.propagate_if(interrupted)
        return _load_words(frame.f, types, job)

    def _small_function(self, parameters: int) -> Function:
        callee = Callee("@glue", VOID, [PTR] * parameters)
        module = self._nest.frame.f.module
        return Function(module, callee, "internal", f"nounwind {QUICKLY_COMPILED}")

    def _task(self, kernel: Callee, arguments: Sequence[Value]) -> Callee:
        f = self._small_function(3)
        passed, box, result = f.arguments
        addresses = {word.ref: box + 8 * position for position, word in enumerate(self._box)}
        others = (passed + 8 * position for position in range(len(arguments)))
        values = [
            f.load(a.type, addresses[a.ref] if a.ref in addresses else next(others))
            for a in arguments
        ]
        _store_words(f, _members(f, f.call(kernel, *values)), result)
        f.ret()
        return f.module.outline("task", f)

    def _combiner(self, types: Sequence[Type]) -> Callee:
        assert self._combine is not None
        f = self._small_function(2)
        left, right = (from_parts(_load_words(f, types, address)) for address in f.arguments)
        _store_words(f, parts(self._combine(f, left, right)), f.arguments[0])
        f.ret()
        return f.module.outline("combine", f)


def _members(f: Function, returned: Value) -> list[Value]:
    return [f.extract(returned, position) for position in range(len(returned.type.members))]


def _load_words(f: Function, types: Sequence[Type], address: Value) -> list[Value]:
    return [f.load(type, address + 8 * position) for position, type in enumerate(types)]


def _store_words(f: Function, values: Sequence[Value], address: Value) -> None:
    for position, value in enumerate(values):
        f.store(value, address + 8 * position)
