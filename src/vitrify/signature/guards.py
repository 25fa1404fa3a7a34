"""What a program assumes about its arguments and the world, as data.

A *source* is a chain of accesses from the arguments or from a constant, and a guard is a test of a
source. Tested in order before a call, the guards say whether the program still applies, and the
sources give its inputs. `guard_code` prints them as Python, the native back end has one function
that tests the simple ones, and `patterns` is their form in a file.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import field
from typing import Any, Literal, TypeAlias

import numpy as np

from vitrify.ir import Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.signature.access import APPLIED, CLASS, LENGTH, SIZE, Access
from vitrify.signature.history import History


@lazy_dataclass(frozen=True, eq=False)
class Source:
    """Where an outside value comes from: `access` to `key` of `parent`, or else a constant."""

    label: str  # as the user would write it
    value: Any  # what it was while staging, if that is needed
    parent: Source | None = None
    access: Access | None = None
    key: Any = None
    from_arguments: bool = False  # or else from something that even a `Program` must check
    stable: bool = False  # part of a library, which host calls are taken not to change

    @property
    def is_constant(self) -> bool:
        return self.parent is None and self is not ARGS and self is not KWARGS

    def part(self, access: Access, key: Any = None, value: Any = None, label: str = "") -> Source:
        label = label or self.label
        return Source(label, value, self, access, key, self.from_arguments, self.stable)


ARGS = Source("the number of arguments", None, from_arguments=True)
KWARGS = Source("the keyword arguments", None, from_arguments=True)


def constant(value: Any, label: str = "", stable: bool = False) -> Source:
    return Source(label, value, stable=stable)


@lazy_dataclass(frozen=True)
class Compare:
    source: Source
    operator: Literal["is", "is not", "==", ">"]
    other: Source

    @property
    def sources(self) -> tuple[Source, ...]:
        return self.source, self.other


@lazy_dataclass(frozen=True)
class Alike:
    """It is this very object, or one that `test(found, value)` takes to be as good.

    With no test, that is an equal one of the same class.
    """

    source: Source
    value: Any
    test: Callable[[Any, Any], bool] | None = None

    @property
    def sources(self) -> tuple[Source, ...]:
        return (self.source,)


@lazy_dataclass(frozen=True)
class Distinct:
    """Whether no two of them are the same object."""

    sources: tuple[Source, ...]
    holds: bool


Guard: TypeAlias = Compare | Alike | Distinct


def label_of(guard: Guard) -> str:
    return "which objects are the same one" if isinstance(guard, Distinct) else guard.source.label


@lazy_dataclass(frozen=True)
class Input:
    source: Source
    value: Value


@lazy_dataclass
class Signature:
    """The guards of one program, and the sources of its inputs."""

    guards: list[Guard] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    _named_sizes: dict[str, Source] = field(default_factory=dict)

    def require_is(self, source: Source, value: Any, holds: bool = True) -> None:
        self.guards.append(Compare(source, "is" if holds else "is not", constant(value)))

    def require_equal(self, source: Source, value: Any) -> None:
        self.guards.append(Compare(source, "==", constant(value)))

    def require_above(self, source: Source, bound: int) -> None:
        self.guards.append(Compare(source, ">", constant(bound)))

    def require_alike(
        self, source: Source, value: Any, test: Callable[[Any, Any], bool] | None = None
    ) -> None:
        self.guards.append(Alike(source, value, test))

    def require_class(self, source: Source, cls: type) -> None:
        self.require_is(source.part(CLASS), cls)

    def require_length(self, source: Source, length: int) -> None:
        self.require_equal(source.part(LENGTH), length)

    def require_keys(self, source: Source, keys: tuple[Any, ...], is_ordered: bool = True) -> None:
        """Of the same classes too, since 1, 1.0 and True are equal."""
        if not keys:
            self.require_length(source, 0)
            return
        self.require_equal(
            source.part(APPLIED, tuple if is_ordered else frozenset),
            keys if is_ordered else frozenset(keys),
        )
        if any(type(key) is not str for key in keys):
            self.require_equal(source.part(APPLIED, _exact_keys), _exact_keys(keys))
        elif source is not KWARGS:
            self.require_equal(source.part(APPLIED, _item_classes), {str})

    def require_named_size(self, source: Source, axis: int, name: str) -> None:
        size = source.part(SIZE, axis)
        if (first := self._named_sizes.setdefault(name, size)) is not size:
            self.guards.append(Compare(size, "==", first))

    def require_vector(self, source: Source, cls: type, value: Any = None) -> Source:
        """For a list whose items are all of this class: the source of its array."""
        self.require_equal(source.part(APPLIED, _item_classes), {cls})
        return source.part(APPLIED, functools.partial(np.array, dtype=cls), value)

    def require_same_identity(self, left: Source, right: Source) -> bool:
        """Guard on whether the two are one object, and say whether they are."""
        same = left.value is right.value
        if not (left.is_constant and right.is_constant):
            self.guards.append(Compare(left, "is" if same else "is not", right))
        return same

    def require_same_sharing(self, sources: Sequence[Source]) -> bool:
        """Guard on whether these are all distinct objects, and say whether they are."""
        distinct = len({id(source.value) for source in sources}) == len(sources)
        self.guards.append(Distinct(tuple(sources), distinct))
        return distinct

    def uses(self) -> Counter[Source]:
        """How many guards, inputs and other sources need each source."""
        uses: Counter[Source] = Counter()
        pending = [source for guard in self.guards for source in guard.sources]
        pending += (each.source for each in self.inputs)
        while pending:
            uses[source := pending.pop()] += 1
            if uses[source] == 1 and source.parent is not None:
                pending.append(source.parent)
        return uses


def _exact(value: Any) -> tuple[Any, ...]:
    """Tells apart what `==` does not: 1 and 1.0, 0.0 and -0.0, two empty ranges, at any depth."""
    if isinstance(value, tuple | frozenset):
        return type(value), (tuple if isinstance(value, tuple) else frozenset)(map(_exact, value))
    return type(value), value, repr(value) if isinstance(value, float | complex | range) else None


def are_interchangeable(left: Any, right: Any) -> bool:
    return type(left) is type(right) and _exact(left) == _exact(right)


def _exact_keys(keys: Iterable[Any]) -> set[Hashable]:
    return set(map(_exact, keys))


def _item_classes(items: Iterable[Any]) -> set[type]:
    return set(map(type, items))


@lazy_dataclass
class Guards(Signature):
    """A signature while it is being staged, with what has been read so far."""

    history: History = field(default_factory=History)
    sources: list[Source] = field(default_factory=list)  # those that the function's own code reads
    objects: dict[int, Source] = field(default_factory=dict)  # mutable ones that staging looks into
    opaque: list[Source] = field(default_factory=list)
    reads: dict[Any, tuple[Source, Any]] = field(default_factory=dict)
    passed: dict[Source, Any] = field(default_factory=dict)  # staged objects, given to host code
    enumerated: set[int] = field(default_factory=set)  # containers whose keys were taken whole
    reshaped: set[int] = field(default_factory=set)  # containers that gained or lost a key
    specialised: dict[Hashable, Hashable] = field(default_factory=dict)  # the first, by label
    identity_matters: bool = False
    copies_lists: bool = False  # into arrays, on each call
    _roles: dict[str, dict[Source, int]] = field(default_factory=dict)

    def note(self, source: Source) -> Source:
        self.sources.append(source)
        return source

    def role_of(self, source: Source) -> str:
        """What history knows a value by. Different values may have one label, such as `self.n`."""
        sources = self._roles.setdefault(source.label, {})
        number = sources.setdefault(source, len(sources))
        return f"{source.label}#{number}"

    def finish(self) -> None:
        """Objects that were distinct must stay so, if one was written or they were compared."""
        containers = [s for s in self.opaque if isinstance(s.value, list | dict | set)]
        sources = list({id(s.value): s for s in [*self.objects.values(), *containers]}.values())
        if len(sources) > 1 and (self.identity_matters or containers):
            self.require_same_sharing(sources)
