"""Builtins and standard functions that staging must understand, not just call.

A rule has its builtin's signature. Raising `Unsupported`, it leaves the call to the usual ways.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
import math
import operator
import types
import typing
from collections import namedtuple
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from vitrify.ir import ArrayType
from vitrify.staging import (
    attributes,
    calls,
    classes,
    containers,
    heap,
    iteration,
    iterator_rules,
    kinds,
    operators,
    prelude,
)
from vitrify.staging.choices import negate
from vitrify.staging.containers import adopt, key_of
from vitrify.staging.library import Unsupported
from vitrify.staging.trace import check, eagerly, refuse
from vitrify.staging.values import (
    UNBOUND,
    MappingView,
    Span,
    Staged,
    StagedList,
    Super,
    is_numeric,
    is_opaque,
)


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Any]
    splits: int = 1  # how many leading arguments must not be a `Choice`

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)


def find(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Rule | None:
    found = _rules().get(id(function))
    if found is None and isinstance(getattr(function, "__self__", None), type):
        found = _rules().get(function.__qualname__)  # A class method is made anew on each lookup.
    found = found or _find_tuple_method(function)
    if found is None:
        return None
    try:
        found.signature.bind(*args, **kwargs)
    except TypeError:
        return None
    return found


def in_python(function: Callable[..., Any]) -> Rule:
    """The rule that stages a function of the prelude."""

    @functools.wraps(function)
    def staged(*args: Any, **kwargs: Any) -> Any:
        return calls.call(function, args, kwargs)

    return Rule(staged, splits=0)


def _by_special_method(name: str) -> Rule:
    def dispatch(thing: Any, /, *args: Any) -> Any:
        if kinds.is_instance(thing) and (method := attributes.special_method(thing, name)):
            return calls.apply(method, *args)
        raise Unsupported

    return Rule(dispatch)


def _len(thing: Any, /) -> Any:
    if kinds.is_instance(thing) and (method := attributes.special_method(thing, "__len__")):
        return calls.apply(method)
    if type(thing) is Span:
        return iteration.span_length(thing)
    thing = thing.mapping if type(thing) is MappingView else thing
    if not containers.is_container(thing):
        raise Unsupported
    return containers.length(thing)


def _range(*bounds: Any) -> Any:
    if not 1 <= len(bounds) <= 3:
        raise Unsupported
    numbers = [calls.apply(operator.index, bound) for bound in bounds]
    if not any(isinstance(number, Staged) for number in numbers):
        return eagerly(range, *numbers)
    start, stop, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    check(calls.apply(operator.ne, step, 0), ValueError, "range() arg 3 must not be zero")
    return Span(start, stop, step)


def _isinstance(thing: Any, classes: Any, /) -> Any:
    cls, known = kinds.class_of(thing), key_of(classes)
    if cls is None:
        raise Unsupported
    if cls is type(thing):
        return eagerly(isinstance, thing, known)
    return eagerly(issubclass, cls, known)


def _type(thing: Any, /) -> Any:
    if (cls := kinds.class_of(thing)) is None:
        raise Unsupported
    return cls


def _callable(thing: Any, /) -> bool:
    return any("__call__" in vars(base) for base in _type(thing).__mro__)


def _getattr(owner: Any, name: Any, default: Any = UNBOUND, /) -> Any:
    if type(known := key_of(name)) is not str or (is_opaque(owner) and default is not UNBOUND):
        raise Unsupported
    if default is UNBOUND:
        return attributes.get_attribute(owner, known)
    if is_numeric(owner):
        return attributes.get_attribute(owner, known) if _hasattr(owner, known) else default
    return calls.apply(prelude.attribute_or, owner, known, default)


def _hasattr(owner: Any, name: Any, /) -> Any:
    if is_numeric(owner):
        return eagerly(hasattr, owner.python_class, key_of(name))
    return negate(operators.identical(_getattr(owner, name, prelude.END), prelude.END))


def _setattr(owner: Any, name: Any, value: Any = UNBOUND, /) -> None:
    attributes.set_attribute(owner, key_of(name), value)


def _on_instance(action: Callable[..., Any]) -> Rule:
    def method(owner: Any, name: Any, /, *value: Any) -> Any:
        if not kinds.is_instance(owner):
            raise Unsupported
        return action(owner, key_of(name), *value)

    return Rule(method)


def _vars(owner: Any, /) -> Any:
    return attributes.get_attribute(owner, "__dict__")


def _object_new(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not kinds.is_user_class(cls):
        raise Unsupported
    return heap.born(eagerly(object.__new__, cls))


def _id(thing: Any, /) -> Any:
    if (isinstance(thing, Staged) and not thing.is_opaque) or heap.birth_of(thing):
        refuse("id() of a value made in compiled code has no meaning.", "Compare with `is`.")
    raise Unsupported


def _looks_at_frame(*args: Any, **kwargs: Any) -> NoReturn:
    refuse(
        "Compiled code has no Python frame for this function to look at.",
        "Use the variables directly, or do this in a function marked with @vitrify.not_to_static.",
    )


def _list(iterable: Any = (), /) -> Any:
    if is_opaque(iterable):
        raise Unsupported
    is_short = type(iterable) is range and not iterable[64:]
    if is_short or (containers.is_sequence(iterable) and not containers.is_vector(iterable)):
        return adopt(iteration.materialise(iterable))
    return calls.apply(prelude.make_list, iterable)


def _tuple(iterable: Any = (), /) -> Any:
    if isinstance(iterable, iteration.StagingIterator) and type(iterable) is not iteration.Pull:
        return calls.apply(tuple, _list(iterable))
    return tuple(iteration.materialise(iterable))


def _dict(source: Any = (), /, **keywords: Any) -> Any:
    if containers.is_mapping(source):
        return containers.new_dict([*containers.entries_of(source).items(), *keywords.items()])
    if is_opaque(source) or kinds.is_instance(source):
        raise Unsupported
    return calls.apply(prelude.make_dict, source, tuple(keywords.items()))


def _set(iterable: Any = (), /) -> Any:
    if is_opaque(iterable):
        raise Unsupported
    return calls.apply(prelude.make_set, iterable)


def _sorted(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    if isinstance(iterable, iteration.StagingIterator):
        return calls.call(sorted, (_list(iterable),), {"key": key, "reverse": reverse})
    if isinstance(iterable, Staged | StagedList):
        raise Unsupported
    listed = iteration.materialise(iterable)
    keys = tuple(listed if key is None else (calls.apply(key, item) for item in listed))
    try:
        known, backwards = key_of(containers.data(keys)), key_of(reverse)
    except Unsupported:
        return containers.sorted_on_host(tuple(listed), keys, reverse)
    order = eagerly(sorted, range(len(listed)), key=known.__getitem__, reverse=backwards)
    return adopt([listed[index] for index in order])


def _extreme(builtin: Callable[..., Any]) -> Rule:
    def extreme(first: Any, /, *others: Any, key: Any = None, default: Any = prelude.END) -> Any:
        if others and default is not prelude.END:
            raise Unsupported
        candidates = (first, *others) if others else first
        is_real = containers.is_sequence(candidates) and not kinds.is_outside(candidates)
        if key is None and is_real and len(candidates) > 1 and all(map(_is_scalar, candidates)):
            return calls.call_pure(builtin, tuple(candidates), {})
        return calls.apply(prelude.extreme, builtin.__name__, candidates, key, default)

    return Rule(extreme)


def _is_scalar(value: Any) -> bool:
    return not isinstance(value.type, ArrayType) if is_numeric(value) else kinds.is_value(value)


def _sum(iterable: Any, /, start: Any = 0) -> Any:
    is_real = containers.is_sequence(iterable) and not kinds.is_outside(iterable)
    if is_real and all(map(kinds.is_value, (*iterable, start))):
        return eagerly(sum, iterable, start)
    return calls.apply(prelude.total, iterable, start)


def _copy(thing: Any, /) -> Any:
    if is_numeric(thing):
        is_array = isinstance(thing.type, ArrayType)
        return calls.apply(attributes.get_attribute(thing, "copy"), "K") if is_array else thing
    if kinds.is_constant(thing) or heap.is_tuple(thing):
        return thing
    if kinds.class_of(thing) in heap.CONTAINERS:
        return calls.apply(kinds.class_of(thing), thing)
    raise Unsupported


def _deepcopy(thing: Any, /) -> Any:
    if is_numeric(thing) or kinds.is_constant(thing):
        return _copy(thing)
    raise Unsupported


def _update_wrapper(wrapper: Any, wrapped: Any, *args: Any, **kwargs: Any) -> Any:
    """Only the names and `__wrapped__` are copied: other attributes would escape their guards."""
    if not heap.birth_of(wrapper):
        raise Unsupported
    if kinds.is_instance(wrapper):
        heap.touch(wrapper)
    if not isinstance(wrapped, Staged):
        kwargs = kwargs | {"updated": ()} if kinds.is_outside(wrapped) and not args else kwargs
        eagerly(functools.update_wrapper, wrapper, wrapped, *args, **kwargs)
    wrapper.__wrapped__ = wrapped
    return wrapper


def _at_once(function: Callable[..., Any]) -> Rule:
    """For functions that only build or decorate definitions."""

    def build(*args: Any, **kwargs: Any) -> Any:
        leaves = containers.leaves(containers.data((args, kwargs)))
        if not all(kinds.is_constant(leaf) or type(leaf) is types.FunctionType for leaf in leaves):
            raise Unsupported
        made = eagerly(function, *args, **kwargs)
        if function is dataclasses.dataclass and not isinstance(made, type):
            return functools.partial(function, **kwargs)
        return classes.new_class(made) if isinstance(made, type) else made

    return Rule(build)


def _tuple_method(name: str) -> Rule:
    def make(cls: Any, iterable: Any, /) -> Any:
        return eagerly(cls._make, iteration.materialise(iterable))

    def replace(instance: Any, /, **changes: Any) -> Any:
        return eagerly(instance._replace, **changes)

    def as_dict(instance: Any, /) -> Any:
        return adopt(instance._asdict())

    methods: dict[str, Any] = {"_make": make, "_replace": replace, "_asdict": as_dict}
    return Rule(methods[name])


def _getter(function: Callable[..., Any]) -> Rule:
    def make(*keys: Any) -> Any:
        return functools.partial(function, keys)

    return Rule(make, splits=0)


def _operator(name: str, arity: int) -> Rule:
    def apply(*operands: Any) -> Any:
        if len(operands) != arity:
            raise Unsupported
        return operators.arithmetic(name, *operands)

    return Rule(apply, splits=0)


@functools.cache
def _rules() -> dict[Any, Rule]:
    simple: dict[Any, Callable[..., Any]] = {
        **{len: _len, isinstance: _isinstance, type: _type, callable: _callable, id: _id},
        **{getattr: _getattr, hasattr: _hasattr, setattr: _setattr, delattr: _setattr, vars: _vars},
        **{list: _list, tuple: _tuple, dict: _dict, set: _set, sorted: _sorted, sum: _sum},
        **dict.fromkeys([locals, globals, eval, exec, dir, inspect.currentframe], _looks_at_frame),
        bool: lambda thing=False, /: operators.as_bool(operators.truth(thing)),
        super: lambda cls, receiver, /: Super(cls, receiver),
        type.__call__: classes.instantiate,
        object.__new__: _object_new,
        object.__init__: lambda instance, /: None,
        copy.copy: _copy,
        copy.deepcopy: _deepcopy,
        dataclasses.replace: classes.replace,
        functools.update_wrapper: _update_wrapper,
        functools.wraps: lambda wrapped: functools.partial(
            functools.update_wrapper, wrapped=wrapped
        ),
        operator.not_: lambda thing, /: negate(operators.truth(thing)),
        operator.truth: lambda thing, /: operators.as_bool(operators.truth(thing)),
        operator.is_: operators.identical,
        operator.setitem: operators.set_item,
        operator.delitem: operators.set_item,
    }
    rules = {function: Rule(rule) for function, rule in simple.items()}
    rules |= {
        range: Rule(_range, splits=3),
        slice: Rule(lambda *bounds: eagerly(slice, *bounds), splits=0),
        functools.partial: Rule(
            lambda f, /, *a, **k: functools.partial(prelude.call, f, *a, **k), 0
        ),
        typing.cast: Rule(lambda typ, val: val, splits=0),
        operator.contains: Rule(operators.contains, splits=2),
        operator.getitem: Rule(operators.get_item, splits=2),
        operator.itemgetter: _getter(prelude.get_items),
        operator.attrgetter: _getter(prelude.get_attributes),
        object.__getattribute__: _on_instance(attributes.instance_attribute),
        object.__setattr__: _on_instance(attributes.set_instance_attribute),
        min: _extreme(min),
        max: _extreme(max),
        any: in_python(prelude.any_true),
        all: in_python(prelude.all_true),
        math.prod: in_python(prelude.product_of),
        functools.reduce: in_python(prelude.reduce),
    }
    for name in operators.METHOD_NAMES.values():
        arity = 1 if name in ("neg", "pos", "invert") else 2
        rules[getattr(operator, f"__{name}__")] = _operator(name, arity)
    for function in (abs, float, int, complex, round, operator.index):
        rules[function] = _by_special_method(f"__{function.__name__}__")
    definers = (property, staticmethod, classmethod, namedtuple, dataclasses.dataclass)
    rules |= {function: _at_once(function) for function in definers}
    rules |= iterator_rules.rules()
    by_id: dict[Any, Rule] = {id(function): rule for function, rule in rules.items()}
    by_id["chain.from_iterable"] = in_python(prelude.chain_from)
    by_id["dict.fromkeys"] = in_python(prelude.dict_from_keys)
    return by_id


def _find_tuple_method(function: Any) -> Rule | None:
    """The methods that each named tuple class has its own copies of."""
    qualified = getattr(getattr(function, "__code__", None), "co_qualname", "")
    owner, _, name = qualified.rpartition(".")
    is_known = owner == "namedtuple.<locals>" and name in ("_make", "_replace", "_asdict")
    return _tuple_method(name) if is_known else None
