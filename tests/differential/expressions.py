"""Random expressions that are valid for the trial arguments."""

import functools
import itertools
import string

import numpy as np

from differential import templates
from differential.arguments import any_dtype
from differential.scope import TRIAL_SIZES, Term

ATTEMPTS = 12
LARGEST_SAMPLE = 400
# Numbers that no common type would treat as Python does: too large for int8, or for any integer.
ODD_NUMBERS = ("0", "250", "-1", "0.5", "True", "float('inf')")


@functools.cache
def _rows(table):
    parse = string.Formatter().parse
    rows = table.strip().splitlines()
    return [(row, list(dict.fromkeys(f for _, f, _, _ in parse(row) if f))) for row in rows]


@functools.cache
def _compiled(text, mode):
    return compile(text, "<template>", mode)


def apply(row, operands, words=None, mode="eval"):
    """The term that a row gives for these operands, or None if NumPy rejects it."""
    words = words or {}
    code = _compiled(row.format(**words, **{name: name for name in operands}), mode)
    samples = []
    for trial in range(len(TRIAL_SIZES)):
        values = {name: term.samples[trial] for name, term in operands.items()}
        try:
            samples.append(eval(code, {"np": np}, values))
        except (ArithmeticError, AttributeError, IndexError, MemoryError, TypeError, ValueError):
            return None
    if mode == "eval" and not all(map(_is_usable, samples)):
        return None
    texts = {name: f"({term.text})" for name, term in operands.items()}
    return Term(row.format(**words, **texts), tuple(samples))


def _is_usable(value):
    array = np.asarray(value)
    return array.size <= LARGEST_SAMPLE and array.ndim <= 3 and array.dtype.char not in "eO"


def converts(source, dtype):
    """Whether C defines this conversion for small numbers of either sign."""
    dtype = np.dtype(dtype)
    if source.kind == "c":
        return dtype.kind == "c"
    return source.kind != "f" or dtype.kind in "bfc" or dtype.name in ("int32", "int64")


class Expressions:
    def __init__(self, rng, mixes_types, exportable):
        self.rng, self.mixes_types, self.exportable = rng, mixes_types, exportable
        self.outside = []  # like `Scope.containers`, of globals
        self._numbers = itertools.count()
        self.makes_matrices = False  # and so may square the length of an argument

    def chance(self, probability):
        return self.rng.random() < probability

    def mixes(self):
        """Whether to give a number another type here than it has on other paths."""
        return self.mixes_types and self.chance(0.05 if self.exportable else 0.5)

    def name(self, stem):
        return f"{stem}{next(self._numbers)}"

    def variable(self, scope, wanted=lambda term: True):
        """Recent variables are preferred, so that values flow through the program."""
        found = [term for term in scope.readable if wanted(term)]
        return self.rng.choice(found[-3:] if self.chance(0.4) else found) if found else None

    def from_table(self, table, scope, depth, wanted=lambda term: True, mode="eval"):
        for _ in range(ATTEMPTS):
            row, fields = self.rng.choice(_rows(table))
            if self.exportable and any(word in row for word in templates.NOT_EXPORTABLE):
                continue
            for _ in range(2):
                term = self._fill(row, fields, scope, depth - 1, mode)
                if term and wanted(term):
                    self.makes_matrices |= np.ndim(term.samples[0]) > 1
                    return term
        return None

    def _fill(self, row, fields, scope, depth, mode):
        operands, words = {}, {}
        for name in fields:
            if name == "DTYPE":
                dtype = any_dtype(self.rng, self.exportable)
                if "a" in operands and not converts(operands["a"].dtype, dtype):
                    return None
                words[name] = f"np.{dtype}"
            elif name.isupper():
                words[name] = self.rng.choice(templates.CHOICES[name])
            else:
                operands[name] = self._operand(name, scope, depth if self.chance(0.6) else 0)
        if None in operands.values():
            return None
        target = operands.get("w") or operands.get("u")
        if "v" in operands and not converts(operands["v"].dtype, target.dtype):
            return None
        return apply(row, operands, words, mode)

    def _operand(self, field, scope, depth):
        if field == "u":
            return self.array(scope, 0)
        makers = {"ab": self.array, "xyv": self.value, "st": self.scalar, "ij": self.integer}
        makers |= {"w": self.view, "m": self.mask, "p": self.condition, "gh": self.word}
        return next(make for fields, make in makers.items() if field in fields)(scope, depth)

    def value(self, scope, depth):
        return self.array(scope, depth) if self.chance(0.55) else self.scalar(scope, depth)

    def array(self, scope, depth):
        term = None
        if depth > 0 and self.chance(0.12):
            term = self._with_control_flow(scope, depth)
        elif depth > 0:
            table = self.rng.choices(
                [templates.ARRAYS, templates.VIEWS, templates.MASKS], [14, 5, 1]
            )
            term = self.from_table(table[0], scope, depth, lambda term: term.is_array)
        return term if term and term.is_array else self.variable(scope, lambda t: t.is_array)

    def view(self, scope, depth):
        term = depth > 0 and self.from_table(templates.VIEWS, scope, depth, lambda t: t.is_array)
        return term or self.array(scope, 0)

    def mask(self, scope, depth):
        return self.from_table(templates.MASKS, scope, depth, lambda term: term.is_array)

    def scalar(self, scope, depth):
        term = None
        if depth > 0 and self.chance(0.15):
            term = self._with_control_flow(scope, depth)
        elif depth > 0:
            table = templates.SCALARS if self.chance(0.8) else templates.INTEGERS
            term = self.from_table(table, scope, depth, lambda term: term.is_scalar)
        elif self.chance(0.7):
            term = self.variable(scope, lambda term: term.is_scalar)
        if term and term.is_scalar:
            return term
        return Term.constant(self.rng.choice([0, 1, 1, 2, 2, 3, -1, 0.5, 1.5, -2.0]))

    def integer(self, scope, depth):
        term = None
        if depth > 0 and self.chance(0.6):
            term = self.from_table(templates.INTEGERS, scope, depth, lambda term: term.is_integer)
        elif self.chance(0.85):
            term = self.variable(scope, lambda term: term.is_integer)
        return term or Term.constant(self.rng.choice([0, 1, 1, 2, -1]))

    def word(self, scope, depth):
        return self.rng.choice(scope.words)

    def condition(self, scope, depth=2):
        """Something to test. Only its truth has a meaning: its type may depend on the path."""
        roll = self.rng.random()
        if roll < 0.15 and depth > 0:
            left, right = (self.condition(scope, depth - 1).text for _ in range(2))
            text = f"({left}) {self.rng.choice(['and', 'or'])} ({right})"
        elif roll < 0.2 and depth > 0:
            text = f"not ({self.condition(scope, depth - 1).text})"
        elif roll < 0.25:
            text = self.scalar(scope, 1).text
        elif roll < 0.28 and depth > 0:
            clause, inner = self._comprehension(scope)
            text = f"{self.rng.choice(['any', 'all'])}(({self.condition(inner, 0).text}) {clause})"
        elif roll < 0.4 and (others := self._other_conditions(scope)):
            text = self.rng.choice(others)
        else:
            term = self.from_table(templates.CONDITIONS, scope, 2, _depends_on_variables(scope))
            text = term.text if term else "True"
        return Term.constant(True).named(text)

    def _other_conditions(self, scope):
        return [
            *(f"{term.text} is None" for term in scope.optionals),
            *(f"{term.text} > 2" for term in scope.totals),
            *(test.format(term.text) for term in scope.words for test in ("{} & 4", "{} > 2**62")),
            *(test.format(term.text) for term in scope.lists for test in ("{}", "len({}) > 2")),
        ]

    def like(self, model, scope, depth=1):
        """An expression that can stand for `model`: usually of the same type and shape."""
        if model.is_scalar and self.mixes():
            other = self.scalar(scope, depth)
            is_odd = self.chance(0.3) or other.dtype.kind == "c"
            return model.named(self.rng.choice(ODD_NUMBERS) if is_odd else other.text)
        any_shape = self.chance(0.15)
        for _ in range(ATTEMPTS):
            make = self.array if model.is_array else self.scalar
            term = make(scope, depth if self.chance(0.85) else 0)
            if term is None or term.text == model.text:
                continue
            if term.type != model.type and self.chance(0.4):
                term = self._converted(term, model)
            if term and term.type == model.type and (any_shape or term.shapes == model.shapes):
                return model.named(term.text)
        same = self.variable(scope, lambda t: (t.type, t.shapes) == (model.type, model.shapes))
        return model.named(same.text if same else self._literal(model))

    def _converted(self, term, model):
        if not converts(term.dtype, model.dtype):
            return None
        if model.is_array:
            return apply(f"{{x}}.astype(np.{model.dtype})", {"x": term})
        return apply(f"{_constructor(model)}({{x}})", {"x": term})

    def _literal(self, model):
        if model.is_array:
            return f"np.ones({(2,) * len(model.shapes[0])}, np.{model.dtype})"
        return f"{_constructor(model)}(1)"

    def call(self, helper, scope):
        arguments = [self.like(parameter, scope, 0).text for parameter in helper.parameters]
        if self.chance(0.2):
            arguments[-1] = f"{helper.parameters[-1].text}={arguments[-1]}"
        return helper.parameters[0].named(f"{helper.name}({', '.join(arguments)})")

    def iteration(self, scope):
        """`target in iterable` for a loop that ends, and the terms that it binds."""
        index, item = self.name("i"), self.name("e")
        array = self.variable(scope, lambda term: term.is_array and term.shapes[0])
        generators = [helper for helper in scope.helpers if helper.yields]
        roll = self.rng.random()
        if generators and roll < 0.7:
            made = self.call(self.rng.choice(generators), scope)
            return f"{item} in {made.text}", [made.named(item)]
        if scope.lists and roll < 0.25:
            # A copy, since the loop may make the list grow.
            items = self.rng.choice(scope.lists)
            return f"{item} in {items.text}[:4]", [items.named(item)]
        last = array and apply("len({a}) - 1", {"a": array})
        row = array and apply("{a}[0]", {"a": array})
        if row and roll < 0.7:
            counter, element = last.named(index), row.named(item)
            options = [
                (f"{index} in range(len({array.text}))", [counter]),
                (f"{index} in range(1, {array.text}.shape[0])", [counter]),
                (f"{index} in range(len({array.text}) - 1, -1, -1)", [counter]),
                (f"{item} in {array.text}", [element]),
                (f"{item} in reversed({array.text})", [element]),
                (f"{index}, {item} in enumerate({array.text})", [counter, element]),
                (f"{index}, {item} in zip(range(3), {array.text})", [counter, element]),
            ]
            return self.rng.choices(options, [6, 2, 2, 4, 1, 2, 1])[0]
        bound = f"({self.integer(scope, 1).text}) % 5"
        options = ["range(2)", "range(3)", "(0, 2)", f"range({bound})", f"range({bound}, 0, -2)"]
        return f"{index} in {self.rng.choice(options)}", [Term.constant(2).named(index)]

    def _comprehension(self, scope):
        header, bound = self.iteration(scope)
        inner = scope.nested(*bound)
        test = f" if ({self.condition(inner, 0).text})" if self.chance(0.3) else ""
        return f"for {header}{test}", inner

    def comprehension(self, scope):
        """The inside of a comprehension, with the samples of one element."""
        clause, inner = self._comprehension(scope)
        element = self.value(inner, 1)
        return element.named(f"({element.text}) {clause}")

    def _with_control_flow(self, scope, depth):
        functions = [helper for helper in scope.helpers if not helper.yields]
        roll = self.rng.random()
        if functions and roll < 0.6:
            return self.call(self.rng.choice(functions), scope)
        if scope.lists and roll < 0.6:
            return self._from_list(self.rng.choice(scope.lists), scope)
        if scope.optionals and roll < 0.6:
            maybe = self.rng.choice(scope.optionals)
            default = self.like(maybe, scope, 0)
            return maybe.named(f"({default.text}) if {maybe.text} is None else {maybe.text}")
        if self.chance(0.3):
            element = self.comprehension(scope)
            total = apply("{x} + {x}", {"x": element})
            if total and total.type == element.type:
                return total.named(f"sum(({element.text}), {self.like(total, scope, 0).text})")
        first = self.value(scope, depth - 1)
        second = self.like(first, scope, depth - 1).text
        forms = [f"({first.text}) if ({self.condition(scope, 0).text}) else ({second})"] * 3
        if first.is_scalar:
            forms += [f"({first.text}) {word} ({second})" for word in ("and", "or")]
        if first.is_scalar and first.dtype.kind != "c":
            forms += [f"{pick}({first.text}, {second})" for pick in ("min", "max")]
        return first.named(self.rng.choice(forms))

    def _from_list(self, items, scope):
        default = self.like(items, scope, 0).text
        roll = self.rng.random()
        if roll < 0.2:
            return Term.constant(1).named(f"len({items.text})")
        if roll < 0.6 and (stacked := apply("np.array([{x}] * 5)", {"x": items})):
            return stacked.named(f"np.array({items.text} + [{default}])")
        return items.named(
            f"{items.text}[{self.rng.choice([0, -1])}] if {items.text} else ({default})"
        )


def _constructor(model):
    is_python = model.type in (bool, int, float, complex)
    return model.type.__name__ if is_python else f"np.{model.dtype}"


def _depends_on_variables(scope):
    return lambda term: any(variable.text in term.text for variable in scope.readable)
