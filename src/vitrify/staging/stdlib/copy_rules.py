"""Rules for `copy`, and for the functions that copy dataclasses and named tuples."""

from __future__ import annotations

import copy
import dataclasses
import itertools
import types
from collections.abc import Callable
from typing import Any

from vitrify import ir
from vitrify.ir import BOOL, ArrayType
from vitrify.signature import objects
from vitrify.signature.markers import UNBOUND
from vitrify.signature.objects import is_tuple, make_tuple
from vitrify.staging.containers import growth, plain
from vitrify.staging.containers.lists import StagedList
from vitrify.staging.containers.plain import adopt
from vitrify.staging.core import heap, kinds
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.emission import check_or_refuse
from vitrify.staging.core.exceptions import eagerly
from vitrify.staging.core.ladders import STORAGE
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.seams import Rule, apply
from vitrify.staging.core.trace import current
from vitrify.staging.core.values import Staged, is_numeric, is_tensor
from vitrify.staging.outside import host_calls
from vitrify.staging.python import attributes, classes, iteration, operators

_COPY_PROTOCOL = (
    "__copy__",
    "__deepcopy__",
    "__reduce__",
    "__reduce_ex__",
    "__getstate__",
    "__setstate__",
    "__getnewargs__",
    "__new__",
    "__slots__",
)


def _copy(thing: Any, /) -> Any:
    if is_tensor(thing):
        raise Unsupported
    if is_numeric(thing):
        is_array = isinstance(thing.type, ArrayType)
        return apply(attributes.get_attribute(thing, "copy"), "K") if is_array else thing
    if kinds.is_constant(thing) or is_tuple(thing) or type(thing) is types.FunctionType:
        return thing
    if kinds.class_of(thing) in (list, dict, set):
        return apply(kinds.class_of(thing), thing)
    copied = _blank_like(thing, current().place.site)
    vars(copied).update(_attributes_of(thing))
    return copied


def _blank_like(instance: Any, site: Any) -> Any:
    """An empty instance of the same class, if copying its attributes is all there is to do."""
    cls = kinds.class_of(instance)
    is_plain = kinds.is_instance(instance) and cls is type(instance) and kinds.is_user_class(cls)
    if not is_plain or STORAGE.is_on_host(site) or objects.namespace(instance) is None:
        raise Unsupported
    if any(vars(base).get(name) for base in cls.__mro__[:-1] for name in _COPY_PROTOCOL):
        raise Unsupported
    return growth.with_room(heap.register(objects.blank(cls), site), site)


def _attributes_of(instance: Any) -> dict[str, Any]:
    return plain.entries_of(attributes.attributes_of(instance))


class _DeepCopy:
    """What is one object in the original is one object in the copy."""

    def __init__(self) -> None:
        self.site, self.numbers = current().place.site, itertools.count()
        self.copies: dict[Any, Any] = {}
        self.arrays: list[Staged] = []

    def of(self, thing: Any) -> Any:
        thing = narrow(thing)
        if is_tuple(thing):
            return make_tuple(type(thing), *map(self.of, thing))
        key = thing.value if isinstance(thing, Staged) else id(thing)
        if key not in self.copies:
            self.copies[key] = UNBOUND
            self.copies[key] = self._anew(thing)
        if self.copies[key] is UNBOUND:
            raise Unsupported  # It holds itself.
        return self.copies[key]

    def _anew(self, thing: Any) -> Any:
        site = self.site, next(self.numbers)
        if kinds.is_outside(thing):
            current().guards.identity_matters = True
        if is_numeric(thing) or kinds.is_constant(thing) or type(thing) is types.FunctionType:
            return self._leaf(thing)
        if type(thing) is list:
            return adopt([self.of(item) for item in plain.items_of(thing)], site)
        if type(thing) is dict:
            return adopt(self._values(plain.entries_of(thing)), site)
        if (
            type(thing) is StagedList
            and thing.shape.holds_numbers
            and not thing.holds_mutable_items
        ):
            return _copy(thing)
        copied = _blank_like(thing, site)
        vars(copied).update(self._values(_attributes_of(thing)))
        return copied

    def _values(self, entries: dict[Any, Any]) -> dict[Any, Any]:
        return {key: self.of(value) for key, value in entries.items()}

    def _leaf(self, thing: Any) -> Any:
        if is_numeric(thing) and isinstance(thing.type, ArrayType):
            self.arrays.append(thing)
        return _copy(thing)

    def require_distinct_arrays(self) -> None:
        """Two arrays that came from elsewhere may turn out to be one."""
        suspects = [array for array in self.arrays if not operators.is_newly_made(array)]
        pairs = itertools.combinations(suspects, 2)
        if not any(_may_be_same(a.type, b.type) for a, b in pairs):
            return
        guards = current().guards
        sources = {given.value: given.source for given in guards.inputs}
        if not all(array.value in sources for array in suspects):
            distinct = host_calls.call(
                _are_distinct, tuple(suspects), {}, Forecast(BOOL), "deepcopy"
            )
            check_or_refuse(
                distinct,
                "What is copied here holds one array twice.",
                "Copy the arrays one by one.",
            )
        elif not guards.require_same_sharing([sources[array.value] for array in suspects]):
            raise Unsupported


def _may_be_same(left: Any, right: Any) -> bool:
    sizes = zip(left.shape, right.shape, strict=False)
    return ir.join(left, right) is not None and all(a == b or None in (a, b) for a, b in sizes)


def _are_distinct(*things: Any) -> bool:
    return len(set(map(id, things))) == len(things)


def _deepcopy(thing: Any, /) -> Any:
    copier = _DeepCopy()
    copied = copier.of(thing)
    copier.require_distinct_arrays()
    return copied


def _flat_fields(instance: Any) -> dict[str, Any]:
    """Copies of the fields of a dataclass that holds only numbers, arrays and constants."""
    if not (kinds.is_instance(instance) and dataclasses.is_dataclass(instance)):
        raise Unsupported
    names = [field.name for field in dataclasses.fields(instance)]
    values = {name: attributes.get_attribute(instance, name) for name in names}
    if not all(is_numeric(value) or kinds.is_constant(value) for value in values.values()):
        raise Unsupported
    return {name: _copy(value) for name, value in values.items()}


def _make_named_tuple(cls: Any, iterable: Any, /) -> Any:
    return eagerly(cls._make, iteration.materialise(iterable))


def rules() -> dict[Any, Rule]:
    table: dict[Any, Callable[..., Any]] = {
        copy.copy: _copy,
        copy.deepcopy: _deepcopy,
        dataclasses.replace: classes.replace,
        dataclasses.asdict: lambda instance, /: adopt(_flat_fields(instance)),
        dataclasses.astuple: lambda instance, /: tuple(_flat_fields(instance).values()),
        "namedtuple.<locals>._make": _make_named_tuple,
        "namedtuple.<locals>._replace": lambda row, /, **changes: eagerly(row._replace, **changes),
        "namedtuple.<locals>._asdict": lambda row, /: adopt(row._asdict()),
    }
    return {function: Rule(rule) for function, rule in table.items()}
