"""Strings as vectors of code points, and slices of bytes likewise.

    a[i] == b[j]    ->    codes(a)[i] == codes(b)[j]

A character or a slice becomes a real string only where Python needs one.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from vitrify import ops
from vitrify.ir import BOOL, INT, ArrayType, ScalarType
from vitrify.lazy_dataclasses import lazy_dataclass
from vitrify.ops.encodings import BYTE, CODE
from vitrify.signature.templates import Template, call_of
from vitrify.staging.containers import growth, lists, plain
from vitrify.staging.core import kinds
from vitrify.staging.core.choices import negate
from vitrify.staging.core.demands import as_index
from vitrify.staging.core.emission import check, converted, emit, stage
from vitrify.staging.core.library import Forecast, Unsupported
from vitrify.staging.core.protocols import Escape, Record
from vitrify.staging.core.seams import apply
from vitrify.staging.core.trace import current
from vitrify.staging.core.values import Encoded, Staged, is_integer, is_opaque, is_scalar
from vitrify.staging.data import buffers
from vitrify.staging.data.derived import derived
from vitrify.staging.outside import admission, host_calls
from vitrify.staging.prelude import sequences
from vitrify.staging.regions.branches import branch

_LONGEST_UNROLLED, _MOST_COMPARED = 16, 8
_ASCII, _LAST_CODE = 128, 0x10FFFF
_ORDERINGS = (operator.lt, operator.le, operator.gt, operator.ge)
_TESTS = [
    getattr(str, f"is{name}") for name in ("alnum", "alpha", "digit", "lower", "space", "upper")
]


@lazy_dataclass(eq=False)
class Text(Encoded):
    """A string or bytes. With a scalar in place of a vector, it is one character."""

    cls: type
    codes: Any

    @property
    def python_class(self) -> Any:
        return self.cls

    @property
    def is_character(self) -> bool:
        return not (isinstance(self.codes, Staged) and isinstance(self.codes.type, ArrayType))

    def record(self) -> Record:
        return Record(_rebuilt, (self.cls, self.is_character), (self.codes,))

    def template(self, escape: Escape) -> Template:
        return call_of(
            bytes if self.cls is bytes else ops.TEXT_OF.reference, escape.build(self.codes)
        )

    def real(self) -> Staged:
        if self.cls is bytes:
            return host_calls.real(self)
        made = emit(ops.TEXT_OF, self.codes)
        made.known_class = str
        return made


def _rebuilt(cls: type, is_character: bool, codes: Any) -> Text:
    return Text(cls, codes)


def _is_text(thing: Any) -> bool:
    return kinds.class_of(thing) in (str, bytes)


def is_data(thing: Any) -> bool:
    """Whether to go through this by a loop. A constant that came as an argument restarts."""
    if type(thing) is Text:
        return True
    if kinds.class_of(thing) is not str or growth.is_for_export():
        return False
    admission.open_text(thing)
    return is_opaque(thing) or len(thing) > _LONGEST_UNROLLED


def vector(thing: Any) -> Any:
    if type(thing) is Text:
        return emit(ops.PACK, thing.codes) if thing.is_character else thing.codes
    if not is_opaque(thing):
        codes = (
            np.frombuffer(thing, BYTE) if type(thing) is bytes else ops.TEXT_CODES.reference(thing)
        )
        return derived(thing, lambda: emit(ops.LITERAL, contents=codes))
    if thing.known_class is str:
        return derived(thing, lambda: emit(ops.TEXT_CODES, thing))
    if (view := buffers.view_of(thing)) is None:
        raise Unsupported
    return view


def _character(thing: Any) -> Any:
    """Its code, or None if it is not known to be one character."""
    if type(thing) is Text:
        return thing.codes if thing.is_character else None
    return CODE.type(ord(thing)) if type(thing) is str and len(thing) == 1 else None


def call(function: Any, args: tuple[Any, ...]) -> Any:
    first, *others = args
    if function is chr and not others and is_scalar(first) and is_integer(first):
        return _from_code(as_index(first))
    if function is operator.contains and len(others) == 1 and _character(others[0]) is not None:
        return _contains(first, others[0])
    if not _is_text(first) or (growth.is_for_export() and Text not in map(type, args)):
        raise Unsupported
    if function is operator.getitem and len(others) == 1:
        return _item(first, others[0])
    is_looped = any(scope.loop is not None for scope in current().scopes)
    is_given = is_opaque(first) and first.known_class is str and not first.created
    is_seen = is_given and (is_looped or admission.is_gone_through(first))
    if function is len and not others and (type(first) is Text or is_seen):
        return 1 if _character(first) is not None else apply(len, vector(first))
    if not others and type(first) is Text and first.is_character:
        return _of_character(function, first)
    is_native = Text in map(type, args) or (is_looped and _are_items(args))
    if not is_native or list(map(kinds.class_of, others)) != [kinds.class_of(first)]:
        raise Unsupported
    return _compared(function, first, others[0])


def _are_items(args: tuple[Any, ...]) -> bool:
    """As in `stack[-1] == "("`: all that is no constant comes from the program's own lists."""
    producers = [arg.value.producer for arg in args if is_opaque(arg)]
    return all(each and each.op in (ops.LIST_GET, ops.LIST_POP) for each in producers)


def _from_code(code: Any) -> Text:
    is_valid = apply(
        operator.and_, apply(operator.le, 0, code), apply(operator.le, code, _LAST_CODE)
    )
    is_c_int = apply(operator.lt, apply(abs, apply(operator.rshift, code, 1)), 2**30)
    if not _takes_any_int():
        check(is_c_int, OverflowError, "Python int too large to convert to C int")
    check(is_valid, ValueError, "chr() arg not in range(0x110000)")
    return Text(str, stage(converted(code, ScalarType(CODE))))


def _takes_any_int() -> bool:
    try:
        chr(2**40)
    except (ValueError, OverflowError) as error:
        return type(error) is ValueError
    return True


def _item(thing: Any, key: Any) -> Any:
    cls = kinds.class_of(thing)
    is_own_trip = is_opaque(thing) and thing.created and not current().scopes_since(thing.created)
    if is_own_trip or not (
        type(thing) is Text or any(s.loop is not None for s in current().scopes)
    ):
        raise Unsupported  # All of it would be copied, to take one part.
    if type(key) is slice:
        return Text(cls, apply(operator.getitem, vector(thing), slice(*lists.slice_bounds(key))))
    if kinds.class_of(key) is np.bool_ or (not is_integer(key) and not isinstance(key, np.integer)):
        raise Unsupported
    code = emit(ops.LOAD, vector(thing), as_index(key))
    return Text(str, code) if cls is str else stage(converted(code, INT))


def constant_item(thing: str, key: Any) -> Any:
    """Of a constant, where the key is open."""
    if growth.is_for_export() or not any(scope.loop is not None for scope in current().scopes):
        raise Unsupported
    admission.open_text(thing)
    return _item(thing, key)


def _contains(container: Any, wanted: Any) -> Any:
    is_collection = kinds.is_container(container) and not isinstance(container, lists.StagedList)
    if is_collection or type(container) is frozenset:
        members = list(plain.shallow(container))
        if not all(type(each) is str for each in members):
            raise Unsupported
        container = "".join(sorted(each for each in members if len(each) == 1))
    if kinds.class_of(container) is not str or type(wanted) is not Text:
        raise Unsupported
    if type(container) is str and len(container) <= _MOST_COMPARED:
        found = False
        for member in container:
            found = apply(operator.or_, found, apply(operator.eq, wanted, member))
        return found
    return apply(sequences.sequence_contains, vector(container), wanted.codes)


def _of_character(function: Any, character: Text) -> Any:
    if function is ord:
        return stage(converted(character.codes, INT))
    is_test = any(function is each for each in _TESTS)
    if not (is_test or function is str.lower or function is str.upper):
        raise Unsupported
    answers = [function(chr(code)) for code in range(_ASCII)]
    table = np.array(answers) if is_test else ops.TEXT_CODES.reference("".join(answers))

    def look_up() -> Any:
        found = emit(ops.LOAD, derived(function, lambda: emit(ops.LITERAL, contents=table)), code)
        return stage(converted(found, BOOL)) if is_test else Text(str, found)

    def ask() -> Any:
        forecast = Forecast(BOOL) if is_test else Forecast(result_class=str)
        return host_calls.call(function, (character,), {}, forecast)

    code = stage(converted(character.codes, INT))
    return branch(apply(operator.lt, code, _ASCII), look_up, ask)


def _compared(function: Callable[..., Any], left: Any, right: Any) -> Any:
    is_equality = function is operator.eq or function is operator.ne
    is_ordering = any(function is each for each in _ORDERINGS)
    codes = _character(left), _character(right)
    if (is_equality or is_ordering) and all(code is not None for code in codes):
        return apply(bool, apply(function, *codes))
    cls = kinds.class_of(left)
    if is_ordering:
        return apply(bool, apply(sequences.sequence_order, function, vector(left), vector(right)))
    if is_equality:
        equal = apply(sequences.sequences_equal, vector(left), vector(right))
        return equal if function is operator.eq else negate(equal)
    if function is cls.startswith or function is cls.endswith:
        return apply(sequences.has_at_end, vector(left), vector(right), function is cls.endswith)
    raise Unsupported
