"""A program from numbers to a number, as a C function that needs no GIL."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from vitrify.backends.native import llvm
from vitrify.backends.native.elements import store_element
from vitrify.backends.native.linalg import blas, lapack
from vitrify.backends.native.llvm import Module, Value, const, define_function
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.standalone.body import emit_body, seal
from vitrify.backends.native.standalone.interface import Interface
from vitrify.backends.native.standalone.library import captured, passed_as, received
from vitrify.backends.native.standalone.preparation import prepare, refuse
from vitrify.backends.native.values.boxing import Native
from vitrify.backends.native.values.merging import placeholder
from vitrify.ir import Graph, ScalarType
from vitrify.signature.ports import Ports

_NAME = "callback"


def make_callback(graph: Graph, ports: Ports) -> Any:
    """Where the function would raise, it gives NaN, or 0 if its result is no float."""
    graph, module = prepare(graph, ports), Module()
    interface, parameters = Interface(graph, ports), graph.body.parameters
    kinds = [each.type for each in (*interface.results, *interface.arguments)]
    if (
        len(interface.results) != 1
        or interface.kept
        or not all(isinstance(x, ScalarType) for x in kinds)
    ):
        reason = "A function pointer is for a program from numbers to a number, with no state."
        refuse(reason, "Pass floats for its arguments, or use to_c().", ports.defined_at)

    def take(frame: Frame, given: Sequence[Value]) -> list[Native]:
        inputs = [placeholder(each.type) for each in parameters]
        for at, value in interface.constants.items():
            inputs[at] = captured(frame.f, value, parameters[at].type)  # type: ignore[arg-type]
        for each, value in zip(interface.arguments, given[1:], strict=True):
            inputs[each.position] = received(value, each.type.dtype)
        return inputs

    def give(frame: Frame, given: Sequence[Value], results: list[Native]) -> None:
        store_element(frame.f, results[0], given[0])  # type: ignore[arg-type]

    result, *passed = (passed_as(kind.dtype) for kind in kinds)
    f = define_function(module, _NAME, result, passed)
    outcome = f.variable(result, const(result, math.nan if result.is_float else 0))
    emit_body(f, graph, take, give, [outcome.address, *f.arguments])
    f.ret(outcome.get())
    found = blas.find() if seal(module, [_NAME]) else None
    symbols = {f"c{name}": address for name, address in found.symbols.items()} if found else {}
    symbols |= lapack.symbols()
    library = llvm.compile_module(module, symbols)
    pointer = ctypes.CFUNCTYPE(*(np.ctypeslib.as_ctypes_type(x.dtype) for x in kinds))(
        library[_NAME]
    )
    pointer.library = library  # type: ignore[attr-defined]
    return pointer
