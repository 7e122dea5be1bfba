"""Text files: a look at their first lines, then the rest in blocks on several threads."""

import io
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple, TypeVar

from phasefit import progress
from phasefit.errors import InputError
from phasefit.graph.readers.fields import Dialect, Fields, line_error
from phasefit.graph.readers.source import Source
from phasefit.graph.storage.sorting import num_threads

# Blocks grow with the file: large ones wake the threads less often, and small ones save memory.
_BLOCK_CHARACTERS, _MAX_BLOCK_CHARACTERS = 1 << 19, 1 << 22
_MAX_LINE_CHARACTERS = 1 << 28

Parsed = TypeVar("Parsed")


class Line(NamedTuple):
    number: int
    text: str

    def error(self, problem: str) -> InputError:
        return line_error(self.number, self.text, problem)


class Text:
    """An open text file, whose `lines` can be looked at any number of times before `blocks`."""

    def __init__(self, stream: io.TextIOWrapper) -> None:
        self._stream = stream
        self._seen: list[str] = []

    def lines(self, after: int = 0) -> Iterator[Line]:
        """The lines that follow line number `after` and are not blank."""
        number = after
        while number < len(self._seen) or self._read_line():
            number += 1
            if text := self._seen[number - 1].rstrip():
                yield Line(number, text)

    def content(self, comments: str, count: int, after: int = 0) -> list[Line]:
        """The next `count` lines that are neither comments nor a spreadsheet's empty rows."""
        filled = (line for line in self.lines(after) if line.text.strip(' \t,;|"'))
        return list(islice((x for x in filled if x.text.lstrip()[0] not in comments), count))

    def blocks(
        self, after: int, dialect: Dialect, parse: Callable[[Fields], Parsed]
    ) -> Iterator[Parsed]:
        """`parse` of each block of the lines that follow line number `after`, in order."""
        threads = num_threads()
        pending: deque[Future[Parsed]] = deque()

        def work(block: bytes, first_line: int, num_lines: int) -> Parsed:
            return parse(Fields(block, first_line, num_lines, dialect))

        with ThreadPoolExecutor(threads) as pool:
            first_line = after + 1
            start, size, done = "".join(self._seen[after:]), _BLOCK_CHARACTERS, 0
            while text := start + self._stream.read(size) + self._rest_of_line():
                block = (text if text.endswith("\n") else text + "\n").encode()
                num_lines = Fields.count_lines(block)
                pending.append(pool.submit(work, block, first_line, num_lines))
                first_line, start = first_line + num_lines, ""
                progress.report(first_line - 1, "lines")
                done += len(block)
                size = min(max(size, done // 512), _MAX_BLOCK_CHARACTERS)
                if len(pending) > threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def _read_line(self) -> bool:
        if line := self._rest_of_line():
            self._seen.append(line)
        return bool(line)

    def _rest_of_line(self) -> str:
        line = self._stream.readline(_MAX_LINE_CHARACTERS)
        if len(line) == _MAX_LINE_CHARACTERS:
            raise InputError(f"a line is past the limit of {_MAX_LINE_CHARACTERS:,} characters")
        return line


@contextmanager
def open_text(source: Source) -> Iterator[Text]:
    with source.open() as stream:
        # Bytes that are not UTF-8 do no harm in a comment, and are refused in a number.
        decoded = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")
        yield Text(decoded)


def whole_numbers(line: Line, words: list[str], expected: str) -> list[int]:
    """The sizes that a header declares."""
    if not all(word.isascii() and word.isdigit() and len(word) < 30 for word in words):
        raise line.error(f"expected {expected}")
    return [int(word) for word in words]


def require_count(found: int, declared: int, what: str) -> None:
    if found != declared:
        cause = "is cut short" if found < declared else "has been added to"
        raise InputError(
            f"the header declares {declared:,} {what}, and the file has {found:,}. "
            f"It {cause}, or the header is wrong."
        )
