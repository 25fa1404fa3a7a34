"""Notes on the lines of the source, and their form as text."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cached_property

from vitrify.inspection.sources import Excerpt, Line


class Account:
    name: str
    specialised_on: Sequence[str] = ()
    excerpts: list[Excerpt]

    @property
    def summary(self) -> str:
        raise NotImplementedError

    @cached_property
    def notes(self) -> dict[Line, list[str]]:
        raise NotImplementedError

    def __str__(self) -> str:
        rows = [f"{self.name}: {self.summary}"]
        if self.specialised_on:
            rows += ["Specialised on", *(f"  {item}" for item in self.specialised_on)]
        left = dict(self.notes)
        for excerpt in self.excerpts:
            noted = [(line, text) for line, text in excerpt.lines() if line in left]
            if noted:
                rows.append(f"{os.path.basename(excerpt.file.filename)}, in {excerpt.name}")
            for line, text in noted:
                rows += [f"{line.number:5}  {text.strip()}", *_indented(left.pop(line))]
        for line, notes in sorted(left.items()):  # These have no source.
            rows += [f"{os.path.basename(line.file)}:{line.number}", *_indented(notes)]
        return "\n".join(rows)


def way_out_note(way_out: str) -> Iterator[str]:
    if way_out:
        yield f"  Way out: {way_out}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _indented(notes: list[str]) -> list[str]:
    return [f"         {note}" for note in notes]
