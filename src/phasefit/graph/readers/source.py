"""A file's bytes, through compression and archives. Nothing is ever unpacked onto the disk."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal

from phasefit.errors import InputError

# What the decoders raise. zipfile has RuntimeError for a password or a method that it lacks.
DAMAGE = (
    OSError,
    EOFError,
    RuntimeError,
    UnicodeError,
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
)
_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
_HEAD_BYTES = 512


def _open_zstandard(stream: IO[bytes]) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(stream, "zstd")


_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": _open_zstandard,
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
        return _plain_name(self.member or self.path.name).suffix.lower()

    @property
    def is_packed(self) -> bool:
        with self.path.open("rb") as file:
            return bool(self.archive or _decompressor(file))

    def beside(self, suffix: str) -> "Source | None":
        """The file of the same name and another suffix, if there is one."""
        wanted = _plain_name(self.member or self.path.name).with_suffix(suffix)
        for name in (f"{wanted}{ending}" for ending in ("", *_COMPRESSED_SUFFIXES)):
            if name in self.members:
                return replace(self, member=name)
            if not self.archive and self.path.with_name(name).is_file():
                return Source(self.path.with_name(name))
        return None

    def head(self) -> bytes:
        with ExitStack() as stack:
            return self._streams(stack)[-1].read(_HEAD_BYTES)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            streams = self._streams(stack)
            yield streams[-1]
            # A compressed archive's checksum comes after its last member.
            while self.archive == "tar" and streams[0].read(1 << 20):
                pass

    def _streams(self, stack: ExitStack) -> list[IO[bytes]]:
        """The file's decompressed contents and, in an archive, then the member's."""
        outer = _decompressed(stack.enter_context(self.path.open("rb")), stack)
        member: Any
        if self.archive == "zip":
            member = stack.enter_context(zipfile.ZipFile(outer)).open(self.member)
        elif self.archive == "tar":
            tar = stack.enter_context(tarfile.TarFile.open(fileobj=outer, mode="r|"))
            member = tar.extractfile(next(e for e in _files(tar) if _name(e) == self.member))
        else:
            return [outer]
        return [outer, _decompressed(io.BufferedReader(_Forward(member)), stack)]


def locate(path: Path, graph_suffixes: Collection[str]) -> Source:
    """The file itself or, in an archive, its one graph."""
    if not path.is_file():
        raise InputError("it is not a regular file" if path.exists() else "there is no such file")
    head = Source(path).head()
    if head.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(path) as archive:
            names = tuple(entry.filename for entry in archive.infolist() if not entry.is_dir())
        return Source(path, "zip", _the_graph(names, graph_suffixes), names)
    if head[257:262] == b"ustar":
        with Source(path).open() as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            names = ()
            for name in map(_name, _files(tar)):
                if _is_main_matrix(name):
                    return Source(path, "tar", name)
                names += (name,)
        return Source(path, "tar", _the_graph(names, graph_suffixes), names)
    return Source(path)


def _the_graph(names: tuple[str, ...], graph_suffixes: Collection[str]) -> str:
    visible = [
        name for name in names if not PurePosixPath(name).name.lower().startswith((".", "readme"))
    ]
    candidates = (
        [name for name in visible if _is_main_matrix(name)]
        or [name for name in visible if _plain_name(name).suffix.lower() in graph_suffixes]
        or visible
    )
    if len(candidates) != 1:
        held = ", ".join(candidates[:5]) + ", ..." * (len(candidates) > 5) or "no data file"
        raise InputError(
            f"an archive must hold one graph, and this holds {held}. Unpack it and name the graph."
        )
    return candidates[0]


def _is_main_matrix(name: str) -> bool:
    """SuiteSparse keeps the matrix as NAME/NAME.mtx, beside vectors such as NAME/NAME_b.mtx."""
    path = PurePosixPath(name)
    return path.name == f"{path.parent.name}.mtx"


def _files(tar: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    return (entry for entry in tar if entry.isfile())


def _name(entry: tarfile.TarInfo) -> str:
    return str(PurePosixPath(entry.name))


def _plain_name(name: str) -> PurePosixPath:
    path = PurePosixPath(name)
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSED_SUFFIXES else path


def _decompressor(stream: io.BufferedReader) -> Callable[[IO[bytes]], Any] | None:
    start = stream.peek(8)
    return next((opener for mark, opener in _DECOMPRESSORS.items() if start.startswith(mark)), None)


def _decompressed(stream: io.BufferedReader, stack: ExitStack) -> IO[bytes]:
    opener = _decompressor(stream)
    return stack.enter_context(opener(stream)) if opener else stream


class _Forward(io.RawIOBase):
    """A member of a streamed archive, which raises even when asked whether it can seek."""

    def __init__(self, member: io.BufferedIOBase) -> None:
        self._member = member

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._member.readinto(buffer)
