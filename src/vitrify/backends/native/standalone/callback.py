"""A program from numbers to a number, as a C function that needs no GIL."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from vitrify.backends.native import llvm
from vitrify.backends.native.elements import constant, store_element
from vitrify.backends.native.llvm import I64, Module, Value, const, define_function
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.standalone.body import emit_body, seal
from vitrify.backends.native.standalone.interface import Interface
from vitrify.backends.native.standalone.library import passed_as, received
from vitrify.backends.native.standalone.loading import library_symbols
from vitrify.backends.native.standalone.preparation import prepare, refuse
from vitrify.backends.native.values import layouts
from vitrify.backends.native.values.arrays import Array, Layout
from vitrify.backends.native.values.boxing import Native
from vitrify.backends.native.values.merging import placeholder
from vitrify.ir import Graph, ScalarType
from vitrify.signature.ports import Ports

_NAME = "callback"


def _live(array: np.ndarray, data: Value, is_in_c_order: bool) -> Array:
    shape, strides = (tuple(const(I64, n) for n in each) for each in (array.shape, array.strides))
    layout = layouts.dense(shape, array.itemsize) if is_in_c_order else Layout(strides, None)
    return Array(array.dtype, shape, layout, data, distinct=is_in_c_order)


def make_callback(graph: Graph, ports: Ports) -> Any:
    """Where the function would raise, it gives NaN, or 0 if its result is no float."""
    arrays = {
        at: x.captured for at, x in enumerate(ports.inputs) if isinstance(x.captured, np.ndarray)
    }
    in_c_order = [at in arrays and arrays[at].flags.c_contiguous for at in range(len(ports.inputs))]
    graph, module = prepare(graph, ports, in_c_order), Module()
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
            if at in arrays:
                inputs[at] = _live(value, module.external(f"captured.{at}"), in_c_order[at])
            else:
                inputs[at] = constant(value, parameters[at].type.dtype)  # type: ignore[union-attr]
        for each, value in zip(interface.arguments, given[1:], strict=True):
            inputs[each.position] = received(value, each.type.dtype)
        return inputs

    def give(frame: Frame, given: Sequence[Value], results: list[Native]) -> None:
        store_element(frame.f, results[0], given[0])  # type: ignore[arg-type]

    result, *passed = (passed_as(kind.dtype) for kind in kinds)
    f = define_function(module, _NAME, result, passed)
    outcome = f.variable(result, const(result, math.nan if result.is_float else 0))
    emit_body(f, graph, take, give, [outcome.address, *f.arguments], keeps_memory=False)
    f.ret(outcome.get())
    live = {f"captured.{at}": array.ctypes.data for at, array in arrays.items()}
    seal(module, [_NAME], live)
    library = llvm.compile_module(module, library_symbols() | live)
    pointer = ctypes.CFUNCTYPE(*(np.ctypeslib.as_ctypes_type(x.dtype) for x in kinds))(
        library[_NAME]
    )
    pointer.needed = library, arrays  # type: ignore[attr-defined]
    return pointer
