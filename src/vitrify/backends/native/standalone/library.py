"""The functions that a header declares, and their object file."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from vitrify.backends.native import llvm
from vitrify.backends.native.elements import constant, load_element, store_element
from vitrify.backends.native.elements.registers import part_type
from vitrify.backends.native.llvm import (
    I32,
    I64,
    NULL,
    PTR,
    TRUE,
    U8,
    VOID,
    Function,
    Module,
    Value,
    const,
    define_function,
)
from vitrify.backends.native.llvm.cpu import standalone_cpu, targeting
from vitrify.backends.native.runtime import blocks, gil
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.standalone.body import MISFIT, StandaloneFrame, emit_body, seal
from vitrify.backends.native.standalone.interface import ARRAY_BYTES, Interface, header, is_c_name
from vitrify.backends.native.standalone.preparation import prepare
from vitrify.backends.native.values import layouts
from vitrify.backends.native.values.allocation import ABSURD
from vitrify.backends.native.values.arrays import Array, Sizes, product
from vitrify.backends.native.values.boxing import Native
from vitrify.backends.native.values.merging import placeholder
from vitrify.ir import ArrayType, DType, Graph, NumericType
from vitrify.signature.ports import Ports

_SUFFIXES = ("", "_error", "_new", "_free")


def compile_for_c(graph: Graph, ports: Ports, name: str, cpu: str | None) -> tuple[bytes, str]:
    """The object file and its header."""
    if not is_c_name(name):
        raise ValueError(f"the file's name is the routine's, and {name!r} cannot name a C function")
    graph, module = prepare(graph, ports, [True] * len(ports.inputs)), Module()
    interface, names = Interface(graph, ports), [name + suffix for suffix in _SUFFIXES]
    with targeting(standalone_cpu(cpu)):
        call = _Call(graph, interface)
        entry = define_function(module, "program", I32, call.parameter_types())
        code, errors = emit_body(
            entry, graph, call.take, call.give, entry.arguments, keeps_memory=True
        )
        entry.ret(code)
        _define_error(define_function(module, "program_error", PTR, [I32]), errors)
        if interface.kept:
            _define_state(module, interface)
        own = [f"program{suffix}" for suffix in _SUFFIXES]
        uses_blas, text = seal(module, own), str(module)
        if taken := [
            x for x in names if x not in own and (x in module.functions or module.declares(x))
        ]:
            raise ValueError(
                f"the routine's own code uses the name {taken[0]}; choose another file name"
            )
        for old, new in zip(own, names, strict=True):
            text = text.replace(f'@"{old}"', f'@"{new}"')
        return llvm.compile_object(text), header(name, interface, uses_blas)


def passed_as(dtype: DType) -> llvm.Type:
    return U8 if dtype.kind == "b" else part_type(dtype)


def received(value: Value, dtype: DType) -> Value:
    return value != 0 if dtype.kind == "b" else value


def _captured(f: Function, value: Any, kind: NumericType) -> Native:
    if not isinstance(kind, ArrayType):
        return constant(value, kind.dtype)
    data = f.module.data(np.ascontiguousarray(value).tobytes(), align=64)
    return _array(kind, tuple(const(I64, size) for size in value.shape), data)


def _array(kind: ArrayType, shape: Sizes, data: Value) -> Array:
    return Array(kind.dtype, shape, layouts.dense(shape, kind.dtype.itemsize), data)


def _copied(f: Function, array: Array) -> Value:
    """From `malloc`, or null."""
    size = product(array.shape) * array.dtype.itemsize
    with f.if_((copy := f.call_external("malloc", PTR, f.maximum(size, 1))) != NULL):
        f.call_external("memcpy", PTR, copy, array.data(f), size)
    return copy


def _callers(frame: StandaloneFrame, array: Array) -> Value:
    data = frame.f.variable(PTR, array.data(frame.f))
    with frame.f.if_(~frame.disown(data.get())):
        data.set(_copied(frame.f, array))
    return data.get()


def _describe(f: Function, place: Value, data: Value, shape: Sizes) -> None:
    for at, word in enumerate((data, *shape)):
        f.store(word, place + 8 * at)


class _Call:
    """The arguments are the state if there is one, the program's, and the places of its results."""

    def __init__(self, graph: Graph, interface: Interface) -> None:
        self.graph, self.interface, self.first = graph, interface, int(bool(interface.kept))

    def parameter_types(self) -> list[llvm.Type]:
        kinds = (each.type for each in self.interface.arguments)
        given = [PTR if isinstance(kind, ArrayType) else passed_as(kind.dtype) for kind in kinds]
        return [*[PTR] * self.first, *given, *[PTR] * len(self.interface.results)]

    def take(self, frame: Frame, given: Sequence[Value]) -> list[Native]:
        f, interface, parameters = frame.f, self.interface, self.graph.body.parameters
        inputs, named = [placeholder(each.type) for each in parameters], dict[str, Value]()
        for at, value in interface.constants.items():
            inputs[at] = _captured(f, value, parameters[at].type)  # type: ignore[arg-type]
        for each, value in zip(interface.arguments, given[self.first :], strict=False):
            if not isinstance(each.type, ArrayType):
                inputs[each.position] = received(value, each.type.dtype)
                continue
            fits, sizes = TRUE, (f.load(I64, value + 8 + 8 * n) for n in range(len(each.shape)))
            for size, wanted in zip(sizes, each.shape, strict=True):
                same = named.setdefault(wanted, size) if isinstance(wanted, str) else wanted
                fits &= (size.unsigned() < ABSURD) & (TRUE if same is None else size == same)
            with f.if_(~fits, likely=False):
                gil.note_error(f, frame.run, MISFIT)
                f.jump(frame.handler)
            inputs[each.position] = self._load(frame, value, each.type)
        for at, kept in enumerate(interface.kept):
            inputs[kept.position] = self._load(frame, given[0] + ARRAY_BYTES * at, kept.type)
        return inputs

    def _load(self, frame: Frame, place: Value, kind: NumericType) -> Native:
        f = frame.f
        if not isinstance(kind, ArrayType):
            return load_element(f, place, kind.dtype)
        shape = tuple(
            frame.ranges.note(f.load(I64, place + 8 + 8 * axis), 0, ABSURD)
            if n is None
            else const(I64, n)
            for axis, n in enumerate(kind.shape)
        )
        return _array(kind, shape, f.load(PTR, place))

    def give(self, frame: StandaloneFrame, given: Sequence[Value], results: list[Native]) -> None:
        """Nothing is set or freed until every copy is made."""
        f, interface = frame.f, self.interface
        places = dict(enumerate(given[self.first + len(interface.arguments) :]))
        states = {
            x.result: given[0] + ARRAY_BYTES * at
            for at, x in enumerate(interface.kept)
            if x.result is not None
        }
        copies = {
            at: _callers(frame, each) for at, each in enumerate(results) if isinstance(each, Array)
        }
        has_failed = functools.reduce(Value.__or__, (x == NULL for x in copies.values()), ~TRUE)
        with f.if_(has_failed, likely=False):
            for copy in copies.values():
                blocks.free(f, copy)
            f.jump(frame.handler)
        for at, place in (places | states).items():
            if not isinstance(result := results[at], Array):
                store_element(f, result, place)  # type: ignore[arg-type]
                continue
            if at in states:
                blocks.free(f, f.load(PTR, place))
            _describe(f, place, copies[at], result.shape)


def _define_error(f: Function, errors: Sequence[str]) -> None:
    for code, text in enumerate(errors):
        with f.if_(f.arguments[0] == code):
            f.ret(f.module.string(text))
    f.ret(f.module.string("no such code"))


def _define_state(module: Module, interface: Interface) -> None:
    free = define_function(module, "program_free", VOID, [PTR])
    with free.if_(free.arguments[0] != NULL):
        for at, kept in enumerate(interface.kept):
            if isinstance(kept.type, ArrayType):
                blocks.free(free, free.load(PTR, free.arguments[0] + ARRAY_BYTES * at))
        blocks.free(free, free.arguments[0])
    free.ret()
    f = define_function(module, "program_new", PTR, [])
    state = f.call_external("calloc", PTR, const(I64, len(interface.kept)), const(I64, ARRAY_BYTES))
    with f.if_(state == NULL):
        f.ret(NULL)
    for at, kept in enumerate(interface.kept):
        first, place = _captured(f, kept.first, kept.type), state + ARRAY_BYTES * at
        if not isinstance(first, Array):
            store_element(f, first, place)  # type: ignore[arg-type]
            continue
        _describe(f, place, copy := _copied(f, first), first.shape)
        with f.if_(copy == NULL):
            f.call(free.callee, state)
            f.ret(NULL)
    f.ret(state)
