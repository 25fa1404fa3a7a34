"""`iter`, `next`, `enumerate`, `zip`, `reversed` and `itertools`.

Over cursors these give cursors, so that the loop stays one counted loop. Over anything else they
are generators of the prelude.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from vitrify.signature.markers import DEAD, END, UNBOUND
from vitrify.signature.objects import is_tuple
from vitrify.staging.containers import growth, plain
from vitrify.staging.containers.lists import StagedList
from vitrify.staging.core import demands, kinds
from vitrify.staging.core.choices import narrow
from vitrify.staging.core.demands import concrete
from vitrify.staging.core.emission import check_or_refuse
from vitrify.staging.core.exceptions import Exceptions, eagerly, throw, would_leave_generator
from vitrify.staging.core.library import Unsupported
from vitrify.staging.core.seams import Rule, apply, in_python
from vitrify.staging.core.trace import current, state
from vitrify.staging.core.values import Choice, MappingView, Span, is_numeric, is_opaque
from vitrify.staging.prelude import builtin_loops, itertool_loops
from vitrify.staging.python import attributes, foreign_calls, iteration
from vitrify.staging.python.iteration import as_cursor, iterate
from vitrify.staging.python.iterators import (
    FIRST_ITEM,
    STEPPED,
    Cursor,
    Endless,
    Generator,
    Pull,
    StagingIterator,
)
from vitrify.staging.python.try_blocks import refuse_stop
from vitrify.staging.regions import branches

_DEEPEST_NEST = 4


def _is_collection(thing: Any) -> bool:
    return thing is DEAD or kinds.is_container(thing) or type(thing) is MappingView


def _iter(iterable: Any, /) -> Any:
    if type(iterable) is Choice and not all(map(_is_collection, iterable.options)):
        return branches.for_each_option(iterable, lambda option: apply(iter, option))
    if is_opaque(iterable):
        raise Unsupported
    if kinds.is_instance(iterable) and (method := attributes.special_method(iterable, "__iter__")):
        return apply(method)
    return iterate(iterable)


def _next(iterator: Any, default: Any = UNBOUND, /) -> Any:
    if default is UNBOUND and would_leave_generator():
        item = apply(next, iterator, END)
        return branches.branch(apply(operator.is_, item, END), refuse_stop, lambda: narrow(item))
    state(Exceptions).may_stop |= default is UNBOUND
    if type(iterator) is Generator and FIRST_ITEM.is_staged(current().place.site):
        return apply(builtin_loops.first_item, iterator, *([] if default is UNBOUND else [default]))
    if isinstance(iterator, StagingIterator):
        return iterator.advance(lambda: throw(StopIteration()) if default is UNBOUND else default)
    if kinds.is_instance(iterator) and (method := attributes.special_method(iterator, "__next__")):
        if default is UNBOUND:
            return apply(method)
        return apply(builtin_loops.next_or, method, default)
    raise Unsupported


def _enumerate(iterable: Any, start: Any = 0) -> Any:
    first = apply(operator.index, start)
    cursor = as_cursor(iterable)
    if cursor is None:
        return apply(builtin_loops.numbered, iterate(iterable), first)
    count, item = cursor.take_over("enumerate()")

    def numbered(index: Any) -> Any:
        is_plain = type(first) is int and not first
        return index if is_plain else apply(operator.add, index, first), item(index)

    return Cursor(count, numbered, cursor.at_end)


def _as_zipped_cursor(iterable: Any) -> Cursor | None:
    iterable = plain.without_deque(iterable)
    if type(iterable) is not StagedList:
        return as_cursor(iterable)
    cursor = iteration.subscripts(iterable)

    def require_same_length() -> None:
        check_or_refuse(
            apply(operator.eq, apply(len, iterable), cursor.count),
            "This list changed its length during a loop over zip() of it.",
            "Loop over a copy, or by index with `while`.",
        )

    cursor.at_end = require_same_length
    return cursor


def _stepped(iterable: Any) -> Any:
    """An iterator that any region may advance, if it is that of an opaque object."""
    return (
        foreign_calls.call_on_host(iter, (iterable,), {})
        if is_opaque(iterable)
        else iterate(iterable)
    )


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
        endings.append(lambda: apply(builtin_loops.require_equal_lengths, counts, strict))

    def at_end() -> None:
        for ending in endings:
            ending()

    def row(index: Any) -> tuple[Any, ...]:
        return tuple(get(index) for get in getters)

    shortest = counts[0] if len(counts) == 1 else apply(min, *counts)
    return Cursor(shortest, row, at_end if endings else None)


def _zip_in_steps(iterators: list[Any], strict: Any) -> Any:
    """Over iterators of known length it is a `Pull`, so a staged jump may end a loop over it."""
    cursors = [iterator for iterator in iterators if type(iterator) is Cursor]
    is_known = all(type(iterator) in (Pull, Cursor) for iterator in iterators) and all(
        type(cursor.count) is int
        and type(cursor.position.cell_contents) is int
        and not cursor.is_stepped
        for cursor in cursors
    )
    if not is_known and strict is False and (led := _led_by_generator(iterators)):
        return led
    if not is_known or type(strict) is not bool or len(set(cursors)) < len(cursors):
        return apply(builtin_loops.zipped, iterators[0], tuple(iterators[1:]), strict)
    pulls = [_as_pull(iterator) for iterator in iterators]
    rows = zip(*(pull.source for pull in pulls), strict=strict)
    return Pull(iteration.eager_items(rows), pulls)


def _led_by_generator(iterators: list[Any]) -> Any:
    """A generator that is not first can still be the loop, if any region may advance the others."""
    site = current().place.site
    leaders = [i for i, each in enumerate(iterators) if type(each) not in (Cursor, Endless)]
    if len(leaders) != 1 or not leaders[0] or STEPPED.is_staged(site):
        return None
    (at,) = leaders
    if type(leader := iterators[at]) is not Generator:
        return None
    before, after = tuple(iterators[:at]), tuple(iterators[at + 1 :])
    rows = apply(itertool_loops.zipped_around, before, leader, after)
    leader.remedy = rows.remedy = site
    return rows


def _as_pull(iterator: Pull | Cursor) -> Pull:
    if isinstance(iterator, Pull):
        return iterator
    count, item = iterator.take_over("zip()")
    return Pull(map(item, range(count)))


def _reversed(sequence: Any, /) -> Any:
    sequence = plain.without_deque(sequence)
    if type(sequence) is Choice and iteration.common_keys(sequence) is not None:
        return Pull(reversed(iteration.materialise(iterate(sequence))))
    if type(sequence) is Choice:
        listed = sequence if _has_subscripts(sequence) else apply(list, sequence)
        return apply(builtin_loops.iterate_backwards, listed)
    is_instance = kinds.is_instance(sequence)
    if is_instance and (method := attributes.special_method(sequence, "__reversed__")):
        return apply(method)
    if isinstance(sequence, StagingIterator):
        throw(TypeError(f"'{sequence.python_class.__name__}' object is not reversible"))
    if not is_opaque(sequence) and (cursor := _as_zipped_cursor(sequence)):
        return _backwards(cursor, sequence)
    if type(sequence) is list:  # An item may be replaced before its turn.
        if not kinds.is_outside(sequence):
            return Pull(reversed(sequence))
        indices = reversed(range(len(plain.items_of(sequence))))
        return Pull(apply(operator.getitem, sequence, index) for index in indices)
    if is_tuple(sequence) or kinds.is_mapping(sequence) or type(sequence) in (str, MappingView):
        return Pull(reversed(iteration.materialise(sequence)))
    if is_instance:
        return apply(builtin_loops.iterate_backwards, sequence)
    raise Unsupported


def _backwards(cursor: Cursor, sequence: Any) -> Cursor:
    last = apply(operator.sub, cursor.count, 1)

    def item(steps: Any) -> Any:
        index = apply(operator.sub, last, steps)
        if type(sequence) is StagedList:
            check_or_refuse(
                apply(operator.lt, index, sequence.length()),
                "This list lost items that a loop over reversed() of it had yet to reach.",
                "Loop over a copy, or leave the loop with `break`.",
            )
        return cursor.item(index)

    return Cursor(cursor.count, item)


def _islice(iterable: Any, /, *bounds: Any) -> Any:
    if not 1 <= len(bounds) <= 3:
        raise Unsupported
    window = slice(*bounds)
    return apply(builtin_loops.sliced, iterate(iterable), window.start, window.stop, window.step)


def _over_known_items(function: Any) -> Rule:
    """For the functions that read their iterable in full before they give anything."""

    def combine(iterable: Any, *args: Any, **kwargs: Any) -> Any:
        known_args, known_kwargs = demands.key_of((args, tuple(kwargs.items())))
        listed = iteration.materialise(iterable)
        return Pull(eagerly(function, listed, *known_args, **dict(known_kwargs)))

    return Rule(combine)


def _index_tuples(function: Any, loops: Any) -> Rule:
    """`combinations` and the like. Of a range, an array or a staged list, they are nested loops."""
    unrolled = _over_known_items(function).function

    def combine(iterable: Any, r: Any = None) -> Any:
        is_counted = type(iterable) in (range, Span, StagedList) or is_numeric(iterable)
        is_led = not STEPPED.is_staged(current().place.site)
        if not (is_counted and is_led and type(r) is int and 0 < r <= _DEEPEST_NEST):
            return unrolled(iterable, r)
        site = current().place.site
        rows = apply(loops, _pool(iterable), r)
        rows.remedy = site
        return rows

    return Rule(combine)


def _pool(iterable: Any) -> Any:
    """The items as they are now, to be gone through many times."""
    if type(iterable) in (range, Span):
        return iterable
    is_long = is_numeric(iterable) or type(iterable) is StagedList
    return apply(list if is_long else tuple, iterable)


def _product(*iterables: Any, repeat: Any = 1) -> Any:
    trace, pools = current(), []
    place, times = trace.place, concrete(repeat)
    if times < 0:
        throw(ValueError("repeat argument cannot be negative"))
    for number, iterable in enumerate(iterables):
        trace.place = replace(place, site=(place.site, number))  # Each has its own type.
        pools.append(_pool(iterable))
    trace.place = place
    return apply(itertool_loops.rows_after, (), tuple(pools) * times)


def _count(start: Any = 0, step: Any = 1) -> Any:
    return Endless(start, lambda value: (value, apply(operator.add, value, step)))


def _repeat(object: Any, times: Any = UNBOUND) -> Any:
    if times is UNBOUND:
        return Endless(None, lambda _: (object, None))
    return Cursor(apply(len, apply(range, times)), lambda _: object)


def _cycle(iterable: Any, /) -> Any:
    if type(iterable) not in (list, tuple, str) or not (items := iteration.materialise(iterable)):
        return apply(itertool_loops.cycle, iterate(iterable))
    fixed = tuple(items)

    def step(position: Any) -> tuple[Any, Any]:
        following = apply(operator.mod, apply(operator.add, position, 1), len(fixed))
        return apply(operator.getitem, fixed, position), following

    return Endless(0, step)


def _has_subscripts(thing: Any) -> bool:
    if type(thing) is Choice:
        return all(option is DEAD or _has_subscripts(option) for option in thing.options)
    is_counted = type(thing) in (range, Span, StagedList) or is_numeric(thing)
    return is_counted or kinds.is_sequence(thing)


def _may_have_effects(iterable: Any) -> bool:
    """Whether taking an item from this could be seen."""
    is_foreign = is_opaque(iterable) or kinds.is_instance(iterable)
    return isinstance(iterable, StagingIterator) or (is_foreign and not is_tuple(iterable))


def _zip_longest(*given: Any, fillvalue: Any = None) -> Any:
    if not any(map(_may_have_effects, given)):
        columns = tuple(each if _has_subscripts(each) else apply(tuple, each) for each in given)
        return apply(itertool_loops.padded_rows, columns, fillvalue)
    iterators = tuple(_as_zipped_cursor(each) or _stepped(each) for each in given)
    return apply(itertool_loops.zip_longest, iterators, fillvalue)


def _over_either(rule: Callable[..., Any]) -> Rule:
    """For what makes an iterator, which cannot come out of a branch over a `Choice`."""

    @functools.wraps(rule)
    def staged(*args: Any, **kwargs: Any) -> Any:
        args = tuple(map(narrow, args))
        unlike = (a for a in args if type(a) is Choice and iteration.common_keys(a) is None)
        options = (option for choice in unlike for option in choice.options)
        growth.stage_all(option for option in options if type(option) is list)
        return rule(*args, **kwargs)

    return Rule(staged, splits=0)


def _sequence_items(sequence: Any, /) -> Any:
    """`Sequence.__iter__`, whose own code yields inside a `try`."""
    count = concrete(apply(len, sequence))
    return Pull(apply(operator.getitem, sequence, i) for i in range(count))


def rules() -> dict[Any, Rule]:
    direct: dict[Any, Any] = {
        next: _next,
        itertools.count: _count,
        itertools.repeat: _repeat,
        Sequence.__iter__: _sequence_items,
    }
    generators: dict[Any, Any] = {
        map: builtin_loops.mapped,
        filter: builtin_loops.filtered,
        itertools.chain: builtin_loops.chain,
        itertools.starmap: builtin_loops.starmap,
        itertools.accumulate: builtin_loops.accumulate,
        itertools.pairwise: builtin_loops.pairwise,
        itertools.takewhile: builtin_loops.take_while,
        itertools.dropwhile: builtin_loops.drop_while,
        "chain.from_iterable": builtin_loops.chain_from,
        itertools.compress: itertool_loops.compress,
        itertools.filterfalse: itertool_loops.filter_false,
    }
    nests = {
        itertools.combinations: itertool_loops.combinations,
        itertools.permutations: itertool_loops.permutations,
        itertools.combinations_with_replacement: itertool_loops.combinations_with_replacement,
    }
    over_choices: dict[Any, Any] = {
        enumerate: _enumerate,
        zip: _zip,
        itertools.cycle: _cycle,
        reversed: _reversed,
        itertools.islice: _islice,
        itertools.product: _product,
        itertools.zip_longest: _zip_longest,
    }
    return {
        iter: Rule(_iter, splits=0),
        **{function: Rule(rule) for function, rule in direct.items()},
        **{function: in_python(rule) for function, rule in generators.items()},
        **{function: _over_either(rule) for function, rule in over_choices.items()},
        **{function: _index_tuples(function, loops) for function, loops in nests.items()},
    }
