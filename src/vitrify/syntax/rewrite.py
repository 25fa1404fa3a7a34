"""From a function's code to code that stages it: find the source, flatten, desugar, add hooks.

The result takes the same arguments and closure, plus the free variables in `EXTRA_NAMES`. The
user's nested functions are left as they are, to be rewritten when they are called.
"""

from __future__ import annotations

import ast
import functools
import hashlib
import marshal
import sys
import weakref
from collections.abc import Callable
from pathlib import Path
from types import CodeType
from typing import Any

from vitrify import disk_cache
from vitrify.errors import StagingError
from vitrify.location import Location, is_installed
from vitrify.syntax import scopes
from vitrify.syntax.desugar import Desugarer
from vitrify.syntax.expression_hooks import ExpressionHooks
from vitrify.syntax.flatten import STAGING_BUILTINS_NAME, flatten_for_staging
from vitrify.syntax.liveness import Liveness, resumption_points
from vitrify.syntax.managers import Splitter
from vitrify.syntax.protocol import (
    FRAME,
    OPEN_FRAME,
    Scratch,
    assign,
    at,
    constant,
    load,
    method_call,
)
from vitrify.syntax.shared_state import Roles, find_roles, note_roles
from vitrify.syntax.source import Definition, compile_definition, find_definition, with_same_sets
from vitrify.syntax.statement_hooks import StatementHooks, strip_annotations
from vitrify.syntax.trees import deep_recursion, give_valid_ranges

EXTRA_NAMES = (OPEN_FRAME, STAGING_BUILTINS_NAME)
_WAY_OUT = "Mark the function with @vitrify.not_to_static, so that it stays Python."

_Rewritten = tuple[CodeType, Roles]

# By id, because code objects from different files can be equal.
_rewritten: dict[tuple[int, bool, bool], CodeType] = {}


def is_rewritten(code: CodeType) -> bool:
    return OPEN_FRAME in code.co_freevars or FRAME in code.co_freevars


def rewrite(
    code: CodeType,
    module_globals: dict[str, Any],
    as_manager: bool = False,
    resumable: bool = False,
) -> CodeType:
    """With `as_manager`, a generator is split as `managers` says, which may raise `CannotSplit`.

    A `resumable` function tells its frame of each statement at which `resumption` can go on.
    """
    key = id(code), as_manager, resumable
    if key not in _rewritten:
        make = functools.partial(_rewrite, code, module_globals, as_manager, resumable)
        rewritten, roles = _kept(code, key[1:], make) if is_installed(code.co_filename) else make()
        note_roles(roles)
        _rewritten[key] = rewritten
        weakref.finalize(code, _rewritten.pop, key).atexit = False
    return _rewritten[key]


def _kept(code: CodeType, options: object, make: Callable[[], _Rewritten]) -> _Rewritten:
    """A model runs through a hundred functions of its packages, the same ones in each process."""
    try:
        text = marshal.dumps(code, 2).hex()  # Later versions depend on reference counts.
    except ValueError:  # A package has put objects among its constants.
        return make()
    key = f"{_own_version()} {options} {text}"
    found, roles = marshal.loads(disk_cache.cached(key, lambda: marshal.dumps(make())))
    return with_same_sets(found, code), roles


@functools.cache
def _own_version() -> str:
    files = sorted(Path(__file__).parent.rglob("*.py"))
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
    return f"{sys.version} {sys.flags.optimize} {digest}"


def _rewrite(
    code: CodeType, module_globals: dict[str, Any], as_manager: bool, resumable: bool
) -> _Rewritten:
    definition = find_definition(code, module_globals)
    roles = find_roles(definition.node, code.co_filename)
    function, synthetic = flat_function(code, definition)
    users = {*code.co_varnames, *code.co_cellvars}
    rewriter = _Rewriter(start_of(code), definition.class_name, synthetic, users)
    if as_manager:
        splitter = Splitter(rewriter.scratch)
        splitter.function(function)
        synthetic.add(splitter.leave)
    with deep_recursion():
        rewriter.function(function, set(code.co_freevars), resumable)
        give_valid_ranges(function)
    try:
        return compile_definition(function, definition, code, EXTRA_NAMES), roles
    except SyntaxError as error:
        reason = f"The function cannot be rewritten: {error.msg}."
        raise StagingError(reason, _WAY_OUT, start_of(code)) from None


class _Rewriter:
    def __init__(
        self, where: Location, class_name: str | None, synthetic: set[str], users: set[str]
    ) -> None:
        self.where, self.class_name, self.synthetic = where, class_name, synthetic
        self.users, self.scratch = users, Scratch()

    def function(self, node: ast.FunctionDef, enclosing: set[str], resumable: bool = False) -> None:
        """Rewrite in place. `enclosing` are the (mangled) variables of the functions around it."""
        node.body = Desugarer(self.scratch, self.where).block(node.body)
        node.body.append(at(node.body[-1] if node.body else node, ast.Return(None)))
        # A `yield` that is never reached still makes a generator, and such code is dropped below.
        marker = [ast.Expr(ast.Yield())] if scopes.yields(node.body) else []
        scope = scopes.analyse_scope(node)
        mangled = ExpressionHooks(self.class_name, (), ()).mangled
        free = {name for name in scope.free | {"__class__"} if mangled(name) in enclosing}
        cells = scope.captured | free
        liveness = Liveness(node.body, frozenset(cells))
        own_variables = (
            scope.locals if resumable else scope.locals & liveness.across_regions
        ) - cells
        points = resumption_points(node.body) if resumable else {}
        hooks = ExpressionHooks(
            self.class_name, scope.locals - own_variables - cells, own_variables | cells
        )
        hooks.line, hooks.users = node.lineno, self.users & scope.locals

        def rewrite_nested(nested: ast.FunctionDef) -> None:
            if nested.name in self.synthetic:
                self.function(nested, enclosing | set(map(mangled, scope.locals)))

        parameters = scopes.parameters(node.args)
        start = self.parameter_stores(node.args, hooks, own_variables)
        statements = StatementHooks(hooks, liveness, self.scratch, cells, rewrite_nested, points)
        body = statements.block(node.body)
        description = (
            self.where.function,
            tuple(hooks.lines),
            tuple(sorted(map(mangled, own_variables))),
            tuple(sorted(map(mangled, free))),
        )
        receiver = load(parameters[0]) if "__class__" in free and parameters else constant(None)
        opening = ast.Call(load(OPEN_FRAME), [constant(description), _closure(cells), receiver], [])
        node.body = [
            *_declarations(scope, free, parameters),
            assign(FRAME, opening),
            *start,
            *body,
            ast.Return(method_call(FRAME, "result")),
            *marker,
        ]

    def parameter_stores(
        self, arguments: ast.arguments, hooks: ExpressionHooks, variables: frozenset[str]
    ) -> list[ast.stmt]:
        keywords = arguments.kwarg.arg if arguments.kwarg else None
        stores = []
        for name in scopes.parameters(arguments):
            if name == keywords:
                entries = ast.Starred(method_call(name, "items"), ast.Load())
                stores.append(hooks.write(name, hooks.hook("new_dict", entries)))
            elif name in variables:
                stores.append(hooks.write(name, load(name)))
        return stores


def _closure(names: frozenset[str]) -> ast.expr:
    """A lambda whose closure hands these variables' cells to the frame."""
    no_arguments = ast.arguments([], [], None, [], [], None, [])
    return ast.Lambda(no_arguments, ast.Tuple([load(name) for name in sorted(names)], ast.Load()))


def _declarations(scope: scopes.Scope, free: set[str], parameters: list[str]) -> list[ast.stmt]:
    """Keeps each name in its scope for nested functions, though hooks now do the assigning."""
    statements: list[ast.stmt] = []
    if scope.globals_declared:
        statements.append(ast.Global(sorted(scope.globals_declared)))
    if shared := scope.nonlocals_declared & free:
        statements.append(ast.Nonlocal(sorted(shared)))
    if unassigned := sorted(scope.captured.difference(parameters)):
        never: list[ast.stmt] = [assign(name, constant(None)) for name in unassigned]
        statements.append(ast.If(constant(False), never, []))
    return statements


def flat_function(code: CodeType, definition: Definition) -> tuple[ast.FunctionDef, set[str]]:
    """With the names of the nested functions that flattening made."""
    if isinstance(definition.node, ast.AsyncFunctionDef):
        raise StagingError("An `async def` cannot be compiled.", _WAY_OUT, start_of(code))
    flat = flatten_for_staging(definition.node)
    function = flat.function
    function.decorator_list, function.args.defaults = [], []
    function.args.kw_defaults = [None] * len(function.args.kwonlyargs)
    strip_annotations(function)
    return function, {nested.name for nested in flat.synthetic}


def start_of(code: CodeType) -> Location:
    return Location(code.co_filename, code.co_firstlineno, code.co_name)
