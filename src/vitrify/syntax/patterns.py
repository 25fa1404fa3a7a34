"""`match` as ordinary `if` statements that do what CPython does, in the same order.

    match p:                    subject = p
        case [0, y]: A          if (isinstance(subject, Sequence) and ... and len(subject) == 2
        case _: B                       and do(item, item_1 = subject) and item == 0
                                        and do(y = item_1)): A
                                else: B

As in CPython, a case binds its names once its whole pattern has matched, and before its guard.
"""

from __future__ import annotations

import ast
import builtins
import collections.abc
import sys
import types
from collections.abc import Callable, Iterator

from vitrify.syntax.trees import POSITION, assign, load, located

STAGING_BUILTINS_NAME = "__vitrify_builtins__"


class Missing:
    """The default that tells an absent key or attribute from every value."""


STAGING_BUILTINS = types.ModuleType(STAGING_BUILTINS_NAME)
"""What generated code needs, out of reach of a user's variable of the same name."""
vars(STAGING_BUILTINS).update(
    {name: value for name, value in vars(builtins).items() if isinstance(value, type)},
    isinstance=isinstance,
    issubclass=issubclass,
    getattr=getattr,
    len=len,
    Sequence=collections.abc.Sequence,
    Mapping=collections.abc.Mapping,
    Missing=Missing,
    __loader__=None,
)
if sys.version_info >= (3, 14):
    from string.templatelib import Interpolation, Template

    vars(STAGING_BUILTINS).update(Interpolation=Interpolation, Template=Template)

_MATCH_THEMSELVES = (
    "($bool, $bytearray, $bytes, $dict, $float, $frozenset, $int, $list, $set, $str, $tuple)"
)


class Do(ast.expr):
    """A step in a condition: runs its statements, and counts as true."""

    _fields = ("body",)
    body: list[ast.stmt]


def lower_match(node: ast.Match, new_name: Callable[[str], str]) -> list[ast.stmt]:
    """Statements that do what `node` does. `new_name` makes a temporary from a hint."""
    subject = new_name("subject")
    chain: list[ast.stmt] = []
    for case in reversed(node.cases):
        lowering = _CaseLowering(new_name)
        steps = list(lowering.steps(case.pattern, subject))
        bindings = [assign(name, load(held)) for name, held in lowering.captures.items()]
        steps.append(_do(case.pattern, *bindings))
        if case.guard is not None:
            steps.append(case.guard)
        test = _all_of(steps, case.pattern)
        chain = [located(ast.If(test, case.body, chain), case.pattern)]
    return [located(assign(subject, node.subject), node.subject), *chain]


class _CaseLowering:
    """Turns a pattern into steps, all of which are true if it matches."""

    def __init__(self, new_name: Callable[[str], str]) -> None:
        self.new_name = new_name
        self.captures: dict[str, str] = {}

    def steps(self, pattern: ast.pattern, subject: str) -> Iterator[ast.expr]:
        match pattern:
            case ast.MatchValue(value):
                yield located(ast.Compare(load(subject), [ast.Eq()], [value]), pattern)
            case ast.MatchSingleton(constant):
                yield _test(pattern, f"{subject} is {constant}")
            case ast.MatchAs(inner, name):
                if inner is not None:
                    yield from self.steps(inner, subject)
                yield from self.capture(pattern, name, subject)
            case ast.MatchStar(name):
                yield from self.capture(pattern, name, subject)
            case ast.MatchOr(alternatives):
                tests = [_all_of(list(self.steps(each, subject)), each) for each in alternatives]
                yield located(ast.BoolOp(ast.Or(), tests), pattern)
            case ast.MatchSequence():
                yield from self.sequence(pattern, subject)
            case ast.MatchMapping():
                yield from self.mapping(pattern, subject)
            case ast.MatchClass():
                yield from self.instance(pattern, subject)

    def capture(self, at: ast.pattern, name: str | None, subject: str) -> Iterator[ast.expr]:
        if name is not None:
            if name not in self.captures:  # the alternatives of `|` share it
                self.captures[name] = self.new_name(name)
            yield _run(at, f"{self.captures[name]} = {subject}")

    def sequence(self, pattern: ast.MatchSequence, subject: str) -> Iterator[ast.expr]:
        parts = pattern.patterns
        star = next((part for part in parts if isinstance(part, ast.MatchStar)), None)
        yield _test(pattern, f"$isinstance({subject}, $Sequence)")
        yield _test(pattern, f"not $isinstance({subject}, ($str, $bytes, $bytearray))")
        if star is None:
            yield _test(pattern, f"$len({subject}) == {len(parts)}")
        elif len(parts) > 1:
            yield _test(pattern, f"$len({subject}) >= {len(parts) - 1}")
        if all(map(_is_wildcard, parts)):
            return

        items = [self.new_name("item") for _ in parts]
        if star is not None and _is_wildcard(star):
            for index, (part, item) in enumerate(zip(parts, items, strict=True)):
                if not _is_wildcard(part):
                    from_end = f"$len({subject}) - {len(parts) - index}"
                    position = index if index < parts.index(star) else from_end
                    yield _run(part, f"{item} = {subject}[{position}]")
                    yield from self.steps(part, item)
        else:
            stars = ["*" if part is star else "" for part in parts]
            targets = "".join(f"{mark}{item}, " for mark, item in zip(stars, items, strict=True))
            yield _run(pattern, f"{targets} = {subject}")
            yield from self.each(parts, items)

    def mapping(self, pattern: ast.MatchMapping, subject: str) -> Iterator[ast.expr]:
        yield _test(pattern, f"$isinstance({subject}, $Mapping)")
        keys = [self.new_name("key") for _ in pattern.keys]
        values = [self.new_name("value") for _ in pattern.keys]
        if keys:
            yield _test(pattern, f"$len({subject}) >= {len(keys)}")
            yield _do(pattern, *map(assign, keys, pattern.keys))
        may_repeat = any(isinstance(key, ast.Attribute) for key in pattern.keys)
        for index, (key, value) in enumerate(zip(keys, values, strict=True)):
            if may_repeat and index:
                repeated = f"{key} in [{', '.join(keys[:index])}]"
                yield _fail(pattern, repeated, "ValueError", "mapping pattern checks duplicate key")
            yield _test(pattern, f"({value} := {subject}.get({key}, $Missing)) is not $Missing")
        yield from self.each(pattern.patterns, values)
        if pattern.rest is not None:
            rest = self.new_name("rest")
            yield _run(pattern, f"{rest} = {{**{subject}}}", *[f"del {rest}[{k}]" for k in keys])
            yield from self.capture(pattern, pattern.rest, rest)

    def instance(self, pattern: ast.MatchClass, subject: str) -> Iterator[ast.expr]:
        cls = self.new_name("class")
        yield _do(pattern, assign(cls, pattern.cls))
        not_a_class = f"not $isinstance({cls}, $type)"
        yield _fail(pattern, not_a_class, "TypeError", "called match pattern must be a class")
        yield _test(pattern, f"$isinstance({subject}, {cls})")

        count = len(pattern.patterns)
        names = self.new_name("match_args")
        if count:
            yield from self.positional_names(pattern, cls, names)
        attributes = [f"{names}[{index}]" for index in range(count)]
        attributes += map(repr, pattern.kwd_attrs)
        values = [self.new_name("attribute") for _ in attributes]
        for index, (attribute, value) in enumerate(zip(attributes, values, strict=True)):
            if count and index:
                repeated = f"{attribute} in [{', '.join(attributes[:index])}]"
                yield _fail(pattern, repeated, "TypeError", "multiple sub-patterns for attribute")
            read = f"$getattr({subject}, {attribute}, $Missing)"
            if count and not index:
                read = f"{subject} if {attribute} is $Missing else {read}"
            yield _test(pattern, f"({value} := {read}) is not $Missing")
        yield from self.each([*pattern.patterns, *pattern.kwd_patterns], values)

    def positional_names(self, pattern: ast.MatchClass, cls: str, names: str) -> Iterator[ast.expr]:
        """Put `__match_args__` in `names`. There, `Missing` stands for the subject itself."""
        yield _run(
            pattern,
            f"{names} = $getattr({cls}, '__match_args__', $Missing)",
            f"if {names} is $Missing:",
            f"    {names} = ($Missing,) if $issubclass({cls}, {_MATCH_THEMSELVES}) else ()",
        )
        not_a_tuple = f"$type({names}) is not $tuple"
        yield _fail(pattern, not_a_tuple, "TypeError", "__match_args__ must be a tuple")
        too_many = f"$len({names}) < {len(pattern.patterns)}"
        yield _fail(pattern, too_many, "TypeError", "too many positional sub-patterns")

    def each(self, patterns: list[ast.pattern], subjects: list[str]) -> Iterator[ast.expr]:
        for pattern, subject in zip(patterns, subjects, strict=True):
            yield from self.steps(pattern, subject)


def _is_wildcard(pattern: ast.pattern) -> bool:
    return isinstance(pattern, ast.MatchAs | ast.MatchStar) and pattern.name is None


def _all_of(steps: list[ast.expr], at: ast.pattern) -> ast.expr:
    if len(steps) > 1:
        return located(ast.BoolOp(ast.And(), steps), at)
    return steps[0] if steps else _do(at)


def _do(at: ast.pattern, *statements: ast.stmt) -> Do:
    step = Do()
    step.body = list(statements)
    return located(step, at)


def _run(at: ast.pattern, *lines: str) -> Do:
    """A step from source text, in which `$name` is a builtin."""
    module = ast.parse("\n".join(lines).replace("$", f"{STAGING_BUILTINS_NAME}."))
    for node in ast.walk(module):
        for attribute in POSITION:
            vars(node).pop(attribute, None)
    return _do(at, *module.body)


def _test(at: ast.pattern, text: str) -> ast.expr:
    [statement] = _run(at, text).body
    assert isinstance(statement, ast.Expr)
    return statement.value


def _fail(at: ast.pattern, condition: str, error: str, message: str) -> Do:
    return _run(at, f"if {condition}: raise ${error}({message!r})")
