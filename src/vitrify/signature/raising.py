"""What templates call to make an exception as the user's `raise` would have left it."""

from __future__ import annotations

import copy
from typing import Any

from vitrify.location import Location, add_user_frames
from vitrify.signature.invocation import without_first_frame


def as_raised(where: Location | None, handled: Any, error: Any, *cause: Any) -> BaseException:
    """The exception as a `raise` on that line leaves it."""
    try:
        if cause:
            raise error from cause[0]
        raise error
    except BaseException as raised:
        without_first_frame(raised)
        if handled is not None and handled is not raised:
            raised.__context__ = handled
        return add_user_frames(raised, where)


def raised_anew(error: BaseException, where: Location | None) -> BaseException:
    fresh = copy.copy(error)
    fresh.__cause__, fresh.__suppress_context__ = error.__cause__, error.__suppress_context__
    fresh.__context__ = error.__context__ and raised_anew(error.__context__, None)
    return add_user_frames(fresh, where)


def while_handling(error: BaseException, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Make a call as if from the `except` block for this error."""
    traceback = error.__traceback__
    try:
        raise error
    except BaseException:
        error.__traceback__ = traceback
        return function(*args, **kwargs)
