"""What traces have learned, as one rung for each subject. Nothing ever climbs down.

There are finitely many subjects, and each restart moves one of them up or widens the items of a
list. That is why staging ends.
"""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Hashable
from dataclasses import field
from typing import Any, TypeAlias

from vitrify.lazy_dataclasses import lazy_dataclass


class Rung(enum.IntEnum):
    """How a subject is staged. Each rung asks less of it than the one before."""

    USUAL = 0  # in whatever way is best for most
    KNOWN = 1  # Python needs its value: specialised, unrolled, or kept as a plain object
    STAGED = 2  # as part of the program, since it cannot be known
    HOST = 3  # as a real object, by host calls


Subject: TypeAlias = tuple[Hashable, Hashable]  # a ladder, and what is on it


@lazy_dataclass
class Facts:
    rungs: dict[Subject, Rung] = field(default_factory=dict)
    reasons: dict[Subject, frozenset[Subject | None]] = field(default_factory=dict)
    findings: dict[Hashable, Any] = field(default_factory=dict)  # these only widen
    climbers: Counter[Hashable] = field(default_factory=Counter)  # by ladder
    are_new: bool = False  # the current trace did not start with all of these
    original: Facts | None = None  # if these are a copy, of which only the findings will last

    @property
    def lasting(self) -> Facts:
        return self.original or self

    def rung(self, subject: Subject) -> Rung:
        """What was made known only for the sake of others is not, once those are on the host."""
        rung = self.rungs.get(subject, Rung.USUAL)
        is_in_vain = rung is Rung.KNOWN and all(
            reason is not None and self.rungs.get(reason) is Rung.HOST
            for reason in self.reasons[subject]
        )
        return Rung.USUAL if is_in_vain else rung

    def climb(self, subject: Subject, rung: Rung, reason: Subject | None = None) -> bool:
        """Whether that changes anything."""
        before = self.rung(subject)
        if rung <= before:
            return False
        if rung is Rung.KNOWN:
            self.reasons[subject] = self.reasons.get(subject, frozenset()) | {reason}
        self.climbers[subject[0]] += subject not in self.rungs
        self.rungs[subject] = rung
        has_moved = self.rung(subject) is not before
        self.are_new |= has_moved
        return has_moved

    def provisional(self) -> Facts:
        copies = dict(self.rungs), dict(self.reasons)
        return Facts(*copies, self.findings, self.climbers.copy(), True, self)
