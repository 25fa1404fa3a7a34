"""The one writer of the files that users ask for, in every format.

A file is written whole or not at all. Links to it go on leading to it, and it keeps its mode and
its owner.
"""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A draft to write, which takes the file's place unless the body raises.

    It has the name that was given. What the body writes beside it goes beside that name, and has
    the file's mode if it is new.
    """
    given, target = Path(path), _regular(path)
    with _folder_beside(target) as folder:
        yield (draft := Path(folder, given.name))
        others = {
            x: _regular(given.with_name(x.name)) for x in Path(folder).iterdir() if x != draft
        }
        for file, place in others.items():
            with _folder_beside(place) as near:  # A link may lead to another file system.
                _put(Path(shutil.move(file, near)), place, place if place.exists() else target)
        _put(draft, target, target)  # It goes last, so that it never names a file that is missing.


def _regular(path: str | os.PathLike[str]) -> Path:
    """Where its links lead."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise OSError(errno.EINVAL, "it is not a regular file", os.fspath(path))
    return Path(os.path.realpath(path))


def _folder_beside(file: Path) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(dir=file.parent, prefix=".vitrify-")


def _put(draft: Path, target: Path, model: Path) -> None:
    with open(draft, "r+b") as file:
        os.fsync(file.fileno())
    has_owner = not model.exists() or _take_permissions(draft, model)
    if not target.exists() or (has_owner and target.stat().st_nlink == 1):
        os.replace(draft, target)
        return
    # A new file would lose the old one's hard links or its owner.
    backup = shutil.copyfile(target, draft.with_name(f"{draft.name}~"))
    try:
        shutil.copyfile(draft, target)
    except BaseException:
        shutil.copyfile(backup, target)
        raise


def _take_permissions(draft: Path, model: Path) -> bool:
    """Whether the draft could get the model's owner and group, besides its mode."""
    old, new = model.stat(), draft.stat()
    try:
        if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
            os.chown(draft, old.st_uid, old.st_gid)
    except OSError:
        return False
    finally:
        with contextlib.suppress(PermissionError):  # Some file systems have no modes.
            shutil.copymode(model, draft)
    return True
