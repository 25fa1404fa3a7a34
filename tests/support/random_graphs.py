"""Random programs in the IR, and a comparison of two ways to run one.

A program is run as it is built, so that most of its sizes fit. Each node has its own line number.
"""

import random
import traceback
from dataclasses import replace

import numpy as np

from support.comparison import Rounding, assert_same, observe
from vitrify import ir, ops
from vitrify.backends import reference
from vitrify.ir import Constant
from vitrify.location import Location

DTYPES = [np.dtype(code) for code in "ddddllf?BiD"]
BINARY = ["add", "subtract", "multiply", "maximum", "minimum", "less", "equal"]


def make_inputs(seed, variant=0):
    """Views of a few buffers, of every layout, some overlapping. Also gives the buffers.

    Variants differ in their sizes and their int.
    """
    rng = random.Random(seed)
    dtype = rng.choice(DTYPES)
    sizes = [rng.choice([2, 3, 4, 5, 9]), rng.choice([0, 1, 1, 3, 4, 4, 19]), rng.choice([2, 3])]
    numbers = np.random.default_rng([seed, variant])
    if variant:
        sizes = numbers.choice([0, 1, 1, 2, 3, 4, 6, 17], 3).tolist()
    buffers, inputs = [], []
    for _ in range(rng.randint(1, 3)):
        if not buffers or rng.random() < 0.7:
            buffers.append(numbers.integers(-2, 4, 60_000).astype(dtype))
        shape = [rng.choice(sizes) for _ in range(rng.choice([1, 1, 2, 2, 2, 3]))]
        steps = [rng.choice([1, 1, 2, -1]) if rng.random() < 0.3 else 1 for _ in shape]
        whole = [size * abs(step) for size, step in zip(shape, steps)]
        array = buffers[-1][rng.randint(0, 3) :][: int(np.prod(whole))].reshape(whole)
        array = array[tuple(slice(None, None, step) for step in steps)]
        if rng.random() < 0.25:
            array = array.transpose(rng.sample(range(array.ndim), array.ndim))
        if rng.random() < 0.04:
            array = np.broadcast_to(array[..., :1], array.shape)
        inputs.append(array)
    return [*inputs, int(numbers.integers(-1, 3))], buffers


class Generator:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.builder = ir.Builder()
        self.samples = {}
        self.pool = []
        self.line = 0
        self.depth = 0
        is_open = self.rng.random() < 0.5
        for sample in make_inputs(seed)[0]:
            type = ir.type_of(sample)
            if isinstance(type, ir.ArrayType) and is_open:
                type = replace(type, shape=(None,) * sample.ndim)
            self.define(self.builder.parameter(type), sample)
        self.number = self.pool[-1]

    def graph(self, length):
        self.statements(length)
        results = self.pool[-2:] + self.rng.sample(self.pool, 2)
        self.builder.region.results = results
        return ir.Graph("random", self.builder.region)

    def define(self, value, sample):
        self.samples[value] = sample
        self.pool.append(value)

    def sample(self, value):
        return value.value if isinstance(value, Constant) else self.samples[value]

    def emit(self, op, *operands, **attributes):
        """Raises TypeError or LookupError, having added nothing, if the node is no good."""
        self.line += 1
        origin = ir.Origin(Location("<random>", self.line))
        node = ir.make_node(op, operands, origin, **attributes)
        try:
            outcome = ops.evaluate(node, [self.sample(operand) for operand in operands])
        except (ValueError, IndexError, OverflowError):
            if self.rng.random() < 0.03:
                self.builder.region.nodes.append(node)
            raise LookupError from None
        if any(np.size(sample) > 5000 for sample in outcome if isinstance(sample, np.ndarray)):
            raise LookupError
        self.builder.region.nodes.append(node)
        for value, sample in zip(node.results, outcome):
            self.samples[value] = sample
            if not isinstance(value.type, ir.ListType):
                self.pool.append(value)
        return node.results[0] if node.results else None

    def statements(self, count):
        kinds = [name for name in dir(self) if name.startswith("add_")]
        kinds += ["add_elementwise"] * 6 + ["add_index", "add_assign"] * 3 + ["add_reduce"]
        while count:
            try:
                getattr(self, self.rng.choice(kinds))()
                count -= 1
            except (TypeError, LookupError):
                pass

    def array(self, least=1):
        found = [v for v in self.pool if len(getattr(v.type, "shape", ())) >= least]
        return self.rng.choice(found[-3:] if self.rng.random() < 0.6 else found)

    def shape(self, value):
        return np.shape(self.sample(value))

    def integer(self, low=-2, high=3):
        return self.number if self.rng.random() < 0.3 else Constant(self.rng.randint(low, high))

    def cast(self, value, dtype):
        if value.type.dtype == dtype:
            return value
        if np.dtype(dtype).kind == "u" and value.type.dtype.kind in "fc":
            value = self.cast(value, np.dtype(np.int64))
        return self.emit(ops.CAST, value, dtype=np.dtype(dtype))

    def operand(self, like):
        dtype, choice = like.type.dtype, self.rng.random()
        if choice < 0.15:
            return Constant(dtype.type(self.rng.randint(0, 3)))
        if choice < 0.25:
            scalars = [v for v in self.pool if isinstance(v.type, ir.ScalarType)]
            return self.cast(self.rng.choice(scalars), dtype)
        if choice < 0.4 and like.type.shape:
            pattern = (ops.Slice(step=True),) + (ops.Slice(),) * (len(like.type.shape) - 1)
            return self.emit(ops.INDEX, like, Constant(-1), pattern=pattern)
        return self.cast(self.array(), dtype)

    def mask(self, source):
        while len(source.type.shape) > 1 and self.rng.random() < 0.4:
            pattern = (ops.Slice(),) * (len(source.type.shape) - 1) + ("int",)
            source = self.emit(ops.INDEX, source, Constant(0), pattern=pattern)
        return self.cast(source, np.dtype("?"))

    def indices(self, source):
        count = self.rng.randint(1, len(source.type.shape))
        raw = self.cast(self.array(), np.dtype(np.int64))
        if self.rng.random() < 0.8:
            raw = self.emit(ops.ELEMENTWISE["fmod"], raw, Constant(2))
        return self.rng.sample(
            [raw] + [self.rng.choice([raw, self.integer(-1, 1)])] * (count - 1), count
        )

    def add_elementwise(self):
        left = self.array()
        operands = self.rng.sample([left, self.operand(left)], 2)
        return self.emit(ops.ELEMENTWISE[self.rng.choice(BINARY)], *operands)

    def add_where(self):
        left = self.array()
        self.emit(ops.WHERE, self.mask(self.array()), left, self.operand(left))

    def add_index(self):
        source, pattern, operands = self.array(), [], []
        for _ in source.type.shape:
            if self.rng.random() < 0.12:
                pattern.append("new")
            if self.rng.random() < 0.2:
                pattern.append("int")
                operands.append(self.integer())
            else:
                pattern.append(ops.Slice(*(self.rng.random() < 0.25 for _ in range(3))))
                operands += [self.integer() for given in pattern[-1].given if given]
        return self.emit(ops.INDEX, source, *operands, pattern=tuple(pattern))

    def add_transpose(self):
        source = self.array(2)
        rank = len(source.type.shape)
        self.emit(ops.TRANSPOSE, source, axes=tuple(self.rng.sample(range(rank), rank)))

    def add_other_view(self):
        source, choice = self.array(), self.rng.randrange(4)
        if choice == 0:
            sizes = [self.emit(ops.SIZE, source, axis=a) for a in range(len(source.type.shape))]
            self.emit(ops.BROADCAST_TO, source, self.integer(1, 3), *sizes)
        elif choice == 1:
            self.emit(ops.DIAGONAL, self.array(2))
        elif choice == 2:
            self.emit(ops.CONTIGUOUS, source)
        else:
            self.emit(ops.COMPLEX_PART, source, part=self.rng.choice(["real", "imag"]))

    def add_reshape(self):
        source = self.array()
        sizes = [
            self.rng.choice([1, 2, *self.shape(source)]) for _ in range(self.rng.randint(0, 2))
        ]
        sizes.insert(self.rng.randint(0, len(sizes)), -1)
        self.emit(ops.RESHAPE, source, *map(Constant, sizes))

    def add_assign(self):
        target = self.array()
        value = self.operand(target)
        if self.rng.random() < 0.6:
            value = self.cast(self.emit(ops.ELEMENTWISE["add"], target, value), target.type.dtype)
        self.emit(ops.ASSIGN, target, value)

    def add_element_access(self):
        source = self.array()
        value = self.emit(ops.LOAD, source, *(self.integer() for _ in source.type.shape))
        target = self.array()
        places = [self.integer() for _ in target.type.shape]
        self.emit(ops.STORE, target, self.cast(value, target.type.dtype), *places)

    def add_reduce(self):
        source, choice = self.array(), self.rng.random()
        rank, ufunc = len(source.type.shape), self.rng.choice(["add", "add", "maximum", "fmin"])
        if choice < 0.15:
            kind = self.rng.choice(["argmax", "argmin"])
            return self.emit(ops.ARG_REDUCE, source, kind=kind, axis=self.rng.randrange(rank))
        if choice < 0.3:
            return self.emit(ops.ACCUMULATE, source, ufunc=ufunc, axis=self.rng.randrange(rank))
        axes = tuple(sorted(self.rng.sample(range(rank), self.rng.randint(1, rank))))
        self.emit(ops.REDUCE, source, ufunc=ufunc, axes=axes, keepdims=self.rng.random() < 0.5)

    def add_matmul(self):
        left = self.array()
        self.emit(ops.MATMUL, left, self.cast(self.array(), left.type.dtype))

    def add_creation(self):
        source, choice = self.array(), self.rng.randrange(7)
        size = self.emit(ops.SIZE, source, axis=len(source.type.shape) - 1)
        one = Constant(source.type.dtype.type(1))
        if choice == 0:
            self.emit(ops.IOTA, size)
        elif choice == 1:
            self.emit(ops.FULL, one, self.integer(1, 3), size)
        elif choice == 2:
            self.emit(ops.FULL_LIKE, source, one)
        elif choice == 3:
            self.emit(ops.PACK, size, self.number)
        elif choice == 4:
            self.emit(ops.LITERAL, contents=np.arange(6.0).reshape(2, 3).T)
        else:
            self.emit(ops.COPY, source, order=self.rng.choice("CKK"))

    def add_concatenate(self):
        first = self.array()
        second = self.cast(self.array(), first.type.dtype)
        if len(second.type.shape) != len(first.type.shape):
            second = first
        self.emit(ops.CONCATENATE, first, second, axis=self.rng.randrange(len(first.type.shape)))

    def add_gather(self):
        source = self.array()
        indices = self.indices(source)
        taken = self.emit(ops.GATHER, source, *indices)
        if self.rng.random() < 0.5:
            combine = self.rng.choice([None, "add", "maximum"])
            # With repeats, only a value that depends on nothing but the index has one outcome.
            value = self.emit(ops.ELEMENTWISE["add"], taken, taken)
            self.emit(ops.SCATTER, source, value, *indices, combine=combine)

    def add_masked(self):
        source, choice = self.array(), self.rng.randrange(4)
        mask = self.mask(source)
        if choice == 0:
            return self.emit(ops.NONZERO, mask)
        if choice == 1:
            return self.emit(ops.ASSIGN_MASKED, source, self.operand(source), mask)
        taken = self.emit(ops.COMPRESS, source, mask)
        if choice == 2:
            doubled = self.emit(ops.ELEMENTWISE["add"], taken, taken)
            self.emit(ops.ASSIGN_MASKED, source, doubled, mask)

    def add_list(self):
        first = self.array()
        items = self.emit(ops.LIST_NEW, item=widened(first.type))
        for item in (first, self.emit(ops.ELEMENTWISE["add"], first, first), first):
            self.emit(ops.LIST_APPEND, items, item)
        self.emit(self.rng.choice([ops.LIST_GET, ops.LIST_POP]), items, self.integer())
        self.emit(ops.LIST_SET, items, self.integer(), first)
        self.emit(ops.LIST_JOIN, items, axis=0, stack=self.rng.random() < 0.5)

    def add_host(self):
        source = self.array()
        self.emit(ops.HOST, source, function=flip, types=(widened(source.type),), pure=False)

    def body(self, parameters, like):
        """A region, and the value in it that can stand for `like`."""
        visible, self.depth = len(self.pool), self.depth + 1
        with self.builder.nested() as region:
            for type, sample in parameters:
                self.define(self.builder.parameter(type), sample)
            self.statements(self.rng.randint(1, 4))
        fitting = [value for value in self.pool if ir.covers(widened(like.type), value.type)]
        del self.pool[visible:]
        self.depth -= 1
        return region, self.rng.choice(fitting[-2:])

    def add_control(self):
        if self.depth > 1:
            raise LookupError
        like, op = self.array(), self.rng.choice([ops.IF, ops.FOR, ops.FOR, ops.TRY])
        if op is ops.FOR:
            operands = [Constant(0), self.integer(0, 3), Constant(1), like]
            parameters = [[(ir.INT, 0), (widened(like.type), self.sample(like))]]
        elif op is ops.IF:
            operands = [self.emit(ops.ELEMENTWISE["less"], self.number, Constant(1))]
            parameters = [[], []]
        else:
            operands, parameters = [], [[], [(ir.OBJECT, None)]]
        regions = []
        for each in parameters:
            region, result = self.body(each, like)
            region.results = [Constant(True), result] if op is ops.FOR else [result]
            regions.append(region)
        self.define(self.builder.node(op, *operands, regions=regions).result, self.sample(result))


def widened(type):
    return ir.ArrayType(type.dtype, (None,) * len(type.shape))


def flip(array):
    if array.flags.writeable:
        array[...] = array[::-1].copy()
    return (array[::-1],)


def random_graph(seed, length=8):
    graph = Generator(seed).graph(length)
    ir.verify(graph)
    return graph


def outcome(function, seed, variant):
    """What the function does to new inputs and the memory around them, and the line of an error."""
    inputs, buffers = make_inputs(seed, variant)
    found = observe(lambda: function(*inputs), (), outside=lambda: (inputs, buffers))
    frames = traceback.extract_tb(found.error and found.error.__traceback__)
    return found, [frame.lineno for frame in frames if frame.filename == "<random>"]


def assert_same_run(graph, function, seed):
    for variant in range(6):
        types = [parameter.type for parameter in graph.body.parameters]
        if all(type.accepts(value) for type, value in zip(types, make_inputs(seed, variant)[0])):
            runs = function, reference.compile_graph(graph)
            assert_same(*(outcome(run, seed, variant) for run in runs), Rounding(64, terms=1))
