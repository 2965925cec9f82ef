"""Edits to files of saved statistics."""

import ctypes
import ctypes.util
from pathlib import Path


def with_another_graph_hash(source: Path, target: Path) -> Path:
    """As the file looks to a ptec whose passes have changed."""
    xxh3 = ctypes.CDLL(ctypes.util.find_library("xxhash")).XXH3_64bits
    xxh3.argtypes, xxh3.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64
    body = source.read_bytes()[:-8]
    body = body[:12] + bytes(8) + body[20:]
    target.write_bytes(body + xxh3(body, len(body)).to_bytes(8, "little"))
    return target
