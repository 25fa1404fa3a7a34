"""Takes saved files apart and puts them together, by docs/format.md alone."""

import hashlib
import json
import struct
from pathlib import Path

HEADER = struct.Struct("<8sIQQ")
KEPT = Path(__file__).parent / "version_1"


def unpack(path):
    content = Path(path).read_bytes()
    end = HEADER.size + HEADER.unpack_from(content)[2]
    return json.loads(content[HEADER.size : end]), content[end:-32]


def pack(description, data=b"", version=1):
    text = description if isinstance(description, bytes) else json.dumps(description).encode()
    content = HEADER.pack(b"\x89VIT\r\n\x1a\n", version, len(text), len(data)) + text + data
    return content + hashlib.sha256(content).digest()


def nodes(region):
    for node in region["nodes"]:
        yield node
        for inner in node["regions"]:
            yield from nodes(inner)
