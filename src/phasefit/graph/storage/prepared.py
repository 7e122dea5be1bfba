"""The prepared file: a short header, then aligned arrays that are used where they are mapped."""

import json
import mmap
import struct
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from phasefit.errors import FormatError
from phasefit.files import StrPath, replacing

MAGIC = b"\x89PFGRAPH"
VERSION = 2  # It adds string ids. A graph without them is still written as version 1.
_PREFIX = struct.Struct("<8sIII")  # magic, version, the header's length, the header's CRC-32
_ALIGNMENT = 4096


def write(path: StrPath, facts: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Write the named arrays, and a header that has the `facts` and each array's checksum."""
    version = 1 if "ids" in arrays else 2
    layout = {
        name: {"dtype": array.dtype.str, "length": len(array), "crc32": zlib.crc32(array.data)}
        for name, array in arrays.items()
    }
    header = json.dumps({**facts, "arrays": layout}).encode()
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(_PREFIX.pack(MAGIC, version, len(header), zlib.crc32(header)) + header)
        for array in arrays.values():
            file.write(bytes(-file.tell() % _ALIGNMENT))
            file.write(array.data)


def read(path: StrPath, verify: bool) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header's facts and the read-only arrays. `verify` checks every array's checksum."""
    with Path(path).open("rb") as file:
        prefix = file.read(_PREFIX.size)
        if not prefix.startswith(MAGIC):
            raise FormatError(f"{path} is not a prepared graph. Open it with graph.read.")
        if len(prefix) < _PREFIX.size:
            raise _damaged(path, "it is cut short")
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    _, version, header_length, header_crc = _PREFIX.unpack(prefix)
    if version > VERSION:
        raise FormatError(
            f"{path} has prepared graph format {version}, and this phasefit reads up to "
            f"{VERSION}. Upgrade phasefit, or prepare the graph again."
        )
    position = _PREFIX.size + header_length
    header = mapped[_PREFIX.size : position]
    if not header or zlib.crc32(header) != header_crc:
        raise _damaged(path, "its header fails its checksum")
    facts = json.loads(header)
    arrays = {}
    for name, entry in facts.pop("arrays").items():
        position += -position % _ALIGNMENT
        size = entry["length"] * np.dtype(entry["dtype"]).itemsize
        if position + size > len(mapped):
            raise _damaged(path, "it is cut short")
        arrays[name] = np.frombuffer(mapped, entry["dtype"], entry["length"], position)
        if verify and zlib.crc32(arrays[name].data) != entry["crc32"]:
            raise _damaged(path, f"its array {name} fails its checksum")
        position += size
    return facts, arrays


def _damaged(path: StrPath, reason: str) -> FormatError:
    return FormatError(f"{path} is damaged: {reason}. Delete it and prepare the graph again.")
