"""Joins the two back ends for a program that holds tensors: fused stretches run as machine code."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch

from vitrify.analysis.aliasing import is_new_memory, viewed_array
from vitrify.api import support
from vitrify.backends.torch import compile_graph as as_python
from vitrify.backends.torch.fused import Fused, Output, Version, is_watched
from vitrify.backends.torch.memory import Memory
from vitrify.errors import StagingError
from vitrify.ir import ArrayType, Graph, Region, TensorType
from vitrify.loading import collector_paused, loaded
from vitrify.ops.aten import internals
from vitrify.passes.rewriter import Rewriter, graph_key
from vitrify.signature.history import History
from vitrify.staging import Capture, capture
from vitrify.staging.core.lock import compiling
from vitrify.staging.core.recovery import Recovery
from vitrify.syntax.trees import deep_recursion
from vitrify.transforms import fusion
from vitrify.transforms.gradients import Tools

Run = Callable[..., Any]
_LAYOUTS = {True: fusion.Layout.DENSE, False: fusion.Layout.ORDERED, None: fusion.Layout.MIRRORED}
_FAILURES = (fusion.Misfit, StagingError, ValueError, IndexError, OverflowError, MemoryError)


def _native() -> Any:
    return loaded("vitrify.backends.native")  # LLVM loads only once a stretch is found.


@functools.cache
def _memory() -> Memory | None:
    borrow = not support.no_machine_code() and _native().borrower(torch.Tensor)
    return Memory(borrow, _FAILURES) if borrow else None


def _compiling(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def locked(*args: Any) -> Any:
        with compiling, collector_paused(), deep_recursion():
            return function(*args)

    return locked


def _stage_rule(function: Any, args: tuple[Any, ...]) -> Capture:
    history = History(is_snapshot=True, expects_change=True)
    return capture(function, args, {}, support.front_end().LIBRARY, history, Recovery())


_TOOLS = Tools(_stage_rule, lambda graph: _native().compile_graph(graph))


def compile_graph(graph: Graph) -> Run:
    """The program is cut one way for training and another for inference, each when first needed."""
    compiler, runs = _Compiler(graph), dict[bool | None, Run]()
    tensors = [at for at, x in enumerate(graph.body.parameters) if isinstance(x.type, TensorType)]

    def run(*inputs: Any) -> Any:
        is_training = False
        if torch.is_grad_enabled():
            for place in tensors:
                if is_training := getattr(inputs[place], "requires_grad", False) is True:
                    break
        if is_training not in runs:
            if not all(map(_fits, graph.body.parameters, inputs)):
                return NotImplemented
            key = None if is_watched() else is_training
            runs[key] = runs.get(key) or compiler.program(key)
            return runs[key](*inputs)
        return runs[is_training](*inputs)

    return run


def _fits(parameter: Any, value: Any) -> bool:
    return bool(parameter.type.accepts(value))


def stretches(graph: Graph) -> list[Region]:
    """Those that are fused where no gradient is wanted."""
    found: list[fusion.Stretch] = []
    with compiling, deep_recursion():
        fusion.partition(graph, fusion.recipes(), False, found.append)
    return [each.region for each in found] if found and _memory() else []


class _Compiler:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.recipes = fusion.recipes()
        self.compiled: dict[Hashable, Run] = {}  # Layers repeat.

    @_compiling
    def program(self, is_training: bool | None) -> Run:
        if is_training is None:
            return as_python(self.graph)
        make_call = functools.partial(self._fused, is_training)
        return as_python(fusion.partition(self.graph, self.recipes, is_training, make_call))

    def _fused(self, is_training: bool, part: fusion.Stretch) -> Fused:
        stretch = part.region
        return Fused(
            [at for at, each in enumerate(stretch.parameters) if fusion.takes_tensor(each)],
            [each in part.copied for each in filter(fusion.takes_tensor, stretch.parameters)],
            functools.partial(self._version, stretch, is_training),
            lambda: as_python(Rewriter().run(Graph("", stretch)), checks_inputs=False),
        )

    @_compiling
    def _version(
        self,
        stretch: Region,
        is_training: bool,
        strides: Sequence[bool | None],
        active: Sequence[bool],
    ) -> Version | None:
        if (active and not is_training) or (memory := _memory()) is None:
            return None
        try:
            layouts = [_LAYOUTS[each] for each in strides]
            lowered = fusion.lower(stretch, self.recipes, layouts, active or [False] * len(strides))
        except fusion.Unfused:
            return None
        body, taken = lowered.graph.body, lowered.taken
        roots = list(map(viewed_array, (body.results or [])[: len(lowered.layouts)]))
        may_share = not all(
            is_new_memory(x)
            for x, kind in zip(roots, lowered.layouts, strict=True)
            if kind is not None
        )
        dtypes = (x.type.dtype if isinstance(x.type, ArrayType) else None for x in body.parameters)
        return Version(
            memory,
            self._machine_code(fusion.forward(lowered, _TOOLS), memory),
            functools.cache(functools.partial(self._backward, lowered, memory)),
            list(zip(taken, dtypes, strict=True)),
            [taken[at] for at in lowered.active],
            [
                Output(place, may_share, layout is fusion.Layout.DENSE)
                for place, layout in enumerate(lowered.layouts)
                if layout is not None
            ],
            len(lowered.layouts),
        )

    @_compiling
    def _backward(self, lowered: fusion.Lowered, memory: Memory, output: int) -> Run | None:
        try:
            return self._machine_code(fusion.backward(lowered, output, _TOOLS), memory)
        except StagingError:
            return None

    def _machine_code(self, graph: Graph, memory: Memory) -> Run:
        """It is made at its first call, whose inputs show how sizes go together."""
        key, landlord = graph_key(graph), _native().Landlord(memory.maker, internals.BINARY)
        made: list[Run] = []

        def run(*arrays: Any) -> Any:
            if not made:
                made.append(_compiling(_native().compile_graph)(graph, arrays, landlord))
            return made[0](*arrays)

        return self.compiled.setdefault(key, run)
