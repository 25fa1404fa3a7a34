"""The Python side of a compiled call: guards, the program, and building the result.

It is generated as one function of a few lines, since it runs on every call:

    def call(*args, **kwargs):
        if len(args) == 1 and type(v0 := args[0]) is c1 and ...:
            results = run(v0)
            if results is not NotImplemented: (h0,) = results; return h0
        return otherwise(*args, **kwargs)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from vitrify.api import support
from vitrify.api.tracebacks import hide_our_frames
from vitrify.errors import StagingError
from vitrify.ir import OBJECT, ArrayType, Graph, Region, Type, type_of, with_usual_dtype
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.loading import loaded
from vitrify.ops.tensors import uses_tensors
from vitrify.signature.access import APPLIED, INDEX
from vitrify.signature.guard_code import GuardCode
from vitrify.signature.guards import ARGS, KWARGS, Signature
from vitrify.signature.namespace import Namespace
from vitrify.signature.templates import Fixed, Template, render

_SOURCE = """\
def call(*args, **kwargs):
    try:
        try: fits = {conditions}
        except Exception: fits = False
        try:
            if fits and (results := run({inputs})) is not NotImplemented:
                {finish}
        except taken_over as error: stopped = error
        else: return otherwise(*args, **kwargs)
        try: return take_over(stopped, *args, **kwargs)
        finally: del stopped
    except BaseException as error:
        hide_our_frames(error)
        raise
"""


def compile_graph(
    graph: Graph, backend: str | None, sample: Sequence[Any] = ()
) -> Callable[..., Any]:
    """`sample` has the inputs of a call, if one is at hand."""
    if is_fused(graph, backend):
        run: Callable[..., Any] = loaded("vitrify.api.calls.fusion").compile_graph(graph)
        return run
    if is_native(graph, backend):
        from vitrify.backends import native

        return native.compile_graph(graph, sample)
    from vitrify.backends import reference

    if not backend:
        support.warn_of_no_machine_code()
    return reference.compile_graph(graph)


def is_native(graph: Graph, backend: str | None) -> bool:
    return not (backend or uses_tensors(graph) or support.no_machine_code())


def is_fused(graph: Graph, backend: str | None) -> bool:
    return not backend and uses_tensors(graph)


def classes_of(args: tuple[Any, ...], kwargs: dict[str, Any], has_run: bool = False) -> Signature:
    """Takes all arguments of the same classes, and arrays of the same dtypes and ranks.

    An empty list is told from others, unless the call `has_run` and may have filled it.
    """
    signature = Signature()
    signature.require_length(ARGS, len(args))
    signature.require_keys(KWARGS, tuple(kwargs))
    given = [ARGS.part(INDEX, at, value) for at, value in enumerate(args)]
    for source in [*given, *(KWARGS.part(INDEX, *each) for each in kwargs.items())]:
        signature.require_class(source, type(source.value))
        if type(source.value) is bool or (type(source.value) is list and not has_run):
            signature.require_is(source.part(APPLIED, bool), bool(source.value))
        if type(array := source.value) is np.ndarray:
            signature.require_alike(source.part(APPLIED, attrgetter("dtype")), array.dtype)
            signature.require_equal(source.part(APPLIED, attrgetter("ndim")), array.ndim)
    return signature


def _converted(value: Any, kind: Type) -> Any:
    """What is computed from an array with no axes is a scalar, which may come back in its place."""
    if isinstance(kind, ArrayType) and isinstance(value, np.generic):
        value = np.asarray(value)
    return value if kind == OBJECT else with_usual_dtype(value)


@lazy_dataclass(frozen=True)
class Entry:
    """All that is kept of a capture. It holds none of the arguments it was made for."""

    namespace: dict[str, Any]
    conditions: Sequence[tuple[str, str]]  # code, and the label of what it is about
    inputs: Sequence[tuple[str, str, Type]]  # variable, label, type
    result_code: str

    @classmethod
    def of(
        cls, signature: Signature, graph: Graph, result: Template, snapshot: bool = False
    ) -> Entry:
        """A `snapshot` checks only the arguments, and keeps all else as it was while staging."""
        namespace = Namespace()
        code = GuardCode(signature, namespace, snapshot)
        holes = "".join(f"h{index}, " for index in range(len(graph.body.results or ())))
        result_code = [f"({holes}) = results", *render(result, namespace)]
        inputs = zip(code.inputs, signature.inputs, strict=True)
        return cls(
            dict(namespace),
            code.conditions,
            [(variable, each.source.label, each.value.type) for variable, each in inputs],
            "; ".join(result_code),
        )

    @classmethod
    def for_classes_of(
        cls, args: tuple[Any, ...], kwargs: dict[str, Any], has_run: bool = False
    ) -> Entry:
        return cls.of(classes_of(args, kwargs, has_run), Graph("", Region()), Fixed(None))

    def with_inputs(self, added: Sequence[tuple[str, Type, Any]]) -> Entry:
        """With further captured inputs, each as its label, its type and itself."""
        rows = [(f"added{at}", *row) for at, row in enumerate(added, len(self.inputs))]
        namespace = self.namespace | {row[0]: row[3] for row in rows}
        return replace(self, namespace=namespace, inputs=[*self.inputs, *(row[:3] for row in rows)])

    def bind(
        self,
        run: Callable[..., Any],
        otherwise: Callable[..., Any],
        switch: Sequence[bool] = (True,),
        finish: str | None = None,
        take_over: Callable[..., Any] | None = None,
    ) -> Callable[..., Any]:
        """A function that runs the program if `switch[0]` and the guards hold, else `otherwise`.

        If the run is refused, `take_over(refusal, *args, **kwargs)` gives the result.
        """
        source = _SOURCE.format(
            conditions=" and ".join(["switch[0]", *(code for code, _ in self.conditions)]),
            inputs=", ".join(variable for variable, _, _ in self.inputs),
            finish=finish or self.result_code,
        )
        namespace: dict[str, Any] = self.namespace | {
            "run": run,
            "otherwise": otherwise,
            "switch": switch,
            "take_over": take_over,
            "taken_over": StagingError if take_over else (),
            "hide_our_frames": hide_our_frames,
        }
        exec(compile(source, "<vitrify>", "exec"), namespace)
        call: Callable[..., Any] = namespace.pop("call")
        return call

    def converting(self, run: Callable[..., Any]) -> Callable[..., Any]:
        """The same `run`, which also takes `np.longlong` for an input of `np.int64`."""
        kinds = [kind for _, _, kind in self.inputs]
        return lambda *values: run(*map(_converted, values, kinds))

    def mismatch(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], converting: bool = False
    ) -> tuple[str, str] | None:
        """The label of the first thing that does not fit, and what is wrong with it."""
        namespace = self.namespace | {"args": args, "kwargs": kwargs}
        for code, label in self.conditions:
            try:
                holds = eval(code, namespace)
            except Exception:
                holds = False
            if not holds:
                return label, "is not what the program was staged for"
        for variable, label, kind in self.inputs:
            value = _converted(namespace[variable], kind) if converting else namespace[variable]
            if not kind.accepts(value):
                found = type_of(value)
                shown = type(value).__name__ if found.accepts(None) else found
                if type(value) is np.ndarray and found.accepts(None):
                    shown = f"ndarray of {value.dtype.type.__name__}"
                return label, f"is {shown}, but the program takes {kind}"
        return None

    def bind_python(
        self,
        choose: Callable[[], Callable[..., Any]],
        otherwise: Callable[..., Any],
        switch: Sequence[bool],
    ) -> Callable[..., Any]:
        """Under the same guards, call whatever `choose` gives."""

        def choose_if_fitting(*values: Any) -> Any:
            pairs = zip(self.inputs, values, strict=True)
            return choose() if all(i[2].accepts(v) for i, v in pairs) else NotImplemented

        run = choose_if_fitting if self.inputs else choose
        return self.bind(run, otherwise, switch, "return results(*args, **kwargs)")


def redirect(call: Any, otherwise: Callable[..., Any]) -> None:
    """Change where a function from `Entry.bind` sends the calls that it does not fit."""
    call.__globals__["otherwise"] = otherwise


def otherwise_of(call: Any) -> Callable[..., Any]:
    otherwise: Callable[..., Any] = call.__globals__["otherwise"]
    return otherwise
