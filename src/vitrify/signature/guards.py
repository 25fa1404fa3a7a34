"""What a program assumes about its arguments and the world, as Python expressions.

Each outside value that staging used has a variable, bound by one condition and tested by others.
Run in order before a call, the conditions say whether the program still applies and fetch its
inputs. Users' names and values enter this code only as constants, never as text.
"""

from __future__ import annotations

import re
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

from vitrify.ir import ArrayType, ShapedType, Value, join, with_open_sizes
from vitrify.signature.probes import Probe, Probes, Read

SPECIALISATIONS = 16  # on one int, size or container, where host calls can do instead


@dataclass(frozen=True, eq=False)
class Source:
    """Where an outside value comes from."""

    variable: str
    label: str  # as the user would write it
    value: Any  # what it was while staging
    from_arguments: bool = False
    stable: bool = False  # part of a library, which host calls are taken not to change


@dataclass(frozen=True)
class Condition:
    code: str
    source: Source


@dataclass(frozen=True)
class Input:
    source: Source
    value: Value


@dataclass
class History:
    """What earlier compilations of one function saw. What has changed once is left open."""

    values: dict[str, set[Hashable]] = field(default_factory=dict)
    arrays: dict[Hashable, ShapedType] = field(default_factory=dict)
    is_snapshot: bool = False  # A `Program` takes any layout, and `np.longlong` as `np.int64`.
    specialised: dict[Hashable, set[Hashable]] = field(default_factory=dict)

    def note_specialised(self, what: Hashable, value: Hashable) -> None:
        self.specialised.setdefault(what, set()).add(value)

    def worn_out(self) -> frozenset[Hashable]:
        """What has had programs of its own for so many values that more are likely to come."""
        counts = self.specialised.items()
        return frozenset(what for what, seen in counts if len(seen) >= SPECIALISATIONS)

    def distinct_values(self, label: str, value: Hashable) -> int:
        seen = self.values.setdefault(label, set())
        seen.add(repr(value))
        return len(seen)

    def widened(self, label: str, seen: ShapedType) -> ShapedType:
        key = label, with_open_sizes(seen)
        before = self.arrays.get(key, seen)
        joined = join(before, seen)
        assert isinstance(joined, ShapedType)
        if isinstance(joined, ArrayType):
            were_contiguous = all(getattr(kind, "contiguous", False) for kind in (before, seen))
            joined = replace(joined, contiguous=were_contiguous and not self.is_snapshot)
        self.arrays[key] = joined
        return joined


class Namespace(dict[str, Any]):
    """The globals of generated code."""

    def __init__(self) -> None:
        super().__init__()
        self._names: dict[int, str] = {}

    def name_of(self, constant: Any) -> str:
        name = self._names.setdefault(id(constant), f"c{len(self._names)}")
        self[name] = constant
        return name


class Guards:
    def __init__(self, history: History) -> None:
        self.history = history
        self.namespace = Namespace()
        self.sources: list[Source] = []
        self.conditions: list[Condition] = []
        self.inputs: list[Input] = []
        self.objects: dict[int, Source] = {}  # mutable objects that staging looks into
        self.opaque: list[Source] = []
        self.reads: dict[Any, tuple[Source, Any]] = {}
        self.passed: dict[Source, Any] = {}  # staged objects, for sources given to host code
        self.enumerated: set[int] = set()  # containers whose keys or contents were taken whole
        self.reshaped: set[int] = set()  # containers that gained or lost a key
        self.specialised: dict[Hashable, Hashable] = {}  # the first value under each label
        self.named_sizes: dict[str, str] = {}
        self.identity_matters = False
        self.probes: list[Probe] | None = []
        self.positions: dict[Source, int] = {}  # of the positional arguments
        self._roles: dict[str, dict[Source, int]] = {}
        self._unused_binding: tuple[Source, str] | None = None

    def bind(
        self, expression: str, label: str, value: Any, parent: Source | None, read: Read = None
    ) -> Source:
        inherited = (parent.from_arguments, parent.stable) if parent else ()
        source = Source(f"v{len(self.sources)}", label, value, *inherited)
        self.sources.append(source)
        probes = read and (Probe(*read, source),)
        self.require(source, f"({source.variable} := {expression}) is {source.variable}", probes)
        self._unused_binding = source, f"({source.variable} := {expression})"
        return source

    def role_of(self, source: Source) -> str:
        """What history knows a value by. Different values may have one label, such as `self.n`."""
        sources = self._roles.setdefault(source.label, {})
        number = sources.setdefault(source, len(sources))
        return f"{source.label}#{number}"

    def constant(self, value: Any, label: str, stable: bool = False) -> Source:
        return Source(self.namespace.name_of(value), label, value, stable=stable)

    def require(self, source: Source, code: str, probes: Probes = None) -> None:
        """Add a condition. `probes`, with the earlier ones, must imply it."""
        if probes is None:
            self.probes = None
        elif self.probes is not None:
            self.probes += probes
        # A condition that begins with the variable just bound can do the binding itself.
        bound, binding = self._unused_binding or (None, "")
        if bound is source and (
            start := re.match(rf"(type|len|tuple)?\(?{source.variable}\b", code)
        ):
            self.conditions.pop()
            code = start[0].replace(source.variable, binding) + code[start.end() :]
        self._unused_binding = None
        self.conditions.append(Condition(code, source))

    def finish(self) -> None:
        """Objects that were distinct must stay so, if one was written or they were compared."""
        containers = [s for s in self.opaque if isinstance(s.value, list | dict | set)]
        sources = list({id(s.value): s for s in [*self.objects.values(), *containers]}.values())
        if len(sources) > 1 and (self.identity_matters or containers):
            self.require_same_sharing(sources)

    def require_same_sharing(self, sources: list[Source]) -> bool:
        """Guard on whether these are all distinct objects, and say whether they are."""
        distinct = len({id(source.value) for source in sources}) == len(sources)
        names = ", ".join(source.variable for source in sources)
        from_arguments = any(source.from_arguments for source in sources)
        whole = Source("", "which objects are the same one", None, from_arguments)
        self.require(
            whole, f"len(set(map(id, ({names})))) {'==' if distinct else '<'} {len(sources)}"
        )
        return distinct
