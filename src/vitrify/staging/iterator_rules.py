"""`iter`, `next`, `enumerate`, `zip`, `reversed` and `itertools`.

Over cursors these give cursors, so that the loop stays one counted loop. Over anything else they
are generators of the prelude.
"""

from __future__ import annotations

import itertools
import operator
from typing import Any

from vitrify.staging import attributes, builtin_rules, calls, containers, iteration, kinds, prelude
from vitrify.staging.iteration import Cursor, Pull, StagingIterator, as_cursor, iterate
from vitrify.staging.library import Unsupported
from vitrify.staging.trace import eagerly, throw
from vitrify.staging.values import UNBOUND, MappingView, StagedList, is_opaque


def _iter(iterable: Any, /) -> Any:
    if is_opaque(iterable):
        raise Unsupported
    if kinds.is_instance(iterable) and (method := attributes.special_method(iterable, "__iter__")):
        return calls.apply(method)
    return iterate(iterable)


def _next(iterator: Any, default: Any = UNBOUND, /) -> Any:
    if isinstance(iterator, StagingIterator):
        return iterator.advance(lambda: throw(StopIteration()) if default is UNBOUND else default)
    if kinds.is_instance(iterator) and (method := attributes.special_method(iterator, "__next__")):
        return (
            calls.apply(method)
            if default is UNBOUND
            else calls.apply(prelude.next_or, method, default)
        )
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
    return iteration.subscripts(iterable) if type(iterable) is StagedList else as_cursor(iterable)


def _zip(*iterables: Any, strict: Any = False) -> Any:
    if not iterables:
        return iterate(())
    cursors = [_as_zipped_cursor(iterable) for iterable in iterables]
    if None in cursors or (
        any(isinstance(iterable, Cursor) for iterable in iterables[1:])
        and len(set(map(id, iterables))) < len(iterables)
    ):
        first, *others = (
            cursor or iterate(given) for cursor, given in zip(cursors, iterables, strict=True)
        )
        return calls.apply(prelude.zipped, first, tuple(others), strict)
    counts, getters = zip(*(cursor.take_over("zip()") for cursor in cursors if cursor), strict=True)

    def at_end() -> None:
        calls.apply(prelude.require_equal_lengths, counts, strict)

    shortest = counts[0] if len(counts) == 1 else calls.apply(min, *counts)
    return Cursor(
        shortest,
        lambda index: tuple(get(index) for get in getters),
        None if strict is False else at_end,
    )


def _reversed(sequence: Any, /) -> Any:
    if kinds.is_instance(sequence) and (
        method := attributes.special_method(sequence, "__reversed__")
    ):
        return calls.apply(method)
    if isinstance(sequence, StagingIterator):
        throw(TypeError(f"'{sequence.python_class.__name__}' object is not reversible"))
    if cursor := _as_zipped_cursor(sequence):
        last = calls.apply(operator.sub, cursor.count, 1)
        return Cursor(
            cursor.count, lambda index: cursor.item(calls.apply(operator.sub, last, index))
        )
    if kinds.is_instance(sequence) and not containers.is_sequence(sequence):
        return calls.apply(prelude.iterate_backwards, sequence)
    if (
        containers.is_sequence(sequence)
        or containers.is_mapping(sequence)
        or type(sequence) in (str, MappingView)
    ):
        return Pull(reversed(iteration.materialise(sequence)))
    raise Unsupported


def _islice(iterable: Any, /, *bounds: Any) -> Any:
    if not 1 <= len(bounds) <= 3:
        raise Unsupported
    window = slice(*bounds)
    return calls.apply(prelude.sliced, iterate(iterable), window.start, window.stop, window.step)


def _over_known_items(function: Any) -> builtin_rules.Rule:
    """For the functions that read their iterable in full before they give anything."""

    def combine(iterable: Any, *args: Any, **kwargs: Any) -> Any:
        known_args, known_kwargs = containers.key_of((args, tuple(kwargs.items())))
        listed = iteration.materialise(iterable)
        return Pull(eagerly(function, listed, *known_args, **dict(known_kwargs)))

    return builtin_rules.Rule(combine)


def rules() -> dict[Any, builtin_rules.Rule]:
    direct: dict[Any, Any] = {
        iter: _iter,
        next: _next,
        enumerate: _enumerate,
        zip: _zip,
        reversed: _reversed,
    }
    in_python: dict[Any, Any] = {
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
        itertools.cycle: prelude.cycle,
    }
    known = (
        itertools.combinations,
        itertools.permutations,
        itertools.combinations_with_replacement,
    )
    return {
        itertools.islice: builtin_rules.Rule(_islice),
        **{function: builtin_rules.Rule(rule) for function, rule in direct.items()},
        **{function: builtin_rules.in_python(rule) for function, rule in in_python.items()},
        **{function: _over_known_items(function) for function in known},
    }
