"""Machine code and rewritten functions, kept between processes. A fault costs only a recompile.

A file is named by the hash of its key, and starts with a checksum of that name and its contents.
Files are spread over folders that each have a share of the size limit, so that making room looks at
only a few of them.
"""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_FOLDERS = 64
_BYTES_IN_A_FOLDER = 4 << 20
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gave for this key, in this process or another."""
    digest = hashlib.sha256(key.encode()).digest()
    try:
        path = _root() / "machine-code" / f"{digest[0] % _FOLDERS:02}" / digest.hex()
    except RuntimeError:  # The user has no home folder.
        return make()
    with suppress(OSError):
        stored = path.read_bytes()
        checksum, contents = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum == hashlib.sha256(digest + contents).digest():
            with suppress(OSError):
                os.utime(path)
            return contents
    contents = make()
    with suppress(OSError):
        _write(path, hashlib.sha256(digest + contents).digest() + contents)
        _make_room(path.parent)
    return contents


def _root() -> Path:
    if chosen := os.environ.get("VITRIFY_CACHE_DIR"):
        return Path(chosen).expanduser()
    import platformdirs  # It is slow to load.

    return platformdirs.user_cache_path("vitrify").expanduser()


def _write(path: Path, contents: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(contents)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _make_room(folder: Path) -> None:
    """Removes the files that were used longest ago."""
    files = [(path.stat(), path) for path in folder.iterdir()]
    total = 0
    for status, path in sorted(files, key=lambda file: file[0].st_mtime_ns, reverse=True):
        total += status.st_size
        if total > _BYTES_IN_A_FOLDER:
            path.unlink(missing_ok=True)
