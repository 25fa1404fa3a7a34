"""Places in the user's source, and tracebacks that show them."""

from __future__ import annotations

import linecache
import types
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Location:
    """A line of the user's source, with the chain of calls that led to it."""

    file: str
    line: int
    function: str = "<unknown>"
    caller: Location | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def outwards(self) -> Iterator[Location]:
        """This location, then each of its callers."""
        location: Location | None = self
        while location is not None:
            yield location
            location = location.caller


def add_user_frames(error: BaseException, location: Location | None) -> BaseException:
    """Put the user's lines on top of `error`'s traceback, as if their code had raised it."""
    for place in location.outwards() if location else ():
        frame = _frame_at(place)
        # A negative instruction offset makes Python use the given line and draw no carets.
        error.__traceback__ = types.TracebackType(error.__traceback__, frame, -1, place.line)
    return error


def _frame_at(place: Location) -> types.FrameType:
    def never_started() -> Iterator[None]:
        yield

    never_started.__code__ = never_started.__code__.replace(
        co_filename=place.file, co_name=place.function, co_firstlineno=place.line
    )
    frame: types.FrameType = never_started().gi_frame  # type: ignore[attr-defined]
    return frame
