"""Builds small programs by hand."""

from dataclasses import replace

import numpy as np

from vitrify import ir, ops, to_static
from vitrify.location import Location


class Sketch(ir.Builder):
    """`s.add(x, 1.0)` appends a node by its op's name. The nth node is on line n."""

    def __init__(self):
        super().__init__()
        self.line = 0

    def __getattr__(self, name):
        def append(*operands, **attributes):
            self.line += 1
            self.origin = ir.Origin(Location("<sketch>", self.line))
            node = self.node(ops.ALL[name.rstrip("_")], *map(as_value, operands), **attributes)
            return node.results[0] if len(node.results) == 1 else node.results

        return append

    def part(self, source, *key):
        """Basic indexing with a Python key."""
        pattern, operands = [], []
        for entry in key:
            if isinstance(entry, slice):
                parts = (entry.start, entry.stop, entry.step)
                pattern.append(ops.Slice(*(part is not None for part in parts)))
                operands += [part for part in parts if part is not None]
            else:
                pattern.append("new" if entry is None else "int")
                operands += [] if entry is None else [entry]
        return self.index(source, *operands, pattern=tuple(pattern))

    def total(self, source, *axes):
        axes = axes or tuple(range(len(source.type.shape)))
        return self.reduce(source, ufunc="add", axes=axes, keepdims=False)

    def block(self, body, *types):
        """A region whose results are what `body` gives, or none if it ends by raising."""
        with self.nested() as region:
            results = body(*map(self.parameter, types))
            if not (region.nodes and ir.always_raises(region.nodes[-1])):
                region.results = [as_value(result) for result in results]
        return region

    def repeat(self, count, body, *initial):
        types = [as_value(value).type for value in initial]
        types = [opened(type, keep_order=False) for type in types]
        region = self.block(lambda *values: [True, *body(*values)], ir.INT, *types)
        return self.for_(0, count, 1, *initial, regions=[region])


def as_value(item):
    return item if isinstance(item, ir.Value) else ir.Constant(item)


def opened(type, keep_order=True):
    if not isinstance(type, ir.ArrayType):
        return type
    return replace(type, shape=(None,) * len(type.shape), contiguous=type.contiguous and keep_order)


def sketch(body, *examples, is_open=False):
    """The graph of `body(s, *inputs)`, which gives a list of results."""
    s = Sketch()
    types = [ir.type_of(example) for example in examples]
    types = [opened(type) for type in types] if is_open else types
    graph = ir.Graph("sketch", s.block(lambda *inputs: body(s, *inputs), *types))
    ir.verify(graph)
    return graph


def staged(function, *arguments):
    """The graph of a Python function, for inputs in C order."""
    graph = to_static(function).program(*arguments)._graph
    for parameter in graph.body.parameters:
        if isinstance(parameter.type, ir.ArrayType):
            parameter.type = replace(parameter.type, contiguous=True)
    return graph


def numbers(shape, dtype=np.float64):
    """Small whole numbers, on which arithmetic is exact."""
    rng = np.random.default_rng(0)
    values = rng.integers(-3, 4, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.integers(-3, 4, shape)
    return values.astype(dtype)


def op_names(graph):
    return [node.op.name for node in graph.body.walk()]
