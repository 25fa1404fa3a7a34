"""Between Python objects and native values.

A scalar is an `Element`, an array a `Tensor`, and an object or a list a borrowed pointer. Python
code sees a list only as a copy, and the items of a list of scalars are boxed only then.
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

from vitrify.backends.native.elements import Complex, Element, load_element, parts, store_element
from vitrify.backends.native.llvm import (
    BOOL,
    F64,
    I8,
    I32,
    I64,
    NULL,
    PTR,
    TRUE,
    U64,
    VOID,
    Callee,
    Function,
    Value,
    const,
    define_helper,
)
from vitrify.backends.native.runtime import blocks, cpython
from vitrify.backends.native.runtime.cpython import field
from vitrify.backends.native.runtime.frame import Frame
from vitrify.backends.native.runtime.helpers import QUICKLY_COMPILED, helper, new_ndarray
from vitrify.backends.native.values import layouts
from vitrify.backends.native.values.allocation import COPY
from vitrify.backends.native.values.arrays import (
    ACCESS,
    IS_OWNER,
    MAY_BE_BLOCK,
    ZERO,
    Array,
    Layout,
    Tensor,
)
from vitrify.backends.native.values.number_lists import ADDRESS, BOXED, Numbers, Rows, number_type
from vitrify.ir import INT, INT_MAX, NATURAL, ArrayType, HolderType, ListType, ScalarType, Type
from vitrify.ir import Value as Named
from vitrify.ops import LIST_NEW

Native: TypeAlias = Tensor | Element

_SWAPPED = ord(">" if sys.byteorder == "little" else "<")
_KEEP_ORDER = 2
_FROM_NUMBER = {
    "i": "PyLong_FromLongLong",
    "u": "PyLong_FromUnsignedLongLong",
    "f": "PyFloat_FromDouble",
    "c": "PyComplex_FromDoubles",
}


@helper(BOOL, PTR, I32, I32, I32)
def is_array(f: Function, item: Value, number: Value, rank: Value, flags: Value) -> Value:
    with f.if_(field(f, PTR, item, cpython.OBJECT_TYPE) != f.module.external("PyArray_Type")):
        f.ret(0)
    dtype = field(f, PTR, item, cpython.ARRAY_DTYPE)
    with f.if_(field(f, I32, dtype, cpython.DTYPE_NUMBER) != number):
        f.ret(0)
    return (
        (field(f, I8, dtype, cpython.DTYPE_BYTE_ORDER) != _SWAPPED)
        & (field(f, PTR, dtype, cpython.DTYPE_METADATA) == NULL)
        & (field(f, I32, item, cpython.ARRAY_RANK) == rank)
        & (cpython.array_flags(f, item) & flags == flags)
    )


@helper(BOOL, PTR)
def is_small_int(f: Function, item: Value) -> Value:
    with f.if_(field(f, PTR, item, cpython.OBJECT_TYPE) != f.module.external("PyLong_Type")):
        f.ret(0)
    overflow = f.variable(I32)
    f.call_external("PyLong_AsLongLongAndOverflow", I64, item, overflow.address)
    return overflow.get() == 0


@helper(BOOL, PTR)
def is_natural(f: Function, item: Value) -> Value:
    with f.if_(field(f, PTR, item, cpython.OBJECT_TYPE) != f.module.external("PyLong_Type")):
        f.ret(0)
    f.call_external("PyLong_AsUnsignedLongLong", U64, item)
    is_outside = f.call_external("PyErr_Occurred", PTR) != NULL
    f.call_external("PyErr_Clear", VOID)
    return ~is_outside


def fits(frame: Frame, item: Value, type: Type) -> Value:
    """`type.accepts(item)`."""
    f = frame.f
    if type == INT:
        return is_small_int(f, item)
    if type == NATURAL:
        return is_natural(f, item)
    if isinstance(type, ScalarType):
        return field(f, PTR, item, cpython.OBJECT_TYPE) == frame.constant(type.python_class)
    if not isinstance(type, ArrayType):
        return ~TRUE if isinstance(type, HolderType) else TRUE
    flags = cpython.ALIGNED | (cpython.C_CONTIGUOUS if type.contiguous else 0)
    result = f.variable(BOOL, is_array(f, item, type.dtype.num, len(type.shape), flags))
    if any(size is not None for size in type.shape):
        with f.if_(result.get(), likely=True):
            sizes = field(f, PTR, item, cpython.ARRAY_SHAPE)
            for axis, size in enumerate(type.shape):
                if size is not None:
                    result.set(result.get() & (field(f, I64, sizes, 8 * axis) == size))
    return result.get()


def unbox(frame: Frame, item: Value, type: Type) -> Native:
    """The value of an object that fits the type. It borrows the object."""
    f = frame.f
    if isinstance(type, ArrayType):
        return unbox_array(frame, item, type)
    if not isinstance(type, ScalarType):
        return item
    if not type.python:
        return load_element(f, f.offset(item, cpython.SCALAR_VALUE), type.dtype)
    if type.dtype.kind == "b":
        return item == cpython.singleton(f, "True")
    if type.dtype.kind == "i":
        return f.call_external("PyLong_AsLongLong", I64, item)
    if type.dtype.kind == "u":
        return f.call_external("PyLong_AsUnsignedLongLong", U64, item)
    if type.dtype.kind == "f":
        return f.call_external("PyFloat_AsDouble", F64, item)
    real, imaginary = (f"PyComplex_{part}AsDouble" for part in ("Real", "Imag"))
    return Complex(f.call_external(real, F64, item), f.call_external(imaginary, F64, item))


def unbox_array(frame: Frame, item: Value, type: ArrayType) -> Array:
    f, itemsize = frame.f, type.dtype.itemsize
    sizes = field(f, PTR, item, cpython.ARRAY_SHAPE)
    shape = tuple(
        frame.ranges.note(field(f, I64, sizes, 8 * axis), 0, INT_MAX // itemsize)
        if size is None
        else const(I64, size)
        for axis, size in enumerate(type.shape)
    )
    if type.contiguous:
        layout = layouts.dense(shape, itemsize)
    else:
        table = field(f, PTR, item, cpython.ARRAY_STRIDES)
        strides = [field(f, I64, table, 8 * axis) for axis in range(len(shape))]
        layout = Layout(tuple(strides), None)
    flags = f.cast(cpython.array_flags(f, item), I64) & ACCESS | IS_OWNER
    data = field(f, PTR, item, cpython.ARRAY_DATA)
    return Array(type.dtype, shape, layout, data, 0, item, flags, distinct=type.contiguous)


@helper(PTR, PTR, I32, PTR, PTR, attributes=QUICKLY_COMPILED)
def _copy_of(f: Function, dtype: Value, rank: Value, sizes: Value, data: Value) -> Value:
    with f.if_((view := new_ndarray(f, dtype, rank, sizes, data, 0)) == NULL):
        f.ret(NULL)
    copy = f.call_external("PyArray_NewCopy", PTR, view, const(I32, _KEEP_ORDER))
    cpython.drop(f, view)
    return copy


def for_python(frame: Frame, array: Array) -> Array:
    """An ndarray with these elements: the array itself or a view if it has one, or else a copy."""
    f, sizes = frame.f, frame.spill([*array.shape, *array.strides])
    described = frame.constant(array.dtype), array.rank, sizes, array.data(f)
    boxed = frame.own(_view_or_copy(f, *described, array.owner, array.flags))
    found = unbox_array(frame, boxed, ArrayType(array.dtype, (None,) * array.rank))
    return replace(found, shape=array.shape, flags=const(I64, IS_OWNER))


@helper(PTR, PTR, I32, PTR, PTR, PTR, I64, attributes=QUICKLY_COMPILED)
def _view_or_copy(f: Function, *described: Value) -> Value:
    with f.if_((owner := described[4]) != NULL), f.if_(~blocks.is_block(f, owner)):
        f.ret(box_array(f, *described))
    return _copy_of(f, *described[:4])


@helper(PTR, PTR, I32, PTR, PTR, PTR, I64, attributes="noinline optsize")
def box_array(
    f: Function, dtype: Value, rank: Value, sizes: Value, data: Value, owner: Value, flags: Value
) -> Value:
    with f.if_(owner == NULL):
        f.ret(cpython.retain(f, cpython.singleton(f, "None")))  # It is undefined.
    with f.if_(blocks.is_block(f, owner)):
        with f.if_((earlier := field(f, PTR, owner, COPY)) != NULL):
            f.ret(cpython.retain(f, earlier))
        f.store(copy := _copy_of(f, dtype, rank, sizes, data), owner + COPY)
        f.ret(copy)
    with f.if_(flags & IS_OWNER != 0):
        f.ret(cpython.retain(f, owner))
    view = new_ndarray(f, dtype, rank, sizes, data, f.cast(flags, I32))
    with f.if_(view != NULL):
        status = f.call_external("PyArray_SetBaseObject", I32, view, cpython.retain(f, owner))
        with f.if_(status < 0):
            cpython.drop(f, view)
            f.ret(NULL)
    return view


def box(frame: Frame, value: Native, type: Type) -> Value:
    """A borrowed reference to the object for a value, good until the current scope ends."""
    f = frame.f
    if isinstance(value, Tensor):
        assert isinstance(value, Array)
        if int(value.flags.constant or 0) & (IS_OWNER | MAY_BE_BLOCK) == IS_OWNER:
            return value.owner
        sizes, dtype = frame.spill([*value.shape, *value.strides]), frame.constant(value.dtype)
        boxed = box_array(f, dtype, value.rank, sizes, value.data(f), value.owner, value.flags)
        return frame.own(boxed)
    if isinstance(type, ScalarType):
        return _box_scalar(frame, value, type)
    assert isinstance(value, Value)
    if not isinstance(type, ListType):
        return f.select(value == NULL, cpython.singleton(f, "None"), value)
    if item_type := number_type(type):
        return frame.own(f.call(_lister(f, item_type), value, frame.constant(item_type.dtype)))
    if item_type := number_type(type.item):
        lister, dtype = _lister(f, item_type), frame.constant(item_type.dtype)
        return frame.own(_box_rows(f, value, lister, dtype))
    items = f.select(value == NULL, frame.constant(()), value)
    return frame.own(f.call_external("PySequence_List", PTR, items))


def as_object(frame: Frame, view: Array, type: Type) -> Array:
    """The view with an ndarray of its own, which every later boxing gives."""
    return replace(view, owner=box(frame, view, type), flags=view.flags | IS_OWNER)


def _box_scalar(frame: Frame, value: Element, type: ScalarType) -> Value:
    f = frame.f
    if not type.python:
        address = frame.spill([ZERO], room=1)
        store_element(f, value, address)
        dtype = frame.constant(type.dtype)
        return frame.own(f.call_external("PyArray_Scalar", PTR, address, dtype, NULL))
    boxed = _python_number(f, value, type)
    return boxed if type.dtype.kind == "b" else frame.own(boxed)


def _python_number(f: Function, value: Element, type: ScalarType) -> Value:
    """A bool is borrowed. Any other is a new reference, or null."""
    if type.dtype.kind == "b":
        return f.select(
            parts(value)[0], *(cpython.singleton(f, name) for name in ("True", "False"))
        )
    return f.call_external(_FROM_NUMBER[type.dtype.kind], PTR, *parts(value))


@helper(PTR, PTR, PTR, PTR, attributes="noinline optsize")
def _box_rows(f: Function, owner: Value, lister: Value, dtype: Value) -> Value:
    """A row that is there twice is one list."""
    rows, count = Rows(f, owner, ADDRESS, None), f.variable(I64, 0)
    with f.if_(owner != NULL):
        count.set(rows.length())
    items = f.variable(PTR, f.call_external("PyList_New", PTR, count.get()))
    with f.if_(items.get() != NULL), f.loop(count.get()) as place:
        new, known = f.if_else(f.load(PTR, boxed := rows.row(place) + BOXED) == NULL)
        with new:
            f.store(f.call_pointer(lister, PTR, rows.row(place), dtype), boxed)
        with known:
            cpython.retain(f, f.load(PTR, boxed))
        with f.if_((item := f.load(PTR, boxed)) == NULL):
            cpython.drop(f, items.get())
            items.set(NULL)
            f.break_()
        f.store(item, f.element(PTR, field(f, PTR, items.get(), cpython.LIST_ITEMS), place))
    with f.loop(count.get()) as place:
        f.store(NULL, rows.row(place) + BOXED)
    return items.get()


def _lister(outer: Function, type: ScalarType) -> Callee:
    """The function that makes a Python list of a list of such numbers, given their dtype."""

    def define(f: Function) -> None:
        owner, dtype = f.arguments
        numbers, count = Numbers(f, owner, type.dtype, None), f.variable(I64, 0)
        with f.if_(owner != NULL):  # Otherwise it is undefined.
            count.set(numbers.length())
        items = f.call_external("PyList_New", PTR, count.get())
        with f.if_(items == NULL):
            f.ret(NULL)
        with f.loop(count.get()) as place:
            if not type.python:
                item = f.call_external("PyArray_Scalar", PTR, numbers.address(place), dtype, NULL)
            else:
                item = _python_number(f, numbers.get(place), type)
                if type.dtype.kind == "b":
                    cpython.retain(f, item)
            with f.if_(item == NULL):
                cpython.drop(f, items)
                f.ret(NULL)
            f.store(item, f.element(PTR, field(f, PTR, items, cpython.LIST_ITEMS), place))
        f.ret(items)

    name = f"box_list.{'python' if type.python else 'numpy'}.{type.dtype.name}"
    return define_helper(outer.module, name, PTR, [PTR, PTR], define, attributes="noinline optsize")


def box_each(frame: Frame, values: Sequence[Named], natives: Sequence[Native]) -> list[Value]:
    """A value that is there twice is one object, and so are lists that turn out to be one."""
    distinct = dict(zip(values, natives, strict=True))
    boxed = {value: box(frame, native, value.type) for value, native in distinct.items()}
    pointers = ((value, at) for value, at in distinct.items() if isinstance(at, Value))
    lists = {value: at for value, at in pointers if isinstance(value.type, ListType)}
    for first, second in itertools.combinations(lists, 2):
        if not (_is_new_list(first) and _is_new_list(second)):
            is_same = lists[first] == lists[second]
            boxed[second] = frame.f.select(is_same, boxed[first], boxed[second])
    return [boxed[value] for value in values]


def _is_new_list(value: Named) -> bool:
    return value.producer is not None and value.producer.op is LIST_NEW


def box_tuple(frame: Frame, values: Sequence[Named], natives: Sequence[Native]) -> Value:
    """The tuple lasts until the scope ends."""
    f = frame.f
    items = frame.own(f.call_external("PyTuple_New", PTR, const(I64, len(values))))
    for position, item in enumerate(box_each(frame, values, natives)):
        f.call_external(
            "PyTuple_SetItem", I32, items, const(I64, position), cpython.retain(f, item)
        )
    return items
