"""Functions, lambdas and classes: the places where flattening enters another scope.

A class body keeps its temporaries in the function or module around it, so that no metaclass
sees them:

    class Color(Enum):          class Color(Enum):
        RED = rgb(max(a))           global max_var
                                    max_var = max(a)
                                    RED = rgb(max_var)
                                    del max_var
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from vitrify.syntax import scopes
from vitrify.syntax.flatten import shapes
from vitrify.syntax.flatten.comprehensions import declare_local
from vitrify.syntax.flatten.emitter import FunctionDef, Job, Owner
from vitrify.syntax.flatten.names import Namer, hint_for
from vitrify.syntax.flatten.statements import Statements
from vitrify.syntax.trees import assign, first_line, function_def, load, located, replaced

Header = TypeVar("Header", bound=scopes.Function | ast.ClassDef)


class Flattener(Statements):
    """Flattens the body of one function, class or module."""

    def __init__(
        self, job: Job, owner: Owner, namer: Namer, parent: Flattener | None = None, label: str = ""
    ) -> None:
        super().__init__(job, owner, namer)
        is_class = isinstance(owner, ast.ClassDef)
        self.host: Flattener = parent.host if parent and is_class else self
        """The scope whose variables this one's temporaries are."""
        self.guests: list[str] = []
        """Temporaries of classes in this scope, still to be declared here."""
        self.prefix: str = (parent.prefix if parent else "") + label
        """What the qualified name of a function in this scope starts with."""
        self.selected: bool = job.only is None or owner in job.only
        if parent is not None:
            self.selected |= parent.selected
            self.containers = parent.containers if namer is parent.namer else set()

    def body(self) -> list[ast.stmt]:
        """The flat body. Code that looks at its own variables would see ours, so it is kept."""
        nodes = self.owner.body
        whole_scope = not isinstance(self.owner, ast.Module)
        keep_all = not self.selected or (whole_scope and self._would_notice(nodes))
        for node in nodes:
            if keep_all or (not whole_scope and self._would_notice([node])):
                self.out.append(self._kept(node))
                self.out[-1:-1] = self._declare_guests(node)
            else:
                self.statements([node])
        return self.out

    def _would_notice(self, nodes: Sequence[ast.stmt]) -> bool:
        if self.staging:
            return False
        own = list(scopes.own_nodes(nodes))
        return shapes.reads_frame(own, not self.host.in_function) or shapes.has_template(own)

    def _kept(self, node: Any) -> Any:
        """`node` as it is, but for the scopes in it."""
        if isinstance(node, FunctionDef | ast.ClassDef):
            return replaced(node, body=self._nested_body(node))
        blocks = {
            field: [self._kept(child) for child in getattr(node, field)]
            for field in ("body", "handlers", "cases", "orelse", "finalbody")
            if hasattr(node, field)
        }
        return replaced(node, **blocks)

    def statements(self, nodes: Iterable[ast.stmt]) -> None:
        for node in nodes:
            start, made = len(self.out), len(self.made)
            with self.lifetime(node):
                if isinstance(node, FunctionDef | ast.ClassDef):
                    self._definition(node)
                else:
                    self.statement(node)
            if self.host is self:
                self.out[start:start] = self._declare_guests(node)
            elif names := self.made[made:]:
                del self.made[made:]
                declaration = ast.Nonlocal(names) if self.host.in_function else ast.Global(names)
                self.out.insert(start, located(declaration, node))
                self.host.guests += names

    def _declare_guests(self, origin: ast.stmt) -> list[ast.stmt]:
        names, self.guests = self.guests, []
        return [located(declare_local(name), origin) for name in names if self.in_function]

    def helper_function(self, function: FunctionDef, stands_for: str) -> None:
        label = {"": "", "<lambda>": "<lambda>.<locals>."}.get(stands_for, f"{stands_for}.")
        inner = Flattener(self.job, function, self.namer, self, label)
        self.out.append(replaced(function, body=inner.body()))

    def _nested_body(self, node: FunctionDef | ast.ClassDef) -> list[ast.stmt]:
        if self.staging:
            return node.body
        if isinstance(node, ast.ClassDef):
            return Flattener(self.job, node, self.namer, self, f"{node.name}.").body()
        label = f"{node.name}.<locals>."
        return Flattener(self.job, node, Namer(self.namer.taken), self, label).body()

    def _definition(self, node: FunctionDef | ast.ClassDef) -> None:
        count = len(node.decorator_list)
        inputs: list[Any] = [*node.decorator_list, *_inputs(node)]
        if self.staging or not all(shapes.is_flat(part) for part in inputs if part):
            inputs = self.operands(inputs) if not (self.staging and count) else self._pinned(node)
        decorators = inputs[:count]
        flat = _with_inputs(replaced(node, body=self._nested_body(node)), inputs[count:])
        if not self.staging:
            self.out.append(replaced(flat, decorator_list=decorators))
        else:
            self.out.append(replaced(flat, decorator_list=[], lineno=first_line(node)))
            value: ast.expr = load(node.name)
            for index, decorator in reversed(list(enumerate(decorators))):
                value = located(ast.Call(decorator, [value], []), decorator)
                value = self.named(value) if index else value
            if decorators:
                self.emit(assign(node.name, value), value)
        self.bound.add(node.name)

    def _pinned(self, node: FunctionDef | ast.ClassDef) -> list[Any]:
        """Flat inputs, with decorators in temporaries: the definition may rebind their names."""
        decorators = [
            self.named(self.operation(decorator), hint_for(decorator), "_fn")
            for decorator in node.decorator_list
        ]
        return [*decorators, *self.operands(_inputs(node))]

    def lambda_(self, node: ast.Lambda) -> ast.expr:
        node = _with_inputs(node, self.operands(_inputs(node)))
        if self.staging or shapes.is_flat(node.body):
            return node
        name = self.temporary("lambda", "_fn")
        self.helper_function(lambda_as_def(node, name), "<lambda>")
        for attribute, text in [
            ("__name__", "<lambda>"),
            ("__qualname__", f"{self.prefix}<lambda>"),
        ]:
            target = ast.Attribute(load(name), attribute, ast.Store())
            self.emit(ast.Assign([target], ast.Constant(text)), node)
        return located(load(name), node)


def lambda_as_def(node: ast.Lambda, name: str) -> ast.FunctionDef:
    result = located(ast.Return(node.body), node.body)
    return located(function_def(name, node.args, [result]), node)


def _inputs(node: scopes.Function | ast.ClassDef) -> list[Any]:
    """What a definition evaluates after its decorators and before its annotations."""
    if not isinstance(node, ast.ClassDef):
        return [*node.args.defaults, *node.args.kw_defaults]
    # The bases of a generic class are evaluated in the scope of its type parameters.
    return [] if getattr(node, "type_params", None) else [*node.bases, *node.keywords]


def _with_inputs(node: Header, inputs: list[Any]) -> Header:
    if not inputs:
        return node
    if isinstance(node, ast.ClassDef):
        return replaced(node, bases=inputs[: len(node.bases)], keywords=inputs[len(node.bases) :])
    count = len(node.args.defaults)
    arguments = replaced(node.args, defaults=inputs[:count], kw_defaults=inputs[count:])
    return replaced(node, args=arguments)
