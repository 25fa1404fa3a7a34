"""Dispatch that never refuses: Python runs what cannot be compiled, or would not gain by it."""

from __future__ import annotations

import functools
import inspect
import os
import time
import traceback
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from vitrify.analysis.gains import gain_of, is_consequence, is_mostly_host_calls
from vitrify.analysis.overflow import SMALL
from vitrify.api.calls.entries import Entry, classes_of, redirect
from vitrify.api.calls.routes import Route
from vitrify.api.calls.shortcuts import straight_to
from vitrify.api.dispatch import RECOMPILATIONS, Call, Dispatcher, Link, enabled, stage
from vitrify.api.fallback.callees import function_behind, with_function_replaced
from vitrify.api.fallback.families import Family, package_of, without_frames
from vitrify.api.fallback.trials import Trial
from vitrify.api.support import NoMachineCode, no_machine_code, warn_of_no_machine_code
from vitrify.api.tracebacks import hide_our_frames
from vitrify.errors import IntOverflow, StagingError, Unfit
from vitrify.ir import INT, ArrayType, Node, Value
from vitrify.ops.tensors import uses_tensors
from vitrify.passes.exits import Exits
from vitrify.passes.write_back import write_back_after_loops
from vitrify.signature.access import FIELD
from vitrify.signature.guards import constant
from vitrify.signature.handover import resume
from vitrify.signature.host_kinds import still_under_numba
from vitrify.staging import Capture
from vitrify.staging.capture import call_first, definition_of
from vitrify.staging.core.kinds import name_of
from vitrify.staging.core.lock import compiling
from vitrify.staging.core.recovery import Recovery
from vitrify.syntax.protocol import MISSING

if TYPE_CHECKING:
    from vitrify.api.fallback.splits import Split
from vitrify.syntax.trees import deep_recursion

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

HANDOVERS = 16  # after which the lines that cause them stay Python
_FREE_PROGRAMS, _FREE_SECONDS = 3, 1.0  # More must be earned, by a tenth of the time in Python.
_FREE_TENSOR_PROGRAMS = 8  # whose time does not count
_FRAMES_TO_COMPILE = 1000
_WAITING_CALLS = 256  # short ones, after which it stops waiting to compile
_SETTLING_CALLS, _MOST_SHORTCUTS = 64, 12  # through Python, after which they get a shortcut
_MANY_GUARDS, _GUARDS_FOR_A_NODE = 256, 4
_ENTRY_NANOSECONDS, _GUARD_NANOSECONDS, _FEW_GUARDS = 1000, 30, 64
_BUG = StagingError("vitrify has a bug.", "Please report it, as its warning says.")
_LOST = StagingError(
    "It was timed against Python, and was no quicker.",
    "Do more work in each call, and pass arrays in place of long lists.",
)


class Plan(NamedTuple):
    """What is to become of a call."""

    captured: Capture
    exits: Exits | None  # None if the function runs as Python
    reasons: list[StagingError]  # each at a line that Python runs
    refusals: list[StagingError]  # those of them that one graph would be refused for


def plan_call(
    function: Any, args: Args, kwargs: Kwargs, dispatcher: Recovering, history: Any
) -> Plan:
    family = dispatcher.family
    for is_resumable in (False, True):
        recovery = Recovery(family.run_apart, is_resumable=is_resumable)
        recovery.frames_read = family.frames_read
        recovery.seconds = max(recovery.seconds - family.wasted_seconds, recovery.seconds / 8)
        if dispatcher.is_inner:
            recovery.has_python_lines = family.has_python_lines
        captured = stage(function, args, kwargs, history, recovery)
        refusals = recovery.refusals
        if error := captured.refusal:
            is_own = not (
                captured.is_over_budget or (dispatcher.is_inner and captured.is_result_refused)
            )
            return Plan(captured, None, [*refusals, error], refusals + [error] * is_own)
        if not (dispatcher.backend or uses_tensors(captured.graph)) and (lack := no_machine_code()):
            return Plan(captured, None, [lack], [])  # Op by op it would be slower than Python.
        if (losses := _losses(captured, dispatcher.is_inner, dispatcher.count)) is not None:
            return Plan(captured, None, refusals + losses, refusals)
        exits = Exits(captured.graph, captured.checkpoints, list(_small_inputs(captured)))
        if exits.stranded is None and (is_resumable or not exits.lacks_any):
            return Plan(captured, exits, refusals, refusals)
    assert exits.stranded is not None
    stranded = StagingError(
        "This may need Python in the middle of a run, at a point where Python cannot take over.",
        "Move it out of the generator, constructor, operator or `with` block that it is in.",
        exits.stranded.location,
    )
    return Plan(captured, None, [*refusals, stranded], refusals)


def _route_of(plan: Plan, args: Args, kwargs: Kwargs) -> Route:
    if plan.exits:
        return Route.of(plan.captured, plan.reasons)
    is_split = any(type(reason) is not NoMachineCode for reason in plan.reasons)
    route = _python_route(args, kwargs, *plan.reasons, is_split=is_split)
    if plan.captured.is_refused_at_once:  # Such as for a setting, which may change.
        return route._replace(entry=Route.of(plan.captured).entry, is_split=False)
    return route


def _python_route(
    args: Args, kwargs: Kwargs, *reasons: StagingError, is_split: bool = False
) -> Route:
    kept = list(map(without_frames, reasons))
    return Route(Entry.for_classes_of(args, kwargs), reasons=kept, is_split=is_split)


def _losses(captured: Capture, is_inner: bool, count: int) -> list[StagingError] | None:
    """Why the program would be slower than Python, or None if it would not."""
    if uses_tensors(captured.graph):
        return [] if is_mostly_host_calls(captured.graph.body.walk()) else None
    gain, guards = gain_of(write_back_after_loops(captured.graph)), len(captured.guards.guards)
    if gain.losses:
        return _on_objects(gain.losses, captured)
    if (
        guards > _MANY_GUARDS + _GUARDS_FOR_A_NODE * len(list(captured.graph.body.walk()))
        and not gain.has_loop
    ):
        return []  # It would test all of a large structure, to use a little of it.
    if gain.can_grow or gain.saved - gain.spent > _ENTRY_NANOSECONDS + guards * _GUARD_NANOSECONDS:
        return None
    is_harmless = not (is_inner or gain.host_calls) and guards < _FEW_GUARDS
    if is_harmless and count < _FREE_PROGRAMS:
        return None
    return _on_objects([call for call in gain.host_calls if not is_consequence(call)], captured)


def _is_small(captured: Capture) -> bool:
    """Whether the way in and out may cost more than all that the program saves."""
    return not (uses_tensors(captured.graph) or gain_of(captured.graph).can_grow)


def _on_objects(calls: list[Node], captured: Capture) -> list[StagingError]:
    nodes = captured.graph.body.walk()
    numbas = {x.location: cause for x in nodes if (cause := still_under_numba(x))}

    def error(node: Node) -> StagingError:
        name = node.attributes["function"]
        usual = (
            f"This works on Python objects ({name}), which Python does quicker.",
            "Keep the data in arrays or in lists of numbers.",
        )
        return StagingError(*numbas.get(node.location, usual), node.location)

    return list(map(error, calls))


def _small_inputs(captured: Capture) -> Iterator[Value]:
    for each in captured.guards.inputs:
        kind, given = each.value.type, each.source.value
        if kind == INT and abs(given) <= SMALL:
            yield each.value
        elif isinstance(kind, ArrayType) and None in kind.shape:
            is_small = all(type(size) is not int or size <= SMALL for size in given.shape)
            yield from [each.value] * is_small


class Recovering(Dispatcher):
    def __init__(
        self,
        function: Call,
        backend: str | None,
        on_first_program: Callable[[Call], None],
        family: Family | None = None,
    ) -> None:
        """With a `family`, this serves a part or a callee of a function that Python runs."""
        super().__init__(function, backend, on_first_program)
        self.family = family or Family(backend, package_of(function), CodeUnit)
        self.is_inner = self.history.expects_change = family is not None
        self.warned = self.family.warned
        self.split: Split | None = None
        self.has_programs = self.has_lost = self.has_stopped = False
        self.handovers = self.python_calls = self.waiting_calls = 0
        self.slow_calls = self.shortcuts = 0
        self.seconds_owed = -_FREE_SECONDS / (4 if self.is_inner else 1)  # There may be many parts.
        self.trial: Trial | None = None

    @property
    def _is_waiting(self) -> bool:
        return self.count >= _FREE_PROGRAMS and self.seconds_owed > 0

    def _foresee(self, args: Args, kwargs: Kwargs) -> Route:
        if self._is_waiting or self.has_stopped or self.count >= RECOMPILATIONS:
            return _python_route(args, kwargs, self._keeps_changing())
        return _route_of(
            plan_call(self.function, args, kwargs, self, self.history.copy()), args, kwargs
        )

    def _extend(self, args: Args, kwargs: Kwargs) -> Call:
        if self._is_waiting:
            return self._call_while_waiting
        if refusal := self._too_many_programs(args, kwargs):
            self._stop_compiling()
            self._tell_of(refusal)
            return self.function
        start = time.perf_counter()
        try:
            with deep_recursion(_FRAMES_TO_COMPILE):  # The caller may have few left.
                plan = plan_call(self.function, args, kwargs, self, self.history)
                self._follow(plan, args, kwargs)
        except Exception as error:
            if os.environ.get("VITRIFY_RAISE_BUGS", "") not in ("", "0"):
                raise
            self._add(self._python_link(_python_route(args, kwargs, _BUG), lambda: self.function))
            self._tell_of_bug(error)
            return self.function
        if self.count > _FREE_TENSOR_PROGRAMS or not uses_tensors(plan.captured.graph):
            taken = time.perf_counter() - start
            self.seconds_owed += taken
            self.family.wasted_seconds += 0 if plan.exits else taken
        for refusal in plan.refusals:
            self._tell_of(refusal)
        if plan.exits:
            self.warn_of(plan.captured)
        elif NoMachineCode in map(type, plan.reasons):
            warn_of_no_machine_code()
        return self.first

    def _follow(self, plan: Plan, args: Args, kwargs: Kwargs) -> None:
        captured, exits = plan.captured, plan.exits
        for reason in plan.reasons:
            self.family.leave_to_python(reason, reason.location)
        if exits is None:
            is_first = not (self.has_programs or captured.is_refused_at_once)
            self._add(self._python_for(args, _route_of(plan, args, kwargs), is_first))
        else:
            may_stop = exits.is_pure or exits.add()
            run = self._runner(captured)
            finish = functools.partial(self._take_over, exits.is_pure, self.count + 1)
            copies_lists = captured.guards.copies_lists
            if self.is_inner or copies_lists:
                self._begin_trial()
            run = self.trial.timing(run) if self.trial and copies_lists else run
            take_over = finish if may_stop else None
            reasons = list(map(without_frames, plan.reasons))
            link = self._compile(captured, run, take_over, not copies_lists, reasons)
            if (self.count or link.call is link.guarded) and _is_small(captured):
                self._begin_trial()
            self._add(link)
            self.has_programs = True
            self._start_with(self.first)

    # Ways through Python

    def _python_for(self, args: Args, route: Route, is_first: bool) -> Link:
        """It `is_first` if no program comes before it for arguments of these classes."""
        if route.is_split:
            given = args[0] if self.function is call_first else self.function
            self.split = self.family.split_if_owned(function_behind(given))
        choose = self._partly_python if route.is_split and self.split else self._plain
        if is_first and not (self.is_inner or self.backend):
            choose = functools.partial(self._settling, choose)
        return self._python_link(route, choose)

    def _settling(self, choose: Callable[[], Call]) -> Call:
        self.slow_calls += 1
        if self.slow_calls % _SETTLING_CALLS or self.shortcuts >= _MOST_SHORTCUTS:
            return choose()
        switch = self.split.is_unchanged if self.split else [True]
        return functools.partial(self._add_shortcut, choose(), switch)

    def _add_shortcut(self, call: Call, switch: list[bool], /, *args: Any, **kwargs: Any) -> Any:
        """Later calls with these classes get to `call` with none of our Python on the way."""
        signature = classes_of(args, kwargs)
        if call is not self.function and (function := function_behind(self.function)):
            for name in ("__code__", "__defaults__", "__kwdefaults__"):
                signature.require_is(constant(function).part(FIELD, name), getattr(function, name))
        with compiling:
            self.shortcuts += 1
            if call is self.function or type(self.function) is types.FunctionType:
                self._start_with(straight_to(call, signature, self.first, switch))
        return call(*args, **kwargs)

    def _python_link(self, route: Route, choose: Callable[[], Call]) -> Link:
        guarded = route.entry.bind_python(choose, self._next_in_line(), enabled)
        return Link(guarded, guarded, route)

    def _plain(self) -> Call:
        self.python_calls += 1
        return self.function

    def _partly_python(self) -> Call:
        if self.function is call_first:
            return self._call_split
        call: Call = with_function_replaced(self.function, self._split_version)
        return call

    def _call_split(self, function: types.FunctionType, /, *args: Any, **kwargs: Any) -> Any:
        return self._split_version(function, False)(*args, **kwargs)

    def _split_version(self, function: types.FunctionType, is_lasting: bool = True) -> Call:
        split = self.split
        is_current = split is not None and split.code is function.__code__
        return split.in_place_of(function, is_lasting) if split and is_current else function

    def _put_python_first(
        self, args: Args, kwargs: Kwargs, why: StagingError, splits: bool
    ) -> None:
        entry = Entry.for_classes_of(args, kwargs, has_run=True)
        route = Route(entry, reasons=[without_frames(why)], is_split=splits)
        with compiling:
            self._add(self._python_for(args, route, True)._replace(goes_first=True))

    def _take_over(
        self, is_pure: bool, number: int, refusal: StagingError, /, *args: Any, **kwargs: Any
    ) -> Any:
        """A program with no effects may just run again, whatever has stopped it."""
        suspended, refusal._suspended = refusal._suspended, None
        try:
            if isinstance(refusal, Unfit):
                return self.next_after(number)(*args, **kwargs)
            if suspended is None and not is_pure:
                raise refusal
            self._note_handover(refusal, args, kwargs)
            return resume(suspended) if suspended else self.function(*args, **kwargs)
        except BaseException as error:
            hide_our_frames(error)
            raise
        finally:
            del refusal

    def _note_handover(self, refusal: StagingError, args: Args, kwargs: Kwargs) -> None:
        self.handovers += 1
        if not self.handovers % HANDOVERS:
            self.family.leave_to_python(refusal, refusal.location)
            self._put_python_first(args, kwargs, refusal, splits=True)
        if not isinstance(refusal, IntOverflow):
            self.family.was_refused = True
            self._tell_of(refusal)

    # Giving up

    def _begin_trial(self) -> None:
        if not self.backend and self.trial is None:
            self.trial = Trial(self._first, self.function, lambda: self.count, self._end_trial)

    def _first(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.first(*args, **kwargs)

    def _start_with(self, call: Call) -> None:
        self.first = call
        self.on_first_program(self.trial if self.trial and not self.trial.is_over else call)

    def _end_trial(self, is_lost: bool, args: Args, kwargs: Kwargs) -> None:
        self.has_lost = is_lost
        if is_lost:
            self._put_python_first(args, kwargs, _LOST, splits=False)
        self._start_with(self.first)

    def _call_while_waiting(self, /, *args: Any, **kwargs: Any) -> Any:
        start = time.perf_counter()
        try:
            return self.function(*args, **kwargs)
        finally:
            taken = time.perf_counter() - start
            self.seconds_owed -= taken / 10
            self.waiting_calls += taken < 1e-4
            if self.waiting_calls == _WAITING_CALLS:
                self._stop_compiling()

    def _stop_compiling(self) -> None:
        assert self.last is not None
        redirect(self.last.guarded, self.function)
        self.has_lost = self.has_stopped = True
        if not (self.has_programs or self.split):
            self._start_with(self.function)

    # Warnings

    def _tell_of(self, refusal: StagingError) -> None:
        self.family.was_refused |= not self.is_inner
        where = refusal.location
        if self.family.was_refused:
            message = f"This runs as Python. {refusal}"
            self._warn_once(where and (where.file, where.line), message, where)

    def _tell_of_bug(self, error: Exception) -> None:
        place = traceback.extract_tb(error.__traceback__)[-1]
        message = (
            f"vitrify has a bug, so {name_of(self.function)} runs as Python: "
            f"{type(error).__name__}: {error} ({os.path.basename(place.filename)}:{place.lineno}). "
            "Please report it to vitrify's maintainers, with the function and the traceback that "
            "VITRIFY_RAISE_BUGS=1 gives."
        )
        self._warn_once("bug", message, definition_of(self.function))


class CodeUnit:
    """The programs, or the split, of one code object that Python calls."""

    def __init__(self, function: types.FunctionType, family: Family) -> None:
        self.family = family
        self._dispatchers: dict[Any, Recovering] = {}
        self._entries: dict[Any, Call] = {}
        code = self.code = function.__code__
        has_python_lines = MISSING not in code.co_freevars and family.has_python_lines(code)
        self._is_python = bool(code.co_flags & _SUSPENDS) or has_python_lines
        self._split = family.split(function) if self._is_python else None

    @property
    def split(self) -> Split | None:
        return self._split or next((d.split for d in self._dispatchers.values() if d.split), None)

    @property
    def route(self) -> Route | None:
        """The newest one, while calls still come to it."""
        dispatchers = (each for each in self._dispatchers.values() if each.routes)
        if (dispatcher := next(dispatchers, None)) is None:
            return None
        if dispatcher.has_stopped:
            return dispatcher.links[-1].route._replace(
                graph=None, reasons=[dispatcher._keeps_changing()]
            )
        return dispatcher.links[-1].route

    @property
    def has_programs(self) -> bool:
        return any(each.has_programs and not each.has_lost for each in self._dispatchers.values())

    def in_place_of(self, function: types.FunctionType, is_lasting: bool) -> Call:
        if self._is_python:
            return self._split.in_place_of(function, is_lasting) if self._split else function
        key = function if is_lasting else call_first
        if (dispatcher := self._dispatchers.get(key)) is None:
            note = functools.partial(self._entries.__setitem__, key)
            dispatcher = Recovering(key, self.family.backend, note, self.family)
            with compiling:
                dispatcher = self._dispatchers.get(key, dispatcher)
                self._entries.setdefault(key, dispatcher.first)
                self._dispatchers = self._dispatchers | {key: dispatcher}  # Others may be reading.
        is_idle = dispatcher.split or dispatcher.python_calls > _PYTHON_CALLS
        if dispatcher.has_lost or (is_idle and not dispatcher.has_programs):
            self._is_python, self._split = True, dispatcher.split
            return self.in_place_of(function, is_lasting)
        return self._entries[key] if is_lasting else types.MethodType(self._entries[key], function)


_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_PYTHON_CALLS = 8
