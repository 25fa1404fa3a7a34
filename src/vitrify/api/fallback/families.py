"""What a static function shares with all that is compiled for its sake: its parts and callees."""

from __future__ import annotations

import types
from collections.abc import Callable, Hashable, Iterable
from dataclasses import field
from typing import TYPE_CHECKING, Any

from vitrify.errors import StagingError
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.location import Location
from vitrify.staging.core.kinds import is_installed, is_standard
from vitrify.staging.outside.error_settings import RecordsWarnings, may_record

if TYPE_CHECKING:
    from vitrify.api.fallback.splits import Split, Unit


@lazy_dataclass(eq=False)
class Family:
    backend: str | None
    package: str  # the static function's, which is entered even if it is installed
    make_unit: Callable[[types.FunctionType, Family], Unit]
    units: dict[int, tuple[types.CodeType, Unit | None]] = field(default_factory=dict)
    # The lines that stay Python, by file. Those that only call such a line have the same reason.
    reasons: dict[str, dict[int, StagingError]] = field(default_factory=dict)
    wasted_seconds: float = 0  # in staging what then stayed Python
    frames_read: set[types.CodeType] = field(default_factory=set)  # by what they call
    warned: set[Hashable] = field(default_factory=set)
    # Otherwise a part's refusal replaces none that a user would have met.
    was_refused: bool = False
    records_warnings: bool = False  # So no part or callee is compiled.

    def unit_of(self, function: types.FunctionType) -> Unit | None:
        code = function.__code__
        if self.records_warnings:
            return None
        if id(code) not in self.units:
            self.units[id(code)] = (
                code,
                self.make_unit(function, self) if self.owns(function) else None,
            )
        return self.units[id(code)][1]

    def owns(self, function: types.FunctionType) -> bool:
        file, package = function.__code__.co_filename, package_of(function)
        is_foreign = package == "vitrify" or (is_installed(file) and package != self.package)
        return not (is_foreign or is_standard(file))

    def run_apart(self, function: types.FunctionType, /, *args: Any, **kwargs: Any) -> Any:
        unit = self.unit_of(function)
        return (unit.in_place_of(function, False) if unit else function)(*args, **kwargs)

    def leave_to_python(self, reason: StagingError, where: Location | None) -> None:
        self.records_warnings |= isinstance(reason, RecordsWarnings)
        for place in where.outwards() if where else ():
            self.reasons.setdefault(place.file, {}).setdefault(place.line, without_frames(reason))

    def foreseeing(self, reasons: Iterable[StagingError]) -> Family:
        """A copy in which these lines are Python too, and nothing is compiled yet."""
        lines = {file: dict(found) for file, found in self.reasons.items()}
        family = Family(self.backend, self.package, self.make_unit, reasons=lines)
        family.records_warnings = self.records_warnings
        for reason in reasons:
            family.leave_to_python(reason, reason.location)
        return family

    def has_python_lines(self, code: types.CodeType) -> bool:
        lines = self.reasons.get(code.co_filename, ())
        return bool(lines) and any(line in lines for _, _, line in code.co_lines())

    def split_if_owned(self, function: types.FunctionType | None) -> Split | None:
        return self.split(function) if function and self.owns(function) else None

    def split(self, function: types.FunctionType) -> Split | None:
        from vitrify.api.fallback.splits import Split  # Most functions never need it.

        self.records_warnings |= may_record(function.__code__)
        if self.records_warnings:
            return None
        try:
            return Split(
                function,
                self.reasons.get(function.__code__.co_filename, ()),
                self,
                function.__code__ in self.frames_read,
            )
        except (StagingError, SyntaxError):
            return None


def package_of(function: Any) -> str:
    module = getattr(function, "__globals__", {}).get("__name__") or getattr(
        function, "__module__", ""
    )
    return str(module).partition(".")[0]


def without_frames(reason: StagingError) -> StagingError:
    """A copy to keep: a traceback would keep the call's arguments alive."""
    return StagingError(reason.reason, reason.way_out, reason.location)
