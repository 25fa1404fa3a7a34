"""The table of source locations. Each entry refers to its caller, an earlier entry."""

from __future__ import annotations

import itertools
import os
from typing import Any

from vitrify.backends.saved import limits
from vitrify.backends.saved.fields import entry_of, expect, items, label, natural, printable
from vitrify.location import Location


class LocationWriter:
    def __init__(self) -> None:
        self.numbers: dict[tuple[str, int, str, int | None], int] = {}

    def add(self, location: Location | None) -> int | None:
        chain = list(itertools.islice(location.outwards(), limits.CALLERS)) if location else []
        number = None
        for place in reversed(chain):
            key = place.file_name, place.line, place.function, number
            number = self.numbers.setdefault(key, len(self.numbers))
        return number

    def entries(self) -> list[Any]:
        return [
            [printable(file), line, printable(function), caller]
            for file, line, function, caller in self.numbers
        ]


class LocationReader:
    def __init__(self, entries: object) -> None:
        self.table: list[Location] = []
        depths: list[int] = []
        files: dict[str, str] = {}
        for file, line, function, caller in map(items, items(entries)):
            depths.append(1 if caller is None else entry_of(depths, caller) + 1)
            expect(depths[-1] <= limits.CALLERS, "a source location has too many callers")
            if label(file) not in files:
                files[file] = _safe_to_quote(file)
            number = natural(line, limits.LINE)
            self.table.append(Location(files[file], number, label(function), self.get(caller)))

    def get(self, index: object) -> Location | None:
        return None if index is None else entry_of(self.table, index)


def _safe_to_quote(file: str) -> str:
    """Tracebacks read the file that a location names, unless the name is in angle brackets."""
    is_source = file.endswith(".py") and (os.path.isfile(file) or not os.path.exists(file))
    return file if is_source or (file.startswith("<") and file.endswith(">")) else f"<{file}>"
