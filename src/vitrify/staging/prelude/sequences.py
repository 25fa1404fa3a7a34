"""The part of the prelude for lists, `heapq`, `bisect` and `deque`.

Each function makes the same comparisons and moves as CPython's own, so ties end up where they do
there.
"""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Number
from operator import index as as_index
from typing import Any

from vitrify.staging.prelude.builtin_loops import chain, make_list

_ABSENT = object()
_SHORT, _LONG = 32, 256  # Moving this many items costs next to nothing, or as much as a call.


def list_extend(items: list[Any], iterable: Any) -> None:
    for item in make_list(iterable) if isinstance(iterable, list) else iterable:
        items.append(item)


def dict_update(entries: dict[Any, Any], pairs: Any) -> None:
    for key, value in pairs:
        entries[key] = value


def set_update(members: set[Any], iterable: Any) -> None:
    for item in iterable:
        members.add(item)


def counter_update(counter: Any, iterable: Any) -> None:
    for item in iterable:
        counter.update((item,))


def up_to(iterator: Any, count: int) -> list[Any]:
    """The items that `np.fromiter` takes. The iterator may be endless."""
    items = []
    if count != 0:
        for item in iterator:
            items.append(item)
            if len(items) == count:
                break
    return items


def list_concatenate(left: list[Any], right: list[Any]) -> list[Any]:
    return make_list(chain(left, right))


def list_repeat(items: list[Any], count: int) -> list[Any]:
    return [item for _ in range(count) for item in items]


def list_slice(items: list[Any], start: Any, stop: Any, step: Any) -> list[Any]:
    return [items[index] for index in slice_indices(len(items), start, stop, step)]


def slice_indices(count: int, start: Any, stop: Any, step: Any) -> range:
    step = 1 if step is None else step
    if step == 0:
        raise ValueError("slice step cannot be zero")
    low, high = (0, count) if step > 0 else (-1, count - 1)
    first, last = (low, high) if step > 0 else (high, low)
    if start is not None:
        first = max(low, min(high, start + count if start < 0 else start))
    if stop is not None:
        last = max(low, min(high, stop + count if stop < 0 else stop))
    return range(first, last, step)


def slice_bound(bound: int, count: int) -> int:
    return max(0, min(count, bound + count if bound < 0 else bound))


def list_delete_slice(items: list[Any], start: Any, stop: Any, step: Any) -> None:
    doomed = slice_indices(len(items), start, stop, step)
    count, stride = len(doomed), abs(doomed.step)
    if count == 0:
        return
    first = doomed[0] if doomed.step > 0 else doomed[-1]
    if count == 1:
        items.pop(first)
        return
    if stride == 1:
        for index in range(first + count, len(items)):
            items[index - count] = items[index]
    else:
        for index in range(first + 1, len(items)):
            gone = min(count, (index - first) // stride + 1)
            if index != first + (gone - 1) * stride:
                items[index - gone] = items[index]
    for _ in range(count):
        items.pop()


def list_set_slice(items: list[Any], start: Any, stop: Any, step: Any, given: Any) -> None:
    new = make_list(given)
    indices = slice_indices(len(items), start, stop, step)
    if len(new) == len(indices):
        for position, item in enumerate(new):
            items[indices.start + position * indices.step] = item
        return
    if indices.step != 1:
        raise ValueError("attempt to assign a sequence to an extended slice of another size")
    count, end, added = len(items), indices.start + len(indices), len(new) - len(indices)
    if added < 0:
        del items[end + added : end]
    else:
        items.extend(new[:added])  # Only to make room.
        for index in range(count - 1, end - 1, -1):
            items[index + added] = items[index]
    for position, item in enumerate(new):
        items[indices.start + position] = item


def random_item(stream: Any, sequence: Any) -> Any:
    if not len(sequence):
        raise IndexError("Cannot choose from an empty sequence")
    return sequence[stream.randrange(len(sequence))]


def shuffle(stream: Any, items: list[Any]) -> None:
    for index in range(len(items) - 1, 0, -1):
        other = stream.randrange(index + 1)
        items[index], items[other] = items[other], items[index]


def list_reverse(items: list[Any]) -> None:
    for index in range(len(items) // 2):
        items[index], items[-1 - index] = items[-1 - index], items[index]


def list_clear(items: list[Any]) -> None:
    for _ in range(len(items)):
        items.pop()


def list_insert(items: list[Any], index: int, item: Any) -> None:
    count = len(items)
    position = slice_bound(index, count)
    items.append(item)
    for later in range(count, position, -1):
        items[later] = items[later - 1]
    items[position] = item


def same(left: Any, right: Any) -> Any:
    """How containers compare their items. Staging has a rule for it, for the sake of NaN."""
    return left is right or left == right


def sequences_equal(left: Any, right: Any) -> bool:
    if len(left) != len(right):
        return False
    return all(same(a, b) for a, b in zip(left, right))  # noqa: B905


def has_at_end(sequence: Any, part: Any, is_last: bool) -> bool:
    start = len(sequence) - len(part) if is_last else 0
    return start >= 0 and sequences_equal(sequence[start : start + len(part)], part)


def pairs_equal(pairs: Any) -> bool:
    return all(same(a, b) for a, b in pairs)


def sequence_contains(sequence: Any, wanted: Any) -> bool:
    return any(same(item, wanted) for item in sequence)


def sorted_contains(members: Any, wanted: Any) -> bool:
    place = insertion_point(False, members, wanted, 0, None, None)
    return place < len(members) and bool(members[place] == wanted)


def sequence_holds(sequence: Any, wanted: Any) -> bool:
    return any(item is wanted or item == wanted for item in sequence)


def sequence_order(compare: Any, left: Any, right: Any) -> Any:
    for a, b in zip(left, right):  # noqa: B905
        if a != b:
            return compare(a, b)
    return compare(len(left), len(right))


def list_index(items: Any, wanted: Any, start: Any = 0, stop: Any = _ABSENT) -> int:
    count = len(items)
    last = count if stop is _ABSENT else slice_bound(as_index(stop), count)
    for index in range(slice_bound(as_index(start), count), last):
        if same(items[index], wanted):
            return index
    raise ValueError(f"{wanted!r} is not in list")


def list_count(items: Any, wanted: Any) -> int:
    return sum(1 for item in items if same(item, wanted))


def list_remove(items: list[Any], wanted: Any) -> None:
    items.pop(list_index(items, wanted))


def list_sort(items: list[Any], *, key: Any = None, reverse: Any = False) -> None:
    for index, item in enumerate(sorted(items, key=key, reverse=reverse)):
        items[index] = item


def list_of_elements(vector: Any) -> list[Any]:
    return [element.item() for element in vector]


def each(function: Any, items: list[Any]) -> list[Any]:
    return [function(item) for item in items]


def picked(items: list[Any], indices: Any) -> list[Any]:
    return [items[index] for index in indices]


def runs_of_length(take: Any, total: int, length: int, count: int) -> list[Any]:
    return [take(i * length, min(length, total - i * length)) for i in range(count)]


def runs_of_lengths(take: Any, total: int, lengths: list[int]) -> list[Any]:
    runs, start = [], 0
    for length in lengths:
        if length < 0 or start + length > total:
            break
        runs.append(take(start, length))
        start += length
    if len(runs) != len(lengths) or start != total:
        raise RuntimeError("the lengths of the pieces must add up to the size that is split")
    return runs


def look_up(entries: tuple[tuple[Any, Any], ...], wanted: Any) -> Any:
    for key, value in entries:
        if key == wanted:
            return value
    raise KeyError(wanted)


def _raise_towards(heap: list[Any], top: int, position: int, item: Any) -> None:
    while position > top:
        parent = (position - 1) // 2
        if not item < heap[parent]:
            break
        heap[position] = heap[parent]
        position = parent
    heap[position] = item


def _refill(heap: list[Any], top: int, item: Any) -> None:
    """Move the smaller child up, all the way to a leaf, and let the item rise from there."""
    position = top
    while (child := 2 * position + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[position] = heap[child]
        position = child
    _raise_towards(heap, top, position, item)


def heappush(heap: list[Any], item: Any) -> None:
    heap.append(item)
    _raise_towards(heap, 0, len(heap) - 1, item)


def heapreplace(heap: list[Any], item: Any) -> Any:
    smallest = heap[0]
    _refill(heap, 0, item)
    return smallest


def heappop(heap: list[Any]) -> Any:
    last = heap.pop()
    return heapreplace(heap, last) if heap else last


def heappushpop(heap: list[Any], item: Any) -> Any:
    return heapreplace(heap, item) if heap and heap[0] < item else item


def heapify(heap: list[Any]) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _refill(heap, top, heap[top])


def insertion_point(
    to_the_right: bool, items: Any, item: Any, low: int, high: Any, key: Any
) -> int:
    low, high = as_index(low), -1 if high is None else as_index(high)
    if low < 0:
        raise ValueError("lo must be non-negative")
    if high == -1:
        high = len(items)
    while low < high:
        middle = (low + high) // 2
        found = items[middle] if key is None else key(items[middle])
        if not item < found if to_the_right else found < item:
            low = middle + 1
        else:
            high = middle
    return low


def insert_sorted(to_the_right: bool, items: Any, item: Any, low: int, high: Any, key: Any) -> None:
    wanted = item if key is None else key(item)
    items.insert(insertion_point(to_the_right, items, wanted, low, high, key), item)


def _is_of_numbers(item: Any) -> bool:
    parts = item if isinstance(item, tuple) else (item,)
    return all(isinstance(part, Number) for part in parts)


def _take_first(items: list[Any], others: list[Any]) -> Any:
    """Only a list of numbers is quick to shorten there. Any other gives half to the empty one."""
    first = items.pop(0)
    if not _is_of_numbers(first) and len(items) > _LONG:
        half = len(items) // 2
        for index in range(half - 1, -1, -1):
            others.append(items[index])
        for index in range(half, len(items)):
            items[index - half] = items[index]
        for _ in range(half):
            items.pop()
    return first


class Deque:
    """Stands for a `collections.deque`. Any use that is not here makes it a real one.

    A list is quick to shorten at either end, but to lengthen only at the back. So what is added to
    the left of many items goes into `_front`, in reverse.
    """

    def __init__(self, iterable: Any, maxlen: int | None) -> None:
        self._front: list[Any] = []
        self._items: list[Any] = []
        self._maxlen, self._changes = maxlen, 0
        if maxlen is not None and maxlen < 0:
            raise ValueError("maxlen must be non-negative")
        self.extend(iterable)

    @property
    def maxlen(self) -> int | None:
        return self._maxlen

    def append(self, item: Any, /) -> None:
        self._items.append(item)
        self._changes += 1
        if self._maxlen is not None and len(self) > self._maxlen:
            self.popleft()

    def appendleft(self, item: Any, /) -> None:
        if self._front or len(self._items) > _SHORT:
            self._front.append(item)
        else:
            self._items.insert(0, item)
        self._changes += 1
        if self._maxlen is not None and len(self) > self._maxlen:
            self.pop()

    def extend(self, iterable: Any, /) -> None:
        for item in make_list(self) if iterable is self else iterable:
            self.append(item)

    def extendleft(self, iterable: Any, /) -> None:
        for item in make_list(self) if iterable is self else iterable:
            self.appendleft(item)

    def reverse(self) -> None:
        self._changes += 1
        self.as_list().reverse()

    def rotate(self, steps: int = 1, /) -> None:
        steps, count = as_index(steps), len(self)
        if count > 1:
            self._changes += 1
            if 2 * (steps % count) < count:
                for _ in range(steps % count):
                    self.appendleft(self.pop())
            else:
                for _ in range(-steps % count):
                    self.append(self.popleft())

    def pop(self) -> Any:
        self._changes += 1
        if self._front and not self._items:
            return _take_first(self._front, self._items)
        return self._items.pop()

    def popleft(self) -> Any:
        self._changes += 1
        return self._front.pop() if self._front else _take_first(self._items, self._front)

    def clear(self) -> None:
        self._changes += 1
        self._front.clear()
        self._items.clear()

    def __len__(self) -> int:
        return len(self._front) + len(self._items)

    def __getitem__(self, index: int) -> Any:
        index = as_index(index)
        if not self._front:
            return self._items[index]
        index = self._past_front(index)
        return self._front[-1 - index] if index < 0 else self._items[index]

    def __setitem__(self, index: int, item: Any) -> None:
        index = as_index(index)
        if not self._front:
            self._items[index] = item
        elif (index := self._past_front(index)) < 0:
            self._front[-1 - index] = item
        else:
            self._items[index] = item

    def __iter__(self) -> Iterator[Any]:
        changes = self._changes
        for item in chain(reversed(self._front), self._items):
            yield item
            if self._changes != changes:
                raise RuntimeError("deque mutated during iteration")

    def _past_front(self, index: int) -> int:
        return index + len(self._items) if index < 0 else index - len(self._front)

    def as_list(self) -> list[Any]:
        """Moves all the items into one list."""
        if self._front:
            self._items.reverse()
            self._items.extend(self._front)
            self._items.reverse()
            self._front.clear()
        return self._items

    def __contains__(self, wanted: Any) -> bool:
        return any(wanted in (item,) for item in reversed(self._front)) or wanted in self._items
