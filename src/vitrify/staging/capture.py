"""Stages one call of a function into a program, restarting until nothing more is learned."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable
from dataclasses import field
from typing import Any

import numpy as np

from vitrify.errors import StagingError
from vitrify.ir import Graph
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.location import Location
from vitrify.signature import markers, templates, warning_filters
from vitrify.signature.access import CALLED, INDEX
from vitrify.signature.guards import ARGS, KWARGS, Guards, Signature, Source, constant
from vitrify.signature.handover import Checkpoints
from vitrify.signature.history import History
from vitrify.signature.host_kinds import Expect
from vitrify.signature.ports import State
from vitrify.staging.containers import look_ahead
from vitrify.staging.core import exceptions, heap, kinds, limits, seams
from vitrify.staging.core.facts import Facts, Rung
from vitrify.staging.core.ladders import INPUT
from vitrify.staging.core.library import Forecast, Library
from vitrify.staging.core.protocols import Use
from vitrify.staging.core.recovery import OverBudget, Reached, Recovery
from vitrify.staging.core.seams import Seams
from vitrify.staging.core.signals import Diverged, Refusal, Restart
from vitrify.staging.core.trace import Place, Remarks, Trace, refuse, state, tracing
from vitrify.staging.outside import admission, escapes, host_calls, kept_state, local_classes
from vitrify.staging.outside.checkpoints import Running
from vitrify.staging.python import calls, frames
from vitrify.staging.python.variables import ReadWatchers
from vitrify.staging.stdlib import rules
from vitrify.syntax.trees import deep_recursion
from vitrify.wrappers import parameters_of

_FRAMES_FOR_EACH_CALL = 50
_SEAMS = Seams(calls.call, rules.find, frames.Frame, host_calls.stage_raise, look_ahead)


@lazy_dataclass
class Capture:
    """The outcome of staging. A refused one still has the guards that led to the refusal."""

    guards: Guards
    graph: Graph
    result: templates.Template
    warnings: dict[str, Location]
    refusal: StagingError | None = None
    returned_at: Location | None = None
    is_over_budget: bool = False  # The refusal is only for that.
    is_refused_at_once: bool = False  # before any of the function's code
    is_result_refused: bool = False  # after all of it
    checkpoints: Checkpoints = field(default_factory=dict)
    states: list[State] = field(default_factory=list)
    scratch: list[str] = field(default_factory=list)


def call_first(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Capturing this makes the callee an argument, so that one program serves many closures."""
    return function(*args, **kwargs)


def capture(
    function: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    library: Library,
    history: History,
    recovery: Recovery,
) -> Capture:
    """What keeps changing is left open even at the cost of host calls, unless that is refused."""
    worn_out = Facts({(INPUT, what): Rung.STAGED for what in history.worn_out()})
    has_worn_out = bool(worn_out.rungs)
    settle = functools.partial(_settle, function, args, kwargs, library, history, recovery)
    captured = settle(worn_out)
    if has_worn_out and captured.refusal and not captured.is_over_budget:
        captured = settle(Facts())
    for what, value in captured.guards.specialised.items():
        history.note_specialised(what, value)
    return captured


def _settle(
    function: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    library: Library,
    history: History,
    recovery: Recovery,
    facts: Facts,
) -> Capture:
    front = args[0] if function is call_first else function
    entry = definition_of(front)
    with deep_recursion(limits.CALL_DEPTH * _FRAMES_FOR_EACH_CALL):
        for _ in range(limits.RESTARTS):
            facts.are_new, remarks = False, Remarks(entry)
            place = Place(None, entry)
            states: dict[type, Any] = {Seams: _SEAMS, Recovery: recovery, Reached: Reached()}
            trace = Trace(library, facts, Guards(history=history), place, remarks, states)
            graph = Graph(kinds.name_of(front), trace.scope.region)
            captured = Capture(trace.guards, graph, templates.Fixed(None), remarks.warnings)
            captured.checkpoints = states[Reached]
            try:
                with tracing(trace):
                    captured.result = _trace(trace, captured, function, args, kwargs)
            except Restart:
                recovery.note_restart(trace.place.location)
                continue
            except Refusal as refusal:
                captured.refusal, captured.is_result_refused = refusal.error, remarks.has_returned
                captured.is_refused_at_once = not (recovery.steps or remarks.has_returned)
            except OverBudget as over:
                captured.refusal, captured.is_over_budget = over.error, not over.is_refusal
                return captured
            except Exception:
                if trace.facts is facts:  # Otherwise it looked ahead, in a state that no run has.
                    raise
            captured.returned_at = remarks.returned_at
            if not facts.are_new:
                return captured
            recovery.late_restarts += 1
    captured.refusal = StagingError(
        f"Staging started over {limits.RESTARTS} times, to unroll loops and to type lists.",
        "Split the function, and compile the parts.",
        entry,
    )
    return captured


def _trace(
    trace: Trace, captured: Capture, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> templates.Template:
    guards, root = trace.guards, trace.scope.region
    guards.require_length(ARGS, len(args))
    guards.require_keys(KWARGS, tuple(kwargs))
    labels = _argument_labels(function, args)
    given = [ARGS.part(INDEX, at, args[at], label) for at, label in enumerate(labels)]
    staged_args = [admission.admit(guards.note(source)) for source in given]
    named = [KWARGS.part(INDEX, name, value, name) for name, value in kwargs.items()]
    staged_kwargs = {source.key: admission.admit(guards.note(source)) for source in named}
    label = "self" if not hasattr(function, "__name__") else function.__name__
    is_given = function is call_first
    callee = staged_args.pop(0) if is_given else admission.admit(constant(function, label))
    if state(Recovery).is_resumable:
        state(Running).calls[0].calls(callee)
        state(ReadWatchers).append(state(Running).note_read)
    _guard_settings(trace)
    builder = escapes.TemplateBuilder(Use.LOOKED_AT)
    template: templates.Template = templates.Fixed(None)
    try:
        with np.errstate(all="ignore"):
            result = seams.call(callee, tuple(staged_args), staged_kwargs)
        trace.place = Place(None, trace.remarks.returned_at or trace.remarks.entry)
        trace.remarks.has_returned = True
        template = builder.build(result)
        results = list(builder.holes)
        captured.states, captured.scratch = kept_state.settle(results)
        root.results = results
    except BaseException as error:
        if not exceptions.ends_region(error):
            raise
        if not isinstance(error, Diverged):
            host_calls.stage_raise(error)
    if trace.effects.has_disturbed:
        # Host code may have changed a copy that stands for an object which staging still reads.
        for allocation in trace.allocations.values():
            if allocation.escaped and type(allocation.thing) not in (
                types.CellType,
                types.FunctionType,
            ):
                heap.materialize(allocation)
    state(Recovery).check_budget()
    for review in trace.reviews.values():
        review(root)
    for check in local_classes.seal_all():
        if trace.effects.has_disturbed and root.results is not None:
            host_calls.call(check, (), {}, Forecast(None, pure=False), "class check", kind=Expect())
    guards.finish()
    return template


def _guard_settings(trace: Trace) -> None:
    if problem := trace.library.settings_problem():
        trace.guards.require_is(_setting(trace.library.settings_problem), None, holds=False)
        refuse(*problem)
    require_usable_settings(trace.guards, trace.library)
    if not trace.guards.history.is_snapshot:
        warning_filters.require_no_errors(trace.guards)


def require_usable_settings(signature: Signature, library: Library) -> None:
    if library.settings_problem():
        signature.require_is(_setting(library.settings_problem), None)
        return

    def are_usable(settings: object, before: object) -> bool:
        return not library.settings_problem()

    signature.require_alike(_setting(library.settings), library.settings(), are_usable)


def _argument_labels(function: Any, args: tuple[Any, ...]) -> list[str]:
    if function is call_first:
        return [kinds.name_of(args[0]), *_argument_labels(args[0], args[1:])]
    try:
        parameters = parameters_of(front_of(function)).parameters.values()
    except (TypeError, ValueError):
        parameters = {}.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    labels = [
        names[index] if index < len(names) else f"args[{index}]" for index in range(len(args))
    ]
    given = (
        getattr(arg, "name", None) if isinstance(arg, markers.Abstract) else None for arg in args
    )
    return [name or label for name, label in zip(given, labels, strict=True)]


def front_of(function: Any) -> Any:
    """What names a callable's parameters: itself, or the `forward` that its calls lead to."""
    is_module = "forward" in dir(type(function)) and hasattr(type(function), "named_modules")
    return function.forward if is_module else function


def definition_of(function: Any) -> Location | None:
    inner = inspect.unwrap(front_of(function))
    candidates: tuple[Any, ...] = (inner, getattr(inner, "func", None), type(inner).__call__)
    code = next((c.__code__ for c in candidates if hasattr(c, "__code__")), None)
    return code and Location(code.co_filename, code.co_firstlineno, code.co_name)


def _setting(getter: Callable[[], Any]) -> Source:
    return Source("NumPy's error handling", getter, from_arguments=True).part(CALLED, ())
