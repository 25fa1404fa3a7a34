"""Rewrites a desugared function so that its frame decides which statements run, and how often.

    for v in xs:                loop = frame.loop(site, xs, ...)
        if v:                   while loop.again():
            break                   with loop:
        use(v)                          v = loop.item()
                                        branch = frame.branch(site, v, ...)
                                        if branch.arm(True):
                                            with branch:
                                                frame.jump(site, "BREAK", ...)
                                        branch.merge()
                                        guard = frame.guard(site, ...)
                                        if guard.arm(True):
                                            with guard:
                                                use(v)
                                        guard.merge()

A jump only sets the frame's state, and guards skip what follows it. Guards come one after another
and deep blocks move into functions of their own, since CPython allows 20 nested blocks.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from vitrify.syntax import scopes
from vitrify.syntax.expression_hooks import ExpressionHooks
from vitrify.syntax.liveness import Liveness
from vitrify.syntax.protocol import FRAME, Scratch, assign, at, constant, load, method_call

Block = list[ast.stmt]
_DEEPEST_BLOCK = 14

_IN_TYPES = (ast.Name, ast.Attribute, ast.Subscript, ast.Tuple, ast.List, ast.BinOp, ast.Constant)


class StatementHooks:
    def __init__(
        self,
        hooks: ExpressionHooks,
        liveness: Liveness,
        scratch: Scratch,
        cells: Collection[str],
        rewrite_nested: Callable[[ast.FunctionDef], None],
        points: Mapping[ast.stmt, int],
    ) -> None:
        """`cells` are the variables that nested or enclosing functions share with this one."""
        self.hooks, self.liveness, self.scratch = hooks, liveness, scratch
        self.cells, self.rewrite_nested = cells, rewrite_nested
        self.points, self.depth = points, 0

    def variables(self, names: Iterable[str]) -> ast.Constant:
        tracked = (name for name in names if name in self.hooks.variables)
        return constant(tuple(sorted(map(self.hooks.mangled, tracked))))

    def block(self, statements: Block) -> Block:
        result: Block = []
        for index, group in enumerate(self.groups(statements)):
            if not index:
                result += self.sequence(group)
                continue
            self.hooks.line = group[0].lineno
            guard = self.hooks.hook("guard", self.variables(self.liveness.dead_after(group)))
            result += [at(group[0], new) for new in self.arms(guard, group, [])]
        return result

    def groups(self, statements: Block) -> Iterator[Block]:
        """Runs of statements of which only the last may jump. Unreachable ones are dropped."""
        group: Block = []
        for node in statements:
            group.append(node)
            if isinstance(node, ast.Break | ast.Continue | ast.Return | ast.Raise):
                break
            if self.liveness.jumps([node]):
                yield group
                group = []
        if group:
            yield group

    def sequence(self, statements: Block) -> Block:
        result: Block = []
        for node in statements:
            self.hooks.line = node.lineno
            if self.points:
                live = self.variables(self.liveness.before.get(node, ()))
                facts = constant(self.points.get(node)), live, constant(_is_one_call(node))
                result.append(at(node, ast.Expr(self.hooks.hook("reach", *facts))))
            result += [at(node, new) for new in self.statement(node)]
        return result

    def within(self, manager: str, statements: Block, first: Block, blocks: int = 1) -> ast.stmt:
        """`with manager:` around hooked statements."""
        outer = self.depth
        outlined = outer >= _DEEPEST_BLOCK and not scopes.yields(statements)
        self.depth = 0 if outlined else outer + blocks
        body = [*first, *self.block(statements)] or [ast.Pass()]
        self.depth = outer
        if outlined:
            body = self.outlined(body, self.liveness.assigned(statements))
        return ast.With([ast.withitem(load(manager))], body)

    def outlined(self, body: Block, assigned: frozenset[str]) -> Block:
        name = self.scratch.name("block")
        shared = sorted(assigned.intersection(self.cells))
        definition = ast.parse("def block(): pass").body[0]
        assert isinstance(definition, ast.FunctionDef)
        definition.name, definition.body = name, [ast.Nonlocal(shared), *body] if shared else body
        return [definition, ast.Expr(ast.Call(load(name), [], []))]

    def arms(self, opening: ast.expr, then: Block, otherwise: Block) -> Block:
        branch = self.scratch.name("branch")
        result: Block = [assign(branch, opening)]
        for taken, arm in ((True, then), (False, otherwise)):
            if arm:
                test = method_call(branch, "arm", constant(taken))
                result.append(ast.If(test, [self.within(branch, arm, [])], []))
        return [*result, ast.Expr(method_call(branch, "merge"))]

    def statement(self, node: ast.stmt) -> Block:
        hooks = self.hooks
        match node:
            case ast.Assign([target], value):
                return self.assignment(target, hooks.expression(value))
            case ast.Expr(value):
                return [ast.Expr(hooks.expression(value))]
            case ast.Delete(targets):
                return [new for target in targets for new in self.deletion(target)]
            case ast.If(test, body, orelse):
                dead = self.variables(self.liveness.dead_after([node]))
                return self.arms(hooks.hook("branch", hooks.expression(test), dead), body, orelse)
            case ast.For() | ast.While():
                return self.loop(node)
            case ast.Try():
                return self.try_block(node)
            case ast.Break() | ast.Continue() | ast.Return():
                return [self.jump(node)]
            case ast.Raise(error, cause):
                parts = hooks.each([part for part in (error, cause) if part])
                return [ast.Expr(hooks.hook("throw", *parts))]
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                return self.definition(node)
            case ast.Import() | ast.ImportFrom():
                return [self.import_one(node, alias) for alias in node.names]
            case ast.Pass() | ast.Global() | ast.Nonlocal():
                return []
        return [ast.Expr(hooks.hook("refuse_statement", constant(type(node).__name__)))]

    def assignment(self, target: ast.expr, value: ast.expr) -> Block:
        hooks = self.hooks
        match target:
            case ast.Name(name):
                return [hooks.write(name, value)]
            case ast.Attribute(owner, name):
                parts = [value, hooks.expression(owner), hooks.name(name)]
                return [ast.Expr(hooks.hook("set_attribute", *parts))]
            case ast.Subscript(owner, key):
                return [ast.Expr(hooks.hook("set_item", value, *hooks.each([owner, key])))]
        assert isinstance(target, ast.Tuple | ast.List)
        items = self.scratch.name("items")
        stars = [index for index, item in enumerate(target.elts) if isinstance(item, ast.Starred)]
        counts = constant(len(target.elts)), constant(stars[0] if stars else None)
        result: Block = [assign(items, hooks.hook("unpack", value, *counts))]
        for index, item in enumerate(target.elts):
            part = ast.Subscript(load(items), constant(index), ast.Load())
            result += self.assignment(item.value if isinstance(item, ast.Starred) else item, part)
        return result

    def deletion(self, target: ast.expr) -> Block:
        hooks = self.hooks
        match target:
            case ast.Name(name) if name in hooks.native:
                return [ast.Delete([target])]
            case ast.Name(name):
                return [ast.Expr(hooks.hook("delete", hooks.name(name)))]
            case ast.Attribute(owner, name):
                parts = [hooks.expression(owner), hooks.name(name)]
                return [ast.Expr(hooks.hook("delete_attribute", *parts))]
            case ast.Subscript(owner, key):
                return [ast.Expr(hooks.hook("delete_item", *hooks.each([owner, key])))]
        assert isinstance(target, ast.Tuple | ast.List)
        return [new for item in target.elts for new in self.deletion(item)]

    def jump(self, node: ast.Break | ast.Continue | ast.Return) -> ast.stmt:
        targets = self.liveness.targets[node]
        live = {ast.Break: targets.on_break, ast.Continue: targets.on_continue}
        kept = self.variables(targets.always | live.get(type(node), frozenset()))
        value = self.hooks.optional(getattr(node, "value", None))
        return ast.Expr(self.hooks.hook("jump", constant(type(node).__name__.upper()), kept, value))

    def loop(self, node: ast.For | ast.While) -> Block:
        hooks, loop = self.hooks, self.scratch.name("loop")
        live = self.liveness.loops[node]
        assigned = self.liveness.assigned(node.body)
        first: Block = []
        source = []
        if isinstance(node, ast.For):
            assert isinstance(node.target, ast.Name)
            assigned |= {node.target.id}
            source = [hooks.expression(node.iter)]
            item = (
                hooks.hook("count_item", load(loop)) if self.points else method_call(loop, "item")
            )
            first = [hooks.write(node.target.id, item)]
        groups = (
            assigned & live.in_body,
            (assigned & live.on_leaving) - live.in_body,
            assigned - live.on_leaving - live.in_body,
            assigned - live.at_head,
        )
        opening = hooks.hook("loop", *map(self.variables, groups), *source)
        dead = self.variables(self.liveness.dead_after([node]))
        closing = hooks.hook("leave_loop", load(loop), *([dead] if node.orelse else []))
        body = self.within(loop, node.body, first, blocks=2)
        iteration = [assign(loop, opening), ast.While(method_call(loop, "again"), [body], [])]
        ending = self.arms(closing, node.orelse, []) if node.orelse else [ast.Expr(closing)]
        return [*iteration, *ending]

    def try_block(self, node: ast.Try) -> Block:
        hooks, try_block = self.hooks, self.scratch.name("try_block")
        (handler,) = node.handlers
        assert handler.name is not None
        dead = frozenset() if node.finalbody else self.liveness.dead_after([node])
        caught = [hooks.write(handler.name, method_call(try_block, "error"))]
        result: Block = [
            assign(try_block, hooks.hook("try_block", self.variables(dead))),
            self.within(try_block, node.body, []),
            ast.If(
                method_call(try_block, "failed"), [self.within(try_block, handler.body, caught)], []
            ),
            ast.Expr(method_call(try_block, "merge")),
        ]
        if node.finalbody:
            pending = self.scratch.name("pending")
            result.append(assign(pending, method_call(FRAME, "suspend_jump")))
            result += self.block(node.finalbody)
            result.append(ast.Expr(method_call(FRAME, "resume_jump", load(pending))))
        return result

    def definition(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> Block:
        hooks = self.hooks
        before: Block = []
        method = "new_class" if isinstance(node, ast.ClassDef) else "new_function"
        if isinstance(node, ast.ClassDef):
            node.bases = hooks.each(node.bases)
            for keyword in node.keywords:
                keyword.value = hooks.expression(keyword.value)
            before.append(ast.Expr(self.class_check(node)))
        else:
            hooks.hook_defaults(node.args)
            if not all(map(self.is_type_expression, _annotations_of(node))):
                strip_annotations(node)
                method = "new_unannotated_function"
            if isinstance(node, ast.FunctionDef):
                self.rewrite_nested(node)
        if node.name in self.cells:
            before.append(hooks.write(node.name, constant(None)))  # so that it is journalled
        elif node.name not in hooks.native and node.name not in hooks.variables:
            return [ast.Expr(hooks.hook("refuse_statement", constant("global definition")))]
        return [*before, node, hooks.write(node.name, hooks.hook(method, load(node.name)))]

    def is_type_expression(self, annotation: ast.expr) -> bool:
        """Whether it only combines globals, and so can be evaluated as it is while staging."""
        parts = [part for part in ast.walk(annotation) if isinstance(part, ast.expr)]
        names = {part.id for part in parts if isinstance(part, ast.Name)}
        is_global = names.isdisjoint([*self.hooks.native, *self.hooks.variables])
        return is_global and all(isinstance(part, _IN_TYPES) for part in parts)

    def class_check(self, node: ast.ClassDef) -> ast.expr:
        """A class body runs as it is, so staging first looks at all that it reads and calls."""
        inner = list(scopes.own_nodes(node.body))
        own = scopes.analyse_scope(node).locals
        read = {n.id for n in inner if isinstance(n, ast.Name)} - own
        callees = [n.func for n in inner if isinstance(n, ast.Call)]
        values = ast.Tuple([self.hooks.read(name) for name in sorted(read)], ast.Load())
        called = ast.Tuple(self.hooks.each(callees), ast.Load())
        makers = [*node.bases, *(each.value for each in node.keywords if each.arg == "metaclass")]
        return self.hooks.hook("check_class", values, called, ast.Tuple(makers, ast.Load()))

    def import_one(self, node: ast.Import | ast.ImportFrom, alias: ast.alias) -> ast.stmt:
        if isinstance(node, ast.ImportFrom):
            source = "." * node.level + (node.module or "")
            value = self.hooks.hook("import_from", constant(source), constant(alias.name))
        else:
            value = self.hooks.hook(
                "import_module", constant(alias.name), constant(not alias.asname)
            )
        return self.hooks.write(scopes.names_bound_by(alias)[0], value)


def _annotations_of(node: ast.FunctionDef | ast.AsyncFunctionDef) -> list[ast.expr]:
    found = (getattr(child, "annotation", None) for child in ast.iter_child_nodes(node.args))
    return [each for each in (*found, node.returns) if each is not None]


def strip_annotations(node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
    node.returns = None
    for child in ast.iter_child_nodes(node.args):
        if isinstance(child, ast.arg):
            child.annotation = None


def _is_one_call(node: ast.stmt) -> bool:
    """Whether the statement begins with a call, and makes no other."""
    if not isinstance(node, ast.Assign | ast.Expr | ast.Return):
        return False
    return [each for each in ast.walk(node) if isinstance(each, ast.Call)] == [node.value]
