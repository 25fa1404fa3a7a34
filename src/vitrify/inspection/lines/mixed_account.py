"""What becomes of each line in a call that Python has a share in."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from vitrify.errors import StagingError
from vitrify.inspection.lines.account import Account, counted, way_out_note
from vitrify.inspection.lines.explanation import Explanation
from vitrify.inspection.sources import Excerpt, Line, excerpts_at


class MixedAccount(Account):
    """It grows as the pieces are found."""

    def __init__(self, name: str, start: Line) -> None:
        self.name, self.start, self.lead = name, start, "runs as Python"
        self.programs: list[Explanation] = []
        self.reasons: dict[Line, StagingError] = {}
        self.waiting_parts = 0
        self._notes: defaultdict[Line, list[str]] = defaultdict(list)
        self._python_lines: dict[Line, None] = {}

    def note(self, line: Line, *notes: str) -> None:
        self._notes[line] += (note for note in notes if note not in self._notes[line])

    def add_program(self, program: Explanation, start: Line, what: str) -> None:
        self.programs.append(program)
        self.note(start, f"{what}: {program.summary}")
        for line, notes in program.notes.items():
            self.note(line, *notes)

    def add_python(self, lines: Iterable[Line]) -> None:
        self._python_lines |= dict.fromkeys(lines)

    def add_reason(self, reason: StagingError, otherwise: Line, lead: str = "Python") -> None:
        line = Line.of(reason.location) if reason.location else otherwise
        if self.reasons.setdefault(line, reason) is reason:
            self.note(line, f"{lead}: {reason.reason}", *way_out_note(reason.way_out))

    @property
    def summary(self) -> str:
        pieces = [counted(len(self.programs), "compiled piece")] * bool(self.programs)
        if self.waiting_parts:
            pieces.append(f"{counted(self.waiting_parts, 'part')} that no call has reached")
        return self.lead + f", with {' and '.join(pieces)}" * bool(pieces)

    @cached_property
    def notes(self) -> dict[Line, list[str]]:
        notes = {line: ["Python"] for line in self._python_lines}
        return notes | self._notes

    @cached_property
    def excerpts(self) -> list[Excerpt]:  # type: ignore[override]
        return excerpts_at([self.start, *self.notes])
