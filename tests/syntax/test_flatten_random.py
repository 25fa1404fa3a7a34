"""Random programs, whose every step is logged, do the same before and after flattening."""

import textwrap
import warnings

import hypothesis
from hypothesis import strategies as st
from syntax.forms import BOTH_FORMS

from vitrify.syntax.flatten import STAGING_BUILTINS, STAGING_BUILTINS_NAME

PRELUDE = """
def note(*event):
    log.append(event)
    return len(log) * 2654435761 + seed * 40503 >> 7

class V:
    def __init__(self, *made_from):
        self.__dict__["id"] = note(*map(show, made_from))
    def __bool__(self): return note("bool", self.id) % 3 != 0
    def __iter__(self): return iter([V("first", self), V("second", self)])
    def __hash__(self): return self.id
    def __getattr__(self, name):
        if name.startswith("_"): raise AttributeError(name)
        return V("attribute", self, name)
    def __call__(self, *args, **kwargs):
        global g
        g = V("call", self, args, kwargs)
        rebind(g)
        return V("result")
    def keys(self): return [f"k{note('keys', self.id)}"]
    def __format__(self, spec): return str(note("format", self.id, spec) % 7)
    def __repr__(self): return str(note("repr", self.id) % 7)
    def __exit__(self, *_): note("exit", self.id)

def logged(name):
    return lambda *operands: V(name, operands)

for name in "add radd iadd neg lt gt contains getitem setitem delitem setattr enter".split():
    setattr(V, f"__{name}__", logged(name))

def show(value):
    if isinstance(value, V): return value.id
    if isinstance(value, dict): return show(list(value.items()))
    if isinstance(value, slice): return show([value.start, value.stop])
    if isinstance(value, (list, tuple, set)): return type(value), [show(item) for item in value]
    return value if isinstance(value, (int, str)) else type(value)
"""

FUNCTION = """
def f(a, b, c):
    global g, rebind
    def rebind(value):
        nonlocal c
        c = value
{}
    return a, b, c, g
"""

EXPRESSIONS = [
    "(_ + _)", "(-_)", "(not _)", "(_ and _)", "(_ or _)", "(_ and _ or _)", "((_ or _) and _)",
    "(_ and\n_ or _)", "(_ or (\n_ and _) or _)", "(_ if _ else _)", "(_ < _)", "(_ < _ > _)",
    "(_ in _)", "(a < _ < c < b < _ < g < a)", "(a and _ and b and c and g and _ and a and b)",
    "(a or b or _ or c or _)", "(a if b else _ if c else b if _ else g if a else c if g else _)",
    "_.x", "_.m(_)", "g(_, _)", "c(_, k=_)", "a(*_, k=_)", "b(_, *_, _)", "a(**_, k=_)",
    "a[_]", "_[_:_]", "c[_, :_]", "g[*_, _]", "V([_, *_, _])", "V({a: _, **_, V(_): _})",
    "V({c, *_, V(_)})", "V(f'{c!r:{g}} {a()}', _)", "V('%s %r' % (g, V(_)))", "(b := _)",
    "(g := _)", "V([_ for a in c if _])", "V({V(_): _ for i, a in b})", "V(*(_ for a in g()))",
    "V([(lambda: a)() + _ for a in c for i in a])", "(lambda p=_: p + _)()",
]  # fmt: skip

STATEMENTS = [
    "_", "a = _", "a = c = _", "a, b = _", "a[_] = b = c.x = _", "(a, *b), c[a], a = _", "a += _",
    "c += _", "g += _", "_.x += _", "c[_:g] += _", "del a[_], _.y[_]", "assert _, _", "b: int = _",
    "if _:\n    ~", "if _:\n    ~\nelif _:\n    ~\nelse:\n    ~",
    "if a:\n    ~\nelif _:\n    b()\nelif -b:\n    c()\nelif -c:\n    a()\nelif _:\n    ~",
    "while len(log) < 60 and _:\n    ~\n    if _: break\n    if _: continue\nelse:\n    ~",
    "for a, c.x in _, _:\n    ~", "with _ as a, _ as (b, g.x):\n    ~",
    "try:\n    ~\nexcept (_ and TypeError):\n    ~\nfinally:\n    ~",
    "match [_, _]:\n    case [a, b] if _: c()\n    case [V(x=a), *r] if _: b()\n    case c: a()",
    "@_\ndef a(p=_, *, q=_): pass", "if _: return _",
]  # fmt: skip


def expression(random, depth):
    if depth == 0 or random.random() < 0.2:
        return random.choice("abcg")
    first, *rest = random.choice(EXPRESSIONS).split("_")
    return first + "".join(expression(random, depth - 1) + text for text in rest)


def statement(random, depth):
    choices = STATEMENTS if depth else [text for text in STATEMENTS if "~" not in text]
    first, *rest = random.choice(choices).split("_")
    text = first + "".join(expression(random, random.randint(0, 3)) + piece for piece in rest)
    first, *rest = text.split("    ~")
    blocks = [textwrap.indent(statement(random, depth - 1), "    ") for _ in rest]
    return first + "".join(block + piece for block, piece in zip(blocks, rest, strict=True))


def program(random):
    while True:
        source = FUNCTION.format(textwrap.indent(statement(random, 2), "    "))
        try:
            with warnings.catch_warnings(action="ignore"):
                compile(source, "<program>", "exec")
        except SyntaxError:  # such as a walrus on a comprehension's variable
            continue
        return source


PRELUDE_CODE = compile(PRELUDE, "<prelude>", "exec")


def behaviour(code, seed):
    space = {"log": [], "seed": seed, STAGING_BUILTINS_NAME: STAGING_BUILTINS}
    exec(PRELUDE_CODE, space)
    exec(code, space)
    space["g"], *arguments = map(space["V"], "gabc")
    try:
        return space["show"](space["f"](*arguments)), space["log"]
    except Exception as error:
        # CPython names the callee in its message about a bad `**`, and that may call repr.
        while space["log"][-1][0] == "repr":
            space["log"].pop()
        return type(error), space["log"]


def check(source):
    for form in BOTH_FORMS:
        flat = form(source)
        for seed in range(3):
            assert behaviour(flat, seed) == behaviour(source, seed), (form.__name__, source)


@hypothesis.settings(max_examples=400, derandomize=True, deadline=None, database=None)
@hypothesis.given(st.randoms(use_true_random=True))
def test_flattening_keeps_every_effect_in_order(random):
    check(program(random))
