"""What a user sees of an error: their own lines, and none of the compiler's."""

from __future__ import annotations

import os

from vitrify.errors import StagingError
from vitrify.location import add_user_frames

_OURS = ("<vitrify>", os.path.dirname(os.path.dirname(__file__)) + os.sep)


def hide_our_frames(error: BaseException) -> None:
    """Start the traceback at the user's code. A bare `raise` then adds no frame of its own.

    A fault of the compiler's own keeps its traceback if that has no frame of the user's.
    """
    if isinstance(error, StagingError):
        error.__traceback__ = None
        add_user_frames(error, error.location)
        return
    entry = error.__traceback__
    while entry is not None and entry.tb_frame.f_code.co_filename.startswith(_OURS):
        entry = entry.tb_next
    if entry is not None:
        error.__traceback__ = entry
