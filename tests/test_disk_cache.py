"""Machine code is kept between processes, and a bad cache costs only a recompile."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.graphs import sketch

from vitrify import disk_cache
from vitrify.backends import native
from vitrify.backends.native.llvm import jit
from vitrify.backends.native.llvm.cpu import standalone_cpu


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("VITRIFY_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compilations(monkeypatch):
    seen, compile_object = [], jit.compile_object

    def counting(module, **options):
        seen.append(module)
        return compile_object(module, **options)

    monkeypatch.setattr(jit, "compile_object", counting)
    return seen


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def add(number):
    graph = sketch(lambda s, x: [s.add(x, number)], np.float64(1))
    return native.compile_graph(graph)(np.float64(1))[0]


def test_each_program_is_compiled_once(compilations):
    assert [add(2.0), add(3.0), add(2.0), add(3.0)] == [3, 4, 3, 4]
    assert len(compilations) == 2


def test_code_for_another_cpu_is_not_used(compilations, monkeypatch):
    add(2.0)
    monkeypatch.setattr(jit, "target_cpu", lambda: standalone_cpu(None))
    add(2.0)
    assert len(compilations) == 2


DAMAGE = {
    "empty": lambda own, other: b"",
    "cut short": lambda own, other: own[:-1],
    "one bit": lambda own, other: own[:200] + bytes([own[200] ^ 1]) + own[201:],
    "another program": lambda own, other: other,
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_file_is_replaced(folder, compilations, kind):
    add(2.0)
    (own,) = files_in(folder)
    add(3.0)
    (other,) = set(files_in(folder)) - {own}
    own.write_bytes(DAMAGE[kind](own.read_bytes(), other.read_bytes()))
    assert add(2.0) == add(2.0) == 3
    assert len(compilations) == 3


def test_a_cache_that_cannot_be_made(folder):
    folder.write_text("in the way")
    assert add(2.0) == 3


def test_a_failed_write_leaves_nothing(folder, monkeypatch):
    def refuse(source, target):
        raise PermissionError(target)

    monkeypatch.setattr(os, "replace", refuse)
    assert add(2.0) == 3 and not files_in(folder)


def test_the_files_used_longest_ago_make_room(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "_FOLDERS", 1)
    monkeypatch.setattr(disk_cache, "_BYTES_IN_A_FOLDER", 2500)
    for key in "ab":
        disk_cache.cached(key, lambda: key.encode() * 1000)
    for path in files_in(folder):
        os.utime(path, (0, 0))
    assert disk_cache.cached("a", bytes) == b"a" * 1000
    disk_cache.cached("c", lambda: b"c" * 1000)
    assert {path.read_bytes()[-1:] for path in files_in(folder)} == {b"a", b"c"}


def test_processes_share_the_cache(folder, tmp_path):
    script = tmp_path / "script.py"
    script.write_text("""
import sys, numpy as np, vitrify
from vitrify.backends.native.llvm import jit

def relax(a, b, steps):
    for _ in range(steps):
        b[1:-1] = (a[:-2] + a[2:]) / 2
        a, b = b, np.exp(-a)
    return a @ b.T, a.sum(axis=0)

if sys.argv[1] == "again":
    jit.compile_object = None
results = [f(*np.ones((2, 200, 200)), 3) for f in (relax, vitrify.to_static(relax))]
assert all(map(np.allclose, *results))
""")

    def run(mode):
        subprocess.run([sys.executable, script, mode], check=True, timeout=100)

    with ThreadPoolExecutor() as starters:
        list(starters.map(run, ["first", "first"]))
    run("again")
