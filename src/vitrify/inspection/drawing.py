r"""Expressions as text, top-down or indented. Nothing recurses.

Subtrees are packed as closely as their outlines allow. An edge starts at its parent, and where
the subtrees need more room than that leaves, the right edge runs on to its child:

           Call                     Call
          /    \                   /    \_
    Ref(f)      data         Struct       Call
                             |           /
                             []    Ref(a)
"""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import field

from vitrify.inspection.expressions import Block, Call, Expression, Row
from vitrify.lazy_dataclasses import lazy_dataclass

# The least number of blank columns between two subtrees.
_GAP = 4


def draw(node: Expression) -> str:
    """The expression as a top-down tree in ASCII."""
    if not isinstance(node, Expression):
        raise TypeError(f"draw takes a node from vitrify.tree, not {type(node).__name__}")
    return _paint(_lay_out(node))


def draw_within(node: Expression, columns: int) -> str:
    """The drawing if it fits, and otherwise an indented tree."""
    figure = _lay_out(node)
    start, end = figure.extent()
    return _paint(figure) if end - start <= columns else "\n".join(_indented(node))


def width_of(text: str) -> int:
    """In the columns of a terminal."""
    if text.isascii():
        return len(text)
    spacing = (char for char in text if unicodedata.category(char) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing)


def _one_line(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


@lazy_dataclass(slots=True)
class _Figure:
    """Its top row starts at column 0. `parts` are texts and figures, each at a row and a column.

    `outline` has the start and end of each row, less `shift`. The bottom row comes first, so that
    a parent can take over its tallest child's list and add to it.
    """

    parts: list[tuple[int, int, str | _Figure]] = field(default_factory=list)
    outline: list[tuple[int, int]] = field(default_factory=list)
    shift: int = 0

    def span(self, row: int) -> tuple[int, int]:
        start, end = self.outline[-1 - row]
        return start + self.shift, end + self.shift

    def extent(self) -> tuple[int, int]:
        starts, ends = zip(*self.outline, strict=True)
        return min(starts) + self.shift, max(ends) + self.shift

    def clearance(self, other: _Figure, least: int, first_row: int) -> int:
        """The column, from `least` on, at which `other` can stand to the right of this figure."""
        shared = range(first_row, min(len(self.outline), len(other.outline)))
        return max([least, *(self.span(row)[1] + _GAP - other.span(row)[0] for row in shared)])

    def add(self, other: _Figure, column: int) -> None:
        """Put `other` on the top row. Its outline is used up."""
        self.parts.append((0, column, other))
        shorter, shift = other.outline, other.shift + column
        if len(shorter) > len(self.outline):
            self.outline, self.shift, shorter, shift = shorter, shift, self.outline, self.shift
        for depth, (start, end) in enumerate(reversed(shorter), 1):
            old_start, old_end = self.outline[-depth]
            moved = shift - self.shift
            self.outline[-depth] = min(old_start, start + moved), max(old_end, end + moved)

    def append(self, text: str) -> None:
        self.add(_text(text), self.span(0)[1])

    def under(self, text: str, column: int) -> _Figure:
        """This figure, moved right by `column`, with a row of text on top."""
        shift = self.shift + column
        self.outline.append((-shift, width_of(text) - shift))
        return _Figure([(0, 0, text), (1, column, self)], self.outline, shift)


def _text(text: str) -> _Figure:
    return _Figure([(0, 0, text)], [(0, width_of(text))])


def _lay_out(root: Expression) -> _Figure:
    order: list[Expression | Row] = []
    pending: list[Expression | Row] = [root]
    while pending:
        order.append(pending.pop())
        pending += _children(order[-1])
    figures: list[_Figure] = []
    for item in reversed(order):
        first = len(figures) - len(_children(item))
        below = figures[first:]
        figures[first:] = [_row(item, below) if isinstance(item, Row) else _node(item, below)]
    return figures[0]


def _children(item: Expression | Row) -> tuple[Expression | Row, ...]:
    return tuple(node for _, node in item) if isinstance(item, Row) else item.branches


def _row(row: Row, elements: list[_Figure]) -> _Figure:
    figure = _text("[")
    for position, ((name, _), element) in enumerate(zip(row, elements, strict=True)):
        if position:
            figure.append(", ")
        prefix = _prefix(name)
        column = figure.clearance(element, figure.span(0)[1] + width_of(prefix), first_row=1)
        figure.add(_text(prefix), column - width_of(prefix))
        figure.add(element, column)
    figure.append("]")
    return figure


def _prefix(name: str | None) -> str:
    return f"{_one_line(name)}=" if name else ""


def _node(node: Expression, below: list[_Figure]) -> _Figure:
    label = _one_line(node.label)
    if not below:
        return _text(label)
    left, *others = below
    if not isinstance(node, Call | Block):
        return left.under("|", 0).under(label, 0)
    left_end, edges = left.span(0)[1], "/"
    for right in others:
        edges += " " * len(label) + "\\"
        column = left.clearance(right, left_end + len(edges), first_row=0)
        edges = edges.ljust(column - left_end, "_")
        left.add(right, column)
    return left.under(edges, -left_end).under(label, -1)


def _paint(figure: _Figure) -> str:
    rows: defaultdict[int, list[tuple[int, str]]] = defaultdict(list)
    pending: list[tuple[int, int, str | _Figure]] = [(0, -figure.extent()[0], figure)]
    while pending:
        row, column, part = pending.pop()
        if isinstance(part, str):
            rows[row].append((column, part))
        else:
            pending += [(row + down, column + right, inner) for down, right, inner in part.parts]
    lines = []
    for row in range(len(rows)):
        pieces, end = [], 0
        for column, text in sorted(rows[row]):
            pieces += [" " * (column - end), text]
            end = column + width_of(text)
        lines.append("".join(pieces))
    return "\n".join(lines)


def _indented(root: Expression) -> Iterator[str]:
    pending: list[tuple[str, str, str | None, Expression]] = [("", "", None, root)]
    while pending:
        lead, indent, name, node = pending.pop()
        label, children = _summary(node)
        yield f"{lead}{_prefix(name)}{_one_line(label)}"
        for position, (key, child) in enumerate(reversed(children)):
            edge, trunk = ("|- ", "|  ") if position else ("`- ", "   ")
            pending.append((indent + edge, indent + trunk, key, child))


def _summary(node: Expression) -> tuple[str, list[tuple[str | None, Expression]]]:
    """To save depth, a call takes in a plain function's name and its arguments' `Struct`."""
    label, branches = node.label, list(node.branches)
    if isinstance(node, Call) and not node.function.branches:
        label = f"Call {node.function.label}"
        inside = node.argument.branches if node.argument else ()
        is_struct = len(inside) == 1 and isinstance(inside[0], Row)
        branches = list(inside) if is_struct else branches[1:]
    rows = (branch if isinstance(branch, Row) else [(None, branch)] for branch in branches)
    return label, [element for row in rows for element in row]
