"""Typed SSA with nested regions.

A region sees every value that its enclosing regions defined before it. Arrays and lists are
references, as in Python, so the order of nodes matters wherever their effects say so.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import field
from typing import Any

from vitrify.ir.types import OBJECT, Type, type_of
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.location import Location


class Value:
    """A node's result or a region's parameter. Values compare by identity."""

    __slots__ = ("name", "producer", "type")

    def __init__(self, type: Type, producer: Node | None = None, name: str = "") -> None:
        self.type = type
        self.producer = producer
        self.name = name

    def __repr__(self) -> str:
        return f"<{self.name or 'value'}: {self.type}>"


class Constant(Value):
    """A scalar or an object that is the same on every run. It is visible in every region."""

    __slots__ = ("value",)

    def __init__(self, value: Any, type: Type | None = None) -> None:
        super().__init__(type or type_of(value))
        self.value = value

    @classmethod
    def object(cls, value: Any) -> Constant:
        return cls(value, OBJECT)


class Undefined(Value):
    """Fills a region's operand or result on a path that never looks at it."""

    __slots__ = ()


class Effect(enum.Flag):
    NONE = 0
    READS = enum.auto()  # the elements of its array and list operands
    WRITES = enum.auto()  # the elements of its first operand
    ALIASES = enum.auto()  # its result may share memory with its first operand
    HOST = enum.auto()  # runs Python code, which may read or write anything it can reach


def _never(node: Node) -> bool:
    return False


@lazy_dataclass(frozen=True, eq=False)
class Op:
    """One primitive.

    `infer` takes the operands as values and the attributes by keyword (and `regions`, if the node
    has any), and gives the result type or a tuple of them. It raises TypeError for an ill-formed
    node. Sizes that do not fit are no such thing: they raise when the node runs.

    `reference` takes run-time values the same way and defines what the op means. `raises` says
    whether a node could raise, running out of memory aside.
    """

    name: str
    infer: Callable[..., Type | tuple[Type, ...]]
    reference: Callable[..., Any]
    effects: Effect = Effect.NONE
    raises: Callable[[Node], bool] = _never

    def __repr__(self) -> str:
        return f"<op {self.name}>"


@lazy_dataclass(frozen=True, eq=False, slots=True)
class Mode:
    """One `with manager(*args):` block that changes how a library's ops run."""

    manager: Callable[..., Any]
    args: tuple[Any, ...] = ()

    def __repr__(self) -> str:
        return f"{self.manager.__name__}({', '.join(map(repr, self.args))})"


@lazy_dataclass(frozen=True, eq=False, slots=True)
class Origin:
    """One operation in the user's source, shared by all the nodes it is composed from.

    `name` is the operation as users know it (`mean`), or empty for the compiler's own glue.
    `module` is the path of the PyTorch module that it ran in, and `modes` are the blocks such as
    `no_grad` that were open, outermost first.
    """

    location: Location | None
    name: str = ""
    module: str = ""
    modes: tuple[Mode, ...] = ()


@lazy_dataclass(eq=False, slots=True)
class Node:
    op: Op
    operands: list[Value]
    attributes: dict[str, Any]
    regions: list[Region]
    origin: Origin
    results: list[Value] = field(default_factory=list)

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def location(self) -> Location | None:
        return self.origin.location

    def infer(self) -> tuple[Type, ...]:
        regions = {"regions": self.regions} if self.regions else {}
        types = self.op.infer(*self.operands, **self.attributes, **regions)
        return types if isinstance(types, tuple) else (types,)

    def __repr__(self) -> str:
        return f"<{self.op.name} at {self.location}>"


def by_mode(nodes: Iterable[Node], depth: int) -> Iterator[tuple[Mode | None, list[Node]]]:
    """Runs of nodes, each with the mode that they need besides the `depth` open ones, if any."""
    for modes, run in itertools.groupby(nodes, lambda node: node.origin.modes[depth : depth + 1]):
        yield (modes[0] if modes else None), list(run)


@lazy_dataclass(eq=False, slots=True)
class Region:
    """Nodes that run in order. `results` is None if the region always ends by raising."""

    parameters: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    results: list[Value] | None = None

    def walk(self) -> Iterator[Node]:
        """Every node at any depth, each before the nodes of its regions."""
        pending = [iter(self.nodes)]
        while pending:
            node = next(pending[-1], None)
            if node is None:
                pending.pop()
                continue
            yield node
            pending.extend(iter(region.nodes) for region in reversed(node.regions))


@lazy_dataclass(eq=False, slots=True)
class Graph:
    """A whole program: the parameters of `body` are its inputs."""

    name: str
    body: Region
