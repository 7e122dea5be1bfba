"""Opens a file's bytes through compression and archives, without unpacking onto the disk.

    with located(Path("roads.tar.gz"), is_data) as source, source.open() as stream:
        ...  # `stream` has the bytes of the one member that `is_data` accepts.

Compression and archives are recognised by their signatures, and not by the file's name.
"""

import bz2
import gzip
import io
import lzma
import resource
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal

from phasefit import memory
from phasefit.errors import InputError

# What the decoders raise. zipfile has RuntimeError for a password or a method that it lacks.
_DAMAGE = (
    *(OSError, EOFError, RuntimeError, UnicodeError),
    *(zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile),
)
_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
# A file that expands past both is taken for a compression bomb. Real data shrinks 3 to 30 times.
_MAX_EXPANDED_BYTES, _MAX_EXPANSION = 1 << 28, 200
_MAX_MEMBERS = 100_000


def _open_zstandard(stream: IO[bytes]) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(stream, "zstd")


_DECOMPRESSORS: dict[tuple[bytes, ...], Callable[[IO[bytes]], Any]] = {
    (b"\x1f\x8b",): gzip.open,
    tuple(b"BZh%d" % level for level in range(1, 10)): bz2.open,
    (b"\xfd7zXZ",): lzma.open,
    (b"\x28\xb5\x2f\xfd",): _open_zstandard,
}


@dataclass(frozen=True)
class Source:
    """A file, or one member of an archive."""

    path: Path
    archive: Literal["tar", "zip"] | None = None
    member: str = ""
    members: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.member} in {self.path}" if self.archive else str(self.path)

    @property
    def suffix(self) -> str:
        return plain_name(self.member or self.path.name).suffix.lower()

    @property
    def is_packed(self) -> bool:
        with self.path.open("rb") as file:
            return bool(self.archive or _decompressor(file))

    def sibling(self, suffix: str) -> "Source | None":
        """Return the file or member with the same stem and this suffix, or else None."""
        wanted = plain_name(self.member or self.path.name).with_suffix(suffix)
        for name in (f"{wanted}{ending}" for ending in ("", *_COMPRESSED_SUFFIXES)):
            if name in self.members:
                return replace(self, member=name)
            if not self.archive and self.path.with_name(name).is_file():
                return Source(self.path.with_name(name))
        return None

    def head(self) -> bytes:
        """Return the first 4,096 bytes after decompression, which hold any signature."""
        with ExitStack() as stack:
            return self._streams(stack)[-1].read(4096)

    def seekable(self) -> Path | io.BytesIO:
        """Return the path or, if the file is packed, its contents in memory."""
        if not self.is_packed:
            return self.path
        with self.open() as stream:
            return io.BytesIO(stream.read())

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            streams = self._streams(stack)
            yield streams[-1]
            # A compressed archive's checksum comes after its last member.
            while self.archive == "tar" and streams[0].read(1 << 20):
                pass

    def _streams(self, stack: ExitStack) -> list[IO[bytes]]:
        """Open the file's decompressed contents and, in an archive, also the member's."""
        file = stack.enter_context(self.path.open("rb"))

        def decompressed(stream: io.BufferedReader) -> IO[bytes]:
            if opener := _decompressor(stream):
                return io.BufferedReader(_BombGuard(stack.enter_context(opener(stream)), file))
            return stream

        outer = decompressed(file)
        member: Any
        if self.archive == "zip":
            member = stack.enter_context(zipfile.ZipFile(outer)).open(self.member)
        elif self.archive == "tar":
            tar = stack.enter_context(tarfile.TarFile.open(fileobj=outer, mode="r|"))
            member = tar.extractfile(next(e for name, e in _files(tar) if name == self.member))
        else:
            return [outer]
        return [outer, decompressed(io.BufferedReader(_BombGuard(member, file)))]


@contextmanager
def located(path: Path, is_data: Callable[[PurePosixPath], bool]) -> Iterator[Source]:
    """Yield the file itself or, in an archive, the one member whose name `is_data` accepts.

    Whatever goes wrong inside the block becomes an `InputError` that names the file.
    """
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        import pyarrow as pa

        # Arrow's own allocator reserves a GiB of addresses at once, which counts against the limit.
        pa.set_memory_pool(pa.system_memory_pool())
    source = Source(path)
    try:
        source = _locate(source, is_data)
        yield source
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except PermissionError as error:
        raise InputError(f"{error.filename}: you have no permission to read it") from None
    except MemoryError:
        raise InputError(
            f"{source}: reading it needs more than the {memory.limit_bytes() / 2**30:,.1f} GiB of "
            "memory that this process may use"
        ) from None
    except _DAMAGE as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{source} cannot be read: it is damaged or cut short ({cause}). "
            "Download or copy it again."
        ) from error


def plain_name(name: str) -> PurePosixPath:
    """Return a name without a compressor's suffix."""
    path = PurePosixPath(name)
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSED_SUFFIXES else path


def _locate(file: Source, is_data: Callable[[PurePosixPath], bool]) -> Source:
    if not file.path.is_file():
        exists = file.path.exists()
        raise InputError("it is not a regular file" if exists else "there is no such file")
    head, names = file.head(), []
    if head.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(file.path) as archive:
            names = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
        if {"[Content_Types].xml", "content.xml"} & set(names):
            raise InputError("it is a workbook. Save the sheet as CSV.")
        if names and all(name.endswith(".npy") for name in names):
            return file  # NumPy's and SciPy's .npz
        return Source(file.path, "zip", _data_member(names, is_data), tuple(names))
    if head[257:262] != b"ustar":
        return file
    with file.open() as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
        for name, _ in _files(tar):
            if _is_main_matrix(name):
                return Source(file.path, "tar", name)
            names.append(name)
    return Source(file.path, "tar", _data_member(names, is_data), tuple(names))


def _data_member(names: list[str], is_data: Callable[[PurePosixPath], bool]) -> str:
    """Return the one member of an archive that holds the data, or raise InputError."""
    visible = [n for n in names if not PurePosixPath(n).name.lower().startswith((".", "readme"))]
    found = (
        [name for name in visible if _is_main_matrix(name)]
        or [name for name in visible if is_data(plain_name(name))]
        or visible
    )
    if len(found) != 1:
        held = ", ".join(found[:5]) + ", ..." * (len(found) > 5) or "no data file"
        raise InputError(
            f"an archive must hold one data set, and this holds {held}. Unpack it and name the one."
        )
    return found[0]


def _is_main_matrix(name: str) -> bool:
    """SuiteSparse keeps the matrix as NAME/NAME.mtx, sibling vectors such as NAME/NAME_b.mtx."""
    path = PurePosixPath(name)
    return path.name == f"{path.parent.name}.mtx"


def _files(tar: tarfile.TarFile) -> Iterator[tuple[str, tarfile.TarInfo]]:
    for count, entry in enumerate(tar):
        if count == _MAX_MEMBERS:
            raise InputError(f"the archive is past the limit of {_MAX_MEMBERS:,} members")
        if entry.isfile():
            yield str(PurePosixPath(entry.name)), entry


def _decompressor(stream: io.BufferedReader) -> Callable[[IO[bytes]], Any] | None:
    start = stream.peek(8)
    return next((opener for mark, opener in _DECOMPRESSORS.items() if start.startswith(mark)), None)


class _BombGuard(io.RawIOBase):
    """A stream unpacked from `file`, which raises if it expands as a compression bomb does."""

    def __init__(self, stream: io.BufferedIOBase, file: IO[bytes]) -> None:
        self._stream, self._file, self._size = stream, file, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        more = self._stream.readinto(buffer)
        self._size += more
        if self._size > _MAX_EXPANDED_BYTES and self._size > _MAX_EXPANSION * self._file.tell():
            raise InputError(
                f"it expands to over {_MAX_EXPANSION} times its size, which is the limit, as a "
                "compression bomb does. If it is real data, unpack it first."
            )
        return more
