"""For formats without complex numbers: each becomes two real values.

z = multiply(a, b)    ->    z_re = a_re * b_re - a_im * b_im;  z_im = a_re * b_im + a_im * b_re
v = index(z, ...)     ->    v_re = index(z_re, ...);  v_im = index(z_im, ...)
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.errors import StagingError
from vitrify.ir import ArrayType, Constant, Graph, Node, Region, ScalarType, Undefined, Value
from vitrify.ops.rules import numeric
from vitrify.passes.rewriter import Rewriter
from vitrify.signature.ports import Port, Ports

Pair = tuple[Value, Value]
_LINEAR = {
    *(ops.ELEMENTWISE[name] for name in ("add", "subtract", "negative", "positive", "where")),
    *(ops.INDEX, ops.TRANSPOSE, ops.RESHAPE, ops.CONTIGUOUS, ops.BROADCAST_TO, ops.DIAGONAL),
    *(ops.LOAD, ops.GATHER, ops.COMPRESS, ops.STORE, ops.ASSIGN, ops.ASSIGN_MASKED),
    *(ops.EMPTY, ops.EMPTY_AS, ops.EMPTY_LIKE, ops.FULL, ops.FULL_LIKE, ops.LITERAL),
    *(ops.COPY, ops.PACK, ops.CONCATENATE, ops.SIZE, ops.HAS_FLAG),
}


def with_real_pairs(graph: Graph, ports: Ports) -> tuple[Graph, Ports]:
    """What is captured, and the state, get a last axis for the two parts.

    A program that takes or gives a complex number stays as it is, and so does a host call's.
    """
    body, nodes = graph.body, list(graph.body.walk())
    inputs, lasts = (
        list(zip(body.parameters, ports.inputs, strict=True)),
        {x.result for x in ports.states},
    )
    edge = [value for value, port in inputs if port.is_argument]
    edge += [value for at, value in enumerate(body.results or ()) if at not in lasts]
    edge += [x for node in nodes if node.op in (ops.HOST, ops.BOX) for x in _values(node)]
    has_any = any(_is_complex(value) for node in nodes for value in _values(node))
    if not has_any or any(map(_is_complex, edge)) or body.results is None:
        return graph, ports
    paired = tuple(_paired(port) if _is_complex(value) else port for value, port in inputs)
    return Graph(graph.name, _Splitter().whole(body)), dataclasses.replace(ports, inputs=paired)


def _paired(port: Port) -> Port:
    parts = np.stack([np.real(port.captured), np.imag(port.captured)], -1)
    return dataclasses.replace(port, shape=(*port.shape, 2), captured=parts)


def _values(node: Node) -> list[Value]:
    return [*node.operands, *node.results]


def _is_complex(value: Value) -> bool:
    return isinstance(value.type, ScalarType | ArrayType) and value.type.dtype.kind == "c"


def _part_type(value: Value) -> Any:
    return dataclasses.replace(numeric(value), dtype=np.finfo(numeric(value).dtype).dtype)


def _part_of(attribute: Any, part: str) -> Any:
    if isinstance(attribute, np.dtype):
        return np.finfo(attribute).dtype
    return getattr(attribute, part).copy() if isinstance(attribute, np.ndarray) else attribute


class _Splitter(Rewriter):
    """A complex value's replacement is its real part."""

    def __init__(self) -> None:
        super().__init__()
        self.imaginary: dict[Value, Value] = {}

    def pair(self, value: Value) -> Pair:
        """Both are the value itself if it is real."""
        if not _is_complex(value):
            return self.lookup(value), self.lookup(value)
        if isinstance(value, Constant):
            return Constant(value.value.real), Constant(value.value.imag)
        if isinstance(value, Undefined):
            return Undefined(_part_type(value)), Undefined(_part_type(value))
        return self.lookup(value), self.imaginary[value]

    def spread(self, values: Iterable[Value]) -> list[Value]:
        return [part for each in values for part in self.pair(each)[: 1 + _is_complex(each)]]

    def gather(self, olds: Sequence[Value], parts: Iterable[Value]) -> list[Value]:
        reals, rest = [], iter(parts)
        for old in olds:
            reals.append(next(rest))
            if _is_complex(old):
                self.imaginary[old] = next(rest)
        return reals

    def whole(self, old: Region) -> Region:
        with self.builder.nested() as new:
            for each in old.parameters:
                self.replacements[each] = self.received(each)
            self.inline(old)
            new.results = [self.given(each) for each in old.results or ()]
        return new

    def received(self, old: Value) -> Value:
        if not _is_complex(old):
            return self.builder.parameter(old.type, old.name)
        kind = _part_type(old)
        both = self.builder.parameter(ArrayType(kind.dtype, (*kind.shape, 2)), old.name)

        def part(at: int) -> Value:
            if isinstance(kind, ArrayType):
                pattern = (*[ops.Slice()] * len(kind.shape), "int")
                return self.builder.value(ops.INDEX, both, Constant(at), pattern=pattern)
            number = self.builder.value(ops.LOAD, both, Constant(at))
            return self.builder.value(ops.CAST, number, dtype=kind.dtype, python=kind.python)

        self.imaginary[old] = part(1)
        return part(0)

    def given(self, old: Value) -> Value:
        if not _is_complex(old):
            return self.lookup(old)
        if isinstance(old.type, ScalarType):
            dtype = _part_type(old).dtype
            return self.builder.value(
                ops.PACK, *(self.builder.value(ops.CAST, x, dtype=dtype) for x in self.pair(old))
            )
        pattern = (*[ops.Slice()] * len(numeric(old).shape), "new")
        parts = (self.builder.value(ops.INDEX, x, pattern=pattern) for x in self.pair(old))
        return self.builder.value(ops.CONCATENATE, *parts, axis=len(pattern) - 1)

    def split_region(self, old: Region) -> Region:
        kinds = ([_part_type(x)] * 2 if _is_complex(x) else [x.type] for x in old.parameters)
        with self.builder.nested() as new:
            parts = [self.builder.parameter(kind) for each in kinds for kind in each]
            self.replacements |= zip(
                old.parameters, self.gather(old.parameters, parts), strict=True
            )
            self.inline(old)
            new.results = self.spread(old.results or ())
        return new

    def rewrite(self, node: Node) -> Sequence[Value]:
        if not any(map(_is_complex, _values(node))):
            return super().rewrite(node)
        if not node.regions:
            return self.gather(node.results, self.parts(node))
        regions = [
            self.region(x) if x.results is None else self.split_region(x) for x in node.regions
        ]
        self.builder.origin = node.origin
        new = self.builder.node(
            node.op, *self.spread(node.operands), regions=regions, **node.attributes
        )
        return self.gather(node.results, new.results)

    def do(self, name: str, *operands: Value) -> Value:
        return self.builder.value(ops.ELEMENTWISE[name], *operands)

    def parts(self, node: Node) -> Sequence[Value]:
        op, options, pairs = node.op, node.attributes, [self.pair(x) for x in node.operands]
        combines = options.get("ufunc", options.get("combine", "")) in (None, "add", "subtract")
        if op in _LINEAR or combines or (op is ops.CAST and all(map(_is_complex, _values(node)))):
            if node.results and not _is_complex(node.results[0]):
                return self.builder.node(op, *(re for re, _ in pairs), **options).results
            made: list[Value] = []
            for at, part in enumerate(("real", "imag")):
                own = {name: _part_of(each, part) for name, each in options.items()}
                made += self.builder.node(op, *(each[at] for each in pairs), **own).results
            return made
        if op is ops.COMPLEX_PART:
            return [pairs[0][options["part"] == "imag"]]
        if op is ops.CAST and _is_complex(node.result):
            kind = _part_type(node.result)
            re = self.builder.value(op, pairs[0][0], **options | {"dtype": kind.dtype})
            if isinstance(kind, ScalarType):
                return re, Constant(kind.python_class(0), kind)
            return re, self.builder.value(ops.FULL_LIKE, re, Constant(kind.dtype.type(0)))
        return self.arithmetic(node, pairs)

    def arithmetic(self, node: Node, pairs: Sequence[Pair]) -> Sequence[Value]:
        do, name = self.do, node.op.name
        (a, b), (c, d) = (pairs[0], pairs[-1]) if pairs else ((node.result, node.result),) * 2
        if name in ("multiply", "square", "matmul"):
            op = ops.MATMUL if name == "matmul" else ops.ELEMENTWISE["multiply"]
            ac, bd, ad, bc = (self.builder.value(op, *x) for x in ((a, c), (b, d), (a, d), (b, c)))
            return do("subtract", ac, bd), do("add", ad, bc)
        if name in ("real", "imag"):
            return [do("positive", a if name == "real" else b)]
        if name == "conjugate":
            return do("positive", a), do("negative", b)
        if name == "complex" and numeric(a).shape == numeric(c).shape == ():
            return do("positive", a), do("positive", c)
        if name in ("isfinite", "isnan", "isinf"):
            return [
                do("logical_and" if name == "isfinite" else "logical_or", do(name, a), do(name, b))
            ]
        if name == "absolute":
            return [do("hypot", a, b)]
        if name in ("equal", "not_equal"):
            return [
                do(
                    "logical_and" if name == "equal" else "logical_or",
                    do(name, a, c),
                    do(name, b, d),
                )
            ]
        if name == "exp":
            size, is_real = do("exp", a), do("equal", b, self.zero(b))
            across = do("where", is_real, b, do("multiply", size, do("sin", b)))
            return do("multiply", size, do("cos", b)), across
        if name == "divide":
            return self.quotient(a, b, c, d)
        raise StagingError(
            f"ONNX has no arithmetic on complex numbers for this ({name}).",
            "Keep the real and imaginary parts in two arrays.",
            node.location,
        )

    def zero(self, like: Value) -> Value:
        kind = ScalarType(numeric(like).dtype, getattr(like.type, "python", False))
        return Constant(kind.python_class(0), kind)

    def quotient(self, a: Value, b: Value, c: Value, d: Value) -> Pair:
        """Smith's, as in NumPy. Where `d` is the larger, both numbers are turned by a quarter."""
        do = self.do
        is_wide = do("greater_equal", do("absolute", c), do("absolute", d))
        turned = ((a, b), (b, do("negative", a)), (c, d), (d, do("negative", c)))
        a, b, c, d = (do("where", is_wide, *options) for options in turned)
        ratio = do("where", do("equal", c, self.zero(c)), c, do("divide", d, c))
        size = do("add", c, do("multiply", d, ratio))
        re, im = do("add", a, do("multiply", b, ratio)), do("subtract", b, do("multiply", a, ratio))
        return do("divide", re, size), do("divide", im, size)
