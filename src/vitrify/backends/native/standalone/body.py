"""The program as a function of the module, which gives 0 or the code of its error."""

from __future__ import annotations

import sys
from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from vitrify import ir, ops
from vitrify.analysis.aliasing import Memory
from vitrify.backends.native.linalg import blas
from vitrify.backends.native.llvm import (
    BOOL,
    F64,
    FALSE,
    I8,
    I32,
    I64,
    NULL,
    PTR,
    TRUE,
    Callee,
    Function,
    Module,
    Value,
    coerce,
    const,
    define_function,
    define_helper,
)
from vitrify.backends.native.lowering import Lowering
from vitrify.backends.native.runtime import blocks, cpython, gil
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.runtime.threads import jobs, pool
from vitrify.backends.native.standalone import spares
from vitrify.backends.native.standalone.preparation import describe, refuse
from vitrify.backends.native.values.allocation import ABSURD, Reach
from vitrify.backends.native.values.boxing import Native
from vitrify.ir import Graph, Node

MISFIT, NO_MEMORY = 1, 2
_FIRST_ERRORS = (
    "no error",
    "ValueError: an argument has other sizes than the program takes",
    "MemoryError",
)
_STACK_BYTES, _MOST_RESULTS, _MOST_SPARES = 16384, 32, 4


class StandaloneFrame(Frame):
    """`constants` has the text of each error, by its code."""

    spares: list[int] | None = None  # the slots whose memory is kept between calls, if any may be

    def new_lasting_slot(self, otherwise: int) -> int:
        if self.spares is None or len(self.spares) == _MOST_SPARES or not self.has_lasting_slots:
            return super().new_lasting_slot(otherwise)
        self.spares.append(self.slot_count)
        self.slot_count += 1
        return self.spares[-1]

    def start_placing_results(self) -> None:
        """An array that may be a result gets memory of its own, so that the caller can keep it."""
        self._cells, self._cell_count = self.f.alloca(PTR, _MOST_RESULTS), 0
        self.f.memset(self._cells, 0, 8 * _MOST_RESULTS)
        self.place_result = self._place

    def has_room_for_a_result(self) -> bool:
        return self._cell_count < _MOST_RESULTS // 2

    def _place(self, size: Value, zeroed: Value | bool) -> Value:
        f = self.f
        self.propagate_if((data := f.call_external("malloc", PTR, size)) == NULL)
        f.store(data, self._cells + 8 * self._cell_count)
        self._cell_count += 1
        with f.if_(coerce(zeroed, BOOL)):
            f.memset(data, 0, size)
        return data

    def disown(self, data: Value) -> Value:
        """Whether this was such memory. If so, it is no longer the frame's."""
        found = self.f.variable(BOOL, FALSE)
        for at in range(self._cell_count):
            with self.f.if_((self.f.load(PTR, self._cells + 8 * at) == data) & (data != NULL)):
                self.f.store(NULL, self._cells + 8 * at)
                found.set(TRUE)
        return found.get()

    def leave(self, is_done: int) -> None:
        for at in range(self._cell_count):
            blocks.free(self.f, self.f.load(PTR, self._cells + 8 * at))
        self.f.ret(is_done)

    def fail(self, text: str) -> None:
        if text not in self.constants:
            self.constants.append(text)
        gil.note_error(self.f, self.run, self.constants.index(text))

    def _take_gil(self) -> None:
        refuse(
            "Machine code needs Python for this, as it does for a list of arrays or for text.",
            "Keep the data in arrays, or in lists of numbers.",
            self.location,
        )

    def constant(self, item: object) -> Value:
        """Only the fields that are read of a dtype or an array."""
        if isinstance(item, np.dtype):
            size = item.itemsize.to_bytes(8, sys.byteorder)
            return self.f.module.data(bytes(cpython.DTYPE_ITEM_SIZE) + size)
        if not isinstance(item, np.ndarray):
            return NULL
        fields = self.f.alloca(I8, cpython.ARRAY_DATA + 8, align=8)
        self.f.store(self.f.module.data(item.tobytes()), fields + cpython.ARRAY_DATA)
        return fields

    def consult(self, find_error: Callable[..., BaseException | None], *details: Value) -> None:
        """That is asked of a shape alone, whose sizes are the details."""
        count = const(F64, 1)
        for size in details:
            count *= self.f.cast(self.f.maximum(size.unsigned(), 1), F64)
        self.require(count < ABSURD, lambda: ValueError("a size is negative or too large"))

    def _ask(self, make: Callable[..., Any], details: Sequence[Value]) -> Value:
        known = [each.constant for each in details]
        error = make(*(1 if each is None else each for each in known))
        self.fail(describe(type(error) if None in known else error, self.location))
        return TRUE

    def propagate_if(self, failed: Value) -> None:
        with self.f.if_(failed, likely=False):
            self.f.jump(self.handler)


class _Lowering(Lowering):
    def __init__(self, frame: StandaloneFrame, graph: Graph, memory: Memory) -> None:
        super().__init__(frame, graph, memory)
        self._visible = set()
        made_once = {value for node in graph.body.nodes for value in node.results}

        def reach(value: ir.Value) -> Reach:
            if not memory.escapes(value):
                return Reach.REGION
            is_placed = value in made_once and frame.has_room_for_a_result()
            return Reach.RESULT if is_placed else Reach.PROGRAM

        self.reach = reach

    def note_python_state(self) -> None:
        pass

    def _apply(self, node: Node) -> list[Native]:
        if node.op is not ops.RAISE:
            return super()._apply(node)
        assert isinstance(self.frame, StandaloneFrame)
        self.frame.fail(getattr(node.operands[0], "value", "Exception"))
        self.f.jump(self.frame.handler)
        return []


def emit_body(
    entry: Function,
    graph: Graph,
    take: Callable[[Frame, Sequence[Value]], list[Native]],
    give: Callable[[StandaloneFrame, Sequence[Value], list[Native]], None],
    arguments: Sequence[Value],
    *,
    keeps_memory: bool,
) -> tuple[Value, list[str]]:
    """Calls the program from `entry`. `take` and `give` get the body's view of `arguments`."""
    kinds = [PTR, PTR, PTR, *(each.type for each in arguments)]
    f = define_function(
        entry.module, "program.run", BOOL, kinds, internal=True, attributes="noinline"
    )
    run, slots, scratch, *own = f.arguments
    for position in (1, 2):
        f.parameter_attributes[position].append("noalias")
    frame = StandaloneFrame(f, NULL, run, slots, scratch)
    frame.constants += _FIRST_ERRORS
    frame.may_be_worker, frame.stack_bytes_left = True, _STACK_BYTES
    frame.spares = [] if keeps_memory else None
    frame.start_placing_results()

    def finish(results: list[Native]) -> None:
        give(frame, own, results)
        frame.leave(1)

    _Lowering(frame, graph, Memory(graph)).region(graph.body, take(frame, own), finish)
    with f.at(frame.failed):
        frame.leave(0)
    slots, scratch = entry.alloca(PTR, frame.slot_count + 1), entry.alloca(I64, frame.scratch_words)
    entry.memset(slots, 0, 8 * frame.slot_count)
    watch = define_helper(entry.module, "program.watch", BOOL, [PTR], lambda g: g.ret(0))
    run = gil.new_standalone(entry, watch, sys.getrecursionlimit(), NO_MEMORY)
    spares.take(entry, slots, frame.spares or ())
    is_done = entry.call(f.callee, run, slots, scratch, *arguments)
    spares.put_back(entry, slots, frame.spares or ())
    blocks.release(entry, run, slots, frame.slot_count)
    return entry.select(is_done, const(I32, 0), gil.error_of(entry, run)), frame.constants


def _alone(
    f: Function, run_piece: Callee, job: Value, first: Value, count: Value, *_: Value
) -> Value:
    with f.loop(first + count, start=first) as piece:
        f.call(run_piece, job, piece)
    return TRUE


def seal(module: Module, exported: Sequence[str], linked: Container[str] = ()) -> bool:
    """Defines what Python would have provided. Says whether a CBLAS is needed."""
    if module.declares(jobs.SPREAD):
        module.undeclare(jobs.SPREAD)
        jobs.define_spread(module, pool.Crew(lambda f: const(I64, 1), _alone))
    uses_blas = False
    for name, callee in list(module.declared.items()):
        if not name.startswith(("Py", "vitrify_", blas.PREFIX)):
            continue
        module.undeclare(name)
        f = define_function(module, name, callee.result, callee.parameters)
        if name.startswith(blas.PREFIX):
            uses_blas = True
            f.call_external(f"c{name}", callee.result, *f.arguments)
            f.ret()
        else:  # Helpers name it, on paths that only a run with Python takes.
            f.unreachable()
    module.define_externals(linked)
    for name, function in module.functions.items():
        function.linkage = "" if name in exported else "internal"
    return uses_blas
