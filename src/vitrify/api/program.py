"""A staged function as an object: a snapshot that can be called and looked into."""

from __future__ import annotations

import functools
import importlib.util
import inspect
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from vitrify.api.entries import Entry, compile_graph
from vitrify.api.tracebacks import hide_our_frames
from vitrify.backends.saved.patterns import Patterns
from vitrify.errors import StagingError
from vitrify.ir import Graph, ShapedType, format_graph
from vitrify.ir.printer import Printer
from vitrify.ops.tensors import uses_tensors
from vitrify.signature.ports import Ports

if TYPE_CHECKING:
    import onnx
    import torch


@dataclass(frozen=True)
class Arguments:
    """Puts a call's arguments in one form, however they were passed."""

    signature: inspect.Signature | None

    @classmethod
    def of(cls, function: Any) -> Arguments:
        try:
            return cls(inspect.signature(function, follow_wrapped=False))
        except ValueError:
            return cls(None)

    def arrange(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if self.signature is None or not kwargs:
            return args, kwargs
        arranged = self.signature.bind(*args, **kwargs)
        return arranged.args, arranged.kwargs


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    """What `static.program(...)` gives.

    It checks its arguments, but does not look at globals again. The arrays it captured are live.
    """

    __module__ = "vitrify"

    _graph: Graph
    _entry: Entry
    _arguments: Arguments
    _ports: Ports
    _backend: str | None
    _constants: tuple[str, ...] = ()
    _is_optimized: bool = False
    _patterns: Patterns = field(kw_only=True)
    _is_loaded: bool = False
    _keywords: tuple[str, ...] = ()  # the arguments that `program()` was given by name
    _staged: Any = None  # the function or module

    @property
    def parameters(self) -> dict[str, Any]:
        """The captured arrays and tensors, by name."""
        inputs = zip(self._graph.body.parameters, self._ports.inputs, strict=True)
        arrays = (port for value, port in inputs if isinstance(value.type, ShapedType))
        return {port.name: port.captured for port in arrays if not port.is_argument}

    @functools.cached_property
    def _usual_graph(self) -> Graph:
        """The program for arrays in C order, which most are, and which allows faster code."""
        from vitrify.passes.c_order import promising_c_order

        if uses_tensors(self._graph):
            return self._graph
        return promising_c_order(self._graph, self._ports.usually_in_c_order())

    @property
    def _exported_graph(self) -> Graph:
        from vitrify.passes.advice import without_advice

        return without_advice(self._graph) if uses_tensors(self._graph) else self._graph

    @functools.cached_property
    def _call(self) -> Callable[..., Any]:
        run, entry = self._compiled(self._usual_graph), self._entry
        return entry.bind(run, entry.bind(entry.converting(run), self._call_otherwise))

    @functools.cached_property
    def _call_with_any_layout(self) -> Callable[..., Any]:
        return self._entry.bind(self._entry.converting(self._compiled(self._graph)), self._reject)

    def _compiled(self, graph: Graph) -> Callable[..., Any]:
        if self._is_loaded:
            from vitrify.backends.saved.hardening import harden

            graph = harden(graph)
        return compile_graph(graph, self._backend)

    def _call_otherwise(self, /, *args: Any, **kwargs: Any) -> Any:
        is_compiled = "_call_with_any_layout" in vars(self)
        if not is_compiled and self._entry.mismatch(args, kwargs, converting=True):
            self._reject(*args, **kwargs)
        return self._call_with_any_layout(*args, **kwargs)

    def _reject(self, /, *args: Any, **kwargs: Any) -> NoReturn:
        mismatch = self._entry.mismatch(args, kwargs, converting=True)
        label, problem = mismatch or ("an argument", "has changed")
        raise TypeError(f"{self._graph.name}: {label} {problem}")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = self._arguments.arrange(args, kwargs)
        try:
            return self._call(*args, **kwargs)
        except BaseException as error:
            hide_our_frames(error)
            raise

    def optimized(self) -> Program:
        """The same program after the passes that come before code generation."""
        from vitrify.passes import optimize

        return replace(self, _graph=optimize(self._graph), _is_optimized=True)

    def tree(self) -> str:
        """The program drawn as one expression. An optimised one shows its fused kernels."""
        from vitrify.api import inspecting

        return inspecting.tree(self)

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
        try:
            save(Contents(self._graph, self._ports, signature, self._patterns), path)
        except StagingError as error:
            hide_our_frames(error)
            raise

    def __reduce__(self) -> tuple[Any, ...]:
        from vitrify.api.load import from_bytes

        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder, "program.vit"))
            return from_bytes, (path.read_bytes(),)

    def to_onnx(self, path: str | os.PathLike[str] | None = None) -> onnx.ModelProto:
        """The program as an ONNX model, which is also written to `path` if one is given."""
        if importlib.util.find_spec("onnx") is None:
            raise ImportError("exporting to ONNX needs vitrify's `onnx` extra")
        from vitrify.backends.onnx import export
        from vitrify.backends.onnx.files import write_model

        try:
            model = export(self._exported_graph, self._ports)
        except StagingError as error:
            hide_our_frames(error)
            raise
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
        from vitrify.backends.exported import export

        try:
            return export(
                self._exported_graph, self._ports, self._patterns, self._keywords, self._staged
            )
        except StagingError as error:
            hide_our_frames(error)
            raise

    def __str__(self) -> str:
        return format_graph(self._graph)

    def __repr__(self) -> str:
        shown = self._graph.body.parameters
        if uses_tensors(self._graph):  # A model has too many parameters to list.
            shown = [v for v, p in zip(shown, self._ports.inputs, strict=True) if p.is_argument]
        return f"<vitrify.Program {self._graph.name}({Printer().define(shown)})>"
