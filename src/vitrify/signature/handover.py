"""How compiled code hands a run over to Python, where an assumption of its has failed.

It raises a refusal that holds the calls that were running, and that no handler of the user's sees.
Dispatch then runs the rest of each call, or the whole function if nothing could be seen yet.
"""

from __future__ import annotations

import functools
import itertools
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

from vitrify.errors import StagingError
from vitrify.ir import Node, Region, Value
from vitrify.location import Location
from vitrify.signature.builders import enter_context, exit_context
from vitrify.signature.markers import UNBOUND
from vitrify.signature.templates import Template
from vitrify.syntax.flatten import STAGING_BUILTINS, STAGING_BUILTINS_NAME
from vitrify.syntax.resumption import rest_of


class Point(NamedTuple):
    """A statement of a function, with the names of the variables that it shares."""

    code: types.CodeType
    module_globals: dict[str, Any]
    number: int
    cells: tuple[str, ...]


class Suspended(NamedTuple):
    """One call that was running."""

    point: Point
    receiver: Any
    variables: tuple[Any, ...]
    cells: tuple[types.CellType, ...]
    iterators: tuple[Any, ...]  # for each open loop, outermost first


class Checkpoint(NamedTuple):
    """How to make the suspended calls, from values of the program."""

    holes: tuple[Value, ...]
    calls: tuple[Template, ...]


class Within(NamedTuple):
    """In a host call that has all but returned."""

    call: Node


class Returned(NamedTuple):
    """In place of the innermost suspended call."""

    result: Any

    def again(self) -> Any:
        if type(self.result) is Raised:
            raise self.result.error
        return self.result


class Raised(NamedTuple):
    """In place of a result."""

    error: BaseException


# A checkpoint comes after a node of a region, or with None at its start.
Checkpoints: TypeAlias = dict[Region, dict[Node | Within | None, Checkpoint]]


def handing_over(error: BaseException, *calls: Suspended) -> BaseException:
    if isinstance(error, StagingError):
        error._suspended = calls
    return error


def handing_over_from(host_call: Any, error: BaseException, *calls: Suspended) -> BaseException:
    """Only if this call has run to its end. Any other error is the callee's own."""
    if isinstance(error, StagingError) and error._returned and error._returned[0] is host_call:
        error._suspended, error._returned = (*calls, Returned(error._returned[1])), None
    return error


def is_handover(error: BaseException) -> bool:
    return isinstance(error, StagingError) and error._suspended is not None


def after_trips(iterable: Any, count: int) -> Iterator[Any]:
    """An iterator that a loop has taken this many items from."""
    if type(iterable) is range:
        return iter(iterable[count:])
    iterator: Iterator[Any] = iter(iterable)
    next(itertools.islice(iterator, count, count), None)
    return iterator


_rests: dict[tuple[int, int, bool], types.CodeType] = {}  # by the id of the function's code


def resume(calls: tuple[Suspended | Returned, ...]) -> Any:
    return _rest(calls)()


def _rest(calls: tuple[Suspended | Returned, ...]) -> Callable[[], Any]:
    """It leaves no frame of ours between the user's."""
    call, inner = calls[0], calls[1:]
    if isinstance(call, Returned):
        return call.again
    point = call.point
    if (key := (id(point.code), point.number, bool(inner))) not in _rests:
        _rests[key] = rest_of(point.code, point.module_globals, point.number, bool(inner))
        weakref.finalize(point.code, _rests.pop, key, None).atexit = False
    cells = dict(zip(point.cells, call.cells, strict=True))
    cells[STAGING_BUILTINS_NAME] = types.CellType(STAGING_BUILTINS)
    closure = tuple(cells[name] for name in _rests[key].co_freevars)
    rest = types.FunctionType(_rests[key], point.module_globals, None, None, closure)
    return functools.partial(
        rest, call.receiver, _PlainFrame(call.iterators, inner), *call.variables
    )


class _PlainFrame:
    """What the desugared rest of a function calls, done as Python does it."""

    unbound, anything, matches = UNBOUND, BaseException, staticmethod(isinstance)

    def __init__(self, iterators: tuple[Any, ...], inner: tuple[Suspended | Returned, ...]) -> None:
        self.iterator, self.finish_call = iterators.__getitem__, inner and _rest(inner)

    def enter(self, manager: Any) -> Any:
        return enter_context(manager)

    def exit(self, manager: Any, error: BaseException | None) -> bool:
        return exit_context(manager, error)


def _array_changed(call: object, where: Location | None, outcome: Any) -> StagingError:
    """After a host call that has resized or locked an array. Python goes on from its outcome."""
    refusal = StagingError(
        "This call changed the shape, dtype or flags of an array that compiled code holds.",
        "Have it make a new array, as np.resize, reshape and view do.",
        where,
    )
    refusal._returned = call, outcome
    return refusal


def refuse_change(call: object, where: Location | None, results: tuple[Any, ...]) -> None:
    raise _array_changed(call, where, next(iter(results), None))


def change_after_error(call: object, where: Location | None, error: BaseException) -> BaseException:
    if isinstance(error, StagingError):  # No handler gets it.
        return error
    refusal = _array_changed(call, where, Raised(error))
    refusal.__context__ = error
    return refusal
