"""Keeps the memory of large arrays that have died, so that the next ones cause no page faults.

It is an allocator in NumPy's sense (NEP 49), over NumPy's own. So a result owns its data like any
array, and its block comes back only when NumPy frees it. A request that finds no block of its size
first frees as much as it needs, so keeping blocks does not raise a program's peak. All of this runs
with the GIL held.
"""

from __future__ import annotations

import ctypes
from functools import cache

from vitrify.backends.native import llvm
from vitrify.backends.native.llvm import (
    BOOL,
    I32,
    I64,
    NULL,
    PTR,
    VOID,
    Function,
    Module,
    Value,
    define_function,
)
from vitrify.backends.native.runtime import cpython
from vitrify.backends.native.runtime.helpers import QUICKLY_COMPILED, helper, new_ndarray

# Below this, malloc reuses memory well by itself.
SMALLEST_BLOCK = 1 << 18
MOST_BYTES_BETWEEN_RUNS = 1 << 27
_MOST_BLOCKS = 32
# From here on calloc always gives untouched pages, which a sparse user never pays for.
_SMALLEST_LAZY_ZEROS = 1 << 25

_NEW, _BEGIN, _END = "vitrify_new_large", "vitrify_begin_run", "vitrify_end_run"

# Byte offsets in the state. A block is an address and a size, and the oldest comes first.
_COUNT, _BYTES, _IS_RUNNING, _BLOCKS = 0, 8, 16, 32


def new_large(f: Function, dtype: Value, rank: Value, sizes: Value, zeroed: Value) -> Value:
    """Like `new_ndarray` with no data. New pages of zeros stay untouched, as `np.zeros` has it."""
    f.require_gil()
    return f.call_external(_NEW, PTR, dtype, rank, sizes, zeroed)


def is_used_by(module: Module) -> bool:
    return module.declares(_NEW)


def begin_run(f: Function) -> None:
    """Lifts the limit on what is kept. For a run in which nothing else allocates."""
    f.call_external(_BEGIN, VOID)


def end_run(f: Function) -> None:
    f.call_external(_END, VOID)


def _state(f: Function, offset: int) -> Value:
    return f.offset(f.module.zeroed("state", _BLOCKS + 16 * _MOST_BLOCKS, align=16), offset)


def _read(f: Function, offset: int) -> Value:
    return f.load(I64, _state(f, offset))


def _block(f: Function, position: Value | int) -> Value:
    return _state(f, _BLOCKS) + 16 * position


def _context(f: Function) -> Value:
    return f.load(PTR, f.offset(f.module.external("numpy_handler"), _Handler.context.offset))


@helper(PTR, I64, attributes=QUICKLY_COMPILED)
def _remove(f: Function, position: Value) -> Value:
    block, count = _block(f, position), _read(f, _COUNT) - 1
    address = f.load(PTR, block)
    f.store(count, _state(f, _COUNT))
    f.store(_read(f, _BYTES) - f.load(I64, block + 8), _state(f, _BYTES))
    f.memmove(block, block + 16, 16 * (count - position))
    return address


@helper(VOID, I64, attributes=QUICKLY_COMPILED)
def _shrink_to(f: Function, limit: Value) -> None:
    with f.while_(lambda: (_read(f, _BYTES) > limit) & (_read(f, _COUNT) > 0)):
        size = f.load(I64, _block(f, 0) + 8)
        f.call_external("numpy_free", VOID, _context(f), _remove(f, 0), size)


@helper(PTR, I64, attributes=QUICKLY_COMPILED)
def _find_block(f: Function, size: Value) -> Value:
    """The newest block of this size. If there is none, makes room for one and gives null."""
    with f.loop(-1, start=_read(f, _COUNT) - 1, step=-1) as position:
        fits = f.load(I64, _block(f, position) + 8) == size
        with f.if_(fits):
            f.ret(_remove(f, position))
    _shrink_to(f, _read(f, _BYTES) - size)
    return NULL


def _define_allocate(module: Module) -> None:
    f = define_function(module, "allocate", PTR, [PTR, I64], attributes=QUICKLY_COMPILED)
    context, size = f.arguments
    with f.if_((block := _find_block(f, size)) == NULL):
        f.ret(f.call_external("numpy_malloc", PTR, context, size))
    f.ret(block)

    f = define_function(module, "allocate_zeros", PTR, [PTR, I64], attributes=QUICKLY_COMPILED)
    context, size = f.arguments
    is_cleared, is_new = f.if_else(size < _SMALLEST_LAZY_ZEROS)
    with is_cleared, f.if_((block := _find_block(f, size)) != NULL):
        f.memset(block, 0, size)
        f.ret(block)
    with is_new:
        _shrink_to(f, _read(f, _BYTES) - size)
    f.ret(f.call_external("numpy_calloc", PTR, context, size, llvm.const(I64, 1)))


def _define_free(module: Module) -> None:
    f = define_function(module, "take_back", VOID, [PTR, PTR, I64], attributes=QUICKLY_COMPILED)
    context, address, size = f.arguments
    limit = f.select(_read(f, _IS_RUNNING) != 0, 1 << 62, MOST_BYTES_BETWEEN_RUNS)
    with f.if_((size < SMALLEST_BLOCK) | (size > limit) | (address == NULL)):
        f.call_external("numpy_free", VOID, context, address, size)
        f.ret()
    is_full = _read(f, _COUNT) == _MOST_BLOCKS
    _shrink_to(f, f.minimum(limit - size, _read(f, _BYTES) - f.cast(is_full, I64)))
    count = _read(f, _COUNT)
    f.store(address, _block(f, count))
    f.store(size, _block(f, count) + 8)
    f.store(count + 1, _state(f, _COUNT))
    f.store(_read(f, _BYTES) + size, _state(f, _BYTES))
    f.ret()


def _define_new(module: Module) -> None:
    f = define_function(module, _NEW, PTR, [PTR, I32, PTR, BOOL], attributes=QUICKLY_COMPILED)
    dtype, rank, sizes, zeroed = f.arguments

    def use(handler: Value) -> Value:
        return f.call_external("PyDataMem_SetHandler", PTR, handler)

    previous = use(f.select(zeroed, module.external("zeroing"), module.external("plain")))
    with f.if_(previous == NULL):
        f.ret(NULL)
    # An allocator that the user has chosen stays in charge.
    is_foreign = previous != f.load(PTR, module.external("PyDataMem_DefaultHandler"))
    with f.if_(is_foreign):
        cpython.drop(f, use(previous))
    array = new_ndarray(f, dtype, rank, sizes, NULL, 0)
    with f.if_(is_foreign & zeroed & (array != NULL)):
        count = f.call_external("PyArray_MultiplyList", I64, sizes, rank)
        itemsize = cpython.field(f, I64, dtype, cpython.DTYPE_ITEM_SIZE)
        f.memset(cpython.field(f, PTR, array, cpython.ARRAY_DATA), 0, count * itemsize)
    cpython.drop(f, use(previous))
    cpython.drop(f, previous)
    f.ret(array)


def _define_run_marks(module: Module) -> None:
    for name, is_running in ((_BEGIN, 1), (_END, 0)):
        f = define_function(module, name, VOID, [], attributes=QUICKLY_COMPILED)
        f.store(llvm.const(I64, is_running), _state(f, _IS_RUNNING))
        if not is_running:
            _shrink_to(f, MOST_BYTES_BETWEEN_RUNS)
        f.ret()


class _Handler(ctypes.Structure):
    """NumPy's PyDataMem_Handler."""

    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        *((name, ctypes.c_void_p) for name in ("context", "malloc", "calloc", "realloc", "free")),
    )


_CAPSULE_NAME = b"mem_handler"


@cache
def symbols() -> dict[str, int]:
    module = Module()
    for define in (_define_allocate, _define_free, _define_new, _define_run_marks):
        define(module)
    numpy = cpython.numpy_symbols()
    default = ctypes.py_object.from_address(numpy["PyDataMem_DefaultHandler"]).value
    theirs = _Handler.from_address(cpython.capsule_pointer(default, _CAPSULE_NAME))
    handlers = {name: _Handler.from_buffer_copy(theirs) for name in ("plain", "zeroing")}
    capsules = {
        name: cpython.new_capsule(ctypes.addressof(handler), _CAPSULE_NAME)
        for name, handler in handlers.items()
    }
    needed = {name: id(capsule) for name, capsule in capsules.items()}
    needed |= {f"numpy_{name}": getattr(theirs, name) for name in ("malloc", "calloc", "free")}
    needed["numpy_handler"] = ctypes.addressof(theirs)
    library = llvm.compile_module(module, numpy | needed, level=0)
    for handler, allocate in zip(handlers.values(), ("allocate", "allocate_zeros"), strict=True):
        handler.name = b"vitrify"
        handler.malloc, handler.free = library[allocate], library["take_back"]
    cpython.keep_forever((library, handlers, capsules, _CAPSULE_NAME))
    return {name: library[name] for name in (_NEW, _BEGIN, _END)}
