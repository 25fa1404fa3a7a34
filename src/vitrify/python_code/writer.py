"""A program's branches, loops and modes as Python statements. A subclass writes the other nodes.

    %1 = aten.relu(%x)              v1 = c0(v0)
    if(%2): ...               ->    if v2: ...
                                    del v1

Each variable is deleted after its last use, so memory is freed as early as in eager code.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from vitrify import ops
from vitrify.analysis.uses import used_by
from vitrify.ir import BOOL, Constant, Node, Region, ScalarType, Undefined, Value, by_mode
from vitrify.location import Location
from vitrify.python_code.expressions import inline_text
from vitrify.signature.namespace import Namespace

# CPython compiles no more than 20 nested loops and blocks, and 100 levels of indentation.
_MOST_BLOCKS, _MOST_LEVELS = 18, 95


class TooDeep(Exception):
    pass


class Writer:
    def __init__(self, names: Namespace) -> None:
        self.names = names
        self.variables: dict[Value, str] = {}
        self.lines: list[str] = []
        self.locations: list[Location | None] = []
        self.level = self.blocks = self.modes = 0
        self.numbers = itertools.count()

    def other(self, node: Node, operands: list[str]) -> None:
        """A node that has no regions, and is no plain arithmetic."""
        raise NotImplementedError

    def handler(self, error: Value, write: Callable[[], None]) -> None:
        """The body of an `except` block, which has the variable `error`."""
        self.line(f"{self.name(error)} = error")
        write()

    def line(self, text: str, where: Location | None = None) -> None:
        self.lines.append("    " * self.level + text)
        self.locations.append(where)

    @contextlib.contextmanager
    def block(self, header: str, where: Location | None = None, counts: int = 1) -> Iterator[None]:
        self.line(f"{header}:", where)
        self.level, self.blocks, before = self.level + 1, self.blocks + counts, len(self.lines)
        if self.level > _MOST_LEVELS or self.blocks > _MOST_BLOCKS:
            raise TooDeep
        yield
        if len(self.lines) == before:
            self.line("pass")
        self.level, self.blocks = self.level - 1, self.blocks - counts

    def name(self, value: Value) -> str:
        if isinstance(value, Constant):
            return self.names.name_of(value.value)
        if isinstance(value, Undefined):
            is_scalar = isinstance(kind := value.type, ScalarType)
            return self.names.name_of(getattr(kind, "python_class")(0) if is_scalar else None)  # noqa: B009
        if value not in self.variables:
            self.variables[value] = f"v{next(self.numbers)}"
        return self.variables[value]

    def listed(self, values: Iterable[Value]) -> str:
        return "".join(f"{self.name(value)}, " for value in values)

    def assign(self, targets: Sequence[Value], values: Sequence[Value]) -> None:
        if targets:
            self.line(f"{self.listed(targets)}= {self.listed(values)}")

    def region(self, region: Region, finish: Callable[[list[Value]], None]) -> None:
        """`finish` writes the lines that hand on the region's results."""
        made = {value: node for node in region.nodes for value in node.results}
        last_uses = made | {v: node for node in region.nodes for v in used_by(node) if v in made}
        freed: dict[Node | None, list[Value]] = {}
        for value, node in last_uses.items():
            if not isinstance(value.type, ScalarType):
                freed.setdefault(None if value in (region.results or ()) else node, []).append(
                    value
                )
        self.nodes(region.nodes, freed)
        if region.results is not None:
            finish(region.results)
            self.free(freed.get(None, ()))

    def free(self, values: Sequence[Value]) -> None:
        if values:
            self.line(f"del {self.listed(values)}")

    def nodes(self, nodes: list[Node], freed: dict[Node | None, list[Value]]) -> None:
        for mode, run in by_mode(nodes, self.modes):
            if mode is None:
                for node in run:
                    self.node(node)
                    self.free(freed.get(node, ()))
                continue
            self.modes += 1
            manager, args = map(self.names.name_of, (mode.manager, mode.args))
            with self.block(f"with {manager}(*{args})"):
                self.nodes(run, freed)
            self.modes -= 1

    def node(self, node: Node) -> None:
        operands = list(map(self.name, node.operands))
        if node.op is ops.IF:
            self.branches(node, (f"if {operands[0]}", "else"))
        elif node.op is ops.TRY:
            self.branches(node, ("try", "except BaseException as error"))
        elif node.op in (ops.FOR, ops.WHILE):
            self.loop(node, operands)
        elif node.op is ops.RAISE:
            self.line(f"raise {operands[0]}")
        elif text := inline_text(node, operands):
            self.line(f"{self.name(node.result)} = {text}" if node.results else text, node.location)
        else:
            self.other(node, operands)

    def branches(self, node: Node, headers: tuple[str, str]) -> None:
        for header, region in zip(headers, node.regions, strict=True):
            write = functools.partial(
                self.region, region, functools.partial(self.assign, node.results)
            )
            with self.block(header, counts=2 * (node.op is ops.TRY)):
                if region.parameters:
                    self.handler(region.parameters[0], write)
                else:
                    write()

    def targets(self, node: Node) -> str:
        """What is written before a call of PyTorch's, to take its results."""
        outcome, results = node.attributes["call"].outcome, map(self.name, node.results)
        if not outcome.container:
            return "".join(f"{each} = " for each in results)
        return (
            f"[{', '.join('_' if x.type is None else next(results) for x in outcome.results)}] = "
        )

    def loop(self, node: Node, operands: list[str]) -> None:
        (body,) = node.regions
        is_counted = node.op is ops.FOR
        carried = body.parameters[is_counted:]
        header = "while True"
        if is_counted:
            header = f"for {self.name(body.parameters[0])} in range({', '.join(operands[:3])})"
        self.assign(carried, node.operands[3 * is_counted :])
        self.variables |= zip(node.results, map(self.name, carried), strict=False)
        go_on = Value(BOOL)

        def finish(results: list[Value]) -> None:
            self.assign([go_on, *carried], results)

        with self.block(header, node.location):
            self.region(body, finish)
            self.line(f"if not {self.name(go_on)}: break")
