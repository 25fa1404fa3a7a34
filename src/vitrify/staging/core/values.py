"""What stands in the user's variables for things that are known only at run time."""

from __future__ import annotations

import enum
import itertools
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from vitrify.ir import (
    BOOL,
    OBJECT,
    ArrayType,
    Constant,
    ListType,
    ScalarType,
    TensorType,
    Type,
    Value,
    type_of,
)
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.signature.markers import DEAD
from vitrify.signature.templates import Fixed, Make, Pick, Template, call_of
from vitrify.staging.core.protocols import Escape, Record, Site, StagedContainer, Symbolic

_clock = itertools.count(1)


def now() -> int:
    """A rising count, by which a region tells what was made inside it from what came before."""
    return next(_clock)


class Staged(Symbolic):
    """One value of the program. A front end subclasses this to give its own rules operators."""

    def __init__(self, value: Value) -> None:
        self.value = value
        self.created = now()
        self.known_class: type | None = None

    @property
    def type(self) -> Type:
        return self.value.type

    @property
    def is_opaque(self) -> bool:
        return self.type == OBJECT

    @property
    def python_class(self) -> Any:
        kind = self.type
        if isinstance(kind, ScalarType | ArrayType | TensorType):
            return kind.python_class
        return list if isinstance(kind, ListType) else self.known_class

    def template(self, escape: Escape) -> Template:
        return escape.hole(self.value)

    def counted_items(self) -> tuple[Any, Callable[[Any], Any]] | None:
        """For an opaque iterator that its library can follow: use it up, as a count and items."""
        return None

    def __repr__(self) -> str:
        return f"<staged {self.type}>"


class Encoded(Symbolic):
    """A string, a time or a record, as numbers of the program. A host call gets the real thing."""

    def real(self) -> Staged:
        """As an opaque object."""
        raise NotImplementedError


@lazy_dataclass(eq=False)
class Choice(Symbolic):
    """One of several values that share no type, such as None and an array.

    The tag says which: an index, or between two options a bool that is true for the first. Options
    that the current path has ruled out are `Marker.DEAD`.
    """

    tag: Staged
    options: list[Any]

    def template(self, escape: Escape) -> Template:
        options = tuple(map(escape.build, self.options))
        return Pick(escape.build(self.tag), self.tag.type == BOOL, options)

    def known(self, concrete: Callable[[Any], Any]) -> Any:
        return concrete(self.tag)


@lazy_dataclass(frozen=True)
class Conflict:
    """A value that cannot be represented. It is refused only if something reads it."""

    reason: str
    way_out: str
    at_run_time: bool = False
    remedy: Any = None  # a variable of a `try` that the next attempt can save, to avoid this


@lazy_dataclass(eq=False)
class Span(Symbolic):
    """A `range` with a staged bound. Its step is not zero."""

    start: Any
    stop: Any
    step: Any

    @property
    def python_class(self) -> Any:
        return range

    def record(self) -> Record:
        return Record(Span, (), (self.start, self.stop, self.step))

    def template(self, escape: Escape) -> Template:
        return call_of(range, *map(escape.build, self.record().parts))

    def known(self, concrete: Callable[[Any], Any]) -> Any:
        return range(*concrete(self.record().parts))


@lazy_dataclass(eq=False)
class MappingView(Symbolic):
    """The `keys`, `values` or `items` of a dict."""

    mapping: Any
    part: str

    @property
    def python_class(self) -> Any:
        mapping: Any = OrderedDict() if type(self.mapping) is OrderedDict else {}
        return type(getattr(mapping, self.part)())

    def record(self) -> Record:
        return Record(_make_view, (self.part,), (self.mapping,))

    def template(self, escape: Escape) -> Template:
        return Make(call_of(getattr, escape.build(self.mapping), Fixed(self.part)))


@lazy_dataclass(eq=False)
class Super(Symbolic):
    """What `super()` gives."""

    cls: type
    receiver: Any

    @property
    def python_class(self) -> Any:
        return super

    def record(self) -> Record:
        return Record(Super, (), (self.cls, self.receiver))

    def template(self, escape: Escape) -> Template:
        return call_of(super, *map(escape.build, self.record().parts))


class Jump(enum.Enum):
    """How a function's statements are being left, if they are."""

    NONE = 0
    CONTINUE = 1
    BREAK = 2
    RETURN = 3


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


def options_in(values: Iterable[Any]) -> list[Any]:
    """All that these values may be, with each `Choice` taken apart."""
    groups = (options_in(each.options) if type(each) is Choice else [each] for each in values)
    return [option for group in groups for option in group if option is not DEAD]


def _make_view(part: str, mapping: Any) -> Any:
    if type(mapping) is not Choice:
        return mapping if mapping is DEAD else MappingView(mapping, part)
    return Choice(mapping.tag, [_make_view(part, option) for option in mapping.options])


@lazy_dataclass(eq=False)
class Allocation:
    """What staging knows of an object that the function itself has made."""

    thing: Any  # held so that its id is not reused
    time: int
    site: Site
    escaped: bool = False  # the program has handed a copy to the outside, as if it were this
    owner: Any = None  # for an instance's `__dict__`: the instance, whose contents include it
    real_cell: Staged | None = None  # for a cell: the one that host code sees
    held_by: frozenset[Site] = frozenset()  # the staged lists that hold a copy, as if it were this
    is_scoped: bool = False
    is_merged: bool = False  # it came out of a region, so it may stand for something older

    @property
    def sites(self) -> frozenset[Site]:
        is_staged = isinstance(self.thing, StagedContainer)
        return self.thing.sites if is_staged else frozenset([self.site])


def are_identical(left: Any, right: Any) -> bool:
    if left is right:
        return True
    if type(left) is not type(right):
        return False
    if isinstance(left, Staged):
        return left.value is right.value
    if isinstance(left, float | complex | np.generic):
        return np.asarray(left).tobytes() == np.asarray(right).tobytes()
    return type(left) in (int, str, bytes, range, Conflict) and bool(left == right)


def is_integer(value: Any) -> bool:
    """On every path."""
    options = options_in([value])
    return all(
        each.type.dtype.kind in "biu" if is_scalar(each) else type(each) is int for each in options
    )


def is_number(value: Any) -> bool:
    """Whether this is a scalar, staged or not, that a program can compute on."""
    return isinstance(value.type if isinstance(value, Staged) else type_of(value), ScalarType)
