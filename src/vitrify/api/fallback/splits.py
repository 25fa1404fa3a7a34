"""A function that runs as Python, and hands its parts and callees to compiled code.

Each such place is a *site*. One that leads to no program is switched off, and the function is then
made again without it. With no site left, it is the user's own function that runs.
"""

from __future__ import annotations

import types
from collections.abc import Collection
from typing import Any, Protocol

from vitrify.api.fallback.callees import Call, with_function_replaced
from vitrify.syntax import outlining
from vitrify.syntax.outlining import Fate, Outline
from vitrify.syntax.protocol import ITSELF, MISSING, SITES
from vitrify.wrappers import CompiledFunction

_MISSING = types.CellType(object())  # in place of a variable that a part has not assigned
_FIRST_REVIEW, _RAREST_REVIEW = 16, 1024  # entries of a site


class Unit(Protocol):
    """All that runs in place of one code object."""

    @property
    def split(self) -> Split | None: ...

    @property
    def has_programs(self) -> bool: ...

    def in_place_of(self, function: types.FunctionType, is_lasting: bool) -> Call:
        """A function that is not lasting may be made anew for each call, and must not be kept."""


class Units(Protocol):
    def unit_of(self, function: types.FunctionType) -> Unit | None: ...

    def has_python_lines(self, code: types.CodeType) -> bool: ...


class Split:
    def __init__(
        self,
        function: types.FunctionType,
        open_lines: Collection[int],
        family: Units,
        keeps_all: bool,
    ) -> None:
        self.code, self.globals, self.family = function.__code__, function.__globals__, family
        self.outline = Outline(self.code, self.globals, open_lines, keeps_all)
        self.wrapper: CompiledFunction | None = None  # that it calls itself through
        self.sites: list[Site] = []
        self._latest: tuple[Any, types.FunctionType] | None = None
        self._code: types.CodeType | None = self.outline.compile(lambda number: Fate.KEPT)
        self.sites += (Site(self, place) for place in self.outline.sites)
        self.is_unchanged = [True]  # A change switches this off, and makes a new one.
        self.is_spent = not self.sites  # Only the user's own function is left.

    def in_place_of(self, function: types.FunctionType, is_lasting: bool) -> Call:
        latest = self._latest
        if latest and latest[0] is function:
            made = latest[1]
            if (
                made.__defaults__ is function.__defaults__
                and made.__kwdefaults__ is function.__kwdefaults__
            ):
                return made
        if self.is_spent or function.__globals__ is not self.globals:
            return function
        code = self._code = self._code or self.outline.compile(lambda at: self.sites[at].fate)
        itself: list[Any] = [None, None]
        cells = dict(zip(self.code.co_freevars, function.__closure__ or (), strict=True))
        cells |= {
            SITES: types.CellType(self.sites),
            MISSING: _MISSING,
            ITSELF: types.CellType(itself),
        }
        closure = tuple(cells[name] for name in code.co_freevars)
        made = types.FunctionType(
            code, self.globals, function.__name__, function.__defaults__, closure
        )
        made.__kwdefaults__, made.__qualname__ = function.__kwdefaults__, function.__qualname__
        if ITSELF in code.co_freevars:
            is_wrapped = self.wrapper is not None and self.wrapper.__wrapped__ is function
            itself[:] = self.wrapper if is_wrapped else function, made
        if is_lasting:
            self._latest = function, made
        return made

    def note_change(self) -> None:
        self._code = self._latest = None
        self.is_unchanged[0], self.is_unchanged = False, [True]
        self.is_spent = not (self.wrapper or any(site.on for site in self.sites))


class Site:
    unbound = NameError

    def __init__(self, split: Split, place: outlining.Site) -> None:
        self.split, self.place = split, place
        self.on, self.fate, self.is_recursive = True, Fate.KEPT, False
        self.units: set[Unit] = set()
        self._entries, self._next_review = 0, _FIRST_REVIEW
        self._part: types.FunctionType | None = None  # if it shares no variable
        self._skipped: tuple[Any, types.FunctionType, Unit] | None = None  # a decorated callee

    def lift(self, callee: Any) -> Any:
        """What to call in place of this."""
        if not self.on:
            return callee
        is_decorated = isinstance(callee, CompiledFunction)
        if (
            is_decorated
            and self._skipped
            and getattr(callee, "__func__", callee) is self._skipped[0]
        ):
            wrapper, inner, unit = self._skipped
            direct = unit.in_place_of(inner, True)
            return direct if callee is wrapper else types.MethodType(direct, callee.__self__)
        function = callee.__wrapped__ if is_decorated else callee
        if type(function) is types.FunctionType and function.__code__ is self.split.code:
            self.is_recursive = self.place.is_by_name
            if self.is_recursive and function is not callee:
                self.split.wrapper = callee
                self._end(Fate.RECURSIVE)
                return self.split.in_place_of(function, True)
        if is_decorated and not self._skipped and self._skips(callee):
            return self.lift(callee)
        lifted = with_function_replaced(callee, self._for_callee)
        self._count_entry()
        return lifted

    def _skips(self, callee: CompiledFunction) -> bool:
        """A decorator's frames would use up the depth that a recursion through it has eagerly."""
        wrapper, family = getattr(callee, "__func__", callee), self.split.family
        inner = wrapper.__wrapped__
        if type(inner) is types.FunctionType and family.has_python_lines(inner.__code__):
            unit = family.unit_of(inner)
            self._skipped = (wrapper, inner, unit) if unit else None
        return self._skipped is not None

    def _for_callee(self, function: types.FunctionType) -> Call:
        return self._for_function(function, "<locals>" not in function.__code__.co_qualname)

    def _for_function(self, function: types.FunctionType, is_lasting: bool) -> Call:
        if (unit := self.split.family.unit_of(function)) is None:
            return function
        self.units.add(unit)
        return unit.in_place_of(function, is_lasting)

    def enter(self, sharing: types.FunctionType) -> Call | None:
        """The part, with the cells that this function holds. None if the statements should run."""
        code = self.place.part
        assert code is not None
        part = self._part
        if part is None:
            cells = dict(zip(sharing.__code__.co_freevars, sharing.__closure__ or (), strict=True))
            closure = tuple(cells[name] for name in code.co_freevars)
            part = types.FunctionType(code, self.split.globals, None, None, closure)
            self._part = part if code.co_freevars == (MISSING,) else None
        call = self._for_function(part, part is self._part)
        self._count_entry()
        return None if call is part else call

    def _count_entry(self) -> None:
        self._entries += 1
        if self._entries < self._next_review:
            return
        self._next_review += min(self._entries, _RAREST_REVIEW)
        if not self.leads_to_programs(set()):
            self._end(Fate.DROPPED)
        elif self.is_recursive:
            self._end(Fate.RECURSIVE)

    def leads_to_programs(self, seen: set[Site]) -> bool:
        if self in seen or not self.on:
            return False
        seen.add(self)
        units = list(self.units)
        inner = (site for unit in units if unit.split for site in unit.split.sites)
        has_own = self._skipped is not None or any(unit.has_programs for unit in units)
        return has_own or any(site.leads_to_programs(seen) for site in inner)

    def _end(self, fate: Fate) -> None:
        self.on, self.fate = False, fate
        self.split.note_change()
