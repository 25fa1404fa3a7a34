"""The bytes of a file: a header, a JSON description, array data and a checksum.

Nothing is compressed, and nothing is allocated before the header agrees with the file's size.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import struct
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from vitrify.backends.saved import limits
from vitrify.backends.saved.fields import Unreadable, expect, malformed
from vitrify.files import writing

Bytes: TypeAlias = np.ndarray[tuple[int], np.dtype[np.uint8]]

MAGIC = b"\x89VIT\r\n\x1a\n"
VERSION = 6

_HEADER = struct.Struct("<8sIQQ")
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


def encode(description: Any) -> bytes:
    return json.dumps(description, separators=(",", ":")).encode("ascii")


def decode(text: bytes) -> Any:
    # The parser recurses in C, as deep as the process's recursion limit lets it.
    brackets = np.frombuffer(_JSON_STRING.sub(b"", text).translate(None, _NOT_BRACKETS), np.uint8)
    opens = (brackets == ord("[")) | (brackets == ord("{"))
    depth = np.cumsum(opens.view(np.int8) * 2 - 1, dtype=np.int32).max(initial=0)
    expect(depth <= limits.JSON_DEPTH, f"it is nested more than {limits.JSON_DEPTH} deep")
    try:
        return json.loads(text.decode("ascii"))
    except ValueError as error:
        raise malformed(f"its description is not JSON ({error})") from None


def check_sizes(text_bytes: int, data_bytes: int) -> None:
    for part, size, most in [
        ("description takes", text_bytes, limits.DESCRIPTION_BYTES),
        ("arrays take", data_bytes, limits.DATA_BYTES),
    ]:
        if size > most:
            raise Unreadable(f"it is too large: its {part} {size} bytes, and the limit is {most}")


def write(path: str | os.PathLike[str], text: bytes, data: Sequence[Bytes], version: int) -> None:
    header = _HEADER.pack(MAGIC, version, len(text), sum(map(len, data)))
    checksum = hashlib.sha256()
    with writing(path) as draft, open(draft, "wb") as file:
        for piece in [memoryview(header + text), *(array.data for array in data)]:
            checksum.update(piece)
            file.write(piece)
        file.write(checksum.digest())


def read(path: str | os.PathLike[str]) -> tuple[bytes, Bytes]:
    """The description and the array data of a file that is whole."""
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe might never end.
        raise Unreadable("it is not a regular file")
    with open(path, "rb") as file:
        header = file.read(_HEADER.size)
        text_bytes, data_bytes = _sizes(header, os.fstat(file.fileno()).st_size)
        text, data = file.read(text_bytes), np.empty(data_bytes, np.uint8)
        file.readinto(data.data)
        checksum = hashlib.sha256(header + text)
        checksum.update(data.data)
        if checksum.digest() != file.read(_CHECKSUM_BYTES):
            raise Unreadable("it is damaged or was altered: its checksum does not match")
    return text, data


def _sizes(header: bytes, file_bytes: int) -> tuple[int, int]:
    if not header:
        raise Unreadable("it is empty")
    if not MAGIC.startswith(header[: len(MAGIC)]):
        raise Unreadable("it is not a saved vitrify program")
    if len(header) < _HEADER.size:
        raise Unreadable("it is cut short, inside its header")
    _, version, text_bytes, data_bytes = _HEADER.unpack(header)
    if version > VERSION:
        raise Unreadable(
            f"it has format version {version}, which is newer than this release's {VERSION}; "
            "upgrade vitrify"
        )
    if version < 1:
        raise Unreadable("it is damaged: there is no format version 0")
    check_sizes(text_bytes, data_bytes)
    whole = _HEADER.size + text_bytes + data_bytes + _CHECKSUM_BYTES
    if file_bytes != whole:
        problem = "is cut short" if file_bytes < whole else "is damaged or was added to"
        raise Unreadable(f"it {problem}: it has {file_bytes} bytes, and its header says {whole}")
    return text_bytes, data_bytes
