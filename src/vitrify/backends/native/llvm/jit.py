"""From IR text to an object file for this CPU, and from an object file to addresses.

The two steps are apart so that object files can be cached. One thread at a time is inside LLVM, and
none is during a `fork`.
"""

from __future__ import annotations

import ctypes
import itertools
import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from vitrify.backends.native.llvm.cpu import Cpu, target_cpu
from vitrify.backends.native.llvm.module import Module
from vitrify.disk_cache import cached

# Part of the cache's key. It goes up when this file would make other code of the same text.
_PIPELINE_VERSION = 1
_LIBRARIES_IN_AN_ENGINE = 16
_BUILTINS = ("__udivti3", "__divti3", "__umodti3", "__modti3")

_lock = threading.RLock()
_library_numbers = itertools.count()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class Library:
    """Linked code. `library[name]` is a function's address, valid while the library lives."""

    def __init__(self, tracker: Any, engine: Any) -> None:
        self._tracker = tracker
        # The collector must never find the two together, since the tracker has to go first.
        weakref.finalize(self, _unload, tracker, engine).atexit = False

    def __getitem__(self, name: str) -> int:
        return int(self._tracker[name])


def _unload(tracker: Any, engine: Any) -> None:
    tracker.close()


def _target_machine(level: int) -> Any:
    return _machine_for(target_cpu(), level)


@cache
def _machine_for(cpu: Cpu, level: int) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # The small code model reaches each constant in one instruction; JITLink keeps them near.
    return llvm.Target.from_triple(cpu.triple).create_target_machine(
        cpu=cpu.name,
        features=cpu.features,
        opt=level,
        reloc="pic",
        codemodel="small",
    )


@lru_cache(maxsize=1)
def _engine(number: int) -> Any:
    """An engine keeps some kilobytes of each library for ever, so each serves only a few."""
    return llvm.create_lljit_compiler(_target_machine(2), use_jit_link=True, suppress_errors=True)


def can_link() -> bool:
    """The engine that this makes serves the first libraries."""
    try:
        with _lock:
            _engine(0)
    except RuntimeError:
        return False
    return True


@contextmanager
def _optimised(module: Module | str, level: int) -> Iterator[Any]:
    text = str(module)
    with _lock, llvm.create_context() as context:
        machine = _target_machine(level)
        # The layout comes first, since the parser takes default alignments from it.
        target = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"'
        with llvm.parse_assembly(f"{target}\n{text}", context) as parsed:
            parsed.verify()
            options = llvm.create_pipeline_tuning_options(speed_level=level)
            options.loop_vectorization = options.slp_vectorization = True
            options.loop_interleaving = True
            with llvm.create_pass_builder(machine, options) as builder:
                passes = builder.getModulePassManager()
                passes.run(parsed, builder)
                # llvmlite's own `close` frees nothing of a pass manager.
                llvm.newpassmanagers.NewPassManager._dispose(passes)
                passes.detach()
            yield parsed


def compile_object(module: Module | str, *, level: int = 2) -> bytes:
    with _optimised(module, level) as optimised:
        return bytes(_target_machine(level).emit_object(optimised))


def optimised_ir(module: Module | str, *, level: int = 2) -> str:
    with _optimised(module, level) as optimised:
        return str(optimised)


def assembly(module: Module | str, *, level: int = 2) -> str:
    with _optimised(module, level) as optimised:
        return str(_target_machine(level).emit_assembly(optimised))


def _builtins_for(image: bytes) -> dict[str, int]:
    """LLVM's passes may call for 128-bit division, which Python does not export but LLVM has."""
    names = [name for name in _BUILTINS if name.encode() in image]
    own = ctypes.CDLL(llvm.ffi.lib._lib._name) if names else None
    return {name: ctypes.cast(own[name], ctypes.c_void_p).value or 0 for name in names if own}


def link(image: bytes, exports: Iterable[str], symbols: Mapping[str, int] | None = None) -> Library:
    """Load an object file. What it needs comes from `symbols`, or else from this process."""
    builder = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
    for name, address in (_builtins_for(image) | dict(symbols or {})).items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    with _lock:
        engine = _engine((number := next(_library_numbers)) // _LIBRARIES_IN_AN_ENGINE)
        return Library(builder.link(engine, f"vitrify.{number}"), engine)


def compile_module(
    module: Module, symbols: Mapping[str, int] | None = None, *, level: int = 2
) -> Library:
    """Compiles, unless the disk cache has the code, and links."""
    text = str(module)
    versions = f"{_PIPELINE_VERSION} {llvmlite.__version__} {llvm.llvm_version_info}"
    key = f"{versions} {target_cpu()} {level}"
    image = cached(f"{key}\n{text}", lambda: compile_object(text, level=level))
    return link(image, module.exports, symbols)
