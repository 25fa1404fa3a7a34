"""Calling Python functions: each is rewritten when it is called, and keeps its own closure."""

from __future__ import annotations

import contextlib
import inspect
import types
from collections import Counter
from collections.abc import Callable
from dataclasses import field
from functools import partial
from typing import Any, NamedTuple

from vitrify import ir, progress
from vitrify.analysis.aliasing import written_operands
from vitrify.errors import StagingError
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.location import Location
from vitrify.signature.access import FIELD, INDEX, ITEM, Access
from vitrify.signature.guards import constant
from vitrify.signature.host_kinds import Message, kind_of
from vitrify.signature.invocation import ByName
from vitrify.signature.objects import is_tuple, make_tuple
from vitrify.staging.core import exceptions, heap, kinds, limits, seams
from vitrify.staging.core.demands import restart_knowing
from vitrify.staging.core.exceptions import eagerly
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.ladders import FUNCTION
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.recovery import OverBudget, Recovery
from vitrify.staging.core.seams import Seams
from vitrify.staging.core.signals import Refusal
from vitrify.staging.core.trace import Place, Scope, current, refuse, state
from vitrify.staging.core.values import Staged, are_identical, options_in
from vitrify.staging.outside import admission, host_calls, reads, sightings, sources
from vitrify.staging.outside.checkpoints import Call, Running
from vitrify.staging.python import foreign_calls, iterators, recursive_calls
from vitrify.staging.python.builtin_effects import MESSAGE
from vitrify.staging.regions import scopes, unions
from vitrify.staging.regions.recursion import RECURSIVE
from vitrify.syntax.flatten import STAGING_BUILTINS, STAGING_BUILTINS_NAME
from vitrify.syntax.protocol import OPEN_FRAME
from vitrify.syntax.rewrite import is_rewritten, rewrite
from vitrify.wrappers import parameters_of

_SUSPECT_DEPTH = 8


class _OpenCall(NamedTuple):
    code: types.CodeType
    scopes: int  # that were open before it
    arguments: tuple[Any, ...]


@lazy_dataclass
class _Calls:
    open: list[_OpenCall] = field(default_factory=list)
    idle: Counter[types.CodeType] = field(default_factory=Counter)  # that made no operations
    recursive: Counter[types.CodeType] = field(default_factory=Counter)
    rehearsed: set[Any] = field(default_factory=set)


def is_ours(function: types.FunctionType) -> bool:
    return kinds.is_prelude(function.__globals__) or is_rewritten(function.__code__)


def is_single_dispatch(function: types.FunctionType) -> bool:
    return function.__code__.co_qualname == "singledispatch.<locals>.wrapper"


def invoke(
    function: types.FunctionType,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    as_manager: bool = False,
) -> Any:
    code, recovery = function.__code__, state(Recovery)
    if not is_ours(function):
        guard_definition(function)
    if FUNCTION.is_on_host(code):
        if code in recovery.apart:
            return host_calls.call(
                recovery.run_apart, (function, *args), kwargs, None, kinds.name_of(function)
            )
        return foreign_calls.call_unknown(function, args, kwargs)
    if as_manager or not RECURSIVE.is_staged(code):
        return _inline(function, as_manager, True, args, kwargs)
    defaults, run = (
        defaults_for(function, len(args), kwargs),
        partial(_inline, function, False, False),
    )
    return recursive_calls.call(function, args, kwargs, defaults, run)


def _inline(
    function: types.FunctionType,
    as_manager: bool,
    is_resumable: bool,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    trace, code, recovery = current(), function.__code__, state(Recovery)
    place, running = trace.place, state(Running).calls
    if not kinds.is_prelude(function.__globals__):
        _settle_recursion(code, (*args, *kwargs.values()))
    if place.depth > limits.CALL_DEPTH:
        _too_deep()
    if place.depth and recovery.has_python_lines(code):
        raise OverBudget(
            StagingError("This calls a function that is partly Python.", "", place.location)
        )
    state(_Calls).open.append(_OpenCall(code, len(trace.scopes), (*args, *kwargs.values())))
    running.append(Call(function, is_resumable and running[-1].callee is function))
    progress.reach(trace.module or code.co_qualname)
    node_count, outer = trace.node_count, recovery.in_package
    if place.depth and not (outer or place.is_in_library) and kinds.is_installed(code.co_filename):
        recovery.in_package = None if is_ours(function) else (code, recovery.steps)
    try:
        result = eagerly(_rewritten(function, len(args), kwargs, as_manager), *args, **kwargs)
    except Refusal as refusal:
        sightings.retry_without_types()
        _leave_to_host(function, refusal.error, place)
        raise
    finally:
        state(_Calls).open.pop()
        running.pop()
        recovery.in_package = outer
    trace.place = place
    if trace.node_count == node_count and not kinds.is_prelude(function.__globals__):
        _count_idle_call(code)
    return iterators.Generator(result) if type(result) is types.GeneratorType else result


def _leave_to_host(function: types.FunctionType, refusal: StagingError, place: Place) -> None:
    """Start again without going into this function, if that is a way round its refusal."""
    code, recovery, where = function.__code__, state(Recovery), refusal.location
    is_inside = where is not None and where.file == code.co_filename
    is_inside |= where is place.location  # Its own lines are hidden.
    is_library = kinds.is_installed(code.co_filename) or kinds.is_standard(code.co_filename)
    if place.depth and is_inside and is_library:
        # Users cannot act on a refusal inside a library, so its function stays Python.
        FUNCTION.restart(code, Rung.HOST)
    is_recursive = sum(each.code is code for each in state(_Calls).open) > 1
    if recovery.run_apart and place.depth and not (is_library or is_recursive or is_ours(function)):
        recovery.refusals.append(refusal)
        recovery.apart.add(code)
        FUNCTION.restart(code, Rung.HOST)


def _settle_recursion(code: types.CodeType, arguments: tuple[Any, ...]) -> None:
    """If each level of a recursion opens a branch, ask early for what would end it."""
    trace, calls = current(), state(_Calls)
    earlier = [each for each in calls.open if each.code is code]
    depths = [each.scopes for each in earlier]

    def consider(is_endless: bool) -> None:
        given, between = earlier[-1].arguments, trace.scopes[depths[-1] :]
        recursive_calls.consider(code, given, arguments, between, calls.recursive[code], is_endless)

    if depths and not is_rewritten(code):
        calls.recursive[code] += 1
        consider(is_endless=trace.place.depth > limits.CALL_DEPTH)
        is_by_data = any(scope.condition is not None for scope in trace.scopes[depths[-1] :])
        state(Recovery).note_recursion(calls.recursive[code], trace.place.location, is_by_data)
        if is_by_data and _seems_endless(arguments, earlier):
            consider(is_endless=True)
            _too_deep()
    if len(depths) != _SUSPECT_DEPTH or len({*depths, len(trace.scopes)}) <= _SUSPECT_DEPTH:
        return
    conditions = [s.condition for s in trace.scopes[depths[-1] :] if s.condition is not None]
    restart_knowing(conditions[:1], is_optional=True)
    if conditions and not is_rewritten(code):
        consider(is_endless=True)


def _seems_endless(arguments: tuple[Any, ...], earlier: list[_OpenCall]) -> bool:
    """A restart at each level takes quadratic time or more, so restarts shorten the search."""
    few, recovery, before = limits.RESTARTS_FOR_ONE_CAUSE, state(Recovery), earlier[-1].arguments
    if len(earlier) <= few or any(map(_has_new_known_value, arguments, before)):
        return False
    is_retraced = recovery.late_restarts > 1 and _types_in(arguments) <= _types_in(before)
    return is_retraced or recovery.most_restarts() > few or len(earlier) > limits.BLIND_DEPTH


def _types_in(arguments: tuple[Any, ...]) -> set[ir.Type]:
    return {each.type for each in options_in(arguments) if isinstance(each, Staged)}


def _has_new_known_value(argument: Any, before: Any) -> bool:
    known = (each for each in options_in([argument]) if not isinstance(each, Staged))
    earlier = options_in([before])
    return not all(any(are_identical(new, old) for old in earlier) for new in known)


def _count_idle_call(code: types.CodeType) -> None:
    """A long recursion that makes no operations, like `fib(30)`, is far quicker as a host call."""
    if any(each.code is code for each in state(_Calls).open):
        counts = state(_Calls).idle
        counts[code] += 1
        if counts[code] > limits.IDLE_RECURSIVE_CALLS:
            FUNCTION.restart(code, Rung.HOST)


def _too_deep() -> None:
    conditions = [scope.condition for scope in current().scopes if scope.condition is not None]
    if conditions:
        restart_knowing(conditions[-1:])
        refuse(
            "This recursion ends on a condition that array values decide.",
            "Write it as a loop, or mark the function with @vitrify.not_to_static.",
        )
    refuse(
        f"Calls are nested more than {limits.CALL_DEPTH} deep.",
        "Write the recursion as a loop, or mark the function with @vitrify.not_to_static.",
    )


def guard_definition(function: types.FunctionType) -> None:
    guards = current().guards
    if heap.allocation_of(function) or (id(function), "definition") in guards.reads:
        return
    source = sources.source_of(function)
    guards.reads[id(function), "definition"] = source, None
    guards.require_is(source.part(FIELD, "__code__"), function.__code__)
    if not source.is_constant:
        globals_ = source.part(FIELD, "__globals__", function.__globals__)
        guards.require_is(globals_, function.__globals__)
    closure = source.part(FIELD, "__closure__", function.__closure__)
    for index, name in enumerate(function.__code__.co_freevars):
        cell = closure.part(INDEX, index, closure.value[index], name)
        sources.track(
            constant(cell.value, name, cell.stable) if source.is_constant else guards.note(cell)
        )


def _rewritten(
    function: types.FunctionType, count: int, kwargs: dict[str, Any], as_manager: bool
) -> Any:
    original = function.__code__
    if is_rewritten(original):
        return function
    is_plain = not (as_manager or is_ours(function) or inspect.isgeneratorfunction(function))
    resumable = is_plain and state(Recovery).is_resumable
    try:
        code = rewrite(original, function.__globals__, as_manager, resumable)
    except StagingError as error:
        place = current().place
        if place.depth and error.location:
            where = error.location
            error.location = Location(where.file, where.line, where.function, place.location)
        raise Refusal(error) from None
    cells = dict(zip(original.co_freevars, function.__closure__ or (), strict=True))
    cells[OPEN_FRAME] = types.CellType(state(Seams).open_frame)
    cells[STAGING_BUILTINS_NAME] = types.CellType(STAGING_BUILTINS)
    closure = tuple(cells[name] for name in code.co_freevars)
    rewritten = types.FunctionType(code, function.__globals__, function.__name__, None, closure)
    rewritten.__defaults__, rewritten.__kwdefaults__ = defaults_for(function, count, kwargs)
    return rewritten


def defaults_for(
    function: types.FunctionType, count: int, kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...] | None, dict[str, Any] | None]:
    """The function's defaults, with those that this call uses read from outside."""
    if heap.allocation_of(function) or is_ours(function):
        return function.__defaults__, function.__kwdefaults__
    code, guards, source = function.__code__, current().guards, sources.source_of(function)

    def admitted(kept_in: str, access: Access, key: Any, name: str) -> Any:
        if (id(function), kept_in, key) not in guards.reads:
            holder = sources.follow(source, FIELD, kept_in)
            admission.require_length(holder)
            if current().library.hides(module := function.__module__ or ""):
                name = f"{module}.{function.__qualname__}({name})"
            default = sources.follow(holder, access, key, name)
            guards.reads[id(function), kept_in, key] = default, admission.admit(default)
        return guards.reads[id(function), kept_in, key][1]

    positional = list(function.__defaults__ or ())
    first = code.co_argcount - len(positional)
    for index in range(max(count, first), code.co_argcount):
        name = code.co_varnames[index]
        if name not in kwargs or index < code.co_posonlyargcount:
            positional[index - first] = admitted("__defaults__", INDEX, index - first, name)
    keywords = {
        name: admitted("__kwdefaults__", ITEM, name, name)
        for name in function.__kwdefaults__ or ()
        if name not in kwargs
    }
    return tuple(positional) or None, keywords or None


def call_cached(wrapper: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A `functools.lru_cache` function stays a host call, since its cache is state.

    Its result's type comes from staging its body and throwing that away, which runs nothing.
    """
    if _is_question_of_library(wrapper) and not kwargs and kinds.is_plain_key(args):
        with contextlib.suppress(Unsupported):
            return admission.answer(wrapper, args)

    def body() -> Any:
        return seams.call(reads.read(wrapper, FIELD, "__wrapped__"), args, kwargs)

    rehearsal = rehearse(wrapper, body)
    if rehearsal is None or not rehearsal.is_harmless:
        return foreign_calls.call_unknown(wrapper, args, kwargs)
    # The cache may hold a result for an equal key of another type.
    forecast = Forecast(
        rehearsal.result_type, pure=False, is_certain=rehearsal.result_type is ir.OBJECT
    )
    return host_calls.call(wrapper, args, kwargs, forecast)


def call_added_to_logger(method: ByName, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Packages add methods such as `warning_once` to `Logger`. Staging shows if one only logs."""
    results = []

    def body() -> None:
        function = method.unbound
        if type(function) is kinds.CACHE_WRAPPER:
            function = reads.read(function, FIELD, "__wrapped__")
        results.append(seams.call(function, args, kwargs))

    rehearsal = rehearse(method.unbound, body)
    if (
        rehearsal is None
        or results[-1] is not None
        or any(map(_does_more_than_log, rehearsal.region.walk()))
    ):
        return foreign_calls.call_on_host(method, args, kwargs)
    host_calls.call(method, args, kwargs, MESSAGE)
    return host_calls.disturb_if_foreign(method.unbound, args, kwargs)


def _does_more_than_log(node: ir.Node) -> bool:
    return bool(written_operands(node) or node.attributes.get("pure") is False) and not isinstance(
        kind_of(node), Message
    )


class Rehearsal(NamedTuple):
    result_type: Any
    is_harmless: bool
    region: ir.Region


def rehearse(function: Any, body: Callable[[], Any]) -> Rehearsal | None:
    """Stage the body of a function that must be called for real, and throw that away."""
    trace = current()
    if FUNCTION.is_on_host(function) or function in state(_Calls).rehearsed:
        return None
    place, effects, disturbed = trace.place, trace.effects.impure_calls, trace.effects.has_disturbed
    state(_Calls).rehearsed.add(function)
    scopes.open_scope(Scope())
    try:
        result = body()
    except BaseException as error:
        if isinstance(error, Refusal) or exceptions.ends_region(error):
            FUNCTION.restart(function, Rung.HOST)
        raise
    finally:
        state(_Calls).rehearsed.remove(function)
    region = scopes.close_scope().scope.region
    is_harmless = trace.effects.impure_calls == effects
    trace.place, trace.effects.impure_calls, trace.effects.has_disturbed = place, effects, disturbed
    return Rehearsal(_result_type(result), is_harmless, region)


def _is_question_of_library(wrapper: Any) -> bool:
    """Whether a package's cached function is declared to give a bool, as `is_available() -> bool`.

    Its answer decides which code is there to be staged. Its body runs once, for whichever caller
    comes first, so its package cannot rely on when.
    """
    code = getattr(wrapper.__wrapped__, "__code__", None)
    if code is None or not kinds.is_installed(code.co_filename):
        return False
    return parameters_of(wrapper.__wrapped__).return_annotation in (bool, "bool")


def _result_type(result: Any) -> Any:
    if is_tuple(result):
        return make_tuple(type(result), *map(_result_type, result))
    leaf = unions.leaf_of(result, 0)
    return ir.OBJECT if leaf is None else ir.with_open_sizes(leaf.type)
