"""The Python side of a compiled call: guards, the program, and building the result.

It is generated as one function of a few lines, since it runs on every call:

    def enter(args, kwargs):
        try:
            if not (len(args) == 1 and (v0 := args[0]) is v0 and ...): return MISS
        except Exception: return MISS
        results = run(v0)
        ...
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from vitrify.ir import Graph, Type, type_of
from vitrify.staging import Capture
from vitrify.staging.guards import Condition
from vitrify.staging.templates import render

MISS = object()
BACKENDS = (None, "reference")

Enter = Callable[[tuple[Any, ...], dict[str, Any]], Any]


def compile_graph(graph: Graph, backend: str | None) -> Callable[..., Any]:
    if backend == "reference":
        from vitrify.backends import reference

        return reference.compile_graph(graph)
    from vitrify.backends import native  # LLVM loads only when something is compiled.

    return native.compile_graph(graph)


@dataclass(frozen=True)
class Entry:
    """All that is kept of a capture. It holds none of the arguments it was made for."""

    namespace: dict[str, Any]
    conditions: Sequence[tuple[str, str]]  # code, and the label of what it is about
    inputs: Sequence[tuple[str, str, Type]]  # variable, label, type
    result_count: int
    result_code: Sequence[str]

    @classmethod
    def of(cls, captured: Capture, snapshot: bool = False) -> Entry:
        """A `snapshot` checks only the arguments, and keeps all else as it was while staging."""
        guards = captured.guards
        result_code = render(captured.result, guards.namespace)
        namespace = dict(guards.namespace)
        conditions: Sequence[Condition] = guards.conditions
        if snapshot:
            namespace |= {s.variable: s.value for s in guards.sources if not s.from_arguments}
            conditions = [c for c in conditions if c.source.from_arguments]
        return cls(
            namespace,
            [(condition.code, condition.source.label) for condition in conditions],
            [(i.source.variable, i.source.label, i.value.type) for i in guards.inputs],
            len(captured.graph.body.results or ()),
            result_code,
        )

    def bind(self, run: Callable[..., Any], finish: Sequence[str] | None = None) -> Enter:
        """A function of `(args, kwargs)` that gives the result, or MISS if a guard fails."""
        holes = "".join(f"h{index}, " for index in range(self.result_count))
        lines = [
            "def enter(args, kwargs):",
            "    try:",
            f"        if not ({' and '.join(code for code, _ in self.conditions)}): return MISS",
            "    except Exception: return MISS",
            f"    results = run({', '.join(variable for variable, _, _ in self.inputs)})",
            "    if results is NotImplemented: return MISS",
            "    " + "; ".join(finish or [f"({holes}) = results", *self.result_code]),
        ]
        namespace = self.namespace | {"MISS": MISS, "run": run}
        exec(compile("\n".join(lines), "<vitrify>", "exec"), namespace)
        enter: Enter = namespace.pop("enter")
        return enter

    def bind_eager(self, function: Callable[..., Any]) -> Enter:
        """Under the same guards, run the function itself."""

        def eager_if_fitting(*values: Any) -> Any:
            pairs = zip(self.inputs, values, strict=True)
            return function if all(i[2].accepts(v) for i, v in pairs) else NotImplemented

        return self.bind(eager_if_fitting, ["return results(*args, **kwargs)"])

    def mismatch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[str, str] | None:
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
            if not kind.accepts(value := namespace[variable]):
                found = type_of(value)
                shown = type(value).__name__ if found.accepts(None) else found
                return label, f"is {shown}, but the program takes {kind}"
        return None
