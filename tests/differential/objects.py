"""Random statements on Python's own values: large ints, containers, and objects from outside."""

from differential import templates
from differential.expressions import Expressions
from differential.scope import Term


class Objects(Expressions):
    def bind(self, term, scope):
        """The line that gives a new variable this value."""
        name = self.name("v")
        scope.declare(term.named(name))
        scope.observed.append(name)
        return [f"{name} = {term.text}"]

    def new_word(self, scope):
        """An int that may outgrow a machine word."""
        name, start = self.name("word"), self.rng.choice(["1", "7", "2147483647", "1099511627776"])
        scope.words.append(Term.constant(int(start)).named(name))
        scope.observed.append(name)
        return [f"{name} = {start} + int({self.integer(scope, 1).text})"]

    def use_word(self, scope):
        if not scope.words:
            return self.new_word(scope)
        if self.chance(0.25):
            term = self.from_table(templates.FROM_WORDS, scope, 1)
            return term and self.bind(term, scope)
        table = templates.GROWING_WORDS if self.chance(0.25) else templates.REDUCED_WORDS
        term = self.from_table(table, scope, 1)
        return term and [f"{self.rng.choice(scope.words).text} = {term.text}"]

    def new_container(self, scope):
        kind = self.rng.choice(templates.CONTAINERS)
        item = self.scalar(scope, 1) if kind.holds_numbers else self.value(scope, 1)
        if kind.holds_numbers and item.dtype.kind == "c":
            return None
        held = item.named(self.name("held"))
        scope.containers.append((kind, held))
        scope.observed.append(held.text)
        return [f"{held.text} = {self._filled(kind.starts, held, scope)}"]

    def use_container(self, scope):
        if not scope.containers or self.chance(0.1):
            return self.new_container(scope)
        kind, held = self.rng.choice(scope.containers)
        if self.chance(0.1) and not held.text.isupper():
            other = held.named(self.name("held"))
            scope.containers.append((kind, other))
            scope.observed.append(other.text)
            return [f"{other.text} = {held.text}"]
        return self._use(kind, held, scope)

    def use_outside(self, scope):
        return self._use(*self.rng.choice(self.outside), scope) if self.outside else None

    def _use(self, kind, held, scope):
        roll = self.rng.random()
        if roll < 0.15 and kind.counts:
            return self.bind(Term.constant(2).named(self._filled(kind.counts, held, scope)), scope)
        if roll < 0.35 or not kind.changes:
            return self.bind(held.named(self._filled(kind.items, held, scope)), scope)
        return [self._filled(kind.changes, held, scope)]

    def _filled(self, rows, held, scope):
        row = self.rng.choice(rows.split("; "))
        item, key = self.like(held, scope).text, self.integer(scope, 1).text
        return row.format(c=held.text, e=f"({item})", i=f"({key})")
