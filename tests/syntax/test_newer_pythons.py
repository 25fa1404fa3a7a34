"""What each release of Python has added or changed, and syntax that vitrify does not know yet."""

import ast
import importlib
import itertools
import sys
import textwrap

import numpy as np
import pytest
from support import BACKENDS, assert_same_calls, to_static

import vitrify
from vitrify.syntax import grammar

HEADER = """
import copy, dataclasses, functools, heapq, inspect, itertools, math, operator, sys
import numpy as np
"""
CALLS = [(np.array([3.0, -1.0, 2.5]),), (np.array([-4.0, 0.5, 0.25, 8.0]),), (np.ones(2),)]

# Each is the minor version that it needs, and the body of `f(x)`, or a module that defines `f`.
COMPILED = {
    "a generic function": (
        12,
        """
        def twice[T: float, *Ts, **P](v: T) -> T:
            return v * 2, T.__name__
        def f[U](x: U) -> U:
            return twice(x)""",
    ),
    "a generic class": (
        12,
        """
        type Vector = np.ndarray
        class Box[T]:
            def __init__(self, v: T): self.v = v
            def scaled[K](self, k: K) -> Vector: return self.v * k
        def f(x: Vector):
            return Box(x).scaled(2)""",
    ),
    "a generic local function": (
        12,
        """
        T = x.sum()
        def first[T](v: T, k=T) -> T: return v[0] * k
        return first(x), T""",
    ),
    "a comprehension's variable stays its own": (
        11,
        """
        v = x[0]
        rows = [[v * w for v in x[:2]] for w in (1, 2)]
        later = [lambda: v for v in (1, 2)]
        return v, rows, [g() for g in later]""",
    ),
    "quotes within an f-string": (12, """return x, f"{"a" + f"{1 + 1:>{"3"}}"!r}" """),
    "annotations that are never evaluated": (
        14,
        """
        def f(x: Undefined) -> AlsoUndefined:
            scale: Unknown = 2
            def inner(v: Missing) -> scale: return v * scale
            return inner(x)""",
    ),
    "a dataclass with lazy annotations": (
        14,
        """
        @dataclasses.dataclass
        class Node:
            value: float
            following: Node | None = None
        def f(x):
            return Node(x[0], Node(x[1])).following.value""",
    ),
    "a t-string": (
        14,
        """
        text = t"a{x[0] + 1!r:>{len(x)}} {[v * 2 for v in x[:2]]}{x.sum()=}"
        fields = [(i.value, i.expression, i.conversion, i.format_spec) for i in text.interpolations]
        return text.strings, fields""",
    ),
    "except without parentheses": (
        14,
        """
        try: return x[3]
        except KeyError, IndexError: return -1""",
    ),
    "placeholders": (
        14,
        """
        def blend(a, b, c): return a * 100 + b * 10 + c
        outside = functools.partial(blend, functools.Placeholder, 2)
        def f(x):
            inside = functools.partial(blend, functools.Placeholder, functools.Placeholder, x)
            try: inside(1)
            except TypeError: twice = functools.partial(inside, 7)
            return outside(x, 3), inside(x[0], 5), twice(1)""",
    ),
    "a union of classes": (11, "return isinstance(x[0], int | float), isinstance(x, None | list)"),
    "unpacking in comprehensions": (
        15,
        """
        rows, tables = [x[:2], (1, 2), [x[1]]], [{"a": x[0], "b": 1}, {"a": 2}]
        flat = [*row for row in rows if len(row)]
        return flat, {**d for d in tables}, {*r for r in ("ab", "bc")}, sum(*r for r in rows)""",
    ),
    "unpacking rows of any length": (
        15,
        "return np.array([*x[:i] for i in range(len(x))] + [0.5])",
    ),
    "lazy imports": (
        15,
        """
        lazy import numpy.linalg
        lazy import numpy as late
        lazy from math import sqrt
        lazy import a_module_that_is_not_there as absent
        def f(x):
            if x[0] == 1:
                return absent.value
            return late.abs(x) * sqrt(2.0) + numpy.linalg.norm(x) + itself.tau
        lazy from math import tau
        itself = sys.modules[__name__]""",
    ),
}

# These may run as Python.
KEPT = {
    "a type statement": (12, "type Pair[T] = tuple[T, T]\nreturn x * 2, str(Pair.__value__)"),
    "a type parameter as a value": (
        12,
        """
        T = 5
        def name[T](): return T.__name__
        class Box[T](list[T]): label = T.__name__
        return x * T, name(), Box.label, name.__type_params__[0].__name__""",
    ),
    "a default for a type parameter": (
        13,
        "def g[T = int, *Ts = *tuple[int]](v): return v + 1\nreturn g(x)",
    ),
    "locals": (
        11,
        """
        y = x * 2
        before = locals()
        z = y + 1
        return sorted(before), sorted(locals()), [sorted(locals()) for v in (1,)]""",
    ),
    "annotations of a local function": (
        11,
        """
        kind = int
        def g(v: kind) -> float: return v
        kind = str
        return g(x), g.__annotations__, str(inspect.signature(g))""",
    ),
    "the signature of a function with lazy annotations": (
        14,
        """
        def g(v: Undefined): return v
        cached = functools.cache(g)
        def f(x):
            try: return len(inspect.signature(g).parameters)
            except NameError: return x * cached(2)""",
    ),
    "the function that makes annotations": (
        14,
        "kind = int\ndef g(v: kind): return v\nreturn g(x), g.__annotate__(1)",
    ),
    "a local dataclass": (
        11,
        """
        kind = float
        @dataclasses.dataclass
        class Point:
            a: kind
            b: int = 2
        return Point(x[0]).a * Point(1).b, [field.type for field in dataclasses.fields(Point)]""",
    ),
    "a partial function in a class": (
        11,
        """
        def count(*args): return len(args)
        class Holder: method = functools.partial(count, 1)
        holder = Holder()
        def f(x): return x * holder.method(2), Holder.method(2)""",
    ),
    "a class method around a property": (
        11,
        """
        class Holder: size = classmethod(property(lambda cls: 3))
        def f(x): return x, callable(Holder.size)""",
    ),
    "the third argument of pow": (
        11,
        """
        class Exponent:
            def __rpow__(self, base, modulus=None): return modulus
        def f(x):
            try: return pow(2, Exponent(), len(x))
            except TypeError: return -1""",
    ),
    "the truth of NotImplemented": (
        11,
        "try: return not NotImplemented\nexcept TypeError: return x",
    ),
    "a slice as a key": (11, "try: return {slice(1): x}[:1]\nexcept TypeError: return -1"),
    "a strict map": (
        14,
        "try: return list(map(max, x, (1, 2, 3), strict=True))\nexcept ValueError: return -1",
    ),
    "reduce with a keyword": (14, "return functools.reduce(operator.add, x, initial=1)"),
    "new in 3.12": (
        12,
        """
        a, n = float(x[0]), len(x)
        pairs = list(itertools.batched(x, 2))
        return pairs, math.sumprod(x, x), math.nextafter(a, 9.0, steps=2), n.is_integer()""",
    ),
    "new in 3.13": (
        13,
        """
        @dataclasses.dataclass
        class Point: a: float
        def f(x):
            return copy.replace(Point(1), a=x[0]).a, math.fma(float(x[0]), 0.1, -0.3)""",
    ),
    "new in 3.14": (
        14,
        """
        heap = [float(v) for v in x]
        heapq.heapify_max(heap)
        heapq.heappush_max(heap, 2.0)
        return heapq.heappop_max(heap), heap, operator.is_none(x), float.from_number(x[0])""",
    ),
    "new in 3.15": (
        15,
        """
        TABLE = frozendict(a=2)
        def f(x):
            a, made = float(x[0]), frozendict(b=x[1])
            return TABLE["a"] * made["b"], {**made}, math.fmax(a, 0), math.signbit(a)""",
    ),
}
_numbers = itertools.count()


@pytest.fixture
def define(tmp_path, monkeypatch):
    """Imports a new module, and gives its `f`."""
    monkeypatch.syspath_prepend(tmp_path)

    def define(version, text, rewrite=lambda source: source):
        if sys.version_info < (3, version):
            pytest.skip(f"needs Python 3.{version}")
        text, name = textwrap.dedent(text), f"newer_{next(_numbers)}"
        if "def f(" not in text and "def f[" not in text:
            text = "def f(x):\n" + textwrap.indent(text, "    ")
        (tmp_path / f"{name}.py").write_text(rewrite(f"{HEADER}{text}\n"))
        importlib.invalidate_caches()
        monkeypatch.setitem(sys.modules, name, None)  # so that it is forgotten afterwards
        del sys.modules[name]
        return importlib.import_module(name).f

    return define


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", COMPILED)
def test_compiles(name, backend, define):
    static = to_static(define(*COMPILED[name]), backend=backend)
    assert_same_calls(static, define(*COMPILED[name]), CALLS)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", KEPT)
def test_does_what_eager_does(name, define):
    assert_same_calls(vitrify.to_static(define(*KEPT[name])), define(*KEPT[name]), CALLS)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", COMPILED | KEPT)
def test_flat_source_keeps_its_meaning(name, define):
    case = (COMPILED | KEPT)[name]
    assert_same_calls(define(*case, vitrify.flatten), define(*case), CALLS)


def test_a_program_needs_no_annotations(define, tmp_path):
    function = define(*COMPILED["annotations that are never evaluated"])
    to_static(function).program(*CALLS[0]).save(tmp_path / "f.vit")
    assert_same_calls(vitrify.load(tmp_path / "f.vit"), function, CALLS[:1])


def test_all_syntax_of_this_python_is_listed():
    kinds = [ast.AST]
    for kind in kinds:
        kinds += kind.__subclasses__()
    concrete = [kind for kind in kinds if (kind.__doc__ or "").startswith(f"{kind.__name__}(")]
    unused = ("Interactive", "Expression", "FunctionType", "TypeIgnore")
    missing = [
        (kind.__name__, field)
        for kind in concrete
        for field in kind._fields
        if field not in grammar.KNOWN.get(kind.__name__, ()) and kind.__name__ not in unused
    ]
    assert len(concrete) > 60 and missing == []


def with_novelties(x):
    y = x * 2
    for _ in range(3):
        y = y + {**{}, "a": 1}["a"]
    else:
        y = np.stack([*y])
    return y


def calls_novelties(x):
    return with_novelties(x + 1)


@pytest.mark.filterwarnings("ignore:This runs as Python")
@pytest.mark.parametrize(
    ("kind", "fields", "novelty", "offset"),
    [
        ("Dict", None, "Dict", 3),
        ("For", {"target": "", "iter": "", "body": ""}, "For.orelse", 2),
        ("Dict", {"keys": "", "values": ""}, "Dict.keys", 3),
        ("List", {"elts": "", "ctx": ""}, "List.elts", 5),
    ],
)
def test_unknown_syntax_is_refused_with_its_line(kind, fields, novelty, offset, monkeypatch):
    if fields is None:
        monkeypatch.delitem(grammar.KNOWN, kind)
    else:
        monkeypatch.setitem(grammar.KNOWN, kind, fields)
    line = with_novelties.__code__.co_firstlineno + offset
    for attempt in (
        lambda: to_static(with_novelties)(*CALLS[0]),
        lambda: vitrify.flatten(with_novelties),
    ):
        with pytest.raises(vitrify.StagingError) as refusal:
            attempt()
        assert f"({novelty})" in refusal.value.reason and refusal.value.location.line == line
    for function in (with_novelties, calls_novelties):
        assert_same_calls(vitrify.to_static(function), function, CALLS)
