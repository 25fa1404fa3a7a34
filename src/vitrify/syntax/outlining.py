"""A function as plain Python, whose parts and callees may each be compiled by themselves.

    rows = load(path)                   rows = (sites[0].lift(load) if sites[0].on else load)(path)
    total = 0                           if sites[1].on and (part := sites[1].enter(cells)):
    for row in rows:           ->           total = part(rows)
        total += row.sum()              else:
                                            total = 0
                                            for row in rows: total += row.sum()

The statements on *open* lines stay where they are. Each run of others becomes a *part*: a function
from the variables that it reads to those that are read later. Its statements also stay, for when
the part turns out not to be worth calling. Variables that closures share, or that a handler may
read after the part has failed, go through cells.
"""

from __future__ import annotations

import ast
import copy
import dataclasses
import enum
import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator
from types import CodeType
from typing import Any, NamedTuple

from vitrify.errors import StagingError
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.syntax import scopes
from vitrify.syntax.flatten.shapes import is_dotted, reads_frame
from vitrify.syntax.protocol import ITSELF, MISSING, SITES, assign, at, constant, load
from vitrify.syntax.source import compile_definition, find_definition, note_definition
from vitrify.syntax.statement_hooks import strip_annotations
from vitrify.syntax.trees import (
    copy_tree,
    deep_recursion,
    function_def,
    give_valid_ranges,
    replaced,
    signature,
)
from vitrify.syntax.variable_flow import (
    exposed_in,
    leaves_its_loop,
    named_in_texts,
    reads_in,
    shared_for_later,
    writes_in,
)

Block = list[ast.stmt]
_PART, _GIVEN, _RESULTS = "__vitrify_part__", "__vitrify_given__", "__vitrify_results__"
_DESCRIBING = ("shape", "size", "ndim", "dtype", "T", "real", "imag")
_LOOPS = (ast.For, ast.While)
_STAY_IN_PLACE = (
    *(ast.Yield, ast.YieldFrom, ast.Await, ast.Global, ast.Nonlocal, ast.Import, ast.ImportFrom),
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef),
)


class Fate(enum.Enum):
    """What becomes of a site in the code."""

    KEPT = enum.auto()
    DROPPED = enum.auto()
    RECURSIVE = enum.auto()  # a call of `ITSELF[0]` goes straight to `ITSELF[1]`


class Site(NamedTuple):
    line: int
    last_line: int
    part: CodeType | None  # None for a call
    is_by_name: bool = False


class Outline:
    """With no open line, a function is cut at its loops, or else its statements are opened."""

    _fate_of: Callable[[int], Fate]
    _numbers: Iterator[int]

    def __init__(
        self,
        code: CodeType,
        module_globals: dict[str, Any],
        open_lines: Collection[int],
        keeps_all: bool,
    ) -> None:
        """With `keeps_all`, a callee looks into its frame, so no variable stays inside a part."""
        self.code, self.definition = code, find_definition(code, module_globals)
        node = self.definition.node
        if isinstance(node, ast.AsyncFunctionDef) or reads_frame(ast.walk(node)):
            raise StagingError("The function needs a frame of its own.")
        if isinstance(node, ast.Lambda):
            node = at(node, function_def("function", node.args, [at(node, ast.Return(node.body))]))
        self.open_lines = set(open_lines)
        self.released: set[ast.stmt] = set()  # from the open lines that they are on
        node = _SourcesTakenOut(self).visit(copy_tree(node))
        self.function, self.scope = node, scopes.analyse_scope(node)
        self.reads, self.writes = Counter(reads_in(node.body)), Counter(writes_in(node.body))
        own = [
            each for each in node.body if not hasattr(each, "is_glue") and not _is_docstring(each)
        ]
        self.named_in_texts = set(self.scope.locals) if keeps_all else named_in_texts(own)
        self.is_cut_at_loops = not any(map(self._has_open_line, own))
        has_loops = any(isinstance(each, _LOOPS) for each in own)
        self.opened = (
            set(own) if self.is_cut_at_loops and (len(own) < 2 or not has_loops) else set()
        )
        self.sites: list[Site] = []
        self._parts: dict[int, _Part] = {}

    def compile(self, fate_of: Callable[[int], Fate]) -> CodeType:
        """It has the free variables `SITES`, `MISSING` and `ITSELF` too."""
        own = copy.copy(self)  # Threads may do this at once.
        own._fate_of, own._numbers = fate_of, itertools.count()
        with deep_recursion():
            body = own._block(self.function.body, _Around(is_top=True))
            arguments = copy_tree(self.function.args)
            function = copy_tree(at(self.function, function_def("function", arguments, body)))
            strip_annotations(function)
            give_valid_ranges(function)
            return compile_definition(
                function, self.definition, self.code, (SITES, MISSING, ITSELF)
            )

    def _has_open_line(self, node: ast.stmt) -> bool:
        return node not in self.released and not self.open_lines.isdisjoint(_lines_of(node))

    def _is_open(self, node: ast.stmt) -> bool:
        if node in self.opened or hasattr(node, "is_glue") or self._has_open_line(node):
            return True
        inner = list(scopes.own_nodes([node]))
        names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        return (
            any(isinstance(each, _STAY_IN_PLACE) for each in inner)
            or any(
                isinstance(getattr(each, "ctx", None), ast.Del) and isinstance(each, ast.Name)
                for each in inner
            )
            or not names.isdisjoint(("super", "__class__"))
            or leaves_its_loop(node)
        )

    def _block(self, block: Block, around: _Around) -> Block:
        def group(node: ast.stmt) -> Hashable:
            is_alone = around.is_top and self.is_cut_at_loops and isinstance(node, _LOOPS)
            return None if self._is_open(node) else node if is_alone else True

        result: Block = []
        for kind, run in itertools.groupby(block, group):
            statements = list(run)
            if kind is None:
                result += (self._open(node, around) for node in statements)
            else:
                result += self._run(statements, around)
        return result

    def _open(self, node: Any, around: _Around) -> Any:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return node
        inside = _Around(
            is_in_loop=around.is_in_loop or isinstance(node, _LOOPS),
            is_guarded=around.is_guarded or isinstance(node, ast.Try | ast.TryStar | ast.With),
        )
        fields = {}
        for name, value in ast.iter_fields(node):
            items = value if isinstance(value, list) else [value]
            if items and isinstance(items[0], ast.stmt):
                fields[name] = self._block(items, inside)
            elif items and isinstance(items[0], ast.ExceptHandler | ast.match_case):
                fields[name] = [self._open(each, inside) for each in items]
            else:
                fields[name] = self._with_lifted_calls(value)
        return replaced(node, **fields)

    def _with_lifted_calls(self, node: Any) -> Any:
        if isinstance(node, list):
            return list(map(self._with_lifted_calls, node))
        if not isinstance(node, ast.AST) or isinstance(node, ast.Lambda | ast.pattern):
            return node
        fields = {name: self._with_lifted_calls(value) for name, value in ast.iter_fields(node)}
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") != "super":
            fields["func"] = at(node.func, self._lifted(fields["func"]))
        return replaced(node, **fields)

    def _lifted(self, callee: ast.expr) -> ast.expr:
        number = next(self._numbers)
        if number == len(self.sites):
            self.sites.append(
                Site(callee.lineno, callee.lineno, None, isinstance(callee, ast.Name))
            )
        match self._fate_of(number):
            case Fate.KEPT:
                lifted = _call(_of_site(number, "lift"), callee)
                is_short = is_dotted(callee)
                return ast.IfExp(_of_site(number, "on"), lifted, callee) if is_short else lifted
            case Fate.RECURSIVE:
                return ast.IfExp(_is(callee, _item(ITSELF, 0)), _item(ITSELF, 1), callee)
        return callee

    def _run(self, statements: Block, around: _Around) -> Block:
        if not _may_gain(statements):
            return statements
        number = next(self._numbers)
        if number == len(self.sites):
            self._parts[number] = part = self._part(statements, around)
            self.sites.append(Site(statements[0].lineno, statements[-1].end_lineno or 0, part.code))
        if self._fate_of(number) is not Fate.KEPT:
            return statements
        line = statements[0].lineno
        start = ast.Pass(lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)
        return [at(start, each) for each in self._parts[number].call(number, statements)]

    def _bound_before(self, line: int) -> set[str]:
        nodes = scopes.own_nodes(self.function.body)
        earlier = (each for each in nodes if getattr(each, "lineno", line) < line)
        bound = {name for each in earlier for name in scopes.names_bound_by(each)}
        return bound.union(scopes.parameters(self.function.args))

    def _part(self, statements: Block, around: _Around) -> _Part:
        scope, exposed = self.scope, exposed_in(statements)
        assigned = set(writes_in(statements))
        named = named_in_texts(statements) & self._bound_before(statements[0].lineno)
        exposed |= named
        elsewhere = set(self.reads - Counter(reads_in(statements)))
        elsewhere |= self.named_in_texts - named_in_texts(statements)
        elsewhere |= _owners_in(statements)
        wanted = assigned & (elsewhere | exposed if around.is_in_loop else elsewhere)
        others = elsewhere | set(self.writes - Counter(writes_in(statements)))
        is_private = set() if around.is_in_loop else assigned - others - exposed
        until = math.inf if around.is_in_loop else statements[-1].end_lineno or 0
        shared = set(shared_for_later(self.function.body, until)) & scope.locals
        cells = (shared - is_private) | (wanted & scope.locals if around.is_guarded else set())
        inputs, outputs = (sorted(each & scope.locals - cells) for each in (exposed, wanted))
        rebound = sorted(assigned & (cells | scope.nonlocals_declared))
        opening: Block = [ast.Global(sorted(scope.globals_declared))] * bool(scope.globals_declared)
        opening += [ast.Nonlocal(rebound)] * bool(rebound)
        # Also those that only a text names must be in the part's frame.
        kept: Block = [ast.Expr(load(name)) for name in sorted(named & cells)]
        opening += [ast.If(constant(False), kept, [])] * bool(kept)
        opening += (assign(name, load(MISSING)) for name in outputs if name not in inputs)
        ending = ast.Return(ast.Tuple([load(name) for name in (MISSING, *outputs)], ast.Load()))
        body = copy_tree(ast.Module(statements, [])).body
        returns = [each for each in scopes.own_nodes(body) if isinstance(each, ast.Return)]
        for each in returns:
            each.value = at(each, ast.Tuple([each.value or constant(None)], ast.Load()))
        for glue, place in [*((each, statements[0]) for each in opening), (ending, statements[-1])]:
            vars(at(place, glue))["is_glue"] = True
        node = at(
            statements[0], function_def("part", signature(*inputs), [*opening, *body, ending])
        )
        give_valid_ranges(node)
        definition = dataclasses.replace(self.definition, node=node)
        code = compile_definition(node, definition, self.code, (*sorted(cells), MISSING))
        note_definition(code, definition)
        own = {each.id for each in scopes.own_nodes(statements) if isinstance(each, ast.Name)}
        return _Part(code, inputs, outputs, bool(returns), sorted(own & cells - assigned))


def _owners_in(statements: Block) -> set[str]:
    """Variables that may have to outlive their last use: `guard = Lock()`, or `folder.name`."""
    nodes, read = list(scopes.own_nodes(statements)), set(reads_in(statements))
    called = {each.func for each in nodes if isinstance(each, ast.Call)}
    found: set[str] = set()
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], ast.Call()) if name not in read:
                found.add(name)
            case ast.Attribute(ast.Name(name), attribute) if node not in called:
                found |= set() if attribute in _DESCRIBING else {name}
    return found


class _SourcesTakenOut(ast.NodeTransformer):
    """If only `frame.to_numpy()` needs Python, the loop over it does not."""

    def __init__(self, outline: Outline) -> None:
        self.outline, self.is_inside = outline, False

    def visit_FunctionDef(self, node: ast.AST) -> ast.AST:
        if self.is_inside:
            return node
        self.is_inside = True
        return self.generic_visit(node)

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef

    def visit_For(self, node: ast.For) -> Any:
        self.generic_visit(node)
        lines = self.outline.open_lines
        rest = range(node.body[0].lineno, (node.end_lineno or 0) + 1)
        return self._with_source_first(node, node) if lines.isdisjoint(rest) else node

    def visit_Assign(self, node: ast.Assign | ast.Return) -> Any:
        value = node.value
        while isinstance(value, ast.Call) and is_dotted(value.func) and value.args:
            value = value.args[0]
        if not isinstance(value, ast.ListComp | ast.GeneratorExp):
            return node
        return self._with_source_first(node, value.generators[0])

    visit_Return = visit_Assign

    def _with_source_first(self, node: ast.stmt, loop: ast.For | ast.comprehension) -> Any:
        source = loop.iter
        is_from_object = isinstance(getattr(source, "func", source), ast.Attribute | ast.Subscript)
        if not is_from_object or source.lineno not in self.outline.open_lines:
            return node
        name = f"__vitrify_source_{len(self.outline.released)}__"
        self.outline.released.add(node)
        loop.iter = at(source, load(name))
        return [at(source, assign(name, source)), node]


@lazy_dataclass(frozen=True)
class _Around:
    is_top: bool = False
    is_in_loop: bool = False
    is_guarded: bool = False  # by something that may go on after an error


@lazy_dataclass(frozen=True)
class _Part:
    """It returns `(MISSING, *outputs)`, or `(value,)` for a `return` of the user's."""

    code: CodeType
    inputs: list[str]
    outputs: list[str]  # each is MISSING if the part has not assigned it
    returns: bool
    cells_read: list[str]  # In the part, an unbound one would raise another class of error.

    def call(self, number: int, statements: Block) -> Block:
        """The statements themselves run if an input is unbound, or the site says so."""
        given = assign(_GIVEN, ast.Tuple(list(map(load, self.inputs)), ast.Load()))
        cells = ast.Lambda(
            signature(), ast.Tuple(list(map(load, self.code.co_freevars)), ast.Load())
        )
        entered = assign(_PART, _call(_of_site(number, "enter"), cells))
        unbound = ast.ExceptHandler(_of_site(number, "unbound"), None, [ast.Pass()])
        reading = [*(ast.Expr(load(name)) for name in self.cells_read), given]
        attempt = ast.If(_of_site(number, "on"), [ast.Try(reading, [unbound], [entered], [])], [])
        called: Block = [
            assign(_RESULTS, _call(load(_PART), ast.Starred(load(_GIVEN), ast.Load())))
        ]
        if self.returns:
            called.append(_unless_missing(0, ast.Return(_item(_RESULTS, 0))))
        for index, name in enumerate(self.outputs, 1):
            called.append(_unless_missing(index, assign(name, _item(_RESULTS, index))))
        called.append(ast.Delete([ast.Name(name, ast.Del()) for name in (_RESULTS, _GIVEN)]))
        return [assign(_PART, constant(None)), attempt, ast.If(load(_PART), called, statements)]


def _item(name: str, index: int) -> ast.expr:
    return ast.Subscript(load(name), constant(index), ast.Load())


def _of_site(number: int, attribute: str) -> ast.expr:
    return ast.Attribute(_item(SITES, number), attribute, ast.Load())


def _call(function: ast.expr, argument: ast.expr) -> ast.expr:
    return ast.Call(function, [argument], [])


def _is(left: ast.expr, right: ast.expr) -> ast.expr:
    return ast.Compare(left, [ast.Is()], [right])


def _unless_missing(index: int, statement: ast.stmt) -> ast.stmt:
    return ast.If(_is(_item(_RESULTS, index), load(MISSING)), [ast.Pass()], [statement])


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _may_gain(statements: Block) -> bool:
    nodes = [each for statement in statements for each in ast.walk(statement)]
    has_more = any(isinstance(each, (*_LOOPS, ast.comprehension, ast.Call)) for each in nodes)
    return has_more or sum(isinstance(each, ast.BinOp | ast.AugAssign) for each in nodes) > 1


def _lines_of(node: ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or 0) + 1)
