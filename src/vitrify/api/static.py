"""The callables that `to_static` and `not_to_static` give.

Making one loads none of the compiler. The first call does.
"""

from __future__ import annotations

import functools
import sys
import types
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from vitrify.api.pickling import Picklable
from vitrify.api.tracebacks import hide_our_frames
from vitrify.errors import StagingError
from vitrify.loading import loaded
from vitrify.wrappers import CompiledFunction, HostFunction

if TYPE_CHECKING:
    from vitrify.api.dispatch import Dispatcher
    from vitrify.api.program import Program

_P = ParamSpec("_P")
_Rest = ParamSpec("_Rest")
_R = TypeVar("_R")
_S = TypeVar("_S")


def _binds(function: Any) -> bool:
    return hasattr(type(function), "__get__") and not hasattr(function, "__self__")


def _start_with(static: weakref.ref[Any], call: Callable[..., Any]) -> None:
    if (found := static()) is not None:
        found.__call__ = call


class StaticFunction(CompiledFunction, Picklable, Generic[_P, _R]):
    # As a slot, `__call__` is each instance's own, so a call goes straight to generated code.
    __slots__ = ("__call__",)
    __call__: Callable[_P, _R]

    def __init__(self, function: Callable[_P, _R], backend: str | None, fallback: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self.binds = _binds(function)
        self._settings = backend, fallback
        self._dispatchers: list[Dispatcher] = []
        self.__call__ = self._call_without_program

    @property
    def _dispatcher(self) -> Dispatcher:
        if not self._dispatchers:
            loaded("vitrify.api.fallback.recovering")
            from vitrify.api.dispatch import Dispatcher
            from vitrify.api.fallback.recovering import Recovering

            backend, fallback = self._settings
            take_over = functools.partial(_start_with, weakref.ref(self))
            make = Recovering if fallback else Dispatcher
            self._dispatchers.append(make(self.__wrapped__, backend, take_over))
        return self._dispatchers[0]  # If threads race to make one, all take the first.

    def _call_without_program(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._dispatcher.after(0, *args, **kwargs)
        except BaseException as error:
            hide_our_frames(error)
            raise

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        # At exit, the globals of modules may be gone.
        for dispatcher in () if is_finalizing() else vars(self).get("_dispatchers", ()):
            dispatcher.forget()

    def _options(self) -> tuple[Any, ...]:
        return self._settings

    def program(self, /, *args: Any, **kwargs: Any) -> Program:
        """The program for these arguments or `InputSpec`s, as staged. Nothing is run."""
        try:
            return self._program(self.__wrapped__, args, kwargs)
        except StagingError as error:
            hide_our_frames(error)
            raise

    def _program(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Program:
        from vitrify.api.snapshots import take_snapshot

        return take_snapshot(self._dispatcher, function, args, kwargs)

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """What a call with these arguments or `InputSpec`s does, by line. Nothing is run."""
        from vitrify.api.explaining import explain
        from vitrify.api.inspecting import Text

        return Text(explain(self._dispatcher, args, kwargs))

    @property
    def code(self) -> str:
        """The function's source, with one operation a statement."""
        from vitrify.api.flatten import flatten
        from vitrify.staging.capture import front_of

        return flatten(front_of(self.__wrapped__))

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> StaticFunction[..., _R]: ...

    @overload
    def __get__(
        self: StaticFunction[Concatenate[_S, _Rest], _R], instance: _S, owner: type | None = None
    ) -> StaticMethod[_Rest, _R]: ...

    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Self: ...

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None or not self.binds else StaticMethod(self, instance)

    def __repr__(self) -> str:
        return f"<static {self.__wrapped__!r}>"


class StaticMethod(CompiledFunction, Generic[_P, _R]):
    """A static function bound to an instance."""

    __slots__ = ("__call__",)
    __call__: Callable[_P, _R]

    def __init__(self, function: StaticFunction[..., Any], instance: object) -> None:
        self.__func__, self.__self__ = function, instance
        self.__call__ = types.MethodType(function, instance)

    def program(self, /, *args: Any, **kwargs: Any) -> Program:
        try:
            return self.__func__._program(self.__wrapped__, args, kwargs)
        except StagingError as error:
            hide_our_frames(error)
            raise

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        return self.__func__.explain(self.__self__, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name == "__wrapped__":
            return types.MethodType(self.__func__.__wrapped__, self.__self__)
        return getattr(object.__getattribute__(self, "__func__"), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return StaticMethod, (self.__func__, self.__self__)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StaticMethod) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[int, int]:
        return id(self.__func__), id(self.__self__)


class PythonFunction(HostFunction, Picklable, Generic[_P, _R]):
    def __init__(self, function: Callable[_P, _R]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.binds = _binds(function)

    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        result: _R = self.__wrapped__(*args, **kwargs)
        return result

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None or not self.binds else types.MethodType(self, instance)


def with_open_sizes(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles as it would after a call with other sizes."""
    static = StaticFunction(function, backend=None, fallback=True)
    static._dispatcher.history.opens_large_sizes = True
    return static
