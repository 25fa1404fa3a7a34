"""The refusal after a host call that has resized or locked an array. Python goes on from there."""

from __future__ import annotations

from typing import Any

from vitrify.errors import StagingError
from vitrify.location import Location
from vitrify.signature.handover import Raised


def _refusal(call: object, where: Location | None, outcome: Any) -> StagingError:
    refusal = StagingError(
        "This call changed the shape, dtype or flags of an array that compiled code holds.",
        "Have it make a new array, as np.resize, reshape and view do.",
        where,
    )
    refusal._returned = call, outcome
    return refusal


def refuse_change(call: object, where: Location | None, results: tuple[Any, ...]) -> None:
    raise _refusal(call, where, next(iter(results), None))


def change_after_error(call: object, where: Location | None, error: BaseException) -> BaseException:
    if isinstance(error, StagingError):  # No handler gets it.
        return error
    refusal = _refusal(call, where, Raised(error))
    refusal.__context__ = error
    return refusal
