"""Flat code does what the original does, and reads as the manual says."""

import ast
import functools
import sys
import textwrap

import pytest
from differential import runners
from support.comparison import EXACT, assert_same_calls
from syntax.forms import BOTH_FORMS, for_people, function_in

import vitrify
from vitrify.errors import StagingError
from vitrify.syntax.flatten import flatten_for_staging
from vitrify.syntax.scopes import analyse_scope

BODIES = {
    "unbound local before a call": """
        log = []
        if log: x = 1
        try: x + log.append(1)
        except NameError: return log""",
    "names like ours": "abs_var = v_1 = 10\nreturn abs(-1) + abs_var, [v + v_1 for v in (1, 2)]",
    "negative base": "x = 2\nreturn (-1) ** x + 0, -1 ** x",
    "value rebound by its own targets": "x = [1, 2]\nx, y = z = x\nreturn x, y, z",
    "shadowed builtins": """
        isinstance = len = iter = set = AssertionError = object = None
        match {k for k in (i + 1 for i in [1])}, 2:
            case a, 2: assert not a, str(str(a))""",
    "comprehension variable stays private": "x = 5\nreturn [x for x in range(x)], x",
    "comprehension variable read too early": "return [1 for x in [1] if y for y in [2]]",
    "closures share a loop variable": "return [g() for g in [lambda: i for i in range(3)]]",
    "walrus leaves a generator": "return any((y := v) > 1 for v in [1, 2, 3]), y",
    "generator is lazy": "k = 1\ng = (k * v for v in [1, 2])\nk = 5\nreturn list(g)",
    "eval in a comprehension": "return [eval('v + 1') for v in (1, 2)]",
    "break in a loop's else": """
        for i in range(3):
            while abs(i) > 5: pass
            else: break
        return i""",
    "handler type is lazy": """
        log = []
        try: pass
        except log.append(1) or KeyError: pass
        try: raise ExceptionGroup('', [KeyError()])
        except* (kind := log.append(2) or KeyError): pass
        return log, kind""",
    "decorator with the function's name": """
        def g(h): return h() + 1
        @g
        def g(a=abs(abs(-3))): return a
        return g""",
    "lambda keeps its name": "g = lambda x: abs(abs(x))\nreturn g.__name__, g.__qualname__, g(-1)",
    "private names and super": """
        class A:
            def m(self, v): return v
        class B(A):
            __k = abs(abs(-2))
            def m(self, v): return super().m(abs(self.__k)) + sum([__v for __v in v])
            def n(self): return [(super().m(i), lambda: i)[0] for i in (1, 2)]
        try: return B().m([1]), B().n()
        except TypeError: return B().m([1])""",
    "enum and dataclass": """
        import dataclasses, enum
        class E(enum.Enum):
            A = abs(abs(-1)) or 2
            B = tuple([v + 1 for v in range(A)])
        @dataclasses.dataclass
        class D:
            x: int = abs(abs(-1)) + 1
        return [(e.name, e.value) for e in E], dataclasses.asdict(D()), sorted(vars(D))""",
    "generator protocol": """
        def g(): return (yield (yield 1) + 1) * 2
        def h(): yield [(yield from g()), 0]
        it = h()
        return next(it), it.send(4), it.send(7)""",
    "async": """
        import contextlib
        async def up(v): return v + 1
        async def count():
            for i in range(3): yield await up(i) * 2
        async def main():
            async with contextlib.nullcontext([1, [2]]) as (a, [b]):
                lazy = (await up(v) + a async for v in count())
                return [v + b async for v in lazy], [(await up(v), lambda: v)[0] for v in (1, 2)]
        try: main().send(None)
        except StopIteration as stop: return stop.value""",
    "patterns": """
        import collections, math
        P = collections.namedtuple('P', 'x y')
        def kind(v):
            match v:
                case None | True: return 'singleton'
                case math.pi | -1: return 'value'
                case P(0, y=y) | P(y, 0): return 'axis', y
                case [a, *_, (b, *c)] if abs(abs(a)) > 1: return a, b, c
                case {'k': int(n) | str(n), **rest}: return n, rest
                case []: return 'empty'
                case float() as x: return x
            return 'other'
        values = [None, 1, True, math.pi, P(0, 3), P(4, 0), P(1, 1), [2, 0, 'ab'], [2, [1, 2]],
                  [1, [1]], {'k': 1, 'j': 2}, collections.defaultdict(int, j=1), '', (), 2.5]
        return [kind(v) for v in values]""",
    "too many positional patterns": "match 1:\n    case int(a, b): pass",
    "failed pattern binds nothing": "a = 0\nmatch [1, 2]:\n    case [a, 3]: pass\nreturn a",
    "f-strings": """
        w = [3]
        return f"{w!r:>{w.pop() + 2}} {w=} {'a' * 2:{'>'}{len(w) + 4}} {{}}", '%-4s|%%%r' % (w, w.append(1))""",  # noqa: E501
    "long sum": "x = 1\nreturn " + " + ".join(["x"] * 2000),
    "long method chain": "return ' a'" + ".strip()" * 600,
    "long and": "x = 1\nreturn " + " and ".join(["abs(abs(x))"] * 500),
    "long comparison": "return " + " < ".join(f"abs({i})" for i in range(300)),
    "long choice": "return " + "".join(f"{i} if abs({i}) > 250 else " for i in range(300)) + "0",
    "long elif": "if 0: pass\n" + "".join(f"elif abs({i}) > 250: return {i}\n" for i in range(300)),
}

ONLY_FOR_PEOPLE = {
    "locals": "a = 1\nreturn dict(b=abs(abs(a)), **locals())",
    "temporaries do not keep objects alive": """
        data = bytearray(4)
        if len(memoryview(data)[1:]) > 2:
            data[0] = bytes(memoryview(data))[0] + 1
            data.append(2)
        data.append(1)
        return data""",
    "a loop closes its generator": """
        log = []
        def g():
            try: yield 1
            finally: log.append('closed')
        for _ in enumerate(g()): break
        return list(log)""",
    "a metaclass sees no temporaries": """
        seen = []
        class Space(dict):
            def __setitem__(self, key, value):
                seen.append(key)
                dict.__setitem__(self, key, value)
        class Meta(type):
            def __prepare__(*_): return Space()
        class C(metaclass=Meta):
            x = abs(abs(-1)) + 1
        return seen""",
    "a generator expression starts its iterable at once": "(v + 1 for v in abs(1))",
}
ERRORS = {
    "shadowed builtins": AssertionError,
    "comprehension variable read too early": UnboundLocalError,
    "too many positional patterns": TypeError,
    "a generator expression starts its iterable at once": TypeError,
}


def assert_meaning_is_kept(form, source, raises=()):
    assert_same_calls(function_in(form(source)), function_in(source), [()], EXACT, raises=raises)


def function_with(body):
    return "def f():\n" + textwrap.indent(textwrap.dedent(body), "    ") + "\n"


@pytest.mark.parametrize("is_staged", [False, True])
def test_the_order_of_a_set_is_kept(is_staged):
    """Staging takes a constant set from the function's own code, which no text can hold."""
    source = function_with("return [v for v in {64, 8, 16, 32, 0}], list({*{8, 0, 16}, abs(24)})")
    ours = runners.reference if is_staged else runners.flattened
    assert ours(source)[0]() == runners.eager(source)[0]()


@pytest.mark.parametrize("form", BOTH_FORMS)
@pytest.mark.parametrize("name", BODIES)
def test_meaning_is_kept(name, form):
    assert_meaning_is_kept(form, function_with(BODIES[name]), ERRORS.get(name, ()))


@pytest.mark.parametrize("name", ONLY_FOR_PEOPLE)
def test_frames_and_lifetimes_are_kept(name):
    assert_meaning_is_kept(for_people, function_with(ONLY_FOR_PEOPLE[name]), ERRORS.get(name, ()))


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs type parameters")
@pytest.mark.parametrize("form", BOTH_FORMS)
def test_type_parameters(form):
    source = function_with("""
        type Pair[T] = tuple[T, T]
        class Box[T](list[tuple[T]]): pass
        def first[abs_var](v=abs(abs(-1))): return abs(abs(v)), abs_var.__name__
        return str(Pair.__value__), str(Box.__orig_bases__), first()""")
    assert_meaning_is_kept(form, source)


def test_a_module_gains_no_names():
    source = textwrap.dedent("""
        a = [abs(v) + 1 for v in ()] or sorted(abs(v) for v in (1, 2))
        while len(a) + 1 < 5: a.append(len(a) < abs(1) < abs(2) < 3)
        class C:
            b = max(map(lambda v: abs(v) + 1, a))
    """)
    before, after = {}, {}
    exec(source, before)
    exec(vitrify.flatten(source), after)
    assert after.keys() == before.keys() and vars(after["C"]).keys() == vars(before["C"]).keys()
    assert (after["a"], after["C"].b) == (before["a"], before["C"].b)


COMMENTED = '''\
#!/usr/bin/env python
import os;  import sys   # two at once

def f( x ):  # header
  """Doc."""
  # before
  y = g(h(x),  # inside
        2)  # after
  if x: return 0x10
  elif h(h(y)):
    y = """a
  b"""
  else:  # otherwise
    pass
# the end
'''


def test_comments_and_untouched_code_stay_as_written():
    assert vitrify.flatten(COMMENTED) == textwrap.dedent('''\
        #!/usr/bin/env python
        import os;  import sys   # two at once

        def f( x ):  # header
          """Doc."""
          # before
          # inside
          # after
          h_var = h(x)
          y = g(h_var, 2)
          del h_var
          if x:
            return 16
          else:
            h_var_1 = h(y)
            if h(h_var_1):
              del h_var_1
              y = """a
          b"""
            else:  # otherwise
              del h_var_1
              pass
        # the end
        ''')
    assert vitrify.flatten(COMMENTED, only=[]) == COMMENTED


def test_text_as_users_save_it():
    clean = vitrify.flatten(COMMENTED)
    assert vitrify.flatten("\ufeff" + COMMENTED.replace("\n", "\r\n")) == clean
    flat = vitrify.flatten("def f(é):\n\treturn größe(é) + 1")
    assert flat == "def f(é):\n\tgröße_var = größe(é)\n\treturn größe_var + 1\n"
    assert vitrify.flatten("") == "" and vitrify.flatten("# a\n") == "# a\n"


def test_only():
    method = "    def run(self): return g(h(1))\n"
    source = f"class A:\n{method}class B:\n{method}x = g(h(2))\n"
    assert vitrify.flatten(source, only=["run"]).count("h_var = h(1)") == 2
    flat = vitrify.flatten(source, only=["B.run"])
    assert flat.startswith(f"class A:\n{method}") and flat.endswith("g(h_var)\nx = g(h(2))\n")
    with pytest.raises(ValueError, match="no function named 'walk'.*A.run, B.run"):
        vitrify.flatten(source, only=["walk"])


@pytest.mark.parametrize("source", ["x = 1\ny = (\n", "x = 1\nreturn x\n"])
def test_syntax_error_has_its_line(source):
    with pytest.raises(SyntaxError) as caught:
        vitrify.flatten(source)
    assert caught.value.lineno == 2


def test_objects_without_source():
    with pytest.raises(TypeError, match="not builtin_function_or_method"):
        vitrify.flatten(len)
    for target in [eval("lambda: 1"), int]:
        with pytest.raises(StagingError, match="cannot be found"):
            vitrify.flatten(target)


class Base:
    def scale(self, x):
        return abs(abs(x))


class Net(Base):
    def scale(self, x):
        return super().scale(x) + 1

    @staticmethod
    @functools.cache
    def double(x):
        return abs(x) * 2

    def __call__(self, x):
        return abs(x) - 1


class Settings:
    size = abs(-2) + 1


def defined_by(target, **options):
    text = vitrify.flatten(target, **options)
    assert "_var = " in text
    space = {"Base": Base, "functools": functools}
    exec(text, space)
    return space


def test_functions_methods_and_classes():
    assert defined_by(Base().scale)["scale"](None, -2) == 2
    assert defined_by(Net.scale)["Net"]().scale(-2) == 3
    assert defined_by(Net.double)["double"](-2) == 4
    assert defined_by(Net())["__call__"](None, -2) == 1
    assert defined_by(Net)["Net"]().scale(-2) == 3
    assert defined_by(Net, only=["double"])["Net"].double(-2) == 4
    assert defined_by(Settings)["Settings"].size == 3
    assert defined_by(lambda x, k=2: abs(x) + k)["lambda_fn"](-1) == 3


def test_closure_that_assigns_gets_a_maker():
    count = 0

    def bump():
        nonlocal count
        count = abs(count) + 1
        return count

    assert defined_by(bump)["make_bump_fn"](4)() == 5


def test_staging_gets_a_fresh_tree_with_the_lines_of_the_user():
    [node] = ast.parse("def f(x):\n    return g(\n        h(x),\n        (v for v in x))").body
    before = ast.dump(node, include_attributes=True)
    flat = flatten_for_staging(node)
    assert ast.dump(node, include_attributes=True) == before
    assert {type(part) for part in set(ast.walk(node)) & set(ast.walk(flat.function))} <= {
        ast.Load,
        ast.Store,
    }
    lines = {ast.unparse(statement): statement.lineno for statement in flat.function.body}
    assert lines["g_fn = g"] == 2 and lines["h_var = h(x)"] == 3
    assert [function.lineno for function in flat.synthetic] == [4]
    assert analyse_scope(flat.function).locals - flat.temporaries == {"x"}


def test_scopes_agree_with_the_compiler():
    source = function_with("""
        global g
        import os.path, sys as s
        a = b = c = g = 1
        def inner(p=a): return b
        class K:
            c = 2
            def m(self): return c
        (w := v for v in s)
        try: pass
        except E as e: del d""")
    scope = analyse_scope(ast.parse(source).body[0])
    code = compile(source, "<f>", "exec").co_consts[0]
    assert scope.locals == {*code.co_varnames, *code.co_cellvars}
    assert scope.captured == set(code.co_cellvars)
    assert (scope.globals_declared, scope.free) == ({"g"}, {"E"})
