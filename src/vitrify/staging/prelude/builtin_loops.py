"""Builtins that loop or call back, in ordinary Python, so that staging them stages their loops.

These functions are rewritten like the user's, but their lines appear in no message and what they
read from this module is not guarded. Each must do just what its builtin does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ContextDecorator
from itertools import count
from typing import Any

from vitrify.signature.markers import END


class GeneratedManager(ContextDecorator):
    """Stands for what a `contextlib.contextmanager` function gives. `contexts` runs it."""

    def __init__(self, func: Any, args: Any, keywords: Any) -> None:
        self.func, self.args, self.keywords, self.leave = func, args, keywords, None

    def _recreate_cm(self) -> GeneratedManager:
        return GeneratedManager(self.func, self.args, self.keywords)


class Recorder:
    """Stands for an object that is only told things, in a call that is being rehearsed."""

    def __init__(self, methods: tuple[str, ...]) -> None:
        self._methods = methods

    def __getattr__(self, name: str) -> Any:
        if name not in self._methods:
            raise AttributeError(name)
        return lambda *args: None


def make_list(iterable: Any = ()) -> list[Any]:
    items = []
    for item in iterable:
        items.append(item)
    return items


def make_dict(pairs: Any, more_pairs: Any) -> dict[Any, Any]:
    return {key: value for group in (pairs, more_pairs) for key, value in group}


def dict_from_keys(keys: Any, value: Any = None, /) -> dict[Any, Any]:
    return {key: value for key in keys}  # noqa: C420


def set_each(mapping: Any, entries: Any) -> None:
    for key, value in entries.items():
        mapping[key] = value


def make_set(iterable: Any) -> set[Any]:
    return {item for item in iterable}  # noqa: C416


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def call_method(name: str, args: Any, kwargs: Any, owner: Any) -> Any:
    return getattr(owner, name)(*args, **dict(kwargs))


def attribute_or(owner: Any, name: str, default: Any) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError:
        return default


def is_instance_of_any(thing: Any, classes: tuple[Any, ...]) -> bool:
    return any(isinstance(thing, cls) for cls in classes)


def get_items(keys: tuple[Any, ...], owner: Any) -> Any:
    found = [owner[key] for key in keys]
    return found[0] if len(keys) == 1 else tuple(found)


def get_attributes(paths: tuple[str, ...], owner: Any) -> Any:
    found = [reduce(getattr, path.split("."), owner) for path in paths]
    return found[0] if len(paths) == 1 else tuple(found)


def range_length(start: int, stop: int, step: int) -> int:
    if step == 1:
        return max(0, stop - start)
    return max(0, (stop - start + step - (1 if step > 0 else -1)) // step)


def range_position(index: int, count: int) -> int:
    if not -count <= index < count:
        raise IndexError("range object index out of range")
    return index + count if index < 0 else index


def is_between(start: int, value: int, stop: int) -> bool:
    return start <= value < stop


def iterate_by_index(sequence: Any) -> Iterator[Any]:
    index = 0
    while index < len(sequence):
        item = sequence[index]
        index += 1
        yield item


def iterate_backwards(sequence: Any) -> Iterator[Any]:
    for index in range(len(sequence) - 1, -1, -1):
        yield sequence[index]


def iterate_by_next(iterator: Any) -> Iterator[Any]:
    while (item := next(iterator, END)) is not END:
        yield item


def iterate_with_bar(items: Any, move: Any, *bar: Any) -> Iterator[Any]:
    for item in items:
        move(*bar)
        yield item
    move(*bar)


def iterate_by_subscript(sequence: Any) -> Iterator[Any]:
    for index in count():
        try:
            item = sequence[index]
        except (IndexError, StopIteration):
            return
        yield item


def iterate_either(is_first_option: bool, choice: Any) -> Iterator[Any]:
    # Each arm knows more about the choice than the function did.
    if is_first_option:
        yield from choice
    else:
        yield from choice


def next_or(method: Callable[[], Any], default: Any) -> Any:
    try:
        return method()
    except StopIteration:
        return default


def first_item(iterator: Any, default: Any = END) -> Any:
    for item in iterator:
        return item
    if default is END:
        raise StopIteration
    return default


def product_of(iterable: Any, /, *, start: Any = 1) -> Any:
    for item in iterable:
        start = start * item
    return start


def any_true(iterable: Any, /) -> bool:
    for item in iterable:  # noqa: SIM110
        if item:
            return True
    return False


def all_true(iterable: Any, /) -> bool:
    for item in iterable:  # noqa: SIM110
        if not item:
            return False
    return True


def extreme(name: str, iterable: Any, key: Any = None, default: Any = END) -> Any:
    best = best_key = END
    for item in iterable:
        item_key = item if key is None else key(item)
        if best_key is END or (item_key > best_key if name == "max" else item_key < best_key):
            best, best_key = item, item_key
    if best is not END:
        return best
    if default is END:
        raise ValueError(f"{name}() iterable argument is empty")
    return default


def reduce(function: Any, iterable: Any, initial: Any = END, /) -> Any:
    for item in iterable:
        initial = item if initial is END else function(initial, item)
    if initial is END:
        raise TypeError("reduce() of empty iterable with no initial value")
    return initial


def numbered(iterator: Any, start: int) -> Iterator[Any]:
    for item in iterator:
        yield start, item
        start += 1


def zipped(first: Any, others: tuple[Any, ...], strict: bool) -> Iterator[Any]:
    for head in first:
        row = (head,)
        for other in others:
            item = next(other, END)
            if item is END:
                if strict:
                    raise ValueError("zip() arguments have different lengths")
                return
            row = (*row, item)  # type: ignore[assignment]
        yield row
    for other in others if strict else ():
        if next(other, END) is not END:
            raise ValueError("zip() arguments have different lengths")


def require_equal_lengths(counts: tuple[int, ...], strict: bool) -> None:
    for other in counts[1:] if strict else ():
        if other != counts[0]:
            raise ValueError("zip() arguments have different lengths")


# The generators that call a function of the user's.
APPLYING = frozenset({"starmap", "filtered", "accumulate", "take_while", "drop_while"})


def mapped(function: Any, first: Any, /, *others: Any) -> Iterator[Any]:
    return starmap(function, zip(first, *others))  # noqa: B905


def starmap(function: Any, rows: Any, /) -> Iterator[Any]:
    for row in rows:
        yield function(*row)


def filtered(predicate: Any, iterable: Any, /) -> Iterator[Any]:
    for item in iterable:
        if item if predicate is None else predicate(item):
            yield item


def chain(*iterables: Any) -> Iterator[Any]:
    return chain_from(iterables)


def chain_from(iterables: Any, /) -> Iterator[Any]:
    for iterable in iterables:
        yield from iterable


def sliced(iterator: Any, start: Any, stop: Any, step: Any) -> Iterator[Any]:
    start, step = 0 if start is None else start, 1 if step is None else step
    if start < 0 or step < 1 or (stop is not None and stop < 0):
        raise ValueError("islice() takes None or non-negative integers, and a positive step")
    if stop is not None and max(start, stop) == 0:
        return
    for index, item in numbered(iterator, 0):
        if index >= start and (index - start) % step == 0 and (stop is None or index < stop):
            yield item
        if stop is not None and index + 1 >= max(start, stop):
            return


def take_while(predicate: Any, iterable: Any, /) -> Iterator[Any]:
    for item in iterable:
        if not predicate(item):
            return
        yield item


def drop_while(predicate: Any, iterable: Any, /) -> Iterator[Any]:
    dropping = True
    for item in iterable:
        if dropping and not predicate(item):
            dropping = False
        if not dropping:
            yield item


def accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    running = END if initial is None else initial
    if initial is not None:
        yield initial
    for item in iterable:
        if running is END:
            running = item
        else:
            running = running + item if func is None else func(running, item)
        yield running


def pairwise(iterable: Any, /) -> Iterator[Any]:
    previous = END
    for item in iterable:
        if previous is not END:
            yield previous, item
        previous = item


def cond(pred: Any, true_fn: Any, false_fn: Any, operands: Any = ()) -> Any:
    return true_fn(*operands) if pred else false_fn(*operands)


def while_loop(cond_fn: Any, body_fn: Any, carried_inputs: Any) -> Any:
    carried = tuple(carried_inputs)
    while cond_fn(*carried):
        carried = tuple(body_fn(*carried))
    return carried
