"""Python's operators, truth and identity, on any mix of staged values and objects."""

from __future__ import annotations

import contextlib
import enum
import functools
import operator
from collections import deque
from typing import Any, NoReturn

from vitrify import ops
from vitrify.ir import BOOL, INT, ArrayType, ScalarType, type_of
from vitrify.signature import stand_ins
from vitrify.signature.markers import UNBOUND
from vitrify.signature.objects import is_tuple
from vitrify.staging.containers import given_tables, growth, lists, plain, tables
from vitrify.staging.containers.lists import StagedList
from vitrify.staging.containers.plain import adopt
from vitrify.staging.core import demands, heap, kinds
from vitrify.staging.core.choices import holds, narrow, negate
from vitrify.staging.core.demands import on_behalf_of
from vitrify.staging.core.emission import check_or_refuse, converted, stage
from vitrify.staging.core.exceptions import eagerly, throw
from vitrify.staging.core.heap import RebuiltRecords
from vitrify.staging.core.ladders import STORAGE, TUPLES
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.protocols import StagedContainer
from vitrify.staging.core.seams import apply
from vitrify.staging.core.trace import current, refuse, state
from vitrify.staging.core.values import (
    Choice,
    Encoded,
    MappingView,
    Span,
    Staged,
    are_identical,
    is_numeric,
    is_opaque,
    is_scalar,
    is_tensor,
    options_in,
)
from vitrify.staging.data import text
from vitrify.staging.outside import admission, host_calls
from vitrify.staging.prelude import builtin_loops, sequences
from vitrify.staging.prelude.sequences import Deque
from vitrify.staging.python import attributes, foreign_calls, items, iteration, iterators
from vitrify.staging.regions import branches
from vitrify.staging.regions.branches import for_each_combination

_MOST_COMPARED = 64
_ARITHMETIC = {
    **{"Add": "add", "Sub": "sub", "Mult": "mul", "MatMult": "matmul", "Div": "truediv"},
    **{"FloorDiv": "floordiv", "Mod": "mod", "Pow": "pow", "LShift": "lshift"},
    **{"RShift": "rshift", "BitOr": "or", "BitXor": "xor", "BitAnd": "and"},
}
_COMPARISONS = {"Eq": "eq", "NotEq": "ne", "Lt": "lt", "LtE": "le", "Gt": "gt", "GtE": "ge"}
_UNARY = {"USub": "neg", "UAdd": "pos", "Invert": "invert"}
_REFLECTED = {name: f"r{name}" for name in _ARITHMETIC.values()}
_REFLECTED |= {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_IN_PLACE = {f"i{name}": name for name in _ARITHMETIC.values()}
_FILLERS = {
    (list, "iadd"): sequences.list_extend,
    (deque, "iadd"): sequences.list_extend,
    (dict, "ior"): sequences.dict_update,
}

# The special method's name, by the name of the syntax node.
METHOD_NAMES = _ARITHMETIC | _COMPARISONS | _UNARY
METHOD_NAMES |= {f"i{node}": f"i{name}" for node, name in _ARITHMETIC.items()}


def operate(syntax: str, *operands: Any) -> Any:
    match syntax:
        case "Not":
            return negate(truth(*operands))
        case "Is" | "IsNot":
            same = identical(*operands)
            return same if syntax == "Is" else negate(same)
        case "In" | "NotIn":
            found = truth(apply(operator.contains, *reversed(operands)))
            return as_bool(found) if syntax == "In" else negate(found)
    return arithmetic(METHOD_NAMES[syntax], *operands)


def as_bool(condition: Any) -> Any:
    return stage(converted(condition, BOOL)) if isinstance(condition, Staged) else condition


def truth(value: Any) -> Any:
    """`bool(value)`, as a bool or a staged scalar."""
    value = narrow(value)
    if type(value) is bool:
        return value
    if type(value) is Choice:
        return branches.for_each_option(value, lambda option: as_bool(truth(option)))
    if isinstance(value, Staged):
        is_bool = isinstance(value.type, ScalarType) and value.type.dtype == BOOL.dtype
        return value if is_bool else foreign_calls.call_library(operator.truth, (value,), {})
    if kinds.is_instance(value) and (method := attributes.special_method(value, "__bool__")):
        return truth(apply(method))
    has_length = kinds.is_instance(value) and attributes.special_method(value, "__len__")
    if has_length or kinds.is_container(value) or type(value) in (Span, MappingView):
        return truth(apply(len, value))
    if isinstance(value, Encoded):
        return truth(apply(len, value) if type(value) is text.Text else value.real())
    return eagerly(bool, value)


def identical(left: Any, right: Any) -> Any:
    left, right = narrow(left), narrow(right)
    if type(right) is Choice or (isinstance(right, Staged) and type(left) is not Choice):
        left, right = right, left
    if type(left) is Choice:
        is_simple = kinds.is_unique(right) and not any(map(is_opaque, left.options))
        if is_simple and not any(type(option) is Choice for option in left.options):
            return holds(left, lambda option: option is right)
        return branches.for_each_option(left, lambda option: identical(option, right))
    if isinstance(left, Staged):
        return _staged_identical(left, right)
    if isinstance(left, StagedContainer) and isinstance(right, StagedContainer):
        return left.may_be(right) and _references_identical(left.holder, right.holder)
    if type(left) is type(right):
        heap.require_unheld(heap.allocation_of(left))
        heap.require_unheld(heap.allocation_of(right))
        if left is not right and heap.as_record(left):
            return _records_identical(left, right)
    if kinds.is_outside(left) and kinds.is_outside(right):
        current().guards.identity_matters = True
    return left is right


def _staged_identical(left: Staged, right: Any) -> Any:
    if isinstance(right, Staged) and left.value is right.value:
        return True
    known = kinds.class_of(left), kinds.class_of(right)
    if None not in known and known[0] is not known[1]:
        return False
    if isinstance(right, BaseException) and not STORAGE.is_on_host(BaseException):
        heap.change_exception()  # Each run raises a copy of one that staging made.
    if left.is_opaque or is_opaque(right):
        return foreign_calls.call_on_host(operator.is_, (left, right), {})
    if is_tensor(left):
        return foreign_calls.call_library(operator.is_, (left, right), {})
    if isinstance(left.type, ArrayType):
        return _references_identical(left, right)
    if isinstance(left.type, ScalarType) and left.type.dtype == BOOL.dtype:
        return as_bool(arithmetic("eq", left, right))
    refuse("`is` between numbers depends on how Python stores them.", "Compare with `==`.")


def _references_identical(left: Staged, right: Staged) -> bool:
    if left.value is right.value:
        return True
    guards = current().guards
    sources = [i.source for i in guards.inputs if i.value in (left.value, right.value)]
    if len(sources) == 2:
        return current().guards.require_same_identity(*sources)
    if not is_newly_made(max(left, right, key=lambda staged: staged.created)):
        _refuse_identity()
    return False


def _records_identical(left: Any, right: Any) -> bool:
    """For two tuples or the like, of which staging may have rebuilt either."""
    first, second = map(admission.source_of_record, (left, right))
    if first and second:
        return current().guards.require_same_identity(first, second)
    records = state(RebuiltRecords)
    is_merged = (id(left) in records and not first) or (id(right) in records and not second)
    if is_merged and not (is_tuple(left) and len(left) != len(right)):
        _refuse_identity()
    return False


def _refuse_identity() -> NoReturn:
    refuse(
        "Whether these two are the same object is known only at run time.",
        "Keep a flag that says so, or compare their contents.",
    )


def is_newly_made(reference: Staged) -> bool:
    """Whether its op makes an object, as opposed to passing on one that exists."""
    producer = reference.value.producer
    passes_on = (ops.HOST, ops.RECURSE, ops.LIST_GET, ops.LIST_POP, ops.CELL_GET, ops.CONTIGUOUS)
    return not (producer is None or producer.regions or producer.op in passes_on)


def arithmetic(name: str, *operands: Any) -> Any:
    """The operator whose special method is `__<name>__`."""
    return for_each_combination(operands, functools.partial(_arithmetic, name))


def _arithmetic(name: str, *operands: Any) -> Any:
    function = getattr(operator, f"__{name}__")
    if name in _IN_PLACE and type(operands[0]) is Deque:
        heap.keep_at_run_time(operands[0])
    if (
        name not in ("eq", "ne")
        and any(v is None for v in operands)
        and any(map(is_numeric, operands))
    ):
        return host_calls.call(function, operands, {}, Forecast(always_raises=True))
    has_instance = any(map(kinds.is_instance, operands))
    if has_instance and (result := _overloaded(name, *operands)) is not NotImplemented:
        return result
    if name in _COMPARISONS.values() and any(map(_is_array_code, operands)):
        operands = tuple(map(_as_small_int, operands))
    is_generated = name in _IN_PLACE and isinstance(operands[1], iterators.StagingIterator)
    if is_generated and (filler := _FILLERS.get((kinds.class_of(operands[0]), name))):
        apply(filler, *operands)
        return operands[0]
    if len(operands) == 2 and not any(map(is_opaque, operands)):
        try:
            return _on_containers(name, *operands)
        except Unsupported:
            pass
    if any(map(kinds.is_container, operands)) and (rule := current().library.rule_for(function)):
        with contextlib.suppress(Unsupported):
            return rule(*operands)
    return foreign_calls.call_pure(function, operands, {})


def _is_array_code(value: Any) -> bool:
    return is_numeric(value) and not is_tensor(value)


def _as_small_int(value: Any) -> Any:
    """An `IntEnum` member that fits every dtype compares, indexes and is stored as its int is."""
    return int(value) if isinstance(value, enum.IntEnum) and 0 <= int(value) < 128 else value


def _overloaded(name: str, left: Any, *others: Any) -> Any:
    """What the operands' own special methods give, or NotImplemented."""
    binary = _IN_PLACE.get(name, name)
    if others and _may_go_first(binary, left, others[0]):
        return NotImplemented
    candidates = [(left, method, others) for method in dict.fromkeys([name, binary])]
    if others and (not _is_numpy(left) or _outranks_arrays(others[0])):
        right, reflected = others[0], _REFLECTED[binary]
        if type(right) is not type(left) or name in _COMPARISONS.values():
            place = -1 if _has_priority(right, left, reflected) else len(candidates)
            candidates.insert(place, (right, reflected, (left,)))
    for owner, method, args in candidates:
        if kinds.is_instance(owner) and (result := _ask(owner, method, args)) is not NotImplemented:
            return result
    if name in ("eq", "ne") and all(map(_equals_only_itself, (left, *others))):
        return operate("Is" if name == "eq" else "IsNot", left, *others)
    return NotImplemented


def _ask(owner: Any, name: str, args: tuple[Any, ...]) -> Any:
    found = attributes.class_attribute(type(owner), f"__{name}__")
    if found is None:
        throw(TypeError(f"'{type(owner).__name__}' object has set __{name}__ to None"))
    if found is object.__ne__:
        equal = _ask(owner, "eq", args)
        return equal if equal is NotImplemented else negate(truth(equal))
    method = attributes.special_method(owner, f"__{name}__")
    return NotImplemented if method is None else apply(method, *args)


def _has_priority(right: Any, left: Any, reflected: str) -> bool:
    """A subclass is asked first. For arithmetic, only if it has a reflected method of its own."""
    if not kinds.is_instance(right) or type(left) not in type(right).__mro__[1:]:
        return False
    own, inherited = (
        attributes.class_attribute(type(x), f"__{reflected}__") for x in (right, left)
    )
    return reflected in _COMPARISONS.values() or own is not inherited


def _may_go_first(name: str, left: Any, right: Any) -> bool:
    """Whether Python may try a method that staging cannot see, before any that it can."""
    if is_opaque(left) or (name == "mod" and type(left) in (str, bytes)):
        return True
    if not (is_opaque(right) and kinds.is_instance(left)):
        return False
    return any(f"__{_REFLECTED[name]}__" in vars(cls) for cls in _descendants(type(left)))


def _descendants(cls: type) -> list[type]:
    children: list[type] = type.__subclasses__(cls)
    return [each for child in children for each in (child, *_descendants(child))]


def _equals_only_itself(value: Any) -> bool:
    if isinstance(value, int | float | str | tuple | Deque):
        return False
    return kinds.is_instance(value) or kinds.is_constant(value)


def _is_numpy(value: Any) -> bool:
    return is_numeric(value) and not (is_scalar(value) and value.type.python)


def _outranks_arrays(thing: Any) -> bool:
    """Whether NumPy leaves an operator to this right-hand operand."""
    return (
        kinds.is_instance(thing)
        and attributes.class_attribute(type(thing), "__array_ufunc__") is None
    )


def _on_containers(name: str, left: Any, right: Any) -> Any:
    classes = kinds.class_of(left), kinds.class_of(right)
    are_tuples = [
        kinds.is_container(x) and issubclass(kinds.class_of(x), tuple) for x in (left, right)
    ]
    is_for_numpy = (
        _is_numpy(right) and not is_tensor(right) and not (name == "imul" and is_scalar(right))
    )
    if classes[0] is list and name in _IN_PLACE and is_for_numpy:
        return arithmetic(_IN_PLACE[name], left, right)  # NumPy goes before a list's own `+=`.
    if name in _IN_PLACE and kinds.is_container(left) and not are_tuples[0]:
        if (classes[0], name) in ((list, "iadd"), (dict, "ior"), (set, "ior")):
            items.call_method(left, "extend" if name == "iadd" else "update", (right,), {})
            return left
        heap.keep_at_run_time(left)
    name = _IN_PLACE.get(name, name)
    both_lists = classes == (list, list)
    both_tuples = is_tuple(left) and is_tuple(right)
    if name == "add" and all(are_tuples) and (not both_tuples or _grows_in_loop(left, right)):
        joined = apply(sequences.list_concatenate, left, right)
        if type(joined) is list and both_tuples:
            growth.make_staged(joined, joined)
        return lists.tuple_from(joined)
    if name == "add" and (both_lists or both_tuples):
        if _has_open_length(left) or _has_open_length(right):
            return apply(sequences.list_concatenate, left, right)
        joined = plain.items_of(left) + plain.items_of(right)
        return adopt(joined) if both_lists else stand_ins.tuple_like(joined, left, right)
    if name == "mul" and int in classes:
        return _repeated(*((right, left) if classes[0] is int else (left, right)))
    if name == "or" and classes == (dict, dict):
        return adopt(plain.entries_of(left) | plain.entries_of(right))
    are_long = left is not right and all(map(_is_staged_list_of_numbers, (left, right)))
    if name in ("lt", "le", "gt", "ge") and are_long:
        return apply(sequences.sequence_order, getattr(operator, name), left, right)
    is_equality = name in ("eq", "ne") and (both_lists or both_tuples)
    if is_equality and (are_long or _holds_numbers(left, right)):
        equal = apply(sequences.sequences_equal, left, right)
        return equal if name == "eq" else negate(equal)
    if name in ("eq", "ne") and both_tuples and _are_staged_numbers(left + right):
        pairs = (pair for pair in zip(left, right, strict=False) if not are_identical(*pair))
        equal = len(left) == len(right) and apply(sequences.pairs_equal, tuple(pairs))
        return equal if name == "eq" else negate(equal)
    if name in ("lt", "le", "gt", "ge") and both_tuples and _are_staged_numbers(left + right):
        compare = getattr(operator, name)
        return apply(sequences.sequence_order, compare, left, right)
    raise Unsupported


def _grows_in_loop(left: tuple[Any, ...], right: tuple[Any, ...]) -> bool:
    trace = current()
    is_growing = any(TUPLES.is_staged(scope.loop) for scope in trace.scopes)
    return is_growing and all(map(is_tensor, (*left, *right)))


def _is_staged_list_of_numbers(value: Any) -> bool:
    return type(value) is StagedList and value.item_class is None and value.shape.holds_numbers


def _has_open_length(sequence: Any) -> bool:
    return type(sequence) is StagedList or plain.is_vector(sequence)


def _are_staged_numbers(values: tuple[Any, ...]) -> bool:
    leaves = options_in(list(kinds.leaves(values)))
    return any(map(is_scalar, leaves)) and all(is_scalar(v) or kinds.is_value(v) for v in leaves)


def _holds_numbers(*values: Any) -> bool:
    """Whether some leaf is staged and none could be equal to another by identity alone."""
    leaves = options_in(kinds.leaves(plain.data(values)))
    integers = (
        isinstance(v.type, ScalarType) and v.type.dtype.kind in "biu"
        for v in leaves
        if isinstance(v, Staged)
    )
    others = (kinds.is_constant(v) for v in leaves if not isinstance(v, Staged))
    return any(isinstance(v, Staged) for v in leaves) and all(integers) and all(others)


def _repeated(sequence: Any, count: Any) -> Any:
    if kinds.class_of(sequence) is list and (
        isinstance(count, Staged) or _has_open_length(sequence)
    ):
        return apply(sequences.list_repeat, sequence, count)
    if not kinds.is_sequence(sequence):
        raise Unsupported
    repeated = eagerly(operator.mul, plain.items_of(sequence), demands.key_of(count))
    return adopt(repeated) if type(sequence) is list else stand_ins.tuple_like(repeated, sequence)


def same_item(left: Any, right: Any) -> Any:
    """A NaN in a container matches the very same object, and numbers here have no identity."""
    if _may_be_nan(left) and _may_be_nan(right):
        is_number = (apply(operator.eq, each, each) for each in (left, right))
        check_or_refuse(
            truth(apply(operator.or_, *is_number)),
            "This compares a NaN with a NaN in a container, which match if they are one object.",
            "Test for NaN with np.isnan.",
        )
    return apply(operator.eq, left, right)


def _may_be_nan(value: Any) -> bool:
    if isinstance(value, Staged):
        return isinstance(value.type, ScalarType) and value.type.dtype.kind in "fc"
    return isinstance(type_of(value), ScalarType) and bool(value != value)


def contains(container: Any, wanted: Any) -> Any:
    if kinds.is_instance(container) and (
        method := attributes.special_method(container, "__contains__")
    ):
        return apply(method, wanted)
    if type(container) is MappingView and container.part == "keys":
        container = container.mapping
    container = given_tables.for_lookups(container, wanted) or container
    if type(container) is tables.StagedTable:
        return container.contains(wanted)
    if kinds.is_mapping(container):
        with on_behalf_of(container):
            key = tables.known_key(container, wanted)
        found = items.entry(container, key)
        return holds(found, lambda value: value is not UNBOUND)
    if type(container) is StagedList and isinstance(wanted, Encoded):
        return apply(sequences.sequence_contains, container, wanted)
    if kinds.is_sequence(container) or type(container) in (StagedList, frozenset, set):
        if kinds.is_instance(wanted) and type(container) in (list, tuple) and not is_tuple(wanted):
            return apply(sequences.sequence_holds, container, wanted)
        if members := _sorted_members(container, wanted):
            return apply(sequences.sorted_contains, members, wanted)
        if _is_searchable(container, wanted):
            is_held = any(are_identical(v, wanted) for v in _direct_items(container))
            return is_held or apply(sequences.sequence_contains, container, wanted)
    is_range = type(container) in (range, Span) and are_identical(container.step, 1)
    if is_range and kinds.class_of(wanted) is int:
        return apply(builtin_loops.is_between, container.start, wanted, container.stop)
    if isinstance(container, iterators.StagingIterator):
        return apply(sequences.sequence_contains, container, wanted)
    raise Unsupported


def _sorted_members(container: Any, wanted: Any) -> tuple[int, ...]:
    """Those of a large set of ints, in which a real number is found by halving."""
    is_large = type(container) in (set, frozenset) and len(container) > _MOST_COMPARED
    if not is_large or not isinstance(wanted, Staged):
        return ()
    if not isinstance(wanted.type, ScalarType) or wanted.type.dtype.kind not in "iuf":
        raise Unsupported
    members = plain.keys_of(container)
    if not all(type_of(member) == INT for member in members):
        raise Unsupported  # Python's own lookup is quicker than comparing with each.
    return tuple(sorted(members))


def _direct_items(container: Any) -> list[Staged]:
    """The staged items that a search finds by identity, as it does a NaN."""
    is_real = kinds.is_sequence(container) and not kinds.is_outside(container)
    return [item for item in container if isinstance(item, Staged)] if is_real else []


def _is_searchable(container: Any, wanted: Any) -> bool:
    """Whether `in` is a loop of comparisons between numbers, some of which are staged."""
    is_staged = (is_numeric(wanted) and not wanted.type.shape) or (
        is_tuple(wanted) and _holds_numbers(wanted)
    )
    if not (is_staged or (type(container) is StagedList and kinds.is_plain_key(wanted))):
        return False
    if type(container) is StagedList:
        return True
    return all(map(_is_number_or_constant, options_in(kinds.leaves(plain.data(container)))))


def _is_number_or_constant(value: Any) -> bool:
    return is_numeric(value) or type(value) is StagedList or kinds.is_value(value)


def get_item(owner: Any, key: Any) -> Any:
    if kinds.is_instance(owner) and (method := attributes.special_method(owner, "__getitem__")):
        return apply(method, key)
    if kinds.is_container(owner):
        return items.get_item(owner, key)
    if type(owner) in (range, Span) and type(key) is not slice:
        index, count = demands.as_index(key), iteration.span_length(owner)
        return iteration.span_item(owner, apply(builtin_loops.range_position, index, count))
    if type(owner) is str:
        if tables.is_open(key):
            with contextlib.suppress(Unsupported):
                return text.constant_item(owner, key)
        return eagerly(operator.getitem, owner, demands.key_of(key))
    if _is_array_code(owner) and _as_small_int(key) is not key:
        return apply(operator.getitem, owner, int(key))
    raise Unsupported


def set_item(owner: Any, key: Any, value: Any = UNBOUND) -> None:
    """`owner[key] = value`, or with no value `del owner[key]`."""
    name, args = ("__delitem__", (key,)) if value is UNBOUND else ("__setitem__", (key, value))
    if kinds.is_instance(owner) and not is_tuple(owner):
        if (method := attributes.special_method(owner, name)) is None:
            if type(owner) is Deque:
                heap.keep_at_run_time(owner)
            throw(TypeError(f"'{type(owner).__name__}' object does not support item assignment"))
        apply(method, *args)
    elif kinds.is_container(owner):
        items.set_item(owner, key, value)
    elif _is_array_code(owner) and any(_as_small_int(arg) is not arg for arg in args):
        apply(getattr(operator, name), owner, *map(_as_small_int, args))
    else:
        raise Unsupported
