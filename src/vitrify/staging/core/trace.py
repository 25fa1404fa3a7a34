"""The state of one trace: one run of the rewritten function, from its start.

A trace may find that it needed to know something sooner, such as that a loop must be unrolled. It
then climbs a ladder and starts again. Only the `Facts` survive into the next one.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import field
from types import CellType
from typing import Any, NoReturn, TypeVar

from vitrify.errors import StagingError
from vitrify.ir import (
    Mode,
    Node,
    Op,
    Origin,
    Region,
    Value,
    make_node,
)
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.location import Location
from vitrify.signature.guards import Guards
from vitrify.signature.objects import Contents
from vitrify.staging.core import limits
from vitrify.staging.core.facts import Facts
from vitrify.staging.core.library import Library
from vitrify.staging.core.protocols import Site
from vitrify.staging.core.signals import Refusal
from vitrify.staging.core.values import Allocation, now


@lazy_dataclass(frozen=True, slots=True)
class Place:
    site: Site
    location: Location | None
    depth: int = 0
    is_in_library: bool = False  # in the code of an installed package
    trips: tuple[Hashable, ...] = ()  # how far each unrolled loop around it has come
    uses: dict[Hashable, int] = field(default_factory=dict, compare=False)

    def next_trip(self, user: Hashable) -> tuple[Hashable, ...]:
        """`trips`, for what one operation may do repeatedly, as `sorted` calls its key."""
        count = self.uses[user] = self.uses.get(user, -1) + 1
        return (*self.trips, (self.depth, count)) if count else self.trips


@lazy_dataclass(eq=False)
class Scope:
    """A region that is being staged, with the writes to undo when it ends."""

    condition: Value | None = None  # of the branch that this is an arm of
    loop: Site | None = None
    bounds: tuple[Value, ...] = ()
    on_raising_node: Callable[[], None] | None = None  # in a `try`: called before each one
    generators: int = 0  # in a `try`: how many were running when it began
    region: Region = field(default_factory=Region)
    start: int = field(default_factory=now)
    journal: dict[int, tuple[Any, Contents]] = field(default_factory=dict)
    possible: dict[Value, frozenset[int]] = field(default_factory=dict)  # options, by tag
    disturbed_after: Node | None = None  # the latest node that may change outside objects
    disturbed_throughout: bool = False
    live_reads: dict[Any, Any] = field(default_factory=dict)
    advanced_iterator: bool = False
    is_recursion: bool = False  # It has a `loop` too, since it may run any number of times.

    @property
    def is_conditional(self) -> bool:
        """Whether its code may run any other number of times than once, errors aside."""
        return self.condition is not None or self.loop is not None

    @property
    def is_disturbed(self) -> bool:
        return self.disturbed_throughout or self.disturbed_after is not None


@lazy_dataclass
class HostEffects:
    """What the host calls so far may have done."""

    calls: int = 0
    impure_calls: int = 0
    has_disturbed: bool = False  # one may have changed any outside object
    disturbed_at: int = 0  # the time of the latest such call
    has_objects: bool = False  # an opaque value may be, or hold, an object with code of its own
    are_warnings_silenced: bool = False  # the code has set how floating-point errors are reported

    @property
    def may_meet_objects(self) -> bool:
        return self.has_objects or self.has_disturbed


@lazy_dataclass
class Remarks:
    """What is told to the user, whatever becomes of the trace."""

    entry: Location | None  # where the function is defined, for what has no line of its own
    returned_at: Location | None = None  # the outermost function's latest `return`
    has_returned: bool = False
    warnings: dict[str, Location] = field(default_factory=dict)


@lazy_dataclass(eq=False)
class Trace:
    """What every layer needs. A module keeps what only it needs in a `state` of its own."""

    library: Library
    facts: Facts
    guards: Guards
    place: Place
    remarks: Remarks
    states: dict[type, Any]
    scopes: list[Scope] = field(default_factory=lambda: [Scope()])
    allocations: dict[int, Allocation] = field(default_factory=dict)
    effects: HostEffects = field(default_factory=HostEffects)
    origin: Origin | None = None  # of the operation whose nodes are being added
    shared_origins: dict[str, Origin] | None = None  # see `one_operation`
    module: str = ""
    modes: CellType | None = None  # holds the open `Mode`s, once there has been one
    watchers: list[Callable[[Node], None]] = field(default_factory=list)  # told of each node
    reviews: dict[Any, Any] = field(default_factory=dict)  # called with the finished body
    node_count: int = 0

    @property
    def scope(self) -> Scope:
        return self.scopes[-1]

    def scopes_since(self, moment: int) -> list[Scope]:
        return [scope for scope in self.scopes if scope.start > moment]

    def new_origin(self, name: str = "") -> Origin:
        modes = () if self.modes is None else self.modes.cell_contents
        if type(modes) is not tuple or not all(type(mode) is Mode for mode in modes):
            refuse(
                "Whether a block such as `no_grad` is open here depends on array values.",
                "Use it in a plain `with` statement, or as a decorator.",
            )
        origin = Origin(self.place.location, name, self.module, modes)
        if name and self.shared_origins is not None:
            return self.shared_origins.setdefault(name, origin)
        return origin

    @contextmanager
    def one_operation(self) -> Iterator[None]:
        """The versions of a call for each option of its arguments are one operation to users."""
        outer = self.shared_origins
        self.shared_origins = {} if outer is None else outer
        try:
            yield
        finally:
            self.shared_origins = outer

    def make(self, op: Op, operands: list[Value], *regions: Region, **attributes: Any) -> Node:
        origin = self.origin or self.new_origin()
        return make_node(op, operands, origin, regions, **attributes)

    def append(self, node: Node) -> Node:
        self.node_count += 1
        if self.node_count > limits.OPERATIONS:
            refuse(
                f"The program has grown past {limits.OPERATIONS:,} operations.",
                "Loops over Python collections are unrolled: loop over an array or a range.",
            )
        for watch in self.watchers:
            watch(node)
        watchers = [scope.on_raising_node for scope in self.scopes if scope.on_raising_node]
        if watchers and node.op.raises(node):
            for watcher in watchers:
                watcher()
        self.scope.region.nodes.append(node)
        return node


_CURRENT: ContextVar[Trace] = ContextVar("vitrify_trace")
current = _CURRENT.get


@contextmanager
def tracing(trace: Trace) -> Iterator[None]:
    token = _CURRENT.set(trace)
    try:
        yield
    finally:
        _CURRENT.reset(token)


def refuse(reason: str, way_out: str) -> NoReturn:
    raise Refusal(StagingError(reason, way_out, current().place.location))


_State = TypeVar("_State")


def state(cls: type[_State]) -> _State:
    """This trace's one instance of a class, which is made when it is first asked for."""
    states = current().states
    if cls not in states:
        states[cls] = cls()
    found: _State = states[cls]
    return found
