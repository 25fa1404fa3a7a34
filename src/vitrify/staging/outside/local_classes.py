"""Classes that the compiled function defines, once real Python can get at them.

Such a class is made while staging, and serves every run. So its methods cannot see the variables
of a run, and a change to it would outlast the run. Either is refused when it happens. Where
Python can take over, it gets the function before either could.
"""

from __future__ import annotations

import operator
import types
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from vitrify.errors import StagingError
from vitrify.location import Location
from vitrify.signature.objects import cell_value
from vitrify.staging.core import heap, kinds
from vitrify.staging.core.recovery import OverBudget, Recovery
from vitrify.staging.core.trace import current, state

_WAY_OUT = "Define the class outside the compiled function, and keep the value in its instances."
_USES_VARIABLE = "Python calls this method, which uses a variable of the compiled function."
# Python adds these by itself.
_CACHES = ("__slotnames__", "__annotations__", "__annotations_cache__", "__annotate_func__")


def functions_in(member: Any) -> Iterator[types.FunctionType]:
    parts = [getattr(member, name, None) for name in ("__func__", "fget", "fset", "fdel")]
    return (part for part in (member, *parts) if type(part) is types.FunctionType)


def note_escape(cls: type) -> None:
    for base in cls.__mro__:
        if heap.allocation_of(base):
            state(_Escaped).setdefault(base, _EscapedClass(base)).note_variables()


class _EscapedClass:
    def __init__(self, cls: type) -> None:
        self.cls, self.location = cls, current().place.location
        self.first_values: dict[int, Any] = {}
        self.unusable: dict[str, Location] = {}

    def note_variables(self) -> None:
        for name, member in vars(self.cls).items():
            for function in functions_in(member):
                if not self._sees_only_constants(function):
                    code = function.__code__
                    self.unusable[name] = Location(code.co_filename, code.co_firstlineno, name)

    def _sees_only_constants(self, function: types.FunctionType) -> bool:
        rebound = kinds.rebound_variables(function.__code__)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            if not heap.allocation_of(cell):
                continue
            value = cell_value(cell)
            if name in rebound or self.first_values.setdefault(id(cell), value) is not value:
                return False
            if isinstance(value, type) and heap.allocation_of(value):
                if value not in state(_Escaped):
                    note_escape(value)
            elif not kinds.is_plain_key(value):
                return False
        return True

    def seal(self) -> Callable[[], None]:
        """Disable the methods that cannot run, and give the check for the end of each run."""
        self.note_variables()
        if state(Recovery).run_apart and (self.unusable or current().effects.has_disturbed):
            reason = f"Python gets to use {self.cls.__name__}, so each call must define it anew."
            raise OverBudget(StagingError(reason, _WAY_OUT, self.location))
        refused: list[Location] = []
        for name, location in self.unusable.items():
            refusing = _refusing(location, refused)
            is_property = isinstance(vars(self.cls)[name], property)
            setattr(self.cls, name, property(refusing, refusing) if is_property else refusing)
        return _final_check(self.cls, self.location, refused)


def _refusing(location: Location, refused: list[Location]) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        refused[:] = [location]  # Its caller may swallow the error.
        raise StagingError(_USES_VARIABLE, _WAY_OUT, location)

    return refuse


def _state(cls: type) -> list[Any]:
    """The class's attributes, and the items of those that are containers."""
    members = [member for name, member in vars(cls).items() if name not in _CACHES]
    containers = (member for member in members if type(member) in (list, set, dict))
    return [*members, *(item for each in containers for item in _items(each))]


def _items(container: Any) -> list[Any]:
    return [*container, *container.values()] if type(container) is dict else list(container)


def _final_check(
    cls: type, location: Location | None, refused: list[Location]
) -> Callable[[], None]:
    before = _state(cls)

    def check() -> None:
        if refused:
            raise StagingError(_USES_VARIABLE, _WAY_OUT, refused.pop())
        now = _state(cls)
        if len(now) != len(before) or not all(map(operator.is_, now, before)):
            reason = (
                f"Python has changed {cls.__name__}, a class that the compiled function defines."
            )
            raise StagingError(reason, _WAY_OUT, location)

    return check


class _Escaped(dict[type, _EscapedClass]):
    pass


def seal_all() -> list[Callable[[], None]]:
    return [each.seal() for each in list(state(_Escaped).values())]
