"""The rules that every program obeys, before and after each pass."""

from __future__ import annotations

from vitrify.ir.nodes import Constant, Graph, Node, Region, Undefined, Value
from vitrify.ir.types import ArrayType, CellType, covers

_ON_CELLS = ("cell_get", "cell_set")


class InvalidProgram(Exception):
    """A program breaks a rule of the IR."""


def verify(graph: Graph) -> None:
    _Verifier().region(graph.body)


def always_raises(node: Node) -> bool:
    """Whether control never reaches the node after this one."""
    if node.op.name in ("if", "try", "while"):
        return all(region.results is None for region in node.regions)
    return node.op.name == "raise"


class _Verifier:
    def __init__(self) -> None:
        self.visible: set[Value] = set()
        self.defined: set[Value] = set()
        self.recursions: list[set[Value]] = []  # for each that is open, what is defined around it

    def region(self, region: Region) -> None:
        own = list(region.parameters)
        self.define(own)
        for node in region.nodes:
            self.node(node)
            self.define(node.results)
            own += node.results
        if any(map(always_raises, region.nodes[:-1])):
            raise InvalidProgram("a node follows one that always raises")
        if (region.results is None) != any(map(always_raises, region.nodes[-1:])):
            raise InvalidProgram("a region has results exactly if it does not end by raising")
        for result in region.results or ():
            self.use(result, "a region's results")
        self.visible.difference_update(own)

    def node(self, node: Node) -> None:
        for position, operand in enumerate(node.operands):
            self.use(operand, repr(node), may_be_cell=not position and node.op.name in _ON_CELLS)
            if isinstance(operand, Undefined) and not node.regions and node.op.name != "recurse":
                raise InvalidProgram(f"{node!r} computes on an undefined value")
        if node.op.name == "recurse" and node.attributes["level"] >= len(self.recursions):
            raise InvalidProgram(f"{node!r} is in no such recursion")
        is_recursion = node.op.name == "recursion"
        self.recursions += [set(self.visible)] * is_recursion
        for region in node.regions:
            self.region(region)
        del self.recursions[len(self.recursions) - is_recursion :]
        try:
            inferred = node.infer()
        except (TypeError, ValueError) as error:
            raise InvalidProgram(f"{node!r} is ill-formed: {error}") from error
        declared = [result.type for result in node.results]
        if len(declared) != len(inferred) or not all(map(covers, declared, inferred)):
            raise InvalidProgram(f"{node!r} declares {declared} but gives {inferred}")
        if any(result.producer is not node for result in node.results):
            raise InvalidProgram(f"a result of {node!r} names another producer")

    def define(self, values: list[Value]) -> None:
        for value in values:
            if value in self.defined:
                raise InvalidProgram(f"{value!r} is defined twice")
            self.defined.add(value)
            self.visible.add(value)

    def use(self, value: Value, user: str, may_be_cell: bool = False) -> None:
        if isinstance(value.type, CellType) and not (may_be_cell and value.producer):
            raise InvalidProgram(f"a cell is passed on at {user}")
        if isinstance(value.type, CellType) and any(value in each for each in self.recursions):
            raise InvalidProgram(f"a recursion uses a cell from outside it at {user}")
        if isinstance(value, Constant):
            if isinstance(value.type, ArrayType) or not value.type.accepts(value.value):
                raise InvalidProgram(f"{value.value!r} is no constant of type {value.type}")
        elif not isinstance(value, Undefined) and value not in self.visible:
            raise InvalidProgram(f"{value!r} is not in scope at {user}")
