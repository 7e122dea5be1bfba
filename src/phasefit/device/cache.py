"""The cache of compiled kernels on disk, which concurrent jobs on different nodes can share.

An entry is named by a digest of all its inputs. Two writers of one name therefore write the same
bytes, and no lock is needed. An entry starts with a checksum, and counts as absent if it is
damaged.
"""

import hashlib
import os
import warnings
from collections.abc import Callable
from pathlib import Path

from phasefit.files import replacing

_FORMAT_VERSION = 1
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    """Return PHASEFIT_CACHE, or else phasefit's folder in the user's cache."""
    if chosen := os.environ.get("PHASEFIT_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "phasefit"


def digest(*parts: object) -> str:
    """Return a hash of `parts`, whose reprs must be the same in every process."""
    return hashlib.sha256(repr((_FORMAT_VERSION, parts)).encode()).hexdigest()[:32]


def read(name: str) -> bytes | None:
    """Return an entry's contents, or None if it is absent or damaged."""
    try:
        stored = (folder() / name).read_bytes()
    except OSError:
        return None
    checksum, contents = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return contents if hashlib.sha256(contents).digest() == checksum else None


def write(name: str, contents: bytes) -> None:
    """Store an entry with its checksum."""
    write_plain(name, hashlib.sha256(contents).digest() + contents)


def write_plain(name: str, contents: bytes) -> None:
    """Store a file without a checksum. A failure only costs time, so it is a warning."""
    try:
        with replacing(folder() / name) as temporary:
            temporary.write_bytes(contents)
    except OSError as error:
        warnings.warn(
            f"kernels cannot be cached in {folder()} ({error.strerror}), so every run compiles "
            "them again. Set PHASEFIT_CACHE to a folder that can be written.",
            stacklevel=1,
        )


def remember(name: str, build: Callable[[], bytes]) -> bytes:
    """Return an entry's contents. If it is absent, call `build` and store the result."""
    contents = read(name)
    if contents is None:
        contents = build()
        write(name, contents)
    return contents
