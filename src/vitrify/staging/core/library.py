"""What staging asks of an array library.

Arguments reach a library as plain data: constants, `Staged` values, `StagedList`s, and tuples,
lists, dicts and slices of those. Arrays from outside have already become `Staged` inputs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from vitrify.ir import OBJECT, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.staging.core.values import Staged


class Unsupported(Exception):
    """A rule has no native form for these arguments. What it emitted is dropped for a host call."""


@lazy_dataclass(frozen=True)
class Forecast:
    """What is known beforehand about a host call.

    `result` is the type of the result, None if it always returns None, or a tuple, named tuple or
    list of such forecasts. A result that turns out otherwise is a refusal at run time, so a size
    is given only where the arguments' types decide it. `result_class` is the exact class of an
    opaque result, if that is known.

    A call with a forecast changes nothing that Python code can see, except the elements of arrays
    and the hidden state of its own library, such as a random stream. A `pure` one changes nothing.
    `always_raises` marks a call that these argument types doom, and `is_message` one that only
    warns or logs.
    """

    result: Any = OBJECT
    pure: bool = True
    always_raises: bool = False
    result_class: type | None = None
    is_message: bool = False
    is_certain: bool = True  # Otherwise rare arguments, such as empty ones, give another type.

    @classmethod
    def of(cls, result: Any, pure: bool) -> Forecast:
        """From what a type rule of the library table gives."""
        if isinstance(result, type):
            return cls(pure=pure, result_class=result)
        return cls(result, pure)


class Library(Protocol):
    settings: Callable[[], object]
    """Gives an object that is replaced whenever the library's global settings change."""

    def settings_problem(self) -> tuple[str, str] | None:
        """Why compiled code cannot honour the current settings, and a way out, if it cannot."""

    def wrap(self, value: Value) -> Staged:
        """The library's subclass of `Staged` for a value of any type."""

    def owns(self, thing: Any) -> bool:
        """Whether this function, method or class is the library's, and so never rewritten."""

    def is_constant(self, thing: Any) -> bool:
        """Whether this object of the library's never changes, like a dtype or a ufunc."""

    def hides(self, module: str) -> bool:
        """Whether this module's code is rewritten, but is not the user's and appears nowhere."""

    def has_models_in(self, package: str) -> bool:
        """Whether this package defines models that are built on the library."""

    def is_steady(self, value: Any) -> bool:
        """Whether a package's code may take it that host code leaves this alone. Runs check it."""

    def label(self, path: str) -> str:
        """What users call the outside value at the end of this chain of attributes and items."""

    def rule_for(self, function: Any) -> Callable[..., Any] | None:
        """A rule that gets a call's arguments as they are, before anything else is tried.

        By raising `Unsupported`, with nothing emitted, it leaves the call to the usual ways.
        """

    def is_transparent(self, thing: Any) -> bool:
        """Whether compiled code can ignore this context manager, or this decorator's wrapper.

        It may refuse one whose effect compiled code would wrongly ignore.
        """

    def call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Stage a call natively, or work it out if it is constant, or raise `Unsupported`.

        `function` is one that the library owns or, when an argument is staged or the library's, a
        function of `operator` or `math`, a builtin such as `abs`, `int`, `len`, `getattr` or `max`,
        or an unbound method of an array or scalar. No argument is opaque. The result is plain data.
        """

    def forecast(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Forecast | None:
        """Describe a call that is to be a host call, or give None if it could do anything.

        Here arguments may also be opaque, or functions and other objects of the user's.
        """
