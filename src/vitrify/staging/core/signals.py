"""The exceptions by which staging unwinds itself."""

from __future__ import annotations

from vitrify.errors import StagingError


class Signal(BaseException):
    """Unwinds staging itself. No handler of the user's sees one."""


class Restart(Signal):
    pass


class Diverged(Signal):
    """The current region ends in a `raise`, so the rest of it is never reached."""


class Refusal(Signal):
    def __init__(self, error: StagingError) -> None:
        self.error = error
