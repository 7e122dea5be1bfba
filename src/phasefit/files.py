"""Files that appear whole or not at all, without locks, so that NFS will do."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

StrPath = str | os.PathLike[str]
Paths = Sequence[StrPath]


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a temporary file name that becomes `path` when the block ends without an error.

    The name is hidden and keeps the suffix, for writers that choose their format by it.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".partial-{os.urandom(8).hex()}{path.suffix}")
    try:
        yield temporary
        # A full disk can go unreported until the data is flushed.
        with temporary.open("rb") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
