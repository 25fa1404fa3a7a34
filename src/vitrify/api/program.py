"""A staged function as an object: a snapshot that can be called and looked into."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from vitrify.api.entries import Entry, compile_graph, hide_our_frames
from vitrify.ir import Graph, format_graph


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
    _parameters: dict[str, Any]
    _backend: str | None

    @property
    def parameters(self) -> dict[str, Any]:
        """The captured arrays, by name."""
        return dict(self._parameters)

    @functools.cached_property
    def _call(self) -> Callable[..., Any]:
        return self._entry.bind(compile_graph(self._graph, self._backend), self._reject)

    def _reject(self, /, *args: Any, **kwargs: Any) -> NoReturn:
        label, problem = self._entry.mismatch(args, kwargs) or ("an argument", "has changed")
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

        return replace(self, _graph=optimize(self._graph))

    def __str__(self) -> str:
        return format_graph(self._graph)

    def __repr__(self) -> str:
        return f"<vitrify.Program {str(self).partition(chr(10))[0].removeprefix('program ')[:-1]}>"
