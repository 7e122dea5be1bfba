"""Compiled kernels on disk, shared by concurrent jobs on unlike nodes.

An entry is named by a digest of all that went into it, so two writers of one name write the same
thing and nobody needs a lock. It starts with a checksum, and a damaged entry counts as absent.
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
    """PHASEFIT_CACHE, or else phasefit's folder in the user's cache."""
    if chosen := os.environ.get("PHASEFIT_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "phasefit"


def digest(*parts: object) -> str:
    """A name for whatever is made from `parts`, whose reprs must be the same in every process."""
    return hashlib.sha256(repr((_FORMAT_VERSION, parts)).encode()).hexdigest()[:32]


def read(name: str) -> bytes | None:
    """An entry's contents, or None where it is absent or damaged."""
    try:
        stored = (folder() / name).read_bytes()
    except OSError:
        return None
    checksum, contents = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return contents if hashlib.sha256(contents).digest() == checksum else None


def write(name: str, contents: bytes) -> None:
    """Store an entry."""
    write_plain(name, hashlib.sha256(contents).digest() + contents)


def write_plain(name: str, contents: bytes) -> None:
    """Store a file as it is. A cache that cannot be written costs time, so it only warns."""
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
    """An entry's contents, built and stored first where need be."""
    contents = read(name)
    if contents is None:
        contents = build()
        write(name, contents)
    return contents
