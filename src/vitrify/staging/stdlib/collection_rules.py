"""Rules for the functions that make, sort, search and reduce collections."""

from __future__ import annotations

import bisect
import functools
import heapq
import math
import operator
import random
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from typing import Any

import numpy as np

from vitrify.ir import INT, ArrayType, ScalarType
from vitrify.signature import markers
from vitrify.signature.builders import sort_order
from vitrify.staging.containers import growth, lists, plain, tables
from vitrify.staging.containers.item_shapes import ItemShape, item_shape
from vitrify.staging.containers.lists import StagedList
from vitrify.staging.containers.plain import adopt
from vitrify.staging.containers.tables import StagedTable
from vitrify.staging.core import demands, heap, kinds, seams
from vitrify.staging.core.demands import key_of
from vitrify.staging.core.exceptions import eagerly
from vitrify.staging.core.ladders import STORAGE
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.seams import Rule, apply, in_python
from vitrify.staging.core.trace import current, refuse
from vitrify.staging.core.values import MappingView, Span, Staged, is_numeric, is_opaque, is_scalar
from vitrify.staging.outside import host_calls
from vitrify.staging.prelude import builtin_loops, mappings, sequences, sorting, sums
from vitrify.staging.python import classes, foreign_calls, iteration, iterators
from vitrify.staging.regions import branches
from vitrify.staging.regions.branches import for_each_combination


def _list(iterable: Any = (), /) -> Any:
    if is_opaque(iterable):
        raise Unsupported
    is_short = type(iterable) is range and not iterable[64:]
    if is_short or (kinds.is_sequence(iterable) and not plain.is_vector(iterable)):
        return adopt(iteration.materialise(iterable))
    return apply(builtin_loops.make_list, iterable)


def _tuple(iterable: Any = (), /) -> Any:
    if isinstance(iterable, iterators.StagingIterator) and type(iterable) is not iterators.Pull:
        return apply(tuple, _list(iterable))
    if lists.holds_tensors(iterable):
        return iterable if iterable.is_tuple else lists.tuple_from(_list(iterable))
    return tuple(iteration.materialise(iterable))


def _dict(source: Any = (), /, **keywords: Any) -> Any:
    if kinds.is_mapping(source):
        return plain.new_dict([*plain.entries_of(source).items(), *keywords.items()])
    if is_opaque(source) or kinds.is_instance(source):
        raise Unsupported
    if _is_table(source, dict):
        source = MappingView(source, "items")
    return apply(builtin_loops.make_dict, source, tuple(keywords.items()))


def _set(iterable: Any = (), /) -> Any:
    if is_opaque(iterable):
        raise Unsupported
    if type(iterable) is StagedTable:
        raise Unsupported
    if type(iterable) in (set, frozenset, dict):  # Their size decides the copy's order.
        is_dict = type(iterable) is dict
        known = dict.fromkeys(plain.keys_of(iterable)) if is_dict else iterable
        return adopt(set(plain.shallow(known)))
    return apply(builtin_loops.make_set, iterable)


def _is_table(thing: Any, cls: type) -> bool:
    return type(thing) is StagedTable and issubclass(thing.cls, cls)


def _in_any_order(iterable: Any, key: Any) -> Any:
    """Without a key, no two members of a set are tied."""
    is_free = key is None and _is_table(iterable, set)
    return iterable.iterate(in_any_order=True) if is_free else iterable


def _counter(iterable: Any = (), /) -> Any:
    """Python counts what is Python's, such as a string or a list of words, quicker."""
    site, is_iterator = (
        (current().place.site, Counter),
        isinstance(iterable, iterators.StagingIterator),
    )
    is_native = is_iterator or type(iterable) is tuple or _has_open_length(iterable)
    if not is_native or kinds.has_tensor_inputs() or not tables.may_be_staged(site, at_last=True):
        raise Unsupported
    return apply(mappings.count_all, tables.make(Counter, site), iterable)


def _has_open_length(iterable: Any) -> bool:
    is_vector = is_numeric(iterable) and len(iterable.type.shape) == 1
    return is_vector or type(iterable) in (StagedList, Span) or plain.is_vector(iterable)


def _order_on_host(keys: Any, reverse: Any) -> Any:
    forecast = Forecast(ArrayType(INT.dtype, (None,)), pure=False)
    order = host_calls.call(sort_order, (keys, reverse), {}, forecast, "sorted")
    host_calls.disturb_if_foreign(sorted, (keys,), {})
    return order


def _has_total_order(shape: ItemShape | None, reverse: Any) -> bool:
    """But for NaN. An export has one name for a sort, and needs no loops for it."""
    if shape is None or shape.item_class not in (None, tuple) or growth.is_for_export():
        return False
    are_real = all(isinstance(f, ScalarType) and f.dtype.kind != "c" for f in shape.fields)
    return are_real and type(reverse) is bool


def _order(keys: Any, reverse: Any) -> Any:
    is_plain = type(keys) is StagedList and _has_total_order(keys.shape, reverse)
    if not is_plain or keys.shape.is_guess:
        return _order_on_host(keys, reverse)
    return branches.branch(
        apply(sorting.has_nan, keys),
        lambda: lists.from_vector(_order_on_host(keys, reverse), INT),
        lambda: apply(sorting.stable_order, keys, reverse),
    )


def _deciding_parts(keys: tuple[Any, ...]) -> tuple[Any, ...]:
    """Of tuples that begin with distinct strings, as a dict's items do, only those are compared."""
    heads = tuple(key[0] for key in keys if type(key) is tuple and key and type(key[0]) is str)
    return heads if len(set(heads)) == len(keys) else keys


def _sorted(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    iterable = _in_any_order(iterable, key)
    viewed = iterable.mapping if type(iterable) is MappingView else iterable
    if isinstance(iterable, iterators.StagingIterator) or type(viewed) is StagedTable:
        return seams.call(sorted, (_list(iterable),), {"key": key, "reverse": reverse})
    if _has_open_length(iterable):
        listed = iterable if type(iterable) is StagedList else _list(iterable)
        if type(listed) is StagedList:
            keys = listed if key is None else apply(sequences.each, key, listed)
            return apply(sequences.picked, listed, _order(keys, reverse))
        iterable = listed
    if is_opaque(iterable):
        raise Unsupported
    listed = iteration.materialise(iterable)
    keys = tuple(listed if key is None else (apply(key, item) for item in listed))
    try:
        known, backwards = key_of(plain.data(_deciding_parts(keys))), key_of(reverse)
    except Unsupported:
        shape, key_shape = item_shape(listed), item_shape(keys)
        is_repeated = any(scope.loop is not None for scope in current().scopes)
        is_native = is_repeated and key_shape and _has_total_order(key_shape, reverse)
        if shape and shape.holds_numbers and (shape.is_mixed or is_native):
            sortable = lists.make(keys, key_shape) if key_shape and is_native else keys
            staged, places = lists.make(listed, shape), _order(sortable, reverse)
            picks = (apply(operator.getitem, places, at) for at in range(len(listed)))
            return adopt(list(map(staged.get_item, picks)))
        return plain.sorted_on_host(tuple(listed), keys, reverse)
    order = eagerly(sorted, range(len(listed)), key=known.__getitem__, reverse=backwards)
    return adopt([listed[index] for index in order])


def _extreme(builtin: Callable[..., Any]) -> Rule:
    def extreme(first: Any, /, *others: Any, key: Any = None, default: Any = markers.END) -> Any:
        if others and default is not markers.END:
            raise Unsupported
        candidates = (first, *others) if others else first
        return for_each_combination([candidates], lambda each: among(each, key, default))

    def among(candidates: Any, key: Any, default: Any) -> Any:
        is_real = kinds.is_sequence(candidates) and not kinds.is_outside(candidates)
        if key is None and is_real and len(candidates) > 1 and all(map(_is_number, candidates)):
            return foreign_calls.call_pure(builtin, tuple(candidates), {})
        return apply(
            builtin_loops.extreme, builtin.__name__, _in_any_order(candidates, key), key, default
        )

    return Rule(extreme, splits=0)


def _is_number(value: Any) -> bool:
    return is_scalar(value) or kinds.is_value(value)


def _sum(iterable: Any, /, start: Any = 0) -> Any:
    is_real = kinds.is_sequence(iterable) and not kinds.is_outside(iterable)
    if is_real and all(map(kinds.is_value, (*iterable, start))):
        return eagerly(sum, iterable, start)
    if not sums.IS_COMPENSATED:
        return apply(sums.plain_total, iterable, start)
    return apply(sums.compensated_total, iterable, start, Rule(_step_of_sum))


def _step_of_sum(step: Any, *args: Any) -> Any:
    """Staged, each of its many questions about an object would be a host call."""

    def call(*known: Any) -> Any:
        if any(is_opaque(arg) and not kinds.class_of(arg) for arg in known):
            return foreign_calls.call_unknown(step, known, {})
        return apply(step, *known)

    return branches.for_each_combination(list(args), call)


def _ordered_dict(source: Any = (), /, **keywords: Any) -> Any:
    return adopt(OrderedDict(_entries(source, keywords)), (current().place.site, OrderedDict))


def _default_dict(factory: Any = None, source: Any = (), /, **keywords: Any) -> Any:
    if isinstance(factory, Staged) or not (factory is None or callable(factory)):
        raise Unsupported
    made = defaultdict(factory, _entries(source, keywords))
    return adopt(made, (current().place.site, defaultdict))


def _entries(source: Any, keywords: dict[str, Any]) -> dict[Any, Any]:
    place = current().place
    if is_opaque(source) or kinds.is_instance(source):
        raise Unsupported
    entries = _dict(source, **keywords)
    if type(entries) is not dict:
        refuse("The keys given here are decided at run time.", "Add the entries one by one.")
    current().place = place
    return entries


def _deque(iterable: Any = (), maxlen: Any = None) -> Any:
    if STORAGE.is_on_host(current().place.site) or is_opaque(iterable):
        raise Unsupported
    limit = None if maxlen is None else demands.as_index(maxlen)
    return classes.instantiate(sequences.Deque, iterable, limit)


def _to_list(array: Any, /) -> Any:
    if not (is_numeric(array) and len(array.type.shape) == 1 and array.type.dtype.kind in "bif"):
        raise Unsupported
    return apply(sequences.list_of_elements, array)


def _on_own_list(function: Callable[..., Any]) -> Rule:
    """For a function of `heapq`. On a list from outside, one host call is cheaper than many."""

    def staged(items: Any, /, *args: Any) -> Any:
        if kinds.class_of(items) is not list or not heap.allocation_of(items):
            raise Unsupported
        return apply(function, items, *args)

    return Rule(staged)


def _bisection(to_the_right: bool, inserts: bool = False) -> Rule:
    def staged(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
        if is_opaque(a) or is_opaque(x) or (inserts and not heap.allocation_of(a)):
            raise Unsupported
        search = sequences.insert_sorted if inserts else sequences.insertion_point
        return apply(search, to_the_right, a, x, lo, hi, key)

    return Rule(staged)


def _choice(stream: Any, sequence: Any, /) -> Any:
    """Only the index is drawn on the host, so that the item keeps its type."""
    is_plain = kinds.is_sequence(sequence) or type(sequence) in (StagedList, range, Span)
    if kinds.class_of(stream) is not random.Random or not is_plain:
        raise Unsupported
    return apply(sequences.random_item, stream, sequence)


def _shuffle(stream: Any, items: Any, /) -> Any:
    is_own = type(items) is StagedList or (type(items) is list and heap.allocation_of(items))
    is_repeated = any(scope.loop is not None for scope in current().scopes)
    if kinds.class_of(stream) is not random.Random or not (is_own and is_repeated):
        raise Unsupported
    return apply(sequences.shuffle, stream, items)


def rules() -> dict[Any, Rule]:
    simple: dict[Any, Callable[..., Any]] = {
        **{list: _list, tuple: _tuple, dict: _dict, set: _set, sorted: _sorted, sum: _sum},
        **{OrderedDict: _ordered_dict, defaultdict: _default_dict, deque: _deque},
        Counter: _counter,
        np.ndarray.tolist: _to_list,
    }
    heap_functions = ("heappush", "heappop", "heapreplace", "heappushpop", "heapify")
    return {
        **{function: Rule(rule) for function, rule in simple.items()},
        **{getattr(heapq, n): _on_own_list(getattr(sequences, n)) for n in heap_functions},
        bisect.bisect_left: _bisection(to_the_right=False),
        bisect.bisect_right: _bisection(to_the_right=True),
        bisect.insort_left: _bisection(to_the_right=False, inserts=True),
        bisect.insort_right: _bisection(to_the_right=True, inserts=True),
        random.Random.choice: Rule(_choice, splits=2),
        random.Random.shuffle: Rule(_shuffle, splits=2),
        min: _extreme(min),
        max: _extreme(max),
        any: in_python(builtin_loops.any_true),
        all: in_python(builtin_loops.all_true),
        math.prod: in_python(builtin_loops.product_of),
        functools.reduce: in_python(builtin_loops.reduce),
        "dict.fromkeys": in_python(builtin_loops.dict_from_keys),
    }
