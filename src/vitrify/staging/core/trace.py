"""The state of one attempt at staging, and the way nodes enter the program.

An attempt may find that it needed to know something sooner, such as that a loop must be unrolled.
It then records a fact and raises `Restart`; only the facts survive into the next attempt.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from types import CellType
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from vitrify import ops
from vitrify.errors import StagingError
from vitrify.ir import (
    OBJECT,
    Constant,
    Mode,
    Node,
    Op,
    Origin,
    Region,
    ScalarType,
    ShapedType,
    Type,
    Value,
    make_node,
)
from vitrify.location import Location
from vitrify.staging.core import limits
from vitrify.staging.core.library import Library
from vitrify.staging.core.values import Staged, now

if TYPE_CHECKING:
    from vitrify.signature.guards import Guards, Source
    from vitrify.staging.containers.item_shapes import ItemShape
    from vitrify.staging.core.heap import Birth, Contents

Site: TypeAlias = Hashable  # an operation in the source, with the calls that led to it


class Signal(BaseException):
    """Unwinds staging itself. No handler of the user's sees one."""


class Restart(Signal):
    pass


class Diverged(Signal):
    """The current region ends in a `raise`, so the rest of it is never reached."""


class Refusal(Signal):
    def __init__(self, error: StagingError) -> None:
        self.error = error


@dataclass
class ListUses:
    """What the attempts so far have done with the lists from one site."""

    stored: dict[Hashable, set[Any]] = field(default_factory=dict)  # types of numbers, by trip
    unrolled_before: int | None = None  # how many loops were, when the first item was stored


@dataclass
class Facts:
    unrolled: set[Site] = field(default_factory=set)
    peeled: set[Site] = field(default_factory=set)  # loops whose first iteration stands alone
    peeled_if_run: set[Site] = field(default_factory=set)  # the same, whatever their bounds
    growing_tuples: set[Site] = field(default_factory=set)  # loops that add to a tuple each time
    on_trial: dict[Site, bool] = field(default_factory=dict)  # unrolled by a guess; False: wrongly
    never_unrolled: set[Site] = field(default_factory=set)
    specialised: set[Hashable] = field(default_factory=set)  # an input's label, or (label, axis)
    asked_for: dict[Site, set[Hashable]] = field(default_factory=dict)  # to keep an object plain
    worn_out: frozenset[Hashable] = frozenset()  # inputs that were specialised too often
    staged_lists: dict[Site, ItemShape] = field(default_factory=dict)
    plain_lists: dict[Site, bool] = field(default_factory=dict)  # wanted plain; False: cannot be
    lists_by_trip: set[Site] = field(default_factory=set)  # of another type in each unrolled trip
    list_uses: dict[Site, ListUses] = field(default_factory=dict)
    flat_lists: set[Site] = field(default_factory=set)  # cannot be staged with mutable items
    late_attributes: dict[Site, tuple[str, ...]] = field(default_factory=dict)  # set in a region
    stepped: set[Site] = field(default_factory=set)  # iterators that no loop may take over
    first_items: set[Site] = field(default_factory=set)  # calls of `next` that end a generator
    saved_variables: set[Hashable] = field(default_factory=set)  # read after a `try` failed
    run_time: set[Hashable] = field(default_factory=set)  # sites, and ids of outside containers
    shared_cells: dict[Site, bool] = field(default_factory=dict)  # True: host code rebinds it
    host_managers: set[Any] = field(default_factory=set)  # generators that a `with` cannot stage
    host_functions: set[Any] = field(default_factory=set)  # library code that could not be staged


@dataclass(frozen=True, slots=True)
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


@dataclass(eq=False)
class Scope:
    """A region that is being staged, with the writes to undo when it ends."""

    condition: Value | None = None  # of the branch that this is an arm of
    loop: Site | None = None
    bounds: tuple[Value, ...] = ()
    on_raising_node: Callable[[], None] | None = None  # in a `try`: called before each one
    region: Region = field(default_factory=Region)
    start: int = field(default_factory=now)
    journal: dict[int, tuple[Any, Contents]] = field(default_factory=dict)
    possible: dict[Value, frozenset[int]] = field(default_factory=dict)  # options, by tag
    disturbed_after: Node | None = None  # the latest node that may change outside objects
    disturbed_throughout: bool = False
    live_reads: dict[Any, Any] = field(default_factory=dict)
    advanced_iterator: bool = False

    @property
    def is_conditional(self) -> bool:
        """Whether its code may run any other number of times than once, errors aside."""
        return self.condition is not None or self.loop is not None

    @property
    def is_disturbed(self) -> bool:
        return self.disturbed_throughout or self.disturbed_after is not None


@dataclass(eq=False)
class Trace:
    library: Library
    facts: Facts
    guards: Guards
    place: Place
    entry: Location | None  # where the function is defined, for what has no line of its own
    scopes: list[Scope] = field(default_factory=lambda: [Scope()])
    origin: Origin | None = None
    module: str = ""
    modes: CellType | None = None  # holds the open `Mode`s, once there has been one
    open_calls: list[tuple[Any, int]] = field(default_factory=list)  # code, and scopes before it
    notes: dict[Any, Any] = field(default_factory=dict)  # what rules remember
    on_read: list[Callable[[Any], None]] = field(default_factory=list)  # told of each value read
    watchers: list[Callable[[Node | None], None]] = field(default_factory=list)  # None: the end
    births: dict[int, Birth] = field(default_factory=dict)
    records: dict[int, tuple[Any, Source | None]] = field(default_factory=dict)  # rebuilt ones
    overlay: dict[Hashable, Any] = field(default_factory=dict)  # cells, for writes to outside
    written_types: dict[Hashable, Type] = field(default_factory=dict)  # by key of the overlay
    written_values: dict[Hashable, list[Any]] = field(default_factory=dict)  # likewise
    tests: dict[Value, tuple[Value, frozenset[int], frozenset[int]]] = field(default_factory=dict)
    loop_values: dict[Value, tuple[Scope, tuple[Value, ...]]] = field(default_factory=dict)
    list_sites: dict[Value, frozenset[Site]] = field(default_factory=dict)
    escaped_lists: dict[Site, set[Value]] = field(default_factory=dict)
    labels: dict[Value, str] = field(default_factory=dict)  # of values read from outside
    read_again: set[Value] = field(default_factory=set)  # from outside, after host code
    left_open: set[Hashable] = field(default_factory=set)  # sizes that no `InputSpec` gives
    texts: set[Value] = field(default_factory=set)  # strings made by pure host calls
    caught: set[Value] = field(default_factory=set)  # the exceptions that handlers receive
    handling: list[Any] = field(default_factory=list)  # the exceptions of the open handlers
    raised_at: dict[BaseException, Location | None] = field(default_factory=dict)
    warnings: dict[str, Location] = field(default_factory=dict)
    rehearsing: set[Any] = field(default_factory=set)  # cached functions being typed
    reviews: dict[Any, Any] = field(default_factory=dict)  # each is called with the finished body
    kept_facts: Facts | None = None  # while looking ahead, when `facts` is a copy that is dropped
    awaiting_stand_ins: dict[int, Any] = field(default_factory=dict)  # lists, when looking ahead
    returned_at: Location | None = None  # the outermost function's latest `return`
    served: Site = None  # the object whose keys or length staging is trying to know
    node_count: int = 0
    host_call_count: int = 0
    effect_count: int = 0  # of host calls that are not pure
    silences_warnings: bool = False  # the code has set how floating-point errors are reported
    ever_disturbed: bool = False
    stale: bool = False  # a fact was learned that this attempt did not start with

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
        return Origin(self.place.location, name, self.module, modes)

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


def eagerly(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Do what the user's code does. An exception from here is the user's, not the compiler's."""
    return function(*args, **kwargs)


def throw(error: BaseException) -> NoReturn:
    """Raise what the eager function would raise here."""
    handled = current().handling[-1:]
    if handled and isinstance(handled[0], BaseException) and handled[0] is not error:
        error.__context__ = handled[0]
    raise error


def operand(value: Any) -> Value:
    if isinstance(value, Value):
        return value
    return value.value if isinstance(value, Staged) else Constant(value)


def stage(value: Any) -> Staged:
    return value if isinstance(value, Staged) else current().library.wrap(operand(value))


def emit_all(op: Op, /, *operands: Any, **attributes: Any) -> list[Staged]:
    trace = current()
    node = trace.make(op, [operand(value) for value in operands], **attributes)
    results = _folded(node) or trace.append(node).results
    return [trace.library.wrap(result) for result in results]


def emit(op: Op, /, *operands: Any, **attributes: Any) -> Staged:
    (result,) = emit_all(op, *operands, **attributes)
    return result


def _folded(node: Node) -> list[Value] | None:
    if node.op is ops.SIZE:
        source = node.operands[0].type
        assert isinstance(source, ShapedType)
        size = source.shape[node.attributes["axis"]]
        return None if size is None else [Constant(size)]
    if node.op is not ops.CAST and node.op.name not in ops.ELEMENTWISE:
        return None
    known = [value.value for value in node.operands if isinstance(value, Constant)]
    if len(known) < len(node.operands):
        return None
    try:
        return [Constant(ops.evaluate(node, known)[0])]
    except (OverflowError, ValueError):
        return None  # It raises again when the program gets here.


def check(condition: Any, error: Callable[[str], Exception], message: str, *shown: Any) -> None:
    """Raise `error(message.format(*shown))` at run time unless the condition holds."""
    value = operand(condition)
    if not (isinstance(value, Constant) and value.value):
        emit_all(ops.CHECK, value, *shown, error=error, message=message)


def check_or_refuse(condition: Any, reason: str, way_out: str) -> None:
    refusal = partial(StagingError, way_out=way_out, location=current().place.location)
    check(condition, refusal, literal_message(reason))


def literal_message(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def compute(name: str, *operands: Any) -> Staged:
    """An elementwise op on operands that already share a dtype."""
    return emit(ops.ELEMENTWISE[name], *operands)


def converted(value: Any, target: Any) -> Value:
    """A value as `target`, which is its own type, a wider scalar type, or object."""
    source = operand(value)
    if target == OBJECT and source.type != OBJECT:
        if isinstance(source, Constant):
            return Constant.object(source.value)
        return emit(ops.BOX, source).value
    if isinstance(target, ScalarType) and source.type != target:
        return emit(ops.CAST, source, dtype=target.dtype, python=target.python).value
    return source
