"""Reads a text file as blocks of whole lines, which several threads parse at once."""

import ctypes
import io
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import IO, NamedTuple, TypeVar

import numpy as np

from phasefit import memory, progress, threads
from phasefit.datasets.reading import Reading, shown
from phasefit.datasets.source import Source
from phasefit.errors import InputError

_BLOCK_BYTES = 1 << 20
_MAX_LINE_BYTES = 1 << 28
_MAX_HEAD_BYTES, _MAX_HEAD_LINES = 1 << 26, 1 << 20
_MAX_THREADS = 8  # More would wait for the one thread that reads.
_BACKLOG = 2  # The blocks that are read ahead for each thread.
# Whole rows, in which a quoted cell may hold line breaks.
_ROWS = re.compile(rb'(?:(?:[^"\n]++|"[^"]*+")*+\n)*+')
NOT_TEXT = "this is not UTF-8 text, nor a known binary format. Save it as UTF-8."

Parsed = TypeVar("Parsed")


class Line(NamedTuple):
    number: int
    text: str

    def error(self, problem: str) -> InputError:
        return InputError(f"line {self.number} ({shown(self.text)}): {problem}")


class Block(NamedTuple):
    data: bytes  # Every line ends in "\n".
    first_line: int
    num_lines: int

    def lines(self) -> Iterator[Line]:
        """Yield the lines that are not blank. A byte that is not UTF-8 becomes U+FFFD."""
        for number, line in enumerate(io.BytesIO(self.data), self.first_line):
            if not line.isspace():
                yield Line(number, line.decode(errors="replace").rstrip("\n"))

    def after(self, line: int) -> "Block":
        """Return the part of the block that follows the line with this number."""
        skipped = min(max(line + 1 - self.first_line, 0), self.num_lines)
        data = self.data.split(b"\n", skipped)[-1] if skipped else self.data
        return Block(data, self.first_line + skipped, self.num_lines - skipped)


class Text:
    """An open file. `lines` may be called any number of times, and then `map` once."""

    def __init__(self, stream: IO[bytes], reading: Reading) -> None:
        self.reading = reading
        self._unread = _blocks(stream)
        self._seen: list[Block] = []

    def lines(self) -> Iterator[Line]:
        """Yield the lines that are not blank, from the top.

        They are kept in memory for `map`, so only a limited number may be read this way.
        """
        for block in self._seen:
            yield from block.lines()
        for block in self._unread:
            size = sum(len(seen.data) for seen in self._seen)
            if size > _MAX_HEAD_BYTES or block.first_line > _MAX_HEAD_LINES:
                raise InputError(
                    f"its first {block.first_line - 1:,} lines are nearly all comments or blank, "
                    "which is past the limit. Remove them."
                )
            self._seen.append(block)
            yield from block.lines()

    def content(self, marks: str, count: int) -> list[Line]:
        """Return the first `count` lines that do not start with one of the comment `marks`."""
        return list(islice((x for x in self.lines() if x.text.lstrip()[:1] not in marks), count))

    def map(self, after: int, parse: Callable[[Block], Parsed]) -> Iterator[Parsed]:
        """Yield `parse(block)`, in order, for the blocks that follow line number `after`."""

        def blocks() -> Iterator[Block]:
            for whole in chain(self._seen, self._unread):
                if (block := whole.after(after)).num_lines:
                    yield block
                    progress.report(block.first_line + block.num_lines - 1, "lines")

        yield from threads.ahead(parse, blocks(), _MAX_THREADS, _BACKLOG)
        # glibc would keep the threads' freed blocks, and so raise the peak of building the graph.
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)


@contextmanager
def open_text(source: Source, reading: Reading) -> Iterator[Text]:
    if b"\0" in source.head():
        raise InputError(NOT_TEXT)
    with source.open() as stream:
        yield Text(stream, reading)


def _blocks(stream: IO[bytes]) -> Iterator[Block]:
    """Yield blocks of whole rows, with Unix line ends and without a byte-order mark."""
    limit = min(_MAX_LINE_BYTES, memory.limit_bytes() // 64)
    first_line, rest = 1, stream.read(3).removeprefix(b"\xef\xbb\xbf")
    while (more := stream.read(max(_BLOCK_BYTES, len(rest)))) or rest:
        more = more or b"\n"
        end = more.rfind(b"\n") + 1 or more.rfind(b"\r", 0, -1) + 1
        data, rest = (rest + memoryview(more)[:end], more[end:]) if end else (b"", rest + more)
        if b'"' in data and data.count(b'"') % 2 and more != b"\n":  # Do not end inside quotes.
            end = _ROWS.match(data).end() or len(data)  # type: ignore[union-attr]
            data, rest = data[:end], data[end:] + rest
        if len(rest) >= limit:
            raise InputError(f"line {first_line} is past the limit of {limit:,} bytes in a line")
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if not data.isascii():  # An é may be one code point or two, and must be one name.
            decoded = unicodedata.normalize("NFC", data.decode(errors="surrogateescape"))
            data = decoded.encode(errors="surrogateescape")
        if num_lines := int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))):
            yield Block(data, first_line, num_lines)
            first_line += num_lines
