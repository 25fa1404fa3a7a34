"""The ladders that several layers share, and the one way to start again.

A module may declare a ladder of its own. On each, a subject starts at `Rung.USUAL`.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NoReturn

from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.staging.core.facts import Rung, Subject
from vitrify.staging.core.signals import Restart
from vitrify.staging.core.trace import current


@lazy_dataclass(frozen=True, eq=False)
class Ladder:
    name: str

    def rung(self, subject: Hashable) -> Rung:
        return current().facts.rung((self, subject))

    def is_known(self, subject: Hashable) -> bool:
        return self.rung(subject) is Rung.KNOWN

    def is_staged(self, subject: Hashable) -> bool:
        return self.rung(subject) is Rung.STAGED

    def is_on_host(self, subject: Hashable) -> bool:
        return self.rung(subject) is Rung.HOST

    def climb(self, subject: Hashable, rung: Rung, reason: Subject | None = None) -> bool:
        """Take effect from the next trace on, and go on with this one. False if nothing is new."""
        return current().facts.climb((self, subject), rung, reason)

    def climb_now(self, subject: Hashable, rung: Rung) -> None:
        """Start again, unless the subject is that high already."""
        if self.climb(subject, rung):
            restart()

    def restart(self, subject: Hashable, rung: Rung) -> NoReturn:
        self.climb(subject, rung)
        restart()

    def climbers(self) -> int:
        return current().facts.climbers[self]


# By label, or by label and axis. KNOWN: specialised. STAGED: it has been too often.
INPUT = Ladder("input")
# KNOWN: unrolled. STAGED: it cannot be.
LOOP = Ladder("loop")
# By an object's site, or its id if it is from outside. KNOWN: a list stays a plain one. STAGED: it
# cannot. HOST: the object is opaque.
STORAGE = Ladder("object")
# By the site of a list. KNOWN: its mutable items stay objects, and are not copied into columns.
ITEMS = Ladder("items")
# A closure's. STAGED: host code reads it, from a real cell. HOST: host code also rebinds it.
VARIABLE = Ladder("variable")
# By code, or by the callable. HOST: Python runs it.
FUNCTION = Ladder("function")
# By the code of its generator. HOST: Python enters and leaves it.
MANAGER = Ladder("context manager")
# By loop. KNOWN: its first trip stands alone, since it adds keys, or since it sets up tensors.
FIRST_KEYS, FIRST_STATE = Ladder("first keys"), Ladder("first state")
# By loop. STAGED: the tuples of tensors that it adds to have an open length.
TUPLES = Ladder("tuples")
# By the loop that is unrolled in the hope that it ends at once. HOST: it does not.
TRIAL = Ladder("trial")
# One subject for all ints from 2^63 to 2^64. HOST: they are opaque.
NATURALS = Ladder("naturals")


def may_have_naturals() -> bool:
    """No exported format has them."""
    return not (current().guards.history.is_snapshot or NATURALS.is_on_host(None))


def restart() -> NoReturn:
    current().facts.are_new = True
    raise Restart


def look_ahead() -> None:
    """Go on in a state that no run has, only for the sake of further findings."""
    trace = current()
    if trace.facts.original is None:
        trace.facts.are_new = True
        trace.facts = trace.facts.provisional()
