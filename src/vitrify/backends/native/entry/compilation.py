"""Optimises a program, emits its module, and links that into this process."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from vitrify.backends.native import llvm
from vitrify.backends.native.entry.entry_point import ENTRY, Emitted, emit_program
from vitrify.backends.native.linalg import blas, lapack
from vitrify.backends.native.runtime import cpython, generators, recycling, threads
from vitrify.ir import Graph
from vitrify.passes import optimize


def compile_graph(graph: Graph) -> Callable[..., Any]:
    """A builtin from inputs to a tuple of results, or to NotImplemented if they do not fit."""
    graph = optimize(graph)

    def general(*inputs: Any) -> Any:
        """Compiled when first needed. From then on, native code calls it directly."""
        compiled = load_module(graph.name, emit_program(graph, None))
        for position, item in enumerate(constants):
            if item is general:
                constants[position] = compiled
        return compiled(*inputs)

    usual = emit_program(graph, general)
    constants = usual.constants
    return load_module(graph.name, usual)


def optimised_ir(graph: Graph) -> str:
    """The program as LLVM IR, after LLVM's own passes."""
    return llvm.optimised_ir(_usual_module(graph))


def assembly(graph: Graph) -> str:
    return llvm.assembly(_usual_module(graph))


def _usual_module(graph: Graph) -> llvm.Module:
    return emit_program(optimize(graph), general=lambda *inputs: NotImplemented).module


def load_module(name: str, emitted: Emitted) -> Callable[..., Any]:
    found = blas.find()
    symbols = cpython.numpy_symbols() | (found.symbols if found else {}) | lapack.symbols()
    symbols |= threads.symbols_for(emitted.module) | generators.symbols_for(emitted.module)
    if recycling.is_used_by(emitted.module):
        symbols |= recycling.symbols()
    library = llvm.compile_module(emitted.module, symbols)
    emitted.constants.append(library)
    return cpython.make_builtin(name, library[ENTRY], emitted.constants)
