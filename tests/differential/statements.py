"""Random statements. Each method gives lines of source and adds what they define to the scope.

Every loop ends: a `for` has a finite iterable, and a `while` has a counter of its own.
"""

from differential import templates
from differential.expressions import apply
from differential.kernels import Kernels
from differential.scope import Helper, Scope, Term, indented

DEEPEST = 3
CAUGHT = ("IndexError", "ValueError", "(IndexError, ValueError)", "ArithmeticError", "Exception")
RAISED = ("ValueError('stop')", "IndexError('stop')", "KeyError('stop')")


class Statements(Kernels):
    def __init__(self, rng, budget, mixes_types, exportable):
        super().__init__(rng, mixes_types, exportable)
        self.budget = budget  # how many more statements the program should get
        self.module_lines = []
        simple = {self.define: 10, self.assign: 9, self.update: 7, self.write: 12, self.swap: 1}
        simple |= {self.use_list: 3, self.use_optional: 2, self.use_total: 2, self.use_record: 2}
        simple |= {self.leave_early: 3, self.show: 0.3, self.unpack: 1}
        compound = {self.branch: 9, self.for_loop: 8, self.while_loop: 3, self.attempt: 1.5}
        compound |= {self.helper: 2, self.match: 0.7}
        if not exportable:
            simple |= {self.use_container: 12, self.use_outside: 3, self.show_number: 0.3}
            simple |= {self.use_word: 5} if self.chance(0.3) else {}
            compound |= {self.throw_and_catch: 0.7, self.within: 0.7}
            compound |= {self.recursion: 2.5, self.independent_loop: 2.5}
        # Each program favours a few kinds, so that those meet each other often.
        self.simple, self.compound = (
            {kind: weight * rng.choice([0.3, 1, 1, 4]) for kind, weight in kinds.items()}
            for kinds in (simple, compound)
        )

    def statement(self, scope):
        self.budget -= 1
        may_nest = scope.depth < DEEPEST and self.budget > 0
        kinds = self.simple | self.compound if may_nest else self.simple
        while True:
            (kind,) = self.rng.choices(list(kinds), list(kinds.values()))
            if lines := kind(scope):
                return lines

    def block(self, scope, may_jump=False):
        lines = self.statement(scope)
        while self.budget > 0 and self.chance(0.45):
            lines += self.statement(scope)
        if may_jump and self.chance(0.25):
            lines.append(self.jump(scope))
        return indented(lines)

    def define(self, scope):
        return self.bind(self.value(scope, self.rng.choice([1, 1, 2, 2, 3])), scope)

    def assign(self, scope):
        target = self.rng.choice(scope.assignable)
        return [f"{target.text} = {self.like(target, scope, self.rng.choice([1, 2])).text}"]

    def update(self, scope):
        target, operand = self.rng.choice(scope.assignable), self.value(scope, 1)
        sign = self.rng.choice(templates.CHOICES["ARITHMETIC"])
        operands = {"x": target, "y": operand}
        if target.is_array:
            is_valid = apply(f"{{x}} {sign}= {{y}}", operands, mode="exec")
        else:
            result = apply(f"{{x}} {sign} {{y}}", operands)
            is_valid = result and (result.type == target.type or self.mixes())
        return is_valid and [f"{target.text} {sign}= {operand.text}"]

    def write(self, scope):
        written = self.from_table(templates.WRITES, scope, self.rng.choice([2, 2, 3]), mode="exec")
        return written and [written.text]

    def swap(self, scope):
        first, second = self.rng.choices(scope.assignable, k=2)
        if first is second:
            return None
        values = (self.like(target, scope, self.rng.choice([0, 1])) for target in (first, second))
        return [f"{first.text}, {second.text} = {', '.join(f'({v.text})' for v in values)}"]

    def unpack(self, scope):
        array = self.array(scope, 1)
        pair = apply("{a}[:2]", {"a": array})
        if not pair or any(shape[0] != 2 for shape in pair.shapes):
            return None
        names = self.name("v"), self.name("v")
        for name in names:
            scope.declare(apply("{a}[0]", {"a": pair}).named(name))
            scope.observed.append(name)
        return [f"{', '.join(names)} = {pair.text}"]

    def show(self, scope):
        return not self.exportable and [f"print('at', {self.integer(scope, 1).text})"]

    def show_number(self, scope):
        return [f"print({self.scalar(scope, 1).text})"]

    def new_list(self, scope):
        name = self.name("items")
        if self.chance(0.3):
            element = self.comprehension(scope)
            display = f"[{element.text}]"
        else:
            element = self.value(scope, 1)
            display = self.rng.choice(["[]", f"[{element.text}]"])
        scope.lists.append(element.named(name))
        scope.observed.append(name)
        return [f"{name} = {display}"]

    def use_list(self, scope):
        if not scope.lists:
            return self.new_list(scope)
        items = self.rng.choice(scope.lists)
        forms = ["{0}.append({1})"] * 6 + ["{0}.extend([{1}])", "{0}.insert(0, {1})"]
        forms += ["if {0}: {0}.pop()", "if {0}: {0}[-1] = {1}"]
        return [self.rng.choice(forms).format(items.text, self.like(items, scope).text)]

    def new_optional(self, scope):
        if self.exportable:
            return None
        name = self.name("maybe")
        scope.optionals.append(self.value(scope, 1).named(name))
        scope.observed.append(name)
        return [f"{name} = None"]

    def use_optional(self, scope):
        if not scope.optionals:
            return self.new_optional(scope)
        maybe = self.rng.choice(scope.optionals)
        assignment = f"{maybe.text} = {self.like(maybe, scope).text}"
        if scope.depth < DEEPEST and self.chance(0.4):
            present = self.block(scope.nested(maybe, optionals=[]))
            return [f"if {maybe.text} is None:", *indented([assignment]), "else:", *present]
        return [assignment if self.chance(0.8) else f"{maybe.text} = None"]

    def new_total(self, scope):
        """A running sum or extreme, which starts as a Python number."""
        step = self.scalar(scope, 1)
        if not self.mixes_types or step.dtype.kind == "c":
            return None
        total = step.named(self.name("total"))
        scope.totals.append(total)
        scope.observed.append(total.text)
        scope.readable += [total] * self.mixes()
        starts = ["0"] if self.exportable else ["0", "0", "0.0", "float('inf')", "-float('inf')"]
        return [f"{total.text} = {self.rng.choice(starts)}"]

    def use_total(self, scope):
        if not scope.totals:
            return self.new_total(scope)
        total = self.rng.choice(scope.totals)
        forms = ["{0} += {1}"] * 3 + ["{0} = min({0}, {1})", "{0} = max({0}, {1})"]
        return [self.rng.choice(forms).format(total.text, self.like(total, scope).text)]

    def mix_in_a_loop(self, scope):
        """A number or a list whose type depends on the path, for later statements to use."""
        start, use = self.rng.choice(
            [(self.new_total, self.use_total)] * 2 + [(self.new_numbers, self.use_list)]
        )
        if not (lines := start(scope)):
            return []
        header, bound = self.iteration(scope)
        inner = scope.nested(*bound, in_loop=True)
        step = use(inner)
        if self.chance(0.6):
            step = [f"if {self.condition(inner).text}:", *indented(step)]
        return [*lines, f"for {header}:", *indented(step)]

    def new_numbers(self, scope):
        items = self.scalar(scope, 1).named(self.name("items"))
        scope.lists.append(items)
        scope.observed.append(items.text)
        return [f"{items.text} = [{self.like(items, scope).text}]"]

    def new_record(self, scope):
        name = self.name("record")
        first, second = self.value(scope, 1), self.value(scope, 1)
        scope.observed.append(name)
        kind = self.rng.choice([tuple, dict, list])
        keys = ("'a'", "'b'") if kind is dict else (0, 1)
        parts = [term.named(f"{name}[{key}]") for term, key in zip((first, second), keys)]
        scope.readable += parts
        if kind is tuple:
            scope.tuples.append((name, parts))
        else:
            scope.assignable += parts
        display = {tuple: "({}, {})", list: "[{}, {}]", dict: "{{'a': {}, 'b': {}}}"}[kind]
        return [f"{name} = {display.format(first.text, second.text)}"]

    def use_record(self, scope):
        if not scope.tuples:
            return self.new_record(scope)
        name, parts = self.rng.choice(scope.tuples)
        return [f"{name} = ({', '.join(self.like(part, scope).text for part in parts)})"]

    def jump(self, scope):
        if scope.in_loop and self.chance(0.75):
            return self.rng.choice(["break", "continue"])
        if self.chance(0.12):
            return f"raise {self.rng.choice(RAISED)}"
        if scope.role == "generator":
            return "return"
        result = self.like(scope.result, scope).text
        if scope.role == "helper":
            return f"return {result}"
        if self.exportable:  # A model's result has one structure.
            return "pass"
        rest = self.rng.choice(
            ["None", "'early'", f"{{{self.name('exit')!r}: {self.value(scope, 1).text}}}"]
        )
        return f"return ({result}), {rest}"

    def leave_early(self, scope):
        test = self.condition(scope).text
        if self.chance(0.05):
            return [f"assert {test}"]
        if scope.role == "generator" and self.chance(0.6):
            return [f"yield {self.like(scope.result, scope).text}"]
        return [f"if {test}:", *indented([self.jump(scope)])]

    def branch(self, scope):
        first = scope.nested()
        lines = [f"if {self.condition(scope).text}:", *self.block(first, may_jump=True)]
        while self.chance(0.2):
            lines += [f"elif {self.condition(scope).text}:", *self.block(scope.nested(), True)]
        if self.chance(0.5):
            lines += ["else:", *self.block(scope.nested(), may_jump=True)]
        self._leak_variable(first, scope)
        return lines

    def match(self, scope):
        lines = []
        for pattern in ("0", f"1 | 2 if {self.condition(scope).text}", "_")[
            : self.rng.randint(2, 3)
        ]:
            lines += [f"case {pattern}:", *self.block(scope.nested(), may_jump=True)]
        return [f"match {self.integer(scope, 1).text}:", *indented(lines)]

    def _leak_variable(self, inner, scope):
        """Now and then, go on to use a variable that may be unbound."""
        if self.chance(0.05):
            scope.readable += inner.readable[len(scope.readable) :][-1:]

    def _loop_else(self, scope):
        return ["else:", *self.block(scope.nested(), may_jump=True)] if self.chance(0.15) else []

    def for_loop(self, scope):
        header, bound = self.iteration(scope)
        inner = scope.nested(*bound, in_loop=True)
        lines = [f"for {header}:", *self.block(inner), *self._loop_else(scope)]
        self._leak_variable(inner, scope)
        return lines

    def while_loop(self, scope):
        name, limit = self.name("count"), self.rng.randint(2, 4)
        scope.readable.append(Term.constant(2).named(name))
        scope.observed.append(name)
        test = self.condition(scope).text
        header = self.rng.choice(
            [
                [f"while {name} < {limit} and ({test}):"],
                [f"while ({test}) and {name} < {limit}:"],
                [f"while {name} < {limit}:"],
                ["while True:", f"    if {name} >= {limit} or ({test}): break"],
            ]
        )
        body = self.block(scope.nested(in_loop=True))
        return [f"{name} = 0", *header, f"    {name} += 1", *body, *self._loop_else(scope)]

    def attempt(self, scope):
        lines = ["try:", *self.block(scope.nested(), may_jump=True)]
        is_handled = self.chance(0.75) and not self.exportable
        if is_handled:
            lines += [f"except {self.rng.choice(CAUGHT)}:", *self.block(scope.nested(), True)]
            if self.chance(0.2):
                lines += ["else:", *self.block(scope.nested(), may_jump=True)]
        if not is_handled or self.chance(0.2):
            # What a dropped generator does in `finally` happens whenever it is collected.
            if scope.role == "generator":
                return lines if is_handled else None
            lines += ["finally:", *self.block(scope.nested())]
        return lines

    def throw_and_catch(self, scope):
        """An exception of the user's carries a value to its handler."""
        target, name = self.rng.choice(scope.assignable), self.name("error")
        throw = [
            f"if {self.condition(scope).text}:",
            f"    raise Stop({self.like(target, scope).text})",
        ]
        body = [*indented(throw), *self.block(scope.nested(), may_jump=True)]
        return ["try:", *body, f"except Stop as {name}:", f"    {target.text} = {name}.args[0]"]

    def within(self, scope):
        managers = ["contextlib.suppress(IndexError, ValueError)", "np.errstate(all='ignore')"]
        managers += ["counted(STATE)"] * 2 if self.outside else []
        if scope.role == "generator":
            return None
        return [f"with {self.rng.choice(managers)}:", *self.block(scope.nested(), may_jump=True)]

    def helper(self, scope):
        if scope.role != "main" or scope.depth > 1:
            return None
        models = [self.value(scope, 0), self.array(scope, 0)]
        if models[0].is_array:
            models[1:] = [self.scalar(scope, 0)] * self.rng.randint(0, 1)
        parameters = tuple(model.named(self.name("p")) for model in models)
        helper = Helper(self.name("helper"), parameters, yields=self.chance(0.25))
        inner = Scope(parameters[0], "generator" if helper.yields else "helper", depth=1)
        lines = [f"def {helper.name}({', '.join(p.text for p in parameters)}):"]
        is_closure = self.chance(0.6)
        if is_closure:
            inner.readable, inner.lists = list(scope.readable), list(scope.lists)
            inner.helpers = list(scope.helpers)
            shared = self.rng.choice(scope.assignable)
            inner.assignable.append(shared)
            if shared.text.isidentifier():
                lines.append(
                    f"    {'global' if shared.text.isupper() else 'nonlocal'} {shared.text}"
                )
        for parameter in parameters:
            inner.declare(parameter)
        lines += self.block(inner) + indented(self._helper_ending(helper, inner))
        scope.helpers.append(helper)
        self.module_lines += [] if is_closure else lines
        return (lines if is_closure else []) + self._first_use(helper, scope)

    def _helper_ending(self, helper, scope):
        if not helper.yields:
            return [f"return {self.like(scope.result, scope).text}"]
        header, bound = self.iteration(scope)
        return [f"for {header}:", f"    yield {self.like(scope.result, scope.nested(*bound)).text}"]

    def _first_use(self, helper, scope):
        if helper.yields:
            return self.for_loop(scope)
        return self.bind(self.call(helper, scope), scope)
