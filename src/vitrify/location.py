"""Places in the user's source, and tracebacks that show them."""

from __future__ import annotations

import linecache
import re
import types
from collections.abc import Iterator
from typing import Any

from vitrify.lazy_dataclasses import lazy_dataclass


@lazy_dataclass(frozen=True, slots=True)
class Location:
    """A line of the user's source, with the chain of calls that led to it."""

    file: str
    line: int
    function: str = "<unknown>"
    caller: Location | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def file_name(self) -> str:
        """Without folders, of any platform's: all that may leave the process."""
        name = re.split(r"[/\\]", self.file)[-1]
        return f"<{name}" if self.file.startswith("<") and not name.startswith("<") else name

    @property
    def brief(self) -> str:
        """How an exported file names the line."""
        return f"{self.file_name}:{self.line}"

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
        frame = _frame_at(place.file, place.function, place.line)
        # The offset is that of a real instruction, since tools such as IPython look it up.
        error.__traceback__ = types.TracebackType(error.__traceback__, frame, 0, place.line)
    return error


def is_stand_in(frame: types.FrameType) -> bool:
    """Whether `add_user_frames` made this frame."""
    return frame.f_globals is globals() and frame.f_code.co_filename != __file__


def placed(code: types.CodeType, file: str, function: str, line: int) -> types.CodeType:
    """The code with each instruction on this line, and no columns to draw carets under."""
    no_columns = bytes([0x80 | 13 << 3, 0])  # CPython's Objects/locations.md: code 13, delta 0
    table = no_columns * (len(code.co_code) // 2)
    return code.replace(co_filename=file, co_name=function, co_firstlineno=line, co_linetable=table)


# Generators that own the frames. They are kept, as closing one would run its frame.
_STAND_INS: dict[tuple[str, str, int], Any] = {}


def _frame_at(file: str, function: str, line: int) -> types.FrameType:
    key = file, function, line
    # `traceback.clear_frames`, which `assertRaises` calls, closes the generator.
    while (frame := getattr(_STAND_INS.get(key), "gi_frame", None)) is None:
        _STAND_INS[key] = _stand_in(*key)
    assert isinstance(frame, types.FrameType)
    return frame


def _stand_in(file: str, function: str, line: int) -> Any:
    def never_started() -> Iterator[None]:
        yield

    never_started.__code__ = placed(never_started.__code__, file, function, line)
    return never_started()


def is_installed(filename: str) -> bool:
    return "site-packages" in filename or "dist-packages" in filename
