"""The record of one library function. It names the function, so making one imports nothing."""

from __future__ import annotations

import enum
import importlib
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from vitrify.ir import OBJECT, ArrayType
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.library_calls.type_rules import Always, Rule, Untyped, ufunc_call
from vitrify.wrappers import parameters_of

_OUTPUTS = ("out", "output")
_NO_VALUE = vars(np)["_NoValue"]


class Does(enum.Flag):
    """What a call does, beyond computing a result from its arguments' values."""

    NOTHING = 0
    DRAIN = enum.auto()  # takes all the items of an iterable, so a list of them does as well
    INTERLEAVE = enum.auto()  # may fail or run other code between two of those items
    GIVE_PART = enum.auto()  # its result may be, or lead to, an item of its first argument
    USE_IDENTITY = enum.auto()  # makes or looks at a particular object, so only a run can call it
    SEE_ERROR = enum.auto()  # asks which exception is being handled
    WRITE = enum.auto()  # changes its first argument or, if that is a stream or ufunc, the next
    REORDER = enum.auto()  # moves the items of a list that it is given
    DRAW = enum.auto()  # makes, advances or sets a random stream
    LOG = enum.auto()  # warns or logs
    IO = enum.auto()  # prints, or reads a clock
    ANYTHING = enum.auto()


_EFFECTS = Does.WRITE | Does.REORDER | Does.DRAW | Does.LOG | Does.IO | Does.ANYTHING


class Mismatch(Exception):
    """The arguments do not fit the function, or a rule for it does not take one of them."""


@cache
def signature_of(function: Any) -> inspect.Signature | None:
    try:
        return parameters_of(function)
    except (TypeError, ValueError):
        return None


@lazy_dataclass(eq=False)
class LibraryCall:
    name: str  # in saved files, and in the back ends' tables
    place: tuple[str, str, str]  # the module, the class or "", and the attribute
    rule: Rule | None = None
    does: Does = Does.NOTHING
    is_saved: bool = False
    neutral: Collection[str] = ()  # parameters that have no say in the type, but for `out`

    @property
    def module(self) -> str:
        return self.place[0]

    @property
    def is_method(self) -> bool:
        return bool(self.place[1])

    @property
    def member(self) -> str:
        return self.place[2]

    @property
    def owner(self) -> Any:
        module = importlib.import_module(self.module)
        return getattr(module, self.place[1]) if self.is_method else module

    @cached_property
    def function(self) -> Any:
        return getattr(self.owner, self.member)

    @cached_property
    def signature(self) -> inspect.Signature | None:
        """Before NumPy 2.4 an array's method has none, but mostly takes what its function does."""
        own = signature_of(self.function)
        if own is None and self.owner is np.ndarray and self.member not in ("reshape", "resize"):
            return signature_of(getattr(np, self.member, None))
        return own

    @property
    def is_pure(self) -> bool:
        """Unless its arguments ask it to write: see `may_write`."""
        return not self.does & _EFFECTS

    @property
    def can_be_folded(self) -> bool:
        return self.is_pure and Does.USE_IDENTITY not in self.does

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The given arguments by their names in the function's own signature."""
        try:
            if self.signature is None:
                raise Mismatch
            return self.signature.bind(*args, **kwargs).arguments
        except TypeError:
            raise Mismatch from None

    def apply(
        self,
        rule: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        ignoring: Collection[str] = (),
    ) -> Any:
        """Give a rule the required arguments by position, and the optional ones by name.

        It gets the function's defaults for those that it names. One that it does not name is a
        `Mismatch`, so no argument is ever overlooked.
        """
        theirs, ours = self.signature, signature_of(rule)
        assert ours is not None
        required, options = list(args), dict(kwargs)
        if theirs is not None:
            given, required, options = self.bind(args, kwargs), [], {}
            for name, parameter in theirs.parameters.items():
                value = given.get(name, parameter.default)
                if parameter.kind is parameter.VAR_POSITIONAL:
                    required += given.get(name, ())
                elif parameter.kind is parameter.VAR_KEYWORD:
                    options |= given.get(name, {})
                elif parameter.default is parameter.empty:
                    required.append(value)
                elif value is not parameter.default or name in ours.parameters:
                    options[name] = value
        options = {
            name: value
            for name, value in options.items()
            if value is not _NO_VALUE and (name in ours.parameters or name not in ignoring)
        }
        try:
            ours.bind(*required, **options)
        except TypeError:
            raise Mismatch from None
        return rule(*required, **options)

    def written(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """The arguments that the call stores into: its target, and any `out`."""
        if isinstance(self.function, np.ufunc):
            return [*args[self.function.nin :], *(kwargs[key] for key in _OUTPUTS if key in kwargs)]
        try:
            named = {**self.bind(args, kwargs), **kwargs}
        except Mismatch:
            named = dict(kwargs)
        at = self.is_method and (Does.DRAW in self.does or self.owner is np.ufunc)
        target = args[at : at + 1] if Does.WRITE in self.does else ()
        return [*target, *(named[key] for key in _OUTPUTS if named.get(key) is not None)]

    def may_write(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        """NumPy and SciPy also take leave to use an argument as scratch."""
        if self.written(args, kwargs):
            return True
        if isinstance(self.function, np.ufunc) or not self.module.startswith(("numpy", "scipy")):
            return False
        try:
            named = {**self.bind(args, kwargs), **kwargs}
        except Mismatch:  # One of them may be an `out`, which would decide the result's type.
            return not isinstance(self.rule, Always)
        return any(name == "copy" or name.startswith("overwrite") for name in named)

    def result_type(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """For arguments as `type_rules` describes them. It raises `Doomed` if no loop fits them."""
        try:
            if isinstance(self.function, np.ufunc):
                return ufunc_call(self.function, *args, **kwargs)
            if self.rule is None or isinstance(self.rule, Always):
                return OBJECT if self.rule is None else self.rule.result
            result = self.apply(self.rule, args, kwargs, self.neutral)
        except (Mismatch, Untyped):
            return OBJECT
        match self.written(args, kwargs) if "out" in self.neutral and self.is_pure else []:
            case []:
                return result
            case [ArrayType(dtype, (_, *_) as shape)] if isinstance(result, ArrayType):
                return ArrayType(dtype, shape)
        return OBJECT
