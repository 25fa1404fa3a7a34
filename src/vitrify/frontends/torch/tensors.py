"""Rules for what no trial can type: a tensor's sizes, its Python values, its identity and class."""

from __future__ import annotations

import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from vitrify import ir
from vitrify.frontends.torch import recognition, tuples
from vitrify.frontends.torch.operator_calls import (
    Call,
    ask,
    is_integer,
    size_of,
    sources_of,
    stage_call,
)
from vitrify.ir import BOOL, COMPLEX, FLOAT, INT, ArrayType, TensorType
from vitrify.ops.aten import internals
from vitrify.ops.tensors import CHOOSES_A_KERNEL, Sketch
from vitrify.signature import access, markers
from vitrify.signature.guards import Source
from vitrify.signature.markers import UNBOUND
from vitrify.staging import Staged, Unsupported, branch, concrete
from vitrify.staging.core import demands
from vitrify.staging.core.emission import check_or_refuse
from vitrify.staging.core.exceptions import throw
from vitrify.staging.core.library import Forecast
from vitrify.staging.core.rebinding import is_only_stand_in
from vitrify.staging.core.seams import apply
from vitrify.staging.core.trace import current, refuse, state
from vitrify.staging.core.values import is_tensor
from vitrify.staging.outside import admission, host_calls
from vitrify.staging.outside.sources import follow
from vitrify.staging.prelude import builtin_loops
from vitrify.staging.python import foreign_calls

Tensor: Any = torch.Tensor
_LONGEST_PLAIN_LIST = 64

# These look at nothing but what a tensor's type says.
_FIXED_FIELDS = {"dtype", "device", "ndim", "layout", "itemsize", "is_nested", "is_quantized"}
_FIXED_FIELDS |= {"is_cpu", "is_cuda", "is_meta", "is_mps", "is_xpu", "is_xla", "is_mkldnn"}
_FIXED_FIELDS |= {"is_sparse", "is_sparse_csr"}
_OBJECT_FIELDS = {"grad", "grad_fn", "_base", "_grad", "_grad_fn", "_backward_hooks"}
_FIXED_CALLS = (
    *(Tensor.dim, Tensor.ndimension, Tensor.element_size, Tensor.get_device, Tensor.is_signed),
    *(Tensor.is_floating_point, Tensor.is_complex, torch.is_floating_point, torch.is_complex),
    torch.result_type,
)
_RESHAPING = ("unsqueeze", "squeeze", "t", "transpose", "swapaxes", "swapdims")


def type_of(tensor: Any) -> TensorType:
    if not is_tensor(tensor):
        raise Unsupported
    kind: TensorType = tensor.type
    return kind


def source_of(tensor: ir.Value) -> Source | None:
    """Where an input comes from."""
    inputs = current().guards.inputs
    return next((each.source for each in inputs if each.value is tensor), None)


def axis_of(tensor: Staged, dim: Any) -> int:
    rank, dim = len(type_of(tensor).shape), concrete(dim)
    if type(dim) is not int or not -rank <= dim < rank:
        raise Unsupported
    return dim % rank


def size(tensor: Staged, /, dim: Any = None) -> Any:
    if dim is not None:
        return size_of(tensor, axis_of(tensor, dim))
    return tuples.Size(size_of(tensor, axis) for axis in range(len(type_of(tensor).shape)))


def attribute(tensor: Staged, name: str, /) -> Any:
    found: Any = next((vars(c)[name] for c in Tensor.__mro__ if name in vars(c)), UNBOUND)
    if found is UNBOUND:
        return _own_attribute(tensor, name)
    if recognition.is_tensor_method(found) or isinstance(found, types.FunctionType):
        return types.MethodType(found, tensor)
    if name == "shape":
        return size(tensor)
    if name in _FIXED_FIELDS:
        return Call(getattr, (tensor, name), {}).evaluate()
    if name in _OBJECT_FIELDS or not isinstance(found, types.GetSetDescriptorType):
        raise Unsupported
    source, trace = source_of(tensor.value), current()
    may_have_changed = trace.effects.impure_calls or "requires_grad" in state(_SetAttributes)
    if name == "requires_grad" and source and not source.from_arguments and not may_have_changed:
        return admission.admit(follow(source, access.FIELD, name))
    if name == "requires_grad" and trace.place.is_in_library:
        return ask(CHOOSES_A_KERNEL, BOOL, getattr, tensor, name)
    return stage_call(getattr, (tensor, name), {})


class _SetAttributes(set[str]):
    """Those that the function has set, on any tensor."""


def _own_attribute(tensor: Staged, name: str) -> Any:
    """One that Python code has set on this very tensor."""
    sources = [source_of(value) for value in sources_of(tensor.value)]
    if name in state(_SetAttributes) or None in sources:
        raise Unsupported
    for source in filter(None, sources):
        is_set = not isinstance(source.value, markers.Abstract) and hasattr(source.value, name)
        if is_set and source is source_of(tensor.value):
            return admission.admit(follow(source, access.FIELD, name))
        if _guarded(hasattr, source, (name,), False):
            raise Unsupported
    throw(AttributeError(f"'Tensor' object has no attribute '{name}'"))


def _set_attribute(tensor: Staged, name: str, value: Any, /) -> None:
    if name == "requires_grad":
        _set_requires_grad(tensor, value)
        return
    if name == "data":
        is_alike = is_tensor(value) and ir.join(value.type, tensor.type) is not None
        check_or_refuse(
            is_alike and apply(operator.eq, size(value), size(tensor)),
            "This gives a tensor data of another shape, dtype or device.",
            "Do that before the call, or copy into it with copy_().",
        )
    state(_SetAttributes).add(name)
    host_calls.write(setattr, (tensor, name, value), f".{name}")


def _set_requires_grad(tensor: Staged, /, *args: Any, **kwargs: Any) -> Any:
    state(_SetAttributes).add("requires_grad")
    return stage_call(Tensor.requires_grad_, (tensor, *args), kwargs)


def _conversion(function: Any, kind: Any) -> Callable[[Staged], Any]:
    def convert(tensor: Staged, /) -> Any:
        type_of(tensor)
        return ask("aten.is_nonzero" if kind == BOOL else "aten.item", kind, function, tensor)

    return convert


def item(tensor: Staged, /) -> Any:
    dtype = type_of(tensor).dtype
    kind = FLOAT if dtype.is_floating_point else COMPLEX if dtype.is_complex else INT
    return ask("aten.item", BOOL if dtype is torch.bool else kind, Tensor.item, tensor)


def _to_list(tensor: Staged, /) -> Any:
    shape = type_of(tensor).shape
    if not shape:
        return item(tensor)
    if shape[0] is None or shape[0] > _LONGEST_PLAIN_LIST:
        return apply(builtin_loops.make_list, apply(map, Tensor.tolist, tensor))
    return [_to_list(stage_call(operator.getitem, (tensor, i), {})) for i in range(shape[0])]


def _to_numpy(tensor: Staged, /, **options: Any) -> Any:
    kind = type_of(tensor)
    dtype = getattr(np, str(kind.dtype).removeprefix("torch."), None)
    if dtype is None or not ir.is_supported(np.dtype(dtype)):
        raise Unsupported
    forecast = Forecast(ArrayType(np.dtype(dtype), kind.shape))
    return host_calls.call(Tensor.numpy, (tensor,), options, forecast)


def _with_plain_indices(key: Any) -> Any:
    """PyTorch takes an integer tensor with no axes as the int that it holds."""
    if type(key) is tuple:
        return tuple(map(_with_plain_indices, key))
    if type(key) is slice:
        bounds = (key.start, key.stop, key.step)
        return slice(*(apply(operator.index, x) if is_tensor(x) else x for x in bounds))
    return item(key) if is_integer(key) else key


def _subscript(function: Any) -> Callable[..., Any]:
    def subscript(tensor: Staged, key: Any, /, *value: Any) -> Any:
        type_of(tensor)
        return stage_call(function, (tensor, _with_plain_indices(key), *value), {})

    return subscript


def _squeeze(tensor: Staged, /, *dims: Any, dim: Any = None) -> Any:
    """The rank of the result depends on whether each open size is 1."""
    shape, given = type_of(tensor).shape, dims if dim is None else (dim,)
    named = given[0] if len(given) == 1 and isinstance(given[0], tuple | list) else given
    axes = [axis_of(tensor, d) for d in named] if given and shape else list(range(len(shape)))
    if all(shape[axis] is not None for axis in axes) or len(set(axes)) < len(axes):
        return stage_call(Tensor.squeeze, (tensor, *given), {})

    def knowing(sizes: tuple[int | None, ...], undecided: list[int]) -> Any:
        if not undecided:
            call = Call(Tensor.squeeze, (tensor, [a for a in axes if sizes[a] == 1]), {})
            kind = type_of(tensor)
            symbols = call.sketches[0].symbols
            call.sketches = (Sketch(TensorType(kind.dtype, sizes, kind.device), symbols),)
            return call.emit(call.infer())
        axis, *rest = undecided
        as_one = (*sizes[:axis], 1, *sizes[axis + 1 :])
        is_one = apply(operator.eq, size_of(tensor, axis), 1)
        return branch(is_one, lambda: knowing(as_one, rest), lambda: knowing(sizes, rest))

    return knowing(shape, [axis for axis in axes if shape[axis] is None])


def _reshaping_in_place(name: str) -> Callable[..., Any]:
    """`x.unsqueeze_(0)` is `x = x.unsqueeze(0)` where nothing else can hold that object."""

    def reshape(tensor: Staged, /, *args: Any, **kwargs: Any) -> Any:
        value = tensor.value
        others = (
            r for node in current().scope.region.walk() for r in node.results if r is not value
        )
        is_shared = any(_may_be_made_from(other, value) for other in others)
        if is_only_stand_in(tensor) and not is_shared and not _passes_on(value):
            reshaped = foreign_calls.call_library(getattr(Tensor, name), (tensor, *args), kwargs)
            if is_tensor(reshaped):
                tensor.value = reshaped.value
                return tensor
        refuse(
            f"{name}_() changes the shape of a tensor that has other names.",
            f"Write `x = x.{name}(...)`.",
        )

    return reshape


def _passes_on(value: ir.Value) -> bool:
    call = value.producer and value.producer.attributes.get("call")
    return not call or any(result.may_be_operand for result in call.outcome.results)


def _may_be_made_from(other: ir.Value, value: ir.Value) -> bool:
    node = other.producer
    return (
        node is not None
        and "call" in node.attributes
        and value in node.operands
        and _passes_on(other)
    )


def _identical(left: Staged, right: Any, /) -> Any:
    if not is_tensor(right):
        raise Unsupported
    sources = source_of(left.value), source_of(right.value)
    if sources[0] and sources[1]:
        return current().guards.require_same_identity(sources[0], sources[1])
    later = max(left, right, key=lambda staged: staged.created)
    if not _passes_on(later.value) or ir.join(left.type, right.type) is None:
        return False
    return ask("is", BOOL, operator.is_, left, right)


def by_exact_class(question: Callable[..., Any]) -> Callable[..., Any]:
    """For `type` and `isinstance`: a tensor may be a `Parameter`, which its type does not say."""

    def rule(tensor: Any, /, *classes: Any) -> Any:
        if not is_tensor(tensor) or len(classes) != (question is isinstance):
            raise Unsupported
        known = demands.key_of(classes)
        if known and not any(map(_is_special_tensor_class, _alternatives(known[0]))):
            raise Unsupported
        plain = question(torch.empty(0, device="meta"), *known)
        answers = {plain} if source_of(tensor.value) is None else set()
        for source in map(source_of, sources_of(tensor.value)):
            answers.add(source and _guarded(question, source, known, plain))
        if len(answers) == 1:
            return answers.pop()
        return host_calls.call(
            question, (tensor, *known), {}, Forecast(BOOL if known else ir.OBJECT)
        )

    return rule


def _alternatives(classes: Any) -> list[Any]:
    parts = classes if isinstance(classes, tuple) else getattr(classes, "__args__", None)
    return [classes] if parts is None else [each for p in parts for each in _alternatives(p)]


def _is_special_tensor_class(cls: Any) -> bool:
    """One that plain tensors can belong to, as to `Parameter`, `Buffer` and `FloatTensor`."""
    return cls in (torch.nn.Parameter, torch.nn.Buffer) or type(cls) is type(torch.FloatTensor)


def _guarded(question: Any, source: Source, args: tuple[Any, ...], plain: Any) -> Any:
    guards = current().guards
    answer = plain if isinstance(source.value, markers.Abstract) else question(source.value, *args)
    guards.require_is(source.part(access.APPLIED, lambda value: question(value, *args)), answer)
    return answer


def _fixed(function: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: Call(function, args, kwargs).evaluate()


def _as_type(tensor: Staged, /, *args: Any, **kwargs: Any) -> Any:
    if args or kwargs:
        return stage_call(Tensor.type, (tensor, *args), kwargs)
    kind = type_of(tensor)
    return torch.empty(0, dtype=kind.dtype, device=kind.device).type()


def _contains(tensor: Staged, element: Any, /) -> Any:
    type_of(tensor)
    return apply(Tensor.__contains__, tensor, element)


def _element_count(tensor: Staged, /) -> Any:
    return tuples.element_count(size(tensor))


RULES: dict[Any, Callable[..., Any]] = {
    **{function: _fixed(function) for function in _FIXED_CALLS},
    **dict.fromkeys([Tensor.numel, Tensor.nelement, torch.numel], _element_count),
    **dict.fromkeys([bool, operator.truth, Tensor.__bool__], _conversion(bool, BOOL)),
    **dict.fromkeys([Tensor.is_nonzero, torch.is_nonzero], _conversion(bool, BOOL)),
    **dict.fromkeys([operator.index, Tensor.__index__], _conversion(operator.index, INT)),
    **dict.fromkeys([int, Tensor.__int__], _conversion(int, INT)),
    **dict.fromkeys([float, Tensor.__float__], _conversion(float, FLOAT)),
    **dict.fromkeys([operator.getitem, Tensor.__getitem__], _subscript(operator.getitem)),
    **dict.fromkeys([operator.setitem, Tensor.__setitem__], _subscript(operator.setitem)),
    **dict.fromkeys([Tensor.squeeze, torch.squeeze], _squeeze),
    **{getattr(Tensor, f"{name}_"): _reshaping_in_place(name) for name in _RESHAPING},
    len: lambda tensor, /: size(tensor, 0),
    operator.contains: _contains,
    getattr: attribute,
    setattr: _set_attribute,
    operator.is_: _identical,
    Tensor.size: size,
    Tensor.item: item,
    Tensor.tolist: _to_list,
    Tensor.numpy: _to_numpy,
    Tensor.type: _as_type,
    Tensor.requires_grad_: _set_requires_grad,
    **dict.fromkeys(internals.FUNCTION_TESTS, lambda *operands: False),
}
