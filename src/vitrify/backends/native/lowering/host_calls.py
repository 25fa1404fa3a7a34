"""Calls back into Python, and the errors that a program raises itself."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import chain, islice
from types import BuiltinMethodType, MethodDescriptorType, MethodWrapperType
from typing import Any

from vitrify import ops
from vitrify.backends.native.elements import Element, parts
from vitrify.backends.native.llvm import I32, I64, NULL, PTR, Function, Value, const
from vitrify.backends.native.lowering.walker import Lowering, lowers
from vitrify.backends.native.runtime import blocks, cpython, helpers
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values.arrays import Array
from vitrify.backends.native.values.boxing import Native, box, box_each, box_tuple, fits, unbox
from vitrify.ir import Node, Type
from vitrify.ops.access import WRITEABLE
from vitrify.ops.rules import scalar
from vitrify.signature.handover import change_after_error, refuse_change
from vitrify.signature.host_kinds import Hold, Progress, Read, Write, kind_of
from vitrify.signature.invocation import Invocation, without_first_frame
from vitrify.signature.templates import Fixed, Hole

# What a call counts for, towards the next look at signals.
_WORK_IN_A_CALL = 1 << 14
_BUILTINS = (BuiltinMethodType, MethodDescriptorType, MethodWrapperType)
_MIXER = 0x5851F42D4C957F2D  # Any large odd number.


@lowers(ops.BOX)
def box_value(lowering: Lowering, node: Node, value: Native) -> Value:
    return box(lowering.frame, value, node.operands[0].type)


@lowers(ops.HOST)
def host(lowering: Lowering, node: Node, *operands: Native) -> list[Native]:
    if isinstance(kind_of(node), Hold):
        return []
    call = partial(call_python, lowering.frame, node, operands)
    if node.attributes["pure"] and node not in lowering.watched:
        return call()
    watched = map(lowering.native_of, lowering.watched.get(node, ()))
    results = _call_watching(lowering.frame, node, [*operands, *watched], call)
    lowering.note_python_state()
    return results


def _call_watching(
    frame: Frame, node: Node, watched: Sequence[Native], call: Callable[[], list[Native]]
) -> list[Native]:
    owners = list({x.owner.ref: x.owner for x in watched if isinstance(x, Array)}.values())
    if not owners:
        return call()
    f, outer = frame.f, frame.handler
    before = [_fingerprint(f, owner) for owner in owners]
    where = node.attributes["function"], node.location

    def is_changed() -> Value:
        pairs = zip(owners, before, strict=True)
        return reduce(operator.or_, (_fingerprint(f, owner) != old for owner, old in pairs))

    frame.handler = raised = f.new_block("raised")
    results = call()
    frame.handler = outer
    with f.at(raised):  # A handler may go on with the arrays.
        with f.if_(is_changed()):
            helpers.amend_error(f, frame.constant(partial(change_after_error, *where)))
        f.jump(outer)
    with f.if_(is_changed(), likely=False), frame.scope():
        refuse = frame.constant(partial(refuse_change, *where))
        outcome = box_tuple(frame, node.results, results)
        frame.own(f.call_external("PyObject_CallOneArg", PTR, refuse, outcome))
    return results


@helpers.helper(I64, PTR, attributes="noinline optsize")
def _fingerprint(f: Function, array: Value) -> Value:
    """A hash of an ndarray's address, dtype, shape, strides and whether it is writeable."""
    with f.if_(array == NULL):
        f.ret(0)
    with f.if_(blocks.is_block(f, array)):
        f.ret(0)
    fields = cpython.ARRAY_DTYPE, cpython.ARRAY_SHAPE, cpython.ARRAY_STRIDES
    dtype, sizes, strides = (cpython.field(f, PTR, array, at) for at in fields)
    mixed = f.variable(I64, cpython.field(f, I64, array, cpython.ARRAY_DATA))

    def mix(word: Value) -> None:
        mixed.set(mixed.get() * _MIXER + f.cast(word, I64))

    mix(cpython.field(f, I32, dtype, cpython.DTYPE_NUMBER))
    mix(cpython.array_flags(f, array) & WRITEABLE)
    with f.loop(f.cast(cpython.field(f, I32, array, cpython.ARRAY_RANK), I64)) as axis:
        mix(f.load(I64, sizes + 8 * axis))
        mix(f.load(I64, strides + 8 * axis))
    return mixed.get()


def call_python(frame: Frame, node: Node, operands: Sequence[Native]) -> list[Native]:
    f = frame.f
    function, types = node.attributes["function"], node.attributes["types"]
    frame.charge(_WORK_IN_A_CALL)
    if isinstance(function, Invocation) and function.is_direct:
        return _call_directly(frame, node, function, operands)
    kept = frame.slot_address(frame.new_slot())
    with frame.scope():
        arguments = box_tuple(frame, node.operands, operands)
        called = frame.constant(function)
        outcome = frame.own(f.call_external("PyObject_CallObject", PTR, called, arguments))
        items = f.call_external("PySequence_List", PTR, outcome)
        frame.propagate_if(items == 0)
        f.store(items, kept)

    mismatch = partial(_mismatch, function, types)
    frame.require(cpython.list_length(f, items) == len(types), mismatch)
    results: list[Native] = []
    for position, type in enumerate(types):
        item = cpython.list_item(f, items, const(I64, position))
        frame.require(fits(frame, item, type), mismatch)
        results.append(unbox(frame, item, type))
    return results


def _call_directly(
    frame: Frame, node: Node, invocation: Invocation, operands: Sequence[Native]
) -> list[Native]:
    """None of our Python runs around the call, which in a scalar loop would cost ten times more."""
    f, types = frame.f, node.attributes["types"]
    kept = frame.slot_address(frame.new_slot())
    with frame.scope():
        called, *given = _callee_and_arguments(
            frame, invocation, box_each(frame, node.operands, operands)
        )
        arguments, count = frame.spill(given), const(I64, len(given))
        outcome = f.call_external("PyObject_Vectorcall", PTR, called, arguments, count, NULL)
        with f.if_(outcome == NULL, likely=False):
            helpers.amend_error(f, frame.constant(without_first_frame))
        frame.propagate_if(outcome == NULL)
        f.store(outcome, kept)
    if not types:
        return []
    if (is_right := fits(frame, outcome, types[0])).constant != 1:
        with f.if_(~is_right, likely=False), frame.scope():
            explain = frame.constant(invocation.results_of)
            frame.own(f.call_external("PyObject_CallOneArg", PTR, explain, outcome))
        frame.require(is_right, partial(_mismatch, invocation.name, types))
    return [unbox(frame, outcome, types[0])]


def _callee_and_arguments(frame: Frame, invocation: Invocation, holes: list[Value]) -> list[Value]:
    """A read or write runs no Python if it can help it: there, another thread could cut in."""
    template = invocation.template
    pieces = (template.function, *template.args)
    is_flat = not template.kwargs and all(isinstance(each, Fixed | Hole) for each in pieces)
    is_builtin = isinstance(getattr(pieces[0], "value", None), _BUILTINS)
    if not (isinstance(invocation.kind, Read | Write) and is_flat and is_builtin):
        return [frame.constant(_quickest(invocation)), *holes]
    return [holes[p.index] if isinstance(p, Hole) else frame.constant(p.value) for p in pieces]  # type: ignore[union-attr]


def _quickest(invocation: Invocation) -> Callable[..., Any]:
    """The step of a progress bar needs no frame on the user's line."""
    return chain.__next__ if isinstance(invocation.kind, Progress) else invocation.function


def _mismatch(function: object, types: Sequence[Type]) -> Exception:
    return TypeError(f"{function} did not return {', '.join(map(str, types))}")


@lowers(ops.RAISE)
def raise_error(lowering: Lowering, node: Node, error: Value) -> None:
    frame, f = lowering.frame, lowering.f
    kind = cpython.field(f, PTR, error, cpython.OBJECT_TYPE)
    is_exception = f.call_external("PyType_IsSubtype", I32, kind, frame.constant(BaseException))
    instance, other = f.if_else(is_exception != 0)
    with instance:
        helpers.throw(f, error)
    with other:  # Python knows what raising a class, or anything else, means.
        f.call_external("PyObject_CallOneArg", PTR, frame.constant(ops.RAISE.reference), error)
    f.jump(frame.handler)


@lowers(ops.CHECK)
def check(lowering: Lowering, node: Node, condition: Value, *shown: Element) -> None:
    types = [scalar(value) for value in node.operands[1:]]
    error, message = node.attributes["error"], node.attributes["message"]

    def make(*words: Any) -> BaseException:
        remaining = iter(words)
        values = [
            type.python_class(
                complex(*islice(remaining, 2)) if type.dtype.kind == "c" else next(remaining)
            )
            for type in types
        ]
        raised: BaseException = error(message.format(*values))
        return raised

    lowering.frame.require(condition, make, *(part for value in shown for part in parts(value)))
