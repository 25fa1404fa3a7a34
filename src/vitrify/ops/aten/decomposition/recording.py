"""Makes one call on fake tensors, and records it as steps that a target knows.

Any other op is decomposed as PyTorch would, and one that works in place becomes
its pure form and a write. Open sizes are unbacked symbols, so the steps hold for every size. Where
PyTorch must know more of a size, it gets an example, and what it learns is checked on each run.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from vitrify.ir import ArrayType, Constant, Mode, Node, ScalarType, TensorType
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.aten import internals
from vitrify.ops.aten.decomposition import rewrites
from vitrify.ops.aten.decomposition.steps import (
    Assume,
    Inexpressible,
    Number,
    Place,
    Recipe,
    Step,
    Write,
    leaves,
    map_leaves,
)
from vitrify.ops.aten.fakes import Fakes
from vitrify.ops.aten.inference import EXAMPLES
from vitrify.ops.tensors import Form, Outcome, Sketch, Slot, substitute

aten = torch.ops.aten

_NUMBER_DTYPES = {
    torch.SymInt: torch.int64,
    torch.SymFloat: torch.float64,
    torch.SymBool: torch.bool,
}
_HALVES = (torch.float16, torch.bfloat16)


@lazy_dataclass(frozen=True)
class Target:
    """The functions say of an ATen op whether it is a step, and may be decomposed by the table."""

    has: Callable[[Any], bool]
    rewrites: Mapping[Any, rewrites.Rewrite]
    has_in_place: Callable[[Any], bool] = lambda op: False
    trusts_table: Callable[[Any], bool] = lambda op: True
    promotion_rule: Callable[[Any], Any] = lambda op: None  # where a step takes one dtype


class Recipes:
    """Layers repeat, so each call is recorded once."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._known: dict[Any, Recipe | Inexpressible] = {}

    def of(self, node: Node) -> Recipe:
        def filled(slot: Slot) -> Any:
            operand = node.operands[slot.index]
            return operand.value if isinstance(operand, Constant) else slot

        call = node.attributes["call"]
        form = Form(call.form.function, *substitute((call.form.args, call.form.kwargs), filled))
        casts = [mode for mode in node.origin.modes if mode.manager is torch.autocast]
        key = form.key, call.sketches, repr(casts), bool(call.outcome.results)
        if key not in self._known:
            self._known[key] = self._record(form, call.sketches, call.outcome, casts)
        if isinstance(found := self._known[key], Inexpressible):
            raise found.with_traceback(None)
        return found

    def _record(
        self, form: Form, sketches: Sequence[Sketch], outcome: Outcome, modes: Sequence[Mode]
    ) -> Recipe | Inexpressible:
        form, failure = rewrites.traceable(form), Inexpressible()
        for fakes in (Fakes, _BackedFakes):
            try:
                return _Recorder(self.target, fakes(), form, outcome).run(sketches, modes)
            except Inexpressible as error:
                return error
            except Exception as error:
                failure.__cause__ = error
        return failure


class _BackedFakes(Fakes):
    """Each open size is a symbol with an example, and each question about it leaves a guard."""

    def _unknown(self, create: Any) -> Any:
        if create != self.shapes.create_unbacked_symint:
            return super()._unknown(create)
        source = internals.ConstantSource(f"size{len(self.shapes.var_to_range)}")
        return self.shapes.create_unspecified_symint_and_symbol(
            EXAMPLES[0].size, source, internals.DimDynamic.DYNAMIC
        )


class _Finished(BaseException):
    """The last step is recorded, and its results' types are known without making it."""


def _known(size: Any) -> int | None:
    if isinstance(size, int):
        return size
    return int(size.node.expr) if size.node.expr.is_Integer else None


def _dtype_of(kind: Any) -> torch.dtype:
    return kind.dtype if isinstance(kind, TensorType) else getattr(torch, kind.dtype.name)


class _Recorder(internals.TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, target: Target, fakes: Fakes, form: Form, outcome: Outcome) -> None:
        super().__init__()
        self.target, self.fakes, self.form, self.outcome = target, fakes, form, outcome
        self.recipe = Recipe()
        self.places: dict[int, tuple[Any, Place]] = {}  # Holding a fake keeps its id unique.
        self.given: dict[int, tuple[Any, Number]] = {}
        self.depth = 0
        self.seen: set[Any] = set()
        self.unchecked: list[Any] = []

    def run(self, sketches: Sequence[Sketch], modes: Sequence[Mode]) -> Recipe:
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.autocast("cpu", enabled=False))
            for mode in modes:
                stack.enter_context(mode.manager(*mode.args))
            # Without autograd, ops such as `linear` and `lstm` arrive whole.
            stack.enter_context(torch.inference_mode())
            stack.enter_context(self.fakes.active())
            stack.enter_context(internals.enable_python_dispatcher())
            operands = list(map(self._operand, sketches))
            self._new_assumptions()
            with contextlib.suppress(_Finished):
                with self:
                    returned = self.form.apply(operands)
                self._assume(self._new_assumptions())
                if self.outcome.results:
                    results = [each for each in leaves(returned) if each is not None]
                    self.recipe.results = list(map(self._result, results))
        return self.recipe

    def _result(self, result: Any) -> Place:
        if not isinstance(result, torch.Tensor):
            raise Inexpressible("it asks about more than a tensor's sizes and elements")
        return self._place(result)

    def _operand(self, sketch: Sketch) -> Any:
        kind = sketch.type
        if isinstance(kind, ArrayType):
            kind = TensorType(_dtype_of(kind), kind.shape, torch.device("cpu"))
        elif isinstance(kind, ScalarType):
            kind = ScalarType(kind.dtype, python=True)
        fake = self.fakes.operand(Sketch(kind, sketch.symbols))
        if not isinstance(fake, torch.Tensor) and type(fake) not in _NUMBER_DTYPES:
            raise Inexpressible
        self.recipe.operands.append(self._new_place(fake))
        if not isinstance(fake, torch.Tensor):
            self.given[id(fake.node)] = fake, self._argument(fake)
        return fake

    def _new_place(self, fake: Any) -> Place:
        if not isinstance(fake, torch.Tensor):
            place = Place(_NUMBER_DTYPES[type(fake)], ())
            self.recipe.symbols.setdefault(fake.node.expr, (place, None))
            return place
        if fake.is_complex():
            raise Inexpressible("it computes on complex numbers")
        place = Place(fake.dtype, tuple(map(_known, fake.shape)))
        for axis, size in enumerate(fake.shape):
            if place.shape[axis] is None and size.node.expr.is_Symbol:
                self.recipe.symbols.setdefault(size.node.expr, (place, axis))
        self.places[id(fake)] = fake, place
        return place

    def _place(self, tensor: torch.Tensor) -> Place:
        if id(tensor) not in self.places:
            if isinstance(tensor, internals.FakeTensor):
                raise Inexpressible
            self.places[id(tensor)] = tensor, Place(tensor.dtype, tuple(tensor.shape), tensor)
        return self.places[id(tensor)][1]

    def _argument(self, argument: Any) -> Any:
        if isinstance(argument, torch.Tensor):
            return self._place(argument)
        if type(argument) not in _NUMBER_DTYPES:
            return argument
        if id(argument.node) in self.given:
            return self.given[id(argument.node)][1]
        expression = argument.node.expr
        if expression.is_Integer:
            return int(expression)
        return Number(expression, _NUMBER_DTYPES[type(argument)])

    def _new_assumptions(self) -> list[Any]:
        shapes = self.fakes.shapes
        deferred = [each for found in shapes.deferred_runtime_asserts.values() for each in found]
        conditions = dict.fromkeys(each.expr for each in (*shapes.guards, *deferred))
        new = [condition for condition in conditions if condition not in self.seen]
        self.seen.update(new)
        return new

    def _assume(self, conditions: list[Any]) -> None:
        for condition in conditions:
            if isinstance(self.fakes, _BackedFakes):
                self.recipe.is_narrowed = True
                if condition.is_Equality and EXAMPLES[0].size in condition.args:
                    raise Inexpressible("it needs an open size, or a number, to be fixed")
            self.recipe.steps.append(Assume(condition))

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, schema = kwargs or {}, internals.schema_of(op)
        if op.namespace == "prim" or op.__name__.startswith(("sym_", "is_contiguous", "dim.")):
            return op(*args, **kwargs)
        if (rewritten := self._rewritten(op, args, kwargs)) is not NotImplemented:
            return rewritten
        if schema.is_mutable:
            return self._in_place(op, args, kwargs)
        if self.target.has(op):
            return self._promoted(op, args, kwargs)
        return self._decomposed(op, args, kwargs)

    @contextlib.contextmanager
    def _within(self) -> Iterator[None]:
        """Record what stands for the op at hand."""
        self.depth += 1
        with self:
            yield
        self.depth -= 1

    def _rewritten(self, op: Any, args: Any, kwargs: Any) -> Any:
        rewrite = self.target.rewrites.get(op) or self.target.rewrites.get(op.overloadpacket)
        if rewrite is None:
            return NotImplemented
        with self._within():
            return rewrite(*args, **kwargs)

    def _decomposed(self, op: Any, args: Any, kwargs: Any) -> Any:
        with self._within():
            result = op.decompose(*args, **kwargs)
            is_in_table = self.target.trusts_table(op) and op in internals.decomposition_table
            if result is NotImplemented and is_in_table:
                result = internals.decomposition_table[op](*args, **kwargs)
        if result is NotImplemented:
            raise Inexpressible(f"PyTorch's exporter has no translation of {op}")
        return result

    def _in_place(self, op: Any, args: Any, kwargs: Any) -> Any:
        if self.target.has_in_place(op):
            given, named = map_leaves((tuple(args), kwargs), self._argument)
            self.recipe.steps.append(Step(op, given, named, ()))
            return args[0]
        name = op.overloadpacket.__name__
        outs = [each.name for each in internals.schema_of(op).arguments if each.is_out]
        pure = getattr(getattr(torch.ops, op.namespace), name.removesuffix("_"), None)
        if pure is None or not (outs or name.endswith("_")):
            return self._decomposed(op, args, kwargs)
        if torch.Tag.inplace_view in op.tags:
            raise Inexpressible("it changes the layout of a tensor in place")
        targets = [kwargs[out] for out in outs] or leaves(args[0])
        operands = [x for x in leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        fits = all(_surely_fits(operand, target) for operand in operands for target in targets)
        may_stretch = bool(outs) or (torch.Tag.pointwise in op.tags and not fits)
        with self._within():
            values = pure(*args, **{key: kwargs[key] for key in kwargs if key not in outs})
        for target, value in zip(targets, leaves(values), strict=True):
            self.recipe.steps.append(Write(self._place(target), self._place(value), may_stretch))
        if not internals.schema_of(op).returns:
            return None
        return targets[0] if len(targets) == 1 else tuple(targets)

    def _promoted(self, op: Any, args: Any, kwargs: Any) -> Any:
        rule = self.target.promotion_rule(op)
        if rule is None:
            return self._step(op, args, kwargs)
        plan = rule.preview_type_promotion(args, kwargs)
        wanted = {**plan.args_dtypes, **plan.kwargs_dtypes}
        arguments = {**dict(enumerate(args)), **kwargs}
        has_number = not all(isinstance(arguments[key], torch.Tensor | list) for key in wanted)
        if has_number and plan.out_dtype in _HALVES:  # The number is not rounded to 16 bits.
            wanted = dict.fromkeys(wanted, torch.float32)
        with self._within():
            for key, dtype in wanted.items():
                arguments[key] = map_leaves(arguments[key], lambda x, to=dtype: _cast(x, to))  # type: ignore[misc]
        kwargs = {key: arguments.pop(key) for key in kwargs}
        args = tuple(arguments.values())
        op = internals.find_compatible_op_overload(op.overloadpacket, args, kwargs)
        if not self.target.has(op):
            result = self._decomposed(op, args, kwargs)
        else:
            result = self._step(op, args, kwargs)
        if not isinstance(result, torch.Tensor):
            return result
        with self._within():
            return _cast(result, plan.out_dtype)

    def _is_whole_call(self, op: Any) -> bool:
        function, name = self.form.function, op.overloadpacket.__name__
        is_named_so = getattr(function, "__name__", "") == name != "to"
        results = self.outcome.results
        return (
            not self.depth
            and is_named_so
            and getattr(operator, name, None) is not function
            and len(results) == len(internals.schema_of(op).returns)
            and all(each.type is not None and each.shares is None for each in results)
            and not (self.outcome.container is list or self.outcome.writes)
        )

    def _step(self, op: Any, args: Any, kwargs: Any) -> Any:
        self._assume(self._new_assumptions())
        # The target's op checks its own operands. What fakes assume matters only to later sizes.
        sizes = [each for each in leaves((args, kwargs)) if type(each) in _NUMBER_DTYPES]
        if any(id(size.node) not in self.given for size in sizes):
            known = self.recipe.symbols.keys()  # The others stand for offsets in memory.
            self._assume([each for each in self.unchecked if each.free_symbols <= known])
            self.unchecked = []
        given, named = map_leaves((tuple(args), kwargs), self._argument)
        if self._is_whole_call(op):
            kinds: list[Any] = [each.type for each in self.outcome.results]
            self.recipe.results = [Place(_dtype_of(kind), kind.shape) for kind in kinds]
            self.recipe.steps.append(Step(op, given, named, tuple(self.recipe.results)))
            raise _Finished
        returned = op(*args, **kwargs)
        self.unchecked += self._new_assumptions()
        source = args[0] if args else None
        if returned is source and source is not None:
            return returned
        results = leaves(returned)
        is_view = isinstance(source, internals.FakeTensor) and all(
            isinstance(each, torch.Tensor)
            and internals.storage_of(each) == internals.storage_of(source)
            for each in results
        )
        places = tuple(None if each is None else self._new_place(each) for each in results)
        self.recipe.steps.append(Step(op, given, named, places, is_view))
        return returned


def _surely_fits(operand: Any, target: Any) -> bool:
    pairs = zip(operand.shape[::-1], target.shape[::-1], strict=False)
    return all(_known(size) == 1 or str(size) == str(wanted) for size, wanted in pairs)


def _cast(value: Any, dtype: torch.dtype) -> Any:
    if not isinstance(value, torch.Tensor):
        return value if value is None else aten.scalar_tensor(value, dtype=dtype)
    return value if value.dtype == dtype else internals.to_copy(value, dtype=dtype)
