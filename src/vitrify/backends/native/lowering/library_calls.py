"""Runs the native form of a library call or, where that gives up, the host call on copies."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from vitrify.backends.native.elements import from_parts, parts
from vitrify.backends.native.kernels import stores
from vitrify.backends.native.library.forms import LIBRARY, LIBRARY_WRITE, Call
from vitrify.backends.native.llvm import Function, Value
from vitrify.backends.native.lowering import checks
from vitrify.backends.native.lowering.host_calls import call_python
from vitrify.backends.native.lowering.walker import Lowering, lowers
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.values import layouts
from vitrify.backends.native.values.arrays import Array, Tensor
from vitrify.backends.native.values.boxing import Native, for_python
from vitrify.ir import ArrayType, Node, Type


@lowers(LIBRARY, LIBRARY_WRITE)
def library_call(lowering: Lowering, node: Node, *operands: Native) -> list[Native]:
    frame, f = lowering.frame, lowering.f
    given_up, done, first_slot = f.new_block("given_up"), f.new_block("called"), frame.slot_count
    if node.op is LIBRARY_WRITE:
        assert isinstance(operands[0], Array)
        checks.require_writable(frame, operands[0])
    natives = dict(zip(node.attributes["known_as"], operands, strict=True))
    with frame.forgetting():
        results = node.attributes["emit"](Call(frame, node, natives, lowering.reach, given_up))
    usual, usual_end = [_words(f, result) for result in results], f.open_block()
    f.jump(done)

    f.block = given_up
    frame.release_since(first_slot)
    with frame.forgetting():
        others = [_words(f, each) for each in _call_host(frame, node, operands, results)]
    other_end = f.open_block()
    f.jump(done)

    f.block = done
    merged = [
        [f.phi(a.type, (a, usual_end), (b, other_end)) for a, b in zip(*pair, strict=True)]
        for pair in zip(usual, others, strict=True)
    ]
    return [_from_words(*pair) for pair in zip(results, merged, strict=True)]


def _call_host(
    frame: Frame, node: Node, operands: Sequence[Native], models: Sequence[Native]
) -> list[Native]:
    """Its results have the sizes that are known of the form's."""
    boxable = {
        value: for_python(frame, native) if isinstance(native, Array) else native
        for value, native in zip(node.operands, operands, strict=True)
    }
    types: list[Type] = [
        ArrayType(model.dtype, tuple(_known(size) for size in model.shape), contiguous=True)
        if isinstance(model, Tensor)
        else result.type
        for model, result in zip(models, node.results, strict=True)
    ]
    given = node.operands[node.op is LIBRARY_WRITE :]
    host = replace(node, operands=given, attributes=node.attributes | {"types": tuple(types)})
    results = call_python(frame, host, [boxable[value] for value in given])
    if node.op is LIBRARY_WRITE:
        target, changed = operands[0], boxable[node.operands[0]]
        assert isinstance(target, Array) and isinstance(changed, Array)
        with frame.f.if_(changed.base != target.data(frame.f)), frame.scope():
            stores.fill(frame, target, changed)
    return results


def _known(size: Value) -> int | None:
    return None if size.constant is None else int(size.constant)


def _words(f: Function, native: Native) -> Sequence[Value]:
    if not isinstance(native, Tensor):
        return parts(native)
    assert isinstance(native, Array)
    return [native.data(f), native.owner, native.flags, *native.shape]


def _from_words(model: Native, words: Sequence[Value]) -> Native:
    if not isinstance(model, Array):
        return from_parts(words)
    data, owner, flags, *sizes = words
    pairs = zip(model.shape, sizes, strict=True)
    shape = tuple(found if own.constant is None else own for own, found in pairs)
    return Array(
        model.dtype, shape, layouts.dense(shape, model.dtype.itemsize), data, 0, owner, flags
    )
