"""A flattened tree as text, in which whatever flattening left alone is as the user wrote it.

Unchanged statements and headers are copied from the source. Every comment is kept: one inside or
after a statement that was rewritten moves to the line above.
"""

from __future__ import annotations

import ast
import io
import tokenize
from collections.abc import Sequence
from dataclasses import field
from typing import Any

from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.syntax.trees import deep_recursion, first_line, replaced

_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")
_LAYOUT_TOKENS = {tokenize.NL, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER}

Clause = ast.stmt | ast.ExceptHandler | ast.match_case


def splice(source: str, original: ast.Module, flat: Sequence[ast.stmt], lines: range) -> str:
    """The text of `flat`, which came from the `lines` of `source`, whose tree is `original`."""
    writer = _Writer(_Layout(source), original)
    with deep_recursion():
        writer.block(flat, "")
    return writer.text(lines)


@lazy_dataclass
class _Row:
    """A logical line of the source."""

    first: int
    last: int
    column: int
    keyword: str
    statements: list[ast.stmt] = field(default_factory=list)
    """Those that make up the row, not counting any after a colon."""


class _Layout:
    """Where the source has its logical lines, comments and strings."""

    def __init__(self, source: str) -> None:
        self.lines = ["", *source.removesuffix("\n").split("\n")]
        self.rows: dict[int, _Row] = {}
        self.comments: dict[int, str] = {}
        self.starts_in_string: set[int] = set()
        self.indent_step = ""
        row = None
        open_fstrings = []
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            (line, column), (end_line, _) = token.start, token.end
            kind = tokenize.tok_name[token.type]
            if kind == "FSTRING_START":
                open_fstrings.append(line)
            elif kind in ("STRING", "FSTRING_END"):
                start = line if kind == "STRING" else open_fstrings.pop()
                self.starts_in_string.update(range(start + 1, end_line + 1))
            elif kind == "INDENT":
                self.indent_step = self.indent_step or token.string

            if kind == "COMMENT":
                self.comments[line] = token.string
            elif kind == "NEWLINE" and row:
                row.last = line
                self.rows.update(dict.fromkeys(range(row.first, line + 1), row))
                row = None
            elif row is None and kind != "NEWLINE" and token.type not in _LAYOUT_TOKENS:
                row = _Row(line, line, column, token.string)

    def indent(self, row: _Row) -> str:
        return self.lines[row.first][: row.column].rpartition("\f")[2]

    def row_before(self, row: _Row) -> _Row | None:
        return next((self.rows[n] for n in range(row.first - 1, 0, -1) if n in self.rows), None)

    def moved(self, first: _Row, last: _Row, indent: str) -> list[str]:
        """The lines from `first` to `last`, at another indentation."""
        old = self.indent(first)
        lines = self.lines[first.first : last.last + 1]
        for index, text in enumerate(lines):
            if old != indent and text.strip() and first.first + index not in self.starts_in_string:
                lines[index] = indent + text.lstrip("\f").removeprefix(old)
        return lines


@lazy_dataclass(frozen=True)
class _Piece:
    lines: list[str]
    indent: str
    row: _Row | None
    """The row of the source that it came from."""
    copied: range = range(0)


class _Writer:
    def __init__(self, layout: _Layout, original: ast.Module) -> None:
        self.layout = layout
        self.pieces: list[_Piece] = []
        self.originals: dict[tuple[object, ...], Any] = {}
        waiting: list[tuple[Clause, _Row | None]] = [(node, None) for node in original.body[::-1]]
        while waiting:
            node, outer_row = waiting.pop()
            self.originals[_key(node)] = node
            row = self.row_of(node)
            if isinstance(node, ast.stmt) and row is not outer_row:
                row.statements.append(node)
            header = layout.rows[_place(node).lineno]
            for child in reversed([c for name in _BLOCKS for c in getattr(node, name, [])]):
                child_row = self.row_of(child)
                follows_colon = child_row.keyword in ("else", "finally") or child_row is header
                waiting.append((child, child_row if follows_colon else None))

    def row_of(self, node: Clause) -> _Row:
        line = first_line(node) if isinstance(node, ast.stmt) else _place(node).lineno
        return self.layout.rows[line]

    def block(self, statements: Sequence[ast.stmt], indent: str) -> None:
        position = 0
        while position < len(statements):
            statement = statements[position]
            row = self.row_of(statement)
            count = len(row.statements)
            if count and _same(row.statements, list(statements[position : position + count])):
                self.copy(row, self.layout.rows[row.statements[-1].end_lineno or 0], indent)
                position += count
                continue
            if hasattr(statement, "body") or hasattr(statement, "cases"):
                self.compound(statement, indent)
            else:
                self.pieces.append(_Piece([indent + ast.unparse(statement)], indent, row))
            position += 1

    def copy(self, first: _Row, last: _Row, indent: str, as_elif: bool = False) -> None:
        lines = self.layout.moved(first, last, indent)
        if first.keyword == "elif" and not as_elif:
            lines[0] = lines[0].replace("elif", "if", 1)
        self.pieces.append(_Piece(lines, indent, first, range(first.first, last.last + 1)))

    def compound(self, node: Any, indent: str, as_elif: bool = False, star: bool = False) -> None:
        original = self.originals.get(_key(node))
        self.header(node, original, indent, as_elif, star)
        inner = indent + self.step(original)
        for case in getattr(node, "cases", []):
            self.compound(case, inner)
        self.block(getattr(node, "body", []), inner)
        for handler in getattr(node, "handlers", []):
            self.compound(handler, indent, star=isinstance(node, ast.TryStar))
        match node:
            case ast.If(orelse=[ast.If() as rest]) if not self.is_written_as_if(rest):
                self.compound(rest, indent, as_elif=True)
                return
        for keyword, name in [("else", "orelse"), ("finally", "finalbody")]:
            if statements := getattr(node, name, []):
                self.bare_header(keyword, getattr(original, name, []), indent)
                self.block(statements, inner)

    def is_written_as_if(self, node: ast.If) -> bool:
        return _key(node) in self.originals and self.row_of(node).keyword == "if"

    def step(self, original: Any) -> str:
        """How much further the user indents the block of `original`."""
        step = ""
        if original is not None:
            outer = self.layout.indent(self.row_of(original))
            step = self.layout.indent(self.row_of(_first_child(original))).removeprefix(outer)
        return step or self.layout.indent_step or "    "

    def header(self, node: Any, original: Any, indent: str, as_elif: bool, star: bool) -> None:
        row = self.row_of(node)
        if original is not None and _same(_without_blocks(original), _without_blocks(node)):
            last = self.layout.rows[_place(original).lineno]
            if last is not self.row_of(_first_child(original)):
                self.copy(row, last, indent, as_elif)
                return
        text = ast.unparse(_without_blocks(node)).strip()
        if star:
            text = text.replace("except", "except*", 1)
        if as_elif:
            text = f"el{text}"
        lines = text.split("\n", len(getattr(node, "decorator_list", [])))
        self.pieces.append(_Piece([indent + line for line in lines], indent, row))

    def bare_header(self, keyword: str, original_block: list[ast.stmt], indent: str) -> None:
        """`else:` or `finally:`, with its comment."""
        first = self.row_of(original_block[0]) if original_block else None
        row = first and first.keyword not in (keyword, "elif") and self.layout.row_before(first)
        if row and row.keyword == keyword:
            self.copy(row, row, indent)
        else:
            self.pieces.append(_Piece([f"{indent}{keyword}:"], indent, None))

    def text(self, lines: range) -> str:
        """The pieces, with the comments and blank lines among `lines` that none of them has."""
        layout = self.layout
        copied = {number for piece in self.pieces for number in piece.copied}
        loose = [
            number
            for number in reversed(lines)
            if number not in copied and (number in layout.comments or number not in layout.rows)
        ]
        result: list[str] = []
        for piece in self.pieces:
            while piece.row and loose and loose[-1] <= piece.row.last:
                number = loose.pop()
                stays = number not in layout.rows and layout.indent(piece.row) == piece.indent
                if stays or number not in layout.comments:
                    result.append(layout.lines[number])
                else:
                    result.append(piece.indent + layout.comments[number])
            result += piece.lines
        result += [layout.lines[number] for number in reversed(loose)]
        return "".join(f"{line}\n" for line in result)


def _place(node: Clause) -> ast.stmt | ast.ExceptHandler | ast.pattern:
    return node.pattern if isinstance(node, ast.match_case) else node


def _key(node: Clause) -> tuple[object, ...]:
    return type(node), _place(node).lineno, _place(node).col_offset


def _first_child(node: Any) -> Any:
    return node.cases[0] if isinstance(node, ast.Match) else node.body[0]


def _without_blocks(node: Any) -> Any:
    return replaced(node, **{name: [] for name in _BLOCKS if hasattr(node, name)})


def _same(left: object, right: object) -> bool:
    """Whether two trees, or lists of them, are the same code."""
    waiting = [(left, right)]
    while waiting:
        one, other = waiting.pop()
        if one is other:
            continue
        if type(one) is not type(other):
            return False
        if isinstance(one, ast.AST):
            waiting += [(getattr(one, f, None), getattr(other, f, None)) for f in one._fields[::-1]]
        elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
            waiting += zip(one[::-1], other[::-1], strict=True)
        elif one != other:
            return False
    return True
