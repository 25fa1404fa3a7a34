"""Optimises a program, emits its module, and links that into this process."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from vitrify.backends.native import llvm
from vitrify.backends.native.entry import size_relations
from vitrify.backends.native.entry.entry_point import ENTRY, Emitted, Guess, emit_program
from vitrify.backends.native.entry.size_relations import Relations
from vitrify.backends.native.linalg import blas, lapack
from vitrify.backends.native.runtime import cpython, generators, recycling, threads
from vitrify.ir import Graph
from vitrify.passes import optimize


class Landlord(NamedTuple):
    """Another array library, on whose memory and threads a program runs.

    `make_result(dtype, rank)` gives a function from packed sizes and strides, and whether zeros
    are wanted, to an ndarray. `openmp` is the path of a binary that is linked with its threads.
    """

    make_result: Callable[..., Any] | None = None
    openmp: str | None = None


def compile_graph(
    graph: Graph,
    sample: Sequence[Any] = (),
    landlord: Landlord = Landlord(),  # noqa: B008
) -> Callable[..., Any]:
    """A builtin from inputs to a tuple of results, or to NotImplemented if they do not fit.

    It is quickest on inputs whose sizes go together as those of the `sample` do.
    """
    graph = optimize(graph)
    emit = functools.partial(emit_program, graph, make_result=landlord.make_result)
    general = functools.cache(lambda: load_module(graph.name, emit(None), landlord.openmp))

    def version(relations: Relations, is_first_guess: bool) -> Callable[..., Any]:
        def assuming_less(inputs: Sequence[Any]) -> Callable[..., Any]:
            kept = size_relations.kept_by(relations, graph, inputs) if is_first_guess else {}
            return version(kept, is_first_guess=False)

        def when_first_needed(make: Callable[..., Any]) -> Callable[..., Any]:
            """From then on, native code calls what is made directly."""

            def call(*inputs: Any) -> Any:
                compiled = make(inputs)
                for position, item in enumerate(constants):
                    if item is call:
                        constants[position] = compiled
                return compiled(*inputs)

            return call

        guessed = Guess(relations, when_first_needed(assuming_less))
        emitted = emit(when_first_needed(lambda _: general()), guess=guessed)
        constants = emitted.constants
        return load_module(graph.name, emitted, landlord.openmp)

    return version(size_relations.guess(graph, sample), is_first_guess=True)


def optimised_ir(graph: Graph) -> str:
    """The program as LLVM IR, after LLVM's own passes."""
    return llvm.optimised_ir(_usual_module(graph))


def assembly(graph: Graph) -> str:
    return llvm.assembly(_usual_module(graph))


def _usual_module(graph: Graph) -> llvm.Module:
    return emit_program(optimize(graph), general=lambda *inputs: NotImplemented).module


def load_module(name: str, emitted: Emitted, openmp: str | None = None) -> Callable[..., Any]:
    found = blas.find()
    symbols = cpython.numpy_symbols() | (found.symbols if found else {}) | lapack.symbols()
    symbols |= threads.symbols_for(emitted.module, openmp) | generators.symbols_for(emitted.module)
    if recycling.is_used_by(emitted.module):
        symbols |= recycling.symbols()
    library = llvm.compile_module(emitted.module, symbols)
    emitted.constants.append(library)
    return cpython.make_builtin(name, library[ENTRY], emitted.constants)
