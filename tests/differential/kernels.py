"""Random statements of the kinds that become functions: recursions, and independent loops."""

from differential.expressions import apply
from differential.objects import Objects
from differential.scope import Scope, Term, indented


class Kernels(Objects):
    """`block` and `module_lines` are those of `Statements`."""

    def recursion(self, scope):
        """One function or two that call each other, to a depth that data gives."""
        if scope.role != "main" or scope.depth > 1:
            return None
        names = [self.name("recur") for _ in range(self.rng.choice([1, 1, 2]))]
        models, is_closure = [self.value(scope, 0), self.array(scope, 0)], self.chance(0.5)
        lines = []
        for name, callee in zip(names, names[::-1]):
            inner = Scope(models[0], "helper", depth=1)
            if is_closure:
                inner.readable, inner.lists = list(scope.readable), list(scope.lists)
                inner.containers = list(scope.containers)
            lines += self._recursive_function(name, callee, models, inner)
        self.module_lines += [] if is_closure else lines
        depth = f"int({self.array(scope, 0).text}.real.sum() > 2) * 2 + 1"
        call = f"{names[0]}({depth}, {', '.join(self.like(m, scope, 0).text for m in models)})"
        return (lines if is_closure else []) + self.bind(models[0].named(call), scope)

    def _recursive_function(self, name, callee, models, scope):
        depth, parameters = self.name("depth"), [m.named(self.name("p")) for m in models]
        scope.readable.append(Term.constant(2).named(depth))
        for parameter in parameters:
            scope.declare(parameter)
        ending = [f"if {depth} <= 0:", f"    return {self.like(scope.result, scope).text}"]
        lines = [f"def {name}({depth}, {', '.join(p.text for p in parameters)}):"]
        lines += indented(ending) + self.block(scope)
        for step in range(1, self.rng.choice([2, 2, 3])):
            arguments = ", ".join(self.like(p, scope).text for p in parameters)
            call = scope.result.named(f"{callee}({depth} - {step}, {arguments})")
            lines += indented(self.bind(call, scope))
        result = call.named(scope.readable[-1].text) if self.chance(0.5) else None
        return lines + indented([f"return {(result or self.like(scope.result, scope)).text}"])

    def independent_loop(self, scope):
        """Each trip fills its own place. Its other statements may well spoil that."""
        array = self.variable(scope, lambda term: term.is_array and term.shapes[0])
        if not (row := array and apply("{a}[0]", {"a": array})):
            return None
        index, item, out = self.name("i"), self.name("v"), self.name("out")
        inner = scope.nested(Term.constant(2).named(index), in_loop=True)
        if self.chance(0.8):
            inner = Scope(scope.result, scope.role, True, inner.depth, inner.readable)
        inner.declare(row.named(item))
        step = [f"{item} = {array.text}[{index}] * 1", f"for _ in range(len({array.text}) % 4):"]
        body = indented([*step, *self.block(inner.nested())])
        value = self.scalar(inner, 1)
        made = apply(f"np.zeros(len({{a}}), np.{value.dtype})", {"a": array})
        if not made:
            return None
        scope.declare(made.named(out))
        scope.observed.append(out)
        last = f"{out}[{index}] {self.rng.choice(['=', '+='])} {value.text}"
        return [f"{out} = {made.text}", f"for {index} in range(len({out})):", *body, f"    {last}"]
