"""What a call of a static function does: its program, or Python's lines and the pieces between.

A piece is compiled for the values that reach it, so only those that calls have reached are known.
"""

from __future__ import annotations

import types
from typing import Any

from vitrify.api import inspecting
from vitrify.api.calls.routes import Route
from vitrify.api.dispatch import Dispatcher, is_enabled
from vitrify.api.fallback.callees import function_behind
from vitrify.api.fallback.families import Family
from vitrify.api.fallback.recovering import CodeUnit, Recovering
from vitrify.api.fallback.splits import Site, Split
from vitrify.errors import StagingError
from vitrify.inspection import report
from vitrify.inspection.lines.account import Account
from vitrify.inspection.lines.explanation import Explanation
from vitrify.inspection.lines.mixed_account import MixedAccount
from vitrify.inspection.sources import Line
from vitrify.signature import warning_filters
from vitrify.staging.capture import definition_of
from vitrify.staging.core.kinds import name_of
from vitrify.staging.core.lock import compiling

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

_NO_GAIN = "It does too little for compiled code to gain."
_DISABLED = StagingError("Compiling is switched off.", "See VITRIFY_DISABLE and enable_to_static.")
_WARNINGS_RAISE = StagingError(
    "A warnings filter makes NumPy's RuntimeWarnings errors, which compiled code does not detect.",
    'Add warnings.simplefilter("default", RuntimeWarning).',
)


def explain(dispatcher: Dispatcher, args: Args, kwargs: Kwargs) -> Account:
    with compiling:
        return _account(dispatcher, dispatcher.route_for(args, kwargs))


def pythons_share(static: Any, args: Args, kwargs: Kwargs) -> str | None:
    """In a few words, unless the call is one program."""
    with compiling:
        route = static._dispatcher.route_for(args, kwargs)
        is_whole = route.graph and not route.reasons
        return None if is_whole else _account(static._dispatcher, route).summary


def report_page(static: Any, args: Args, kwargs: Kwargs, repeat: inspecting.Repeat | None) -> str:
    """`repeat` calls the function that it is given, with these arguments, once or more."""
    seconds, dispatcher = repeat(static) if repeat else [], static._dispatcher
    with compiling:
        route = dispatcher.route_for(args, kwargs)
        account = _account(dispatcher, route)
    if isinstance(account, MixedAccount):
        return report.mixed_page(account, seconds)
    assert isinstance(account, Explanation)
    # A run with clocks cannot hand over to Python.
    is_whole = not (isinstance(dispatcher, Recovering) and dispatcher.handovers)
    return inspecting.page(account, route.entry, dispatcher.function, repeat if is_whole else None)


def _account(dispatcher: Dispatcher, route: Route) -> Account:
    function = dispatcher.function
    where = definition_of(function)
    start = Line.of(where) if where else Line("<unknown>", 0)
    account = MixedAccount(name_of(function), start)
    if not is_enabled():
        account.add_reason(_DISABLED, start)
    elif warning_filters.are_errors():
        account.add_reason(_WARNINGS_RAISE, start)
    elif route.is_refused:
        account.lead = "is refused"
        account.add_reason(route.reasons[0], start, "refused")
    elif route.graph and not route.reasons:
        return _explanation(route, dispatcher.backend)
    else:
        assert isinstance(dispatcher, Recovering)
        family, split = dispatcher.family, dispatcher.split
        if route.is_split and split is None:
            family = family.foreseeing(route.reasons)
            split = family.split_if_owned(function_behind(function))
        account.lead = "calls helpers that run as Python" if route.graph else account.lead
        _Walk(account, family).route(route, split, start, "compiled")
    return account


def _explanation(route: Route, backend: str | None) -> Explanation:
    assert route.graph is not None
    return inspecting.explanation_of(route.graph, route.constants, route.captured, backend)


class _Walk:
    """From a function to the parts and callees that Python has handed over."""

    def __init__(self, account: MixedAccount, family: Family) -> None:
        self.account, self.family = account, family
        self.seen: set[object] = set()

    def route(self, route: Route, split: Split | None, start: Line, what: str) -> None:
        for reason in route.reasons:
            self.account.add_reason(reason, start)
        if route.graph:
            self.account.add_program(_explanation(route, self.family.backend), start, what)
            places = {Line.of(each.location) for each in route.reasons if each.location}
            for code, unit in list(self.family.units.values()):
                if isinstance(unit, CodeUnit) and not places.isdisjoint(_lines_in(code)):
                    self.unit(unit)
        elif route.is_split and split:
            self.split(split)
        elif not route.reasons:
            self.account.note(start, f"Python: {_NO_GAIN}")

    def unit(self, unit: CodeUnit, part: Site | None = None) -> None:
        if unit in self.seen:
            return
        self.seen.add(unit)
        start = Line(unit.code.co_filename, part.place.line if part else unit.code.co_firstlineno)
        if route := unit.route:
            what = f"compiled part, {_span(part)}" if part else "compiled by itself"
            self.route(route, unit.split, start, what)
        elif unit.split:
            self.split(unit.split)
        if not (route and (route.graph or route.is_split)) and not unit.split:
            self.python(unit.code, set())

    def split(self, split: Split) -> None:
        file, in_parts = split.code.co_filename, set[Line]()
        for site in split.sites:
            place = site.place
            if place.part and (site.units or site.on):
                in_parts |= {Line(file, n) for n in range(place.line, place.last_line + 1)}
        self.python(split.code, in_parts)
        for site in split.sites:
            part = site if site.place.part else None
            if part and site.on and not site.units:
                self.account.waiting_parts += 1
                note = f"part, {_span(site)}: compiled when a call first reaches it"
                self.account.note(Line(file, site.place.line), note)
            for unit in list(site.units):
                assert isinstance(unit, CodeUnit)
                self.unit(unit, part)

    def python(self, code: types.CodeType, but: set[Line]) -> None:
        lines = [line for line in _lines_in(code) if line not in but]
        self.account.add_python(line for line in lines if line.number > code.co_firstlineno)
        reasons = self.family.reasons.get(code.co_filename, {})
        for line in (line for line in lines if line.number in reasons):
            reason = reasons[line.number]
            self.account.add_reason(reason, line)
            if reason.location and Line.of(reason.location) != line:
                self.account.note(line, f"Python: It leads to {reason.location.function}.")


def _lines_in(code: types.CodeType) -> list[Line]:
    return [Line(code.co_filename, n) for n in sorted({n for *_, n in code.co_lines() if n})]


def _span(site: Site) -> str:
    first, last = site.place.line, site.place.last_line
    return f"line {first}" if first == last else f"lines {first}-{last}"
