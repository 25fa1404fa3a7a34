"""Assignments and deletions, one store a statement: the value first, then targets left to right.

a[f()] += g()        f_var = f()
                     item_var = a[f_var]
                     g_var = g()
                     item_var += g_var
                     a[f_var] = item_var
"""

from __future__ import annotations

import ast
import itertools

from vitrify.syntax import scopes
from vitrify.syntax.flatten import shapes
from vitrify.syntax.flatten.comprehensions import Comprehensions, declare_local
from vitrify.syntax.trees import load, located, replaced, store


class Assignments(Comprehensions):
    def assignment(self, targets: list[ast.expr], value: ast.expr, origin: ast.AST) -> None:
        first = targets[0]
        if len(targets) == 1 and self.takes_operation(first):
            self.store(first, self.operation(value), origin)
            return
        value = self.atom(value)
        if len(targets) > 1 and isinstance(value, ast.Name):
            stored = {name for target in targets for name in _names_stored(target)}
            value = self.named(value) if value.id in stored else self.settled(value)
        for target in targets:
            self.store(target, value, origin)

    def takes_operation(self, target: ast.expr) -> bool:
        """Whether storing into `target` is too simple to count as an operation."""
        return isinstance(target, ast.Name) if self.staging else shapes.is_plain_target(target)

    def store(self, target: ast.expr, value: ast.expr, origin: ast.AST) -> None:
        """Emit `target = value`, for a `value` that is flat already."""
        if isinstance(target, ast.Tuple | ast.List):
            self._unpack(target, value, origin)
            return
        target, value = self._flat_target(target, value)
        self.emit(ast.Assign([target], value), origin)
        self.note_bound(target)

    def note_bound(self, target: ast.expr) -> None:
        self.bound.update(_names_stored(target))

    def _flat_target(self, target: ast.expr, value: ast.expr) -> tuple[ast.expr, ast.expr]:
        with self.collecting() as work:
            target = self.operation(target)
        if work:
            value = self.settled(value)
        self.out.extend(work)
        return target, value

    def _unpack(self, target: ast.Tuple | ast.List, value: ast.expr, origin: ast.AST) -> None:
        def is_name(item: ast.expr) -> bool:
            return isinstance(shapes.unstarred(item), ast.Name)

        # After the first target that is not a name, every store has to wait its turn.
        items = list(itertools.takewhile(is_name, target.elts))
        waiting = []
        for item in target.elts[len(items) :]:
            name = self.temporary("item")
            is_starred = isinstance(item, ast.Starred)
            items.append(ast.Starred(store(name), ast.Store()) if is_starred else store(name))
            waiting.append((shapes.unstarred(item), located(load(name), item)))
        names = located(ast.Tuple(items, ast.Store()), target)
        self.emit(ast.Assign([names if waiting or self.staging else target], value), origin)
        self.note_bound(names)
        for item, held in waiting:
            self.store(item, held, origin)

    def augmented_assignment(self, node: ast.AugAssign) -> None:
        target = self.operation(node.target)
        is_stable = isinstance(target, ast.Name) and self.is_stable(target.id)
        if is_stable or (shapes.is_atom(node.value) and not isinstance(node.value, ast.Tuple)):
            self.emit(replaced(node, target=target, value=self.atom(node.value)), node)
            return
        if isinstance(target, ast.Attribute | ast.Subscript):
            target = replaced(target, value=self.settled(target.value))
        if isinstance(target, ast.Subscript):
            target = replaced(target, slice=self.settled(target.slice))
        held = self.named(replaced(target, ctx=ast.Load()))
        value = self.atom(node.value)
        self.emit(replaced(node, target=located(store(held.id), target), value=value), node)
        self.emit(ast.Assign([target], held), node)

    def annotated_assignment(self, node: ast.AnnAssign) -> None:
        target, value = node.target, node.value
        if value is None:
            is_declaration = self.staging and isinstance(target, ast.Name) and node.simple
            flat = replaced(node, target=self.operation(target))
            self.emit(declare_local(target.id) if is_declaration else flat, node)  # type: ignore[union-attr]
        elif self.staging:  # a function does not evaluate the annotations of its variables
            self.assignment([target], value, node)
        else:
            value = self.operation(value) if isinstance(target, ast.Name) else self.atom(value)
            flat_target, value = self._flat_target(target, value)
            self.emit(replaced(node, target=flat_target, value=value), node)
            self.note_bound(target)

    def deletion(self, targets: list[ast.expr], origin: ast.AST) -> None:
        for target in targets:
            if isinstance(target, ast.Tuple | ast.List):
                self.deletion(target.elts, origin)
            else:
                self.emit(ast.Delete([self.operation(target)]), origin)


def _names_stored(target: ast.expr) -> list[str]:
    return [name for node in scopes.own_nodes([target]) for name in scopes.names_bound_by(node)]
