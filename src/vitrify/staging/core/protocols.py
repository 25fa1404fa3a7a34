"""What all stand-ins for run-time values have in common, and what containers among them add.

The rest of staging reaches a stand-in through these methods. A new kind of value, or of container,
is one subclass, which may live in any layer.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from vitrify.ir import Value
from vitrify.signature.templates import Template


class Use(enum.Enum):
    """What becomes of the copy that a template makes of an object born during staging."""

    LOOKED_AT = enum.auto()
    STORED = enum.auto()  # it stands for the original from now on
    CHANGED = enum.auto()  # or kept, or anything else


class Record(NamedTuple):
    """An immutable object taken apart. Records with equal `rebuild` and `layout` are alike."""

    rebuild: Callable[..., Any]
    layout: tuple[Any, ...]
    parts: tuple[Any, ...]


Site: TypeAlias = Hashable  # an operation in the source, with the calls that led to it


class Escape(Protocol):
    """One result, or the arguments of one host call, on their way out of the program."""

    use: Use
    is_checkpoint: bool  # Python goes on from there with code that has been staged.
    containers: list[StagedContainer]  # those that have been described so far

    def build(self, value: Any) -> Template: ...

    def hole(self, value: Value) -> Template: ...

    def note_class(self, cls: type) -> None:
        """Python will see instances of this class."""


class Symbolic:
    """Stands in the user's variables for something that differs from run to run."""

    @property
    def python_class(self) -> Any:
        """The class that the value has at run time, or None if that is not known."""
        return None

    def record(self) -> Record | None:
        """The parts as which it crosses the edge of a region."""
        return None

    def template(self, escape: Escape) -> Template:
        """How a run builds the real thing."""
        raise NotImplementedError

    def known(self, concrete: Callable[[Any], Any]) -> Any:
        """The real thing, given a function that makes a part known or raises `Unsupported`."""
        return self


class SymbolicIterator(Symbolic):
    """An iterator that exists only while staging. It may give any object that staging holds."""

    over: tuple[Any, ...] | None = None  # all that it holds outside of variables, if that is known


class StagedContainer(Symbolic):
    """A container whose length or keys the program decides, kept in values of the program.

    A method that has no staged form for its arguments raises `Unsupported`. A read then becomes a
    host call on a copy, and a write makes the container an opaque object.
    """

    sites: frozenset[Site]  # where it may have been made

    @property
    def holder(self) -> Any:
        """The staged value that stands for its identity and its length."""
        raise NotImplementedError

    @property
    def storage(self) -> Sequence[Value]:
        """All the values that hold it, with the holder's first."""
        raise NotImplementedError

    @property
    def holds_mutable_items(self) -> bool:
        raise NotImplementedError

    def length(self) -> Any:
        raise NotImplementedError

    def get_item(self, key: Any) -> Any:
        raise NotImplementedError

    def set_item(self, key: Any, value: Any) -> None:
        """`self[key] = value`, or with UNBOUND `del self[key]`."""
        raise NotImplementedError

    def call_method(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def iterate(self) -> SymbolicIterator:
        raise NotImplementedError

    def may_be(self, other: StagedContainer) -> bool:
        """Whether anything but their storage leaves open that the two are one object."""
        return not self.sites.isdisjoint(other.sites)

    def as_data(self) -> Any:
        """What code that only reads, such as an array library's rule, gets in its place."""
        return self

    def materialize(self) -> None:
        """Make the next trace keep it as a real object."""
        raise NotImplementedError
