"""A staged function as an object: a snapshot that can be called, looked into and shipped."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vitrify import progress
from vitrify.analysis.uses import Uses
from vitrify.api import support
from vitrify.api.calls.entries import Entry
from vitrify.api.dispatch import stage_apart
from vitrify.api.executable import Arguments, Executable
from vitrify.api.tracebacks import hide_our_frames
from vitrify.errors import StagingError
from vitrify.files import writing
from vitrify.ir import Graph, ShapedType, format_graph
from vitrify.ir.printer import Printer
from vitrify.loading import collector_paused
from vitrify.ops.tensors import uses_tensors
from vitrify.passes.advice import without_advice
from vitrify.passes.kept_writes import without_writes

if TYPE_CHECKING:
    import onnx
    import torch

    from vitrify.inspection.op_views import Op, Operations


_LONGEST_CAUSE = 400


@contextlib.contextmanager
def _working(title: str) -> Iterator[None]:
    try:
        with collector_paused(), progress.task(title):
            yield
    except StagingError as error:
        hide_our_frames(error)
        raise


@dataclass(frozen=True, eq=False, repr=False)
class Program(Executable):
    """What `static.program(...)` gives.

    It checks its arguments, but does not look at globals again. The arrays it captured are live.
    """

    __module__ = "vitrify"

    @property
    def parameters(self) -> dict[str, Any]:
        """The captured arrays and tensors, by name."""
        inputs = zip(self._graph.body.parameters, self._ports.now().inputs, strict=True)
        uses = Uses(self._graph.body)  # An edit may have left some with no use.
        kept = ((value, port) for value, port in inputs if uses.count(value) or not self._is_edited)
        arrays = (port for value, port in kept if isinstance(value.type, ShapedType))
        return {port.name: port.captured for port in arrays if not port.is_argument}

    @property
    def _graph_with_state(self) -> Graph:
        """For a format that keeps the state itself."""
        labels = [*self._ports.scratch, *(each.label for each in self._ports.states)]
        return without_writes(self._graph, labels)

    def _for_export(self, graph: Graph) -> Graph:
        from vitrify.passes.plain_ints import with_plain_ints
        from vitrify.transforms.composing import composed
        from vitrify.transforms.compositions import FOR_ONNX

        if uses_tensors(graph):
            return without_advice(with_plain_ints(graph))
        return with_plain_ints(composed(graph, FOR_ONNX, stage_apart))

    @functools.cached_property
    def _operations(self) -> Operations:
        from vitrify.inspection.op_views import Operations

        return Operations(self._graph)

    @property
    def ops(self) -> tuple[Op, ...]:
        """Every operation in order, those inside branches and loops too."""
        return tuple(self._operations.by_origin.values())

    def replace(
        self,
        pattern: str | Callable[..., Any],
        replacement: Callable[..., Any],
        *,
        where: Callable[[Op], object] | None = None,
    ) -> Program:
        """A new program with `replacement` in place of an op, or of what a function's body does."""
        from vitrify.api import editing

        with _working("editing"):
            return editing.replace(self, self._operations, pattern, replacement, where)

    def insert(
        self, function: Callable[[Any], Any], *, after: Op | str | Callable[[Op], object]
    ) -> Program:
        """A new program in which `function(value)` takes the place of an op's result."""
        from vitrify.api import editing

        with _working("editing"):
            return editing.insert(self, self._operations, function, after)

    def extract(self, *ops: Op) -> Program:
        """A new program that returns these ops' results, and computes no more than they need."""
        from vitrify.api import editing

        with _working("editing"):
            return editing.extract(self, self._operations, ops)

    @functools.cached_property
    def code(self) -> str:
        """Source of a function `main(parameters, *arguments)`, for NumPy or PyTorch alone."""
        from vitrify.backends.source import write_source

        with _working("writing source"):
            return write_source(
                without_advice(self._graph_with_state), self._ports.now(), self._patterns
            )

    def optimized(self) -> Program:
        """The same program after the passes that come before code generation."""
        from vitrify.passes import optimize

        return replace(self, _graph=optimize(self._graph), _is_optimized=True)

    def tree(self, *, depth: int | None = None, shapes: bool = False) -> str:
        """The program drawn as one expression. An optimised one shows its fused kernels."""
        from vitrify.api import inspecting

        return inspecting.tree(self, depth, shapes)

    def explain(self) -> str:
        """What the back end makes of each line of the source. Nothing is run."""
        from vitrify.api import inspecting

        return inspecting.explain(self)

    def _repr_html_(self) -> str:
        from vitrify.api import inspecting

        return inspecting.notebook_view(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the program, with copies of its parameters, to one file for `vitrify.load`."""
        from vitrify.backends.saved.document import Contents, save

        if uses_tensors(self._graph):
            raise StagingError(
                "A program that holds tensors cannot be saved in vitrify's format, or pickled.",
                "Export it with to_onnx() or to_torch().",
                self._ports.defined_at,
            )
        signature = self._arguments.signature
        with _working("exporting to a file"):
            save(
                Contents(self._graph_with_state, self._ports.now(), signature, self._patterns), path
            )

    def __reduce__(self) -> tuple[Any, ...]:
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder, "program.vit"))
            return from_bytes, (path.read_bytes(),)

    def to_onnx(self, path: str | os.PathLike[str] | None = None) -> onnx.ModelProto:
        """The program as an ONNX model, which is also written to `path` if one is given."""
        if importlib.util.find_spec("onnx") is None:
            raise ImportError("exporting to ONNX needs vitrify's `onnx` extra")
        with _working("exporting to ONNX"):
            from vitrify.backends.onnx import export
            from vitrify.backends.onnx.files import write_model

            model = export(self._for_export(self._graph_with_state), self._ports.now())
        if path is not None:
            write_model(model, path)
        return model

    def to_torch(self) -> torch.export.ExportedProgram:
        """The program, with copies of its parameters, as `torch.export.export` would give it."""
        if importlib.util.find_spec("torch") is None:
            raise ImportError("exporting to PyTorch needs vitrify's `torch` extra")
        if not uses_tensors(self._graph):
            raise StagingError(
                "This program holds no tensors, and to_torch() does not translate NumPy code.",
                "Ship it with save() or to_onnx().",
                self._ports.defined_at,
            )
        with _working("exporting to PyTorch"):
            from vitrify.backends.exported import export

            graph = self._for_export(without_writes(self._graph, self._ports.scratch))
            return export(graph, self._ports, self._patterns, self._keywords, self._staged)

    def to_c(self, path: str | os.PathLike[str], *, cpu: str | None = None) -> None:
        """Write `NAME.o` and `NAME.h`, which need no Python. `cpu="native"` is this processor."""
        from vitrify.backends.native.standalone import compile_for_c

        name = Path(path).name.removesuffix(".o")
        with _working("exporting to C"):
            code, header = compile_for_c(self._without_python(), self._ports.now(), name, cpu)
        with writing(Path(path).with_name(f"{name}.o")) as draft:
            draft.write_bytes(code)
            draft.with_suffix(".h").write_text(header, encoding="ascii")

    @functools.cached_property
    def ctypes(self) -> Any:
        """For a program from numbers to a number, a function pointer to its machine code."""
        from vitrify.backends.native.standalone import make_callback

        with _working("compiling"):
            return make_callback(self._without_python(), self._ports.now())

    def _without_python(self) -> Graph:
        from vitrify.transforms.composing import for_c

        if uses_tensors(self._graph):
            way_out = "Export it with to_onnx() or to_torch()."
            raise StagingError("Tensor ops need PyTorch.", way_out, self._ports.defined_at)
        if lack := support.no_machine_code():
            raise lack
        graph = for_c(self._graph_with_state, self._ports, stage_apart)
        return without_advice(self._hardened(graph))

    def __str__(self) -> str:
        return format_graph(self._graph)

    def __repr__(self) -> str:
        shown = self._graph.body.parameters
        if uses_tensors(self._graph):  # A model has too many parameters to list.
            shown = [v for v, p in zip(shown, self._ports.inputs, strict=True) if p.is_argument]
        return f"<vitrify.Program {self._graph.name}({Printer().define(shown)})>"


def load(path: str | os.PathLike[str]) -> Program:
    """The program that `Program.save` wrote. No code from the file is run.

    Raises ValueError if the file is damaged, foreign, too large or of a newer format.
    """
    from vitrify.backends.saved import document
    from vitrify.backends.saved.fields import Unreadable, printable
    from vitrify.frontends.numpy import LIBRARY
    from vitrify.staging.capture import require_usable_settings

    try:
        contents = document.load(path)
    except Unreadable as problem:
        cause = printable(str(problem)[:_LONGEST_CAUSE])
        raise ValueError(f"cannot load {os.fspath(path)}: {cause}") from None
    guards, ports = contents.guards(), contents.ports
    require_usable_settings(guards, LIBRARY)
    return Program(
        contents.graph,
        Entry.of(guards, contents.graph, ports.result),
        Arguments(contents.signature),
        ports,
        _backend=None,
        _patterns=contents.patterns,
        _is_loaded=True,
    )


def from_bytes(saved: bytes) -> Program:
    """What a pickled program is rebuilt with."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "program.vit")).write_bytes(saved)
        return load(path)
