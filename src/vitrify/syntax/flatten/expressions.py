"""Expressions without branches, evaluated in CPython's order.

An operand stays in its place unless a later operand needs statements. Then whatever CPython has
done with it by that time (read it, unpacked it, formatted it) is done first:

    [*a, a.pop()]        unpacked_var = (*a,)
                         pop_var = a.pop()
                         [*unpacked_var, pop_var]
"""

from __future__ import annotations

import abc
import ast
import re
import sys
from collections.abc import Sequence
from typing import Any

from vitrify.syntax import scopes
from vitrify.syntax.flatten import shapes
from vitrify.syntax.flatten.emitter import Emitter, Job, Owner
from vitrify.syntax.flatten.names import Namer, hint_for
from vitrify.syntax.patterns import STAGING_BUILTINS_NAME
from vitrify.syntax.trees import assign, load, located, replaced

_PERCENT_FIELD = re.compile(r"%(?:%|([-+ #0]*)(\d{0,2})(?:\.(\d{0,2}))?([sra]))")


class Expressions(Emitter):
    def __init__(self, job: Job, owner: Owner, namer: Namer) -> None:
        super().__init__(job, owner, namer)
        self.containers: set[str] = set()
        """Temporaries that hold a plain list or set, whose methods can be looked up at any time."""

    @abc.abstractmethod
    def branching(self, node: ast.expr) -> ast.expr: ...

    @abc.abstractmethod
    def comprehension(self, node: scopes.Comprehension) -> ast.expr: ...

    @abc.abstractmethod
    def lambda_(self, node: ast.Lambda) -> ast.expr: ...

    def atom(self, node: ast.expr) -> ast.expr:
        """Emit all the work of `node`, and return a name or constant for its value."""
        flat = self.operation(node)
        return flat if self.is_atom(flat) else self.named(flat, hint_for(node))

    def is_atom(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name | ast.Constant) if self.staging else shapes.is_atom(node)

    def header(self, node: ast.expr) -> ast.expr:
        """The flat form of what follows a keyword such as `if`, `in`, `return` or `yield`."""
        return self.atom(node) if self.staging else self.operation(node)

    def operation(self, node: ast.expr) -> ast.expr:
        """Emit all but the last operation of `node`, and return that one, with atomic operands."""
        if shapes.is_branching(node):
            return self.branching(node)
        if isinstance(node, scopes.Comprehension):
            return self.comprehension(node)
        match node:
            case ast.Name("__debug__") if self.staging:
                return located(ast.Constant(__debug__), node)
            case ast.Name() | ast.Constant() | ast.Yield(None):
                return node
            case ast.UnaryOp(op, ast.Constant(value)) if self.staging and shapes.is_literal(node):
                number: Any = value
                return located(ast.Constant(-number if isinstance(op, ast.USub) else +number), node)
            case ast.UnaryOp(operand=operand):
                return replaced(node, operand=self.atom(operand))
            case ast.BinOp(left, _, right):
                if text := _percent_as_fstring(node):
                    return self.operation(text)
                left, right = self.operands([left, right])
                return replaced(node, left=left, right=right)
            case ast.Compare(left, _, [right]):
                left, right = self.operands([left, right])
                return replaced(node, left=left, comparators=[right])
            case ast.Attribute(owner):
                return replaced(node, value=self.atom(owner))
            case ast.Subscript():
                return self.subscript(node)
            case ast.Call():
                return self.call(node)
            case ast.Set(items) if any(isinstance(item, ast.Starred) for item in items[:-1]):
                return self.growing_set(node)
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                return replaced(node, elts=self.operands(items))
            case ast.Dict():
                return self.dictionary(node)
            case ast.JoinedStr(pieces):
                return replaced(node, values=self.operands(pieces))
            case ast.Yield(ast.expr() as inner) | ast.YieldFrom(inner) | ast.Await(inner):
                return replaced(node, value=self.header(inner))
            case ast.NamedExpr():
                return self.walrus(node)
            case ast.Lambda():
                return self.lambda_(node)
            case _ if shapes.is_template(node):
                return self.operation(_template_as_calls(node))
        raise SyntaxError(f"cannot flatten {type(node).__name__}", (None, node.lineno, 1, None))

    def operands(self, nodes: Sequence[Any], callee: bool = False) -> list[Any]:
        """Flatten, left to right, the operands of one operation. The first may be its `callee`."""
        parts = []
        for index, node in enumerate(nodes):
            with self.collecting() as work:
                flat = self.callee(node) if callee and index == 0 else self.operand(node)
            parts.append((work, flat))
        last_busy = max((index for index, (work, _) in enumerate(parts) if work), default=0)
        results = []
        for index, (work, flat) in enumerate(parts):
            self.out.extend(work)
            if index < last_busy:
                is_callee = callee and index == 0
                flat = self.settled_callee(flat, nodes[1:]) if is_callee else self.settled(flat)
            results.append(flat)
        return results

    def operand(self, node: Any) -> Any:
        """An atom, or a part that cannot stand alone (`*a`, `k=v`, `i:j`, `{x!r}`) over atoms."""
        match node:
            case None:
                return None
            case ast.Starred(value) | ast.keyword(value=value):
                return replaced(node, value=self.atom(value))
            case ast.Slice(lower, upper, step):
                lower, upper, step = self.operands([lower, upper, step])
                return replaced(node, lower=lower, upper=upper, step=step)
            case ast.FormattedValue():
                return self.field(node)
        return self.atom(node)

    def settled(self, flat: Any) -> Any:
        """The same operand, in a form that later statements cannot affect."""
        match flat:
            case ast.Name(name) if not self.is_stable(name) and name != STAGING_BUILTINS_NAME:
                return self.named(flat)
            case ast.Starred():
                items = located(ast.Tuple([flat], ast.Load()), flat)
                return replaced(flat, value=self.named(items, "unpacked"))
            case ast.keyword(None, value):
                entries = located(ast.Dict([None], [value]), flat)
                return replaced(flat, value=self.named(entries, "unpacked"))
            case ast.keyword(_, value):
                return replaced(flat, value=self.settled(value))
            case ast.Slice(lower, upper, step):
                lower, upper, step = map(self.settled, [lower, upper, step])
                return replaced(flat, lower=lower, upper=upper, step=step)
            case ast.Tuple(items):
                return replaced(flat, elts=[self.settled(item) for item in items])
            case ast.FormattedValue():
                text = self.named(located(ast.JoinedStr([flat]), flat))
                return located(ast.FormattedValue(text, -1, None), flat)
        return flat

    def callee(self, node: ast.expr) -> ast.expr:
        flat = self.operation(node)
        if self.is_atom(flat) or (isinstance(flat, ast.Attribute) and not self.staging):
            return flat
        return self.named(flat, hint_for(node), "_fn")

    def settled_callee(self, flat: ast.expr, arguments: Sequence[ast.AST]) -> ast.expr:
        if not isinstance(flat, ast.Name):
            return self.named(flat, suffix="_fn")
        if self.is_stable(flat.id):
            return flat
        # For people, a function from outside stays put unless the source shows it may be rebound.
        is_local = self.in_function and flat.id in self.scope.locals
        if self.staging or is_local or flat.id in self.job.rebound or shapes.suspends(arguments):
            return self.named(flat, suffix="_fn")
        return flat

    def call(self, node: ast.Call) -> ast.expr:
        match node:
            case ast.Call(ast.Attribute(ast.Name(name)), args) if name in self.containers:
                args = self.operands(args)
                return replaced(node, func=self.callee(node.func), args=args)
            case ast.Call(func, [ast.Starred(value) as star], keywords):
                # CPython unpacks a lone `*args` only after it has evaluated the keywords.
                func, value, *keywords = self.operands([func, value, *keywords], callee=True)
                args = [replaced(star, value=value)]
            case _:
                func, *rest = self.operands([node.func, *node.args, *node.keywords], callee=True)
                args, keywords = rest[: len(node.args)], rest[len(node.args) :]
        return replaced(node, func=func, args=args, keywords=keywords)

    def subscript(self, node: ast.Subscript) -> ast.Subscript:
        if isinstance(node.slice, ast.Tuple):
            owner, *items = self.operands([node.value, *node.slice.elts])
            return replaced(node, value=owner, slice=replaced(node.slice, elts=items))
        owner, index = self.operands([node.value, node.slice])
        return replaced(node, value=owner, slice=index)

    def dictionary(self, node: ast.Dict) -> ast.expr:
        parts: list[ast.AST | None] = []
        for key, value in zip(node.keys, node.values, strict=True):
            parts += [key, value if key else located(ast.keyword(None, value), value)]
        flat = self.operands(parts)
        values = [part.value if isinstance(part, ast.keyword) else part for part in flat[1::2]]
        return replaced(node, keys=flat[::2], values=values)

    def growing_set(self, node: ast.Set) -> ast.expr:
        """A set with `*items` in it, built as CPython does: its order depends on how it grew."""
        if shapes.is_flat(node):
            return replaced(node, elts=self.operands(node.elts))
        count = next(i for i, item in enumerate(node.elts) if isinstance(item, ast.Starred))
        start = replaced(node, elts=self.operands(node.elts[:count]))
        result = self.named(start if count else located(empty_set(), node))
        self.containers.add(result.id)
        for item in node.elts[count:]:
            method = "update" if isinstance(item, ast.Starred) else "add"
            self.statements([method_call(result.id, method, shapes.unstarred(item))])
        return result

    def field(self, node: ast.FormattedValue) -> ast.FormattedValue:
        value, conversion, spec = self.atom(node.value), node.conversion, node.format_spec
        if not isinstance(value, ast.Name):  # Python 3.11 restricts the quotes in a field
            value = self.named(value)
        if spec is None:
            return replaced(node, value=value)
        with self.collecting() as work:
            spec = self.operation(spec)
        if work and conversion != -1 and sys.version_info >= (3, 13):  # it converts first
            value, conversion = (
                self.settled(replaced(node, value=value, format_spec=None)).value,
                -1,
            )
        elif work:
            value = self.settled(value)
        self.out.extend(work)
        return replaced(node, value=value, conversion=conversion, format_spec=spec)

    def walrus(self, node: ast.NamedExpr) -> ast.expr:
        name = node.target.id
        if name in self.namer.made or (self.in_function and name in self.scope.locals):
            self.emit(assign(name, self.operation(node.value)), node)
            return located(load(name), node)
        value = self.atom(node.value)
        self.emit(assign(name, value), node)
        return value


def empty_set() -> ast.Set:
    """`{*()}`, which does not depend on what `set` means."""
    return ast.Set([ast.Starred(ast.Constant(()), ast.Load())])  # type: ignore[arg-type]


def method_call(owner: str, method: str, argument: ast.expr) -> ast.stmt:
    callee = ast.Attribute(load(owner), method, ast.Load())
    return located(ast.Expr(ast.Call(callee, [argument], [])), argument)


def _template_as_calls(node: Any) -> ast.expr:
    """`t"a{x!r:>3}"` as `Template("a", Interpolation(x, "x", "r", ">3"))`."""

    def call(name: str, *arguments: ast.expr) -> ast.expr:
        maker = ast.Attribute(load(STAGING_BUILTINS_NAME), name, ast.Load())
        return located(ast.Call(maker, list(arguments), []), node)

    def interpolation(piece: Any) -> ast.expr:
        conversion = ast.Constant(chr(piece.conversion) if piece.conversion > 0 else None)
        spec = piece.format_spec or ast.Constant("")
        return call("Interpolation", piece.value, ast.Constant(piece.str), conversion, spec)

    pieces = (
        each if isinstance(each, ast.Constant) else interpolation(each) for each in node.values
    )
    return call("Template", *pieces)


def _percent_as_fstring(node: ast.BinOp) -> ast.expr | None:
    """`"%s %r" % (a, f())` as the f-string that CPython makes of it: `a` is formatted first."""
    match node:
        case ast.BinOp(ast.Constant(str(template)), ast.Mod(), ast.Tuple(items)):
            if all(map(shapes.is_atom, items[1:])) or "%" in _PERCENT_FIELD.sub("", template):
                return None
        case _:
            return None
    fields = [field for field in _PERCENT_FIELD.finditer(template) if field[4]]
    if len(fields) != len(items) or any(isinstance(item, ast.Starred) for item in items):
        return None

    pieces: list[ast.expr] = []
    position = 0
    for field, item in zip(fields, items, strict=True):
        flags, width, precision, conversion = field.groups()
        spec = width if "-" in flags or not width else f">{width}"
        spec += "" if precision is None else f".{precision or 0}"
        pieces.append(ast.Constant(template[position : field.start()].replace("%%", "%")))
        format_spec = ast.JoinedStr([ast.Constant(spec)]) if spec else None
        pieces.append(ast.FormattedValue(item, ord(conversion), format_spec))
        position = field.end()
    pieces.append(ast.Constant(template[position:].replace("%%", "%")))
    return located(ast.JoinedStr(pieces), node)
