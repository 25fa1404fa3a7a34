"""The user's functions that a program came from, found from the locations of its nodes."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from vitrify.analysis.kinds import LOOPS
from vitrify.errors import StagingError
from vitrify.ir import Graph, Node
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.location import Location
from vitrify.syntax.flatten import flatten_module
from vitrify.syntax.scopes import rebound_from_afar
from vitrify.syntax.source import SourceFile, source_versions
from vitrify.syntax.trees import deep_recursion, first_line

_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef
_COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Line(NamedTuple):
    file: str
    number: int

    @classmethod
    def of(cls, location: Location) -> Line:
        return cls(location.file, location.line)


def lines_of(node: Node) -> list[Line]:
    """The node's own line, then those of the calls that led to it."""
    return [Line.of(place) for place in node.location.outwards()] if node.location else []


@lazy_dataclass(frozen=True)
class Excerpt:
    """An outermost function with a line in the program, or a statement that holds a lambda."""

    file: SourceFile
    statement: ast.stmt

    @property
    def name(self) -> str:
        """With its class, since a model has many a `forward`."""
        classes = (part for part in self.file.tree.body if isinstance(part, ast.ClassDef))
        owner = "".join(f"{part.name}." for part in classes if self.statement in part.body)
        return owner + getattr(self.statement, "name", "<lambda>")

    def lines(self) -> list[tuple[Line, str]]:
        texts, indent = self.file.text.split("\n"), self.statement.col_offset
        numbers = _numbers(self.statement)
        return [(Line(self.file.filename, n), _dedented(texts[n - 1], indent)) for n in numbers]

    def span(self, first: ast.stmt | ast.expr, last: ast.stmt | ast.expr) -> set[Line]:
        numbers = range(first.lineno, (last.end_lineno or 0) + 1)
        return {Line(self.file.filename, number) for number in numbers}

    def flattened(self) -> list[tuple[Line, str]]:
        """Each line of the flattened code, with the line of the source that it came from."""
        module = ast.Module([self.statement], [])
        try:
            flat = flatten_module(
                module, self.file.filename, None, rebound_from_afar(self.file.tree)
            )
        except StagingError:
            return self.lines()
        with deep_recursion():
            text = ast.unparse(flat)
            pairs = zip(_statements(ast.parse(text)), _statements(flat), strict=True)
            came_from = {new.lineno: old.lineno for new, old in pairs}
        number, lines = first_line(self.statement), []
        for position, line in enumerate(text.split("\n"), 1):
            number = came_from.get(position, number)
            lines.append((Line(self.file.filename, number), line))
        return lines


def _dedented(text: str, indent: int) -> str:
    return text[indent:] if text[:indent].isspace() else text


def _statements(tree: ast.AST) -> Iterator[ast.stmt]:
    return (node for node in ast.walk(tree) if isinstance(node, ast.stmt))


def find_excerpts(graph: Graph) -> list[Excerpt]:
    """Callers before their callees."""
    lines = (line for node in graph.body.walk() for line in lines_of(node)[::-1])
    return excerpts_at(dict.fromkeys(lines))


def excerpts_at(lines: Collection[Line]) -> list[Excerpt]:
    """Source that cannot be read is left out."""
    files = {name: source_versions(name, None) for name in {line.file for line in lines}}
    numbers = {name: {line.number for line in lines if line.file == name} for name in files}
    found: dict[ast.stmt, Excerpt] = {}
    for line in lines:
        for file in files[line.file]:  # What came in a pickle is one file for each function.
            if statement := _outermost(file.tree, line.number, numbers[line.file]):
                found.setdefault(statement, Excerpt(file, statement))
                break
    return list(found.values())


def _outermost(owner: ast.AST, number: int, used: set[int]) -> ast.stmt | None:
    for part in ast.iter_child_nodes(owner):
        if isinstance(part, ast.stmt) and number in _numbers(part):
            is_shown = isinstance(part, _FUNCTIONS) and not _only_defines(part, used)
            return part if is_shown else _outermost(part, number, used) or part
    return None


def _only_defines(function: ast.stmt, used: set[int]) -> bool:
    """As a factory does, whose own text is not the program's."""
    inner = (x for x in ast.walk(function) if x is not function and isinstance(x, _FUNCTIONS))
    return not used.intersection(_numbers(function)).difference(*map(_numbers, inner))


def _numbers(statement: ast.stmt) -> range:
    return range(first_line(statement), (statement.end_lineno or 0) + 1)


def unrolled_loops(graph: Graph, excerpts: list[Excerpt]) -> set[Line]:
    """The loops in the source whose bodies left nodes in the program, but in no loop of theirs."""
    used = {line for node in graph.body.walk() for line in lines_of(node)}
    loops: defaultdict[Line, list[Node]] = defaultdict(list)
    for node in graph.body.walk():
        for line in lines_of(node) if node.op in LOOPS else ():
            loops[line].append(node)

    def is_staged(header: set[Line], body: set[Line]) -> bool:
        for loop in (loop for line in header for loop in loops[line]):
            # A loop in a generator stands for the loop that takes its items.
            inside = (line for inner in loop.regions[0].walk() for line in lines_of(inner)[:1])
            if lines_of(loop)[0] in header or not body.isdisjoint(inside):
                return True
        return False

    unrolled = set()
    for excerpt in excerpts:
        for header, body in _loops_in(excerpt):
            if body & used and not is_staged(header, body):
                unrolled.add(min(header))
    return unrolled


def _loops_in(excerpt: Excerpt) -> Iterator[tuple[set[Line], set[Line]]]:
    """The lines of each loop's header, and those of its body."""
    span = excerpt.span
    for node in ast.walk(excerpt.statement):
        if isinstance(node, ast.For | ast.While):
            subject = node.iter if isinstance(node, ast.For) else node.test
            yield span(node, subject), span(node.body[0], node.body[-1])
        elif isinstance(node, _COMPREHENSIONS):
            yield span(node, node), span(node, node)
