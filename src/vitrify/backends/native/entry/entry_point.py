"""A whole program as one module, with an entry point that Python calls as a builtin.

The usual version of a program assumes that the inputs it writes are writable and overlap no other
input, and checks that on entry. A call that breaks the assumption goes to a general version.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.analysis.aliasing import Memory
from vitrify.backends.native.entry import size_relations
from vitrify.backends.native.llvm import (
    BOOL,
    FALSE,
    I64,
    NULL,
    PTR,
    Function,
    Module,
    Value,
    const,
    define_function,
)
from vitrify.backends.native.lowering import Lowering
from vitrify.backends.native.nests.overlap import span
from vitrify.backends.native.passes import restructure_loops
from vitrify.backends.native.plan.loop_fission import split_loops
from vitrify.backends.native.runtime import blocks, cpython, gil, helpers, recycling
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values.arrays import IS_OWNER, Array
from vitrify.backends.native.values.boxing import Native, box_tuple, fits, unbox
from vitrify.ir import Graph, Node
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.loading import loaded
from vitrify.ops.access import WRITEABLE
from vitrify.signature.host_kinds import Library, kind_of

ENTRY = "call"
_SELECTION = "vitrify.backends.native.library.selection"

# For small arrays. A program that calls Python may be entered again and again, and takes less.
_STACK_BYTES, _STACK_BYTES_IF_REENTRANT = 16384, 2048


@lazy_dataclass(frozen=True, slots=True)
class Emitted:
    """The entry point takes `constants` as its `self`."""

    module: Module
    constants: list[Any]


@lazy_dataclass(frozen=True)
class Guess:
    relations: size_relations.Relations
    otherwise: Callable[..., Any]


def emit_program(
    graph: Graph,
    general: Callable[..., Any] | None,
    lowering: Callable[[Frame, Graph, Memory], Lowering] = Lowering,
    guess: Guess | None = None,
    make_result: Callable[..., Any] | None = None,
) -> Emitted:
    """Without a `general` version to turn to, this one assumes nothing of its inputs."""
    if general is not None:
        graph = restructure_loops(graph)
    questions: list[Callable[[], bool]] = []
    if any(isinstance(kind_of(node), Library) for node in graph.body.walk()):
        graph, questions = loaded(_SELECTION).select_forms(graph, may_assume=general is not None)
    memory = Memory(graph, separate_inputs=general is not None)
    if (split := split_loops(graph, memory)) is not graph:
        graph, memory = split, Memory(split, separate_inputs=general is not None)
    module = Module()
    f = define_function(
        module, "run", PTR, [PTR, PTR, I64, PTR, PTR, PTR], internal=True, attributes="noinline"
    )
    table, arguments, count, slots, scratch, run = f.arguments
    for position in (0, 3, 4):
        f.parameter_attributes[position].append("noalias")
    frame = Frame(f, table, run, slots, scratch)
    frame.make_result = make_result
    with f.at(frame.failed):
        f.ret(NULL)
    is_reentrant = any(node.op is ops.HOST for node in graph.body.walk())
    frame.stack_bytes_left = _STACK_BYTES_IF_REENTRANT if is_reentrant else _STACK_BYTES
    frame.expects_stretched_views = general is None or any(map(_stretches, graph.body.walk()))
    inputs = _take_inputs(frame, graph, arguments, count)

    def pass_on_if(condition: Value, other: Callable[..., Any]) -> None:
        with f.if_(condition, likely=False):
            callee = frame.constant(other)
            f.ret(f.call_external("PyObject_Vectorcall", PTR, callee, arguments, count, NULL))

    if guess and guess.relations:
        pass_on_if(~size_relations.hold(guess.relations, inputs), guess.otherwise)
        inputs = size_relations.assume(frame, guess.relations, inputs)
    if general is not None:
        classes = [memory.of(value) for value in graph.body.parameters]
        written = [memory.is_stored_to(value) for value in graph.body.parameters]
        unusual = _are_unusual(frame, inputs, classes, written)
        for question in questions:
            answer = frame.own(
                f.call_external("PyObject_CallNoArgs", PTR, frame.constant(question))
            )
            unusual |= answer != cpython.singleton(f, "True")
        if unusual.constant != 0:
            pass_on_if(unusual, general)
        writable = const(I64, WRITEABLE | IS_OWNER)
        inputs = [
            replace(value, flags=writable) if isinstance(value, Array) and is_written else value
            for value, is_written in zip(inputs, written, strict=True)
        ]

    def finish(results: list[Native]) -> None:
        f.ret(cpython.retain(f, box_tuple(frame, graph.body.results or (), results)))

    lowering(frame, graph, memory).region(graph.body, inputs, finish)
    _emit_entry(module, frame, is_reentrant)
    return Emitted(module, frame.constants)


def _stretches(node: Node) -> bool:
    kind = kind_of(node)
    return isinstance(kind, Library) and kind.row.function is np.broadcast_arrays


def _take_inputs(frame: Frame, graph: Graph, arguments: Value, count: Value) -> list[Native]:
    f, inputs = frame.f, []
    misfit = f.new_block("misfit")
    with f.at(misfit):
        f.ret(cpython.retain(f, cpython.singleton(f, "NotImplemented")))
    with f.if_(count != len(graph.body.parameters), likely=False):
        f.jump(misfit)
    for position, parameter in enumerate(graph.body.parameters):
        item = f.load(PTR, arguments + 8 * position)
        with f.if_(~fits(frame, item, parameter.type), likely=False):
            f.jump(misfit)
        inputs.append(unbox(frame, item, parameter.type))
    return inputs


def _are_unusual(
    frame: Frame, inputs: Sequence[Native], classes: Sequence[object], written: Sequence[bool]
) -> Value:
    """Whether an input that is written is read-only, or overlaps one of another class."""
    f = frame.f
    rows = zip(inputs, classes, written, strict=True)
    arrays = [(value, group, writes) for value, group, writes in rows if isinstance(value, Array)]
    writers = [value for value, _, writes in arrays if writes]
    unusual = FALSE
    for value in writers:
        unusual |= ~value.is_writable
    numbers = {group: number for number, (_, group, _) in enumerate(arrays)}
    if not writers or len(numbers) < 2:
        return unusual
    words = []
    for value, group, _ in sorted(arrays, key=lambda row: not row[2]):
        start = f.cast(value.data(f), I64)
        low, high = span(f, value.shape, value.strides, value.dtype.itemsize)
        words += [start + low, start + high, const(I64, numbers[group])]
    return unusual | _any_overlap(f, frame.spill(words), len(writers), len(arrays))


@helpers.helper(BOOL, PTR, I64, I64, attributes="noinline optsize")
def _any_overlap(f: Function, spans: Value, writers: Value, count: Value) -> Value:
    """Each row of the table has a start, an end and a class. The written arrays come first."""

    def row(position: Value) -> list[Value]:
        return [f.load(I64, spans + (24 * position + offset)) for offset in (0, 8, 16)]

    with f.loop(writers) as first, f.loop(count, start=first + 1) as second:
        (low, high, group), (other_low, other_high, other_group) = row(first), row(second)
        with f.if_((low < other_high) & (other_low < high) & (group != other_group)):
            f.ret(1)
    return FALSE


def _emit_entry(module: Module, frame: Frame, calls_python: bool) -> None:
    """Provides the slots, and empties them however the run ends."""
    f = define_function(module, ENTRY, PTR, [PTR, PTR, I64])
    constants, arguments, count = f.arguments
    slots, scratch = f.alloca(PTR, frame.slot_count), f.alloca(I64, frame.scratch_words)
    f.memset(slots, 0, 8 * frame.slot_count)
    table = cpython.field(f, PTR, constants, cpython.LIST_ITEMS)
    if keeps_all_blocks := recycling.is_used_by(module) and not calls_python:
        recycling.begin_run(f)
    result = f.call(frame.f.callee, table, arguments, count, slots, scratch, run := gil.new_run(f))
    blocks.release(f, run, slots, frame.slot_count)
    if keeps_all_blocks:
        recycling.end_run(f)
    f.ret(result)
