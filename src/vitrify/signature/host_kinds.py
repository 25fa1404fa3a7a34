"""What a host call means to the passes and back ends. Its name is only ever shown."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import field
from typing import Any, TypeAlias

from vitrify import library_calls
from vitrify.ir import Node, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.library_calls import LibraryCall
from vitrify.signature.templates import Fixed, Make, Template


@lazy_dataclass(frozen=True)
class Read:
    """Reads a part of an outside object again, since host code may have changed it."""


@lazy_dataclass(frozen=True)
class Reread(Read):
    """Reads a counter again, since another thread may have moved it. Its type stays.

    `like` holds a value of the program that it was equal to a moment ago, if there is one.
    """

    like: list[Value] = field(default_factory=list, compare=False)


@lazy_dataclass(frozen=True)
class Write:
    """Sets or removes a part of an outside object."""

    label: str
    overwrites: Hashable = None  # what a later write like this one replaces without a trace


@lazy_dataclass(frozen=True)
class Expect:
    """Checks an assumption that staging made, and does nothing else. It raises if that is false."""


@lazy_dataclass(frozen=True)
class Hold(Expect):
    """Only uses a value: to keep it alive, or since staging has read its shape after host code."""


@lazy_dataclass(frozen=True)
class Message:
    """Only warns or logs."""

    is_advice: bool  # whether an installed package says it, so that exports leave it out


@lazy_dataclass(frozen=True)
class Progress:
    """Moves a progress bar. It is `chain.__next__`, which costs what Python's own loop pays."""


@lazy_dataclass(frozen=True)
class Handover:
    """Passes a failed run on to Python. Only a program that is never exported has one."""


@lazy_dataclass(frozen=True)
class Library:
    """Calls a function of the table. A method's first argument is its receiver.

    An opaque receiver may override the method, so a form that skips the call must test its class.
    """

    row: LibraryCall
    args: tuple[Template, ...]
    kwargs: dict[str, Template]
    is_certain: bool = True  # Otherwise rare arguments give a result of another type.


@lazy_dataclass(frozen=True)
class Opaque:
    """Any other call. The op's `pure` is all that is known of it."""

    # It may be refused when it has run: for its result's type, or for reshaping an array.
    may_surprise: bool = False
    # Only by reaching an array that it is not given, which is not worth leaving a loop to Python.
    is_unlikely_to: bool = field(default=False, compare=False)


Kind: TypeAlias = Read | Write | Expect | Message | Progress | Handover | Library | Opaque


def kind_of(node: Node) -> Kind:
    """A host op's function need not be an `Invocation`, and other ops have none."""
    return getattr(node.attributes.get("function"), "kind", None) or Opaque()


def call_in(node: Node) -> Make | None:
    """The callee and the arguments of a host op that staging made."""
    return getattr(node.attributes.get("function"), "template", None)


def reads_again(node: Node) -> bool:
    """Whether it reads or checks something that host code may have changed."""
    kind = kind_of(node)
    return isinstance(kind, Read | Expect) and not isinstance(kind, Reread | Hold)


def may_do_anything(node: Node) -> bool:
    return bool(getattr(node.attributes.get("function"), "may_do_anything", False))


def kind_of_call(function: Any, call: Make) -> Library | Opaque:
    """For a call of this function with the template's arguments."""
    method, receiver = library_calls.unbound(function, ())
    if (row := library_calls.find(method)) is None:
        return Opaque()
    return Library(row, (*map(Fixed, receiver), *call.args), dict(call.kwargs))


def still_under_numba(node: Node) -> tuple[str, str] | None:
    """The reason and the way out, if this calls a function that Numba compiles, or `prange`."""
    if not getattr(node.attributes.get("function"), "callee_module", "").startswith("numba."):
        return None
    return (
        "It calls what is Numba's, which is done through Python.",
        "Remove Numba's decorator from a helper, and write `range` for `prange`.",
    )
