"""`to_static`: a function that stages itself on first use, and again when a guard fails."""

from __future__ import annotations

import functools
import os
import threading
import types
import warnings
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from vitrify.api.entries import BACKENDS, MISS, Enter, Entry, compile_graph
from vitrify.api.program import Arguments, Program
from vitrify.errors import StagingError
from vitrify.ir import ArrayType
from vitrify.location import Location, add_user_frames
from vitrify.staging import Capture, capture
from vitrify.staging.capture import definition_of
from vitrify.staging.guards import History
from vitrify.staging.kinds import CompiledFunction, HostFunction

if TYPE_CHECKING:
    from vitrify.staging import Library

RECOMPILATIONS = 64

_P = ParamSpec("_P")
_R = TypeVar("_R")


def _disabled_by_environment() -> bool:
    return os.environ.get("VITRIFY_DISABLE", "") not in ("", "0")


_enabled = True
_compiling = threading.RLock()
# A child must not inherit a compiler that another thread left in the middle of its work.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling._at_fork_reinit,  # type: ignore[attr-defined]
    )


def enable_to_static(flag: bool) -> None:
    """With False, every static function runs eagerly until this is called with True."""
    global _enabled
    _enabled = bool(flag)


def _library() -> Library:
    from vitrify.frontends.numpy import LIBRARY

    return LIBRARY


def _only_user_frames(error: StagingError) -> None:
    error.__traceback__ = None
    add_user_frames(error, error.location)


class StaticFunction(CompiledFunction, Generic[_P, _R]):
    def __init__(self, function: Callable[_P, _R], backend: str | None, fallback: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self.binds = hasattr(type(function), "__get__") and not hasattr(function, "__self__")
        self._backend, self._fallback = backend, fallback
        self._enters: tuple[Enter, ...] = ()
        self._latest: Entry | None = None
        self._history = History()
        self._failed_guards: Counter[str] = Counter()
        self._warned: set[str] = set()

    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        result: _R
        if _enabled:
            for enter in (tried := self._enters):
                if (result := enter(args, kwargs)) is not MISS:
                    return result
            while not _disabled_by_environment():
                try:
                    known = self._compile(args, kwargs, tried)
                except StagingError as error:
                    _only_user_frames(error)
                    raise  # Being bare, it adds no frame of ours.
                for enter in known[len(tried) :]:
                    if (result := enter(args, kwargs)) is not MISS:
                        return result
                tried = known
        result = self.__wrapped__(*args, **kwargs)
        return result

    def _compile(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], tried: tuple[Enter, ...]
    ) -> tuple[Enter, ...]:
        """Add a program for these arguments, unless another thread has added one meanwhile."""
        with _compiling:
            if self._enters is tried:
                self._enters = (*tried, self._new_enter(args, kwargs))
            return self._enters

    def _new_enter(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Enter:
        function = self.__wrapped__
        if self._latest and (mismatch := self._latest.mismatch(args, kwargs)):
            self._failed_guards[mismatch[0]] += 1
        if len(self._enters) >= RECOMPILATIONS:
            self._give_up(self._too_many_programs())
            return lambda args, kwargs: function(*args, **kwargs)
        captured = capture(function, args, kwargs, _library(), self._history)
        entry = Entry.of(captured)
        if captured.refusal:
            self._give_up(captured.refusal)
            return entry.bind_eager(function)
        self._warn_of(captured)
        self._latest = entry
        return entry.bind(compile_graph(captured.graph, self._backend))

    def _too_many_programs(self) -> StagingError:
        culprit = next(iter(self._failed_guards.most_common(1)), ("an outside value",))[0]
        return StagingError(
            f"The function has been compiled {RECOMPILATIONS} times, "
            f"mostly because `{culprit}` keeps changing.",
            "Keep it the same, pass it as an array or a float, or use it only in a function "
            "marked with @vitrify.not_to_static.",
            definition_of(self.__wrapped__),
        )

    def _give_up(self, refusal: StagingError) -> None:
        if not self._fallback:
            raise refusal
        name = getattr(self, "__qualname__", type(self.__wrapped__).__name__)
        self._warn_once("fallback", f"{name} runs eagerly: {refusal}", refusal.location)

    def _warn_of(self, captured: Capture) -> None:
        for message, where in captured.warnings.items():
            self._warn_once(message, message, where)

    def _warn_once(self, topic: str, message: str, where: Location | None) -> None:
        if topic not in self._warned:
            where = where or Location("<unknown>", 0)
            warnings.warn_explicit(message, UserWarning, where.file, where.line)
            self._warned.add(topic)

    def program(self, /, *args: Any, **kwargs: Any) -> Program:
        """The program for these arguments or `InputSpec`s, as staged. Nothing is run."""
        try:
            return self._program((), args, kwargs)
        except StagingError as error:
            _only_user_frames(error)
            raise

    def _program(
        self, bound: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Program:
        function = self.__wrapped__
        function = types.MethodType(function, *bound) if bound else function
        arguments = Arguments.of(function)
        with _compiling:
            history = History(any_layout=True)
            captured = capture(function, *arguments.arrange(args, kwargs), _library(), history)
        if captured.refusal:
            raise captured.refusal
        self._warn_of(captured)
        entry = Entry.of(captured, snapshot=True)
        return Program(captured.graph, entry, arguments, _parameters(captured), self._backend)

    @property
    def code(self) -> str:
        """The function's source, with one operation a statement."""
        from vitrify.api.flatten import flatten

        return flatten(self.__wrapped__)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None or not self.binds else StaticMethod(self, instance)

    def __repr__(self) -> str:
        return f"<static {self.__wrapped__!r}>"


def _parameters(captured: Capture) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for captured_input in captured.guards.inputs:
        source = captured_input.source
        if isinstance(captured_input.value.type, ArrayType) and not source.from_arguments:
            name = source.label
            while named.setdefault(name, source.value) is not source.value:
                name += "'"
    return named


class StaticMethod(CompiledFunction):
    """A static function bound to an instance."""

    def __init__(self, function: StaticFunction[..., Any], instance: object) -> None:
        self.__func__, self.__self__ = function, instance

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self.__func__(self.__self__, *args, **kwargs)
        except StagingError as error:
            _only_user_frames(error)
            raise

    def program(self, /, *args: Any, **kwargs: Any) -> Program:
        try:
            return self.__func__._program((self.__self__,), args, kwargs)
        except StagingError as error:
            _only_user_frames(error)
            raise

    def __getattr__(self, name: str) -> Any:
        if name == "__wrapped__":
            return types.MethodType(self.__func__.__wrapped__, self.__self__)
        return getattr(object.__getattribute__(self, "__func__"), name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StaticMethod) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[int, int]:
        return id(self.__func__), id(self.__self__)


@overload
def to_static(
    f: Callable[_P, _R], *, backend: str | None = None, fallback: bool = False
) -> StaticFunction[_P, _R]: ...
@overload
def to_static(
    *, backend: str | None = None, fallback: bool = False
) -> Callable[[Callable[_P, _R]], StaticFunction[_P, _R]]: ...
def to_static(f: Any = None, *, backend: str | None = None, fallback: bool = False) -> Any:
    """Compile a function, lambda, method or callable object when it is called.

    `backend=None` picks the fastest back end, and `"reference"` runs op by op. With
    `fallback=True` a refusal becomes one warning and an eager run.
    """
    if backend not in BACKENDS:
        raise ValueError(f"unknown backend {backend!r}: use None or 'reference'")
    if f is None:
        return functools.partial(to_static, backend=backend, fallback=fallback)
    if isinstance(f, staticmethod | classmethod):
        return type(f)(to_static(f.__func__, backend=backend, fallback=fallback))
    if not callable(f):
        raise TypeError(f"to_static takes something callable, not {type(f).__name__}")
    return StaticFunction(f, backend, fallback)


class PythonFunction(HostFunction, Generic[_P, _R]):
    def __init__(self, function: Callable[_P, _R]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.binds = hasattr(type(function), "__get__") and not hasattr(function, "__self__")

    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        result: _R = self.__wrapped__(*args, **kwargs)
        return result

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None or not self.binds else types.MethodType(self, instance)


def not_to_static(f: Callable[_P, _R]) -> Callable[_P, _R]:
    """Keep a function in Python: compiled code calls it on every run."""
    if isinstance(f, staticmethod | classmethod):
        return type(f)(not_to_static(f.__func__))  # type: ignore[return-value]
    if not callable(f):
        raise TypeError(f"not_to_static takes something callable, not {type(f).__name__}")
    return PythonFunction(f)
