"""A recursion is a function that calls itself. It borrows its arguments, and not its results.

It takes the frames that Python would still allow and the work left before the next pause, and gives
that work back, or a negative number if it has raised.
"""

from __future__ import annotations

from collections.abc import Sequence

from vitrify import ops
from vitrify.backends.native.llvm import (
    I64,
    Callee,
    Function,
    Value,
    const,
    define_function,
    poison,
    struct,
)
from vitrify.backends.native.lowering import checks
from vitrify.backends.native.lowering.control import work_in
from vitrify.backends.native.lowering.functions.outlining import Outlined
from vitrify.backends.native.lowering.walker import Lowering, lowers
from vitrify.backends.native.runtime import gil, stacks
from vitrify.backends.native.runtime.helpers import QUICKLY_COMPILED
from vitrify.backends.native.values.boxing import Native
from vitrify.backends.native.values.merging import Registers
from vitrify.ir import Node, ScalarType
from vitrify.ir import Value as Named
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.recursion import TOO_DEEP

_TOO_DEEP = checks.with_message(RecursionError, TOO_DEEP)


@lazy_dataclass(frozen=True)
class Open:
    """A recursion that is being lowered, as the code that calls it sees it."""

    callee: Callee
    parameters: list[Registers]
    results: list[Registers]
    table: Value
    frames_left: Value


def _registers(lowering: Lowering, values: Sequence[Named]) -> list[Registers]:
    return [Registers(value.type, lowering.contiguity[value]) for value in values]


def _failure(f: Function) -> Value:
    return f.insert(poison(f.callee.result), const(I64, -1), 0)


@lowers(ops.RECURSION)
def recursion(lowering: Lowering, node: Node, *arguments: Native) -> list[Native]:
    (body,), frame, f = node.regions, lowering.frame, lowering.f
    parameters, results = _registers(lowering, body.parameters), _registers(lowering, node.results)
    returned = struct(I64, *(kind for each in results for kind in each.types))
    kinds = [I64, I64, *(kind for each in parameters for kind in each.types)]
    outlined = Outlined(lowering, returned, kinds)
    own = Open(outlined.callee, parameters, results, outlined.table, outlined.arguments[0])
    outlined.lowering.recursions = [
        *(
            Open(
                each.callee,
                each.parameters,
                each.results,
                outlined.imported(each.table),
                own.frames_left,
            )
            for each in lowering.recursions
        ),
        own,
    ]
    _define(outlined, node, own)
    table, is_outermost = outlined.finish(), not lowering.recursions
    if is_outermost:
        stacks.begin(f, frame.run)
    around = (
        lowering.recursions[-1].frames_left
        if lowering.recursions
        else gil.frames_allowed(f, frame.run)
    )
    first = Open(outlined.callee, parameters, results, table, around)
    return _call(lowering, first, arguments, 1, is_outermost)


def _define(outlined: Outlined, node: Node, own: Open) -> None:
    (body,), frame, f = node.regions, outlined.frame, outlined.f
    frames_left, fuel, *words = outlined.arguments
    frame.is_in_loop, frame.has_lasting_slots = True, False
    frame.fuel.set(fuel)
    if stacks.CAN_SWITCH:
        with f.if_(stacks.is_short(f, frame.run), likely=False):
            f.ret(f.call(_deeper(outlined), *f.arguments))
    else:
        frame.require(~stacks.is_short(f, frame.run), _TOO_DEEP)
    frame.require(frames_left > 0, _TOO_DEEP)
    frame.charge(work_in(body))
    frame.poll()
    returned = f.variable(f.callee.result)

    def finish(natives: list[Native]) -> None:
        given = [each.words(f, native) for each, native in zip(own.results, natives, strict=True)]
        for each, (reference, *_) in zip(own.results, given, strict=True):
            if not isinstance(each.type, ScalarType):
                frame.retain(reference)
        packed = poison(f.callee.result)
        for position, word in enumerate(
            [f.maximum(frame.fuel.get(), 0), *(w for ws in given for w in ws)]
        ):
            packed = f.insert(packed, word, position)
        f.store(packed, returned.address)

    remaining = iter(words)
    outlined.lowering.region(
        body, [each.native(frame, remaining) for each in own.parameters], finish
    )
    f.ret(f.load(f.callee.result, returned.address))
    with f.at(frame.failed):
        outlined.release_all()
        f.ret(_failure(f))


def _deeper(outlined: Outlined) -> Callee:
    callee, module = outlined.callee, outlined.f.module
    name, attributes = (
        f"deeper.{len(module.functions)}",
        f'{QUICKLY_COMPILED} "frame-pointer"="all"',
    )
    f = define_function(
        module, name, callee.result, callee.parameters, internal=True, attributes=attributes
    )
    stacks.on_a_segment(f, f.arguments[0], lambda: f.call(callee, *f.arguments), _failure(f))
    return f.callee


@lowers(ops.RECURSE)
def recurse(lowering: Lowering, node: Node, *arguments: Native) -> list[Native]:
    target = lowering.recursions[-1 - node.attributes["level"]]
    return _call(lowering, target, arguments, node.attributes["frames"])


def _call(
    lowering: Lowering,
    target: Open,
    arguments: Sequence[Native],
    frames: int,
    is_outermost: bool = False,
) -> list[Native]:
    frame, f = lowering.frame, lowering.f
    pairs = zip(target.parameters, arguments, strict=True)
    words = [word for each, native in pairs for word in each.words(f, native)]
    returned = f.call(
        target.callee,
        frame.run,
        target.table,
        target.frames_left - frames,
        frame.fuel.get(),
        *words,
    )
    frame.expect_to_let_go()
    if is_outermost:
        stacks.end(f, frame.run)
    frame.fuel.set(fuel := f.extract(returned, 0))
    with f.if_(fuel < 0, likely=False):
        f.jump(frame.handler)
    remaining = (f.extract(returned, at) for at in range(1, len(returned.type.members)))
    natives = [each.native(frame, remaining) for each in target.results]
    for each, native in zip(target.results, natives, strict=True):
        if not isinstance(each.type, ScalarType):
            frame.keep(each.words(f, native)[0])
    return natives
