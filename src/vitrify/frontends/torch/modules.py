"""Rules for `nn.Module`, whose own Python code is otherwise rewritten."""

from __future__ import annotations

import operator
import re
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.distributions.utils import lazy_property
from torch.nn.modules.lazy import LazyModuleMixin

from vitrify.frontends.torch.tensors import source_of
from vitrify.ops.aten import internals
from vitrify.staging import Unsupported, branch
from vitrify.staging.containers import plain
from vitrify.staging.core import kinds
from vitrify.staging.core.demands import key_of, restart_knowing
from vitrify.staging.core.seams import apply
from vitrify.staging.core.trace import current, state
from vitrify.staging.core.values import is_numeric, is_tensor
from vitrify.staging.outside import sources as outside
from vitrify.staging.prelude import builtin_loops, sequences
from vitrify.staging.python import attributes, foreign_calls, functions
from vitrify.staging.python.iteration import materialise
from vitrify.staging.python.iterators import Generator

_TABLE_ENTRY = re.compile(rf"\.(?:{'|'.join(internals.MODULE_TABLES)})\['([^']*)'\]$")
_MACHINERY = tuple(
    f"torch.{name}"
    for name in (
        *("optim", "random", "serialization", "profiler", "autograd.profiler", "_tensor_str"),
        *("utils.checkpoint", "utils.data", "utils.hooks", "_dynamo", "_functorch", "_higher"),
    )
)
_SEQUENCES = (torch.nn.ModuleList, torch.nn.Sequential, torch.nn.ParameterList)
_ENTRANCES = (torch.Tensor.backward, torch.Tensor.register_hook, torch.autograd.backward)


def label(path: str) -> str:
    """`self._modules['head']` is `self.head`."""
    return _TABLE_ENTRY.sub(r".\1", path)


class _Modules:
    has_called_one = False


def has_called_one() -> bool:
    return state(_Modules).has_called_one


def _is_lazy(module: Any) -> bool:
    if not isinstance(module, LazyModuleMixin):
        return False
    return apply(hasattr, module, internals.LAZY_HOOK) is not False


def _call_module(module: Any, /, *args: Any, **kwargs: Any) -> Any:
    trace = current()
    path = outside.source_of(module).label if kinds.is_outside(module) else type(module).__name__
    if _is_lazy(module):  # It is about to give its parameters their shapes.
        return foreign_calls.call_unknown(module, args, kwargs)
    state(_Modules).has_called_one = True
    outer, trace.module = trace.module, "" if path == "self" else path.removeprefix("self.")
    try:
        return functions.invoke(internals.call_module, (module, *args), kwargs)
    finally:
        trace.module = outer


def _children(module: Any) -> dict[str, Any]:
    """PyTorch keeps what it has listed in a set, which staging cannot. A guard does that here."""
    table = plain.entries_of(attributes.get_attribute(module, internals.MODULE_TABLES[-1]))
    children = {name: child for name, child in table.items() if child is not None}
    if not all(isinstance(child, torch.nn.Module) for child in children.values()):
        raise Unsupported
    current().guards.identity_matters = True
    return children


def _listed(pairs: Iterable[tuple[str, Any]], identify: Callable[[Any], Any] | None) -> Generator:
    firsts: dict[Any, tuple[str, Any]] = {}
    for number, pair in enumerate(pairs):
        firsts.setdefault(identify(pair[1]) if identify else number, pair)
    listed: Generator = apply(builtin_loops.chain, tuple(firsts.values()))
    return listed


def _named_children(module: Any, /) -> Generator:
    return _listed(_children(module).items(), id)


def _descendants(module: Any, prefix: str, above: tuple[int, ...] = ()) -> Iterator[Any]:
    if id(module) in above or type(module).named_modules is not torch.nn.Module.named_modules:
        raise Unsupported
    yield prefix, module
    for name, child in _children(module).items():
        yield from _descendants(child, _joined(prefix, name), (*above, id(module)))


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _named_modules(
    module: Any, /, memo: Any = None, prefix: Any = "", remove_duplicate: Any = True
) -> Generator:
    if memo is not None or not isinstance(module, torch.nn.Module):
        raise Unsupported
    return _listed(_descendants(module, key_of(prefix)), id if key_of(remove_duplicate) else None)


def _named_members(
    module: Any,
    members_of: Any,
    prefix: Any = "",
    recurse: Any = True,
    remove_duplicate: Any = True,
) -> Generator:
    prefix, is_unique = key_of((prefix, remove_duplicate))
    owners = _descendants(module, prefix) if key_of(recurse) else [(prefix, module)]
    members = [
        (_joined(path, name), member)
        for path, owner in owners
        for name, member in materialise(apply(members_of, owner))
        if member is not None
    ]
    sources = {source_of(member.value) if is_tensor(member) else None for _, member in members}
    if None in sources:
        raise Unsupported
    if len(sources) > 1 and not current().guards.require_same_sharing(list(filter(None, sources))):
        raise Unsupported
    return _listed(members, (lambda member: member.value) if is_unique else None)


def _subscript(method: Any) -> Callable[..., Any]:
    """A list of modules names its items by strings. So an index from data becomes a branch."""

    def subscript(sequence: Any, key: Any, /) -> Any:
        is_slice = type(key) is slice
        parts = [key.start, key.stop, key.step] if is_slice else [key]
        position = next((i for i, part in enumerate(parts[:2]) if is_numeric(part)), None)
        if position is None:
            raise Unsupported
        count, index = apply(len, sequence), apply(operator.index, parts[position])

        def at(known: int) -> Any:
            given = [*parts[:position], known, *parts[position + 1 :]]
            return apply(method, sequence, slice(*given) if is_slice else known)

        if type(index) is int:
            return at(index)
        restart_knowing([index.value], is_optional=True)
        if type(count) is not int or not count or (is_slice and key.step is not None):
            raise Unsupported
        if is_slice:
            bound = apply(sequences.slice_bound, index, count)
            return _for_each_value(bound, range(count + 1), at)
        return _for_each_value(apply(builtin_loops.range_position, index, count), range(count), at)

    return subscript


def _for_each_value(index: Any, values: range, action: Callable[[int], Any]) -> Any:
    if len(values) == 1:
        return action(values[0])
    middle = len(values) // 2
    return branch(
        apply(operator.lt, index, values[middle]),
        lambda: _for_each_value(index, values[:middle], action),
        lambda: _for_each_value(index, values[middle:], action),
    )


def stays_python(function: Any) -> bool:
    """Whether this is machinery of PyTorch's that there is nothing to gain from staging."""
    if type(function) is not types.FunctionType:
        return False
    module = function.__globals__.get("__name__", "")
    return module.startswith(_MACHINERY) or function in _ENTRANCES


def _lazy_property(descriptor: Any, instance: Any, owner: Any = None, /) -> Any:
    """On a class, a distribution's property is wrapped anew each time, for documentation tools."""
    if instance is not None:
        raise Unsupported
    return descriptor


RULES: dict[Any, Callable[..., Any]] = {
    internals.call_module: _call_module,
    internals.named_members: _named_members,
    torch.nn.Module.named_children: _named_children,
    torch.nn.Module.named_modules: _named_modules,
    **{cls.__getitem__: _subscript(cls.__getitem__) for cls in _SEQUENCES},
    lazy_property.__get__: _lazy_property,
    internals.log_use: lambda event, /: None,  # It does nothing in public builds.
}
