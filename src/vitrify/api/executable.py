"""What a `Program` holds, and how it runs. The tools that `Program` offers take one of these."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from vitrify.api.calls.entries import Entry, compile_graph
from vitrify.api.tracebacks import hide_our_frames
from vitrify.ir import Graph
from vitrify.ops.tensors import uses_tensors
from vitrify.signature.patterns import Patterns
from vitrify.signature.ports import Ports, State
from vitrify.wrappers import Finished, parameters_of


@dataclass(frozen=True)
class Arguments:
    """Puts a call's arguments in one form, however they were passed."""

    signature: inspect.Signature | None

    @classmethod
    def of(cls, function: Any) -> Arguments:
        try:
            return cls(parameters_of(function, follow_wrapped=False))
        except ValueError:
            return cls(None)

    def arrange(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if self.signature is None or not kwargs:
            return args, kwargs
        arranged = self.signature.bind(*args, **kwargs)
        return arranged.args, arranged.kwargs


def _with_state(run: Callable[..., Any], states: Sequence[State], *given: Any) -> Any:
    inputs = list(given)
    for state in states:
        inputs[state.position] = state.now()
    if (results := run(*inputs)) is not NotImplemented:
        for state in states:
            if state.write:
                state.write(results[state.result])
    return results


@dataclass(frozen=True, eq=False, repr=False)
class Executable(Finished):
    """A graph with the checks of its arguments, compiled on its first call."""

    _graph: Graph
    _entry: Entry
    _arguments: Arguments
    _ports: Ports
    _backend: str | None
    _constants: tuple[str, ...] = ()
    _is_optimized: bool = False
    _patterns: Patterns = field(kw_only=True)
    _is_loaded: bool = False
    _is_edited: bool = False
    _keywords: tuple[str, ...] = ()  # the arguments that `program()` was given by name
    _staged: Any = None  # the function or module

    @functools.cached_property
    def _usual_graph(self) -> Graph:
        """The program for arrays in C order, which most are, and which allows faster code."""
        from vitrify.passes.c_order import promising_c_order

        if uses_tensors(self._graph):
            return self._graph
        return promising_c_order(self._graph, self._ports.usually_in_c_order())

    @functools.cached_property
    def _call(self) -> Callable[..., Any]:
        return self._bound(self._first_run)

    def _first_run(self, *inputs: Any) -> Any:
        if "_run" not in vars(self):
            vars(self)["_run"] = run = self._compiled(self._usual_graph, inputs)
            vars(self)["_call"] = self._bound(run)
        return vars(self)["_run"](*inputs)

    def _bound(self, run: Callable[..., Any]) -> Callable[..., Any]:
        entry = self._entry
        return entry.bind(run, entry.bind(entry.converting(run), self._call_otherwise))

    @functools.cached_property
    def _call_with_any_layout(self) -> Callable[..., Any]:
        return self._entry.bind(self._entry.converting(self._compiled(self._graph)), self._reject)

    def _hardened(self, graph: Graph) -> Graph:
        """What a file says of its program is not taken on trust."""
        if not self._is_loaded:
            return graph
        from vitrify.backends.saved.hardening import harden

        return harden(graph)

    def _compiled(self, graph: Graph, sample: Sequence[Any] = ()) -> Callable[..., Any]:
        run = compile_graph(self._hardened(graph), self._backend, sample)
        return (
            functools.partial(_with_state, run, self._ports.states) if self._ports.states else run
        )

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
