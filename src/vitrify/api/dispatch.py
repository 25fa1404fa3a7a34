"""The programs of one static function, as a chain that ends in the compiler.

Each passes the calls that it does not fit to the next, oldest first, so that the same arguments
always meet the same machine code.
"""

from __future__ import annotations

import functools
import os
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from vitrify import progress
from vitrify.api import support
from vitrify.api.calls.entries import Entry, compile_graph, is_native, otherwise_of, redirect
from vitrify.api.calls.routes import Route
from vitrify.api.calls.shortcuts import link, with_shortcut
from vitrify.api.tracebacks import hide_our_frames
from vitrify.errors import StagingError
from vitrify.ir import Graph
from vitrify.loading import collector_paused, loaded
from vitrify.location import Location
from vitrify.ops.derivatives import BEGIN
from vitrify.signature import warning_filters
from vitrify.signature.history import History
from vitrify.staging import Capture, capture
from vitrify.staging.capture import definition_of
from vitrify.staging.core.lock import compiling
from vitrify.staging.core.recovery import Recovery
from vitrify.staging.derivatives import lessons
from vitrify.syntax.trees import deep_recursion

RECOMPILATIONS = 64

Call = Callable[..., Any]

enabled = [True]


def enable_to_static(flag: bool) -> None:
    """With False, every static function runs eagerly until this is called with True."""
    enabled[0] = bool(flag)


def is_enabled() -> bool:
    return enabled[0] and os.environ.get("VITRIFY_DISABLE", "") in ("", "0")


def stage(
    function: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    history: History,
    recovery: Recovery | None = None,
) -> Capture:
    with compiling, collector_paused(), progress.task("staging"):
        library = support.front_end().LIBRARY
        captured = capture(function, args, kwargs, library, history, recovery or Recovery())
        if not captured.refusal and any(node.op is BEGIN for node in captured.graph.body.walk()):
            _expand_derivatives(captured)
    support.warn_of_unsupported_torch([function, *(each.value for each in captured.guards.sources)])
    return captured


def stage_apart(function: Any, args: tuple[Any, ...]) -> Capture:
    """For a part of another program."""
    return stage(function, args, {}, History(is_snapshot=True, expects_change=True))


def _compile_pullback(graph: Graph) -> Call:
    with compiling:
        return compile_graph(graph, None)


def _expand_derivatives(captured: Capture) -> None:
    gradients = loaded("vitrify.transforms.gradients")
    try:
        with deep_recursion():
            captured.graph = gradients.expand(
                captured.graph, gradients.Tools(stage_apart, _compile_pullback)
            )
    except StagingError as refusal:
        captured.refusal = refusal


class Link(NamedTuple):
    guarded: Call  # tests the guards
    call: Call  # the quickest way to call that
    route: Route
    goes_first: bool = False


class Dispatcher:
    """Each call is one program, or else a refusal."""

    switch = enabled

    def __init__(
        self, function: Call, backend: str | None, on_first_program: Callable[[Call], None]
    ) -> None:
        self.function, self.backend = function, backend
        self.on_first_program = on_first_program
        self.first: Call = functools.partial(self.after, 0)
        self.last: Link | None = None
        self.latest: Entry | None = None
        self.links: list[Link] = []  # oldest first
        self.history = History()
        self.failed_guards: Counter[str] = Counter()
        self.warned: set[Hashable] = set()

    @property
    def count(self) -> int:
        return len(self.links)

    @property
    def routes(self) -> list[Route]:
        """In the order of the chain."""
        first = [each for each in self.links if each.goes_first]
        return [each.route for each in [*first[::-1], *self.links]]

    def after(self, tried: int, /, *args: Any, **kwargs: Any) -> Any:
        """Make a call that the first `tried` programs do not fit."""
        try:
            if self._runs_eagerly():
                return self.function(*args, **kwargs)
            with compiling, collector_paused():
                # Another thread may just have added a program.
                call = self._extend(args, kwargs) if tried >= self.count else self.first
            return call(*args, **kwargs)
        except BaseException as error:
            hide_our_frames(error)
            raise

    def _runs_eagerly(self) -> bool:
        return not is_enabled() or warning_filters.are_errors()

    def forget(self) -> None:
        """Links lead back here. Without this, their machine code waits for a full collection."""
        self.links, self.last, self.first = [], None, functools.partial(self.after, 0)

    def route_for(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Route:
        """What would become of this call. Nothing is run or kept."""
        fitting = (each for each in self.routes if not each.entry.mismatch(args, kwargs))
        return next(fitting, None) or self._foresee(args, kwargs)

    def _foresee(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Route:
        if self.count >= RECOMPILATIONS:
            refusal = self._keeps_changing()
        else:
            captured = stage(self.function, args, kwargs, self.history.copy())
            if captured.refusal is None:
                return Route.of(captured)
            refusal = captured.refusal
        return Route(Entry.for_classes_of(args, kwargs), reasons=[refusal], is_refused=True)

    def _extend(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        """Something that can make this call."""
        if refusal := self._too_many_programs(args, kwargs):
            raise refusal
        captured = stage(self.function, args, kwargs, self.history)
        if captured.refusal:
            raise captured.refusal
        self.warn_of(captured)
        link = self._compile(captured, self._runner(captured))
        if self.history.is_learning:
            link, self.history.is_learning = link._replace(call=self._learning(link.call)), False
        self._add(link)
        return self.first

    def _learning(self, call: Call) -> Call:
        def start_afresh(args: Any, kwargs: Any) -> Call:
            with compiling:
                self.forget()
                self._start_with(self.first)
            return functools.partial(self.first, *args, **kwargs)

        return lambda *args, **kwargs: lessons.until_learned(
            functools.partial(call, *args, **kwargs), functools.partial(start_afresh, args, kwargs)
        )

    def _runner(self, captured: Capture) -> Call:
        sample = [each.source.value for each in captured.guards.inputs]
        return compile_graph(captured.graph, self.backend, sample)

    def _compile(
        self,
        captured: Capture,
        run: Call,
        take_over: Call | None = None,
        has_shortcut: bool = True,
        reasons: Sequence[StagingError] = (),
    ) -> Link:
        route = Route.of(captured, reasons)
        self.latest = route.entry
        guarded = self.latest.bind(run, self._next_in_line(), self.switch, take_over=take_over)
        if not (has_shortcut and is_native(captured.graph, self.backend)):
            return Link(guarded, guarded, route)
        return Link(guarded, with_shortcut(captured, run, guarded, self.switch, take_over), route)

    def next_after(self, number: int) -> Call:
        """Where the link with this number, from 1, sends the calls that it does not fit."""
        return otherwise_of(self.links[number - 1].guarded)

    def _next_in_line(self) -> Call:
        return functools.partial(self.after, self.count + 1)

    def _add(self, new: Link) -> None:
        """The link counts only at the end, so that an interrupt before then costs a compilation."""
        if self.last is None:
            self._start_with(new.call)
        elif new.goes_first:
            redirect(new.guarded, self.first)
            redirect(self.last.guarded, self._next_in_line())
            self._start_with(new.call)
        else:
            redirect(self.last.guarded, new.call)
            link(self.last.call, new.call)
        self.last = self.last if self.last and new.goes_first else new
        self.links.append(new)

    def _start_with(self, call: Call) -> None:
        self.first = call
        self.on_first_program(call)

    def _too_many_programs(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> StagingError | None:
        if self.latest and (mismatch := self.latest.mismatch(args, kwargs)):
            self.failed_guards[mismatch[0]] += 1
        return self._keeps_changing() if self.count >= RECOMPILATIONS else None

    def _keeps_changing(self) -> StagingError:
        culprit = next(iter(self.failed_guards.most_common(1)), ("an outside value",))[0]
        return StagingError(
            f"The function has been compiled {self.count} times, "
            f"mostly because `{culprit}` keeps changing.",
            "Keep it the same, pass it as an array or a float, or use it only in a function "
            "marked with @vitrify.not_to_static.",
            definition_of(self.function),
        )

    def warn_of(self, captured: Capture) -> None:
        for message, where in captured.warnings.items():
            self._warn_once(message, message, where)

    def _warn_once(self, topic: Hashable, message: str, where: Location | None) -> None:
        if topic not in self.warned:
            where = where or Location("<unknown>", 0)
            warnings.warn_explicit(message, UserWarning, where.file, where.line)
            self.warned.add(topic)


class Insistent(Dispatcher):
    """For a derivative, which has no eager run to turn to."""

    switch = [True]  # noqa: RUF012

    def _runs_eagerly(self) -> bool:
        return False

    def _too_many_programs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if self.count >= RECOMPILATIONS:
            self.forget()
