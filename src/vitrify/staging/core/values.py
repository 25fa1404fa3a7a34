"""What stands in the user's variables for things that are known only at run time."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from vitrify.ir import OBJECT, ArrayType, Constant, ListType, ScalarType, TensorType, Type, Value

_clock = itertools.count(1)


def now() -> int:
    """A rising count, by which a region tells what was made inside it from what came before."""
    return next(_clock)


class Staged:
    """One value of the program. A front end subclasses this to give its own rules operators."""

    def __init__(self, value: Value) -> None:
        self.value = value
        self.born = now()
        self.known_class: type | None = None

    @property
    def type(self) -> Type:
        return self.value.type

    @property
    def is_opaque(self) -> bool:
        return self.type == OBJECT

    @property
    def python_class(self) -> Any:
        """The class that the value has at run time, or None for an object of unknown class."""
        kind = self.type
        if isinstance(kind, ScalarType | ArrayType | TensorType):
            return kind.python_class
        return list if isinstance(kind, ListType) else self.known_class

    def counted_items(self) -> tuple[Any, Callable[[Any], Any]] | None:
        """For an opaque iterator that its library can follow: use it up, as a count and items."""
        return None

    def __repr__(self) -> str:
        return f"<staged {self.type}>"


@dataclass(eq=False)
class StagedList:
    """A list whose length is decided at run time.

    It is one list of the IR for each field of its items; `item_shapes` says how. With a `number`
    it is a list of rows of those, or, if its column is an array, one such row. With `is_tuple`
    it is a tuple of tensors, whose column nothing changes.
    """

    columns: list[Staged]
    item_class: Any = None
    sites: frozenset[Any] = frozenset()  # where it may have been made; for a row, its table
    number: ScalarType | None = None
    is_tuple: bool = False

    @property
    def is_row(self) -> bool:
        return isinstance(self.columns[0].type, ArrayType)


@dataclass(eq=False)
class Choice:
    """One of several values that share no type, such as None and an array.

    The tag says which: an index, or between two options a bool that is true for the first. Options
    that the current path has ruled out are `Marker.DEAD`.
    """

    tag: Staged
    options: list[Any]


@dataclass(frozen=True)
class Conflict:
    """A value that cannot be represented. It is refused only if something reads it."""

    reason: str
    way_out: str
    at_run_time: bool = False
    remedy: Any = None  # a variable of a `try` that the next attempt can save, to avoid this


@dataclass(eq=False)
class Span:
    """A `range` with a staged bound. Its step is not zero."""

    start: Any
    stop: Any
    step: Any


@dataclass(eq=False)
class MappingView:
    """The `keys`, `values` or `items` of a dict."""

    mapping: Any
    part: str


@dataclass(eq=False)
class Super:
    """What `super()` gives."""

    cls: type
    receiver: Any


class Marker(enum.Enum):
    UNBOUND = "a variable or key that has no value"
    DEAD = "a value that nothing will read"
    UNREAD = "whatever an outside object holds"


class Jump(enum.Enum):
    """How a function's statements are being left, if they are."""

    NONE = 0
    CONTINUE = 1
    BREAK = 2
    RETURN = 3


UNBOUND, DEAD, UNREAD = Marker.UNBOUND, Marker.DEAD, Marker.UNREAD


def is_opaque(value: Any) -> bool:
    return isinstance(value, Staged) and value.is_opaque


def is_numeric(value: Any) -> bool:
    """Whether this is a staged scalar, array or tensor."""
    return isinstance(value, Staged) and not value.is_opaque


def is_tensor(value: Any) -> bool:
    return isinstance(value, Staged) and isinstance(value.type, TensorType)


def is_scalar(value: Any) -> bool:
    return isinstance(value, Staged) and isinstance(value.type, ScalarType)


def unwrap(value: Staged) -> Any:
    """The plain value of a staged constant. Anything else stays as it is."""
    return value.value.value if isinstance(value.value, Constant) else value
