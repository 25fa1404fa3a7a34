"""Which variables may still be read at each point of a desugared function.

Staging merges and carries only those, so scratch values of a branch or loop cost nothing and can
never conflict.
"""

from __future__ import annotations

import ast
from dataclasses import replace

from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.syntax.scopes import names_bound_by, own_nodes

Names = frozenset[str]
_NOTHING: Names = frozenset()
COMPOUND = (ast.If, ast.For, ast.While, ast.Try)


@lazy_dataclass(frozen=True)
class Targets:
    """What is live where jumps and exceptions lead."""

    always: Names
    on_break: Names = _NOTHING
    on_continue: Names = _NOTHING


@lazy_dataclass(frozen=True)
class LoopLiveness:
    at_head: Names
    in_body: Names
    on_leaving: Names


class Liveness:
    def __init__(self, body: list[ast.stmt], always: Names) -> None:
        self.before: dict[ast.stmt, Names] = {}
        self.after: dict[ast.stmt, Names] = {}
        self.targets: dict[ast.stmt, Targets] = {}
        self.loops: dict[ast.stmt, LoopLiveness] = {}
        self.across_regions: set[str] = set()
        self._assigned: dict[ast.stmt, Names] = {}
        self._jumps: dict[ast.stmt, frozenset[type]] = {}
        self._read: dict[ast.AST, Names] = {}
        self._recording = True
        self._block(body, always, Targets(always))

    def assigned(self, statements: list[ast.stmt]) -> Names:
        for node in statements:
            if node in self._assigned:
                continue
            if isinstance(node, COMPOUND):
                own = _bound(node.target) if isinstance(node, ast.For) else _NOTHING
                own |= {handler.name for handler in getattr(node, "handlers", ())}
                self._assigned[node] = own.union(*map(self.assigned, _blocks(node)))
            else:
                self._assigned[node] = _bound(node)
        return _NOTHING.union(*(self._assigned[node] for node in statements))

    def jumps(self, statements: list[ast.stmt]) -> frozenset[type]:
        """The kinds of jump that may leave these statements."""
        for node in statements:
            if node in self._jumps:
                continue
            if isinstance(node, ast.For | ast.While):
                found = (self.jumps(node.body) & {ast.Return}) | self.jumps(node.orelse)
            elif isinstance(node, COMPOUND):
                found = frozenset[type]().union(*map(self.jumps, _blocks(node)))
            else:
                found = frozenset({type(node)} & {ast.Break, ast.Continue, ast.Return})
            self._jumps[node] = found
        return frozenset[type]().union(*(self._jumps[node] for node in statements))

    def dead_after(self, statements: list[ast.stmt]) -> Names:
        """What these statements assign that is not read again, however they are left."""
        if not statements:
            return _NOTHING
        targets, jumps = self.targets[statements[-1]], self.jumps(statements)
        live = self.after[statements[-1]] | targets.always
        live |= targets.on_break if ast.Break in jumps else _NOTHING
        live |= targets.on_continue if ast.Continue in jumps else _NOTHING
        return self.assigned(statements) - live

    def _reads(self, node: ast.AST) -> Names:
        if node not in self._read:
            names = (child for child in own_nodes([node]) if isinstance(child, ast.Name))
            self._read[node] = frozenset(n.id for n in names if not isinstance(n.ctx, ast.Store))
        return self._read[node]

    def _block(self, statements: list[ast.stmt], live: Names, targets: Targets) -> Names:
        for node in reversed(statements):
            before = self._statement(node, live, targets) | targets.always
            if self._recording:
                self.before[node], self.after[node], self.targets[node] = before, live, targets
                if isinstance(node, COMPOUND):
                    self.across_regions |= before | live
            live = before
        return live

    def _statement(self, node: ast.stmt, live: Names, targets: Targets) -> Names:
        match node:
            case ast.If(test, body, orelse):
                arms = self._block(body, live, targets) | self._block(orelse, live, targets)
                return arms | self._reads(test)
            case ast.For() | ast.While():
                return self._loop(node, live, targets)
            case ast.Try(body, [handler], _, finalbody):
                if finalbody:
                    live |= targets.on_break | targets.on_continue
                    live = self._block(finalbody, live, targets)
                    targets = replace(targets, always=targets.always | live)
                on_error = self._block(handler.body, live, targets) - {handler.name}
                return self._block(body, live, replace(targets, always=targets.always | on_error))
            case ast.Break():
                return targets.on_break
            case ast.Continue():
                return targets.on_continue
            case ast.Return() | ast.Raise():
                return self._reads(node)
        return (live - self.assigned([node])) | self._reads(node)

    def _loop(self, node: ast.For | ast.While, live: Names, targets: Targets) -> Names:
        exhausted = self._block(node.orelse, live, targets)
        if isinstance(node, ast.For):
            bound, source = _bound(node.target), self._reads(node.iter)
        else:
            bound = source = exhausted = _NOTHING

        def body_given(head: Names) -> Names:
            return self._block(node.body, head, Targets(targets.always, live, head)) - bound

        # One trip finds all that is live at the head; a second records it for the statements.
        recording, self._recording = self._recording, False
        in_body = body_given(exhausted)
        self._recording = recording
        at_head = in_body | exhausted | targets.always
        if recording:
            body_given(at_head)
            self.loops[node] = LoopLiveness(at_head, in_body | targets.always, live | exhausted)
        return at_head | source


def _bound(node: ast.AST) -> Names:
    return frozenset(name for child in own_nodes([node]) for name in names_bound_by(child))


def _blocks(node: ast.stmt) -> list[list[ast.stmt]]:
    handlers = [handler.body for handler in getattr(node, "handlers", ())]
    return [*(getattr(node, field, []) for field in ("body", "orelse", "finalbody")), *handlers]


def resumption_points(body: list[ast.stmt]) -> dict[ast.stmt, int]:
    """Numbers the statements at which Python can take over: all but those that clean up."""
    points: dict[ast.stmt, int] = {}
    pending = body[::-1]
    while pending:
        node = pending.pop()
        points[node] = len(points)
        if isinstance(node, COMPOUND):
            pending += [*node.body, *node.orelse][::-1]
    return points
