"""The one refusal."""

from __future__ import annotations

from typing import Any

from vitrify.location import Location

_CALLERS_SHOWN = 5


class StagingError(Exception):
    """The function cannot be compiled to something that does what it does when run eagerly."""

    __module__ = "vitrify"
    _suspended: tuple[Any, ...] | None = None  # if Python can go on: the calls that were running
    _returned: tuple[Any, Any] | None = None  # a host call that has ended, and its result

    def __init__(self, reason: str, way_out: str = "", location: Location | None = None) -> None:
        super().__init__(reason, way_out)
        self.reason = reason
        self.way_out = way_out
        self.location = location

    def __str__(self) -> str:
        lines = [self.reason]
        chain = self.location.outwards() if self.location else ()
        places = list({str(place): place for place in chain}.values())  # A recursion repeats them.
        for depth, place in enumerate(places[: _CALLERS_SHOWN + 1]):
            lead = "called from" if depth else "at"
            lines.append(f"  {lead} {place}, in {place.function}")
            if place.text:
                lines.append(f"      {place.text}")
        if self.way_out:
            lines.append(f"Way out: {self.way_out}")
        return "\n".join(lines)


class IntOverflow(StagingError, OverflowError):
    """A Python int has outgrown a machine word. Python takes over, unless this is one graph."""

    def __init__(
        self,
        reason: str = "A Python int outgrew 64 bits in compiled code.",
        way_out: str = "Mask or reduce it, or call the function without fallback=False.",
        location: Location | None = None,
    ) -> None:
        super().__init__(reason, way_out, location)


class Unfit(StagingError):
    """The program was compiled for other arguments, and has done nothing yet."""
