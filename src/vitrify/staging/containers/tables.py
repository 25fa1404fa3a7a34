"""Dicts and sets whose keys the program decides.

Keys and values lie in staged lists, in the order in which they came, and a hash table gives each
key's position. Where keys are ever removed, a further list numbers the entries, with a negative
number for each that is gone. The gaps are closed when they outnumber the rest.

A plain dict or set becomes a table as a list does, by a restart. It is a real one from its birth if
its entries fit no columns, or if Python could see an order of a set that adding its keys again
would not give.
"""

from __future__ import annotations

import functools
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from vitrify import ops
from vitrify.ir import INT, Constant, Value
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.tables import table_type
from vitrify.signature.builders import dict_of, set_of
from vitrify.signature.markers import UNBOUND
from vitrify.signature.templates import Fixed, Template, call_of
from vitrify.staging.containers import growth, keys, lists
from vitrify.staging.containers.item_shapes import ItemShape, Nesting, item_shape
from vitrify.staging.containers.lists import StagedList
from vitrify.staging.core import heap, kinds, seams
from vitrify.staging.core.demands import key_of, on_behalf_of
from vitrify.staging.core.emission import check_or_refuse, compute, emit, emit_all
from vitrify.staging.core.facts import Rung
from vitrify.staging.core.heap import ContainerSites
from vitrify.staging.core.ladders import STORAGE, Ladder, restart
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.protocols import Escape, Record, Site, StagedContainer, SymbolicIterator
from vitrify.staging.core.seams import Rule, apply
from vitrify.staging.core.trace import current, state
from vitrify.staging.core.values import (
    Choice,
    Encoded,
    MappingView,
    Staged,
    is_number,
    is_opaque,
    options_in,
)
from vitrify.staging.outside import host_calls
from vitrify.staging.prelude import mappings
from vitrify.staging.regions import loops
from vitrify.staging.regions.branches import branch, for_each_combination

CLASSES = (dict, defaultdict, set)
# By site. STAGED: keys are removed.
_REMOVALS = Ladder("removals")
_KEYS, _VALUES = "keys", "values"
_SHORT_LOOP, _FEW_GAPS = 32, 16


def _parts(cls: type) -> list[str]:
    return [_KEYS] if cls is set else [_KEYS, _VALUES]


def is_staged_at(site: Site, cls: type) -> bool:
    return may_be_staged(site) and all(growth.shape_at((site, part)) for part in _parts(cls))


def may_be_staged(site: Site, at_last: bool = False) -> bool:
    """`at_last`: the keys have turned out not to be known."""
    subjects = [(site, _KEYS), (site, _VALUES)]
    for subject in subjects * at_last:
        if STORAGE.is_known(subject):
            STORAGE.climb(subject, Rung.STAGED)
    is_barred = any(STORAGE.rung(subject) in (Rung.KNOWN, Rung.HOST) for subject in subjects)
    return not (is_barred or STORAGE.is_on_host(site))


def _learn(
    sites: frozenset[Site], cls: type, entries: Sequence[tuple[Any, Any]], at_last: bool
) -> None:
    """Restart with tables from these sites that hold these entries too, if there can be such."""
    if not (sites and entries and all(may_be_staged(site, at_last) for site in sites)):
        return
    shapes = {}
    for part, items in zip(_parts(cls), zip(*entries, strict=True), strict=False):
        own = frozenset((site, part) for site in sites)
        if part == _VALUES and list in map(kinds.class_of, items):
            growth.let_rows_grow(own, at_last=True)
        nesting = Nesting.LISTS if growth.may_nest(own) is Nesting.LISTS else Nesting.NONE
        shape = item_shape(items, next(filter(None, map(growth.shape_at, own)), None), nesting)
        if shape is None or (part == _KEYS and not keys.word_types(shape)):
            return
        shapes[own] = shape
    for own, shape in shapes.items():
        growth.set_shape(own, shape)
    restart()


def known_key(container: Any, key: Any, value: Any = UNBOUND) -> Any:
    """For a plain dict or set. Where data decides the key, it restarts or raises `Unsupported`.

    With a `value`, the key is to be added. `ANY_VALUE` stands for what the dict's factory makes.
    """
    allocation = heap.allocation_of(container)

    def make_staged(at_last: bool) -> None:
        if allocation and type(container) in CLASSES and keys.runs_no_code(key):
            held = dict.fromkeys(container) if type(container) is set else container
            added = [] if value is UNBOUND else [(key, value)]
            if value is ANY_VALUE:
                added = [(key, apply(container.default_factory))]
            _learn(allocation.sites, type(container), [*held.items(), *added], at_last)

    if is_open(key) and allocation and not container and value is UNBOUND and _is_hashable(key):
        return _NO_KEY  # Whatever adds a key will restart.
    if _is_data(key) and is_in_long_loop():
        make_staged(at_last=False)
    try:
        with on_behalf_of(container if value is not UNBOUND else None):
            return key_of(key)
    except Unsupported:
        make_staged(at_last=True)
        raise


_NO_KEY, ANY_VALUE = object(), object()


def _is_hashable(key: Any) -> bool:
    shape = item_shape([key])
    return bool(shape and keys.word_types(shape)) and keys.runs_no_code(key)


def is_in_long_loop() -> bool:
    """One that is best not unrolled."""
    trace = current()
    if growth.is_for_export():
        return False
    trips = 1
    for scope in (scope for scope in trace.scopes if scope.loop is not None):
        bounds = [each.value for each in scope.bounds if isinstance(each, Constant)]
        trips *= len(range(*bounds)[: _SHORT_LOOP + 1]) if len(bounds) == 3 else _SHORT_LOOP + 1
    return trips > _SHORT_LOOP


def display_key(key: Any) -> Any:
    """Raises `Unsupported` for one that is better not made known, or cannot be."""
    is_wanted = is_in_long_loop() or is_staged_at((current().place.site, 0), set)
    if is_wanted and _is_data(key) and could_hold((current().place.site, 0), [key]):
        raise Unsupported
    return key_of(key)


def could_hold(site: Site, given: Sequence[Any]) -> bool:
    has_words = bool(keys.word_types(item_shape(given))) and keys.runs_no_code(tuple(given))
    return has_words and may_be_staged(site)


def _is_data(key: Any) -> bool:
    """A string that Python has made, as from a counter, may be known if the loop is unrolled."""
    return is_open(key) and not any(map(is_opaque, kinds.leaves(key)))


def is_open(key: Any) -> bool:
    return any(isinstance(leaf, Staged | Choice | Encoded) for leaf in kinds.leaves(key))


def with_shapes(cls: type, site: Site, *shapes: ItemShape | None) -> StagedTable | None:
    """An empty one, unless an earlier trace has given up on it."""
    for part, shape in zip(_parts(cls), filter(None, shapes), strict=False):
        if growth.shape_at((site, part)) is None:
            growth.set_shape([(site, part)], shape)
    return make(cls, site) if is_staged_at(site, cls) else None


def make(cls: type, site: Site, contents: Any = (), factory: Any = None) -> StagedTable:
    """One whose site has no shapes yet stays empty until a key is added, which restarts."""

    def new_list(part: str) -> StagedList | None:
        shape = growth.shape_at((site, part)) if is_staged_at(site, cls) else None
        return lists.make((), shape, (site, part)) if shape else None

    listed = new_list(_KEYS)
    words = listed and keys.word_types(listed.shape)
    numbers = lists.make((), ItemShape(None, (INT,))) if _REMOVALS.is_staged(site) else None
    index = emit(ops.TABLE_NEW, key=words or (keys.SIGNED,))
    parts = index, listed, new_list(_VALUES), numbers, factory
    table = StagedTable(cls, len(contents) < 2, *parts, sites=frozenset([site]))
    heap.register(table, site)
    state(ContainerSites)[index.value] = frozenset([(site, _KEYS)])  # to ask for known keys
    for key in contents:
        table.put(key, None if cls is set else contents[key])
    return table


@lazy_dataclass(eq=False)
class StagedTable(StagedContainer):
    cls: type
    has_plain_history: bool  # It began with too few keys for their order to matter.
    index: Staged
    keys: StagedList | None
    values: StagedList | None
    numbers: StagedList | None
    factory: Any  # a defaultdict's
    sites: frozenset[Site] = frozenset()

    @property
    def python_class(self) -> Any:
        return self.cls

    @property
    def holder(self) -> Staged:
        return self.index

    @property
    def storage(self) -> Sequence[Value]:
        return [self.index.value]

    @property
    def holds_mutable_items(self) -> bool:
        return self.values is not None and self.values.holds_mutable_items

    @property
    def _lists(self) -> list[StagedList]:
        return [each for each in (self.keys, self.values, self.numbers) if each is not None]

    def record(self) -> Record:
        parts = self.index, self.keys, self.values, self.numbers, self.factory
        return Record(StagedTable, (self.cls, self.has_plain_history), parts)

    def known(self, concrete: Callable[[Any], Any]) -> NoReturn:
        if [site for site in self.sites if STORAGE.climb((site, _KEYS), Rung.KNOWN)]:
            restart()
        raise Unsupported

    def materialize(self) -> None:
        for site in self.sites:
            STORAGE.climb(site, Rung.HOST)

    def _give_up(self, *args: Any, **kwargs: Any) -> NoReturn:
        """A host call on a copy would take time in proportion to the whole table."""
        for subject in ((site, _KEYS) for site in self.sites):
            STORAGE.climb(subject, Rung.HOST if STORAGE.rung(subject) else Rung.KNOWN)
        restart()

    def template(self, escape: Escape) -> Template:
        has_other_order = self.cls is set and (self.numbers or not self.has_plain_history)
        is_twice = any(not self.sites.isdisjoint(each.sites) for each in escape.containers)
        if is_twice or (has_other_order and not escape.is_checkpoint):
            heap.keep_at_run_time(self)
        escape.containers.append(self)
        listed, values, numbers = (
            Fixed(None) if each is None else escape.build(each)
            for each in (self.keys, self.values, self.numbers)
        )
        if self.cls is set:
            return call_of(set_of, listed, numbers)
        plain = call_of(dict_of, listed, values, numbers)
        factory = [escape.build(self.factory)] if self.cls is defaultdict else []
        return plain if self.cls is dict else call_of(self.cls, *factory, plain)

    # Python's operations

    def length(self) -> Any:
        return emit(ops.TABLE_LENGTH, self.index)

    def contains(self, key: Any) -> Any:
        return self._with(key, lambda position, _: True, lambda key: False)

    def get_item(self, key: Any) -> Any:
        if self.cls is set:
            raise Unsupported
        return self._with(key, self._value_at, self._missing)

    def set_item(self, key: Any, value: Any) -> None:
        if value is UNBOUND:
            self.pop(key, *[None] * (self.cls is Counter))
        else:
            self.put(key, value)

    def put(self, key: Any, value: Any = None) -> None:
        def replace(position: Staged, _: Any) -> None:
            if self.values is not None:
                self.values.set_item(position, value)

        self._with(key, replace, lambda key: self.add_new(key, value))

    def add_new(self, key: Any, value: Any) -> None:
        """The caller knows that it is not there."""
        self._add(key, value)

    def pop(self, key: Any, *default: Any) -> Any:
        def missing(key: Any) -> Any:
            return default[0] if default else apply(mappings.raise_key_error, key)

        return self._with(key, self._remove, missing)

    def call_method(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        methods = self._set_methods() if self.cls is set else self._dict_methods()
        method = Rule(methods.get(name, self._give_up))
        try:
            method.signature.bind(*args, **kwargs)
        except TypeError:
            self._give_up()
        return method.function(*args, **kwargs)

    def own_method(self, name: str) -> Any:
        """For what a `Counter` has in Python. Another host call would make it a real one."""
        if self.cls is not Counter or name not in vars(Counter):
            return None
        if name in ("most_common", "total"):
            return Rule(functools.partial(self._ask_copy, getattr(Counter, name)), splits=0)
        return (
            functools.partial(mappings.update_counts, self) if name == "update" else self._give_up()
        )

    def _ask_copy(self, method: Any, *args: Any) -> Any:
        if any(scope.loop is not None for scope in current().scopes_since(self.index.created)):
            self._give_up()
        return host_calls.call(method, (self, *args), {}, Forecast())

    def _set_methods(self) -> dict[str, Callable[..., Any]]:
        return {
            "add": lambda key, /: self.put(key),
            "discard": lambda key, /: self.pop(key, None),
            "remove": lambda key, /: self.pop(key),
            "update": lambda other, /: apply(mappings.add_all, self, self._in_order(other)),
            "clear": self._clear,
            "__contains__": lambda key, /: self.contains(key),
        }

    def _dict_methods(self) -> dict[str, Callable[..., Any]]:
        def get(key: Any, default: Any = None, /) -> Any:
            return self._with(key, self._value_at, lambda _: default)

        def set_default(key: Any, default: Any = None, /) -> Any:
            return self._with(key, self._value_at, lambda key: self._add(key, default))

        def pop(key: Any, default: Any = UNBOUND, /) -> Any:
            return self.pop(key, *[default] * (default is not UNBOUND))

        methods: dict[str, Callable[..., Any]] = {
            **{part: functools.partial(MappingView, self, part) for part in _PARTS},
            **{"get": get, "setdefault": set_default, "pop": pop, "clear": self._clear},
            "popitem": self._pop_last,
            "update": lambda other, /: apply(mappings.set_all, self, other),
            "__contains__": lambda key, /: self.contains(key),
        }
        return methods | ({"copy": lambda: seams.apply(dict, self)} if self.cls is dict else {})

    def iterate(self, part: str = _KEYS, in_any_order: bool = False) -> SymbolicIterator:
        if self.cls is set and not in_any_order:
            heap.keep_at_run_time(self)
        count = 0 if self.keys is None else self.keys.length()
        numbers, size, latest = self.numbers, self.length(), self._latest()

        def entry(position: Any) -> Any:
            return _PARTS[part](self._key_at, self._value_at, position)

        def check() -> None:
            apply(mappings.require_size, self, size)
            check_or_refuse(
                apply(operator.eq, self._latest(), latest),
                "A loop over this dict both removes and adds keys.",
                "Loop over `list(d)`.",
            )

        iterator: SymbolicIterator = apply(
            mappings.entries, count, numbers, Rule(entry), Rule(check)
        )
        return iterator

    # Entries

    def _in_order(self, source: Any) -> Any:
        """A set makes room for all of another set or a dict at once, which may change its order."""
        cls = kinds.class_of(source)
        if cls is None or issubclass(cls, set | frozenset | dict):
            heap.keep_at_run_time(self)
        return source

    def _with(
        self, key: Any, found: Callable[[Staged, Any], Any], missing: Callable[[Any], Any]
    ) -> Any:
        """`found(position, words)` or `missing(key)`."""

        def look_up(key: Any) -> Any:
            if self.keys is None:
                return missing(key) if _is_hashable(key) else self._give_up()
            words = self._words(key)
            position = emit(ops.TABLE_FIND, self.index, *words)
            is_missing = compute("less", position, 0)
            return branch(is_missing, lambda: missing(key), lambda: found(position, words))

        is_one_word = all(map(is_number, options_in([key])))
        return look_up(key) if is_one_word else for_each_combination([key], look_up)

    def _words(self, key: Any) -> list[Value]:
        assert self.keys is not None
        wider = item_shape([key], self.keys.shape)
        if not (wider and (types := keys.word_types(wider)) and keys.runs_no_code(key)):
            self._give_up()
        if types != table_type(self.index.value).key:
            growth.set_shape(self.keys.sites, wider)
            restart()
        return keys.words_of(key, types)

    def _key_at(self, position: Any) -> Any:
        assert self.keys is not None
        return self.keys.get_item(position)

    def _value_at(self, position: Any, _: Any = None) -> Any:
        return None if self.values is None else self.values.get_item(position)

    def _missing(self, key: Any) -> Any:
        if self.factory is not None:
            return self._add_made(key, apply(self.factory))
        return 0 if self.cls is Counter else apply(mappings.raise_key_error, key)

    def _add_made(self, key: Any, value: Any) -> Any:
        """A factory of the user's may have added the key itself."""
        if isinstance(self.factory, type):
            return self._add(key, value)
        self.put(key, value)
        return value

    def _add(self, key: Any, value: Any) -> Any:
        if self.keys is None:
            _learn(self.sites, self.cls, [(key, value)], at_last=True)
            self._give_up()
        if self.numbers is not None:
            number, gaps = self._latest(), apply(operator.sub, self.keys.length(), self.length())
            has_many = apply(operator.gt, gaps, apply(operator.add, self.length(), _FEW_GAPS))
            branch(has_many, self._close_gaps, lambda: None)
            self.numbers.append(apply(operator.add, number, 1))
        emit_all(ops.TABLE_PUT, self.index, self.keys.length(), *self._words(key))
        self.keys.append(key)
        if self.values is not None:
            self.values.append(value)
        return value

    def _latest(self) -> Any:
        """The number of the entry that was added last."""
        return 0 if self.numbers is None else apply(mappings.latest, self.numbers)

    def _require_numbers(self) -> StagedList:
        if self.numbers is None:
            for site in self.sites:
                _REMOVALS.climb(site, Rung.STAGED)
            restart()
        return self.numbers

    def _remove(self, position: Any, words: Sequence[Value] | None = None) -> Any:
        apply(mappings.mark_gone, self._require_numbers(), position)
        self._lists[0].require_unescaped()
        emit_all(ops.TABLE_PUT, self.index, -1, *(words or self._words(self._key_at(position))))
        return self._value_at(position)

    def _close_gaps(self) -> None:
        def moved(position: Any) -> None:
            emit_all(ops.TABLE_PUT, self.index, position, *self._words(self._key_at(position)))

        apply(mappings.close_gaps, self.numbers, tuple(self._lists), Rule(moved))

    def _pop_last(self) -> Any:
        def take(position: Any) -> Any:
            return self._key_at(position), self._remove(position)

        if self.keys is None:
            return apply(mappings.raise_key_error, "popitem(): dictionary is empty")
        return apply(mappings.pop_last, self._require_numbers(), tuple(self._lists), Rule(take))

    def _clear(self) -> None:
        def forget(position: Any, _: None) -> None:
            emit_all(ops.TABLE_PUT, self.index, -1, *self._words(self._key_at(position)))

        if self.keys is not None:
            self._require_numbers()
            loops.fold(0, self.keys.length(), forget, None)
            for each in self._lists:
                each.call_method("clear", (), {})


_PARTS: dict[str, Callable[..., Any]] = {
    _KEYS: lambda key, value, at: key(at),
    _VALUES: lambda key, value, at: value(at),
    "items": lambda key, value, at: (key(at), value(at)),
}
