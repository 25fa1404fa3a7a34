"""Comprehensions as loops, whose variables stay as private as they were.

    [f(v) for v in xs]        list_var = []
                              for v_1 in xs:
                                  f_var = f(v_1)
                                  list_var.append(f_var)

Where renaming is not enough (a generator expression, a closure over the variable, a class body),
the loop gets a function of its own.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterable, Iterator

from vitrify.syntax import scopes
from vitrify.syntax.flatten import shapes
from vitrify.syntax.flatten.conditions import Conditions
from vitrify.syntax.flatten.emitter import FunctionDef
from vitrify.syntax.flatten.expressions import empty_set, method_call
from vitrify.syntax.flatten.names import hint_for
from vitrify.syntax.trees import (
    assign,
    copy_tree,
    function_def,
    load,
    located,
    replaced,
    signature,
    store,
)


class Comprehensions(Conditions):
    def comprehension(self, node: scopes.Comprehension) -> ast.expr:
        if self._needs_own_scope(node):
            return self._in_own_function(node)
        variables = sorted(scopes.analyse_scope(node).locals)
        first = node.generators[0]
        iterable = self._first_iterable(first.iter)
        new_names = {name: self.optional_temporary(name, node, suffix="") for name in variables}
        node = copy_tree(_over(node, located(ast.Constant(None), node)))
        for part in _in_reach(scopes.inner_parts(node)):
            if isinstance(part, ast.Name):
                part.id = new_names.get(part.id, part.id)

        result = self.temporary(hint_for(node))
        key = self.optional_temporary("key", node) if _names_key(node) else None
        self.statements(self._filling(_over(node, iterable), result, key))
        return located(load(result), node)

    def iterable(self, node: ast.expr) -> ast.expr:
        if self.staging and isinstance(node, ast.Set) and all(map(shapes.is_literal, node.elts)):
            # CPython loops over a frozen copy. `with_same_sets` then puts in the function's own.
            constants = compile(f"for _ in {ast.unparse(node)}: pass", "", "exec").co_consts
            for frozen in (each for each in constants if type(each) is frozenset):
                return located(ast.Constant(frozen), node)  # type: ignore[arg-type]
        return self.header(node)

    def _first_iterable(self, node: ast.expr) -> ast.expr:
        """From Python 3.15 on, a comprehension's first loop has the set itself."""
        is_thawed = isinstance(node, ast.Set) and sys.version_info >= (3, 15)
        return self.atom(node) if is_thawed else self.iterable(node)

    def deferred(self, node: ast.expr, hint: str) -> ast.expr:
        """A call that evaluates `node`, for a place where no statement can go."""
        name = self.temporary(hint, "_fn")
        walruses = scopes.analyse_scope(ast.Module([ast.Expr(node)], [])).walrus_targets
        body = [*self._share(walruses, node), ast.Return(node)]
        self.helper_function(located(function_def(name, signature(), body), node), "")
        return located(ast.Call(load(name), [], []), node)

    def _needs_own_scope(self, node: scopes.Comprehension) -> bool:
        if isinstance(node, ast.GeneratorExp) or isinstance(self.owner, ast.ClassDef):
            return True
        parts = list(_in_reach(scopes.inner_parts(node)))
        # Before Python 3.12, `super()` in a comprehension does not see the method's frame.
        if shapes.reads_frame(parts) or (sys.version_info < (3, 12) and any(map(_is_super, parts))):
            return True
        if not self.staging and shapes.has_template(parts):
            return True
        scope = scopes.analyse_scope(node)
        variables = scope.locals
        if _reads_too_early(node, variables) or self._may_raise_name_error(scope.free):
            return True
        closures = [part for part in parts if isinstance(part, ast.Lambda | ast.GeneratorExp)]
        return any(variables & scopes.analyse_scope(closure).free for closure in closures)

    def _may_raise_name_error(self, free: Iterable[str]) -> bool:
        """Before Python 3.12, an unbound variable raises that here, and no `UnboundLocalError`."""
        if sys.version_info >= (3, 12) or not self.in_function:
            return False
        read = self.scope.locals.intersection(free)
        return any(name not in self.bound or name in self.scope.deleted for name in read)

    def _in_own_function(self, node: scopes.Comprehension) -> ast.expr:
        first = node.generators[0]
        iterable = self._first_iterable(first.iter)
        is_generator = isinstance(node, ast.GeneratorExp)
        if is_generator and not self.staging:
            if _is_bare_loop(node):
                return _over(node, iterable if self.is_atom(iterable) else self.named(iterable))
            iterable = self.named(self._started(iterable, first), "iterator")
        elif not self.is_atom(iterable):
            iterable = self.named(iterable)

        name = self.temporary(hint_for(node), "_fn")
        parameter = self.namer.new("items")
        body = self._share(scopes.analyse_scope(node).walrus_targets, node)
        inner = _over(node, located(load(parameter), first.iter))
        if isinstance(inner, ast.GeneratorExp):
            body += _loops(inner, [located(self._yielding(inner.elt), inner.elt)])
        else:
            result = self.namer.new(hint_for(node))
            key = self.namer.new("key") if _names_key(node) else None
            body += [*self._filling(self._with_explicit_super(inner), result, key)]
            body.append(ast.Return(load(result)))
        function: FunctionDef = located(function_def(name, signature(parameter), body), node)
        if shapes.is_async(node):
            function = ast.AsyncFunctionDef(**vars(function))
        self.helper_function(function, "<genexpr>" if is_generator else "")

        call = located(ast.Call(load(name), [iterable], []), node)
        if shapes.is_async(node) and not is_generator:
            return self.operation(located(ast.Await(call), node))
        return call

    def _yielding(self, element: ast.expr) -> ast.stmt:
        if not isinstance(element, ast.Starred):
            return ast.Expr(ast.Yield(element))
        item = self.namer.new("item")
        return ast.For(store(item), element.value, [ast.Expr(ast.Yield(load(item)))], [])

    def _started(self, iterable: ast.expr, loop: ast.comprehension) -> ast.expr:
        """`(item for item in iterable)`, which calls `__iter__` at once, and only once."""
        item = self.namer.new("item")
        bare = ast.comprehension(store(item), iterable, [], loop.is_async)
        return located(ast.GeneratorExp(load(item), [bare]), iterable)

    def _share(self, names: Iterable[str], origin: ast.expr) -> list[ast.stmt]:
        """Declarations that let a nested function assign these variables of ours."""
        declarations: list[ast.stmt] = []
        for name in sorted(names):
            if not self.in_function or name in self.scope.globals_declared:
                declarations.append(ast.Global([name]))
                continue
            if name in self.scope.locals:
                self.emit(declare_local(name), origin)
            declarations.append(ast.Nonlocal([name]))
        return declarations

    def _with_explicit_super(self, node: scopes.Comprehension) -> scopes.Comprehension:
        """From Python 3.12 on, `super()` in `node` belongs to the method that `node` is leaving."""
        if sys.version_info[:2] == (3, 11) or not isinstance(self.owner, FunctionDef):
            return node
        node = copy_tree(node)
        receiver = [*self.owner.args.posonlyargs, *self.owner.args.args][:1]
        for part in _in_reach(scopes.inner_parts(node)):
            if receiver and isinstance(part, ast.Call) and _is_super(part):
                part.args = [located(load(name), part) for name in ("__class__", receiver[0].arg)]
        return node

    def _filling(self, node: scopes.Comprehension, result: str, key: str | None) -> list[ast.stmt]:
        """Statements that build the list, set or dictionary `node` in `result`."""
        self.containers.add(result)
        empty: ast.expr
        step: list[ast.stmt]
        if isinstance(node, ast.DictComp) and node.value is None:  # `{**key for ...}`
            entries = located(ast.Dict([None], [node.key]), node.key)
            empty, step = ast.Dict([], []), [method_call(result, "update", entries)]
        elif isinstance(node, ast.DictComp):
            empty = ast.Dict([], [])
            step = [located(assign(key, node.key), node.key)] if key else []
            entry = ast.Subscript(load(result), load(key) if key else node.key, ast.Store())
            step.append(located(ast.Assign([entry], node.value), node.value))
        else:
            is_set = isinstance(node, ast.SetComp)
            empty = empty_set() if is_set else ast.List([], ast.Load())
            one, many = ("add", "update") if is_set else ("append", "extend")
            method = many if isinstance(node.elt, ast.Starred) else one
            step = [method_call(result, method, shapes.unstarred(node.elt))]
        return [located(assign(result, empty), node), *_loops(node, step)]


def declare_local(name: str) -> ast.stmt:
    """`name: object`, which makes a function's variable and neither binds nor evaluates."""
    return ast.AnnAssign(store(name), load("object"), None, 1)


def _loops(node: scopes.Comprehension, body: list[ast.stmt]) -> list[ast.stmt]:
    for generator in reversed(node.generators):
        if conditions := generator.ifs:
            test = conditions[0] if len(conditions) == 1 else ast.BoolOp(ast.And(), conditions)
            body = [located(ast.If(test, body, []), conditions[0])]
        loop = ast.AsyncFor if generator.is_async else ast.For
        body = [located(loop(generator.target, generator.iter, body, []), generator.iter)]
    return body


def _over(node: scopes.Comprehension, iterable: ast.expr) -> scopes.Comprehension:
    first, *others = node.generators
    return replaced(node, generators=[replaced(first, iter=iterable), *others])


def _in_reach(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes under `roots`, in nested comprehensions too, but not in the bodies of lambdas."""
    for node in scopes.own_nodes(roots):
        yield node
        if isinstance(node, scopes.Comprehension):
            yield from _in_reach(scopes.inner_parts(node))


def _reads_too_early(node: scopes.Comprehension, variables: frozenset[str]) -> bool:
    """Whether a variable is read before its loop binds it, which only a fresh scope would catch."""
    unbound = set(variables)

    def reads_unbound(*roots: ast.expr) -> bool:
        names = [part for part in _in_reach(roots) if isinstance(part, ast.Name)]
        return any(isinstance(name.ctx, ast.Load) and name.id in unbound for name in names)

    for index, generator in enumerate(node.generators):
        if (index and reads_unbound(generator.iter)) or reads_unbound(generator.target):
            return True
        unbound.difference_update(*map(scopes.names_bound_by, ast.walk(generator.target)))
        if reads_unbound(*generator.ifs):
            return True
    return False


def _names_key(node: scopes.Comprehension) -> bool:
    """Whether the key needs a statement, as `result[key] = value` would evaluate it last."""
    if not isinstance(node, ast.DictComp) or node.value is None:
        return False
    own_variable = isinstance(node.key, ast.Name) and any(
        isinstance(target, ast.Name) and target.id == node.key.id
        for target in ast.walk(node.generators[0].target)
    )
    return not (own_variable and shapes.is_plain_target(node.generators[0].target))


def _is_bare_loop(node: scopes.Comprehension) -> bool:
    match node:
        case ast.GeneratorExp(result, [ast.comprehension(target, _, [])]):
            return shapes.is_atom(result) and shapes.is_plain_target(target)
    return False


def _is_super(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name("super"), []):
            return True
    return False
