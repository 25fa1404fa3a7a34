"""`iter`, `next`, `enumerate`, `zip`, `reversed` and `itertools`.

Over cursors these give cursors, so that the loop stays one counted loop. Over anything else they
are generators of the prelude.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

from vitrify.staging import attributes, branches, calls, containers, heap, iteration, kinds, prelude
from vitrify.staging.demands import concrete
from vitrify.staging.iteration import Cursor, Pull, StagingIterator, as_cursor, iterate
from vitrify.staging.library import Unsupported
from vitrify.staging.rules import Rule, in_python
from vitrify.staging.trace import check_or_refuse, current, eagerly, throw
from vitrify.staging.values import DEAD, UNBOUND, Choice, MappingView, StagedList, is_opaque


def _is_collection(thing: Any) -> bool:
    return thing is DEAD or containers.is_container(thing) or type(thing) is MappingView


def _iter(iterable: Any, /) -> Any:
    if type(iterable) is Choice and not all(map(_is_collection, iterable.options)):
        return branches.for_each_option(iterable, lambda option: calls.apply(iter, option))
    if is_opaque(iterable):
        raise Unsupported
    if kinds.is_instance(iterable) and (method := attributes.special_method(iterable, "__iter__")):
        return calls.apply(method)
    return iterate(iterable)


def _next(iterator: Any, default: Any = UNBOUND, /) -> Any:
    if (
        type(iterator) is iteration.Generator
        and current().place.site in current().facts.first_items
    ):
        return calls.apply(prelude.first_item, iterator, *([] if default is UNBOUND else [default]))
    if isinstance(iterator, StagingIterator):
        return iterator.advance(lambda: throw(StopIteration()) if default is UNBOUND else default)
    if kinds.is_instance(iterator) and (method := attributes.special_method(iterator, "__next__")):
        if default is UNBOUND:
            return calls.apply(method)
        return calls.apply(prelude.next_or, method, default)
    raise Unsupported


def _enumerate(iterable: Any, start: Any = 0) -> Any:
    first = calls.apply(operator.index, start)
    cursor = as_cursor(iterable)
    if cursor is None:
        return calls.apply(prelude.numbered, iterate(iterable), first)
    count, item = cursor.take_over("enumerate()")

    def numbered(index: Any) -> Any:
        is_plain = type(first) is int and not first
        return index if is_plain else calls.apply(operator.add, index, first), item(index)

    return Cursor(count, numbered, cursor.at_end)


def _as_zipped_cursor(iterable: Any) -> Cursor | None:
    iterable = containers.without_deque(iterable)
    if type(iterable) is not StagedList:
        return as_cursor(iterable)
    cursor = iteration.subscripts(iterable)

    def require_same_length() -> None:
        check_or_refuse(
            calls.apply(operator.eq, calls.apply(len, iterable), cursor.count),
            "This list changed its length during a loop over zip() of it.",
            "Loop over a copy, or by index with `while`.",
        )

    cursor.at_end = require_same_length
    return cursor


def _stepped(iterable: Any) -> Any:
    """An iterator that any region may advance, if it is that of an opaque object."""
    return calls.call_on_host(iter, (iterable,), {}) if is_opaque(iterable) else iterate(iterable)


def _zip(*iterables: Any, strict: Any = False) -> Any:
    if not iterables:
        return iterate(())
    found = [_as_zipped_cursor(iterable) for iterable in iterables]
    cursors = [cursor for cursor in found if cursor]
    if len(set(cursors)) < len(iterables):  # One is no cursor, or is given twice.
        iterators = [c or _stepped(given) for c, given in zip(found, iterables, strict=True)]
        return _zip_in_steps(iterators, strict)
    counts, getters = zip(*(cursor.take_over("zip()") for cursor in cursors), strict=True)
    endings = [cursor.at_end for cursor in cursors if cursor.at_end]
    if strict is not False:
        endings.append(lambda: calls.apply(prelude.require_equal_lengths, counts, strict))

    def at_end() -> None:
        for ending in endings:
            ending()

    def row(index: Any) -> tuple[Any, ...]:
        return tuple(get(index) for get in getters)

    shortest = counts[0] if len(counts) == 1 else calls.apply(min, *counts)
    return Cursor(shortest, row, at_end if endings else None)


def _zip_in_steps(iterators: list[Any], strict: Any) -> Any:
    """Over iterators of known length it is a `Pull`, so a staged jump may end a loop over it."""
    cursors = [iterator for iterator in iterators if type(iterator) is Cursor]
    is_known = all(type(iterator) in (Pull, Cursor) for iterator in iterators) and all(
        type(cursor.count) is int and type(cursor.position.cell_contents) is int
        for cursor in cursors
    )
    if not is_known or type(strict) is not bool or len(set(cursors)) < len(cursors):
        return calls.apply(prelude.zipped, iterators[0], tuple(iterators[1:]), strict)
    pulls = [_as_pull(iterator) for iterator in iterators]
    rows = zip(*(pull.source for pull in pulls), strict=strict)
    return Pull(iteration.eager_items(rows), pulls)


def _as_pull(iterator: Pull | Cursor) -> Pull:
    if isinstance(iterator, Pull):
        return iterator
    count, item = iterator.take_over("zip()")
    return Pull(map(item, range(count)))


def _reversed(sequence: Any, /) -> Any:
    sequence = containers.without_deque(sequence)
    is_instance = kinds.is_instance(sequence)
    if is_instance and (method := attributes.special_method(sequence, "__reversed__")):
        return calls.apply(method)
    if isinstance(sequence, StagingIterator):
        throw(TypeError(f"'{sequence.python_class.__name__}' object is not reversible"))
    if cursor := _as_zipped_cursor(sequence):
        last = calls.apply(operator.sub, cursor.count, 1)
        return Cursor(cursor.count, lambda i: cursor.item(calls.apply(operator.sub, last, i)))
    if type(sequence) is list:  # An item may be replaced before its turn.
        if not kinds.is_outside(sequence):
            return Pull(reversed(sequence))
        indices = reversed(range(len(containers.items_of(sequence))))
        return Pull(calls.apply(operator.getitem, sequence, index) for index in indices)
    if (
        heap.is_tuple(sequence)
        or containers.is_mapping(sequence)
        or type(sequence) in (str, MappingView)
    ):
        return Pull(reversed(iteration.materialise(sequence)))
    if is_instance:
        return calls.apply(prelude.iterate_backwards, sequence)
    raise Unsupported


def _islice(iterable: Any, /, *bounds: Any) -> Any:
    if not 1 <= len(bounds) <= 3:
        raise Unsupported
    window = slice(*bounds)
    return calls.apply(prelude.sliced, iterate(iterable), window.start, window.stop, window.step)


def _over_known_items(function: Any) -> Rule:
    """For the functions that read their iterable in full before they give anything."""

    def combine(iterable: Any, *args: Any, **kwargs: Any) -> Any:
        known_args, known_kwargs = containers.key_of((args, tuple(kwargs.items())))
        listed = iteration.materialise(iterable)
        return Pull(eagerly(function, listed, *known_args, **dict(known_kwargs)))

    return Rule(combine)


def _sequence_items(sequence: Any, /) -> Any:
    """`Sequence.__iter__`, whose own code yields inside a `try`."""
    count = concrete(calls.apply(len, sequence))
    return Pull(calls.apply(operator.getitem, sequence, i) for i in range(count))


def rules() -> dict[Any, Rule]:
    direct: dict[Any, Any] = {
        next: _next,
        enumerate: _enumerate,
        zip: _zip,
        reversed: _reversed,
        Sequence.__iter__: _sequence_items,
    }
    generators: dict[Any, Any] = {
        map: prelude.mapped,
        filter: prelude.filtered,
        itertools.chain: prelude.chain,
        itertools.count: prelude.count,
        itertools.repeat: prelude.repeat,
        itertools.starmap: prelude.starmap,
        itertools.accumulate: prelude.accumulate,
        itertools.pairwise: prelude.pairwise,
        itertools.product: prelude.cartesian_product,
        itertools.takewhile: prelude.take_while,
        itertools.zip_longest: prelude.zip_longest,
        itertools.dropwhile: prelude.drop_while,
        "chain.from_iterable": prelude.chain_from,
        itertools.cycle: prelude.cycle,
    }
    known = (
        itertools.combinations,
        itertools.permutations,
        itertools.combinations_with_replacement,
    )
    return {
        iter: Rule(_iter, splits=0),
        itertools.islice: Rule(_islice),
        **{function: Rule(rule) for function, rule in direct.items()},
        **{function: in_python(rule) for function, rule in generators.items()},
        **{function: _over_known_items(function) for function in known},
    }
