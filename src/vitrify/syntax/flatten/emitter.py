"""The state of flattening one scope: the statements so far, and the temporaries that are alive.

For people, a temporary is deleted in the block that made it, once its statement is done, so
objects do not outlive the statement that made them. The input tree is never changed.
"""

from __future__ import annotations

import abc
import ast
import contextlib
from collections.abc import Collection, Iterable, Iterator

from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.syntax import scopes
from vitrify.syntax.flatten.names import Namer, hint_for
from vitrify.syntax.trees import assign, load, located

FunctionDef = ast.FunctionDef | ast.AsyncFunctionDef
Owner = FunctionDef | ast.ClassDef | ast.Module


@lazy_dataclass(frozen=True)
class Job:
    """What holds for every scope of one piece of source."""

    staging: bool
    rebound: set[str]
    """Names that can change in the middle of an expression."""
    only: Collection[ast.AST] | None = None


class Emitter(abc.ABC):
    def __init__(self, job: Job, owner: Owner, namer: Namer) -> None:
        self.job = job
        self.staging = job.staging
        self.owner = owner
        self.namer = namer
        self.scope = scopes.analyse_scope(owner)
        self.in_function = isinstance(owner, FunctionDef)
        self.out: list[ast.stmt] = []
        self.alive: list[str] = []
        self.made: list[str] = []
        """Every temporary of this scope."""
        self.bound: set[str] = set()
        """Variables that surely have a value at this point."""
        if isinstance(owner, FunctionDef):
            self.bound.update(scopes.parameters(owner.args))

    @abc.abstractmethod
    def statements(self, nodes: Iterable[ast.stmt]) -> None:
        """Emit the flat form of `nodes`."""

    @abc.abstractmethod
    def helper_function(self, function: FunctionDef, stands_for: str) -> None:
        """Emit the flat form of a `def` that flattening made from a `stands_for` expression."""

    def emit(self, statement: ast.stmt, origin: ast.AST) -> None:
        self.out.append(located(statement, origin))

    def emit_if(
        self, test: ast.expr, body: list[ast.stmt], orelse: list[ast.stmt], origin: ast.AST
    ) -> None:
        if not body and orelse and not self.staging:
            test, body, orelse = ast.UnaryOp(ast.Not(), test), orelse, []
        self.emit(ast.If(test, body or [ast.Pass()], orelse), origin)

    def set_flag(self, name: str, value: bool, origin: ast.AST) -> None:
        self.emit(assign(name, ast.Constant(value)), origin)

    def new_name(self, hint: str, suffix: str = "_var") -> str:
        """A temporary that the caller binds and deletes."""
        self.made.append(self.namer.new(hint, suffix))
        return self.made[-1]

    def temporary(self, hint: str, suffix: str = "_var") -> str:
        """A temporary that the caller binds, on every path through the current block."""
        self.alive.append(self.new_name(hint, suffix))
        return self.alive[-1]

    def optional_temporary(self, hint: str, origin: ast.AST, suffix: str = "_var") -> str:
        """A temporary that the caller binds on some paths."""
        name = self.temporary(hint, suffix)
        if not self.staging:  # so that it can be deleted
            self.emit(assign(name, ast.Constant(None)), origin)
        return name

    def named(self, value: ast.expr, hint: str = "", suffix: str = "_var") -> ast.Name:
        """Evaluate the flat `value` now, into a temporary."""
        name = self.temporary(hint or hint_for(value), suffix)
        self.emit(assign(name, value), value)
        return located(load(name), value)

    def is_stable(self, name: str) -> bool:
        """Whether reading `name` later in this expression is the same as reading it now."""
        if name in self.namer.made:
            return True
        if not self.in_function or name not in self.scope.locals or name not in self.bound:
            return False
        changes_afar = name in self.scope.captured and name in self.job.rebound
        return not (changes_afar or name in self.scope.walrus_targets or name in self.scope.deleted)

    @contextlib.contextmanager
    def collecting(self) -> Iterator[list[ast.stmt]]:
        """Send statements to a list of their own."""
        outer, self.out = self.out, []
        yield self.out
        self.out = outer

    @contextlib.contextmanager
    def lifetime(self, origin: ast.AST) -> Iterator[None]:
        """Delete, at the end, the temporaries made within."""
        mark = len(self.alive)
        yield
        self.delete(self.release(mark), origin)

    @contextlib.contextmanager
    def block(self, origin: ast.AST) -> Iterator[list[ast.stmt]]:
        """Collect statements that may not run."""
        bound = set(self.bound)
        with self.collecting() as statements, self.lifetime(origin):
            yield statements
        self.bound = bound

    def release(self, mark: int) -> list[str]:
        """Take over the duty of deleting the temporaries made since there were `mark` alive."""
        names = self.alive[mark:]
        del self.alive[mark:]
        return [] if self.staging else names

    def delete(self, names: list[str], origin: ast.AST) -> None:
        jumps = ast.Return | ast.Raise | ast.Break | ast.Continue
        if names and not (self.out and isinstance(self.out[-1], jumps)):
            self.emit(ast.Delete([ast.Name(name, ast.Del()) for name in names]), origin)
