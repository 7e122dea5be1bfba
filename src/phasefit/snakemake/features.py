"""Extracts a job's features: the numbers and settings that its needs may follow.

A job with the wildcard k=31 and two named inputs might have

    {"input.reads": 2e9, "input.index": 5e8, "wildcards.k": 31.0, "params.mode": "5e884898"}

among them. Compressed inputs count with their estimated unpacked size, and texts as digests.
`phasefit.reserve.drivers` finds out which features matter.
"""

import bz2
import hashlib
import lzma
import math
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from numbers import Real
from pathlib import PurePath
from stat import S_ISDIR
from typing import Any

Features = dict[str, float | str]

# Features travel on a command line, so only this many named inputs and settings are kept.
_MOST_INPUTS, _MOST_SETTINGS = 8, 24
# A wildcard that is a number: "31", "k31" or "10M". Longer names with digits are usually samples.
_NUMBER = re.compile(
    r"([A-Za-z]{0,2}|[A-Za-z]+[_=-])(\d+\.?\d*(?:[eE][+-]?\d+)?)([kKMG]?)[a-z]{0,2}"
)
_MULTIPLES = {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}

# The compression ratio is measured on this many of a job's files, by unpacking this much of each,
# which is read in blocks of this size.
_SAMPLED_FILES, _SAMPLE_BYTES, _READ_BYTES = 8, 1 << 19, 1 << 12
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    **dict.fromkeys((".gz", ".bgz", ".tgz", ".bam"), partial(zlib.decompressobj, wbits=31)),
    ".bz2": bz2.BZ2Decompressor,
    ".xz": lzma.LZMADecompressor,
}


def of_inputs(sizes: Mapping[str, int], named: Mapping[str, Sequence[str]]) -> Features:
    """Return the features of a job's inputs, apart from their sum, which has its own column.

    `sizes` has each input file's size, and `named` the files under each name.
    """
    unpacked = _unpacked(sizes)
    features: Features = {}
    if unpacked != sizes:
        features["unpacked input"] = sum(unpacked.values())
    if len(sizes) > 1:
        for name, paths in list(named.items())[:_MOST_INPUTS]:
            if all(path in unpacked for path in paths):
                features[f"input.{name}"] = sum(unpacked[path] for path in paths)
        features["largest input"] = max(unpacked.values())
        features["count of inputs"] = len(sizes)
    return features


def of_wildcards(wildcards: Mapping[str, str]) -> Features:
    """Return the features of the wildcards that are numbers."""
    features: Features = {}
    for name, value in wildcards.items():
        if match := _NUMBER.fullmatch(str(value)):
            features |= _finite(f"wildcards.{name}", match[2], _MULTIPLES[match[3]])
    return features


def of_settings(settings: Mapping[str, Any], wildcards: Iterable[str]) -> Features:
    """Return the features of parameters and config values.

    Numbers are kept as they are. A text becomes a digest, since it may hold a secret. The values of
    the job's `wildcards` are removed from it first, or each job's text would be new.
    """
    own = sorted(map(re.escape, filter(None, map(str, wildcards))), key=len, reverse=True)
    features: Features = {}
    for name, value in _leaves(settings):
        if len(features) >= _MOST_SETTINGS:
            break
        if isinstance(value, list | tuple):
            features[f"{name}.length"] = len(value)
            value = " ".join(str(item) for item in value[:64] if isinstance(item, str | Real))
        elif not isinstance(value, bool | None) and (number := _finite(name, value)):
            features |= number
            continue
        if isinstance(value, str | bool | PurePath | None):
            text = str(value)
            text = re.sub(rf"(?<![^\W_])({'|'.join(own)})(?![^\W_])", "", text) if own else text
            features[name] = hashlib.sha256(os.fsencode(text)).hexdigest()[:8]
    return features


def _leaves(settings: Mapping[str, Any], depth: int = 4) -> Iterator[tuple[str, Any]]:
    """Yield the values of nested mappings, under dotted names."""
    for name, value in settings.items():
        if not isinstance(value, Mapping):
            yield name, value
        elif depth:
            yield from _leaves({f"{name}.{key}": item for key, item in value.items()}, depth - 1)


def _finite(name: str, value: Any, multiple: float = 1) -> Features:
    if isinstance(value, str | Real):
        with suppress(ValueError, OverflowError):
            if math.isfinite(number := float(value) * multiple) and abs(number) < 1e30:
                return {name: number}
    return {}


def size_of(paths: Iterable[str]) -> int | None:
    """Return the bytes in these files and folders, or None while one of them is missing."""
    total = 0
    for path in paths:
        try:
            status = os.stat(path)  # noqa: PTH116 (pathlib would triple this cost of a dry run)
        except OSError:
            return None
        is_folder = S_ISDIR(status.st_mode)
        total += _size_of_folder(str(path), status.st_mtime_ns) if is_folder else status.st_size
    return total


@lru_cache(maxsize=1024)
def _size_of_folder(path: str, changed_ns: int) -> int:
    """Return a folder's bytes. It is cached, since thousands of jobs may share one folder."""
    total = 0
    with suppress(OSError):
        for entry in list(os.scandir(path)):
            if entry.is_dir(follow_symlinks=False):
                total += _size_of_folder(entry.path, changed_ns)
            elif entry.is_file():
                total += entry.stat().st_size
    return total


def _unpacked(sizes: Mapping[str, int]) -> dict[str, int]:
    """Return each file's unpacked size. The largest are sampled, and the rest taken to be alike."""
    packed = [
        path for path, size in sizes.items() if size and path.endswith((*_DECOMPRESSORS, ".zst"))
    ]
    largest = sorted(packed, key=sizes.__getitem__)[-_SAMPLED_FILES:]
    found = {path: _unpacked_size(path, sizes[path]) for path in largest}
    ratio = sum(found.values()) / max(sum(sizes[path] for path in largest), 1)
    return {**sizes, **{path: round(sizes[path] * ratio) for path in packed}, **found}


@lru_cache(maxsize=4096)
def _unpacked_size(path: str, size: int) -> int:
    """Estimate a file's unpacked size from the ratio at its start, or read it from the file."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            if path.endswith(".zst"):
                return _stated_by_zstd(file.read(18)) or size
            new = _DECOMPRESSORS[PurePath(path).suffix]
            decompressor, read, written, rest = new(), 0, 0, b""
            while written < _SAMPLE_BYTES and (block := rest or file.read(_READ_BYTES)):
                read += 0 if rest else len(block)
                written += len(decompressor.decompress(block, 16 * _SAMPLE_BYTES))
                # BGZF and parallel compressors write many streams in a row.
                rest = decompressor.unused_data if decompressor.eof else b""
                decompressor = new() if decompressor.eof else decompressor
            estimate = round(size * written / read)
            if not path.endswith((".gz", ".tgz")):
                return estimate
            file.seek(-4, os.SEEK_END)
            stated = int.from_bytes(file.read(4), "little")  # Of the last stream, modulo 4 GiB.
            return stated if stated > estimate / 1.5 else estimate
    except (OSError, EOFError, KeyError, ZeroDivisionError, zlib.error, lzma.LZMAError):
        return size


def _stated_by_zstd(header: bytes) -> int:
    """Return the content size in a frame's header (RFC 8878), or 0 where it has none."""
    if len(header) < 6 or header[:4] != b"\x28\xb5\x2f\xfd":
        return 0
    flags = header[4]
    single_segment = flags >> 5 & 1
    start = 6 - single_segment + (0, 1, 2, 4)[flags & 3]
    length = (single_segment, 2, 4, 8)[flags >> 6]
    return int.from_bytes(header[start : start + length], "little") + 256 * (length == 2)
