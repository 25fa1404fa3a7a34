"""A thin builder of ONNX graphs, whose tensors have operators so that a rule reads like NumPy."""

from __future__ import annotations

import itertools
import warnings
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

import numpy as np
import onnx
from onnx import helper, numpy_helper

from vitrify.errors import StagingError
from vitrify.ir import DType
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.location import Location

OPSET = 21
IR_VERSION = 10

BOOL, I64 = np.dtype(np.bool_), np.dtype(np.int64)
U8, U64 = np.dtype(np.uint8), np.dtype(np.uint64)
F32, F64 = np.dtype(np.float32), np.dtype(np.float64)
_T = TypeVar("_T")
_COMPARISONS = ("Equal", "Less", "LessOrEqual", "IsNaN", "IsInf")
_POSITIONS = ("Shape", "Size", "NonZero", "ArgMax", "ArgMin", "SequenceLength")


def dtype_named(dtype: object) -> DType:
    """NumPy's dtype for one of PyTorch's. ONNX has taught NumPy the names it lacked."""
    return np.dtype(str(dtype).removeprefix("torch."))


def _binary(op_type: str, swapped: bool = False) -> Callable[[Tensor, Any], Tensor]:
    def apply(left: Tensor, right: Any) -> Tensor:
        operands = left, left.writer.like(right, left)
        return left.writer.op(op_type, *(operands[::-1] if swapped else operands))

    return apply


@lazy_dataclass(frozen=True, eq=False)
class Tensor:
    """A named value. Its operators are ONNX's own: `/` on integers truncates."""

    writer: Writer
    name: str
    dtype: DType
    is_sequence: bool = False

    __add__, __radd__ = _binary("Add"), _binary("Add", True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", True)
    __lt__, __gt__ = _binary("Less"), _binary("Less", True)
    __le__, __ge__ = _binary("LessOrEqual"), _binary("LessOrEqual", True)
    __and__, __or__, __xor__ = _binary("And"), _binary("Or"), _binary("Xor")
    equals = _binary("Equal")

    def __neg__(self) -> Tensor:
        return 0 - self if self.dtype.kind == "u" else self.op("Neg")

    def __invert__(self) -> Tensor:
        return self.op("Not")

    def __abs__(self) -> Tensor:
        return self.op("Abs")

    def __bool__(self) -> NoReturn:
        raise TypeError("a tensor has no value while exporting")

    def may_pass_for(self, number: float) -> bool:
        """Whether ONNX Runtime's optimiser may see this constant here. It compares as float32."""
        if (known := self.writer.contents.get(self.name)) is None:
            return self.name in self.writer.foldable
        with np.errstate(all="ignore"):
            return known.size == 1 and known.astype(F32).item() == number

    def op(self, op_type: str, *others: Any, **attributes: Any) -> Tensor:
        return self.writer.op(op_type, self, *others, **attributes)

    def cast(self, dtype: DType) -> Tensor:
        if dtype == self.dtype:
            return self
        return self.op("Cast", dtype=dtype, to=helper.np_dtype_to_tensor_dtype(dtype))

    @property
    def shape(self) -> Tensor:
        return self.writer.once(("Shape", self.name), lambda: self.op("Shape"))

    @property
    def count(self) -> Tensor:
        """Of elements. ONNX Runtime's `Size` takes no 16-bit floats."""
        is_half = self.dtype.name.endswith("float16")
        return self.shape.op("ReduceProd", keepdims=0) if is_half else self.op("Size")

    def size(self, axis: int) -> Tensor:
        return self.writer.once((self.name, axis), lambda: self.shape.op("Gather", axis))

    def reshape(self, shape: Any) -> Tensor:
        return self.op("Reshape", shape, allowzero=1)

    def flat(self) -> Tensor:
        return self.reshape(self.count.vector())

    def vector(self) -> Tensor:
        """A scalar as a tensor of one element."""
        return self.op("Unsqueeze", [0])

    def expand(self, shape: Any, is_empty: bool = False) -> Tensor:
        if is_empty:  # ONNX Runtime drops an `Expand` from 1 to 0, unless it adds an axis.
            longer = self.writer.constant([1]).op("Concat", shape, axis=0)
            return self.op("Expand", longer).op("Squeeze", [0])
        return self.op("Expand", shape)

    def slice(self, start: Any, stop: Any, axis: int) -> Tensor:
        bounds = (b.vector() if isinstance(b, Tensor) else [b] for b in (start, stop))
        return self.op("Slice", *bounds, [axis])

    def any(self) -> Tensor:
        return self.cast(I64).op("ReduceSum", keepdims=0) > 0


def value_info(
    name: str, dtype: DType, shape: Sequence[int | str | None] | None, is_sequence: bool = False
) -> onnx.ValueInfoProto:
    make = helper.make_tensor_sequence_value_info if is_sequence else helper.make_tensor_value_info
    return make(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


class Writer:
    def __init__(self, taken_names: Sequence[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constant_nodes: list[onnx.NodeProto] = []  # in the outermost graph, seen by all
        self.location: Location | None = None
        self.first_uses: dict[tuple[str, DType], Location | None] = {}
        self.contents: dict[str, np.ndarray[Any, Any]] = {}  # of the constants, by name
        self.foldable: set[str] = set()  # what may be computed when the model is loaded
        self.scaled: set[str] = set()  # products and quotients with one of those
        self._constants: dict[Any, Tensor] = {}
        self._in_scope: ChainMap[Hashable, Any] = ChainMap()
        self._negations: set[str] = set()
        self._taken = set(taken_names)
        self._numbers = itertools.count()

    def refuse(self, reason: str, way_out: str) -> NoReturn:
        raise StagingError(reason, way_out, self.location)

    def warn(self, message: str) -> None:
        where = self.location or Location("<unknown>", 0)
        warnings.warn_explicit(message, UserWarning, where.file, where.line)

    def name(self, hint: str) -> str:
        return next(n for i in self._numbers if (n := f"{hint}_{i}") not in self._taken)

    def constant(self, value: Any, dtype: DType = I64) -> Tensor:
        array = np.asarray(value, dtype)
        key = dtype, array.shape, array.tobytes()
        if key not in self._constants:
            name = self.name("constant")
            contents = numpy_helper.from_array(array)
            self.constant_nodes.append(helper.make_node("Constant", [], [name], value=contents))
            self._constants[key], self.contents[name] = Tensor(self, name, dtype), array
            self.foldable.add(name)
        return self._constants[key]

    def like(self, value: Any, model: Tensor) -> Tensor:
        return value if isinstance(value, Tensor) else self.constant(value, model.dtype)

    def node(
        self, op_type: str, inputs: Sequence[Any], outputs: Sequence[str], **attributes: Any
    ) -> None:
        """An input is a tensor, None where it is left out, or integers."""
        tensors = [v if v is None or isinstance(v, Tensor) else self.constant(v) for v in inputs]
        names = ["" if tensor is None else tensor.name for tensor in tensors]
        attributes.setdefault("name", outputs[0])
        node = helper.make_node(op_type, names, outputs, **attributes)
        if where := self.location:
            node.doc_string = where.brief
        self.nodes.append(node)
        if op_type in ("Shape", "Size") or self.foldable.issuperset(filter(None, names)):
            self.foldable.update(outputs)
        elif op_type in ("Mul", "Div") and not self.foldable.isdisjoint(names):
            self.scaled.update(outputs)
        if op_type == "Not":
            self._negations.update(outputs)
        if inputs and isinstance(data := inputs[op_type == "Where"], Tensor):
            self.first_uses.setdefault((op_type, data.dtype), self.location)

    def op(
        self, op_type: str, *inputs: Any, dtype: DType | None = None, **attributes: Any
    ) -> Tensor:
        name = self.name(op_type.lower())
        self.node(op_type, inputs, [name], **attributes)
        if dtype is None:
            fixed = BOOL if op_type in _COMPARISONS else I64 if op_type in _POSITIONS else None
            dtype = inputs[op_type == "Where"].dtype if fixed is None else fixed
        is_sequence = op_type in ("SequenceEmpty", "SequenceInsert", "SequenceErase")
        return Tensor(self, name, dtype, is_sequence)

    def where(self, condition: Tensor, chosen: Any, otherwise: Any) -> Tensor:
        model = chosen if isinstance(chosen, Tensor) else otherwise
        chosen, otherwise = self.like(chosen, model), self.like(otherwise, model)
        if model.dtype.kind != "f":
            wide = self.op("Where", condition, chosen.cast(I64), otherwise.cast(I64))
            return wide.cast(model.dtype)

        # ONNX Runtime's `Where` makes 0.0 of a -0.0 that it takes from its first choice. It also
        # swaps the choices to be rid of a `Not`, so the condition is given otherwise.
        def first_is_safe(test: Tensor, is_negated: bool, first: Any, second: Tensor) -> Tensor:
            if is_negated or test.name in self._negations:
                test = test ^ self.constant(is_negated, BOOL)
            return self.op("Where", test, self.like(first, second), second)

        if self._has_no_negative_zero(chosen):
            return first_is_safe(condition, False, chosen, otherwise)
        if self._has_no_negative_zero(otherwise):
            return first_is_safe(condition, True, otherwise, chosen)
        return first_is_safe(condition, True, 1, chosen) * first_is_safe(
            condition, False, 1, otherwise
        )

    def _has_no_negative_zero(self, x: Tensor) -> bool:
        known = self.contents.get(x.name)
        return known is not None and not np.signbit(known[known == 0]).any()

    def branch(
        self, condition: Tensor, then: Callable[[], Tensor], otherwise: Callable[[], Tensor]
    ) -> Tensor:
        graphs = {}
        for name, write in (("then_branch", then), ("else_branch", otherwise)):
            with self.nested() as nodes:
                result = write()
            graphs[name] = self.subgraph(nodes, [], [result])
        return self.control("If", [condition], [result], **graphs)[0]

    def shape_of(self, sizes: Sequence[Tensor]) -> Tensor:
        vectors = [size.vector() for size in sizes]
        return self.op("Concat", *vectors, axis=0) if vectors else self.constant([])

    def arange(self, count: Any) -> Tensor:
        return self.op("Range", self.constant(0), count, 1)

    @contextmanager
    def nested(self) -> Iterator[list[onnx.NodeProto]]:
        outer, self.nodes = self.nodes, []
        self._in_scope = self._in_scope.new_child()
        try:
            yield self.nodes
        finally:
            self.nodes, self._in_scope = outer, self._in_scope.parents

    def once(self, key: Hashable, write: Callable[[], _T]) -> _T:
        """What `write` gives, unless this graph or one around it has that already."""
        if key not in self._in_scope:
            self._in_scope[key] = write()
        found: _T = self._in_scope[key]
        return found

    def parameter(self, model: Tensor) -> Tensor:
        return Tensor(self, self.name("carried"), model.dtype, model.is_sequence)

    def subgraph(
        self, nodes: list[onnx.NodeProto], inputs: Sequence[Tensor], outputs: Sequence[Tensor]
    ) -> onnx.GraphProto:
        """Shapes are left out, since most can change from one iteration or branch to another."""
        copies = [self.parameter(output) for output in outputs]
        for output, copy in zip(outputs, copies, strict=True):
            nodes.append(helper.make_node("Identity", [output.name], [copy.name]))
        takes, gives = (
            [value_info(t.name, t.dtype, None, t.is_sequence) for t in e] for e in (inputs, copies)
        )
        return helper.make_graph(nodes, self.name("graph"), takes, gives)

    def control(
        self, op_type: str, inputs: Sequence[Any], like: Sequence[Tensor], **attributes: Any
    ) -> list[Tensor]:
        results = [self.parameter(model) for model in like]
        self.node(op_type, inputs, [result.name for result in results], **attributes)
        return results

    def loop(
        self,
        count: Tensor | None,
        start: Tensor,
        initial: Sequence[Tensor],
        body: Callable[..., Sequence[Tensor]],
    ) -> list[Tensor]:
        """Runs `body(iteration, *carried) -> (go_on, *carried, *scanned)`, if `start` is true."""
        iteration, running = self.parameter(self.constant(0)), self.parameter(start)
        carried = [self.parameter(value) for value in initial]
        location = self.location
        with self.nested() as nodes:
            results = body(iteration, *carried)
        self.location = location
        graph = self.subgraph(nodes, [iteration, running, *carried], results)
        for scalar in graph.input[:2]:
            scalar.type.tensor_type.shape.SetInParent()
        for scanned in graph.output[1 + len(initial) :]:
            scanned.type.tensor_type.shape.dim.add()  # Each is a vector, also after no trips.
        like = [*initial, *results[1 + len(initial) :]]
        return self.control("Loop", [count, start, *initial], like, body=graph)
